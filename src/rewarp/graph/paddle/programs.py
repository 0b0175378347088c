"""Paddle's two program formats: seen as nodes, and cut into parts. Each is used under its own `guard`."""

from __future__ import annotations

import collections
import functools
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import paddle

from rewarp.graph.nodes import Node, Tensor
from rewarp.graph.partition import Part

_PLAIN = ("bool", "uint8", "int8", "int32", "int64", "float16", "float32", "float64")
_RANDOM = ("random", "uniform", "gaussian", "randint", "randperm", "bernoulli", "multinomial", "poisson", "dropout")


class _Format:
    def __init__(self, program: Any, scope: Any) -> None:
        self._program, self._scope = program, scope
        self.nodes: list[Node] = []
        self.tensors: dict[str, Tensor] = {}
        self.constants: dict[str, Callable[[], Any]] = {}
        self.fetches: dict[str, str] = {}  # each output's name, and its value's
        self._weights: set[str] = set()  # their names in the scope
        self._read()

    def _read(self) -> None:
        raise NotImplementedError

    def _describe(self, name: str, value: Any) -> None:
        if (dtype := paddle.base.data_feeder.convert_dtype(value.dtype)) in _PLAIN:
            self.tensors[name] = Tensor(dtype, tuple(None if length < 0 else length for length in value.shape))

    def stored_size(self) -> int:
        """How many bytes the weights take in a file."""
        tensors = (self._scope.find_var(name).get_tensor() for name in self._weights)
        return sum(len(paddle.base.core.save_dense_tensor_to_memory(tensor)) for tensor in tensors)

    def _weight(self, name: str) -> Any:
        return np.array(self._scope.find_var(name).get_tensor())


class FirstFormat(_Format):
    """That of `.pdmodel` files."""

    guard = paddle.pir_utils.OldIrGuard

    def _read(self) -> None:
        block = self._program.global_block()
        writes = collections.Counter(name for op in block.ops for name in op.output_arg_names)
        for place, op in enumerate(block.ops):
            if op.type == "fetch":
                self.fetches[op.input("X")[0]] = op.input("X")[0]
            elif op.type != "feed":
                self.nodes.append(self._node(place, op, writes))
        for name, variable in block.vars.items():
            # A variable that is written twice has no one value to hand over.
            if (
                variable.type == paddle.base.core.VarDesc.VarType.DENSE_TENSOR
                and writes[name] + variable.persistable < 2
            ):
                self._describe(name, variable)
                if variable.persistable:
                    self.constants[name] = functools.partial(self._weight, name)
                    self._weights.add(name)

    def _node(self, place: int, op: Any, writes: collections.Counter[str]) -> Node:
        slots, attributes = {slot: op.input(slot) for slot in op.input_names}, _frozen(op.all_attrs())
        inputs: list[str | None] = [*slots.pop("X", ())]
        if "_interp" in op.type:
            inputs += [(slots.pop(slot, None) or [None])[0] for slot in ("OutSize", "Scale")]
        inputs += [name for names in slots.values() for name in names]
        inputs += [value.name() for value in attributes.values() if isinstance(value, paddle.base.core.VarDesc)]
        # No inference operator reads an XShape.
        outputs = tuple(name for slot in op.output_names if slot != "XShape" for name in op.output(slot))
        is_pure = not any(word in op.type for word in _RANDOM) and not op.has_attr("sub_block")
        is_pure &= all(writes[name] < 2 for name in (*outputs, *filter(None, inputs)))
        return Node(op.type, "".join(outputs[:1]), tuple(inputs), outputs, attributes, 0, is_pure, place)

    def save(self, part: Part, stem: str) -> None:
        program, kept = self._program.clone(), {node.original for node in part.nodes}
        block = program.global_block()
        for place in reversed(range(len(block.ops))):
            if place not in kept:
                block._remove_op(place, sync=False)
        used = {*part.inputs, *part.outputs, *(name for node in part.nodes for name in node.inputs)}
        for name in self.constants.keys() - used:
            block._remove_var(name, sync=False)
        feeds, fetches = ([block.var(name) for name in names] for names in (part.inputs, part.outputs))
        executor = paddle.static.Executor(paddle.CPUPlace())
        with warnings.catch_warnings(action="ignore"):  # that a part has no weights
            paddle.static.save_inference_model(stem, feeds, fetches, executor, program=program, skip_prune_program=True)
        open(stem + ".pdiparams", "ab").close()  # Paddle then writes no such file, but its predictor asks for one


