"""Filter along rows of bytes with the outputs in the lanes and four taps in each, for targets with such a dot product.

A unit is one vector of int32 sums. Its table is

    the byte indices of each output's first four taps | for each four taps: their weights' int8 limbs, lowest first

Weights are stored negated, since two signed limbs reach -32896 but only 32639. The largest weight is a positive one.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from rewarp import lang, targets
from rewarp.kernels.separable.records import RESULT_COLUMNS, Call, Resize, overlapping
from rewarp.kernels.separable.tables import Windows
from rewarp.lang import Fields, Value, Variable, int8, int16, int32, int64, uint8
from rewarp.model.arithmetic import Pass

GROUP_ROWS = 4
MOST_UNROLLED = 3


class QuadFetch(NamedTuple):
    vectors: int  # consecutive ones, that taps are looked up in
    quads: int  # that they serve


def choose_fetch(width: int, channels: int, step: float) -> QuadFetch | None:
    """The cheapest fetch for outputs at most `step` pixels apart, if any reaches."""
    further_pixels = (width // 4 + channels - math.gcd(width // 4, channels) - 1) // channels
    for fetch in (QuadFetch(1, 1), QuadFetch(2, 2), QuadFetch(2, 1)):
        if (math.ceil(further_pixels * step) + 4 * fetch.quads) * channels <= fetch.vectors * width:
            return fetch
    return None


def pack_units(limbs: int, channels: int, record: Value) -> None:
    job, width = Fields(record, Resize), targets.current().width
    windows, lanes, elements = Windows(job.width), width // 4, job.width.outputs * channels
    table = Variable(job.permutes)
    for first in overlapping(lang.lift(0), elements, lanes):
        # Elements past the end of a short row repeat its last.
        members = lang.minimum(first.to(int32) + lang.lane_numbers(lanes), (elements - 1).to(int32))
        pixels = members // channels
        outputs = [pixel.to(int64) for pixel in lang.split(pixels, lanes)]
        starts = lang.concatenate([windows.start(output).to(int32) for output in outputs])
        offsets = (starts - starts[0] - pixels) * channels + members
        lang.store(table.value, offsets * 0x01010101 + channels * 0x03020100)
        table.value += width
        for tap in lang.loop(0, windows.taps, 4):
            rest = lang.concatenate([lang.load(windows.weights(output) + 2 * tap, int64) for output in outputs])
            whole = rest.bitcast(int16).to(int32)
            if limbs == 2:
                top = lang.concatenate([lang.load(windows.top_limbs(output) + tap, int32) for output in outputs])
                whole += top.bitcast(int8).to(int32) << 16
            for limb in range(limbs + 1):
                lang.store(table.value, ((0x8080 - whole ^ 0x8080) >> 8 * limb).to(int8))
                table.value += width


def filter_permuted(step: Pass, fetch: QuadFetch, channels: int, known_quads: int, call: Call) -> None:
    """`known_quads` is how many fours of taps there are, or 0 for more than `MOST_UNROLLED`."""
    job, width, limbs = call.job, targets.current().width, step.weights.limbs + 1
    windows, lanes, sum_type = Windows(job.width), width // 4, int32.filling(width)
    quads = lang.lift(known_quads) if known_quads else windows.taps + 3 >> 2
    unit_size = (1 + quads * limbs) * width
    left, right = (ends[RESULT_COLUMNS] * channels for ends in (call.tile.firsts, call.tile.ends))
    shift = ((lang.lift(step.weights.bits) if limbs == 3 else windows.bits) + step.shift).to(int32).repeat(lanes)
    zero, ahead = lang.lift(0, sum_type), call.tile.ahead
    half = zero if step.rounding == "down" else 1 << shift - 1

    def weights(unit: Value, quad: Value) -> list[Value]:
        return [lang.load(unit + (1 + quad * limbs + limb) * width, int8.vector(width)) for limb in range(limbs)]

    def taps(source: Value, index: Value, first: Value, count: int) -> list[Value]:
        """Up to `fetch.quads` fours, from the `first` on."""
        fetched = lang.load(source + first * (4 * channels), uint8.vector(fetch.vectors * width))
        return [lang.look_up(fetched, index + later * 4 * channels) for later in range(count)]

    def sum_few(unit: Value, index: Value, sources: list[Value]) -> list[Value]:
        """Limb after limb in one sum, which saves adding theirs up."""
        limb_rows, sums = [weights(unit, lang.lift(quad)) for quad in range(known_quads)], []
        for source in sources:
            found = [
                four
                for first in range(0, known_quads, fetch.quads)
                for four in taps(source, index, lang.lift(first), min(fetch.quads, known_quads - first))
            ]
            total = zero
            for limb in reversed(range(limbs)):
                total <<= 8
                for four, row in zip(found, limb_rows, strict=True):
                    total = lang.dot_quads(four, row[limb], total)
            sums.append(total)
        return sums

    def sum_many(unit: Value, index: Value, sources: list[Value]) -> list[Value]:
        sums = [[Variable(zero) for _ in range(limbs)] for _ in sources]

        def accumulate(first: Value, count: int) -> None:
            limb_rows = [weights(unit, first + later) for later in range(count)]
            for source, totals in zip(sources, sums, strict=True):
                for four, row in zip(taps(source, index, first, count), limb_rows, strict=True):
                    for total, limb in zip(totals, row, strict=True):
                        total.value = lang.dot_quads(four, limb, total.value)

        for quad in lang.loop(0, quads - (fetch.quads - 1), fetch.quads):
            accumulate(quad, fetch.quads)
        if fetch.quads == 2:
            with lang.when(quads & 1 != 0):
                accumulate(quads - 1, 1)
        return [sum((total.value << 8 * limb for limb, total in enumerate(totals)), zero) for totals in sums]

    sum_rows = sum_few if known_quads else sum_many
    for top in lang.loop(0, call.rows, GROUP_ROWS):
        sources, results = ([rows[top + row] for row in range(GROUP_ROWS)] for rows in (call.sources, call.targets))
        table = Variable(job.permutes + left // lanes * unit_size)
        for start in overlapping(left, right, lanes):
            offset, index = windows.start(start // channels) * channels, lang.load(table.value, uint8.vector(width))
            for source in sources:
                for line in range(0, fetch.vectors * width, width):
                    lang.prefetch(source + (offset + ahead) + line)
            sums = sum_rows(table.value, index, [source + offset for source in sources])
            for result, piece in zip(results, _narrowed([half - total >> shift for total in sums], step), strict=True):
                lang.store(result + start * step.target.size, piece)
            table.value += unit_size


def _narrowed(rows: list[Value], step: Pass) -> list[Value]:
    """Each row's int32 lanes in the target's type. Rows are narrowed together, and then taken apart."""
    lanes = rows[0].lanes
    for type in (int16, uint8)[: 3 - step.target.size]:
        rows = [lang.narrow(first, second, type) for first, second in zip(rows[::2], rows[1::2], strict=True)]
    count = rows[0].lanes // lanes
    picks = [(lane // 4 * count + row) * 4 + lane % 4 for row in range(count) for lane in range(lanes)]
    return [piece for joined in rows for piece in lang.split(lang.opaque(lang.shuffle(joined, picks)), count)]
