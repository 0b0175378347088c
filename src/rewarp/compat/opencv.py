"""OpenCV 5's geometric transformations: `from rewarp.compat import opencv as cv2`.

>>> import numpy as np
>>> resize(np.uint8([[10, 20, 30, 40]]), (2, 1), interpolation=INTER_AREA)
array([[15, 35]], dtype=uint8)
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewarp import lang
from rewarp.arrays import Element, Geometry, Spec
from rewarp.compat import _maps, _sampling
from rewarp.model import formats
from rewarp.model.adjustments import Adjustment, Cut, Snap, half_up
from rewarp.model.filters import Cubic, Filter, Lanczos, Linear, Nearest
from rewarp.model.grid import Grid
from rewarp.model.placements import Quantised, RunningSum
from rewarp.model.positions import Maps, Matrix
from rewarp.model.roundings import HalvesAway
from rewarp.ops import arguments, matrices, sampling, separable
from rewarp.ops.arguments import Array
from rewarp.ops.conventions import CONVENTIONS, Passes, Request, single
from rewarp.ops.engine import Planner, Recipe, freeze, run
from rewarp.ops.layout import Layout, parse_layout, result_geometry
from rewarp.ops.resize_options import Options, sizing

INTER_NEAREST, INTER_LINEAR, INTER_CUBIC, INTER_AREA, INTER_LANCZOS4 = range(5)
INTER_LINEAR_EXACT, INTER_NEAREST_EXACT, INTER_MAX = 5, 6, 7
INTER_BITS, INTER_BITS2, INTER_TAB_SIZE, INTER_TAB_SIZE2 = 5, 10, 32, 1024
WARP_FILL_OUTLIERS, WARP_INVERSE_MAP, WARP_RELATIVE_MAP = 8, 16, 32
BORDER_CONSTANT, BORDER_REPLICATE, BORDER_REFLECT, BORDER_WRAP, BORDER_REFLECT_101, BORDER_TRANSPARENT = range(6)
BORDER_REFLECT101 = BORDER_DEFAULT = BORDER_REFLECT_101
BORDER_ISOLATED = 16
ALGO_HINT_DEFAULT, ALGO_HINT_ACCURATE, ALGO_HINT_APPROX = range(3)
CV_16UC1, CV_32FC1, CV_16SC2, CV_32FC2 = _maps.CV_16UC1, _maps.CV_32FC1, _maps.CV_16SC2, _maps.CV_32FC2

_METHODS = dict(enumerate(("nearest", "linear", "cubic", "area", "lanczos", "linear", "nearest")))
_WARP_FILTERS: dict[int, Filter] = dict(enumerate((Nearest(), Linear(), Cubic(-0.75), Linear(), Lanczos(4))))
_BORDERS = dict(enumerate(("constant", "edge", "symmetric", "wrap", "reflect", "constant")))
_WARP_FLAGS = WARP_INVERSE_MAP | WARP_FILL_OUTLIERS
_ndarray, _FLOAT64 = np.ndarray, np.dtype(np.float64)


def resize(
    src: Array,
    dsize: Sequence[int] | None,
    dst: Array = None,
    fx: float = 0,
    fy: float = 0,
    interpolation: int = INTER_LINEAR,
) -> Array:
    """`cv2.resize`. `dsize` is (width, height); if it is None or empty, `fx` and `fy` set the size."""
    if dst is None:
        return run(_plan_resize, (dsize, fx, fy, interpolation), None, src)
    return _into(_plan_resize, (dsize, fx, fy, interpolation), dst, src)


def remap(
    src: Array,
    map1: Array,
    map2: Array,
    interpolation: int,
    dst: Array = None,
    borderMode: int = BORDER_CONSTANT,
    borderValue: float | Sequence[float] = 0,
    hint: int = ALGO_HINT_DEFAULT,
) -> Array:
    """`cv2.remap`, with an x and a y map, one map of pairs, or the fixed-point maps of `convertMaps`."""
    options = interpolation, borderMode, borderValue, hint
    if map2 is None or (type(map2) is _ndarray and not map2.size):
        return _into(_plan_remap, options, dst, src, map1)
    if type(map1) is _ndarray and map1.ndim == 3 and map1.strides[2] != map1.itemsize:
        map1 = np.ascontiguousarray(map1)  # each fixed-point pair is read as one word
    return _into(_plan_remap, options, dst, src, map1, map2)


def warpAffine(
    src: Array,
    M: Array,
    dsize: Sequence[int] | None,
    dst: Array = None,
    flags: int = INTER_LINEAR,
    borderMode: int = BORDER_CONSTANT,
    borderValue: float | Sequence[float] = 0,
    hint: int = ALGO_HINT_DEFAULT,
) -> Array:
    """`cv2.warpAffine`. The 2x3 matrix maps the source to the result, or back with `WARP_INVERSE_MAP`."""
    M, has_ties = _matrix(M, (2, 3), flags)
    return _into(_plan_warp, (has_ties, dsize, flags, borderMode, borderValue, hint), dst, src, M)


def warpPerspective(
    src: Array,
    M: Array,
    dsize: Sequence[int] | None,
    dst: Array = None,
    flags: int = INTER_LINEAR,
    borderMode: int = BORDER_CONSTANT,
    borderValue: float | Sequence[float] = 0,
    hint: int = ALGO_HINT_DEFAULT,
) -> Array:
    """`cv2.warpPerspective`. The 3x3 matrix maps the source to the result, or back with `WARP_INVERSE_MAP`."""
    M, has_ties = _matrix(M, (3, 3), flags)
    return _into(_plan_warp, (has_ties, dsize, flags, borderMode, borderValue, hint), dst, src, M)


def getRotationMatrix2D(center: Sequence[float], angle: float, scale: float) -> Array:
    """`cv2.getRotationMatrix2D`: a turn of `angle` degrees, anticlockwise as displayed, about `center` as (x, y)."""
    if len(center) != 2:
        raise ValueError(f"center must be (x, y), not {center!r}")
    x, y, turn = single(center[0]), single(center[1]), float(angle) * (math.pi / 180)
    cosine, sine = math.cos(turn) * float(scale), math.sin(turn) * float(scale)
    return np.array([[cosine, sine, (1 - cosine) * x - sine * y], [-sine, cosine, sine * x + (1 - cosine) * y]], float)


def convertMaps(
    map1: Array,
    map2: Array,
    dstmap1type: int,
    dstmap1: Array = None,
    dstmap2: Array = None,
    nninterpolation: bool = False,
) -> tuple[Array, Array]:
    """`cv2.convertMaps`, among `CV_32FC1`, `CV_32FC2` and `CV_16SC2`. A map that the form lacks is None."""
    return _maps.convert((map1, map2), dstmap1type, (dstmap1, dstmap2), nninterpolation)


class _Unsuitable(Exception):
    """`dst` has another shape or type than the result, so a new array takes its place."""


def _into(planner: Planner, options: tuple[Any, ...], dst: Array, *inputs: Array) -> Array:
    try:
        return run(planner, options, dst, *inputs)
    except _Unsuitable:
        return run(planner, options, None, *inputs)


def _matrix(matrix: Array, shape: tuple[int, int], flags: int) -> tuple[Array, bool]:
    """The matrix from the result to the source, and whether it can put many positions exactly between two pixels."""
    if type(matrix) is not _ndarray or matrix.dtype != _FLOAT64:
        matrix = matrices.numbers_of("M", matrix)
    if matrix.shape != shape:
        raise ValueError(f"M has shape {matrix.shape}, but needs the shape {shape}")
    return (matrix, False) if type(matrix) is Spec else _to_source(matrix.tobytes(), flags)


@functools.lru_cache(64)
def _to_source(stored: bytes, flags: Any) -> tuple[Array, bool]:
    _filter("flags", flags, _WARP_FLAGS)
    flags = INTER_LINEAR if flags is None else int(flags)
    a, b, c, d, e, f, *depth = entries = list(memoryview(stored).cast("d"))
    if not all(map(math.isfinite, entries)):
        raise ValueError(f"M must be finite, but holds {entries}")
    if depth and not flags & WARP_INVERSE_MAP:
        g, h, i = depth
        x, y, w = e * i - f * h, f * g - d * i, d * h - e * g
        adjugate = x, c * h - b * i, b * f - c * e, y, a * i - c * g, c * d - a * f, w, b * g - a * h, a * e - b * d
        gain = _reciprocal(a * x + b * y + c * w)
        entries = [entry * gain for entry in adjugate]
    elif not flags & WARP_INVERSE_MAP:
        gain = _reciprocal(a * e - b * d)
        a, b, d, e = e * gain, -b * gain, -d * gain, a * gain
        entries = [a, b, -a * c - b * f, d, e, -d * c - e * f]
    is_nearest = flags & INTER_MAX == INTER_NEAREST
    has_ties = is_nearest and (bool(depth) or _has_ties(entries[:3]) or _has_ties(entries[3:]))
    return np.array(entries).reshape(-1, 3), has_ties


def _has_ties(row: list[float]) -> bool:
    return any(entry % 1 for entry in row) and not any(entry * 1024 % 1 for entry in row)


def _reciprocal(determinant: float) -> float:
    return 1 / determinant if determinant else 0.0  # a singular matrix has the inverse 0


def _layout(src: Geometry) -> Layout:
    if len(src.shape) not in (2, 3) or 0 in src.shape:
        raise ValueError(f"src has shape {src.shape}, but must be (height, width[, channels]) and not empty")
    return parse_layout("HWC"[: len(src.shape)])


def _size(dsize: Any) -> tuple[int, ...] | None:
    """In array order, or None if it is empty."""
    if dsize is None:
        return None
    if type(dsize) is not tuple or len(dsize) != 2 or not all(map(arguments.is_whole, dsize)):
        raise TypeError(f"dsize must be (width, height) in integers, or None, not {dsize!r}")
    return arguments.size_of(dsize[::-1], "dsize") if min(dsize) > 0 else None


def _result(source: Grid, size: tuple[int, ...], dst: Geometry | None) -> tuple[Geometry, Grid]:
    """A new result has no axis for a single channel."""
    shape = (*size, source.channels)
    if source.channels == 1 and (dst is None or len(dst.shape) == 2):
        shape = size
    if dst is not None and (dst.shape != shape or dst.element.name != source.element.name):
        raise _Unsuitable
    result = result_geometry(shape, source.element.native, "numpy", dst)
    return result, _layout(result).grid(result)


def _nearest_exact(requests: list[Request], element: Element, channels: int) -> Passes:
    steps = [request.source / request.result for request in requests]
    return Passes([one.axis(RunningSum(), (step, 0, 1), step, None) for one, step in zip(requests, steps, strict=True)])


def _linear_exact(requests: list[Request], element: Element, channels: int) -> Passes:
    """Weights of 8 bits, whose sums with 8-bit values float32 holds exactly. Wider values have wider weights."""
    steps = [1 / (request.scale or request.result / request.source) for request in requests]
    if not formats.is_integer(element) or all(request.is_whole for request in requests):
        return CONVENTIONS["opencv"].passes(requests, element, channels)
    placement = Quantised({"uint8": 2**8, "int32": 2**32}.get(element.name, 2**16))
    axes = [one.axis(placement, (step, 0, 1), step, "edge") for one, step in zip(requests, steps, strict=True)]
    return Passes(axes, "floats")


def _plan_resize(options: tuple[Any, ...], src: Geometry, dst: Geometry | None) -> Recipe:
    dsize, fx, fy, interpolation = options
    interpolation = INTER_LINEAR if interpolation is None else interpolation
    method, size = _METHODS[arguments.choice("interpolation", interpolation, _METHODS)], _size(dsize)
    if not size and min(arguments.number("fx", fx), arguments.number("fy", fy)) <= 0:
        raise ValueError(f"dsize is {dsize!r}, so fx and fy must be positive, but they are {fx} and {fy}")
    given = Options(method, like="opencv")
    _, source, resizer, size, regions, scales = sizing(
        src, size, None if size else (fy, fx), None, _layout(src).letters, given
    )
    if 0 in size:
        raise ValueError(f"fx={fx} and fy={fy} leave no pixels of src, whose shape is {src.shape}; use larger ones")
    if interpolation >= INTER_LINEAR_EXACT:
        passes = _linear_exact if interpolation == INTER_LINEAR_EXACT else _nearest_exact
        resizer = resizer._replace(convention=resizer.convention._replace(passes=passes))
    result, target = _result(source, size, dst)
    problem = resizer.problem(source, target, size, regions, scales)
    if interpolation == INTER_LINEAR_EXACT and formats.is_integer(src.element):
        problem = problem._replace(rounding=HalvesAway())
    return separable.recipe(problem, result)


def _filter(name: str, flags: Any, allowed: int) -> Filter:
    flags = INTER_LINEAR if flags is None else flags  # to OpenCV, None is an argument that was left out
    if not arguments.is_whole(freeze(flags)) or int(flags) & ~allowed not in _WARP_FILTERS:
        raise ValueError(
            f"{name} is {flags!r}; use INTER_NEAREST, INTER_LINEAR, INTER_CUBIC, INTER_AREA or INTER_LANCZOS4, "
            f"with or without {'WARP_RELATIVE_MAP' if allowed & WARP_RELATIVE_MAP else 'WARP_INVERSE_MAP'}"
        )
    return _WARP_FILTERS[int(flags) & ~allowed]


def _is_tabulated(filter: Filter, source: Grid) -> bool:
    """Whether OpenCV uses its older code, which rounds positions to 1/32 pixel."""
    if isinstance(filter, Lanczos | Cubic):
        return isinstance(filter, Lanczos)
    types = ("uint8", "uint16", "float32", *("int16",) * (filter == Nearest()))
    return source.channels not in (1, 3, 4) or source.element.name not in types


def _recipe(
    source: Grid,
    size: tuple[int, ...],
    filter: Filter,
    is_tabulated: bool,
    positions: Any,
    maps: tuple[Grid, ...],
    options: Sequence[Any],
    dst: Geometry | None,
) -> Recipe:
    mode, value, hint = (0 if option is None else option for option in options)
    arguments.choice("hint", hint, (ALGO_HINT_DEFAULT, ALGO_HINT_ACCURATE, ALGO_HINT_APPROX))
    mode = arguments.choice("borderMode", int(mode) & ~BORDER_ISOLATED if arguments.is_whole(mode) else mode, _BORDERS)
    result, target = _result(source, size, dst)
    border, is_transparent = _BORDERS[mode], mode == BORDER_TRANSPARENT
    fill = _border_value(value if mode == BORDER_CONSTANT else 0, source)
    if is_transparent and is_tabulated and filter != Nearest():
        border = "edge" if filter == Linear() else "reflect"
        positions = dataclasses.replace(positions, adjustments=(*positions.adjustments, Cut(0, 1 - 1 / INTER_TAB_SIZE)))
    elif is_transparent and dst is not None and not (target.is_packed and dst.element == source.element):
        raise ValueError("BORDER_TRANSPARENT needs a dst with contiguous rows, in the byte order of src")
    problem = _sampling.problem(source, target, positions, maps, filter, border, fill)
    return sampling.recipe(problem._replace(transparent=is_transparent and dst is not None), result)


def _border_value(value: Any, source: Grid) -> tuple[float, ...]:
    """A scalar has four numbers: those left out are 0, and further channels start over."""
    numbers = value if type(value) is tuple else (value,)
    if len(numbers) > 4 or not all(isinstance(number, int | float) for number in numbers):
        raise TypeError(f"borderValue must be a number or up to four, not {value!r}")
    fill = [(*numbers, 0, 0, 0, 0)[channel % 4] for channel in range(source.channels)]
    if formats.is_integer(source.element):
        low, high = formats.storage(source.element).limits
        fill = [round(min(high, max(low, number))) for number in fill]
    return tuple(fill) if len(set(fill)) > 1 else (fill[0],)


def _plan_warp(options: tuple[Any, ...], src: Geometry, matrix: Geometry, dst: Geometry | None) -> Recipe:
    (has_ties, dsize, flags, *others), is_perspective = options, matrix.shape[0] == 3
    source, filter = _layout(src).grid(src), _filter("flags", flags, _WARP_FLAGS)
    size, is_tabulated = _size(dsize) or source.size, _is_tabulated(filter, source)
    parts = 1 if filter == Nearest() else INTER_TAB_SIZE
    if is_tabulated and not is_perspective:
        positions = Matrix(False, adjustments=(Snap(half_up, parts),), grain=1024)
    else:
        snaps = is_tabulated or has_ties  # rounding ties to even takes time, so near-ties do without
        positions = Matrix(is_perspective, adjustments=(Snap(lang.rint, parts),) * snaps)
    return _recipe(source, size, filter, is_tabulated, positions, _sampling.one_matrix(matrix, size), others, dst)


def _plan_remap(options: tuple[Any, ...], src: Geometry, *others: Any) -> Recipe:
    (interpolation, *rest), (*given, dst) = options, others
    source, filter = _layout(src).grid(src), _filter("interpolation", interpolation, WARP_RELATIVE_MAP)
    is_fixed, is_relative = _maps.form_of(*given) == CV_16SC2, bool(interpolation & WARP_RELATIVE_MAP)
    maps = tuple(_layout(array).grid(array) for array in given)
    is_tabulated = _is_tabulated(filter, source) or (is_fixed and type(filter) is not Cubic)
    adjustments: tuple[Adjustment, ...] = ()
    if not is_fixed and (is_tabulated or filter == Nearest()):
        adjustments = (Snap(lang.rint, 1 if filter == Nearest() else INTER_TAB_SIZE),)
    positions = Maps((given[0].element, given[-1].element), is_relative, adjustments=adjustments)
    if is_fixed and len(given) == 2:
        positions = _maps.packed(is_relative)
    return _recipe(source, maps[0].size, filter, is_tabulated, positions, maps, rest, dst)
