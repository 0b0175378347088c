"""Pillow images in and out of the operations, which themselves know only arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rewarp.arrays import IMAGE, KINDS, pillow
from rewarp.model.filters import Label, Nearest
from rewarp.ops import arguments
from rewarp.ops.engine import freeze


def on_image(function: Callable[..., Any], given: dict[str, Any], gives: str = "image") -> Any:
    """Call an operation with the arguments `given`, of which `x` is a Pillow image.

    It `gives` an "image" like `x`, a "mask" of its own mode, or an array of "values" or of "regions".
    """
    image, out, options = given.pop("x"), given.pop("out", None), given
    methods = freeze(options.get("method", "linear"))
    methods = methods if type(methods) is tuple else (methods,)
    if not all(method in ("nearest", "label", Nearest(), Label()) for method in methods):
        image = pillow.expanded(image)
    if options.get("alpha") is None:
        options["alpha"] = image.mode in ("LA", "RGBA") and gives != "mask"
    dtype, lanes = pillow.MODES.get(image.mode, pillow.MODES["L"])
    layout = "HWC" if lanes else "HW"
    if str(options.get("layout") or layout).upper() != layout:
        raise ValueError(f"layout is {options['layout']!r}, but a {image.mode} image is {layout!r}; leave it out")
    options["layout"] = layout
    if image.mode == "1" and "fill" in options:
        options["fill"] = 255 * any(arguments.fill_of(freeze(options["fill"] or 0), 1))

    if gives == "regions":
        return function(pillow.bands(image)[None], **{**options, "layout": "N" + layout}, out=out)
    has_spare_last = lanes[-1:] == (2,)
    is_alike = gives == "image" and out is None and options.get("dtype") is None and dtype.isnative
    if is_alike and not (has_spare_last and options["alpha"]):
        if lanes and len(fill := arguments.fill_of(freeze(options["fill"]), lanes[-1] + 1)) > 1:
            options["fill"] = tuple([fill[band] for band in lanes])
        return pillow.image_like(image, function(pillow.in_place(image), **options))
    if KINDS[type(out)] is IMAGE:
        return _into(out, lambda array: function(pillow.bands(image), **options, out=array))
    result = function(pillow.bands(image), **options, out=out)
    if out is not None or gives == "values":
        return result
    return pillow.from_array(image if gives == "image" else pillow.module().new("L", (0, 0)), result)


def _into(out: Any, write: Callable[[Any], Any]) -> Any:
    """`paste` knows how to write to an image that is read-only or in several blocks."""
    out.paste(pillow.from_array(out, write(pillow.bands(out).copy())))
    return out
