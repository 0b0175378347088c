"""Pillow 13's `Image.resize`, `rotate` and `transform`, as functions whose first argument is the image.

>>> from PIL import Image
>>> resize(Image.new("RGB", (640, 480), "teal"), (320, 240), Resampling.LANCZOS).getpixel((0, 0))
(0, 128, 128)
"""

from __future__ import annotations

import enum
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from rewarp import arrays
from rewarp.arrays import IMAGE, KINDS, Geometry, Spec, pillow
from rewarp.compat import _sampling
from rewarp.model import formats
from rewarp.model.filters import Area, Box, Cubic, Filter, Hamming, Lanczos, Linear, MagicSharp, Nearest
from rewarp.model.grid import Grid
from rewarp.model.positions import Matrix
from rewarp.model.roundings import HalvesAway, Truncate
from rewarp.model.separable import Separable
from rewarp.ops import arguments, sampling, separable
from rewarp.ops.conventions import Request, exact_axis, single
from rewarp.ops.engine import Planner, Recipe, freeze, run
from rewarp.ops.layout import MAX_LENGTH, layout_of
from rewarp.ops.resize_options import Options, resizer

Image: TypeAlias = Any
"""A `PIL.Image.Image`. For `rewarp.plan`, a `Spec` with the shape and type of its array."""


class Resampling(enum.IntEnum):
    NEAREST, LANCZOS, BILINEAR, BICUBIC, BOX, HAMMING, MKS2013, MKS2021 = range(8)


class Transform(enum.IntEnum):
    AFFINE, EXTENT, PERSPECTIVE, QUAD, MESH = range(5)


NEAREST, LANCZOS, BILINEAR, BICUBIC, BOX, HAMMING, MKS2013, MKS2021 = Resampling
AFFINE, EXTENT, PERSPECTIVE, QUAD, MESH = Transform

_FILTERS: dict[int, Filter] = {
    NEAREST: Nearest(),
    LANCZOS: Lanczos(),
    BILINEAR: Linear(),
    BICUBIC: Cubic(),
    BOX: Box(),
    HAMMING: Hamming(),
    MKS2013: MagicSharp((3 / 2, -1 / 4)),
    MKS2021: MagicSharp((17 / 12, -35 / 144, 1 / 24, -1 / 144)),
}
_WARP_FILTERS: dict[int, Filter] = {NEAREST: Nearest(), BILINEAR: Linear(), BICUBIC: Cubic(-1)}
_PREMULTIPLIED = {"LA": "La", "RGBA": "RGBa"}
_COEFFICIENTS = {AFFINE: 6, EXTENT: 4, PERSPECTIVE: 8}


def resize(
    image: Image,
    size: Sequence[int],
    resample: int | None = None,
    box: Sequence[float] | None = None,
    reducing_gap: float | None = None,
) -> Image:
    """`Image.resize`. `size` is (width, height), and the default filter is `BICUBIC`."""
    mode = _mode(image)
    resample = BICUBIC if resample is None else arguments.choice("resample", resample, _FILTERS)
    if mode in ("1", "P"):
        resample = NEAREST
    if reducing_gap is not None:
        if arguments.number("reducing_gap", reducing_gap) < 1:
            raise ValueError(f"reducing_gap is {reducing_gap}, but must be at least 1, or None")
        if resample != NEAREST and type(image) is not Spec:
            return _in_two_steps(image, size, resample, box, reducing_gap)
    return _run(_plan_resize, (size, resample, box, mode in _PREMULTIPLIED), image)


def rotate(
    image: Image,
    angle: float,
    resample: int = NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    translate: Sequence[float] | None = None,
    fillcolor: Any = None,
) -> Image:
    """`Image.rotate`: anticlockwise by `angle` degrees about `center`, in pixel-edge units, and then translated."""
    _mode(image)
    angle = arguments.number("angle", freeze(angle)) % 360
    if not (angle or center or translate) and type(image) is not Spec:
        return image.copy()
    width, height = size = image.shape[1::-1] if type(image) is Spec else image.size
    cosine, sine = round(math.cos(math.radians(angle)), 15), round(math.sin(math.radians(angle)), 15)
    centre_x, centre_y = (width / 2, height / 2) if center is None else center
    shift_x, shift_y = translate or (0, 0)

    def turned(x: float, y: float, origin_x: float, origin_y: float) -> tuple[float, float]:
        return cosine * x - sine * y + origin_x, sine * x + cosine * y + origin_y

    origin = turned(-centre_x - shift_x, -centre_y - shift_y, centre_x, centre_y)
    if not (center or translate) and (angle % 180 == 0 or (angle % 90 == 0 and (expand or width == height))):
        resample, size = NEAREST, (height, width) if angle % 180 else size
    elif expand:
        corners = [turned(x, y, *origin) for x in (0, width) for y in (0, height)]
        size = tuple(math.ceil(max(axis)) - math.floor(min(axis)) for axis in zip(*corners, strict=True))
    x, y = turned((width - size[0]) / 2, (height - size[1]) / 2, *origin)
    return transform(image, size, AFFINE, (cosine, -sine, x, sine, cosine, y), resample, fillcolor=fillcolor)


