"""`Image.resize`."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewarp.arrays import Geometry, Spec, pillow
from rewarp.compat.pillow.images import PREMULTIPLIED, Image, Resampling, grids, mode_of, size_of, through
from rewarp.model import formats
from rewarp.model.filters import Area, Box, Cubic, Filter, Hamming, Lanczos, Linear, MagicSharp, Nearest
from rewarp.model.roundings import HalvesAway
from rewarp.model.separable import Separable
from rewarp.ops import arguments, separable
from rewarp.ops.conventions import Request, exact_axis, single
from rewarp.ops.engine import Recipe, freeze, run
from rewarp.ops.resize_options import Options, resizer

_FILTERS: dict[int, Filter] = {
    Resampling.NEAREST: Nearest(),
    Resampling.LANCZOS: Lanczos(),
    Resampling.BILINEAR: Linear(),
    Resampling.BICUBIC: Cubic(),
    Resampling.BOX: Box(),
    Resampling.HAMMING: Hamming(),
    Resampling.MKS2013: MagicSharp((3 / 2, -1 / 4)),
    Resampling.MKS2021: MagicSharp((17 / 12, -35 / 144, 1 / 24, -1 / 144)),
}
_NEAREST, _BICUBIC = Resampling.NEAREST, Resampling.BICUBIC
_ROUNDED_DOWN = {(1, 3), (3, 1), (3, 3), (5, 5)}
"""For these factors Pillow's reciprocal is too small, so a mean that only just rounds up does not."""

_Cells = tuple[int, int, int]  # along an axis: where the first starts, where the last ends, and their length


def resize(
    image: Image,
    size: Sequence[int],
    resample: int | None = None,
    box: Sequence[float] | None = None,
    reducing_gap: float | None = None,
) -> Image:
    """`Image.resize`. `size` is (width, height), and the default filter is `BICUBIC`."""
    mode = mode_of(image)
    resample = _BICUBIC if resample is None else arguments.choice("resample", resample, _FILTERS)
    if mode in pillow.UNBLENDED:
        resample = _NEAREST
    if reducing_gap is not None:
        if arguments.number("reducing_gap", reducing_gap) < 1:
            raise ValueError(f"reducing_gap is {reducing_gap}, but must be at least 1, or None")
        if resample != _NEAREST and type(image) is not Spec:
            return _in_two_steps(image, size, resample, box, reducing_gap)
    return through(
        image, size_of(size), functools.partial(run, _plan, (size, resample, box, mode in PREMULTIPLIED), None)
    )


def _regions(box: Any, size: Sequence[int]) -> tuple[tuple[float, float], ...]:
    """The edges of `box` along each axis, in array order."""
    if box is None:
        return tuple((0, length) for length in size)
    if type(box) is not tuple or len(box) != 4:
        raise TypeError(f"box must be (left, top, right, bottom), not {box!r}")
    left, top, right, bottom = (arguments.number("box", edge) for edge in box)
    if not (0 <= left <= right and single(right) <= size[1] and 0 <= top <= bottom and single(bottom) <= size[0]):
        raise ValueError(f"box is {box}, but (left, top, right, bottom) must lie within (0, 0) to {size[::-1]}")
    return (top, bottom), (left, right)


def _plan(options: tuple[Any, ...], x: Geometry, _: None) -> Recipe:
    size, resample, box, has_alpha = options
    layout, source, result, target = grids(x, size_of(size), None)
    if 0 in target.size or 0 in source.size:
        raise ValueError(f"size is {size} and the image's {source.size[::-1]}, but no width or height can be 0")
    checked = resizer(Options(alpha=has_alpha, like="pillow"), 2, x.element, source.channels, True)
    checked = checked._replace(filters=(_FILTERS[resample],) * 2)
    return separable.recipe(checked.problem(source, target, target.size, _regions(box, source.size)), result, layout)


def _in_two_steps(image: Image, size: Any, resample: int, box: Any, gap: float) -> Image:
    """First take the means of whole cells, as large as leaves the filter `gap` pixels to a step."""
    regions, cells, rest = _regions(freeze(box), image.size[::-1]), [], []
    for (start, end), count, length in zip(regions, size_of(size), image.size[::-1], strict=True):
        step = (end - start) / (count or math.inf)
        factor, support = int(step / gap) or 1, (_FILTERS[resample].radius - 0.5) * step
        first = max(0, int(start - support))
        cells.append((first, min(length, math.ceil(end + support)), factor))
        rest.append(((start - first) / factor, (end - first) / factor))
    if cells[0][2] == cells[1][2] == 1:
        return resize(image, size, resample, box)
    (top, bottom), (left, right) = rest

    def work(source: Any) -> Any:
        reduced = pillow.of_array(image.mode, _reduced(source, cells))
        return run(_plan, (size, resample, (left, top, right, bottom), False), None, reduced)

    return through(image, size, work, image.mode in PREMULTIPLIED)


def _reduced(source: Any, cells: list[_Cells]) -> Any:
    """The last cell of an axis may be short, so there are up to four parts, each with its own rounding."""
    _, shape, _, dtype = source.signature
    result = np.empty((*(-((start - end) // factor) for start, end, factor in cells), *shape[2:]), dtype)
    runs = []
    for start, end, factor in cells:
        count, rest = divmod(end - start, factor)
        whole, short = ((start, end - rest, factor), slice(count)), ((end - rest, end, rest), slice(count, None))
        runs.append([whole] * (count > 0) + [short] * (rest > 0))
    factors = cells[0][2], cells[1][2]
    for (down, rows), (across, columns) in itertools.product(*runs):
        rounds_down = (down[2], across[2]) == factors and factors in _ROUNDED_DOWN
        run(_plan_means, (down, across, rounds_down), result[rows, columns], source)
    return result


def _plan_means(options: tuple[Any, ...], x: Geometry, out: Geometry) -> Recipe:
    *cells, rounds_down = options
    layout, source, result, target = grids(x, out.shape[:2], out)
    axes = tuple(
        exact_axis(Request(Area(), length, count, (start, end), None, False, "centers", None))
        for (start, end, _), length, count in zip(cells, source.size, target.size, strict=True)
    )
    problem, area = Separable(axes, source, target, x.element.native), cells[0][2] * cells[1][2]
    if x.element.name == "uint8":
        # Half a unit of the sum keeps float32's error away from every tie.
        offset = (area // 2 + 0.5 - rounds_down) / area - 0.5
        problem = problem._replace(numerics="floats", requantisation=(1.0, offset))
    elif formats.is_integer(x.element):
        problem = problem._replace(numerics="floats", rounding=HalvesAway())
    return separable.recipe(problem, result, layout)
