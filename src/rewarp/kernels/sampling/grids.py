"""Write the normalised grid of a batch of affine matrices."""

from __future__ import annotations

import math
from typing import NamedTuple

from rewarp import lang, targets
from rewarp.arrays import Element
from rewarp.kernels.sampling.sources import read_matrix
from rewarp.kernels.sampling.staging import Strides, strides_of
from rewarp.lang import Array, Fields, Value, float64, loop, pointer
from rewarp.model import formats
from rewarp.model.grid import Grid, from_x
from rewarp.model.positions import Matrix

_TASK_PIXELS = 16384


class _Record(NamedTuple):
    strides: Strides
    size: tuple[int, int, int]
    units: tuple[float, float, float]  # of the grid in one pixel
    rows: int  # in all the grids
    task_rows: int
    vector_width: int  # the columns that are written in whole vectors


def job(grid: Grid, align_corners: bool) -> targets.Job:
    """The operands are the grid, whose channels are its coordinates, and dense float64 matrices."""
    width, height, depth = from_x(grid.size, 1)
    x, y, z = (2 / max(length - align_corners, 1) for length in (width, height, depth))
    rows, task_rows = grid.batch * height * depth, -(-_TASK_PIXELS // width)
    is_dense = grid.is_packed or grid.strides[-1] == grid.element.size
    vector_width = width & -(targets.current().width // 4) if is_dense else 0
    record = _Record(strides_of(grid), (width, height, depth), (x, y, z), rows, task_rows, vector_width)
    kernel = targets.kernel(_affine_grid, grid.channels, grid.element, grid.is_packed)
    return targets.Job(kernel, lang.pack(record), -(-rows // task_rows), 0, 0.3 * grid.batch * math.prod(grid.size), 3)


def _affine_grid(
    rank: int, element: Element, is_packed: bool, record: Value, operands: Value, task: Value, _: Value
) -> None:
    job, addresses = Fields(record, _Record), Array(operands, pointer)
    strides, lanes, affine, biases = job.strides, targets.current().width // 4, Matrix(False), [0.0] * rank
    middles, units = (
        [(job.size[axis] - 1).to(float64) * 0.5 for axis in range(3)],
        [job.units[axis] for axis in range(3)],
    )

    for row in loop(task * job.task_rows, lang.minimum((task + 1) * job.task_rows, job.rows)):
        y, z, item = row % job.size[1], row // job.size[1] % job.size[2], row // job.size[1] // job.size[2]
        entries = read_matrix(affine, rank, addresses[1] + item * 8 * rank * (rank + 1))
        line = [(index.to(float64) - middles[axis]) * units[axis] for axis, index in ((1, y), (2, z))]
        starts = affine.starts(entries, line[: rank - 1], biases)
        target, step, channel_step = (
            addresses[0] + item * strides.batch + z * strides.z + y * strides.y,
            strides.x,
            strides.channel,
        )

        for count, first, last in ((lanes, 0, job.vector_width), (1, job.vector_width, job.size[0])):
            for x in loop(first, last, count):
                across = (x.to(float64) - middles[0] + lang.lane_numbers(count, float64)) * units[0]
                parts = [formats.narrow(part, element) for part in affine.along(entries, starts, across, biases)]
                if is_packed:
                    picks = [axis * count + lane for lane in range(count) for axis in range(rank)]
                    parts = [lang.shuffle(lang.concatenate(parts), picks)]
                for axis, part in enumerate(parts):
                    lang.store(target + x * step + axis * channel_step, part)
