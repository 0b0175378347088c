"""Stage 1: turn a tile's positions into source offsets and weights, and sort its pixels."""

from __future__ import annotations

import functools
from typing import NamedTuple

from rewarp import lang, targets
from rewarp.kernels.sampling.sources import Source, open_rows
from rewarp.kernels.sampling.staging import TILE, Record, Staging, Tile, every, low_bits, some
from rewarp.lang import Array, Fields, Type, Value, Variable, float64, int32, loop, pointer, select, uint64, when
from rewarp.model import borders, positions
from rewarp.model.filters import Filter
from rewarp.model.sampling_weights import tap_count, tap_weights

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


class _Axis:
    """One axis of the source. `first` is always the index of a window's first tap, counted from the held origin."""

    def __init__(self, locator: Locator, job: Fields, number: int, lanes: int) -> None:
        self.locator, self.fields, self.lanes = locator, job.axes[number], lanes
        self.border, self.slides = locator.borders[number], locator.slides[number]
        self.taps = tap_count(locator.filter)
        self.bias = _bias(locator)
        self.shift = self.spread(self.fields.margin - self.fields.origin - (self.taps - 1) // 2)
        self.stride = self.fields.stride.to(locator.offset).repeat(lanes)
        # The quick test leaves to the careful one what wide loads or the limits of a position might rule out.
        slack = job.slack if number == 0 else 0
        guard = lang.lift(0) if not locator.has_reach else self.fields.margin + self.taps % 2
        self.quick_start = self.spread(guard)
        self.quick_count = self.spread(lang.maximum(self.fields.held - self.taps + 1 - slack - 2 * guard, 0))

    def spread(self, number: Value) -> Value:
        return number.to(self.locator.cell).repeat(self.lanes)

    def split(self, position: Value) -> tuple[Value, Value]:
        locator = self.locator
        if locator.is_biased:
            cell, fraction = positions.split_biased(lang.shuffle(position, _order(self.lanes)), locator.fraction)
        else:
            cell, fraction = positions.split(position, self.taps % 2 == 1, locator.cell, locator.fraction)
        return cell + self.shift, fraction

    def natural(self, value: Value) -> Value:
        """Something computed from a position, in the order of the pixels."""
        return lang.shuffle(value, _order(self.lanes)) if self.locator.is_biased else value

    def is_quick(self, first: Value) -> Value:
        if self.locator.has_reach:
            first -= self.quick_start
        return _below(first, self.quick_count)

    def is_inside(self, first: Value) -> Value:
        return _below(first, self.spread(lang.maximum(self.fields.held - self.taps + 1, 0)))

    def misses(self, first: Value) -> Value:
        """Whether no tap lies in the image."""
        return ~_below(
            first + self.spread(self.fields.origin + self.taps - 1), self.spread(self.fields.length + self.taps - 1)
        )

    def is_beyond_reach(self, position: Value) -> Value:
        low, high = ((limit + self.bias).to(position.type) for limit in (self.fields.low, self.fields.high))
        return ~((position >= low) & (position <= high))

    def bring_near(self, position: Value, first: Value, fraction: Value) -> tuple[Value, Value]:
        """A window with the same result that is inside the image, if there is one, and else close to it."""
        if self.border == "constant":
            return first, fraction
        length, origin = self.fields.length, self.spread(self.fields.origin)
        if self.border == "edge":
            # Both ends are a whole window outside the image, and float32 holds them, as it holds any short axis.
            position = position if self.locator.cell == int32 else position.to(float64)
            ends = (-self.fields.margin - self.taps, length - self.fields.margin + self.taps)
            return self.split(lang.clamp(position, *((end.to(float64) + self.bias).to(position.type) for end in ends)))

        near, near_fraction = Variable(first), Variable(fraction)
        is_far = ~_below(first + origin + self.spread(length), self.spread(3 * length))
        with when(lang.any_lane(is_far), likely=False):
            period = borders.period(self.border, length).to(float64).repeat(self.lanes)
            reduced, reduced_fraction = self.split(borders.modulo(position.to(float64) - self.bias, period) + self.bias)
            near.value, near_fraction.value = select(is_far, reduced, first), select(is_far, reduced_fraction, fraction)
        first, fraction, length = near.value + origin, near_fraction.value, self.spread(length)
        middle = first + (self.taps - 1) // 2
        before, after = middle < 0, middle >= length
        if self.border == "wrap":
            return first + select(before, length, 0) - select(after, length, 0) - origin, fraction
        mirror = select(after, 2 * length - 1, -1) + (self.border == "reflect") * select(
            after, self.spread(lang.lift(-1)), 1
        )
        return (
            select(before | after, mirror - (self.taps - 1) - first, first) - origin,
            select(before | after, positions.whole_fraction(fraction.type) - fraction, fraction),
        )

    def slid(self, first: Value) -> Value:
        return lang.clamp(first, 0, self.spread(self.fields.held - self.taps)) if self.slides else first

    def weights(self, fraction: Value) -> list[Value]:
        if self.taps == 1:
            return []
        return tap_weights(self.locator.filter, fraction) if fraction.type.is_float else [fraction]

    def slide(self, weights: list[Value], distance: Value) -> list[Value]:
        """The weights of a window that has moved `distance` taps: an edge tap takes those of the taps beyond it."""
        distance = lang.clamp(distance, -self.taps, self.taps).to(int32)
        if len(weights) == 1:
            whole = positions.whole_fraction(weights[0].type)
            return [select(distance > 0, 0, select(distance < 0, whole, weights[0]))]
        current = [Variable(weight) for weight in weights]
        for step in loop(lang.constant(int32, self.taps - (self.border == "edge"))):
            old, zero = [weight.value for weight in current], lang.lift(0, weights[0].type)
            forward, backward = [*old[1:], zero], [zero, *old[:-1]]
            if self.border == "edge":
                forward[0], backward[-1] = old[0] + old[1], old[-1] + old[-2]
            for weight, ahead, behind in zip(current, forward, backward, strict=True):
                weight.value = select(distance > step, ahead, select(distance < -step, behind, weight.value))
        return [weight.value for weight in current]


def _bias(locator: Locator) -> float:
    return positions.BIAS + tap_count(locator.filter) % 2 / 2 if locator.is_biased else 0.0


@functools.cache
def _order(lanes: int) -> list[int]:
    """An order of float64 lanes from which shuffles within segments pick their halves in the natural order."""
    pixels = [first + lane for half in (0, 2) for first in range(half, lanes, 4) for lane in (0, 1)]
    return [pixels.index(pixel) for pixel in range(lanes)]


def _below(value: Value, count: Value) -> Value:
    """Whether `0 <= value < count`, as one signed comparison."""
    lowest = value.type.limits[0]
    return value + lowest < count + lowest


def locate(locator: Locator, record: Value, arrays: Value, scratch: Value, *corners: Value) -> Value:
    """Stage a tile, given the addresses of its maps or its matrix. Return the union of its border masks."""
    job, tile, staging = Fields(record, Record), Tile(*corners), Staging.at(scratch)
    lanes = targets.current().width // 4
    axes = [_Axis(locator, job, number, lanes) for number in range(locator.source.rank)]
    order = sorted(range(lanes), key=_order(lanes).__getitem__) if locator.is_biased else list(range(lanes))
    open_row = open_rows(locator.source, job, Array(arrays, pointer), tile, order, _bias(locator))
    left = (tile.x + job.origin[0]).to(float64) + lang.constant(float64, *order)
    valid, any_border = low_bits(tile.width), Variable(0, uint64)

    for row in loop(tile.rows):
        positions_at, x = open_row(row), Variable(left)
        staging.blank[row] = staging.border[row] = 0
        for column in loop(0, tile.pitch, lanes):
            _stage(locator, job, axes, staging, positions_at(column, x.value), row, column, row * tile.pitch + column)
            x.value += lanes
        staging.blank[row] &= valid
        staging.border[row] &= valid
        staging.inside[row] = valid & ~(staging.blank[row] | staging.border[row])
        any_border.value |= staging.border[row]
    return any_border.value


def _stage(
    locator: Locator,
    job: Fields,
    axes: list[_Axis],
    staging: Staging,
    places: list[Value],
    row: Value,
    column: Value,
    index: Value,
) -> None:
    """Stage one vector of pixels. A pixel's bits must not depend on which branch its neighbours make it take."""
    lanes = places[0].lanes

    def offset_of(firsts: list[Value]) -> Value:
        terms = [first.to(locator.offset) * axis.stride for axis, first in zip(axes, firsts, strict=True)]
        return sum(terms[1:], terms[0])

    def mark(masks: Array, pixels: Value) -> None:
        masks[row] |= lang.mask_bits(pixels).to(uint64) << column.to(uint64)

    def store_weights(number: int, weights: list[Value]) -> None:
        for tap, weight in enumerate(weights):
            lang.store(staging.weights(number * len(weights) + tap, locator.fraction).at(index), weight)

    offsets = staging.offsets(locator.offset).at(index)
    firsts, fractions = zip(*(axis.split(place) for axis, place in zip(axes, places, strict=True)), strict=True)
    with when(lang.all_lanes(every([axis.is_quick(first) for axis, first in zip(axes, firsts, strict=True)]))):
        lang.store(offsets, offset_of(list(firsts)))
        for number, (axis, fraction) in enumerate(zip(axes, fractions, strict=True)):
            store_weights(number, axis.weights(fraction))
    with lang.otherwise():
        blank = some([_is_blank(*items) for items in zip(axes, places, firsts, strict=True)])
        mark(staging.blank, blank)
        safe = job.safe_offset.to(locator.offset).repeat(lanes)
        lang.store(offsets, safe)
        with when(~lang.all_lanes(blank)):
            moved = []
            for number, axis in enumerate(axes):
                first, fraction = axis.bring_near(places[number], firsts[number], fractions[number])
                weights = axis.weights(fraction)
                moved.append(axis.slid(first))
                store_weights(number, weights)
                if axis.slides and weights:
                    with when(lang.any_lane(moved[-1] != first)):
                        store_weights(number, axis.slide(weights, moved[-1] - first))
                lang.store(staging.first_taps(number, locator.cell).at(index), moved[-1])
            offset = offset_of(moved)
            inside = every([axis.is_inside(first) for axis, first in zip(axes, moved, strict=True)])
            inside &= (offset <= job.last_offset.to(locator.offset)) & ~blank
            lang.store(offsets, select(inside, offset, safe))
            mark(staging.border, ~(inside | blank))


def _is_blank(axis: _Axis, position: Value, first: Value) -> Value:
    if axis.locator.has_reach:
        return axis.natural(axis.is_beyond_reach(position if axis.locator.cell == int32 else position.to(float64)))
    return axis.misses(first) if axis.border == "constant" else axis.natural(position != position)
