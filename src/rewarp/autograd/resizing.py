"""The gradient of a resize is a resize, by the transposed tables."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Self

from rewarp.arrays import Element, Geometry
from rewarp.autograd.launching import Device
from rewarp.autograd.operation import Gradients, LinearMap, Tensor
from rewarp.autograd.resampling import Resampling
from rewarp.autograd.splines import margins, prefiltering
from rewarp.autograd.tensors import arranged, dense, dtype_of, layout_for, unpadded
from rewarp.kernels.separable.transposition import transposed
from rewarp.model import splines
from rewarp.model.arithmetic import FLOATS
from rewarp.model.filters import Spline
from rewarp.model.separable import Separable
from rewarp.ops import separable
from rewarp.ops.engine import Recipe


class Resize(Resampling):
    problem: Separable

    def __init__(self, problem: Separable, device: Device) -> None:
        super().__init__(problem, device)
        self.keeps_inputs = bool(problem.alpha)

    def plan(self, x: Geometry, *positions: Geometry) -> Recipe:
        problem, layout = self.problem, layout_for(len(self.problem.axes))
        result = dense((*x.shape[:2], *problem.result.size), problem.element, problem.result.is_planar)
        return separable.recipe(problem._replace(source=layout.grid(x), result=layout.grid(result)), result)

    def without_alpha(self, fill: tuple[float, ...], element: Element) -> Self:
        source, result = (grid._replace(element=element) for grid in (self.problem.source, self.problem.result))
        plain = self.problem._replace(source=source, result=result, element=element, alpha=None, fill=fill)
        return type(self)(plain, self.device)

    def pull_channels(self, needs: Sequence[bool], gradient: Tensor, *inputs: Tensor) -> Gradients:
        return [self._transpose(gradient)]

    @functools.cached_property
    def _transpose(self) -> LinearMap:
        problem, element = self.problem, self.problem.source.element
        orders = tuple(axis.filter.order if type(axis.filter) is Spline else 0 for axis in problem.axes)
        borders = tuple(axis.border for axis in problem.axes)
        working = splines.float_for(orders, element, problem.element)
        tables = list(map(transposed, map(separable.padded, problem.axes, margins(orders, borders, working))))
        # Whatever is still to be summed stays in the working type.
        is_final = not any(orders) and not any(sum(table.overhangs) for table in tables)
        summed = element if is_final else FLOATS[working]
        axes = tuple(table.axis for table in tables)
        target = problem.source.dense(tuple(axis.result for axis in axes), summed)
        resize = Resize(Separable(axes, problem.result, target, summed), self.device)
        prefilter = prefiltering(orders, borders, working, self.device).transposed

        def transpose(gradient: Tensor) -> Tensor:
            gradient = resize.run(gradient if 1 in gradient.stride() else arranged(gradient, problem.source.is_planar))
            for axis, (table, border) in enumerate(zip(tables, borders, strict=True), 2):
                gradient = unpadded(gradient, axis, *table.overhangs, border)
            return (prefilter.run(gradient) if any(orders) else gradient).to(dtype_of(element))

        return LinearMap(transpose, Resize(problem._replace(fill=(0.0,)), self.device).run)
