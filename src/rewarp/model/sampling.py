"""The sampling problem: a position source, a filter and a border rule, between two number formats."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from rewarp.arrays import Element, numpy_type
from rewarp.lang import Type, float32, float64
from rewarp.model import formats
from rewarp.model.filters import Filter, Label, Linear
from rewarp.model.grid import Grid
from rewarp.model.positions import Maps, Positions
from rewarp.model.roundings import Rounding
from rewarp.model.sampling_weights import is_known, tap_count

Rule = Literal["copy", "vote", "fixed", "mixed", "float"]


class Arithmetic(NamedTuple):
    """How taps are combined.

    "fixed" is linear interpolation of uint8 in 16-bit integers. "mixed", for its longer filters, sums each line with
    14-bit integer weights, and then the lines in floats.
    """

    rule: Rule
    working: Type  # of float weights and sums


class Sampling(NamedTuple):
    """Tuples with one item for each axis are in array order.

    The grids are the windows held in memory. They start at the origins, within images of the full size, and the
    source's must hold every pixel that the result's reads.
    """

    source: Grid
    result: Grid
    positions: Positions
    maps: tuple[Grid, ...]  # for `Maps` one for each of x, y[, z], over the result's window
    filter: Filter
    borders: tuple[str, ...]
    fill: tuple[Any, ...]  # in the source's units, one value or one for each channel
    full_size: tuple[int, ...]  # of the source
    source_origin: tuple[int, ...]
    result_origin: tuple[int, ...]
    margins: tuple[int, ...]  # position 0 is this far into the source, which a prefilter has padded
    reach: float | None = None  # a position more than this outside [0, n - 1] is blank, like NaN
    transparent: bool = False  # blank pixels are left alone, and a constant border is the packed result's old pixel
    alpha: bool = False
    premultiplied: bool = False  # the source and the fill already are
    gain: float = 1.0
    offset: float = 0.0
    antialias: bool = False
    rounding: Rounding | None = None  # of integer results
    reach_is_open: bool = False  # a position exactly `reach` past the last pixel is blank too
    picks_images: bool = False  # a last operand holds, as int64, the source image of each result

    @property
    def rank(self) -> int:
        return len(self.full_size)

    @property
    def arithmetic(self) -> Arithmetic:
        source, result = self.source.element, self.result.element
        unchanged = source.name == result.name and (self.gain, self.offset) == (1, 0) and not self.alpha
        if isinstance(self.filter, Label):
            return Arithmetic("vote", float32)
        taps = tap_count(self.filter)
        if unchanged and taps == 1:
            return Arithmetic("copy", float32)
        if unchanged and source.name == "uint8" and self.holds_fill and not self.rounding and is_known(self.filter):
            if isinstance(self.filter, Linear):
                return Arithmetic("fixed", float32)
            if taps > 2 and taps % 2 == 0:
                return Arithmetic("mixed", float32)
        # A large zero point cancels most of a float32 sum's digits.
        exact = abs(self.offset) > 2**20 or (self.gain * 256**source.size > 2**20 and self.gain > 1)
        return Arithmetic("float", float64 if exact else formats.float_for(source, result))

    @property
    def holds_fill(self) -> bool:
        """Whether the source's type can hold the fill, as nearly as sums need it."""
        element = self.source.element
        if "constant" not in self.borders or element.name in ("float32", "float64") or not any(self.fill):
            return True
        if formats.is_integer(element):
            low, high = formats.storage(element).limits
            return all(low <= value <= high and value == int(value) for value in self.fill)
        return False

    def with_long_rows(self, length: int) -> Sampling:
        """The same problem with its rows joined, if they are shorter than `length` and only their order matters."""
        *others, height, width = self.result.size
        grids = (self.result, *self.maps)
        if width >= length or not isinstance(self.positions, Maps) or self.positions.relative:
            return self
        if width > 1 and any(grid.strides[-2] != width * grid.strides[-1] for grid in grids):
            return self
        columns = length if height * width % length == 0 else height * width

        def joined(grid: Grid) -> Grid:
            step = grid.strides[-1 if width > 1 else -2]
            return grid._replace(
                size=(*others, height * width // columns, columns), strides=(*grid.strides[:-2], step * columns, step)
            )

        return self._replace(result=joined(self.result), maps=tuple(map(joined, self.maps)))

    def blank(self) -> list[Any]:
        """The value of a result that has no position, for all channels or for each, before rounding."""
        fill = list(self.fill)
        if self.alpha:
            *colours, alpha = fill * (self.source.channels // len(fill))
            fill = [0 if alpha <= 0 else colour / alpha if self.premultiplied else colour for colour in colours] + [
                alpha
            ]
        return fill if (self.gain, self.offset) == (1, 0) else [value * self.gain + self.offset for value in fill]


def encode(values: Sequence[Any], element: Element) -> bytes:
    """Numbers as stored elements: `formats.narrow` for the host, and for every type."""
    if not any(values):
        return bytes(len(values) * element.size)
    if formats.is_integer(element):
        low, high = (0, 1) if element.name == "bool" else formats.storage(element).limits
        stored = np.array(
            [0 if value != value else round(min(max(value, low), high)) for value in values], element.name
        )
    elif element.name == "bfloat16":
        bits = np.frombuffer(encode(values, Element("float32", 4)), np.uint32)
        stored = np.where(list(map(math.isnan, values)), 0x7FC0, bits + 0x7FFF + (bits >> 16 & 1) >> 16).astype(
            np.uint16
        )
    else:
        with np.errstate(over="ignore"):
            stored = np.array(values).astype(numpy_type(element))
    return (stored.byteswap() if element.swapped else stored).tobytes()
