"""What a converter can ask rewarp to run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from rewarp.graph.neighbours import Neighbour
from rewarp.graph.nodes import Shape

Saving: TypeAlias = float | Callable[[Shape, Shape], float]
"""About how many nanoseconds sooner than the host rewarp gives each element of a result, on one thread. It can be a
function of the shapes of the node's first input and of its output, which are not empty."""


class Fusion(NamedTuple):
    """The neighbours that run as part of an operation, each list in running order."""

    before: tuple[Neighbour, ...] = ()  # of its first input
    after: tuple[Neighbour, ...] = ()
    beside: tuple[Neighbour, ...] = ()  # transposes of its second input


@dataclass(frozen=True, eq=False)
class Operation:
    """It reads the values named `inputs`, and gives the node's one output."""

    inputs: tuple[str | None, ...]
    saving: Saving
    differentiable: Callable[..., Any] | None = field(default=None, kw_only=True)
    """For the PyTorch backend: the same, as a function of tensors that can be traced."""

    def saves(self, source: Shape, result: Shape) -> float:
        return self.saving(source, result) if callable(self.saving) else self.saving

    def run(self, fusion: Fusion, device: str, *arrays: Any) -> Any:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Call(Operation):
    """`function(*arrays, device=device)`, for a node that no fusion applies to."""

    function: Callable[..., Any]

    def run(self, fusion: Fusion, device: str, *arrays: Any) -> Any:
        return self.function(*arrays, device=device)
