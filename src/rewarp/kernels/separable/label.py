"""Resize labels: each output is the value with the largest total weight in its whole window.

Totals are kept in a hash table as large as a window, so the number of classes costs nothing. Most windows hold one
value, which a vector comparison of their rows finds first.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from rewarp import arrays, lang, targets
from rewarp.arrays import Element
from rewarp.kernels.separable import tables
from rewarp.kernels.separable.records import Table, overlapping
from rewarp.kernels.separable.tables import Windows
from rewarp.lang import Address, Array, Fields, Type, Value, Variable, float64, int64, pointer, select, uint8, when
from rewarp.model import borders, formats
from rewarp.model.arithmetic import Weights
from rewarp.model.sampling import encode
from rewarp.model.separable import Separable
from rewarp.targets import Job

TIE = 1e-11  # totals closer than this differ only by rounding
_TILE_WIDTH, _TASK_TAPS = 1024, 1 << 17


class _Vote(NamedTuple):
    tables: tuple[Table, Table, Table]
    source: tuple[int, int, int, int, int, int]  # the offset of index 0, then the strides of N, C, D, H and W
    result: tuple[int, int, int, int, int]
    channels: int
    rows_per_task: int
    compares_rows: bool  # not where windows are so far apart that most columns are in none
    slots: int
    fill: Address
    requantisation: tuple[float, float]
    memory: Address


class _Kind(NamedTuple):
    source: Element
    result: Element
    borders: tuple[str, ...]
    is_dense: bool
    requantises: bool


_write_record = lang.writer(_Vote)


def label_jobs(problem: Separable) -> tuple[Job, Job]:
    """One to run once, and the resize itself."""
    source, result, axes = problem.source, problem.result, problem.axes
    numbers, memory, scratch = tables.NO_TABLE * (3 - len(axes)), 0, 0
    for axis, count, first in zip(axes, result.size, problem.result_origin, strict=False):
        constants = tables.table_constants(axis.filter, axis.placement, axis.border, Weights(float64))
        numbers += tables.table_numbers(axis, count, first, constants)
        table_size, weighing_size = tables.table_bounds(count, axis.taps, constants)
        memory, scratch = memory + table_size, scratch + weighing_size
    width, taps, (rows, columns) = axes[-1], math.prod(axis.taps for axis in axes), result.size[-2:]
    slots = 2 << min(taps.bit_length(), 8 * source.element.size)
    rows_per_task = min(max(_TASK_TAPS // (taps * min(columns, _TILE_WIDTH)), 1), rows)
    compares_rows = width.step < 8 * width.taps
    offset = -sum(index * stride for index, stride in zip(problem.source_origin, source.strides, strict=False))
    strides = [(grid.batch_stride, grid.channel_stride, *(0, *grid.strides)[-3:]) for grid in (source, result)]
    fill = np.frombuffer(encode(problem.fill, source.element) * (source.channels // len(problem.fill)), np.uint8)
    buffer = np.empty(lang.size_of(_Vote) + memory + 64, np.uint8)
    address = arrays.address(buffer)
    sizes = source.channels, rows_per_task, compares_rows, slots
    _write_record(
        buffer,
        0,
        *numbers,
        offset,
        *strides[0],
        *strides[1],
        *sizes,
        arrays.address(fill),
        *problem.requantisation,
        address + lang.size_of(_Vote),
    )

    rules = tuple(axis.border or "edge" for axis in axes)
    is_dense, requantises = source.strides[-1] == source.element.size, problem.requantisation != (1.0, 0.0)
    kernel = targets.kernel(_vote, _Kind(source.element, result.element, rules, is_dense, requantises))
    planes = source.batch * source.channels * math.prod(result.size[:-2])
    tasks = planes * -(-rows // rows_per_task) * -(-columns // _TILE_WIDTH)
    span = math.ceil(min(columns, _TILE_WIDTH) * width.step) + width.taps + 2 if compares_rows else 0
    needs, record = 24 * slots + 16 * (taps // width.taps) + span, address.to_bytes(8, "little")
    work = planes * rows * columns * (3 + 0.1 * taps)
    return Job(targets.kernel(_prepare), record, 1, scratch, memory, 0), Job(
        kernel, record, tasks, needs, work, 2, (buffer, fill)
    )


def _prepare(address: Value, operands: Value, task: Value, scratch: Value) -> None:
    record = lang.load(address, pointer)
    tables.fill_tables(record, Fields(record, _Vote).memory, scratch)


class _Ballot:
    """Adds up weights by label. A run of equal labels is summed in a register before it enters the table."""

    def __init__(self, element: Element, memory: Value, slots: Value) -> None:
        self._element, self._type, self._mask = element, Type("uint", 8 * element.size), slots - 1
        self._totals, self._used = Array(memory, float64), Array(memory + 8 * slots, int64)
        self._labels = Array(memory + 16 * slots, self._type)
        self._count, self._label, self._total = Variable(0), Variable(0, self._type), Variable(0, float64)
        for slot in lang.loop(slots):
            self._totals[slot] = 0

    def add(self, label: Value, weight: Value) -> None:
        with when(label != self._label.value):
            self._enter()
            self._label.value = label
        self._total.value += weight

    def _enter(self) -> None:
        label, totals = self._label.value, self._totals
        with when(self._total.value > 0):
            slot = Variable(label.to(int64) * 0x61C8864680B583EB >> 31 & self._mask)
            with lang.while_(lambda: (totals[slot.value] > 0) & (self._labels[slot.value] != label)):
                slot.value = slot.value + 1 & self._mask
            self._used[self._count.value] = slot.value
            self._count.value += (totals[slot.value] == 0).to(int64)
            self._labels[slot.value] = label
            totals[slot.value] += self._total.value
            self._total.value = 0

    def winner(self) -> Value:
        """And start afresh."""
        self._enter()
        best, most = Variable(0, self._type), Variable(-1, float64)
        for number in lang.loop(self._count.value):
            slot = self._used[number]
            label, total = self._labels[slot], self._totals[slot]
            wins = total > most.value + select(
                self._value(label) < self._value(best.value), lang.lift(-TIE, float64), TIE
            )
            best.value, most.value = select(wins, label, best.value), select(wins, total, most.value)
            self._totals[slot] = 0
        self._count.value = 0
        return best.value

    def _value(self, bits: Value) -> Value:
        element, stored = self._element, bits.bitcast(formats.storage(self._element))
        return (
            formats.in_native_order(stored, element)
            if formats.is_integer(element)
            else formats.widen(stored, element, float64)
        )


def _vote(kind: _Kind, address: Value, operands: Value, task: Value, scratch: Value) -> None:
    job = Fields(lang.load(address, pointer), _Vote)
    depth, height, width = job.tables
    indices = []
    for count in (
        (width.outputs + (_TILE_WIDTH - 1)) // _TILE_WIDTH,
        (height.outputs + job.rows_per_task - 1) // job.rows_per_task,
        depth.outputs,
        job.channels,
    ):
        indices.append(task % count)
        task //= count
    (tile, strip, z, channel), image = indices, task
    result = Array(operands, pointer)[0] + (image * job.result[0] + channel * job.result[1] + z * job.result[2])
    source = Array(operands, pointer)[1] + (job.source[0] + image * job.source[1] + channel * job.source[2])
    row = _Row(kind, job, scratch, channel, tile * _TILE_WIDTH)
    for y in lang.loop(strip * job.rows_per_task, lang.minimum((strip + 1) * job.rows_per_task, height.outputs)):
        row.find_sources(source, z, y)
        row.compare_sources()
        for x in lang.loop(row.left, row.right):
            lang.store(result + (y * job.result[3] + x * job.result[4]), _stored(kind, job, row.winner(x)))


def _stored(kind: _Kind, job: Any, bits: Value) -> Value:
    stored = bits.bitcast(formats.storage(kind.source))
    if kind.source.name == kind.result.name and not kind.requantises:
        return formats.in_native_order(formats.in_native_order(stored, kind.source), kind.result)
    return formats.narrow(lang.fma(formats.widen(stored, kind.source, float64), *job.requantisation), kind.result)


class _Row:
    """The source rows that one row of outputs draws on."""

    def __init__(self, kind: _Kind, job: Any, scratch: Value, channel: Value, left: Value) -> None:
        self._kind, self._job, self._type = kind, job, Type("uint", 8 * kind.source.size)
        self._ballot, self._windows = _Ballot(kind.source, scratch, job.slots), Windows(job.tables[2])
        self.left, self.right = left, lang.minimum(left + _TILE_WIDTH, job.tables[2].outputs)
        most = job.tables[0].taps * job.tables[1].taps
        self._rows = Array(scratch + 24 * job.slots, pointer)
        self._weights = Array(self._rows.at(most), float64)
        self._first = lang.maximum(self._windows.start(left), 0)
        self._end = lang.minimum(self._windows.start(self.right - 1) + self._windows.taps, job.tables[2].length)
        self._differs = Array(self._weights.at(most) - self._first, uint8)  # by column
        self._count, self._inside = Variable(0), Variable(0, float64)
        self._fill = Array(job.fill, self._type)[channel]

    def _taps(self, axis: int, output: Value) -> Any:
        """The offset and weight of each tap, and whether it is in the image."""
        table, rule = self._job.tables[axis], self._kind.borders[axis - 3]
        windows = Windows(table)
        for tap in lang.loop(windows.skip(output), windows.skip(output) + windows.count(output)):
            index = Variable(windows.start(output) + tap)
            is_inside = borders.is_inside(index.value, table.length) | int(rule != "constant")
            with when(~borders.is_inside(index.value, table.length) & int(rule != "edge"), likely=False):
                index.value = borders.fold(rule, index.value, table.length)
            weight = Array(windows.weights(output), float64)[tap]
            yield index.value * self._job.source[3 + axis], weight, is_inside

    def find_sources(self, source: Value, z: Value, y: Value) -> None:
        self._count.value, self._inside.value = 0, 0
        for plane, plane_weight, has_plane in self._taps(0, z) if len(self._kind.borders) == 3 else [(0, 1, 1)]:
            for row, row_weight, has_row in self._taps(1, y):
                with when(has_row & has_plane):
                    self._rows[self._count.value] = source + (row + plane)
                    self._weights[self._count.value] = row_weight * plane_weight
                    self._inside.value += row_weight * plane_weight
                    self._count.value += 1

    def compare_sources(self) -> None:
        stride, lanes = self._job.source[5], targets.current().width // self._type.size if self._kind.is_dense else 1

        def compare(column: Value, type: Type) -> None:
            first, differences = lang.load(self._rows[0] + column * stride, type), Variable(0, type)
            for row in lang.loop(1, self._count.value):
                differences.value |= lang.load(self._rows[row] + column * stride, type) ^ first
            lang.store(self._differs.at(column), (differences.value != 0).to(uint8))

        with when((self._job.compares_rows != 0) & (self._count.value > 0)):
            with when(self._end - self._first >= lanes):
                for column in overlapping(self._first, self._end, lanes):
                    compare(column, self._type.vector(lanes))
            with lang.otherwise():
                for column in lang.loop(self._first, self._end):
                    compare(column, self._type)

    def winner(self, x: Value) -> Value:
        windows, stride, has_fill = self._windows, self._job.source[5], "constant" in self._kind.borders
        start, count = windows.start(x) + windows.skip(x), windows.count(x)
        label, is_mixed = Variable(0, self._type), Variable(1, uint8)
        is_whole = (start >= self._first) & (start + count <= self._end) & (self._inside.value > 1 - TIE)
        with when((self._job.compares_rows != 0) & is_whole, likely=True):
            top = self._rows[0] + start * stride
            label.value, is_mixed.value = lang.load(top, self._type), self._differs[start]
            for tap in lang.loop(1, count):
                is_mixed.value |= self._differs[start + tap] | (
                    lang.load(top + tap * stride, self._type) != label.value
                ).to(uint8)
        with when(is_mixed.value != 0):
            outside = Variable(1, float64)
            for offset, weight, is_inside in self._taps(2, x):
                for row in lang.loop(select(is_inside, self._count.value, 0)):
                    self._ballot.add(lang.load(self._rows[row] + offset, self._type), weight * self._weights[row])
                outside.value -= select(is_inside, weight * self._inside.value, 0)
            if has_fill:
                self._ballot.add(self._fill, select(outside.value > TIE, outside.value, 0))
            label.value = self._ballot.winner()
        return label.value
