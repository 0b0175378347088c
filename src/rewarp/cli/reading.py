"""Pictures, read as a viewer shows them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from rewarp.cli import deep
from rewarp.cli.sizes import Shape, spell

Image.MAX_IMAGE_PIXELS = None  # `check_pixels` takes its place

_STILL = ("MPO", "PSD")  # their further frames are previews and layers


class Picture(NamedTuple):
    frames: list[Any]  # Pillow images, or uint16 arrays for 16-bit colour
    size: Shape = ()  # upright and at full scale, whatever the frames are decoded at
    box: tuple[float, ...] | None = None  # the part of a reduced frame that the picture covers
    profile: bytes | None = None
    exif: bytes = b""
    dpi: Any = None
    durations: tuple[float, ...] = ()
    loop: int | None = None
    colour_chunks: Mapping[bytes, bytes] = {}


def check_pixels(what: str, size: Shape, frames: int, limit: int) -> None:
    if size[0] * size[1] * frames > limit:
        amount = spell(size) + f" in {frames} frames" * (frames > 1)
        raise ValueError(f"{what} is {amount}, past the limit of {limit:,} pixels; --max-pixels raises it")


def read_picture(path: Path, limit: int, least_size: Callable[[Shape], Shape] = lambda size: size) -> Picture:
    """A JPEG may be decoded at a reduced scale, down to what `least_size` gives for its own."""
    try:
        image: Any = Image.open(path)
    except UnidentifiedImageError:
        raise ValueError("it is damaged, or not a picture in a format that Pillow reads") from None
    with image:
        check_pixels("the picture", image.size[::-1], 1, limit)
        count = 1 if image.format in _STILL else getattr(image, "n_frames", 1)
        check_pixels("the picture", image.size[::-1], count, limit)
        size, box = _reduce(image, least_size) if image.format in ("JPEG", "MPO") else (None, None)
        frames, durations = [], []
        for number in range(image.info.get("default_image", 0), count):
            if count > 1:
                image.seek(number)
                check_pixels(f"frame {number}", image.size[::-1], count, limit)
            if deep.is_deep(image):
                frames.append(deep.read(path, image))
            else:
                image.load()
                frame = _inverted(image) if _is_negative(image) else image.copy() if count > 1 else image
                frames.append(_frame(frame, count > 1 and image.format != "TIFF"))
            durations.append(image.info.get("duration", 100))
        info, size = image.info, size or size_of(frames[0])
        profile, dpi, chunks = info.get("icc_profile"), info.get("dpi"), _colour_chunks(info)
        return Picture(frames, size, box, profile, _exif(image), dpi, (*durations,), info.get("loop"), chunks)


def size_of(frame: Any) -> Shape:
    return frame.shape[:2] if isinstance(frame, np.ndarray) else frame.size[::-1]  # type: ignore[no-any-return]


def orientation(image: Any) -> int:
    return int(image.getexif().get(ExifTags.Base.Orientation) or 1)


def _reduce(image: Any, least_size: Callable[[Shape], Shape]) -> tuple[Shape, tuple[float, ...] | None]:
    """Have the decoder skip detail. Its last row and column may then overhang, on sides that turn with the picture."""
    turn = orientation(image)
    order = 1 if turn in (5, 6, 7, 8) else -1  # from the stored (x, y) to the upright array order, and back
    size = image.size[::order]
    covered = image.draft(None, least_size(size)[::order])[1][2:]
    if covered == image.size:
        return size, None
    is_flipped = (turn in (2, 3, 7, 8), turn in (3, 4, 6, 7))
    spans = [
        (length - extent, length) if flipped else (0, extent)
        for length, extent, flipped in zip(image.size, covered, is_flipped, strict=True)
    ]
    (top, bottom), (left, right) = spans[::order]
    return size, (left, top, right, bottom)


def _is_negative(image: Any) -> bool:
    """Whether 0 is white, as in many radiographs. Pillow sees to that only up to 8 bits."""
    is_deep_grey = image.format == "TIFF" and image.mode.startswith("I;16")
    return bool(is_deep_grey and image.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == 0)


def _inverted(image: Any) -> Any:
    return Image.fromarray(~np.asarray(image, np.uint16))


def _frame(image: Any, is_animated: bool) -> Any:
    ImageOps.exif_transpose(image, in_place=True)
    if is_animated:  # frames differ in their palettes, and in whether they have one
        return image.convert("RGBA")
    if "transparency" in image.info and image.mode in ("1", "L", "RGB"):
        return image.convert("RGBA" if image.mode == "RGB" else "LA")
    if "transparency" in image.info and image.mode == "I;16":
        return deep.with_alpha(np.asarray(image), image.info["transparency"])
    if image.mode == "I" and image.format == "PPM":
        return image.convert("I;16")
    return image


def _colour_chunks(info: dict[Any, Any]) -> dict[bytes, bytes]:
    """How a PNG file says what its values mean, if not by a profile."""
    chunks = {b"sRGB": bytes([info["srgb"]])} if "srgb" in info else {}
    for name, key in ((b"gAMA", "gamma"), (b"cHRM", "chromaticity")):
        if key in info:
            chunks[name] = np.rint(np.ravel(info[key]) * 100_000).astype(">u4").tobytes()
    return chunks


def _exif(image: Any) -> bytes:
    """Without the tags that would no longer be true."""
    if "exif" not in image.info:
        return b""
    exif = image.getexif()
    for tag in (ExifTags.Base.Orientation, ExifTags.Base.ImageWidth, ExifTags.Base.ImageLength):
        exif.pop(tag, None)
    if ExifTags.IFD.Exif in exif:
        for tag in (ExifTags.Base.ExifImageWidth, ExifTags.Base.ExifImageHeight):
            exif.get_ifd(ExifTags.IFD.Exif).pop(tag, None)
    return exif.tobytes() if exif else b""
