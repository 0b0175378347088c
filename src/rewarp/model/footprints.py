"""The part of the source that an output pixel covers, and the lattice of probes that averages over it.

A footprint is a parallelogram, given by one side for each axis of the output: the columns of the map's Jacobian. A
probe is a plain sample of the source, or of a level of its pyramid, where level `k` has pixels `2**k` wide.
"""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from rewarp import lang
from rewarp.lang import Value, Variable, clamp, float32, fma, int32, maximum, minimum, select

Side: TypeAlias = list[Value]
"""A step in the source, as float32 (x, y[, z])."""

_SLACK = 0.02  # of a pixel: a float32 map that keeps the scale is noisy by less, up to x = 100,000
_LONGEST = 2.0**28  # its fourth power is a float32
_ONSET = 8  # how fast the probes spread out as a side grows beyond 1, so that no seam shows where they start
_SKEW = 0.9  # the squared cosine between two sides from which on they are straightened
_SMOOTH_SPACING = 1.5  # between probes in a smoothed level, which holds next to nothing of that period
_OCTAVE_BITS = 15


class Quality(NamedTuple):
    """What a footprint may cost. Lengths and counts are given as their binary logarithms."""

    detail: float  # pixels of the chosen level across the shortest side: at least this many, and under twice as many
    budget: float  # pixels of the level in the footprint, beyond which that detail is given up
    limit: float  # and beyond which even the shortest side is blurred
    taper: float  # the share of a side over which the weights fall to zero at its ends; not a logarithm
    sharp_levels: int  # how many levels are plain means of the one below; the others are smoothed

    @property
    def most_probes(self) -> int:
        return int(8 * 2.0**self.limit)


ANTIALIAS = Quality(detail=1, budget=3, limit=7, taper=0.25, sharp_levels=2)
AREA = Quality(detail=3, budget=8, limit=8, taper=0, sharp_levels=32)


class Footprint(NamedTuple):
    sides: list[Side]  # that the probes span, longest first
    counts: list[Value]  # of probes along each
    level: Value


def _dot(first: Side, second: Side) -> Value:
    total = first[0] * second[0]
    for left, right in zip(first[1:], second[1:], strict=True):
        total = fma(left, right, total)
    return total


def perspective(rows: Sequence[Sequence[Value]], sums: Sequence[Value]) -> tuple[list[Value], list[Side]]:
    """The position and the Jacobian, from a square matrix and its product with an output's index."""
    reciprocal = 1 / sums[-1]
    position = [total * reciprocal for total in sums[:-1]]
    return position, [
        [(fma(place, -rows[-1][side], row[side]) * reciprocal).to(float32) for place, row in zip(position, rows)]  # noqa: B905
        for side in range(len(position))
    ]


def one_sided(backward: Side, forward: Side) -> Side:
    """A side from a map's steps to both neighbours: the shorter, since the other may cross a tear or be NaN."""
    behind, ahead = (minimum(_dot(step, step), math.inf) for step in (backward, forward))
    shorter = [select(behind < ahead, *pair) for pair in zip(backward, forward, strict=True)]
    return [select(minimum(behind, ahead) < math.inf, part, 0) for part in shorter]


def may_shrink(side: Side) -> Value:
    """Whether a side is longer than a pixel, or NaN."""
    return ~(_dot(side, side) <= (1 + _SLACK) ** 2)


def may_shrink_between(rows: Sequence[Sequence[Value]], sums: Sequence[Value]) -> Value:
    """Whether a perspective matrix may shrink anywhere in a polygon. `sums` has a lane for each corner.

    A side is an affine function over the square of another, the denominator, and each has its extremes at corners.
    """
    denominators = sums[-1] * select(sums[-1][0] < 0, lang.lift(-1, sums[-1].type.scalar), 1)
    least = lang.reduce(minimum, denominators)
    ratio = (denominators / least).to(float32)
    longest = [may_shrink([part * ratio * ratio for part in side]) for side in perspective(rows, sums)[1]]
    return (least <= 0) | lang.any_lane(functools.reduce(operator.or_, longest))


