"""The derivatives of one sample. Like the rest of the model, this serves vectors of lanes and single scalars alike."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from rewarp import lang
from rewarp.lang import Value, select
from rewarp.model.filters import Filter
from rewarp.model.sampling_weights import tap_count, tap_weights


def weights_and_slopes(filter: Filter, order: int, fraction: Value) -> tuple[list[Value], list[Value]]:
    """The derivative of an order of each tap's weight by the position, and that of the next order."""
    return lang.with_slopes(functools.partial(_derivatives, filter, order), fraction)


def _derivatives(filter: Filter, order: int, fraction: Value) -> list[Value]:
    if order:
        return weights_and_slopes(filter, order - 1, fraction)[1]
    return tap_weights(filter, fraction) if tap_count(filter) > 1 else [lang.lift(1, fraction.type)]


def weighted(weight: Value, value: Value) -> Value:
    """A product in which a weight of zero keeps NaN out."""
    return select(weight == 0, 0, weight * value)


def weighted_sum(weights: Sequence[Value], values: Sequence[Value]) -> Value:
    terms = [weighted(weight, value) for weight, value in zip(weights, values, strict=True)]
    return sum(terms[1:], terms[0])


class Line(NamedTuple):
    """Taps that differ only in x: their sum under the weights along x, and under the slopes."""

    value: Value
    slope: Value

    def share_of_value(self, weights: Sequence[Value]) -> Value:
        """What the line adds to the sample, given its weight along y[ and z]."""
        return weighted(_product(weights), self.value)

    def shares_of_slopes(self, weights: Sequence[Value], slopes: Sequence[Value]) -> list[Value]:
        """What it adds to the sample's derivatives by x, y[ and z]."""
        factors = [[*weights[:axis], slope, *weights[axis + 1 :]] for axis, slope in enumerate(slopes)]
        return [weighted(_product(weights), self.slope), *map(self.share_of_value, factors)]


def _product(factors: Sequence[Value]) -> Value:
    return factors[0] * _product(factors[1:]) if factors[1:] else factors[0]


def through_perspective(gradients: Sequence[Value], sums: Sequence[Value]) -> list[Value]:
    """From the gradient of a position, that of the homogeneous `sums` which it is the quotient of."""
    reciprocal = 1 / sums[-1]
    scaled = [weighted(gradient, reciprocal) for gradient in gradients]
    return [*scaled, -weighted_sum(scaled, [total * reciprocal for total in sums[:-1]])]
