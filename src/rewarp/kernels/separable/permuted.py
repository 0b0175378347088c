"""Filter along rows of bytes with the outputs in the lanes: a run-time permute fetches a pair of taps for each.

A row is a flat run of elements, so the channel count is mostly table content. A unit is one vector of int16 outputs,
summed as two blocks of int32 lanes. Its table is

    source offsets | each block's byte indices | for each pair of taps: each block's weights, then any top limbs

and further pairs reuse the indices at a later offset.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from rewarp import lang, targets
from rewarp.kernels.separable.pairs import Pairs, PairSummer
from rewarp.kernels.separable.records import RESULT_COLUMNS, Call, Resize, overlapping
from rewarp.kernels.separable.tables import COARSE_BITS, Windows
from rewarp.lang import NOTHING, SEGMENT, Array, Fields, Value, Variable, int8, int16, int32, int64, uint8
from rewarp.model.arithmetic import Pass


class Fetch(NamedTuple):
    """How a block's vector of source bytes is put together."""

    piece: int  # bytes from each offset; one that is shorter than a segment holds a single pixel's taps
    is_shared: bool  # whether both blocks of a unit use the same vector
    pairs: int  # of taps, that one such vector serves


def span(channels: int, step: float, lanes: int, taps: int) -> int:
    """How many source elements hold `taps` taps of `lanes` consecutive outputs, at most `step` pixels apart."""
    widest = channels - 1
    for first in range(0, channels, math.gcd(lanes, channels)):
        # The furthest is the last element, or the last channel of the pixel before it.
        pixel, channel = divmod(first + lanes - 1, channels)
        before = math.ceil((pixel - 1) * step) * channels + channels - 1 if pixel else 0
        widest = max(widest, max(math.ceil(pixel * step) * channels + channel, before) - (first if step > 1 else 0))
    return widest + (taps - 1) * channels + 1


