"""`affine_grid`, `grid_sample`, `bilinear_sample` and `roi_align`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rewarp import arrays, lang
from rewarp.arrays import Element, Geometry, Spec
from rewarp.compat import _resizing
from rewarp.compat._sampling import FLOAT32, Sampler
from rewarp.compat.tvm.tensors import PLANE_LAYOUTS, check_float, plane_layout
from rewarp.model import formats
from rewarp.model.adjustments import Adjustment, Fold, Snap, Unnormalise
from rewarp.model.filters import Cubic, Filter
from rewarp.ops import arguments, matrices, roi, sampling
from rewarp.ops.arguments import Array
from rewarp.ops.conventions import LINEAR, NEAREST
from rewarp.ops.engine import Recipe, freeze, run
from rewarp.ops.layout import layout_of, parse_layout, result_geometry
from rewarp.ops.remap import grid_letters
from rewarp.ops.warp import grid_work

_FILTERS: dict[str, Filter] = {"bilinear": LINEAR, "nearest": NEAREST, "bicubic": Cubic(-0.75)}
_PADDINGS = {"zeros": ("constant", "constant"), "border": ("edge", "edge"), "reflection": ("symmetric", "reflect")}
"""The border without aligned corners, and with them."""
_REDUCTIONS = {"avg": "mean", b"avg": "mean", 0: "mean", "max": "max", b"max": "max", 1: "max"}


def affine_grid(data: Array, target_shape: Sequence[int], align_corners: bool = True, *, out: Array = None) -> Array:
    """The grid `(N, 2, H, W)` or `(N, 3, D, H, W)` of matrices `(N, 2, 3)` or `(N, 3, 4)`, in their type.

    >>> import numpy as np
    >>> affine_grid(np.eye(2, 3)[None], (2, 3))[0, 0]
    array([[-1.,  0.,  1.],
           [-1.,  0.,  1.]])
    """
    return run(_plan_grid, (freeze(target_shape), align_corners), out, matrices.in_place("data", data), data)


def grid_sample(
    data: Array,
    grid: Array,
    method: str = "bilinear",
    layout: str = "NCHW",
    padding_mode: str = "zeros",
    align_corners: bool = True,
    *,
    out: Array = None,
) -> Array:
    """Sample at normalised positions. Under every layout the grid is `(N, 2, H, W)` or `(N, 3, D, H, W)`, x first.

    >>> import numpy as np
    >>> grid_sample(np.float32([[[[0, 1], [2, 3]]]]), np.zeros((1, 2, 1, 1), np.float32))
    array([[[[1.5]]]], dtype=float32)
    """
    return run(_plan_grid_sample, (method, layout, padding_mode, align_corners), out, data, grid)


def bilinear_sample(
    data: Array,
    y: Array,
    x: Array,
    max_y: int | None = None,
    max_x: int | None = None,
    layout: str = "NCHW",
    *,
    out: Array = None,
) -> Array:
    """Sample all channels at pixel positions `(N, h, w)`. Taps beyond the limits, by default the image's, are 0.

    >>> import numpy as np
    >>> bilinear_sample(np.float32([[[[8, 8, 8]]]]), np.zeros((1, 1, 2)), np.float64([[[1, 1.25]]]), 0, 1)
    array([[[[8., 6.]]]], dtype=float32)
    """
    return run(_plan_bilinear, (max_y, max_x, layout), out, data, x, y)


def roi_align(
    data: Array,
    rois: Array,
    pooled_size: int | Sequence[int],
    spatial_scale: float,
    mode: str | bytes | int = "avg",
    sample_ratio: int = -1,
    aligned: bool = False,
    layout: str = "NCHW",
    *,
    out: Array = None,
) -> Array:
    """Pool the regions `(batch, x1, y1, x2, y2)`. `aligned` lets extents be under 1, but shifts nothing.

    >>> import numpy as np
    >>> roi_align(np.arange(16.0).reshape(1, 1, 4, 4), [[0, 0, 0, 2, 2]], 1, 1.0)
    array([[[[5.]]]])
    """
    size, scale, samples, aligned, reduce = _pooling(freeze(pooled_size), spatial_scale, sample_ratio, aligned, mode)
    arguments.choice("layout", layout, PLANE_LAYOUTS)
    boxes = matrices.numbers_of("rois", rois)
    if len(boxes.shape) != 2 or boxes.shape[1] != 5:
        raise ValueError(f"rois has shape {boxes.shape}, but needs (K, 5), with rows (batch, x1, y1, x2, y2)")
    if type(boxes) is not Spec and 0 not in size:
        # The native operation's boxes, with bins of the float32 lengths that decide how many samples they get.
        matrices.check_finite("rois", boxes)
        number = np.float64 if arrays.inspect(rois).element.name == "float64" else np.float32
        corners, counts = boxes[:, 1:].astype(number) * number(scale), np.array(size[::-1], number)
        extents = corners[:, 2:] - corners[:, :2]
        bins = (extents if aligned else np.maximum(extents, 1)) / counts
        starts = corners[:, :2].astype(np.float64) + 0.5
        boxes = np.concatenate([boxes[:, :1], starts, starts + bins.astype(np.float64) * counts], 1)
        if not samples:
            boxes[bins.min(1) <= 0, 1:] = -2  # these have no samples, which is as if they were outside
    dtype = _element(arrays.inspect(data), LINEAR).name
    return roi.roi_align(data, boxes, size, samples=samples, reduce=reduce, layout=layout, dtype=dtype, out=out)


def _pooling(size: Any, scale: Any, samples: Any, aligned: Any, mode: Any) -> tuple[Any, float, int, bool, str]:
    return (
        _resizing.plane_size("pooled_size", (size, size) if arguments.is_whole(size) else size),
        arguments.number("spatial_scale", scale),
        0 if arguments.number("sample_ratio", samples) <= 0 else samples,
        arguments.flag("aligned", aligned),
        _REDUCTIONS[arguments.choice("mode", mode, _REDUCTIONS)],
    )


def _plan_grid(given: Any, numbers: Geometry, data: Geometry, out: Geometry | None) -> Recipe:
    size, aligned = arguments.size_of(given[0], "target_shape"), arguments.flag("align_corners", given[1])
    rank = len(size)
    check_float("data", data)
    if data.shape[1:] != (rank, rank + 1):
        raise ValueError(f"data has shape {data.shape}, but for the target_shape {size} needs (N, {rank}, {rank + 1})")
    result = result_geometry((data.shape[0], rank, *size), data.element.native, data.kind, out)
    if 0 in result.shape:
        return Recipe.empty(result)
    if aligned and 1 in size:
        raise ValueError(f"target_shape is {size}, but with align_corners each length must be at least 2")
    work = grid_work(parse_layout(grid_letters(rank, "first")).grid(result), aligned)
    return Recipe(result, work, lambda: "one pass\narithmetic: float64")


def _element(data: Geometry, filter: Filter) -> Element:
    """Integers times float weights are floats."""
    is_promoted = filter != NEAREST and formats.is_integer(data.element)
    return arguments.result_element(data.element, FLOAT32 if is_promoted else None, [filter], ("data", "data"))


def _plan_grid_sample(given: Any, data: Geometry, grid: Geometry, out: Geometry | None) -> Recipe:
    method, letters, padding, aligned = given
    layout = layout_of(data, arguments.choice("layout", letters, (*PLANE_LAYOUTS, "NCDHW", "NDHWC")), None, "data")
    rank, aligned = len(layout.spatial), arguments.flag("align_corners", aligned)
    filter = _FILTERS[arguments.choice("method", method, _FILTERS if rank == 2 else ("bilinear", "nearest"))]
    border = _PADDINGS[arguments.choice("padding_mode", padding, _PADDINGS)][aligned]
    check_float("grid", grid)
    if len(grid.shape) != rank + 2 or grid.shape[1] != rank:
        shape = "(N, 2, H, W)" if rank == 2 else "(N, 3, D, H, W)"
        raise ValueError(f"grid has shape {grid.shape}, but with the layout {letters} needs {shape}")
    source, maps = layout.grid(data), layout_of(grid, grid_letters(rank, "first"), rank, "grid").grid(grid)
    sampling.check_batch("grid", maps.batch, source)
    adjustments: tuple[Adjustment, ...] = (Unnormalise(aligned),)
    if filter == NEAREST and padding == "reflection":
        adjustments, border = (*adjustments, Fold(aligned)), "edge"
    sampler = Sampler(filter, border, adjustments + (Snap(lang.rint),) * (filter == NEAREST))
    result = layout.result(data, maps.size, _element(data, filter), out)
    return sampling.recipe(sampler.problem(source, layout.grid(result), [maps]), result)


def _plan_bilinear(given: Any, data: Geometry, x: Geometry, y: Geometry, out: Geometry | None) -> Recipe:
    layout = plane_layout(data, given[2])
    source = layout.grid(data)
    check_float("x", x)
    check_float("y", y)
    if len(x.shape) != 3 or x.shape != y.shape:
        raise ValueError(f"y has shape {y.shape} and x {x.shape}, but both need the same (N, h, w)")
    sampling.check_batch("y", y.shape[0], source)
    size = tuple(map(_limited, ("max_y", "max_x"), given, source.size))
    result = layout.result(data, x.shape[1:], _element(data, LINEAR), out)
    maps = [layout_of(array, "NHW", 2).grid(array) for array in (x, y)]
    problem = Sampler(LINEAR, "constant").problem(source._replace(size=size), layout.grid(result), maps)
    return sampling.recipe(problem, result)


def _limited(name: str, limit: Any, length: int) -> int:
    if limit is None or limit == length - 1:
        return length
    if not arguments.is_whole(limit) or not 0 <= limit < length:
        raise ValueError(f"{name} is {limit!r}, but must be an integer from 0 to the last index, {length - 1}")
    return int(limit) + 1
