"""Cut a resize into tiles whose buffers stay in cache, and into enough of them for the threads.

This is compiled, since in Python it would take a quarter as long as resizing a photograph.
"""

from __future__ import annotations

from typing import Any

from rewarp import lang
from rewarp.kernels.separable.records import SLACK, SOURCE_COLUMNS, Tiling, row_size
from rewarp.lang import Value, Variable, float64, int64, maximum, minimum, select

_BUFFER_BYTES = 256 << 10  # half of a small second-level cache
_CHUNK_BYTES = 16 << 10  # and of a first-level one
_STATE_BYTES = 128 << 10
_TASKS_PER_THREAD = 4


def tile(job: Any) -> Tiling:
    """The tiling of a `Resize` record, as values."""
    height, width, needs, channels = job.height, job.width, job.needs, job.channels
    row_step = minimum(height.step + 1e-6 + _real(height.length) * 2.0**-21, _real(height.taps))
    ring_rows = _up(_real(job.late_rows - 1) * row_step) + height.taps + job.early_rows - 1
    # In each numbering: the bytes that all buffers hold for a column, and the columns for each of the result's.
    column_bytes = [
        (needs.buffers[numbering] + select(needs.ring_columns == numbering, ring_rows * needs.ring_size, 0)) * channels
        for numbering in range(3)
    ]
    steps = [job.step, select(width.is_sparse != 0, _real(width.taps), job.step), lang.lift(1, float64)]
    tile_width, tiles = _tile_width(job, column_bytes, steps)
    widest = width.outputs - (tiles - 1) * tile_width

    outer = job.images * job.planes * job.depth.outputs * tiles
    strip_height = _strip_height(job, outer, row_step, widest)
    strips = _divided_up(height.outputs, strip_height)
    units_per_task = maximum(outer * strips // (4 * _TASKS_PER_THREAD * job.threads), 1)

    least_columns = _divided_up(needs.least_elements, channels)
    source_columns = maximum(_up(_real(widest - 1) * job.step) + width.taps, least_columns)
    columns = (source_columns, select(width.is_sparse != 0, widest * width.taps, source_columns), widest)
    chunk, work_size = _work(job, steps[1], widest, source_columns)
    state_size = select(needs.has_state != 0, 12 * strip_height * widest + 63 & -64, 0)
    overread = 2 * SLACK + (width.taps + 4) * channels * 8
    ring_length = Variable(8)
    with lang.while_(lambda: ring_length.value <= ring_rows):
        ring_length.value *= 2
    buffers = sum((size * count for size, count in zip(column_bytes, columns, strict=True)), overread)
    buffers += (needs.buffer_rows + select(needs.ring_size > 0, ring_rows, 0)) * (SLACK + 128)
    values: Any = (
        _divided_up(outer * strips, units_per_task), 16 * ring_length.value + work_size + state_size + buffers,
        strip_height, strips, tile_width, tiles, outer * strips, units_per_task, ring_rows, ring_length.value - 1,
        *columns, least_columns, select(least_columns > 0, 0, overread), chunk, work_size, state_size,
    )  # fmt: skip
    return Tiling(*values)


def _tile_width(job: Any, column_bytes: list[Value], steps: list[Value]) -> tuple[Value, Value]:
    """And the number of tiles."""
    touched = [_real(size) * step for size, step in zip(column_bytes, steps, strict=True)]
    # Source rows that go on to another early stage are mostly read where they lie, which leaves their buffer cold.
    touched[SOURCE_COLUMNS] *= select(job.needs.ring_columns == SOURCE_COLUMNS, lang.lift(1, float64), 1 / 64)
    # Neighbouring tiles both read the taps between them.
    best = maximum(
        _BUFFER_BYTES / (touched[0] + touched[1] + touched[2] + 1), _real(4 * job.width.taps) / (job.step + 1)
    )
    columns, wanted = job.width.outputs, _up(_real(job.width.outputs) / maximum(best, 1))
    tile_width = select(wanted > 1, maximum(columns // wanted // job.grain, 1) * job.grain, columns)
    return tile_width, maximum(columns // tile_width, 1)


def _strip_height(job: Any, outer: Value, row_step: Value, widest: Value) -> Value:
    rows, threads, group = job.height.outputs, job.threads, job.late_rows
    # Neighbouring strips both prepare the rows between them.
    least = maximum(_up(_real(8 * job.height.taps * job.needs.has_early_work) / (row_step + 1e-6)), 16)
    tasks = lang.clamp(rows * outer // (least * threads), 1, _TASKS_PER_THREAD) * threads
    height = _divided_up(rows, select(threads > 1, _divided_up(tasks, outer), 1) * group) * group
    return select(job.needs.has_state != 0, minimum(height, maximum(_STATE_BYTES // (8 * widest) & -group, 32)), height)


def _work(job: Any, step: Value, widest: Value, source_columns: Value) -> tuple[Value, Value]:
    """The outputs that are transposed at once, and the bytes that the stages' work area needs."""
    taps, column_size = job.width.taps, job.needs.column_size
    pixel_size = column_size * job.channels
    chunk = maximum(_CHUNK_BYTES / _real(pixel_size + 1), _real(8 * taps)) / (step + 1)
    chunk = minimum(_up(chunk) + 15 & -16, widest)
    transposing = (chunk + _up(_real(chunk) * step) + taps + 2) * pixel_size + 32 * column_size
    planes = job.depth.taps * (row_size(source_columns * job.channels * job.needs.plane_size) + 64)
    return chunk, maximum(maximum(transposing, planes), job.needs.least_work) + 127 & -64


def _real(count: Value) -> Value:
    return count.to(float64)


def _up(number: Value) -> Value:
    return lang.ceil(number).to(int64)


def _divided_up(count: Value, divisor: Value) -> Value:
    return (count + divisor - 1) // divisor
