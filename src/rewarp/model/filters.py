"""The filters: each is a radius and a weight as a function of distance."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from rewarp.lang import Value, float32, lift, maximum, minimum, select
from rewarp.model.elementary import exp2, sin_pi, sinc


class Filter:
    """Kernels are specialised on filters, so each is a frozen dataclass."""

    interpolates = True  # whether a position exactly on a pixel returns that pixel
    has_steps = False  # whether the weight jumps, so that rounding can let one more tap in

    @property
    def radius(self) -> float:
        """The distance from which on the weight is zero."""
        raise NotImplementedError

    def weight(self, distance: Value) -> Value:
        """The weight of a tap that lies `distance` pixels after the position. Users normalise the sum."""
        raise NotImplementedError

    def reach(self, stretch: Any) -> Any:
        """The radius when stretched, by a number or by a value."""
        return stretch * self.radius

    def stretched_weight(self, distance: Value, stretch: Value) -> Value:
        return self.weight(distance * (1 / stretch))


@dataclass(frozen=True)
class Linear(Filter):
    radius = 1.0

    def weight(self, distance: Value) -> Value:
        return maximum(1 - abs(distance), 0)


@dataclass(frozen=True)
class Label(Linear):
    """Taps vote for their values with linear weights."""


@dataclass(frozen=True)
class Nearest(Filter):
    radius = 0.5

    def weight(self, distance: Value) -> Value:
        return ((distance > -0.5) & (distance <= 0.5)).to(distance.type)


@dataclass(frozen=True)
class Box(Nearest):
    """`Nearest`, but stretched when shrinking: the mean of the pixels whose centres lie in the footprint."""

    has_steps = True


@dataclass(frozen=True)
class Area(Linear):
    """The overlap of a pixel with the output's footprint, which for a footprint of one pixel is the linear weight."""

    @staticmethod
    def overlap(distance: Value, footprint: Value) -> Value:
        return maximum(select(footprint < 1, footprint, 1) - maximum(abs(distance) - abs(footprint - 1) * 0.5, 0), 0)

    def reach(self, stretch: Any) -> Any:
        return (stretch + 1) * 0.5

    def stretched_weight(self, distance: Value, stretch: Value) -> Value:
        overlap = self.overlap(distance, stretch)
        return select(overlap < minimum(stretch, 1) * 1e-10, 0, overlap)  # a pixel that only rounding lets in


@dataclass(frozen=True)
class Touched(Area):
    """The plain mean of every pixel that the footprint overlaps at all."""

    def stretched_weight(self, distance: Value, stretch: Value) -> Value:
        return (super().stretched_weight(distance, stretch) > 0).to(distance.type)


@dataclass(frozen=True)
class Cubic(Filter):
    """Keys' cubic convolution. `a` is its slope at distance 1: -0.5 in Pillow, -0.75 in OpenCV and PyTorch.

    >>> Cubic(-0.75)
    Cubic(a=-0.75)
    """

    a: float = -0.5
    radius = 2.0

    def __post_init__(self) -> None:
        if not isinstance(self.a, Real):
            raise TypeError(f"Cubic's a must be a number, not {self.a!r}")
        if not -3 <= self.a <= 1:
            raise ValueError(f"Cubic's a must be from -3 to 1, such as -0.5 or -0.75, not {self.a}")
        object.__setattr__(self, "a", float(self.a))

    def weight(self, distance: Value) -> Value:
        a, d = self.a, abs(distance)
        inner = ((a + 2) * d - (a + 3)) * d * d + 1
        outer = (((d - 5) * d + 8) * d - 4) * a
        return select(d < 1, inner, select(d < 2, outer, 0))


@dataclass(frozen=True)
class Mitchell(Filter):
    """The Mitchell-Netravali cubic with B = C = 1/3."""

    radius = 2.0
    interpolates = False

    def weight(self, distance: Value) -> Value:
        d = abs(distance)
        inner = (7 / 6 * d - 2) * d * d + 8 / 9
        outer = ((-7 / 18 * d + 2) * d - 10 / 3) * d + 16 / 9
        return select(d < 1, inner, select(d < 2, outer, 0))


