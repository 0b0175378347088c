"""Compile with NVRTC and launch through cuda.core, on the stream and in the memory of PyTorch or CuPy."""

from __future__ import annotations

import functools
import io
import re
import sys
import threading
from collections.abc import Sequence
from typing import Any, Self

from cuda import core
from cuda.bindings import driver

from rewarp.arrays import Geometry, Pointer, allocator, numpy_type
from rewarp.targets.gpu import dialects
from rewarp.targets.gpu.printer import Source
from rewarp.targets.gpu.runtime import Compiled, Device, Queue

_OLDEST = (7, 5)  # that NVRTC 13 compiles for
_PER_THREAD_STREAM = 2  # this one handle means another stream in each thread


def assemble(source: Source, architecture: str) -> tuple[Any, int]:
    """A kernel's cubin, and how many bytes of registers it spills. This needs no GPU.

    The assembler spills to make room for more blocks on a multiprocessor, so then it is asked for ever fewer.
    """
    for blocks in ("", ", 3", ", 2", ", 1"):
        log, bounds = io.StringIO(), f"#define BOUNDS __launch_bounds__({dialects.MOST_THREADS}{blocks})\n"
        exact = {"fma": False, "ftz": False, "prec_div": True, "prec_sqrt": True}
        options = core.ProgramOptions(arch=architecture, ptxas_options="-v", no_cache=True, **exact)
        code = core.Program(bounds + source.text, "c++", options).compile("cubin", logs=log)
        if not (spilled := sum(map(int, re.findall(r"(\d+) bytes spill stores", log.getvalue())))):
            break
    return code, spilled


def _checked(outcome: tuple[Any, ...]) -> Any:
    """What a function of the driver gave."""
    if outcome[0]:
        raise RuntimeError(f"the CUDA driver reports {outcome[0].name}")
    return outcome[-1]


class CudaDevice(Device):
    kind, dialect = "cuda", dialects.CUDA
    shared_bytes, largest_buffer = 48 << 10, sys.maxsize  # what a kernel may have without asking; no limit

    def __init__(self, number: int) -> None:
        super().__init__()
        count()  # which says what is missing
        self.number, self.handle = number, core.Device(number)
        self.name, self._capability = self.handle.name, tuple(self.handle.compute_capability)
        if self._capability < _OLDEST:
            raise ValueError(f"{self.name} has compute capability {self._capability}, but needs at least {_OLDEST}")
        self.stream = functools.lru_cache(64)(core.Stream.from_handle)

    @functools.cached_property
    def context(self) -> int:
        """The primary one, which the frameworks use too."""
        outer = _checked(driver.cuCtxGetCurrent())
        self.handle.set_current()
        _checked(driver.cuCtxSetCurrent(outer))
        return int(self.handle.context.handle)

    def build(self, source: Source) -> Compiled:
        code = assemble(source, "sm_{}{}".format(*self._capability))[0]
        return Compiled(code.get_kernel(source.name), source, dialects.MOST_THREADS)

    def grid(self, kernel: Compiled, blocks: tuple[int, ...], threads: int, shared: int) -> Any:
        return core.LaunchConfig(grid=blocks, block=threads, shmem_size=shared)

    def queue(self) -> Queue:
        return CudaQueue(self, 0)


