"""PNG and TIFF files with 16-bit colour, of which Pillow by itself keeps only the high bytes."""

from __future__ import annotations

import struct
import sys
import zlib
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image

_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) else tile.args)


def is_deep(image: Any) -> bool:
    """Of an image that is not loaded yet."""
    has_colour = image.format in ("PNG", "TIFF") and image.mode in ("RGB", "RGBA")
    return has_colour and ";16" in _raw_mode(image.tile[0])


def decode(path: Path, frame: int, *, low: bool) -> Any:
    """The high or the low byte of every sample. The low ones are what Pillow reads in the other byte order."""
    with Image.open(path) as image:
        image.seek(frame)
        mode = _raw_mode(image.tile[0])
        if low:
            mode = "ARGB" if mode == "LA;16B" else mode[:-1] + _OTHER_ORDER[mode[-1]]
            image.tile = [
                tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
                for tile in image.tile
            ]
        image.load()
        if mode == "ARGB":  # grey and alpha: this put the low bytes in red and blue
            grey, _, alpha, _ = image.split()
            return Image.merge("RGBA", [grey, grey, grey, alpha])
        return image.copy()


def write_png(file: BinaryIO, pixels: Any, profile: bytes | None, exif: bytes) -> None:
    from PIL.PngImagePlugin import putchunk

    height, width, channels = pixels.shape
    rows = np.ascontiguousarray(pixels, ">u2").view(np.uint8).reshape(height, -1)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)  # filter 2 subtracts the row above
    file.write(b"\x89PNG\r\n\x1a\n")
    putchunk(file, b"IHDR", struct.pack(">2I5B", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0))
    if profile:
        putchunk(file, b"iCCP", b"ICC Profile\0\0" + zlib.compress(profile))
    if exif:
        putchunk(file, b"eXIf", exif.removeprefix(b"Exif\0\0"))
    putchunk(file, b"IDAT", zlib.compress(filtered.tobytes()))
    putchunk(file, b"IEND")


def write_tiff(file: BinaryIO, pixels: Any, profile: bytes | None) -> None:
    from PIL import TiffImagePlugin as tiff

    height, width, channels = pixels.shape
    tags = tiff.ImageFileDirectory_v2(prefix=b"II")
    tags.update({tiff.IMAGEWIDTH: width, tiff.IMAGELENGTH: height, tiff.ROWSPERSTRIP: height})
    tags.update({tiff.BITSPERSAMPLE: (16,) * channels, tiff.SAMPLESPERPIXEL: channels, tiff.COMPRESSION: 1})
    tags.update({tiff.STRIPOFFSETS: (0,), tiff.STRIPBYTECOUNTS: (2 * pixels.size,)})
    tags[tiff.PHOTOMETRIC_INTERPRETATION] = 2 if channels > 2 else 1
    if channels != 3:
        tags[tiff.EXTRASAMPLES] = (2,)  # straight alpha
    if profile:
        tags[tiff.ICCPROFILE] = profile
    tags.save(file)
    file.write(pixels.astype("<u2").tobytes())
