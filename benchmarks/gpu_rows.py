"""The rows of the GPU benchmark. Images are NCHW arrays, or NHWC ones that PyTorch sees as channels-last tensors."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

import rewarp as rw
from benchmarks.data import FULL_HD, HD, SMALL, ULTRA_HD, photograph
from benchmarks.work import Array, Size, words

MEAN, STD = 0.45, 0.25


class Case(NamedTuple):
    """Each function takes the inputs, as its own library's arrays. `ndimage` takes that module first."""

    inputs: list[Array]
    ours: Callable[..., Any]
    torch: Callable[..., Any]
    ndimage: Callable[..., Any] | None = None
    level: float = 1  # one 255th of the result's range


class Images(NamedTuple):
    batch: int
    channels: int
    size: Size
    dtype: str
    layout: str

    @property
    def name(self) -> str:
        return words((self.batch, self.channels, *self.size), self.dtype, self.layout)

    def shrunk(self, factor: int) -> "Images":
        return self._replace(batch=min(self.batch, 2), size=shrunk(self.size, factor)) if factor > 1 else self

    def array(self) -> Array:
        plane = photograph((math.prod(self.size[:-1]), self.size[-1]), self.channels, self.dtype)
        batch = np.stack([plane.reshape(*self.size, -1)] * self.batch)
        return np.ascontiguousarray(np.moveaxis(batch, -1, self.layout.index("C")))

    def through(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """A function of channels-first floats as one of these images. On CUDA, PyTorch filters no integers."""

        def call(x: Any, *others: Any) -> Any:
            planes = x.movedim(self.layout.index("C"), 1)
            result = function(planes if x.is_floating_point() else planes.float(), *others)
            result = result if x.is_floating_point() else result.round_().clamp_(0, 255).to(x.dtype)
            return result.movedim(1, self.layout.index("C"))

        return call


def shrunk(size: Size, factor: int) -> Size:
    return tuple(max(length // factor, 4) for length in size)


class Resize(NamedTuple):
    images: Images
    size: Size
    method: str
    antialias: bool = False

    @property
    def name(self) -> str:
        return words("resize", self.images.name, "to", self.size, self.method, "antialiased" * self.antialias)

    def case(self, factor: int) -> Case:
        images, size, method = self.images.shrunk(factor), shrunk(self.size, factor), self.method
        mode = {"linear": "bilinear" if len(size) == 2 else "trilinear", "cubic": "bicubic"}[method]
        x, lengths = images.array(), dict(zip("DHW"[-len(size) :], size, strict=True))
        factors = [lengths.get(letter, length) / length for letter, length in zip(images.layout, x.shape, strict=True)]
        zooms = method == "linear" and not self.antialias and images.dtype != "float16"
        return Case(
            [x],
            lambda x: rw.resize(x, size, method=method, antialias=self.antialias, layout=images.layout),
            images.through(lambda x: F.interpolate(x, size, mode=mode, antialias=self.antialias)),
            (lambda ndimage, x: ndimage.zoom(x, factors, order=1, mode="nearest", grid_mode=True)) if zooms else None,
        )


def _theta(batch: int) -> Array:
    return np.float32([[[0.96, -0.16, 0.01], [0.29, 0.96, -0.02]]] * batch)


class Warp(NamedTuple):
    images: Images
    method: str

    @property
    def name(self) -> str:
        return words("warp", self.images.name, self.method)

    def case(self, factor: int) -> Case:
        images = self.images.shrunk(factor)
        (height, width), theta = images.size, _theta(images.batch)
        to_pixels = np.array([[width / 2, 0, (width - 1) / 2], [0, height / 2, (height - 1) / 2], [0, 0, 1]])
        matrix = to_pixels @ np.vstack([theta[0], [0, 0, 1]]) @ np.linalg.inv(to_pixels)
        method, mode = {"linear": ("linear", "bilinear"), "cubic": (rw.Cubic(-0.75), "bicubic")}[self.method]

        def by_grid(x: Any, theta: Any) -> Any:
            return F.grid_sample(x, F.affine_grid(theta, x.shape, False), mode, align_corners=False)

        def transform(ndimage: Any, x: Any, _: Any, in_array_order: Any) -> Any:
            return ndimage.affine_transform(x[0, 0], in_array_order, order=1, mode="grid-constant")[None, None]

        return Case(
            [images.array(), theta, matrix[[1, 0]][:, [1, 0, 2]].copy()],
            lambda x, *_: rw.warp(x, matrix, inverse=True, method=method, layout=images.layout),
            images.through(lambda x, theta, _: by_grid(x, theta)),
            transform if images.batch == images.channels == 1 else None,
        )


class GridSample(NamedTuple):
    images: Images

    @property
    def name(self) -> str:
        return words("grid sample", self.images.name)

    def case(self, factor: int) -> Case:
        images = self.images.shrunk(factor)
        return Case(
            [images.array(), rw.affine_grid(_theta(images.batch), images.size)],
            lambda x, grid: rw.grid_sample(x, grid, layout=images.layout),
            images.through(lambda x, grid: F.grid_sample(x, grid, align_corners=False)),
        )


class Argmax(NamedTuple):
    images: Images

    @property
    def name(self) -> str:
        return words("argmax at 4x", self.images.name)

    def case(self, factor: int) -> Case:
        images = self.images.shrunk(factor)
        size = [4 * length for length in images.size]
        return Case(
            [images.array()],
            lambda x: rw.resize_argmax(x, size, layout=images.layout),
            lambda x: F.interpolate(x, size, mode="bilinear").argmax(1),
            level=0.01,
        )


class Preprocess(NamedTuple):
    count: int

    @property
    def name(self) -> str:
        return f"preprocess {self.count} mixed sizes to 224x224"

    def case(self, factor: int) -> Case:
        sides = np.random.default_rng(0).integers(300, 900, (max(self.count // factor, 2), 2)) // factor
        size = shrunk((224, 224), factor)
        prepare = rw.Preprocess(size, method="cubic", like="pillow", mean=MEAN, std=STD)

        def chain(*images: Any) -> Any:
            planes = [image.permute(2, 0, 1)[None].float() for image in images]
            batch = torch.cat([F.interpolate(x, size, mode="bicubic", antialias=True) for x in planes])
            return batch.round_().clamp_(0, 255).sub_(255 * MEAN).div_(255 * STD)

        images = [photograph(tuple(pair)) for pair in sides.tolist()]
        return Case(images, lambda *images: prepare(images), chain, level=1 / (255 * STD))


ROWS = [
    Resize(Images(1, 3, FULL_HD, "uint8", "NHWC"), HD, "cubic", True),
    Resize(Images(16, 3, FULL_HD, "uint8", "NHWC"), HD, "cubic", True),
    Resize(Images(16, 3, FULL_HD, "uint8", "NHWC"), (336, 336), "linear", True),
    Resize(Images(256, 3, SMALL, "uint8", "NCHW"), (224, 224), "linear", True),
    Resize(Images(16, 3, HD, "uint8", "NHWC"), FULL_HD, "linear"),
    Resize(Images(16, 64, (128, 128), "float32", "NCHW"), (256, 256), "linear"),
    Resize(Images(16, 256, (64, 64), "float16", "NHWC"), (128, 128), "linear"),
    Resize(Images(1, 1, (192, 192, 192), "float32", "NCDHW"), (256, 256, 256), "linear"),
    Warp(Images(1, 1, ULTRA_HD, "float32", "NCHW"), "linear"),
    Warp(Images(8, 3, FULL_HD, "uint8", "NHWC"), "linear"),
    Warp(Images(8, 3, FULL_HD, "uint8", "NHWC"), "cubic"),
    GridSample(Images(64, 3, (256, 256), "float32", "NCHW")),
    GridSample(Images(16, 64, (128, 128), "float32", "NCHW")),
    GridSample(Images(16, 64, (128, 128), "float32", "NHWC")),
    Argmax(Images(8, 21, (128, 128), "float32", "NCHW")),
    Preprocess(64),
]
