"""The gradient of a resize is a resize, by the transposed tables."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Self

from rewarp.arrays import Element, Geometry
from rewarp.autograd.operation import Gradients, LinearMap, Tensor
from rewarp.autograd.resampling import Resampling
from rewarp.autograd.splines import margins, prefiltering
from rewarp.autograd.tensors import arranged, dtype_of, layout_for, unpadded
from rewarp.kernels.separable.transposition import transposed
from rewarp.model import splines
from rewarp.model.filters import Spline
from rewarp.model.separable import Separable
from rewarp.ops import separable
from rewarp.ops.engine import Recipe


class Resize(Resampling):
    problem: Separable

    def __init__(self, problem: Separable) -> None:
        super().__init__(problem)
        self.keeps_inputs = bool(problem.alpha)

    def plan(self, x: Geometry, *positions: Geometry) -> Recipe:
        problem, layout = self.problem, layout_for(len(self.problem.axes))
        result = layout.result(x, tuple(axis.result for axis in problem.axes), problem.element, None)
        return separable.recipe(problem._replace(source=layout.grid(x), result=layout.grid(result)), result)

    def without_alpha(self, fill: tuple[float, ...], element: Element) -> Self:
        source, result = (grid._replace(element=element) for grid in (self.problem.source, self.problem.result))
        return type(self)(self.problem._replace(source=source, result=result, element=element, alpha=None, fill=fill))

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
        summed = element if is_final else Element(repr(working), working.size)
        resize = Resize(Separable(tuple(table.axis for table in tables), problem.result, problem.source, summed))
        prefilter = prefiltering(orders, borders, working).transposed

        def transpose(gradient: Tensor) -> Tensor:
            gradient = resize.run(gradient if 1 in gradient.stride() else arranged(gradient, problem.source.is_planar))
            for axis, (table, border) in enumerate(zip(tables, borders, strict=True), 2):
                gradient = unpadded(gradient, axis, *table.overhangs, border)
            return (prefilter.run(gradient) if any(orders) else gradient).to(dtype_of(element))

        return LinearMap(transpose, Resize(problem._replace(fill=(0.0,))).run)
