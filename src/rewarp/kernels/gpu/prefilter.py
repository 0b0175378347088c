"""B-spline coefficients on a device. Rows take the stencils in shared memory, and other axes a recursion a thread."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rewarp import lang
from rewarp.arrays import Element, Pointer
from rewarp.kernels.gpu import tiles
from rewarp.kernels.gpu.access import Access, View, fold
from rewarp.kernels.gpu.tiles import Tile, Tiling
from rewarp.kernels.prefilter import padding
from rewarp.kernels.sampling.staging import Strides, strides_of
from rewarp.lang import Array, Fields, Type, Value, Variable, blocks, int32, int64
from rewarp.model import borders as rules
from rewarp.model import formats, splines
from rewarp.model.grid import Grid, from_x
from rewarp.targets.gpu import Kernel, Launch, Table

_COLUMN_BITS = 9
_AHEAD = 8  # rows that a recursion loads before it needs them
_THREADS = 64  # in a block of recursions; they are few, so this spreads them over more of the device


class _Rows(NamedTuple):
    source: Strides
    result: Strides
    tiling: Tiling
    lengths: tuple[int, int, int]
    margins: tuple[int, int, int]


class _Lines(NamedTuple):
    length: int
    stride: int  # in elements, and also how many lines lie side by side, since the array is dense
    lines: int


class Prefilter:
    """The same plan as the CPU's, for a device."""

    def __init__(
        self,
        source: Grid,
        orders: Sequence[int],
        borders: Sequence[str | None],
        fill: Sequence[float],
        alpha: bool,
        working: Type,
    ) -> None:
        self.grid, self.margins, self.fill, names = padding(source, orders, borders, fill, alpha, working)
        grid, self._fills = self.grid, Table(np.array(self.fill, repr(working)))
        tiling = tiles.tiling(grid, grid.channels, 0, _COLUMN_BITS, 1)
        sides = from_x(source.size, 1), from_x(self.margins, 0)
        kernel = Kernel(filter_rows, (source.element, working, orders[-1], names[::-1], alpha), 3)
        shared = 2 * _buffer_length(orders[-1], working) * working.size
        self._rows = Launch(
            kernel, lang.pack(_Rows(strides_of(source), strides_of(grid), tiling, *sides)), tiling.blocks(1), shared
        )
        self._others = []
        for order, border, length, stride in zip(orders[:-1], names, grid.size, grid.strides, strict=False):
            count = grid.batch * grid.batch_stride // (length * working.size)
            # The outermost pixels of the padding already hold the fill.
            kernel = Kernel(filter_lines, (working, order, "edge" if border == "constant" else border), 1)
            record = lang.pack(_Lines(length, stride // working.size, count))
            self._others += [Launch(kernel, record, (-(-count // _THREADS), 1, 1), 0, _THREADS)] * bool(order)

    def run(self, source: Pointer) -> Pointer:
        coefficients: Pointer = source.queue.allocate(self.grid.end)
        source.queue.run(self._rows, coefficients, source, self._fills)
        for launch in self._others:
            source.queue.run(launch, coefficients)
        return coefficients

    def explain(self) -> str:
        size = " x ".join(map(str, self.grid.size))
        return f"spline prefilter: {1 + len(self._others)} passes to {size} {self.grid.element.name} coefficients"


def _reach(order: int, working: Type) -> int:
    return sum(distance for distance, _ in splines.stencils(order, working))


def _buffer_length(order: int, working: Type) -> int:
    return (1 << _COLUMN_BITS) + 2 * _reach(order, working)


def filter_rows(
    element: Element,
    working: Type,
    order: int,
    borders: tuple[str, ...],
    alpha: bool,
    record: Value,
    shared: Value,
    *arrays: Value,
) -> None:
    """A block has a stretch of one channel of a row. The operands are the coefficients, the source and the fills."""
    job, reach = Fields(record, _Rows), _reach(order, working)
    tile = Tile(job.tiling, 1, True)
    channel, last = tile.first_group, job.tiling.groups.to(int32) - 1
    source = View.of(Access(element, 1), arrays[1], job.source, tile.image, int64).from_channel(channel)
    buffers = [Array(shared + number * _buffer_length(order, working) * working.size, working) for number in range(2)]

    def columns(count: Value) -> Iterator[Value]:
        return lang.loop(blocks.thread(), count, blocks.threads())

    remaining = tile.columns + 2 * reach
    for column in columns(remaining):
        places, is_inside = [], lang.constant(lang.boolean, 1)
        for axis, (border, padded) in enumerate(
            zip(borders, (tile.left - reach + column, tile.top, tile.z), strict=False)
        ):
            index, length = padded - job.margins[axis].to(int32), job.lengths[axis].to(int32)
            places.append(fold(border, index, length))
            is_inside &= rules.is_inside(index, length) if border == "constant" else 1
        pixel = source.read(source.offset(*places), 1, last - channel if alpha else None)
        value, *opacity = (formats.widen(stored, element, working) for stored in pixel)
        value = lang.select(channel < last, value * opacity[0], value) if alpha else value
        buffers[0][column] = lang.select(is_inside, value, Array(arrays[2], working)[channel])
    for distance, weight in splines.stencils(order, working):
        blocks.barrier()
        buffers, remaining = buffers[::-1], remaining - 2 * distance
        for column in columns(remaining):
            buffers[0][column] = splines.stencil([buffers[1][column + step * distance] for step in range(3)], weight)
    result = View.of(Access(element, 1), arrays[0], job.result, tile.image, int64).from_channel(channel)
    for column in columns(remaining):
        lang.store(result.at(tile.left + column, tile.top, tile.z), buffers[0][column])


def filter_lines(working: Type, order: int, border: str, record: Value, _: Value, coefficients: Value) -> None:
    job = Fields(record, _Lines)
    stride: Value = job.stride
    length, first = job.length.to(int32), blocks.block(0).to(int64) * _THREADS
    for number in lang.loop(
        first + blocks.thread().to(int64), lang.minimum(first + _THREADS, job.lines), blocks.threads().to(int64)
    ):
        top = coefficients + (number // stride * (job.length * stride) + number % stride) * working.size

        def at(index: Value, top: Value = top) -> Value:
            return top + index.to(int64) * (stride * working.size)

        for pole in splines.POLES[order]:
            gain, horizon = (1 - pole) ** 2, splines.horizon(pole, working)
            # What a sweep from outside would have summed on reaching either end.
            above, below = Variable(0, working), Variable(0, working)
            for step in lang.loop(lang.minimum(length, 0), horizon):
                for total, index in ((above, step - horizon), (below, length - 1 + horizon - step)):
                    total.value = splines.recur(
                        lang.load(at(fold(border, index, length)), working), gain, total.value, pole
                    )
            _sweep(at, length, above, gain, pole)
            above.value = splines.recur(above.value, 1 / (1 - pole**2), below.value, pole / (1 - pole**2))
            lang.store(at(length - 1), above.value)
            _sweep(lambda index: at(length - 2 - index), length - 1, above, 1, pole)


def _sweep(at: Any, count: Value, total: Variable, gain: float, pole: float) -> None:
    for start in lang.loop(0, count, _AHEAD):
        values = [lang.load(at(lang.minimum(start + step, count - 1)), total.type) for step in range(_AHEAD)]
        for step, value in enumerate(values):
            with lang.when(count - start > step):
                total.value = splines.recur(value, gain, total.value, pole)
                lang.store(at(start + step), total.value)
