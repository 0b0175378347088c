"""The warp and remap family."""

from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Self

import numpy as np

import rewarp as rw
from benchmarks.data import FULL_HD, ULTRA_HD, level, part, photograph, share_touched
from benchmarks.peers import warp as peers
from benchmarks.work import Array, Contender, Settings, Size, Work, redraw, words


def forward_matrix(motion: str, size: Size) -> Array | None:
    """Source to output, for "rotate DEGREES" (about the centre pixel) and "perspective"."""
    height, width = size
    if motion == "perspective":
        in_units = np.array([[1.1, 0.2, -0.05], [0.05, 1.25, -0.03], [0.1, 0.25, 1]])
        return np.asarray(np.diag([width, height, 1]) @ in_units @ np.diag([1 / width, 1 / height, 1]))
    if motion.startswith("rotate"):
        angle = np.radians(float(motion.split()[1]))
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        centre = np.array([width // 2, height // 2])
        return np.column_stack([turn, centre - turn @ centre])
    return None


@lru_cache(maxsize=1)
def source_maps(motion: str, size: Size) -> tuple[Array, Array]:
    """Each output pixel's x and y in the source."""
    y, x = np.indices(size, float, sparse=True)
    if (matrix := forward_matrix(motion, size)) is not None:
        backward = np.linalg.inv(np.vstack([matrix, [0, 0, 1]])[:3])
        x, y, depth = (a * x + (b * y + c) for a, b, c in backward)
        x, y = x / depth, y / depth
    elif motion == "lens":
        centre_y, centre_x = size[0] / 2, size[1] / 2
        radius_squared = ((x - centre_x) ** 2 + (y - centre_y) ** 2) / (centre_x**2 + centre_y**2)
        gain = 1.1 - 0.2 * radius_squared + 0.04 * radius_squared**2
        x, y = centre_x + (x - centre_x) * gain, centre_y + (y - centre_y) * gain
    else:  # Flow: a smooth field, plus two pixels of noise.
        jitter = 2 * np.random.default_rng(0).standard_normal((2, *size), np.float32)
        x, y = x + 12 * np.sin(y / 90) + jitter[0], y + 12 * np.cos(x / 110) + jitter[1]
    return x.astype(np.float32), y.astype(np.float32)


@dataclass(frozen=True)
class Warp:
    motion: str
    size: Size
    method: str = "linear"
    channels: int = 3
    dtype: str = "uint8"
    border: str = "constant"

    @property
    def name(self) -> str:
        return words(self.motion, self.method, f"{self.dtype}x{self.channels}", self.size, self.border)

    def redrawn(self, random: np.random.Generator) -> Self:
        return replace(self, size=redraw(self.size, random))

    def work(self, settings: Settings) -> Work:
        image = photograph(self.size, self.channels, self.dtype)
        matrix, maps = forward_matrix(self.motion, self.size), source_maps(self.motion, self.size)

        def ours() -> Contender:
            method = rw.Cubic(-0.75) if self.method == "cubic" else self.method  # OpenCV's cubic
            options: dict[str, Any] = {"method": method, "border": self.border}
            if self.border == "transparent":
                options["out"] = np.zeros_like(image)
            if matrix is not None:
                return Contender(partial(rw.warp, image, matrix, **options))
            if self.motion == "flow":
                flow = np.dstack(maps) - np.dstack(np.indices(self.size, np.float32)[::-1])
                return Contender(partial(rw.remap, image, flow, relative=True, **options))
            return Contender(partial(rw.remap, image, maps, **options))

        contenders = dict(peers.opencv(image, maps, matrix, self.method, self.border))
        contenders.update(peers.kornia(image, matrix, self.method, self.border))
        share = share_touched(self.size, [axis[::4, ::4] for axis in maps[::-1]], cell=8)
        return Work(
            ours,
            contenders,
            [part(image, share), *(maps if matrix is None else [])],
            level=level(self.dtype),
            # OpenCV's transparent border begins a pixel further out than ours.
            outliers=0.01 if self.border == "transparent" else 0.002 if self.method == "nearest" else 0,
            peer_tolerance=4 if max(self.size) <= 48 else 2,
            tiny=max(self.size) <= 48,
        )


ROWS = [
    Warp("rotate 2", FULL_HD),
    Warp("rotate 2", FULL_HD, "nearest", 1),
    Warp("rotate 2", FULL_HD, "cubic", 4, border="edge"),
    Warp("rotate 2", FULL_HD, "linear", 1, "float32", "reflect"),
    Warp("rotate 17", FULL_HD),
    Warp("rotate 17", FULL_HD, "linear", 1),
    Warp("rotate 17", FULL_HD, "linear", 4, border="reflect"),
    Warp("rotate 17", FULL_HD, "nearest", border="wrap"),
    Warp("rotate 17", FULL_HD, "cubic"),
    Warp("rotate 17", FULL_HD, "linear", 3, "float16"),
    Warp("rotate 17", FULL_HD, border="transparent"),
    Warp("rotate 90", FULL_HD),
    Warp("rotate 90", FULL_HD, "cubic", 1, "uint16", "symmetric"),
    Warp("perspective", FULL_HD),
    Warp("perspective", FULL_HD, "cubic", 1, border="edge"),
    Warp("perspective", FULL_HD, "linear", 3, "float32"),
    Warp("lens", FULL_HD),
    Warp("lens", FULL_HD, "linear", 1),
    Warp("lens", FULL_HD, "nearest", 4),
    Warp("lens", FULL_HD, "cubic", 3, "uint16", "edge"),
    Warp("flow", FULL_HD, border="edge"),
    Warp("flow", FULL_HD, "linear", 1, "float32", "symmetric"),
    Warp("rotate 17", ULTRA_HD),
    Warp("perspective", ULTRA_HD, "nearest", 4),
    Warp("lens", ULTRA_HD, "linear", 1, "uint16"),
    Warp("rotate 17", (256, 256), border="symmetric"),
    Warp("rotate 17", (256, 256), "cubic", 3, "float32", "reflect"),
    Warp("rotate 90", (256, 256), "nearest", 1, "float32"),
    Warp("perspective", (256, 256), "linear", 4, border="wrap"),
    Warp("lens", (256, 256), "linear", 1, "float16"),
    Warp("flow", (256, 256), "cubic", 1, border="wrap"),
    Warp("rotate 17", (32, 32)),
    Warp("lens", (32, 32), "linear", 1, "float32"),
]
