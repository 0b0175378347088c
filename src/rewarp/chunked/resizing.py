"""A separable problem in chunks."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from rewarp import arrays
from rewarp.chunked import graphs, windows
from rewarp.chunked.readers import Reader
from rewarp.chunked.tilings import Tiling, budget, first_lengths
from rewarp.chunked.windows import Lengths, Runs, Window
from rewarp.kernels.separable.survey import first_taps, settled
from rewarp.model import formats
from rewarp.model.arithmetic import Arithmetic, choose
from rewarp.model.filters import Label, Spline
from rewarp.model.separable import Axis, Finish, Separable
from rewarp.ops import separable
from rewarp.ops.conventions import NEAREST, Request
from rewarp.ops.layout import Layout, parse_layout

_PASSES = ("depth", "height", "width")
_FEWEST_OUTPUTS = 4  # along each axis of a chunk; with fewer, neighbouring windows are mostly the same pixels


def resize(problem: Separable, layout: Layout, x: Any) -> Any:
    """Pass by pass if the shrink is so strong that a few outputs need more than a task may hold."""
    channels = problem.source.channels if problem.alpha or problem.finish.argmax else min(problem.source.channels, 4)
    window = math.prod(_extent(problem, axis, _FEWEST_OUTPUTS) for axis in problem.axes) * channels * x.itemsize
    if window > budget() and len(order := _separate_passes(problem)) > 1:
        for place in order:
            x = _in_chunks(_one_pass(problem, order, place, layout, x), layout, x)
        return x
    return _in_chunks(problem, layout, x)


def _has(problem: Separable, kind: type) -> bool:
    return any(type(axis.filter) is kind for axis in problem.axes)


def _halo(problem: Separable, axis: Axis) -> int:
    return windows.halo(axis.filter, formats.float_for(problem.source.element, problem.element).bits == 64)


def _extent(problem: Separable, axis: Axis, outputs: int) -> int:
    """About how many source pixels so many outputs need."""
    return min(
        math.ceil((min(outputs, axis.result) - 1) * axis.step) + axis.taps + 2 * _halo(problem, axis), axis.source
    )


def _separate_passes(problem: Separable) -> list[int]:
    """The axes that have a pass, in order and counted from the end, if each can be done alone to the same bits."""
    is_entangled = problem.alpha == "bytes" or (problem.alpha and _has(problem, Spline))
    if is_entangled or _has(problem, Label) or any(axis.border == "constant" for axis in problem.axes):
        return []
    arithmetic = choose(problem)
    return [place for place in ((-3, -2, -1) if arithmetic.height_first else (-3, -1, -2)) if _pass(arithmetic, place)]


def _pass(arithmetic: Arithmetic, place: int) -> Any:
    return getattr(arithmetic, _PASSES[place])


def _one_pass(problem: Separable, order: list[int], place: int, layout: Layout, x: Any) -> Separable:
    """Its result is what the whole problem hands from this pass to the next."""
    is_first, is_last, source = place == order[0], place == order[-1], layout.grid(arrays.inspect(x))
    axes = tuple(
        axis if number == place or (is_first and number not in order) else _identity(length)
        for number, axis, length in zip(range(-len(source.size), 0), problem.axes, source.size, strict=True)
    )
    arithmetic = choose(problem)
    step = _pass(arithmetic, place)
    alone: dict[str, Any] = dict.fromkeys(_PASSES) | {
        _PASSES[place]: step,
        "staged": step.source,
        "summed": step.target,
    }
    # A spline's pass reads coefficients, of a type that its prefilter chooses.
    target, given = step.target, None if _has(problem, Spline) else replace(arithmetic, **alone).fields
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
    starts = list(map(first_taps, problem.axes))
    if not (_has(problem, Spline) or _has(problem, Label)):
        problem = settled(problem)
    splits_channels = not (problem.alpha or problem.finish.argmax or len(problem.fill) > 1)
    shape = layout.reshaped(x.shape, tuple(axis.result for axis in problem.axes))
    held_size, dtype = x.itemsize + 8 * _has(problem, Spline), arrays.numpy_type(problem.result.element)

    def window_shape(lengths: Lengths) -> Lengths:
        pairs = zip(problem.axes, layout.spatial, strict=True)
        return layout.reshaped(lengths, tuple(_extent(problem, axis, lengths[place]) for axis, place in pairs))

    def cost(lengths: Lengths) -> float:
        return max(math.prod(window_shape(lengths)) * held_size, math.prod(lengths) * dtype.itemsize)

    tiling, token = Tiling(shape, layout, splits_channels, window_shape, cost), repr((problem, layout))
    if not problem.finish.argmax:
        result = graphs.pulled("resize", token, x, tiling, functools.partial(_pull, problem, layout, starts), dtype)
        if result is not None:
            return result
    graph = graphs.Graph("resize", token, x, shape, tiling.fitted(first_lengths(x, shape), budget()))
    for number, spans in graph.blocks():
        graph.add(number, *_part(problem, layout, starts, spans))
    return graph.array(dtype, layout.channel if problem.finish.argmax else None)


def _part(
    problem: Separable, layout: Layout, starts: list[Any], spans: tuple[range, ...]
) -> tuple[Callable[[Any], Any], Window]:
    """What computes these spans of the result from the pixels of a window, and that window."""
    runs: list[Runs] = [(span,) for span in spans]
    axes, origins = [], []
    for axis, firsts, place in zip(problem.axes, starts, layout.spatial, strict=True):
        runs[place], part, origin = _axis_part(axis, firsts, spans[place], _halo(problem, axis))
        axes.append(part)
        origins.append(origin)
    source_origin, result_origin = zip(*origins, strict=True)
    problem = problem._replace(axes=tuple(axes), source_origin=source_origin, result_origin=result_origin)
    return functools.partial(_solve, problem, layout, tuple(map(len, spans))), Window(tuple(runs))


def _pull(problem: Separable, layout: Layout, starts: list[Any], spans: tuple[range, ...], read: Reader) -> Any:
    work, window = _part(problem, layout, starts, spans)
    return work(read(window))


def _axis_part(axis: Axis, firsts: Any, outputs: range, halo: int) -> tuple[Runs, Axis, tuple[int, int]]:
    """What some outputs read, the axis as their task sees it, and the origins of its source and its result.

    That axis ends where the window does, so a kernel that widens a tile, or folds it at the end, stays within.
    """
    if axis.is_identity:
        return (outputs,), axis._replace(source=len(outputs), result=len(outputs)), (0, 0)
    low, high = int(firsts[outputs[0]]) - halo, int(firsts[outputs[-1]]) + axis.taps + halo
    runs, border = windows.reached(axis.border, low, high, axis.source, axis.taps + 2 * halo), axis.border
    held = sum(map(len, runs))
    if border == "wrap" and held < axis.source:
        if low < 0:  # the far end follows the near one, so that it is again where the border leads
            runs = windows.reached(border, low, max(high, 1), axis.source, 1)[::-1]
            held = sum(map(len, runs))
        else:  # the pixels past the seam are held in place, and no tap meets a border
            return runs, axis._replace(source=low + held, border="symmetric"), (low, outputs[0])
    return runs, axis._replace(source=runs[0].start + held), (runs[0].start, outputs[0])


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
