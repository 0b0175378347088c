"""`Image.rotate` and `Image.transform`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewarp import arrays
from rewarp.arrays import Geometry, Spec, pillow
from rewarp.compat import _sampling
from rewarp.compat.pillow.images import PREMULTIPLIED, Image, Resampling, Transform, grids, mode_of, size_of, through
from rewarp.model import formats
from rewarp.model.filters import Cubic, Filter, Linear, Nearest
from rewarp.model.grid import Grid
from rewarp.model.positions import AFFINE, Matrix
from rewarp.model.roundings import Truncate
from rewarp.model.sampling import Sampling, encode
from rewarp.ops import arguments, matrices, sampling, separable
from rewarp.ops.engine import Planner, Recipe, freeze, run

_NEAREST = Resampling.NEAREST
_FILTERS: dict[int, Filter] = {_NEAREST: Nearest(), Resampling.BILINEAR: Linear(), Resampling.BICUBIC: Cubic(-1)}
_COEFFICIENTS = {Transform.AFFINE: 6, Transform.EXTENT: 4, Transform.PERSPECTIVE: 8, Transform.QUAD: 8}
_METHODS = frozenset(Transform)
_MATRIX_BYTES = 48


def rotate(
    image: Image,
    angle: float,
    resample: int = _NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    translate: Sequence[float] | None = None,
    fillcolor: Any = None,
) -> Image:
    """`Image.rotate`: anticlockwise by `angle` degrees about `center`, in pixel-edge units, and then translated."""
    mode, is_planned = mode_of(image), type(image) is Spec
    size = image.shape[1::-1] if is_planned else image.size
    if type(angle) not in (int, float) or center is not None or translate is not None:
        angle, center, translate = freeze((angle, center, translate))
    size, numbers, is_transposed = _turn(size, angle, bool(expand), center, translate)
    if is_transposed:
        if numbers[0] == 1 and not is_planned:
            return image.copy()
        resample, fillcolor = _NEAREST, None
    return _by_matrix(image, mode, size, numbers, _filter(mode, resample), fillcolor)


def transform(
    image: Image,
    size: Sequence[int],
    method: Any,
    data: Sequence[Any] | None = None,
    resample: int = _NEAREST,
    fill: int = 1,
    fillcolor: Any = None,
) -> Image:
    """`Image.transform`. As in Pillow, `fill` has no effect."""
    mode, (height, width) = mode_of(image), size_of(size)
    if hasattr(method, "getdata"):
        method, data = method.getdata()
    size, resample = (width, height), _filter(mode, resample)
    if arguments.choice("method", method, _METHODS) == Transform.MESH:
        return _by_mesh(image, mode, size, data, resample, fillcolor)
    count = _COEFFICIENTS[method]
    if data is None or len(data) < count:
        raise ValueError(f"data is {data!r}, but method {Transform(method).name} needs {count} numbers")
    numbers = tuple(map(float, data[:count]))
    if method == Transform.QUAD:
        return _by_mesh(image, mode, size, [((0, 0, width, height), numbers)], resample, fillcolor)
    if method == Transform.EXTENT:
        left, top, right, bottom = numbers
        numbers = ((right - left) / (width or 1), 0, left, 0, (bottom - top) / (height or 1), top)
    return _by_matrix(image, mode, size, numbers, resample, fillcolor)


def _filter(mode: str, resample: int) -> int:
    arguments.choice("resample", resample, _FILTERS)
    return _NEAREST if mode in pillow.UNBLENDED else resample


@functools.lru_cache(64)
def _turn(size: Any, angle: Any, expand: bool, center: Any, translate: Any) -> tuple[Any, tuple[float, ...], bool]:
    """The result's size, the coefficients, and whether they only reorder the pixels."""
    (width, height), angle = size, arguments.number("angle", angle) % 360
    cosine, sine = round(math.cos(math.radians(angle)), 15), round(math.sin(math.radians(angle)), 15)
    centre_x, centre_y = (width / 2, height / 2) if center is None else center
    shift_x, shift_y = translate or (0, 0)

    def turned(x: float, y: float, origin_x: float, origin_y: float) -> tuple[float, float]:
        return cosine * x - sine * y + origin_x, sine * x + cosine * y + origin_y

    origin = turned(-centre_x - shift_x, -centre_y - shift_y, centre_x, centre_y)
    is_transposed = not (center or translate) and angle % (90 if expand or width == height else 180) == 0
    if is_transposed:
        size = (height, width) if angle % 180 else size
    elif expand:
        corners = [turned(x, y, *origin) for x in (0, width) for y in (0, height)]
        size = tuple(math.ceil(max(axis)) - math.floor(min(axis)) for axis in zip(*corners, strict=True))
    x, y = turned((width - size[0]) / 2, (height - size[1]) / 2, *origin)
    return size, (cosine, -sine, x, sine, cosine, y), is_transposed


