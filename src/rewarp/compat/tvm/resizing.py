"""`resize2d` and `crop_and_resize`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rewarp import arrays, lang
from rewarp.arrays import Element, Geometry
from rewarp.compat import _resizing, _sampling
from rewarp.compat._sampling import Sampler
from rewarp.compat.tvm.tensors import PLANE_LAYOUTS, in_blocks, plane_layout
from rewarp.lang import Value
from rewarp.model import formats
from rewarp.model.adjustments import Snap
from rewarp.model.filters import Cubic, Filter
from rewarp.model.grid import Grid
from rewarp.model.placements import Single
from rewarp.model.roundings import Truncate
from rewarp.model.separable import Axis
from rewarp.ops import arguments, separable
from rewarp.ops.arguments import Array
from rewarp.ops.conventions import LINEAR, NEAREST, single
from rewarp.ops.engine import Recipe, freeze, run
from rewarp.ops.layout import Layout
from rewarp.ops.separable import perform

_Whole = Callable[[Value], Value]
_ROUNDINGS: dict[str, _Whole] = {
    "round": lang.rint,
    "round_prefer_floor": lambda position: lang.ceil(position - 0.5),
    "round_prefer_ceil": lambda position: lang.floor(position + 0.5),
    "floor": lambda position: lang.floor(position + 1e-5),
    "ceil": lambda position: lang.ceil(position - 1e-5),
}
_MODES = {  # what each adds to an output's index, and to its product with the step
    "half_pixel": (0.5, -0.5),
    "pytorch_half_pixel": (0.5, -0.5),
    "tf_half_pixel_for_nn": (0.5, 0.0),
    "asymmetric": (0.0, 0.0),
    "align_corners": (0.0, 0.0),
}


def resize2d(
    data: Array,
    roi: Sequence[float] | None = None,
    size: Sequence[int] | None = None,
    layout: str = "NCHW",
    method: str = "linear",
    coordinate_transformation_mode: str = "half_pixel",
    rounding_method: str = "",
    cubic_alpha: float = -0.75,
    cubic_exclude: int = 0,
    extrapolation_value: float = 0.0,
    out_dtype: Any = None,
    output_shape: Sequence[int] | None = None,
    *,
    bicubic_alpha: float | None = None,
    bicubic_exclude: int | None = None,
    out: Array = None,
) -> Array:
    """Resize without antialiasing, by "nearest_neighbor", "linear" or "cubic". Integer results are truncated.

    Only the mode "tf_crop_and_resize" reads `roi`, as `(y1, x1, y2, x2)`, and `extrapolation_value`. The cubic options
    have both Relax's names and TOPI's.

    >>> import numpy as np
    >>> resize2d(np.uint8([[[[0, 101]]]]), size=(1, 4)).ravel()
    array([  0,  25,  75, 101], dtype=uint8)
    """
    alpha = cubic_alpha if bicubic_alpha is None else bicubic_alpha
    excludes = cubic_exclude if bicubic_exclude is None else bicubic_exclude
    rules = method, coordinate_transformation_mode, rounding_method, alpha, excludes, extrapolation_value
    planner = _plan_resize if layout in PLANE_LAYOUTS else _plan_blocked_resize
    return run(planner, (freeze(roi), freeze(size), layout, *rules, out_dtype, output_shape), out, data)


def crop_and_resize(
    data: Array,
    boxes: Array,
    box_indices: Array,
    crop_size: Sequence[int],
    layout: str = "NCHW",
    method: str = "bilinear",
    extrapolation_value: float | None = None,
    out_dtype: Any = None,
    *,
    out: Array = None,
) -> Array:
    """Resize each normalised box `(y1, x1, y2, x2)` of the image that `box_indices` names. A reversed box flips.

    >>> import numpy as np
    >>> crop_and_resize(np.float32([[[[0, 100]]]]), [[0, 1, 0, 0]], [0], (1, 3)).ravel()
    array([100.,  50.,   0.], dtype=float32)
    """
    options = freeze(crop_size), layout, method, extrapolation_value, out_dtype
    return run(_plan_crops if layout in PLANE_LAYOUTS else _plan_blocked_crops, options, out, data, boxes, box_indices)


def _cropper(filter: Filter, whole: _Whole, extrapolation_value: Any, element: Element) -> Sampler:
    fill = _sampling.real("extrapolation_value", 0.0 if extrapolation_value is None else extrapolation_value)
    fill = float(np.trunc(fill)) if formats.is_integer(element) else fill
    return Sampler(filter, "edge", (Snap(whole),) * (filter == NEAREST), fill, Truncate())


def _plan_crops(given: Any, data: Geometry, boxes: Geometry, images: Geometry, out: Geometry | None) -> Recipe:
    size, letters, method, extrapolation_value, dtype = given
    filters = {"bilinear": LINEAR, "linear": LINEAR, "nearest_neighbor": NEAREST}
    filter = filters[arguments.choice("method", str(method).lower(), filters)]
    element = arguments.result_element(data.element, dtype or None, [filter], ("data", "out_dtype"))
    sampler, size = _cropper(filter, lang.rint, extrapolation_value, element), _resizing.plane_size("crop_size", size)
    return _sampling.crops(sampler, plane_layout(data, letters), size, element, data, boxes, images, out)


def _plan_resize(given: Any, data: Geometry, out: Geometry | None) -> Recipe:
    roi, size, letters, method, mode, rounding, alpha, excludes, extrapolation_value, dtype, shape = given
    layout, size = plane_layout(data, letters), _resizing.plane_size("size", size)
    if shape not in (None, layout.reshaped(data.shape, size)):
        raise ValueError(f"output_shape is {shape}, but size gives {layout.reshaped(data.shape, size)}; leave it out")
    filters = {"nearest_neighbor": NEAREST, "linear": LINEAR, "cubic": Cubic(arguments.number("cubic_alpha", alpha))}
    filter = filters[arguments.choice("method", str(method).lower(), filters)]
    arguments.choice("coordinate_transformation_mode", mode, (*_MODES, "tf_crop_and_resize"))
    rounding = rounding or ("round" if mode == "align_corners" else "floor")
    whole = _ROUNDINGS[arguments.choice("rounding_method", rounding, _ROUNDINGS)]
    excludes = arguments.flag("cubic_exclude", excludes) and isinstance(filter, Cubic)
    element = arguments.result_element(data.element, dtype or None, [filter], ("data", "out_dtype"))
    if mode == "tf_crop_and_resize":
        sampler = _cropper(filter, whole, extrapolation_value, element)
        return _plan_region(sampler, excludes, roi, data, layout, layout.result(data, size, element, out))
    truncates = formats.is_integer(element) and not formats.is_integer(data.element)

    def axis(_: int, length: int, count: int) -> Axis:
        (shift, origin), step = _MODES[mode], single(length / count)
        if count == 1 and mode in ("pytorch_half_pixel", "align_corners"):
            step = origin = 0.0
        elif mode == "align_corners":
            step = single((length - 1) / (count - 1))
        if filter != NEAREST:
            return _resizing.axis(filter, Single(shift), length, count, step, origin, None if excludes else "edge")
        is_divided = (mode, rounding) == ("asymmetric", "floor") and count % length == 0
        # TVM then divides integers, within this bound. Half an output further on, no rounding can change the pixel.
        placement = (
            Single(0.5, snap=lang.floor) if is_divided and count + count // length <= 1e5 else Single(shift, snap=whole)
        )
        # Only a filter's pass truncates. At a whole position it changes nothing else.
        picker, border = (LINEAR, "edge") if truncates else (NEAREST, None)
        picking = _resizing.axis(picker, placement, length, count, step, origin, border)
        # Ties that go opposite ways put two outputs a pixel further apart than their exact distance.
        return picking._replace(step=step + 1e-6) if rounding == "round" else picking

    return _resizing.recipe(data, layout, size, element, out, axis, Truncate())


def _plan_blocked_resize(given: Any, data: Geometry, out: Geometry | None) -> Recipe:
    roi, size, letters, *rules, shape = given
    options = roi, size, "NHWC", *rules, None
    recipe = in_blocks(letters, data, out, functools.partial(_plan_resize, options))
    if shape not in (None, recipe.result.shape):
        raise ValueError(f"output_shape is {shape}, but size gives {recipe.result.shape}; leave it out")
    return recipe


def _plan_blocked_crops(given: Any, data: Geometry, boxes: Geometry, images: Geometry, out: Geometry | None) -> Recipe:
    size, letters, *rules = given
    if len(data.shape) == 6:
        raise ValueError(f"layout is {letters!r}, but box_indices needs one batch axis, as in 'NCHW4c'")
    options = size, "NHWC", *rules
    return in_blocks(letters, data, out, lambda block, part: _plan_crops(options, block, boxes, images, part))


def _plan_region(
    sampler: Sampler, excludes: bool, roi: Any, data: Geometry, layout: Layout, result: Geometry
) -> Recipe:
    if type(roi) is not tuple or len(roi) != 4:
        raise ValueError(f"roi must be (y1, x1, y2, x2) in the mode 'tf_crop_and_resize', not {roi!r}")
    source, target, edges = layout.grid(data), layout.grid(result), [arguments.number("roi", edge) for edge in roi]
    inner = _sampling.at_crossings(sampler, source, target, result, False)
    if not inner.work:
        return inner
    rows, columns = map(_region_positions, edges[:2], edges[2:], source.size, target.size)
    overlays = _excluding(sampler.filter, source, target, result, (rows, columns)) if excludes else []

    def work(outputs: Any, pixels: Any) -> None:
        perform(inner, outputs, pixels, columns, rows)
        for overlay, offset in overlays:
            perform(overlay, arrays.address(outputs) + offset, pixels)

    memory = inner.memory + rows.nbytes + columns.nbytes + sum(overlay.memory for overlay, _ in overlays)
    return inner._replace(work=work, memory=memory)


def _excluding(
    filter: Filter, source: Grid, target: Grid, result: Geometry, positions: Sequence[Any]
) -> list[tuple[Recipe, int]]:
    """Only a resize can drop outside taps, so one redoes any outputs within the image, from an offset on."""
    axes, strides, offset = [], [], 0
    for places, length, stride in zip(positions, source.size, target.strides, strict=True):
        direction = 1 if places[0] <= places[-1] else -1
        inside = np.flatnonzero((places >= 0) & (places <= length - 1))[::direction].tolist()
        if not inside:
            return []
        first, last = places[[inside[0], inside[-1]]].tolist()
        step = (last - first) / max(len(inside) - 1, 1)
        axes.append(_resizing.axis(filter, Single(0), length, len(inside), step, first, None))
        strides.append(stride * direction)
        offset += inside[0] * stride
    block = target._replace(size=tuple(axis.result for axis in axes), strides=tuple(strides), end=target.end - offset)
    return [(separable.recipe(_resizing.problem(axes, source, block, Truncate()), result), offset)]


def _region_positions(start: float, end: float, length: int, count: int) -> Any:
    first, extent, last, gaps = np.array([start, end - start, length - 1, count - 1], np.float32)
    if count == 1:
        return np.array([0.5 * (start + end) * (length - 1)], np.float32)
    return first * last + np.arange(count, dtype=np.float32) * extent * last / gaps
