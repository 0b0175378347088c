"""TensorFlow's `tf.image.resize` and `crop_and_resize`, and the resizes of `tf.compat.v1.image`.

Images are NHWC. Nearest resizes keep their type, and all else gives float32 that is not clamped.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rewarp import lang
from rewarp.arrays import Element, Geometry
from rewarp.compat import _resizing, _sampling
from rewarp.compat._sampling import FLOAT32, Sampler
from rewarp.model.filters import Cubic, Filter, Gaussian, Lanczos, Mitchell
from rewarp.model.placements import Product, Single
from rewarp.model.separable import Axis
from rewarp.ops import arguments
from rewarp.ops.arguments import Array
from rewarp.ops.conventions import AREA, CONVENTIONS, LINEAR, NEAREST, Request, single
from rewarp.ops.engine import Recipe, freeze, run
from rewarp.ops.layout import layout_of

__all__ = [
    "ResizeMethod",
    "crop_and_resize",
    "resize",
    "resize_area",
    "resize_bicubic",
    "resize_bilinear",
    "resize_nearest_neighbor",
]


class ResizeMethod:
    """The names that `resize` takes."""

    BILINEAR = "bilinear"
    NEAREST_NEIGHBOR = "nearest"
    BICUBIC = "bicubic"
    AREA = "area"
    LANCZOS3 = "lanczos3"
    LANCZOS5 = "lanczos5"
    GAUSSIAN = "gaussian"
    MITCHELLCUBIC = "mitchellcubic"


_FILTERS: dict[str, Filter] = {
    "bilinear": LINEAR,
    "nearest": NEAREST,
    "bicubic": Cubic(),
    "area": AREA,
    "lanczos3": Lanczos(3),
    "lanczos5": Lanczos(5),
    "gaussian": Gaussian(),
    "mitchellcubic": Mitchell(),
}


def resize(
    images: Array,
    size: Sequence[int],
    method: str = ResizeMethod.BILINEAR,
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: str | None = None,
    *,
    out: Array = None,
) -> Array:
    """`tf.image.resize`, for an HWC image or an NHWC batch. `name` has no meaning outside a graph.

    >>> import numpy as np
    >>> resize(np.uint8([[[0], [100]]]), (1, 4))[..., 0]
    array([[  0.,  25.,  75., 100.]], dtype=float32)
    """
    return run(_plan_resize, (freeze(size), method, preserve_aspect_ratio, antialias), out, images)


def resize_bilinear(
    images: Array,
    size: Sequence[int],
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
    *,
    out: Array = None,
) -> Array:
    """`tf.compat.v1.image.resize_bilinear`, which by default aligns the first pixels.

    >>> import numpy as np
    >>> resize_bilinear(np.uint8([[[[0], [100]]]]), (1, 4)).ravel()
    array([  0.,  50., 100., 100.], dtype=float32)
    """
    return run(_plan_legacy, (freeze(size), "bilinear", align_corners, half_pixel_centers), out, images)


def resize_bicubic(
    images: Array,
    size: Sequence[int],
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
    *,
    out: Array = None,
) -> Array:
    """`tf.compat.v1.image.resize_bicubic`. Without half-pixel centres, `a` is -0.75 and the edges repeat."""
    return run(_plan_legacy, (freeze(size), "bicubic", align_corners, half_pixel_centers), out, images)


def resize_nearest_neighbor(
    images: Array,
    size: Sequence[int],
    align_corners: bool = False,
    name: str | None = None,
    half_pixel_centers: bool = False,
    *,
    out: Array = None,
) -> Array:
    """`tf.compat.v1.image.resize_nearest_neighbor`."""
    return run(_plan_legacy, (freeze(size), "nearest", align_corners, half_pixel_centers), out, images)


def resize_area(
    images: Array, size: Sequence[int], align_corners: bool = False, name: str | None = None, *, out: Array = None
) -> Array:
    """`tf.compat.v1.image.resize_area`."""
    return run(_plan_legacy, (freeze(size), "area", align_corners, False), out, images)


def crop_and_resize(
    image: Array,
    boxes: Array,
    box_indices: Array,
    crop_size: Sequence[int],
    method: str = "bilinear",
    extrapolation_value: float = 0.0,
    name: str | None = None,
    *,
    out: Array = None,
) -> Array:
    """`tf.image.crop_and_resize`: each normalised box `(y1, x1, y2, x2)` of the image that `box_indices` names.

    >>> import numpy as np
    >>> crop_and_resize(np.uint8([[[[0], [100]]]]), [[0, 0.5, 0, 1.5]], [0], (1, 3)).ravel()
    array([ 50., 100.,   0.], dtype=float32)
    """
    return run(_plan_crops, (freeze(crop_size), method, extrapolation_value), out, image, boxes, box_indices)


def _positive_size(name: str, size: Any) -> tuple[int, ...]:
    lengths = _resizing.plane_size(name, size)
    if 0 in lengths:
        raise ValueError(f"{name} is {lengths}, but both lengths must be positive")
    return lengths


def _element(images: Geometry, filter: Filter) -> Element:
    return arguments.result_element(
        images.element, None if filter == NEAREST else FLOAT32, [filter], ("images", "images")
    )


def _centred_axis(filter: Filter, length: int, count: int, antialias: bool) -> Axis:
    request = Request(filter, length, count, None, None, antialias, "centers", None)
    return CONVENTIONS["tensorflow"].passes([request], FLOAT32, 1).axes[0]


def _plan_resize(given: Any, images: Geometry, out: Geometry | None) -> Recipe:
    size, filter = _positive_size("size", given[0]), _FILTERS[arguments.choice("method", given[1], _FILTERS)]
    antialias = arguments.flag("antialias", given[3])
    if len(images.shape) not in (3, 4):
        raise ValueError(f"images has shape {images.shape}, but needs (H, W, C) or (N, H, W, C)")
    layout, lengths = layout_of(images, "NHWC"[-len(images.shape) :], 2, "images"), images.shape[-3:-1]
    if arguments.flag("preserve_aspect_ratio", given[2]) and 0 not in lengths:
        scale = min(single(count / length) for count, length in zip(size, lengths, strict=True))
        size = _positive_size("size that keeps the aspect ratio", [round(single(scale * side)) for side in lengths])
    element = _element(images, filter)
    return _resizing.recipe(
        images, layout, size, element, out, lambda _, length, count: _centred_axis(filter, length, count, antialias)
    )


def _plan_legacy(given: Any, images: Geometry, out: Geometry | None) -> Recipe:
    size, filter = _positive_size("size", given[0]), _FILTERS[given[1]]
    aligned, centred = arguments.flag("align_corners", given[2]), arguments.flag("half_pixel_centers", given[3])
    if aligned and centred:
        raise ValueError("align_corners and half_pixel_centers are both True, but at most one can be")

    def axis(_: int, length: int, count: int) -> Axis:
        step = single((length - 1) / (count - 1) if aligned and count > 1 else length / count)
        if centred or length == count:
            return _centred_axis(filter, length, count, False)
        if filter == NEAREST or length == 1:
            return _resizing.axis(
                NEAREST, Single(0, snap=None if aligned else lang.floor), length, count, step, 0, None
            )
        if filter == AREA:
            request = Request(AREA, length, count, None, None, False, "origin", "edge")
            return request.axis(Product(), (step, 0, 1), step, "edge")
        if filter == LINEAR:
            return _resizing.axis(LINEAR, Single(0), length, count, step, 0, "edge")
        return _resizing.axis(Cubic(-0.75), Single(0, fractions=1024), length, count, step, 0, "edge")

    return _resizing.recipe(images, layout_of(images, "NHWC", 2, "images"), size, _element(images, filter), out, axis)


def _plan_crops(given: Any, image: Geometry, boxes: Geometry, images: Geometry, out: Geometry | None) -> Recipe:
    size = _positive_size("crop_size", given[0])
    filter = _FILTERS[arguments.choice("method", given[1], ("bilinear", "nearest"))]
    sampler = Sampler(filter, "edge", fill=_sampling.real("extrapolation_value", given[2]))
    element = arguments.result_element(image.element, FLOAT32, [filter], ("image", "image"))
    return _sampling.crops(sampler, layout_of(image, "NHWC", 2, "image"), size, element, image, boxes, images, out)
