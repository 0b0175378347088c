"""From the arguments of a resize to its separable problem."""

from __future__ import annotations

import functools
import math
from typing import Any, NamedTuple

from rewarp.arrays import Element, Geometry
from rewarp.model.borders import BORDERS
from rewarp.model.filters import Filter, Label, Nearest
from rewarp.model.grid import Grid
from rewarp.model.separable import Alpha, Finish, Separable
from rewarp.ops import arguments
from rewarp.ops.conventions import Convention, Request, convention_of
from rewarp.ops.layout import MAX_LENGTH, Layout, layout_of


class Options(NamedTuple):
    """The arguments that say nothing of sizes, as the caller gave them."""

    method: Any = "linear"
    antialias: Any = None
    align: Any = None
    border: Any = None
    fill: Any = 0
    alpha: Any = None
    like: Any = None
    dtype: Any = None
    quant: Any = None
    out_quant: Any = None
    device: Any = None


class Resizer(NamedTuple):
    """Those arguments, checked."""

    convention: Convention
    filters: tuple[Filter, ...]
    antialias: bool
    align: str
    borders: tuple[str | None, ...]
    fill: tuple[Any, ...]
    alpha: Alpha | None
    element: Element
    requantisation: tuple[float, float]

    def problem(
        self,
        source: Grid,
        result: Grid,
        size: tuple[int, ...],
        regions: tuple[Any, ...] = (None,) * 3,
        scales: tuple[Any, ...] = (None,) * 3,
        finish: Finish = Finish(),  # noqa: B008
    ) -> Separable:
        """For an output that is not empty."""
        antialias, align = self.antialias, self.align
        requests = [
            Request(filter, length, count, region, scale, antialias, align, border)
            for filter, length, count, region, scale, border in zip(
                self.filters, source.size, size, regions, scales, self.borders, strict=False
            )
        ]
        axes, numerics, height_first = self.convention.passes(requests, source.element, source.channels)
        alpha = self.alpha if self.alpha and any(type(axis.filter) is not Nearest for axis in axes) else None
        return Separable(
            tuple(axes),
            source,
            result,
            self.element,
            numerics,
            height_first,
            alpha,
            self.fill,
            self.requantisation,
            finish,
        )


@functools.lru_cache(256)
def resizer(given: tuple[Any, ...], rank: int, element: Element, channels: int, has_box: bool) -> Resizer:
    options = Options(*given)
    convention = convention_of(options.like)
    library = "" if options.like is None else f" with like={options.like!r}"
    filters = tuple(
        _filter(method, convention, library) for method in arguments.per_axis("method", options.method, rank)
    )
    kinds = {type(filter) for filter in filters}
    if Label in kinds and kinds - {Label, Nearest}:
        raise ValueError(f"method is {options.method!r}, but 'label' can only be combined with 'nearest'")
    alpha = options.alpha is not None and arguments.flag("alpha", options.alpha)
    if alpha and channels < 2:
        raise ValueError(f"alpha=True needs colour channels and then an alpha channel, but x has {channels} channel")

    asked = {
        "box": (has_box, "box"),
        "border": (options.border is not None, f"border={options.border!r}"),
        "alpha": (alpha, "alpha=True"),
        "volumes": (rank == 3, "a size of three axes"),
        "quant": ((options.quant, options.out_quant) != (None, None), "quant or out_quant"),
        "mixed": (len(set(filters)) > 1, "a method for each axis"),
    }
    for option, (is_asked, wording) in asked.items():
        if is_asked and option not in convention.options:
            raise ValueError(f"{wording} cannot be honoured{library}; leave one of the two out")

    antialias = convention.antialias[0]
    if options.antialias is not None:
        antialias = arguments.flag("antialias", options.antialias)
        if options.method in ("nearest", "area"):
            antialias = convention.antialias[0]
        arguments.choice(f"antialias{library}", antialias, convention.antialias)
    align = arguments.choice(
        f"align{library}", "centers" if options.align is None else options.align, convention.aligns
    )
    borders = tuple(
        arguments.choice("border", border, (None, *BORDERS))
        for border in arguments.per_axis("border", options.border, rank)
    )
    dtype = "float32" if options.dtype is None and convention.floats and kinds != {Nearest} else options.dtype
    result = arguments.result_element(element, dtype, filters)
    requantisation = arguments.requantisation(options.quant, options.out_quant, element, result)
    if alpha and kinds - {Label, Nearest}:
        arguments.check_opacity(options.quant)
    return Resizer(
        convention,
        filters,
        antialias,
        align,
        borders,
        arguments.fill_of(options.fill, channels),
        (convention.alpha if element.name == result.name == "uint8" else "straight")
        if alpha and Label not in kinds
        else None,
        result,
        requantisation,
    )


