"""Window tables, built in compiled code because in a data loader every image has a new size."""

from __future__ import annotations

import math
import operator
from typing import Any

from rewarp import lang, targets
from rewarp.kernels.separable.records import Table
from rewarp.lang import Array, Fields, Value, Variable, float64, int8, int16, int32, int64, pointer, select
from rewarp.model.arithmetic import Weights
from rewarp.model.filters import Filter, Listed
from rewarp.model.placements import Placement
from rewarp.model.separable import Axis
from rewarp.model.windows import ListedWindow, Rounder, Window, fractional_bits

LANES = 4
"""Outputs weighed at once. Tables have room for a whole number of such blocks."""
COARSE_BITS = 6
HEADER_SIZE = 16
ENTRY_SIZE = 16
_START, _SKIP, _COUNT, _SOURCE = range(4)


class Windows:
    """A table as a kernel reads it.

    Each output has an entry of four int32: its window's start, how many leading taps weigh nothing, how many follow
    up to the last that weighs something, and the start in the source's own numbering. Starts never decrease. Its
    weights follow each other, and behind them the top limbs if there are any.
    A header holds the fractional bits, and the bits that any weight has set.
    """

    def __init__(self, table: Any) -> None:
        self._entries: Value = table.entries
        self._weights: Value = table.weights
        self.stride: Value = table.stride
        self.taps: Value = table.taps

    def _field(self, output: Value, field: int) -> Value:
        return lang.load(self._entries + (output * ENTRY_SIZE + 4 * field), int32).to(int64)

    def start(self, output: Value) -> Value:
        return self._field(output, _START)

    def skip(self, output: Value) -> Value:
        return self._field(output, _SKIP)

    def count(self, output: Value) -> Value:
        return self._field(output, _COUNT)

    def source_start(self, output: Value) -> Value:
        return self._field(output, _SOURCE)

    def weights(self, output: Value) -> Value:
        return self._weights + output * self.stride

    def top_limbs(self, output: Value) -> Value:
        return self.weights(output) + _padded(self.taps) * 2

    @property
    def is_coarse(self) -> Value:
        """Whether all fixed-point weights are whole, positive numbers of 64ths, as at the simplest ratios."""
        used = lang.load(self._entries - HEADER_SIZE + 8, int64)
        finer = used & (1 << self.bits - COARSE_BITS) - 1
        return (used >= 0) & (finer <= 0)

    @property
    def bits(self) -> Value:
        return lang.load(self._entries - HEADER_SIZE, int64)


NO_TABLE = (0.0, 0.0, 0.0, 0.0, 1.0, 1, 1, 1, 0, 1, 0, 0, False, 0.0, 0, 0, 0, 0, False)
_NEVER = 1 << 62


def _padded(taps: Value) -> Value:
    """Weights are read from up to three taps before the first to as many after the last, so zeros lie
    between the windows."""
    return taps + 4 & -2


def table_constants(
    filter: Filter, placement: Placement, border: str | None, format: Weights | None, sparse_from: float = math.inf
) -> tuple[Any, ...]:
    """The numbers of a `Table` from `weigher` on. Without a format it has only its entries."""
    is_clipped = border in (None, "edge")
    weigher = targets.compiled(_weigh, [pointer] * 2, filter, placement, border if is_clipped else "outside", format)
    return weigher, format.size + format.limbs - 1 if format else 0, is_clipped, sparse_from, 0, 0, 0, 0, False


def table_numbers(axis: Axis, outputs: int, first: int, constants: tuple[Any, ...]) -> tuple[Any, ...]:
    """All the numbers of the `Table` for so many outputs from `first` on."""
    return *axis.terms, axis.step, axis.stretch, axis.source, axis.taps, outputs, first, axis.result, *constants


def table_bounds(outputs: int, taps: int, constants: tuple[Any, ...]) -> tuple[int, int]:
    """The most bytes that a table takes, and of scratch for filling it."""
    outputs, tap_size = outputs + LANES, constants[1]
    return outputs * (ENTRY_SIZE + (taps + 4 * (tap_size < 4)) * tap_size) + 128, tap_size and 8 * outputs * (taps + 1)


def fill_tables(records: Value, memory: Value, scratch: Value) -> Value:
    """Lay out and fill the tables of three consecutive `Table` records, and give the memory behind them."""
    free = Variable(memory)
    for offset in lang.loop(0, 3 * lang.size_of(Table), lang.size_of(Table)):
        table = Fields(records + offset, Table)
        with lang.when(lang.address_of(table.weigher) != 0):
            outputs, entries = table.outputs + (LANES - 1) & -LANES, free.value + HEADER_SIZE
            weights = entries + (outputs * ENTRY_SIZE + HEADER_SIZE)
            stride = select(table.tap_size < 4, _padded(table.taps), table.taps) * table.tap_size
            is_sparse = (table.step > table.taps.to(float64) * table.sparse_from).to(int64)
            end = select(table.is_clipped != 0, table.length, _NEVER)
            table.overwrite(entries, weights, stride, end, is_sparse, start="entries")
            lang.run(table.weigher, records + offset, scratch)
            free.value += 2 * HEADER_SIZE + outputs * (ENTRY_SIZE + stride) + 63 & -64
    return free.value


