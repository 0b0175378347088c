"""What OpenCL and CUDA have in common: kernels, their launches, devices and queues."""

from __future__ import annotations

import abc
import functools
import itertools
import os
import struct
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from rewarp import lang
from rewarp.arrays import Geometry, Pointer
from rewarp.targets.gpu import printer
from rewarp.targets.gpu.dialects import MOST_THREADS, Dialect
from rewarp.targets.gpu.printer import Source

_MOST_BLOCKS = (1 << 22, 65535, 65535)  # in one launch; a larger grid takes several


class Kernel(NamedTuple):
    """`body(*constants, record, shared, *arrays)`. As on a CPU, the constants must never be sizes."""

    body: Callable[..., None]
    constants: tuple[Hashable, ...]
    arrays: int

    def source(self, dialect: Dialect) -> Source:
        body, name = functools.partial(self.body, *self.constants), f"rewarp_{self.body.__name__.strip('_')}"
        return printer.source(lang.trace(name, body, [lang.pointer] * (2 + self.arrays), dialect.lowerings), dialect)


class Launch(NamedTuple):
    kernel: Kernel
    record: bytes  # from `lang.pack`, without addresses; its fields become the kernel's parameters
    blocks: tuple[int, int, int]
    shared: int = 0  # bytes for each block
    threads: int = MOST_THREADS  # in a block, or fewer if that is the device's limit


class Compiled(NamedTuple):
    handle: Any
    source: Source
    threads: int  # the most that a block of it can have


class Device(abc.ABC):
    """A compiler and the limits of what it compiles for. There is one object for each."""

    kind: str  # as `device=` names it
    dialect: Dialect
    name: str
    shared_bytes: int
    largest_buffer: int
    has_float64 = True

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
                f"the device {self.name} has no float64, which matrices, grids, boxes and types of over 16 bits other "
                "than float32 need; use another device"
            )
        return self.kernels.setdefault(kernel, self.build(source))

    @abc.abstractmethod
    def build(self, source: Source) -> Compiled: ...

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
    def __exit__(self, *_: object) -> None: ...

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
    def empty(self, geometry: Geometry) -> Any:
        """A new array of the caller's framework."""

    @abc.abstractmethod
    def dispatch(
        self,
        kernel: Compiled,
        blocks: Sequence[int],
        threads: int,
        shared: int,
        arrays: list[Pointer],
        numbers: list[int],
    ) -> None: ...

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
        if type(operand) is Table:
            return operand.on(self)
        if type(operand) is not Pointer:
            return self.upload(operand.reshape(-1).view(np.uint8))
        if type(operand.buffer) is Table:
            return operand.buffer.on(self) + operand.offset
        return operand

    def run(self, launch: Launch, *operands: Any) -> None:
        kernel, arrays = self.device.compiled(launch.kernel), list(map(self.resident, operands))
        record = struct.unpack(f"{len(launch.record) // 8}q", launch.record)
        fields, threads = [record[field] for field in kernel.source.fields], min(launch.threads, kernel.threads)
        for firsts in itertools.product(*map(range, (0, 0, 0), launch.blocks, _MOST_BLOCKS)):
            blocks = [min(count - first, most) for count, first, most in zip(launch.blocks, firsts, _MOST_BLOCKS)]  # noqa: B905
            self.dispatch(kernel, blocks, threads, launch.shared, arrays, [*firsts, *fields])
