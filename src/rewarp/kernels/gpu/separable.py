"""The kernel of every resize.

If neighbouring outputs share lines of the first pass, a block makes those lines once, in shared memory, and runs the
second pass on them. Otherwise, or if they do not fit, each thread nests the passes for its own outputs.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from rewarp import lang
from rewarp.arrays import Element
from rewarp.kernels.gpu import labels
from rewarp.kernels.gpu.access import WIDEST, Access, Pixel, View, along_run, bits, fold, without_alpha
from rewarp.kernels.gpu.tiles import Tile, Tiling
from rewarp.kernels.gpu.windows import Place, Windows
from rewarp.kernels.sampling.staging import Strides
from rewarp.lang import Array, Fields, Type, Value, Variable, blocks, int32, int64
from rewarp.model import borders, formats, pixels
from rewarp.model.arithmetic import Arithmetic
from rewarp.model.separable import Alpha, Ending

GAIN, OFFSET, LEVEL, SCALES = range(4)


class Resize(NamedTuple):
    """A job. Its offsets count from the start of each operand."""

    source_offset: int  # of the pixel whose indices are all zero, whether or not it is in memory
    result_offset: int
    memory_offset: int
    source: Strides
    result: Strides
    tiling: Tiling
    tables: tuple[Place, Place, Place]  # x first
    fill: int  # where in its memory a staged pixel is
    constants: int  # and the gain, the offset, the level and each channel's gain and offset, in the working type
    channels: int
    pitch: int  # bytes in a row of the shared tile
    line_bits: int  # of a number that is at least that of the threads across it


class Shape(NamedTuple):
    """What the kernel is specialised on."""

    source: Access
    result: Access
    arithmetic: Arithmetic | None  # None for a vote
    borders: tuple[str | None, ...]  # x first; None where the table has dealt with it
    unrolled: tuple[int, ...]  # likewise
    channels: int  # in a group
    kept: int  # of those in the result
    has_groups: bool
    run: int
    offset: Type
    alpha: Alpha | None
    rounded: Element
    requantises: bool
    ending: Ending | None
    is_shared: bool
    reading: Literal["pixels", "quads", "flat"]  # how the first pass reads: see `Windows.sum_bytes` and `_fill_tile`

    @property
    def carries_alpha(self) -> bool:
        return bool(self.alpha) and self.has_groups

    @property
    def summed(self) -> Element:
        return self.arithmetic.summed if self.arithmetic else self.source.element

    @property
    def working(self) -> Type:
        return formats.float_for(self.summed, self.rounded) if self.arithmetic else lang.float64

    @property
    def between(self) -> Element:
        """What the shared tile holds."""
        assert self.arithmetic and self.arithmetic.height and self.arithmetic.width
        return (self.arithmetic.height if self.arithmetic.height_first else self.arithmetic.width).target


def resize(shape: Shape, record: Value, shared: Value, *arrays: Value) -> None:
    """The operands are the result, the source and the job's memory."""
    job = Fields(record, Resize)
    _Resizer(shape, job, Tile(job.tiling, shape.run, shape.has_groups), shared, *arrays).make_tile()


