"""Stage a tile: the offset, weight and slope of each tap along each axis, with the border rule already applied."""

from __future__ import annotations

from rewarp import lang
from rewarp.kernels.gradients.staging import Record, Staging, lane_count
from rewarp.kernels.gradients.taps import Locator, TapAxis, only
from rewarp.kernels.sampling.sources import open_rows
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
from rewarp.model import borders

PARAMETERS = (pointer, pointer, pointer, int64, int64, *TILE)


class _Axis(TapAxis):
    def __init__(self, locator: Locator, job: Fields, number: int, band: tuple[Value, Value] | None) -> None:
        super().__init__(locator, job, number, lane_count())
        self.low: Value | None = self.spread(band[0]) if band else None
        self.count = self.spread(band[1]) if band else self.length

    def stage(self, staging: Staging, index: Value, position: Value, blank: Value) -> Value:
        """Returns the lanes that have a tap to work on."""
        pixels, weights, slopes = self.weigh(position)
        first = pixels[0]
        if self.locator.use == "scatter":
            return self._stage_scatter(staging, index, first, pixels, weights) & ~blank
        live = Variable(~blank)
        with when(lang.any_lane(blank | (first < 0) | (first > self.last))):
            counts = self.counts(pixels, blank)
            live.value, columns = some(counts), [only(counts, weights), only(counts, slopes)]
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
    job, tile, lanes, rank = Fields(record, Record), Tile(*corners), lane_count(), locator.source.rank
    staging = Staging(scratch, locator.taps, locator.offset, locator.working)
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
