"""The gradient of an antialiased warp, with each footprint held constant.

A pixel that shrinks is a weighted mean of probes at fixed distances from its position, and a probe is a plain sample of
a level of the pyramid. Each run of probes becomes one item for the backward kernels.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch

from rewarp import targets
from rewarp.arrays import element_of, inspect
from rewarp.autograd import positions as places
from rewarp.autograd.derivatives import Derivative
from rewarp.autograd.launching import Device
from rewarp.autograd.operation import Gradients, Operation, Tensor
from rewarp.autograd.resizing import Resize
from rewarp.autograd.tensors import counting, grid_of
from rewarp.kernels.antialiasing import Launches
from rewarp.kernels.gradients import probes
from rewarp.kernels.sampling.staging import TILE_WIDTH
from rewarp.model.positions import Maps
from rewarp.model.sampling import Sampling
from rewarp.ops import antialiasing


class _Probes(Operation):
    """From the positions: each run's level, and for each of its probes the pixel, the weight and the displacement.

    Pixels are counted through the batch. A pixel's weights sum to 1, and a probe that it does not take has none.
    """

    keeps_inputs = False

    def __init__(self, problem: Sampling) -> None:
        self._problem = problem

    def run(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        device, inputs = inputs[0].device, tuple(array.detach().cpu() for array in inputs)
        problem = places.located(self._problem, list(map(inspect, inputs)))
        rank, images, pixels = problem.rank, problem.result.batch, math.prod(problem.result.size)
        quality = antialiasing.quality_of(problem)
        job = probes.job(Launches(problem, quality), images, rank, quality)
        count, sides = np.zeros(1, np.int64), np.zeros((images * pixels, rank, rank), np.float32)
        for _ in range(2):  # the first launch only counts
            runs = np.zeros(count[0], probes.RUN)
            targets.launch(job, count, runs, sides, *(array.data_ptr() for array in inputs))

        columns = np.arange(TILE_WIDTH)
        are_members = (runs["members"][:, None] >> columns.astype(np.uint64) & np.uint64(1)).astype(bool)
        first = runs["image"] * pixels + runs["pixel"]
        owners = first[:, None] + np.where(are_members, columns, are_members.argmax(1)[:, None])
        weights = are_members * runs["weight"][:, None].astype(np.float64)
        weights /= np.bincount(owners.ravel(), weights.ravel())[owners]
        displacements = np.einsum("rcsa,rs->rca", sides[owners], runs["offsets"][:, :rank])
        return tuple(torch.from_numpy(one).to(device) for one in (runs["level"].copy(), owners, weights, displacements))


class _Runs(Operation):
    """From each run's level, the numbers of the runs of each level."""

    keeps_inputs = False

    def run(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        levels = inputs[0]
        return tuple(torch.where(levels == level)[0] for level in range(int(levels.max()) + 1 if len(levels) else 1))


def pull(
    problem: Sampling, device: Device, needs: Sequence[bool], gradient: Tensor, x: Tensor, *arrays: Tensor
) -> Gradients:
    """The fill must be zero, and the source of the working type."""
    rank, size, dtype, moves = problem.rank, problem.result.size, x.dtype, any(needs[1:])
    levels, owners, weights, displacements = _Probes(problem)(*(array.detach() for array in arrays))
    flat = gradient.to(dtype).movedim(1, -1).flatten(0, -2)

    def as_images(pixels: Tensor) -> Tensor:
        return pixels.unflatten(0, (len(gradient), *size)).movedim(-1, 1)

    unprobed = as_images(flat.index_fill(0, owners.flatten(), 0))
    derivative = functools.partial(Derivative, working=element_of(dtype), orders=(0,) * rank, device=device)
    for_x, *for_arrays = derivative(problem).pull(needs, unprobed, x, *arrays)
    centres = places.in_pixels(problem, *arrays).expand(len(gradient), rank, *size).movedim(1, -1).flatten(0, -2)
    for_centres, for_levels, halvings = torch.zeros_like(centres), [], []
    level, quality = antialiasing.base_level(problem._replace(source=grid_of(x))), antialiasing.quality_of(problem)
    for number, runs in enumerate(_Runs()(levels)):
        if number:
            level, halving = antialiasing.halved(level, element_of(dtype), number <= quality.sharp_levels)
            halvings.append(Resize(halving, device))
            x = halvings[-1](x)
        if not len(runs):
            for_levels.append(torch.zeros_like(x))
            continue
        own, (scales, shifts) = owners[runs], centres.new_tensor([level.scales[::-1], level.shifts[::-1]])
        row = (1,) * (rank - 1) + (TILE_WIDTH,)
        shares, points = (
            values.movedim(-1, 1).unflatten(-1, row)
            for values in (
                flat[own] * weights[runs].to(dtype).unsqueeze(2),
                (centres[own] + displacements[runs]) * scales + shifts,
            )
        )
        links = torch.stack([own[:, 0] // math.prod(size), counting(len(runs), runs)], 1)
        zeros, maps = (0,) * rank, Maps((element_of(points.dtype),) * rank)
        rules = level.filter, level.borders, (0.0,), level.grid.size, zeros, zeros, zeros
        probing = Sampling(level.grid, problem.result._replace(size=row), maps, (), *rules, picks_images=True)
        for_level, for_points, _ = derivative(probing).pull((needs[0], moves, False), shares, x, points, links)
        for_levels.append(for_level)
        if moves:
            for_centres = for_centres.index_add(0, own.flatten(), for_points.movedim(1, -1).flatten(0, -2) * scales)

    if needs[0]:
        total = for_levels.pop()
        while halvings:
            total = for_levels.pop() + halvings.pop().pull((True,), total)[0]
        for_x = for_x + total
    if moves:
        more = places.pull(problem, as_images(for_centres), *arrays)
        for_arrays = [one + other.sum_to_size(one.shape) for one, other in zip(for_arrays, more, strict=True)]
    return for_x, *for_arrays
