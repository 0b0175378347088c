"""Stage a tile: the offset, weight and slope of each tap along each axis, with the border rule already applied."""

from __future__ import annotations

from typing import Literal, NamedTuple

from rewarp import lang
from rewarp.kernels.gradients.staging import Record, Staging, lane_count
from rewarp.kernels.sampling.sources import Source, open_rows
from rewarp.kernels.sampling.staging import TILE, Tile, some
from rewarp.lang import (
    Array,
    Fields,
    Type,
    Value,
    Variable,
    float32,
    float64,
    int32,
    int64,
    loop,
    pointer,
    select,
    when,
)
from rewarp.model import borders, positions
from rewarp.model.filters import Filter
from rewarp.model.gradients import weights_and_slopes
from rewarp.model.sampling_weights import tap_count

PARAMETERS = (pointer, pointer, pointer, int64, int64, *TILE)


class Locator(NamedTuple):
    source: Source
    filter: Filter
    orders: tuple[int, ...]  # how often the weights are differentiated along each axis, x first
    borders: tuple[str, ...]
    has_reach: bool
    is_biased: bool
    cell: Type
    offset: Type
    working: Type
    use: Literal["scatter", "taps", "runs"]
    """To "scatter", a tap that is not in the band lies just behind it. Otherwise one outside the image weighs nothing,
    and in "runs" the taps along x are neighbouring pixels, of which only the first has an offset."""

    @property
    def taps(self) -> int:
        return tap_count(self.filter)

    def staging(self, scratch: Value) -> Staging:
        return Staging(scratch, self.taps, self.offset, self.working)

    @property
    def bias(self) -> float:
        return positions.BIAS + self.taps % 2 / 2 if self.is_biased else 0.0


