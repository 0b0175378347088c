"""Seeded inputs: a real photograph at any size, and noise."""

from collections.abc import Sequence
from functools import cache
from importlib.resources import files

import numpy as np
from PIL import Image

from benchmarks.work import Array, Size

HD, FULL_HD, ULTRA_HD, PHOTO, SMALL = (720, 1280), (1080, 1920), (2160, 3840), (3000, 4000), (375, 500)


def level(dtype: str) -> int:
    """One 255th of the range that `photograph` spans in this type."""
    return 257 if dtype == "uint16" else 1


@cache
def _tile(channels: int, dtype: str) -> Array:
    with (files("skimage") / "data" / "astronaut.png").open("rb") as file:
        pixels = np.asarray(Image.open(file))[..., np.arange(channels) % 3]
    # Grain tells filters apart; the headroom keeps peers that clip between passes comparable.
    grain = np.random.default_rng(0).uniform(24, 72, pixels.shape)
    return np.asarray((pixels * 0.62 + grain) * level(dtype), dtype)


def photograph(size: Size, channels: int = 3, dtype: str = "uint8") -> Array:
    """A grainy photograph repeated to fill (height, width, channels)."""
    if channels > 4:
        return noise((*size, channels)).astype(dtype)
    tile = _tile(channels, dtype)[: size[0], : size[1]]
    padding = [(0, wanted - length) for wanted, length in zip((*size, channels), tile.shape, strict=True)]
    return np.ascontiguousarray(np.pad(tile, padding, "wrap"))


def noise(shape: Size) -> Array:
    """Uniform float32 noise from 0 to 255."""
    return np.random.default_rng(0).random(shape, np.float32) * 255


def part(array: Array, share: float) -> Array:
    """The first `share` of an array's elements."""
    return array.reshape(-1)[: max(1, round(array.size * min(share, 1)))]


def share_touched(size: Size, positions: Sequence[Array], cell: int) -> float:
    """The share of a source that the positions (in array order) fall on, judged in cells of a few pixels a side."""
    inside = np.all([(axis >= 0) & (axis < length) for axis, length in zip(positions, size, strict=True)], axis=0)
    cells = np.zeros([-(-length // cell) for length in size], bool)
    cells[tuple(axis[inside].astype(int) // cell for axis in positions)] = True
    return float(cells.mean())
