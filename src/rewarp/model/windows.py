"""The window of each output along an axis: where it starts, what its taps weigh, and how weights are rounded."""

from __future__ import annotations

from typing import NamedTuple

from rewarp import lang
from rewarp.lang import Value, Variable, float32, select
from rewarp.model.arithmetic import Weights
from rewarp.model.filters import Filter, Nearest
from rewarp.model.placements import Span


class Window:
    """The windows around a vector of float64 centres.

    Without a border the taps outside are dropped, with "edge" their weights go to the edge pixel, and with any other
    they stay, for whoever reads the pixels to resolve.
    """

    def __init__(
        self, filter: Filter, border: str | None, centre: Value | Span, stretch: Value, length: Value, taps: Value
    ):
        if isinstance(centre, Span):
            centre, stretch = centre
        if border is None:  # a window that would miss the image reads its edge
            centre = lang.minimum(centre, length + filter.reach(stretch) - 0.5 - lang.minimum(stretch, 1) * 2.0**-20)
        self._filter, self._border, self._centre, self._stretch, self._length = filter, border, centre, stretch, length
        self._is_nearest = type(filter) is Nearest
        self.start = lang.floor(centre if self._is_nearest else centre - filter.reach(stretch) + 0.5)
        self._overhangs = [Variable(0, centre.type), Variable(0, centre.type)]
        if border == "edge" and not self._is_nearest:
            self._weigh_overhangs(taps)
        if border in (None, "edge"):
            self.start = lang.clamp(self.start, 0, length - 1)

    def _filter_weight(self, pixel: Value) -> Value:
        return self._filter.stretched_weight(pixel - self._centre + 0.5, self._stretch)

    def _weigh_overhangs(self, taps: Value) -> None:
        before, after = self._overhangs
        with lang.when(lang.any_lane((self.start < 0) | (self.start + taps.to(self.start.type) > self._length))):
            for tap in lang.loop(taps):
                pixel = self.start + tap.to(self.start.type)
                weight = self._filter_weight(pixel)
                before.value += select(pixel < 0, weight, 0)
                after.value += select(pixel >= self._length, weight, 0)

    def weight(self, tap: Value) -> Value:
        """Before normalising."""
        if self._is_nearest:
            return lang.lift(1, self.start.type)
        pixel = self.start + tap.to(self.start.type)
        weight = self._filter_weight(pixel)
        if self._border == "edge":
            before, after = self._overhangs
            weight += select(pixel == 0, before.value, 0) + select(pixel == self._length - 1, after.value, 0)
        return select(pixel < self._length, weight, 0) if self._border in (None, "edge") else weight


class ListedWindow:
    """The windows of a vector of outputs, from a float64 row for each: its start, then weights that are final."""

    def __init__(self, rows: Value, outputs: Value, taps: Value) -> None:
        self._rows, self._offsets = rows, outputs.to(lang.int64) * (8 * taps + 8)
        self.start = lang.gather(rows, self._offsets, lang.float64)

    def weight(self, tap: Value) -> Value:
        return lang.gather(self._rows + (8 * tap + 8), self._offsets, lang.float64)


def fractional_bits(format: Weights, largest: Value) -> Value:
    """The most that the format allows, given the largest magnitude among the weights."""
    bits = Variable(format.bits)
    if format.is_adaptive:
        # A carried rounding can add nearly a whole unit to a weight, where a plain one adds half.
        limit = 2**15 - (1 if format.rounding == "carried" else 0.5)
        with lang.while_(lambda: (largest * (1 << bits.value).to(largest.type) >= limit) & (bits.value > 7)):
            bits.value -= 1
    return bits.value


class Rounder(NamedTuple):
    """Rounds a window's normalised weights, one after another, to whole multiples of `1 / one`."""

    format: Weights
    one: Value
    exact_sum: Variable
    rounded_sum: Variable

    def __call__(self, weight: Value) -> Value:
        if self.format.rounding == "single":
            return lang.rint(weight.to(float32).to(weight.type) * self.one)
        if self.format.rounding == "away":
            return lang.trunc(weight * self.one + select(weight < 0, lang.lift(-0.5, weight.type), 0.5))
        self.exact_sum.value += weight
        earlier, self.rounded_sum.value = self.rounded_sum.value, lang.rint(self.exact_sum.value * self.one)
        return self.rounded_sum.value - earlier