def _filter(method: Any, convention: Convention, library: str) -> Filter:
    if not isinstance(method, Filter):
        return convention.methods[arguments.choice(f"method{library}", method, convention.methods)]
    if convention.more_filters is not None and method not in convention.methods.values():
        arguments.choice(f"method{library}", method, (*convention.methods, *convention.more_filters))
    return method


class Sizing(NamedTuple):
    layout: Layout
    source: Grid
    resizer: Resizer
    size: tuple[int, ...]
    regions: tuple[Any, ...]
    scales: tuple[Any, ...]


def sizing(x: Geometry, size: Any, scale: Any, box: Any, layout: Any, options: tuple[Any, ...]) -> Sizing:
    """Check all the arguments against the source."""
    if (size is None) == (scale is None):
        raise TypeError(f"pass either size or scale, but size is {size!r} and scale is {scale!r}")
    if size is not None:
        size = arguments.size_of(size)
    rank = len(size) if size else rank_of(scale, options[0])
    arguments.check_device(options[-1])
    axes = layout_of(x, layout, rank)
    source, rank = axes.grid(x), len(axes.spatial)
    checked = resizer(options, rank, x.element, source.channels, box is not None)
    regions = (None,) * rank if box is None else _regions(box, source.size)
    scales: tuple[Any, ...] = (None,) * rank
    if scale is not None:
        scales = tuple([arguments.number("scale", factor) for factor in arguments.per_axis("scale", scale, rank)])
        lengths = [
            (region[1] - region[0] if region else length) * factor
            for length, region, factor in zip(source.size, regions, scales, strict=True)
        ]
        if min(scales) <= 0 or max(lengths) > MAX_LENGTH:
            raise ValueError(f"scale is {scale!r}, but must be positive and leave each length at most {MAX_LENGTH}")
        size = tuple(map(checked.convention.length, lengths))
    if 0 in source.size and math.prod(size) * source.batch * source.channels:
        raise ValueError(f"x has shape {x.shape}, so there are no pixels to make size {size} from")
    return Sizing(axes, source, checked, size, regions, scales)


def rank_of(*options: Any) -> int | None:
    """The number of spatial axes, if one of these has a value for each."""
    return next((len(option) for option in options if type(option) is tuple and len(option) in (2, 3)), None)


def _regions(box: Any, size: tuple[int, ...]) -> tuple[tuple[float, float], ...]:
    rank = len(size)
    names = "(left, top, right, bottom)" if rank == 2 else "(left, top, front, right, bottom, back)"
    if type(box) is not tuple or len(box) != 2 * rank:
        raise ValueError(f"box must be {names}, not {box!r}")
    edges = [arguments.number("box", edge) for edge in box]
    regions = tuple(zip(edges[:rank], edges[rank:], strict=True))[::-1]
    if not all(0 <= start < end <= length for (start, end), length in zip(regions, size, strict=True)):
        raise ValueError(f"box is {box}, but {names} must enclose some area within (0, 0) to {size[::-1]}")
    return regions
