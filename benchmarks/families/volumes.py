"""The volumes family. It has few rows, because its peers take seconds a call."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

import rewarp as rw
from benchmarks.data import noise, part, share_touched
from benchmarks.peers.volumes import BY_METHOD
from benchmarks.work import Array, Contender, Settings, Size, Work, redraw_pair, words

LABELS = 8
MEDIUM, LARGE = (128, 128, 128), (256, 256, 256)


def phantom(size: Size, method: str, dtype: str) -> Array:
    """Noise, or wavy regions of labels. Both fade to zero at the faces, where peers' border rules differ."""
    z, y, x = np.indices(size, np.float32, sparse=True)
    if method == "label":
        volume = 2 * (np.sin(x / 13 + y / 29) + np.sin(y / 11 + z / 31) + np.sin(z / 17) + 3) % LABELS
    else:
        volume = noise(size)
    for axis, length in zip((z, y, x), size, strict=True):
        volume *= np.minimum(np.minimum(axis, length - 1 - axis) / 4, 1)
    return np.asarray(volume, dtype)


def tilt(source: Size, size: Size) -> Array:
    """Output to source indices in array order: fit the source, and turn by 10 and 17 degrees about two axes."""
    (cos_a, cos_b), (sin_a, sin_b) = np.cos(np.radians([10, 17])), np.sin(np.radians([10, 17]))
    first = np.array([[cos_a, sin_a, 0], [-sin_a, cos_a, 0], [0, 0, 1]])
    second = np.array([[1, 0, 0], [0, cos_b, sin_b], [0, -sin_b, cos_b]])
    turn = first @ second * np.divide(source, size)
    return np.column_stack([turn, np.subtract(source, 1) / 2 - turn @ np.subtract(size, 1) / 2])


@dataclass(frozen=True)
class Volume:
    operation: str  # "resize" or "affine"
    method: str
    dtype: str
    source: Size
    size: Size

    @property
    def name(self) -> str:
        return words(self.operation, self.method, self.dtype, self.source, "to", self.size)

    def redrawn(self, random: np.random.Generator) -> Self:
        source, size = redraw_pair(self.source, self.size, random)
        return replace(self, source=source, size=size)

    def work(self, settings: Settings) -> Work:
        volume = phantom(self.source, self.method, self.dtype)
        backward = tilt(self.source, self.size) if self.operation == "affine" else None
        needed = volume
        if backward is not None and self.method != "spline":
            indices = np.indices(self.size, np.int16)[:, ::2, ::2, ::2].reshape(3, -1)
            needed = part(volume, share_touched(self.source, list(backward[:, :3] @ indices + backward[:, 3:]), 4))

        def ours() -> Contender:
            if backward is None:  # No peer antialiases a volume.
                return Contender(partial(rw.resize, volume, self.size, method=self.method, antialias=False))
            matrix = backward[::-1][:, [2, 1, 0, 3]]
            return Contender(partial(rw.warp, volume, matrix, self.size, inverse=True, method=self.method))

        peers = {name: peer(volume, self.size, self.method, backward) for name, peer in BY_METHOD[self.method].items()}
        if self.method == "label":  # Peers break ties either way.
            return Work(ours, peers, [needed], tolerance=0, outliers=0.005, peer_tolerance=0.1)
        return Work(ours, peers, [needed], tolerance=1 if self.dtype == "int16" else 0.1)


ROWS = [
    Volume("resize", "linear", "float32", MEDIUM, LARGE),
    Volume("resize", "linear", "float32", MEDIUM, (96, 96, 96)),
    Volume("resize", "linear", "int16", MEDIUM, (80, 160, 160)),
    Volume("resize", "linear", "int16", LARGE, MEDIUM),
    Volume("resize", "spline", "float32", MEDIUM, (96, 96, 96)),
    Volume("resize", "spline", "int16", MEDIUM, (80, 160, 160)),
    Volume("resize", "label", "int16", MEDIUM, (80, 160, 160)),
    Volume("resize", "label", "int16", LARGE, (100, 100, 100)),
    Volume("affine", "linear", "float32", MEDIUM, MEDIUM),
    Volume("affine", "linear", "int16", MEDIUM, MEDIUM),
    Volume("affine", "linear", "float32", LARGE, LARGE),
    Volume("affine", "linear", "int16", LARGE, MEDIUM),
    Volume("affine", "spline", "float32", MEDIUM, MEDIUM),
    Volume("affine", "spline", "int16", LARGE, (96, 96, 96)),
    Volume("affine", "label", "int16", MEDIUM, MEDIUM),
]
