"""The reference `remap`, and the OpenCL kernels'."""

from __future__ import annotations

from typing import Any

from rewarp import arrays, lang
from rewarp.arrays import Geometry
from rewarp.compat._sampling import Sampler, first_image
from rewarp.compat.acl.tensors import TYPES, constant_of, tensor_layout
from rewarp.model.adjustments import Adjustment, Cut, Snap
from rewarp.model.grid import Grid
from rewarp.model.roundings import Truncate
from rewarp.ops import arguments, sampling
from rewarp.ops.arguments import Array
from rewarp.ops.conventions import LINEAR, NEAREST
from rewarp.ops.engine import Recipe, run
from rewarp.ops.layout import Layout, layout_of
from rewarp.ops.separable import perform

_FILTERS = {"NEAREST_NEIGHBOR": NEAREST, "BILINEAR": LINEAR}
_OPENCL_TYPES = {"NCHW": ("uint8",), "NHWC": ("uint8", "float16")}


def remap(
    src: Array,
    map_x: Array,
    map_y: Array,
    policy: str,
    border_mode: str = "UNDEFINED",
    constant_border_value: float = 0,
    *,
    layout: str = "NCHW",
    out: Array = None,
) -> Array:
    """Sample `src` at float32 positions, into a result of its own shape. Nearest rounds down, and integers truncate.

    The maps have that shape too, so that each plane has its own. Planes share them where their batch or channel axis
    has length 1, or if their shape is `(H, W)`.

    >>> import numpy as np
    >>> remap(np.uint8([[10, 21]]), np.float32([[0.5, 1.5]]), np.float32([[0, 0]]), "BILINEAR", "CONSTANT")
    array([[15, 10]], dtype=uint8)
    """
    return run(_plan, (False, policy, border_mode, constant_border_value, layout), out, src, map_x, map_y)


def remap_opencl(
    src: Array,
    map_x: Array,
    map_y: Array,
    policy: str,
    border_mode: str = "UNDEFINED",
    constant_border_value: float = 0,
    *,
    layout: str = "NCHW",
    out: Array = None,
) -> Array:
    """`remap` with the numbers of the OpenCL kernels, whose two layouts differ at the border. The maps set the size.

    It refuses what their validation does: all but uint8 in NCHW and uint8 or float16 in NHWC, "AREA" and "REPLICATE".

    >>> import numpy as np
    >>> remap_opencl(np.uint8([[10, 21]]), np.float32([[-0.5]]), np.float32([[0]]), "NEAREST_NEIGHBOR", "CONSTANT")
    array([[10]], dtype=uint8)
    """
    return run(_plan, (True, policy, border_mode, constant_border_value, layout), out, src, map_x, map_y)


def _sampler(kernel: str | None, policy: Any, border_mode: Any, fill: float) -> Sampler:
    """`kernel` is the layout of an OpenCL kernel, or None for the reference."""
    filter = _FILTERS[arguments.choice("policy", policy, _FILTERS)]
    is_constant = arguments.choice("border_mode", border_mode, ("UNDEFINED", "CONSTANT")) == "CONSTANT"
    adjustments: tuple[Adjustment, ...] = (Cut(),) if kernel == "NHWC" and is_constant else ()
    if filter == NEAREST:
        adjustments += (Snap(lang.trunc if kernel == "NCHW" else lang.floor),)
    return Sampler(filter, "edge" if kernel == "NHWC" else "constant", adjustments, fill, Truncate())


def _map_grid(name: str, array: Geometry, layout: Layout, source: Grid) -> Grid:
    if array.element.name != "float32":
        raise TypeError(f"{name} is {array.element.name}, but must be float32")
    grid = layout_of(array, "HW" if len(array.shape) == 2 else layout.letters, 2, name).grid(array)
    if grid.batch not in (1, source.batch) or grid.channels not in (1, source.channels):
        raise ValueError(f"{name} has shape {array.shape}, but its batch and channels must be those of src, or 1")
    return grid._replace(
        batch_stride=grid.batch_stride * (grid.batch > 1), channel_stride=grid.channel_stride * (grid.channels > 1)
    )


def _plan(given: Any, src: Geometry, map_x: Geometry, map_y: Geometry, out: Geometry | None) -> Recipe:
    is_opencl, policy, border_mode, constant, letters = given
    layout = tensor_layout(src, letters, _OPENCL_TYPES.get(letters, ()) if is_opencl else TYPES)
    source, element = layout.grid(src), src.element.native
    sampler = _sampler(letters if is_opencl else None, policy, border_mode, constant_of(constant, element))
    maps = [_map_grid("map_x", map_x, layout, source), _map_grid("map_y", map_y, layout, source)]
    if map_x.shape != map_y.shape:
        raise ValueError(f"map_x has shape {map_x.shape} and map_y {map_y.shape}, but they must have the same")
    if not is_opencl and maps[0].size != source.size:
        raise ValueError(f"map_x has the size {maps[0].size}, but needs src's, {source.size}; remap_opencl takes any")
    result = layout.result(src, maps[0].size, element, out)
    grids = [layout.grid(result), source, *maps]
    if 0 in result.shape or not any(grid.channel_stride for grid in maps):
        return sampling.recipe(sampler.problem(source, grids[0], maps), result)

    # Each image is a batch of planes.
    target, pixels, *planes = (first_image(grid, grid.channels) for grid in grids)
    inner = sampling.recipe(sampler.problem(pixels, target, planes), result)

    def work(*operands: Any) -> None:
        starts = [(arrays.address(operand), grid.batch_stride) for operand, grid in zip(operands, grids, strict=True)]
        for image in range(source.batch):
            perform(inner, *[start + image * stride for start, stride in starts])

    return inner._replace(work=work, explain=lambda: f"for each plane, {inner.explain()}")