def _run(planner: Planner, image: Image, mode: str, options: tuple[Any, ...], fillcolor: Any, numbers: Any) -> Image:
    """`options` starts with the size and the filter. The planner gets the stored fill after them."""
    premultiplies, colour, palette = options[1] != _NEAREST and mode in PREMULTIPLIED, 0, None
    if fillcolor is not None and type(image) is not Spec:
        if mode in ("P", "PA") and image.palette:
            fillcolor, palette = _in_palette(image, fillcolor)
        swatch = pillow.module().new(PREMULTIPLIED[mode] if premultiplies else mode, (1, 1), fillcolor)
        colour = freeze(np.asarray(pillow.pixels(swatch))[0, 0])
    options = (*options, colour)
    result = through(image, options[0], lambda source: run(planner, options, None, source, numbers), premultiplies)
    if palette:
        result.putpalette(palette.tobytes(), palette.mode)
    return result


def _in_palette(image: Image, colour: Any) -> tuple[Any, Any]:
    """A colour's index, and a copy of the palette that has it."""
    if isinstance(colour, str):
        colour = pillow.module().new("RGBA", (1, 1), colour).getpixel((0, 0))
    if not isinstance(colour, tuple) or len(colour) < 3:
        return colour, None
    image.load()
    palette = image.palette.copy()
    if image.mode == "PA":
        return (palette.getcolor(colour[:3], image), (*colour, 255)[3]), palette
    return palette.getcolor(colour, image), palette


def _by_matrix(image: Image, mode: str, size: Any, numbers: tuple[float, ...], resample: int, fillcolor: Any) -> Image:
    matrix = _matrix(numbers, size, resample == _NEAREST and not mode.startswith("I;"))
    return _run(_plan_matrix, image, mode, (size, resample), fillcolor, matrix)


@functools.lru_cache(64)
def _matrix(numbers: tuple[float, ...], size: tuple[int, int], is_stepped: bool) -> Any:
    """From Pillow's coefficients, which are in pixel-edge units, the matrix between pixel centres."""
    if not math.isfinite(sum(numbers)):
        raise ValueError(f"data must be finite, not {numbers!r}")
    (a, b, c, d, e, f, *depth), (width, height) = numbers, size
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


def _problem(
    source: Grid, target: Grid, positions: Matrix, maps: Grid, resample: int, fill: Any, overlays: bool = False
) -> Sampling:
    """If it `overlays`, a pixel outside the source keeps what the result holds."""
    if resample == _NEAREST and not overlays:
        return _sampling.problem(source, target, positions, (maps,), Nearest(), "constant", fill)
    rounding = Truncate(8) if resample != _NEAREST and formats.is_integer(source.element) else None
    problem = _sampling.problem(source, target, positions, (maps,), _FILTERS[resample], "edge", fill)
    return problem._replace(reach=0.5, reach_is_open=True, rounding=rounding, transparent=overlays)


def _plan_matrix(options: tuple[Any, ...], x: Geometry, matrix: Geometry, _: None) -> Recipe:
    size, resample, fill = options
    layout, source, result, target = grids(x, size_of(size), None)
    (maps,) = _sampling.one_matrix(matrix, target.size)
    return sampling.recipe(_problem(source, target, Matrix(matrix.shape[0] == 3), maps, resample, fill), result, layout)


