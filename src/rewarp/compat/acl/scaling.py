"""The reference `scale`."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from rewarp import arrays, lang
from rewarp.arrays import Element, Geometry
from rewarp.compat import _resizing
from rewarp.compat.acl.tensors import TYPES, BorderMode, InterpolationPolicy, SamplingPolicy, constant_of, tensor_layout
from rewarp.model.filters import Box
from rewarp.model.grid import Grid
from rewarp.model.placements import Enclosing, Single
from rewarp.model.roundings import HalvesAway, Truncate
from rewarp.model.separable import Axis
from rewarp.ops import arguments, separable
from rewarp.ops.arguments import Array
from rewarp.ops.conventions import LINEAR, NEAREST, single
from rewarp.ops.engine import Recipe, run
from rewarp.ops.layout import MAX_LENGTH


def scale(
    src: Array,
    scale_x: float,
    scale_y: float,
    policy: str,
    border_mode: str = "UNDEFINED",
    constant_border_value: float = 0,
    sampling_policy: str = "CENTER",
    ceil_policy_scale: bool = False,
    align_corners: bool = False,
    *,
    layout: str = "NCHW",
    quant_scale: float | None = None,
    quant_offset: int = 0,
    out: Array = None,
) -> Array:
    """Resize each length `n` to `trunc(n * scale)`, or with `ceil_policy_scale` to `trunc((n + 1) * scale)`.

    Plain integer results are truncated. "AREA" is not an average by area, but the plain mean of a box that reaches a
    pixel further. `constant_border_value` is a stored value.

    >>> import numpy as np
    >>> scale(np.uint8([[0, 101]]), 2, 1, "BILINEAR", "REPLICATE")
    array([[  0,  25,  75, 101]], dtype=uint8)
    """
    rules = policy, border_mode, sampling_policy, align_corners, ceil_policy_scale
    return run(_plan, (scale_y, scale_x, *rules, constant_border_value, layout, quant_scale, quant_offset), out, src)


class _Scale(NamedTuple):
    policy: str
    border_mode: str
    centred: bool
    aligned: bool

    @property
    def margin(self) -> int:
        """How many pixels of the border count as in range."""
        return int(self.border_mode != "UNDEFINED")

    @property
    def border(self) -> str:
        return "edge" if self.border_mode == "REPLICATE" else "constant"

    def step(self, length: int, count: int) -> float:
        return single((length - self.aligned) / (count - self.aligned))

    def terms(self) -> tuple[float, float]:
        """What is added to an output's index, and to its product with the step."""
        if self.policy == "BILINEAR":
            return (0.5, -0.5) if self.centred else (0, 0)
        return (0.5, 0) if self.centred else (0, 0.5 * self.aligned)

    def overshoot(self, length: int, count: int, index: int) -> int:
        """How far after the last pixel an output lies, in whole pixels."""
        shift, origin = self.terms()
        return int(single(single(single(index + shift) * self.step(length, count)) + origin)) - (length - 1)

    def axis(self, _: int, length: int, count: int) -> Axis:
        step = self.step(length, count)
        if self.policy == "AREA":
            taps = min(math.ceil(step + length * 2.0**-22) + 2, length + 2 * self.margin)
            terms, border = (step, -self.margin, length - 1 + self.margin), self.border if self.margin else None
            return Axis(Box(), Enclosing(), terms, length, count, step, taps, taps, border)
        if self.policy == "BILINEAR":
            shift, origin = self.terms()
            return _resizing.axis(LINEAR, Single(shift), length, count, step, origin, self.border)
        return self.picking(length, count, self.border if self.overshoot(length, count, count - 1) > 0 else "edge")

    def picking(self, length: int, count: int, border: str) -> Axis:
        """A constant takes a filter to reach it, which at a whole position copies."""
        shift, origin = self.terms()
        filter, taps_border = (NEAREST, None) if border == "edge" else (LINEAR, border)
        step = self.step(length, count)
        return _resizing.axis(filter, Single(shift, snap=lang.trunc), length, count, step, origin, taps_border)


