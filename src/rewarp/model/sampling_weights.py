"""The weights of all the taps around one position.

`Filter.weight` must find the piece that a distance lies in. Here each tap's piece is known while tracing, and the taps
share their work, which makes a weight several times cheaper. A filter without such a formula is asked for each weight.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from rewarp.lang import Value, fma, int32, int64, lift, maximum, rint, round_to_int32, select
from rewarp.model.elementary import polynomial, sin_pi, sin_pi_ratio
from rewarp.model.filters import Area, BSpline, Cubic, Filter, Label, Lanczos, Linear, Mitchell, Nearest, Spline

PAIR_BITS = 14  # leaves room for weights up to 2
LARGEST_RADIUS = 8

_KNOWN = (Nearest, Linear, Area, Label, Cubic, Mitchell, Spline, BSpline, Lanczos)


def is_known(filter: Filter) -> bool:
    """Whether it has a formula here. Only these are sure to be symmetric, with weights that suit fixed point."""
    return type(filter) in _KNOWN


def tap_count(filter: Filter) -> int:
    return math.ceil(2 * filter.radius)


def tap_weights(filter: Filter, fraction: Value) -> list[Value]:
    """Weights that sum to 1, for a fraction from 0 to 1. At either end an interpolating filter's are exact."""
    rest = 1 - fraction
    match filter if is_known(filter) else None:
        case Linear():
            return [rest, fraction]
        case Cubic(a=a):
            both = fraction * rest
            before, after, slope = both * (a * rest), both * (a * fraction), rest - fraction
            return [before, fma(both, slope, rest - after), fma(-both, slope, fraction - before), after]
        case Mitchell():
            outer, inner = (0, 0, -1 / 3, 7 / 18), (8 / 9, 0, -2, 7 / 6)
            return [
                polynomial(*piece) for piece in ((rest, outer), (fraction, inner), (rest, inner), (fraction, outer))
            ]
        case Spline(order=order):
            return [polynomial(fraction, _spline_piece(order, order - tap)) for tap in range(order + 1)]
        case Lanczos(lobes=lobes):
            return _lanczos(lobes, fraction, rest)
    count = tap_count(filter)
    return _normalised([filter.weight(tap + 1 - count / 2 - fraction) for tap in range(count)], may_cancel=True)


def _normalised(weights: list[Value], may_cancel: bool = False) -> list[Value]:
    total = sum(weights[1:], weights[0])
    total = select(total == 0, 1, total) if may_cancel else total
    return [weight / total for weight in weights]


def _spline_piece(order: int, piece: int) -> list[float]:
    """The coefficients of a B-spline between its knots `piece` and `piece + 1`."""
    return [
        math.comb(order, power)
        * sum(
            (-1) ** knot * math.comb(order + 1, knot) * (piece - knot) ** (order - power) for knot in range(piece + 1)
        )
        / math.factorial(order)
        for power in range(order + 1)
    ]


def _lanczos(lobes: int, fraction: Value, rest: Value) -> list[Value]:
    """All taps share the first sine but for its sign, so `fraction * rest`, which has its zeros, stands in for it."""
    sides = []
    for near, far in ((fraction, rest), (rest, fraction)):
        angle = near / lobes
        ratio = sin_pi_ratio(angle)
        if lobes == 1:
            ratio = select(angle <= 0.5, ratio, sin_pi(angle) / angle)
        sine, cosine = angle * ratio, sin_pi(0.5 - angle)
        weights = [far * ratio * (1 / lobes)]
        for tap in range(1, lobes):
            turn = math.pi * tap / lobes
            window = fma(sine, (-1) ** tap * math.cos(turn), cosine * ((-1) ** tap * math.sin(turn)))
            weights.append(near * far * window / ((near + tap) * (near + tap)))
        sides.append(weights)
    return _normalised(sides[0][::-1] + sides[1])


def paired(weights: Sequence[Value]) -> list[Value]:
    """Weights as integers of `PAIR_BITS` fractional bits, two neighbours in each 32-bit lane."""
    whole = [round_to_int32(weight * 2**PAIR_BITS) for weight in weights]
    return [first & 0xFFFF | second << 16 for first, second in zip(whole[0::2], whole[1::2], strict=True)]


def vote(labels: Sequence[Value], weights: Sequence[Value]) -> Value:
    """The label with the largest total weight, ties to the smallest. Integer totals do not depend on their order.

    NaN counts as one label, the largest.
    """
    counter = int64 if labels[0].type.bits == 64 else int32
    shares = [rint(weight * 2.0**29).to(int32).to(counter) for weight in weights]
    best, best_total = labels[0], lift(-1, counter)
    for first, label in enumerate(labels):
        # Only a label's first tap needs its full total: later ones have less, and change nothing.
        total = shares[first]
        for other, share in zip(labels[first + 1 :], shares[first + 1 :], strict=True):
            total += select((other == label) | (other != other) & (label != label), share, 0)
        wins = (total > best_total) | (total == best_total) & ((label < best) | (best != best))
        best, best_total = select(wins, label, best), maximum(total, best_total)
    return best
