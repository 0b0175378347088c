"""Number formats: how stored elements become floats to compute with, and how results are stored."""

from __future__ import annotations

from typing import NamedTuple

from rewarp import lang
from rewarp.arrays import Element
from rewarp.lang import Type, Value, float32, float64, int32, select, uint16, uint32
from rewarp.model.roundings import Rounding

NUMBERS: dict[str, Type] = {
    "uint8": lang.uint8,
    "int8": lang.int8,
    "uint16": uint16,
    "int16": lang.int16,
    "uint32": uint32,
    "int32": int32,
    "float16": uint16,  # half types are only ever held as bits
    "bfloat16": uint16,
    "float32": float32,
    "float64": float64,
}
"""The elements that can be filtered, and the type that each is loaded as."""

LABELS: dict[str, Type] = {
    **{name: type for name, type in NUMBERS.items() if "int" in name},
    "uint64": lang.uint64,
    "int64": lang.int64,
    "bool": lang.uint8,
}


def is_integer(element: Element) -> bool:
    return element.name in LABELS


def storage(element: Element) -> Type:
    """The type that a number or a label is loaded as."""
    return NUMBERS.get(element.name) or LABELS[element.name]


def float_for(*elements: Element) -> Type:
    """The narrowest float that is exact enough for all these elements."""
    return float64 if any(element.size >= 4 and element.name != "float32" for element in elements) else float32


def in_native_order(stored: Value, element: Element) -> Value:
    """Convert between an element's byte order and the machine's, either way."""
    if not element.swapped:
        return stored
    return lang.swap_bytes(stored.bitcast(Type("uint", stored.type.bits))).bitcast(stored.type)


def widen(stored: Value, element: Element, working: Type) -> Value:
    """Stored elements as floats."""
    stored = in_native_order(stored, element)
    if element.name == "float16":
        stored = lang.widen_half(stored)
    elif element.name == "bfloat16":
        stored = (stored.to(uint32) << 16).bitcast(float32)
    elif element.size < 4:
        stored = stored.to(int32)  # vector units convert from signed 32-bit integers best
    return stored.to(working)


def narrow(value: Value, element: Element, rounding: Rounding | None = None) -> Value:
    """Floats as stored elements: rounded to nearest with ties to even, and for integers saturated, with NaN as 0."""
    type = storage(element)
    if element.name == "float16":
        stored = lang.narrow_half(value.to(float32))
    elif element.name == "bfloat16":
        bits = value.to(float32).bitcast(uint32)
        stored = select(value != value, 0x7FC0, bits + 0x7FFF + (bits >> 16 & 1) >> 16).to(uint16)
    elif type.is_float:
        stored = value.to(type)
    else:
        stored = _round_and_saturate(rounding.whole(value) if rounding else value, type)
    return in_native_order(stored, element)


def _round_and_saturate(value: Value, type: Type) -> Value:
    low, high = type.limits
    if low < 0:
        value = select(value != value, 0, value)
    if type.bits == 32:
        return lang.rint(lang.clamp(value.to(float64), low, high)).to(type)
    value = lang.clamp(value, low, high)
    whole = lang.round_to_int32(value) if value.type.bits == 32 else lang.rint(value).to(int32)
    # The second clamp changes nothing, but lets the compiler narrow with a saturating instruction.
    return lang.clamp(whole, low, high).to(type)


class Quant(NamedTuple):
    """A stored integer `q` stands for `(q - zero_point) * scale`.

    >>> Quant(0.5, 128)
    Quant(scale=0.5, zero_point=128)
    """

    scale: float
    zero_point: int = 0


def requantisation(source: Quant | None, result: Quant | None) -> tuple[float, float]:
    """The gain and offset that turn a weighted mean of stored values into the value to store."""
    source, result = source or Quant(1.0), result or Quant(1.0)
    gain = source.scale / result.scale
    return gain, result.zero_point - source.zero_point * gain


def premultiply(channels: list[Value]) -> list[Value]:
    """Weight colours by the last channel. Its scale cancels in `unpremultiply`, so it need not be known."""
    return [colour * channels[-1] for colour in channels[:-1]] + channels[-1:]


def unpremultiply(channels: list[Value]) -> list[Value]:
    """Undo `premultiply`. Where nothing is opaque the colour is 0."""
    alpha = channels[-1]
    return [select(alpha <= 0, 0, colour / alpha) for colour in channels[:-1]] + channels[-1:]
