"""The drop-in family: one call, made through a library and through its `rewarp.compat` module."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import cv2
import numpy as np
import torch
from PIL import Image
from scipy import ndimage

from benchmarks.data import FULL_HD, HD, PHOTO, SMALL, level, noise, photograph
from benchmarks.families.warp import forward_matrix, source_maps
from benchmarks.work import Array, Contender, Settings, Size, Work, redraw, words
from rewarp.compat import opencv, pillow, scipy
from rewarp.compat import torch as functional

LIBRARIES: dict[str, tuple[Any, Any]] = {
    "opencv": (opencv, cv2),
    "pillow": (pillow, Image.Image),
    "torch": (functional, torch.nn.functional),
    "scipy": (scipy, ndimage),
}


@dataclass(frozen=True)
class DropIn:
    function: str  # as library.name
    label: str
    size: Size
    arguments: Callable[[Size], dict[str, Any]]  # those after the image, given its size
    channels: int = 3
    dtype: str = "uint8"
    batch: int = 1  # of a tensor

    @property
    def name(self) -> str:
        return words(self.function, self.label, f"{self.dtype}x{self.channels}", self.size)

    def redrawn(self, random: np.random.Generator) -> Self:
        return replace(self, size=redraw(self.size, random))

    def work(self, settings: Settings) -> Work:
        library, function = self.function.split(".")
        if len(self.size) == 3:
            pixels = noise((*self.size, self.channels)).astype(self.dtype)
        else:
            pixels = photograph(self.size, self.channels, self.dtype)
        image: Any = pixels[..., 0] if self.channels == 1 else pixels
        if library == "pillow":
            image = Image.fromarray(image).copy()
        elif library == "torch":
            image = torch.from_numpy(np.stack([pixels] * self.batch)).movedim(-1, 1)
            image = image if self.dtype == "uint8" else image.contiguous()  # each type's usual layout
        arguments = self.arguments(self.size)
        ours, peer = (Contender(partial(getattr(one, function), image, **arguments)) for one in LIBRARIES[library])
        needed, is_tiny = [pixels] * self.batch, max(self.size) <= 48
        return Work(lambda: ours, {library: peer}, needed, level(self.dtype), outliers=0.002, tiny=is_tiny)


def constant(arguments: dict[str, Any], size: Size) -> dict[str, Any]:
    return arguments


def given(**arguments: Any) -> Callable[[Size], dict[str, Any]]:
    return partial(constant, arguments)  # Rows are pickled, so this is no lambda.


def warp(motion: str, flags: int, size: Size) -> dict[str, Any]:
    return {"M": forward_matrix(motion, size), "dsize": size[::-1], "flags": flags}


def lens(form: int, size: Size) -> dict[str, Any]:
    maps: Any = source_maps("lens", size)
    first, second = maps if form == cv2.CV_32FC1 else cv2.convertMaps(maps[0], maps[1], form)
    return {"map1": first, "map2": second, "interpolation": cv2.INTER_LINEAR}


def perspective(size: Size) -> dict[str, Any]:
    matrix = np.linalg.inv(np.asarray(forward_matrix("perspective", size)))
    data = (matrix / matrix[2, 2]).ravel()[:8].tolist()
    return {"size": size[::-1], "method": pillow.PERSPECTIVE, "data": data, "resample": pillow.BILINEAR}


def mesh(side: int, resample: int, size: Size) -> dict[str, Any]:
    """Boxes of this side on a wavy sheet, or with none the whole as one quadrilateral."""
    (height, width), boxes = size, []
    for top, left in itertools.product(range(0, height, side or height), range(0, width, side or width)):
        right, bottom = left + (side or width), top + (side or height)
        x, y = np.array([[left, left, right, right], [top, bottom, bottom, top]])
        corners = np.column_stack([x + 30 * np.sin((x + y) / 200), y + 30 * np.cos(x / 300)])
        boxes.append(((left, top, right, bottom), corners.ravel().tolist()))
    method, data = (pillow.MESH, boxes) if side else (pillow.QUAD, boxes[0][1])
    return {"size": size[::-1], "method": method, "data": data, "resample": resample}


def grid(batch: int, mode: str, size: Size) -> dict[str, Any]:
    positions: Array = (np.dstack(source_maps("rotate 17", size)) * 2 + 1) / np.float32(size[::-1]) - 1
    return {"grid": torch.from_numpy(np.stack([positions] * batch)), "mode": mode, "align_corners": False}


def flow(order: int, size: Size) -> dict[str, Any]:
    return {"coordinates": np.array(source_maps("flow", size)[::-1], float), "order": order}


TILT = np.array([[0.96, 0.2, 0.05], [-0.2, 0.96, 0.1], [-0.03, -0.1, 0.99]])

ROWS = [
    DropIn("opencv.resize", "linear to 1280x720", FULL_HD, given(dsize=HD[::-1])),
    DropIn("opencv.resize", "linear to 224x224", SMALL, given(dsize=(224, 224))),
    DropIn("opencv.resize", "linear to 24x24", (32, 32), given(dsize=(24, 24))),
    DropIn("opencv.resize", "linear to 1920x1080", HD, given(dsize=FULL_HD[::-1]), 1, "float32"),
    DropIn("opencv.resize", "nearest to 1280x720", FULL_HD, given(dsize=HD[::-1], interpolation=0)),
    DropIn("opencv.resize", "cubic to 1920x1080", HD, given(dsize=FULL_HD[::-1], interpolation=2)),
    DropIn("opencv.resize", "area to 336x336", FULL_HD, given(dsize=(336, 336), interpolation=3)),
    DropIn("opencv.resize", "lanczos to 1280x720", FULL_HD, given(dsize=HD[::-1], interpolation=4)),
    DropIn("opencv.resize", "linear exact to 1280x720", FULL_HD, given(dsize=HD[::-1], interpolation=5)),
    DropIn("opencv.warpAffine", "linear", FULL_HD, partial(warp, "rotate 17", 1)),
    DropIn("opencv.warpAffine", "linear", FULL_HD, partial(warp, "rotate 17", 1), 2),
    DropIn("opencv.warpAffine", "linear", (32, 32), partial(warp, "rotate 17", 1)),
    DropIn("opencv.warpAffine", "nearest", FULL_HD, partial(warp, "rotate 17", 0), 1),
    DropIn("opencv.warpAffine", "cubic", FULL_HD, partial(warp, "rotate 17", 2)),
    DropIn("opencv.warpAffine", "lanczos", HD, partial(warp, "rotate 17", 4)),
    DropIn("opencv.warpPerspective", "linear", FULL_HD, partial(warp, "perspective", 1)),
    DropIn("opencv.remap", "float maps", FULL_HD, partial(lens, cv2.CV_32FC1)),
    DropIn("opencv.remap", "fixed-point maps", FULL_HD, partial(lens, cv2.CV_16SC2)),
    DropIn("pillow.resize", "bicubic to 1280x720", FULL_HD, given(size=HD[::-1])),
    DropIn("pillow.resize", "bilinear to 224x224", SMALL, given(size=(224, 224), resample=2)),
    DropIn("pillow.resize", "bicubic to 24x24", (32, 32), given(size=(24, 24))),
    DropIn("pillow.resize", "lanczos to 800x600", PHOTO, given(size=(800, 600), resample=1)),
    DropIn("pillow.resize", "lanczos to 1920x1080", HD, given(size=FULL_HD[::-1], resample=1), 1),
    DropIn("pillow.resize", "bicubic to 336x336", FULL_HD, given(size=(336, 336)), 4),
    DropIn("pillow.resize", "bicubic to 1280x720", FULL_HD, given(size=HD[::-1]), 1, "float32"),
    DropIn("pillow.resize", "nearest to 1280x720", FULL_HD, given(size=HD[::-1], resample=0)),
    DropIn("pillow.resize", "reducing gap to 256x144", FULL_HD, given(size=(256, 144), reducing_gap=2.0)),
    DropIn("pillow.resize", "reducing gap to 256x192", PHOTO, given(size=(256, 192), reducing_gap=2.0)),
    DropIn("pillow.resize", "bicubic to 3840x2160", FULL_HD, given(size=(3840, 2160))),
    DropIn("pillow.rotate", "nearest", FULL_HD, given(angle=17)),
    DropIn("pillow.rotate", "quarter turn", FULL_HD, given(angle=90, expand=True)),
    DropIn("pillow.rotate", "quarter turn", PHOTO, given(angle=90, expand=True)),
    DropIn("pillow.rotate", "half turn", FULL_HD, given(angle=180)),
    DropIn("pillow.rotate", "nearest", (32, 32), given(angle=17)),
    DropIn("pillow.rotate", "bilinear", PHOTO, given(angle=3, resample=2)),
    DropIn("pillow.rotate", "bilinear", HD, given(angle=17, resample=2)),
    DropIn("pillow.rotate", "bicubic", HD, given(angle=17, resample=3), 4),
    DropIn("pillow.transform", "perspective bilinear", HD, perspective),
    DropIn("pillow.transform", "quad bicubic", HD, partial(mesh, 0, pillow.BICUBIC)),
    DropIn("pillow.transform", "mesh bilinear", HD, partial(mesh, 40, pillow.BILINEAR)),
    DropIn("torch.interpolate", "antialias to 224x224", SMALL, given(size=224, mode="bilinear", antialias=True)),
    DropIn("torch.interpolate", "antialias to 336x336", FULL_HD, given(size=336, mode="bicubic", antialias=True)),
    DropIn("torch.interpolate", "bilinear 2x", (64, 64), given(scale_factor=2, mode="bilinear"), 64, "float32", 2),
    DropIn("torch.interpolate", "nearest 2x", (64, 64), given(scale_factor=2), 64, "float32", 2),
    DropIn("torch.interpolate", "bicubic to 512x512", SMALL, given(size=512, mode="bicubic"), 3, "float32"),
    DropIn("torch.interpolate", "area to 224x224", SMALL, given(size=224, mode="area"), 3, "float32"),
    DropIn("torch.interpolate", "trilinear 2x", (48, 48, 56), given(scale_factor=2, mode="trilinear"), 2, "float32"),
    DropIn("torch.interpolate", "bilinear to 24x24", (32, 32), given(size=24, mode="bilinear"), 3, "float32"),
    DropIn("torch.grid_sample", "bilinear", (256, 256), partial(grid, 8, "bilinear"), 3, "float32", 8),
    DropIn("torch.grid_sample", "bilinear", (128, 128), partial(grid, 2, "bilinear"), 64, "float32", 2),
    DropIn("torch.grid_sample", "nearest", (256, 256), partial(grid, 8, "nearest"), 3, "float32", 8),
    DropIn("torch.grid_sample", "bicubic", (256, 256), partial(grid, 2, "bicubic"), 3, "float32", 2),
    DropIn("scipy.zoom", "order 3", SMALL, given(zoom=1.5, mode="mirror"), 1, "float64"),
    DropIn("scipy.zoom", "order 1", SMALL, given(zoom=(0.6, 0.6, 1), order=1, mode="nearest")),
    DropIn("scipy.zoom", "order 3", (64, 64, 64), given(zoom=1.25, mode="nearest"), 1, "int16"),
    DropIn("scipy.zoom", "order 0", (96, 96, 96), given(zoom=1.25, order=0, mode="nearest"), 1),
    DropIn("scipy.shift", "order 3", SMALL, given(shift=(2.3, -1.6)), 1, "float64"),
    DropIn("scipy.rotate", "order 3", SMALL, given(angle=17)),
    DropIn("scipy.rotate", "order 1", SMALL, given(angle=17, order=1), 1, "float32"),
    DropIn("scipy.rotate", "order 3", (32, 32), given(angle=17), 1, "float64"),
    DropIn("scipy.affine_transform", "order 1", (96, 96, 96), given(matrix=TILT, order=1), 1, "float32"),
    DropIn("scipy.affine_transform", "order 3", (64, 64, 64), given(matrix=TILT), 1, "float32"),
    DropIn("scipy.map_coordinates", "order 1", SMALL, partial(flow, 1), 1, "float32"),
    DropIn("scipy.map_coordinates", "order 3", SMALL, partial(flow, 3), 1, "float64"),
]
