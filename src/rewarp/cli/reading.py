"""Pictures, read as a viewer shows them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from rewarp.cli import deep, metadata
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
        frames, durations = list[Any](), []
        for number in range(image.info.get("default_image", 0), count):
            if count > 1:
                image.seek(number)
                if frames and _is_preview(image):
                    continue
                check_pixels(f"frame {number}", image.size[::-1], count, limit)
            if deep.is_deep(image):
                frames.append(deep.read(path, image))
            else:
                image.load()
                frame = _frame(metadata.upright(_meant(image)), count > 1 and image.format != "TIFF")
                frames.append(frame.copy() if frame is image and count > 1 else frame)
            durations.append(image.info.get("duration", 100))
        info, size = image.info, size or size_of(frames[0])
        profile, dpi, chunks = info.get("icc_profile"), metadata.resolution(image), metadata.colour_chunks(info)
        return Picture(frames, size, box, profile, metadata.exif(image), dpi, (*durations,), info.get("loop"), chunks)


def size_of(frame: Any) -> Shape:
    return frame.shape[:2] if isinstance(frame, np.ndarray) else frame.size[::-1]  # type: ignore[no-any-return]


def _reduce(image: Any, least_size: Callable[[Shape], Shape]) -> tuple[Shape, tuple[float, ...] | None]:
    """Have the decoder skip detail. Its last row and column may then overhang, on sides that turn with the picture."""
    turn = metadata.orientation(image)
    order = 1 if metadata.is_sideways(image) else -1  # from the stored (x, y) to the upright array order, and back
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


def _is_preview(image: Any) -> bool:
    """Whether this page is a smaller copy of another, as scanners and slides have."""
    return bool(image.format == "TIFF" and image.tag_v2.get(ExifTags.Base.NewSubfileType, 0) & 1)


def _meant(image: Any) -> Any:
    """A TIFF's greys, of which Pillow hands some on as they are stored."""
    if image.format != "TIFF":
        return image
    is_signed = 2 in image.tag_v2.get(ExifTags.Base.SampleFormat, ())
    if image.mode.startswith("I;16") and image.tag_v2.get(ExifTags.Base.PhotometricInterpretation) == 0:
        return Image.fromarray(~np.asarray(image, np.uint16))  # 0 is white, as in many radiographs
    if image.mode == "L" and is_signed:
        return Image.fromarray(np.asarray(image).view(np.int8).astype(np.int32))
    if image.mode == "I" and not is_signed and image.getextrema()[0] < 0:
        raise ValueError("it has unsigned values of 2^31 or more, which Pillow misreads; save it as .npy")
    return image


def _frame(image: Any, is_animated: bool) -> Any:
    if is_animated:  # frames differ in their palettes, and in whether they have one
        return image.convert("RGBA")
    if "transparency" in image.info and image.mode in ("1", "L", "RGB"):
        return image.convert("RGBA" if image.mode == "RGB" else "LA")
    if "transparency" in image.info and image.mode == "I;16":
        return deep.with_alpha(np.asarray(image), image.info["transparency"])
    if image.mode == "I" and image.format == "PPM":
        return image.convert("I;16")
    return image
