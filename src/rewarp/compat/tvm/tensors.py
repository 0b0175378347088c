"""The checks that TVM's operators share."""

from __future__ import annotations

from typing import Any

from rewarp.arrays import Geometry
from rewarp.model import formats
from rewarp.ops import arguments
from rewarp.ops.layout import Layout, layout_of

PLANE_LAYOUTS = ("NCHW", "NHWC")


def plane_layout(data: Geometry, layout: Any) -> Layout:
    return layout_of(data, arguments.choice("layout", layout, PLANE_LAYOUTS), 2, "data")


def check_float(name: str, array: Geometry) -> None:
    if array.element.name not in formats.NUMBERS or formats.is_integer(array.element):
        raise TypeError(f"{name} is {array.element.name}, but must hold floats, such as float32")
