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
            return stores.write_store(np.stack(frames) if len(frames) > 1 else frames[0], target)

        array = stores.open_store(source)
        geometry = arrays.inspect(array)
        size = tuple(array.shape[axis] for axis in layout_of(geometry, self.options.get("layout"), self.rank).spatial)
        if isinstance(self.options.get("fill"), str):
            raise ValueError(f"--fill is the colour {self.options['fill']!r}, but an array takes numbers")
        if not is_array:
            check_pixels("the result", self.size(size), 1, self.limit)
            frame = as_frame(np.asarray(self.operation(array, size, **self.options)))
            return write_picture(Picture([frame]), target, self.quality)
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
            options: dict[str, Any] = self.options | ({"box": picture.box} if picture.box else {})
            if isinstance(options.get("fill"), str):
                frame = frame if isinstance(frame, np.ndarray) else arrays.pillow.expanded(frame)
                options["fill"] = _colour(options["fill"], frame)
            size = picture.size if len(picture.frames) == 1 else size_of(frame)
            if is_array and options.get("dtype") and not isinstance(frame, np.ndarray):
                options.setdefault("alpha", frame.has_transparency_data)
                frame = np.asarray(arrays.pillow.expanded(frame))
            elif isinstance(frame, np.ndarray):
                options.setdefault("alpha", frame.shape[-1] in (2, 4))
            if options.get("like") and not options["like"].startswith("pillow"):
                options["alpha"] = self.options.get("alpha", False)  # those libraries treat it as any other channel
            result = self.operation(frame, size, **options)
            result = result if isinstance(result, Image.Image) else np.asarray(result)
            frames.append(
                np.asarray(result) if is_array else as_frame(result) if type(result) is np.ndarray else result
            )
        return picture._replace(frames=frames)


def _colour(name: str, frame: Any) -> Any:
    """The stored values that show a colour such as "white" or "#ff000080"."""
    swatch = Image.new("RGBA", (1, 1), name)
    if isinstance(frame, np.ndarray):
        swatch = swatch.convert({2: "LA", 3: "RGB", 4: "RGBA"}[frame.shape[-1]])
        return (np.asarray(swatch, int)[0, 0] * 257).tolist()
    if frame.mode.startswith("I;16"):
        return int(np.asarray(swatch.convert("L"))[0, 0]) * 257
    return swatch.convert(frame.mode).getpixel((0, 0))
