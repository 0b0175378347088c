"""Pillow images as arrays: read and written where they lie, or else copied through Pillow's public interface."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rewarp.arrays import pillow_memory
from rewarp.arrays.pillow_memory import module as module
from rewarp.arrays.spec import Geometry, dense_strides, element_of

KIND = "pillow "  # and then the mode: as a geometry's kind, it has the result allocated as such an image

_BLOCK_BYTES = 16 << 20  # Pillow splits a larger image, unless it is told otherwise; only speed depends on this
_SHORT_TABLE = 4096


class Storage(NamedTuple):
    dtype: np.dtype[Any]
    lanes: tuple[int, ...] = ()  # the band in each of a pixel's 4 bytes, if there are several; a spare byte repeats one

    @property
    def bands(self) -> slice:
        """Those bytes that hold each band once."""
        return slice(None, None, 3) if self.lanes[-1] == 1 else slice(self.lanes[-1] + 1)


_BYTE = np.dtype("uint8")
MODES = {
    **dict.fromkeys(("1", "L", "P"), Storage(_BYTE)),  # "1" is 0 or 255
    **dict.fromkeys(("LA", "La", "PA"), Storage(_BYTE, (0, 0, 0, 1))),
    **dict.fromkeys(("RGB", "YCbCr", "HSV", "LAB"), Storage(_BYTE, (0, 1, 2, 2))),
    **dict.fromkeys(("RGBA", "RGBa", "RGBX", "CMYK"), Storage(_BYTE, (0, 1, 2, 3))),
    **dict.fromkeys(("I;16", "I;16L"), Storage(np.dtype("<u2"))),
    "I;16B": Storage(np.dtype(">u2")),
    "I;16N": Storage(np.dtype("uint16")),
    "I": Storage(np.dtype("int32")),
    "F": Storage(np.dtype("float32")),
}
UNBLENDED = frozenset({"1", "P", "PA"})  # whose values have none between them


class Pixels:
    """An image's memory as an array of shape (H, W) or (H, W, 4), spare bytes included, since that is the quickest."""

    __slots__ = ("address", "owner", "signature")

    def __init__(self, owner: Any, address: int, signature: tuple[Any, ...]) -> None:
        self.owner, self.address, self.signature = owner, address, signature

    def data_ptr(self) -> int:
        return self.address

    @property
    def blocks(self) -> list[Any]:
        return [np.asarray(self)]

    @property
    def __array_interface__(self) -> dict[str, Any]:
        _, shape, strides, dtype = self.signature
        return {"shape": shape, "strides": strides, "typestr": dtype.str, "data": (self.address, False), "version": 3}


class Split(NamedTuple):
    """An image's memory as ndarrays of whole rows, from top to bottom. The signature is that of a dense copy."""

    owner: Any
    blocks: list[Any]
    signature: tuple[Any, ...]

    def joined(self) -> Pixels:
        kind, _, _, dtype = self.signature
        whole = np.concatenate(self.blocks, dtype=dtype) if len(self.blocks) > 1 else self.blocks[0]
        return of_array(kind.removeprefix(KIND), whole)


def _split(mode: str, owner: Any, blocks: list[Any]) -> Split:
    shape, dtype = (sum(map(len, blocks)), *blocks[0].shape[1:]), MODES[mode].dtype
    return Split(owner, blocks, (KIND + mode, shape, dense_strides(shape, dtype.itemsize), dtype))


def of_array(mode: str, array: Any) -> Pixels:
    return Pixels(array, array.ctypes.data, (KIND + mode, array.shape, array.strides, array.dtype))


def _read(image: Any) -> Any:
    """A copy of the pixels, laid out as Pillow's memory is."""
    dtype, lanes = MODES[image.mode]
    if lanes:
        planes = [_read(band) for band in image.split()]
        return np.stack([planes[band] for band in lanes], -1)
    data = image.tobytes("raw", "L") if image.mode == "1" else image.tobytes()
    return np.frombuffer(data, dtype).reshape(image.size[::-1])


