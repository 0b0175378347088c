"""PyTorch's `interpolate`, `grid_sample` and `affine_grid`, and torchvision's `roi_align`, with their gradients.

`from rewarp.compat import torch as F` stands in for `torch.nn.functional`. NumPy arrays work too.

>>> import numpy as np
>>> interpolate(np.float32([[[1, 2]]]), scale_factor=2, mode="linear")
array([[[1.  , 1.25, 1.75, 2.  ]]], dtype=float32)
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewarp import lang
from rewarp.arrays import KINDS, TORCH, Geometry
from rewarp.compat import _sampling
from rewarp.model.adjustments import Fold, Snap, Unnormalise
from rewarp.model.filters import Cubic, Filter, Linear, Nearest
from rewarp.model.placements import Single
from rewarp.model.positions import Maps
from rewarp.model.separable import Axis, Separable
from rewarp.ops import arguments, matrices, roi, sampling, separable, warp
from rewarp.ops.arguments import Array
from rewarp.ops.conventions import Passes, Request
from rewarp.ops.engine import Recipe, autograd, run
from rewarp.ops.layout import parse_layout, result_geometry
from rewarp.ops.resize_options import Options, sizing

_MODES = {  # the method, and the numbers of spatial axes
    "nearest": ("nearest", (1, 2, 3)),
    "nearest-exact": ("nearest", (1, 2, 3)),
    "area": ("area", (1, 2, 3)),
    "linear": ("linear", (1,)),
    "bilinear": ("linear", (2,)),
    "trilinear": ("linear", (3,)),
    "bicubic": ("cubic", (2,)),
    "lanczos": ("lanczos", (2,)),
}
_SAMPLERS: dict[str, Filter] = {"bilinear": Linear(), "nearest": Nearest(), "bicubic": Cubic(-0.75)}


def interpolate(
    input: Array,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Array:
    """`torch.nn.functional.interpolate`, for a batch with channels and then 1 to 3 spatial axes."""
    return run(_plan_resize, (size, scale_factor, mode, align_corners, recompute_scale_factor, antialias), None, input)


def grid_sample(
    input: Array, grid: Array, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Array:
    """`torch.nn.functional.grid_sample`, in 2-D and 3-D."""
    return run(_plan_grid, (mode, padding_mode, align_corners), None, input, grid)


def affine_grid(theta: Array, size: Sequence[int], align_corners: bool | None = None) -> Array:
    """`torch.nn.functional.affine_grid`. `size` is (N, C, H, W) or (N, C, D, H, W)."""
    if len(size) not in (4, 5) or min(size) <= 0 or size[0] != theta.shape[0]:
        raise ValueError(f"size is {size}, but must be (N, C, [D,] H, W), positive, with theta's N of {theta.shape[0]}")
    grid = warp.affine_grid(theta, tuple(size[2:]), align_corners=align_corners or False)
    return grid.to(theta.dtype) if grid.dtype != theta.dtype and hasattr(grid, "to") else grid


def roi_align(
    input: Array,
    boxes: Array | Sequence[Array],
    output_size: int | Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Array:
    """`torchvision.ops.roi_align`. `boxes` has rows (image, x1, y1, x2, y2), or is a list with each image's corners."""
    if isinstance(boxes, list | tuple):
        boxes = _numbered(boxes)
    samples = max(sampling_ratio, 0)
    return roi.roi_align(input, boxes, output_size, spatial_scale=spatial_scale, samples=samples, aligned=aligned)


def _numbered(boxes: Sequence[Array]) -> Array:
    """Each image's corners as rows that start with its number."""
    are_tensors = len(boxes) > 0 and all(KINDS[type(item)] is TORCH for item in boxes)
    boxes = boxes if are_tensors else [matrices.numbers_of("boxes", item) for item in boxes]
    if any(item.shape[1:] != (4,) for item in boxes):
        raise ValueError(f"boxes holds the shapes {[tuple(item.shape) for item in boxes]}, but each must be (L, 4)")
    if are_tensors:
        return autograd().numbered(boxes)
    return np.concatenate([np.empty((0, 5)), *(np.insert(item, 0, image, 1) for image, item in enumerate(boxes))])


def _nearest_exact(requests: list[Request], *_: Any) -> Passes:
    def axis(request: Request) -> Axis:
        step = 1 / request.scale if request.scale else request.source / request.result
        if request.is_whole and step == 1:
            return request.identity()
        return request.axis(Single(snap=lang.floor), (step, 0, 1), step, None)

    return Passes(list(map(axis, requests)))


def _plan_resize(options: tuple[Any, ...], x: Geometry, _: None) -> Recipe:
    problem, result = resize_problem(options, x)
    return separable.recipe(problem, result) if problem else Recipe.empty(result)


