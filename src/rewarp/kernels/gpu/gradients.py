"""The sampler's backward kernels, with the functions and operands of the CPU's. A thread has a pixel of the gradient.

Only the source's gradient is summed in an order that varies. To make it repeat, each term is split into two whole
multiples of fixed units, coarse enough that float64 adds them without rounding, and so in any order.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from rewarp import lang
from rewarp.arrays import Element, Pointer
from rewarp.kernels.gpu import positions, tiles
from rewarp.kernels.gpu.access import Access, View, fold
from rewarp.kernels.gpu.positions import Origin, Placing, Positions
from rewarp.kernels.gpu.tiles import Tile, Tiling
from rewarp.kernels.gradients import Backward
from rewarp.kernels.gradients.taps import Locator, TapAxis, only
from rewarp.kernels.sampling.job import source_axes
from rewarp.kernels.sampling.staging import Axis, Strides, some, strides_of
from rewarp.lang import Array, Fields, Value, Variable, blocks, float64, int32, int64, loop, select, when
from rewarp.model import formats
from rewarp.model.gradients import Line, through_perspective, weighted_sum
from rewarp.model.grid import Grid
from rewarp.model.positions import AFFINE, Maps, Matrix
from rewarp.targets.gpu import Kernel, Launch, Table

_TURNS = 16  # channels that a scattering thread takes in turn
_SUMMING_THREADS = 64  # in a block that sums a matrix, each of which has one in shared memory
_SUMMING_BYTES = _SUMMING_THREADS * 16 * 8
_EXACT_BITS = 50  # in each part of a split term

Work = Callable[..., None]


class _Image(NamedTuple):
    axes: tuple[Axis, Axis, Axis]  # with the strides of whatever the taps are in


class _Record(NamedTuple):
    image: _Image
    placing: Placing
    tiling: Tiling
    source: Strides
    gradient: Strides
    target: Strides
    channels: int
    terms: float  # no pixel of the source's gradient has more
    low_parts: int  # bytes from the high part of an exact sum to the low one
    parts: tuple[int, int]  # blocks across and down


class Shape(NamedTuple):
    locator: Locator
    origin: Origin
    has_links: bool
    source: Element
    gradient: Element
    target: Element


def _work(
    body: Work, option: bool, backward: Backward, tapped: Grid, target: Grid, tiling: Tiling, *block: int
) -> Work:
    problem, source = backward.problem, backward.problem.source
    span = sum(length * abs(stride) for length, stride in zip(tapped.size, tapped.strides, strict=True))
    origin, placing = positions.plan(problem, int64)
    origin = origin._replace(maps=tuple(Access(grid.element, 0) for grid in problem.maps))
    elements = source.element, problem.result.element, target.element
    shape = Shape(backward.locator("taps", span), origin, backward.has_links, *elements)
    terms = math.prod(problem.result.size) * backward.taps**problem.rank * (backward.items if backward.has_links else 1)
    image = _Image(source_axes(problem._replace(source=tapped)))
    strides = strides_of(source), strides_of(problem.result), strides_of(target)
    low_parts, parts = source.batch * target.batch_stride, tiling.blocks(1)[:2]
    record = lang.pack(_Record(image, placing, tiling, *strides, source.channels, terms, low_parts, parts))
    arrays = 4 + len(problem.maps) + backward.has_links + (body is scatter and option)
    launch, fill = Launch(Kernel(body, (shape, option), arrays), record, tiling.blocks(1), *block), Table(backward.fill)

    def work(result: Pointer, *inputs: Pointer) -> None:
        result.queue.run(launch, fill, result, *inputs)

    return work


def _tiling(backward: Backward, groups: int = 1) -> Tiling:
    grid = backward.problem.result._replace(batch=backward.items)
    return tiles.plain_tiling(grid, groups, tiles.across_groups(backward.problem.source, groups), 1, _TURNS)


def scatter_work(backward: Backward, target: Grid, is_exact: bool = False) -> Work:
    """It adds to the target, which has the working type.

    If it `is_exact`, the target is float64, with a second batch for the low parts, and a last operand is the largest
    finite magnitude in the gradient, as a float64.
    """
    return _work(scatter, is_exact, backward, target, target, _tiling(backward, target.channels))


def matrix_parts(backward: Backward) -> int:
    return math.prod(_tiling(backward).blocks(1)) // backward.items


def slopes_work(backward: Backward, target: Grid, evaluates: bool) -> Work:
    block = () if evaluates or isinstance(backward.positions, Maps) else (_SUMMING_BYTES, _SUMMING_THREADS)
    return _work(slopes, evaluates, backward, backward.problem.source, target, _tiling(backward), *block)


class _Item:
    """What a block works on: one map or matrix, applied to one image."""

    def __init__(self, shape: Shape, record: Value, has_groups: bool, gradient: Value, others: Sequence[Value]) -> None:
        self.job = job = Fields(record, _Record)
        self.tile = tile = Tile(job.tiling, 1, has_groups)
        self._locator, self.rank = shape.locator, shape.locator.source.rank
        self.image = number = tile.image.to(int64)
        if shape.has_links:
            self.image, number = (Array(others[len(shape.origin.maps)], int64)[2 * number + one] for one in range(2))
        self._gradient = View.of(Access(shape.gradient, 0), gradient, job.gradient, number, int64)
        self.places = Positions(shape.locator.source.positions, shape.origin, job, record, others, tile.image)

    def gradient(self, index: Sequence[Value], channel: Value) -> Value:
        view = self._gradient.from_channel(channel)
        return formats.widen(view.read(view.offset(*index), 1)[0], view.access.element, self._locator.working)

    def window(self, index: Sequence[Value]) -> _Window:
        places = self.places.at(index[: self.rank], self._locator.bias)
        return _Window(
            self._locator, self.job, places if self._locator.cell == int32 else [one.to(float64) for one in places]
        )


class _Window:
    """Along each axis, the offsets, weights and slopes of the taps. A tap that reads no pixel weighs nothing."""

    def __init__(self, locator: Locator, job: Fields, places: list[Value]) -> None:
        axes = [TapAxis(locator, job.image, number, 1) for number in range(len(places))]
        blank = some([axis.is_blank(place) for axis, place in zip(axes, places, strict=True)])
        self.is_live, self._taps, columns = ~blank, locator.taps, []
        for axis, place in zip(axes, places, strict=True):
            pixels, weights, slopes = axis.weigh(place)
            counts = axis.counts(pixels, blank)
            offsets = [fold(axis.border, pixel, axis.length).to(locator.offset) * axis.stride for pixel in pixels]
            columns.append([offsets, only(counts, weights), only(counts, slopes)])
            self.is_live &= some(counts)
        self.offsets, self.weights, self.slopes = columns[0]
        self._others = [list(map(lang.concatenate, column)) for column in columns[1:]]

    def lines(self) -> Iterator[tuple[Value, list[Value], list[Value]]]:
        """The offset of each line of taps, and its weights and slopes along y[ and z]."""
        taps, count = self._taps, len(self._others)
        numbers: Any = itertools.product(range(taps), repeat=count)
        if taps > 2:
            numbers = ((line % taps, line // taps)[:count] for line in loop(lang.constant(int32, taps**count)))
        for line in numbers:
            picks = [[terms[tap] for terms in column] for column, tap in zip(self._others, line, strict=True)]
            offsets, weights, slopes = map(list, zip(*picks, strict=True))
            yield sum(offsets[1:], offsets[0]), weights, slopes


def scatter(
    shape: Shape, is_exact: bool, record: Value, _: Value, fill: Value, target: Value, gradient: Value, *inputs: Value
) -> None:
    item = _Item(shape, record, True, gradient, inputs[1:])
    job, tile = item.job, item.tile
    add = _exact_adder(shape, job, lang.load(inputs[-1], float64)) if is_exact else blocks.accumulate
    for group, index in tile.runs():
        window = item.window(index)
        for turn in loop(group, select(window.is_live, tile.groups, 0), 1 << tile.group_bits):
            channel = tile.first_group + turn
            plane, value = target + item.image * job.target.batch, item.gradient(index, channel)
            for line, weights, _slopes in window.lines():
                for offset, weight in zip(window.offsets, window.weights, strict=True):
                    share = math.prod(weights, start=weight)
                    with when(share != 0):
                        add(plane + channel.to(int64) * job.target.channel + (line + offset), share * value)


def _exact_adder(shape: Shape, job: Fields, largest: Value) -> Callable[[Value, Value], None]:
    """Adding and taking away a large number rounds a term to a whole multiple of that number's last place."""
    heaviest = 2.0 ** (shape.locator.source.rank + 4 * sum(shape.locator.orders))  # of any tap's weights

    def power_below(number: Value) -> Value:
        return (lang.minimum(number, 2.0**1000).bitcast(int64) & 0x7FF << 52).bitcast(float64)

    high = power_below(largest * (job.terms * heaviest))
    high, low = 6 * high, 6 * power_below(high * (job.terms * 2.0**-_EXACT_BITS))

    def add(address: Value, term: Value) -> None:
        term = term.to(float64)
        part = term + high - high
        rest = term - part + low - low
        blocks.accumulate(address, part)
        with when(abs(rest) > 0):  # which the NaN that an infinite term leaves is not
            blocks.accumulate(address + job.low_parts, rest)

    return add


