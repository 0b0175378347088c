"""The gradient of a matrix: the sum, over the pixels, of a position's gradient times the pixel's index."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from rewarp import lang, targets
from rewarp.arrays import Element
from rewarp.kernels.gradients.staging import lane_count, read, read_pixels
from rewarp.kernels.sampling.staging import Strides, strides_of
from rewarp.lang import Array, Fields, Value, Variable, float64, int32, loop, pointer, select, when
from rewarp.model.grid import Grid, from_x

_TASK_PIXELS = 16384


class Moments:
    """A float64 matrix that is being summed, with a vector for each entry."""

    def __init__(self, rows: int, rank: int) -> None:
        self._vector = float64.filling(targets.current().width)
        self._entries = [[Variable(0, self._vector) for _ in range(rank + 1)] for _ in range(rows)]

    def add_row(
        self, width: Value, left: Value, line: Sequence[Value], gradients: Callable[[Value, Value], list[Value]]
    ) -> None:
        """`line` is the row's y[ and z]. `gradients` takes a column and its lanes' x, and has a vector for each row."""
        lanes = lane_count()
        sums = [Variable(0, self._vector) for _ in self._entries]
        x = Variable(left + lang.lane_numbers(lanes, float64))
        for column in loop(0, width, lanes):
            for entries, total, gradient in zip(self._entries, sums, gradients(column, x.value), strict=True):
                for half, place in zip(lang.split(gradient, 2), lang.split(x.value, 2), strict=True):
                    entries[0].value = lang.fma(half, place, entries[0].value)
                    total.value += half
            x.value += lanes
        for entries, total in zip(self._entries, sums, strict=True):
            for entry, index in zip(entries[1:], [*line, lang.lift(1, float64)], strict=True):
                entry.value = lang.fma(total.value, index, entry.value)

    def write(self, matrices: Value, number: Value) -> None:
        entries = [entry for row in self._entries for entry in row]
        for place, entry in enumerate(entries):
            Array(matrices, float64)[number * len(entries) + place] = lang.reduce(Value.__add__, entry.value)


class _Record(NamedTuple):
    strides: Strides
    size: tuple[int, int, int]
    parts: int  # tasks for each grid
    part_rows: int
    starts: tuple[float, float, float]


def grid_moments(grid: Grid, starts: tuple[float, ...]) -> tuple[int, targets.Program]:
    """The parts of each image's sum, and the program. Indices count from `starts`, x first.

    The operands are a matrix for each part, and the gradient of a grid, whose channels are the matrices' rows.
    """
    width, height, depth = from_x(grid.size, 1)
    part_rows = -(-_TASK_PIXELS // width)
    parts, (x, y, z) = -(-height * depth // part_rows), (*starts, 0.0)[:3]
    record = lang.pack(_Record(strides_of(grid), (width, height, depth), parts, part_rows, (x, y, z)))
    kernel = targets.kernel(_sum_grid, len(grid.size), grid.channels, grid.element, grid.is_packed)
    return parts, targets.program(
        targets.Job(kernel, record, grid.batch * parts, 0, grid.batch * math.prod(grid.size) / 2, 2)
    )


def _sum_grid(
    rank: int, rows: int, element: Element, is_packed: bool, record: Value, operands: Value, task: Value, _: Value
) -> None:
    job, addresses, lanes = Fields(record, _Record), Array(operands, pointer), lane_count()
    moments = Moments(rows, rank)
    strides, width, step, first = job.strides, job.size[0], job.strides.x, task % job.parts * job.part_rows
    for row in loop(first, lang.minimum(first + job.part_rows, job.size[1] * job.size[2])):
        y, z = row % job.size[1], row // job.size[1]
        start = addresses[1] + task // job.parts * strides.batch + y * strides.y + z * strides.z

        def gradients(column: Value, x: Value, start: Value = start) -> list[Value]:
            parts = [Variable(0, float64.vector(lanes)) for _ in range(rows)]
            with when((column + lanes <= width) & is_packed):
                for axis, part in enumerate(parts):
                    part.value = read(start + column * step, element, float64, rows * lanes)[axis::rows]
            with lang.otherwise():
                for axis, part in enumerate(parts):
                    place = start + column * step + axis * strides.channel
                    values = read_pixels(place, step, width - column, element, float64)
                    part.value = select(lang.lane_numbers(lanes) < (width - column).to(int32), values, 0)
            return [part.value for part in parts]

        line = [y.to(float64) + job.starts[1], z.to(float64) + job.starts[2]]
        moments.add_row(width, job.starts[0], line[: rank - 1], gradients)
    moments.write(addresses[0], task)
