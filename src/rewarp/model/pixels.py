"""What a separable problem does to each pixel, a list of channels, before its first pass and after its last."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from rewarp import lang
from rewarp.arrays import Element
from rewarp.lang import Value, select
from rewarp.model import formats
from rewarp.model.separable import Alpha


def converted(value: Value, source: Element, target: Element) -> Value:
    if source.name == target.name:
        return formats.in_native_order(formats.in_native_order(value, source), target)
    return formats.narrow(formats.widen(value, source, formats.float_for(source, target)), target)


def staged(values: list[Value], source: Element, target: Element, alpha: Alpha | None) -> list[Value]:
    """A stored pixel as the first pass reads it."""
    if not alpha:
        return [converted(value, source, target) for value in values]
    values = formats.premultiply([formats.widen(value, source, formats.float_for(source, target)) for value in values])
    if alpha == "bytes":
        values[:-1] = [colour * (1 / 255) for colour in values[:-1]]
    return [formats.narrow(value, target) for value in values]


def rounded(
    values: list[Value], source: Element, target: Element, alpha: Alpha | None, requantisation: Sequence[Value]
) -> list[Value]:
    """The last pass's pixel in the resample's own type. `requantisation` is empty, or a gain and an offset."""
    if not (alpha or requantisation):
        return [converted(value, source, target) for value in values]
    values = [formats.widen(value, source, formats.float_for(source, target)) for value in values]
    if alpha == "bytes":
        opacity = values[-1]
        values[:-1] = [select(opacity == 0, colour, lang.floor(colour * 255 / opacity)) for colour in values[:-1]]
    elif alpha:
        values = formats.unpremultiply(values)
    if requantisation:
        values = [lang.fma(value, *requantisation) for value in values]
    return [formats.narrow(value, target) for value in values]


def scaled(values: list[Value], scales: Iterable[Sequence[Value]], target: Element) -> list[Value]:
    """Floats, each with its own gain and offset, as they are stored."""
    return [formats.narrow(lang.fma(value, *terms), target) for value, terms in zip(values, scales, strict=True)]


def beats(score: Value, leading: Value) -> Value:
    """As in NumPy's argmax, the first of equal scores wins, and the first NaN beats everything."""
    return ~(score <= leading) & (leading == leading)  # type: ignore[no-any-return]