def transform(
    image: Image,
    size: Sequence[int],
    method: Any,
    data: Sequence[float] | None = None,
    resample: int = NEAREST,
    fill: int = 1,
    fillcolor: Any = None,
) -> Image:
    """`Image.transform`, for `AFFINE`, `EXTENT` and `PERSPECTIVE`. As in Pillow, `fill` has no effect."""
    mode = _mode(image)
    if hasattr(method, "getdata"):
        method, data = method.getdata()
    count = _COEFFICIENTS[arguments.choice("method", method, _COEFFICIENTS)]
    arguments.choice("resample", resample, _WARP_FILTERS)
    if mode in _PREMULTIPLIED and resample != NEAREST and type(image) is not Spec:
        premultiplied = image.convert(_PREMULTIPLIED[mode])
        return transform(premultiplied, size, method, data, resample, fill, fillcolor).convert(mode)
    if data is None or len(data) < count:
        raise ValueError(f"data is {data!r}, but method {Transform(method).name} needs {count} numbers")
    numbers, (height, width) = list(map(float, data[:count])), _size(size)
    if not math.isfinite(sum(numbers)):
        raise ValueError(f"data must be finite, not {data!r}")
    if method == EXTENT:
        left, top, right, bottom = numbers
        numbers = [(right - left) / (width or 1), 0, left, 0, (bottom - top) / (height or 1), top]
    resample = NEAREST if mode in ("1", "P") else resample
    matrix = _matrix(numbers, width, height, resample == NEAREST and not mode.startswith("I;"))
    colour: Any = 0
    if fillcolor is not None and type(image) is not Spec:
        sample = pillow.module().new(mode, (1, 1), fillcolor)
        colour = freeze(np.asarray(pillow.pixels(sample))[0, 0])
    return _run(_plan_transform, ((height, width), resample, colour), image, matrix)


def _mode(image: Image) -> str:
    if type(image) is Spec:
        return {2: "LA", 4: "RGBA"}.get(math.prod(image.shape[2:]), "")
    if KINDS[type(image)] is not IMAGE:
        raise TypeError(f"image must be a Pillow image, not {type(image).__name__}; rewarp.resize takes arrays")
    return str(image.mode)


def _size(size: Any) -> tuple[int, ...]:
    """In array order."""
    try:
        width, height = map(operator.index, size)
    except (TypeError, ValueError):
        raise TypeError(f"size must be (width, height) in integers, not {size!r}") from None
    if not (0 <= width <= MAX_LENGTH and 0 <= height <= MAX_LENGTH):
        raise ValueError(f"size is {size}, but each length must be from 0 to {MAX_LENGTH}")
    return height, width


def _run(planner: Planner, options: tuple[Any, ...], image: Image, *others: Any) -> Image:
    if type(image) is not Spec:
        return pillow.image_like(image, run(planner, options, None, pillow.pixels(image), *others))
    bands = image.shape[2:]
    result = run(planner, options, None, Spec(image.shape[:2] + (4,) * len(bands), image.element), *others)
    return Spec(result.shape[:2] + bands, result.element, notes=result.notes)


def _grids(x: Geometry, size: tuple[int, ...]) -> tuple[Grid, Geometry, Grid]:
    """The source, and the result, which keeps even its byte order."""
    layout = layout_of(x, None, 2, "image")
    result = layout.result(x, size, x.element, None)
    return layout.grid(x), result, layout.grid(result)


def _regions(box: Any, size: Sequence[int]) -> tuple[tuple[float, float], ...]:
    """The edges of `box` along each axis, in array order."""
    if box is None:
        return tuple((0, length) for length in size)
    if type(box) is not tuple or len(box) != 4:
        raise TypeError(f"box must be (left, top, right, bottom), not {box!r}")
    left, top, right, bottom = (arguments.number("box", edge) for edge in box)
    if not (0 <= left <= right and single(right) <= size[1] and 0 <= top <= bottom and single(bottom) <= size[0]):
        raise ValueError(f"box is {box}, but (left, top, right, bottom) must lie within (0, 0) to {size[::-1]}")
    return (top, bottom), (left, right)


def _plan_resize(options: tuple[Any, ...], x: Geometry, _: None) -> Recipe:
    size, resample, box, has_alpha = options
    source, result, target = _grids(x, _size(size))
    if 0 in target.size or 0 in source.size:
        raise ValueError(f"size is {size} and the image's {source.size[::-1]}, but no width or height can be 0")
    checked = resizer(Options(alpha=has_alpha, like="pillow"), 2, x.element, source.channels, True)
    checked = checked._replace(filters=(_FILTERS[resample],) * 2)
    return separable.recipe(checked.problem(source, target, target.size, _regions(box, source.size)), result)


