"""How the arrays of a call get to its device and back."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rewarp import arrays
from rewarp.arrays import Geometry, Pointer
from rewarp.ops import devices
from rewarp.targets import Program, gpu
from rewarp.targets.gpu import Device, Queue, Table


def queue_for(given: Sequence[Any], frameworks: Sequence[str]) -> Queue:
    """For the arrays of a call that are on a device."""
    if 0 < frameworks.count("pyopencl") < len(frameworks):
        raise ValueError("some arrays are on 'opencl' and others on 'cuda'; move them to one")
    return gpu.driver("opencl" if frameworks[0] == "pyopencl" else "cuda").queue_of(given)  # type: ignore[no-any-return]


def to_host(array: Any) -> Any:
    """An ndarray with the contents of an array on a device. This waits for the device."""
    pointer, geometry = arrays.KINDS[type(array)].open(array)[0], arrays.inspect(array)
    with queue_for([array], [geometry.kind]) as queue:
        return queue.read(pointer, geometry, arrays.numpy_type(geometry.element))


def _unit(geometry: Geometry) -> int:
    """What a device needs each element's address to be a multiple of."""
    return math.gcd(geometry.element.size, 8)


def _is_aligned(geometry: Geometry) -> bool:
    unit = _unit(geometry)
    return all(
        stride % unit == 0 or length < 2 for length, stride in zip(geometry.shape, geometry.strides, strict=True)
    )


def _to_send(geometry: Geometry) -> Geometry:
    """A host array as it is, unless it is mostly gaps or is not aligned: then a dense one with its order of axes."""
    (low, high), strides, size = geometry.extent, list(geometry.strides), geometry.element.size
    for axis in sorted(range(len(strides)), key=lambda axis: abs(strides[axis])):
        if strides[axis]:
            strides[axis], size = size, size * geometry.shape[axis]
    return geometry if high - low <= 2 * size and _is_aligned(geometry) else geometry._replace(strides=tuple(strides))


def prepared(
    recipe: Any, device: Device, resident: Sequence[int], plan: Callable[..., Any], *given: Geometry | None
) -> tuple[Any, Call]:
    """From the recipe that `plan(*given)` made, the one to use and its call. `given` ends with `out` or None.

    `resident` says which of them are on the device already.
    """
    sent = [one if place in resident or one is None else _to_send(one) for place, one in enumerate(given)]
    if sent != list(given):
        recipe = devices.planned(device, plan, *sent)[0]
    if type(recipe.work) is Program:
        raise TypeError(f"this operation has no kernel for the device {device.kind!r}; run it on the CPU")
    geometries: list[Any] = [recipe.result, *sent[:-1], given[-1] or recipe.result, *given[:-1]]
    return recipe, Call(device, recipe.work, geometries[: len(given)], given[-1] is None, geometries[len(given) :])


class Call:
    """A recipe's work on operands from anywhere. The first is the result, whose old values matter unless it is new.

    The work was planned for `geometries`. A host array whose own, in `given`, is another is copied into that form.
    """

    def __init__(
        self, device: Device, work: Any, geometries: Sequence[Geometry], is_new: bool, given: Sequence[Geometry] = ()
    ) -> None:
        self._device, self._work, self._is_new = device, work, is_new
        self._geometries, self._given = geometries, given or geometries
        self._extents = [geometry.extent for geometry in geometries]
        self._units = list(map(_unit, geometries))
        for geometry in geometries if work else ():
            if not _is_aligned(geometry):
                raise _misaligned(geometry)

    def __call__(self, *operands: Any) -> None:
        """For host arrays only."""
        gpu.check_process(self._device.kind)
        with self._device.queue() as queue:
            self.on(queue, operands)

    def on(self, queue: Queue, operands: Sequence[Any]) -> None:
        if not self._work:
            return
        target, *sources = [self._pointer(queue, place, operand) for place, operand in enumerate(operands)]
        low, high = self._extents[0]
        if type(operands[0]) is Pointer:
            if not self._is_new:
                sources = [
                    _apart(*pair, target + low, high - low) for pair in zip(sources, self._extents[1:], strict=True)
                ]
            self._work(target, *sources)
            return
        staged = (queue.allocate(high - low) if self._is_new else queue.upload(target.buffer.contents)) + -low
        self._work(staged, *sources)
        if self._is_new:
            queue.download(target.buffer.contents, staged + low)
        else:  # what lies between its elements is not ours to write
            result = _elements(operands[0], self._given[0])
            result[...] = queue.read(staged, self._geometries[0], result.dtype)

    def _pointer(self, queue: Queue, place: int, operand: Any) -> Pointer:
        geometry = self._geometries[place]
        if type(operand) is Pointer:
            if operand.offset % self._units[place]:
                raise _misaligned(geometry)
            return Pointer(operand.buffer, operand.offset, queue)
        low, high = self._extents[place]
        if geometry == self._given[place]:
            return Pointer(Table(_memory(operand, low, high)), -low, queue)
        values, dense = _elements(operand, self._given[place]), np.empty(high, np.uint8)
        np.ndarray(geometry.shape, values.dtype, dense, 0, geometry.strides)[...] = values
        return Pointer(Table(dense), 0, queue)


def _misaligned(geometry: Geometry) -> ValueError:
    return ValueError(f"an array of {geometry.element.name} is not aligned, which a device needs; pass a copy of it")


def _memory(operand: Any, low: int, high: int) -> Any:
    return (ctypes.c_char * (high - low)).from_address((arrays.address(operand) or 0) + low)


def _elements(operand: Any, geometry: Geometry) -> Any:
    """A host operand as an ndarray that knows only its elements' size."""
    (low, high), size = geometry.extent, geometry.element.size
    dtype = f"u{size}" if size in (1, 2, 4, 8) else f"V{size}"
    return np.ndarray(geometry.shape, dtype, _memory(operand, low, high), -low, geometry.strides)


def _apart(source: Pointer, extent: tuple[int, int], target: Pointer, size: int) -> Pointer:
    """The source, or a copy of it if the target's `size` bytes may overlap it."""
    (low, high), queue = extent, source.queue
    if type(source.buffer) is Table or not queue.may_overlap(source + low, high - low, target, size):
        return source
    copy = queue.allocate(high - low)
    queue.copy(copy, source + low, high - low)
    return copy + -low  # type: ignore[no-any-return]
