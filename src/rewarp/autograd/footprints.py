"""The gradient of an antialiased warp, with each footprint held constant.

A pixel that shrinks is a weighted mean of probes at fixed distances from its position, and a probe is a plain sample of
a level of the pyramid. The result is cut into pieces of `TILE_WIDTH` pixels, and each probe of a piece becomes one item
for the backward kernels.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from rewarp.arrays import Element, element_of, inspect
from rewarp.autograd import positions as places
from rewarp.autograd.derivatives import Derivative
from rewarp.autograd.launching import Device
from rewarp.autograd.operation import Gradients, Operation, Tensor
from rewarp.autograd.resizing import Resize
from rewarp.autograd.tensors import counting, grid_of
from rewarp.kernels.antialiasing import Launches, Level
from rewarp.kernels.gradients import probes
from rewarp.kernels.sampling import TILE_WIDTH
from rewarp.model.borders import PERIODIC
from rewarp.model.positions import SHORT_AXIS, Maps
from rewarp.model.sampling import Sampling
from rewarp.ops import antialiasing

_PROBES_AT_ONCE = 1 << 18  # or as many as the level has pixels, since each batch makes a whole gradient


class _Runs(NamedTuple):
    """The probes of one level. A run is one probe of each pixel of a piece."""

    pieces: Tensor  # those that have runs
    sides: Tensor  # of their footprints, by piece, side, axis and pixel; NaN for a pixel of another level
    owners: Tensor  # each run's place in `pieces`
    weights: Tensor
    offsets: Tensor  # along each side


class _Probes(Operation):
    """From the positions: a mask of the pixels that take no probes, empty if all do, and then each level's `_Runs`."""

    keeps_inputs = False

    def __init__(self, problem: Sampling) -> None:
        self._problem = problem

    def run(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        arrays = [array.detach().cpu() for array in inputs]
        problem = places.located(self._problem, list(map(inspect, arrays)))
        rank, images, (*others, width) = problem.rank, problem.result.batch, problem.result.size
        quality, count = antialiasing.quality_of(problem), images * int(np.prod(others)) * -(-width // TILE_WIDTH)
        job = probes.job(Launches(problem, quality), images, rank, quality)
        runs, sides = probes.listed(job, count, rank, [array.data_ptr() for array in arrays])

        is_plain = np.ones((count, TILE_WIDTH), bool)
        results: list[Any] = []
        for level in range(runs["level"].max(initial=-1) + 1):
            own = runs[runs["level"] == level]
            pieces, firsts, owners = np.unique(own["piece"], return_index=True, return_inverse=True)
            is_other = np.unpackbits(~own["members"][firsts, None].view(np.uint8), 1, bitorder="little").view(bool)
            is_plain[pieces] &= is_other
            own_sides = np.where(is_other[:, None, None], np.float32("nan"), sides[pieces])
            weights = own["weight"] / np.bincount(owners, own["weight"])[owners]
            results += _Runs(pieces, own_sides, owners, weights, own["offsets"][:, :rank].copy())
        is_plain = is_plain.reshape(images, 1, *others, -1)[..., :width]
        is_plain = is_plain if is_plain.any() else is_plain[:0]
        return tuple(torch.from_numpy(one).to(inputs[0].device) for one in (is_plain, *results))


class _Blend(Operation):
    """From a table, and numbers of its rows with a constant weight each: the weighted sums, in one pass."""

    def run(self, *inputs: Tensor) -> Tensor:
        table, rows, weights = inputs
        return torch.nn.functional.embedding_bag(rows, table, mode="sum", per_sample_weights=weights)

    def pull(self, needs: Sequence[bool], gradient: Tensor, *inputs: Tensor) -> Gradients:
        table, rows, weights = inputs
        terms = (gradient.unsqueeze(1) * weights.unsqueeze(2)).flatten(0, 1)
        return terms.new_zeros(table.shape).index_add(0, rows.flatten(), terms), None, None


def _in_pieces(images: Tensor) -> Tensor:
    """With the axes piece, channel and pixel."""
    padding = -images.shape[-1] % TILE_WIDTH
    padded = torch.nn.functional.pad(images, (0, padding)) if padding else images
    return padded.unflatten(-1, (-1, TILE_WIDTH)).movedim(1, -2).flatten(0, -3)


def _joined(pieces: Tensor, shape: Sequence[int]) -> Tensor:
    return pieces.unflatten(0, (shape[0], *shape[2:-1], -1)).movedim(-2, 1).flatten(-2)[..., : shape[-1]]


def _plus(first: Tensor | None, second: Tensor | None) -> Tensor | None:
    """The first is used up, since fresh memory would cost more than the sum."""
    return second if first is None else first if second is None else first.add_(second)


def _probing(level: Level, problem: Sampling, position: Element) -> Sampling:
    rank, zeros = problem.rank, (0,) * problem.rank
    row, maps = problem.result._replace(size=(1, 1, TILE_WIDTH)[-rank:]), Maps((position,) * rank)
    rules = level.filter, level.borders, (0.0,), level.grid.size, zeros, zeros, zeros
    return Sampling(level.grid, row, maps, (), *rules, picks_images=True)


def _pull_level(
    plain: Derivative, level: Level, runs: _Runs, needs: Sequence[bool], pieces: Tensor, x: Tensor, centres: Tensor
) -> Gradients:
    """From the gradient of all pieces: that of the level's pixels, and that of the centres of `runs.pieces`."""
    rank, row = plain.problem.rank, (1, 1, TILE_WIDTH)[-plain.problem.rank :]
    is_far = max(level.grid.size) > SHORT_AXIS or any(border in PERIODIC for border in level.borders)
    position = torch.float64 if is_far else x.dtype
    probing = replace(plain, problem=_probing(level, plain.problem, element_of(position)))
    scales, shifts = centres.new_tensor([level.scales[::-1], level.shifts[::-1]]).unsqueeze(2)
    # A probe is a blend of its pixel's centre and its footprint's sides.
    middles = shifts.addcmul(centres.index_select(0, runs.pieces), scales).to(position)
    table = torch.cat([middles.unsqueeze(1), runs.sides * scales.to(position)], 1).flatten(0, 1).flatten(1)
    rows = runs.owners.unsqueeze(1) * (rank + 1) + counting(rank + 1, x)
    offsets = torch.nn.functional.pad(runs.offsets.to(position), (1, 0), value=1)
    numbers, weights = runs.pieces[runs.owners].unsqueeze(1), runs.weights.to(x.dtype).unsqueeze(1)
    images, gradients = numbers[:, 0] // (len(pieces) // plain.problem.result.batch), pieces.flatten(1)

    for_x, for_middles = None, torch.zeros_like(middles, dtype=x.dtype)
    count = max(_PROBES_AT_ONCE, x[:, 0].numel()) // TILE_WIDTH
    for part in (slice(first, first + count) for first in range(0, len(rows), count)):
        points = _Blend()(table, rows[part], offsets[part]).unflatten(1, (-1, *row))
        shares = _Blend()(gradients, numbers[part], weights[part]).unflatten(1, (-1, *row))
        links = torch.stack([images[part], counting(len(points), x)], 1)
        for_pixels, for_points, _ = probing.pull((*needs, False), shares, x, points, links)
        for_x = _plus(for_x, for_pixels)
        if for_points is not None:
            for_middles = for_middles.index_add(0, runs.owners[part], for_points.flatten(2))
    return for_x, for_middles * scales if needs[1] else None


def pull(
    problem: Sampling, device: Device, needs: Sequence[bool], gradient: Tensor, x: Tensor, *arrays: Tensor
) -> Gradients:
    """The fill must be zero, and the source of the working type."""
    rank, shape, element, moves = problem.rank, gradient.shape, element_of(x.dtype), any(needs[1:])
    plain, gradient = Derivative(problem, element, (0,) * rank, device), gradient.to(x.dtype)
    is_plain, *columns = _Probes(problem)(*(array.detach() for array in arrays))
    if not columns:
        return plain.pull(needs, gradient, x, *arrays)
    for_x, *for_arrays = (
        plain.pull(needs, torch.where(is_plain, gradient, 0), x, *arrays) if len(is_plain) else [None] * len(needs)
    )
    pieces = _in_pieces(gradient)
    centres = _in_pieces(places.in_pixels(problem, *arrays).expand(shape[0], rank, *shape[2:]))
    for_centres, for_levels, halvings = torch.zeros_like(centres), [], []

    level, quality = antialiasing.base_level(problem._replace(source=grid_of(x))), antialiasing.quality_of(problem)
    for number, runs in enumerate(map(_Runs._make, zip(*[iter(columns)] * len(_Runs._fields), strict=True))):
        if number:
            level, halving = antialiasing.halved(level, element, number <= quality.sharp_levels)
            halvings.append(Resize(halving, device))
            x = halvings[-1](x)
        for_level, for_own = _pull_level(plain, level, runs, (needs[0], moves), pieces, x, centres)
        for_levels.append(for_level)
        if moves:
            for_centres = for_centres.index_add(0, runs.pieces, for_own)

    total = for_levels.pop()
    while halvings and needs[0]:
        total = _plus(for_levels.pop(), halvings.pop().pull((True,), total)[0])
    if moves:
        more = places.pull(problem, _joined(for_centres, shape), *arrays)
        for place, (one, array) in enumerate(zip(more, arrays, strict=True)):
            for_arrays[place] = _plus(for_arrays[place], one.sum_to_size(array.shape))
    return _plus(for_x, total), *for_arrays
