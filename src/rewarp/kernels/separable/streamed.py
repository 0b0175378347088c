"""Filter across rows of bytes with windows so long that their rows do not stay in cache.

Source rows go by four at a time. Each four is read and interleaved once, and added to the sums of every output whose
window it meets, which wait in the first-level cache.
"""

from __future__ import annotations

from collections.abc import Iterator

from rewarp import lang, targets
from rewarp.kernels.separable.pairs import Pairs, PairSummer
from rewarp.kernels.separable.records import MOST_ROWS, WINDOW_COLUMNS, Call
from rewarp.kernels.separable.sums import Summer
from rewarp.kernels.separable.tables import Windows
from rewarp.lang import Array, Value, Variable, int32, int64, pointer, uint8
from rewarp.model.arithmetic import Pass

GROUP_ROWS = 16
LEAST_TAPS = 40
_AHEAD = range(8, 12)  # the rows to prefetch, counted from the first of the four in hand
_RUN = 1024  # elements of a row at a time
_SUMS_SIZE = 4 * _RUN + 192  # bytes for each output, spread over the cache's sets
WORK_SIZE = MOST_ROWS * (_SUMS_SIZE + 8)


def filter_streamed(step: Pass, call: Call) -> None:
    job, windows, width = call.job, Windows(call.job.height), targets.current().width
    summer, pair_summer, sum_type = Summer(step, windows), PairSummer(step, windows), int32.filling(width)
    ring, mask, end_output = Array(call.tile.ring, pointer), job.tiling.ring_mask, call.first_row + call.rows
    first, end = (ends[WINDOW_COLUMNS] * job.channels for ends in (call.tile.firsts, call.tile.ends))
    bottom = lang.minimum(windows.start(end_output - 1) + windows.taps, job.height.end)
    weights = Array(call.work + MOST_ROWS * _SUMS_SIZE, int64)
    runs = (end - first + (_RUN - 1)) // _RUN
    length = lang.maximum(lang.minimum((end - first + runs - 1) // runs + (width - 1) & -width, end - first), width)

    def sums(output: Value, block: Value) -> Array:
        return Array(call.work + ((output - call.first_row) * _SUMS_SIZE + 4 * block), sum_type)

    def add_rows(top: Value, left: Value, oldest: Value, newest: Value) -> None:
        rows = [ring[lang.minimum(top + row, bottom - 1) & mask] + left for row in (*range(4), *_AHEAD)]
        for output in lang.loop(oldest, newest):
            weights[output - oldest] = lang.load(windows.weights(output) + 2 * (top - windows.start(output)), int64)
        for block in lang.loop(0, length, width):
            offset = lang.minimum(block, length - width)
            for row in rows[4:]:
                lang.prefetch(row + offset)
            loaded = [lang.load(row + offset, uint8.vector(width)) for row in rows[:4]]
            taps = [[Pairs.from_bytes(half) for half in lang.interleave(*loaded[row : row + 2])] for row in (0, 2)]
            cursor = Variable(sums(oldest, block).address)
            for number in lang.loop(newest - oldest):
                totals = Array(cursor.value, sum_type)
                cursor.value += _SUMS_SIZE
                two = [
                    Array(weights.at(number), int32)[pair].repeat(sum_type.lanes).bitcast(lang.int16)
                    for pair in range(2)
                ]
                for place in range(4):
                    upper, lower = (pairs[place // 2][place % 2] for pairs in taps)
                    totals[place] = lang.dot_add(lower, two[1], lang.dot_add(upper, two[0], totals[place]))

    def finish(output: Value, left: Value) -> None:
        target = call.targets[output - call.first_row] + left * step.target.size
        for block in lang.loop(0, length, width):
            totals = [Variable(sums(output, block)[place]) for place in range(4)]
            address = target + lang.minimum(block, length - width) * step.target.size
            for place, vector in enumerate(summer.stored([pair_summer.end(totals[:2]), pair_summer.end(totals[2:])])):
                lang.store(address + place * width, vector)

    def advance(output: Variable, limit: Value, row: Value) -> Iterator[Value]:
        """Step over the outputs before `limit` whose windows start before `row`."""
        with lang.while_(lambda: (output.value < limit) & (windows.start(lang.minimum(output.value, limit - 1)) < row)):
            yield output.value
            output.value += 1

    for start in lang.loop(first, end, length):
        left = lang.maximum(lang.minimum(start, end - length), first)
        oldest, newest = Variable(call.first_row), Variable(call.first_row)
        for top in lang.loop(windows.start(call.first_row), bottom, 4):
            for output in advance(newest, end_output, top + 4):
                for block in lang.loop(0, length, width):
                    for place in range(4):
                        sums(output, block)[place] = pair_summer.half
            add_rows(top, left, oldest.value, newest.value)
            for output in advance(oldest, newest.value, lang.select(top + 4 < bottom, top + 5 - windows.taps, bottom)):
                finish(output, left)
