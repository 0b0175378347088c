"""Turn an image, as its border extends it, into B-spline coefficients.

A first pass widens and pads each row, and filters it with stencils, whose lanes run along the row. Every other axis is
then filtered in place by recursion, with lanes across the axes that follow it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rewarp import lang, targets
from rewarp.arrays import Element
from rewarp.lang import Address, Array, Fields, Type, Value, int64, loop, pointer, when
from rewarp.model import borders as rules
from rewarp.model import formats, splines
from rewarp.model.arithmetic import FLOATS
from rewarp.model.grid import Grid

_SLACK = 64  # bytes behind a buffer, so that the widest vector can start anywhere in it
_ROW_BYTES = 8 << 10  # the part of a row that is filtered at once stays in the first cache
_STRIP_BYTES = 256 << 10  # and a strip stays in the second between its two sweeps
_TASK_BYTES = 64 << 10
_FILL = -(1 << 63)  # in place of the offset of a pixel


class Prefilter(NamedTuple):
    """A plan. The borders that it was made for continue the padded coefficients too."""

    grid: Grid
    margins: tuple[int, ...]  # pixel k has coefficient k + margin
    fill: tuple[float, ...]  # for each channel, premultiplied if the coefficients are
    passes: list[targets.Program]

    def run(self, source: Any) -> Any:
        """The coefficients of an array, or of the one at an address."""
        coefficients = np.empty(self.grid.end, np.uint8)
        coefficients[-_SLACK:] = 0
        for program in self.passes:
            targets.launcher()(program.code, coefficients, source)
        return coefficients

    def explain(self) -> str:
        size = " x ".join(map(str, self.grid.size))
        return f"spline prefilter: {len(self.passes)} passes to {size} {self.grid.element.name} coefficients"


def prefilter(
    source: Grid,
    orders: Sequence[int],
    borders: Sequence[str | None],
    fill: Sequence[float],
    alpha: bool,
    working: Type,
) -> Prefilter:
    """Plan the coefficients of a source that is not empty. An axis of order 0 is left alone."""
    grid, margins, fills, names = padding(source, orders, borders, fill, alpha, working)
    jobs = [_row_job(source, grid, orders[-1], names, np.array(fills), alpha, working)]
    jobs += [
        _strip_job(grid, axis, orders[axis], names[axis], working) for axis in range(len(names) - 1) if orders[axis]
    ]
    return Prefilter(grid, margins, fills, [targets.program(job) for job in jobs])


def padding(
    source: Grid,
    orders: Sequence[int],
    borders: Sequence[str | None],
    fill: Sequence[float],
    alpha: bool,
    working: Type,
) -> tuple[Grid, tuple[int, ...], tuple[float, ...], tuple[str, ...]]:
    """The coefficients' grid, margins and fill, and the border that pads each axis."""
    margins = tuple(splines.margin(order, border, working) for order, border in zip(orders, borders, strict=True))
    size = tuple(length + 2 * margin for length, margin in zip(source.size, margins, strict=True))
    grid = source.dense(size, FLOATS[working], _SLACK)
    fills = np.array(np.broadcast_to(fill, source.channels), np.float64)
    if alpha:
        fills[:-1] *= fills[-1]
    names = tuple(border if order and border else "edge" for order, border in zip(orders, borders, strict=True))
    return grid, margins, tuple(fills.tolist()), names


class _Axis(NamedTuple):
    length: int
    stride: int
    margin: int


class _Rows(NamedTuple):
    axes: tuple[_Axis, _Axis, _Axis]  # of the source, with a depth of 1 in two dimensions
    batch_stride: int
    channel_stride: int
    channels: int
    planes: int  # 1 if pixels are packed, else the channels
    fill: Address
    rows: int  # in all planes and images
    rows_per_task: int
    columns_per_task: int
    buffer_size: int
    is_run: bool  # whether the elements of a row follow each other in the source


