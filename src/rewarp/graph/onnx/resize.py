"""ONNX's Resize and Upsample. Where the specification leaves a rounding open, it is onnxruntime's."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rewarp import lang
from rewarp.arrays import element_of
from rewarp.graph.nodes import Node
from rewarp.graph.operations import Fusion
from rewarp.graph.resizing import Resize, unchanged
from rewarp.lang import Value
from rewarp.model.filters import Cubic, Filter
from rewarp.model.placements import Single
from rewarp.model.sampling import encode
from rewarp.model.separable import Axis
from rewarp.ops import arguments, engine
from rewarp.ops.conventions import LINEAR, NEAREST, Request, single
from rewarp.ops.layout import MAX_LENGTH

_TIE = 1e-6  # a fraction this close to a half is a tie
CROP = "tf_crop_and_resize"
_MODES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "asymmetric",
    "align_corners",
)


def _up_from(fraction: float) -> Callable[[Value], Value]:
    return lambda position: lang.floor(position) + (position - lang.floor(position) > fraction).to(position.type)


_ROUNDINGS: dict[str, Callable[[Value], Value]] = {
    "round_prefer_floor": _up_from(0.5 + _TIE),
    "round_prefer_ceil": _up_from(0.5 - _TIE),
    "floor": lang.floor,
    "ceil": lang.ceil,
}


def scaled(length: int, scale: float) -> int:
    """The product is float32, so 10 pixels times 0.7 are 7, although that float32 is less than 0.7."""
    return length if scale == 1 else math.floor(single(scale * length))


class Rules(NamedTuple):
    """A node's attributes."""

    filter: Filter
    mode: str  # the coordinate transformation
    rounding: str | None  # None is that of operator sets before 11: up when shrinking, and otherwise down
    antialias: bool
    border: str | None
    places: tuple[int, ...] | None  # the axes that the inputs are about
    policy: str
    extrapolation: float
    scales: tuple[float, ...] | None  # which Upsample had as an attribute at first
    least_scale: float

    @staticmethod
    def of(node: Node) -> Rules:
        def option(name: str, choices: Sequence[str]) -> str:
            return str(arguments.choice(name, node.attributes.get(name, choices[0]), choices))

        attribute, is_early = node.attributes.get, node.version < 11
        name = option("mode", ("nearest", "linear", "cubic"))
        return Rules(
            Cubic(attribute("cubic_coeff_a", -0.75)) if name == "cubic" else LINEAR if name == "linear" else NEAREST,
            "asymmetric" if is_early else option("coordinate_transformation_mode", (*_MODES, CROP)),
            None if is_early else option("nearest_mode", list(_ROUNDINGS)),
            bool(attribute("antialias")),
            None if attribute("exclude_outside") or name == "nearest" else "edge",
            attribute("axes"),
            option("keep_aspect_ratio_policy", ("stretch", "not_larger", "not_smaller")),
            attribute("extrapolation_value", 0.0),
            attribute("scales"),
            1.0 if node.op_type == "Upsample" else 0.0,
        )

    def axes(self, shape: tuple[int, ...], scales: Any, sizes: Any) -> list[Axis]:
        counts, factors = self.result(shape, scales, sizes)
        if counts == list(shape):
            return list(map(unchanged, shape))
        return list(map(self._axis, shape, counts, factors))

    def result(self, shape: tuple[int, ...], scales: Any, sizes: Any) -> tuple[list[int], list[float]]:
        """Each axis' new length, and its float32 scale."""
        scales, places = scales or self.scales, self._places(len(shape))
        name, given = ("scales", scales) if scales else ("sizes", sizes)
        if bool(scales) == bool(sizes) or type(given) is not tuple or len(given) != len(places):
            raise ValueError(f"scales is {scales} and sizes is {sizes}, but just one must hold {len(places)} numbers")
        counts, factors = list(shape), [1.0] * len(shape)
        if sizes:
            scales = [
                single(single(size) / shape[at]) if shape[at] else 1.0 for size, at in zip(sizes, places, strict=True)
            ]
        if not all(0 < scale < 1e20 and scale >= self.least_scale for scale in scales):
            raise ValueError(
                f"{name} is {given}, but must be finite and {'at least 1' if self.least_scale else 'positive'}"
            )
        if sizes and self.policy != "stretch":
            scales = [(min if self.policy == "not_larger" else max)(scales)] * len(places)
            sizes = [math.floor(single(scales[0] * shape[place]) + 0.5) for place in places]
        for number, (place, scale) in enumerate(zip(places, scales, strict=True)):
            counts[place], factors[place] = sizes[number] if sizes else scaled(shape[place], scale), scale
        if not all(type(count) is int and 0 <= count <= MAX_LENGTH for count in counts):
            raise ValueError(f"{name} gives the shape {counts}, but lengths must be integers of at most {MAX_LENGTH}")
        return counts, factors

    def _places(self, rank: int) -> list[int]:
        places = [axis + rank * (axis < 0) for axis in self.places or range(rank)]
        if len(set(places)) < len(places) or not set(places) <= set(range(rank)):
            raise ValueError(f"axes is {self.places}, but must name different ones of the input's {rank} axes")
        return places

    def _axis(self, length: int, count: int, scale: float) -> Axis:
        if length == count and (scale == 1 or length <= 1 or self.antialias):
            return unchanged(length)
        if not count or not length:
            return unchanged(length)._replace(result=count)
        shift, terms = 0.5, (1.0, -0.5, scale)
        if count == 1 and self.mode in ("pytorch_half_pixel", "align_corners"):
            terms = (0.0, 0.0, 1.0)
        elif self.mode == "align_corners":
            shift, terms = 0.0, (length - 1.0, 0.0, count - 1.0)
        elif self.mode in ("asymmetric", "tf_half_pixel_for_nn"):
            shift, terms = 0.5 * (self.mode != "asymmetric"), (1.0, 0.0, scale)
        elif self.mode == "half_pixel_symmetric":
            terms = (1.0, single(length / 2 * (1 - single(count / single(scale * length)))) - 0.5, scale)
        return self._filtered(length, count, scale, shift, terms)

    def _filtered(self, length: int, count: int, scale: float, shift: float, terms: tuple[float, float, float]) -> Axis:
        snap = _ROUNDINGS[self.rounding or ("ceil" if scale < 1 else "floor")] if self.filter == NEAREST else None
        placement = Single(shift, self.mode == "half_pixel_symmetric", snap=snap, divides=True)
        # Positions are exact only while float32 holds their numerators; otherwise the step must not look exact either.
        step = terms[0] / terms[2] + 1e-9 * (terms[0] * count >= 1 << 24 or self.mode == CROP)
        request = Request(self.filter, length, count, None, None, self.antialias, "centers", None)
        return request.axis(placement, terms, step, self.border, footprint=1 / scale)

    def crop(self, x: Any, roi: Any, scales: Any, sizes: Any, *, resize: Resize, device: str) -> Any:
        """The outputs within the input are a block, which is a resize. `resize` takes their axes as they are."""
        roi, places = engine.freeze(roi) or (), self._places(x.ndim)
        counts, factors = self.result(x.shape, engine.freeze(scales), engine.freeze(sizes))
        if len(roi) != 2 * len(places) or not all(map(math.isfinite, roi)):
            raise ValueError(
                f"roi is {roi}, but must hold a finite start for each of {len(places)} axes, and then ends"
            )
        edges = dict(zip(places, zip(roi[: len(places)], roi[len(places) :], strict=True), strict=True))
        blocks = list(map(self._block, x.shape, counts, factors, (edges.get(at, (0, 1)) for at in range(x.ndim))))
        result = np.empty(counts, x.dtype)
        inside = result[tuple(within for within, _ in blocks)]
        if inside.shape != result.shape:
            fill = np.trunc(self.extrapolation) if x.dtype.kind in "iu" else self.extrapolation
            result[...] = np.frombuffer(encode([float(fill)], element_of(x.dtype)), x.dtype)
        if inside.size:
            resize.run(Fusion(), device, x, *(axis for _, axis in blocks), out=inside)
        return result

    def _block(self, length: int, count: int, scale: float, edges: tuple[float, float]) -> tuple[slice, Axis | None]:
        """Along one axis, the outputs within the input, in the order of their positions; and their windows."""
        if edges == (0, 1) and length == count:
            return slice(None), unchanged(length)
        start, end, last = np.array([*edges, length - 1], np.float32)
        positions = np.array([0.5 * (start + end) * last])
        if count != 1:
            positions = start * last + np.arange(count, dtype=np.float32) * (end - start) * last / np.float32(count - 1)
        inside = np.flatnonzero((positions >= 0) & (positions <= last))[:: 1 if start <= end else -1].tolist()
        if not inside:
            return slice(0), None
        terms = (float(abs(end - start) * last) * (len(inside) > 1), float(positions[inside[0]]), max(count - 1.0, 1.0))
        within = slice(inside[0], inside[-1] + 1) if start <= end else slice(inside[0], inside[-1] - count - 1, -1)
        return within, self._filtered(length, len(inside), scale, 0.0, terms)


def given_axes(shape: tuple[int, ...], *axes: tuple[Any, ...]) -> list[Axis]:
    return [Axis(*axis) for axis in axes]
