"""Stage 1: turn a tile's positions into source offsets and weights, and sort its pixels."""

from __future__ import annotations

import functools
from dataclasses import replace
from typing import NamedTuple

from rewarp import lang, targets
from rewarp.kernels.sampling.sources import Source, open_rows, read_matrix
from rewarp.kernels.sampling.staging import (
    BLANK,
    BORDER,
    CELL_BITS,
    INSIDE,
    SHIFTED,
    TILE,
    TILE_ROWS,
    Record,
    Staging,
    Tile,
    every,
    low_bits,
    some,
)
from rewarp.kernels.sampling.weigh import slide
from rewarp.lang import Array, Fields, Type, Value, Variable, float64, int32, int64, loop, pointer, select, uint64, when
from rewarp.model import borders, positions
from rewarp.model.filters import Filter
from rewarp.model.positions import Matrix
from rewarp.model.sampling_weights import is_known, tap_count, tap_weights

PARAMETERS = (pointer, pointer, pointer, *TILE)


class Locator(NamedTuple):
    source: Source
    filter: Filter
    borders: tuple[str, ...]  # x first
    slides: tuple[bool, ...]  # whether an axis moves a window that overhangs back inside, along with its weights
    has_reach: bool
    is_biased: bool
    cell: Type
    offset: Type
    fraction: Type
    stages_cells: bool = False  # in place of offsets
    finds_shifts: bool = False


