"""`resize`, and the reductions that fuse with it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewarp import arrays
from rewarp.arrays import IMAGE, KINDS, Element, Geometry
from rewarp.model import formats
from rewarp.model.filters import Label
from rewarp.model.formats import Quant
from rewarp.model.separable import Finish
from rewarp.ops import arguments, separable
from rewarp.ops.arguments import Array, Method
from rewarp.ops.engine import Recipe, freeze, run
from rewarp.ops.images import on_image
from rewarp.ops.layout import layout_of, parse_layout, result_geometry
from rewarp.ops.resize_options import Options, rank_of, sizing


def resize(
    x: Array,
    size: Sequence[int] | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    method: Method | Sequence[Method] = "linear",
    antialias: bool | None = None,
    align: str | None = None,
    box: Sequence[float] | None = None,
    border: str | Sequence[str | None] | None = None,
    fill: float | Sequence[float] = 0,
    alpha: bool | None = None,
    like: str | None = None,
    layout: str | None = None,
    dtype: Any = None,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    out: Array = None,
    device: str | None = None,
) -> Array:
    """Resize an image, a batch or a volume to `size`, which is in array order, or by `scale`.

    >>> import numpy as np, rewarp as rw
    >>> rw.resize(np.uint8([[0, 90, 0]]), (1, 2), method="area")
    array([[30, 30]], dtype=uint8)

    Args:
        method: "nearest", "linear", "cubic", "mitchell", "lanczos", "area", "spline", "label" or a filter object;
            one for all axes or one for each.
        antialias: stretch the filter when shrinking. On unless `like` has it off.
        align: "centers" (the default), "corners" or "origin".
        box: the region of the source to resize, as (left, top, right, bottom) in pixel-edge units.
        border: a `numpy.pad` name for what lies outside. By default those taps are dropped.
        fill: the value of a "constant" border; one, or one for each channel.
        alpha: weight colour by the last channel. On by default only for Pillow images that have alpha.
        like: give the numbers of "pillow", "opencv", "torch", "tensorflow" or "matlab".
        layout: the axes, such as "NHWC", where the shape leaves them in doubt.
        dtype: another type for the result; values are not rescaled.
        quant, out_quant: what stored integers mean, in `x` and in the result.
        out: an array to write the result into.
    """
    if type(x) is not np.ndarray and KINDS[type(x)] is IMAGE:  # the first test is the quicker
        return on_image(resize, locals())
    options = method, antialias, align, border, fill, alpha, like, dtype, quant, out_quant, device
    return run(_plan_resize, (size, scale, box, layout, options, None), out, x)


def resize_argmax(x: Array, size: Sequence[int] | None = None, **options: Any) -> Array:
    """The number of the largest channel of `resize(x, size, ...)`, without storing the resized scores.

    The result has no channel axis, and the smallest unsigned type that fits: `dtype` is that of the resized scores.
    Ties and NaN are as in NumPy.

    >>> import numpy as np, rewarp as rw
    >>> rw.resize_argmax(np.float32([[[1, 0]], [[0, 1]]]), (1, 4), layout="CHW")
    array([[0, 0, 1, 1]], dtype=uint8)
    """
    return _reduce(x, size, "argmax", **options)


def resize_threshold(x: Array, size: Sequence[int] | None, level: float, **options: Any) -> Array:
    """`resize(x, size, ...) > level`, without storing the resized scores.

    >>> import numpy as np, rewarp as rw
    >>> rw.resize_threshold(np.float32([[0, 1]]), (1, 4), 0.5)
    array([[False, False,  True,  True]])
    """
    return _reduce(x, size, (level,), **options)


def _reduce(
    x: Array,
    size: Any,
    reduction: Any,
    *,
    scale: Any = None,
    box: Any = None,
    layout: Any = None,
    out: Any = None,
    **others: Any,
) -> Array:
    if unknown := others.keys() - set(Options._fields):
        raise TypeError(f"{min(unknown)!r} is not an argument; the options are those of resize")
    if KINDS[type(x)] is IMAGE:
        given = {"x": x, "size": size, "reduction": reduction, "scale": scale, "box": box, "layout": layout, "out": out}
        return on_image(_reduce, given | others, "mask")
    return run(_plan_resize, (size, scale, box, layout, Options(**others), reduction), out, x)


def respace(
    x: Array, spacing: float | Sequence[float], new_spacing: float | Sequence[float], **options: Any
) -> tuple[Array, tuple[float, ...]]:
    """Resize so that pixels `spacing` apart become about `new_spacing` apart. Both are in array order.

    Lengths must be whole, so the spacing that was reached is returned too. Other options are those of `resize`.

    >>> import numpy as np, rewarp as rw
    >>> result, reached = rw.respace(np.zeros((10, 21, 30), np.int16), (2.5, 0.7, 0.5), (1, 1, 1))
    >>> result.shape, reached
    ((25, 15, 15), (1.0, 0.98, 1.0))
    """
    if clash := options.keys() & {"size", "scale", "box"}:
        raise TypeError(f"respace takes no {min(clash)}: the spacings set the size of the whole image")
    given = {"spacing": freeze(spacing), "new_spacing": freeze(new_spacing)}
    source, rank = arrays.inspect(x), rank_of(*given.values(), freeze(options.get("method")))
    lengths = [source.shape[axis] for axis in layout_of(source, options.get("layout"), rank).spatial]
    old, new = (
        [arguments.number(name, step) for step in arguments.per_axis(name, steps, len(lengths))]
        for name, steps in given.items()
    )
    if min(*old, *new) <= 0:
        raise ValueError(f"spacing and new_spacing must be positive, but are {spacing!r} and {new_spacing!r}")
    # Aligned corners keep the distance between the outermost centres, and the others that between the outer edges.
    ends = int(options.get("align") == "corners")
    extents = [(length - ends) * step for length, step in zip(lengths, old, strict=True)]
    counts = [
        max(1, math.floor(min(extent / step, 2.0**62) + 0.5)) if extent else 0
        for extent, step in zip(extents, new, strict=True)
    ]
    reached = tuple(extent / count if count else step for extent, count, step in zip(extents, counts, old, strict=True))
    return resize(x, tuple(count + ends for count in counts), **options), reached


def _plan_resize(options: tuple[Any, ...], x: Geometry, out: Geometry | None) -> Recipe:
    *given, reduction = options
    layout, source, resizer, size, regions, scales = sizing(x, *given)
    finish, element, result_layout = Finish(), resizer.element, layout
    if reduction and element.name not in formats.NUMBERS:
        raise TypeError(f"x is {element.name}, but scores must be one of {', '.join(formats.NUMBERS)}")
    if reduction and any(type(filter) is Label for filter in resizer.filters):
        raise ValueError("method is 'label', which is for classes and not their scores; use 'linear' or 'nearest'")
    if reduction == "argmax":
        if layout.channel is None or not source.channels or resizer.alpha:
            raise ValueError(
                f"x of shape {x.shape} needs a channel for each class, and no alpha; layout= names the axes"
            )
        finish, element = Finish(argmax=True), arrays.element_of(np.min_scalar_type(source.channels - 1))
        if x.kind == "torch" and element.size > 1:  # PyTorch can do little with wider unsigned types
            element = arrays.element_of("int16" if source.channels <= 1 << 15 else "int32")
        shape = [length for axis, length in enumerate(layout.reshaped(x.shape, size)) if axis != layout.channel]
        result = result_geometry(tuple(shape), element, x.kind, out)
        result_layout = parse_layout(layout.letters.replace("C", ""))
    else:
        if reduction:
            finish, element = Finish(level=_comparable(reduction[0], element)), Element("bool", 1)
        result = layout.result(x, size, element, out)
    if 0 in result.shape:
        return Recipe.empty(result)
    problem = resizer.problem(source, result_layout.grid(result), size, regions, scales, finish)
    return separable.recipe(problem, result, layout)


def _comparable(level: Any, element: Element) -> float:
    """The level as a comparison with an array of this type sees it."""
    if not (isinstance(level, float) and not math.isfinite(level)):
        level = arguments.number("level", level)
    if formats.is_integer(element):
        return float(np.floor(level))
    with np.errstate(over="ignore"):
        if element.name == "bfloat16":
            bits = int(np.float32(level).view(np.uint32))
            return float(np.uint32(bits + 0x7FFF + (bits >> 16 & 1) & 0xFFFF0000).view(np.float32))
        return float(np.float64(level).astype(element.name))