class NewFormat(_Format):
    """That of `.json` files, which Paddle calls PIR."""

    guard = paddle.pir_utils.IrGuard
    _FIRST_NAMES = {  # noqa: RUF012
        "nearest_interp": "nearest_interp_v2",
        "bilinear_interp": "bilinear_interp_v2",
        "transpose": "transpose2",
        "argmax": "arg_max",
        "add": "elementwise_add",
        "subtract": "elementwise_sub",
        "multiply": "elementwise_mul",
        "divide": "elementwise_div",
        "perm": "axis",
        "data_format": "data_layout",
    }

    def _read(self) -> None:
        self._names: dict[str, str] = {}  # by the identity of a value
        self._places: dict[str, tuple[int, int]] = {}
        for place, op in enumerate(self._program.global_block().ops):
            kind, attributes = op.name().partition(".")[2], _frozen(op.attrs())
            for number, value in enumerate(op.results()):
                name = attributes["name"] if kind in ("data", "feed") else f"{kind}_{place}.{number}"
                self._names[value.id], self._places[name] = name, (place, number)
                if value.initialized() and value.is_dense_tensor_type():
                    self._describe(name, value)
            if kind == "fetch":
                self.fetches[attributes["name"]] = self._names[op.operand_source(0).id]
            elif kind not in ("data", "feed"):
                self.nodes.append(self._node(place, op, kind, attributes))
                if kind == "parameter":
                    self.constants[name] = functools.partial(self._weight, attributes["parameter_name"])
                    self._weights.add(attributes["parameter_name"])
                elif kind == "full" and name in self.tensors:
                    self.constants[name] = functools.partial(
                        np.full, attributes["shape"], attributes["value"], self.tensors[name].dtype
                    )

    def _node(self, place: int, op: Any, kind: str, attributes: dict[str, Any]) -> Node:
        inputs = [self._names[value.id] if value.initialized() else None for value in op.operands_source()]
        if kind in ("nearest_interp", "bilinear_interp"):  # read past the operator that makes a list of the sizes
            x, out_size, sizes, scale = inputs
            maker = op.operand_source(2).get_defining_op() if sizes else None
            is_combined = maker is not None and maker.name() == "builtin.combine"
            listed = [self._names[value.id] for value in maker.operands_source()] if maker and is_combined else [sizes]
            inputs = [x, out_size, scale, *filter(None, listed)]
        inputs += [
            self._names[value.id] for value in _read_within(op) if value.initialized() and value.id in self._names
        ]
        outputs = tuple(self._names[value.id] for value in op.results())
        is_pure = not (any(word in kind for word in _RANDOM) or kind.endswith("_") or op.num_regions() or not outputs)
        attributes = {self._FIRST_NAMES.get(name, name): value for name, value in attributes.items()}
        op_type = self._FIRST_NAMES.get(kind, kind)
        return Node(op_type, f"{kind}_{place}", tuple(inputs), outputs, attributes, 0, is_pure, place)

    def save(self, part: Part, stem: str) -> None:
        program, kept = self._program.clone(), {node.original for node in part.nodes}
        block = program.global_block()
        ops = list(block.ops)
        values = {name: ops[place].result(number) for name, (place, number) in self._places.items()}
        with paddle.static.program_guard(program):
            for name in part.inputs:
                feed = paddle.static.data(name, values[name].shape, values[name].dtype)
                feed.get_defining_op().move_before(ops[0])
                values[name].replace_all_uses_with(feed)
                values[name] = feed
            for column, name in enumerate(part.outputs):
                paddle._pir_ops.fetch(values[name], f"part_output_{column}", column).persistable = True
        for place, op in reversed(list(enumerate(ops))):
            if place not in kept and (op.name() == "pd_op.fetch" or all(value.use_empty() for value in op.results())):
                block.remove_op(op)
        paddle.base.core.serialize_pir_program(program, stem + ".json")
        if any(op.name() == "builtin.parameter" for op in block.ops):
            folder, name = os.path.split(stem)
            paddle.static.pir_io.save_vars_pir(folder, program, filename=name + ".pdiparams")


def _read_within(op: Any) -> Iterator[Any]:
    """What the operators in an operator's branches or body read."""
    for block in op.blocks():
        for inner in block.ops:
            yield from inner.operands_source()
            yield from _read_within(inner)


def _frozen(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(value) if isinstance(value, list) else value for name, value in attributes.items()}