def _plan(given: Any, src: Geometry, out: Geometry | None) -> Recipe:
    *scales, policy, border_mode, sampling_policy, aligned, ceils, constant, letters, quant_scale, quant_offset = given
    layout, element = tensor_layout(src, letters, TYPES), src.element.native
    source, fill = layout.grid(src), constant_of(constant, element)
    extra = arguments.flag("ceil_policy_scale", ceils)
    size = tuple(map(_length, ("scale_y", "scale_x"), scales, [length + extra for length in source.size]))
    rules = _Scale(
        arguments.choice("policy", policy, InterpolationPolicy.__members__),
        arguments.choice("border_mode", border_mode, BorderMode.__members__),
        arguments.choice("sampling_policy", sampling_policy, SamplingPolicy.__members__) == "CENTER",
        arguments.flag("align_corners", aligned) and 1 not in size,
    )
    if policy == "AREA" and max(map(rules.step, source.size, size)) <= 1:
        rules = rules._replace(policy="NEAREST_NEIGHBOR")
    zero_point = _zero_point(quant_scale, quant_offset, element)
    rounding = Truncate() if zero_point is None else HalvesAway(zero_point)
    recipe = _resizing.recipe(src, layout, size, element, out, rules.axis, rounding, fill)
    if not recipe.work or rules.policy == "AREA":
        return recipe
    is_written = rules.policy == "BILINEAR" and rules.margin
    return _with_far_ends(recipe, rules, source, layout.grid(recipe.result), fill if is_written else zero_point or 0)


def _length(name: str, scale: Any, length: int) -> int:
    count = int(single(single(length) * single(min(max(arguments.number(name, scale), 0), 2.0**32))))
    if not 0 < count <= MAX_LENGTH:
        raise ValueError(f"{name} is {scale}, which turns {length} into {count}; lengths are from 1 to {MAX_LENGTH}")
    return count


def _zero_point(scale: Any, offset: Any, element: Element) -> int | None:
    """The result has the source's quantisation, so the scale cancels and the offset only decides ties."""
    if scale is None:
        if offset:
            raise ValueError(f"quant_offset is {offset!r}, but has no meaning without quant_scale")
        return None
    if element.size > 1:
        raise TypeError(f"quant_scale describes uint8 or int8, but src is {element.name}")
    if arguments.number("quant_scale", scale) <= 0 or not arguments.number("quant_offset", offset).is_integer():
        raise ValueError(f"quant_scale must be positive and quant_offset whole, but they are {scale} and {offset}")
    return int(offset)


def _with_far_ends(recipe: Recipe, rules: _Scale, source: Grid, result: Grid, fill: float) -> Recipe:
    """Centres with aligned corners can put the last row or column out of range, where neither axis is filtered."""
    border = rules.border if rules.policy == "BILINEAR" else "constant"
    ends = []
    for number, (length, count) in enumerate(zip(source.size, result.size, strict=True)):
        if rules.overshoot(length, count, count - 1) > rules.margin:
            axes = [
                rules.picking(*lengths, border if other == number else "edge")
                for other, lengths in enumerate(zip(source.size, result.size, strict=True))
            ]
            size, origin = (
                ((1, result.size[1]), (count - 1, 0)) if number == 0 else ((result.size[0], 1), (0, count - 1))
            )
            part = _resizing.problem(axes, source, result, None, fill).part(origin, result._replace(size=size))
            ends.append((separable.recipe(part, recipe.result), (count - 1) * result.strides[number]))
    if not ends:
        return recipe

    def work(target: Any, pixels: Any) -> None:
        for part, offset in [(recipe, 0), *ends]:
            separable.perform(part, arrays.address(target) + offset, pixels)

    return Recipe(
        recipe.result,
        work,
        lambda: f"{recipe.explain()}\nthen the last outputs, which are out of range",
        recipe.memory + sum(part.memory for part, _ in ends),
    )
