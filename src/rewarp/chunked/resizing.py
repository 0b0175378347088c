"""A separable problem in chunks."""

from __future__ import annotations

import functools
import math
from dataclasses import fields, replace
from typing import Any

import numpy as np

from rewarp import arrays
from rewarp.chunked import graphs, windows
from rewarp.chunked.graphs import Lengths
from rewarp.chunked.windows import Runs, Window
from rewarp.kernels.separable.survey import survey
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
    if window > graphs.budget() and len(order := _separate_passes(problem)) > 1:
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


def _fields(arithmetic: Arithmetic) -> tuple[Any, ...]:
    return tuple(getattr(arithmetic, field.name) for field in fields(arithmetic))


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
    target, given = step.target, None if _has(problem, Spline) else _fields(replace(arithmetic, **alone))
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


def _surveyed(problem: Separable) -> tuple[Separable, list[Any]]:
    """The problem with the arithmetic of the whole fixed in it, and each axis' first taps.

    Left to itself, a chunk would give its weights as many bits as its own largest one allows.
    """
    if _has(problem, Spline) or _has(problem, Label):
        return problem, [survey(axis, None)[0] for axis in problem.axes]
    arithmetic, starts = choose(problem), []
    for place, axis in enumerate(problem.axes, -len(problem.axes)):
        step = _pass(arithmetic, place)
        firsts, weights = survey(axis, step and step.weights)
        arithmetic = replace(arithmetic, **{_PASSES[place]: step and step._replace(weights=weights)})
        starts.append(firsts)
    return problem._replace(arithmetic=_fields(arithmetic)), starts


def _in_chunks(problem: Separable, layout: Layout, x: Any) -> Any:
    problem, starts = _surveyed(problem)
    channel, has_channel_fills = layout.channel, len(problem.fill) > 1
    splits_channels = not (problem.alpha or problem.finish.argmax or has_channel_fills)
    shape = layout.reshaped(x.shape, tuple(axis.result for axis in problem.axes))
    lengths = graphs.first_lengths(x, shape)
    if channel is not None and not splits_channels:
        lengths[channel] = shape[channel]
    held_size = x.itemsize + 8 * _has(problem, Spline)

    def cost(lengths: Lengths) -> float:
        held = [
            _extent(problem, axis, lengths[place]) for axis, place in zip(problem.axes, layout.spatial, strict=True)
        ]
        window = math.prod(layout.reshaped(lengths, tuple(held))) * held_size
        return max(window, math.prod(lengths) * problem.result.element.size)

    fitted = graphs.fitted(lengths, layout, splits_channels, cost)
    graph = graphs.Graph("resize", repr((problem, layout)), x, shape, fitted)
    for number, spans in graph.blocks():
        runs: list[Runs] = [(span,) for span in spans]
        axes, origins = [], []
        for axis, firsts, place in zip(problem.axes, starts, layout.spatial, strict=True):
            runs[place], part, origin = _axis_part(axis, firsts, spans[place], _halo(problem, axis))
            axes.append(part)
            origins.append(origin)
        source_origin, result_origin = zip(*origins, strict=True)
        part_problem = problem._replace(axes=tuple(axes), source_origin=source_origin, result_origin=result_origin)
        graph.add(number, functools.partial(_solve, part_problem, layout, tuple(map(len, spans))), Window(tuple(runs)))
    return graph.array(arrays.numpy_type(problem.result.element), channel if problem.finish.argmax else None)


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