def _straighten(first: Side, second: Side) -> tuple[Side, Side]:
    """Two sides, the longer first. If they are far from square, turn the output pixel until they are square.

    The footprint keeps its area and its second moments, but a thin one no longer has two long sides to be probed along.
    """
    first_square, second_square, product = _dot(first, first), _dot(second, second), _dot(first, second)
    ordered, is_skewed = first_square >= second_square, product * product > _SKEW * first_square * second_square
    pairs = [
        (Variable(select(ordered, one, other)), Variable(select(ordered, other, one)))
        for one, other in zip(first, second, strict=True)
    ]
    with lang.when(lang.any_lane(is_skewed)):
        gap, twice = abs(first_square - second_square), 2 * product
        tangent = select(is_skewed, twice / (gap + lang.sqrt(fma(gap, gap, twice * twice))), 0)
        cosine = 1 / lang.sqrt(fma(tangent, tangent, 1))
        for longer, shorter in pairs:
            along, across = longer.value, shorter.value
            longer.value, shorter.value = fma(across, tangent, along) * cosine, fma(along, -tangent, across) * cosine
    return [longer.value for longer, _ in pairs], [shorter.value for _, shorter in pairs]


def _level(lengths: list[Value], quality: Quality) -> Value:
    def octaves(logarithm: float) -> int:
        return round(logarithm * (1 << _OCTAVE_BITS))

    # The bits of a float are its logarithm to within 0.09, and exactly at powers of two.
    logarithms = [(maximum(length, 1).bitcast(int32) >> 23 - _OCTAVE_BITS) - octaves(127) for length in lengths]
    volumes, shortest = list(itertools.accumulate(logarithms)), logarithms[-1]

    def within(logarithm: float, rank: int) -> Value:
        return (volumes[rank - 1] - octaves(logarithm)) // rank

    level = maximum(shortest - octaves(quality.detail), minimum(shortest, within(quality.budget, len(lengths))))
    for rank in range(1, len(lengths) + 1):
        level = maximum(level, within(quality.limit, rank))
    return maximum(level, 0) >> _OCTAVE_BITS


def footprint(jacobian: Sequence[Side], quality: Quality) -> Footprint:
    sides = [[clamp(part, -_LONGEST, _LONGEST) for part in side] for side in jacobian]
    for first, second in list(itertools.combinations(range(len(sides)), 2)) * (len(sides) - 1):
        sides[first], sides[second] = _straighten(sides[first], sides[second])
    lengths = [maximum(lang.sqrt(_dot(side, side)), 1) for side in sides]
    level = _level(lengths, quality)
    spacing = select(level > quality.sharp_levels, lang.lift(_SMOOTH_SPACING, float32), 1)
    density = (127 - level << 23).bitcast(float32) / spacing
    counts = [lang.round_to_int32(maximum(lang.ceil(fma(length, density, -_SLACK)), 1)) for length in lengths]
    spreads = [clamp(_ONSET - _ONSET * (1 + _SLACK) / length, 0, 1) for length in lengths]
    return Footprint(
        [[part * spread for part in side] for side, spread in zip(sides, spreads, strict=True)], counts, level
    )


def tapered_count(count: Value, quality: Quality) -> Value:
    """The probes along a side, with those beyond its ends that still have a weight."""
    return count + 2 * lang.ceil(count.to(float32) * (quality.taper / 2) - 0.5).to(count.type)


def probe_weight(offset: Value, quality: Quality) -> Value:
    """The weight at an offset from the middle, in sides. Neighbouring pixels' weights sum to 1, as a box's do."""
    return clamp((0.5 - abs(offset)) * (1 / quality.taper) + 0.5, 0, 1) if quality.taper else lang.lift(1, offset.type)


def affordable(counts: Sequence[Value], quality: Quality) -> list[Value]:
    """The most probes that any of some pixels wants along each side could together be far more than each may have."""
    longest, *others = counts
    return [clamp(quality.most_probes // math.prod(others[1:], start=others[0]), 1, longest), *others]


def probe_at(
    digits: Sequence[Value], lengths: Sequence[Value], steps: Sequence[Value], quality: Quality
) -> tuple[list[Value], Value]:
    """A probe's offsets and weight, from its number along each side, the tapered counts and the counts' reciprocals."""
    offsets = [
        (2 * digit + 1 - length).to(float32) * 0.5 * step
        for digit, length, step in zip(digits, lengths, steps, strict=True)
    ]
    weight, *others = (probe_weight(offset, quality) for offset in offsets)
    return offsets, math.prod(others, start=weight)
