"""Weighted sums of whole vectors with one weight a tap: across rows, planes, wide pixels or transposed columns."""

from __future__ import annotations

from collections.abc import Callable

from rewarp import lang, targets
from rewarp.arrays import Element
from rewarp.kernels.separable.pairs import Pairs, PairSummer
from rewarp.kernels.separable.records import overlapping
from rewarp.kernels.separable.tables import Windows
from rewarp.lang import SEGMENT, Array, Value, Variable, int16, int32, uint8
from rewarp.model import formats
from rewarp.model.arithmetic import FLOATS, WORD, Pass, narrow


def working_element(step: Pass) -> Element:
    return FLOATS.get(step.weights.type, WORD)


def unit_length(step: Pass) -> int:
    """Elements in the shortest run that `Summer` handles."""
    width = targets.current().width
    if step.weights.type.is_float:
        return width // step.weights.type.size
    return width // min(step.source.size, step.target.size)


Total = Callable[[list[Value]], list[Value]]


class Summer:
    """Sums windows, for several vectors at once. A vector of a tap is at the sum of the tap's place and its own, one
    of which is a pointer."""

    def __init__(self, step: Pass, windows: Windows, lanes: int = 0) -> None:
        """Floats may be summed in fewer `lanes` than a vector has."""
        self._step, self._windows, self._width = step, windows, targets.current().width
        self._is_float = step.weights.type.is_float
        stored = formats.storage(step.source)
        self.source_type = stored.vector(lanes or unit_length(step)) if self._is_float else stored.filling(self._width)
        self._pairs = None if self._is_float or step.weights.is_doubled else PairSummer(step, windows)
        if step.weights.is_doubled:
            fraction = windows.bits + (step.shift - (15 if step.rounding == "each" else 16))
            self._unscale = (1 << 15 - fraction).to(int16).repeat(self.source_type.lanes)

    def window(
        self, output: Value, tap_place: Callable[[Value], Value], *, whole: bool = False, known: int = 0
    ) -> Total:
        """A function from the vectors' places to their sums in the working type. Taps count from the first one read.

        Taps that weigh nothing at either end are left out, so that they let no NaN through. `whole` reads them too,
        which keeps the loop's length predictable; if there are `known` to be so many, it is unrolled.
        Pairs may ask for one tap more than there are.
        """
        windows = self._windows
        first, count = (lang.lift(0), windows.taps) if whole else (windows.skip(output), windows.count(output))
        if self._pairs:
            return self._sum_pairs(self._pairs, output, tap_place, first, count)
        format, lanes = self._step.weights, self.source_type.lanes
        weights = Array(windows.weights(output) + first * format.size, int32 if format.is_doubled else format.type)

        def tap(number: Value) -> tuple[Value, Value]:
            return tap_place(number), weights[number].repeat(lanes >> format.is_doubled).bitcast(format.type)

        first_place, first_weight = tap(lang.lift(0))

        def total(places: list[Value]) -> list[Value]:
            sums = [Variable(self._weighted(value, first_weight)) for value in self._load(first_place, places)]
            for number in map(lang.lift, range(1, known)) if known else lang.loop(1, count):
                place, weight = tap(number)
                for partial, value in zip(sums, self._load(place, places), strict=True):
                    partial.value = self._weighted(value, weight, partial.value)
            return [one.value if self._is_float else lang.multiply_round(one.value, self._unscale) for one in sums]

        return total

    def _sum_pairs(
        self, summer: PairSummer, output: Value, tap_place: Callable[[Value], Value], first: Value, count: Value
    ) -> Total:
        def pair(number: Value) -> tuple[list[Value], Pairs]:
            return [tap_place(number), tap_place(number + 1)], summer.weights(output, first + number)

        first_places, first_weights = pair(lang.lift(0))

        def total(places: list[Value]) -> list[Value]:
            sums = [summer.begin(taps, first_weights) for taps in self._interleaved(first_places, places)]
            for number in lang.loop(2, count, 2):
                tap_places, weights = pair(number)
                for partial, taps in zip(sums, self._interleaved(tap_places, places), strict=True):
                    summer.add(partial, taps, weights)
            return list(map(summer.end, sums))

        return total

    def _weighted(self, value: Value, weight: Value, addend: Value | None = None) -> Value:
        if self._is_float:
            return value * weight if addend is None else lang.fma(value, weight, addend)
        product = (lang.multiply_round if self._step.rounding == "each" else lang.multiply_high)(value, weight)
        return product if addend is None else addend + product

    def _load(self, tap_place: Value, places: list[Value]) -> list[Value]:
        type = self.source_type
        addresses = [place + tap_place if place.type == lang.pointer else tap_place + place for place in places]
        stored = [lang.load(address, type) for address in addresses]
        if not self._is_float:
            return stored
        return [formats.widen(vector, self._step.source, self._step.weights.type) for vector in stored]

    def _interleaved(self, tap_places: list[Value], places: list[Value]) -> list[Pairs]:
        first, second = (self._load(tap_place, places) for tap_place in tap_places)
        halves = [lang.interleave(*two) for two in zip(first, second, strict=True)]
        if self._step.source.size == 1:
            return [Pairs.from_bytes(half) for two in halves for half in two]
        return [Pairs.from_words(*two) for two in halves]

    def stored(self, sums: list[Value]) -> list[Value]:
        """Sums as vectors of the target's elements, in order."""
        step = self._step
        if self._is_float:
            return [narrow(total, step) for total in sums]
        # Widening and narrowing both work segment by segment, so the order needs mending only after just one of them.
        segments = self._width // SEGMENT
        stored = []
        for first, second in zip(sums[::2], sums[1::2], strict=True):
            if step.target.size == 2:
                order = [side * segments + segment for segment in range(segments) for side in range(2)]
                stored += lang.split(_reorder(lang.concatenate([first, second]), order), 2)
            elif step.source.size == 2:
                order = [segment * 2 + side for side in range(2) for segment in range(segments)]
                stored.append(_reorder(lang.narrow(first, second, uint8), order))
            else:
                stored.append(lang.narrow(first, second, uint8))
        return stored

    def run(self, total: Total, target: Value, first: Value, end: Value, units: int) -> None:
        """Sum and store the elements from `first` to `end`, `units` at a time."""
        step, type = self._step, self.source_type
        length = units * unit_length(step)
        for element in overlapping(first, end, length):
            places = [element * step.source.size + vector * type.size for vector in range(length // type.lanes)]
            for number, vector in enumerate(self.stored(total(places))):
                lang.store(target + element * step.target.size + number * vector.type.size, vector)


def _reorder(vector: Value, order: list[int]) -> Value:
    """Rearrange equal parts."""
    lanes = vector.lanes // len(order)
    return lang.shuffle(vector, [part * lanes + lane for part in order for lane in range(lanes)])
