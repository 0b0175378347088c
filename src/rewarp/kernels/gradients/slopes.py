"""The gradient of the positions. Each tap is first summed over the channels, weighted by the result's gradient."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

from rewarp import lang, targets
from rewarp.arrays import Element
from rewarp.kernels.gradients import staging as stages
from rewarp.kernels.gradients.moments import Moments
from rewarp.kernels.gradients.staging import (
    GRADIENT,
    PLANE_BYTES,
    SOURCE,
    TARGET,
    Record,
    Staging,
    lane_count,
    vector_at,
)
from rewarp.kernels.sampling.sources import read_matrix
from rewarp.kernels.sampling.staging import Tile
from rewarp.lang import SEGMENT, Array, Fields, Type, Value, Variable, float64, int64, loop, pointer, select, when
from rewarp.model import formats
from rewarp.model.gradients import Line, through_perspective, weighted_sum
from rewarp.model.positions import AFFINE, Maps, Matrix

GROUP = 8
"""Planes that are summed at once, when pixels are in the lanes."""

_PARAMETERS = (*(pointer,) * 4, *(int64,) * 5)


class Reader(NamedTuple):
    rank: int
    taps: int
    offset: Type
    working: Type
    lanes: Literal["taps", "runs", "channels"]  # pixels that are read tap by tap or line by line, or else channels
    source: Element
    gradient: Element | None  # None to evaluate each channel's samples
    has_fill: bool
    packed: int  # if not 0, the number of channels in each pixel of a run, which are side by side


def slopes(
    reader: Reader,
    positions: Matrix | Maps,
    is_packed: bool,
    record: Value,
    operands: Value,
    task: Value,
    scratch: Value,
) -> None:
    """The target is maps in the working type, or for each task a float64 matrix, or if there is no gradient images."""
    job, addresses = Fields(record, Record), Array(operands, pointer)
    item, first_strip = task // job.parts, task % job.parts * job.part_size
    source_image, gradient_image = stages.linked(job, addresses, item)
    source = addresses[SOURCE] + source_image * job.source.batch
    gradient = addresses[GRADIENT] + gradient_image * job.gradient.batch
    arrays, totals = stages.position_arrays(job, addresses, item), _totals(reader, job, scratch)
    target = addresses[TARGET] + item * job.target.batch
    moments = Moments(reader.rank + positions.perspective, reader.rank) if isinstance(positions, Matrix) else None
    summing = targets.compiled(_sum_tile, _PARAMETERS, reader)

    for tile in stages.tiles_of(job, first_strip, lang.minimum(first_strip + job.part_size, stages.strip_count(job))):
        is_live = lang.call(job.locate, int64, record, arrays.address, scratch, 0, 0, *tile) != 0
        start = stages.corner(gradient, job.gradient, tile)
        if not reader.gradient:
            for channel in loop(job.channels):
                lang.run(summing, record, scratch, source, start, channel, 1, tile.width, tile.rows, tile.pitch)
                _write(job, tile, totals[:1], [None], False, target + channel * job.target.channel)
        elif isinstance(positions, Maps):
            lang.run(summing, record, scratch, source, start, 0, job.channels, tile.width, tile.rows, tile.pitch)
            scales = [job.axes[axis].scale if positions.normalised else None for axis in range(reader.rank)]
            _write(job, tile, totals, scales, is_packed, target)
        elif moments:
            with when(is_live):
                lang.run(summing, record, scratch, source, start, 0, job.channels, tile.width, tile.rows, tile.pitch)
                _add_moments(moments, read_matrix(positions, reader.rank, arrays[0]), tile, totals)
    if moments and reader.gradient:
        moments.write(addresses[TARGET], task)


def _totals(reader: Reader, job: Fields, scratch: Value) -> list[Array]:
    return [Array(scratch + job.buffers[0] + axis * PLANE_BYTES, reader.working) for axis in range(reader.rank)]


def _write(
    job: Fields, tile: Tile, totals: list[Array], scales: list[Value | None], is_packed: bool, target: Value
) -> None:
    lanes, count, step, plane_step = lane_count(), len(totals), job.target.x, job.target.channel
    for row in loop(tile.rows):
        line = stages.corner(target, job.target, tile) + row * job.target.y
        for column in loop(0, tile.width, lanes):
            values = [vector_at(total, row * tile.pitch + column) for total in totals]
            values = [
                one if scale is None else one * scale.to(one.type) for one, scale in zip(values, scales, strict=True)
            ]
            left = tile.width - column
            if is_packed:
                picks = [axis * lanes + lane for lane in range(lanes) for axis in range(count)]
                values, left = [lang.shuffle(lang.concatenate(values), picks)], left * count
            for axis, value in enumerate(values):
                address = line + column * step + axis * plane_step
                for start in range(0, value.type.size, 64):
                    lang.prefetch(address + tile.rows * job.target.y + start, write=True)
                stages.write_first(address, value, left)


def _add_moments(moments: Moments, matrix: list[list[Value]], tile: Tile, totals: list[Array]) -> None:
    rank = len(totals)
    for row in loop(tile.rows):
        line = [(tile.y + row).to(float64), tile.z.to(float64)][: rank - 1]

        def gradients(column: Value, x: Value, row: Value = row, line: list[Value] = line) -> list[Value]:
            parts = [vector_at(total, row * tile.pitch + column).to(float64) for total in totals]
            if len(matrix) == rank:
                return parts
            return through_perspective(parts, AFFINE.at(matrix, [x, *line], [0.0] * len(matrix)))

        moments.add_row(tile.pitch, tile.x.to(float64), line, gradients)


def _sum_tile(
    reader: Reader,
    record: Value,
    scratch: Value,
    source: Value,
    gradient: Value,
    first: Value,
    channels: Value,
    width: Value,
    rows: Value,
    pitch: Value,
) -> None:
    """Fill the totals of a staged tile, over some channels."""
    job, staging, lanes = Fields(record, Record), Staging(scratch, *reader[1:4]), lane_count()
    totals, planes = _totals(reader, job, scratch)[: reader.rank if reader.gradient else 1], scratch + job.buffers[1]
    for index in loop(0, rows * pitch, lanes):
        for total in totals:
            lang.store(total.at(index), lang.constant(reader.working.vector(lanes), 0))

    in_groups, step = reader.lanes != "channels", job.source.channel
    for channel in loop(first, first + channels, GROUP) if in_groups else [first]:
        count = lang.minimum(GROUP, first + channels - channel) if in_groups else channels
        fill = Array(Array(job.fill, reader.working).at(channel), reader.working)
        if reader.gradient and in_groups:
            _stage_gradient(reader, job, gradient + channel * job.gradient.channel, count, width, rows, pitch, planes)
        for row in loop(rows):
            live = staging.live[row]
            for column in loop(0, pitch, lanes):
                with when(live >> column.to(lang.uint64) & (1 << lanes) - 1 != 0):
                    index = row * pitch + column
                    if in_groups:
                        ahead = _ahead(reader, staging, column, (rows - 1) * pitch + column)
                        ahead = select(
                            channel + GROUP < first + channels, GROUP * step, ahead - (channel - first) * step
                        )
                        group = _Group(source + channel * step, step, count, ahead)
                        taps = _across_pixels(reader, staging, index, group, planes, fill)
                    else:
                        pixels = gradient + row * job.gradient.y + column * job.gradient.x
                        taps = _across_channels(reader, job, staging, index, source, pixels, width - column, fill)
                    _add_lines(reader, staging, index, taps, totals)


def _stage_gradient(
    reader: Reader, job: Fields, gradient: Value, count: Value, width: Value, rows: Value, pitch: Value, planes: Value
) -> None:
    assert reader.gradient
    step, lanes, packed, working = job.gradient.x, lane_count(), reader.packed, reader.working
    whole = select(step == packed * reader.gradient.size, width & -lanes, 0) if packed else 0
    for row in loop(rows) if packed else ():
        for column in loop(0, whole, lanes):
            place = gradient + row * job.gradient.y + column * step
            for start in range(0, packed * lanes * reader.gradient.size, 64):
                lang.prefetch(place + rows * job.gradient.y + start)
            values = stages.read(place, reader.gradient, working, packed * lanes)
            for own in range(packed):
                lang.store(Array(planes + own * PLANE_BYTES, working).at(row * pitch + column), values[own::packed])
    for channel in loop(count):
        plane = Array(planes + channel * PLANE_BYTES, working)
        for row in loop(rows):
            line = gradient + channel * job.gradient.channel + row * job.gradient.y
            for column in loop(whole, width, lanes):
                lang.prefetch(line + column * step + rows * job.gradient.y)
                values = stages.read_pixels(line + column * step, step, width - column, reader.gradient, working)
                lang.store(plane.at(row * pitch + column), values)


_Taps = Callable[[Value], list[Value]]
"""From a vector of the offsets of a line, its taps, each summed over the channels."""


def _add_lines(reader: Reader, staging: Staging, index: Value, taps: _Taps, totals: list[Array]) -> None:
    sums = [Variable(vector_at(total, index)) for total in totals]
    for numbers in _lines(reader):
        offsets, weights, slopes = (
            [vector_at(planes(axis, tap), index) for axis, tap in enumerate(numbers, 1)]
            for planes in (staging.offsets, staging.weights, staging.slopes)
        )
        values = taps(sum(offsets[1:], offsets[0]))
        line = Line(
            *(
                weighted_sum([vector_at(planes(0, tap), index) for tap in range(reader.taps)], values)
                for planes in (staging.weights, staging.slopes)
            )
        )
        shares = line.shares_of_slopes(weights, slopes) if reader.gradient else [line.share_of_value(weights)]
        for running, share in zip(sums, shares, strict=True):
            running.value += share
    for total, running in zip(totals, sums, strict=True):
        lang.store(total.at(index), running.value)


def _lines(reader: Reader) -> Iterator[list[Value]]:
    """The taps along y[ and z]."""
    for z in loop(reader.taps) if reader.rank == 3 else [None]:
        for y in loop(reader.taps):
            yield [y] if z is None else [y, z]


class _Group(NamedTuple):
    """Some planes of the source."""

    address: Value
    step: Value
    planes: Value
    ahead: Value  # from a tap to one that will be needed soon


def _ahead(reader: Reader, staging: Staging, top: Value, bottom: Value) -> Value:
    """A guess at how far the taps of the tile below lie from this one's, given two pixels of a column."""
    moves = [staging.offsets(axis, 0)[bottom] - staging.offsets(axis, 0)[top] for axis in range(reader.rank)]
    return 2 * sum(moves[1:], moves[0]).to(int64)


