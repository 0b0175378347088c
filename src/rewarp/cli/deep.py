"""PNG, TIFF and PPM files with 16-bit colour, of which Pillow by itself keeps only the high bytes."""

from __future__ import annotations

import struct
import sys
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image

from rewarp.cli import metadata

_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


def _raw_mode(tile: Any) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) else tile.args)


def _with_raw_mode(tile: Any, mode: str) -> Any:
    return tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)


def is_deep(image: Any) -> bool:
    """Of an image that is not loaded yet."""
    if image.mode not in ("RGB", "RGBA"):
        return False
    if image.format == "TIFF":
        return 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    if image.format == "PPM":
        return bool(image.tile[0].codec_name == "ppm" and image.tile[0].args[1] > 255)
    return image.format == "PNG" and ";16" in _raw_mode(image.tile[0])


def read(path: Path, image: Any) -> Any:
    """The frame that `image` is at, upright, as a uint16 array with straight alpha."""
    tile = image.tile[0]
    if image.format == "PPM":
        count = 3 * image.width * image.height
        if len(values := np.fromfile(path, ">u2", count, offset=tile.offset)) < count:
            raise ValueError("the file is truncated")
        return _stored(values.reshape(image.height, image.width, 3) * np.float32(0xFFFF / tile.args[1]))
    is_planar = image.format == "TIFF" and image.tag_v2.get(ExifTags.Base.PlanarConfiguration) == 2
    if is_planar and (tile.codec_name != "raw" or ";16" not in _raw_mode(tile)):
        raise ValueError("it has 16-bit colour in separate planes, which Pillow misreads; save it interleaved")
    halves = [_decode(path, image.tell(), low) for low in (False, True)]
    halves[1].info = halves[0].info.copy()
    high, low = (np.asarray(metadata.upright(half), np.uint16) for half in halves)
    pixels = high << 8 | low
    if any("a" in _raw_mode(tile) for tile in image.tile):
        pixels[..., :3] = _stored(pixels[..., :3] * (np.float32(0xFFFF) / np.maximum(pixels[..., 3:], 1)))
    return with_alpha(pixels, image.info["transparency"]) if "transparency" in image.info else pixels


def _stored(values: Any) -> Any:
    return np.rint(np.minimum(values, 0xFFFF)).astype(np.uint16)


def with_alpha(pixels: Any, transparent: Any) -> Any:
    """From one transparent colour, or grey, to a channel."""
    return np.dstack([pixels, (np.atleast_3d(pixels) != transparent).any(-1) * np.uint16(0xFFFF)])


def _decode(path: Path, frame: int, low: bool) -> Any:
    """The high or the low byte of every sample. The low ones are what Pillow reads in the other byte order."""
    with Image.open(path) as image:
        image.seek(frame)
        modes = [_raw_mode(tile).replace("a", "A") for tile in image.tile]  # or each byte is divided by its alpha
        if low:
            modes = ["ARGB" if mode == "LA;16B" else mode[:-1] + _OTHER_ORDER[mode[-1]] for mode in modes]
        image.tile = list(map(_with_raw_mode, image.tile, modes))
        image.load()
        if modes[0] == "ARGB":  # grey and alpha: this put the low bytes in red and blue
            grey, _, alpha, _ = image.split()
            return Image.merge("RGBA", [grey, grey, grey, alpha])
        return image.copy()


def write_ppm(file: BinaryIO, pixels: Any) -> None:
    file.write(b"P6\n%d %d\n65535\n" % pixels.shape[1::-1] + pixels.astype(">u2").tobytes())


def write_png(file: BinaryIO, pixels: Any, profile: bytes | None, exif: bytes, chunks: Mapping[bytes, bytes]) -> None:
    from PIL.PngImagePlugin import putchunk

    height, width, channels = pixels.shape
    rows = np.ascontiguousarray(pixels, ">u2").view(np.uint8).reshape(height, -1)
    filtered = np.insert(np.diff(rows, axis=0, prepend=np.uint8(0)), 0, 2, axis=1)  # filter 2 subtracts the row above
    file.write(b"\x89PNG\r\n\x1a\n")
    putchunk(file, b"IHDR", struct.pack(">2I5B", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0))
    for name, data in chunks.items():
        putchunk(file, name, data)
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
