"""The gradients family: one forward and one backward pass, against PyTorch in the better of its two layouts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

import rewarp as rw
from benchmarks.data import noise
from benchmarks.families.grid import DEEP, FEATURES, IMAGES, PADDING
from benchmarks.peers.resize import MODES
from benchmarks.work import Array, Contender, Settings, Size, Work, redraw, redraw_pair, words

Function = Callable[..., Any]


def step(function: Function, inputs: Sequence[Any], layout: str, dtype: str, scaled: Function) -> Contender:
    """Each input is an array, and whether it needs a gradient. The first is the image."""
    import torch

    def tensor(array: Array, is_image: bool) -> Any:
        if not is_image:
            return torch.tensor(array)
        last = torch.channels_last if array.ndim == 4 else torch.channels_last_3d
        form = last if layout == "last" else torch.contiguous_format
        return torch.tensor(array).to(getattr(torch, dtype)).contiguous(memory_format=form)

    tensors = [tensor(array, not place).requires_grad_(need) for place, (array, need) in enumerate(inputs)]
    leaves = [one for one in tensors if one.requires_grad]
    weights = tensor(noise(function(*tensors).shape) / 128 - 1, True)

    def call() -> list[Any]:
        result = function(*tensors)
        return [result, *torch.autograd.grad(result, leaves, weights)]

    def to_array(results: list[Any]) -> Array:
        """Each in levels of its own range, and as many bytes as they hold together."""
        parts = scaled([one.detach().float().numpy() for one in results])
        joined = np.concatenate([part.ravel() * (255 / abs(part).max()) for part in parts])
        return joined.astype("float32" if dtype == "float32" else "float16")

    return Contender(call, to_array)


def redrawn_shape(shape: Size, size: Size, random: np.random.Generator) -> Size:
    return (shape[0], *(shape[1:2] if shape[1] <= 4 else redraw(shape[1:2], random)), *size)


def filter_of(method: str) -> Any:
    return rw.Cubic(-0.75) if method == "cubic" else method


@dataclass(frozen=True)
class Resize:
    shape: Size
    layout: str
    size: Size
    method: str = "linear"
    antialias: bool = False
    dtype: str = "float32"

    @property
    def name(self) -> str:
        kind = self.method, "antialiased" * self.antialias, self.dtype * (self.dtype != "float32")
        return words("resize", *kind, self.shape, self.layout, "to", self.size)

    def redrawn(self, random: np.random.Generator) -> Self:
        source, size = redraw_pair(self.shape[2:], self.size, random)
        return replace(self, shape=redrawn_shape(self.shape, source, random), size=size)

    def work(self, settings: Settings) -> Work:
        from torch.nn import functional

        x, mode = noise(self.shape), "trilinear" if len(self.size) == 3 else MODES[self.method]
        theirs = partial(functional.interpolate, size=self.size, mode=mode, antialias=self.antialias)
        ours = partial(rw.resize, size=self.size, method=self.method, antialias=self.antialias, like="torch")
        contender = partial(step, inputs=[(x, True)], dtype=self.dtype, scaled=list)
        peers = {f"torch/{layout}": contender(theirs, layout=layout) for layout in ("planar", "last")}
        stored = "float32" if self.dtype == "float32" else "float16"
        needed = [x.astype(stored), noise((*self.shape[:2], *self.size)).astype(stored)]
        tolerance = 0.1 if self.dtype == "float32" else 8  # PyTorch sums half types in their own precision
        return Work(
            partial(contender, ours, layout=self.layout), peers, needed, tolerance=tolerance, tiny=x.size < 9999
        )


def to_pixels(size: Size) -> Array:
    """The matrix from normalised positions to pixels."""
    lengths = np.array(size[::-1])
    return np.vstack([np.column_stack([np.diag(lengths / 2), (lengths - 1) / 2]), np.eye(len(size) + 1)[-1]])


def thetas(batch: int, rank: int) -> Array:
    return (np.eye(rank, rank + 1) + np.random.default_rng(1).uniform(-0.2, 0.2, (batch, rank, rank + 1))).astype("f4")


def matrices_of(theta: Array, size: Size) -> Array:
    pixels = to_pixels(size)
    return pixels[:-1, :-1] @ theta @ np.linalg.inv(pixels) + np.eye(len(size) + 1)[-1] * pixels[:-1, -1:]


@dataclass(frozen=True)
class Sample:
    shape: Size
    layout: str
    positions: str  # a "smooth" or a "random" grid, or "affine" matrices
    needs: str = "both"  # or "image" or "positions"
    method: str = "linear"
    border: str = "constant"

    @property
    def name(self) -> str:
        kind = "affine warp" if self.positions == "affine" else f"{self.positions} grid"
        return words(kind, self.method, self.shape, self.layout, self.border, "for", self.needs)

    def redrawn(self, random: np.random.Generator) -> Self:
        return replace(self, shape=redrawn_shape(self.shape, redraw(self.shape[2:], random), random))

    def work(self, settings: Settings) -> Work:
        import torch
        from torch.nn import functional

        x, size, is_affine = noise(self.shape), self.shape[2:], self.positions == "affine"
        positions = theta = thetas(len(x), len(size))
        if not is_affine:
            grid = functional.affine_grid(torch.from_numpy(theta), list(x.shape), align_corners=False).numpy()
            scattered = np.random.default_rng(1).uniform(-1.05, 1.05, grid.shape).astype("f4")
            positions = scattered if self.positions == "random" else grid + 0.04 * np.sin(5 * grid[..., ::-1])

        def theirs(tensor: Any, given: Any) -> Any:
            grid = functional.affine_grid(given, list(x.shape), align_corners=False) if is_affine else given
            return functional.grid_sample(tensor, grid, MODES[self.method], PADDING[self.border], align_corners=False)

        def contender(function: Function, given: Array, layout: str, scaled: Function = list) -> Contender:
            inputs = (x, self.needs != "positions"), (given, self.needs != "image")
            return step(function, inputs, layout, "float32", scaled)

        def for_theta(parts: list[Array]) -> list[Array]:
            pixels = to_pixels(size)
            return [*parts[:-1], pixels[:-1, :-1] @ parts[-1] @ np.linalg.inv(pixels).T]

        def ours() -> Contender:
            options = {"method": filter_of(self.method), "border": self.border}
            if not is_affine:
                return contender(partial(rw.grid_sample, **options), positions, self.layout)
            warp, matrices = partial(rw.warp, inverse=True, **options), matrices_of(theta, size).astype("f4")
            return contender(warp, matrices, self.layout, list if self.needs == "image" else for_theta)

        peers = {f"torch/{layout}": contender(theirs, positions, layout) for layout in ("planar", "last")}
        # Where a position is within float32's error of a pixel, either side's slope is right.
        return Work(ours, peers, [x, x.copy(), positions], tolerance=0.5, outliers=0.002, tiny=x.size < 9999)


SCORES = (4, 21, 64, 64)
ROWS: list[Resize | Sample] = [
    Resize(IMAGES, "planar", (512, 512)),
    Resize(IMAGES, "planar", (128, 128)),
    Resize(IMAGES, "planar", (112, 112), antialias=True),
    Resize(IMAGES, "last", (224, 224), "cubic", antialias=True),
    Resize(IMAGES, "planar", (384, 384), "cubic"),
    Resize(SCORES, "planar", (256, 256)),
    Resize(SCORES, "last", (256, 256)),
    Resize((4, 64, 64, 64), "planar", (128, 128)),
    Resize((4, 64, 64, 64), "last", (128, 128)),
    Resize((4, 64, 64, 64), "last", (128, 128), dtype="bfloat16"),
    Resize((4, 64, 64, 64), "planar", (128, 128), "nearest"),
    Resize(DEEP, "last", (64, 64), "nearest"),
    Resize(DEEP, "planar", (64, 64)),
    Resize((1, 8, 32, 32, 32), "planar", (64, 64, 64)),
    Resize((1, 3, 32, 32), "planar", (48, 48)),
    Sample(IMAGES, "planar", "smooth"),
    Sample(IMAGES, "last", "smooth"),
    Sample(IMAGES, "planar", "smooth", "positions", border="edge"),
    Sample(IMAGES, "planar", "random"),
    Sample((2, 3, 256, 256), "planar", "smooth", method="cubic", border="symmetric"),
    Sample(FEATURES, "planar", "smooth"),
    Sample(FEATURES, "last", "smooth", border="edge"),
    Sample(FEATURES, "planar", "random", "image"),
    Sample(DEEP, "planar", "smooth"),
    Sample(DEEP, "last", "random"),
    Sample((1, 2, 64, 64, 64), "planar", "smooth"),
    Sample((1, 3, 32, 32), "planar", "smooth"),
    Sample(IMAGES, "planar", "affine"),
    Sample(IMAGES, "last", "affine", "positions"),
    Sample((1, 1, 1024, 1024), "planar", "affine"),
    Sample((64, 1, 28, 28), "planar", "affine", "positions"),
    Sample((2, 64, 128, 128), "last", "affine"),
    Sample((1, 1, 96, 96, 96), "planar", "affine", "positions"),
    Sample((1, 1, 96, 96, 96), "planar", "affine", border="edge"),
]
