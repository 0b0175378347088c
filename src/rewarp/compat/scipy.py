"""The interpolation functions of `scipy.ndimage`: `from rewarp.compat import scipy as ndimage`.

>>> import numpy as np
>>> zoom(np.array([0.0, 3.0]), 2, order=1)
array([0., 1., 2., 3.])
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rewarp.arrays import Spec, is_on_device
from rewarp.compat import _slices
from rewarp.compat._ndimage import MODES, Style, plan_affine, plan_coordinates, plan_zoom
from rewarp.model import formats
from rewarp.ops import arguments, matrices
from rewarp.ops.arguments import Array
from rewarp.ops.engine import Planner, freeze, run
from rewarp.ops.warp import turn

_NUMBERS = frozenset(np.dtype(name) for name in formats.NUMBERS if name != "bfloat16")
_ZERO = np.zeros(1)  # the second coordinate of a line's points


def zoom(
    input: Array,
    zoom: float | Sequence[float],
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
    *,
    grid_mode: bool = False,
) -> Array:
    """`ndimage.zoom`. It aligns the outermost pixels' centres, or with `grid_mode` their edges."""
    input, style = _array("input", input), _style(order, mode, cval, prefilter)
    factors = _per_axis("zoom", zoom, input.ndim)
    if not all(0 <= factor < math.inf for factor in factors):
        raise ValueError(f"zoom is {zoom!r}, but must be finite and not negative")
    shape = tuple([round(length * factor) for length, factor in zip(input.shape, factors, strict=True)])
    if grid_mode and mode in ("constant", "wrap"):
        warnings.warn(f"It is recommended to use mode = grid-{mode} instead of {mode} with grid_mode", stacklevel=2)

    def step(source: Array, output: Any, axes: tuple[int, ...]) -> Array:
        size = tuple([shape[axis] if axis in axes else length for axis, length in enumerate(source.shape)])
        if not (grid_mode and mode in ("constant", "wrap")):
            return _run(plan_zoom, (axes, size, bool(grid_mode)), style, source, output)
        steps = [source.shape[axis] / (size[axis] or 1) for axis in axes]
        return _run_affine(source, np.diag(steps), np.divide(steps, 2) - 0.5, axes, size, style, output)

    return _in_steps(step, input, output, _moving(style, np.not_equal(shape, input.shape)))


