"""The sampler's backward kernels as operations.

With `g` for a result's gradient, all are derivatives of the one number `sum(g * samples)`, where each sample may
already be differentiated by its position. So the gradient of each is made of the others.

Their inputs end with the positions, and if the problem `picks_images`, with the links of `gradients.staging`.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from rewarp import targets
from rewarp.arrays import Signature, geometry_of
from rewarp.autograd import positions as places
from rewarp.autograd.operation import Gradients, Operation, Tensor
from rewarp.autograd.tensors import arranged, grid_of, layout_for, strides_for
from rewarp.kernels.gradients import jobs
from rewarp.kernels.sampling.staging import TILE_WIDTH
from rewarp.lang import float32, float64
from rewarp.model.positions import Maps, Matrix
from rewarp.model.sampling import Sampling


class _Launch(NamedTuple):
    program: targets.Program
    allocate: Any


class _Kernels(Operation):
    def __init__(self, problem: Sampling, dtype: Any, orders: tuple[int, ...] | None = None) -> None:
        """`dtype` is the type of sums."""
        self.problem, self.dtype, self.orders = problem, dtype, orders or (0,) * problem.rank

    def _split(self, others: Sequence[Tensor]) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        """The positions, and the links if there are any."""
        count = len(others) - self.problem.picks_images
        return others[:count], others[count:]

    def _launch(self, what: str, gradient: Tensor, x: Tensor, *others: Tensor) -> Tensor:
        positions, links = self._split(others)
        items = len(links[0]) if links else self.problem.result.batch
        if not links and len(x) != items:  # one image serves them all
            links = [torch.stack([torch.zeros(items, dtype=torch.int64), torch.arange(items)], 1)]
        tensors, links = (gradient, x, *positions), [link.contiguous() for link in links]
        signatures = tuple([("torch", tensor.shape, tensor.stride(), tensor.dtype) for tensor in tensors])
        program, allocate = _plan(targets.settings.epoch, *self._key, what, items, bool(links), signatures)
        target, (first, second, *rest) = allocate(), (tensor.data_ptr() for tensor in tensors)
        targets.launcher()(program.code, first, second, target.data_ptr(), links[0].data_ptr() if links else 0, *rest)
        return target

    @property
    def _key(self) -> tuple[Any, ...]:
        return self.problem, self.dtype, self.orders


@functools.lru_cache(256)
def _plan(
    epoch: int,
    problem: Sampling,
    dtype: Any,
    orders: tuple[int, ...],
    what: str,
    items: int,
    has_links: bool,
    signatures: tuple[Signature, ...],
) -> _Launch:
    layout, (gradient, x, *positions) = layout_for(problem.rank), map(geometry_of, signatures)
    problem = places.located(problem._replace(source=layout.grid(x), result=layout.grid(gradient)), positions)
    size, source, is_planar = problem.result.size, problem.source, problem.source.is_planar
    problem = problem.with_long_rows(TILE_WIDTH)
    backward = jobs.Backward(problem, orders, items, has_links, float64 if dtype == torch.float64 else float32)
    if what == "source":
        shape, dtype = x.shape, signatures[1][3]
    elif what == "samples":
        shape, is_planar = (items, source.channels, *size), True
    elif isinstance(problem.positions, Maps):
        shape, is_planar = (items, problem.rank, *size), layout.grid(positions[0]).is_planar
    else:
        shape, dtype, is_planar = (items, jobs.slope_parts(backward)[0], *positions[0].shape[-2:]), torch.float64, True
    allocate = functools.partial(torch.empty_strided, shape, strides_for(shape, is_planar), dtype=dtype, device="cpu")
    target = grid_of(allocate(device="meta"))
    if what == "source":
        return _Launch(targets.program(jobs.scatter_job(backward, target)), allocate)
    if problem.result.size != size:
        target = target.dense(problem.result.size, target.element)
    return _Launch(targets.program(jobs.slopes_job(backward, target, what == "samples")), allocate)


class Evaluate(_Kernels):
    """Each item's samples of the source less its fill, differentiated by the position as often as `orders` says."""

    def run(self, *inputs: Tensor) -> Tensor:
        x, *others = inputs
        unread = x.new_empty(()).expand(1, x.shape[1], *self.problem.result.size)
        return self._launch("samples", unread, x, *others)

    def pull(self, needs: Sequence[bool], gradient: Tensor, *inputs: Tensor) -> Gradients:
        return Backward(*self._key).gradients(needs, gradient, *inputs)


