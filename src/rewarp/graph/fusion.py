"""The fusion rules: which nodes around a resample become part of it.

A node after it is taken only if nothing else reads the value between them. A node before it is only read past, so it
stays in the graph for as long as something else needs its output.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rewarp.graph.neighbours import ArgMax, Convert, Neighbour, Transpose
from rewarp.graph.nodes import Graph, Node
from rewarp.graph.operations import Fusion, Operation
from rewarp.graph.resizing import Resize
from rewarp.graph.sampling import AffineGrid, AffineSample, GridSample
from rewarp.model import formats

_WITHIN_FLOAT32 = ("uint8", "int8", "uint16", "int16", "float16", "float32")  # it holds all their values
_FARTHEST_MEAN = 2**16  # for integers. Subtracting more after the resample than before it would cancel too many digits
_FARTHEST_FLOAT_MEAN = 2**8


@dataclass(frozen=True, eq=False)
class Claim:
    """A node that rewarp can run, with all that fuses into it."""

    node: Node
    fused: tuple[Node, ...]  # the others
    operation: Operation
    fusion: Fusion
    inputs: tuple[str | None, ...]
    output: str


def claims(graph: Graph, outcomes: Mapping[Node, Any]) -> list[Claim]:
    """A claim for each node that became an operation, in running order."""
    rules, found = _Rules(graph, dict(outcomes)), []
    for node, operation in outcomes.items():
        if isinstance(operation, Operation):
            found.append(rules.claim(node, operation))
    return found


class _Rules(NamedTuple):
    graph: Graph
    outcomes: dict[Node, Any]  # without the nodes that a claim has taken

    def claim(self, node: Node, operation: Operation) -> Claim:
        if not isinstance(operation, Resize | GridSample):
            steps = operation.steps if isinstance(operation, AffineGrid) else ()
            return Claim(node, steps, operation, Fusion(), operation.inputs, node.outputs[0])
        is_resize, (source, *others) = isinstance(operation, Resize), operation.inputs
        after = self._after(node.outputs[0], operation.dtype, is_resize)
        # A store has a gain for each channel, or finds the largest channel, but does not do both.
        takes_channels = is_resize and not any(isinstance(step, ArgMax) for step in after.values())
        before = self._before(source, lambda step, output: self._loads(step, output, takes_channels))
        beside: dict[Node, Any] = {}
        if isinstance(operation, GridSample):
            beside = self._before(others[0], lambda step, _: isinstance(step, Transpose))
            others = [next(iter(beside.values())).input] if beside else others
            producer = self.graph.producers.get(others[0] or "")
            grid = self.outcomes.get(producer) if producer and not beside else None
            # Which pixel is the nearest can depend on how a stored grid is rounded, as can a half type's positions.
            if producer and isinstance(grid, AffineGrid) and not operation.adjustments:
                if self.graph.tensors[producer.outputs[0]].dtype in ("float32", "float64"):
                    operation = AffineSample.of(source, grid, operation)
                    beside, others = dict.fromkeys([*grid.steps, producer]), list(grid.inputs)
        for taken in after:
            del self.outcomes[taken]
        fusion = Fusion(*(tuple(filter(None, steps.values())) for steps in (before, after, beside)))
        inputs = (fusion.before[0].input if before else source, *others)
        return Claim(node, (*before, *beside, *after), operation, fusion, inputs, [node, *after][-1].outputs[0])

    def _neighbour(self, node: Node | None) -> Neighbour | None:
        step = self.outcomes.get(node) if node else None
        if (
            not node
            or not isinstance(step, Neighbour)
            or not {step.input, node.outputs[0]} <= self.graph.tensors.keys()
        ):
            return None
        if isinstance(step, Convert):
            rank, shapes = len(self.graph.tensors[step.input].shape or [0]), map(np.shape, (step.gain, step.offset))
            if any(len(shape) > rank or sum(length != 1 for length in shape) > 1 or 0 in shape for shape in shapes):
                return None
            if not (np.all(abs(np.log2(np.abs(step.gain) + 1e-300)) < 30) and np.all(np.abs(step.offset) < 1e30)):
                return None
        return step

    def _before(self, name: str | None, fits: Callable[[Neighbour, str], bool]) -> dict[Node, Neighbour]:
        chain: dict[Node, Neighbour] = {}
        while name and (node := self.graph.producers.get(name)):
            if not ((step := self._neighbour(node)) and fits(step, name)):
                break
            chain, name = {node: step, **chain}, step.input
        return chain

    def _loads(self, step: Neighbour, output: str, takes_channels: bool) -> bool:
        """A resample's weights sum to 1, so a linear function of its input can as well be applied to its result."""
        if not isinstance(step, Convert):
            return isinstance(step, Transpose)
        source = self.graph.tensors[step.input].dtype
        farthest = _FARTHEST_MEAN if "int" in source else _FARTHEST_FLOAT_MEAN
        if step.dtype != "float32" or source not in _WITHIN_FLOAT32:
            return False
        return (step.is_uniform or takes_channels) and bool(np.all(np.abs(step.offset / step.gain) <= farthest))

    def _after(self, name: str, dtype: str, is_resize: bool) -> dict[Node, Neighbour]:
        chain: list[tuple[Node, Neighbour]] = []
        while (node := self.graph.only_consumer(name)) and (step := self._neighbour(node)) and step.input == name:
            earlier = [one for _, one in chain if not isinstance(one, Transpose)]
            if not (isinstance(step, Transpose) or _stores(step, earlier, dtype, is_resize)):
                break
            chain.append((node, step))
            name = node.outputs[0]
        return dict(chain)


def _stores(step: Convert | ArgMax, earlier: list[Convert | ArgMax], dtype: str, is_resize: bool) -> bool:
    """Whether the store of a resample whose own type is `dtype` can do this, on top of the `earlier` steps."""
    if isinstance(step, ArgMax):
        return is_resize and not earlier and dtype in formats.NUMBERS
    if any(isinstance(one, ArgMax) for one in earlier):
        return step.is_cast and all("int" in one.dtype for one in (step, *earlier)) and earlier[-1].dtype == "int64"
    if not is_resize and not (step.is_uniform and dtype == "float32"):
        return False
    if earlier or dtype == "float32":  # it rounds once, so all but the last must give float32
        return step.dtype in _WITHIN_FLOAT32 and all(one.dtype == "float32" for one in earlier)
    return dtype in _WITHIN_FLOAT32 and step.dtype == "float32"
