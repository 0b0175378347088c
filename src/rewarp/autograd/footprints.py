"""The gradient of an antialiased warp, with each footprint held constant.

A pixel that shrinks is a weighted mean of probes at fixed distances from its position, and a probe is a plain sample of
a level of the pyramid. The result is cut into pieces of `TILE_WIDTH` pixels, and each probe of a piece becomes one item
for the backward kernels.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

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
from rewarp.kernels.antialiasing import Launches, Level
from rewarp.kernels.gradients import probes
from rewarp.kernels.sampling import TILE_WIDTH
from rewarp.model.positions import Maps
from rewarp.model.sampling import Sampling
from rewarp.ops import antialiasing

_PROBES_AT_ONCE = 1 << 18  # or as many as the level has pixels, since each batch makes a whole gradient


class _Probes(Operation):
    """From the positions: which pixels of each piece take probes, and their footprints' sides.

    Then for each level, the piece, the members, the weight and the offsets of its runs, as in `probes.RUN`.
    """

    keeps_inputs = False

    def __init__(self, problem: Sampling) -> None:
        self._problem = problem

    def run(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        arrays = [array.detach().cpu() for array in inputs]
        problem = places.located(self._problem, list(map(inspect, arrays)))
        rank, images, (*others, width) = problem.rank, problem.result.batch, problem.result.size
        quality, pieces = antialiasing.quality_of(problem), images * int(np.prod(others)) * -(-width // TILE_WIDTH)
        job = probes.job(Launches(problem, quality), images, rank, quality)
        count, sides = np.zeros(1, np.int64), np.zeros((pieces, rank, rank, TILE_WIDTH), np.float32)
        for _ in range(2):  # the first launch only counts
            runs = np.zeros(count[0], probes.RUN)
            targets.launch(job, count, runs, sides, *(array.data_ptr() for array in arrays))

        probed = np.zeros(pieces, np.int64)
        np.bitwise_or.at(probed, runs["piece"], runs["members"])
        results: list[Any] = [probed, sides]
        for level in range(runs["level"].max(initial=0) + 1):
            own = runs[runs["level"] == level]
            weights = own["weight"] / np.bincount(own["piece"], own["weight"])[own["piece"]]
            results += own["piece"], own["members"], weights, own["offsets"][:, :rank]
        return tuple(torch.from_numpy(one.copy()).to(inputs[0].device) for one in results)


def _in_pieces(images: Tensor) -> Tensor:
    """With the axes piece, channel and pixel."""
    padded = torch.nn.functional.pad(images, (0, -images.shape[-1] % TILE_WIDTH))
    return padded.unflatten(-1, (-1, TILE_WIDTH)).movedim(1, -2).flatten(0, -3)


def _joined(pieces: Tensor, shape: Sequence[int]) -> Tensor:
    return pieces.unflatten(0, (shape[0], *shape[2:-1], -1)).movedim(-2, 1).flatten(-2)[..., : shape[-1]]


def _bits(masks: Tensor) -> Tensor:
    return (masks[:, None, None] & 1 << counting(TILE_WIDTH, masks)) != 0


def _probing(level: Level, problem: Sampling) -> Sampling:
    rank, zeros = problem.rank, (0,) * problem.rank
    row, maps = problem.result._replace(size=(1, 1, TILE_WIDTH)[-rank:]), Maps((element_of(torch.float64),) * rank)
    rules = level.filter, level.borders, (0.0,), level.grid.size, zeros, zeros, zeros
    return Sampling(level.grid, row, maps, (), *rules, picks_images=True)


def pull(
    problem: Sampling, device: Device, needs: Sequence[bool], gradient: Tensor, x: Tensor, *arrays: Tensor
) -> Gradients:
    """The fill must be zero, and the source of the working type."""
    rank, shape, element, moves = problem.rank, gradient.shape, element_of(x.dtype), any(needs[1:])
    derivative: Any = functools.partial(Derivative, working=element, orders=(0,) * rank, device=device)
    probed, sides, *runs = _Probes(problem)(*(array.detach() for array in arrays))
    pieces = _in_pieces(gradient.to(x.dtype))
    for_x, *for_arrays = derivative(problem).pull(
        needs, _joined(torch.where(_bits(probed), 0, pieces), shape), x, *arrays
    )
    centres = _in_pieces(places.in_pixels(problem, *arrays).expand(shape[0], rank, *shape[2:]))
    for_centres, for_levels, halvings = torch.zeros_like(centres), [], []

    level, quality = antialiasing.base_level(problem._replace(source=grid_of(x))), antialiasing.quality_of(problem)
    for number in range(len(runs) // 4):
        if number:
            level, halving = antialiasing.halved(level, element, number <= quality.sharp_levels)
            halvings.append(Resize(halving, device))
            x = halvings[-1](x)
        for_levels.append(torch.zeros_like(x))
        probing, own = derivative(_probing(level, problem)), runs[4 * number : 4 * number + 4]
        scales, shifts = centres.new_tensor([level.scales[::-1], level.shifts[::-1]]).unsqueeze(2)
        count = max(_PROBES_AT_ONCE, x[:, 0].numel()) // TILE_WIDTH
        for first in range(0, len(own[0]), count):
            piece, members, weights, offsets = (column[first : first + count] for column in own)
            distances = (sides.index_select(0, piece) * offsets[:, :, None, None]).sum(1)
            points = centres.index_select(0, piece) + torch.where(_bits(members), distances, torch.nan)
            shares = pieces.index_select(0, piece) * weights.to(x.dtype)[:, None, None]
            shares, points = (one.unflatten(2, (1, 1, -1)[-rank:]) for one in (shares, shifts.addcmul(points, scales)))
            links = torch.stack([piece // (len(pieces) // shape[0]), counting(len(piece), piece)], 1)
            for_level, for_points, _ = probing.pull((needs[0], moves, False), shares, x, points, links)
            if needs[0]:
                for_levels[-1] = for_levels[-1] + for_level
            if moves:
                for_centres = for_centres.index_add(0, piece, for_points.flatten(2) * scales)

    if needs[0]:
        total = for_levels.pop()
        while halvings:
            total = for_levels.pop() + halvings.pop().pull((True,), total)[0]
        for_x = for_x + total
    if moves:
        more = places.pull(problem, _joined(for_centres, shape), *arrays)
        for_arrays = [one + other.sum_to_size(one.shape) for one, other in zip(for_arrays, more, strict=True)]
    return for_x, *for_arrays