def resize_each(shape: Shape, record: Value, shared: Value, *arrays: Value) -> None:
    """`resize` for a list of jobs, which is the last operand. The record holds the number of planes that each has."""
    planes = lang.load(record, int64).to(int32)
    job = Fields(arrays[3] + (blocks.block(2) // planes).to(int64) * lang.size_of(Resize), Resize)
    tile = Tile(job.tiling, shape.run, shape.has_groups, blocks.block(2) % planes)
    _Resizer(shape, job, tile, shared, *arrays[:3]).make_tile()


class _Resizer:
    def __init__(self, shape: Shape, job: Any, tile: Tile, shared: Value, result: Value, source: Value, memory: Value):
        self.shape, self.job, self.tile, self.shared = shape, job, tile, shared
        self.memory = memory + job.memory_offset
        self.source = View.of(shape.source, source + job.source_offset, job.source, tile.image, shape.offset)
        self.result = View.of(shape.result, result + job.result_offset, job.result, tile.image, shape.offset)
        self.windows = [Windows(self.memory, job.tables[axis], most) for axis, most in enumerate(shape.unrolled)]
        self.count, self.last_channel = shape.channels + shape.carries_alpha, job.channels.to(int32) - 1
        self.first_line = lang.constant(int32, 0)

    def make_tile(self) -> None:
        shape, tile = self.shape, self.tile
        if shape.is_shared:
            self._fill_tile()
            blocks.barrier()
        for group, index in tile.runs():
            elements = self._run(group, *index[:2])
            self.result.from_channel(self._channel(group)).write_run(index, tile.width, shape.run, elements)

    def _run(self, group: Value, x: Value, y: Value) -> Pixel:
        """The stored elements of the run that starts there."""
        shape, tile, count = self.shape, self.tile, self.count
        if not (shape.is_shared and shape.arithmetic and not shape.arithmetic.height_first):
            pixel = bits(shape.result.element).vector(shape.kept)
            return along_run(x, tile.width, shape.run, pixel, functools.partial(self._stored, group, y))

        def read(row: Value) -> Pixel:
            """A run has one window down the tile, and its pixels lie side by side there."""
            address = self._in_tile(group, x - tile.left, row - self.first_line)
            return Access(shape.between, WIDEST).read(address, 0, shape.run * count)

        sums = self._sum(1, y, read, shape.run * count)
        return [one for start in range(0, len(sums), count) for one in self._ended(group, sums[start : start + count])]

    def _channel(self, group: Value) -> Value:
        return (self.tile.first_group + group) * self.shape.channels

    def _tap(self, group: Value, *index: Value) -> Pixel:
        """A source pixel, as its border has it and the first pass reads it."""
        shape, channel, lengths = self.shape, self._channel(group), [windows.length for windows in self.windows]
        places, is_inside = [], lang.constant(lang.boolean, 1)
        for border, place, length in zip(shape.borders, index, lengths, strict=True):
            places.append(fold(border, place, length) if border else place)
            is_inside &= borders.is_inside(place, length) if border == "constant" else 1
        view = self.source.from_channel(channel)
        pixel = view.read(
            view.offset(*places), shape.channels, self.last_channel - channel if shape.carries_alpha else None
        )
        staged = shape.arithmetic.staged if shape.arithmetic else shape.source.element
        pixel = pixels.staged(
            pixel, shape.source.element, staged, None if shape.alpha == "premultiplied" else shape.alpha
        )
        if "constant" not in shape.borders:
            return pixel
        numbers = [*(channel + number for number in range(shape.channels)), self.last_channel]
        fills = [Access(staged, 0).read(self.memory + self.job.fill + one * staged.size, 0, 1)[0] for one in numbers]
        return [lang.select(is_inside, *pair) for pair in zip(pixel, fills, strict=False)]

    def _sum(self, axis: int, output: Value, read: Callable[[Value], Pixel], count: int = 0) -> Pixel:
        arithmetic = self.shape.arithmetic
        assert arithmetic
        step = (arithmetic.width, arithmetic.height, arithmetic.depth)[axis]
        return self.windows[axis].sum(step, output, count or self.count, read)

    def _deep(self, read: Callable[..., Pixel], count: int = 0) -> Pixel:
        """`read()`, or in a volume the pass over `read(z)`."""
        return self._sum(2, self.tile.z, read, count) if len(self.windows) == 3 else read()

    def _across(self, group: Value, x: Value, row: Value) -> Pixel:
        """The first pass along a source row."""
        shape = self.shape
        if shape.reading == "quads":
            assert shape.arithmetic and shape.arithmetic.width
            start = (
                self.source.from_channel(self._channel(group)).address + row.to(shape.offset) * self.source.strides[1]
            )
            return self.windows[0].sum_bytes(
                shape.arithmetic.width, x, shape.channels, start, self.windows[0].length * shape.channels
            )
        return self._sum(0, x, lambda column: self._deep(functools.partial(self._tap, group, column, row)))

    def _down(self, group: Value, column: Value, y: Value) -> Pixel:
        """The first pass down a source column."""
        return self._sum(1, y, lambda row: self._deep(functools.partial(self._tap, group, column, row)))

    def _in_tile(self, group: Value, column: Value, row: Value) -> Value:
        size = self.count * self.shape.between.size
        pitch: Value = self.job.pitch.to(int32)
        return self.shared + (row * pitch + ((column << self.tile.group_bits) + group) * size)

    def _fill_tile(self) -> None:
        """The first pass. A "flat" one goes down four neighbouring elements at once, whatever pixels they are of."""
        shape, tile, access = self.shape, self.tile, Access(self.shape.between, WIDEST)
        assert shape.arithmetic
        line_bits = self.job.line_bits.to(int32)
        if not shape.arithmetic.height_first:
            self.first_line, lines = self.windows[1].span(tile.top, tile.rows)
            columns = tile.columns + (shape.run - 1) & -shape.run  # the last run is read whole
            for group, column, row in tile.items(lang.select(tile.rows > 0, lines, 0), line_bits, columns):
                pixel = self._across(group, tile.left + lang.minimum(column, tile.columns - 1), self.first_line + row)
                access.write(self._in_tile(group, column, row), 0, pixel)
            return
        self.first_line, lines = self.windows[0].span(tile.left, tile.columns)
        if shape.reading != "flat":
            for group, column, row in tile.items(tile.rows, line_bits, lines):
                access.write(
                    self._in_tile(group, column, row), 0, self._down(group, self.first_line + column, tile.top + row)
                )
            return
        lines, self.first_line = lines + (self.first_line & 3), self.first_line & -4
        view, staged = self.source.from_channel(self._channel(lang.constant(int32, 0))), shape.arithmetic.staged
        for _, quad, row in tile.items(tile.rows, line_bits, lines * shape.channels + 3 >> 2):
            start = (quad * (4 * shape.source.element.size)).to(shape.offset)

            def read(*index: Value, start: Value = start) -> Pixel:
                return pixels.staged(
                    view.read(view.offset(self.first_line, *index) + start, 4), shape.source.element, staged, None
                )

            sums = self._sum(1, tile.top + row, lambda y: self._deep(functools.partial(read, y), 4), 4)
            access.write(self.shared + (row * self.job.pitch.to(int32) + quad * (4 * shape.between.size)), 0, sums)

    def _summed(self, group: Value, x: Value, y: Value) -> Pixel:
        shape, tile = self.shape, self.tile
        if not shape.arithmetic:
            return [
                labels.vote(shape.source.element, self.windows, [x, y, tile.z], lambda *at: self._tap(group, *at)[0])
            ]

        def shared(column: Value, row: Value) -> Pixel:
            return Access(shape.between, WIDEST).read(self._in_tile(group, column, row), 0, self.count)

        if shape.arithmetic.height_first:
            if shape.is_shared:
                return self._sum(0, x, lambda column: shared(column - self.first_line, y - tile.top))
            return self._sum(0, x, lambda column: self._down(group, column, y))
        return self._sum(1, y, lambda row: self._across(group, x, row))

    def _constant(self, number: Any) -> Value:
        address = Array(self.memory + self.job.constants, self.shape.working).at(number)
        return lang.load(address, self.shape.working, invariant=True)

    def _rounded(self, group: Value, pixel: Pixel) -> Pixel:
        shape = self.shape
        terms = [self._constant(GAIN), self._constant(OFFSET)] * shape.requantises
        source = shape.summed
        if not shape.arithmetic and (terms or source.name != shape.rounded.name):
            pixel, source = [formats.widen(pixel[0], source, lang.float64)], Element("float64", 8)
        pixel = pixels.rounded(pixel, source, shape.rounded, shape.alpha, terms)
        return without_alpha(pixel, self._channel(group) == self.last_channel) if shape.carries_alpha else pixel

    def _scores(self, group: Value, sums: Pixel) -> Pixel:
        return [formats.widen(value, self.shape.rounded, self.shape.working) for value in self._rounded(group, sums)]

    def _ended(self, group: Value, sums: Pixel) -> Pixel:
        shape = self.shape
        if not shape.ending:
            return self._rounded(group, sums)
        if shape.ending == "threshold":
            return [(score > self._constant(LEVEL)).to(lang.uint8) for score in self._scores(group, sums)]
        firsts = [SCALES + 2 * (self._channel(group) + number) for number in range(shape.kept)]
        scales = [(self._constant(first), self._constant(first + 1)) for first in firsts]
        return pixels.scaled(self._scores(group, sums)[: shape.kept], scales, shape.result.element)

    def _stored(self, group: Value, y: Value, x: Value) -> Pixel:
        shape, target = self.shape, self.shape.result.element
        if shape.ending != "argmax":
            return self._ended(group, self._summed(group, x, y))
        best, leader = Variable(-math.inf, shape.working), Variable(0, int32)
        for turn in lang.loop((self.last_channel + 1) // shape.channels):
            for number, score in enumerate(self._scores(turn, self._summed(turn, x, y))):
                wins = pixels.beats(score, best.value)
                best.value = lang.select(wins, score, best.value)
                leader.value = lang.select(wins, turn * shape.channels + number, leader.value)
        return [formats.in_native_order(leader.value.to(bits(target)), target)]
