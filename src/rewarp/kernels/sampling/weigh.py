"""The end of stage 1 for filters of more than two taps: turn the staged fractions into weights.

As a pass of its own it has short chains of dependent instructions, and serves every position source and border.
"""

from __future__ import annotations

from rewarp import lang, targets
from rewarp.kernels.sampling.staging import Staging
from rewarp.lang import Type, Value, Variable, int64, loop, pointer, select, when
from rewarp.model.filters import Filter
from rewarp.model.sampling_weights import paired, tap_count, tap_weights

PARAMETERS = (pointer, int64, int64)


def slide(weights: list[Value], distance: Value, border: str) -> list[Value]:
    """The weights of a window that has moved `distance` taps. An edge tap takes those of the taps beyond it."""
    current, zero = [Variable(weight) for weight in weights], lang.lift(0, weights[0].type)
    for step in (
        loop(lang.constant(distance.type.scalar, len(weights) - 1))
        if len(weights) > 2
        else [lang.lift(0, distance.type)]
    ):
        old = [weight.value for weight in current]
        forward, backward = [*old[1:], zero], [zero, *old[:-1]]
        if border == "edge":
            forward[0], backward[-1] = old[0] + old[1], old[-1] + old[-2]
        for weight, ahead, behind in zip(current, forward, backward, strict=True):
            weight.value = select(distance > step, ahead, select(distance < -step, behind, weight.value))
    return [weight.value for weight in current]


def weigh(
    filter: Filter, type: Type, pairs: bool, sliding: str | None, scratch: Value, axis: Value, count: Value
) -> None:
    """An axis' first plane holds fractions. If its border is `sliding`, the second holds how far each window slid."""
    staging, taps, lanes = Staging.at(scratch), tap_count(filter), targets.current().width // type.size
    planes = [staging.weights(axis * taps + tap, type) for tap in range(taps)]
    for index in loop(0, count, lanes):
        weights = [
            Variable(weight) for weight in tap_weights(filter, lang.load(planes[0].at(index), type.vector(lanes)))
        ]
        if sliding:
            distance = lang.load(planes[1].at(index), Type("int", type.bits, lanes))
            with when(lang.any_lane(distance != 0)):
                for weight, moved in zip(
                    weights, slide([weight.value for weight in weights], distance, sliding), strict=True
                ):
                    weight.value = moved
        values = [weight.value for weight in weights]
        for plane, value in zip(planes, paired(values) if pairs else values, strict=False):
            lang.store(plane.at(index), value)
