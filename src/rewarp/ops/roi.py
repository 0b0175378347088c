"""Pooling regions of interest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from rewarp import arrays
from rewarp.arrays import IMAGE, KINDS, TORCH, Geometry, is_traced
from rewarp.model import formats
from rewarp.model.filters import Label
from rewarp.model.formats import Quant
from rewarp.model.positions import Boxes, longest_box
from rewarp.ops import arguments, engine, matrices, sampling
from rewarp.ops.arguments import Array, Method
from rewarp.ops.engine import Recipe
from rewarp.ops.images import on_image
from rewarp.ops.layout import Layout, layout_of
from rewarp.ops.sampling import Options

_MOST_SAMPLES = 1024  # along a bin's side


def roi_align(
    x: Array,
    boxes: Array,
    size: int | Sequence[int],
    *,
    spatial_scale: float = 1.0,
    samples: int = 0,
    aligned: bool = True,
    reduce: str = "mean",
    method: Method = "linear",
    fill: Any = None,
    alpha: bool | None = None,
    layout: str | None = None,
    dtype: Any = None,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    out: Array = None,
    device: str | None = None,
) -> Array:
    """Divide each box into `size` bins, and take the mean or the maximum of a lattice of samples in each.

    The rows of `boxes` are `(batch, x1, y1, x2, y2)`, with corners in pixel-edge units once multiplied by
    `spatial_scale`. A bin has `samples` samples a side, or for 0 about one a pixel. A sample more than a pixel outside
    the image is `fill`, by default zero. `aligned=False` leaves out the half-pixel shift, as the first implementations
    did. The layout is "NCHW" unless named, and the result has an image for each box.

    >>> import numpy as np
    >>> roi_align(np.arange(16.0).reshape(1, 1, 4, 4), [[0, 0, 0, 4, 2]], (1, 2))
    array([[[[2.5, 4.5]]]])
    """
    if KINDS[type(x)] is IMAGE:
        return on_image(roi_align, locals(), "regions")
    is_recorded = KINDS[type(x)] is TORCH and (is_traced(x) or is_traced(boxes))
    boxes = (engine.autograd().numbers_of if is_recorded else matrices.in_place)("boxes", boxes)
    if len(boxes.shape) != 2 or boxes.shape[1] != 5:
        raise ValueError(f"boxes has shape {boxes.shape}, but needs (K, 5), with rows (batch, x1, y1, x2, y2)")
    if type(boxes) is np.ndarray and len(boxes):
        check_boxes(arrays.inspect(x), layout, boxes, arguments.number("spatial_scale", spatial_scale), samples)
    common = (method, "edge", fill, False, alpha, layout, dtype, quant, out_quant, device)
    return engine.run(_plan, (common, size, spatial_scale, samples, aligned, reduce), out, x, boxes)


def _layout(x: Geometry, letters: object) -> Layout:
    layout = layout_of(x, "NCHW" if letters is None else letters, 2)
    if layout.batch is None:
        raise ValueError(f"layout is {letters!r}, but needs a batch axis for the boxes, as in 'NCHW' or 'NHWC'")
    return layout


def check_boxes(x: Geometry, letters: object, boxes: Any, scale: float, samples: object) -> None:
    matrices.check_finite("boxes", boxes)
    source, images = _layout(x, letters).grid(x), boxes[:, 0]
    wrong = (images < 0) | (images >= source.batch) | (images != images.round())
    if wrong.any():
        raise ValueError(f"boxes names the image {images[wrong][0]:g}, but x has only whole ones below {source.batch}")
    longest, limit = abs(boxes[:, 3:] - boxes[:, 1:3]).max() * abs(scale), longest_box(source.size)
    if engine.freeze(samples) == 0 and longest > limit:
        raise ValueError(
            f"boxes has a side of {longest:g} pixels, but samples=0 allows {limit}; clip it or set samples"
        )


def _plan(given: Any, x: Geometry, boxes: Geometry, out: Geometry | None) -> Recipe:
    common, size, scale, samples, aligned, reduce = given
    options, size = Options(*common), arguments.size_of((size, size) if arguments.is_whole(size) else size)
    if len(size) != 2:
        raise ValueError(f"size must be (height, width), not {size}")
    if not arguments.is_whole(samples):
        raise TypeError(f"samples must be an integer, not {samples!r}")
    if not 0 <= samples <= _MOST_SAMPLES:
        raise ValueError(f"samples must be from 0 (adaptive) to {_MOST_SAMPLES}, not {samples}")
    if isinstance(options.filter, Label):
        raise ValueError("method is 'label', but labels cannot be pooled; use one such as 'linear' or 'nearest'")
    element = options.result_element(x)
    if x.element.name not in formats.NUMBERS:
        raise TypeError(f"x is {x.element.name}, which cannot be pooled; use one of {', '.join(formats.NUMBERS)}")
    if options.fill is None:  # the stored value that stands for zero
        arguments.requantisation(options.quant, options.out_quant, x.element, element)
        options = options._replace(fill=options.quant[1] if options.quant else 0)
    positions = Boxes(
        arguments.number("spatial_scale", scale),
        int(samples),
        arguments.flag("aligned", aligned),
        arguments.choice("reduce", reduce, ("mean", "max")),
    )
    layout = _layout(x, options.layout)
    shape = tuple(boxes.shape[0] if axis == layout.batch else length for axis, length in enumerate(x.shape))
    result = layout.result(x._replace(shape=shape), size, element, out)
    return sampling.recipe(sampling.state(options, layout.grid(x), layout.grid(result), positions, (), False), result)
