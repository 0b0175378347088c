"""`Preprocess`: images of any sizes to one normalised batch, in one pass."""

from __future__ import annotations

import operator
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from rewarp import arrays
from rewarp.arrays import IMAGE, KINDS, Element, Geometry, Spec, pillow
from rewarp.model.arithmetic import BYTE
from rewarp.model.filters import Label, Spline
from rewarp.model.grid import Grid
from rewarp.model.separable import Finish
from rewarp.ops import arguments
from rewarp.ops.arguments import Array, Method
from rewarp.ops.batches import Member, Piece, batch_recipe
from rewarp.ops.engine import Recipe, freeze, run
from rewarp.ops.layout import Layout, layout_of, parse_layout, result_geometry
from rewarp.ops.processor_configs import options_of
from rewarp.ops.resize_options import Options, resizer

Size = tuple[int, ...]


class Framing(NamedTuple):
    """Where an image goes in the output."""

    resize: int | Size | None
    crop: Size | None
    letterbox: Size | None
    floors: bool = False  # an odd margin's larger half is cropped from the end

    def place(self, size: Size) -> tuple[Size, Size, Size]:
        """The resized size, the output's, and where in the output the resized image starts."""
        if self.letterbox:
            gain = min(map(operator.truediv, self.letterbox, size))
            resized = tuple([max(round(length * gain), 1) for length in size])
            return (
                resized,
                self.letterbox,
                tuple([(full - part) // 2 for full, part in zip(self.letterbox, resized, strict=True)]),
            )
        resize = self.resize or size
        resized = tuple([resize * length // min(size) for length in size]) if isinstance(resize, int) else resize
        margins = map(operator.sub, resized, self.crop or resized)
        return (
            resized,
            self.crop or resized,
            tuple([-(margin // 2 if self.floors else round(margin / 2)) for margin in margins]),
        )


class _Settings(NamedTuple):
    framing: Framing
    options: Options
    mean: tuple[float, ...]
    std: tuple[float, ...]
    fill: tuple[int, ...]
    swap_rb: bool
    element: Element
    gives_tensor: bool
    layout: Layout
    flattens: bool = False  # put transparent Pillow images on white


class Preprocess:
    """Resize, crop or pad, normalise and transpose uint8 images into one batch, computing only what the crop keeps.

    >>> import numpy as np, rewarp as rw
    >>> prepare = rw.Preprocess(resize=256, crop=224, method="cubic", like="pillow", mean=0.5, std=0.5)
    >>> prepare([np.zeros((480, 640, 3), np.uint8), np.zeros((500, 333, 3), np.uint8)]).shape
    (2, 3, 224, 224)

    Args:
        resize: the short side (the long one is truncated), or (height, width).
        crop: a side or (height, width), taken from the centre. A smaller image is padded with `fill`.
        letterbox: (height, width) to fit the image into, padded with `fill`, in place of `resize` and `crop`.
        method, antialias, like: as in `resize`.
        mean, std: a resized value `v`, rounded to uint8, becomes `(v / 255 - mean) / std`.
        fill: from 0 to 255. Like `mean` and `std`, it is one number or one for each channel of the output.
        swap_rb: reverse the three channels.
        dtype: "float32", "float16" or "bfloat16". With one of PyTorch's own types the batch is always a tensor.
        out_layout: the batch's axes.
    """

    def __init__(
        self,
        resize: int | Sequence[int] | None = None,
        crop: int | Sequence[int] | None = None,
        *,
        letterbox: int | Sequence[int] | None = None,
        method: Method = "linear",
        antialias: bool | None = None,
        like: str | None = None,
        mean: float | Sequence[float] = 0,
        std: float | Sequence[float] = 1,
        fill: int | Sequence[int] = 0,
        swap_rb: bool = False,
        dtype: Any = "float32",
        out_layout: str = "NCHW",
        device: str | None = None,
    ) -> None:
        if letterbox is not None and (resize, crop) != (None, None):
            raise ValueError("letterbox takes the place of resize and crop; pass it alone")
        size = _size("resize", resize)
        framing = Framing(
            size[0] if size and type(freeze(resize)) is not tuple else size,
            _size("crop", crop),
            _size("letterbox", letterbox),
        )
        options = Options(freeze(method), freeze(antialias), like=freeze(like), dtype="uint8", device=freeze(device))
        if any(isinstance(filter, Label | Spline) for filter in resizer(options, 2, BYTE, 3, False).filters):
            raise ValueError(f"method {method!r} does not work in one pass; use one such as 'linear' or 'cubic'")
        means, deviations, fills = (_numbers(*named) for named in (("mean", mean), ("std", std), ("fill", fill)))
        if 0 in deviations:
            raise ValueError(f"std is {std!r}, but must have no zero")
        if not all(value in range(256) for value in fills):
            raise ValueError(f"fill is {fill!r}, but must be whole and from 0 to 255")
        element = arrays.element_of(freeze(dtype)).native
        arguments.choice("dtype", element.name, ("float32", "float16", "bfloat16"))
        if not isinstance(out_layout, str) or sorted(out_layout.upper()) != sorted("NCHW"):
            raise ValueError(f"out_layout is {out_layout!r}, but must order the letters of 'NCHW', like 'NHWC'")
        self._settings = _Settings(
            framing, options, means, deviations, tuple(map(int, fills)), arguments.flag("swap_rb", swap_rb), element,
            Spec((), dtype).kind == "torch", parse_layout(out_layout),
        )  # fmt: skip
        self._planner = _Planner(self._settings)

    @classmethod
    def from_config(cls, config: str | os.PathLike[str] | Mapping[str, Any], **options: Any) -> Preprocess:
        """What a Hugging Face `preprocessor_config.json` does, given as its path, its folder or its contents.

        A step that cannot be reproduced is refused by name. `options`, such as `dtype`, go to the constructor.
        """
        configured, flattens = options_of(config)
        made = cls(**configured | options)
        framing = made._settings.framing._replace(floors=True)
        made._settings = made._settings._replace(framing=framing, flattens=flattens)
        made._planner = _Planner(made._settings)
        return made

    def __call__(
        self,
        images: Array | Sequence[Array],
        *,
        layout: str | None = None,
        out: Array = None,
        device: str | None = None,
    ) -> Array:
        """The batch of a list of images, or of one array that holds an image or a stack of them.

        Images are "HWC" unless `layout` says otherwise, or they are tensors that can only be "CHW".
        """
        if not isinstance(images, list | tuple):
            images = list(images) if isinstance(images, Iterator) else [images]
        are_padded = tuple([KINDS[type(image)] is IMAGE for image in images])
        if any(are_padded):
            images = [
                pillow.rgbx_array(image, self._settings.flattens) if padded else image
                for image, padded in zip(images, are_padded, strict=True)
            ]
        return run(self._planner, (layout, are_padded, device), out, *images)

    def matrix(self, size: Sequence[int]) -> Any:
        """The 3x3 matrix that takes `(x, y, 1)` in an image of this (height, width) to the output.

        Pixel `k` is centred at `k`, so add a half afterwards to what had it taken off, such as the edges of boxes.
        """
        lengths = _size("size", size) or arguments.size_of(size)  # which refuses None
        resized, _, start = self._settings.framing.place(lengths)
        gains = np.divide(resized, lengths)[::-1]
        matrix = np.diag([*gains, 1.0])
        matrix[:2, 2] = (gains - 1) / 2 + start[::-1]
        return matrix


def _size(name: str, size: Any) -> Size | None:
    if size is None:
        return None
    lengths = arguments.size_of(arguments.per_axis(name, freeze(size), 2), name)
    if 0 in lengths:
        raise ValueError(f"{name} is {size!r}, but must be at least 1")
    return lengths


def _numbers(name: str, given: Any) -> tuple[float, ...]:
    values = freeze(given)
    if values == ():
        raise ValueError(f"{name} is empty, but must be one number or one for each channel")
    return tuple(arguments.number(name, value) for value in (values if type(values) is tuple else (values,)))


class _Planner:
    """The operation of one `Preprocess`, for `engine.run`."""

    def __init__(self, settings: _Settings) -> None:
        self._settings = settings
        self._finishes = {channels: self._finish(channels) for channels in range(1, 5)}

    def __call__(self, given: tuple[Any, ...], *geometries: Any) -> Recipe:
        settings, (layout, are_padded, device), (*images, out) = self._settings, given, geometries
        arguments.check_device(settings.options.device if device is None else device)
        sources = [_source(number, *image, layout) for number, image in enumerate(zip(images, are_padded, strict=True))]
        counts = {source.channels - padded for source, padded in zip(sources, are_padded, strict=True)}
        places = [settings.framing.place(source.size) for source in sources]
        sizes = {size for _, size, _ in places or [settings.framing.place((1, 1))]}
        if len(counts) > 1:
            raise ValueError(f"the images have {sorted(counts)} channels, but must all have as many")
        if len(sizes) > 1:
            raise ValueError(
                f"the images come out in the sizes {sorted(sizes)}; pass crop, letterbox or a resize of (height, width)"
            )
        per_channel = {"mean": settings.mean, "std": settings.std, "fill": settings.fill}
        stated = max(map(len, per_channel.values()))
        channels = counts.pop() if counts else stated if stated > 1 else 3
        for name, values in per_channel.items():
            if len(values) not in (1, channels):
                raise ValueError(f"{name} has {len(values)} values, but the images have {channels} channels")
        if settings.swap_rb and channels != 3:
            raise ValueError(f"swap_rb needs images of 3 channels, but they have {channels}")

        height, width = sizes.pop()
        lengths = {"N": sum(source.batch for source in sources), "C": channels, "H": height, "W": width}
        kind = "torch" if settings.gives_tensor else images[0].kind if images else "numpy"
        result = result_geometry(tuple(map(lengths.__getitem__, settings.layout.letters)), settings.element, kind, out)
        if 0 in result.shape:
            return Recipe.empty(result)
        target, offset = settings.layout.grid(result), 0
        if settings.swap_rb:
            target, offset = target._replace(channel_stride=-target.channel_stride), 2 * target.channel_stride
        members = []
        for number, (source, (resized, _, (y, x))) in enumerate(zip(sources, places, strict=True)):
            top, left, bottom, right = max(y, 0), max(x, 0), min(y + resized[0], height), min(x + resized[1], width)
            grid, shift = _region(target, source.batch, top, left, bottom, right)
            members.append(Member(number, offset + shift, self._resized, (source, grid, resized, (top - y, left - x))))
            if grid.size != target.size:
                above, below = (0, 0, top, width), (bottom, 0, height, width)
                for edges in above, below, (top, 0, bottom, left), (top, right, bottom, width):
                    if edges[0] < edges[2] and edges[1] < edges[3]:
                        grid, shift = _region(target, source.batch, *edges)
                        members.append(Member(number, offset + shift, self._padding, (grid,)))
            offset += source.batch * target.batch_stride
        return batch_recipe(members, result)

    def _resized(self, source: Grid, target: Grid, size: Size, origin: Size) -> Piece:
        """The part from `origin` on of `source` resized to `size`."""
        made = resizer(self._settings.options, 2, BYTE, source.channels, False)
        return Piece(made.problem(source, target, size, finish=self._finishes[target.channels]).part(origin, target))

    def _padding(self, target: Grid) -> Piece:
        """One pixel of `fill`, spread over the target."""
        count, made = target.channels, resizer(Options("nearest"), 2, BYTE, target.channels, False)
        pixel = Grid(BYTE, target.batch, count, (1, 1), 0, 1, (count, count), count)
        fills = np.array(self._in_source_order(self._settings.fill, count), np.uint8)
        return Piece(made.problem(pixel, target, target.size, finish=self._finishes[count]), fills)

    def _in_source_order(self, values: tuple[float, ...], channels: int) -> tuple[float, ...]:
        return (values * channels)[:channels][:: -1 if self._settings.swap_rb else 1]

    def _finish(self, channels: int) -> Finish:
        means, stds = (self._in_source_order(values, channels) for values in (self._settings.mean, self._settings.std))
        return Finish(tuple((1 / (255 * std), -mean / std) for mean, std in zip(means, stds, strict=True)))


def _region(whole: Grid, batch: int, top: int, left: int, bottom: int, right: int) -> tuple[Grid, int]:
    """Part of some images of the result, and its offset in bytes."""
    element, _, channels, _, batch_stride, channel_stride, strides, _ = whole
    grid = Grid(element, batch, channels, (bottom - top, right - left), batch_stride, channel_stride, strides, 0)
    return grid, top * strides[0] + left * strides[1]


def _source(number: int, image: Geometry, is_padded: bool, layout: str | None) -> Grid:
    shape, name = image.shape, f"image {number}"
    if image.element != BYTE:
        raise TypeError(f"{name} is {image.element.name}, but must be uint8")
    if layout is None or is_padded:
        is_planar = image.kind == "torch" and len(shape) > 2 and shape[-3] <= 4 < shape[-1]
        layout = "HW" if len(shape) < 3 else ("NCHW" if is_planar else "NHWC")[-len(shape) :]
    grid = layout_of(image, layout, 2, name).grid(image)
    if 0 in grid.size or not 1 <= grid.channels <= 4:
        raise ValueError(f"{name} has shape {shape}, but as {layout!r} needs some pixels and 1 to 4 channels")
    return grid
