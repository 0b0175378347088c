"""Window tables as threads read them, and the sums over one window.

The CPU's tables are rearranged so that neighbouring outputs' weights for one tap are neighbours in memory.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rewarp import arrays, lang, targets
from rewarp.kernels.gpu.access import Pixel
from rewarp.kernels.separable import tables
from rewarp.kernels.separable.records import Table
from rewarp.lang import Array, Fields, Type, Value, Variable, blocks, int8, int16, int32, int64, pointer, uint8, uint32
from rewarp.model import formats
from rewarp.model.arithmetic import Pass, Weights, narrow
from rewarp.model.separable import Axis

_write_table = lang.writer(Table)


class Place(NamedTuple):
    """Of a table in its job's memory.

    Each output has four int32: its window's start and end, and the first and the number of its taps that weigh.
    A weight is a float or an int32. In quads, four int16 are followed by any top limbs and room to fill 16 bytes.
    """

    entries: int = 0
    weights: int = 0
    outputs: int = 0
    length: int = 1  # of the source
    bits: int = 0  # fractional ones


def _item(format: Weights, in_quads: bool) -> Type:
    return int32.vector(2 * format.limbs) if in_quads else format.type if format.type.is_float else int32


def build(axis: Axis, count: int, first: int, format: Weights | None, in_quads: bool) -> tuple[Any, Any, int]:
    """The entries and the weights of `count` outputs from `first` on, and the fractional bits."""
    constants = tables.table_constants(axis.filter, axis.placement, axis.border, format)
    size, scratch = tables.table_bounds(count, axis.taps, constants)
    items = -(-(unrolled(axis, in_quads) or axis.taps) // (4 if in_quads else 1)) * count
    entries, memory = np.empty((count, 4), np.int32), np.empty(size + 64, np.uint8)
    weights = np.zeros(items * _item(format, in_quads).size if format else 0, np.uint8)
    records = np.zeros(3 * lang.size_of(Table), np.uint8)
    _write_table(records, 0, *tables.table_numbers(axis, count, first, constants))
    job = targets.Job(targets.kernel(_rearrange, format, in_quads), b"", 1, scratch, size, 4)
    targets.launch(job, records, arrays.address(memory) + 63 & -64, entries, weights)
    return entries, weights, int(records[:8].view(np.int64)[0])


def _rearrange(format: Weights | None, in_quads: bool, _: Value, operands: Value, task: Value, scratch: Value) -> None:
    """The fractional bits replace the start of the record."""
    record, memory, entries, weights = (Array(operands, pointer)[place] for place in range(4))
    tables.fill_tables(record, memory, scratch)
    # The record has just been written, and a field's value must not be taken to be what it was on entry.
    lang.run(targets.compiled(_copy_table, [pointer] * 3, format, in_quads), record, entries, weights)


def _copy_table(format: Weights | None, in_quads: bool, record: Value, entries: Value, weights: Value) -> None:
    table = Fields(record, Table)
    windows, outputs = tables.Windows(table), table.outputs
    for output in lang.loop(outputs):
        start, skip, count = windows.source_start(output), windows.skip(output), windows.count(output)
        end = lang.minimum(lang.minimum(start + windows.taps, table.end), int32.limits[1])
        first = lang.select(count > 0, start + skip, lang.minimum(start, end - 1))  # padding reads this one
        Array(entries, int32.vector(4))[output] = lang.concatenate([lang.minimum(start, first), end, first, count]).to(
            int32
        )
        for tap in lang.loop(count) if format else ():
            assert format
            item = Array(weights, _item(format, in_quads)).at((tap >> 2 * in_quads) * outputs + output)
            weight = lang.load(windows.weights(output) + (skip + tap) * format.size, format.type)
            top = Array(windows.top_limbs(output), int8)[skip + tap] if format.limbs == 2 else lang.lift(0, int8)
            if in_quads:
                Array(item, int16)[tap & 3] = weight
                if format.limbs == 2:
                    Array(item + 8, int8)[tap & 3] = top
            else:
                lang.store(item, weight if format.type.is_float else weight.to(int32) + (top.to(int32) << 16))
    lang.store(record, windows.bits if format else lang.lift(0))


def unrolled(axis: Axis, in_quads: bool) -> int:
    """How many taps a kernel spells out, or 0 if it loops. Setting a loop up costs more than a few taps."""
    return next((count for count in ((4, 8) if in_quads else (2, 4)) if axis.taps <= count), 0)


class Windows:
    def __init__(self, memory: Value, place: Any, most: int = 0) -> None:
        """`most` is from `unrolled`."""
        self._most = most
        self._entries, self._weights = memory + place.entries, memory + place.weights
        self._outputs: Value = place.outputs
        self._bits: Value = place.bits.to(int32)
        self.length: Value = place.length.to(int32)

    def entry(self, output: Value) -> list[Value]:
        return lang.split(lang.load(self._entries + output.to(int64) * 16, int32.vector(4), invariant=True), 4)

    def span(self, first: Value, count: Value) -> tuple[Value, Value]:
        """The first source index that some outputs read, and how many follow."""
        start = self.entry(first)[0]
        return start, self.entry(first + lang.maximum(count - 1, 0))[1] - start

    def taps(self, output: Value, type: Type, step: int = 1) -> Any:
        """Loop over each tap, or every fourth: its index, its weight, and whether it is more than padding."""
        _, _, first, count = self.entry(output)
        address, pitch = Variable(self._weights + output.to(int64) * type.size), self._outputs * type.size
        for tap in lang.loop(lang.constant(int32, 0), self._most or count, step):
            index = first + lang.clamp(count - 1, 0, tap) if self._most else first + tap
            yield index, lang.load(address.value, type, invariant=True), (tap < count) | int(not self._most)
            address.value += pitch

    def sum(self, step: Pass | None, output: Value, count: int, read: Callable[[Value], Pixel]) -> Pixel:
        """A pass's result for `count` channels. Without a pass, an output is the first pixel of its window."""
        if not step:
            return read(self.entry(output)[0])
        type = _item(step.weights, False)
        totals = [Variable(lang.lift(-0.0, type) if type.is_float else self._half(step)) for _ in range(count)]
        for index, weight, is_real in self.taps(output, type):
            for total, tap in zip(totals, read(index), strict=True):
                new = _add_product(step, total.value, tap, weight)
                total.value = lang.select(is_real, new, total.value) if type.is_float else new
        return [self._stored(step, total.value) for total in totals]

    def sum_bytes(self, step: Pass, output: Value, count: int, row: Value, row_size: Value) -> Pixel:
        """`sum` along a row of packed bytes, four taps at a time, which are picked from aligned words."""
        _, _, first, taps = self.entry(output)
        skew = (lang.address_of(row).to(int32) + first * count) & 3
        place = Variable(first * count - skew)
        is_inside = (place.value >= 0) & (place.value + (((self._most or taps) + 3 >> 2) * count + 1) * 4 <= row_size)
        totals = [[Variable(self._half(step)), Variable(0, int32)][: step.weights.limbs] for _ in range(count)]

        def sweep(word: Callable[[Value], Value]) -> None:
            carried = Variable(word(place.value))
            for _, weights, _ in self.taps(output, _item(step.weights, True), 4):
                words = [carried.value, *(word(place.value + 4 * (number + 1)) for number in range(count))]
                carried.value, place.value = words[-1], place.value + 4 * count
                pixels = lang.concatenate([blocks.shift_pair(*pair, skew * 8) for pair in itertools.pairwise(words)])
                limbs = weights[:2].bitcast(int16), weights[weights.lanes // 2].bitcast(int8)
                for channel, own in enumerate(totals):
                    quad = blocks.pick_bytes(pixels, range(channel, 4 * count, count)) if count > 1 else pixels
                    for total, limb in zip(own, limbs, strict=False):
                        total.value = blocks.dot_quad(quad, limb, total.value)

        def clamped(start: Value) -> Value:
            places = [lang.clamp(start + byte, 0, row_size - 1) for byte in range(4)]
            return lang.concatenate([lang.load(row + one, uint8, invariant=True) for one in places]).bitcast(uint32)

        with lang.when(is_inside):
            sweep(lambda start: lang.load(row + start, uint32, invariant=True))
        with lang.otherwise():
            sweep(clamped)
        return [self._stored(step, sum([limb.value << 16 for limb in own[1:]], own[0].value)) for own in totals]

    def _shift(self, step: Pass) -> Value:
        """Doubled weights mean that each product has lost some of its bits already."""
        return self._bits + step.shift - step.weights.is_doubled * (15 if step.rounding == "each" else 16)

    def _half(self, step: Pass) -> Value:
        """What a sum in fixed point starts from, so that cutting it rounds."""
        return lang.constant(int32, 0) if step.rounding == "down" else 1 << self._shift(step) >> 1

    def _stored(self, step: Pass, total: Value) -> Value:
        if step.weights.type.is_float:
            return narrow(total, step)
        type = formats.storage(step.target)
        return lang.clamp(total >> self._shift(step), *type.limits).to(type)


def _add_product(step: Pass, total: Value, tap: Value, weight: Value) -> Value:
    if weight.type.is_float:
        return lang.fma(formats.widen(tap, step.source, weight.type), weight, total)
    product = tap.to(int32) * weight
    if step.weights.is_doubled:
        product = product + (1 << 14) >> 15 if step.rounding == "each" else product >> 16
    return total + product