class Backward(_Kernels):
    """From the gradient of the samples, that of the source, of the positions, or both."""

    for_source = for_positions = True

    def gradients(self, needs: Sequence[bool], gradient: Tensor, x: Tensor, *others: Tensor) -> list[Tensor | None]:
        """One for the source and each of the others."""
        self.for_source, self.for_positions = needs[0], any(needs[1:])
        results = list(self(gradient, x, *others)) if any(needs) else []
        results = [None] * (not self.for_source) + results
        return results + [None] * (len(needs) - len(results))

    def run(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        gradient, x, *others = inputs
        is_planar = x.shape[1] == 1 or x.stride(1) > x.stride(-1)
        gradient, positions = arranged(gradient, is_planar), self._split(others)[0]
        results = [self._launch("source", gradient, x, *others)] if self.for_source else []
        if self.for_positions:
            pulled = self._launch("positions", gradient, x, *others)
            if isinstance(self.problem.positions, Matrix):
                pulled = _ordered_sum(pulled, 1)
            if len(pulled) > len(positions[0]):
                pulled = _ordered_sum(pulled, 0).unsqueeze(0)
            results += [pulled] if len(positions) == 1 else [part.clone() for part in pulled.split(1, 1)]
        return tuple(results)

    def pull(self, needs: Sequence[bool], gradient: Any, *inputs: Tensor) -> Gradients:
        weights, x, *others = inputs
        problem, (positions, links) = self.problem, self._split(others)
        if links:  # give each item a gradient of its own
            images, numbers = links[0].unbind(1)
            weights, others = weights[numbers], [*positions, torch.stack([images, torch.arange(len(images))], 1)]
        weights = weights.to(self.dtype)
        totals: list[Tensor | None] = [None] * len(needs)

        def add(*terms: Tensor | None) -> None:
            for place, term in enumerate(terms):
                if term is not None:
                    totals[place] = term if totals[place] is None else totals[place] + term

        if self.for_source:
            key = problem._replace(fill=(0.0,)), self.dtype, self.orders
            add(Evaluate(*key)(gradient[0], *others) if needs[0] else None)
            add(None, *Backward(*key).gradients((False, *needs[2:]), weights, gradient[0], *others))
        if self.for_positions:
            shift = functools.partial(places.displacements, problem, gradient[self.for_source :])
            is_curved = isinstance(problem.positions, Matrix) and problem.positions.perspective and needs[2]
            slopes = []
            for axis, distance in enumerate(shift(*positions).to(self.dtype).split(1, 1)):
                key = problem, self.dtype, tuple(order + (one == axis) for one, order in enumerate(self.orders))
                add(None, *Backward(*key).gradients(needs[1:], weights * distance, x, *others))
                if needs[0] or is_curved:
                    samples = Evaluate(*key)(x, *others)
                    add(samples * distance)
                    slopes.append((samples * weights).sum(1) if is_curved else None)
            if is_curved:  # how far a pixel moves depends on the matrix too
                moved, pull = torch.func.vjp(shift, *positions)
                add(None, None, *pull(torch.stack(slopes, 1).sum_to_size(moved.shape).to(moved.dtype)))
        if links and totals[0] is not None:
            totals[0] = totals[0].new_zeros(inputs[0].shape).index_add(0, numbers, totals[0])
        return totals


def _ordered_sum(tensor: Tensor, axis: int) -> Tensor:
    """The order of PyTorch's sums depends on its number of threads."""
    return torch.from_numpy(np.add.reduce(tensor.numpy(), axis))
