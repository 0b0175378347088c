"""Filter along rows with the rows in the lanes. This suits any ratio, type and channel count.

rows                  columns                  sums                  rows
a0 a1 a2 ...   ->   a0 b0 c0 d0      ->     A0 B0 C0 D0     ->     A0 A1 ...
b0 b1 b2 ...        a1 b1 c1 d1             A1 B1 C1 D1            B0 B1 ...
"""

from __future__ import annotations

from collections.abc import Iterator

from rewarp import lang, targets
from rewarp.kernels.separable.pairs import Pairs, PairSummer
from rewarp.kernels.separable.records import RESULT_COLUMNS, WINDOW_COLUMNS, Call, overlapping
from rewarp.kernels.separable.sums import Summer, working_element
from rewarp.kernels.separable.tables import Windows
from rewarp.lang import SEGMENT, Array, Type, Value, int16, pointer, uint8
from rewarp.model import formats
from rewarp.model.arithmetic import BYTE, Pass, narrow

Rows = list[list[Value]]
"""For each row of a segment, the addresses of the pointers to that row of every segment."""


def column_vectors(step: Pass, channels: int) -> int:
    """How many vectors of rows go together. A lone float sum would wait for itself and not repay finding its window."""
    return 2 if channels == 1 and step.weights.type.is_float else 1


def column_size(step: Pass, channels: int) -> int:
    """Bytes of work area for each element of a row."""
    return column_vectors(step, channels) * targets.current().width * (1 + step.weights.limbs) // 2


def group_rows(step: Pass, channels: int) -> int:
    return targets.current().width // step.weights.type.size * column_vectors(step, channels)


def block_length(step: Pass, size: int) -> int:
    """Elements of `size` bytes that are transposed at once."""
    return SEGMENT // (step.weights.type.size if step.weights.type.is_float else size)


def filter_transposed(step: Pass, channels: int, call: Call) -> None:
    """`channels` is 0 for any number. `call.work` has room for the vectors of a chunk's sums, then of its columns."""
    is_paired = step.source == BYTE and not step.weights.type.is_float and channels > 0
    work = (_PairedColumns if is_paired else _Columns)(step, channels, call)
    windows, chunk, rows = work.windows, call.job.tiling.chunk, group_rows(step, channels)
    left, right = call.tile.firsts[RESULT_COLUMNS], call.tile.ends[RESULT_COLUMNS]
    least = (block_length(step, step.target.size) + work.count - 1) // work.count
    for group in lang.loop(0, call.rows, rows):
        sources, results = (Array(pointers.at(group), pointer) for pointers in (call.sources, call.targets))
        for start in lang.loop(left, right, chunk):
            end = lang.minimum(start + chunk, right)
            # A last chunk that is shorter than a block reaches back into the one before.
            first = lang.clamp(end - least, left, start)
            lowest = windows.start(first)
            highest = lang.minimum(windows.start(end - 1) + windows.taps, call.tile.ends[WINDOW_COLUMNS])
            work.load(sources, lowest, highest)
            for output in lang.loop(first, end):
                work.sum(output, lowest, work.sums + (output - first) * work.pixel_size)
            work.store(results, first, end)