def resize_problem(options: tuple[Any, ...], x: Geometry) -> tuple[Separable | None, Geometry]:
    """From the arguments of `interpolate` after the first: the problem, unless the result is empty, and the result."""
    size, scale, mode, align_corners, recomputes, antialias = options
    (method, ranks), rank = _MODES[arguments.choice("mode", mode, _MODES)], len(x.shape) - 2
    if rank not in ranks:
        raise ValueError(f"input has shape {x.shape}, but mode {mode!r} needs N, C and {ranks} spatial axes")
    if align_corners is not None and method in ("nearest", "area"):
        raise ValueError(f"align_corners is {align_corners}, but must be None with mode {mode!r}")
    if antialias and mode not in ("bilinear", "bicubic", "lanczos"):
        raise ValueError(f"antialias=True needs mode 'bilinear', 'bicubic' or 'lanczos', not {mode!r}")
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("mode 'lanczos' needs antialias=True, and no align_corners=True")
    if (size is None) == (scale is None) or (recomputes and scale is None):
        raise ValueError(
            f"pass either size or scale_factor, and recompute_scale_factor only with the latter; not {size} and {scale}"
        )
    if scale is None:
        size = arguments.per_axis("size", size, rank)
    else:
        scale = tuple(arguments.number("scale_factor", one) for one in arguments.per_axis("scale_factor", scale, rank))
        size = tuple(math.floor(length * factor) for length, factor in zip(x.shape[2:], scale, strict=True))
    if 0 in size:
        raise ValueError(f"size or scale_factor gives the size {size}, but each length must be at least 1")
    scales = (None,) * rank if recomputes or mode == "area" or scale is None else scale

    if rank == 1:  # as an image of one row
        x, size, scales = x._replace(shape=_row(x.shape, 1), strides=_row(x.strides, 0)), (1, *size), (None, *scales)
    given = Options(method, antialias, "corners" if align_corners else None, like="torch")
    layout, source, resizer, size, regions, _scales = sizing(x, size, None, None, "NC" + "DHW"[-len(size) :], given)
    if mode == "nearest-exact":
        resizer = resizer._replace(convention=resizer.convention._replace(passes=_nearest_exact))
    result = layout.result(x if rank > 1 else x._replace(strides=(0,) * 4), size, resizer.element, None)
    target = layout.grid(result)
    if rank == 1:
        result = result._replace(shape=(*x.shape[:2], size[1]), strides=(*result.strides[:2], result.strides[3]))
    return None if 0 in result.shape else resizer.problem(source, target, size, regions, scales), result


def _row(items: tuple[int, ...], height: int) -> tuple[int, ...]:
    return (*items[:2], height, items[2])


def grid_sampler(mode: str, padding: str, aligned: bool) -> _sampling.Sampler:
    """How `grid_sample` reads. If it has adjustments, they take the grid to pixels."""
    borders = {"zeros": "constant", "border": "edge", "reflection": "reflect" if aligned else "symmetric"}
    filter = _SAMPLERS[arguments.choice("mode", mode, _SAMPLERS)]
    border = borders[arguments.choice("padding_mode", padding, borders)]
    if mode != "nearest":
        return _sampling.Sampler(filter, border)
    # Which pixel a tie goes to depends on each step's rounding.
    steps = Unnormalise(aligned), *[Fold(aligned)] * (padding == "reflection"), Snap(lang.rint)
    return _sampling.Sampler(filter, "constant" if padding == "zeros" else "edge", steps)


def _plan_grid(options: tuple[Any, ...], x: Geometry, grid: Geometry, _: None) -> Recipe:
    aligned, rank = arguments.flag("align_corners", options[2] or False), len(x.shape) - 2
    filter, border, steps, *_rest = grid_sampler(options[0], options[1], aligned)
    if rank not in (2, 3) or len(grid.shape) != rank + 2 or (grid.shape[0], grid.shape[-1]) != (x.shape[0], rank):
        raise ValueError(
            f"input and grid have the shapes {x.shape} and {grid.shape}, but need (N, C, H, W) and (N, h, w, 2), "
            "or (N, C, D, H, W) and (N, d, h, w, 3)"
        )
    sampling.check_real("grid", grid)
    elements = (grid.element,) * rank
    positions = Maps(elements, adjustments=steps) if steps else Maps(elements, normalised=True, align_corners=aligned)
    spatial = "DHW"[-rank:]
    layout, maps = parse_layout("NC" + spatial), parse_layout(f"N{spatial}C").grid(grid)
    result = result_geometry(layout.reshaped(x.shape, maps.size), x.element.native, x.kind, None)
    problem = _sampling.problem(layout.grid(x), layout.grid(result), positions, (maps,), filter, border, 0)
    return sampling.recipe(problem, result)
