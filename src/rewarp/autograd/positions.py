"""Maps and matrices as tensors. Positions in pixels have their coordinates, x first, in the place of channels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import torch

from rewarp.arrays import Geometry
from rewarp.autograd.launching import Device, kernels, launch, recipe
from rewarp.autograd.operation import LinearMap, Tensor
from rewarp.autograd.tensors import along, counting, dense, layout_for, ordered_sum
from rewarp.lang import float64
from rewarp.model.arithmetic import FLOATS
from rewarp.model.grid import Grid
from rewarp.model.positions import Maps, Matrix
from rewarp.model.sampling import Sampling
from rewarp.ops.engine import Recipe


def located(problem: Sampling, arrays: Sequence[Geometry]) -> Sampling:
    """The problem with the grids of these maps, or of this batch of dense matrices."""
    if isinstance(problem.positions, Maps):
        return problem._replace(maps=tuple(map(layout_for(problem.rank).grid, arrays)))
    (count, *_), (stride, *_), element = arrays[0][:3]
    zeros = (0,) * problem.rank
    return problem._replace(maps=(Grid(element, count, 1, problem.result.size, stride, 0, zeros, arrays[0].extent[1]),))


def _indices(size: Sequence[int], starts: Sequence[float], tensor: Tensor) -> list[Tensor]:
    """Each pixel's x, y[, z], shaped to broadcast."""
    axes = enumerate(zip(size[::-1], starts, strict=False))
    return [(counting(length, tensor).double() + start).view(-1, *(1,) * axis) for axis, (length, start) in axes]


def products(size: tuple[int, ...], starts: tuple[float, ...] = (0.0,) * 3, device: Device = None) -> LinearMap:
    """From float64 matrices to their product with each pixel's index. The indices, x first, count from `starts`."""

    def multiply(matrices: Tensor) -> Tensor:
        *columns, total = matrices.view(*matrices.shape, *(1,) * len(size)).unbind(2)
        for column, index in reversed(list(zip(columns, _indices(size, starts, matrices), strict=True))):
            total = total + column * index
        return total

    def transpose(gradient: Tensor) -> Tensor:
        return ordered_sum(launch(_Moments(starts), device, gradient), 1)

    return LinearMap(multiply, transpose)


@dataclass(frozen=True)
class _Moments:
    starts: tuple[float, ...]

    def plan(self, gradient: Geometry) -> Recipe:
        grid = layout_for(len(gradient.shape) - 2).grid(gradient)
        parts, work = kernels().grid_moments(grid, self.starts)
        return recipe(dense((grid.batch, parts, grid.channels, len(grid.size) + 1), FLOATS[float64], True), work)


def _pixel_counts(problem: Sampling) -> list[int]:
    return [length - 2 * margin for length, margin in zip(problem.full_size, problem.margins, strict=True)][::-1]


def _scaled(problem: Sampling, maps: Maps, tensor: Tensor) -> Tensor:
    return tensor * along([maps.scale(length) if maps.normalised else 1.0 for length in _pixel_counts(problem)], tensor)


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
    scaled = _scaled(problem, positions, torch.cat(arrays, 1))
    if positions.normalised:
        return scaled + along([(length - 1) / 2 for length in _pixel_counts(problem)], scaled)
    if positions.relative:
        return scaled + torch.stack(torch.broadcast_tensors(*_indices(size, (0,) * problem.rank, scaled)))
    return scaled


def displacements(problem: Sampling, changes: Sequence[Tensor], *arrays: Tensor) -> Tensor:
    """How far each position moves, to first order, when the arrays change."""
    positions = problem.positions
    if isinstance(positions, Maps):
        return _scaled(problem, positions, torch.cat(list(changes), 1))
    moves = products(problem.result.size)(*changes)
    if moves.shape[1] == problem.rank:
        return moves
    places, reciprocals = _quotients(problem, *arrays)
    return (moves[:, :-1] - places * moves[:, -1:]) * reciprocals


def pull(problem: Sampling, gradient: Tensor, *arrays: Tensor) -> Sequence[Tensor]:
    """The transpose of `displacements`."""
    positions = problem.positions
    if isinstance(positions, Maps):
        return _scaled(problem, positions, gradient).chunk(len(arrays), 1)  # type: ignore[no-any-return]
    if arrays[0].shape[-2] > problem.rank:
        places, reciprocals = _quotients(problem, *arrays)
        gradient = torch.cat([gradient, -(gradient * places).sum(1, keepdim=True)], 1) * reciprocals
    return [products(problem.result.size).transposed(gradient.double())]
