"""The arithmetic of a separable problem: the order of its passes and each one's number formats.

It follows from the whole problem alone, never from the layout, target, tile or thread, so that all give the same bits.
"""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from rewarp.arrays import Element
from rewarp.lang import Type, Value, float32, float64, int16, lift, select, trunc
from rewarp.model import formats
from rewarp.model.filters import Cubic, Filter, Lanczos, Nearest, Spline
from rewarp.model.roundings import Rounding
from rewarp.model.separable import Alpha, Axis, Numerics, Separable

BYTE, WORD = Element("uint8", 1), Element("int16", 2)
FLOATS = {float32: Element("float32", 4), float64: Element("float64", 8)}
AXIS_NAMES = ("depth", "height", "width")  # also those of an `Arithmetic`'s passes

# Between fixed-point passes a value is an int16 with 6 fractional bits, which leaves room for overshoot up to 511.
# The first pass sums in int32, with room for 22-bit weights. The second must stay within half a level at T taps:
_FRACTION = 6
_MOST_ROUNDED_TAPS = 32  # rounding each product to int16 costs up to T / 128 levels,
_MOST_FIXED_TAPS = 200  # and 15-bit weights, the longest that int32 sums have room for, up to 255 * T / 2**17
# A float32 sum of T terms can be off by T / 2**25 of its largest partial sum.
_MOST_FLOAT32_TAPS = 192
_MOST_FLOAT32_TAPS_FOR_BYTES = 8192


class Weights(NamedTuple):
    type: Type  # int16 for fixed point
    bits: int = 0  # fixed point has this many fractional bits, or as many as leave the largest weight an int16
    limbs: int = 1  # with two, a weight is an int8 times 2**16 plus an int16, and always has all its bits
    rounding: Literal["carried", "away", "single"] = "carried"
    """With "carried", it is running sums that are rounded, so that a window's sum is exact. The others round each
    weight alone: with halves away from zero, or to float32 and then with halves to even."""
    gain: float = 1.0
    is_doubled: bool = False  # each int16 is stored twice, since repeating 32 bits across a vector costs only a load
    is_settled: bool = False  # `bits` is known to suit the largest weight of the whole axis

    @property
    def size(self) -> int:
        return self.type.size << self.is_doubled

    @property
    def is_adaptive(self) -> bool:
        """Whether the fractional bits have yet to be found from the weights."""
        return not (self.type.is_float or self.limbs == 2 or self.is_settled)


class Pass(NamedTuple):
    source: Element
    target: Element
    weights: Weights
    shift: int = 0  # the source's fractional bits less the target's
    rounding: Literal["nearest", "away", "down", "each", "each-down"] = "nearest"
    """Halves go up in fixed point and to even in floats, unless they go "away" from zero. With "each", products are
    rounded to int16 before they are added, or cut with "each-down"."""
    final_rounding: Rounding | None = None


def narrow(total: Value, step: Pass) -> Value:
    """A float pass's sums as it stores them."""
    if step.rounding == "away":
        total = trunc(total + select(total < 0, lift(-0.5, total.type), 0.5))
    return formats.narrow(total, step.target, step.final_rounding)


def pass_order(height_first: bool) -> tuple[int, ...]:
    return (-3, -2, -1) if height_first else (-3, -1, -2)


@dataclass(frozen=True, eq=False)  # made once for each kind of problem, so that it is a quick key
class Arithmetic:
    staged: Element  # what the first pass reads
    depth: Pass | None  # always the first
    height: Pass | None
    width: Pass | None
    height_first: bool
    summed: Element  # what the last pass writes

    @property
    def passes(self) -> dict[int, Pass]:
        """In the order in which they run, by their axes' places from the end."""
        steps = self.depth, self.height, self.width
        return {place: step for place in pass_order(self.height_first) if (step := steps[place])}

    @property
    def fields(self) -> tuple[Any, ...]:
        return self.staged, self.depth, self.height, self.width, self.height_first, self.summed


# For 8-bit images: the weights, and whether the value between the passes is rounded to 8 bits too.
_FIXED: dict[Numerics, tuple[Weights, bool]] = {
    "exact": (Weights(int16, 22), False),
    "pillow": (Weights(int16, 22, 2, "away"), True),
    "matlab": (Weights(int16, 22, 2), True),
    "torch": (Weights(int16, 22, 1, "away"), True),
    "opencv": (Weights(int16, 11, 1, "single"), False),
    "opencv-lanczos": (Weights(int16, 11, 1, "single"), False),
}


_interned = functools.cache(Arithmetic)


