"""Copy pixels along a row without arithmetic: for `nearest`, and to bring far-apart windows together."""

from __future__ import annotations

from rewarp import lang, targets
from rewarp.kernels.separable.records import RESULT_COLUMNS, Call, Resize, overlapping
from rewarp.kernels.separable.tables import Windows
from rewarp.lang import NOTHING, Fields, Value, Variable, int32, int64, uint8

GROUP_ROWS = 4
PICK_REACH = 256
"""Bytes that the outputs sharing an offset may be spread over."""


def pick_unit_size() -> int:
    """A unit is one vector of output bytes. Its table holds each byte's index, then each window's offset."""
    target = targets.current()
    return target.width + 4 * target.width // target.window


def pack_picks(element_size: int, record: Value) -> None:
    job, target = Fields(record, Resize), targets.current()
    windows, pixel_size = Windows(job.width), job.channels * element_size
    size = job.width.outputs * pixel_size
    for unit in lang.loop((size + (target.width - 1)) // target.width):
        table = job.permutes + unit * pick_unit_size()
        first = lang.maximum(lang.minimum(unit * target.width, size - target.width), 0)
        for window in lang.loop(target.width // target.window):
            start = lang.minimum(first + window * target.window, size - 1)
            lowest = windows.start(start // pixel_size)
            lang.store(table + (target.width + 4 * window), (lowest * pixel_size).to(int32))
            pixel, byte = Variable(start // pixel_size), Variable(start % pixel_size)
            lang.store(table + window * target.window, lang.lift(0, uint8.vector(target.window)))
            for lane in lang.loop(lang.minimum(size - start, target.window)):
                index = (windows.start(pixel.value) - lowest) * pixel_size + byte.value
                lang.store(table + (window * target.window + lane), index.to(uint8))
                carries = byte.value + 1 == pixel_size
                byte.value = lang.select(carries, 0, byte.value + 1)
                pixel.value += carries.to(int64)


def pick(element_size: int, loads: int, call: Call) -> None:
    """Permute each vector of outputs out of `loads` consecutive windows of the source."""
    job, target = call.job, targets.current()
    vector, window = uint8.vector(target.width), target.window
    left, right = (ends[RESULT_COLUMNS] * job.channels * element_size for ends in (call.tile.firsts, call.tile.ends))
    for top in lang.loop(0, call.rows, GROUP_ROWS):
        sources, results = ([rows[top + row] for row in range(GROUP_ROWS)] for rows in (call.sources, call.targets))
        table = Variable(job.permutes + left // target.width * pick_unit_size())
        for start in overlapping(left, right, target.width):
            index = Variable(lang.load(table.value, vector))
            offsets = [
                lang.load(table.value + place, int32).to(int64) for place in range(target.width, pick_unit_size(), 4)
            ]
            table.value += pick_unit_size()
            picked = [Variable(0, vector) for _ in sources]
            for advance in (
                map(lang.lift, range(0, loads * window, window)) if loads <= 2 else lang.loop(0, loads * window, window)
            ):
                here = lang.select(index.value < window, index.value, NOTHING) if loads > 1 else index.value
                index.value -= window
                for source, bytes_so_far in zip(sources, picked, strict=True):
                    pieces = [lang.load(source + (offset + advance), uint8.vector(window)) for offset in offsets]
                    bytes_so_far.value |= lang.permute(lang.concatenate(pieces), here, window)
            with lang.when(right - left >= target.width, likely=True):
                for result, row_bytes in zip(results, picked, strict=True):
                    lang.store(result + start, row_bytes.value)
            with lang.otherwise():
                for result, row_bytes in zip(results, picked, strict=True):
                    lang.store_first(result + start, row_bytes.value, right - left)


def gather(element_size: int, move: int, is_single: bool, call: Call) -> None:
    """Copy each output's whole window, `move` bytes at a time.

    A single move may be longer than the window, and then spills into the next one's place or the row's slack.
    """
    windows, type = Windows(call.job.width), uint8.vector(move)
    pixel_size = call.job.channels * element_size
    size = windows.taps * pixel_size
    left, right = call.tile.firsts[RESULT_COLUMNS], call.tile.ends[RESULT_COLUMNS]
    for top in lang.loop(0, call.rows, GROUP_ROWS):
        sources, results = ([rows[top + row] for row in range(GROUP_ROWS)] for rows in (call.sources, call.targets))
        for output in lang.loop(left, right):
            start, place = windows.source_start(output) * pixel_size, output * size
            for offset in [lang.lift(0)] if is_single else overlapping(lang.lift(0), size, move):
                for source, result in zip(sources, results, strict=True):
                    lang.store(result + (place + offset), lang.load(source + (start + offset), type))
