"""The sampler's backward kernels as operations.

With `g` for a result's gradient, all are derivatives of the one number `sum(g * samples)`, where each sample may
already be differentiated by its position. So the gradient of each is made of the others.

Their inputs end with the positions, and if the problem `picks_images`, with the links of `gradients.staging`.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import torch

from rewarp.arrays import Element, Geometry
from rewarp.autograd import positions as places
from rewarp.autograd.launching import Device, kernels, launch, recipe
from rewarp.autograd.operation import Gradients, Operation, Tensor
from rewarp.autograd.tensors import arranged, counting, dense, dtype_of, layout_for, ordered_sum, strides_for
from rewarp.kernels.gradients import Backward
from rewarp.kernels.sampling import TILE_WIDTH
from rewarp.lang import float64
from rewarp.model import formats
from rewarp.model.arithmetic import FLOATS
from rewarp.model.positions import Maps, Matrix
from rewarp.model.sampling import Sampling
from rewarp.ops import devices
from rewarp.ops.engine import Recipe

_Target = Literal["source", "exact source", "positions", "samples"]


@dataclass(frozen=True)
class Derivative:
    """A problem's samples of the source less its fill, differentiated by the position as often as `orders` says."""

    problem: Sampling
    working: Element  # of sums
    orders: tuple[int, ...]
    device: Device

    def samples(self, x: Tensor, *others: Tensor) -> Tensor:
        return _Evaluate(self)(x, *others)

    def pull(self, needs: Sequence[bool], gradient: Tensor, x: Tensor, *others: Tensor) -> list[Tensor | None]:
        """From the gradient of the samples, one for the source and each of the others."""
        moves = any(needs[1:])
        results = [] if needs[0] else [None]
        results += _Pull(self, needs[0], moves)(gradient, x, *others) if needs[0] or moves else ()
        return results + [None] * (len(needs) - len(results))

    def split(self, others: Sequence[Any]) -> tuple[Sequence[Any], Sequence[Any]]:
        """The positions, and the links if there are any."""
        count = len(others) - self.problem.picks_images
        return others[:count], others[count:]

    def launch(self, target: _Target, gradient: Tensor, x: Tensor, *others: Tensor, out: Tensor = None) -> Tensor:
        if not self.problem.picks_images and x.shape[0] != self.problem.result.batch:  # one image serves them all
            items = counting(self.problem.result.batch, x)
            linked = replace(self, problem=self.problem._replace(picks_images=True))
            return linked.launch(target, gradient, x, *others, torch.stack([items * 0, items], 1), out=out)
        largest = [gradient.abs().nan_to_num(0, 0).amax().double().view(1)] if target == "exact source" else []
        return launch(self._requests[target], self.device, gradient, x, *others, *largest, out=out)

    @functools.cached_property
    def _requests(self) -> dict[_Target, _Request]:
        return _requests_of(self)


@functools.lru_cache(256)
def _requests_of(derivative: Derivative) -> dict[_Target, _Request]:
    """A problem takes long to hash, so equal ones share keys that are told apart by identity."""
    return {target: _Request(derivative, target) for target in get_args(_Target)}


@dataclass(frozen=True, eq=False)
class _Request:
    derivative: Derivative
    target: _Target

    def plan(self, gradient: Geometry, x: Geometry, *others: Geometry) -> Recipe:
        problem, working, is_exact = self.derivative.problem, self.derivative.working, self.target == "exact source"
        layout, (positions, links) = layout_for(problem.rank), self.derivative.split(others[: len(others) - is_exact])
        problem = places.located(problem._replace(source=layout.grid(x), result=layout.grid(gradient)), positions)
        source, size, items = problem.source, problem.result.size, (links[0] if links else x).shape[0]
        problem = problem.with_long_rows(TILE_WIDTH)
        backward = Backward(problem, self.derivative.orders, items, bool(links), formats.float_for(working))
        if is_exact:
            result = dense((2 * source.batch, *x.shape[1:]), FLOATS[float64], source.is_planar)
            return recipe(result, kernels().scatter_work(backward, layout.grid(result), is_exact))
        if self.target == "source":
            result = dense(x.shape, working if devices.planning.device else x.element, source.is_planar)
            return recipe(result, kernels().scatter_work(backward, layout.grid(result)))
        if self.target == "samples":
            result = dense((items, source.channels, *size), working, True)
        elif isinstance(problem.positions, Maps):
            result = dense((items, problem.rank, *size), working, layout.grid(positions[0]).is_planar)
        else:
            shape = items, kernels().matrix_parts(backward), *positions[0].shape[-2:]
            result = dense(shape, FLOATS[float64], True)
            return recipe(result, kernels().slopes_work(backward, layout_for(2).grid(result), False))
        target = layout.grid(result).dense(problem.result.size, working)
        return recipe(result, kernels().slopes_work(backward, target, self.target == "samples"))