def slopes(
    shape: Shape,
    evaluates: bool,
    record: Value,
    shared: Value,
    fill: Value,
    target: Value,
    gradient: Value,
    source: Value,
    *others: Value,
) -> None:
    item = _Item(shape, record, False, gradient, others)
    job, rank, working, kind = item.job, item.rank, shape.locator.working, shape.locator.source.positions
    pixels = View.of(Access(shape.source, 0), source, job.source, item.image, int64)
    results = View.of(Access(shape.target, 0), target, job.target, item.tile.image, int64)
    matrix = None if evaluates or isinstance(kind, Maps) else _Matrix(rank + kind.perspective, rank)

    def taps(window: _Window, line: Value, channel: Value) -> list[Value]:
        stored = [pixels.from_channel(channel).read(line + offset, 1)[0] for offset in window.offsets]
        return [formats.widen(value, shape.source, working) - Array(fill, working)[channel] for value in stored]

    for _, index in item.tile.runs():
        window = item.window(index)
        if evaluates:
            for channel in loop(job.channels):
                total = Variable(0, working)
                for line, weights, _slopes in window.lines():
                    value = weighted_sum(window.weights, taps(window, line, channel))
                    total.value += Line(value, value).share_of_value(weights)
                lang.store(results.from_channel(channel).at(*index), total.value)
            continue
        totals = [Variable(0, working) for _ in range(rank)]
        for line, weights, others_slopes in window.lines():
            sums = [Variable(0, working) for _ in window.offsets]
            for channel in loop(select(window.is_live, job.channels, 0)):
                factor = item.gradient(index, channel)
                for total, value in zip(sums, taps(window, line, channel), strict=True):
                    total.value = lang.fma(value, factor, total.value)
            values = [total.value for total in sums]
            summed = Line(weighted_sum(window.weights, values), weighted_sum(window.slopes, values))
            for total, share in zip(totals, summed.shares_of_slopes(weights, others_slopes), strict=True):
                total.value += share
        parts = [total.value for total in totals]
        if matrix:
            place, parts = item.places.absolute(index[:rank]), [part.to(float64) for part in parts]
            if isinstance(kind, Matrix) and kind.perspective:
                parts = through_perspective(parts, AFFINE.at(item.places.matrix(rank), place, [0.0] * (rank + 1)))
            matrix.add(parts, place)
            continue
        if isinstance(kind, Maps) and kind.normalised:
            parts = [part * job.image.axes[axis].scale.to(working) for axis, part in enumerate(parts)]
        results.access.write(results.at(*index), results.channel_stride, parts)
    if matrix:
        matrix.write(shared, target, job.parts)


