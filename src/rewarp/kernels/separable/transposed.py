"""Filter along rows with the rows in the lanes. This suits any ratio, type and channel count.

rows                  columns                  sums                  rows
a0 a1 a2 ...   ->   a0 b0 c0 d0      ->     A0 B0 C0 D0     ->     A0 A1 ...
b0 b1 b2 ...        a1 b1 c1 d1             A1 B1 C1 D1            B0 B1 ...
"""

from __future__ import annotations

from collections.abc import Iterator

from rewarp import lang, targets
from rewarp.kernels.separable.records import RESULT_COLUMNS, WINDOW_COLUMNS, Call, overlapping
from rewarp.kernels.separable.sums import Summer, widen_bytes, working_element
from rewarp.kernels.separable.tables import Windows
from rewarp.lang import SEGMENT, Array, Type, Value, uint8
from rewarp.model import formats
from rewarp.model.arithmetic import Pass, narrow


def column_vectors(step: Pass, channels: int) -> int:
    """How many vectors of rows go together. A lone float sum would wait for itself and not repay finding its window."""
    return 2 if channels == 1 and step.weights.type.is_float else 1


def group_rows(step: Pass, channels: int) -> int:
    return targets.current().width // step.weights.type.size * column_vectors(step, channels)


def block_length(step: Pass, size: int) -> int:
    """Elements of `size` bytes that are transposed at once."""
    return SEGMENT // (step.weights.type.size if step.weights.type.is_float else size)


def filter_transposed(step: Pass, channels: int, call: Call) -> None:
    """`channels` is 0 for any number. `call.work` has room for the vectors of a chunk's sums, then of its columns."""
    windows, vector = Windows(call.job.width), step.weights.type.filling(targets.current().width)
    summer, depth = Summer(step._replace(source=working_element(step)), windows), column_vectors(step, channels)
    count, chunk = lang.lift(channels) if channels else call.job.channels, call.job.tiling.chunk
    left, right = call.tile.firsts[RESULT_COLUMNS], call.tile.ends[RESULT_COLUMNS]
    column_size = depth * vector.size
    pixel_size = count * column_size
    sums, columns = call.work, call.work + chunk * pixel_size
    least = (block_length(step, step.target.size) + count - 1) // count

    def parts(pointers: Array, group: Value, memory: Value, first: Value) -> Iterator[tuple[Rows, Columns]]:
        for part in lang.loop(depth):
            origin = memory + (part * vector.size - first * pixel_size)
            yield _rows(pointers, group + part * vector.lanes, vector), Columns(origin, column_size, vector)

    for group in lang.loop(0, call.rows, group_rows(step, channels)):
        for start in lang.loop(left, right, chunk):
            end = lang.minimum(start + chunk, right)
            # A last chunk that is shorter than a block reaches back into the one before.
            first = lang.clamp(end - least, left, start)
            lowest = windows.start(first)
            highest = lang.minimum(windows.start(end - 1) + windows.taps, call.tile.ends[WINDOW_COLUMNS])
            for rows, part in parts(call.sources, group, columns, lowest):
                _to_columns(step, rows, part, lowest * count, highest * count)
            origin = columns - lowest * pixel_size
            for output in lang.loop(first, end):
                # Fixed point may read columns that were never written: they weigh nothing, and cannot be NaN.
                pixels = (
                    origin + (windows.start(output) + (windows.skip(output) if vector.is_float else 0)) * pixel_size
                )
                total = summer.window(output, lambda tap: pixels + tap * pixel_size, whole=not vector.is_float)  # noqa: B023
                for channel in [lang.lift(0)] if channels else lang.loop(count):
                    places = [channel * column_size + place * vector.size for place in range((channels or 1) * depth)]
                    for place, result in zip(places, total(places), strict=True):
                        lang.store(sums + (output - first) * pixel_size + place, result)
            for rows, part in parts(call.targets, group, sums, first):
                _to_rows(step, part, rows, first * count, end * count)


Rows = list[list[Value]]
"""For each row of a segment, the addresses of the pointers to that row of every segment."""


class Columns:
    def __init__(self, origin: Value, stride: int, vector: Type) -> None:
        self.origin, self.stride, self.vector = origin, stride, vector

    def at(self, element: Value, later: int) -> Value:
        return self.origin + element * self.stride + later * self.stride


def _rows(pointers: Array, first: Value, vector: Type) -> Rows:
    depth, start = SEGMENT // vector.scalar.size, Array(pointers.at(first), lang.pointer)
    return [[start.at(segment + row) for segment in range(0, vector.lanes, depth)] for row in range(depth)]


def _to_columns(step: Pass, rows: Rows, columns: Columns, first: Value, end: Value) -> None:
    length = block_length(step, step.source.size)
    piece = formats.storage(step.source).vector(length)
    for element in lang.loop(first, end, length):
        addresses = [[lang.load(row, lang.pointer) + element * step.source.size for row in same] for same in rows]
        vectors = [lang.concatenate([lang.load(address, piece) for address in same]) for same in addresses]
        if step.weights.type.is_float:
            vectors = [formats.widen(vector, step.source, step.weights.type) for vector in vectors]
        vectors = lang.transpose(vectors, len(rows))
        if vectors[0].type.scalar == uint8:
            vectors = [half for vector in vectors for half in widen_bytes(vector)]
        for later, vector in enumerate(vectors):
            lang.store(columns.at(element, later), vector)


def _to_rows(step: Pass, sums: Columns, rows: Rows, first: Value, end: Value) -> None:
    length = block_length(step, step.target.size)
    for element in overlapping(first, end, length):
        vectors = [lang.load(sums.at(element, later), sums.vector) for later in range(length)]
        if length > len(rows):
            vectors = [
                lang.narrow(first, second, uint8) for first, second in zip(vectors[::2], vectors[1::2], strict=True)
            ]
        for same, vector in zip(rows, lang.transpose(vectors, length), strict=True):
            stored = narrow(vector, step) if step.weights.type.is_float else vector
            for row, piece in zip(same, lang.split(stored, len(same)), strict=True):
                lang.store(lang.load(row, lang.pointer) + element * step.target.size, piece)