def _by_mesh(image: Image, mode: str, size: Any, mesh: Any, resample: int, fillcolor: Any) -> Image:
    """Along a row, a quadrilateral's map is affine. So each box is a batch of rows, with a matrix for each."""
    try:
        pairs = list(mesh)
        boxes = np.array([box for box, _ in pairs], np.int64).reshape(len(pairs), 4)
        corners = np.array([quad for _, quad in pairs], np.float64).reshape(len(pairs), 4, 2)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"data is {mesh!r:.80}, but MESH needs pairs of a box and 8 numbers") from None
    matrices.check_finite("data", corners)
    within = boxes.clip(0, size * 2)  # as in Pillow, a box that starts outside also has its origin moved
    kept = (within[:, 2:] > within[:, :2]).all(1)
    (north_west, south_west, south_east, north_east), within = corners[kept].transpose(1, 0, 2), within[kept]
    across, down = (1 / (boxes[kept, 2:] - boxes[kept, :2])).T[..., None]
    terms = north_west, (north_east - north_west) * across, (south_west - north_west) * down
    twist, heights = (south_east - south_west - north_east + north_west) * across * down, within[:, 3] - within[:, 1]
    origin, along, downwards, twist = np.repeat([*terms, twist], heights, 1)
    y = (np.arange(len(origin)) - np.repeat(heights.cumsum() - heights, heights) + 0.5)[:, None]
    rows = np.zeros((len(origin), 2, 3))
    rows[..., 0] = along + twist * y
    rows[..., 2] = origin + downwards * y + rows[..., 0] * 0.5 - 0.5
    options = size, resample, within.tobytes(), fillcolor is not None and len(pairs) > 1
    return _run(_plan_mesh, image, mode, options, fillcolor, rows)


def _paint(outputs: Any, result: Geometry, fill: Any) -> None:
    is_on_device = type(outputs) is arrays.Pointer
    canvas = (
        np.empty(result.shape, arrays.numpy_type(result.element))
        if is_on_device
        else _sampling.as_array(outputs, result)
    )
    canvas[:1] = np.frombuffer(encode(fill if type(fill) is tuple else (fill,), result.element), canvas.dtype)
    canvas[1:] = canvas[:1]  # far quicker than repeating a pixel
    if is_on_device:
        outputs.queue.write(outputs, canvas)


def _plan_mesh(options: tuple[Any, ...], x: Geometry, rows: Geometry, _: None) -> Recipe:
    size, resample, stored, overlays, fill = options
    source, result, target = grids(x, size_of(size), None)[1:]
    row_stride, pixel_stride = target.strides

    @functools.cache
    def recipe(height: int, width: int) -> Recipe:
        end = (height - 1) * row_stride + width * pixel_stride
        box = target._replace(batch=height, size=(1, width), batch_stride=row_stride, end=end)
        maps = Grid(rows.element, height, 1, box.size, _MATRIX_BYTES, 0, (0, 0), _MATRIX_BYTES * height)
        return sampling.recipe(
            _problem(source._replace(batch=height), box, AFFINE, maps, resample, fill, overlays), result
        )

    parts, row, boxes = [], 0, np.frombuffer(stored, np.int64).reshape(-1, 4).tolist()
    for left, top, right, bottom in boxes:
        parts.append((recipe(bottom - top, right - left), top * row_stride + left * pixel_stride, row * _MATRIX_BYTES))
        row += bottom - top
    is_covered = boxes == [[0, 0, *size]] and not overlays

    def work(outputs: Any, pixels: Any, numbers: Any) -> None:
        if not is_covered:
            _paint(outputs, result, fill)
        first_output, first_row = arrays.address(outputs), arrays.address(numbers)
        for part, offset, row_offset in parts:
            separable.perform(part, first_output + offset, pixels, first_row + row_offset)

    notes = f"{len(parts)} boxes, with a matrix for each row"
    return Recipe(result, None if 0 in result.shape else work, lambda: notes, 4 * len(stored))
