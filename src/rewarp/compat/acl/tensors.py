"""The library's enumerations, and the checks of a tensor and its constant."""

from __future__ import annotations

from collections.abc import Collection
from enum import StrEnum
from typing import Any

import numpy as np

from rewarp.arrays import Element, Geometry
from rewarp.compat._sampling import real
from rewarp.model import formats
from rewarp.ops import arguments
from rewarp.ops.layout import Layout, layout_of

TYPES = ("uint8", "int8", "int16", "float16", "float32")


class InterpolationPolicy(StrEnum):
    NEAREST_NEIGHBOR = "NEAREST_NEIGHBOR"
    BILINEAR = "BILINEAR"
    AREA = "AREA"


class BorderMode(StrEnum):
    UNDEFINED = "UNDEFINED"
    CONSTANT = "CONSTANT"
    REPLICATE = "REPLICATE"


class SamplingPolicy(StrEnum):
    CENTER = "CENTER"
    TOP_LEFT = "TOP_LEFT"


class DataLayout(StrEnum):
    NCHW = "NCHW"
    NHWC = "NHWC"


def tensor_layout(src: Geometry, layout: Any, types: Collection[str]) -> Layout:
    """The leading axes may be left out, as if their length were 1."""
    letters = str(arguments.choice("layout", layout, DataLayout.__members__))
    if src.element.name not in types:
        raise TypeError(f"src is {src.element.name}, but in layout {letters} must be one of {', '.join(types)}")
    return layout_of(src, letters[-max(len(src.shape), 4 - letters.index("H")) :], 2, "src")


def constant_of(given: Any, element: Element) -> float:
    """The border's value, which has the tensor's type."""
    value = real("constant_border_value", given)
    if not formats.is_integer(element):
        with np.errstate(over="ignore"):
            return float(np.array(value).astype(element.name))
    low, high = formats.storage(element).limits
    if not (low <= value <= high and value.is_integer()):
        raise ValueError(f"constant_border_value is {given}, but {element.name} holds integers from {low} to {high}")
    return value
