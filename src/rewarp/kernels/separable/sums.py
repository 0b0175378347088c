"""Weighted sums of whole vectors with one weight a tap: across rows, planes, wide pixels or transposed columns."""

from __future__ import annotations

from collections.abc import Callable

from rewarp import lang, targets
from rewarp.arrays import Element
from rewarp.kernels.separable.records import overlapping
from rewarp.kernels.separable.tables import Windows
from rewarp.lang import SEGMENT, Value, Variable, int16, int32, uint8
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


class FixedPoint:
    """Accumulates pairs of taps in int32 lanes, and brings the sums back to int16."""

    def __init__(self, step: Pass, windows: Windows) -> None:
        self._limbs = step.weights.limbs
        self._type = int32.filling(targets.current().width)
        bits = lang.lift(step.weights.bits) if self._limbs == 2 else windows.bits
        self._shift = (bits + step.shift).to(int32).repeat(self._type.lanes)
        self._half = lang.lift(0, self._type) if step.rounding == "down" else 1 << self._shift - 1

    def begin(self, pairs: Value, weights: list[Value]) -> list[Variable]:
        starts = [lang.lift(0, self._type), self._half][-self._limbs :]
        return [Variable(lang.dot_add(pairs, weight, start)) for weight, start in zip(weights, starts, strict=True)]

    @staticmethod
    def add(sums: list[Variable], pairs: Value, weights: list[Value]) -> None:
        for total, weight in zip(sums, weights, strict=True):
            total.value = lang.dot_add(pairs, weight, total.value)

    def end(self, first: list[Variable], second: list[Variable]) -> Value:
        totals = [
            sums[0].value if self._limbs == 1 else (sums[0].value << 8) + sums[1].value for sums in (first, second)
        ]
        return lang.narrow(totals[0] >> self._shift, totals[1] >> self._shift, int16)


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
        self._pairs = None if self._is_float or step.weights.is_doubled else FixedPoint(step, windows)
        if step.weights.is_doubled:
            fraction = windows.bits + (step.shift - (15 if step.rounding == "each" else 16))
            self._unscale = (1 << 15 - fraction).to(int16).repeat(self.source_type.lanes)
        self.ahead: Value | None = None  # how many bytes past each load to prefetch

    def window(self, output: Value, tap_place: Callable[[Value], Value], *, whole: bool = False) -> Total:
        """A function from the vectors' places to their sums in the working type. Taps count from the first one read.

        Taps that weigh nothing at either end are left out, so that they let no NaN through. `whole` reads them too,
        which keeps the loop's length predictable. Pairs may ask for one tap more than there are.
        """
        format, windows = self._step.weights, self._windows
        weights = windows.weights(output)
        if not whole:
            weights += windows.skip(output) * format.size
        count = windows.taps if whole else windows.count(output)

        def tap(number: Value) -> tuple[list[Value], list[Value]]:
            address = weights + number * format.size
            if self._is_float:
                return [tap_place(number)], [lang.load(address, format.type).repeat(self.source_type.lanes)]
            limbs = [address + (windows.stride >> 1) * limb for limb in range(format.limbs)]
            repeated = [lang.load(limb, int32).repeat(self._width // 4).bitcast(int16) for limb in limbs]
            return [tap_place(number + later) for later in range(2 if self._pairs else 1)], repeated

        first_places, first_weights = tap(lang.lift(0))

        def sum_singly(places: list[Value]) -> list[Value]:
            sums = [Variable(self._weighted(value, *first_weights)) for value in self._load(*first_places, places)]
            for number in lang.loop(1, count):
                (place,), (weight,) = tap(number)
                for total, value in zip(sums, self._load(place, places), strict=True):
                    total.value = (
                        lang.fma(value, weight, total.value)
                        if self._is_float
                        else total.value + self._weighted(value, weight)
                    )
            return [
                total.value if self._is_float else lang.multiply_round(total.value, self._unscale) for total in sums
            ]

        def sum_pairs(places: list[Value]) -> list[Value]:
            assert self._pairs
            sums = [self._pairs.begin(pairs, first_weights) for pairs in self._interleaved(first_places, places)]
            for number in lang.loop(2, count, 2):
                tap_places, limbs = tap(number)
                for limb_sums, pairs in zip(sums, self._interleaved(tap_places, places), strict=True):
                    self._pairs.add(limb_sums, pairs, limbs)
            return [self._pairs.end(*two) for two in zip(sums[::2], sums[1::2], strict=True)]

        return sum_pairs if self._pairs else sum_singly

    def _weighted(self, value: Value, weight: Value) -> Value:
        if self._is_float:
            return value * weight
        return (lang.multiply_round if self._step.rounding == "each" else lang.multiply_high)(value, weight)

    def _load(self, tap_place: Value, places: list[Value]) -> list[Value]:
        type = self.source_type
        addresses = [place + tap_place if place.type == lang.pointer else tap_place + place for place in places]
        if self.ahead is not None:
            for address in addresses[:: max(64 // type.size, 1)]:
                lang.prefetch(address + self.ahead)
        stored = [lang.load(address, type) for address in addresses]
        if not self._is_float:
            return stored
        return [formats.widen(vector, self._step.source, self._step.weights.type) for vector in stored]

    def _interleaved(self, tap_places: list[Value], places: list[Value]) -> list[Value]:
        """The int16 lanes of two taps in turn."""
        first, second = (self._load(tap_place, places) for tap_place in tap_places)
        pairs = [half for two in zip(first, second, strict=True) for half in lang.interleave(*two)]
        return [half for vector in pairs for half in widen_bytes(vector)] if self._step.source.size == 1 else pairs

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


def widen_bytes(vector: Value) -> list[Value]:
    """As int16: the low half of each segment, then the high half."""
    return [half.bitcast(int16) for half in lang.interleave(vector, lang.lift(0, vector.type))]


def _reorder(vector: Value, order: list[int]) -> Value:
    """Rearrange equal parts."""
    lanes = vector.lanes // len(order)
    return lang.shuffle(vector, [part * lanes + lane for part in order for lane in range(lanes)])
