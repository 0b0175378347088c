"""What all the sampling functions share: their common options, and the step from a problem to a recipe."""

from __future__ import annotations

from typing import Any, NamedTuple

from rewarp import lang, targets
from rewarp.arrays import Element, Geometry
from rewarp.kernels import sampling as sampler
from rewarp.model import formats, splines
from rewarp.model.borders import BORDERS
from rewarp.model.filters import Filter, Label, Nearest, Spline
from rewarp.model.grid import Grid
from rewarp.model.positions import Boxes, Positions
from rewarp.model.sampling import Sampling
from rewarp.model.sampling_weights import LARGEST_RADIUS
from rewarp.ops import antialiasing, arguments, devices
from rewarp.ops.engine import Recipe
from rewarp.ops.layout import Layout
from rewarp.ops.separable import perform, prefiltering


class Options(NamedTuple):
    """As the caller gave them. The public functions pass a plain tuple in this order, which is quicker to make."""

    method: Any
    border: Any
    fill: Any
    antialias: Any
    alpha: Any
    layout: Any
    dtype: Any
    quant: Any
    out_quant: Any
    device: Any

    @property
    def filter(self) -> Filter:
        return arguments.filter_of(self.method)

    def result_element(self, source: Geometry) -> Element:
        arguments.check_device(self.device)
        return arguments.result_element(source.element, self.dtype, [self.filter])


def check_real(name: str, array: Geometry) -> None:
    if array.element.name not in formats.NUMBERS and array.element.name not in ("int64", "uint64"):
        raise TypeError(f"{name} is {array.element.name}, but must hold real numbers, such as float32")


def check_batch(name: str, count: int, source: Grid) -> None:
    if count not in (1, source.batch):
        raise ValueError(
            f"{name} has a batch of {count}, but x has one of {source.batch}; they must agree, or {name}'s be 1"
        )


def _borders(border: Any, rank: int, has_out: bool) -> tuple[tuple[str, ...], bool]:
    """Each axis' rule for taps, and whether the border is transparent."""
    names = tuple(
        arguments.choice("border", name, (*BORDERS, "transparent"))
        for name in arguments.per_axis("border", border, rank)
    )
    if "transparent" not in names:
        return names, False
    if len(set(names)) > 1:
        raise ValueError(f"border is {border!r}, but 'transparent' must apply to all axes; pass border='transparent'")
    if not has_out:
        raise ValueError("border='transparent' leaves part of `out` untouched, so it needs out=")
    return ("edge",) * rank, True


def state(
    options: Options, source: Grid, result: Grid, positions: Positions, maps: tuple[Grid, ...], has_out: bool
) -> Sampling:
    """Check the common options, and describe the problem."""
    rank, filter = len(source.size), options.filter
    if not 0 < filter.radius <= LARGEST_RADIUS:
        raise ValueError(f"{filter!r} has the radius {filter.radius}, but sampling needs one up to {LARGEST_RADIUS}")
    borders, transparent = _borders(options.border, rank, has_out)
    fill = arguments.fill_of(options.fill, source.channels)
    if any(isinstance(value, complex) for value in fill) and "complex" not in result.element.name:
        raise TypeError(f"fill is {options.fill!r}, but x is {source.element.name}; use a real number")
    alpha = options.alpha is not None and arguments.flag("alpha", options.alpha)
    if alpha and source.channels < 2:
        raise ValueError(f"alpha=True needs colour channels and then an alpha channel, but x has {source.channels}")
    gain, offset = arguments.requantisation(options.quant, options.out_quant, source.element, result.element)
    zeros, mixes = (0,) * rank, not isinstance(filter, Nearest | Label)
    if alpha and mixes:
        arguments.check_opacity(options.quant)
    return Sampling(
        source,
        result,
        positions,
        maps,
        filter,
        borders,
        fill,
        source.size,
        zeros,
        zeros,
        zeros,
        reach=1.0 if isinstance(positions, Boxes) else 0.0 if transparent else None,
        transparent=transparent,
        alpha=alpha and mixes,
        gain=gain,
        offset=offset,
        antialias=arguments.flag("antialias", options.antialias) and mixes,
    )


def recipe(problem: Sampling, result: Geometry, layout: Layout | None = None) -> Recipe:
    return Recipe(*_solved(problem, result)[:4], problem, layout)


def _solved(problem: Sampling, result: Geometry) -> Recipe:
    if 0 in result.shape:
        return Recipe.empty(result)
    if 0 in problem.source.size:
        raise ValueError(f"x has the spatial size {problem.source.size}, so there is nothing to sample; pass pixels")
    if type(problem.filter) is not Spline:
        return _filtered(problem, result)

    orders = (problem.filter.order,) * problem.rank
    working: lang.Type = splines.float_for(orders, problem.source.element, problem.result.element)
    first = prefiltering(problem.source, orders, problem.borders, problem.fill, problem.alpha, working)
    problem = problem._replace(
        source=first.grid,
        full_size=tuple(length + 2 * margin for length, margin in zip(problem.full_size, first.margins, strict=True)),
        margins=first.margins,
        fill=first.fill,
        premultiplied=problem.alpha,
    )
    second = _filtered(problem, result)

    def work(target: Any, source: Any, *positions: Any) -> None:
        perform(second, target, first.run(source), *positions)

    return Recipe(result, work, lambda: f"{first.explain()}\n{second.explain()}", second.memory)


def _filtered(problem: Sampling, result: Geometry) -> Recipe:
    if antialiasing.applies(problem):
        return antialiasing.recipe(problem, result)
    if devices.planning.device:
        return devices.recipes().sampling(problem, result)  # type: ignore[no-any-return]
    job = sampler.job(problem.with_long_rows(sampler.TILE_WIDTH))
    memory = sum(table.nbytes for table in job.keep)
    return Recipe(result, targets.program(job), lambda: sampler.explain(problem), memory)