class _Evaluate(Operation):
    def __init__(self, derivative: Derivative) -> None:
        self._derivative = derivative

    def run(self, *inputs: Tensor) -> Tensor:
        x, *others = inputs
        unread = x.new_empty(()).expand(1, x.shape[1], *self._derivative.problem.result.size)
        return self._derivative.launch("samples", unread, x, *others)

    def pull(self, needs: Sequence[bool], gradient: Tensor, *inputs: Tensor) -> Gradients:
        return self._derivative.pull(needs, gradient, *inputs)


class _Pull(Operation):
    """From the gradient of the samples, that of the source, of the positions, or both."""

    def __init__(self, derivative: Derivative, for_source: bool, for_positions: bool) -> None:
        self._derivative, self._for_source, self._for_positions = derivative, for_source, for_positions

    def run(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        derivative, (gradient, x, *others) = self._derivative, inputs
        is_planar = x.stride(1) > x.stride(-1) or x.shape[1] == 1
        gradient, positions = arranged(gradient, is_planar), derivative.split(others)[0]
        results = [self._scattered(is_planar, gradient, x, *others)] if self._for_source else []
        if self._for_positions:
            pulled = derivative.launch("positions", gradient, x, *others)
            if isinstance(derivative.problem.positions, Matrix):
                pulled = ordered_sum(pulled, 1)
            if pulled.shape[0] > positions[0].shape[0]:
                pulled = ordered_sum(pulled, 0, keeps=True)
            results += [pulled] if len(positions) == 1 else [part.clone() for part in pulled.split(1, 1)]
        return tuple(results)

    def _scattered(self, is_planar: bool, gradient: Tensor, x: Tensor, *others: Tensor) -> Tensor:
        derivative = self._derivative
        if x.is_cpu and not derivative.device:
            return derivative.launch("source", gradient, x, *others)
        # A GPU's threads add in any order. Sums repeat only if they are exact, which takes two float64 for each.
        is_exact = torch.are_deterministic_algorithms_enabled()
        shape, dtype = (
            ((2 * len(x), *x.shape[1:]), torch.float64) if is_exact else (x.shape, dtype_of(derivative.working))
        )
        sums = x.new_empty_strided(shape, strides_for(shape, is_planar), dtype=dtype).zero_()
        derivative.launch("exact source" if is_exact else "source", gradient, x, *others, out=sums)
        return (torch.add(*sums.chunk(2)) if is_exact else sums).to(x.dtype)

    def pull(self, needs: Sequence[bool], gradient: Any, *inputs: Tensor) -> Gradients:
        derivative, (weights, x, *others) = self._derivative, inputs
        problem, dtype, (positions, links) = derivative.problem, dtype_of(derivative.working), derivative.split(others)
        if links:  # give each item a gradient of its own
            images, numbers = links[0].unbind(1)
            weights, others = weights[numbers], [*positions, torch.stack([images, counting(len(images), x)], 1)]
        weights = weights.to(dtype)
        totals: list[Tensor | None] = [None] * len(needs)

        def add(*terms: Tensor | None) -> None:
            for place, term in enumerate(terms):
                if term is not None:
                    totals[place] = term if totals[place] is None else totals[place] + term

        if self._for_source:
            unfilled = replace(derivative, problem=problem._replace(fill=(0.0,)))
            add(unfilled.samples(gradient[0], *others) if needs[0] else None)
            add(None, *unfilled.pull((False, *needs[2:]), weights, gradient[0], *others))
        if self._for_positions:
            shift = functools.partial(places.displacements, problem, gradient[self._for_source :])
            is_curved = isinstance(problem.positions, Matrix) and problem.positions.perspective and needs[2]
            slopes = []
            for axis, distance in enumerate(shift(*positions).to(dtype).split(1, 1)):
                orders = tuple(order + (one == axis) for one, order in enumerate(derivative.orders))
                further = replace(derivative, orders=orders)
                add(None, *further.pull(needs[1:], weights * distance, x, *others))
                if needs[0] or is_curved:
                    samples = further.samples(x, *others)
                    add(samples * distance)
                    slopes.append((samples * weights).sum(1) if is_curved else None)
            if is_curved:  # how far a pixel moves depends on the matrix too
                moved, pull = torch.func.vjp(shift, *positions)
                add(None, None, *pull(torch.stack(slopes, 1).sum_to_size(moved.shape).to(moved.dtype)))
        if links and totals[0] is not None:
            totals[0] = totals[0].new_zeros(inputs[0].shape).index_add(0, numbers, totals[0])
        return totals
