"""The gradient of sampling: what lies between a problem and the backward kernels."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import torch

from rewarp.arrays import Element, Geometry
from rewarp.autograd import footprints, regions
from rewarp.autograd.derivatives import Derivative
from rewarp.autograd.operation import Gradients, Tensor
from rewarp.autograd.positions import located
from rewarp.autograd.resampling import Resampling
from rewarp.autograd.splines import margins, prefiltering
from rewarp.autograd.tensors import along, dtype_of, layout_for
from rewarp.model import splines
from rewarp.model.arithmetic import FLOATS
from rewarp.model.filters import BSpline, Spline
from rewarp.model.positions import AFFINE, Boxes
from rewarp.model.sampling import Sampling
from rewarp.ops import antialiasing, sampling
from rewarp.ops.engine import Recipe


class Sample(Resampling):
    problem: Sampling

    def run(self, *inputs: Tensor) -> Tensor:
        if self.problem.picks_images:
            inputs = (*inputs[:-1], inputs[-1][:, 0].contiguous())
        return super().run(*inputs)

    def plan(self, x: Geometry, *positions: Geometry) -> Recipe:
        problem, layout, picks = self.problem, layout_for(self.problem.rank), self.problem.picks_images
        shape = (positions[-1].shape[0] if picks else problem.result.batch, *x.shape[1:])
        result = layout.result(x._replace(shape=shape), problem.result.size, problem.result.element, None)
        problem = problem._replace(source=layout.grid(x), result=layout.grid(result), transparent=False)
        return sampling.recipe(located(problem, positions[: len(positions) - picks]), result)

    def without_alpha(self, fill: tuple[float, ...], element: Element) -> Self:
        problem = self.problem
        source, result = (grid._replace(element=element) for grid in (problem.source, problem.result))
        plain = problem._replace(source=source, result=result, alpha=False, fill=fill, gain=1.0, offset=0.0)
        return type(self)(plain, self.device)

    def pull(self, needs: Sequence[bool], gradient: Tensor, *inputs: Tensor) -> Gradients:
        problem = self.problem
        if problem.gain != 1:
            gradient = gradient * problem.gain
        if isinstance(problem.positions, Boxes):
            result = problem.result._replace(element=self.working)
            warps = problem._replace(positions=AFFINE, picks_images=True, result=result, gain=1.0, offset=0.0)
            gradient = gradient.to(dtype_of(self.working))
            return regions.pull(problem.positions, Sample(warps, self.device), needs, gradient, *inputs)
        return super().pull(needs, gradient, *inputs)

    def pull_channels(self, needs: Sequence[bool], gradient: Tensor, *inputs: Tensor) -> Gradients:
        problem, dtype = self.problem, dtype_of(self.working)
        if type(problem.filter) is not Spline and not antialiasing.applies(problem):
            return self._derivative.pull(needs, gradient, *inputs)

        # The weights sum to 1, so taking the fill away changes no derivative, and makes the rest linear.
        x, *positions = inputs
        x = x.to(dtype) - along(problem.fill, x, dtype) if any(problem.fill) else x.to(dtype)
        problem = problem._replace(fill=(0.0,))
        if type(problem.filter) is not Spline:
            return footprints.pull(problem, self.device, needs, gradient, x, *positions)
        orders = (problem.filter.order,) * problem.rank
        working = splines.float_for(orders, self.working)
        prefilter = prefiltering(orders, problem.borders, working, self.device)
        coefficients = prefilter(x)
        source = problem.source._replace(size=tuple(coefficients.shape[2:]), element=FLOATS[working])
        padded = problem._replace(
            source=source,
            filter=BSpline(problem.filter.order),
            full_size=source.size,
            margins=margins(orders, problem.borders, working),
        )
        pulled, *others = Sample(padded, self.device).pull_channels(needs, gradient, coefficients, *positions)
        return [None if pulled is None else prefilter.transposed(pulled), *others]

    @functools.cached_property
    def _derivative(self) -> Derivative:
        return Derivative(self.problem, self.working, (0,) * self.problem.rank, self.device)

    def blanks(self, *positions: Tensor) -> Tensor:
        """Where a transparent border leaves the result alone."""
        plain = self.problem._replace(fill=(0.0,))
        ones = torch.ones((), device=positions[0].device).expand(plain.source.batch, 1, *plain.source.size)
        return replace(self._derivative, problem=plain).samples(ones, *(array.detach() for array in positions)) == 0
