"""Maps and matrices as tensors. Positions in pixels have their coordinates, x first, in the place of channels."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np
import torch

from rewarp import targets
from rewarp.arrays import Geometry
from rewarp.autograd.operation import LinearMap, Tensor
from rewarp.autograd.tensors import along, grid_of, layout_for
from rewarp.kernels.gradients import moments
from rewarp.model.grid import Grid
from rewarp.model.positions import Maps, Matrix
from rewarp.model.sampling import Sampling


def located(problem: Sampling, arrays: Sequence[Geometry]) -> Sampling:
    """The problem with the grids of these maps, or of this batch of dense matrices."""
    if isinstance(problem.positions, Maps):
        return problem._replace(maps=tuple(map(layout_for(problem.rank).grid, arrays)))
    (count, *_), (stride, *_), element = arrays[0][:3]
    zeros = (0,) * problem.rank
    return problem._replace(maps=(Grid(element, count, 1, problem.result.size, stride, 0, zeros, arrays[0].extent[1]),))


def _indices(size: Sequence[int], starts: Sequence[float]) -> Tensor:
    """Each pixel's x, y[, z] and 1."""
    axes = [torch.arange(length, dtype=torch.float64) + start for length, start in zip(size, starts[::-1], strict=True)]
    return torch.stack([*torch.meshgrid(*axes, indexing="ij")[::-1], torch.ones(size, dtype=torch.float64)])


def products(size: tuple[int, ...], starts: tuple[float, ...] = (0.0,) * 3) -> LinearMap:
    """From float64 matrices to their product with each pixel's index. The indices, x first, count from `starts`."""
    starts = starts[: len(size)]

    def multiply(matrices: Tensor) -> Tensor:
        return torch.tensordot(matrices, _indices(size, starts), 1)

    def transpose(gradient: Tensor) -> Tensor:
        program = _summing(targets.settings.epoch, grid_of(gradient), starts)
        parts = np.empty((len(gradient), program.jobs[0].tasks // len(gradient), gradient.shape[1], len(size) + 1))
        targets.launcher()(program.code, parts, gradient.data_ptr())
        return torch.from_numpy(parts.sum(1))

    return LinearMap(multiply, transpose)


@functools.lru_cache(64)
def _summing(epoch: int, grid: Grid, starts: tuple[float, ...]) -> targets.Program:
    return targets.program(moments.grid_job(grid, starts))


def _pixel_counts(problem: Sampling) -> list[int]:
    return [length - 2 * margin for length, margin in zip(problem.full_size, problem.margins, strict=True)][::-1]


def _scales(problem: Sampling, maps: Maps) -> Tensor:
    scales = [maps.scale(length) if maps.normalised else 1.0 for length in _pixel_counts(problem)]
    return along(scales, problem.rank, torch.float64)


def _quotients(problem: Sampling, matrices: Tensor) -> tuple[Tensor, Tensor]:
    """A perspective matrix's positions, and the reciprocals of their denominators. Both are 0 on the horizon."""
    sums = products(problem.result.size)(matrices)
    is_finite = sums[:, -1:] != 0
    reciprocals = is_finite / torch.where(is_finite, sums[:, -1:], 1)
    return sums[:, :-1] * reciprocals, reciprocals


def in_pixels(problem: Sampling, *arrays: Tensor) -> Tensor:
    positions, size = problem.positions, problem.result.size
    if isinstance(positions, Matrix):
        return _quotients(problem, *arrays)[0] if positions.perspective else products(size)(*arrays)
    assert isinstance(positions, Maps)
    scaled = torch.cat(arrays, 1) * _scales(problem, positions)
    if positions.normalised:
        return scaled + along([(length - 1) / 2 for length in _pixel_counts(problem)], problem.rank, torch.float64)
    return scaled + _indices(size, (0,) * problem.rank)[:-1] if positions.relative else scaled


def displacements(problem: Sampling, changes: Sequence[Tensor], *arrays: Tensor) -> Tensor:
    """How far each position moves, to first order, when the arrays change."""
    positions = problem.positions
    if isinstance(positions, Maps):
        return torch.cat(list(changes), 1) * _scales(problem, positions)
    moves = products(problem.result.size)(*changes)
    if moves.shape[1] == problem.rank:
        return moves
    places, reciprocals = _quotients(problem, *arrays)
    return (moves[:, :-1] - places * moves[:, -1:]) * reciprocals


def pull(problem: Sampling, gradient: Tensor, *arrays: Tensor) -> Sequence[Tensor]:
    """The transpose of `displacements`."""
    positions = problem.positions
    if isinstance(positions, Maps):
        return (gradient * _scales(problem, positions)).chunk(len(arrays), 1)  # type: ignore[no-any-return]
    if arrays[0].shape[-2] > problem.rank:
        places, reciprocals = _quotients(problem, *arrays)
        gradient = torch.cat([gradient, -(gradient * places).sum(1, keepdim=True)], 1) * reciprocals
    return [products(problem.result.size).transposed(gradient.double())]