@dataclass(frozen=True)
class Gaussian(Filter):
    """With a standard deviation of 1/2, cut off at three of those. Float32 decides which taps the cut takes."""

    radius = 1.5
    interpolates = False
    has_steps = True

    def weight(self, distance: Value) -> Value:
        return select(abs(distance) < self.radius, exp2(minimum(distance * distance, 4) * (-2 / math.log(2))), 0)

    def stretched_weight(self, distance: Value, stretch: Value) -> Value:
        return self.weight((distance.to(float32) * (1 / stretch.to(float32))).to(distance.type))


def _check_count(name: str, count: object, low: int, high: int) -> int:
    if isinstance(count, bool) or not isinstance(count, Integral):
        raise TypeError(f"{name} must be an integer from {low} to {high}, not {count!r}")
    if not low <= int(count) <= high:
        raise ValueError(f"{name} must be from {low} to {high}, not {count}")
    return int(count)


@dataclass(frozen=True)
class Lanczos(Filter):
    """A sinc, windowed by the middle lobe of a sinc `lobes` times as wide.

    >>> Lanczos(4).radius
    4
    """

    lobes: int = 3

    def __post_init__(self) -> None:
        object.__setattr__(self, "lobes", _check_count("Lanczos' lobes", self.lobes, 1, 8))

    @property
    def radius(self) -> float:
        return self.lobes

    def weight(self, distance: Value) -> Value:
        return select(abs(distance) < self.lobes, sinc(distance) * sinc(distance / self.lobes), 0)


@dataclass(frozen=True)
class Spline(Filter):
    """The B-spline of an order from 2 to 5, applied to a prefiltered image so that it interpolates.

    >>> Spline(5).radius
    3.0
    """

    order: int = 3
    interpolates = False  # the weights alone do not

    def __post_init__(self) -> None:
        object.__setattr__(self, "order", _check_count("Spline's order", self.order, 2, 5))

    @property
    def radius(self) -> float:
        return (self.order + 1) / 2

    def weight(self, distance: Value) -> Value:
        total = lift(0, distance.type)
        for knot in range(math.ceil(self.radius)):
            reach = maximum(self.radius - knot - abs(distance), 0)
            factor = (-1) ** knot * math.comb(self.order + 1, knot) / math.factorial(self.order)
            total += math.prod([reach] * (self.order - 1), start=reach) * factor
        return total


@dataclass(frozen=True)
class BSpline(Spline):
    """A `Spline` without its prefilter: it smooths pixels, or evaluates coefficients that were made elsewhere."""


@dataclass(frozen=True)
class Hamming(Filter):
    """The middle lobe of a sinc under a Hamming window, whose constants are rounded to float32."""

    radius = 1.0

    def weight(self, distance: Value) -> Value:
        window = sin_pi(0.5 - distance) * 0.46000000834465027 + 0.5400000214576721
        return select(abs(distance) < 1, sinc(distance) * window, 0)


@dataclass(frozen=True)
class MagicSharp(Filter):
    """Costella's Magic Kernel Sharp: the quadratic B-spline convolved with a short sharpening filter."""

    sharpening: tuple[float, ...]  # from the middle tap outwards
    interpolates = False

    @property
    def radius(self) -> float:
        return len(self.sharpening) + 0.5

    def weight(self, distance: Value) -> Value:
        total, spline = lift(0, distance.type), Spline(2)
        for tap in range(-1, len(self.sharpening)):
            total += spline.weight(abs(distance) - tap) * self.sharpening[abs(tap)]
        return total


@dataclass(frozen=True)
class Listed(Filter):
    """Any weights at all. The axis' last term is the address of a `windows.ListedWindow`'s rows."""


FILTERS: dict[str, Filter] = {
    "nearest": Nearest(),
    "linear": Linear(),
    "cubic": Cubic(),
    "mitchell": Mitchell(),
    "lanczos": Lanczos(),
    "area": Area(),
    "spline": Spline(),
    "label": Label(),
}
