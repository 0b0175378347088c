"""Where along an axis each output of a resize lies. Libraries agree on the formula, but not on its rounding."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from rewarp import lang
from rewarp.lang import Value, Variable, float32, float64, int64


class Span(NamedTuple):
    """A centre whose window has a stretch of its own."""

    centre: Value
    stretch: Value


Centres = Callable[[Value], Value | Span]
"""From float64 output indices to float64 source centres, in pixel-edge units: pixel `k` spans `k` to `k + 1`."""


class Placement:
    """A formula with three run-time terms. Tables are specialised on it, so each is a frozen dataclass."""

    def centres(self, step: Value, origin: Value, divisor: Value, first: Value) -> Centres:
        """The formula. It will be called with consecutive runs of indices, from `first` on."""
        raise NotImplementedError


@dataclass(frozen=True)
class Ratio(Placement):
    """`(index * step + origin) / divisor`. With whole terms, a centre that is on a pixel comes out exactly on it."""

    def centres(self, step: Value, origin: Value, divisor: Value, first: Value) -> Centres:
        return lambda index: (index * step + origin) / divisor


@dataclass(frozen=True)
class WholeRatio(Placement):
    """The pixel under `Ratio`, where the numerator is too large for a float to hold."""

    def centres(self, step: Value, origin: Value, divisor: Value, first: Value) -> Centres:
        return lambda index: ((index.to(int64) * step.to(int64) + origin.to(int64)) // divisor.to(int64)).to(float64)


@dataclass(frozen=True)
class Product(Placement):
    """`origin + (index + 1/2) * step`."""

    def centres(self, step: Value, origin: Value, divisor: Value, first: Value) -> Centres:
        return lambda index: origin + (index + 0.5) * step


@dataclass(frozen=True)
class RunningSum(Placement):
    """`Product`, reached by adding one step at a time."""

    def centres(self, step: Value, origin: Value, divisor: Value, first: Value) -> Centres:
        centre = Variable(origin + step * 0.5)
        for _ in lang.loop(first):
            centre.value += step

        def advance() -> Value:
            current = centre.value
            centre.value = current + step
            return current

        return lambda index: lang.concatenate([advance() for _ in range(index.lanes)])


@dataclass(frozen=True)
class Single(Placement):
    """The position `(index + shift) * step + origin` in float32, with pixel `k` centred at `k`."""

    shift: float = 0.5
    rounds_once: bool = False  # float64 up to the position, which alone is rounded to float32
    fractions: int = 0  # if not 0, the fraction is rounded to this many parts of a pixel
    snap: Callable[[Value], Value] | None = None  # how a nearest filter picks its pixel, such as `lang.floor`
    divides: bool = False  # the product is divided by the divisor before the origin is added

    def centres(self, step: Value, origin: Value, divisor: Value, first: Value) -> Centres:
        type = float64 if self.rounds_once else float32

        def centre(index: Value) -> Value:
            product = (index.to(type) + self.shift) * step.to(type)
            position = ((product / divisor.to(type) if self.divides else product) + origin.to(type)).to(float32)
            if self.snap:
                return self.snap(position).to(float64) + 0.5
            whole = lang.floor(position)
            fraction = position - whole
            if self.fractions:
                fraction = lang.rint(fraction * self.fractions) / self.fractions
            return whole.to(float64) + fraction.to(float64) + 0.5

        return centre


@dataclass(frozen=True)
class Enclosing(Placement):
    """For a box filter: the nearest centres outside the footprint's float32 edges, and all the pixels between.

    The origin and the divisor are the first and the last pixel that it may take.
    """

    def centres(self, step: Value, origin: Value, divisor: Value, first: Value) -> Centres:
        def span(index: Value) -> Span:
            left, right = (edge.to(float32) * step.to(float32) - 0.5 for edge in (index, index + 1))
            low, high = (lang.clamp(end.to(float64), origin, divisor) for end in (lang.floor(left), lang.ceil(right)))
            return Span((low + high + 1) * 0.5, high - low + 1)

        return span


@dataclass(frozen=True)
class Quantised(Placement):
    """`Product`, rounded to `parts` of a pixel."""

    parts: int

    def centres(self, step: Value, origin: Value, divisor: Value, first: Value) -> Centres:
        return lambda index: lang.rint((origin + (index + 0.5) * step - 0.5) * self.parts) / self.parts + 0.5


@dataclass(frozen=True)
class Straddling(Placement):
    """For enlarging by area with a linear filter: only an output that straddles two pixels blends them.

    The divisor is the outputs per source pixel.
    """

    def centres(self, step: Value, origin: Value, divisor: Value, first: Value) -> Centres:
        def centre(index: Value) -> Value:
            pixel = lang.floor(index * step)
            beyond = lang.maximum((index + 1 - (pixel + 1) * divisor).to(float32), 0)
            return pixel + (beyond - lang.floor(beyond)).to(float64) + 0.5

        return centre
