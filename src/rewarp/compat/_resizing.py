"""What the drop-in resizes of neural-network runtimes share: plain windows around float32 positions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rewarp.arrays import Element, Geometry
from rewarp.model import formats
from rewarp.model.filters import Filter
from rewarp.model.grid import Grid
from rewarp.model.placements import Placement
from rewarp.model.roundings import Rounding
from rewarp.model.separable import Axis, Separable, window_length
from rewarp.ops import arguments, separable
from rewarp.ops.engine import Recipe
from rewarp.ops.layout import Layout


def axis(
    filter: Filter, placement: Placement, length: int, count: int, step: float, origin: float, border: str | None
) -> Axis:
    """An axis whose filter is not stretched."""
    taps = window_length(filter, 1.0)
    taps = taps if border else min(taps, length)
    return Axis(filter, placement, (step, origin, 1.0), length, count, step, 1.0, taps, border)


def plane_size(name: str, size: Any) -> tuple[int, ...]:
    lengths = arguments.size_of(size, name)
    if len(lengths) != 2:
        raise ValueError(f"{name} must be (height, width), not {size!r}")
    return lengths


def problem(axes: Sequence[Axis], source: Grid, result: Grid, rounding: Rounding | None, fill: float = 0) -> Separable:
    element = result.element.native
    rounding = rounding if formats.is_integer(element) else None
    return Separable(tuple(axes), source, result, element, "floats", fill=(fill,), rounding=rounding)


def recipe(
    x: Geometry,
    layout: Layout,
    size: tuple[int, ...],
    element: Element,
    out: Geometry | None,
    axis_of: Callable[[int, int, int], Axis],
    rounding: Rounding | None = None,
    fill: float = 0,
) -> Recipe:
    """`axis_of` takes an axis' number and its lengths in the source and in the result, which are not zero."""
    source, result = layout.grid(x), layout.result(x, size, element, out)
    if 0 in result.shape:
        return Recipe.empty(result)
    if 0 in source.size:
        raise ValueError(f"the input has shape {x.shape}, so there are no pixels to make size {size} from")
    axes = list(map(axis_of, range(len(size)), source.size, size))
    return separable.recipe(problem(axes, source, layout.grid(result), rounding, fill), result)
