"""Paddle's interpolation operators, and `paddle.nn.functional.interpolate`.

The first of these that is present sets an operator's output size: `size_tensor`, `out_size`, `scale_tensor`, `scale`,
then `out_h` and `out_w`. `version` is Paddle's major version. Version 3 multiplies by a scale in float64, and steps by
its reciprocal in the first operators too, as the `_v2` ones always do.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rewarp import lang
from rewarp.arrays import Geometry
from rewarp.compat import _resizing
from rewarp.model.filters import Cubic, Filter, Touched
from rewarp.model.placements import Product, Single
from rewarp.model.roundings import Truncate
from rewarp.model.separable import Axis
from rewarp.ops import arguments
from rewarp.ops.arguments import Array
from rewarp.ops.conventions import LINEAR, NEAREST, Request, exact_axis, single
from rewarp.ops.engine import Recipe, freeze, run
from rewarp.ops.layout import MAX_LENGTH, Layout, layout_of, result_geometry

__all__ = ["bilinear_interp", "bilinear_interp_v2", "interpolate", "nearest_interp", "nearest_interp_v2"]

_MODES: dict[str, tuple[Filter, tuple[int, ...]]] = {  # each one's filter, and how many spatial axes it takes
    "nearest": (NEAREST, (2, 3)),
    "linear": (LINEAR, (1,)),
    "bilinear": (LINEAR, (2,)),
    "trilinear": (LINEAR, (3,)),
    "bicubic": (Cubic(-0.75), (2,)),
    "area": (Touched(), (1, 2, 3)),
}


def _operator(name: str) -> Callable[..., Array]:
    mode, is_v2 = name.partition("_")[0], name.endswith("_v2")

    def operator(
        x: Array,
        out_size: Array = None,
        size_tensor: Sequence[Array] | None = None,
        scale_tensor: Array = None,
        data_layout: str = "NCHW",
        out_h: int = -1,
        out_w: int = -1,
        scale: float | Sequence[float] | None = None,
        align_corners: bool = True,
        align_mode: int = 1,
        *,
        version: int = 2,
        out: Array = None,
    ) -> Array:
        """Paddle's operator of this name, with its inputs and its attributes. Integer results are truncated.

        A scale is one number, which is ignored unless it is positive, or for `_v2` a positive one for each axis.
        """
        sizes = freeze(size_tensor), freeze(out_size), freeze(scale_tensor), freeze(scale), (out_h, out_w)
        return run(_plan_operator, (mode, is_v2, sizes, data_layout, align_corners, align_mode, version), out, x)

    operator.__name__ = operator.__qualname__ = name
    return operator


nearest_interp = _operator("nearest_interp")
bilinear_interp = _operator("bilinear_interp")
nearest_interp_v2 = _operator("nearest_interp_v2")
bilinear_interp_v2 = _operator("bilinear_interp_v2")


def interpolate(
    x: Array,
    size: Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    align_mode: int = 0,
    data_format: str | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    name: str | None = None,
    *,
    version: int = 3,
    out: Array = None,
) -> Array:
    """`paddle.nn.functional.interpolate`, for one to three spatial axes. `name` has no meaning outside a graph.

    >>> import numpy as np
    >>> interpolate(np.float32([[[[0, 100]]]]), scale_factor=(1, 2), mode="bilinear").ravel()
    array([  0.,  25.,  75., 100.], dtype=float32)
    """
    options = mode, align_corners, align_mode, data_format, recompute_scale_factor, antialias, version
    return run(_plan_interpolate, (freeze(size), freeze(scale_factor), *options), out, x)


class _Resize(NamedTuple):
    filter: Filter
    aligned: bool
    centred: bool
    version: int
    antialias: bool = False
    keeps_single_step: bool = False  # whether an output of one pixel steps as any other, instead of not at all

    @staticmethod
    def of(mode: str, align_corners: Any, align_mode: Any, version: Any) -> _Resize:
        aligned = arguments.flag("align_corners", align_corners)
        centred = arguments.choice("align_mode", align_mode, (0, 1)) == 0 or mode == "bicubic"
        return _Resize(_MODES[mode][0], aligned, centred and not aligned, arguments.choice("version", version, (2, 3)))

    def scaled(self, lengths: Sequence[int], scales: Sequence[float]) -> tuple[int, ...]:
        products = [min(length * scale, 2.0**32) for length, scale in zip(lengths, scales, strict=True)]
        size = tuple(int(single(product) if self.version == 2 else product) for product in products)
        if not all(0 < count <= MAX_LENGTH for count in size):
            raise ValueError(f"the scale {scales} turns {lengths} into {size}, but lengths are from 1 to {MAX_LENGTH}")
        return size

    def recipe(
        self, x: Geometry, layout: Layout, size: tuple[int, ...], scales: Sequence[float], out: Geometry | None
    ) -> Recipe:
        element = arguments.result_element(x.element, None, [self.filter])
        return _resizing.recipe(x, layout, size, element, out, self.rule(layout.grid(x).size, size, scales), Truncate())

    def rule(self, lengths: tuple[int, ...], size: tuple[int, ...], scales: Sequence[float]) -> Callable[..., Axis]:
        """What makes each axis. With `scales`, their reciprocals are the steps."""
        filter, is_copy = self.filter, size == lengths

        def axis(number: int, length: int, count: int) -> Axis:
            request = Request(filter, length, count, None, None, self.antialias, "centers", None)
            if self.aligned:
                step = single((length - 1) / (count - 1)) if count > 1 else 0.0
            elif count > 1 or self.keeps_single_step:
                # A scale that did not set the size can be tiny. Steps of twice the length all land beyond the end.
                step = single(min(1 / scales[number], 2 * length) if scales else length / count)
            else:
                step = 0.0
            if is_copy or (length == count and step == 1):
                return request.identity()
            if isinstance(filter, Touched):
                return exact_axis(request)
            if self.antialias:
                return request.axis(Product(), (step, 0, 1), step, None, LINEAR if filter == LINEAR else Cubic())
            if filter == NEAREST:
                placement = Single(0, snap=None if self.aligned else lang.floor)
                return _resizing.axis(filter, placement, length, count, step, 0, None)
            shift = 0.5 * self.centred
            return _resizing.axis(filter, Single(shift), length, count, step, -shift, "edge")

        return axis


def _lengths(name: str, given: Any, rank: int) -> tuple[int, ...]:
    """From a sequence of numbers, or of tensors that hold one each."""
    items = given if type(given) is tuple else ()
    size = tuple(item[0] if type(item) is tuple and len(item) == 1 else item for item in items)
    if len(size) != rank or not all(arguments.is_whole(count) and 0 < count <= MAX_LENGTH for count in size):
        raise ValueError(f"{name} is {given!r}, but must be {rank} integers from 1 to {MAX_LENGTH}")
    return tuple(map(int, size))


def _scales(name: str, given: Any, rank: int) -> list[float]:
    given = given[0] if type(given) is tuple and len(given) == 1 else given
    scales = [arguments.number(name, scale) for scale in arguments.per_axis(name, given, rank)]
    if not all(1e-30 < scale < 1e30 for scale in scales):
        raise ValueError(f"{name} is {given!r}, but must be positive, and within float32's range")
    return scales


def _plan_operator(given: Any, x: Geometry, out: Geometry | None) -> Recipe:
    mode, is_v2, sources, letters, *options = given
    resize = _Resize.of(mode, *options)
    layout = layout_of(x, arguments.choice("data_layout", letters, ("NCHW", "NHWC")), 2)
    return resize.recipe(x, layout, *_size(resize, is_v2, sources, layout.grid(x).size, single), out)


def operator_axes(mode: str, is_v2: bool, sources: Any, lengths: tuple[int, ...], *options: Any) -> list[Axis]:
    """The height and width of an operator in a model, whose scales are as precise as the model stores them."""
    resize = _Resize.of(mode, *options)
    size, scales = _size(resize, is_v2, sources, lengths, float)
    return list(map(resize.rule(lengths, size, scales), range(2), lengths, size))


def _size(
    resize: _Resize, is_v2: bool, sources: Any, lengths: tuple[int, ...], stored: Callable[[float], float]
) -> tuple[tuple[int, ...], Sequence[float]]:
    """The size that the first of its sources gives, and any scales that set the steps."""
    size_tensor, out_size, scale_tensor, scale, attributes = sources
    if size_tensor:
        return _lengths("size_tensor", size_tensor, 2), ()

    name, scale = ("scale", scale) if scale_tensor is None else ("scale_tensor", scale_tensor)
    if not is_v2 and scale not in (None, ()):
        scale = arguments.number(name, scale[0] if type(scale) is tuple and len(scale) == 1 else scale)
        scale = scale if scale > 0 else None
    scales = [] if scale in (None, ()) else list(map(stored, _scales(name, scale, 2)))
    if out_size is not None:
        size = _lengths("out_size", out_size, 2)
    else:
        size = resize.scaled(lengths, scales) if scales else _lengths("(out_h, out_w)", attributes, 2)
    return size, scales if is_v2 or resize.version == 3 else ()


def _plan_interpolate(given: Any, x: Geometry, out: Geometry | None) -> Recipe:
    size, scale, mode, align_corners, align_mode, letters, recomputes, antialias, version = given
    mode, rank = arguments.choice("mode", str(mode).lower(), _MODES), len(x.shape) - 2
    if rank not in _MODES[mode][1]:
        ranks = " or ".join(str(count + 2) for count in _MODES[mode][1])
        raise ValueError(f"x has shape {x.shape}, but mode {mode!r} takes {ranks} axes")
    spatial = "DHW"[-rank:]
    choices = (f"NC{spatial}", f"N{spatial}C")
    letters = arguments.choice("data_format", choices[0] if letters is None else str(letters).upper(), choices)
    if (size is None) == (scale is None):
        raise ValueError(f"pass either size or scale_factor, but size is {size!r} and scale_factor is {scale!r}")
    if size is None and mode == "area":
        raise ValueError("mode 'area' takes no scale_factor; pass size")
    if size is not None and recomputes:
        raise ValueError("recompute_scale_factor has no meaning with size; leave one of the two out")
    resize = _Resize.of(mode, align_corners, align_mode, version)
    if resize.aligned and mode == "nearest":
        raise ValueError("align_corners is True, but mode 'nearest' has no such option; nearest_interp_v2 does")
    if arguments.flag("antialias", antialias) and (mode not in ("bilinear", "bicubic") or version == 2):
        raise ValueError(f"antialias takes version 3 and mode 'bilinear' or 'bicubic', not {version} and {mode!r}")
    keeps_step = antialias or mode == "area" or (version == 3 and mode in ("linear", "trilinear"))
    resize = resize._replace(antialias=bool(antialias), keeps_single_step=keeps_step)

    scales: list[float] = []
    if size is not None:
        size = _lengths("size", (size,) * rank if mode == "area" and arguments.is_whole(size) else size, rank)
    else:
        scales = _scales("scale_factor", scale, rank)
        scales = list(map(single, scales)) if version == 2 else scales
        size = resize.scaled([x.shape[letters.index(letter)] for letter in spatial], scales)
        scales = [] if recomputes else scales
    if rank > 1:
        return resize.recipe(x, layout_of(x, letters, rank), size, scales, out)

    # A signal is an image of one row.
    shape = tuple(size[0] if letter == "W" else length for letter, length in zip(letters, x.shape, strict=True))
    result = result_geometry(shape, x.element.native, x.kind, out)
    rows = [array._replace(shape=(1, *array.shape), strides=(0, *array.strides)) for array in (x, result)]
    recipe = resize.recipe(rows[0], layout_of(rows[0], "H" + letters, 2), (1, *size), scales and [1, *scales], rows[1])
    return recipe._replace(result=result)
