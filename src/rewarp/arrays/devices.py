"""Arrays in a device's memory: PyOpenCL's, CuPy's, and PyTorch's on CUDA."""

from __future__ import annotations

from typing import Any


class Pointer:
    """What a launch on a device takes in place of an address. Adding an integer moves it by that many bytes.

    `buffer` owns the memory. Under OpenCL the offset counts from its start, and under CUDA it is the whole address.
    """

    __slots__ = ("buffer", "offset", "queue")

    def __init__(self, buffer: Any, offset: int, queue: Any = None) -> None:
        self.buffer, self.offset, self.queue = buffer, offset, queue

    def __add__(self, distance: int) -> Pointer:
        return Pointer(self.buffer, self.offset + distance, self.queue)


def open_pyopencl(array: Any) -> tuple[Pointer, tuple[Any, ...]]:
    return Pointer(array.base_data, array.offset), ("pyopencl", array.shape, array.strides, array.dtype)


def open_cupy(array: Any) -> tuple[Pointer, tuple[Any, ...]]:
    return Pointer(array, array.data.ptr), ("cupy", array.shape, array.strides, array.dtype)
