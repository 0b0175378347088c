"""Grid sampling and affine grids, with their neighbours, as sampling problems."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewarp import targets
from rewarp.arrays import Geometry, element_of
from rewarp.compat import _sampling
from rewarp.graph.neighbours import Ends
from rewarp.graph.operations import Fusion, Operation
from rewarp.kernels.sampling import grids
from rewarp.model.adjustments import Adjustment
from rewarp.model.filters import Filter
from rewarp.model.grid import Grid
from rewarp.model.positions import AFFINE, Maps, Positions
from rewarp.ops import arguments, engine, sampling
from rewarp.ops.engine import Recipe
from rewarp.ops.layout import parse_layout, result_geometry
from rewarp.ops.remap import grid_letters


@dataclass(frozen=True, eq=False)
class AffineGrid(Operation):
    """The inputs are the matrices and, unless `shape` has it, the shape (N, C, [D,] H, W) of what the grid is for."""

    align_corners: bool
    lone: float = 0.0  # with aligned corners, the coordinate along an axis of one pixel
    shape: tuple[int, ...] | None = None

    def run(self, fusion: Fusion, device: str, *arrays: Any) -> Any:
        theta, size = self.read(*arrays)
        return engine.run(_plan_grid, (size, self.align_corners, arrays[0].dtype, device), None, theta)

    def read(self, theta: Any, shape: Any = None) -> tuple[Any, tuple[int, ...]]:
        """The matrices as float64, and the grid's spatial size."""
        shape = self.shape or engine.freeze(shape)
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

    def run(self, fusion: Fusion, device: str, *arrays: Any) -> Any:
        x, grid = arrays
        for step in fusion.beside:
            grid = step.apply(grid)
        return engine.run(_plan_maps, (self, fusion.before, fusion.after, device), None, x, grid)


@dataclass(frozen=True, eq=False)
class AffineSample(Operation):
    """Both of the above, without the grid. The inputs are the batch and then those of `grid`."""

    grid: AffineGrid
    sample: GridSample

    def run(self, fusion: Fusion, device: str, *arrays: Any) -> Any:
        x = arrays[0]
        theta, size = self.grid.read(*arrays[1:])
        if not abs(theta).sum() < 1e30:  # only a stored grid can hold NaN, or overflow as the host's does
            return self.sample.run(fusion, device, x, self.grid.run(Fusion(), device, *arrays[1:]))
        seen = _seen_shape(fusion.before, x.shape)
        if len(seen) != len(size) + 2:
            raise ValueError(f"the input has shape {seen}, but a grid of size {size} needs {len(size) + 2} axes")
        matrices = self.matrices(theta, seen[2:], size)
        return engine.run(_plan_matrices, (self.sample, fusion.before, fusion.after, device, size), None, x, matrices)

    def matrices(self, theta: Any, source: tuple[int, ...], size: tuple[int, ...]) -> Any:
        """From output indices to source pixels."""
        to_grid, scales, centres = _units(source, size, self.grid.align_corners, self.sample.align_corners)
        return theta @ to_grid * scales + centres


@functools.lru_cache(64)
def _seen_shape(before: tuple[Any, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    return Ends.of(Geometry(shape, shape, _sampling.FLOAT32), "float32", before, ()).source.shape


@functools.lru_cache(64)
def _units(source: tuple[int, ...], size: tuple[int, ...], grid_aligns: bool, sample_aligns: bool) -> tuple[Any, ...]:
    counts, lengths = np.array(size[::-1]), np.array(source[::-1])
    steps = 2 / np.maximum(counts - grid_aligns, 1)
    to_grid, centres = np.diag([*steps, 1]), np.zeros((len(size), len(size) + 1))
    to_grid[:-1, -1], centres[:, -1] = -steps * (counts - 1) / 2, (lengths - 1) / 2
    return to_grid, (lengths[:, None] - sample_aligns) / 2, centres


def _plan_grid(options: tuple[Any, ...], theta: Geometry, out: None) -> Recipe:
    size, align_corners, dtype, device = options
    arguments.check_device(device)
    result = result_geometry((theta.shape[0], *size, len(size)), element_of(dtype), theta.kind, out)
    grid = parse_layout(grid_letters(len(size), "last")).grid(result)
    work = None if 0 in result.shape else targets.program(grids.job(grid, align_corners))
    return Recipe(result, work, lambda: "one pass\narithmetic: float64")


def _plan_maps(options: tuple[Any, ...], x: Geometry, grid: Geometry, out: None) -> Recipe:
    operation, rank = options[0], len(x.shape) - 2
    if rank not in (2, 3) or len(grid.shape) != rank + 2 or grid.shape[-1] != rank:
        raise ValueError(
            f"the grid has shape {grid.shape}, but must be (N, h, w, 2) for 4 axes or (N, d, h, w, 3) for 5"
        )
    maps, elements = parse_layout(grid_letters(rank, "last")).grid(grid), (grid.element,) * rank
    if operation.adjustments:
        return _recipe(options, x, Maps(elements, adjustments=operation.adjustments), maps)
    return _recipe(options, x, Maps(elements, normalised=True, align_corners=operation.align_corners), maps)


def _plan_matrices(options: tuple[Any, ...], x: Geometry, matrices: Geometry, out: None) -> Recipe:
    (maps,) = _sampling.one_matrix(matrices, options[4])
    return _recipe(options[:4], x, AFFINE, maps._replace(batch=matrices.shape[0], batch_stride=matrices.strides[0]))


def _recipe(options: Sequence[Any], x: Geometry, positions: Positions, maps: Grid) -> Recipe:
    operation, before, after, device = options
    arguments.check_device(device)
    ends, layout = Ends.of(x, operation.dtype, before, after), parse_layout(grid_letters(len(maps.size), "first"))
    source = layout.grid(ends.source)
    if maps.batch != source.batch:
        raise ValueError(f"the grid has a batch of {maps.batch}, but the input has one of {source.batch}")
    result, target = ends.result(layout.reshaped(ends.source.shape, maps.size), None)
    fill = round(-ends.loaded.offset.item() / ends.loaded.gain.item(), 9) + 0.0  # what the node sees as zero
    problem = _sampling.problem(
        source, layout.grid(target), positions, (maps,), operation.filter, operation.border, fill
    )
    return sampling.recipe(problem._replace(gain=ends.line.gain.item(), offset=ends.line.offset.item()), result)
