"""Stage 3: the pixels of a row that share a level. Each probe of all of them is one row for the plain sampler."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from rewarp import lang, targets
from rewarp.arrays import Element
from rewarp.kernels.antialiasing.staging import GRAIN, PLANE_BYTES, TILE_ROWS, Footprints, Probed, Record, run_sampler
from rewarp.kernels.sampling import staging as plain
from rewarp.kernels.sampling.staging import TILE_WIDTH, VIEW, View, each_bit, each_run, low_bits
from rewarp.lang import (
    Array,
    Fields,
    Operand,
    Type,
    Value,
    Variable,
    float32,
    int32,
    int64,
    loop,
    pointer,
    select,
    uint64,
)
from rewarp.model import borders, footprints, formats
from rewarp.model.footprints import Quality

PARAMETERS = (pointer, pointer, int64, int64, int64, pointer, *VIEW)


class Averager(NamedTuple):
    periodic: tuple[str | None, ...]  # the border of each axis that has such a one, x first
    quality: Quality
    position: Type
    probe: Element
    working: Type
    result: Element
    is_planar: bool
    unpremultiplies: bool
    rescales: bool

    @property
    def rank(self) -> int:
        return len(self.periodic)


class _Span(NamedTuple):
    """The staged pixels from the first member to the last."""

    members: Value  # a bit for each pixel of the row
    start: Value
    width: Value
    counts: list[Value]  # the most probes that any member wants along each side


def average(
    averager: Averager,
    record: Value,
    scratch: Value,
    row: Value,
    pitch: Value,
    level: Value,
    image: Value,
    *view: Value,
) -> None:
    """`image` is the level's pixels, and `view` the row of the result."""
    job, staged, working = Fields(record, Record), Footprints(scratch), averager.working
    probed = Fields(job.levels + level * lang.size_of(Probed), Probed)
    span = span_of(averager.rank, averager.quality, staged, row * TILE_WIDTH, pitch, level.to(int32))
    centres, sides = _in_level(averager, staged, probed, row * TILE_WIDTH + span.start, span.width, level.to(int32))
    members = span.members >> span.start.to(uint64)
    width = _close_up([*centres, *(part for parts in sides for part in parts)], members, span.width)
    maps = [lang.allocate(PLANE_BYTES) for _ in range(averager.rank)]
    probes, sums, sampler_scratch = (scratch + job.buffers[number] for number in (0, 1, 3))
    weights, total_weight = Array(lang.allocate(8 * TILE_ROWS), working), Variable(0, working)
    vector, row_size = working.vector(GRAIN), TILE_WIDTH * job.channels * averager.probe.size

    lengths = [footprints.tapered_count(count, averager.quality) for count in span.counts]
    digits, total = [Variable(0) for _ in lengths], math.prod(lengths[1:], start=lengths[0])
    steps = [1 / count.to(float32) for count in span.counts]
    for first in loop(0, total, TILE_ROWS):
        rows = lang.minimum(TILE_ROWS, total - first)
        for probe in loop(rows):
            offsets, weight = footprints.probe_at([digit.value for digit in digits], lengths, steps, averager.quality)
            weights[probe] = weight.to(working)
            total_weight.value += weights[probe]
            _place(averager, centres, sides, offsets, width, maps, probe * TILE_WIDTH)
            count_on(digits, lengths)
        run_sampler(probed.sampler, [], width, rows, [probes, image, *maps], sampler_scratch)

        for index in _elements(averager, job, width, GRAIN):
            part, column = Variable(0, vector), probes + index * averager.probe.size
            for probe in loop(rows):
                stored = lang.load(column + probe * row_size, formats.storage(averager.probe).vector(GRAIN))
                part.value = lang.fma(formats.widen(stored, averager.probe, working), weights[probe], part.value)
            place = Array(sums, working).at(index)
            lang.store(place, select(first == 0, part.value, part.value + lang.load(place, vector)))
    results, target, taken = _finish(averager, job, scratch, width, total_weight.value), View(*view), Variable(0)
    mask = Array(lang.allocate(8), uint64)
    for column, count in each_run(members):
        mask[0], place = low_bits(count), select(width < span.width, taken.value, column)
        source, end = results.address + place * results.x, target.address + (span.start + column) * target.x
        lang.run(job.transfer, mask.address, 1, job.channels, source, *results[1:], end, *target[1:])
        taken.value += count


def _close_up(planes: list[Array], members: Value, width: Value) -> Value:
    """Move the members to the front if that saves a vector, and return the width that they take."""
    count = Variable(0)
    for _, length in each_run(members):
        count.value += length
    needed, place = count.value + GRAIN - 1 & -GRAIN, Variable(0)
    for column in each_bit(select(needed < width, members, 0)):
        for plane in planes:
            plane[place.value] = plane[column]
        place.value += 1
    return needed


def span_of(rank: int, quality: Quality, staged: Footprints, first: Value, pitch: Value, level: Value) -> _Span:
    vector = int32.filling(targets.current().width)
    members, most = Variable(0, uint64), [Variable(1, vector) for _ in range(rank)]
    for column in loop(0, pitch, vector.lanes):
        is_member = lang.load(staged.levels.at(first + column), vector) == level
        members.value |= lang.mask_bits(is_member).to(uint64) << column.to(uint64)
        for side, count in enumerate(most):
            wanted = lang.load(staged.counts(side).at(first + column), vector)
            count.value = lang.maximum(count.value, select(is_member, wanted, 1))
    counts = [lang.reduce(lang.maximum, count.value).to(int64) for count in most]
    start = lang.trailing_zeros(members.value).to(int64) & -GRAIN
    stop = TILE_WIDTH - (lang.leading_zeros(members.value).to(int64) & -GRAIN)
    return _Span(members.value, start, stop - start, footprints.affordable(counts, quality))


