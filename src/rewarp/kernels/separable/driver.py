"""The loop of every resize. It sends a tile's rows, a group at a time, through a list of stages:

    source -> early stages -> ring -> late stages -> result

The first late stage makes each result row from the window of rows in the ring. The pass along the rows comes before it
or after. Since stages are called by address, this is compiled once and each stage once for all its companions.
"""

from __future__ import annotations

from typing import Any

from rewarp import lang
from rewarp.kernels.separable.records import MOST_ROWS, Resize, Stage, Tile
from rewarp.kernels.separable.tables import Windows
from rewarp.lang import Array, Fields, Value, Variable, int64, pointer, select

MOST_STAGES = 6


def drive(record: Value, operands: Value, task: Value, scratch: Value) -> None:
    """The operands are the result and the source. The ring's pointers are at the start of scratch."""
    job, (result, source) = Fields(record, Resize), (Array(operands, pointer)[place] for place in range(2))
    height, ring = Windows(job.height), Array(scratch, pointer)
    tile = lang.allocate(lang.size_of(Tile))
    stages = _Stages(record, tile, scratch)
    first_unit = task * job.units_per_task
    for unit in lang.loop(first_unit, lang.minimum(first_unit + job.units_per_task, job.units)):
        rest, indices = unit, []
        for count in (job.tiles, job.strips, job.size[0], job.planes):
            indices.append(rest % count)
            rest //= count
        column, strip, depth, outer_plane = indices
        left, top = column * job.tile_width, strip * job.strip_height
        right = select(column == job.tiles - 1, job.size[2], left + job.tile_width)
        bottom = lang.minimum(top + job.strip_height, job.size[1])
        firsts, ends = _columns(job, left, right)
        last_row = _window_end(job.height, bottom - 1)
        origin = result + (
            job.result.offset + rest * job.result.batch + depth * job.result.depth + outer_plane * job.result.plane
        )

        for plane in lang.loop(outer_plane, outer_plane + job.inner_planes):
            start = source + (job.source.offset + rest * job.source.batch + plane * job.source.plane)
            for place, field in enumerate([*firsts, *ends, start, source + job.source_end, plane, depth, top, scratch]):
                lang.store(tile + 8 * place, field)
            filled = Variable(height.start(top))
            for y in lang.loop(top, bottom, job.late_rows):
                rows = lang.minimum(job.late_rows, bottom - y)
                needed = _window_end(job.height, y + rows - 1)
                with lang.while_(lambda: filled.value < needed):  # noqa: B023
                    count = lang.minimum(job.early_rows, last_row - filled.value)
                    made = stages.run(lang.lift(0), job.early_stages, filled.value, count, origin)
                    for row in lang.loop(count):
                        ring[filled.value + row & job.ring_mask] = made[row]
                    filled.value += count
                stages.run(job.early_stages, job.stages, y, rows, origin)


def _window_end(table: Any, output: Value) -> Value:
    end = Windows(table).start(output) + table.taps
    return select(table.is_sparse != 0, end, lang.minimum(end, table.end))


def _columns(job: Any, left: Value, right: Value) -> tuple[list[Value], list[Value]]:
    width, is_sparse = Windows(job.width), job.width.is_sparse != 0
    first = width.source_start(left)
    end = lang.minimum(
        lang.maximum(width.source_start(right - 1) + width.taps, first + job.least_columns), job.width.end
    )
    first = lang.minimum(first, end - job.least_columns)
    return (
        [first, select(is_sparse, left * width.taps, first), left],
        [end, select(is_sparse, right * width.taps, end), right],
    )


class _Stages:
    def __init__(self, record: Value, tile: Value, scratch: Value) -> None:
        self._record, self._tile, self._scratch = record, tile, scratch
        self._lists = lang.allocate(2 * 8 * MOST_ROWS)
        self._cursors = Array(lang.allocate(8 * MOST_STAGES), int64)
        for number in range(MOST_STAGES):
            self._cursors[number] = 0

    def _list(self, number: Value) -> Array:
        return Array(self._lists + (number & 1) * (8 * MOST_ROWS), pointer)

    def run(self, first: Value, end: Value, first_row: Value, rows: Value, result: Value) -> Array:
        """Send rows through some of the stages, and give what the last one made."""
        for number in lang.loop(first, end):
            stage = Fields(self._record + (lang.size_of(Resize) + number * lang.size_of(Stage)), Stage)
            sources, targets = self._list(number), self._list(number + 1)
            with lang.when(stage.buffer < 0):
                stride = Fields(self._record, Resize).result.row
                for row in lang.loop(rows):
                    targets[row] = result + (first_row + row) * stride
            with lang.otherwise():
                start = self._scratch + (stage.buffer - Array(self._tile, int64)[stage.columns] * stage.pixel_size)
                cursor, row_size, buffer_size = Variable(self._cursors[number]), stage.row_size, stage.buffer_size
                for row in lang.loop(rows):
                    targets[row] = start + cursor.value
                    cursor.value = select(cursor.value + row_size < buffer_size, cursor.value + row_size, 0)
                self._cursors[number] = cursor.value
            for row in lang.loop(rows, rows + stage.group - 1 & -stage.group):
                sources[row], targets[row] = sources[rows - 1], targets[rows - 1]
            lists = sources.address, targets.address
            lang.run(stage.function, self._record, self._tile, *lists, first_row, rows, self._scratch + stage.work)
        return self._list(end)