def _built(mode: str, array: Any) -> Any:
    """The inverse of `_read`."""
    storage = MODES[mode]
    if storage.lanes:
        planes = np.moveaxis(array[..., storage.bands], -1, 0)
        return module().merge(mode, [_built("L", plane) for plane in planes])
    return module().frombytes(mode, array.shape[::-1], array.tobytes(), "raw", "1;8" if mode == "1" else mode)


@functools.cache
def _is_reachable(mode: str) -> bool:
    """Whether this Pillow keeps an image of this mode where and how `pillow_memory` and `MODES` say."""
    if mode not in MODES:
        raise ValueError(f"the image has mode {mode!r}; convert it to one of {', '.join(MODES)}")
    storage = MODES[mode]
    sample = np.arange(60).reshape(3, 5, 4) * 1021
    if not storage.lanes:
        sample = sample[..., 1] % 7 % 2 * 255 if mode == "1" else sample[..., 1]
    sample = sample.astype(storage.dtype)
    return pillow_memory.holds(_built(mode, sample), sample, (..., storage.bands) if storage.lanes else ...)


def _views(table: bytes, mode: str, width: int) -> list[tuple[int, tuple[Any, ...]]]:
    """The address and the signature of each block."""
    dtype, lanes = MODES[mode]
    shape, steps = ((width, 4), (4, 1)) if lanes else ((width,), (dtype.itemsize,))
    runs = pillow_memory.runs(table, width * steps[0])
    return [(address, (KIND + mode, (count, *shape), (stride, *steps), dtype)) for address, stride, count in runs]


_recent_views = functools.lru_cache(64)(_views)  # small images keep coming to lie at the same addresses


def _located(image: Any, mode: str, size: Any) -> tuple[Any, list[tuple[int, tuple[Any, ...]]]]:
    """The owner and the `_views` of a loaded image, of which there are none if its memory is out of reach."""
    if not (_is_reachable(mode) and size[0] and size[1] and (found := pillow_memory.row_table(image, mode, size))):
        return None, []
    owner, table = found
    return owner, (_recent_views if len(table) <= _SHORT_TABLE else _views)(table, mode, size[0])


def _blocks(owner: Any, views: list[tuple[int, tuple[Any, ...]]]) -> list[Any]:
    return [np.asarray(Pixels(owner, *view)) for view in views]


def in_place(image: Any) -> Pixels | Split:
    """The image's own memory, if that can be reached."""
    image.load()
    owner, views = _located(image, image.mode, image.size)
    if len(views) == 1:
        return Pixels(owner, *views[0])
    return _split(image.mode, owner, _blocks(owner, views)) if views else of_array(image.mode, _read(image))


def pixels(image: Any) -> Pixels:
    """A view, or a copy if the rows are not evenly spaced."""
    found = in_place(image)
    return found.joined() if isinstance(found, Split) else found


def for_result(source: Pixels | Split, count: int) -> Pixels | Split:
    """The source as a `Split` if a result of so many pixels will be one, which then needs no copy either."""
    kind, _, strides, _ = source.signature
    if count * strides[1] <= _BLOCK_BYTES or type(source) is Split:
        return source
    return _split(kind.removeprefix(KIND), source.owner, source.blocks)


def _result_type(geometry: Geometry) -> np.dtype[Any]:
    """The mode sets how much is allocated, so a kernel must never store another type."""
    mode = geometry.kind.removeprefix(KIND)
    if element_of(MODES[mode].dtype).name != geometry.element.name:
        raise TypeError(f"an image of mode {mode} cannot hold {geometry.element.name}; pass numpy.asarray(image)")
    return MODES[mode].dtype