def shift(
    input: Array,
    shift: float | Sequence[float],
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """`ndimage.shift`."""
    input, style = _array("input", input), _style(order, mode, cval, prefilter)
    distances = _per_axis("shift", shift, input.ndim)

    def step(source: Array, output: Any, axes: tuple[int, ...]) -> Array:
        offset = [-distances[axis] for axis in axes]
        return _run_affine(source, np.eye(len(axes)), offset, axes, source.shape, style, output)

    return _in_steps(step, input, output, _moving(style, distances))


def affine_transform(
    input: Array,
    matrix: Array,
    offset: float | Sequence[float] = 0.0,
    output_shape: Sequence[int] | None = None,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """`ndimage.affine_transform`: the output at index `o` is the input at `matrix @ o + offset`."""
    input, style = _array("input", input), _style(order, mode, cval, prefilter)
    if output_shape is None:
        output_shape = (output if isinstance(output, np.ndarray) or is_on_device(output) else input).shape
    shape, rank, matrix = freeze(output_shape), input.ndim, np.asarray(matrix, np.float64)
    if matrix.ndim == 1:
        matrix = np.diag(matrix)
    elif matrix.shape in ((rank, rank + 1), (rank + 1, rank + 1)):
        if len(matrix) > rank and matrix[rank].tolist() != [0] * rank + [1]:
            raise ValueError(f"matrix is homogeneous, so its last row must be {[0] * rank + [1]}, not {matrix[rank]}")
        matrix, offset = matrix[:rank, :rank], matrix[:rank, rank]
    if not shape or matrix.shape != (rank, len(shape)):
        raise RuntimeError(f"matrix has shape {matrix.shape}, but must map the axes of {shape} to {rank} of the input")
    offsets, axes = _per_axis("offset", offset, rank), tuple(range(rank))
    if len(shape) == rank > 2:
        mixed = matrix != np.eye(rank)
        axes = _moving(style, mixed.any(0) | mixed.any(1) | np.not_equal(offsets, 0) | np.not_equal(shape, input.shape))
        if len(axes) <= 3:
            matrix, offsets = matrix[np.ix_(axes, axes)], tuple([offsets[axis] for axis in axes])
    if max(matrix.shape) > 3 and type(input) is np.ndarray:
        matrices.check_finite("the matrix or offset", np.append(matrix, offsets))
        indices = np.indices(shape, float, sparse=True)
        coordinates = [sum(map(np.multiply, row, indices), start) for row, start in zip(matrix, offsets, strict=True)]
        return map_coordinates(input, coordinates, output, *style)
    return _run_affine(input, matrix, offsets, axes, shape, style, output)


def rotate(
    input: Array,
    angle: float,
    axes: Sequence[int] = (1, 0),
    reshape: bool = True,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """`ndimage.rotate`, by `angle` degrees in the plane of two axes."""
    input, style = _array("input", input), _style(order, mode, cval, prefilter)
    plane = tuple(sorted({int(axis) % input.ndim for axis in axes if axis in range(-input.ndim, input.ndim)}))
    if len(plane) != 2 or len(axes) != 2:
        raise ValueError(f"axes is {axes!r}, but must be two different axes of input, whose shape is {input.shape}")
    cosine, sine = turn(arguments.number("angle", freeze(angle)))
    height, width = rows, columns = input.shape[plane[0]], input.shape[plane[1]]
    if reshape:
        rows = int(abs(cosine) * height + abs(sine) * width + 0.5)
        columns = int(abs(sine) * height + abs(cosine) * width + 0.5)
    y, x, shape = (rows - 1) / 2, (columns - 1) / 2, list(input.shape)
    offset = (height - 1) / 2 - (cosine * y + sine * x), (width - 1) / 2 - (cosine * x - sine * y)
    shape[plane[0]], shape[plane[1]] = rows, columns
    return _run_affine(input, np.array([[cosine, sine], [-sine, cosine]]), offset, plane, tuple(shape), style, output)


def map_coordinates(
    input: Array,
    coordinates: Array,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: complex = 0.0,
    prefilter: bool = True,
) -> Array:
    """`ndimage.map_coordinates`. The first axis of `coordinates` has an entry for each axis of the input."""
    input, style = _array("input", input), _style(order, mode, cval, prefilter)
    coordinates = _array("coordinates", coordinates)
    if coordinates.ndim < 2 or coordinates.shape[0] != input.ndim:
        raise RuntimeError(f"coordinates has shape {coordinates.shape}, but needs ({input.ndim}, ...) for this input")
    if type(coordinates) is not Spec and coordinates.dtype.char not in "fd":
        if coordinates.dtype.kind not in "biuf":
            raise TypeError(f"coordinates is {coordinates.dtype}, but must hold real numbers")
        coordinates = coordinates.astype(np.float64)
    axes, shape = tuple(range(input.ndim)), coordinates.shape[1:]
    if input.ndim > 3 and type(input) is type(coordinates) is np.ndarray:
        return _in_slices(input, coordinates, output, style)
    if len(shape) <= max(input.ndim, 2):
        return _run(plan_coordinates, (axes, shape), style, input, output, coordinates, _ZERO)

    # An output with more axes than the sampler has is made as a table of its rows.
    out, rows = _out(output, shape), (math.prod(shape[:-1]), shape[-1])
    flat = (input.ndim, *rows)
    coordinates = Spec(flat, coordinates.dtype) if type(coordinates) is Spec else coordinates.reshape(flat)
    table = _run(plan_coordinates, (axes, rows), style, input, output if out is None else out.dtype, coordinates, _ZERO)
    if type(table) is Spec:
        return Spec(shape, table.dtype, notes=table.notes)
    if out is None:
        return table.reshape(shape)
    out[...] = table.reshape(shape)
    return out


def _in_slices(input: Array, coordinates: Array, output: Any, style: Style) -> Array:
    points = coordinates.reshape(input.ndim, -1).astype(np.float64, copy=False)
    if input.dtype.kind not in "biufc":
        raise RuntimeError(f"input is {input.dtype}, but must be numeric")
    if points.size and not input.size:
        raise ValueError(f"input has shape {input.shape}, so there are no values to sample")
    values = _slices.sample(map_coordinates, input, points, style).reshape(coordinates.shape[1:])
    return shift(values, 0, input.dtype.name if output is None else output, 0)  # only rounds and stores


def _out(output: Any, shape: tuple[int, ...]) -> Any:
    """The array to write into, unless `output` only names a type."""
    out = None if output is None or isinstance(output, type | np.dtype | str) else _as_array(output)
    if out is not None and out.shape != shape:
        raise RuntimeError(f"output has shape {out.shape}, but the result's is {shape}")
    return out


def _as_array(array: Any) -> Array:
    """CuPy's and PyOpenCL's arrays, which have NumPy's types, stay on their device."""
    stays = type(array) is Spec or (is_on_device(array) and isinstance(array.dtype, np.dtype))
    return array if stays else np.asarray(array)


def _array(name: str, array: Any) -> Array:
    array = _as_array(array)
    if not array.ndim:
        raise RuntimeError(f"{name} must have at least one axis, but is the scalar {array!r}")
    return array


def _style(order: Any, mode: Any, cval: Any, prefilter: Any) -> Style:
    if order not in range(6):
        raise RuntimeError(f"order is {order!r}, but must be from 0 to 5")
    if mode not in MODES:
        raise RuntimeError(f"mode is {mode!r}; use one of {', '.join(map(repr, MODES))}")
    return Style(int(order), mode, freeze(cval), bool(prefilter))


def _per_axis(name: str, value: Any, rank: int) -> tuple[float, ...]:
    values = tuple(map(float, value)) if np.iterable(value) else (float(value),) * rank
    if len(values) != rank:
        raise RuntimeError(f"{name} is {value!r}, but needs one number, or one for each of {rank} axes")
    return values


def _moving(style: Style, moves: Any) -> tuple[int, ...]:
    """The axes to resample, at least one. A spline without its prefilter smooths even those that stay in place."""
    smooths = style.order > 1 and not style.prefilter
    return tuple([axis for axis, axis_moves in enumerate(moves) if axis_moves or smooths]) or (len(moves) - 1,)


def _in_steps(step: Callable[..., Array], input: Array, output: Any, axes: tuple[int, ...]) -> Array:
    """The engine takes three axes at a time."""
    if len(axes) <= 3:
        return step(input, output, axes)
    dtype = np.dtype(input.dtype)
    between = step(input, np.promote_types(dtype, np.float64), axes[:3])
    return _in_steps(step, between, dtype.name if output is None else output, axes[3:])


def _run_affine(
    input: Array, matrix: Any, offset: Any, axes: tuple[int, ...], shape: tuple[int, ...], style: Style, output: Any
) -> Array:
    """The sampler's matrix is for (x, y[, z]), and has as many axes as the input or the output, and at least two."""
    rows, columns = matrix.shape
    rank = max(rows, columns, 2)
    whole = np.zeros((rank, rank + 1))
    whole[:rows, :columns], whole[:rows, rank] = matrix[::-1, ::-1], offset[::-1]
    matrices.check_finite("the matrix, offset or shift", whole)
    return _run(plan_affine, (axes, shape), style, input, output, whole)


def _run(planner: Planner, options: tuple[Any, ...], style: Style, input: Array, output: Any, *others: Any) -> Array:
    """`options` starts with the moving axes and the output's shape. Types that the engine lacks go through float64."""
    shape, source = options[1], np.dtype(input.dtype)
    out = _out(output, shape)
    dtype = np.dtype(source.name if output is None else output) if out is None else out.dtype
    if source.kind not in "biufc" or dtype.kind not in "biufc":
        raise RuntimeError(f"input is {source} and output {dtype}, but both must be numeric")
    if source.kind == "c" and dtype.kind != "c":
        if out is not None or isinstance(output, str):
            raise RuntimeError(f"output is {dtype}, but must be complex, as input is")
        warnings.warn("promoting specified output dtype to complex", stacklevel=3)
        dtype = np.promote_types(dtype, np.complex64)
    stored, computed = (
        one if one.newbyteorder("=") in _NUMBERS or one.kind == "c" else np.dtype(np.float64) for one in (source, dtype)
    )
    if style.order == 0 and source == dtype and source.kind != "c":
        stored = computed = source

    if type(input) is Spec or Spec in map(type, others):
        stored, computed = (np.empty(0, one).real.dtype for one in (stored, computed))
        notes = run(planner, (options, style.real, computed), None, Spec(input.shape, stored), *others).notes
        return Spec(shape, dtype, notes=notes)
    if (is_on_device(input) or is_on_device(out)) and ((stored, computed) != (source, dtype) or dtype.kind == "c"):
        raise TypeError(
            f"input is {source} and output {dtype}, but a device takes floats and integers of up to 32 bits"
        )
    if dtype.kind == "c":
        out = np.empty(shape, dtype) if out is None else out
        input = input.copy() if np.may_share_memory(input, out) else input
        _run(planner, options, style.real, input.real, out.real, *others)
        _run(planner, options, style._replace(cval=style.cval.imag), input.imag, out.imag, *others)
        return out
    input = input if stored == source else input.astype(stored)
    if computed == dtype:
        out = np.empty(shape, dtype) if out is None and not dtype.isnative else out
        return run(planner, (options, style, dtype), out, input, *others)
    values = run(planner, (options, style, computed), None, input, *others)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        values = np.clip(np.nan_to_num(values + np.copysign(0.5, values)), limits.min, np.nextafter(limits.max, 0))
    out = np.empty(shape, dtype) if out is None else out
    out[...] = abs(values) > 1 - 1e-9 if dtype.kind == "b" else values  # a bool is truncated
    return out
