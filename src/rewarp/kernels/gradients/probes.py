"""List the probes that an antialiased warp takes, as its forward pass measures and groups them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from rewarp import lang, targets
from rewarp.kernels.antialiasing import Launches, average
from rewarp.kernels.antialiasing.staging import GRAIN, TILE_ROWS, Footprints, Record
from rewarp.kernels.sampling import staging as plain
from rewarp.kernels.sampling.staging import TILE_WIDTH, Tile, each_bit
from rewarp.lang import Array, Fields, Value, Variable, float32, int64, loop, pointer, uint64, when
from rewarp.model import footprints
from rewarp.model.footprints import Quality

RUN = np.dtype(
    [
        ("piece", "i8"),  # of `TILE_WIDTH` pixels, counted through the rows of the batch
        ("level", "i8"),
        ("members", "i8"),  # a bit for each pixel that takes this probe
        ("weight", "f4"),  # before normalising
        ("offsets", "f4", 3),  # along each side of the footprint
    ]
)
"""One probe of those pixels of a piece that share a level."""

_LIKELY_RUNS = 32  # for each piece. If there are more, they are listed again


class _Extent(NamedTuple):
    images: int
    rank: int


def job(launches: Launches, images: int, rank: int, quality: Quality) -> targets.Job:
    """The operands are a count, runs, sides and the positions.

    The count is how many runs there is room for, and becomes how many there are. The sides are float32, by piece,
    side, axis and pixel, and are written for the pixels that take probes.
    """
    forward = launches.job([])
    kernel = targets.kernel(_list_probes, rank, forward.operands - 3, quality)
    record = forward.record + lang.pack(_Extent(images, rank))
    return forward._replace(kernel=kernel, record=record, tasks=1)


def listed(job: targets.Job, pieces: int, rank: int, positions: list[int]) -> tuple[Any, Any]:
    """The runs and the sides."""
    count = np.array([_LIKELY_RUNS * pieces], np.int64)
    sides = np.empty((pieces, rank, rank, TILE_WIDTH), np.float32)
    while True:
        runs = np.empty(count[0], RUN)
        targets.launch(job, count, runs, sides, *positions)
        if count[0] <= len(runs):
            return runs[: count[0]], sides


def _list_probes(
    rank: int, map_count: int, quality: Quality, record: Value, operands: Value, _: Value, scratch: Value
) -> None:
    job, addresses, staged = Fields(record, Record), Array(operands, pointer), Footprints(scratch)
    images, sampler = Fields(record + lang.size_of(Record), _Extent).images, Fields(job.plain.record, plain.Record)
    width, height, depth = (job.size[axis] for axis in range(3))
    room, count = lang.load(addresses[0], int64), Variable(0)
    maps, sides = Array(lang.allocate(24), pointer), Array(addresses[2], float32)

    def list_row(image: Value, tile: Tile, row: Value) -> None:
        piece = ((image * depth + tile.z) * height + tile.y + row) * (
            (width - 1) // TILE_WIDTH + 1
        ) + tile.x // TILE_WIDTH
        for column in each_bit(staged.marked[row] & plain.low_bits(tile.width)):
            first = piece * (rank * rank * TILE_WIDTH) + column
            for side, axis in np.ndindex(rank, rank):
                sides[first + (side * rank + axis) * TILE_WIDTH] = staged.sides(side, axis)[row * TILE_WIDTH + column]
        for level in each_bit(staged.level_sets[row].to(uint64)):
            span = average.span_of(rank, quality, staged, row * TILE_WIDTH, tile.pitch, level.to(lang.int32))
            lengths = [footprints.tapered_count(one, quality) for one in span.counts]
            digits, steps = [Variable(0) for _ in lengths], [1 / one.to(float32) for one in span.counts]
            for _ in loop(math.prod(lengths[1:], start=lengths[0])):
                offsets, weight = footprints.probe_at([digit.value for digit in digits], lengths, steps, quality)
                average.count_on(digits, lengths)
                with when(count.value < room):
                    run = addresses[1] + count.value * RUN.itemsize
                    lang.store(run, lang.concatenate([piece, level, span.members.bitcast(int64)]))
                    lang.store(run + 24, lang.concatenate([weight, *offsets]))
                count.value += 1

    for layer in loop(images * depth):
        image = layer // depth
        for axis in range(3):
            steps = sampler.maps[axis]
            maps[axis] = addresses[3 + min(axis, map_count - 1)] + steps.channel + image * steps.batch
        for y in loop(0, height, TILE_ROWS):
            for x in loop(0, width, TILE_WIDTH):
                columns, rows = lang.minimum(TILE_WIDTH, width - x), lang.minimum(TILE_ROWS, height - y)
                tile = Tile(x, y, layer % depth, columns, rows, columns + GRAIN - 1 & -GRAIN)
                levels = lang.call(job.measure, lang.uint32, record, maps.address, scratch, *tile)
                for row in loop(lang.select(levels != 0, rows, 0)):
                    list_row(image, tile, row)
    lang.store(addresses[0], count.value)
