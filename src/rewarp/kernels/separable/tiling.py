"""Cut a resize into tiles whose buffers stay in cache, and into enough of them for the threads."""

from __future__ import annotations

from math import ceil

from rewarp.kernels.separable.pipeline import Pipeline
from rewarp.kernels.separable.records import SLACK, row_size
from rewarp.kernels.separable.strategy import Along, greatest_step
from rewarp.model.separable import Axis

BUFFER_BYTES = 256 << 10  # half of a small second-level cache
CHUNK_BYTES = 12 << 10  # and of a first-level one
_STATE_BYTES = 128 << 10
_TASKS_PER_THREAD = 4


def tile(
    stages: Pipeline,
    along: Along,
    axes: tuple[Axis, ...],
    step: float,
    rows: int,
    columns: int,
    channels: int,
    element_size: int,
    planes: int,
    threads: int,
    has_state: bool,
) -> tuple[tuple[int, ...], int, int]:
    """The numbers of a `Tiling`, its tasks and its bytes of scratch, for `planes` results of `rows` by `columns`."""
    height, width = axes[-2:]
    taps, late_rows = width.taps, stages.late_rows
    row_step = greatest_step(height) if height.step <= height.taps else height.taps
    ring_rows = ceil((late_rows - 1) * row_step) + height.taps + stages.early_rows - 1
    ring_columns, ring_size = stages.ring
    column_bytes = list(stages.buffers)
    column_bytes[ring_columns] += ring_rows * ring_size
    window_step = taps if along.move else step

    # A row that is read in place leaves its buffer cold.
    touched = (
        column_bytes[0] * (not along.move and ring_columns == 0) * step
        + column_bytes[1] * window_step
        + column_bytes[2]
    ) * channels
    tiles, tile_width = 1, columns
    if touched * columns > BUFFER_BYTES:
        # Permutes come in units that a tile must not cut, and neighbouring tiles both read the taps between them.
        grain = 64 if channels <= 8 else -(-512 // channels)
        tiles = ceil(columns / max(BUFFER_BYTES / touched, 4 * taps / (step + 1)))
        tile_width = max(columns // tiles // grain, 1) * grain
        tiles = columns // tile_width or 1
    widest = columns - (tiles - 1) * tile_width

    strip_height, outer = rows, planes * tiles
    if 1 < threads and outer < _TASKS_PER_THREAD * threads:
        # Neighbouring strips both prepare the rows between them.
        least = max(8 * height.taps / (row_step + 1e-9) * stages.has_early_work, 16)
        strips = max(min(_TASKS_PER_THREAD, rows * outer // (least * threads)), 1) * threads / outer
        strip_height = ceil(rows / (ceil(strips) * late_rows)) * late_rows
    if has_state:
        strip_height = min(strip_height, max(_STATE_BYTES // (8 * widest) & -late_rows, 32))
    strips = -(-rows // strip_height)
    units = outer * strips
    units_per_task = units // (4 * _TASKS_PER_THREAD * threads) or 1

    least_columns = -(-stages.least_elements // channels)
    source_columns = max(ceil((widest - 1) * step) + taps, least_columns)
    window_columns = widest * taps if along.move else source_columns
    chunk, work_size = 0, 4 * SLACK
    if along.strategy == "transposed":
        pixel_size = stages.column_size * channels
        chunk = min(
            int(max(CHUNK_BYTES / (pixel_size * (window_step + 1)), 8 * taps / (window_step + 1))) + 16 & -16, widest
        )
        work_size = (chunk + ceil(chunk * window_step) + taps + 2) * pixel_size + 32 * stages.column_size
    if len(axes) == 3:
        work_size = max(work_size, axes[0].taps * (row_size(source_columns * channels * element_size) + 64) + 64)
    state_size = 12 * strip_height * widest + 63 & -64 if has_state else 0
    overread = 2 * SLACK + (taps + 4) * channels * 8
    ring_length = 1 << (ring_rows + 4).bit_length()
    buffers = (
        column_bytes[0] * source_columns + column_bytes[1] * window_columns + column_bytes[2] * widest
    ) * channels
    padding = (stages.buffer_rows + ring_rows * (ring_size > 0)) * (SLACK + 128) + overread
    numbers = (
        strip_height, strips, tile_width, tiles, units, units_per_task, ring_rows, ring_length - 1, source_columns,
        window_columns, widest, least_columns, 0 if stages.least_elements else overread, chunk, work_size, state_size,
    )  # fmt: skip
    return numbers, -(-units // units_per_task), 16 * ring_length + work_size + state_size + buffers + padding