def _in_two_steps(image: Image, size: Any, resample: int, box: Any, gap: float) -> Image:
    """First take the means of whole cells, as large as leaves the filter `gap` pixels to a step."""
    regions, cells, rest = _regions(freeze(box), image.size[::-1]), [], []
    for (start, end), count, length in zip(regions, _size(size), image.size[::-1], strict=True):
        step = (end - start) / (count or 1)
        factor, support = int(step / gap) or 1, (_FILTERS[resample].radius - 0.5) * step
        first = max(0, int(start - support))
        cells.append((first, min(length, math.ceil(end + support)), factor))
        rest.append(((start - first) / factor, (end - first) / factor))
    if cells[0][2] == cells[1][2] == 1:
        return resize(image, size, resample, box)
    if image.mode in _PREMULTIPLIED:
        return _in_two_steps(image.convert(_PREMULTIPLIED[image.mode]), size, resample, box, gap).convert(image.mode)
    (top, bottom), (left, right) = rest
    return resize(_run(_plan_reduce, tuple(cells), image), size, resample, (left, top, right, bottom))


def _plan_reduce(cells: tuple[tuple[int, int, int], ...], x: Geometry, _: None) -> Recipe:
    """The last cell of an axis may be short, so there are up to four parts, each with its own rounding."""
    source, result, target = _grids(x, tuple(-((start - end) // factor) for start, end, factor in cells))
    runs = []  # along each axis: a request, and its first output
    for (start, end, factor), length in zip(cells, source.size, strict=True):
        count, rest = divmod(end - start, factor)
        spans = [(count, (start, end - rest), 0)] * (count > 0) + [(1, (end - rest, end), count)] * (rest > 0)
        runs.append([(Request(Area(), length, n, box, None, False, "centers", None), at) for n, box, at in spans])
    parts = []
    for (down, row), (across, column) in itertools.product(*runs):
        axes = exact_axis(down), exact_axis(across)
        problem = Separable(axes, source, target._replace(size=(down.result, across.result)), x.element.native)
        area = round(axes[0].stretch * axes[1].stretch)
        if x.element.name == "uint8" and area & area - 1:
            # Pillow multiplies by a reciprocal that is rounded down, so a mean that only just rounds up does not.
            problem = problem._replace(numerics="floats", requantisation=(1.0, (area // 2 - 0.5) / area - 0.5))
        elif formats.is_integer(x.element):
            problem = problem._replace(numerics="floats", rounding=HalvesAway())
        parts.append((separable.recipe(problem, result), row * target.strides[0] + column * target.strides[1]))

    def work(address: Any, pixels: Any) -> None:
        for part, offset in parts:
            separable.perform(part, arrays.address(address) + offset, pixels)

    return Recipe(result, work, parts[0][0].explain, sum(part.memory for part, _ in parts))


def _matrix(numbers: list[float], width: int, height: int, is_stepped: bool) -> Any:
    """From Pillow's coefficients, which are in pixel-edge units, the matrix between pixel centres."""
    a, b, c, d, e, f, *depth = numbers
    x, y = c + a * 0.5 + b * 0.5, f + d * 0.5 + e * 0.5
    if depth:
        g, h = depth
        w = 1 + g * 0.5 + h * 0.5
        return np.array(((a - g / 2, b - h / 2, x - w / 2), (d - g / 2, e - h / 2, y - w / 2), (g, h, w)))
    if is_stepped and (b or d):
        # Pillow steps in 16.16 fixed point, as long as the farthest corner fits that.
        across = abs(a * width + b * height + 2 * c) + abs(a * width) + abs(b * height)
        down = abs(d * width + e * height + 2 * f) + abs(d * width) + abs(e * height)
        if max(across, down) < 2**16:
            a, b, x, d, e, y = [(number * 65536 + 0.5) // 1 / 65536 for number in (a, b, x, d, e, y)]
    return np.array(((a, b, x - 0.5), (d, e, y - 0.5)))


def _plan_transform(options: tuple[Any, ...], x: Geometry, matrix: Geometry, _: None) -> Recipe:
    size, resample, fill = options
    source, result, target = _grids(x, size)
    is_nearest = resample == NEAREST
    positions = Matrix(matrix.shape[0] == 3)
    maps, border = _sampling.one_matrix(matrix, size), "constant" if is_nearest else "edge"
    problem = _sampling.problem(source, target, positions, maps, _WARP_FILTERS[resample], border, fill)
    if not is_nearest:
        rounding = Truncate(8) if formats.is_integer(x.element) else None
        problem = problem._replace(reach=0.5, reach_is_open=True, rounding=rounding)
    return sampling.recipe(problem, result)
