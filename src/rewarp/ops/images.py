"""Pillow images in and out of the operations, which themselves know only arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rewarp.arrays import IMAGE, KINDS, pillow
from rewarp.model.filters import Label, Nearest
from rewarp.ops import arguments
from rewarp.ops.conventions import convention_of
from rewarp.ops.engine import freeze


def on_image(function: Callable[..., Any], given: dict[str, Any], gives: str = "image") -> Any:
    """Call an operation with the arguments `given`, of which `x` is a Pillow image.

    It `gives` an "image" like `x`, a "mask" of its own mode, or an array of "values" or of "regions".
    """
    image, out, options = given.pop("x"), given.pop("out", None), given
    if image.mode == "1" and "fill" in options:
        options["fill"] = 255 * any(arguments.fill_of(freeze(options["fill"]), 1))
    image, convention = blendable(image, options.get("method", "linear")), convention_of(freeze(options.get("like")))
    if options.get("alpha") is None:
        options["alpha"] = image.mode in ("LA", "RGBA") and gives != "mask" and "alpha" in convention.options
    dtype, lanes = pillow.MODES.get(image.mode, pillow.MODES["L"])
    layout = "HWC" if lanes else "HW"
    if str(options.get("layout") or layout).upper() != layout:
        raise ValueError(f"layout is {options['layout']!r}, but a {image.mode} image is {layout!r}; leave it out")
    options["layout"] = layout
    if convention.floats and gives == "image" and options["dtype"] is None:
        options["dtype"] = dtype.name  # an image keeps its mode

    if gives == "regions":
        return function(pillow.bands(image)[None], **{**options, "layout": "N" + layout}, out=out)
    # Spare bytes pass for channels, which is wrong if the last is weighted by, or if OpenCV would round two otherwise.
    is_miscounted = options["alpha"] if lanes[-1:] == (2,) else lanes[-1:] == (1,) and not convention.options
    is_alike = gives == "image" and out is None and options.get("dtype") is None and dtype.isnative
    if is_alike and not is_miscounted:
        if lanes and len(fill := arguments.fill_of(freeze(options["fill"]), lanes[-1] + 1)) > 1:
            options["fill"] = tuple([fill[band] for band in lanes])
        return pillow.image_like(image, function(pillow.in_place(image), **options))
    if KINDS[type(out)] is IMAGE:
        return _into(out, image, lambda array: function(pillow.bands(image), **options, out=array), gives)
    result = function(pillow.bands(image), **options, out=out)
    if out is not None or gives == "values":
        return result
    return pillow.from_array(image if gives == "image" else pillow.module().new("L", (0, 0)), result)


def blendable(image: Any, method: Any) -> Any:
    """The image with its palette expanded, unless the method only picks among its values."""
    if image.mode not in pillow.UNBLENDED:
        return image
    methods = freeze(method)
    methods = methods if type(methods) is tuple else (methods,)
    return image if all(one in ("nearest", "label", Nearest(), Label()) for one in methods) else pillow.expanded(image)


def _into(out: Any, image: Any, write: Callable[[Any], Any], gives: str) -> Any:
    """`paste` knows how to write to an image that is read-only or in several blocks."""
    like, values = (image, pillow.bands(out).copy()) if gives == "image" else (out, np.array(out))
    result = pillow.from_array(like, write(values))
    if result.mode != out.mode:
        raise ValueError(f"out has mode {out.mode}, but the result's is {result.mode}")
    out.paste(result)
    if result.palette:
        out.putpalette(result.palette)
    return out