def _in_level(
    averager: Averager, staged: Footprints, probed: Fields, first: Value, width: Value, level: Value
) -> tuple[list[Array], list[list[Array]]]:
    """The centres, and each axis' part of each side, in the level's pixels. Other pixels probe its first one."""
    type, lanes, axes = averager.position, targets.current().width // 4, range(averager.rank)
    centres = [Array(lang.allocate(TILE_WIDTH * type.size), type) for _ in axes]
    sides = [[Array(lang.allocate(TILE_WIDTH * type.size), type) for _ in axes] for _ in axes]
    for axis, border in enumerate(averager.periodic):
        scale, shift = (terms[axis].to(type).repeat(lanes) for terms in (probed.scale, probed.shift))
        fold = folder(border, probed.length[axis].to(type).repeat(lanes), level)
        for column in loop(0, width, lanes):
            is_member = lang.load(staged.levels.at(first + column), int32.vector(lanes)) == level
            centre = lang.load(staged.centres(axis, type).at(first + column), type.vector(lanes))
            centre, sign = fold(select(is_member, lang.fma(centre, scale, shift), 0))
            lang.store(centres[axis].at(column), centre)
            for side in axes:
                part = lang.load(staged.sides(side, axis).at(first + column), float32.vector(lanes)).to(type)
                lang.store(sides[axis][side].at(column), select(is_member, part * (scale * sign), 0))
    return centres, sides


def folder(border: str | None, length: Value, level: Value) -> Callable[[Value], tuple[Value, Operand]]:
    """What moves a centre into the image, where probes are quickest, and gives -1 if that mirrors its footprint."""
    if border is None:
        return lambda centre: (centre, 1)
    if border == "wrap":
        return lambda centre: (borders.modulo(centre, length), 1)
    is_reflected = (level == 0) & (border == "reflect")  # the other levels of such a border are symmetric
    period = select(is_reflected, borders.period("reflect", length), borders.period("symmetric", length))
    twice_mirror = select(is_reflected, period, period - 1)

    def fold(centre: Value) -> tuple[Value, Value]:
        phase = borders.modulo(centre, period)
        is_mirrored = phase > twice_mirror - phase
        return select(is_mirrored, twice_mirror - phase, phase), select(is_mirrored, lang.lift(-1, phase.type), 1)

    return fold


def _place(
    averager: Averager,
    centres: list[Array],
    sides: list[list[Array]],
    offsets: list[Value],
    width: Value,
    maps: list[Value],
    first: Value,
) -> None:
    """Write one probe's positions as a row of the maps."""
    vector = averager.position.vector(GRAIN)
    spread = [offset.to(vector).repeat(GRAIN) for offset in offsets]
    for column in loop(0, width, GRAIN):
        for centre, parts, map in zip(centres, sides, maps, strict=True):
            position = lang.load(centre.at(column), vector)
            for part, offset in zip(parts, spread, strict=True):
                position = lang.fma(lang.load(part.at(column), vector), offset, position)
            lang.store(Array(map, vector.scalar).at(first + column), position)


def count_on(digits: list[Variable], lengths: list[Value]) -> None:
    carry = lang.lift(1)
    for digit, length in zip(digits, lengths, strict=True):
        wraps = digit.value + carry == length
        digit.value, carry = select(wraps, 0, digit.value + carry), wraps.to(int64)


def _elements(averager: Averager, job: Fields, width: Value, lanes: int) -> Iterator[Value]:
    """The index of each vector in the first `width` pixels of a row."""
    if averager.is_planar:
        for plane in loop(job.channels):
            yield from loop(plane * TILE_WIDTH, plane * TILE_WIDTH + width, lanes)
    else:
        yield from loop(0, width * job.channels, lanes)


def _finish(averager: Averager, job: Fields, scratch: Value, width: Value, total_weight: Value) -> View:
    """Turn the sums into stored results."""
    working, result, sampler = averager.working, averager.result, Fields(job.plain.record, plain.Record)
    sums, results, vector = scratch + job.buffers[1], scratch + job.buffers[2], working.filling(targets.current().width)

    def row_of(address: Value, size: int) -> View:
        is_planar = lang.constant(lang.boolean, averager.is_planar)
        return View.dense(address, is_planar, lang.lift(size), job.channels, lang.lift(TILE_WIDTH), lang.lift(1))

    if averager.unpremultiplies:
        view = row_of(sums, working.size)
        for pixel in loop(width):
            first = sums + pixel * view.x
            alpha = lang.load(first + (job.channels - 1) * view.channel, working)
            factor = formats.unpremultiply([total_weight, alpha])[0]
            for channel in loop(job.channels - 1):
                place = first + channel * view.channel
                lang.store(place, lang.load(place, working) * factor)
    gain, offset = sampler.gain.to(working), sampler.offset.to(working)
    for index in _elements(averager, job, width, vector.lanes):
        mean = lang.load(sums + index * working.size, vector) / total_weight
        stored = formats.narrow(lang.fma(mean, gain, offset) if averager.rescales else mean, result)
        lang.store(results + index * result.size, stored)
    return row_of(results, result.size)
