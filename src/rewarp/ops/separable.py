"""From a separable problem to the launches that solve it."""

from __future__ import annotations

import functools
from typing import Any

from rewarp import arrays, targets
from rewarp.arrays import Geometry
from rewarp.kernels.prefilter import Prefilter, prefilter
from rewarp.kernels.separable.label import label_jobs
from rewarp.kernels.separable.schedule import Schedule
from rewarp.kernels.separable.survey import settled
from rewarp.model import splines
from rewarp.model.arithmetic import AXIS_NAMES, choose, pass_order
from rewarp.model.filters import Label, Spline
from rewarp.model.separable import Axis, Separable
from rewarp.ops import devices
from rewarp.ops.engine import Recipe
from rewarp.ops.layout import Layout

_MOST_TAPS = 1 << 21
"""In one table. A longer axis is done in parts, whose tables are made on each call and dropped."""


def recipe(problem: Separable, result: Geometry, layout: Layout | None = None) -> Recipe:
    for axis in problem.axes:
        if type(axis.filter) is Spline:
            return Recipe(*_prefiltered(problem, result)[:4], problem, layout)
    return Recipe(*_filtered(problem, result)[:4], problem, layout)


def _filtered(problem: Separable, result: Geometry) -> Recipe:
    if device := devices.planning.device:
        return devices.recipes().separable(problem, result, device)  # type: ignore[no-any-return]
    for place, (axis, count) in enumerate(zip(problem.axes, problem.result.size, strict=True)):
        if count * axis.taps > _MOST_TAPS and count > 4:
            return _in_parts(problem, result, place, max(_MOST_TAPS // axis.taps, 4))
    for axis in problem.axes:
        if type(axis.filter) is Label:
            return _voted(problem, result)
    schedule = Schedule(problem)
    targets.launch(schedule.preparation)
    notes = functools.partial(explain, problem, schedule.stages)
    return Recipe(result, targets.program(schedule.job()), notes, schedule.memory)


def _voted(problem: Separable, result: Geometry) -> Recipe:
    preparation, job = label_jobs(problem)
    targets.launch(preparation)
    taps = " x ".join(str(axis.taps) for axis in problem.axes)
    return Recipe(
        result,
        targets.program(job),
        lambda: f"one pass: a vote over {taps} taps, with float64 weights",
        int(preparation.work),
    )


def prefiltering(*arguments: Any) -> Prefilter:
    """`prefilter` for the device that is being planned for."""
    return (devices.recipes().Prefilter if devices.planning.device else prefilter)(*arguments)


def perform(recipe: Recipe, *operands: Any) -> None:
    if isinstance(recipe.work, targets.Program):
        targets.launcher()(recipe.work.code, *operands)
    elif recipe.work:
        recipe.work(*operands)


def _in_parts(problem: Separable, result: Geometry, place: int, length: int) -> Recipe:
    problem, grid = settled(problem), problem.result

    def part(start: int) -> Recipe:
        size, origin = list(grid.size), list(problem.result_origin[: len(grid.size)])
        size[place] = min(length, size[place] - start)
        origin[place] += start
        return _filtered(problem.part(tuple(origin), grid._replace(size=tuple(size))), result)

    def work(target: Any, source: Any) -> None:
        for start in range(0, grid.size[place], length):
            perform(part(start), arrays.address(target) + start * grid.strides[place], source)

    return Recipe(result, work, lambda: f"in parts of {length} outputs along axis {place}, each:\n{part(0).explain()}")


def padded(axis: Axis, margin: int) -> Axis:
    """The same axis, of a source that has a margin on each side."""
    step, origin, divisor = axis.terms
    return axis._replace(terms=(step, origin + margin * divisor, divisor), source=axis.source + 2 * margin)


def _prefiltered(problem: Separable, result: Geometry) -> Recipe:
    orders = [axis.filter.order if isinstance(axis.filter, Spline) else 0 for axis in problem.axes]
    borders = [axis.border for axis in problem.axes]
    working = splines.float_for(orders, problem.source.element, problem.element)
    first = prefiltering(problem.source, orders, borders, problem.fill, bool(problem.alpha), working)
    axes = tuple(map(padded, problem.axes, first.margins))
    second = _filtered(problem._replace(axes=axes, source=first.grid, alpha=problem.alpha and "premultiplied"), result)

    def work(target: Any, source: Any) -> None:
        perform(second, target, first.run(source))

    return Recipe(result, work, lambda: f"{first.explain()}\n{second.explain()}", second.memory)


def explain(problem: Separable, stages: tuple[str, ...]) -> str:
    arithmetic, lines = choose(problem), []
    for place in pass_order(arithmetic.height_first)[-len(problem.axes) :]:
        axis = problem.axes[place]
        line = f"{axis.source} to {axis.result}, {type(axis.filter).__name__.lower()}, {axis.taps} taps"
        if step := arithmetic.passes.get(place):
            weights = f"{step.weights.type}" + " pairs of limbs" * (step.weights.limbs == 2)
            line += f", {step.source.name} to {step.target.name} with {weights} weights"
        lines.append(f"pass along the {AXIS_NAMES[place]}: {line}")
    return "\n".join([*lines, f"stages: {', '.join(stages)}"])
