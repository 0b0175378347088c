"""Each library's way to resize, as data: where its outputs lie, what its filters are, and how it rounds."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Mapping
from typing import NamedTuple

from rewarp import lang
from rewarp.arrays import Element
from rewarp.model.filters import FILTERS, Area, Box, Cubic, Filter, Lanczos, Linear, Nearest, Spline, Touched
from rewarp.model.placements import Placement, Product, Ratio, RunningSum, Single, Straddling, WholeRatio
from rewarp.model.separable import Alpha, Axis, Numerics, window_length
from rewarp.ops import arguments

NEAREST, LINEAR, AREA = FILTERS["nearest"], FILTERS["linear"], FILTERS["area"]
_RATIO, _PRODUCT, _STRADDLING, _ROUNDED_ONCE = Ratio(), Product(), Straddling(), Single(rounds_once=True)
ALIGNS = ("centers", "corners", "origin")


class Request(NamedTuple):
    """What the caller asked for along one axis."""

    filter: Filter
    source: int
    result: int
    region: tuple[float, float] | None  # the edges that `box` gave
    scale: float | None
    antialias: bool
    align: str
    border: str | None

    def axis(
        self,
        placement: Placement,
        terms: tuple[float, float, float],
        step: float,
        border: str | None,
        filter: Filter | None = None,
        footprint: float | None = None,
    ) -> Axis:
        """The axis whose outputs lie `step` apart. Antialiasing stretches the filter to `footprint`, or to the step."""
        filter, footprint = filter or self.filter, step if footprint is None else footprint
        if type(filter) is Nearest:
            return Axis(filter, placement, terms, self.source, self.result, step, 1.0, 1, border)
        stretch = footprint if isinstance(filter, Area) or (self.antialias and footprint > 1) else 1.0
        taps = window_length(filter, stretch)
        if type(filter) is Area and (step * 16).is_integer() and self.align == "centers" and not self.region:
            taps = math.ceil(step + 1 - math.gcd(int(step * 16), 16) / 16)  # footprints start at only a few phases
        if border is None and taps > self.source:
            taps = self.source
        return Axis(filter, placement, terms, self.source, self.result, step, stretch, taps, border)

    def identity(self) -> Axis:
        return Axis(NEAREST, _RATIO, (1.0, 0.5, 1.0), self.source, self.result, 1.0, 1.0, 1, None, True)

    @property
    def is_whole(self) -> bool:
        """Whether it keeps the length and all of the source."""
        return self.source == self.result and self.region in (None, (0, self.source))


class Passes(NamedTuple):
    axes: list[Axis]
    numerics: Numerics = "exact"
    height_first: bool | None = None


class Convention(NamedTuple):
    passes: Callable[[list[Request], Element, int], Passes]  # also given the source's type and channels
    length: Callable[[float], int]  # from the source's length times `scale`
    antialias: tuple[bool, ...]  # the default, then any other that it can honour
    methods: Mapping[str, Filter] = FILTERS  # what it means by each name that it has
    more_filters: tuple[Filter, ...] | None = ()  # None for any filter
    aligns: tuple[str, ...] = ("centers",)
    options: tuple[str, ...] = ()  # which it has of "box", "border", "alpha", "volumes", "quant" and "mixed" methods
    alpha: Alpha = "straight"  # for 8-bit images
    floats: bool = False  # whether filtering gives float32 unless `dtype` says otherwise


def single(number: float) -> float:
    """Rounded to float32."""
    return struct.unpack("f", struct.pack("f", number))[0]  # type: ignore[no-any-return]


def exact_axis(request: Request) -> Axis:
    filter, length, count, region, _, antialias, align, border = request
    start, extent = (region[0], region[1] - region[0]) if region else (0, length)
    if align == "centers":
        step, origin, divisor = 2 * extent, extent, 2 * count
    elif align == "origin":
        step, origin, divisor = 2 * extent, count, 2 * count
    else:
        step, origin, divisor = (2 * max(extent - 1, 0), count - 1, 2 * count - 2) if count > 1 else (0, 1, 2)
    origin += start * divisor
    footprint = extent / count
    if type(filter) is Spline:
        border = border or "symmetric"
    is_sharp = footprint == 1 if isinstance(filter, Area) else filter.interpolates and (footprint <= 1 or not antialias)
    if (is_sharp or type(filter) is Nearest) and step % divisor == 0 and 2 * (origin % divisor) == divisor:
        if step == divisor and origin < divisor:
            return request.identity()
        filter = NEAREST  # every output lies on a pixel
    is_nearest = type(filter) is Nearest
    is_huge, border = is_nearest and not region and length * count >= 1 << 50, None if is_nearest else border
    return request.axis(
        WholeRatio() if is_huge else _RATIO, (step, origin, divisor), step / divisor, border, filter, footprint
    )


def _pillow(height_first: Callable[[int, int, int, int], bool]) -> Convention:
    def axis(request: Request) -> Axis:
        start, end = map(single, request.region or (0, request.source))
        if (start, end) == (0, request.result) and request.source == request.result:
            return request.identity()
        step = single(end - start) / request.result
        return request.axis(
            RunningSum() if type(request.filter) is Nearest else _PRODUCT, (step, start, 1.0), step, None
        )

    def passes(requests: list[Request], element: Element, channels: int) -> Passes:
        height, width = requests
        order = height_first(height.source, width.source, height.result, width.result)
        return Passes([axis(height), axis(width)], "pillow", order)

    methods = _named("cubic", "lanczos", area=Box())
    return Convention(passes, scaled_length, (True,), methods, options=("box", "alpha"), alpha="bytes")


def _opencv(requests: list[Request], element: Element, channels: int) -> Passes:
    if requests[0].is_whole and requests[1].is_whole:
        return Passes([request.identity() for request in requests])
    gains = [request.scale or request.result / request.source for request in requests]
    filter, is_bytes = requests[0].filter, element.name == "uint8"
    is_plain_half = gains == [0.5, 0.5] and (channels == 2 or channels > 4)
    if is_plain_half and filter == LINEAR:
        filter = AREA
    if type(filter) is Nearest:
        return Passes(
            [one.axis(_RATIO, (1 / gain, 0, 1), 1 / gain, None) for one, gain in zip(requests, gains, strict=True)]
        )
    if type(filter) is Area and max(gains) <= 1:
        axes = [
            one.axis(_PRODUCT, (1 / gain, 0, 1), 1 / gain, None, AREA)
            for one, gain in zip(requests, gains, strict=True)
        ]
        # Its sums of two by two are exact, and halves go to even for these channel counts.
        return Passes(axes, "floats" if is_plain_half else "exact")
    if filter == LINEAR and all(map(_lands_on_pixels, requests)):
        return Passes(list(map(exact_axis, requests)))
    is_linear = isinstance(filter, Linear)
    axes = [
        one.axis(
            _STRADDLING if type(filter) is Area else _ROUNDED_ONCE,
            (1 / gain, -0.5, gain),
            1 / gain,
            border if is_linear and is_bytes else "edge",
            LINEAR if is_linear else filter,
        )
        for one, gain, border in zip(requests, gains, ("clamp", "edge"), strict=True)
    ]
    if is_linear and is_bytes:
        return Passes(axes, "opencv", False)
    return Passes(axes, "opencv-lanczos" if isinstance(filter, Lanczos) else "exact")


def _lands_on_pixels(request: Request) -> bool:
    """Whether it shrinks by an odd whole factor, as from 1080 to 360, at lengths where float32 positions are exact."""
    return not request.scale and request.source % (2 * request.result) == request.result and request.source < 1 << 24


def _torch(requests: list[Request], element: Element, channels: int) -> Passes:
    def axis(request: Request) -> Axis:
        filter, length, count = request[:3]
        step = 1 / request.scale if request.scale else length / count
        if isinstance(filter, Touched):
            return request.identity() if request.is_whole else exact_axis(request)
        keeps_scale = type(filter) is Cubic and element.name != "uint8" and not request.antialias
        if request.is_whole and (step == 1 or not keeps_scale or request.align == "corners"):
            return request.identity()
        if type(filter) is Nearest:
            return request.axis(Single(0, snap=lang.floor), (step, 0, 1), step, None)
        if request.align == "corners":
            step = (length - 1) / (count - 1) if count > 1 else 0.0
        if request.antialias:
            return request.axis(_PRODUCT, (step, 0, 1), step, None, Cubic() if type(filter) is Cubic else filter)
        if request.align == "corners":
            return request.axis(_RATIO, (step, 0.5, 1), step, "edge")
        return request.axis(_PRODUCT, (step, 0, 1), step, "edge")

    if isinstance(requests[0].filter, Lanczos) and not requests[0].antialias:
        raise ValueError("like='torch' has method 'lanczos' only with antialias=True")
    is_exact = element.name != "uint8" or isinstance(requests[0].filter, Touched)
    return Passes([axis(request) for request in requests], *(("exact", None) if is_exact else ("torch", False)))


def _tensorflow(requests: list[Request], element: Element, channels: int) -> Passes:
    def axis(request: Request) -> Axis:
        filter, step = request.filter, single(request.source / request.result)
        if request.is_whole and filter.interpolates:
            return request.identity()
        if type(filter) is Nearest:
            return request.axis(Single(snap=lang.floor), (step, 0, 1), step, None)
        if filter == AREA:
            return request.axis(_PRODUCT, (step, 0, 1), step, "edge")
        if filter == LINEAR and not request.antialias:
            return request.axis(Single(), (step, -0.5, 1), step, "edge")
        if type(filter) is Cubic and not request.antialias:
            return request.axis(Single(fractions=1024), (step, -0.5, 1), step, None)
        step = single(1 / single(request.result / request.source))
        return request.axis(Single(), (step, -0.5, 1), step, None)

    return Passes([axis(request) for request in requests])


def _matlab(requests: list[Request], element: Element, channels: int) -> Passes:
    gains = [request.scale or request.result / request.source for request in requests]

    def axis(request: Request, gain: float) -> Axis:
        if request.is_whole and gain == 1:
            return request.identity()
        terms = (1, 0.5, gain) if request.scale else (2 * request.source, request.source, 2 * request.result)
        return request.axis(_RATIO, terms, 1 / gain, "symmetric")

    return Passes(list(map(axis, requests, gains)), "matlab", gains[0] <= gains[1])


def scaled_length(length: float) -> int:
    return max(1, math.floor(length + 0.5))


def _named(*names: str, **others: Filter) -> dict[str, Filter]:
    return {name: FILTERS[name] for name in ("nearest", "linear", *names)} | others


_OPENCV = Convention(_opencv, round, (False,), _named("area", cubic=Cubic(-0.75), lanczos=Lanczos(4)))

CONVENTIONS: dict[str | None, Convention] = {
    None: Convention(
        lambda requests, element, channels: Passes(list(map(exact_axis, requests))),
        scaled_length,
        (True, False),
        more_filters=None,
        aligns=ALIGNS,
        options=("box", "border", "alpha", "volumes", "quant", "mixed"),
    ),
    "pillow": _pillow(lambda h, w, height, width: height < h and h - height > 2 * (w - width)),
    "pillow-12": _pillow(lambda h, w, height, width: height < h and h > 100 * w),
    "pillow-11": _pillow(lambda h, w, height, width: False),
    "opencv": _OPENCV,
    "opencv-4": _OPENCV,
    "torch": Convention(
        _torch,
        math.floor,
        (False, True),
        _named("lanczos", cubic=Cubic(-0.75), area=Touched()),
        aligns=("centers", "corners"),
        options=("volumes",),
    ),
    "tensorflow": Convention(
        _tensorflow, int, (False, True), _named("cubic", "mitchell", "lanczos", "area"), (Lanczos(5),), floats=True
    ),
    "matlab": Convention(_matlab, math.ceil, (True, False), _named("cubic", "lanczos", area=Box()), (Lanczos(2),)),
}
CONVENTIONS |= {"pillow-13": CONVENTIONS["pillow"], "opencv-5": _OPENCV, "torch-2": CONVENTIONS["torch"]}


def convention_of(like: object) -> Convention:
    return CONVENTIONS[arguments.choice("like", like, CONVENTIONS)]