def allocator(geometry: Geometry) -> Callable[[], Pixels]:
    """The result's `owner` is a new image if that has the planned strides, and otherwise an array."""
    mode, size, new = geometry.kind.removeprefix(KIND), geometry.shape[1::-1], module().new
    signature = geometry.kind, geometry.shape, geometry.strides, _result_type(geometry)
    is_small = geometry.extent[1] <= _BLOCK_BYTES

    def allocate() -> Pixels:
        if is_small:
            _, views = _located(image := new(mode, size, None), mode, size)
            if views and views[0][1] == signature:
                return Pixels(image, views[0][0], signature)
        return of_array(mode, np.empty(geometry.shape, MODES[mode].dtype))

    return allocate


def new_split(geometry: Geometry) -> Split:
    """Like `allocator`, in as many blocks as Pillow likes."""
    mode = geometry.kind.removeprefix(KIND)
    image = module().new(mode, geometry.shape[1::-1], None)
    dtype, blocks = _result_type(geometry), _blocks(*_located(image, mode, image.size))
    if blocks and all(block.strides == geometry.strides for block in blocks):
        return _split(mode, image, blocks)
    array = np.empty(geometry.shape, dtype)
    return _split(mode, array, [array])


def _filled(mode: str, array: Any) -> Any:
    image, row = module().new(mode, array.shape[1::-1], None), 0
    for block in _blocks(*_located(image, mode, image.size)):
        block[...] = array[row : row + len(block)]
        row += len(block)
    return image if row or not array.size else _built(mode, array)


def image_like(image: Any, result: Pixels | Split) -> Any:
    """An allocated result as an image, with the palette and the `info` of `image`."""
    made = result.owner
    if type(made) is np.ndarray:
        made = _filled(result.signature[0].removeprefix(KIND), made)
    made.info = image.info.copy()
    if image.palette and made.mode in ("P", "PA"):
        made.putpalette(image.getpalette(image.palette.mode), image.palette.mode)
    return made


def bands(image: Any) -> Any:
    """The image as an ndarray of shape (H, W) or (H, W, bands), which as a rule shares its memory."""
    array, storage = np.asarray(pixels(image)), MODES[image.mode]
    return array[..., storage.bands] if storage.lanes else array


def expanded(image: Any) -> Any:
    """The image in a mode whose values can be blended."""
    if image.mode in ("P", "PA"):
        return image.convert("RGBA" if image.has_transparency_data else "RGB")
    return image.convert("L") if image.mode == "1" else image


def rgbx_array(image: Any, on_white: bool) -> Any:
    """The image's colours as a uint8 ndarray of shape (H, W, 4), whose last channel means nothing."""
    if image.mode in ("I", "F") or image.mode.startswith("I;"):
        raise TypeError(f"an image has mode {image.mode}, but must have 8 bits a channel; scale it to uint8 first")
    if on_white and image.has_transparency_data:
        image = module().alpha_composite(module().new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(pixels(image if image.mode in ("RGB", "RGBA", "RGBX") else image.convert("RGB")))


def from_array(image: Any, array: Any) -> Any:
    """A copy of `array` as an image with the `info` of `image`, and its mode if that can hold the values."""
    dtype, lanes = MODES[image.mode]
    if array.dtype.name == dtype.name and array.shape[2:] == ((lanes[-1] + 1,) if lanes else ()):
        mode = image.mode
    else:
        mode = _GREY_MODES.get(array.dtype.name, "") if array.ndim == 2 else ""
    if not mode:
        raise TypeError(
            f"no Pillow mode holds a result of shape {array.shape} and type {array.dtype}; pass x=numpy.asarray(image)"
        )
    array = array.view(np.uint8) * np.uint8(255) if array.dtype == bool else array.astype(MODES[mode].dtype, copy=False)
    return image_like(image, of_array(mode, array[..., lanes] if array.ndim == 3 else array))


_GREY_MODES = {"bool": "1", "uint8": "L", "uint16": "I;16", "int32": "I", "float32": "F"}