class _Axis:
    def __init__(self, locator: Locator, job: Fields, number: int, band: tuple[Value, Value] | None) -> None:
        self.locator, self.number, self.fields, self.band = locator, number, job.axes[number], band
        self.border, self.taps, self.lanes = locator.borders[number], locator.taps, lane_count()
        fields = self.fields
        self.stride = fields.stride.to(locator.offset).repeat(self.lanes)
        self.shifts = positions.cell_shifts(self.spread(fields.margin - (self.taps - 1) // 2))
        self.length, self.last = self.spread(fields.length), self.spread(fields.length - self.taps)
        self.low, self.count = (self.spread(band[0]), self.spread(band[1])) if band else (None, self.length)
        # Further out than these, a position has the same taps under the border rule as one between them.
        if self.border in borders.PERIODIC:
            self.period = borders.period(self.border, fields.length)
            ends = -self.period, self.period
        else:
            ends = -fields.margin - self.taps - 1, fields.length - fields.margin + self.taps
        self.ends = [(end.to(float64) + locator.bias).repeat(self.lanes) for end in ends]

    def spread(self, number: Value) -> Value:
        return lang.opaque(number.to(self.locator.cell).repeat(self.lanes))

    def is_blank(self, position: Value) -> Value:
        if not self.locator.has_reach:
            return position != position  # type: ignore[no-any-return]
        low, high = ((limit + self.locator.bias).to(position.type) for limit in (self.fields.low, self.fields.high))
        return ~((position >= low) & (position <= high))

    def split(self, position: Value) -> tuple[Value, Value]:
        """The first tap and the fraction of a position, or of a nearer one that stands for it."""
        locator, (low, high) = self.locator, (end.to(position.type) for end in self.ends)
        if self.border in borders.PERIODIC:
            near, is_far = Variable(position), ~((position >= low) & (position <= high))
            with when(lang.any_lane(is_far), likely=False):
                reduced = borders.modulo(position.to(float64) - locator.bias, self.period.to(float64)) + locator.bias
                near.value = select(is_far, reduced.to(position.type), position)
            position = near.value
        else:
            position = lang.clamp(position, low, high)
        if locator.is_biased:
            return positions.split_biased(position, self.shifts, locator.working)
        return positions.split(position, self.taps % 2 == 1, self.shifts, locator.working)

    def stage(self, staging: Staging, index: Value, position: Value, blank: Value) -> Value:
        """Returns the lanes that have a tap to work on."""
        first, fraction = self.split(position)
        weights, slopes = weights_and_slopes(self.locator.filter, self.locator.orders[self.number], fraction)
        pixels = [first + tap for tap in range(self.taps)]
        if self.locator.use == "scatter":
            return self._stage_scatter(staging, index, first, pixels, weights) & ~blank
        live = Variable(~blank)
        with when(lang.any_lane(blank | (first < 0) | (first > self.last))):
            counts = [~blank] * self.taps
            if self.border == "constant":
                counts = [~blank & borders.is_inside(pixel, self.length) for pixel in pixels]
            live.value = some(counts)
            columns = [
                [select(counted, term, 0) for counted, term in zip(counts, terms, strict=True)]
                for terms in (weights, slopes)
            ]
            self._store(staging, index, *self._as_run([self._fold(pixel) for pixel in pixels], columns))
        with lang.otherwise():
            self._store(staging, index, pixels, [weights, slopes])
        return live.value

    @property
    def _is_run(self) -> bool:
        return self.locator.use == "runs" and self.number == 0

    def _fold(self, pixel: Value) -> Value:
        if self.border not in borders.PERIODIC:
            return borders.fold(self.border, pixel, self.length)
        real = float32 if self.locator.cell == int32 else float64  # vector units cannot divide integers
        return borders.fold(self.border, pixel.to(real), self.length.to(real)).to(pixel.type)

    def _as_run(self, pixels: list[Value], columns: list[list[Value]]) -> tuple[list[Value], list[list[Value]]]:
        """The neighbouring pixels that hold all these taps, each with the sum of its taps' terms."""
        if not self._is_run:
            return pixels, columns
        start = self.last
        for pixel in pixels:
            start = lang.minimum(start, pixel)
        run = [start + place for place in range(self.taps)]

        def total(own: Value, terms: list[Value]) -> Value:
            shares = [select(pixel == own, term, 0) for pixel, term in zip(pixels, terms, strict=True)]
            return sum(shares[1:], shares[0])

        return run, [[total(own, terms) for own in run] for terms in columns]

    def _stage_scatter(
        self, staging: Staging, index: Value, first: Value, pixels: list[Value], weights: list[Value]
    ) -> Value:
        if self.border != "constant":
            folded = [Variable(pixel) for pixel in pixels]
            with when(lang.any_lane((first < 0) | (first > self.last))):
                for pixel in folded:
                    pixel.value = self._fold(pixel.value)
            pixels = [pixel.value for pixel in folded]
        if self.low is not None:
            pixels = [pixel - self.low for pixel in pixels]
        unsigned = Type("uint", first.type.bits)
        places = [lang.minimum(pixel.bitcast(unsigned), self.count.bitcast(unsigned)) for pixel in pixels]
        places = [place.bitcast(first.type) for place in places]
        self._store(staging, index, places, [weights])
        return some([place < self.count for place in places])

    def _store(self, staging: Staging, index: Value, pixels: list[Value], columns: list[list[Value]]) -> None:
        for tap, pixel in enumerate(pixels[:1] if self._is_run else pixels):
            lang.store(staging.offsets(self.number, tap).at(index), pixel.to(self.locator.offset) * self.stride)
        for planes, terms in zip((staging.weights, staging.slopes), columns, strict=False):
            for tap, term in enumerate(terms):
                lang.store(planes(self.number, tap).at(index), term)


def locate(
    locator: Locator, record: Value, arrays: Value, scratch: Value, first: Value, count: Value, *corners: Value
) -> Value:
    """To scatter, the band is `count` slices of the source's outermost axis. Returns 0 if no pixel is live."""
    job, tile, staging, lanes = Fields(record, Record), Tile(*corners), locator.staging(scratch), lane_count()
    rank = locator.source.rank
    band = (first, count) if locator.use == "scatter" else None
    *inner, outer = (_Axis(locator, job, number, band if number == rank - 1 else None) for number in range(rank))
    open_row = open_rows(locator.source, job, Array(arrays, pointer), tile, range(lanes), locator.bias)
    left, any_live = tile.x.to(float64) + lang.lane_numbers(lanes, float64), Variable(0, lang.uint64)
    for row in loop(tile.rows):
        positions_at, mask, x = open_row(row), Variable(0, lang.uint64), Variable(left)
        for column in loop(0, tile.pitch, lanes):
            places, index = positions_at(column, x.value), row * tile.pitch + column
            places = places if locator.cell == int32 else [place.to(float64) for place in places]
            is_spare = lang.lane_numbers(lanes) >= (tile.width - column).to(int32)
            blank = some([is_spare, *(axis.is_blank(places[axis.number]) for axis in (*inner, outer))])
            live = outer.stage(staging, index, places[-1], blank)
            with when(lang.any_lane(live)):
                for axis in inner:
                    live &= axis.stage(staging, index, places[axis.number], blank)
                mask.value |= lang.mask_bits(live).to(lang.uint64) << column.to(lang.uint64)
            x.value += lanes
        staging.live[row] = mask.value
        any_live.value |= mask.value
    return any_live.value.bitcast(int64)
