"""The memory of Pillow images, read and written where it lies.

Pillow keeps a table of row addresses, and gives each pixel of several bands 4 bytes. Its Arrow export has neither the
row stride nor images of several memory blocks, so the table is read from the structure that `Image.getim` points to.
"""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rewarp.arrays.spec import Geometry

KIND = "pillow "  # and then the mode: as a geometry's kind, it has the result allocated as such an image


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

_structure = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_word = ctypes.c_ssize_t.from_address


def module() -> Any:
    """`PIL.Image`, which whoever holds an image has imported."""
    return sys.modules["PIL.Image"]


@functools.cache
def _table_offset() -> int:
    """Where the structure points to the rows, which differs among versions: after its 8-bit and 32-bit aliases."""
    probe = module().new("L", (1, 1))
    words = (ctypes.c_ssize_t * 10).from_address(_structure(probe.getim(), b"Pillow Imaging"))
    return 8 * next(place for place in range(5, 10) if words[place] == words[place - 2] != words[place - 1] == 0)


def _row_table(core: Any) -> int:
    return _word(_structure(core.ptr, b"Pillow Imaging") + _table_offset()).value


class Pixels:
    """An image's memory as an array of shape (H, W) or (H, W, 4), spare bytes included, since that is the quickest."""

    __slots__ = ("address", "owner", "signature")

    def __init__(self, owner: Any, address: int, signature: tuple[Any, ...]) -> None:
        self.owner, self.address, self.signature = owner, address, signature

    def data_ptr(self) -> int:
        return self.address

    @property
    def __array_interface__(self) -> dict[str, Any]:
        _, shape, strides, dtype = self.signature
        return {"shape": shape, "strides": strides, "typestr": dtype.str, "data": (self.address, False), "version": 3}


def pixels(image: Any) -> Pixels:
    """A view, or a copy if the rows are not evenly spaced: Pillow splits a large image into blocks of 16 MiB."""
    image.load()
    core = image.im
    mode, (width, height) = core.mode, core.size
    if mode not in MODES:
        raise ValueError(f"the image has mode {mode!r}; convert it to one of {', '.join(MODES)}")
    dtype, lanes = MODES[mode]
    shape, steps = ((height, width, 4), (4, 1)) if lanes else ((height, width), (dtype.itemsize,))
    if not width * height:
        return Pixels(core, id(core), (KIND + mode, shape, (0, *steps), dtype))
    rows = ctypes.string_at(_row_table(core), 8 * height)
    addresses = memoryview(rows).cast("q")
    first = addresses[0]
    stride = addresses[1] - first if height > 1 else width * steps[0]
    if np.arange(first, first + height * stride, stride).tobytes() == rows:
        return Pixels(core, first, (KIND + mode, shape, (stride, *steps), dtype))
    copy = _joined(np.frombuffer(rows, np.int64), width * steps[0])
    return Pixels(copy, copy.ctypes.data, (KIND + mode, shape, (copy.shape[1], *steps), dtype))


def _joined(rows: Any, length: int) -> Any:
    """The `length` bytes at each of these addresses."""
    copy = np.empty((len(rows), length), np.uint8)
    starts = [0, *(np.flatnonzero(np.diff(rows) != length) + 1).tolist()]
    for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True):
        ctypes.memmove(copy.ctypes.data + start * length, int(rows[start]), (stop - start) * length)
    return copy


def allocator(geometry: Geometry) -> Callable[[], Pixels]:
    mode, size = geometry.kind.removeprefix(KIND), geometry.shape[1::-1]
    signature, new_block = (geometry.kind, geometry.shape, geometry.strides, MODES[mode].dtype), module().core.new_block

    def allocate() -> Pixels:
        core = new_block(mode, size)
        return Pixels(core, _word(_row_table(core)).value if all(size) else id(core), signature)

    return allocate


def image_like(image: Any, core: Any) -> Any:
    """The `owner` of an allocated result as an image, with the palette and the `info` of `image`."""
    made = image._new(core)
    if made.palette:
        colours = image.im.getpalettemode()
        core.putpalette(colours, colours, image.im.getpalette(colours, colours))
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
    result = image_like(image, module().core.new_block(mode, array.shape[1::-1]))
    bands(result)[...] = array.view(np.uint8) * np.uint8(255) if array.dtype == bool else array
    return result


_GREY_MODES = {"bool": "1", "uint8": "L", "uint16": "I;16", "int32": "I", "float32": "F"}
