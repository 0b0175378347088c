"""Which claims should make a model faster. This is estimated and not timed, so that a model's numbers never vary."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from rewarp.arrays import Geometry, element_of
from rewarp.graph import partition
from rewarp.graph.fusion import Claim
from rewarp.graph.neighbours import ArgMax, Ends
from rewarp.graph.nodes import Graph, Shape
from rewarp.graph.resizing import Resize

Shapes: TypeAlias = tuple[Shape, Shape]
"""Those of a claim's first input and of its output."""

# Nanoseconds that a claim must save:
_CALL = 10_000  # if the host has nothing left to run
_SPLIT = 40_000  # to make up for leaving the host and entering it again
_WAKE = 100_000  # on top of that, when the host's threads and rewarp's have to be woken each time
# Nanoseconds that the host takes for each element of a neighbour.
_PASS, _ARGMAX = 0.1, 0.5


def saving(claim: Claim, shapes: Shapes | None) -> float:
    """About how many nanoseconds it saves on one thread. Without shapes, it is infinite if any shapes could help."""
    rate, (before, after, _) = claim.operation.saving, claim.fusion
    later = sum(_ARGMAX if isinstance(step, ArgMax) else _PASS for step in after)
    if shapes is None:
        return math.inf if callable(rate) or rate + later + _PASS * len(before) > 0 else 0
    source, result = shapes
    if before or after:  # as the node itself has them
        ends = Ends.of(Geometry(source, source, element_of("uint8")), "uint8", before, after)
        source, lengths = ends.source.shape, dict(zip(ends.order, result, strict=True))
        result = tuple(length if axis == ends.argmax else lengths[axis] for axis, length in enumerate(source))
    if 0 in (*source, *result):
        return 0
    return (claim.operation.saves(source, result) + later) * math.prod(result) + _PASS * len(before) * math.prod(source)


def pays(claim: Claim, shapes: Shapes | None, threads: int) -> bool:
    """Whether a claim among the host's nodes should."""
    return saving(claim, shapes) / threads > _SPLIT + _WAKE * (threads > 1)


def declared(graph: Graph, claims: Sequence[Claim]) -> dict[Claim, Shapes]:
    """The shapes that are known before the model runs."""
    found = {claim: (graph.shape(claim.inputs[0]), graph.shape(claim.output)) for claim in claims}
    return {claim: (x, y) for claim, (x, y) in found.items() if x is not None and y is not None}


def paying(graph: Graph, claims: Sequence[Claim], shapes: Mapping[Claim, Shapes], threads: int) -> tuple[Claim, ...]:
    """Those of a session's claims that should."""
    constant, fixed = partition.derived(graph, graph.nodes)
    fed = {name for node in graph.nodes for name in node.inputs if name} - graph.producers.keys()
    is_static = all(graph.shape(name) is not None for name in fed)

    def is_folded(claim: Claim) -> bool:
        """The host resizes a weight, such as a table of position embeddings, only once if it can tell to what size."""
        is_weight = isinstance(claim.operation, Resize) and claim.inputs[0] in fixed
        return (claim.node in constant or (is_static and is_weight)) and claim.operation.saving != math.inf

    claims = [claim for claim in claims if not is_folded(claim)]
    steps = partition.needed(graph, claims)
    if all(isinstance(step, Claim) or step in constant for step in steps):
        if sum(saving(claim, shapes.get(claim)) / threads - _CALL for claim in claims if claim in steps) > 0:
            return tuple(claims)
    return tuple(claim for claim in claims if pays(claim, shapes.get(claim), threads))
