"""Position sources in vector form: the positions of consecutive pixels in a row of the result."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from rewarp import lang
from rewarp.kernels.sampling.staging import CACHE_LINE, TILE_WIDTH, Tile
from rewarp.lang import Array, Fields, Value, Variable, float64, int64, loop, pointer, when
from rewarp.model import formats
from rewarp.model.positions import Maps, Matrix
from rewarp.model.sampling import Sampling

Row = Callable[[Value, Value], list[Value]]
"""The positions from a column of the tile on, given also the float64 x of each lane."""


class Source(NamedTuple):
    positions: Matrix | Maps
    rank: int
    interleaved: bool  # whether a pixel's coordinates follow each other in one map

    @staticmethod
    def of(positions: Matrix | Maps, problem: Sampling) -> Source:
        maps = problem.maps if isinstance(positions, Maps) else ()
        return Source(positions, problem.rank, len(maps) == 1 and maps[0].channel_stride == maps[0].element.size)


def read_matrix(matrix: Matrix, rank: int, address: Value) -> list[list[Value]]:
    entries = Array(address, float64)
    return [
        [entries[row * (rank + 1) + column] for column in range(rank + 1)] for row in range(rank + matrix.perspective)
    ]


def open_rows(
    source: Source, job: Fields, arrays: Array, tile: Tile, order: Sequence[int], bias: float
) -> Callable[[Value], Row]:
    """Prepare a tile, and return what prepares one of its rows. Lane `k` has the pixel `order[k]` columns on."""
    positions, rank, lanes = source.positions, source.rank, len(order)
    top, depth = tile.y + job.origin[1], (tile.z + job.origin[2]).to(float64)

    def line(row: Value) -> list[Value]:
        return [(top + row).to(float64), depth][: rank - 1]

    centres = [job.axes[axis].centre.repeat(lanes) for axis in range(rank)]
    if isinstance(positions, Matrix) and not positions.is_exact:
        matrix = read_matrix(positions, rank, arrays[0])
        return lambda row: lambda column, x: positions.adjusted_at(matrix, [x, *line(row)], centres, bias)

    if isinstance(positions, Matrix):
        entries, biases = read_matrix(positions, rank, arrays[0]), [bias] * rank
        slopes = [[row[0].repeat(lanes)] for row in entries]

        def matrix_row(row: Value) -> Row:
            starts = [start.repeat(lanes) for start in positions.starts(entries, line(row), biases)]
            return lambda column, x: positions.along(slopes, starts, x, biases)

        return matrix_row

    scales = [job.axes[axis].scale.repeat(lanes) for axis in range(rank)]
    read = _map_reader(source, positions, job, arrays, tile, lanes)

    def map_row(row: Value) -> Row:
        read_columns, others = read(row), line(row)

        def at(column: Value, x: Value) -> list[Value]:
            stored, index = positions.unpack(read_columns(column)), [x, *others]
            return [
                positions.at(lang.shuffle(stored[axis], order), axis, index[axis], scales[axis], centres[axis], bias)
                for axis in range(rank)
            ]

        return at

    return map_row


def _map_reader(
    source: Source, maps: Maps, job: Fields, arrays: Array, tile: Tile, lanes: int
) -> Callable[[Value], Callable[[Value], list[Value]]]:
    """Read whole vectors in place. A row that is strided, or that ends within a vector, is first copied."""
    count = source.rank if source.interleaved else 1
    types = [formats.storage(element).vector(count) for element in maps.elements[::count]]
    strides = [job.maps[number] for number in range(len(types))]
    corners = [
        arrays[number] + tile.x * steps.x + tile.y * steps.y + tile.z * steps.z for number, steps in enumerate(strides)
    ]
    spares = [lang.allocate(TILE_WIDTH * type.size) for type in types]

    def read_row(row: Value) -> Callable[[Value], list[Value]]:
        starts = []
        for type, steps, corner, spare in zip(types, strides, corners, spares, strict=True):
            start, step = Variable(corner + row * steps.y, pointer), steps.x
            with when((step != type.size) | (tile.width != tile.pitch), likely=False):
                for column in loop(tile.pitch):
                    item = lang.load(start.value + lang.minimum(column, tile.width - 1) * step, type)
                    lang.store(spare + column * type.size, item)
                start.value = spare
            starts.append(start.value)

        def read(column: Value) -> list[Value]:
            loaded = []
            for start, type in zip(starts, types, strict=True):
                address = start + column.to(int64) * type.size
                for offset in range(0, lanes * type.size, CACHE_LINE):
                    lang.prefetch(address + (offset + 2 * TILE_WIDTH * type.size))  # two tiles on
                loaded.append(lang.load(address, type.vector(count * lanes)))
            return [loaded[0][axis::count] for axis in range(count)] if source.interleaved else loaded

        return read

    return read_row