class _Columns:
    """The work area. Each element of a row becomes a column of one or two vectors."""

    def __init__(self, step: Pass, channels: int, call: Call) -> None:
        self.step, self.channels, self.windows = step, channels, Windows(call.job.width)
        self.vector, self.depth = step.weights.type.filling(targets.current().width), column_vectors(step, channels)
        self.count: Value = lang.lift(channels) if channels else call.job.channels
        self.size = self.depth * self.vector.size
        self.pixel_size = self.count * self.size
        self.sums, self.columns = call.work, call.work + call.job.tiling.chunk * self.pixel_size
        self.summer = Summer(step._replace(source=working_element(step)), self.windows)

    def _parts(self, pointers: Array, memory: Value, first: Value) -> Iterator[tuple[Rows, Value]]:
        """For each vector of a column: its rows, and where it would be for element 0."""
        for part in lang.loop(self.depth):
            rows = _rows(Array(pointers.at(part * self.vector.lanes), pointer), self.vector)
            yield rows, memory + (part * self.vector.size - first * self.pixel_size)

    def load(self, sources: Array, first: Value, end: Value) -> None:
        step, length = self.step, block_length(self.step, self.step.source.size)
        for rows, origin in self._parts(sources, self.columns, first):
            for element in lang.loop(first * self.count, end * self.count, length):
                vectors = _load_rows(rows, element * step.source.size, formats.storage(step.source).vector(length))
                if self.vector.is_float:
                    vectors = [formats.widen(vector, step.source, self.vector) for vector in vectors]
                vectors = lang.transpose(vectors, len(rows))
                if vectors[0].type.scalar == uint8:
                    vectors = [half for vector in vectors for half in Pairs.from_bytes(vector)[:2]]
                for later, vector in enumerate(vectors):
                    lang.store(origin + element * self.size + later * self.size, vector)

    def sum(self, output: Value, lowest: Value, target: Value) -> None:
        # Fixed point may read columns that were never written: they weigh nothing, and cannot be NaN.
        windows, whole = self.windows, not self.vector.is_float
        pixels = (
            self.columns + (windows.start(output) + (0 if whole else windows.skip(output)) - lowest) * self.pixel_size
        )
        total = self.summer.window(output, lambda tap: pixels + tap * self.pixel_size, whole=whole)
        for channel in [lang.lift(0)] if self.channels else lang.loop(self.count):
            places = [
                channel * self.size + part * self.vector.size for part in range((self.channels or 1) * self.depth)
            ]
            for place, result in zip(places, total(places), strict=True):
                lang.store(target + place, result)

    def store(self, results: Array, first: Value, end: Value) -> None:
        step, length = self.step, block_length(self.step, self.step.target.size)
        for rows, origin in self._parts(results, self.sums, first):
            for element in overlapping(first * self.count, end * self.count, length):
                vectors = [
                    lang.load(origin + element * self.size + later * self.size, self.vector) for later in range(length)
                ]
                if length > len(rows):
                    vectors = [
                        lang.narrow(even, odd, uint8) for even, odd in zip(vectors[::2], vectors[1::2], strict=True)
                    ]
                for same, vector in zip(rows, lang.transpose(vectors, length), strict=True):
                    stored = narrow(vector, step) if self.vector.is_float else vector
                    for row, piece in zip(same, lang.split(stored, len(same)), strict=True):
                        lang.store(lang.load(row, pointer) + element * step.target.size, piece)


class _PairedColumns(_Columns):
    """For bytes, each channel of every two pixels becomes a `Pairs`, so that no window need interleave them again."""

    def __init__(self, step: Pass, channels: int, call: Call) -> None:
        super().__init__(step, channels, call)
        self._summer, self._parts_kept = PairSummer(step, self.windows), 1 + step.weights.limbs
        self._pair_size = channels * self._parts_kept * self.vector.size

    def load(self, sources: Array, first: Value, end: Value) -> None:
        channels, size, rows = self.channels, self.vector.size, _rows(sources, self.vector)
        pairs = SEGMENT // (2 * channels)
        order = [
            (2 * pair + side) * channels + channel
            for pair in range(pairs)
            for channel in range(channels)
            for side in (0, 1)
        ]
        picks = [segment + pick for segment in range(0, size, SEGMENT) for pick in (order * 2)[:SEGMENT]]
        for pair in lang.loop(0, end - first + 1 >> 1, pairs):
            vectors = _load_rows(rows, (first + 2 * pair) * channels, uint8.vector(SEGMENT))
            words = [lang.opaque(lang.shuffle(vector, picks)).bitcast(int16) for vector in vectors]
            columns = lang.transpose(words, len(rows))[: pairs * channels]
            parts = [part for packed in columns for part in Pairs.from_bytes(packed.bitcast(uint8))[: self._parts_kept]]
            for place, part in enumerate(parts):
                lang.store(self.columns + pair * self._pair_size + place * size, part)

    def sum(self, output: Value, lowest: Value, target: Value) -> None:
        start, kept, summer = self.windows.start(output) - lowest, self._parts_kept, self._summer
        lead, pixels = start & 1, self.columns + (start >> 1) * self._pair_size

        def taps(address: Value) -> list[Pairs]:
            parts = [
                lang.load(address + place * self.vector.size, self.vector) for place in range(self.channels * kept)
            ]
            return [
                Pairs(parts[at], parts[at + 1], parts[at + kept - 1].bitcast(uint8))
                for at in range(0, len(parts), kept)
            ]

        weights = summer.weights(output, -lead)
        sums = [summer.begin(pairs, weights) for pairs in taps(pixels)]
        for tap in lang.loop(2, self.windows.taps + lead, 2):
            weights = summer.weights(output, tap - lead)
            for partial, pairs in zip(sums, taps(pixels + tap * (self._pair_size // 2)), strict=True):
                summer.add(partial, pairs, weights)
        for channel, partial in enumerate(sums):
            lang.store(target + channel * self.vector.size, summer.end(partial))


def _rows(pointers: Array, vector: Type) -> Rows:
    depth = SEGMENT // vector.scalar.size
    return [[pointers.at(segment + row) for segment in range(0, vector.lanes, depth)] for row in range(depth)]


def _load_rows(rows: Rows, offset: Value, piece: Type) -> list[Value]:
    return [lang.concatenate([lang.load(lang.load(row, pointer) + offset, piece) for row in same]) for same in rows]
