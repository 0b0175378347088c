"""The stages whose vectors are plain runs of memory: of rows, or of a pixel's channels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rewarp import lang
from rewarp.kernels.separable.records import RESULT_COLUMNS, Call
from rewarp.kernels.separable.sums import Summer, Total, unit_length
from rewarp.kernels.separable.tables import Windows
from rewarp.lang import Array, Value, Variable, pointer
from rewarp.model.arithmetic import Pass

PIXEL_ROWS = 4
_RUN = 2048  # bytes of each row in the ring that a few outputs share while they are in the first-level cache
# Float arrays this large come from main memory, for which the processor's own prefetches start too late.
_LARGE, _AHEAD, _ROWS_AHEAD = 12 << 20, 4096, 4


def filter_height(step: Pass, units: int, columns: int, reads_source: bool, call: Call) -> None:
    """Each target row from the rows in the ring, which points into the source if it `reads_source`."""
    job, windows = call.job, Windows(call.job.height)
    summer, ring, mask = Summer(step, windows), Array(call.tile.ring, pointer), job.tiling.ring_mask
    first, end = call.tile.firsts[columns] * job.channels, call.tile.ends[columns] * job.channels
    run = end - first if reads_source else lang.lift(_RUN // step.source.size)
    is_float, further = step.weights.type.is_float, lang.lift(0)
    if is_float:
        is_large, size = _is_large(job), step.target.size
        further = lang.select(is_large, 2 * _AHEAD // lang.maximum(abs(job.source.row), 64) * job.source.row, 0)
    for left in lang.loop(first, end, run):
        right = lang.minimum(left + run, end)
        start = lang.clamp(right - units * unit_length(step), first, left)
        for row in lang.loop(call.rows):
            output = call.first_row + row
            taps = Array(ring.at(windows.start(output) + windows.skip(output) & mask), pointer)
            total = summer.window(output, taps.__getitem__)
            if reads_source:
                total = _prefetching(total, summer.source_type.size, job, output, taps[0] + further)
            if is_float and columns == RESULT_COLUMNS:
                with lang.when(is_large):
                    _ask_for(call.targets[row] + (_ROWS_AHEAD * job.result.row + left * size), (right - left) * size)
            summer.run(total, call.targets[row], start, right, units)


def _is_large(job: Any) -> Value:
    rows = job.images * job.planes * job.depth.outputs * job.height.outputs
    return job.source_end + rows * job.result.row >= _LARGE  # type: ignore[no-any-return]


def _ask_for(address: Value, size: Value) -> None:
    for offset in lang.loop(0, size, 64):
        lang.prefetch(address + offset)


def _prefetching(total: Total, vector_size: int, job: Any, output: Value, first_row: Value) -> Total:
    """Also ask for the rows that the next output adds, since the processor cannot follow so many streams."""
    windows, stride = Windows(job.height), job.source.row
    moved = windows.source_start(lang.minimum(output + 1, job.height.outputs - 1)) - windows.source_start(output)
    newest = first_row + (moved + windows.taps - 1 - windows.skip(output)) * stride

    def prefetch_and_sum(places: list[Value]) -> list[Value]:
        for back in lang.loop(lang.minimum(moved, windows.taps)):
            for place in places[:: max(64 // vector_size, 1)]:
                lang.prefetch(newest - back * stride + place)
        return total(places)

    return prefetch_and_sum


def choose_rows(call: Call) -> None:
    """For windows of one tap, which need no copy."""
    windows, ring = Windows(call.job.height), Array(call.tile.ring, pointer)
    for row in lang.loop(call.rows):
        call.targets[row] = ring[windows.start(call.first_row + row) & call.job.tiling.ring_mask]


def _tap_offsets(
    step: Pass, windows: Windows, output: Value, pixel_size: Value, whole: bool = False
) -> Callable[[Value], Value]:
    first, last = windows.start(output) + (0 if whole else windows.skip(output)), windows.count(output) - 1
    return lambda tap: (first + (tap if step.weights.size > 2 else lang.minimum(tap, last))) * pixel_size


def filter_wide_pixels(step: Pass, units: int, call: Call) -> None:
    """Filter along rows whose pixels fill vectors by themselves."""
    windows, channels = Windows(call.job.width), call.job.channels
    summer, is_large = Summer(step, windows), _is_large(call.job)
    for row in lang.loop(call.rows):
        source, target = call.sources[row], call.targets[row]
        for output in lang.loop(call.tile.firsts[RESULT_COLUMNS], call.tile.ends[RESULT_COLUMNS]):
            offsets = _tap_offsets(step, windows, output, channels * step.source.size)
            total = summer.window(output, lambda tap: source + offsets(tap))  # noqa: B023
            pixel = target + output * channels * step.target.size
            with lang.when(is_large, likely=False):
                _ask_for(pixel + _AHEAD, channels * step.target.size)
                _ask_for(source + offsets(lang.lift(0)) + _AHEAD, 2 * channels * step.source.size)
            summer.run(total, pixel, lang.lift(0), channels, units)


def filter_pixels(step: Pass, known_channels: int, known_taps: int, call: Call) -> None:
    """Filter along rows of floats with one pixel in a vector, which it more than half fills. Either count may be 0."""
    windows, channels = Windows(call.job.width), lang.lift(known_channels) if known_channels else call.job.channels
    summer, right = Summer(step, windows, 4 if known_channels else 8), call.tile.ends[RESULT_COLUMNS]
    pixel_size = channels * step.source.size
    for top in lang.loop(0, call.rows, PIXEL_ROWS):
        sources, results = ([rows[top + row] for row in range(PIXEL_ROWS)] for rows in (call.sources, call.targets))
        for output in lang.loop(call.tile.firsts[RESULT_COLUMNS], right):
            sums = [Variable(0, step.weights.type.vector(summer.source_type.lanes)) for _ in sources]
            with lang.when(windows.count(output) == known_taps, likely=known_taps > 0):
                offsets = _tap_offsets(step, windows, output, pixel_size, whole=True)
                for variable, total in zip(
                    sums, summer.window(output, offsets, whole=True, known=known_taps)(sources), strict=True
                ):
                    variable.value = total
            with lang.otherwise():
                offsets = _tap_offsets(step, windows, output, pixel_size)
                for variable, total in zip(sums, summer.window(output, offsets)(sources), strict=True):
                    variable.value = total
            pixels, offset = summer.stored([total.value for total in sums]), output * channels * step.target.size
            # The spare lanes land on the next pixel, which is yet to be written.
            with lang.when(output + 1 < right, likely=True):
                for result, pixel in zip(results, pixels, strict=True):
                    lang.store(result + offset, pixel)
            with lang.otherwise():
                last = Array(call.work, pixels[0].type)
                for row, pixel in enumerate(pixels):
                    last[row] = pixel
                for number in lang.loop(PIXEL_ROWS):
                    lang.store_first(call.targets[top + number] + offset, last[number], channels)
