"""The problems behind `scipy.ndimage`'s functions, whose arrays can have any number of axes."""

from __future__ import annotations

import itertools
import operator
from typing import Any, NamedTuple

from rewarp import arrays
from rewarp.arrays import Element, Geometry
from rewarp.compat import _sampling
from rewarp.model import formats
from rewarp.model.adjustments import Adjustment, LateFold, Overlap
from rewarp.model.filters import BSpline, Filter, Linear, Nearest, Spline
from rewarp.model.grid import Grid
from rewarp.model.placements import Product, Ratio
from rewarp.model.positions import Maps, Matrix
from rewarp.model.roundings import HalvesAway, Rounding
from rewarp.model.separable import Axis, Separable
from rewarp.ops import arguments, sampling, separable
from rewarp.ops.conventions import Request
from rewarp.ops.engine import Recipe
from rewarp.ops.layout import MAX_LENGTH, result_geometry

MODES = {
    "constant": "reflect",  # and positions outside give `cval`
    "grid-constant": "constant",
    "nearest": "edge",
    "reflect": "symmetric",
    "grid-mirror": "symmetric",
    "mirror": "reflect",
    "wrap": "reflect",  # and positions outside wrap around
    "grid-wrap": "wrap",
}
"""The border that each mode gives to taps."""


class Style(NamedTuple):
    order: int
    mode: str
    cval: Any
    prefilter: bool

    @property
    def real(self) -> Style:
        return self._replace(cval=self.cval.real)

    @property
    def filter(self) -> Filter:
        if self.order < 2:
            return Linear() if self.order else Nearest()
        return Spline(self.order) if self.prefilter else BSpline(self.order)

    @property
    def border(self) -> str:
        # Fewer than three taps around a position inside the image never weigh anything outside.
        return "edge" if self.order < 2 and self.mode in ("constant", "wrap") else MODES[self.mode]

    @property
    def adjustments(self) -> tuple[Adjustment, ...]:
        if self.order == 0 and self.border in ("reflect", "symmetric"):
            return (LateFold(self.border == "reflect"),)
        return (Overlap(),) * (self.mode == "wrap")

    def rounding(self, source: Element, result: Element) -> Rounding | None:
        return HalvesAway() if formats.is_integer(result) and (self.order or source.name != result.name) else None


class _Call:
    """The axes sorted by role. Two of those that stay are the batch and the channels, and others are looped over."""

    def __init__(self, given: Any, x: Geometry, out: Geometry | None, out_rank: int) -> None:
        """`out_rank` is the number of the output's axes that are not the input's unmoved ones."""
        (axes, shape, *_), style, dtype = given
        self.style = Style(*style)
        if not isinstance(self.style.cval, int | float):
            raise TypeError(f"cval must be a real number, not {self.style.cval!r}")
        if len(axes) > 3 or out_rank > 3:
            raise TypeError(f"input has shape {x.shape} and output {shape}, but only NumPy arrays can mix over 3 axes")
        if not all(arguments.is_whole(length) and 0 <= length <= MAX_LENGTH for length in (*shape, *x.shape)):
            raise ValueError(f"input has shape {x.shape} and output {shape}, but a length is from 0 to {MAX_LENGTH}")
        shape = tuple(map(int, shape))
        self.result = result_geometry(shape, arrays.element_of(dtype), "numpy", out)
        if 0 in x.shape and 0 not in shape:
            raise ValueError(f"input has shape {x.shape}, so there are no values to make the shape {shape} from")
        self.rank = max(len(axes), out_rank, 2)
        self.added = self.rank - len(axes)  # axes of length 1, before the source's own
        still = sorted(set(range(len(x.shape))) - set(axes), key=lambda axis: abs(x.strides[axis]))
        self.source = self._grid(x, axes, still)
        self.target = self._grid(self.result, axes if still else tuple(range(len(shape))), still)
        self.loops = [(shape[axis], self.result.strides[axis], x.strides[axis]) for axis in still[2:]]

    def _grid(self, array: Geometry, axes: tuple[int, ...], still: list[int]) -> Grid:
        items = list(zip(array.shape, array.strides, strict=True))
        channel, batch, *_ = [*(items[axis] for axis in still), (1, array.element.size), (1, 0)]
        size, strides = zip(*[(1, 0)] * (self.rank - len(axes)), *(items[axis] for axis in axes), strict=True)
        end = Geometry((batch[0], channel[0], *size), (batch[1], channel[1], *strides), array.element).extent[1]
        return Grid(array.element, batch[0], channel[0], size, batch[1], channel[1], strides, end)

    def sampled(self, positions: Matrix | Maps, maps: tuple[Grid, ...]) -> Recipe:
        style, source, target = self.style, self.source, self.target
        # Along an axis that only makes up the number, a spline must read the one pixel and no margin.
        borders = ("reflect" if style.order > 1 else "edge",) * self.added + (style.border,) * (self.rank - self.added)
        problem = _sampling.problem(source, target, positions, maps, style.filter, borders, style.cval)
        reach, rounding = 0.0 if style.mode == "constant" else None, style.rounding(source.element, target.element)
        return sampling.recipe(problem._replace(reach=reach, rounding=rounding), self.result)

    def repeated(self, recipe: Recipe) -> Recipe:
        """`recipe` for each image of the axes to loop over. Each loop has a length, and a stride for each operand."""
        if not self.loops or not recipe.work:
            return recipe
        lengths, *strides = zip(*self.loops, strict=True)

        def work(*operands: Any) -> None:
            for index in itertools.product(*map(range, lengths)):
                offsets = [sum(map(operator.mul, index, steps)) for steps in strides]
                moved = map(operator.add, map(arrays.address, operands), offsets)
                separable.perform(recipe, *moved, *operands[len(strides) :])

        return recipe._replace(work=work)


