"""What OpenCL and CUDA have in common: kernels, their launches, devices and queues."""

from __future__ import annotations

import abc
import functools
import itertools
import os
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from rewarp import lang
from rewarp.arrays import Geometry, Pointer
from rewarp.targets.gpu import printer
from rewarp.targets.gpu.dialects import MOST_THREADS, Dialect
from rewarp.targets.gpu.parameters import Formula
from rewarp.targets.gpu.printer import Source


class Kernel(NamedTuple):
    """`body(*constants, record, shared, *arrays)`. As on a CPU, the constants must never be sizes."""

    body: Callable[..., None]
    constants: tuple[Hashable, ...]
    arrays: int

    def source(self, dialect: Dialect) -> Source:
        body, name = functools.partial(self.body, *self.constants), f"rewarp_{self.body.__name__.strip('_')}"
        return printer.source(lang.trace(name, body, [lang.pointer] * (2 + self.arrays), dialect.lowerings), dialect)


class Compiled(NamedTuple):
    handle: Any
    source: Source
    threads: int  # the most that a block of it can have


class Part(NamedTuple):
    """As much of a launch as a device takes at once."""

    kernel: Any
    grid: Any  # in the driver's terms
    numbers: list[int]
    further: tuple[Formula, ...]  # those that depend on what is behind the record


class Launch:
    """A kernel over a grid of blocks. Keep it: running it again costs far less than the first time.

    `record` is from `lang.pack`, without addresses. A block has `shared` bytes, and a power of two of threads:
    `threads`, or fewer if the device has no room for them.
    """

    def __init__(
        self, kernel: Kernel, record: bytes, blocks: tuple[int, int, int], shared: int = 0, threads: int = MOST_THREADS
    ) -> None:
        self.kernel, self.record, self.blocks, self.shared, self.threads = kernel, record, blocks, shared, threads
        self.parts: dict[Device, list[Part]] = {}


class Device(abc.ABC):
    """A compiler and the limits of what it compiles for."""

    kind: str  # as `device=` names it
    dialect: Dialect
    name: str
    shared_bytes: int
    largest_buffer: int
    has_float64 = True
    most_blocks = (1 << 22, 65535, 65535)  # along each axis of one launch

    def __init__(self) -> None:
        self.kernels: dict[Kernel, Compiled] = {}

    def compiled(self, kernel: Kernel) -> Compiled:
        if found := self.kernels.get(kernel):
            return found
        source = kernel.source(self.dialect)
        if folder := os.environ.get("REWARP_DUMP"):
            Path(folder, f"{source.name}_{len(self.kernels)}.{self.kind}.c").write_text(source.text)
        if source.has_float64 and not self.has_float64:
            raise TypeError(
                f"this call needs float64, which {self.name} lacks; use another device, or only resize and remap, "
                "with float32 or narrower images and maps"
            )
        return self.kernels.setdefault(kernel, self.build(source))

    def prepare(self, launch: Launch) -> list[Part]:
        if launch.shared > self.shared_bytes:
            raise MemoryError(
                f"this call needs {launch.shared} bytes of local memory, but {self.name} has {self.shared_bytes}; "
                "use another device"
            )
        kernel, record, parts = self.compiled(launch.kernel), memoryview(launch.record).cast("q"), []
        fields = [field.bits(record) for field in kernel.source.fields if field.last < len(record)]
        threads = 1 << min(launch.threads, kernel.threads).bit_length() - 1
        for firsts in itertools.product(*map(range, (0, 0, 0), launch.blocks, self.most_blocks)):
            blocks = tuple(map(min, map(int.__sub__, launch.blocks, firsts), self.most_blocks))
            grid = self.grid(kernel, blocks, threads, launch.shared)
            parts.append(Part(kernel.handle, grid, [*firsts, *fields], kernel.source.fields[len(fields) :]))
        launch.parts[self] = parts
        return parts

    @abc.abstractmethod
    def build(self, source: Source) -> Compiled: ...

    @abc.abstractmethod
    def grid(self, kernel: Compiled, blocks: tuple[int, ...], threads: int, shared: int) -> Any: ...

    @abc.abstractmethod
    def queue(self) -> Queue:
        """For a call that has only host arrays."""


