"""The enumerations, and the way from an image to pixels and back."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from rewarp import lang
from rewarp.arrays import IMAGE, KINDS, Geometry, Spec, pillow
from rewarp.kernels import pointwise
from rewarp.lang import Value
from rewarp.model import pixels as ends
from rewarp.model.arithmetic import BYTE
from rewarp.model.grid import Grid
from rewarp.ops.layout import MAX_LENGTH, Layout, layout_of

Image: TypeAlias = Any
"""A `PIL.Image.Image`. For `rewarp.plan`, a `Spec` with the shape and type of its array."""


class Resampling(enum.IntEnum):
    NEAREST, LANCZOS, BILINEAR, BICUBIC, BOX, HAMMING, MKS2013, MKS2021 = range(8)


class Transform(enum.IntEnum):
    AFFINE, EXTENT, PERSPECTIVE, QUAD, MESH = range(5)


PREMULTIPLIED = {"LA": "La", "RGBA": "RGBa"}


def mode_of(image: Image) -> str:
    if KINDS[type(image)] is IMAGE:
        return image.mode  # type: ignore[no-any-return]
    if type(image) is not Spec:
        raise TypeError(f"image must be a Pillow image, not {type(image).__name__}; rewarp.resize takes arrays")
    return {2: "LA", 4: "RGBA"}.get(math.prod(image.shape[2:]), "")


def size_of(size: Any) -> tuple[int, int]:
    """In array order."""
    try:
        width, height = map(operator.index, size)
    except (TypeError, ValueError):
        raise TypeError(f"size must be (width, height) in integers, not {size!r}") from None
    if not (0 <= width <= MAX_LENGTH and 0 <= height <= MAX_LENGTH):
        raise ValueError(f"size is {size}, but each length must be from 0 to {MAX_LENGTH}")
    return height, width


def through(image: Image, size: Any, work: Callable[[Any], Any], premultiplies: bool = False) -> Image:
    """The image that `work` makes of the pixels of `image`. `size` is its checked size."""
    if type(image) is Spec:
        bands = image.shape[2:]
        planned = work(Spec(image.shape[:2] + (4,) * len(bands), image.element))
        return Spec(planned.shape[:2] + bands, planned.element, notes=planned.notes)
    source = pillow.in_place(image)
    if premultiplies:
        source = _premultiplied(image.mode, source)
    result = work(pillow.for_result(source, size[0] * size[1]))
    for block in result.blocks if premultiplies else ():
        pointwise.apply(_unpremultiply, (lang.uint32,), block.size // 4, block, block)
    return pillow.image_like(image, result)


def grids(x: Geometry, size: tuple[int, ...], out: Geometry | None) -> tuple[Layout, Grid, Geometry, Grid]:
    """The source, and the result, which keeps even its byte order."""
    layout = layout_of(x, None, 2, "image")
    result = layout.result(x, size, x.element, out)
    return layout, layout.grid(x), result, layout.grid(result)


def _premultiplied(mode: str, source: pillow.Pixels | pillow.Split) -> pillow.Pixels:
    copy, row = np.empty(source.signature[1], np.uint8), 0
    for block in source.blocks:
        pointwise.apply(_premultiply, (lang.uint32,), block.size // 4, np.ascontiguousarray(block), copy[row:])
        row += len(block)
    return pillow.of_array(mode, copy)


def _channels(words: Value) -> list[Value]:
    return [(words >> shift & 255).to(lang.int32) for shift in (0, 8, 16, 24)]


def _words(channels: list[Value]) -> list[Value]:
    first, second, third, alpha = (channel.to(lang.uint32) for channel in channels)
    return [first | second << 8 | third << 16 | alpha << 24]


def _premultiply(words: Value) -> list[Value]:
    return _words(ends.staged(_channels(words), BYTE, BYTE, "bytes"))


def _unpremultiply(words: Value) -> list[Value]:
    return _words(ends.rounded(_channels(words), BYTE, BYTE, "bytes", ()))
