"""Pictures, written with all that their format can hold, and converted where it cannot."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from rewarp.arrays import pillow
from rewarp.cli import deep
from rewarp.cli.reading import Picture, size_of


class Format(NamedTuple):
    name: str  # Pillow's
    modes: tuple[str, ...]
    has_profile: bool = True
    has_frames: bool = True

    @property
    def is_lossy(self) -> bool:
        return self.name in ("JPEG", "WEBP", "AVIF")


_MOST_JPEG_EXIF = 65533
_COMMON = ("L", "RGB", "RGBA")
_JPEG = Format("JPEG", ("L", "RGB", "CMYK"), has_frames=False)
_PNG = Format("PNG", (*_COMMON, "1", "LA", "P", "I;16"))
_PPM = Format("PPM", ("1", "L", "RGB", "I;16"), False, False)
_TIFF = Format("TIFF", (*_COMMON, "1", "LA", "P", "CMYK", "LAB", "I;16", "I", "F"))
FORMATS = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif"), _JPEG),
    **dict.fromkeys((".png", ".apng"), _PNG),
    **dict.fromkeys((".tif", ".tiff"), _TIFF),
    **dict.fromkeys((".ppm", ".pnm"), _PPM),
    ".pgm": _PPM._replace(modes=("L", "I;16")),
    ".pbm": _PPM._replace(modes=("1",)),
    ".webp": Format("WEBP", ("RGB", "RGBA")),
    ".avif": Format("AVIF", _COMMON),
    ".gif": Format("GIF", (*_COMMON, "P"), has_profile=False),
    ".bmp": Format("BMP", ("1", "L", "P", "RGB"), False, False),
    ".tga": Format("TGA", (*_COMMON, "LA"), False, False),
    ".jp2": Format("JPEG2000", (*_COMMON, "LA", "I;16"), False, False),
}


def write_picture(picture: Picture, path: Path, quality: int) -> None:
    format, frames = FORMATS[path.suffix.lower()], picture.frames
    if len(frames) > 1 and not format.has_frames:
        raise ValueError(
            f"it is an animation or has pages ({len(frames)} frames), which {format.name} cannot hold; "
            "write .gif, .png, .webp or .tif"
        )
    if format is not _TIFF and len(set(map(size_of, frames))) > 1:
        raise ValueError(f"its pages differ in size, which {format.name} cannot hold; write .tif")
    if any(map(_is_deep, frames)) and (format in (_PNG, _TIFF) or (format is _PPM and frames[0].shape[2] == 3)):
        if len(frames) > 1:
            raise ValueError(f"it has {len(frames)} frames of 16-bit colour, which only .npy can hold")
        with path.open("wb") as file:
            if format is _PNG:
                deep.write_png(file, frames[0], picture.profile, picture.exif, picture.colour_chunks)
            elif format is _PPM:
                deep.write_ppm(file, frames[0])
            else:
                deep.write_tiff(file, frames[0], picture.profile)
        return
    (first, profile), *others = (_fitted(frame, picture.profile, format) for frame in frames)
    exif = b"" if format is _JPEG and len(picture.exif) > _MOST_JPEG_EXIF else picture.exif
    options: dict[str, Any] = {"icc_profile": profile, "exif": exif}
    if picture.dpi:
        options["dpi"] = picture.dpi
    if format.is_lossy:
        options |= {"quality": quality, "lossless": quality == 100}
    elif format is _TIFF:  # left alone, Pillow takes the source's, which may be lossy or only for bilevel pictures
        options["compression"] = "raw" if exif else "tiff_adobe_deflate"  # libtiff refuses a camera's tags
    elif format is _PNG and picture.colour_chunks:
        from PIL.PngImagePlugin import PngInfo

        options["pnginfo"] = PngInfo()
        for chunk in picture.colour_chunks.items():
            options["pnginfo"].add(*chunk)
    if others:
        options |= {"save_all": True, "append_images": [frame for frame, _ in others]}
        options["duration"] = list(map(round, picture.durations))
        if format.name == "GIF":  # each frame is whole, so none may show through the next
            options["disposal"] = 2
        if picture.loop is not None or format.name != "GIF":
            options["loop"] = 1 if picture.loop is None else picture.loop
    first.save(path, format.name, **options)


def _is_deep(frame: Any) -> bool:
    return isinstance(frame, np.ndarray) and frame.ndim == 3 and frame.dtype.name == "uint16"


def as_frame(array: Any) -> Any:
    """An array, as a frame that can be written."""
    if isinstance(array, Image.Image):
        return array
    array = array[..., 0] if array.shape[2:] == (1,) else array
    is_grey = array.ndim == 2 and array.dtype.name in ("bool", "uint8", "uint16", "int32", "float32")
    if not is_grey and not (array.shape[2:] in ((2,), (3,), (4,)) and array.dtype.name in ("uint8", "uint16")):
        raise ValueError(f"no picture holds {array.dtype} of shape {array.shape}; write .npy or .zarr, or set --dtype")
    return array if _is_deep(array) else Image.fromarray(np.asarray(array))


def _fitted(frame: Any, profile: bytes | None, format: Format) -> tuple[Any, bytes | None]:
    """The frame in a mode that the format has, and the profile that then describes it."""
    if isinstance(frame, np.ndarray) or frame.mode.startswith("I;16"):
        values = np.asarray(frame, np.uint16)
        is_held = values.ndim == 2 and "I;16" in format.modes
        frame = Image.fromarray(values if is_held else ((values + np.uint32(128)) // 257).astype(np.uint8))
    if frame.mode in ("I", "F") and frame.mode not in format.modes:
        raise ValueError(f"it has 32-bit pixels, which {format.name} cannot hold; write .tif or .npy")
    loses_transparency = frame.mode == "P" and frame.has_transparency_data and format.name not in ("PNG", "GIF")
    if frame.mode not in format.modes or loses_transparency or (profile and not format.has_profile):
        frame = frame if frame.mode == "1" and "1" in format.modes else pillow.expanded(frame)
    mode = _nearest_mode(frame.mode, format.modes)
    changes_space = _space(mode) != _space(frame.mode)
    if profile and (changes_space or not format.has_profile) and frame.mode not in ("1", "I;16"):
        frame, profile = _to_srgb(frame, profile), None
    if frame.mode in ("LA", "RGBA") and mode[-1] != "A":
        frame = Image.alpha_composite(Image.new("RGBA", frame.size, "white"), frame.convert("RGBA"))
    frame = frame.convert("RGB") if frame.mode == "LAB" != mode else frame  # the only way out of it
    return frame if frame.mode == mode else frame.convert(mode), profile


def _space(mode: str) -> str:
    return "L" if mode in ("1", "L", "LA", "I;16") else "RGB" if mode in ("P", "RGB", "RGBA") else mode


def _nearest_mode(mode: str, modes: tuple[str, ...]) -> str:
    choices = {"LA": ("RGBA", "L")}.get(mode, ())
    return next(choice for choice in (mode, *choices, "RGB", *modes) if choice in modes)


def _to_srgb(frame: Any, profile: bytes) -> Any:
    from PIL import ImageCms

    colour = frame.convert(frame.mode[:-1]) if frame.mode in ("LA", "RGBA") else frame
    try:
        converted: Any = ImageCms.profileToProfile(
            colour, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB"
        )
    except ImageCms.PyCMSError:  # it is damaged or for another colour space, so viewers ignore it too
        return frame
    converted.info.clear()
    if colour is not frame:
        converted.putalpha(frame.getchannel("A"))
    return converted
