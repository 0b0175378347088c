"""Compile and launch through PyOpenCL."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.array

from rewarp.arrays import Geometry, Pointer, numpy_type
from rewarp.targets.gpu import dialects
from rewarp.targets.gpu.printer import Source
from rewarp.targets.gpu.runtime import Compiled, Device, Queue

_setting_arguments = threading.Lock()  # a kernel holds its arguments until it is enqueued


class OpenCLDevice(Device):
    kind, dialect = "opencl", dialects.OPENCL

    def __init__(self, context: Any, device: Any) -> None:
        super().__init__()
        self.context, self._device, self.name = context, device, device.name.strip()
        self.shared_bytes, self.largest_buffer = device.local_mem_size, device.max_mem_alloc_size
        self.has_float64 = "cl_khr_fp64" in device.extensions.split()
        self.most_threads = min(device.max_work_group_size, device.max_work_item_sizes[0])

    def build(self, source: Source) -> Compiled:
        is_exact = self._device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        options = ["-w"] + ["-cl-fp32-correctly-rounded-divide-sqrt"] * bool(is_exact)
        try:
            program = cl.Program(self.context, source.text).build(options, [self._device], cache_dir=False)
        except cl.RuntimeError as error:
            raise ValueError(
                f"the OpenCL driver of {self.name} cannot compile a kernel; install a newer one (a PoCL that is older "
                'than the CPU fails with "unknown target CPU"), or pass another of rewarp.devices()'
            ) from error
        kernel = cl.Kernel(program, source.name)
        numbers = 3 + len(source.fields)
        arrays = (kernel.num_args - numbers - source.has_shared) // 2
        kernel.set_scalar_arg_dtypes([None, np.int64] * arrays + [np.int64] * numbers + [None] * source.has_shared)
        threads = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
        return Compiled(kernel, source, min(threads, self.most_threads))

    def grid(self, kernel: Compiled, blocks: tuple[int, ...], threads: int, shared: int) -> Any:
        return (blocks[0] * threads, *blocks[1:]), (threads, 1, 1), [cl.LocalMemory(shared)] * kernel.source.has_shared

    @functools.cached_property
    def _own_queue(self) -> Any:
        return cl.CommandQueue(self.context, self._device)

    def queue(self) -> Queue:
        return OpenCLQueue(self, self._own_queue, [])


_device_of = functools.lru_cache(16)(OpenCLDevice)


@functools.cache
def _found() -> list[Any]:
    """Every platform's devices, GPUs first."""
    devices: list[Any] = []
    with contextlib.suppress(cl.Error):  # how the loader says that there is no platform
        devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    if not devices:
        raise ValueError(
            "device is 'opencl', but no OpenCL device was found; install your GPU's OpenCL driver, or for the CPU "
            "PoCL (Debian's pocl-opencl-icd, or pyopencl[pocl])"
        )
    return sorted(devices, key=lambda device: not device.type & cl.device_type.GPU)


def count() -> int:
    return len(_found())


@functools.cache
def device(number: int) -> Device:
    return _device_of(cl.Context([_found()[number]]), _found()[number])


def queue_of(arrays: Sequence[Any]) -> Queue:
    """That of the first array that has one."""
    queue = next((array.queue for array in arrays if array.queue is not None), None)
    if queue is None:
        raise ValueError("the PyOpenCL array has no queue; pass array.with_queue(queue)")
    context = queue.context
    if any(array.context != context for array in arrays):
        raise ValueError("the PyOpenCL arrays are in different contexts; pass arrays of one")
    return OpenCLQueue(_device_of(context, queue.device), queue, arrays)


def _in_whole(pointer: Pointer) -> tuple[Any, Pointer]:
    """The buffer that a pointer's may be a part of, and the pointer into that."""
    buffer = pointer.buffer
    if hasattr(buffer, "svm_ptr"):
        return None, pointer + buffer.svm_ptr
    if buffer is None or buffer.associated_memobject is None:  # an empty array has none
        return buffer, pointer
    return buffer.associated_memobject, pointer + buffer.offset


class OpenCLQueue(Queue):
    """Each command waits for the one before, and the first for the arrays, so the queue may be out of order."""

    device: OpenCLDevice

    def __init__(self, device: OpenCLDevice, queue: Any, arrays: Sequence[Any]) -> None:
        self.device, self.key, self._queue = device, device, queue
        self._allocator = arrays[0].allocator if arrays else None
        self._events = [event for array in arrays for event in array.events]

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._queue.flush()  # or another queue that waits for the result might wait for ever
        if isinstance(error, cl.MemoryError):
            raise MemoryError(f"{self.device.name} is out of memory; pass smaller pieces") from error

    def allocate(self, size: int) -> Pointer:
        return Pointer(cl.Buffer(self.device.context, cl.mem_flags.READ_WRITE, self.check_size(size)), 0, self)

    def upload(self, contents: Any) -> Pointer:
        if not contents.size:
            return self.allocate(0)
        self.check_size(contents.size)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        return Pointer(cl.Buffer(self.device.context, flags, hostbuf=contents), 0, self)

    def _buffer(self, pointer: Pointer) -> Any:
        """Only a buffer can be copied from an offset on, and an array's memory may be a shared virtual allocation."""
        return pointer.buffer.as_buffer(self.device.context) if hasattr(pointer.buffer, "svm_ptr") else pointer.buffer

    def download(self, target: Any, source: Pointer) -> None:
        cl.enqueue_copy(self._queue, target, self._buffer(source), src_offset=source.offset, wait_for=self._events)

    def copy(self, target: Pointer, source: Pointer, size: int) -> None:
        places = {"src_offset": source.offset, "dst_offset": target.offset, "byte_count": size}
        self._events = [
            cl.enqueue_copy(self._queue, target.buffer, self._buffer(source), **places, wait_for=self._events)
        ]

    def empty(self, geometry: Geometry) -> tuple[Any, Pointer]:
        self.check_size(geometry.extent[1])
        array = pyopencl.array.Array(
            self._queue, geometry.shape, numpy_type(geometry.element), allocator=self._allocator
        )
        return array, Pointer(array.base_data, 0, self)

    def dispatch(self, kernel: Any, grid: Any, arrays: list[Pointer], numbers: list[int]) -> None:
        (size, block, shared), places = grid, [part for array in arrays for part in (array.buffer, array.offset)]
        with _setting_arguments:
            self._events = [kernel(self._queue, size, block, *places, *numbers, *shared, wait_for=self._events)]

    def region(self, pointer: Pointer) -> Hashable:
        return id(pointer.buffer)

    def may_overlap(self, first: Pointer, first_size: int, second: Pointer, second_size: int) -> bool:
        (one, first), (other, second) = _in_whole(first), _in_whole(second)
        is_same = one is other or (one is not None and other is not None and one.int_ptr == other.int_ptr)
        return is_same and super().may_overlap(first, first_size, second, second_size)

    def written(self, array: Any) -> None:
        for event in self._events[-1:]:
            array.add_event(event)
