"""What a picture says about itself. Cameras and editors write much of it wrongly, which must not cost the picture."""

from __future__ import annotations

import struct
from typing import Any

import numpy as np
from PIL import ExifTags, Image

_Tag, _Turn = ExifTags.Base, Image.Transpose
_TURNS = {
    2: _Turn.FLIP_LEFT_RIGHT,
    3: _Turn.ROTATE_180,
    4: _Turn.FLIP_TOP_BOTTOM,
    5: _Turn.TRANSPOSE,
    6: _Turn.ROTATE_270,
    7: _Turn.TRANSVERSE,
    8: _Turn.ROTATE_90,
}
# These say how the source is stored. In a TIFF they would be taken for the result's.
_STORAGE = (
    _Tag.Orientation, _Tag.ImageWidth, _Tag.ImageLength, _Tag.ExifImageWidth, _Tag.ExifImageHeight, _Tag.BitsPerSample,
    _Tag.Compression, _Tag.PhotometricInterpretation, _Tag.SamplesPerPixel, _Tag.PlanarConfiguration, _Tag.RowsPerStrip,
    _Tag.StripOffsets, _Tag.StripByteCounts, _Tag.ExtraSamples, _Tag.SampleFormat,
)  # fmt: skip
_MALFORMED = (SyntaxError, ValueError, TypeError, AttributeError, OverflowError, struct.error)


def _tags(image: Any) -> Any:
    try:
        return image.getexif()
    except _MALFORMED:
        return Image.Exif()


def orientation(image: Any) -> int:
    stated = _tags(image).get(_Tag.Orientation)
    return stated if stated in _TURNS else 1


def is_sideways(image: Any) -> bool:
    return orientation(image) > 4


def upright(image: Any) -> Any:
    """`ImageOps.exif_transpose` also rewrites the other tags, and so fails on any that is malformed."""
    turn = _TURNS.get(orientation(image))
    return image if turn is None else image.transpose(turn)


def exif(image: Any) -> bytes:
    """The tags that stay true, and that can be written."""
    if "exif" not in image.info:
        return b""
    tags = _tags(image)
    groups = [group for group in (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo) if group in tags]
    directories = {None: tags} | {group: tags.get_ifd(group) for group in groups}
    for directory in directories.values():
        for tag in _STORAGE:
            directory.pop(tag, None)
    if not (written := _written(tags)):
        for group, directory in directories.items():
            for tag, value in list(directory.items()):
                if tag not in groups and not _written({group: {tag: value}} if group else {tag: value}):
                    del directory[tag]
    return written or _written(tags)


def _written(tags: Any) -> bytes:
    if isinstance(tags, dict):
        given, tags = tags, Image.Exif()
        tags.update(given)
    try:
        return tags.tobytes() if tags else b""
    except _MALFORMED:
        return b""


def resolution(image: Any) -> Any:
    """Dots per inch across and down the upright picture, or None."""
    dpi = image.info.get("dpi")
    return dpi[:: -1 if is_sideways(image) else 1] if dpi and min(dpi) > 0 else None


def colour_chunks(info: dict[Any, Any]) -> dict[bytes, bytes]:
    """How a PNG file says what its values mean, if not by a profile."""
    chunks = {b"sRGB": bytes([info["srgb"]])} if "srgb" in info else {}
    for name, key in ((b"gAMA", "gamma"), (b"cHRM", "chromaticity")):
        if key in info:
            chunks[name] = np.rint(np.ravel(info[key]) * 100_000).astype(">u4").tobytes()
    return chunks
