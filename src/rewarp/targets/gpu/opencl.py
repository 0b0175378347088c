"""Compile and launch through PyOpenCL."""

from __future__ import annotations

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
        program = cl.Program(self.context, source.text).build(options, [self._device], cache_dir=False)
        kernel = cl.Kernel(program, source.name)
        numbers = 3 + len(source.fields)
        arrays = (kernel.num_args - numbers - source.has_shared) // 2
        kernel.set_scalar_arg_dtypes([None, np.int64] * arrays + [np.int64] * numbers + [None] * source.has_shared)
        threads = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
        return Compiled(kernel, source, min(threads, self.most_threads))

    @functools.cached_property
    def _own_queue(self) -> Any:
        return cl.CommandQueue(self.context, self._device)

    def queue(self) -> Queue:
        return OpenCLQueue(self, self._own_queue, [])


_device_of = functools.cache(OpenCLDevice)


@functools.cache
def default_device() -> Device:
    """The one that `PYOPENCL_CTX` names, or else the first."""
    try:
        context = cl.create_some_context(interactive=False)
    except (cl.Error, RuntimeError) as error:
        raise ValueError(
            f"device is 'opencl', but no OpenCL device was found ({error}); install your GPU's OpenCL driver, or for "
            "the CPU pyopencl[pocl] or Debian's pocl-opencl-icd"
        ) from None
    return _device_of(context, context.devices[0])


def queue_of(arrays: Sequence[Any]) -> Queue:
    """The first array's."""
    queue = next((array.queue for array in arrays if array.queue is not None), None)
    if queue is None:
        raise ValueError("the PyOpenCL array has no queue; pass array.with_queue(queue)")
    if any(array.context != queue.context for array in arrays):
        raise ValueError("the PyOpenCL arrays are in different contexts; pass arrays of one")
    return OpenCLQueue(_device_of(queue.context, queue.device), queue, arrays)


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

    def __exit__(self, *_: object) -> None:
        self._queue.flush()  # or another queue that waits for the result might wait for ever

    def allocate(self, size: int) -> Pointer:
        return Pointer(cl.Buffer(self.device.context, cl.mem_flags.READ_WRITE, self.check_size(size)), 0, self)

    def upload(self, contents: Any) -> Pointer:
        if not contents.size:
            return self.allocate(0)
        self.check_size(contents.size)
        flags = cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR
        return Pointer(cl.Buffer(self.device.context, flags, hostbuf=contents), 0, self)

    def download(self, target: Any, source: Pointer) -> None:
        cl.enqueue_copy(self._queue, target, source.buffer, src_offset=source.offset, wait_for=self._events)

    def copy(self, target: Pointer, source: Pointer, size: int) -> None:
        places = {"src_offset": source.offset, "dst_offset": target.offset, "byte_count": size}
        self._events = [cl.enqueue_copy(self._queue, target.buffer, source.buffer, **places, wait_for=self._events)]

    def empty(self, geometry: Geometry) -> Any:
        self.check_size(geometry.extent[1])
        return pyopencl.array.empty(
            self._queue, geometry.shape, numpy_type(geometry.element), allocator=self._allocator
        )

    def dispatch(
        self,
        kernel: Compiled,
        blocks: Sequence[int],
        threads: int,
        shared: int,
        arrays: list[Pointer],
        numbers: list[int],
    ) -> None:
        arguments = [part for array in arrays for part in (array.buffer, array.offset)] + numbers
        if kernel.source.has_shared:
            arguments.append(cl.LocalMemory(shared))
        size = (blocks[0] * threads, *blocks[1:])
        with _setting_arguments:
            self._events = [kernel.handle(self._queue, size, (threads, 1, 1), *arguments, wait_for=self._events)]

    def region(self, pointer: Pointer) -> Hashable:
        return id(pointer.buffer)

    def may_overlap(self, first: Pointer, first_size: int, second: Pointer, second_size: int) -> bool:
        (one, first), (other, second) = _in_whole(first), _in_whole(second)
        return bool(one == other) and super().may_overlap(first, first_size, second, second_size)

    def written(self, array: Any) -> None:
        for event in self._events[-1:]:
            array.add_event(event)
