"""A separable problem in chunks."""

from __future__ import annotations

import functools
import math
from dataclasses import replace
from typing import Any

import numpy as np

from rewarp import arrays
from rewarp.chunked import graphs, parts
from rewarp.chunked.readers import Reader
from rewarp.chunked.tilings import Tiling, budget, first_lengths
from rewarp.chunked.windows import Lengths
from rewarp.model.arithmetic import AXIS_NAMES, choose
from rewarp.model.filters import Label, Spline
from rewarp.model.separable import Axis, Finish, Separable
from rewarp.ops import separable
from rewarp.ops.conventions import NEAREST, Request
from rewarp.ops.layout import Layout, parse_layout

_FEWEST_OUTPUTS = 4  # along each axis of a chunk; with fewer, neighbouring windows are mostly the same pixels


def resize(problem: Separable, layout: Layout, x: Any) -> Any:
    """Pass by pass if the shrink is so strong that a few outputs need more than a task may hold."""
    channels = problem.source.channels if problem.alpha or problem.finish.argmax else min(problem.source.channels, 4)
    window = math.prod(parts.extent(problem, axis, _FEWEST_OUTPUTS) for axis in problem.axes) * channels * x.itemsize
    if window > budget() and len(order := _separate_passes(problem)) > 1:
        for place in order:
            x = _in_chunks(_one_pass(problem, order, place, layout, x), layout, x)
        return x
    return _in_chunks(problem, layout, x)


def _separate_passes(problem: Separable) -> list[int]:
    """The axes that have a pass, in order and counted from the end, if each can be done alone to the same bits."""
    is_entangled = problem.alpha == "bytes" or (problem.alpha and parts.has(problem, Spline))
    if is_entangled or parts.has(problem, Label) or any(axis.border == "constant" for axis in problem.axes):
        return []
    return list(choose(problem).passes)


def _one_pass(problem: Separable, order: list[int], place: int, layout: Layout, x: Any) -> Separable:
    """Its result is what the whole problem hands from this pass to the next."""
    is_first, is_last, source = place == order[0], place == order[-1], layout.grid(arrays.inspect(x))
    axes = tuple(
        axis if number == place or (is_first and number not in order) else _identity(length)
        for number, axis, length in zip(range(-len(source.size), 0), problem.axes, source.size, strict=True)
    )
    arithmetic = choose(problem)
    step = arithmetic.passes[place]
    alone: dict[str, Any] = dict.fromkeys(AXIS_NAMES) | {
        AXIS_NAMES[place]: step,
        "staged": step.source,
        "summed": step.target,
    }
    # A spline's pass reads coefficients, of a type that its prefilter chooses.
    target, given = step.target, None if parts.has(problem, Spline) else replace(arithmetic, **alone).fields
    problem = problem._replace(axes=axes, source=source, arithmetic=given)
    if is_last:
        return problem._replace(alpha=problem.alpha and "premultiplied")
    return problem._replace(
        result=problem.result._replace(element=target),
        element=target,
        alpha="premultiplying" if problem.alpha and is_first else None,
        requantisation=(1.0, 0.0),
        finish=Finish(),
    )


def _identity(length: int) -> Axis:
    return Request(NEAREST, length, length, None, None, False, "centers", None).identity()


def _in_chunks(problem: Separable, layout: Layout, x: Any) -> Any:
    problem, starts = parts.surveyed(problem)
    splits_channels = not (problem.alpha or problem.finish.argmax or len(problem.fill) > 1)
    shape = layout.reshaped(x.shape, tuple(axis.result for axis in problem.axes))
    held_size, dtype = x.itemsize + 8 * parts.has(problem, Spline), arrays.numpy_type(problem.result.element)

    def window_shape(lengths: Lengths) -> Lengths:
        pairs = zip(problem.axes, layout.spatial, strict=True)
        return layout.reshaped(lengths, tuple(parts.extent(problem, axis, lengths[place]) for axis, place in pairs))

    def cost(lengths: Lengths) -> float:
        return max(math.prod(window_shape(lengths)) * held_size, math.prod(lengths) * dtype.itemsize)

    tiling, token = Tiling(shape, layout, splits_channels, window_shape, cost), repr((problem, layout))
    if not problem.finish.argmax:
        result = graphs.pulled("resize", token, x, tiling, functools.partial(_pull, problem, layout, starts), dtype)
        if result is not None:
            return result
    graph = graphs.Graph("resize", token, x, shape, tiling.fitted(first_lengths(x, shape), budget()))
    for number, spans in graph.blocks():
        part, window = parts.part(problem, layout, starts, spans)
        graph.add(number, functools.partial(_solve, part, layout, tuple(map(len, spans))), window)
    return graph.array(dtype, layout.channel if problem.finish.argmax else None)


def _pull(problem: Separable, layout: Layout, starts: list[Any], spans: tuple[range, ...], read: Reader) -> Any:
    part, window = parts.part(problem, layout, starts, spans)
    return _solve(part, layout, tuple(map(len, spans)), read(window))


def _solve(problem: Separable, layout: Layout, shape: Lengths, pixels: Any) -> Any:
    source = layout.grid(arrays.inspect(pixels))
    if problem.finish.argmax:
        shape = tuple(length for axis, length in enumerate(shape) if axis != layout.channel)
        layout = parse_layout(layout.letters.replace("C", ""))
    result = np.empty(shape, arrays.numpy_type(problem.result.element))
    geometry = arrays.inspect(result)
    problem = problem._replace(source=source, result=layout.grid(geometry))
    separable.perform(separable.recipe(problem, geometry), result, pixels)
    return result