def _row_job(
    source: Grid, grid: Grid, order: int, borders: tuple[str, ...], fills: Any, alpha: bool, working: Type
) -> targets.Job:
    pixel, width = grid.strides[-1], grid.size[-1]
    depth = pixel // working.size
    axes = [_Axis(1, 0, 0)] + [
        _Axis(length, stride, (padded - length) // 2)
        for length, stride, padded in zip(source.size, source.strides, grid.size, strict=True)
    ]
    reach = sum(distance for distance, _ in splines.stencils(order, working))
    tiles = -(-width // max(_ROW_BYTES // pixel, 8 * reach, 1))
    columns = -(-width // tiles)
    rows, rows_per_task = grid.batch * grid.batch_stride // (width * pixel), max(_TASK_BYTES // (columns * pixel), 8)
    buffer_size = ((columns + 2 * reach) * pixel + 2 * _SLACK) // _SLACK * _SLACK
    is_run = source.is_packed if depth > 1 else source.strides[-1] == source.element.size
    record = _Rows(
        (axes[-3], axes[-2], axes[-1]),
        source.batch_stride,
        source.channel_stride,
        source.channels,
        source.channels // depth,
        fills.ctypes.data,
        rows,
        rows_per_task,
        columns,
        buffer_size,
        is_run,
    )
    constants = source.element, working, order, ("edge", *borders)[-3:], alpha, depth if depth <= 4 else None
    tasks, scratch = -(-width // columns) * -(-rows // rows_per_task), 2 * buffer_size + 8 * (columns + 2 * reach)
    kernel = targets.kernel(_filter_rows, *constants)
    return targets.Job(kernel, lang.pack(record), tasks, scratch, grid.end * 0.2, 2, fills)


def _offset(axis: Any, border: str, padded_index: Value) -> Value:
    """Where the pixel is that the border puts at an index of the padded axis, or `_FILL`."""
    index = padded_index - axis.margin
    offset = lang.Variable(index * axis.stride)
    with when(~rules.is_inside(index, axis.length)):
        offset.value = _FILL if border == "constant" else rules.fold(border, index, axis.length) * axis.stride
    return offset.value


def _filter_rows(
    element: Element,
    working: Type,
    order: int,
    borders: tuple[str, str, str],
    alpha: bool,
    known_depth: int | None,
    record: Value,
    operands: Value,
    task: Value,
    scratch: Value,
) -> None:
    job, arrays = Fields(record, _Rows), Array(operands, pointer)
    coefficients, source = arrays[0], arrays[1]
    vector, stored = working.filling(targets.current().width), formats.storage(element)
    slices, height, width = (job.axes[axis].length + 2 * job.axes[axis].margin for axis in range(3))
    depth = job.channels if known_depth is None else lang.lift(known_depth)  # elements in a pixel of the result
    pixel, channel_stride, fills = depth * working.size, job.channel_stride, Array(job.fill, lang.float64)
    stencils = splines.stencils(order, working)
    reach = sum(distance for distance, _ in stencils)

    tiles = (width - 1) // job.columns_per_task + 1
    left, first_row = task % tiles * job.columns_per_task, task // tiles * job.rows_per_task
    count = lang.minimum(job.columns_per_task, width - left) + 2 * reach
    buffers, offsets = (scratch, scratch + job.buffer_size), Array(scratch + 2 * job.buffer_size, int64)
    for place in loop(0, 2 * job.buffer_size, vector.size):  # spare lanes must not hold subnormal numbers
        lang.store(scratch + place, lang.constant(vector, 0))
    for column in loop(count):
        offsets[column] = _offset(job.axes[2], borders[2], left - reach + column)

    # Columns from `start` to `stop` are read in vectors, which takes whole pixels in each if they have alpha.
    origin = left - reach - job.axes[2].margin
    start = lang.clamp(-origin, 0, count)
    stop = lang.clamp(job.axes[2].length - origin, start, count)
    in_vectors = not alpha or (known_depth is not None and vector.lanes % known_depth == 0)
    is_run = (job.is_run != 0) & ((stop - start) * depth >= vector.lanes) & in_vectors

    def read(address: Value, lanes: int = 1) -> Value:
        return formats.widen(lang.load(address, stored.vector(lanes)), element, working)

    for row in loop(first_row, lang.minimum(first_row + job.rows_per_task, job.rows)):
        image = row // (height * slices)
        plane = image % job.planes
        outer = [_offset(job.axes[0], borders[0], row // height % slices)]
        outer += [_offset(job.axes[1], borders[1], row % height)]
        is_fill = (outer[0] == _FILL) | (outer[1] == _FILL)
        line = source + image // job.planes * job.batch_stride + outer[0] + outer[1]
        to_alpha = (job.channels - 1) * channel_stride
        staged = Array(buffers[0], working)

        skipped = lang.select(is_run & ~is_fill, stop - start, 0)
        for channel in loop(depth):
            own, fill = plane + channel, fills[plane + channel].to(working)
            samples, is_colour = line + own * channel_stride, own < job.channels - 1
            for low, high in ((0, start), (start + skipped, count)):
                for column in loop(low, high):
                    offset, value = offsets[column], lang.Variable(fill)
                    with when(~is_fill & (offset != _FILL)):
                        value.value = read(samples + offset)
                        if alpha:
                            value.value *= lang.select(is_colour, read(line + to_alpha + offset), 1)
                    staged[column * depth + channel] = value.value
        if in_vectors:
            run, last = line + offsets[lang.minimum(start, count - 1)], skipped * depth - vector.lanes
            samples, target = run + plane * channel_stride, staged.at(start * depth)
            for index in loop(0, skipped * depth, vector.lanes):
                index = lang.minimum(index, last)
                values = read(samples + index * element.size, vector.lanes)
                if alpha and known_depth == 1:
                    opacity = read(run + to_alpha + index * element.size, vector.lanes)
                    values *= lang.select(plane < job.channels - 1, opacity, 1)
                elif alpha and known_depth:
                    picks = [lane | known_depth - 1 for lane in range(vector.lanes)]
                    picks = [vector.lanes if pick == lane else pick for lane, pick in enumerate(picks)]
                    values *= lang.shuffle(values, picks, lang.constant(vector, 1))
                lang.store(target + index * working.size, values)

        remaining = count
        for number, (distance, weight) in enumerate(stencils):
            before, after = buffers[number % 2], buffers[1 - number % 2]
            middle, far = before + distance * pixel, before + 2 * distance * pixel
            remaining -= 2 * distance
            for place in loop(0, remaining * pixel, vector.size):
                taps = [lang.load(side + place, vector) for side in (before, middle, far)]
                lang.store(after + place, splines.stencil(taps, weight))
        lang.copy_bytes(coefficients + (row * width + left) * pixel, buffers[len(stencils) % 2], remaining * pixel)


class _Strips(NamedTuple):
    length: int
    stride: int  # also the bytes that lie side by side, since the array is dense
    strip_size: int
    blocks: int  # the indices of all earlier axes
    blocks_per_task: int


def _strip_job(grid: Grid, axis: int, order: int, border: str, working: Type) -> targets.Job:
    length, stride = grid.size[axis], grid.strides[axis]
    strips = -(-stride // min(max(_STRIP_BYTES // length, 2048), _ROW_BYTES))
    strip_size = -(-stride // (strips * _SLACK)) * _SLACK
    blocks, blocks_per_task = grid.batch * grid.batch_stride // (length * stride), _TASK_BYTES // (length * stride) + 1
    record = _Strips(length, stride, strip_size, blocks, blocks_per_task)
    # The outermost pixels of the padding already hold the fill.
    kernel = targets.kernel(_filter_strips, working, order, "edge" if border == "constant" else border)
    tasks = -(-stride // strip_size) * -(-blocks // blocks_per_task)
    return targets.Job(kernel, lang.pack(record), tasks, 2 * strip_size, grid.end * 0.1, 2)


def _filter_strips(
    working: Type, order: int, border: str, record: Value, operands: Value, task: Value, scratch: Value
) -> None:
    job, vector = Fields(record, _Strips), working.filling(targets.current().width)
    length, stride = job.length, job.stride
    strips = (stride - 1) // job.strip_size + 1
    left, first_block = task % strips * job.strip_size, task // strips * job.blocks_per_task
    size = lang.minimum(job.strip_size, stride - left)
    whole = size & -vector.size

    def combine(target: Value, row: Value, gain: float, other: Value, pole: float, ahead: Value | None = None) -> None:
        """`target = gain * row + pole * other`, while the row `ahead` is fetched."""
        for type, low, high in ((vector, 0, whole), (working, whole, size)):
            for place in loop(low, high, type.size):
                if ahead is not None and type is vector:
                    lang.prefetch(ahead + place)
                own, earlier = lang.load(row + place, type), lang.load(other + place, type)
                lang.store(target + place, splines.recur(own, gain, earlier, pole))

    for block in loop(first_block, lang.minimum(first_block + job.blocks_per_task, job.blocks)):
        top = Array(operands, pointer)[0] + block * length * stride + left
        above, below, bottom = scratch, scratch + job.strip_size, top + (length - 1) * stride
        for pole in splines.POLES[order]:
            gain, horizon = (1 - pole) ** 2, splines.horizon(pole, working)
            # What a sweep from outside would have summed on reaching either end.
            for place in loop(0, 2 * job.strip_size, vector.size):
                lang.store(scratch + place, lang.constant(vector, 0))
            for step in loop(horizon):
                for total, index in ((above, step - horizon), (below, length - 1 + horizon - step)):
                    combine(total, top + rules.fold(border, index, length) * stride, gain, total, pole)
            for index in loop(length):
                row = top + index * stride
                combine(row, row, gain, lang.select(index == 0, above, row - stride), pole, row + 2 * stride)
            combine(bottom, bottom, 1 / (1 - pole**2), below, pole / (1 - pole**2))
            for index in loop(1, length):
                row = bottom - index * stride
                combine(row, row, 1, row + stride, pole)
