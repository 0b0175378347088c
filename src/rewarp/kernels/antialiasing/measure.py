"""Stage 1: the footprints of a tile's pixels, from the matrix or from neighbouring entries of the maps."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import NamedTuple

from rewarp import lang, targets
from rewarp.kernels.antialiasing.staging import GRAIN, TILE_ROWS, Footprints, Record
from rewarp.kernels.sampling import staging as plain
from rewarp.kernels.sampling.sources import Source, open_rows, read_matrix
from rewarp.kernels.sampling.staging import TILE, TILE_WIDTH, Tile, every, some
from rewarp.lang import Array, Fields, Type, Value, Variable, float32, float64, int32, loop, pointer, select, when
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
    """A vector of them. Most of a map may not shrink, so the work of finding out comes first."""

    may_shrink: Value
    measure: Callable[[], tuple[list[Value], Value, Footprint]]  # centres, whether each does shrink, footprints


_Reader = Callable[[Value], Callable[[Value], _Pixels]]
"""Takes a row of the tile, and then a column."""


def measure(measurer: Measurer, record: Value, arrays: Value, scratch: Value, *corners: Value) -> Value:
    """Stage a tile, given the addresses of its maps or its matrix. Return the set of its levels."""
    job, tile, staged = Fields(record, Record), Tile(*corners), Footprints(scratch)
    lanes, positions, rank = targets.current().width // 4, measurer.source.positions, measurer.source.rank
    is_needed = lang.constant(lang.boolean, 1)
    if isinstance(positions, Maps):
        reader = _map_reader(measurer, positions, job, Array(arrays, pointer), tile, scratch + job.buffers[3], lanes)
    else:
        entries = read_matrix(positions, rank, lang.load(arrays, pointer))
        reader = _matrix_reader(measurer, positions, job, entries, tile, lanes)
        if not positions.perspective:
            is_needed = _shrinks(_affine_sides(entries, 1))

    all_levels = Variable(0, lang.uint32)
    with when(is_needed):
        for row in loop(tile.rows):
            read, marked, levels = reader(row), Variable(0, lang.uint64), Variable(0, lang.uint32.vector(lanes))
            for column in loop(0, tile.pitch, lanes):
                pixels, index = read(column), row * TILE_WIDTH + column
                lang.store(staged.levels.at(index), lang.constant(int32.vector(lanes), -1))
                with when(lang.any_lane(pixels.may_shrink)):
                    centres, shrinks, footprint = pixels.measure()
                    shrinks &= _is_near(measurer, job, centres, footprint)
                    shrinks &= lang.lane_numbers(lanes) < (tile.width - column).to(int32)
                    level = lang.minimum(footprint.level, job.top_level.to(int32))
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


def _shrinks(sides: list[Side]) -> Value:
    return some([footprints.may_shrink(side) for side in sides])


def _is_near(measurer: Measurer, job: Fields, centres: list[Value], footprint: Footprint) -> Value:
    """Whether a position is finite, and may give anything but a blank pixel."""
    conditions = []
    for axis, centre in enumerate(centres):
        parts = [abs(side[axis]) for side in footprint.sides]
        reach = 0 if measurer.is_transparent else sum(parts[1:], parts[0]).to(centre.type)
        low, high = (limits[axis].to(centre.type.scalar) for limits in (job.low, job.high))
        conditions.append((centre + reach >= low) & (centre - reach <= high))
    return every(conditions)


def _affine_sides(entries: list[list[Value]], lanes: int) -> list[Side]:
    return [[row[side].to(float32).repeat(lanes) for row in entries] for side in range(len(entries))]


def _matrix_reader(
    measurer: Measurer, matrix: Matrix, job: Fields, entries: list[list[Value]], tile: Tile, lanes: int
) -> _Reader:
    origin, product, biases = Fields(job.plain.record, plain.Record).origin, Matrix(False), [0.0] * len(entries)
    left = (tile.x + origin[0]).to(float64) + lang.lane_numbers(lanes, float64)

    def read_row(row: Value) -> Callable[[Value], _Pixels]:
        line = [(tile.y + origin[1] + row).to(float64), (tile.z + origin[2]).to(float64)]
        starts = product.starts(entries, line[: measurer.source.rank - 1], biases)
        if not matrix.perspective:
            uniform = footprints.footprint(_affine_sides(entries, lanes), measurer.quality)

        def read(column: Value) -> _Pixels:
            position = product.along(entries, starts, left + column.to(float64), biases)
            if not matrix.perspective:
                always = lang.constant(lang.boolean.vector(lanes), 1)
                return _Pixels(always, lambda: ([place.to(measurer.position) for place in position], always, uniform))
            position, sides = footprints.perspective(entries, position)
            centres, shrinks = [place.to(measurer.position) for place in position], _shrinks(sides)
            return _Pixels(shrinks, lambda: (centres, shrinks, footprints.footprint(sides, measurer.quality)))

        return read

    return read_row


def _map_reader(
    measurer: Measurer, maps: Maps, job: Fields, arrays: Array, tile: Tile, scratch: Value, lanes: int
) -> _Reader:
    """Copy the positions of the tile and its neighbours, with NaN beyond the maps' ends."""
    rank, vector, sampler = (
        measurer.source.rank,
        measurer.position.vector(lanes),
        Fields(job.plain.record, plain.Record),
    )
    halos = [
        Array(scratch + (GRAIN + 3 * axis * _HALO_SLICE) * vector.scalar.size, vector.scalar) for axis in range(rank)
    ]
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
                        lang.store(halo.at(first + column), place.to(vector))
                for column in (lang.lift(-1), tile.width):
                    x = lang.clamp(tile.x + column, 0, job.size[0] - 1)
                    for axis, halo in enumerate(halos):
                        halo[first + column] = select(x == tile.x + column, single(axis, x, y, z).to(vector), math.nan)
            with lang.otherwise():
                for column in loop(0, tile.pitch, lanes):
                    for halo in halos:
                        lang.store(halo.at(first + column), lang.constant(vector, math.nan))

    def read(index: Value) -> _Pixels:
        centres, distances = [lang.load(halo.at(index), vector) for halo in halos], (1, _HALO_PITCH, _HALO_SLICE)[:rank]

        def step(distance: int) -> Side:
            pairs = zip([lang.load(halo.at(index + distance), vector) for halo in halos], centres, strict=True)
            return [(other - own if distance > 0 else own - other).to(float32) for other, own in pairs]

        def both_ways() -> tuple[list[Value], Value, Footprint]:
            sides = [footprints.one_sided(step(-distance), step(distance)) for distance in distances]
            return centres, _shrinks(sides), footprints.footprint(sides, measurer.quality)

        return _Pixels(_shrinks([step(distance) for distance in distances]), both_ways)

    return lambda row: lambda column: read(_HALO_SLICE + (row + 1) * _HALO_PITCH + column)
