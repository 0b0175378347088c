"""Fixed-point sums that take two taps at a time, in int32 lanes.

A weight with two limbs is `top * 2**16 + rest`, an int8 and an int16. Its products with the top limb are summed in
int16 lanes, at half the cost: what overflows there would also overflow the int32 that the whole sum is known to fit.
"""

from __future__ import annotations

from typing import NamedTuple

from rewarp import lang, targets
from rewarp.kernels.separable.tables import Windows
from rewarp.lang import Value, Variable, int8, int16, int32, uint8
from rewarp.model.arithmetic import Pass


class Pairs(NamedTuple):
    """Two taps, or their weights, for one vector of int16 results."""

    low: Value  # int16 pairs for the low half of each segment
    high: Value  # and for the high half
    packed: Value  # byte pairs for all of it; only two limbs use them

    @classmethod
    def from_bytes(cls, packed: Value) -> Pairs:
        low, high = (half.bitcast(int16) for half in lang.interleave(packed, lang.lift(0, packed.type)))
        return cls(low, high, packed)

    @classmethod
    def from_words(cls, low: Value, high: Value) -> Pairs:
        return cls(low, high, lang.narrow(low, high, uint8))


class PairSummer:
    def __init__(self, step: Pass, windows: Windows) -> None:
        self._windows, self._has_top = windows, step.weights.limbs == 2
        self._type = int32.filling(targets.current().width)
        bits = lang.lift(step.weights.bits) if self._has_top else windows.bits
        self._shift = (bits + step.shift).to(int32).repeat(self._type.lanes)
        self.half = lang.lift(0, self._type) if step.rounding == "down" else 1 << self._shift - 1

    def weights(self, output: Value, tap: Value) -> Pairs:
        """Of an output's `tap` and the next, in all lanes. The taps just outside its window weigh nothing."""
        rest = lang.load(self._windows.weights(output) + tap * 2, int32).repeat(self._type.lanes).bitcast(int16)
        top = lang.load(self._windows.top_limbs(output) + tap, int16).repeat(rest.lanes).bitcast(int8)
        return Pairs(rest, rest, top)

    def begin(self, taps: Pairs, weights: Pairs) -> list[Variable]:
        sums = [lang.dot_add(taps[half], weights[half], self.half) for half in range(2)]
        return [*map(Variable, sums + [lang.dot_bytes(taps.packed, weights.packed)] * self._has_top)]

    def add(self, sums: list[Variable], taps: Pairs, weights: Pairs) -> None:
        for half in range(2):
            sums[half].value = lang.dot_add(taps[half], weights[half], sums[half].value)
        if self._has_top:
            sums[2].value += lang.dot_bytes(taps.packed, weights.packed)

    def end(self, sums: list[Variable]) -> Value:
        low, high = sums[0].value, sums[1].value
        if not self._has_top:
            return lang.narrow(low >> self._shift, high >> self._shift, int16)
        return lang.narrow(low >> 16, high >> 16, int16) + sums[2].value >> (self._shift[0] - 16).to(int16)
