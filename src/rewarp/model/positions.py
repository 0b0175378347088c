"""Where each output pixel lies in the source, and how such a position splits into a cell and a fraction.

Everything here is in (x, y[, z]) order, and works on any values: vectors of lanes, or one GPU thread's scalars.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from rewarp import lang
from rewarp.arrays import Element
from rewarp.lang import Type, Value, clamp, float32, float64, floor, fma, int32, int64, select, uint32
from rewarp.model import formats
from rewarp.model.adjustments import Adjustment, adjusted

BIAS = 1.5 * 2.0**20
"""Added to a float64 within 2**19 of zero, this leaves the whole part in one 32-bit word, the fraction in the other."""

SHORT_AXIS = 2**17
"""The longest axis for which two periods of any border stay within the range of `BIAS`."""

FIXED_BITS = 15  # of a fraction that is held as an integer

_BIAS_WORD = 0x41380000  # the upper half of BIAS
_FLOAT32_BIAS, _FLOAT32_BIAS_WORD = 1.5 * 2.0**23, 0x4B400000  # the same for whole numbers in float32
_FARTHEST = 2.0**60


@dataclass(frozen=True)
class Matrix:
    """A float64 matrix from output indices to source positions. A perspective one is square."""

    perspective: bool
    adjustments: tuple[Adjustment, ...] = ()  # in order
    grain: int = 0  # if not 0, an affine position's term in x and its rest are each rounded to so many parts of a pixel
    marks_horizon: bool = True  # whether a zero denominator must give NaN; a constant border makes do with infinity

    @property
    def is_exact(self) -> bool:
        """Whether `at` gives the positions. If not, `adjusted_at` does, and no shortcut for matrices holds."""
        return not (self.adjustments or self.grain)

    def adjusted_at(
        self, rows: Sequence[Sequence[Value]], index: Sequence[Value], centres: Sequence[Value], bias: float
    ) -> list[Value]:
        zeros = [0.0] * len(index)
        if self.grain:
            terms = zip(rows, self.starts(rows, index[1:], zeros), strict=True)
            places = [
                (lang.rint(row[0] * self.grain * index[0]) + lang.rint(start * self.grain)) * (1 / self.grain)
                for row, start in terms
            ]
        else:
            places = self.at(rows, index, zeros)
        return [adjusted(place, self.adjustments, centre, bias) for place, centre in zip(places, centres, strict=True)]

    def at(self, rows: Sequence[Sequence[Value]], index: Sequence[Value], biases: Sequence[float]) -> list[Value]:
        """The positions, each plus its bias, of float64 output indices."""
        return self.along(rows, self.starts(rows, index[1:], biases), index[0], biases)

    def starts(self, rows: Sequence[Sequence[Value]], line: Sequence[Value], biases: Sequence[float]) -> list[Value]:
        """The part of `at` that a whole line, given as its y[, z], has in common."""
        starts = []
        for number, (_, *slopes, start) in enumerate(rows):
            for slope, index in zip(slopes, line, strict=True):
                start = fma(slope, index, start)
            starts.append(start if self.perspective else start + biases[number])
        return starts

    def along(
        self, rows: Sequence[Sequence[Value]], starts: Sequence[Value], x: Value, biases: Sequence[float]
    ) -> list[Value]:
        """The rest of `at`. An affine position is monotonic in each index, roundings included."""
        sums = [fma(row[0], x, start) for row, start in zip(rows, starts, strict=True)]
        if not self.perspective:
            return sums
        denominator = sums.pop()
        if self.marks_horizon:
            denominator = select(denominator == 0, math.nan, denominator)
        if not any(biases):
            return [total / denominator for total in sums]
        reciprocal = 1 / denominator  # its error is far below the last place that a bias leaves
        return [fma(total, reciprocal, bias) for total, bias in zip(sums, biases, strict=True)]


AFFINE = Matrix(False)


@dataclass(frozen=True)
class Maps:
    """An array of coordinates for each axis: positions, offsets from the output's index, or a normalised grid."""

    elements: tuple[Element, ...]
    relative: bool = False
    normalised: bool = False
    align_corners: bool = False
    adjustments: tuple[Adjustment, ...] = ()  # of plain or relative maps, in order

    @property
    def is_plain(self) -> bool:
        return not (self.relative or self.normalised)

    def scale(self, length: int) -> float:
        """Pixels in one unit of a normalised grid. It is never quite 0, so that infinity stays infinite."""
        return max((length - self.align_corners) / 2, sys.float_info.min)

    def unpack(self, stored: list[Value]) -> list[Value]:
        """From what the maps hold, what `at` takes for each axis."""
        return stored

    def at(self, stored: Value, axis: int, index: Value, scale: Value, centre: Value, bias: float) -> Value:
        """One axis' position plus `bias`. Plain maps take no bias, and stay float32 if that holds them."""
        element = self.elements[axis]
        if self.is_plain:
            return adjusted(formats.widen(stored, element, formats.float_for(element)), self.adjustments, centre)
        coordinate = formats.widen(stored, element, float64)
        if self.adjustments:
            return adjusted(coordinate + index, self.adjustments, centre, bias)
        return coordinate + (index + bias) if self.relative else fma(coordinate, scale, centre + bias)


