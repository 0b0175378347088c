"""Sampling at positions that a matrix gives: `warp` and `rotate`; and `affine_grid`, which only makes positions."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewarp import arrays, targets
from rewarp.arrays import IMAGE, KINDS, TORCH, Element, Geometry, is_traced
from rewarp.kernels.sampling import grids
from rewarp.model.formats import Quant
from rewarp.model.grid import Grid
from rewarp.model.positions import Matrix
from rewarp.ops import arguments, devices, engine, matrices, sampling
from rewarp.ops.arguments import Array, Method
from rewarp.ops.engine import Recipe
from rewarp.ops.images import on_image
from rewarp.ops.layout import layout_of, parse_layout, result_geometry
from rewarp.ops.remap import grid_letters
from rewarp.ops.sampling import Options


def warp(
    x: Array,
    matrix: Array,
    size: Sequence[int] | None = None,
    *,
    inverse: bool = False,
    method: Method = "linear",
    border: str | Sequence[str] = "constant",
    fill: Any = 0,
    antialias: bool = False,
    alpha: bool | None = None,
    layout: str | None = None,
    dtype: Any = None,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    out: Array = None,
    device: str | None = None,
) -> Array:
    """Move the pixels of `x` by an affine or perspective matrix, into an image of `size` (by default its own).

    `matrix` maps (x, y[, z]) in the source to the output, or with `inverse=True` the output to the source. It is 2x3 or
    3x3, in 3-D 3x4 or 4x4, with or without a batch axis. The other options are those of `remap`.

    >>> import numpy as np
    >>> warp(np.array([[10, 20, 30]], np.uint8), [[1, 0, 1], [0, 1, 0]])
    array([[ 0, 10, 20]], dtype=uint8)
    """
    if KINDS[type(x)] is IMAGE:
        return on_image(warp, locals())
    is_recorded = type(x) is not np.ndarray and KINDS[type(x)] is TORCH and is_traced(matrix)
    to_source = engine.autograd().to_source if is_recorded else matrices.to_source
    common = (method, border, fill, antialias, alpha, layout, dtype, quant, out_quant, device)
    return engine.run(_plan_warp, (common, size), out, x, to_source(matrix, arguments.flag("inverse", inverse)))


def rotate(
    x: Array,
    degrees: float,
    *,
    center: Sequence[float] | None = None,
    expand: bool = False,
    method: Method = "linear",
    border: str | Sequence[str] = "constant",
    fill: Any = 0,
    antialias: bool = False,
    alpha: bool | None = None,
    layout: str | None = None,
    dtype: Any = None,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    out: Array = None,
    device: str | None = None,
) -> Array:
    """Turn an image anticlockwise, as displayed, about `center` as (x, y), by default its middle.

    `expand=True` makes the result just large enough to hold the turned image, wherever the centre is. The other options
    are those of `remap`. Quarter turns are exact.

    >>> import numpy as np
    >>> rotate(np.array([[1, 2, 3], [4, 5, 6]], np.uint8), 90, expand=True)
    array([[3, 6],
           [2, 5],
           [1, 4]], dtype=uint8)
    """
    if KINDS[type(x)] is IMAGE:
        return on_image(rotate, locals())
    common = (method, border, fill, antialias, alpha, layout, dtype, quant, out_quant, device)
    if KINDS[type(x)] is TORCH and any(
        map(is_traced, (degrees, *(center if isinstance(center, (tuple, list)) else [center])))
    ):
        matrix, size = engine.autograd().rotation(x, layout, degrees, center, arguments.flag("expand", expand))
        return engine.run(_plan_warp, (common, size), out, x, matrix)
    size_of = _array_size if type(x) is np.ndarray else _image_size
    height, width = size_of(KINDS[type(x)].open(x)[1], engine.freeze(layout))
    cosine, sine = turn(arguments.number("degrees", engine.freeze(degrees)))
    source_x, source_y = (width - 1) / 2, (height - 1) / 2
    pivot = None if center is None else _center(engine.freeze(center))
    if arguments.flag("expand", expand):
        height, width = expanded(height, width, cosine, sine)
        output_x, output_y = (width - 1) / 2, (height - 1) / 2
    else:
        output_x, output_y = source_x, source_y = pivot or (source_x, source_y)
    left, top = source_x - (cosine * output_x - sine * output_y), source_y - (sine * output_x + cosine * output_y)
    matrix = matrices.affine(cosine, -sine, left, sine, cosine, top)
    return engine.run(_plan_warp, (common, (height, width)), out, x, matrix)


def affine_grid(
    theta: Array,
    size: Sequence[int],
    *,
    align_corners: bool = False,
    grid_layout: str = "last",
    out: Array = None,
    device: str | None = None,
) -> Array:
    """The grid for `grid_sample` that matrices of shape `(N, 2, 3)` or `(N, 3, 4)` give, from output to source.

    `size` is the grid's spatial size. The grid is float64 if `theta` is, and otherwise float32.

    >>> import numpy as np
    >>> affine_grid(np.eye(2, 3)[None], (1, 2))
    array([[[[-0.5,  0. ],
             [ 0.5,  0. ]]]])
    """
    is_recorded = KINDS[type(theta)] is TORCH and is_traced(theta)
    numbers = (engine.autograd().numbers_of if is_recorded else matrices.in_place)("theta", theta)
    if type(numbers) is np.ndarray:
        matrices.check_finite("theta", numbers)
    return engine.run(_plan_grid, (size, align_corners, grid_layout, device), out, numbers, theta)


def _image_size(signature: Any, layout: str | None) -> tuple[int, ...]:
    geometry = arrays.geometry_of(signature)
    return tuple(geometry.shape[axis] for axis in layout_of(geometry, layout, 2).spatial)


_array_size = functools.lru_cache(64)(_image_size)  # a traced tensor's shape cannot be a key


def turn(degrees: float) -> tuple[float, float]:
    """The cosine and sine, which are exact for quarter turns."""
    quarters, rest = degrees // 90, degrees % 90  # `torch.compile` cannot trace `divmod` of a symbol
    cosine, sine = math.cos(math.radians(rest)), math.sin(math.radians(rest))
    return ((cosine, sine), (-sine, cosine), (-cosine, -sine), (sine, -cosine))[int(quarters % 4)]


def expanded(height: int, width: int, cosine: float, sine: float) -> tuple[int, int]:
    """The size that just holds a turned image."""
    sides = abs(sine) * width + abs(cosine) * height, abs(cosine) * width + abs(sine) * height
    return math.ceil(sides[0] - 1e-9), math.ceil(sides[1] - 1e-9)


def _center(center: Any) -> tuple[float, float]:
    if type(center) is not tuple or len(center) != 2:
        raise ValueError(f"center must be (x, y), not {center!r}")
    return arguments.number("center's x", center[0]), arguments.number("center's y", center[1])


def _plan_warp(given: Any, x: Geometry, matrix: Geometry, out: Geometry | None) -> Recipe:
    options, (*batch, rows, columns) = Options(*given[0]), matrix.shape
    rank = columns - 1
    layout = layout_of(x, options.layout, rank)
    source = layout.grid(x)
    size = source.size if given[1] is None else arguments.size_of(given[1])
    if len(size) != rank:
        raise ValueError(f"size is {size}, but a matrix with {columns} columns needs {rank} lengths")
    count = batch[0] if batch else 1
    sampling.check_batch("matrix", count, source)
    result = layout.result(x, size, options.result_element(x), out)
    maps = Grid(matrix.element, count, 1, size, 8 * rows * columns, 0, (0,) * rank, matrix.extent[1])
    problem = sampling.state(options, source, layout.grid(result), Matrix(rows == columns), (maps,), out is not None)
    return sampling.recipe(problem, result, layout)


def grid_work(grid: Grid, align_corners: bool) -> Any:
    """A recipe's work for writing the grids of dense float64 matrices."""
    if devices.planning.device:
        return devices.recipes().grids.work(grid, align_corners)
    return targets.program(grids.job(grid, align_corners))


def _plan_grid(given: Any, numbers: Geometry, theta: Geometry, out: Geometry | None) -> Recipe:
    size, align_corners = arguments.size_of(given[0]), arguments.flag("align_corners", given[1])
    rank = len(size)
    layout = parse_layout(grid_letters(rank, given[2]))
    arguments.check_device(given[3])
    if len(theta.shape) != 3 or theta.shape[1:] != (rank, rank + 1):
        raise ValueError(f"theta has shape {theta.shape}, but for the size {size} needs (N, {rank}, {rank + 1})")
    element = Element("float64", 8) if theta.element.name == "float64" else Element("float32", 4)
    shape = (theta.shape[0], *size, rank) if given[2] == "last" else (theta.shape[0], rank, *size)
    result = result_geometry(shape, element, theta.kind, out)
    work = None if 0 in shape else grid_work(layout.grid(result), align_corners)
    return Recipe(result, work, lambda: "one pass\narithmetic: float64")