class SourceAxis:
    """One axis of the source. `first` is always the index of a window's first tap, counted from the held origin."""

    def __init__(self, locator: Locator, job: Fields, number: int, lanes: int) -> None:
        self.locator, self.fields, self.lanes = locator, job.axes[number], lanes
        self.border, self.slides = locator.borders[number], locator.slides[number]
        self.taps = tap_count(locator.filter)
        self.bias = _bias(locator)
        fields, taps = self.fields, self.taps
        self.stride = fields.stride.to(locator.offset).repeat(lanes)
        self.shifts = positions.cell_shifts(self.spread(fields.margin - fields.origin - (taps - 1) // 2))
        self.start, self.length = self.spread(-fields.origin), self.spread(fields.length)
        self.last = self.spread(fields.held - taps)
        self.touching = self.spread(1 - taps - fields.origin), self.spread(fields.length - 1 - fields.origin)
        # The quick test leaves to the careful one what wide loads or the reach of a position might rule out.
        slack = job.slack if number == 0 else 0
        guard = fields.margin + taps % 2 if locator.has_reach else lang.lift(0)
        count, lowest = lang.maximum(fields.held - taps + 1 - slack - 2 * guard, 0), locator.cell.limits[0]
        self.quick = self.spread(lowest - guard), self.spread(lowest + count)

    def spread(self, number: Value) -> Value:
        """A number in every lane, computed here and not again in a loop."""
        return lang.opaque(number.to(self.locator.cell).repeat(self.lanes))

    def split(self, position: Value) -> tuple[Value, Value]:
        if self.locator.is_biased:
            return positions.split_biased(self.natural(lang.opaque(position)), self.shifts, self.locator.fraction)
        return positions.split(position, self.taps % 2 == 1, self.shifts, self.locator.fraction)

    def natural(self, value: Value) -> Value:
        """Something computed from a position, in the order of the pixels."""
        return lang.shuffle(value, _order(self.lanes)) if self.locator.is_biased else value

    def is_quick(self, first: Value) -> Value:
        """One comparison tests both ends of a range that starts at the lowest integer."""
        return first + self.quick[0] < self.quick[1]

    def overhangs(self, first: Value) -> Value:
        return (first < 0) | (first > self.last)

    def misses(self, first: Value) -> Value:
        """Whether no tap lies in the image."""
        return (first < self.touching[0]) | (first > self.touching[1])

    def ends(self, type: Type) -> list[Value]:
        """Two positions that are a whole window outside the image. float32 holds them if the axis is short."""
        margin = self.fields.margin
        ends = (-margin - self.taps - 1, self.fields.length - margin + self.taps)
        return [(end.to(float64) + self.bias).to(type) for end in ends]

    def is_beyond_reach(self, position: Value) -> Value:
        limits: list[Value] = [self.fields.low, self.fields.high]
        low, high = ((limit + self.bias).to(position.type) for limit in limits)
        return ~((position >= low) & (position <= high))

    def bring_near(self, position: Value, first: Value, fraction: Value) -> tuple[Value, Value]:
        """A window with the same result that is inside the image, if there is one, and else close to it."""
        if self.border == "constant":
            return first, fraction
        if self.border == "edge":
            position = position if self.locator.cell == int32 else position.to(float64)
            return self.split(lang.clamp(position, *self.ends(position.type)))

        near, near_fraction, length = Variable(first - self.start), Variable(fraction), self.length
        is_far = (near.value < -length) | (near.value > length + length)
        with when(lang.any_lane(is_far), likely=False):
            period = borders.period(self.border, self.fields.length).to(float64).repeat(self.lanes)
            reduced, reduced_fraction = self.split(borders.modulo(position.to(float64) - self.bias, period) + self.bias)
            near.value = select(is_far, reduced - self.start, near.value)
            near_fraction.value = select(is_far, reduced_fraction, fraction)
        first, fraction = near.value, near_fraction.value
        middle = first + (self.taps - 1) // 2
        before, after = middle < 0, middle >= length
        if self.border == "wrap":
            return first + select(before, length, 0) - select(after, length, 0) + self.start, fraction
        if not is_known(self.locator.filter):  # a mirrored window has the same result only under a symmetric filter
            return first + self.start, fraction
        is_reflect = self.border == "reflect"
        mirror = select(after, length + length - (self.taps + is_reflect), is_reflect - self.taps)
        return (
            select(before | after, mirror - first, first) + self.start,
            select(before | after, positions.whole_fraction(fraction.type) - fraction, fraction),
        )

    def staged(self, fraction: Value, distance: Value | None) -> list[Value]:
        """The weights of a window that may have slid, or for a long filter what `weigh` makes them of."""
        if self.taps == 1:
            return []
        if self.taps > 2:
            whole = Type("int", fraction.type.bits, self.lanes)
            slid = (
                lang.constant(whole, 0) if distance is None else lang.clamp(distance, -self.taps, self.taps).to(whole)
            )
            return [fraction, slid] if self.slides else [fraction]
        if fraction.type.is_float:
            weights = tap_weights(self.locator.filter, fraction)
            return weights if distance is None else slide(weights, distance, self.border)
        if distance is None:
            return [fraction]
        return [select(distance > 0, 0, select(distance < 0, positions.whole_fraction(fraction.type), fraction))]


def _bias(locator: Locator) -> float:
    return positions.BIAS + tap_count(locator.filter) % 2 / 2 if locator.is_biased else 0.0


@functools.cache
def _order(lanes: int) -> list[int]:
    """An order of float64 lanes from which shuffles within segments pick their halves in the natural order."""
    pixels = [first + lane for half in (0, 2) for first in range(half, lanes, 4) for lane in (0, 1)]
    return [pixels.index(pixel) for pixel in range(lanes)]


def locate(locator: Locator, record: Value, arrays: Value, scratch: Value, *corners: Value) -> Value:
    """Stage a tile, given the addresses of its maps or its matrix. Return the kinds of pixel that it has."""
    job, tile, staging = Fields(record, Record), Tile(*corners), Staging.at(scratch)
    lanes, source, addresses = targets.current().width // 4, locator.source, Array(arrays, pointer)
    stager = _Stager(locator, job, [SourceAxis(locator, job, number, lanes) for number in range(source.rank)], staging)
    order = sorted(range(lanes), key=_order(lanes).__getitem__) if locator.is_biased else list(range(lanes))
    left = (tile.x + job.origin[0]).to(float64) + lang.constant(float64, *order)
    kinds = Variable(0)
    if isinstance(source.positions, Matrix) and source.positions.is_exact:
        entries = read_matrix(source.positions, source.rank, addresses[0])
        kinds.value = _locate_uniform(stager, source.positions, entries, tile, left)

    with when(kinds.value == 0):
        open_row = open_rows(source, job, addresses, tile, order, _bias(locator))
        masks = uint64.vector(lanes // 2)
        for row in loop(0, tile.rows, masks.lanes):
            for plane in (staging.blank, staging.border):
                lang.store(plane.at(row), lang.constant(masks, 0))
        for row in loop(tile.rows):
            positions_at, x = open_row(row), Variable(left)
            for column in loop(0, tile.pitch, lanes):
                stager.store(positions_at(column, x.value), row, column, row * tile.pitch + column)
                x.value += lanes
        for row in loop(0, tile.rows, masks.lanes):
            valid = select(lang.lane_numbers(masks.lanes, int64) < tile.rows - row, low_bits(tile.width), 0)
            blank, border = (lang.load(plane.at(row), masks) & valid for plane in (staging.blank, staging.border))
            for plane, mask, kind in (
                (staging.inside, valid & ~(blank | border), INSIDE),
                (staging.blank, blank, BLANK),
                (staging.border, border, BORDER),
            ):
                lang.store(plane.at(row), mask)
                kinds.value |= select(lang.any_lane(mask != 0), kind, 0)
    return kinds.value


def _locate_uniform(stager: _Stager, matrix: Matrix, entries: list[list[Value]], tile: Tile, left: Value) -> Value:
    """Stage a tile whose corners show that its pixels are all of one kind, and return that kind, or else 0.

    Under perspective the corners are only a good guess, which is checked on the way.
    """
    job, staging, lanes, rank = stager.job, stager.staging, left.lanes, len(stager.axes)
    x, y, z = ((start + job.origin[axis]).to(float64) for axis, start in enumerate(tile[:3]))
    right, down = (lang.constant(float64, *(lane >> bit & 1 for lane in range(lanes))) for bit in (0, 1))
    corners = [x + right * (tile.pitch - 1).to(float64), y + down * (tile.rows - 1).to(float64), z]
    biases = [_bias(stager.locator)] * rank
    extremes = matrix.at(entries, corners[:rank], biases)
    is_inside, is_blank = (
        lang.all_lanes(stager.quick(stager.split(extremes)[0])),
        stager.are_far(extremes) & (not matrix.perspective),
    )
    starts, valid = [Array(lang.allocate(8 * TILE_ROWS), float64) for _ in entries], low_bits(tile.width)
    for row in loop(0, select(is_inside | is_blank, tile.rows, 0), lanes // 2):
        for masks, is_set in ((staging.inside, is_inside), (staging.blank, ~is_inside)):
            lang.store(masks.at(row), select(is_set, valid, 0).repeat(lanes // 2))
        lang.store(staging.border.at(row), lang.constant(uint64.vector(lanes // 2), 0))
        line = [y + row.to(float64) + lang.lane_numbers(lanes // 2, float64), z][: rank - 1]
        for own, start in zip(starts, matrix.starts(entries, line, biases), strict=True):
            lang.store(own.at(row), start)
    slopes, unmarked = [[line[0].repeat(lanes)] for line in entries], replace(matrix, marks_horizon=False)
    highest = [Variable(lang.constant(axis.last.type, axis.last.type.limits[0])) for axis in stager.axes]
    is_shifted = Variable(0, lang.boolean)
    if stager.locator.finds_shifts:
        with when(is_inside):
            is_shifted.value = _stage_shift(stager, entries, extremes, [corners[0] - x, corners[1] - y])
    for column in loop(0, select(is_inside & ~is_shifted.value, tile.pitch, 0), lanes):
        across = left + column.to(float64)
        for row in loop(tile.rows):
            places = unmarked.along(slopes, [own[row] for own in starts], across, biases)
            firsts, fractions = stager.split(places)
            stager.store_quick(row * tile.pitch + column, firsts, fractions)
            for axis, first, found in zip(stager.axes, firsts, highest, strict=True) if matrix.perspective else ():
                found.value = lang.maximum(found.value, first + axis.quick[0])
    holds = every([found.value < axis.quick[1] for axis, found in zip(stager.axes, highest, strict=True)])
    kind = select(is_shifted.value, SHIFTED, INSIDE)
    return select(is_inside & lang.all_lanes(holds), kind, select(is_blank, BLANK, 0))


def _stage_shift(stager: _Stager, entries: list[list[Value]], extremes: list[Value], spans: list[Value]) -> Value:
    """Whether whole steps from a tile's first pixel reach the same cells as the matrix, with room for its roundings."""
    steps = [[lang.rint(lang.clamp(entry, -1, 1)) for entry in row[:2]] for row in entries]
    firsts = [place - x * spans[0] - y * spans[1] for place, (x, y) in zip(extremes, steps, strict=True)]
    low, high = (stager.split([first + room for first in firsts])[0] for room in (-(2.0**-20), 2.0**-20))
    across, down = (stager.offset_of([row[side].to(int32) for row in steps])[0] for side in range(2))
    for number, offset in enumerate((stager.offset_of(low)[0], across, down)):
        stager.staging.offsets(int32)[number] = offset
    agree = every([(below == below[0]) & (above == below[0]) for below, above in zip(low, high, strict=True)])
    pixel = stager.axes[0].stride[0]
    return every([lang.all_lanes(agree), (abs(across) == pixel) | (abs(down) == pixel)])


class _Stager(NamedTuple):
    """Stages vectors of pixels. A pixel's bits must not depend on which branch its neighbours make it take."""

    locator: Locator
    job: Fields
    axes: list[SourceAxis]
    staging: Staging

    def split(self, places: list[Value]) -> tuple[list[Value], list[Value]]:
        parts = [axis.split(place) for axis, place in zip(self.axes, places, strict=True)]
        return [first for first, _ in parts], [fraction for _, fraction in parts]

    def quick(self, firsts: list[Value]) -> Value:
        return every([axis.is_quick(first) for axis, first in zip(self.axes, firsts, strict=True)])

    def are_far(self, places: list[Value]) -> Value:
        """Whether all are blank for lying beyond the same end of an axis."""
        sides = [lang.constant(lang.boolean, 0)]
        for axis, place in zip(self.axes, places, strict=True):
            if axis.border == "constant" or self.locator.has_reach:
                low, high = axis.ends(float64)
                sides += lang.all_lanes(place < low), lang.all_lanes(place > high)
        return some(sides)

    def offset_of(self, firsts: list[Value]) -> Value:
        terms: list[Value] = [
            first.to(self.locator.offset) * axis.stride for axis, first in zip(self.axes, firsts, strict=True)
        ]
        return sum(terms[1:], terms[0])

    def store_weights(self, index: Value, number: int, fraction: Value, distance: Value | None) -> None:
        axis, type = self.axes[number], self.locator.fraction
        for plane, value in enumerate(axis.staged(fraction, distance), number * axis.taps if type.is_float else number):
            lang.store(self.staging.weights(plane, type).at(index), value)

    def staged_place(self, firsts: list[Value]) -> Value:
        return firsts[0] + (firsts[1] << CELL_BITS) if self.locator.stages_cells else self.offset_of(firsts)

    def store_quick(self, index: Value, firsts: list[Value], fractions: list[Value]) -> None:
        lang.store(self.staging.offsets(self.locator.offset).at(index), self.staged_place(firsts))
        for number, fraction in enumerate(fractions):
            self.store_weights(index, number, fraction, None)

    def store(self, places: list[Value], row: Value, column: Value, index: Value) -> None:
        locator, job, axes, staging = self

        def mark(masks: Array, pixels: Value) -> None:
            masks[row] |= lang.mask_bits(pixels).to(uint64) << column.to(uint64)

        firsts, fractions = self.split(places)
        with when(lang.all_lanes(self.quick(firsts)), likely=True):
            self.store_quick(index, firsts, fractions)
        with lang.otherwise():
            blank = some([gives_blank(*items) for items in zip(axes, places, firsts, strict=True)])
            mark(staging.blank, blank)
            offsets = staging.offsets(locator.offset).at(index)
            safe = lang.lift(0 if locator.stages_cells else job.safe_offset).to(locator.offset).repeat(blank.lanes)
            lang.store(offsets, safe)
            with when(~lang.all_lanes(blank)):
                moved = [
                    self.store_axis(index, *items) for items in zip(range(3), places, firsts, fractions, strict=False)
                ]
                offset = self.offset_of(moved)
                overhangs = [axis.overhangs(first) for axis, first in zip(axes, moved, strict=True) if not axis.slides]
                is_border = some([offset > job.last_offset.to(locator.offset), *overhangs])
                lang.store(offsets, select(is_border | blank, safe, self.staged_place(moved)))
                mark(staging.border, is_border & ~blank)

    def store_axis(self, index: Value, number: int, place: Value, first: Value, fraction: Value) -> Value:
        """Store the weights and the first tap of a window that may be outside, and return that tap."""
        axis = self.axes[number]
        first, fraction = axis.bring_near(place, first, fraction)
        moved = lang.clamp(first, 0, axis.last) if axis.slides else first
        self.store_weights(index, number, fraction, moved - first if axis.slides else None)
        lang.store(self.staging.first_taps(number, self.locator.cell).at(index), moved)
        return moved


def gives_blank(axis: SourceAxis, position: Value, first: Value) -> Value:
    if axis.locator.has_reach:
        return axis.natural(axis.is_beyond_reach(position if axis.locator.cell == int32 else position.to(float64)))
    return axis.misses(first) if axis.border == "constant" else axis.natural(position != position)
