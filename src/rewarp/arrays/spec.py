"""What a plan needs to know about an array: everything but its data."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np


class Element(NamedTuple):
    """An element type, whichever framework it came from."""

    name: str
    size: int
    swapped: bool = False  # stored in the other byte order

    @property
    def native(self) -> Element:
        return Element(self.name, self.size) if self.swapped else self


@functools.lru_cache(256)
def element_of(dtype: Any) -> Element:
    """Understand a type's name, a NumPy type or a PyTorch one."""
    if isinstance(dtype, Element):
        return dtype
    if type(dtype).__module__ == "torch":
        return Element(str(dtype).removeprefix("torch."), dtype.itemsize)
    if isinstance(dtype, str) and dtype == "bfloat16":
        return Element(dtype, 2)
    try:
        parsed = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        raise TypeError(f"dtype {dtype!r} is not a type; use one such as 'uint8' or 'float32'") from None
    if parsed.hasobject or parsed.itemsize == 0:
        raise TypeError(f"dtype {parsed} has no fixed-size values; use a numeric type such as 'uint8' or 'float32'")
    # Anything but a real number is only ever copied, so its name keeps all there is to say, byte order included.
    if parsed.kind in "biuf":
        return Element(parsed.name, parsed.itemsize, not parsed.isnative)
    return Element(str(parsed), parsed.itemsize)


def dense_strides(shape: Sequence[int], size: int, innermost: int = -1) -> tuple[int, ...]:
    """The strides of a C-ordered array, except that the axis `innermost` varies fastest."""
    strides = [size] * len(shape)
    if shape:
        innermost %= len(shape)
        size *= shape[innermost] or 1
        for axis in range(len(shape) - 1, -1, -1):
            if axis != innermost:
                strides[axis] = size
                size *= shape[axis] or 1
    return tuple(strides)


class Geometry(NamedTuple):
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in bytes
    element: Element
    kind: str = "numpy"  # the framework

    @property
    def extent(self) -> tuple[int, int]:
        """The lowest byte offset in use, and the one past the highest."""
        low, high = 0, self.element.size
        for length, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += (length - 1) * stride
            else:
                high += (length - 1) * stride
        return (0, 0) if 0 in self.shape else (low, high)


class Spec:
    """The shape and type of an array that does not exist yet, for `rewarp.plan`.

    >>> Spec((1080, 1920, 3), "uint8")
    Spec((1080, 1920, 3), 'uint8')

    With a PyTorch type, such as `torch.float32`, it stands for a tensor, and has a tensor's default layouts.
    """

    def __init__(self, shape: Sequence[int], dtype: Any, *, kind: str | None = None, notes: str = "") -> None:
        try:
            self.shape = tuple(map(operator.index, shape))
        except TypeError:
            raise TypeError(f"shape must be a sequence of integers, not {shape!r}") from None
        if any(length < 0 for length in self.shape):
            raise ValueError(f"shape must have no negative length, but is {self.shape}")
        self.element = element_of(dtype)
        self.kind = kind or ("torch" if type(dtype).__module__ == "torch" else "numpy")
        self.notes = notes  # how an operation would compute it

    @property
    def dtype(self) -> str:
        return self.element.name

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"Spec({self.shape}, {self.dtype!r})"