@dataclass(frozen=True)
class PackedMaps(Maps):
    """Two maps: an int32 whose halves are the whole x and y, and a uint16 with `bits` of each fraction, x lowest."""

    bits: int = 5

    def unpack(self, stored: list[Value]) -> list[Value]:
        pair, fractions, mask = stored[0], stored[1].to(int32), (1 << self.bits) - 1
        parts = ((pair << 16 >> 16, fractions), (pair >> 16, fractions >> self.bits))
        return [((whole << self.bits) + (fraction & mask)).to(float32) * 0.5**self.bits for whole, fraction in parts]

    def at(self, stored: Value, axis: int, index: Value, scale: Value, centre: Value, bias: float) -> Value:
        unpacked = Maps((Element("float32", 4),) * 2, self.relative, adjustments=self.adjustments)
        return unpacked.at(stored, axis, index, scale, centre, bias)


@dataclass(frozen=True)
class Boxes:
    """Regions, each divided into bins that take the mean or the maximum of a lattice of samples."""

    scale: float
    samples: int  # along each side of a bin; 0 for about one a pixel
    aligned: bool
    reduce: str


def longest_box(size: Sequence[int]) -> int:
    """The longest side that adaptive samples allow in an image: a stray coordinate must not cost hours."""
    return max(4096, 4 * max(size))


class Lattice(NamedTuple):
    """One axis of a box."""

    start: Value
    bin: Value  # the length of one
    samples: Value  # in a bin

    @staticmethod
    def of(low: Value, high: Value, bins: Value, scale: Value, samples: Value, aligned: Value) -> Lattice:
        extent = high * scale - low * scale
        length = select(aligned, extent, lang.maximum(extent, 1)) / bins.to(float64)
        adaptive = clamp(lang.ceil(length), 1, 2**31).to(int64)
        return Lattice(
            low * scale - select(aligned, lang.lift(0.5, float64), 0), length, select(samples > 0, samples, adaptive)
        )

    def first_position(self, sample: Value) -> Value:
        """Where a sample of the first bin lies; each further bin's is `self.bin` on."""
        return self.start + (sample.to(float64) + 0.5) * self.bin / self.samples.to(float64)


Positions: TypeAlias = Matrix | Maps | Boxes


def cell_shifts(shift: Value) -> dict[int, Value]:
    """What the splits add to a raw cell to move it by `shift`, for each bias. Make them once, before a loop."""
    return {word: lang.opaque(shift - word) for word in (0, _BIAS_WORD, _FLOAT32_BIAS_WORD)}


def split_biased(position: Value, shifts: dict[int, Value], fraction: Type) -> tuple[Value, Value]:
    """The shifted int32 cell and the fraction of a position plus `BIAS`. Out of range, the cell is far off."""
    words = position.bitcast(uint32)
    cell, low = words[1::2].bitcast(int32) + shifts[_BIAS_WORD], words[0::2]
    if not fraction.is_float:
        return cell, (low >> 32 - FIXED_BITS).bitcast(int32)
    return cell, (low >> 1).bitcast(int32).to(fraction) * 2.0**-31


def split(position: Value, centred: bool, shifts: dict[int, Value], fraction: Type) -> tuple[Value, Value]:
    """The shifted cell and the fraction of a position, or if `centred` of that plus a half. NaN is far off."""
    cell_type = shifts[0].type
    if 64 in (cell_type.bits, fraction.bits):
        position = position.to(float64)
    if position.type.bits == 64:
        farthest = _FARTHEST if cell_type.bits == 64 else 2.0**30
        position = clamp(position, -farthest, farthest)
    whole = floor(position)
    rest = position - whole
    if position.type.bits == 64:
        cell = whole.to(cell_type) + shifts[0]
    else:
        cell = (whole + _FLOAT32_BIAS).bitcast(int32) + shifts[_FLOAT32_BIAS_WORD]
    if centred:  # adding the half first would round some positions up to a tie
        cell, rest = cell + (rest >= 0.5).to(cell_type), rest + select(rest >= 0.5, lang.lift(-0.5, rest.type), 0.5)
    if fraction.is_float:
        return cell, rest.to(fraction)
    return cell, lang.round_to_int32(rest.to(float32) * whole_fraction(fraction))


def whole_fraction(fraction: Type) -> int:
    """The largest fraction, which stands for 1."""
    return 1 if fraction.is_float else (1 << FIXED_BITS) - 1
