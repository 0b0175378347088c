"""The separable problem: along each axis, an output is a weighted window of inputs. This is every resize."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

from rewarp.arrays import Element
from rewarp.model.filters import Filter, Nearest
from rewarp.model.grid import Grid
from rewarp.model.placements import Placement
from rewarp.model.roundings import Rounding

Numerics = Literal["exact", "pillow", "torch", "opencv", "opencv-lanczos", "matlab", "floats"]
Ending = Literal["scale", "threshold", "argmax"]
Alpha = Literal["straight", "bytes", "premultiplied", "premultiplying"]
"""Colour is weighted by the last channel: in floats, with the products rounded to 8 bits, in the source already, or
in floats that the result keeps so."""


class Axis(NamedTuple):
    filter: Filter
    placement: Placement
    terms: tuple[float, float, float]  # the placement's step, origin and divisor
    source: int  # the whole source's length, whatever part of it is in memory
    result: int  # likewise
    step: float  # source pixels between neighbouring outputs
    stretch: float  # how many times wider than itself the filter is; for `Area`, the footprint
    taps: int  # no window is longer
    border: str | None = None
    """None drops the taps outside and renormalises. "clamp" is "edge", but without merging their weights."""
    is_identity: bool = False  # each output is the input of its index, and the filter is `Nearest`


def window_length(filter: Filter, stretch: float) -> int:
    """The most taps of a non-zero weight that a window can have."""
    if type(filter) is Nearest:
        return 1
    width: float = 2 * filter.reach(stretch)
    return math.floor(width + 1e-6) + 1 if filter.has_steps else math.ceil(width)


class Finish(NamedTuple):
    """What becomes of a result once it is rounded to its own type. At most one of these is asked for."""

    scales: tuple[tuple[float, float], ...] = ()  # a gain and an offset for each channel
    level: float | None = None  # store whether it is above this
    argmax: bool = False  # store the number of the largest channel

    @property
    def name(self) -> Ending | None:
        return "argmax" if self.argmax else "scale" if self.scales else None if self.level is None else "threshold"


class Separable(NamedTuple):
    axes: tuple[Axis, ...]  # in array order
    source: Grid
    result: Grid  # under `Finish.scales` it may lack the last of up to four interleaved channels
    element: Element  # the resample's own type, which is the result's unless `finish` changes it
    numerics: Numerics = "exact"  # whose rounding, between and within the passes
    height_first: bool | None = None  # None leaves the order of the passes open
    alpha: Alpha | None = None
    fill: tuple[float, ...] = (0.0,)  # one, or one for each channel
    requantisation: tuple[float, float] = (1.0, 0.0)  # a gain and an offset, applied before rounding
    finish: Finish = Finish()
    # The part of each whole that its grid holds starts at these indices.
    source_origin: tuple[int, ...] = (0, 0, 0)
    result_origin: tuple[int, ...] = (0, 0, 0)
    rounding: Rounding | None = None  # of integers that the last pass stores; it takes the numerics "floats"
    arithmetic: tuple[Any, ...] | None = None  # the fields of an `Arithmetic` that was chosen for a larger problem

    def part(self, origin: tuple[int, ...], result: Grid) -> Separable:
        """The same problem, for only the outputs from `origin` on that `result` has room for."""
        *outer, width = self.axes
        axes = (*outer, width._replace(is_identity=False)) if origin[-1] and width.is_identity else self.axes
        return self._replace(axes=axes, result=result, result_origin=origin)
