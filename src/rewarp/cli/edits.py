"""What each command does to one image, and how that is carried out from a file to a file."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import rewarp
from rewarp import arrays
from rewarp.cli import stores
from rewarp.cli.reading import Picture, check_pixels, read_picture, size_of
from rewarp.cli.sizes import Shape
from rewarp.cli.writing import as_frame, write_picture
from rewarp.ops.conventions import convention_of
from rewarp.ops.images import blendable
from rewarp.ops.layout import layout_of


@dataclass
class Edit:
    operation: Callable[..., Any]  # of an image, its size at full scale and the options
    size: Callable[[Shape], Shape]  # of the result, from the source's
    rank: int | None
    options: dict[str, Any]
    limit: int  # on the pixels of a picture
    quality: int
    drafts: bool = False  # whether a JPEG may be decoded at a reduced scale
    is_lazy: bool = False  # whether the operation gives a Dask array whatever it is given

    def __call__(self, source: Path, target: Path) -> None:
        is_array = target.suffix.lower() in stores.SUFFIXES
        if not stores.is_store(source):
            picture = self._on_picture(read_picture(source, self.limit, self._least_size), is_array)
            if not is_array:
                return write_picture(picture, target, self.quality)
            frames = picture.frames
            if len({(frame.shape, frame.dtype) for frame in frames}) > 1:
                raise ValueError("its pages differ in size or type, which no array can hold; write .tif")
            return stores.write_store(np.stack(frames) if len(frames) > 1 else frames[0], target)

        array = stores.open_store(source)
        layout = layout_of(arrays.inspect(array), self.options.get("layout"), self.rank, "the array")
        size = tuple(array.shape[axis] for axis in layout.spatial)
        if isinstance(self.options.get("fill"), str):
            raise ValueError(f"--fill is the colour {self.options['fill']!r}, but an array takes numbers")
        if not is_array:
            check_pixels("the result", self.size(size), 1, self.limit)
            shown = _as_shown(np.asarray(self.operation(array, size, **self.options)), layout.letters)
            return write_picture(Picture([as_frame(shown)]), target, self.quality)
        if self.is_lazy or stores.is_zarr(source) or target.suffix.lower() == ".zarr":
            return stores.write_store(self.operation(stores.lazy(array), size, **self.options), target)
        result = self.operation(rewarp.Spec(array.shape, array.dtype), size, **self.options)
        self.operation(array, size, **self.options, out=stores.create_npy(target, result.shape, result.dtype))
        return None

    def check(self) -> None:
        """Raise once, before any file is read, for the options that no image could take."""
        arrays.element_of(self.options.get("dtype", "uint8"))
        layout = self.options.get("layout") or ("DHWC" if self.rank == 3 else "HWC")
        options = {name: value for name, value in self.options.items() if name not in ("fill", "dtype")}
        probe = rewarp.Spec([0 if letter in "Cc" else 8 for letter in layout], "uint8")
        size = (8,) * len(set(layout.upper()) & set("DHW"))
        self.operation(probe, size, **options | {"layout": layout, "alpha": None})

    def _least_size(self, size: Shape) -> Shape:
        result = self.size(size)
        check_pixels("the result", result, 1, self.limit)
        # With twice the result's detail left, the filter still decides how the picture looks.
        return tuple(2 * length for length in result) if self.drafts else size

    def _on_picture(self, picture: Picture, is_array: bool) -> Picture:
        check_pixels("the result", self.size(picture.size), len(picture.frames), self.limit)
        frames = []
        for frame in picture.frames:
            size = picture.size if len(picture.frames) == 1 else size_of(frame)
            frame, options = self._prepared(frame, is_array)
            result = self.operation(frame, size, **options | ({"box": picture.box} if picture.box else {}))
            frames.append(result if isinstance(result, Image.Image) and not is_array else np.asarray(result))
        return picture._replace(frames=frames if is_array else list(map(as_frame, frames)))

    def _prepared(self, frame: Any, is_array: bool) -> tuple[Any, dict[str, Any]]:
        """A frame as the operation should get it, and the options as they apply to it."""
        options, convention = dict(self.options), convention_of(self.options.get("like"))
        is_deep, is_named = isinstance(frame, np.ndarray), isinstance(options.get("fill"), str)
        if not is_deep:
            frame = arrays.pillow.expanded(frame) if is_named else blendable(frame, options["method"])
        layout = "HWC" if is_deep or len(frame.getbands()) > 1 else "HW"
        if options.setdefault("layout", layout).upper() != layout:
            raise ValueError(f"--layout is {options['layout']}, but this picture is {layout}; leave it out")
        if is_named:
            options["fill"] = _colour(options["fill"], frame)
        has_alpha = frame.shape[-1] in (2, 4) if is_deep else frame.mode in ("LA", "RGBA")
        options["alpha"] = has_alpha and options.get("alpha", "alpha" in convention.options)
        if is_deep and not is_array:
            options.setdefault("dtype", frame.dtype)
        elif is_array and not is_deep and ("dtype" in options or convention.floats):
            frame = arrays.pillow.bands(frame)  # an image would have to keep a mode
        return frame, options


def _as_shown(array: Any, letters: str) -> Any:
    """With its axes in the order of a picture's."""
    if extra := [letter for letter, length in zip(letters, array.shape, strict=True) if letter in "ND" and length > 1]:
        raise ValueError(f"it has the axis {extra[0]}, which no picture has; write .npy or .zarr")
    shown = array.transpose([letters.index(letter) for letter in "NDHWC" if letter in letters])
    return shown[(0,) * sum(letter in letters for letter in "ND")]


def _colour(name: str, frame: Any) -> Any:
    """The stored values that show a colour such as "white" or "#ff000080"."""
    swatch = Image.new("RGBA", (1, 1), name)
    if isinstance(frame, np.ndarray):
        swatch = swatch.convert({2: "LA", 3: "RGB", 4: "RGBA"}[frame.shape[-1]])
        return (np.asarray(swatch, int)[0, 0] * 257).tolist()
    if frame.mode.startswith("I;16"):
        return int(np.asarray(swatch.convert("L"))[0, 0]) * 257
    return swatch.convert(frame.mode).getpixel((0, 0))
