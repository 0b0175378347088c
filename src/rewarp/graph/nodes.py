"""A model's graph, in the one form that converters, fusion rules and the partitioner read."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

Shape: TypeAlias = tuple[int, ...]


class Tensor(NamedTuple):
    """What is known of a value before the model runs."""

    dtype: str  # such as "float32"
    shape: tuple[int | None, ...] | None = None  # None for an unknown length, or an unknown rank


@dataclass(frozen=True, eq=False)
class Node:
    """One use of an operator. Values go by name, and an input that was left out is None."""

    op_type: str
    name: str
    inputs: tuple[str | None, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    version: int = 0  # of the framework's operator set
    is_pure: bool = True  # whether its results depend on its inputs alone, so that running it twice does no harm
    original: Any = None  # the framework's own object

    def input(self, place: int) -> str | None:
        return self.inputs[place] if place < len(self.inputs) else None

    def __str__(self) -> str:
        return f"{self.op_type} {self.name!r}"


class Graph:
    """Nodes in an order in which they can run.

    `tensors` has only the values that can pass between the host and rewarp as arrays. `constants` gives a function
    that reads each, since most are weights that only the host needs. `evaluate` has the host run some nodes
    that need no inputs, for the value of this name.
    """

    def __init__(
        self,
        framework: str,
        nodes: Sequence[Node],
        outputs: Sequence[str],
        tensors: Mapping[str, Tensor],
        constants: Mapping[str, Callable[[], Any]],
        evaluate: Callable[[tuple[Node, ...], str], Any] = lambda nodes, name: None,
    ) -> None:
        self.framework, self.nodes, self.outputs = framework, nodes, outputs
        self.tensors, self.constants, self._evaluate = tensors, constants, evaluate
        self.producers = {name: node for node in nodes for name in node.outputs}
        self.consumers: dict[str, list[Node]] = collections.defaultdict(list)
        for node in nodes:
            for name in dict.fromkeys(filter(None, node.inputs)):
                self.consumers[name].append(node)

    def tensor(self, name: str | None) -> Tensor:
        if name is None or name not in self.tensors:
            raise Declined(f"{name!r} is not known to be a dense tensor of plain numbers on the CPU")
        return self.tensors[name]

    def shape(self, name: str | None) -> Shape | None:
        """The value's shape, if all of it is known."""
        shape: Any = self.tensors[name].shape if name and name in self.tensors else None
        return None if shape is None or None in shape else shape

    def constant(self, name: str | None) -> Any:
        """The value as an ndarray, or None if it is not a constant."""
        return self.constants[name]() if name and name in self.constants else None

    def computed(self, name: str) -> Any:
        """The same, also for a value that follows from constants."""
        if name in self.constants:
            return self.constant(name)
        wanted, nodes = {name}, []
        for node in reversed(self.nodes):
            if not wanted.isdisjoint(node.outputs):
                wanted = wanted.difference(node.outputs).union(filter(None, node.inputs))
                nodes.append(node)
        is_fixed = wanted <= self.constants.keys() and all(node.is_pure for node in nodes)
        return self._evaluate(tuple(nodes[::-1]), name) if is_fixed else None

    def only_consumer(self, name: str) -> Node | None:
        """The node that reads a value, if nothing else sees it."""
        return self.consumers[name][0] if len(self.consumers[name]) == 1 and name not in self.outputs else None

    def sources(self, node: Node) -> list[Node]:
        return [self.producers[name] for name in node.inputs if name in self.producers]

    def readers(self, node: Node) -> list[Node]:
        return [reader for name in node.outputs for reader in self.consumers[name]]

    def meets(
        self,
        node: Node,
        side: Callable[[Node], Iterable[Node]],
        op_types: Collection[str],
        passes: Callable[[Node], bool],
    ) -> bool:
        """Whether a walk along `sources` or `readers`, through the nodes that it `passes`, finds one of these types."""
        seen, waiting = {node}, [node]
        while waiting:
            for other in side(waiting.pop()):
                if other.op_type in op_types:
                    return True
                if other not in seen and passes(other):
                    seen.add(other)
                    waiting.append(other)
        return False


class Declined(Exception):
    """A converter raises this, with its reason, to leave a node to the host."""
