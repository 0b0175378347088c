"""What other libraries do to a stored coordinate before they sample at it, in the coordinate's own float type."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from rewarp.lang import Value, float64, floor, maximum, select, trunc


class Adjustment:
    """Kernels are specialised on adjustments, so each is a frozen dataclass."""

    def apply(self, position: Value, length: Value) -> Value:
        """`length` is the source's, along the position's axis."""
        raise NotImplementedError


@dataclass(frozen=True)
class Unnormalise(Adjustment):
    """From a grid's range of -1 to 1 to pixels, rounding after each step."""

    align_corners: bool

    def apply(self, position: Value, length: Value) -> Value:
        return (position + 1) * ((length - 1) * 0.5) if self.align_corners else (position + 1) * (length * 0.5) - 0.5


@dataclass(frozen=True)
class Fold(Adjustment):
    """Mirror the position about the outermost pixels' centres, or their edges. Only ties tell this from a border."""

    align_corners: bool

    def apply(self, position: Value, length: Value) -> Value:
        low, span = (0.0, maximum(length - 1, 1)) if self.align_corners else (-0.5, length)
        distance = abs(position - low)
        turns = floor(distance / span)
        rest = distance - turns * span
        return select(floor(turns * 0.5) * 2 == turns, rest + low, span - rest + low)


@dataclass(frozen=True)
class LateFold(Fold):
    """`Fold`, except that going forwards it turns only once it is a whole pixel past the last."""

    def apply(self, position: Value, length: Value) -> Value:
        period = 2 * maximum(length - self.align_corners, 1)
        phase = position - floor(position / period) * period
        return select((position > 0) & (phase < length), phase, super().apply(position, length))


@dataclass(frozen=True)
class Overlap(Adjustment):
    """Repeat the image so that each copy's first pixel lies on the last of the copy before."""

    def apply(self, position: Value, length: Value) -> Value:
        position, period = position.to(float64), maximum(length.to(float64) - 1, 1)
        turns = select(position < 0, trunc(position / period) - 1, trunc(position / period))
        return select((position < 0) | (position > period), position - turns * period, position)


@dataclass(frozen=True)
class Snap(Adjustment):
    """How a nearest filter picks its pixel, such as `lang.rint`; or how a position is rounded to `parts`."""

    whole: Callable[[Value], Value]
    parts: int = 1  # of a pixel

    def apply(self, position: Value, length: Value) -> Value:
        return self.whole(position * self.parts) * (1 / self.parts) if self.parts > 1 else self.whole(position)


@dataclass(frozen=True)
class Cut(Adjustment):
    """A position more than `before` short of the first pixel, or `after` past the last, gives the fill."""

    before: float = 0.0
    after: float = 0.0

    def apply(self, position: Value, length: Value) -> Value:
        return select((position < -self.before) | (position > length + (self.after - 1)), math.nan, position)


def half_up(value: Value) -> Value:
    return floor(value + 0.5)


def adjusted(position: Value, adjustments: tuple[Adjustment, ...], centre: Value, bias: float = 0.0) -> Value:
    """The position after each adjustment in turn, plus `bias`. `centre` is the middle of the source's axis."""
    for adjustment in adjustments:
        position = adjustment.apply(position, (2 * centre + 1).to(position.type))
    return position + bias if bias else position