class _Matrix:
    """A thread's share of a matrix's gradient. Each block writes its sum, which is taken in a fixed order."""

    def __init__(self, rows: int, rank: int) -> None:
        self._entries = [Variable(0, float64) for _ in range(rows * (rank + 1))]

    def add(self, gradients: Sequence[Value], index: Sequence[Value]) -> None:
        products = itertools.product(gradients, [*index, lang.lift(1, float64)])
        for entry, (gradient, factor) in zip(self._entries, products, strict=True):
            entry.value = lang.fma(gradient, factor, entry.value)

    def write(self, shared: Value, matrices: Value, parts: Fields) -> None:
        count, shares = len(self._entries), Array(shared, float64)
        for place, entry in enumerate(self._entries):
            shares[blocks.thread() * count + place] = entry.value
        blocks.barrier()
        x, y, z = (blocks.block(axis).to(int64) for axis in range(3))
        for own in loop(blocks.thread(), count, blocks.threads()):
            total = Variable(0, float64)
            for thread in loop(blocks.threads()):
                total.value += shares[thread * count + own]
            Array(matrices, float64)[((z * parts[1] + y) * parts[0] + x) * count + own.to(int64)] = total.value


class _GridRecord(NamedTuple):
    strides: Strides
    tiling: Tiling
    starts: tuple[float, float, float]
    parts: tuple[int, int]


def grid_moments(grid: Grid, starts: tuple[float, ...]) -> tuple[int, Work]:
    tiling, (x, y, z) = tiles.plain_tiling(grid, 1, 0, 1), (*starts, 0.0)[:3]
    record = lang.pack(_GridRecord(strides_of(grid), tiling, (x, y, z), tiling.blocks(1)[:2]))
    kernel = Kernel(sum_grid, (len(grid.size), grid.channels, grid.element), 2)
    launch = Launch(kernel, record, tiling.blocks(1), _SUMMING_BYTES, _SUMMING_THREADS)
    return math.prod(launch.blocks) // grid.batch, lambda target, gradient: target.queue.run(launch, target, gradient)


def sum_grid(rank: int, rows: int, element: Element, record: Value, shared: Value, target: Value, grid: Value) -> None:
    job, matrix = Fields(record, _GridRecord), _Matrix(rows, rank)
    tile = Tile(job.tiling, 1, False)
    view = View.of(Access(element, 0), grid, job.strides, tile.image, int64)
    for _, index in tile.runs():
        gradients = [formats.widen(part, element, float64) for part in view.read(view.offset(*index), rows)]
        matrix.add(gradients, [index[axis].to(float64) + job.starts[axis] for axis in range(rank)])
    matrix.write(shared, target, job.parts)