def plan_zoom(given: Any, x: Geometry, out: Geometry | None) -> Recipe:
    axes, _, grid_mode = given[0]
    call = _Call(given, x, out, len(axes))
    style, source, target = call.style, call.source, call.target
    if 0 in call.result.shape:
        return Recipe.empty(call.result)

    def axis(place: int, length: int, count: int) -> Axis:
        request = Request(style.filter, length, count, None, None, False, "centers", style.border)
        if place < call.added or (length == count and type(style.filter) is not BSpline):
            return request.identity()
        border = style.border if style.order else None
        if style.order == 1 and not (grid_mode and border in ("constant", "wrap", "reflect")):
            border = "edge"
        if grid_mode:
            return request.axis(Product(), (length / count, 0, 1), length / count, border)
        step = (length - 1) / (count - 1) if count > 1 else 1.0
        terms = (length - 1, (count - 1) / 2, count - 1) if style.order and count > 1 else (step, 0.5, 1)
        return request.axis(Ratio(), terms, step, border)

    rounding = style.rounding(source.element, target.element)
    passes = tuple(map(axis, range(call.rank), source.size, target.size))
    numerics: Any = "floats" if rounding else "exact"
    element = arguments.result_element(x.element, target.element, [style.filter])
    problem = Separable(passes, source, target, element, numerics, fill=(style.cval,), rounding=rounding)
    return call.repeated(separable.recipe(problem, call.result))


def plan_affine(given: Any, x: Geometry, matrix: Geometry, out: Geometry | None) -> Recipe:
    axes, shape = given[0]
    call = _Call(given, x, out, len(shape) - len(x.shape) + len(axes))
    positions = Matrix(False, adjustments=call.style.adjustments)
    return call.repeated(call.sampled(positions, _sampling.one_matrix(matrix, call.target.size)))


def plan_coordinates(given: Any, x: Geometry, coordinates: Geometry, zero: Geometry, out: Geometry | None) -> Recipe:
    call = _Call(given, x, out, len(coordinates.shape) - 1)
    rank, size = len(x.shape), call.target.size
    strides = ((0,) * call.rank + coordinates.strides[1:])[-call.rank :]
    grid = Grid(coordinates.element, 1, 1, size, 0, 0, strides, coordinates.extent[1])
    maps = (grid,) * rank + (Grid(zero.element, 1, 1, size, 0, 0, (0,) * call.rank, 8),) * call.added
    sampler = call.sampled(Maps(tuple(one.element for one in maps), adjustments=call.style.adjustments), maps)

    def work(target: Any, source: Any, first: Any, zeros: Any) -> None:
        rows = [arrays.address(first) + axis * coordinates.strides[0] for axis in reversed(range(rank))]
        separable.perform(sampler, target, source, *rows, *[zeros] * call.added)

    return sampler._replace(work=work)