def _across_pixels(reader: Reader, staging: Staging, index: Value, group: _Group, planes: Value, fill: Array) -> _Taps:
    lanes, stored, working = lane_count(), formats.storage(reader.source), reader.working
    run = reader.taps if reader.lanes == "runs" else 1
    # A run is loaded as one number, where there is one so wide. Transposing each segment then sorts the taps.
    unit = Type("uint", stored.bits * run) if 1 < run and stored.size * run <= 8 else stored.vector(run)
    segment = SEGMENT // working.size
    share = segment // run
    orders = [
        [first + start + lane for first in range(0, lanes, segment) for lane in range(share)]
        for start in range(0, segment, share)
    ]

    def load(address: Value, places: list[Value], order: list[int]) -> Value:
        loaded = lang.concatenate([lang.load(address + places[lane], unit) for lane in order])
        return formats.widen(loaded.bitcast(stored), reader.source, working)

    def read_packed(offsets: Value) -> list[Value]:
        """The run's elements are read as if they were those of several planes, and then told apart."""
        places, sums = [offsets[lane].to(int64) for lane in range(lanes)], [lang.lift(0, working)] * run
        for place in places[:: max(lanes // 4, 4)]:
            lang.prefetch(group.address + group.ahead + place)
        for first in range(0, run * reader.packed, run):
            parts = [load(group.address + first * stored.size, places, order) for order in orders]
            for number, values in enumerate(lang.transpose(parts, segment), first):
                tap, channel = divmod(number, reader.packed)
                gradient = vector_at(Array(planes + channel * PLANE_BYTES, working), index)
                sums[tap] = lang.fma(values - fill[channel] if reader.has_fill else values, gradient, sums[tap])
        return sums

    def read(offsets: Value) -> list[Value]:
        if reader.packed:
            return read_packed(offsets)
        places = [offsets[lane].to(int64) for lane in range(lanes)]
        sums, plane = [Variable(0, working.vector(lanes)) for _ in orders], Variable(group.address)
        for channel in loop(group.planes):
            for place in places[:: max(lanes // 2, 8)]:
                lang.prefetch(plane.value + group.ahead + place)
            gradient = lang.constant(working.vector(lanes), 1)
            if reader.gradient:
                gradient = vector_at(Array(planes + channel * PLANE_BYTES, working), index)
            for total, order in zip(sums, orders, strict=True):
                values = load(plane.value, places, order)
                factors = lang.shuffle(gradient, [lane for lane in order for _ in range(run)])
                total.value = lang.fma(values - fill[channel] if reader.has_fill else values, factors, total.value)
            plane.value += group.step
        return lang.transpose([total.value for total in sums], segment) if run > 1 else [sums[0].value]

    def taps(line: Value) -> list[Value]:
        firsts = range(0, reader.taps, run)
        return [total for tap in firsts for total in read(line + vector_at(staging.offsets(0, tap), index))]

    return taps


def _across_channels(
    reader: Reader, job: Fields, staging: Staging, index: Value, source: Value, pixels: Value, count: Value, fill: Array
) -> _Taps:
    """There must be a vector's worth of channels. The last vector moves back to be whole."""
    lanes, working, channels, step = lane_count(), reader.working, job.channels, job.gradient.x
    results = [Array(lang.allocate(lanes * working.size), working) for _ in range(reader.taps)]
    lines = Array(lang.allocate(lanes * reader.offset.size), reader.offset)

    def taps(line: Value) -> list[Value]:
        lang.store(lines.address, line)
        for result in results:
            lang.store(result.address, lang.constant(working.vector(lanes), 0))
        for lane in loop(lang.minimum(count, lanes)):
            starts = [source + (lines[lane] + staging.offsets(0, tap)[index + lane]) for tap in range(reader.taps)]
            sums = [Variable(0, working.vector(lanes)) for _ in starts]

            def add(channel: Value, counted: Value | None) -> None:
                assert reader.gradient
                place = pixels + lane * step + channel * reader.gradient.size  # noqa: B023
                gradient = stages.read(place, reader.gradient, working, lanes)
                gradient = gradient if counted is None else select(counted, gradient, 0)
                for total, start in zip(sums, starts, strict=True):  # noqa: B023
                    values = stages.read(start + channel * reader.source.size, reader.source, working, lanes)
                    values = values - vector_at(fill, channel) if reader.has_fill else values
                    total.value = lang.fma(values, gradient, total.value)

            for channel in loop(0, channels & -lanes, lanes):
                add(channel, None)
            with when(channels & lanes - 1 != 0):
                add(channels - lanes, lang.lane_numbers(lanes) >= (-channels & lanes - 1).to(lang.int32))
            for result, total in zip(results, sums, strict=True):
                result[lane] = lang.reduce(Value.__add__, total.value)
        return [vector_at(result, lang.lift(0)) for result in results]

    return taps
