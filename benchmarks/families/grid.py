"""The grid sample family: grid sampling, affine grids and ROI align on float32 tensors."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

import rewarp as rw
from benchmarks.data import noise, part, share_touched
from benchmarks.peers.resize import MODES, torch_layouts
from benchmarks.work import Array, Contender, Settings, Size, Work, redraw, words

PADDING = {"constant": "zeros", "edge": "border", "symmetric": "reflection"}
IMAGES, FEATURES, DEEP = (8, 3, 256, 256), (4, 64, 128, 128), (1, 256, 32, 32)


def in_layout(planar: Array, layout: str) -> Any:
    import torch

    return torch.from_numpy(np.ascontiguousarray(planar.transpose(["NCHW".index(axis) for axis in layout])))


def to_planar(layout: str, result: Any) -> Array:
    return np.asarray(result).transpose([layout.index(axis) for axis in "NCHW"])


@dataclass(frozen=True)
class GridSample:
    shape: Size
    layout: str
    grid: str  # "smooth", "random", or "affine" to time the making of the grid too
    method: str = "linear"
    border: str = "constant"
    compiled: bool = False  # torch.compile takes seconds a row and trails eager code, so few rows include it.

    @property
    def name(self) -> str:
        return words(self.grid, "grid", self.method, self.shape, self.layout, self.border)

    def redrawn(self, random: np.random.Generator) -> Self:
        channels = self.shape[1:2] if self.shape[1] <= 4 else redraw(self.shape[1:2], random)
        return replace(self, shape=(self.shape[0], *channels, *redraw(self.shape[2:], random)))

    def theta_and_grid(self) -> tuple[Array, Array]:
        """A smooth grid is the affine one with a ripple."""
        batch, _, height, width = self.shape
        random = np.random.default_rng(1)
        theta = (np.eye(2, 3) + random.uniform(-0.2, 0.2, (batch, 2, 3))).astype(np.float32)
        if self.grid == "random":
            return theta, random.uniform(-1.05, 1.05, (batch, height, width, 2)).astype(np.float32)
        x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
        ripple = 0.04 if self.grid == "smooth" else 0
        points = np.dstack([x + ripple * np.sin(5 * y), y + ripple * np.cos(4 * x), np.ones_like(x)])
        return theta, np.ascontiguousarray(np.einsum("nij,hwj->nhwi", theta, points), np.float32)

    def peers(self, x: Array, positions: Array, settings: Settings) -> dict[str, Contender]:
        import torch
        from torch.nn import functional

        from benchmarks.peers.onnx import node, session

        affine, shape, mode, padding = self.grid == "affine", self.shape, MODES[self.method], PADDING[self.border]

        def sample(tensor: Any, positions: Any) -> Any:
            grid = functional.affine_grid(positions, list(shape), align_corners=False) if affine else positions
            return functional.grid_sample(tensor, grid, mode, padding, align_corners=False)

        given, tensors = torch.from_numpy(positions), torch_layouts(x)
        peers = {f"torch/eager {name}": Contender(partial(sample, tensor, given)) for name, tensor in tensors.items()}
        if settings.torch_compile == "all" or (settings.torch_compile == "marked" and self.compiled):
            torch.compiler.reset()  # Past a few shapes, it would fall back to eager code.
            tensor = tensors["planar" if self.layout == "NCHW" else "last"]
            peers["torch/compiled"] = Contender(partial(torch.compile(sample, dynamic=False), tensor, given))
            peers["torch/compiled"].call()

        nodes = [node("GridSample", ["x", "grid"], ["y"], mode=self.method, padding_mode=padding)]
        feed = {"x": x, "theta": positions, "size": np.array(shape)} if affine else {"x": x, "grid": positions}
        if affine:
            nodes.insert(0, node("AffineGrid", ["theta", "size"], ["grid"]))
        return peers | {"onnxruntime": Contender(partial(session(nodes, feed, settings.threads), feed))}

    def work(self, settings: Settings) -> Work:
        import torch

        x, (theta, grid) = noise(self.shape), self.theta_and_grid()
        positions = theta if self.grid == "affine" else grid

        def ours() -> Contender:
            method = rw.Cubic(-0.75) if self.method == "cubic" else self.method  # PyTorch's cubic
            source, given, size = in_layout(x, self.layout), torch.from_numpy(positions), self.shape[2:]
            sample = partial(rw.grid_sample, source, method=method, border=self.border, layout=self.layout)
            call = (lambda: sample(rw.affine_grid(given, size))) if self.grid == "affine" else partial(sample, given)
            return Contender(call, partial(to_planar, self.layout))

        rows, columns = ((grid[..., 1 - axis] + 1) / 2 * length for axis, length in enumerate(self.shape[2:]))
        share = np.mean([share_touched(self.shape[2:], pair, cell=2) for pair in zip(rows, columns, strict=True)])
        needed = [part(x, float(share)), positions]
        outliers = 0.002 if self.method == "nearest" else 0
        tiny = x.size <= 4 * 48 * 48
        return Work(ours, self.peers(x, positions, settings), needed, tolerance=0.1, outliers=outliers, tiny=tiny)


@dataclass(frozen=True)
class RoiAlign:
    shape: Size
    layout: str
    boxes: int
    size: Size
    samples: int

    @property
    def name(self) -> str:
        return words("roi align", self.shape, self.layout, self.boxes, "boxes to", self.size, f"samples={self.samples}")

    def redrawn(self, random: np.random.Generator) -> Self:
        boxes, *shape = redraw((self.boxes, *self.shape[1:]), random)
        return replace(self, shape=(self.shape[0], *shape), boxes=boxes)

    def work(self, settings: Settings) -> Work:
        import torch

        from benchmarks.peers.onnx import node, session

        x, random = noise(self.shape), np.random.default_rng(1)
        corners = random.uniform(0, 0.6, (self.boxes, 2))
        corners = np.hstack([corners, corners + random.uniform(0.05, 0.4, corners.shape)])
        rectangles = (corners * np.tile(self.shape[:1:-1], 2)).astype(np.float32)
        images = np.sort(random.integers(0, self.shape[0], self.boxes))
        covered = np.zeros((self.shape[0], *self.shape[2:]), bool)
        for image, (left, top, right, bottom) in zip(images, rectangles.astype(int), strict=True):
            covered[image, top:bottom, left:right] = True

        def ours() -> Contender:
            boxes = torch.from_numpy(np.column_stack([images, rectangles]).astype(np.float32))
            source = in_layout(x, self.layout)
            call = partial(rw.roi_align, source, boxes, self.size, samples=self.samples, layout=self.layout)
            return Contender(call, partial(to_planar, self.layout))

        feed = {"x": x, "boxes": rectangles, "images": images}
        options = {"output_height": self.size[0], "output_width": self.size[1], "sampling_ratio": self.samples}
        run = session([node("RoiAlign", list(feed), ["y"], **options)], feed, settings.threads)
        return Work(ours, {"onnxruntime": Contender(partial(run, feed))}, [part(x, covered.mean())], tolerance=0.1)


ROWS: list[GridSample | RoiAlign] = [
    GridSample(IMAGES, "NCHW", "smooth", compiled=True),
    GridSample(IMAGES, "NHWC", "smooth"),
    GridSample(IMAGES, "NCHW", "random"),
    GridSample(IMAGES, "NHWC", "random"),
    GridSample(IMAGES, "NCHW", "affine", compiled=True),
    GridSample(IMAGES, "NHWC", "affine"),
    GridSample(IMAGES, "NCHW", "smooth", "nearest", "edge"),
    GridSample(IMAGES, "NCHW", "smooth", "cubic", "symmetric"),
    GridSample(FEATURES, "NCHW", "smooth"),
    GridSample(FEATURES, "NHWC", "smooth", border="edge"),
    GridSample(FEATURES, "NCHW", "random"),
    GridSample(FEATURES, "NHWC", "random"),
    GridSample(FEATURES, "NCHW", "affine", border="symmetric"),
    GridSample(DEEP, "NCHW", "smooth"),
    GridSample(DEEP, "NHWC", "smooth", compiled=True),
    GridSample(DEEP, "NCHW", "random", border="edge"),
    GridSample(DEEP, "NHWC", "random", "cubic"),
    GridSample(DEEP, "NHWC", "affine"),
    GridSample((1, 3, 32, 32), "NCHW", "smooth"),
    RoiAlign(IMAGES, "NCHW", 32, (64, 64), 2),
    RoiAlign(FEATURES, "NCHW", 128, (7, 7), 0),
    RoiAlign(FEATURES, "NHWC", 128, (14, 14), 2),
    RoiAlign(DEEP, "NCHW", 100, (7, 7), 2),
    RoiAlign(DEEP, "NHWC", 100, (7, 7), 0),
]