def choose_fetch(window: int, channels: int, step: float, pairs: int) -> Fetch:
    """The cheapest fetch for outputs at most `step` pixels apart, serving up to `pairs`, 1 or 2."""
    for served in (2, 1) if pairs > 1 else (1,):
        for piece, is_shared in ((window, True), (window, False), (SEGMENT, True), (SEGMENT, False)):
            if span(channels, step, piece // (2 if is_shared else 4), 2 * served) <= piece:
                return Fetch(piece, is_shared, served)
    return Fetch(4, False, pairs) if channels == 1 else Fetch(8, False, min(pairs, 4 // channels))


class Layout:
    def __init__(self, width: int, fetch: Fetch, limbs: int) -> None:
        self.fetch, self.limbs, self.width = fetch, limbs, width
        self.length = self.width // 2  # elements in a unit
        self.pieces = self.width // fetch.piece
        self.loads = 1 if fetch.is_shared else 2
        self.indices = -(-self.loads * self.pieces * 4 // width) * width  # which keeps what follows aligned
        self.weights = self.indices + 2 * self.width
        self.pair_size = (1 + limbs) * self.width

    def element(self, block: int, lane: int) -> int:
        """Which of a unit's elements a lane holds. Where it can, the order is the one that `narrow` undoes."""
        if self.fetch.piece > SEGMENT and not self.fetch.is_shared:
            return block * self.length // 2 + lane
        return lane // 4 * 8 + block * 4 + lane % 4


def pack_units(fetch: Fetch, limbs: int, channels: int, record: Value) -> None:
    job, layout = Fields(record, Resize), Layout(targets.current().width, fetch, limbs)
    windows, length, lanes = Windows(job.width), layout.length, layout.width // 4
    pairs = windows.taps + 1 >> 1
    unit_size, elements = layout.weights + pairs * layout.pair_size, job.width.outputs * channels
    slots = sorted((layout.element(block, lane), block, lane) for block in range(2) for lane in range(lanes))
    # How many consecutive elements are fetched together.
    run = max(fetch.piece, SEGMENT) // (2 if fetch.is_shared else 4)
    places = lang.Array(lang.allocate(length * 4), int32)
    lang.store(places.address, lang.constant(int32, *(block * lanes + lane for _, block, lane in slots)))
    for unit in lang.loop((elements + (length - 1)) // length):
        table, first = job.permutes + unit * unit_size, lang.maximum(lang.minimum(unit * length, elements - length), 0)
        for start in lang.loop(0, length, run):
            # Elements past the end of a short row repeat its last.
            members = [lang.minimum(first + start + member, elements - 1) for member in range(min(run, channels))]
            lowest = functools.reduce(lang.minimum, [_offset(windows, member, channels) for member in members])
            for member in lang.loop(run):
                element, place = lang.minimum(first + start + member, elements - 1), places[start + member].to(int64)
                offset, pixel = _offset(windows, element, channels), element // channels
                if fetch.piece < SEGMENT:
                    piece = pixel - members[0] // channels
                    base, index = windows.start(pixel) * channels, piece * fetch.piece + element % channels
                    # The segment's last piece starts out as a copy, in case no pixel claims it.
                    first_piece = place // 4 * (SEGMENT // fetch.piece)
                    for spare in lang.loop(piece, SEGMENT // fetch.piece):
                        lang.store(table + (first_piece + spare) * 4, base.to(int32))
                else:
                    index = offset - lowest
                    number = place % (lanes * layout.loads) // (fetch.piece // 4)
                    lang.store(table + number * 4, lowest.to(int32))
                both = index * 0x10001 + (channels << 16 | NOTHING << 8 | NOTHING << 24)
                lang.store(table + layout.indices + place * 4, both.to(int32))
                for pair in lang.loop(pairs):
                    weights = table + (layout.weights + pair * layout.pair_size)
                    lang.store(weights + place * 4, lang.load(windows.weights(pixel) + pair * 4, int32))
                    if limbs == 2:
                        narrowed = (place % lanes // 4 * 2 + place // lanes) * 4 + place % 4
                        top = lang.load(windows.top_limbs(pixel) + pair * 2, int16)
                        lang.store(weights + (2 * layout.width + narrowed * 2), top)


def _offset(windows: Windows, element: Value, channels: int) -> Value:
    return windows.start(element // channels) * channels + element % channels


def group_rows(step: Pass) -> int:
    """As many rows as leave the sums in registers."""
    return 2 if step.weights.limbs == 2 and targets.current().registers < 32 else 4


def filter_permuted(step: Pass, fetch: Fetch, channels: int, known_pairs: int, call: Call) -> None:
    """`known_pairs` is how many pairs of taps there are, or 0 for more than two."""
    job, layout, group = call.job, Layout(targets.current().width, fetch, step.weights.limbs), group_rows(step)
    windows, width, window = Windows(job.width), layout.width, max(fetch.piece, SEGMENT)
    summer, pairs = PairSummer(step, windows), lang.lift(known_pairs) if known_pairs else windows.taps + 1 >> 1
    unit_size, ahead = layout.weights + pairs * layout.pair_size, call.tile.ahead
    left, right = (ends[RESULT_COLUMNS] * channels for ends in (call.tile.firsts, call.tile.ends))

    def read_unit(unit: Value) -> tuple[list[list[Value]], list[Value]]:
        """The offsets of each load's pieces, and each block's indices."""
        offsets = [Array(unit, int32)[piece].to(int64) for piece in range(layout.loads * layout.pieces)]
        indices = [lang.load(unit + layout.indices + block * width, uint8.vector(width)) for block in range(2)]
        return [offsets[: layout.pieces], offsets[layout.pieces :]][: layout.loads], indices

    def sum_coarsely(unit: Value, sources: list[Value]) -> list[Value]:
        """One pair of weights that fit bytes, whose sums are exact in int16."""
        places, indices = read_unit(unit)
        words = [
            lang.load(unit + layout.weights + block * width, int16.filling(width)) >> coarse_shift for block in range(2)
        ]
        pairs = [block.bitcast(int16) & 0xFF for block in indices]
        weights, index = lang.narrow(words[0], words[1], int8), lang.narrow(pairs[0], pairs[1], uint8)
        sums = []
        for source in sources:
            fetched = [_assemble(source, pieces, fetch.piece) for pieces in places]
            lang.prefetch(source + places[0][0] + ahead)
            if fetch.is_shared:
                taps = lang.permute(fetched[0], index, window)
            else:
                taps = Pairs.from_words(
                    *(lang.permute(*two, window).bitcast(int16) for two in zip(fetched, indices, strict=True))
                ).packed
            sums.append(lang.dot_bytes(taps, weights) << -step.shift - COARSE_BITS)
        return sums

    def sum_unit(unit: Value, sources: list[Value]) -> list[Value]:
        places, indices = read_unit(unit)
        sums: list[list[Variable]] = []
        for source in sources:
            for pieces in places:
                lang.prefetch(source + pieces[0] + ahead)

        def accumulate(pair: Value, count: int) -> None:
            """`count` pairs from `pair` on, from one fetch."""
            advanced = [[place + pair * (2 * channels) for place in pieces] for pieces in places]
            for row, source in enumerate(sources):
                fetched = [_assemble(source, pieces, fetch.piece) for pieces in advanced]
                for later in range(count):
                    table = unit + layout.weights + (pair + later) * layout.pair_size
                    weights = Pairs(
                        *(
                            lang.load(table + part * width, type.filling(width))
                            for part, type in enumerate((int16, int16, int8))
                        )
                    )
                    halves = [
                        lang.permute(fetched[-block], indices[block] + later * 2 * channels, window)
                        for block in range(2)
                    ]
                    taps = Pairs.from_words(*(half.bitcast(int16) for half in halves))
                    if row < len(sums):
                        summer.add(sums[row], taps, weights)
                    else:
                        sums.append(summer.begin(taps, weights))

        if known_pairs:
            for first in range(0, known_pairs, fetch.pairs):
                accumulate(lang.lift(first), min(fetch.pairs, known_pairs - first))
        else:
            accumulate(lang.lift(0), fetch.pairs)
            for pair in lang.loop(fetch.pairs, pairs - (fetch.pairs - 1), fetch.pairs):
                accumulate(pair, fetch.pairs)
            if fetch.pairs == 2:
                with lang.when(pairs & 1 != 0):
                    accumulate(pairs - 1, 1)
        return list(map(summer.end, sums))

    def filter_rows(sum_rows: Callable[[Value, list[Value]], list[Value]]) -> None:
        for top in lang.loop(0, call.rows, group):
            sources, results = ([rows[top + row] for row in range(group)] for rows in (call.sources, call.targets))
            table = Variable(job.permutes + left // layout.length * unit_size)
            for start in overlapping(left, right, layout.length):
                for result, words in zip(results, sum_rows(table.value, sources), strict=True):
                    lang.store(result + start * step.target.size, _in_order(words, layout, step))
                table.value += unit_size

    if known_pairs == 1 and step.shift <= -COARSE_BITS:
        coarse_shift = (windows.bits - COARSE_BITS).to(int16).repeat(layout.length)
        with lang.when(windows.is_coarse):
            filter_rows(sum_coarsely)
        with lang.otherwise():
            filter_rows(sum_unit)
    else:
        filter_rows(sum_unit)


def _assemble(source: Value, offsets: list[Value], piece: int) -> Value:
    type = lang.Type("uint", piece * 8) if piece < SEGMENT else uint8.vector(piece)
    return lang.concatenate([lang.load(source + offset, type) for offset in offsets]).bitcast(uint8)


def _in_order(words: Value, layout: Layout, step: Pass) -> Value:
    """A unit's results, as `narrow` leaves them, in the row's order and type."""
    place = {layout.element(lane // 4 % 2, lane // 8 * 4 + lane % 4): lane for lane in range(layout.length)}
    picks = [place[element] for element in range(layout.length)]
    if step.target.size == 2:
        return lang.shuffle(words, picks)
    return lang.shuffle(lang.narrow(words, words, uint8), [pick // 8 * 16 + pick % 8 for pick in picks])
