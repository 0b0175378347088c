"""Which pixel a tap outside the image reads. The names and meanings are those of `numpy.pad`."""

from __future__ import annotations

from rewarp.lang import Value, clamp, floor, maximum, minimum, select

PERIODIC = ("reflect", "symmetric", "wrap")
BORDERS = ("constant", "edge", *PERIODIC)


def period(border: str, length: Value) -> Value:
    """After how many pixels a periodic border repeats."""
    if border == "wrap":
        return length
    return maximum(2 * length - 2, 1) if border == "reflect" else 2 * length


def modulo(value: Value, divisor: Value) -> Value:
    """The remainder that is never negative. For floats it is within [0, divisor] whatever the value, NaN included."""
    if value.type.is_float:
        return clamp(value - floor(value / divisor) * divisor, 0, divisor)
    remainder = value % divisor
    return select(remainder < 0, remainder + divisor, remainder)


def mirror(border: str, phase: Value, length: Value) -> Value:
    """The pixel at a whole `phase` from 0 to one period, less one."""
    if border == "wrap":
        return phase
    return minimum(phase, 2 * length - (2 if border == "reflect" else 1) - phase)


def fold(border: str, index: Value, length: Value) -> Value:
    """The pixel that a whole `index` reads. With a constant border that is merely one which is safe to read."""
    if border not in PERIODIC:
        return clamp(index, 0, length - 1)
    pixel = mirror(border, modulo(index, period(border, length)), length)
    return clamp(pixel, 0, length - 1) if index.type.is_float else pixel


def is_inside(index: Value, length: Value) -> Value:
    return (index >= 0) & (index < length)
