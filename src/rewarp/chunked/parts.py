"""A part of a separable problem, as a problem of its own that has the whole one's bits."""

from __future__ import annotations

import math
from typing import Any

from rewarp.chunked import windows
from rewarp.chunked.windows import Runs, Window
from rewarp.kernels.separable.survey import first_taps, settled
from rewarp.model import formats
from rewarp.model.filters import Label, Spline
from rewarp.model.separable import Axis, Separable
from rewarp.ops.layout import Layout


def has(problem: Separable, kind: type) -> bool:
    return any(type(axis.filter) is kind for axis in problem.axes)


def halo(problem: Separable, axis: Axis) -> int:
    return windows.halo(axis.filter, formats.float_for(problem.source.element, problem.element).bits == 64)


def extent(problem: Separable, axis: Axis, outputs: int) -> int:
    """About how many source pixels so many outputs need."""
    return min(
        math.ceil((min(outputs, axis.result) - 1) * axis.step) + axis.taps + 2 * halo(problem, axis), axis.source
    )


def surveyed(problem: Separable) -> tuple[Separable, list[Any]]:
    """The problem with the arithmetic of the whole fixed in it, and each axis' first taps."""
    starts = list(map(first_taps, problem.axes))
    return problem if has(problem, Spline) or has(problem, Label) else settled(problem), starts


def part(problem: Separable, layout: Layout, starts: list[Any], spans: tuple[range, ...]) -> tuple[Separable, Window]:
    """The problem of these spans of the result, but for its grids, and the window that it reads."""
    runs: list[Runs] = [(span,) for span in spans]
    axes, origins = [], []
    for axis, firsts, place in zip(problem.axes, starts, layout.spatial, strict=True):
        runs[place], within, origin = _axis_part(axis, firsts, spans[place], halo(problem, axis))
        axes.append(within)
        origins.append(origin)
    source_origin, result_origin = zip(*origins, strict=True)
    problem = problem._replace(axes=tuple(axes), source_origin=source_origin, result_origin=result_origin)
    return problem, Window(tuple(runs))


def _axis_part(axis: Axis, firsts: Any, outputs: range, rim: int) -> tuple[Runs, Axis, tuple[int, int]]:
    """What some outputs read, the axis as their task sees it, and the origins of its source and its result.

    That axis ends where the window does, so a kernel that widens a tile, or folds it at the end, stays within.
    """
    if axis.is_identity:
        return (outputs,), axis._replace(source=len(outputs), result=len(outputs)), (0, 0)
    low, high = int(firsts[outputs[0]]) - rim, int(firsts[outputs[-1]]) + axis.taps + rim
    runs, border = windows.reached(axis.border, low, high, axis.source, axis.taps + 2 * rim), axis.border
    held = sum(map(len, runs))
    if border == "wrap" and held < axis.source:
        if low < 0:  # the far end follows the near one, so that it is again where the border leads
            runs = windows.reached(border, low, max(high, 1), axis.source, 1)[::-1]
            held = sum(map(len, runs))
        else:  # the pixels past the seam are held in place, and no tap meets a border
            return runs, axis._replace(source=low + held, border="symmetric"), (low, outputs[0])
    return runs, axis._replace(source=runs[0].start + held), (runs[0].start, outputs[0])
