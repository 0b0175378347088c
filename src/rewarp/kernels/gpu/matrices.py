"""Matrices and boxes that are on a device already, as the dense float64 operands that other kernels take."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from rewarp import lang
from rewarp.arrays import Element, Geometry
from rewarp.lang import Array, Fields, Value, blocks, float64, int64, select
from rewarp.model import formats
from rewarp.targets.gpu import Kernel, Launch

_MATRICES = 64  # of a block


class _Record(NamedTuple):
    shape: tuple[int, int, int]
    strides: tuple[int, int, int]


def work(array: Geometry, inverts: bool) -> Callable[..., None]:
    """For an array of two or three axes. Only what has a matrix's few shapes may be inverted."""
    shape, strides = (1, *array.shape)[-3:], (0, *array.strides)[-3:]
    if not inverts and len(array.shape) == 2:  # a thread for each row
        shape, strides = (shape[1], 1, shape[2]), (strides[1], 0, strides[2])
    kernel = Kernel(convert, (array.element, shape[1:] if inverts else None), 2)
    record = lang.pack(_Record(shape, strides))  # type: ignore[arg-type]
    launch = Launch(kernel, record, (-(-shape[0] // _MATRICES), 1, 1), threads=_MATRICES)
    return lambda target, source: target.queue.run(launch, target, source)


def convert(
    element: Element, inverted: tuple[int, int] | None, record: Value, _: Value, target: Value, source: Value
) -> None:
    job, first = Fields(record, _Record), blocks.block(0).to(int64) * _MATRICES
    rows, columns = inverted or (job.shape[1], job.shape[2])
    last = lang.minimum(first + _MATRICES, job.shape[0])
    for number in lang.loop(first + blocks.thread().to(int64), last, blocks.threads().to(int64)):
        entries = Array(target + number * rows * columns * 8, float64)

        def entry(row: Value | int, column: Value | int, start: Value = source + number * job.strides[0]) -> Value:
            stored = lang.load(start + row * job.strides[1] + column * job.strides[2], formats.storage(element))
            return formats.widen(stored, element, float64)

        if inverted:
            inverse = _inverse([[entry(row, column) for column in range(columns)] for row in range(rows)])
            for place, value in enumerate(inverse):
                entries[place] = value
        else:
            for row in lang.loop(rows):
                for column in lang.loop(columns):
                    entries[row * columns + column] = entry(row, column)


def _inverse(matrix: list[list[Value]]) -> list[Value]:
    """Row after row. A square one may have any scale, so it is the adjugate. If there is none, all are NaN."""
    rows, size = len(matrix), len(matrix[0])
    square = [*matrix, [lang.constant(float64, column == rows) for column in range(size)]][:size]
    adjugate = [_cofactor(square, column, row) for row in range(size) for column in range(size)]
    determinant = abs(_determinant(square))
    entries = adjugate if rows == size else [entry / adjugate[-1] for entry in adjugate[: rows * size]]
    return [select((determinant > 0) & (determinant < math.inf), entry, math.nan) for entry in entries]


def _cofactor(square: list[list[Value]], row: int, column: int) -> Value:
    minor = _determinant([line[:column] + line[column + 1 :] for line in square[:row] + square[row + 1 :]])
    return -minor if (row + column) % 2 else minor


def _determinant(square: list[list[Value]]) -> Value:
    if len(square) == 1:
        return square[0][0]
    terms = [entry * _cofactor(square, 0, column) for column, entry in enumerate(square[0])]
    return sum(terms[1:], terms[0])
