"""The filter that turns pixels into the coefficients of the B-spline through them.

It is a product, over the spline's poles z, of `(1 - z)**2 / ((1 - z q) (1 - z / q))`, where q shifts by one pixel.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from rewarp.arrays import Element
from rewarp.lang import Type, Value, float64, fma
from rewarp.model import formats

POLES: dict[int, tuple[float, ...]] = {
    0: (),  # an axis that is left alone
    2: (-0.1715728752538099,),
    3: (-0.2679491924311227,),
    4: (-0.013725429297339121, -0.36134122590022016),
    5: (-0.04309628820326465, -0.4305753470999738),
}
"""By order, the roots inside the unit circle of the polynomial whose coefficients are the B-spline's samples."""

_NEGLIGIBLE = {32: 3e-7, 64: 2e-14}  # by float width: a few of these fit well within the promised accuracy
_FLOAT32_GAIN = 60  # coefficients this much larger than the pixels still give them back within 1e-5


def float_for(orders: Sequence[int], *elements: Element) -> Type:
    """The narrowest float that holds the coefficients of these elements exactly enough."""
    checkerboard_gain = math.prod(((1 - pole) / (1 + pole)) ** 2 for order in orders for pole in POLES[order])
    return float64 if checkerboard_gain > _FLOAT32_GAIN else formats.float_for(*elements)


def horizon(pole: float, type: Type) -> int:
    """The distance from which on a pixel no longer matters."""
    return math.ceil(math.log(_NEGLIGIBLE[type.bits], -pole))


def margin(order: int, border: str | None, type: Type) -> int:
    """How far outside the image the coefficients differ from what the border's own rule would make of them."""
    return horizon(POLES[order][-1], type) if order and border in ("constant", "edge") else 0


def stencils(order: int, type: Type) -> list[tuple[int, float]]:
    """The filter as steps `x[k] += weight * (x[k - distance] + x[k + distance] - 2 x[k])`, which need no recursion.

    They come from `1 / (1 - w) = (1 + w) (1 + w**2) (1 + w**4) ...`, so each doubles the reach.
    """
    return [
        (1 << step, pole ** (1 << step) / (1 + pole ** (1 << step)) ** 2)
        for pole in POLES[order]
        for step in range((horizon(pole, type) - 1).bit_length())
    ]


def stencil(taps: Sequence[Value], weight: float) -> Value:
    """One of those steps, from its three taps."""
    return fma(taps[0] + taps[2], weight, taps[1] * (1 - 2 * weight))


def recur(own: Value, gain: float, other: Value, pole: float) -> Value:
    """`gain * own + pole * other`, a step of the recursive form."""
    # Adding this and taking it away again ends the decay into a black area before it reaches the slow subnormals.
    lift = 2.0 ** (-96 if own.type.bits == 32 else -960)
    return fma(other, pole, fma(own, gain, lift)) - lift
