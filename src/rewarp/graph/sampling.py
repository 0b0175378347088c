"""Grid sampling and affine grids, with their neighbours, as sampling problems."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewarp.arrays import Geometry, element_of
from rewarp.compat import _sampling
from rewarp.graph.neighbours import Ends
from rewarp.graph.nodes import Node, Shape
from rewarp.graph.operations import Fusion, Operation
from rewarp.model.adjustments import Adjustment
from rewarp.model.filters import Filter
from rewarp.model.grid import Grid
from rewarp.model.positions import AFFINE, Maps, Positions
from rewarp.ops import arguments, engine, sampling, warp
from rewarp.ops.engine import Recipe
from rewarp.ops.layout import parse_layout, result_geometry
from rewarp.ops.remap import grid_letters


@dataclass(frozen=True, eq=False)
class AffineGrid(Operation):
    """The inputs are the matrices and, unless there is a `size`, the shape (N, C, [D,] H, W) that the grid is for."""

    align_corners: bool
    lone: float = 0.0  # with aligned corners, the coordinate along an axis of one pixel
    size: tuple[int, ...] | None = None
    steps: tuple[Node, ...] = ()  # the earlier nodes that it stands for too

    def run(self, fusion: Fusion, device: str, *arrays: Any, out: Any = None) -> Any:
        theta, size = self.read(*arrays)
        return engine.run(_plan_grid, (size, self.align_corners, arrays[0].dtype, device), out, theta)

    def read(self, theta: Any, shape: Any = None) -> tuple[Any, tuple[int, ...]]:
        """The matrices as float64, and the grid's spatial size."""
        shape = (len(theta), 1, *self.size) if self.size else engine.freeze(shape)
        size = arguments.size_of(shape[2:], "size after N and C")
        if theta.shape != (shape[0], len(size), len(size) + 1):
            raise ValueError(
                f"theta has shape {theta.shape}, but size {shape} needs {shape[0], len(size), len(size) + 1}"
            )
        theta = np.array(theta, np.float64, order="C")
        if self.align_corners and 1 in size:
            theta[..., -1] += theta[..., :-1] @ np.where(np.equal(size[::-1], 1), self.lone, 0)
        return theta, size


@dataclass(frozen=True, eq=False)
class GridSample(Operation):
    """The inputs are a batch (N, C, [D,] H, W), and a normalised grid whose last axis holds the coordinates."""

    dtype: str
    filter: Filter
    border: str
    align_corners: bool
    adjustments: tuple[Adjustment, ...] = ()  # if any, they take the grid to pixels

    def run(self, fusion: Fusion, device: str, *arrays: Any, out: Any = None) -> Any:
        x, grid = arrays
        for step in fusion.beside:
            grid = step.apply(grid)
        return engine.run(_plan_maps, (self, fusion.before, fusion.after, device), out, x, grid)


@dataclass(frozen=True, eq=False)
class AffineSample(Operation):
    """Both of the above, without the grid. The inputs are the batch and then those of `grid`."""

    grid: AffineGrid
    sample: GridSample

    @staticmethod
    def of(source: str | None, grid: AffineGrid, sample: GridSample) -> AffineSample:
        def saving(x: Shape, result: Shape) -> float:
            return sample.saves(x, result) + grid.saves(x, result) * (len(result) - 2) / result[1]

        return AffineSample((source, *grid.inputs), saving, grid, sample)

    def run(self, fusion: Fusion, device: str, *arrays: Any, out: Any = None) -> Any:
        x = arrays[0]
        theta, size = self.grid.read(*arrays[1:])
        if not abs(theta).sum() < 1e30:  # only a stored grid can hold NaN, or overflow as the host's does
            return self.sample.run(fusion, device, x, self.grid.run(Fusion(), device, *arrays[1:]), out=out)
        seen = _seen_shape(fusion.before, x.shape)
        if len(seen) != len(size) + 2:
            raise ValueError(f"the input has shape {seen}, but a grid of size {size} needs {len(size) + 2} axes")
        matrices = self.matrices(theta, seen[2:], size)
        return engine.run(_plan_matrices, (self.sample, fusion.before, fusion.after, device, size), out, x, matrices)

    def matrices(self, theta: Any, source: tuple[int, ...], size: tuple[int, ...]) -> Any:
        """From output indices to source pixels."""
        to_grid, scales, centres = _units(source, size, self.grid.align_corners, self.sample.align_corners)
        return theta @ to_grid * scales + centres