def choose(problem: Separable) -> Arithmetic:
    if problem.arithmetic:
        return _interned(*problem.arithmetic)
    *depth, height, width = axes = problem.axes
    height_first = problem.height_first
    if height_first is None:
        height_first = _prefers_height_first(height, width, problem.source.element == problem.element == BYTE)
    taps = height.taps + width.taps + (depth[0].taps if depth else 0)
    second_taps = (width if height_first else height).taps
    return _choose(
        problem.source.element,
        problem.element,
        problem.numerics,
        problem.alpha,
        problem.requantisation != (1.0, 0.0),
        tuple([(_pass_filter(axis, axis is width), axis.border == "constant") for axis in axes]),
        height_first,
        (second_taps > _MOST_ROUNDED_TAPS) + (second_taps > _MOST_FIXED_TAPS),
        (taps > _MOST_FLOAT32_TAPS) + (taps > _MOST_FLOAT32_TAPS_FOR_BYTES),
        problem.rounding,
    )


def _pass_filter(axis: Axis, is_width: bool) -> Filter | None:
    """Choosing among rows or planes takes no pass."""
    return None if axis.is_identity or (type(axis.filter) is Nearest and not is_width) else axis.filter


def _prefers_height_first(height: Axis, width: Axis, is_bytes: bool) -> bool:
    """Filtering along a row costs more than across rows, so it should come when there are fewer rows."""
    rows = height.step if height.step < height.taps else height.taps
    columns = width.step if width.step < 2 * width.taps else width.taps
    if is_bytes:
        return columns * (height.taps + 1.5) + 0.7 * width.taps + 4 < rows * (1.15 * width.taps + 2) + 0.7 * height.taps
    # A long window of float rows outgrows the cache.
    along, across = min(2 * width.taps + 2, width.taps + 8), max(height.taps + 1, 2 * height.taps - 7)
    return columns * across + along < rows * along + across


def _suits_fixed_point(filter: Filter) -> bool:
    """Whether its overshoot is known to stay within the bit budget."""
    if type(filter).__module__ != Filter.__module__:
        return False
    if isinstance(filter, Cubic):
        return -1 <= filter.a <= 0
    return filter.lobes <= 3 if isinstance(filter, Lanczos) else not isinstance(filter, Spline)


@functools.lru_cache(256)
def _choose(
    source: Element,
    result: Element,
    numerics: Numerics,
    alpha: Alpha | None,
    requantises: bool,
    axes: tuple[tuple[Filter | None, bool], ...],
    height_first: bool,
    second_length: int,
    float_limits_passed: int,
    rounding: Rounding | None,
) -> Arithmetic:
    filters = [filter for filter, _ in axes if filter]
    if all(type(filter) is Nearest for filter in filters):
        return Arithmetic(source.native, None, None, None, False, source.native)

    present = [axis for axis in pass_order(height_first) if len(axes) >= -axis and axes[axis][0]]
    weighs_alpha = alpha in ("straight", "premultiplied")
    needs_floats = weighs_alpha or any(is_constant for filter, is_constant in axes if filter)
    is_fixed = source == result == BYTE and numerics in _FIXED and not (needs_floats or requantises or -3 in present)
    if is_fixed and numerics == "exact":
        is_fixed = not float_limits_passed > 1 and all(map(_suits_fixed_point, filters))

    if is_fixed:
        passes = _fixed_passes(numerics, len(present), second_length)
    else:
        working = formats.float_for(source, result)
        if float_limits_passed > (result.size == source.size == 1):
            working = float64
        floats = FLOATS[working]
        last = floats if weighs_alpha or requantises else result
        rounds_between = numerics in ("pillow", "matlab") and formats.is_integer(source) and not needs_floats
        between = source.native if rounds_between else floats
        elements = [floats if needs_floats else source.native, *[between] * (len(present) - 1), last]
        passes = [
            Pass(
                before,
                after,
                Weights(working),
                0,
                "away" if rounds_between and formats.is_integer(after) else "nearest",
            )
            for before, after in itertools.pairwise(elements)
        ]
    passes[-1] = passes[-1]._replace(final_rounding=rounding)
    by_axis = dict(zip(present, passes, strict=True))
    return Arithmetic(
        passes[0].source, by_axis.get(-3), by_axis.get(-2), by_axis.get(-1), height_first, passes[-1].target
    )


def _fixed_passes(numerics: Numerics, count: int, second_length: int) -> list[Pass]:
    weights, bytes_between = _FIXED[numerics]
    if count == 1 or bytes_between:
        return [Pass(BYTE, BYTE, weights)] * count
    if numerics == "opencv":
        return [
            Pass(BYTE, WORD, weights, -7, "down"),
            Pass(WORD, BYTE, weights._replace(is_doubled=True), 7, "each-down"),
        ]
    # Rounding down is free, and offsets the second pass's taking halves up.
    first = Pass(BYTE, WORD, weights, -_FRACTION, "down")
    if second_length == 0 and numerics == "exact":
        return [first, Pass(WORD, BYTE, Weights(int16, 15, is_doubled=True), _FRACTION, "each")]
    if second_length == 2:
        return [first, Pass(WORD, BYTE, Weights(float32, gain=2.0**-_FRACTION))]
    return [first, Pass(WORD, BYTE, weights._replace(bits=min(weights.bits, 15)), _FRACTION)]