@functools.cache
def count() -> int:
    try:
        _checked(driver.cuInit(0))
        if (version := _checked(driver.cuDriverGetVersion()) // 1000) < driver.CUDA_VERSION // 1000:
            raise RuntimeError(f"the driver is for CUDA {version}, but cuda-bindings for {driver.CUDA_VERSION // 1000}")
        return _checked(driver.cuDeviceGetCount())  # type: ignore[no-any-return]
    except RuntimeError as error:  # the bindings raise one too, if there is no driver's library
        raise ValueError(
            f"device is 'cuda', but no CUDA device can be used ({str(error).splitlines()[0]}); install NVIDIA's driver"
        ) from None


device = functools.cache(CudaDevice)


def queue_of(arrays: Sequence[Any]) -> Queue:
    """The current stream of the first array's framework."""
    numbers = {array.get_device() if hasattr(array, "data_ptr") else array.device.id for array in arrays}
    if len(numbers) > 1:
        raise ValueError(f"the arrays are on the CUDA devices {sorted(numbers)}; pass arrays of one")
    number = numbers.pop()
    if hasattr(arrays[0], "data_ptr"):
        return TorchQueue(device(number), sys.modules["torch"].cuda.current_stream(number).cuda_stream)
    return CupyQueue(device(number), sys.modules["cupy"].cuda.get_current_stream(number).ptr)


class CudaQueue(Queue):
    """For host arrays, with the driver's own memory. Every allocator here frees in the order of the stream."""

    device: CudaDevice

    def __init__(self, device: CudaDevice, stream: int) -> None:
        self.device, self._handle = device, stream

    def __enter__(self) -> Self:
        """A kernel is launched, and a framework allocates, in the thread's current context."""
        device, handle = self.device, self._handle
        self._outer = int(_checked(driver.cuCtxGetCurrent()))
        if self._outer != device.context:
            _checked(driver.cuCtxSetCurrent(device.context))
        self._stream = device.stream(handle)
        self._is_capturing = bool(handle and _checked(driver.cuStreamIsCapturing(handle)))
        thread = threading.get_ident() if handle == _PER_THREAD_STREAM else None
        self.key = device if self._is_capturing else (type(self), device, handle, thread)
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if self._outer != self.device.context:
            _checked(driver.cuCtxSetCurrent(self._outer))
        if not isinstance(error, MemoryError | None) and "out of memory" in str(error).lower().replace("_", " "):
            raise MemoryError(f"{self.device.name} is out of memory; pass smaller pieces") from error

    def allocate(self, size: int) -> Pointer:
        buffer = self.device.handle.allocate(size or 1, stream=self._stream)
        return Pointer(buffer, int(buffer.handle), self)

    def upload(self, contents: Any) -> Pointer:
        if not contents.size:
            return Pointer(None, 0, self)
        return self._upload_for_ever(contents) if self._is_capturing else self._upload(contents)

    def _upload(self, contents: Any) -> Pointer:
        copy = self.allocate(contents.size)
        _copy_and_wait(copy.offset, contents, self._handle)
        return copy

    def _upload_for_ever(self, contents: Any) -> Pointer:
        """A captured graph runs later, and nothing tells us when for the last time. The copy stays out of it."""
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        mode = _checked(driver.cuThreadExchangeStreamCaptureMode(relaxed))
        try:
            address = int(_checked(driver.cuMemAlloc(contents.size)))
            aside = self.device.handle.create_stream(options=core.StreamOptions(nonblocking=True))
            _copy_and_wait(address, contents, int(aside.handle))
            aside.close()
        finally:
            _checked(driver.cuThreadExchangeStreamCaptureMode(mode))
        return Pointer(None, address, self)

    def download(self, target: Any, source: Pointer) -> None:
        if self._is_capturing:
            raise ValueError(
                "a CUDA graph is being captured, so nothing can be read back; keep x and out on the device"
            )
        _checked(driver.cuMemcpyDtoHAsync(target.ctypes.data, source.offset, target.size, self._handle))
        _checked(driver.cuStreamSynchronize(self._handle))

    def copy(self, target: Pointer, source: Pointer, size: int) -> None:
        _checked(driver.cuMemcpyDtoDAsync(target.offset, source.offset, size, self._handle))

    def empty(self, geometry: Geometry) -> tuple[Any, Pointer]:
        raise TypeError("a result on a CUDA device needs a PyTorch or a CuPy array to be like")

    def dispatch(self, kernel: Any, grid: Any, arrays: list[Pointer], numbers: list[int]) -> None:
        # cuda.core passes each of Python's integers as 64 bits.
        core.launch(self._stream, grid, kernel, *[array.offset for array in arrays], *numbers)


def _copy_and_wait(address: int, contents: Any, stream: int) -> None:
    _checked(driver.cuMemcpyHtoDAsync(address, contents.ctypes.data, contents.size, stream))
    _checked(driver.cuStreamSynchronize(stream))


@functools.lru_cache(256)
def _tensor_allocator(geometry: Geometry, number: int) -> Any:
    allocate: Any = allocator(geometry._replace(kind="torch"))
    return functools.partial(allocate, device=sys.modules["torch"].device("cuda", number))


class TorchQueue(CudaQueue):
    def allocate(self, size: int) -> Pointer:
        torch = sys.modules["torch"]
        tensor = torch.empty(size or 1, dtype=torch.uint8, device=torch.device("cuda", self.device.number))
        return Pointer(tensor, tensor.data_ptr(), self)

    def _upload(self, contents: Any) -> Pointer:
        """PyTorch keeps pinned memory until the copy from it has run, so nothing waits."""
        torch, copy = sys.modules["torch"], self.allocate(contents.size)
        pinned = torch.empty(contents.size, dtype=torch.uint8, device="cpu", pin_memory=True)
        pinned.numpy()[:] = contents
        copy.buffer.copy_(pinned, non_blocking=True)
        return copy

    def empty(self, geometry: Geometry) -> tuple[Any, Pointer]:
        tensor = _tensor_allocator(geometry, self.device.number)()
        return tensor, Pointer(tensor, tensor.data_ptr(), self)


class CupyQueue(CudaQueue):
    def allocate(self, size: int) -> Pointer:
        memory = sys.modules["cupy"].cuda.alloc(size or 1)
        return Pointer(memory, memory.ptr, self)

    def _upload(self, contents: Any) -> Pointer:
        """CuPy stages a pageable copy without waiting. The original might be pinned, which it would read later."""
        array = sys.modules["cupy"].asarray(contents.copy())
        return Pointer(array, array.data.ptr, self)

    def empty(self, geometry: Geometry) -> tuple[Any, Pointer]:
        array = sys.modules["cupy"].empty(geometry.shape, numpy_type(geometry.element))
        return array, Pointer(array, array.data.ptr, self)
