"""What the parts of a resize must know about a whole axis, read from the tables that the resize itself would use."""

from __future__ import annotations

from typing import Any

import numpy as np

from rewarp import arrays, lang, targets
from rewarp.kernels.separable import tables
from rewarp.kernels.separable.records import Table
from rewarp.lang import Array, Fields, Value, int64, pointer
from rewarp.model.arithmetic import Weights
from rewarp.model.separable import Axis

_MOST_TAPS = 1 << 19  # in the table that is made at once
_write_tables = lang.writer(tuple[Table, Table, Table])


def survey(axis: Axis, format: Weights | None) -> tuple[Any, Weights | None]:
    """The first tap of every output, and the format with the fractional bits that the largest weight leaves it."""
    is_adaptive = format and not format.type.is_float and format.limbs == 1
    constants = tables.table_constants(axis.filter, axis.placement, axis.border, format if is_adaptive else None)
    starts, bits, length = np.empty(axis.result, np.int64), np.zeros(1, np.int64), max(_MOST_TAPS // axis.taps, 4)
    for first in range(0, axis.result, length):
        count = min(length, axis.result - first)
        size, scratch = tables.table_bounds(count, axis.taps, constants)
        memory = np.zeros(3 * lang.size_of(Table) + size + 64, np.uint8)
        table = (*axis.terms, axis.step, axis.stretch, axis.source, axis.taps, count, first, *constants)
        _write_tables(memory, 0, *table, *tables.NO_TABLE * 2)
        job = targets.Job(targets.kernel(_read_table), b"", 1, scratch, 0, 3)
        targets.launch(job, memory, arrays.address(starts) + 8 * first, bits)
        if format and is_adaptive:
            format = format._replace(bits=min(format.bits, int(bits[0])))
    return starts, format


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
