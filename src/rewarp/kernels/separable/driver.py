"""The loop of every resize. It sends a tile's rows, a group at a time, through a list of stages:

    source -> early stages -> ring -> late stages -> result

The first late stage makes each result row from the window of rows in the ring. The pass along the rows comes before it
or after. Since stages are called by address, this is compiled once and each stage once for all its companions.

Scratch holds the ring, the stages' work area, an argmax's state, and then each stage's buffer.
"""

from __future__ import annotations

from typing import Any

from rewarp import lang, targets
from rewarp.kernels.separable.records import MOST_ROWS, RESULT_ROWS, RING_ROWS, Resize, Stage, Tile, row_size
from rewarp.kernels.separable.tables import Windows, fill_tables
from rewarp.kernels.separable.tiling import tile
from rewarp.lang import Array, Fields, Value, Variable, float64, int64, pointer, select

_MOST_STAGES = 6
_LANES = 4
_START, _SIZE, _ROW_SIZE, _CURSOR = range(4)


def prepare(address: Value, operands: Value, task: Value, scratch: Value) -> None:
    """Fill the tables of the job whose record is at `address`, and choose its tiling."""
    record = lang.load(address, pointer)
    job = Fields(record, Resize)
    job.overwrite(fill_tables(record + lang.offset_of(Resize, "depth"), job.memory, scratch), start="permutes")
    lang.run(targets.compiled(_tile, [pointer]), record)
    with lang.when(lang.address_of(job.packer) != 0):
        lang.run(job.packer, record)


def _tile(record: Value) -> None:
    job = Fields(record, Resize)
    job.tiling.overwrite(*tile(job))


def drive(address: Value, operands: Value, task: Value, scratch: Value) -> None:
    """The operands are the result and the source."""
    record = lang.load(address, pointer)
    job, (result, source) = Fields(record, Resize), (Array(operands, pointer)[place] for place in range(2))
    tiling, in_hand = job.tiling, lang.allocate(lang.size_of(Tile))
    work = scratch + 16 * (tiling.ring_mask + 1)
    state = work + tiling.work_size
    stages = _Stages(record, in_hand, work, state + tiling.state_size)
    ahead = _ahead(job)
    first_unit = task * tiling.units_per_task
    for unit in lang.loop(first_unit, lang.minimum(first_unit + tiling.units_per_task, tiling.units)):
        image, indices = unit, []
        for count in (tiling.tiles, tiling.strips, job.depth.outputs, job.planes):
            indices.append(image % count)
            image //= count
        column, strip, depth, first_plane = indices
        left, top = column * tiling.tile_width, strip * tiling.strip_height
        right = select(column == tiling.tiles - 1, job.width.outputs, left + tiling.tile_width)
        columns = _columns(job, left, right)
        target = result + (image * job.result.batch + first_plane * job.result.channel + depth * job.result.depth)
        for plane in lang.loop(first_plane, first_plane + job.inner_planes):
            start = source + (job.source.offset + image * job.source.batch + plane * job.source.channel)
            for place, field in enumerate(
                [*columns, start, source + job.source_end, plane, depth, top, scratch, state, ahead]
            ):
                lang.store(in_hand + 8 * place, field)
            bottom = lang.minimum(top + tiling.strip_height, job.height.outputs)
            _run_tile(job, stages, Array(scratch, pointer), top, bottom, target)


def _ahead(job: Any) -> Value:
    """Bytes from a source row to the one that takes its place in the next group, give or take a row if it is sparse."""
    spread = select(job.height.is_sparse != 0, job.height.step / job.height.taps.to(float64), 1)
    rows = lang.rint(spread * job.early_rows.to(float64)).to(int64)
    return select(job.needs.reads_in_turn != 0, rows * job.source.row, 0)


def _run_tile(job: Any, stages: _Stages, ring: Array, top: Value, bottom: Value, target: Value) -> None:
    filled, last, mask = (
        Variable(Windows(job.height).start(top)),
        _window_end(job.height, bottom - 1),
        job.tiling.ring_mask,
    )
    for y in lang.loop(top, bottom, job.late_rows):
        rows = lang.minimum(job.late_rows, bottom - y)
        needed = _window_end(job.height, y + rows - 1)
        with lang.while_(lambda: filled.value < needed):  # noqa: B023
            count = lang.minimum(job.early_rows, last - filled.value)
            made = stages.run(lang.lift(0), job.early_stages, filled.value, count, target)
            made[count] = made[0]
            for row in lang.loop(count + 1):
                slot = filled.value + row & mask
                ring[slot] = ring[slot + mask + 1] = made[row]
            filled.value += count
        stages.run(job.early_stages, job.stages, y, rows, target)


