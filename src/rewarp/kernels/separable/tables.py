"""Window tables, built in compiled code because in a data loader every image has a new size."""

from __future__ import annotations

from typing import Any

from rewarp import lang, targets
from rewarp.kernels.separable.records import Table
from rewarp.lang import Array, Fields, Value, Variable, float64, int16, int32, int64, select
from rewarp.model.arithmetic import Weights
from rewarp.model.filters import Filter
from rewarp.model.placements import Placement
from rewarp.model.separable import Axis
from rewarp.model.windows import Rounder, Window, fractional_bits

LANES = 4
"""Outputs weighed at once. Tables have room for a whole number of such blocks."""
HEADER_SIZE = 16
ENTRY_SIZE = 16
_START, _SKIP, _COUNT, _SOURCE = range(4)


class Windows:
    """A table as a kernel reads it.

    Each output has an entry of four int32: its window's start, how many leading taps weigh nothing, how many follow
    up to the last that weighs something, and the start in the source's own numbering. Starts never decrease. Its
    weights are padded with zeros; with two limbs, the low ones follow the high ones. The fractional bits come first.
    """

    def __init__(self, table: Any) -> None:
        self._entries, self._weights = table.entries, table.weights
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

    @property
    def bits(self) -> Value:
        return lang.load(self._entries - HEADER_SIZE, int64)


NO_TABLE = (0, 0, 0, 1, False, 1, 1, 1, 0, 0, 1.0, 0.0, 0.0, 0.0)
_NEVER = 1 << 62


def plan_table(axis: Axis, format: Weights | None, outputs: int) -> tuple[int, int, int]:
    """The bytes of weights for each output, of the whole table, and of the scratch that filling it takes."""
    outputs, taps = outputs + (LANES - 1) & -LANES, axis.taps
    if not format:
        return 0, HEADER_SIZE + outputs * ENTRY_SIZE + 63 & -64, 0
    # Pairs of weights are read from any tap on, so they have a zero behind them.
    stride = taps * format.size if format.size > 2 else (taps + 2 & -2) * 2 * format.limbs
    return stride, HEADER_SIZE + outputs * (ENTRY_SIZE + stride) + 63 & -64, 8 * outputs * (taps + 1)


def table(
    axis: Axis, weigher: int, address: int, stride: int, outputs: int, first: int, is_sparse: bool
) -> tuple[Any, ...]:
    """The numbers of a `Table`."""
    entries, length = address + HEADER_SIZE, axis.source
    weights, end = (
        entries + (outputs + (LANES - 1) & -LANES) * ENTRY_SIZE,
        length if axis.border in (None, "edge") else _NEVER,
    )
    return (
        entries,
        weights,
        stride,
        axis.taps,
        is_sparse,
        length,
        end,
        outputs,
        first,
        weigher,
        axis.stretch,
        *axis.terms,
    )


def weigher(filter: Filter, placement: Placement, border: str | None, format: Weights | None) -> int:
    """The function that fills such a table, or without a format only its entries."""
    border = border if border in (None, "edge") else "outside"
    return targets.compiled(_weigh, (lang.pointer, lang.pointer), filter, placement, border, format)


def fill_tables(tables: Value, scratch: Value) -> None:
    """Run the weighers of three consecutive `Table` records."""
    for offset in lang.loop(0, 3 * lang.size_of(Table), lang.size_of(Table)):
        function = Fields(tables + offset, Table).weigher
        with lang.when(lang.address_of(function) != 0):
            lang.run(function, tables + offset, scratch)


def _weigh(
    filter: Filter, placement: Placement, border: str | None, format: Weights | None, record: Value, scratch: Value
) -> None:
    table, vector = Fields(record, Table), float64.vector(LANES)
    taps, blocks = table.taps, (table.outputs + (LANES - 1)) // LANES
    centres = placement.centres(*table.terms, table.first)
    lanes = lang.lane_numbers(LANES, int32)
    largest = Variable(0, vector)
    for block in lang.loop(blocks):
        output = (block * LANES).to(int32) + lanes
        centre = centres(output.to(float64) + table.first.to(float64))
        window = Window(filter, border, centre, table.stretch, table.length.to(float64), taps)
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
            unscaled[taps] = total.value = select(total.value == 0, 1, total.value)
            is_real = output < table.outputs.to(int32)
            largest.value = lang.maximum(select(is_real, peak.value / abs(total.value), 0), largest.value)
    if format:
        bits = fractional_bits(format, lang.reduce(lang.maximum, largest.value))
        lang.store(table.entries - HEADER_SIZE, bits)
        for block in lang.loop(blocks):
            _store_weights(format, table, block, Array(scratch + block * (taps + 1) * vector.size, vector), bits)


def _store_weights(format: Weights, table: Any, block: Value, unscaled: Array, bits: Value) -> None:
    taps, stride, vector = table.taps, table.stride, unscaled.type
    rows = [table.weights + (block * LANES + lane) * stride for lane in range(LANES)]
    limb_size = stride // format.limbs
    if format.size == 2:
        for row in rows:
            for limb in range(format.limbs):
                lang.store(row + (limb_size * (limb + 1) - 4), lang.lift(0, int32))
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
            limbs = [limb.to(int16) for limb in ([whole >> 8, whole & 255] if format.limbs == 2 else [whole])]
            if format.is_doubled:
                limbs = [whole << 16 | whole & 0xFFFF]
        for lane, row in enumerate(rows):
            for limb, part in enumerate(limbs):
                lang.store(row + (limb_size * limb + tap * format.size), part[lane])
        first.value = lang.minimum(select(weight != 0, tap.to(float64), first.value), first.value)
        last.value = select(weight != 0, tap.to(float64), last.value)
    skip = lang.minimum(first.value, last.value).to(int32)
    count = last.value.to(int32) - skip + 1
    for lane in range(LANES):
        entry = table.entries + (block * LANES + lane) * ENTRY_SIZE
        lang.store(entry + 4 * _SKIP, lang.concatenate([skip[lane], count[lane]]))
