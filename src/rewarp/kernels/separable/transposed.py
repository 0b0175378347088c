"""Filter along rows with the rows in the lanes. This suits any ratio, type and channel count.

rows                  columns                  sums                  rows
a0 a1 a2 ...   ->   a0 b0 c0 d0      ->     A0 B0 C0 D0     ->     A0 A1 ...
b0 b1 b2 ...        a1 b1 c1 d1             A1 B1 C1 D1            B0 B1 ...
"""

from __future__ import annotations

from rewarp import lang, targets
from rewarp.kernels.separable.records import RESULT_COLUMNS, WINDOW_COLUMNS, Call, overlapping
from rewarp.kernels.separable.sums import Summer, widen_bytes, working_element
from rewarp.kernels.separable.tables import Windows
from rewarp.lang import SEGMENT, Array, Type, Value, uint8
from rewarp.model import formats
from rewarp.model.arithmetic import Pass, narrow


def group_rows(step: Pass) -> int:
    return targets.current().width // step.weights.type.size


def block_length(step: Pass, size: int) -> int:
    """Elements of `size` bytes that are transposed at once."""
    return SEGMENT // (step.weights.type.size if step.weights.type.is_float else size)


def filter_transposed(step: Pass, channels: int, call: Call) -> None:
    """`channels` is 0 for any number. `call.work` has room for the vectors of a chunk's sums, then of its columns."""
    windows, vector = Windows(call.job.width), step.weights.type.filling(targets.current().width)
    summer = Summer(step._replace(source=working_element(step)), windows)
    count, chunk = lang.lift(channels) if channels else call.job.channels, call.job.chunk
    left, right = call.tile.firsts[RESULT_COLUMNS], call.tile.ends[RESULT_COLUMNS]
    sums, columns = Array(call.work, vector), call.work + chunk * count * vector.size
    least = (block_length(step, step.target.size) + count - 1) // count
    for group in lang.loop(0, call.rows, vector.lanes):
        for start in lang.loop(left, right, chunk):
            end = lang.minimum(start + chunk, right)
            # A last chunk that is shorter than a block reaches back into the one before.
            first = lang.clamp(end - least, left, start)
            lowest = windows.start(first)
            highest = lang.minimum(windows.start(end - 1) + windows.taps, call.tile.ends[WINDOW_COLUMNS])
            _to_columns(
                step, _rows(call.sources, group, vector), lowest * count, highest * count, Array(columns, vector)
            )
            for output in lang.loop(first, end):
                # Fixed point may read columns that were never written: they weigh nothing, and cannot be NaN.
                tap = windows.start(output) + (windows.skip(output) if vector.is_float else 0) - lowest
                pixels, pitch = columns + tap * count * vector.size, count * vector.size
                total = summer.window(output, lambda tap: pixels + tap * pitch, whole=not vector.is_float)  # noqa: B023
                for channel in [lang.lift(0)] if channels else lang.loop(count):
                    for place, result in enumerate(total(channel * vector.size, channels or 1)):
                        sums[(output - first) * count + channel + place] = result
            _to_rows(step, sums, _rows(call.targets, group, vector), first * count, end * count)


def _rows(pointers: Array, group: Value, vector: Type) -> list[list[Value]]:
    """For each row of a segment, the addresses of the pointers to that row of every segment."""
    depth = SEGMENT // vector.scalar.size
    return [[pointers.at(group + segment + row) for segment in range(0, vector.lanes, depth)] for row in range(depth)]


def _to_columns(step: Pass, rows: list[list[Value]], first: Value, end: Value, columns: Array) -> None:
    length = block_length(step, step.source.size)
    piece = formats.storage(step.source).vector(length)
    for element in lang.loop(first, end, length):
        offset = element * step.source.size
        vectors = [
            lang.concatenate([lang.load(lang.load(row, lang.pointer) + offset, piece) for row in same]) for same in rows
        ]
        if step.weights.type.is_float:
            vectors = [formats.widen(vector, step.source, step.weights.type) for vector in vectors]
        vectors = lang.transpose(vectors, len(rows))
        if vectors[0].type.scalar == uint8:
            vectors = [half for vector in vectors for half in widen_bytes(vector)]
        for place, vector in enumerate(vectors):
            columns[element - first + place] = vector


def _to_rows(step: Pass, sums: Array, rows: list[list[Value]], first: Value, end: Value) -> None:
    length = block_length(step, step.target.size)
    for element in overlapping(first, end, length):
        vectors = [sums[element - first + place] for place in range(length)]
        if length > len(rows):
            vectors = [lang.narrow(*two, uint8) for two in zip(vectors[::2], vectors[1::2], strict=True)]
        offset = element * step.target.size
        for same, vector in zip(rows, lang.transpose(vectors, length), strict=True):
            stored = narrow(vector, step) if step.weights.type.is_float else vector
            for row, piece in zip(same, lang.split(stored, len(same)), strict=True):
                lang.store(lang.load(row, lang.pointer) + offset, piece)