def _window_end(table: Any, output: Value) -> Value:
    end = Windows(table).start(output) + table.taps
    return select(table.is_sparse != 0, end, lang.minimum(end, table.end))


def _columns(job: Any, left: Value, right: Value) -> list[Value]:
    """A tile's first column in each numbering, then its ends."""
    width, is_sparse, least = Windows(job.width), job.width.is_sparse != 0, job.tiling.least_columns
    first = width.source_start(left)
    end = lang.minimum(lang.maximum(width.source_start(right - 1) + width.taps, first + least), job.width.end)
    first = lang.minimum(first, end - least)
    window_first, window_end = select(is_sparse, left * width.taps, first), select(is_sparse, right * width.taps, end)
    return [first, window_first, left, end, window_end, right]


class _Stages:
    _LIST_SIZE = 8 * (MOST_ROWS + 1)

    def __init__(self, record: Value, tile: Value, work: Value, memory: Value) -> None:
        self._record, self._tile, self._work, self._memory = record, tile, work, memory
        self._job = job = Fields(record, Resize)
        self._lists, self._buffers = lang.allocate(2 * self._LIST_SIZE), lang.allocate(32 * _MOST_STAGES)
        tiling, used = job.tiling, Variable(0)
        for number in lang.loop(job.stages):
            stage, buffer = self._stage(number), self._buffer(number)
            columns = select(
                stage.columns == 0,
                tiling.source_columns,
                select(stage.columns == 1, tiling.window_columns, tiling.result_columns),
            )
            buffer[_START], buffer[_CURSOR] = used.value, 0
            buffer[_ROW_SIZE] = row_size(columns * job.channels * stage.element_size)
            buffer[_SIZE] = (
                select(stage.rows == RING_ROWS, tiling.ring_rows, lang.maximum(stage.rows, 0)) * buffer[_ROW_SIZE]
            )
            used.value += buffer[_SIZE]

    def _stage(self, number: Value) -> Any:
        return Fields(self._record + (lang.size_of(Resize) + number * lang.size_of(Stage)), Stage)

    def _buffer(self, number: Value) -> Array:
        return Array(self._buffers + 32 * number, int64)

    def _list(self, number: Value) -> Array:
        return Array(self._lists + (number & 1) * self._LIST_SIZE, pointer)

    def run(self, first: Value, end: Value, first_row: Value, rows: Value, result: Value) -> Array:
        """Send rows through some of the stages, and give what the last one made."""
        for number in lang.loop(first, end):
            stage, buffer = self._stage(number), self._buffer(number)
            sources, targets = self._list(number), self._list(number + 1)
            with lang.when(stage.rows == RESULT_ROWS):
                stride = self._job.result.row
                _fill(targets, rows, result + first_row * stride, stride)
            with lang.otherwise():
                first_column = Array(self._tile, int64)[stage.columns]
                start = self._memory + (buffer[_START] - first_column * self._job.channels * stage.element_size)
                cursor, step, size = buffer[_CURSOR], buffer[_ROW_SIZE], buffer[_SIZE]
                _fill(targets, rows, start + cursor, step, size - cursor, size)
                cursor += rows * step
                buffer[_CURSOR] = select(cursor < size, cursor, select(size > 0, cursor - size, 0))
            for row in lang.loop(rows, rows + stage.group - 1 & -stage.group):
                sources[row], targets[row] = sources[rows - 1], targets[rows - 1]
            lang.run(
                stage.function, self._record, self._tile, sources.address, targets.address, first_row, rows, self._work
            )
        return self._list(end)


def _fill(pointers: Array, count: Value, first: Value, step: Value, room: Any = 0, size: Any = 0) -> None:
    """List rows `step` apart, several at a time. Those from `room` bytes on wrap back by `size`."""
    offsets = Variable(lang.lane_numbers(_LANES, int64) * step)
    for row in lang.loop(0, count, _LANES):
        wrapped = select(offsets.value < room, offsets.value, offsets.value - size)
        lang.store(pointers.at(row), wrapped + lang.address_of(first))
        offsets.value += _LANES * step
