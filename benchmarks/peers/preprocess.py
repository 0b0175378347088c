"""Chains of peers that resize, crop or pad, normalise and stack a list of uint8 HWC images."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.measure import thread_pool
from benchmarks.peers.resize import MODES, fast_resizer
from benchmarks.work import Array, Contender, Size

FILL = 114


@dataclass(frozen=True)
class Recipe:
    """Resize the short side to `resize` and crop the centre; or, without it, fit and pad, with no antialiasing."""

    side: int
    resize: int | None
    method: str
    mean: tuple[float, ...] = (0, 0, 0)
    std: tuple[float, ...] = (1, 1, 1)

    def resized(self, source: Size) -> Size:
        if self.resize:
            return tuple(self.resize * length // min(source) for length in source)
        return tuple(round(self.side * length / max(source)) for length in source)

    def window(self, size: Size) -> tuple[slice, ...]:
        """What the crop keeps of the resized image, or where that goes in the padded one."""
        starts = (round(abs(length - self.side) / 2) for length in size)
        return tuple(slice(start, start + min(length, self.side)) for start, length in zip(starts, size, strict=True))

    def kept(self, resized: Any) -> Any:
        return resized[self.window(resized.shape[:2])] if self.resize else resized


# A first step takes an image into its library's form, and returns the call that gives the HWC pixels to keep.


def pillow(recipe: Recipe, image: Array, size: Size) -> Callable[[], Any]:
    source, resample = Image.fromarray(image), Image.Resampling[MODES[recipe.method].upper()]
    return lambda: recipe.kept(np.asarray(source.resize(size[::-1], resample)))


def fast_image_resize(recipe: Recipe, image: Array, size: Size) -> Callable[[], Any]:
    (rows, columns), (down, across) = recipe.window(size), np.divide(image.shape[:2], size)
    left, top = columns.start * across, rows.start * down
    box = (left, top, min(recipe.side * across, image.shape[1] - left), min(recipe.side * down, image.shape[0] - top))
    contender = fast_resizer(image, recipe.method, 1, box)((recipe.side, recipe.side))
    return lambda: contender.to_array(contender.call())


def pytorch(recipe: Recipe, image: Array, size: Size) -> Callable[[], Any]:
    import torch

    source = torch.from_numpy(image[None]).permute(0, 3, 1, 2)
    resize = partial(torch.nn.functional.interpolate, mode=MODES[recipe.method], antialias=bool(recipe.resize))
    return lambda: recipe.kept(resize(source, size).numpy()[0].transpose(1, 2, 0))


def opencv(recipe: Recipe, image: Array, size: Size) -> Callable[[], Any]:
    import cv2

    return partial(cv2.resize, image, size[::-1])


# A second step normalises those pixels into a float32 CHW array.


def numpy_store(recipe: Recipe, pixels: Array, out: Any) -> None:
    mean, std = (np.array(values, np.float32)[:, None, None] for values in (recipe.mean, recipe.std))
    np.multiply(pixels.transpose(2, 0, 1), 1 / (255 * std), out=out)
    out -= mean / std


def opencv_store(recipe: Recipe, pixels: Array, out: Any) -> None:
    import cv2

    for plane, target, mean, std in zip(cv2.split(pixels), out, recipe.mean, recipe.std, strict=True):
        cv2.addWeighted(plane, 1 / (255 * std), plane, 0, -mean / std, target, cv2.CV_32F)


CROP_CHAINS = {
    "pillow+numpy": (pillow, numpy_store),
    "fast_image_resize+opencv": (fast_image_resize, opencv_store),
    "fast_image_resize+numpy": (fast_image_resize, numpy_store),
    "torch+opencv": (pytorch, opencv_store),
}
PAD_CHAINS = {
    "opencv": (opencv, opencv_store),
    "opencv+numpy": (opencv, numpy_store),
    "torch+opencv": (pytorch, opencv_store),
    "pillow+numpy": (pillow, numpy_store),
}


def chain(steps: tuple[Any, Any], recipe: Recipe, images: list[Array], dtype: str, threads: int) -> Contender:
    """One chain on a batch, with the images shared among the threads."""
    import torch

    first, store = steps
    resizers = [first(recipe, image, recipe.resized(image.shape[:2])) for image in images]
    half = getattr(torch, dtype) if dtype != "float32" else None

    def process(resize: Callable[[], Array], out: Any) -> None:
        pixels = resize()
        floats = np.empty(out.shape, np.float32) if half else out
        if recipe.resize:
            store(recipe, pixels, floats)
        else:
            rows, columns = recipe.window(pixels.shape[:2])
            floats[:, : rows.start] = floats[:, rows.stop :] = FILL / 255
            floats[..., : columns.start] = floats[..., columns.stop :] = FILL / 255
            store(recipe, pixels, floats[:, rows, columns])
        if half:
            out.copy_(torch.from_numpy(floats))

    def call() -> Any:
        shape = (len(images), 3, recipe.side, recipe.side)
        batch = torch.empty(shape, dtype=half) if half else np.empty(shape, np.float32)
        list((thread_pool(threads).map if threads > 1 else map)(process, resizers, batch))
        return batch

    return Contender(call, lambda batch: torch.as_tensor(batch).float().numpy())
