"""See a graph that Dynamo has traced as nodes.

An operator's type is the name of its function or method, such as "interpolate", or else "namespace::name". Its
attributes are "args" and "kwargs", with a fake tensor for each tensor, and its inputs name them in that order. A Python
function has all its arguments in "args".
"""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import optimization_hint

from rewarp.arrays import element_of
from rewarp.graph.nodes import Graph, Node, Tensor
from rewarp.graph.registry import converters

_OWN_MODULES = ("torch", "torch.nn.functional", "_operator")


class TorchGraph(Graph):
    def __init__(self, traced: Any) -> None:
        self.arguments: dict[str | None, Any] = {None: None}  # each value as FX has it: a node, a literal or a list
        nodes = [self._node(node) for node in traced.nodes if node.op.startswith("call")]
        self.arguments |= {node.name: node for node in traced.nodes}
        tensors = {node.name: tensor for node in traced.nodes if (tensor := _tensor(example(node)))}
        if any(node.op_type.endswith("_dual_level") for node in nodes):  # any tensor may then have a tangent
            tensors = {}
        numbers = {name: one for name, one in self.arguments.items() if name and type(one) in (int, float)}
        tensors |= dict.fromkeys(numbers, Tensor("float64", ()))
        constants = {name: functools.partial(np.array, number) for name, number in numbers.items()}
        outputs = [node.name for node in traced.output_node().all_input_nodes]
        super().__init__("torch", nodes, outputs, tensors, constants)

    def _node(self, node: Any) -> Node:
        args, kwargs = node.args, node.kwargs
        if inspect.isfunction(node.target) and node.target.__module__ == "torch.nn.functional":
            bound = inspect.signature(node.target).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        inputs: list[str | None] = []
        for place, argument in enumerate([*args, *kwargs.values()]):
            is_node = isinstance(argument, torch.fx.Node)
            inputs.append(None if argument is None else argument.name if is_node else f"{node.name}.{place}")
            self.arguments[inputs[-1]] = argument
        inputs += [nested.name for nested in node.all_input_nodes if nested.name not in inputs]
        attributes = {"args": example(args), "kwargs": example(kwargs)}
        op_type = _type(node.target)
        return Node(
            op_type, node.name, tuple(inputs), (node.name,), attributes, 0, ("torch", op_type) in converters, node
        )

    def example(self, name: str | None) -> Any:
        return example(self.arguments[name])

    def may_write(
        self, names: Collection[str | None], starts: Sequence[Node], end: Node, readers: Collection[Node]
    ) -> bool:
        """Whether a node from the first of `starts` up to `end`, and not one of the `readers`, is given these tensors
        or views of them. Dynamo's graph does not say which operators work in place."""
        memory = set(_memory([self.example(name) for name in names]))
        return any(
            not memory.isdisjoint(_memory([self.example(name) for name in node.inputs]))
            for node in self.nodes[min(map(self._places.__getitem__, starts)) : self._places[end]]
            if node not in readers and node.op_type not in ("size", "stride", "dim")
        )

    @functools.cached_property
    def _places(self) -> dict[Node, int]:
        return dict(zip(self.nodes, itertools.count()))


def example(argument: Any) -> Any:
    """With a fake tensor or a symbol in place of each node."""
    return torch.fx.map_arg(argument, lambda node: node.meta.get("example_value"))


def leaves(value: Any) -> list[Any]:
    found: list[Any] = []
    torch.fx.node.map_aggregate(value, found.append)
    return found


def likely(length: Any) -> int:
    """What a length is in the call being traced. Asking this way leaves a symbol free."""
    return int(optimization_hint(length))


def _type(target: Any) -> str:
    if isinstance(target, str):
        return target
    if isinstance(target, torch._ops.OpOverload | torch._ops.OpOverloadPacket):
        return "::".join(str(target).split(".")[:2])
    module, name = getattr(target, "__module__", ""), getattr(target, "__name__", "")
    return name if module in _OWN_MODULES else f"{module}::{name}"


def _is_plain(value: Any) -> bool:
    """Not a subclass, sparse or under `torch.vmap`."""
    return type(value) is torch._subclasses.FakeTensor and value.layout == torch.strided and not value.is_nested


def _tensor(value: Any) -> Tensor | None:
    if not _is_plain(value) or value.device.type != "cpu" or value.is_complex():
        return None
    return Tensor(element_of(value.dtype).name, tuple(one if type(one) is int else None for one in value.shape))


def _memory(values: Any) -> list[int]:
    return [value.untyped_storage()._cdata for value in leaves(values) if _is_plain(value)]
