"""The checks and layouts that TVM's operators share."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from rewarp import arrays
from rewarp.arrays import Geometry
from rewarp.model import formats
from rewarp.ops import arguments
from rewarp.ops.engine import Recipe
from rewarp.ops.layout import Layout, layout_of, result_geometry
from rewarp.ops.separable import perform

PLANE_LAYOUTS = ("NCHW", "NHWC")


def plane_layout(data: Geometry, layout: Any) -> Layout:
    return layout_of(data, arguments.choice("layout", layout, PLANE_LAYOUTS), 2, "data")


def in_blocks(
    letters: Any, data: Geometry, out: Geometry | None, plan: Callable[[Geometry, Geometry | None], Recipe]
) -> Recipe:
    """For "NCHW4c" or "NCHW2n4c": the recipe that `plan` makes for one block, which is NHWC, run for each block."""
    match = re.fullmatch(r"NCHW(?:(\d*|i)n)?(\d*|i)c", str(letters))
    if not match:
        raise ValueError(f"layout is {letters!r}; use 'NCHW', 'NHWC', or blocks such as 'NCHW4c' or 'NCHW2n4c'")
    inner = [group for group in match.groups() if group is not None]
    if len(data.shape) != 4 + len(inner) or any(
        named.isdigit() and int(named) != length for named, length in zip(inner, data.shape[4:], strict=True)
    ):
        raise ValueError(f"layout is {letters!r}, but data has shape {data.shape}")

    def along(values: tuple[int, ...], axes: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(values[axis] for axis in axes)

    def block(array: Geometry) -> Geometry:
        return array._replace(shape=along(array.shape, (0, 2, 3, -1)), strides=along(array.strides, (0, 2, 3, -1)))

    first = plan(block(data), None).result
    result = result_geometry(
        (first.shape[0], data.shape[1], *first.shape[1:3], *data.shape[4:]), first.element, data.kind, out
    )
    recipe, looped = plan(block(data), block(result)), (1, 4)[: len(inner)]
    lengths = along(data.shape, looped)
    indices = np.indices(lengths).reshape(len(looped), math.prod(lengths)).T
    offsets = (indices @ np.transpose([along(array.strides, looped) for array in (result, data)])).tolist()

    def work(target: Any, source: Any, *others: Any) -> None:
        for written, read in offsets:
            perform(recipe, arrays.address(target) + written, arrays.address(source) + read, *others)

    return Recipe(result, work if recipe.work else None, lambda: f"for each block, {recipe.explain()}", recipe.memory)


def check_float(name: str, array: Geometry) -> None:
    if array.element.name not in formats.NUMBERS or formats.is_integer(array.element):
        raise TypeError(f"{name} is {array.element.name}, but must hold floats, such as float32")
