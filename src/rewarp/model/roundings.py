"""Other ways than to the nearest, ties to even, in which libraries turn a float sum into an integer result."""

from __future__ import annotations

from dataclasses import dataclass

from rewarp.lang import Value, ceil, floor, select, trunc


class Rounding:
    """Kernels are specialised on roundings, so each is a frozen dataclass."""

    def whole(self, value: Value) -> Value:
        raise NotImplementedError


@dataclass(frozen=True)
class Truncate(Rounding):
    """Towards zero. A sum that only its last places leave short of a whole number counts as that number."""

    places: int = 2  # how far short, in the widest gaps between floats

    def whole(self, value: Value) -> Value:
        return trunc(value * (1 + self.places * (2.0**-23 if value.type.bits == 32 else 2.0**-52)))


@dataclass(frozen=True)
class HalvesAway(Rounding):
    """To the nearest, with halves going away from a zero point."""

    zero_point: int = 0

    def whole(self, value: Value) -> Value:
        return select(value < self.zero_point, ceil(value - 0.5), floor(value + 0.5))
