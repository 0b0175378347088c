"""Filter along rows in float32 with the outputs in the lanes: a run-time permute fetches one tap for each.

A unit is one vector of outputs. Its table is

    the source offset of each window | for each tap: the byte indices into each of `loads` windows, then the weights

A tap that weighs nothing has no index, so it lets no NaN through.
"""

from __future__ import annotations

import functools
import operator
from typing import NamedTuple

from rewarp import lang, targets
from rewarp.kernels.separable.permuted import span
from rewarp.kernels.separable.records import RESULT_COLUMNS, Call, Resize, overlapping
from rewarp.kernels.separable.tables import Windows
from rewarp.lang import NOTHING, SEGMENT, Fields, Value, Variable, float32, int32, int64, select, uint8, uint32
from rewarp.model import formats
from rewarp.model.arithmetic import Pass, narrow

GROUP_ROWS = 4


class FloatFetch(NamedTuple):
    loads: int  # consecutive windows, whose permutes are combined
    taps: int  # that they serve
    is_all: bool  # whether there are no further taps

    def unit_size(self, width: int, taps: int | Value) -> int | Value:
        return width + (taps + (self.taps - 1)) // self.taps * (self.taps * (self.loads + 1) * width)


def choose_fetch(window: int, size: int, channels: int, step: float, taps: int) -> FloatFetch | None:
    """The cheapest fetch for elements of `size` bytes, if any reaches."""
    for loads in (1, 2, 3, 4) if window > SEGMENT else (1, 2):
        for served in (taps, 2, 1) if taps <= 4 else (3, 2, 1) if taps == 6 else (2, 1):
            if span(channels, step, window // 4, served) * size <= loads * window:
                return FloatFetch(loads, served, served == taps)
    return None


def pack_units(fetch: FloatFetch, size: int, channels: int, record: Value) -> None:
    job, target = Fields(record, Resize), targets.current()
    windows, lanes, run = Windows(job.width), target.width // 4, target.window // 4
    elements, unit_size = job.width.outputs * channels, fetch.unit_size(target.width, windows.taps)
    tap_size = (fetch.loads + 1) * target.width
    for unit in lang.loop((elements + (lanes - 1)) // lanes):
        table = job.permutes + unit * unit_size
        first = lang.maximum(lang.minimum(unit * lanes, elements - lanes), 0)
        members = [lang.minimum(first + lane, elements - 1) for lane in range(lanes)]
        rows = [windows.weights(member // channels) for member in members]
        starts = [(windows.start(member // channels) * channels + member % channels).to(int32) for member in members]
        lowest = [
            functools.reduce(lang.minimum, starts[lane : lane + min(run, channels)]) for lane in range(0, lanes, run)
        ]
        lang.store(table, lang.concatenate(lowest) * size)
        relative = lang.concatenate([start - lowest[lane // run] for lane, start in enumerate(starts)])
        for tap in lang.loop((windows.taps + (fetch.taps - 1)) // fetch.taps * fetch.taps):
            offset = lang.minimum(tap, windows.taps - 1) * 4
            weights = select(
                tap < windows.taps, lang.concatenate([lang.load(row + offset, float32) for row in rows]), 0
            )
            place, byte = (
                table + (target.width + tap * tap_size),
                (relative + (tap % fetch.taps * channels).to(int32)) * size,
            )
            lang.store(place + fetch.loads * target.width, weights)
            for load in range(fetch.loads):
                index = byte - load * target.window
                spread = sum(1 << 8 * place for place in range(size))
                others = sum((place if place < size else NOTHING) << 8 * place for place in range(4))
                is_here = (weights != 0) & (index.bitcast(uint32) < target.window)
                lang.store(place + load * target.width, select(is_here, index * spread + others, NOTHING * 0x01010101))


def filter_permuted(step: Pass, fetch: FloatFetch, channels: int, call: Call) -> None:
    job, target = call.job, targets.current()
    vector, window, lanes, size = uint8.vector(target.width), target.window, target.width // 4, step.source.size
    taps = lang.lift(fetch.taps) if fetch.is_all else job.width.taps
    unit_size, tap_size = fetch.unit_size(target.width, taps), (fetch.loads + 1) * target.width
    left, right = (ends[RESULT_COLUMNS] * channels for ends in (call.tile.firsts, call.tile.ends))
    stored = formats.storage(step.source)

    def accumulate(unit: Value, offsets: list[Value], sources: list[Value], first: Value, sums: list[Variable]) -> None:
        """The taps that one fetch serves, from `first` on. An empty list of sums is begun."""
        advanced = [offset + first * (channels * size) for offset in offsets]
        tables = [unit + (target.width + (first + tap) * tap_size) for tap in range(fetch.taps)]
        indices = [[lang.load(table + load * target.width, vector) for load in range(fetch.loads)] for table in tables]
        weights = [lang.load(table + fetch.loads * target.width, float32.vector(lanes)) for table in tables]
        for row, source in enumerate(sources):
            fetched = [
                lang.concatenate(
                    [lang.load(source + offset + load * window, uint8.vector(window)) for offset in advanced]
                )
                for load in range(fetch.loads)
            ]
            for own, weight in zip(indices, weights, strict=True):
                picked = functools.reduce(operator.or_, map(lang.permute, fetched, own, [window] * fetch.loads))
                value = picked.bitcast(stored) if size == 4 else picked.bitcast(uint32).to(stored)
                value = formats.widen(value, step.source, float32)
                if row < len(sums):
                    sums[row].value = lang.fma(value, weight, sums[row].value)
                else:
                    sums.append(Variable(value * weight))

    for top in lang.loop(0, call.rows, GROUP_ROWS):
        sources, results = ([rows[top + row] for row in range(GROUP_ROWS)] for rows in (call.sources, call.targets))
        table = Variable(job.permutes + left // lanes * unit_size)
        for start in overlapping(left, right, lanes):
            unit, sums = table.value, list[Variable]()
            table.value = unit + unit_size
            offsets = [lang.load(unit + 4 * piece, int32).to(int64) for piece in range(target.width // window)]
            accumulate(unit, offsets, sources, lang.lift(0), sums)
            for tap in () if fetch.is_all else lang.loop(fetch.taps, taps, fetch.taps):
                accumulate(unit, offsets, sources, tap, sums)
            for result, total in zip(results, sums, strict=True):
                lang.store(result + start * step.target.size, narrow(total.value, step))
