"""From a position to the taps along one axis, for a vector of pixels or for one GPU thread's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, NamedTuple

from rewarp import lang
from rewarp.kernels.sampling.sources import Source
from rewarp.lang import Fields, Type, Value, Variable, float64, select, when
from rewarp.model import borders, positions
from rewarp.model.filters import Filter
from rewarp.model.gradients import weights_and_slopes
from rewarp.model.sampling_weights import tap_count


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

    @property
    def bias(self) -> float:
        return positions.BIAS + self.taps % 2 / 2 if self.is_biased else 0.0


class TapAxis:
    def __init__(self, locator: Locator, job: Fields, number: int, lanes: int) -> None:
        """`job` has the field `axes`."""
        self.locator, self.number, self.fields = locator, number, job.axes[number]
        self.border, self.taps, self.lanes = locator.borders[number], locator.taps, lanes
        fields = self.fields
        self.stride = fields.stride.to(locator.offset).repeat(lanes)
        self.shifts = positions.cell_shifts(self.spread(fields.margin - (self.taps - 1) // 2))
        self.length, self.last = self.spread(fields.length), self.spread(fields.length - self.taps)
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
        limits: list[Value] = [self.fields.low, self.fields.high]
        low, high = ((limit + self.locator.bias).to(position.type) for limit in limits)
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

    def weigh(self, position: Value) -> tuple[list[Value], list[Value], list[Value]]:
        """Each tap's pixel before the border rule, its weight and its slope."""
        first, fraction = self.split(position)
        weights, slopes = weights_and_slopes(self.locator.filter, self.locator.orders[self.number], fraction)
        return [first + tap for tap in range(self.taps)], weights, slopes

    def counts(self, pixels: Sequence[Value], blank: Value) -> list[Value]:
        """Whether each tap reads the image."""
        if self.border != "constant":
            return [~blank] * self.taps
        return [~blank & borders.is_inside(pixel, self.length) for pixel in pixels]


def only(counts: Sequence[Value], terms: Sequence[Value]) -> list[Value]:
    return [select(counted, term, 0) for counted, term in zip(counts, terms, strict=True)]
