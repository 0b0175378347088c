"""What a converter can ask rewarp to run."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from rewarp.graph.neighbours import Neighbour


class Fusion(NamedTuple):
    """The neighbours that run as part of an operation, each list in running order."""

    before: tuple[Neighbour, ...] = ()  # of its first input
    after: tuple[Neighbour, ...] = ()
    beside: tuple[Neighbour, ...] = ()  # transposes of its second input


@dataclass(frozen=True, eq=False)
class Operation:
    """It reads the values named `inputs`, and gives the node's one output."""

    inputs: tuple[str | None, ...]
    saving: float
    """About how many nanoseconds sooner than the host it gives each element of its result, on one thread."""

    def run(self, fusion: Fusion, device: str, *arrays: Any) -> Any:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Call(Operation):
    """`function(*arrays, device=device)`, for a node that no fusion applies to."""

    function: Callable[..., Any]

    def run(self, fusion: Fusion, device: str, *arrays: Any) -> Any:
        return self.function(*arrays, device=device)
