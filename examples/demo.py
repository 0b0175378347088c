"""Resize, rotate and undistort a photograph, print the times, and write one labelled picture."""

import argparse
import sys
import time
import timeit
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont, ImageOps

import rewarp as rw

Pixels = NDArray[np.uint8]
PANEL, MARGIN, CAPTION, COLUMNS = 480, 16, 48, 3
BACKGROUND = (32, 32, 36)
BARREL = 0.18  # How far the simulated lens pulls the corners in.


def load(path: Path) -> Pixels:
    """Any picture as upright 8-bit RGB, with transparent parts over white."""
    with Image.open(path) as file:
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these to 255 instead of scaling them.
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        image = Image.fromarray(np.rint(255 * (values - values.min()) / (np.ptp(values) or 1)).astype(np.uint8))
    white = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(white, image.convert("RGBA")).convert("RGB"))


def lens_maps(height: int, width: int, distort: bool) -> NDArray[np.float32]:
    """The source (x, y) of each output pixel, to add a lens's barrel distortion or to remove it."""
    centre = np.array([width - 1, height - 1], np.float32) / 2
    offsets = np.dstack(np.indices((height, width), np.float32)[::-1]) - centre
    radius_squared = np.sum(offsets**2, axis=-1, keepdims=True) / ((height**2 + width**2) / 4)
    # The division model, ideal = seen / (1 - k * seen^2), and its exact inverse.
    gain = 1 / (1 - BARREL * radius_squared) if distort else 2 / (1 + np.sqrt(1 + 4 * BARREL * radius_squared))
    return np.asarray(centre + offsets * gain, np.float32)


def dimensions(pixels: Pixels) -> str:
    return f"{pixels.shape[1]} x {pixels.shape[0]}"


def timed(title: str, operation: Callable[[], Pixels]) -> tuple[str, Pixels]:
    """Run an operation and print its times; return its caption and result."""
    start = time.perf_counter()
    result = operation()
    first = 1000 * (time.perf_counter() - start)
    best = 1000 * min(timeit.repeat(operation, number=1, repeat=10))
    print(f"{title:<36}{dimensions(result):>13}{best:9.2f} ms{first:9.0f} ms")
    return f"{title}\n{dimensions(result)} in {best:.2f} ms", result


def transform(photo: Pixels) -> list[tuple[str, Pixels]]:
    height, width = photo.shape[:2]
    detail = photo[height * 3 // 8 : height * 5 // 8 + 1, width * 3 // 8 : width * 5 // 8 + 1]
    distort, undistort = (lens_maps(height, width, direction) for direction in (True, False))
    print(f"{'':<36}{'result':>13}{'best of 10':>12}{'first call':>12}")
    panels = [
        (f"Original\n{dimensions(photo)}", photo),
        timed("resize to 40%, Lanczos", lambda: rw.resize(photo, scale=0.4, method="lanczos")),
        timed("resize the centre 4x, cubic", lambda: rw.resize(detail, scale=4, method="cubic")),
        timed("rotate by 17 degrees", lambda: rw.rotate(photo, 17)),
        timed("remap through a simulated lens", lambda: rw.remap(photo, distort)),
    ]
    distorted = panels[-1][1]
    return [*panels, timed("remap to undistort that", lambda: rw.remap(distorted, undistort))]


def contact_sheet(panels: list[tuple[str, Pixels]]) -> Image.Image:
    """The panels in a grid under their captions, all at the scale at which the first fills its cell."""
    height, width = panels[0][1].shape[:2]
    scale = PANEL / max(height, width)
    cell_width, cell_height = max(round(width * scale), 280) + MARGIN, round(height * scale) + CAPTION + MARGIN
    rows = -(-len(panels) // COLUMNS)
    sheet = Image.new("RGB", (COLUMNS * cell_width + MARGIN, rows * cell_height + MARGIN), BACKGROUND)
    draw, font = ImageDraw.Draw(sheet), ImageFont.load_default(17)
    for index, (caption, pixels) in enumerate(panels):
        left, top = MARGIN + index % COLUMNS * cell_width, MARGIN + index // COLUMNS * cell_height
        draw.text((left, top), caption, "white", font)
        shown = rw.resize(pixels[:height, :width], scale=scale, method="cubic")
        sheet.paste(Image.fromarray(shown), (left, top + CAPTION))
    return sheet


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image", nargs="?", type=Path, help="default: a photograph that scikit-image ships")
    parser.add_argument("--output", type=Path, default=Path("build/demo.png"), help="default: %(default)s")
    arguments = parser.parse_args()
    path = (arguments.image or Path(str(files("skimage") / "data" / "motorcycle_left.png"))).expanduser()
    try:
        photo = load(path)
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        reason = getattr(error, "strerror", None) or error
        sys.exit(f"Cannot read {path}: {reason}. Give the path of a picture, such as a JPEG or PNG file.")

    print(f"{path.name}: {dimensions(photo)}. Threads: {rw.get_threads()}. A first call compiles its kernel.\n")
    sheet = contact_sheet(transform(photo))
    arguments.output.parent.mkdir(parents=True, exist_ok=True)
    sheet.save(arguments.output)
    print(f"\nWrote {arguments.output}")


if __name__ == "__main__":
    main()
