"""The gradient of the source: add each pixel's gradient to its taps.

A task sums a few channels of a band in scratch memory, where a pixel's channels lie side by side whatever the source's
layout. A tap then takes one vector addition, and half types are rounded only once. Each axis has a spare pixel at its
end, which takes the taps that lie outside.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rewarp import lang
from rewarp.arrays import Element
from rewarp.kernels.gradients import staging as stages
from rewarp.kernels.gradients.staging import GRADIENT, POSITIONS, TARGET, Record, Staging, lane_count
from rewarp.kernels.gradients.survey import REACH
from rewarp.kernels.sampling.staging import Tile, each_run
from rewarp.lang import SEGMENT, Array, Fields, Type, Value, Variable, int64, loop, pointer, select, when
from rewarp.model import formats

_UNROLLED_TAPS = 16


class Scatterer(NamedTuple):
    rank: int
    taps: int
    offset: Type
    working: Type
    channels: int  # in a block: 1, 2, 3 or a multiple of 4
    is_planar: bool  # of both gradients, which otherwise have their channels innermost
    gradient: Element
    target: Element
    is_surveyed: bool  # a last operand holds the reach of each tile

    @property
    def pixel(self) -> Type:
        return self.working.vector(4 if self.channels == 3 else self.channels)


def scatter(scatterer: Scatterer, record: Value, operands: Value, task: Value, scratch: Value) -> None:
    job, addresses = Fields(record, Record), Array(operands, pointer)
    staging, outer = Staging(scratch, *scatterer[1:4]), job.axes[scatterer.rank - 1]
    pixels, sums = (scratch + job.buffers[number] for number in range(2))
    blocks = stages.parts_of(job.channels, lang.lift(scatterer.channels))
    band, block, image = task % job.parts, task // job.parts % blocks, task // job.parts // blocks
    # The last block moves back to be whole. Where it overlaps the one before, both write the same bits.
    channel = lang.minimum(block * scatterer.channels, job.channels - scatterer.channels)
    first = band * job.part_size
    count = lang.minimum(job.part_size, outer.length - first)
    zeros = lang.constant(scatterer.working.vector(lane_count()), 0)
    for place in loop(0, (count + 1) * outer.stride + lane_count() * scatterer.pixel.size, zeros.type.size):
        lang.store(sums + place, zeros)

    has_links = job.has_links != 0
    for item in loop(select(has_links, 0, image), select(has_links, job.items, image + 1)):
        source_image, gradient_image = stages.linked(job, addresses, item)
        with when(source_image == image):
            arrays = stages.position_arrays(job, addresses, item)
            gradient = addresses[GRADIENT] + gradient_image * job.gradient.batch + channel * job.gradient.channel
            for tile in _tiles_for_band(scatterer, job, addresses, item, first, count):
                with when(lang.call(job.locate, int64, record, arrays.address, scratch, first, count, *tile) != 0):
                    _add_tile(scatterer, job, staging, tile, stages.corner(gradient, job.gradient, tile), pixels, sums)
    target = addresses[TARGET] + image * job.target.batch + channel * job.target.channel
    _write_band(scatterer, job, sums, target, first, count)


def _tiles_for_band(
    scatterer: Scatterer, job: Fields, operands: Array, item: Value, first: Value, count: Value
) -> Iterator[Tile]:
    if not scatterer.is_surveyed:
        yield from stages.tiles_of(job, 0, stages.strip_count(job))
        return
    reaches = Array(operands[POSITIONS + 1 + job.last_map + job.has_links], REACH)
    number = Variable(stages.first_tile(job, item))
    for tile in stages.tiles_of(job, 0, stages.strip_count(job)):
        reach = reaches[number.value].to(int64)
        with when((reach[0] < first + count) & (reach[1] >= first)):
            yield tile
        number.value += 1


def _add_tile(
    scatterer: Scatterer, job: Fields, staging: Staging, tile: Tile, gradient: Value, pixels: Value, sums: Value
) -> None:
    pixel, step = scatterer.pixel, job.gradient.x
    is_turned = scatterer.is_planar and scatterer.channels > 1
    for row in loop(tile.rows):
        line, live = gradient + row * job.gradient.y, staging.live[row]
        if scatterer.is_planar:
            for start in loop(0, tile.width * step, 64):
                for channel in range(scatterer.channels):
                    lang.prefetch(line + tile.rows * job.gradient.y + start + channel * job.gradient.channel)
        if is_turned:
            for column in loop(0, select(live != 0, tile.width, 0), lane_count()):
                _turn_in(scatterer, job, line + column * step, tile.width - column, pixels + column * pixel.size)
        for start, length in each_run(live):
            for column in loop(start, start + length):
                if is_turned:
                    value = lang.load(pixels + column * pixel.size, pixel)
                else:
                    if not scatterer.is_planar:
                        lang.prefetch(line + column * step + tile.rows * job.gradient.y)
                    value = stages.read(line + column * step, scatterer.gradient, pixel.scalar, scatterer.channels)
                    value = lang.shuffle(value, (0, 1, 2, 2)) if scatterer.channels == 3 else value
                _spread(scatterer, staging, row * tile.pitch + column, value, sums)


def _spread(scatterer: Scatterer, staging: Staging, index: Value, value: Value, sums: Value) -> None:
    def tap(axis: int, number: int | Value) -> tuple[Value, Value]:
        return staging.offsets(axis, number)[index], staging.weights(axis, number)[index].repeat(value.lanes)

    along = [tap(0, number) for number in range(scatterer.taps)]

    def add(axis: int, address: Value, share: Value) -> None:
        if axis == 0:
            for offset, weight in along:
                lang.store(address + offset, lang.fma(share, weight, lang.load(address + offset, share.type)))
            return
        for number in range(scatterer.taps) if scatterer.taps ** (axis + 1) <= _UNROLLED_TAPS else loop(scatterer.taps):
            offset, weight = tap(axis, number)
            add(axis - 1, address + offset, share * weight)

    add(scatterer.rank - 1, sums, value)


def _groups(scatterer: Scatterer) -> Iterator[range]:
    """The channels that are transposed together."""
    lanes = scatterer.pixel.lanes
    return (range(first, min(first + 4, lanes)) for first in range(0, lanes, 4))


def _segment_places(scatterer: Scatterer, group: range) -> list[list[int]]:
    """For each segment of each transposed vector, where it lies among a vector's worth of pixels, in bytes."""
    pixel, size = scatterer.pixel, scatterer.working.size
    length = SEGMENT // size
    return [
        [
            (first + start // len(group)) * pixel.size + (group.start + start % len(group)) * size
            for first in range(0, lane_count(), length)
        ]
        for start in range(0, len(group) * length, length)
    ]


def _turn_in(scatterer: Scatterer, job: Fields, planes: Value, count: Value, pixels: Value) -> None:
    step, plane_step = job.gradient.x, job.gradient.channel
    for group in _groups(scatterer):
        addresses = [planes + channel * plane_step for channel in group if channel < scatterer.channels]
        rows = [stages.read_pixels(place, step, count, scatterer.gradient, scatterer.working) for place in addresses]
        turned = lang.transpose([*rows, rows[-1]][: len(group)], len(group))
        for vector, places in zip(turned, _segment_places(scatterer, group), strict=True):
            for segment, place in zip(lang.split(vector, len(places)), places, strict=True):
                lang.store(pixels + place, segment)


def _turn_out(scatterer: Scatterer, pixels: Value) -> Iterator[Value]:
    """Each channel of a vector's worth of pixels."""
    segment = scatterer.working.filling(SEGMENT)
    for group in _groups(scatterer):
        vectors = [
            lang.concatenate([lang.load(pixels + place, segment) for place in places])
            for places in _segment_places(scatterer, group)
        ]
        yield from lang.transpose(vectors, segment.lanes)[: scatterer.channels] if len(group) > 1 else vectors


def _write_band(scatterer: Scatterer, job: Fields, sums: Value, target: Value, first: Value, count: Value) -> None:
    pixel, element, strides, width = scatterer.pixel, scatterer.target, job.target, job.axes[0].length
    is_flat, step, plane_step = scatterer.rank == 2, strides.x, strides.channel
    for outer in loop(count):
        for y in [first + outer] if is_flat else loop(job.axes[1].length):
            row = sums + (
                outer * job.axes[1].stride if is_flat else outer * job.axes[2].stride + y * job.axes[1].stride
            )
            line = target + y * strides.y + (first + outer) * strides.z
            if scatterer.is_planar:
                for x in loop(0, width, lane_count()):
                    for channel, values in enumerate(_turn_out(scatterer, row + x * pixel.size)):
                        address = line + x * step + channel * plane_step
                        stages.write_first(address, formats.narrow(values, element), width - x)
            else:
                for x in loop(width):
                    stored = formats.narrow(lang.load(row + x * pixel.size, pixel), element)
                    lang.store(line + x * step, stored[: scatterer.channels])
