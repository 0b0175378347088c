"""Checks of the arguments that several operations share."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Collection
from numbers import Real
from typing import Any, TypeAlias

from rewarp.arrays import Element, element_of
from rewarp.model import formats
from rewarp.model.filters import FILTERS, Filter, Label, Nearest
from rewarp.model.formats import Quant
from rewarp.ops import devices
from rewarp.ops.layout import MAX_LENGTH

Array: TypeAlias = Any
"""A NumPy array, a PyTorch tensor, a Pillow image, or any DLPack or buffer object."""

Method: TypeAlias = str | Filter


def choice(name: str, value: object, choices: Collection[Any]) -> Any:
    if value not in choices:
        error = ValueError if isinstance(value, str) else TypeError
        raise error(f"{name} is {value!r}; use one of {', '.join(map(repr, choices))}")
    return value


def flag(name: str, value: object) -> bool:
    if value.__hash__ is None or value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def number(name: str, value: object) -> float:
    """A finite number."""
    if not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not (abs(value) <= sys.float_info.max if isinstance(value, int) else math.isfinite(value)):  # or it overflows
        raise ValueError(f"{name} must be finite, not {value}")
    return float(value)


def per_axis(name: str, value: Any, rank: int) -> tuple[Any, ...]:
    """One value for all spatial axes, or one for each, in array order."""
    if type(value) is not tuple:
        return (value,) * rank
    if len(value) != rank:
        raise ValueError(f"{name} is {value!r}, but needs one value, or one for each of {rank} spatial axes")
    return value


def is_whole(value: object) -> bool:
    """Calls are remembered by equality, so 4.0 must always do for 4, or it would only after a call with 4."""
    return isinstance(value, int) or (isinstance(value, float) and value.is_integer())


def size_of(size: Any, name: str = "size") -> tuple[int, ...]:
    try:
        lengths = tuple(map(operator.index, size))
    except TypeError:
        if type(size) is not tuple or not all(map(is_whole, size)):
            shapes = "(height, width) or (depth, height, width)"
            raise TypeError(f"{name} must be {shapes} in integers, not {size!r}") from None
        lengths = tuple(map(int, size))
    if len(lengths) not in (2, 3):
        raise ValueError(f"{name} must be (height, width) or (depth, height, width), not {size!r}")
    if min(lengths) < 0 or max(lengths) > MAX_LENGTH:
        raise ValueError(f"{name} is {lengths}, but each length must be from 0 to {MAX_LENGTH}")
    return lengths


def filter_of(method: object) -> Filter:
    return method if isinstance(method, Filter) else FILTERS[choice("method", method, FILTERS)]


def check_device(device: object) -> None:
    """Also make the recipe that is being planned one for that device."""
    if device is not None:
        devices.ask_for(device)


def result_element(
    source: Element, dtype: object, filters: Collection[Filter], names: tuple[str, str] = ("x", "dtype")
) -> Element:
    """The result's type, once it is known that these filters can turn `source` into it."""
    result = (source if dtype is None else element_of(dtype)).native
    kinds = {type(filter) for filter in filters}
    if kinds == {Nearest} and result.name == source.name:
        return result
    if Label in kinds and source.name not in formats.LABELS | formats.NUMBERS:
        raise TypeError(f"method 'label' takes real numbers or bool, but x is {source.name}; use 'nearest'")
    if Label not in kinds or result.name != source.name:
        for name, element in zip(names, (source, result), strict=True):
            if element.name not in formats.NUMBERS:
                raise TypeError(
                    f"{name} is {element.name}, which only method 'nearest' can copy, without a change of type; "
                    f"use one of {', '.join(formats.NUMBERS)}"
                )
    return result


def requantisation(quant: Any, out_quant: Any, source: Element, result: Element) -> tuple[float, float]:
    """The gain and offset that `quant=` and `out_quant=` ask for. A float result holds dequantised values."""
    if out_quant is None and formats.is_integer(result):
        out_quant = quant
    return formats.requantisation(_quant("quant", quant, source), _quant("out_quant", out_quant, result))


def check_opacity(quant: Any) -> None:
    """Colours are weighted by the stored alpha, so it must be proportional to the real one."""
    if quant is not None and quant[1]:
        raise ValueError(f"alpha=True needs a zero point of 0, but quant is {quant!r}; dequantise x first")


def _quant(name: str, quant: Any, element: Element) -> Quant | None:
    if quant is None:
        return None
    if not isinstance(quant, tuple) or len(quant) != 2:
        raise TypeError(f"{name} must be rewarp.Quant(scale, zero_point), not {quant!r}")
    if element.name not in formats.NUMBERS or not formats.is_integer(element):
        raise TypeError(f"{name} describes integers of up to 32 bits, but its array is {element.name}")
    scale, zero_point = number(f"{name}'s scale", quant[0]), number(f"{name}'s zero point", quant[1])
    if scale <= 0 or not zero_point.is_integer():
        raise ValueError(f"{name} needs a positive scale and a whole zero point, but is {quant!r}")
    return Quant(scale, int(zero_point))


def fill_of(fill: Any, channels: int) -> tuple[Any, ...]:
    """One fill value, or one for each channel. Integers stay integers, since floats cannot hold all of 64 bits."""
    values = fill if type(fill) is tuple else (fill,)
    if len(values) not in (1, channels):
        raise ValueError(f"fill has {len(values)} values, but needs one, or one for each of {channels} channels")
    if not all(isinstance(value, Real | complex) for value in values):
        raise TypeError(f"fill must be a number, or one for each channel, not {fill!r}")
    if any(isinstance(value, int) and value.bit_length() > 1000 for value in values):
        raise ValueError("fill is too large for any type; use a number that the result can hold")
    return values
