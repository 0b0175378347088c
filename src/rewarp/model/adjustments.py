"""What other libraries do to a stored coordinate before they sample at it, in the coordinate's own float type."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

from rewarp.lang import Value, floor, maximum, select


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
class Snap(Adjustment):
    """How a nearest filter picks its pixel, such as `lang.rint`."""

    whole: Callable[[Value], Value]

    def apply(self, position: Value, length: Value) -> Value:
        return self.whole(position)


@dataclass(frozen=True)
class Cut(Adjustment):
    """A position more than `before` short of the first pixel, or `after` past the last, gives the fill."""

    before: float = 0.0
    after: float = 0.0

    def apply(self, position: Value, length: Value) -> Value:
        return select((position < -self.before) | (position > length + (self.after - 1)), math.nan, position)
