"""What the parts of a resize must know about a whole axis, read from the tables that the resize itself would use."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from rewarp import lang, targets
from rewarp.kernels.separable import tables
from rewarp.kernels.separable.records import Table
from rewarp.lang import Array, Fields, Value, int64, pointer
from rewarp.model.arithmetic import AXIS_NAMES, Weights, choose
from rewarp.model.separable import Axis, Separable

_MOST_TAPS = 1 << 19  # in the table that is made at once
_write_tables = lang.writer(tuple[Table, Table, Table])


def first_taps(axis: Axis) -> Any:
    """The source index at which each output's window starts."""
    return np.concatenate([starts for starts, _ in _read(axis, None)])


def settled(problem: Separable) -> Separable:
    """The problem with the arithmetic of the whole fixed in it, so that no part need go through a whole axis."""
    arithmetic = choose(problem)
    for place, step in arithmetic.passes.items():
        if step.weights.is_adaptive:
            bits = min(bits for _, bits in _read(problem.axes[place], step.weights))
            fixed: Any = step._replace(weights=step.weights._replace(bits=bits, is_settled=True))
            arithmetic = replace(arithmetic, **{AXIS_NAMES[place]: fixed})
    return problem._replace(arithmetic=arithmetic.fields)


def _read(axis: Axis, format: Weights | None) -> Iterator[tuple[Any, int]]:
    """For one run of outputs after another: their first taps, and the fractional bits that their weights allow."""
    constants = tables.table_constants(axis.filter, axis.placement, axis.border, format)
    length = max(_MOST_TAPS // axis.taps, 4)
    for first in range(0, axis.result, length):
        count = min(length, axis.result - first)
        size, scratch = tables.table_bounds(count, axis.taps, constants)
        memory = np.zeros(3 * lang.size_of(Table) + size + 64, np.uint8)
        starts, bits = np.empty(count, np.int64), np.zeros(1, np.int64)
        table = tables.table_numbers(axis._replace(result=count), count, first, constants)
        _write_tables(memory, 0, *table, *tables.NO_TABLE * 2)
        targets.launch(targets.Job(targets.kernel(_read_table), b"", 1, scratch, 0, 3), memory, starts, bits)
        yield starts, int(bits[0])


def _read_table(record: Value, operands: Value, task: Value, scratch: Value) -> None:
    memory, starts, bits = (Array(operands, pointer)[place] for place in range(3))
    tables.fill_tables(memory, memory + 3 * lang.size_of(Table), scratch)
    lang.run(targets.compiled(_copy_out, [pointer] * 3), memory, starts, bits)  # a function never rereads a record


def _copy_out(record: Value, starts: Value, bits: Value) -> None:
    table = Fields(record, Table)
    windows = tables.Windows(table)
    for output in lang.loop(table.outputs):
        Array(starts, int64)[output] = windows.source_start(output)
    lang.store(bits, windows.bits)
