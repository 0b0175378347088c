"""Stage 1: the footprints of a tile's pixels, from the matrix or from neighbouring entries of the maps."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from rewarp import lang, targets
from rewarp.kernels.antialiasing.staging import GRAIN, TILE_ROWS, Footprints, Record
from rewarp.kernels.sampling import staging as plain
from rewarp.kernels.sampling.sources import Source, open_rows, read_matrix
from rewarp.kernels.sampling.staging import TILE, TILE_WIDTH, Tile, every, some
from rewarp.lang import (
    Array,
    Fields,
    Operand,
    Type,
    Value,
    Variable,
    float32,
    float64,
    int32,
    loop,
    pointer,
    select,
    when,
)
from rewarp.model import footprints, formats
from rewarp.model.footprints import Footprint, Quality, Side
from rewarp.model.positions import Maps, Matrix

PARAMETERS = (pointer, pointer, pointer, *TILE)

_HALO_PITCH = TILE_WIDTH + GRAIN
_HALO_SLICE = (TILE_ROWS + 2) * _HALO_PITCH
HALO_BYTES = 8 * 3 * 3 * _HALO_SLICE + 8 * GRAIN


class Measurer(NamedTuple):
    source: Source
    quality: Quality
    position: Type
    is_transparent: bool


class _Pixels(NamedTuple):
    """A vector of them."""

    centres: list[Value]
    sides: list[Side]
    footprint: Footprint | None = None  # if all pixels have the same


_Reader = Callable[[Value], Callable[[Value], _Pixels]]
"""Takes a row of the tile, and then a column."""
_Opened = tuple[Value, Callable[[], _Reader]]
"""Whether any pixel of the tile may shrink, which is quick to find out, and what prepares to read them."""


def measure(measurer: Measurer, record: Value, arrays: Value, scratch: Value, *corners: Value) -> Value:
    """Stage a tile, given the addresses of its maps or its matrix. Return the set of its levels."""
    job, tile, levels = Fields(record, Record), Tile(*corners), Variable(0, lang.uint32)
    lanes, positions = targets.current().width // 4, measurer.source.positions
    if isinstance(positions, Maps):
        halos = _copy_maps(measurer, positions, job, Array(arrays, pointer), tile, scratch + job.buffers[3], lanes)
        may_shrink, reader = _open_maps(halos, tile, lanes)
    else:
        entries = read_matrix(positions, measurer.source.rank, lang.load(arrays, pointer))
        may_shrink, reader = _open_matrix(measurer, job, entries, tile, lanes)
    with when(may_shrink):
        levels.value = _stage(measurer, job, tile, Footprints(scratch), reader(), lanes)
    return levels.value


def _stage(measurer: Measurer, job: Fields, tile: Tile, staged: Footprints, reader: _Reader, lanes: int) -> Value:
    axes, all_levels = range(measurer.source.rank), Variable(0, lang.uint32)
    limits = [[ends[axis].to(measurer.position).repeat(lanes) for ends in (job.low, job.high)] for axis in axes]
    top_level = job.top_level.to(int32).repeat(lanes)
    for row in loop(tile.rows):
        read, marked, levels = reader(row), Variable(0, lang.uint64), Variable(0, lang.uint32.vector(lanes))
        for column in loop(0, tile.pitch, lanes):
            (centres, sides, known), index = read(column), row * TILE_WIDTH + column
            shrinks = any_shrinks(sides) & is_near(measurer, limits, centres, sides)
            shrinks &= lang.lane_numbers(lanes) < (tile.width - column).to(int32)
            lang.store(staged.levels.at(index), lang.constant(int32.vector(lanes), -1))
            with when(lang.any_lane(shrinks)):
                footprint = known or footprints.footprint(sides, measurer.quality)
                level = lang.minimum(footprint.level, top_level)
                marked.value |= lang.mask_bits(shrinks).to(lang.uint64) << column.to(lang.uint64)
                levels.value |= select(shrinks, 1 << level.to(lang.uint32), 0)
                lang.store(staged.levels.at(index), select(shrinks, level, -1))
                _store(staged, index, centres, footprint)
        staged.marked[row], staged.level_sets[row] = marked.value, lang.reduce(operator.or_, levels.value)
        all_levels.value |= staged.level_sets[row]
    return all_levels.value


def _store(staged: Footprints, index: Value, centres: list[Value], footprint: Footprint) -> None:
    for number, (centre, side, count) in enumerate(zip(centres, footprint.sides, footprint.counts, strict=True)):
        lang.store(staged.centres(number, centre.type.scalar).at(index), centre)
        lang.store(staged.counts(number).at(index), count)
        for axis, part in enumerate(side):
            lang.store(staged.sides(number, axis).at(index), part)


def any_shrinks(sides: list[Side]) -> Value:
    return some([footprints.may_shrink(side) for side in sides])


def is_near(measurer: Measurer, limits: list[list[Value]], centres: list[Value], sides: list[Side]) -> Value:
    """Whether a position is finite, and may give anything but a blank pixel."""
    conditions = []
    for centre, (low, high), (part, *parts) in zip(centres, limits, zip(*sides, strict=True), strict=True):
        reach = 0 if measurer.is_transparent else sum(map(abs, parts), abs(part)).to(centre.type)
        conditions.append((centre + reach >= low) & (centre - reach <= high))
    return every(conditions)


def affine_sides(entries: list[list[Value]], lanes: int) -> list[Side]:
    return [[row[side].to(float32).repeat(lanes) for row in entries] for side in range(len(entries))]


def _product(job: Fields, entries: list[list[Value]], tile: Tile, column: Operand, row: Value) -> list[Value]:
    """A matrix times the index of a pixel of the tile."""
    origin = Fields(job.plain.record, plain.Record).origin
    x, y, z = ((origin[axis] + corner).to(float64) for axis, corner in enumerate(tile[:3]))
    return Matrix(False).at(entries, [x + column, y + row, z][: len(entries[0]) - 1], [0.0] * len(entries))


def _open_matrix(measurer: Measurer, job: Fields, entries: list[list[Value]], tile: Tile, lanes: int) -> _Opened:
    is_affine = len(entries) == measurer.source.rank
    if is_affine:
        return any_shrinks(affine_sides(entries, 1)), lambda: _matrix_reader(measurer, job, entries, tile, lanes)
    across, down = lang.constant(float64, 0, 1, 0, 1), lang.constant(float64, 0, 0, 1, 1)
    sums = _product(job, entries, tile, across * (tile.width - 1).to(float64), down * (tile.rows - 1).to(float64))
    # The matrix may have any scale, but float32 may not. A power of two keeps a zero denominator exact.
    gain = 1 / (lang.reduce(lang.maximum, abs(sums[-1])).bitcast(lang.int64) & 0x7FF << 52).bitcast(float64)
    scaled = [[entry * gain for entry in row] for row in entries]
    return footprints.may_shrink_between(entries, sums), lambda: _matrix_reader(measurer, job, scaled, tile, lanes)


def _matrix_reader(measurer: Measurer, job: Fields, entries: list[list[Value]], tile: Tile, lanes: int) -> _Reader:
    """Each row starts from float64, so a narrower type has to carry only the few steps along it."""
    type, is_affine = measurer.position, len(entries) == measurer.source.rank
    slopes = [[entry.to(type).repeat(lanes) for entry in row[:-1]] for row in entries]
    sides = [[lang.opaque(part) for part in side] for side in affine_sides(entries[: measurer.source.rank], lanes)]
    uniform = footprints.footprint(sides, measurer.quality) if is_affine else None

    def read_row(row: Value) -> Callable[[Value], _Pixels]:
        starts = [start.to(type).repeat(lanes) for start in _product(job, entries, tile, 0, row.to(float64))]

        def read(column: Value) -> _Pixels:
            x = (column.to(int32) + lang.lane_numbers(lanes)).to(type)
            sums = [lang.fma(terms[0], x, start) for terms, start in zip(slopes, starts, strict=True)]
            if is_affine:
                return _Pixels(sums, sides, uniform)
            return _Pixels(*footprints.perspective(slopes, sums))

        return read

    return read_row


def _copy_maps(
    measurer: Measurer, maps: Maps, job: Fields, arrays: Array, tile: Tile, scratch: Value, lanes: int
) -> list[Array]:
    """Each coordinate of the tile and of a halo of its neighbours, with NaN beyond the maps' ends."""
    rank, type, sampler = measurer.source.rank, measurer.position, Fields(job.plain.record, plain.Record)
    halos = [Array(scratch + (GRAIN + 3 * axis * _HALO_SLICE) * type.size, type) for axis in range(rank)]
    left = (tile.x + sampler.origin[0]).to(float64) + lang.lane_numbers(lanes, float64)

    def single(axis: int, *index: Value) -> Value:
        strides = sampler.maps[axis]
        address = arrays[axis] + index[0] * strides.x + index[1] * strides.y + index[2] * strides.z
        stored, place = lang.load(address, formats.storage(maps.elements[axis])), index[axis] + sampler.origin[axis]
        return maps.at(stored, axis, place.to(float64), sampler.axes[axis].scale, sampler.axes[axis].centre, 0.0)

    for layer in loop(3) if rank == 3 else [lang.lift(1)]:
        z = tile.z + layer - 1
        open_row = open_rows(measurer.source, sampler, arrays, tile._replace(z=z), list(range(lanes)), 0.0)
        for row in loop(-1, tile.rows + 1):
            y, first = tile.y + row, layer * _HALO_SLICE + (row + 1) * _HALO_PITCH
            with when((y >= 0) & (y < job.size[1]) & (z >= 0) & (z < job.size[2])):
                positions_at = open_row(row)
                for column in loop(0, tile.pitch, lanes):
                    for halo, place in zip(halos, positions_at(column, left + column.to(float64)), strict=True):
                        lang.store(halo.at(first + column), place.to(type))
                for column in (lang.lift(-1), tile.width):
                    x = lang.clamp(tile.x + column, 0, job.size[0] - 1)
                    for axis, halo in enumerate(halos):
                        halo[first + column] = select(x == tile.x + column, single(axis, x, y, z).to(type), math.nan)
            with lang.otherwise():
                for column in loop(0, tile.pitch, lanes):
                    for halo in halos:
                        lang.store(halo.at(first + column), lang.constant(type.vector(lanes), math.nan))
    return halos


def _open_maps(halos: list[Array], tile: Tile, lanes: int) -> _Opened:
    distances = (1, _HALO_PITCH, _HALO_SLICE)[: len(halos)]

    def positions(row: Value, column: Value, distance: int) -> list[Value]:
        index = row * _HALO_PITCH + column + (_HALO_SLICE + _HALO_PITCH + distance)
        return [lang.load(halo.at(index), halo.type.vector(lanes)) for halo in halos]

    def step(row: Value, column: Value, start: int, end: int) -> Side:
        pairs = zip(positions(row, column, start), positions(row, column, end), strict=True)
        return [(last - first).to(float32) for first, last in pairs]

    def read(row: Value, column: Value) -> _Pixels:
        steps = [(step(row, column, -distance, 0), step(row, column, 0, distance)) for distance in distances]
        return _Pixels(positions(row, column, 0), [footprints.one_sided(*both) for both in steps])

    # A side is never longer than the step forward.
    found = Variable(0, int32.vector(lanes))
    for row in loop(tile.rows):
        for column in loop(0, tile.pitch, lanes):
            found.value |= -any_shrinks([step(row, column, 0, distance) for distance in distances]).to(int32)
    return lang.any_lane(found.value < 0), lambda: lambda row: functools.partial(read, row)
