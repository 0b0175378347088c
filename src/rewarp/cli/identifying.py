"""`rewarp identify`: two files in, a ranking and a picture of the difference out."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import rewarp
from rewarp.cli import batch, metadata, stores
from rewarp.cli.reading import Picture, read_picture
from rewarp.cli.writing import FORMATS, write_picture
from rewarp.ops.identify import Identification


def identify(
    source: Path, result: Path, difference: Path | None, top: int, layout: str | None, overwrite: bool, limit: int
) -> bool:
    if difference and difference.suffix.lower() not in FORMATS:
        raise ValueError(f"--difference is {difference}, but must name a picture, such as difference.png")
    originals, resized = _readings(source, limit), _readings(result, limit)
    # Some programs turn a photograph upright and some do not; of the latter, some pass its orientation on.
    pairs = [(originals[0], resized[0]), (originals[-1], resized[-1])][: max(len(originals), len(resized))]
    attempts = [rewarp.identify(*pair, layout=layout) for pair in pairs]
    found = min(attempts, key=lambda attempt: attempt.best.mean)
    print(found.report(top))
    if found is not attempts[0]:
        print("The EXIF orientation was ignored.")
    if not found.matches and (format := FORMATS.get(result.suffix.lower())) and format.is_lossy:
        print("Lossy compression changes pixels too, so the ranking is only a hint.")
    if difference:
        drawing = Picture([_drawing(found)])
        batch.Publisher(overwrite).publish(difference, lambda draft: write_picture(drawing, draft, 95))
    return bool(found.matches)


def _readings(path: Path, limit: int) -> list[Any]:
    """The image upright, and then as it is stored if that differs."""
    try:
        if stores.is_store(path):
            return [np.asarray(stores.open_store(path))]
        upright = read_picture(path, limit).frames[0]
        with Image.open(path) as stored:
            is_turned = stored.format != "TIFF" and metadata.orientation(stored) != 1
            return [upright, stored.copy()] if is_turned and not isinstance(upright, np.ndarray) else [upright]
    except (ValueError, OSError, SyntaxError) as error:
        raise ValueError(f"{path}: {batch.reason(error)}") from None


def _drawing(found: Identification) -> Any:
    """White where equal, red where the result is higher and blue where lower; strongest at the largest difference."""
    errors = np.moveaxis(found.difference, found.spatial[-2:], (0, 1))
    errors = errors.reshape(*errors.shape[:2], -1)
    worst = np.take_along_axis(errors, abs(errors).argmax(-1)[..., None], -1)
    share = np.where(np.isfinite(worst), abs(worst) / (abs(worst[np.isfinite(worst)]).max(initial=0) or 1), 1)
    strength = np.where(worst != 0, 0.25 + 0.75 * share, 0)  # the least difference must still show
    ink = np.where(worst > 0, (200, 30, 30), (30, 70, 200))
    return Image.fromarray(np.rint(255 + (ink - 255) * strength).astype(np.uint8))
