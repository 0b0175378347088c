"""Weighted sums of whole vectors with one weight a tap: across rows, planes, wide pixels or transposed columns."""

from __future__ import annotations

from collections.abc import Callable

from rewarp import lang, targets
from rewarp.arrays import Element
from rewarp.kernels.separable.tables import Windows
from rewarp.lang import SEGMENT, Type, Value, Variable, int16, int32, uint8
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


class Summer:
    """Sums one output's window. `tap_address(tap)` counts from the first tap that is read."""

    def __init__(self, step: Pass, windows: Windows) -> None:
        self._step, self._windows = step, windows
        self._width = targets.current().width
        self._fixed = None if step.weights.type.is_float else FixedPoint(step, windows)

    def window(
        self, output: Value, tap_address: Callable[[Value], Value], *, whole: bool = False
    ) -> Callable[..., list[Value]]:
        """A function from a byte offset and a number of source vectors to their sums in the working type.

        Taps that weigh nothing at either end are left out, so that they let no NaN through. `whole` reads them too,
        which keeps the loop's length predictable. Fixed point may ask for one tap more than there are.
        """
        step, windows = self._step, self._windows
        weights = windows.weights(output)
        if not whole:
            weights += windows.skip(output) * step.weights.type.size
        count = windows.taps if whole else windows.count(output)

        def tap(number: Value) -> tuple[list[Value], list[Value]]:
            address = weights + number * step.weights.type.size
            if not self._fixed:
                return [tap_address(number)], [lang.load(address, step.weights.type)]
            limbs = [address + (windows.stride >> 1) * limb for limb in range(step.weights.limbs)]
            pairs = [lang.load(limb, int32).repeat(self._width // 4).bitcast(int16) for limb in limbs]
            return [tap_address(number), tap_address(number + 1)], pairs

        head = tap(lang.lift(0))
        if step.rounding == "stepwise":
            halves = [lang.load(weights + 2 * side, int16).repeat(self._width // 2) for side in range(2)]
            return lambda offset, vectors: self._sum_stepwise(head[0], halves, offset, vectors)

        def total(offset: Value, vectors: int) -> list[Value]:
            fixed = self._fixed
            if not fixed:
                sums = [Variable(value * head[1][0]) for value in self._load(head[0][0] + offset, vectors)]
                for number in lang.loop(1, count):
                    (address,), (weight,) = tap(number)
                    for partial, value in zip(sums, self._load(address + offset, vectors), strict=True):
                        partial.value = lang.fma(value, weight, partial.value)
                return [partial.value for partial in sums]
            limb_sums = [fixed.begin(pairs, head[1]) for pairs in self._pairs(head[0], offset, vectors)]
            for number in lang.loop(2, count, 2):
                addresses, pair_weights = tap(number)
                for sums, pairs in zip(limb_sums, self._pairs(addresses, offset, vectors), strict=True):
                    fixed.add(sums, pairs, pair_weights)
            return [fixed.end(*two) for two in zip(limb_sums[::2], limb_sums[1::2], strict=True)]

        return total

    @property
    def source_type(self) -> Type:
        """One source vector."""
        stored = formats.storage(self._step.source)
        return stored.filling(self._width) if self._fixed else stored.vector(unit_length(self._step))

    def _load(self, address: Value, vectors: int) -> list[Value]:
        type = self.source_type
        stored = [lang.load(address + vector * type.size, type) for vector in range(vectors)]
        if self._fixed:
            return stored
        return [formats.widen(vector, self._step.source, self._step.weights.type) for vector in stored]

    def _pairs(self, addresses: list[Value], offset: Value, vectors: int) -> list[Value]:
        """The int16 lanes of two taps in turn."""
        first, second = (self._load(address + offset, vectors) for address in addresses)
        pairs = [half for two in zip(first, second, strict=True) for half in lang.interleave(*two)]
        return [half for vector in pairs for half in widen_bytes(vector)] if self._step.source.size == 1 else pairs

    def _sum_stepwise(self, addresses: list[Value], weights: list[Value], offset: Value, vectors: int) -> list[Value]:
        first, second = (self._load(address + offset, vectors) for address in addresses)
        return [
            lang.multiply_high(upper, weights[0]) + lang.multiply_high(lower, weights[1]) + 2 >> 2
            for upper, lower in zip(first, second, strict=True)
        ]

    def stored(self, sums: list[Value]) -> list[Value]:
        """Sums as vectors of the target's elements, in order."""
        step = self._step
        if not self._fixed:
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

    def run(self, total: Callable[..., list[Value]], source_offset: Value, target: Value, units: int) -> None:
        """Sum `units` times `unit_length` elements and store them."""
        for place, vector in enumerate(
            self.stored(total(source_offset, units * unit_length(self._step) // self.source_type.lanes))
        ):
            lang.store(target + place * vector.type.size, vector)


def widen_bytes(vector: Value) -> list[Value]:
    """As int16: the low half of each segment, then the high half."""
    return [half.bitcast(int16) for half in lang.interleave(vector, lang.lift(0, vector.type))]


def _reorder(vector: Value, order: list[int]) -> Value:
    """Rearrange equal parts."""
    lanes = vector.lanes // len(order)
    return lang.shuffle(vector, [part * lanes + lane for part in order for lane in range(lanes)])
