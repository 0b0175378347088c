"""The stages whose taps are whole runs of memory: rows, planes, or pixels of many channels."""

from __future__ import annotations

from collections.abc import Callable

from rewarp import lang
from rewarp.kernels.separable.records import RESULT_COLUMNS, Call, overlapping
from rewarp.kernels.separable.sums import Summer, unit_length
from rewarp.kernels.separable.tables import Windows
from rewarp.lang import Array, Value, pointer
from rewarp.model.arithmetic import Pass


def blend(
    step: Pass, summer: Summer, total: Callable[..., list[Value]], target: Value, first: Value, end: Value, units: int
) -> None:
    """Sum and store the elements from `first` to `end`, `units` at a time."""
    for element in overlapping(first, end, units * unit_length(step)):
        summer.run(total, element * step.source.size, target + element * step.target.size, units)


def filter_height(step: Pass, units: int, columns: int, call: Call) -> None:
    """Each target row from the rows in the ring. `call.work` has room for a pointer to each tap and one more."""
    job, windows = call.job, Windows(call.job.height)
    summer, taps = Summer(step, windows), Array(call.work, pointer)
    ring, mask = Array(call.tile.ring, pointer), job.ring_mask
    first, end = call.tile.firsts[columns] * job.channels, call.tile.ends[columns] * job.channels
    for row in lang.loop(call.rows):
        output = call.first_row + row
        top, count = windows.start(output) + windows.skip(output), windows.count(output)
        for tap in lang.loop(count):
            taps[tap] = ring[top + tap & mask]
        taps[count] = taps[0]
        blend(step, summer, summer.window(output, taps.__getitem__), call.targets[row], first, end, units)


def choose_rows(call: Call) -> None:
    """For windows of one tap, which need no copy."""
    windows, ring = Windows(call.job.height), Array(call.tile.ring, pointer)
    for row in lang.loop(call.rows):
        call.targets[row] = ring[windows.start(call.first_row + row) & call.job.ring_mask]


def filter_wide_pixels(step: Pass, units: int, call: Call) -> None:
    """Filter along rows whose pixels fill vectors by themselves."""
    windows, channels = Windows(call.job.width), call.job.channels
    summer, pixel_size = Summer(step, windows), channels * step.source.size
    left, right = call.tile.firsts[RESULT_COLUMNS], call.tile.ends[RESULT_COLUMNS]
    for row in lang.loop(call.rows):
        source, target = call.sources[row], call.targets[row]
        for output in lang.loop(left, right):
            pixels, last = (
                source + (windows.start(output) + windows.skip(output)) * pixel_size,
                windows.count(output) - 1,
            )

            def tap_address(tap: Value, pixels: Value = pixels, last: Value = last) -> Value:
                return pixels + (tap if step.weights.type.is_float else lang.minimum(tap, last)) * pixel_size

            total = summer.window(output, tap_address)
            blend(step, summer, total, target + output * channels * step.target.size, lang.lift(0), channels, units)