class Table:
    """Host data that never changes, and that is copied to a device only once."""

    def __init__(self, contents: Any) -> None:
        self.contents = np.frombuffer(contents, np.uint8)
        self._copies: dict[Hashable, Pointer] = {}

    def on(self, queue: Queue) -> Pointer:
        if queue.key not in self._copies:
            copy = queue.upload(self.contents)
            self._copies[queue.key] = Pointer(copy.buffer, copy.offset)  # without the queue, which holds arrays
        return self._copies[queue.key]


class Queue(abc.ABC):
    """The work of one call, in order. It is entered for that long, and only `download` waits for the device."""

    device: Device
    key: Hashable  # memory that one queue has filled is safe to use on another with the same key

    def __enter__(self) -> Self:
        return self

    @abc.abstractmethod
    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None: ...

    @abc.abstractmethod
    def allocate(self, size: int) -> Pointer:
        """Memory that lasts as long as the pointer, and the launches that were given it."""

    @abc.abstractmethod
    def upload(self, contents: Any) -> Pointer:
        """Copy a uint8 ndarray, which is free to change as soon as this returns."""

    @abc.abstractmethod
    def download(self, target: Any, source: Pointer) -> None:
        """Fill a uint8 ndarray."""

    @abc.abstractmethod
    def copy(self, target: Pointer, source: Pointer, size: int) -> None: ...

    @abc.abstractmethod
    def empty(self, geometry: Geometry) -> tuple[Any, Pointer]:
        """A new array of the caller's framework, and where it is."""

    @abc.abstractmethod
    def dispatch(self, kernel: Any, grid: Any, arrays: list[Pointer], numbers: list[int]) -> None: ...

    def region(self, pointer: Pointer) -> Hashable:
        """Pointers in the same region can be told apart by their offsets alone."""
        return None

    def may_overlap(self, first: Pointer, first_size: int, second: Pointer, second_size: int) -> bool:
        return first.offset < second.offset + second_size and second.offset < first.offset + first_size

    def written(self, array: Any) -> None:  # noqa: B027
        """Let the framework know that the work so far has to end before an array is read."""

    def check_size(self, size: int) -> int:
        """The size to allocate, which is never 0."""
        if size > self.device.largest_buffer:
            raise MemoryError(
                f"an array of {size} bytes is too large for {self.device.name}, which takes "
                f"{self.device.largest_buffer}; pass smaller pieces"
            )
        return size or 1

    def resident(self, operand: Any) -> Pointer:
        """Where a pointer, a table or a dense ndarray is on the device. Host memory is copied when first needed."""
        if type(operand) is Pointer:
            return operand.buffer.on(self) + operand.offset if type(operand.buffer) is Table else operand
        return operand.on(self) if type(operand) is Table else self.upload(operand.reshape(-1).view(np.uint8))

    def read(self, pointer: Pointer, geometry: Geometry, dtype: Any) -> Any:
        """An operand's values as a read-only ndarray. Unless it came from the host, this waits for the device."""
        if type(pointer.buffer) is Table:
            contents, start = pointer.buffer.contents, pointer.offset
        else:
            low, high = geometry.extent
            contents, start = np.empty(high - low, np.uint8), -low
            if contents.size:
                self.download(contents, pointer + low)
        return np.ndarray(geometry.shape, dtype, contents.data.toreadonly(), start, geometry.strides)

    def write(self, target: Pointer, values: Any) -> None:
        """Copy a dense ndarray."""
        self.copy(target, self.resident(values), values.nbytes)

    def run(self, launch: Launch, *operands: Any, behind: bytes = b"") -> None:
        """`behind` continues the launch's record with what differs from call to call."""
        arrays = list(map(self.resident, operands))
        for kernel, grid, numbers, further in launch.parts.get(self.device) or self.device.prepare(launch):
            if further:
                record = memoryview(launch.record + behind).cast("q")
                numbers = numbers + [field.bits(record) for field in further]
            self.dispatch(kernel, grid, arrays, numbers)
