"""What a session needs from the runtime that a model belongs to."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias

from rewarp.graph.nodes import Graph
from rewarp.graph.partition import Part

Runner: TypeAlias = Callable[[Sequence[str], Mapping[str, Any]], list[Any]]
"""From the names of outputs, and the inputs by name, to those outputs."""

ONNX_TYPES = {"float32": "float", "float64": "double"}  # where ONNX's name for a type is not NumPy's


class Argument(NamedTuple):
    """An input or output of a model, as onnxruntime describes one."""

    name: str
    type: str  # such as "tensor(float)"
    shape: list[int | str | None]  # a length that can vary is a name or None


def tensor_type(dtype: str) -> str:
    return f"tensor({ONNX_TYPES.get(dtype, dtype)})"


class Host(Protocol):
    name: str
    graph: Graph
    inputs: list[Argument]
    outputs: list[Argument]  # one for each of the graph's
    defaults: dict[str, Any]  # the inputs that a feed may leave out

    def compile(self, part: Part | None, threads: int) -> Runner:
        """A runner for some nodes, or for the model as it is."""
