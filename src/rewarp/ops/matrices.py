"""Small arrays that are checked on every call, and handed to kernels as float64 operands."""

from __future__ import annotations

import functools
import math
import struct
from typing import Any

import numpy as np

from rewarp import arrays
from rewarp.arrays import KINDS, Pointer, Spec, is_on_device
from rewarp.ops import devices
from rewarp.ops.sampling import check_real

_FLOAT64 = np.dtype(np.float64)
_AFFINE, _SQUARE = struct.Struct("6d"), struct.Struct("9d")
_LAST_ROW = struct.pack("3d", 0, 0, 1)


def numbers_of(name: str, array: Any) -> Any:
    """A dense float64 ndarray of the same numbers, or for a `Spec` its like."""
    if type(array) is np.ndarray and array.dtype.kind in "fiu":
        return np.asarray(array, np.float64, "C")
    try:
        geometry = arrays.inspect(array, "it")
    except ValueError as error:
        raise ValueError(f"{name} is not an array of numbers that can be used: {error}") from None
    except TypeError as error:
        raise TypeError(f"{name} is not an array of numbers that can be used: {error}") from None
    check_real(name, geometry)
    if isinstance(array, Spec):
        return Spec(array.shape, "float64")
    if geometry.kind == "torch" and arrays.is_traced(array):
        raise TypeError(
            f"{name} needs a gradient or is being traced, which this call cannot follow; pass {name}.detach()"
        )
    array = np.asarray(array) if KINDS[type(array)] is arrays.DASK else array
    values = array.detach().cpu().double().numpy() if geometry.kind == "torch" else KINDS[type(array)].open(array)[0]
    return np.asarray(devices.calls().to_host(array) if type(values) is Pointer else values, np.float64, "C")


def in_place(name: str, array: Any) -> Any:
    """`numbers_of`, except that an array on a device stays there, unchecked. Reading it would mean waiting for it."""
    if not is_on_device(array) or array.ndim not in (2, 3):
        return numbers_of(name, array)
    return devices.recipes().numbers_of(name, array, False)


def check_finite(name: str, numbers: Any) -> None:
    is_finite = all(map(math.isfinite, numbers.ravel().tolist())) if numbers.size <= 32 else np.isfinite(numbers).all()
    if not is_finite:
        raise ValueError(f"{name} must be finite, but holds {numbers[~np.isfinite(numbers)][0]}")


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) not in (2, 3) or shape[-2:] not in ((2, 3), (3, 3), (3, 4), (4, 4)):
        raise ValueError(f"matrix has shape {shape}, but must be 2x3 or 3x3 (3x4 or 4x4 in 3-D), or a batch of those")


def to_source(matrix: Any, inverse: bool) -> Any:
    """The matrix from output to source. It is square only if it has perspective."""
    if type(matrix) is not np.ndarray and is_on_device(matrix):
        check_shape(tuple(matrix.shape))
        return devices.recipes().numbers_of("matrix", matrix, not inverse)
    if type(matrix) is not np.ndarray or matrix.dtype is not _FLOAT64:
        matrix = numbers_of("matrix", matrix)
    shape = matrix.shape
    if shape in ((2, 3), (3, 3)) and type(matrix) is not Spec:
        quick = _in_plane(matrix.tobytes(), inverse)
        if quick is not None:
            return quick
    check_shape(shape)
    if type(matrix) is Spec:
        return matrix
    matrix = np.ascontiguousarray(matrix)
    check_finite("matrix", matrix)
    if shape[-2] == shape[-1] and not matrix[..., -1, :-1].any() and matrix[..., -1, -1].all():
        matrix = matrix[..., :-1, :] / matrix[..., -1:, -1:]
    if inverse:
        return matrix
    inverted = _invert(matrix)
    if inverted is None:
        raise ValueError(
            "matrix is singular, so it cannot be inverted; pass the map from output to source with inverse=True"
        )
    return inverted


def affine(*entries: float) -> Any:
    """A 2x3 matrix, made in half the time that `np.array` takes."""
    return np.ndarray((2, 3), _FLOAT64, bytearray(_AFFINE.pack(*entries)))


@functools.lru_cache(16)
def _in_plane(matrix: bytes, inverse: bool) -> Any:
    """`to_source` for one 2-D matrix, at a tenth of NumPy's cost; None if it is not plainly sound."""
    a, b, x, c, d, y, p, q, w = _SQUARE.unpack(matrix if len(matrix) == _SQUARE.size else matrix + _LAST_ROW)
    if not inverse:  # the adjugate, since a homogeneous matrix may have any scale
        first, second, third = d * w - y * q, y * p - c * w, c * q - d * p
        if not 1e-100 < abs(a * first + b * second + x * third) < 1e100:
            return None
        b, x, d, y, q, w = x * q - b * w, b * y - x * d, a * w - x * p, x * c - a * y, b * p - a * q, a * d - b * c
        a, c, p = first, second, third
    if not math.isfinite(a + b + x + c + d + y + p + q + w):
        return None
    if p or q or not w:
        return np.ndarray((3, 3), _FLOAT64, bytearray(_SQUARE.pack(a, b, x, c, d, y, p, q, w)))
    return affine(a / w, b / w, x / w, c / w, d / w, y / w)


def _invert(matrix: Any) -> Any:
    rows, columns = matrix.shape[-2:]
    square = np.zeros((*matrix.shape[:-2], columns, columns))
    square[..., -1, -1] = 1
    square[..., :rows, :] = matrix
    try:
        inverted = np.linalg.inv(square)[..., :rows, :]
    except np.linalg.LinAlgError:
        return None
    return np.ascontiguousarray(inverted) if np.isfinite(inverted).all() else None