@functools.lru_cache(64)
def _seen_shape(before: tuple[Any, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    return Ends.of(Geometry(shape, shape, _sampling.FLOAT32), "float32", before, ()).source.shape


@functools.lru_cache(64)
def _units(source: tuple[int, ...], size: tuple[int, ...], grid_aligns: bool, sample_aligns: bool) -> tuple[Any, ...]:
    return units(np.eye(len(size) + 1), np.array(size[::-1]), np.array(source[::-1]), grid_aligns, sample_aligns)


def units(identity: Any, counts: Any, lengths: Any, grid_aligns: bool, sample_aligns: bool) -> tuple[Any, Any, Any]:
    """`theta @ first * second + third` takes output indices to source pixels.

    `counts` and `lengths` are the output's and the source's sides, x first. All three may be PyTorch's tensors.
    """
    linear, last, counts, lengths = identity[:-1], identity[-1], counts[:, None], lengths[:, None]
    rows = 2 / (counts - int(grid_aligns)).clip(1, None) * (linear - (counts - 1) / 2 * last)
    return linear.T @ rows + last[:, None] * last, (lengths - int(sample_aligns)) / 2, (lengths - 1) / 2 * last


def _plan_grid(options: tuple[Any, ...], theta: Geometry, out: Geometry | None) -> Recipe:
    size, align_corners, dtype, device = options
    arguments.check_device(device)
    result = result_geometry((theta.shape[0], *size, len(size)), element_of(dtype), theta.kind, out)
    grid = parse_layout(grid_letters(len(size), "last")).grid(result)
    work = None if 0 in result.shape else warp.grid_work(grid, align_corners)
    return Recipe(result, work, lambda: "one pass\narithmetic: float64")


def _plan_maps(options: tuple[Any, ...], x: Geometry, grid: Geometry, out: Geometry | None) -> Recipe:
    operation, rank = options[0], len(x.shape) - 2
    if rank not in (2, 3) or len(grid.shape) != rank + 2 or grid.shape[-1] != rank:
        raise ValueError(
            f"the grid has shape {grid.shape}, but must be (N, h, w, 2) for 4 axes or (N, d, h, w, 3) for 5"
        )
    maps, elements = parse_layout(grid_letters(rank, "last")).grid(grid), (grid.element,) * rank
    if operation.adjustments:
        return _recipe(options, x, Maps(elements, adjustments=operation.adjustments), maps, out)
    return _recipe(options, x, Maps(elements, normalised=True, align_corners=operation.align_corners), maps, out)


def _plan_matrices(options: tuple[Any, ...], x: Geometry, matrices: Geometry, out: Geometry | None) -> Recipe:
    (maps,) = _sampling.one_matrix(matrices, options[4])
    maps = maps._replace(batch=matrices.shape[0], batch_stride=matrices.strides[0])
    return _recipe(options[:4], x, AFFINE, maps, out)


def _recipe(options: Sequence[Any], x: Geometry, positions: Positions, maps: Grid, out: Geometry | None) -> Recipe:
    operation, before, after, device = options
    arguments.check_device(device)
    ends, layout = Ends.of(x, operation.dtype, before, after), parse_layout(grid_letters(len(maps.size), "first"))
    source = layout.grid(ends.source)
    if maps.batch != source.batch:
        raise ValueError(f"the grid has a batch of {maps.batch}, but the input has one of {source.batch}")
    result, target = ends.result(layout.reshaped(ends.source.shape, maps.size), out)
    # What the node sees as zero. Without its last digits, a zero point is a whole number again.
    fill = float(f"{-ends.loaded.offset.item() / ends.loaded.gain.item():.12g}") + 0.0
    problem = _sampling.problem(
        source, layout.grid(target), positions, (maps,), operation.filter, operation.border, fill
    )
    return sampling.recipe(problem._replace(gain=ends.line.gain.item(), offset=ends.line.offset.item()), result)
