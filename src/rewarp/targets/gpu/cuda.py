"""Compile with NVRTC and launch through cuda.core, on the stream and in the memory of PyTorch or CuPy."""

from __future__ import annotations

import functools
import sys
from collections.abc import Sequence
from typing import Any, Self

from cuda import core
from cuda.bindings import driver

from rewarp.arrays import Geometry, Pointer, allocator, numpy_type
from rewarp.targets.gpu import dialects
from rewarp.targets.gpu.printer import Source
from rewarp.targets.gpu.runtime import Compiled, Device, Queue

_OLDEST = (6, 1)  # the first with integer dot products


def cubin(source: Source, architecture: str, log: Any = None) -> Any:
    """This needs no GPU. `log` is a file for the assembler's report on registers."""
    options = core.ProgramOptions(
        arch=architecture, fma=False, ftz=False, prec_div=True, prec_sqrt=True, ptxas_options="-v" if log else None
    )
    return core.Program(source.text, "c++", options).compile("cubin", logs=log)


def _checked(outcome: tuple[Any, ...]) -> Any:
    if outcome[0] != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"the CUDA driver reports {outcome[0].name}")
    return outcome[-1]


class CudaDevice(Device):
    kind, dialect = "cuda", dialects.CUDA
    shared_bytes, largest_buffer = 48 << 10, sys.maxsize  # what a kernel may have without asking; no limit

    def __init__(self, number: int) -> None:
        super().__init__()
        self.number, self.handle = number, core.Device(number)
        self.name, self._capability = self.handle.name, tuple(self.handle.compute_capability)
        if self._capability < _OLDEST:
            raise ValueError(f"{self.name} has compute capability {self._capability}, but needs at least {_OLDEST}")

    def build(self, source: Source) -> Compiled:
        code = cubin(source, "sm_{}{}".format(*self._capability))
        return Compiled(code.get_kernel(source.name), source, dialects.MOST_THREADS)

    def queue(self) -> Queue:
        return CudaQueue(self, int(self.handle.default_stream.handle))


_device_of = functools.cache(CudaDevice)
_stream_of = functools.lru_cache(64)(lambda number, handle: core.Stream.from_handle(handle))


def default_device() -> Device:
    """The calling thread's current one."""
    try:
        return _device_of(core.Device().device_id)
    except Exception as error:  # the bindings have several types for a missing library, driver or device
        raise ValueError(
            f"device is 'cuda', but no CUDA device can be used ({error}); install NVIDIA's driver"
        ) from None


def queue_of(arrays: Sequence[Any]) -> Queue:
    """The current stream of the first array's framework."""
    numbers = {array.device.index if hasattr(array, "data_ptr") else array.device.id for array in arrays}
    if len(numbers) > 1:
        raise ValueError(f"the arrays are on the CUDA devices {sorted(numbers)}; pass arrays of one")
    number = numbers.pop()
    if hasattr(arrays[0], "data_ptr"):
        return TorchQueue(_device_of(number), sys.modules["torch"].cuda.current_stream(number).cuda_stream)
    return CupyQueue(_device_of(number), sys.modules["cupy"].cuda.get_current_stream(number).ptr)


class CudaQueue(Queue):
    """For host arrays, with the driver's own memory. Every allocator here frees in the order of the stream."""

    device: CudaDevice

    def __init__(self, device: CudaDevice, stream: int) -> None:
        self.device, self._handle, self.key = device, stream, (type(self), device, stream)

    def __enter__(self) -> Self:
        self._outer = _checked(driver.cuCtxGetCurrent())
        self.device.handle.set_current()
        self._stream = _stream_of(self.device.number, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        if int(self._outer):
            _checked(driver.cuCtxSetCurrent(self._outer))

    def allocate(self, size: int) -> Pointer:
        buffer = self.device.handle.allocate(self.check_size(size), stream=self._stream)
        return Pointer(buffer, int(buffer.handle), self)

    def upload(self, contents: Any) -> Pointer:
        copy = self.allocate(contents.size)
        _checked(driver.cuMemcpyHtoDAsync(copy.offset, contents.ctypes.data, contents.size, self._handle))
        self._stream.sync()  # the contents may be in pinned memory, which is only read later
        return copy

    def download(self, target: Any, source: Pointer) -> None:
        _checked(driver.cuMemcpyDtoHAsync(target.ctypes.data, source.offset, target.size, self._handle))
        self._stream.sync()

    def copy(self, target: Pointer, source: Pointer, size: int) -> None:
        _checked(driver.cuMemcpyDtoDAsync(target.offset, source.offset, size, self._handle))

    def empty(self, geometry: Geometry) -> Any:
        raise TypeError("a result on a CUDA device needs a PyTorch or a CuPy array to be like")

    def dispatch(
        self,
        kernel: Compiled,
        blocks: Sequence[int],
        threads: int,
        shared: int,
        arrays: list[Pointer],
        numbers: list[int],
    ) -> None:
        # cuda.core passes each of Python's integers as 64 bits.
        configuration = core.LaunchConfig(grid=tuple(blocks), block=threads, shmem_size=shared)
        core.launch(self._stream, configuration, kernel.handle, *[array.offset for array in arrays], *numbers)


class TorchQueue(CudaQueue):
    def allocate(self, size: int) -> Pointer:
        torch = sys.modules["torch"]
        tensor = torch.empty(size or 1, dtype=torch.uint8, device=torch.device("cuda", self.device.number))
        return Pointer(tensor, tensor.data_ptr(), self)

    def upload(self, contents: Any) -> Pointer:
        """PyTorch keeps pinned memory until the copy from it has run, so nothing waits."""
        torch, copy = sys.modules["torch"], self.allocate(contents.size)
        pinned = torch.empty(contents.size, dtype=torch.uint8, device="cpu", pin_memory=True)
        pinned.numpy()[:] = contents
        copy.buffer[: contents.size].copy_(pinned, non_blocking=True)
        return copy

    def empty(self, geometry: Geometry) -> Any:
        return allocator(geometry)(device=sys.modules["torch"].device("cuda", self.device.number))  # type: ignore[call-arg]


class CupyQueue(CudaQueue):
    def allocate(self, size: int) -> Pointer:
        memory = sys.modules["cupy"].cuda.alloc(size or 1)
        return Pointer(memory, memory.ptr, self)

    def upload(self, contents: Any) -> Pointer:
        """CuPy copies through pinned memory of its own, without waiting. Ours is pageable, so it is read at once."""
        array = sys.modules["cupy"].asarray(contents.copy())
        return Pointer(array, array.data.ptr, self)

    def empty(self, geometry: Geometry) -> Any:
        return sys.modules["cupy"].empty(geometry.shape, numpy_type(geometry.element))
