"""A resize of any axes of a tensor, with its neighbours, as a separable problem."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from rewarp.arrays import Geometry, element_of
from rewarp.graph.neighbours import Ends
from rewarp.graph.nodes import Shape
from rewarp.graph.operations import Fusion, Operation
from rewarp.model import formats
from rewarp.model.roundings import Rounding
from rewarp.model.separable import Axis, Finish, Separable
from rewarp.ops import arguments, engine, separable
from rewarp.ops.conventions import NEAREST, Request
from rewarp.ops.engine import Recipe
from rewarp.ops.layout import Layout

_LONGEST_KEPT = 1 << 19  # the tables of a longer axis may be made again for each call


def unchanged(length: int) -> Axis:
    return Request(NEAREST, length, length, None, None, False, "centers", None).identity()


def cost(source: Shape, result: Shape, taps: int) -> float:
    """About how many nanoseconds rewarp takes for each element of the result, with this many taps along an axis."""
    last = max((axis for axis, pair in enumerate(zip(source, result, strict=True)) if len(set(pair)) > 1), default=0)
    shrinkage, row = math.prod(source) / math.prod(result), math.prod(result[last:])
    tables = 10 * (max(result) > _LONGEST_KEPT)
    return 0.08 + 0.02 * taps + 0.04 * taps * min(shrinkage, 16) + 3 * min(1.5 + shrinkage / 3, 3) / row + tables


@dataclass(frozen=True, eq=False)
class Resize(Operation):
    """The inputs are the tensor, and then small values that say what to do with it, such as sizes."""

    dtype: str
    axes: Callable[..., Sequence[Axis]]
    """Given the tensor's shape and those values, as tuples and numbers: what happens along each axis."""
    rounding: Rounding | None = None  # of an integer result

    def run(self, fusion: Fusion, device: str, *arrays: Any, out: Any = None) -> Any:
        x, settings = arrays[0], engine.freeze(arrays[1:])
        try:
            return engine.run(_plan, (self, fusion.before, fusion.after, device, settings), out, x)
        except _NotOneProblem:
            pass
        for step in fusion.before:
            x = step.apply(x)
        x = self._axis_by_axis(x, self.axes(x.shape, *settings), device)
        for step in fusion.after:
            x = step.apply(x)
        if out is None:
            return np.ascontiguousarray(x)
        out[...] = x
        return out

    def _axis_by_axis(self, x: Any, axes: Sequence[Axis], device: str) -> Any:
        changed = [place for place, axis in enumerate(axes) if not axis.is_identity] or [0]
        is_picked = all(axis.filter == NEAREST for axis in axes)
        for place in changed:
            outer, inner = x.shape[:place], x.shape[place + 1 :]
            dtype = self.dtype if is_picked or place == changed[-1] else "float64"
            rows = x.reshape(int(np.prod(outer)), x.shape[place], int(np.prod(inner)))
            x = engine.run(_plan_axis, (axes[place], dtype, self.rounding, device), None, rows)
            x = x.reshape(*outer, axes[place].result, *inner)
        return x


class _NotOneProblem(Exception):
    """The engine has three spatial axes, a batch and channels, and these shapes need more."""


def _plan(options: tuple[Any, ...], x: Geometry, out: Geometry | None) -> Recipe:
    operation, before, after, device, settings = options
    ends = Ends.of(x, operation.dtype, before, after)
    return _recipe(ends, operation.axes(ends.source.shape, *settings), operation.dtype, operation.rounding, device, out)


def _plan_axis(options: tuple[Any, ...], x: Geometry, out: Geometry | None) -> Recipe:
    axis, dtype, rounding, device = options
    axes = [unchanged(x.shape[0]), Axis(*axis), unchanged(x.shape[2])]
    return _recipe(Ends.of(x, dtype, (), ()), axes, dtype, rounding, device, out)


def _recipe(
    ends: Ends, axes: Sequence[Axis], dtype: str, rounding: Rounding | None, device: str, out: Geometry | None
) -> Recipe:
    arguments.check_device(device)
    source, (gain, offset) = ends.source, np.broadcast_arrays(*ends.line)
    if any(count not in (1, length) for count, length in zip(gain.shape, source.shape, strict=True)):
        raise _NotOneProblem
    result, target = ends.result([axis.result for axis in axes], out)
    if 0 in result.shape:
        return Recipe.empty(result)
    if 0 in source.shape:
        raise ValueError(f"the input has shape {source.shape}, so there is nothing to make {result.shape} from")

    # Two more axes of length 1 let a tensor of any rank have the two spatial ones that a problem needs.
    axes = [unchanged(1), unchanged(1), *axes]
    source, target = (
        array._replace(shape=(1, 1, *array.shape), strides=(0, 0, *array.strides)) for array in (source, target)
    )
    layout = _layout(source, axes, {place + 2 for place in ends.channels})
    element, requantisation, finish = element_of(dtype), (1.0, 0.0), Finish(argmax=ends.argmax is not None)
    if gain.size == 1 and dtype == "float32":
        requantisation, element = (gain.item(), offset.item()), element if finish.argmax else ends.element
    elif not finish.argmax and (ends.element != element or (gain != 1).any() or offset.any()):
        channels = layout.grid(source).channels
        scales = zip(*(np.broadcast_to(term.ravel(), channels).tolist() for term in (gain, offset)), strict=True)
        finish = Finish(tuple(scales))
    rounding = rounding if formats.is_integer(element_of(dtype)) else None
    problem = Separable(
        tuple(axes[place] for place in layout.spatial),
        layout.grid(source),
        layout.grid(target),
        element,
        "floats" if rounding else "exact",
        requantisation=requantisation,
        finish=finish,
        rounding=rounding,
    )
    return separable.recipe(problem, result)


def _layout(source: Geometry, axes: Sequence[Axis], channels: set[int]) -> Layout:
    """Give each axis a role. Those that stay as they are can have any."""
    spatial = [place for place, axis in enumerate(axes) if not axis.is_identity]
    if len(channels) > 1 or channels.intersection(spatial):
        raise _NotOneProblem
    spare = sorted(set(range(len(axes))) - {*spatial, *channels}, key=lambda place: (source.shape[place], place))
    while len(spatial) < 2 or sum(source.shape[place] > 1 for place in spare) + len(channels) > 2:
        spatial.append(spare.pop())
    if len(spatial) > 3:
        raise _NotOneProblem
    others = sorted((place for place in spare if source.shape[place] > 1), key=lambda place: abs(source.strides[place]))
    channel, batch, *_ = [*channels, *others, None, None]
    return Layout("", batch, channel, tuple(sorted(spatial)))