def _weigh(
    filter: Filter, placement: Placement, border: str | None, format: Weights | None, record: Value, scratch: Value
) -> None:
    table, vector = Fields(record, Table), float64.vector(LANES)
    taps, blocks = table.taps, (table.outputs + (LANES - 1)) // LANES
    lanes, is_listed = lang.lane_numbers(LANES, int32), isinstance(filter, Listed)
    largest = Variable(0, vector)

    def weigh(first: Value, outputs: Value, is_kept: Value) -> None:
        """Windows that are not kept all pass through the first block."""
        centres = placement.centres(table.terms[0], table.terms[1], table.terms[2], first)
        for number in lang.loop((outputs + (LANES - 1)) // LANES):
            output, block = (number * LANES).to(int32) + lanes, number * is_kept
            index = output.to(float64) + first.to(float64)
            window = (
                ListedWindow(table.terms[2].to(int64).to(pointer), index, taps)
                if is_listed
                else Window(filter, border, centres(index), table.stretch, table.length.to(float64), taps)
            )
            start = lang.clamp(window.start, *int32.limits).to(int32)
            numbered = select(table.is_sparse != 0, output * taps.to(int32), start)
            entries = lang.concatenate([numbered, lang.lift(0, start.type), lang.lift(1, start.type), start])
            by_output = [field * LANES + lane for lane in range(LANES) for field in range(4)]
            lang.store(table.entries + block * (LANES * ENTRY_SIZE), lang.shuffle(entries, by_output))
            if format:
                unscaled = Array(scratch + block * (taps + 1) * vector.size, vector)
                total, peak = Variable(0, vector), Variable(0, vector)
                for tap in lang.loop(taps):
                    unscaled[tap] = weight = window.weight(tap)
                    total.value += weight
                    peak.value = lang.maximum(abs(weight), peak.value)
                unscaled[taps] = total.value = select((total.value == 0) | is_listed, 1, total.value)
                is_real = output < outputs.to(int32)
                largest.value = lang.maximum(select(is_real, peak.value / abs(total.value), 0), largest.value)

    if format and format.is_adaptive:
        # A crop must get the bits that the whole axis would, so then that is gone through first.
        for is_kept in lang.loop((table.outputs == table.whole).to(int64), 2):
            weigh(table.first * is_kept, select(is_kept != 0, table.outputs, table.whole), is_kept)
    else:
        weigh(table.first, table.outputs, lang.lift(1))
    if format:
        bits = fractional_bits(format, lang.reduce(lang.maximum, largest.value))
        lang.store(table.entries - HEADER_SIZE, bits)
        lang.store(table.weights - 8, lang.lift(0))
        used = Variable(0, int32.vector(LANES))
        for block in lang.loop(blocks):
            _store_weights(format, table, block, Array(scratch + block * (taps + 1) * vector.size, vector), bits, used)
        lang.store(table.entries - HEADER_SIZE + 8, lang.reduce(operator.or_, used.value).to(int64))


def _store_weights(format: Weights, table: Any, block: Value, unscaled: Array, bits: Value, used: Variable) -> None:
    windows, taps, vector = Windows(table), table.taps, unscaled.type
    outputs = [block * LANES + lane for lane in range(LANES)]
    limb_rows = [list(map(find, outputs)) for find in (windows.weights, windows.top_limbs)[: format.limbs]]
    if format.size == 2:
        for size, rows in zip((2, 1), limb_rows, strict=False):
            for row in rows:
                for place in (taps, _padded(taps) - 2):
                    lang.store(row + place * size, lang.lift(0, int8.vector(2 * size)))
    rounder = Rounder(format, (1 << bits).to(float64), Variable(0, vector), Variable(0, vector))
    first, last = Variable(taps.to(float64).repeat(LANES)), Variable(0, vector)
    total = unscaled[taps]
    for tap in lang.loop(taps):
        weight = unscaled[tap] / total
        if format.type.is_float:
            limbs = [(weight * format.gain).to(format.type)]
        else:
            weight = rounder(weight)
            whole = weight.to(int32)
            used.value |= select(lang.concatenate(outputs) < table.outputs, whole, 0)
            limbs = (
                [whole << 16 | whole & 0xFFFF]
                if format.is_doubled
                else [whole.to(int16), (whole + 0x8000 >> 16).to(int8)]
            )
        for rows, limb in zip(limb_rows, limbs, strict=False):
            for lane, row in enumerate(rows):
                lang.store(row + tap * limb.type.scalar.size, limb[lane])
        first.value = lang.minimum(select(weight != 0, tap.to(float64), first.value), first.value)
        last.value = select(weight != 0, tap.to(float64), last.value)
    skip = lang.minimum(first.value, last.value).to(int32)
    count = last.value.to(int32) - skip + 1
    for lane, output in enumerate(outputs):
        lang.store(table.entries + (output * ENTRY_SIZE + 4 * _SKIP), lang.concatenate([skip[lane], count[lane]]))
