"""Where a call runs, and how its arrays get there. Planners never see a device: they only ask `planning`."""

from __future__ import annotations

import ctypes
import importlib
import math
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rewarp import arrays
from rewarp.arrays import Geometry, Pointer
from rewarp.targets import gpu
from rewarp.targets.gpu import Device, Queue, Table

NAMES = ("cpu", *gpu.KINDS)


class _Planning(threading.local):
    device: Device | None = None  # what the recipe in the making is for, if not the CPU
    is_free = False  # whether `device=` may still choose one


planning = _Planning()


def planned(device: Device | None, planner: Callable[..., Any], *arguments: Any) -> tuple[Any, Device | None]:
    """A planner's recipe for arrays that are on `device`, and the device that it turned out to be for."""
    state = planning.__dict__
    outer = state.copy()
    state["device"], state["is_free"] = device, device is None
    try:
        return planner(*arguments), state["device"]
    finally:
        state.clear()
        state.update(outer)


def recipes() -> Any:
    """The module `device_recipes`, which the CPU's callers need not wait for."""
    return importlib.import_module("rewarp.ops.device_recipes")


def ask_for(name: str) -> None:
    """Follow `device=`."""
    if planning.device:
        if name != planning.device.kind:
            raise ValueError(f"device is {name!r}, but the arrays are on {planning.device.kind!r}; move them first")
    elif name != "cpu":
        if not planning.is_free:
            raise ValueError(
                f"device is {name!r}, but gradients, Dask arrays and graphs run only on the CPU; leave it out"
            )
        planning.device = gpu.default_device(name)


def refuse(name: str) -> None:
    """For what has no kernel for a device."""
    if planning.device:
        raise TypeError(f"{name} runs only on the CPU, not on {planning.device.kind!r}; pass host arrays")


def queue_for(given: Sequence[Any], frameworks: Sequence[str]) -> Queue:
    """For the arrays of a call that are on a device."""
    kinds = {"opencl" if framework == "pyopencl" else "cuda" for framework in frameworks}
    if len(kinds) > 1:
        raise ValueError("some arrays are on 'opencl' and others on 'cuda'; move them to one")
    return gpu.queue_of(kinds.pop(), given)


def to_host(array: Any) -> Any:
    """An ndarray with the contents of an array on a device. This waits for the device."""
    pointer, geometry = arrays.KINDS[type(array)].open(array)[0], arrays.inspect(array)
    with queue_for([array], [geometry.kind]) as queue:
        return read(Pointer(pointer.buffer, pointer.offset, queue), geometry, arrays.numpy_type(geometry.element))


def read(pointer: Pointer, geometry: Geometry, dtype: Any) -> Any:
    """An operand's values as an ndarray. Unless it came from the host, this waits for the device."""
    low, high = geometry.extent
    if type(pointer.buffer) is Table:
        return np.ndarray(geometry.shape, dtype, pointer.buffer.contents, pointer.offset, geometry.strides)
    contents = np.empty(high - low, np.uint8)
    if contents.size:
        pointer.queue.download(contents, pointer + low)
    return np.ndarray(geometry.shape, dtype, contents, -low, geometry.strides)


def run_staged(code: tuple[Device, Any, list[Geometry], bool], *operands: Any) -> None:
    """Launch on host arrays."""
    with code[0].queue() as queue:
        run(queue, *code[1:], operands)


def run(queue: Queue, work: Any, geometries: list[Geometry], is_new: bool, operands: Sequence[Any]) -> None:
    """Do a recipe's work on operands from anywhere. The first is the result, whose old values matter unless it is new."""
    if not work:
        return
    pointers = [_pointer(queue, *pair) for pair in zip(operands, geometries, strict=True)]
    (low, high), target = geometries[0].extent, pointers[0]
    if type(operands[0]) is Pointer:
        for place in range(1, 1 if is_new else len(pointers)):
            pointers[place] = _apart(pointers[place], geometries[place], target + low, high - low)
        work(*pointers)
        return

    on_host = target.buffer.contents
    target = (queue.allocate(high - low) if is_new else queue.upload(on_host)) + -low
    work(target, *pointers[1:])
    if is_new:
        queue.download(on_host, target + low)
    else:  # what lies between its elements is not ours to write
        opaque = np.dtype(f"V{geometries[0].element.size}")
        read(pointers[0], geometries[0], opaque)[...] = read(target, geometries[0], opaque)


def _pointer(queue: Queue, operand: Any, geometry: Geometry) -> Pointer:
    if type(operand) is Pointer:
        pointer = Pointer(operand.buffer, operand.offset, queue)
    else:
        low, high = geometry.extent
        memory = (ctypes.c_char * (high - low)).from_address(arrays.address(operand) + low)
        pointer = Pointer(Table(memory), -low, queue)
    unit = math.gcd(geometry.element.size, 8)
    steps = [stride for stride, length in zip(geometry.strides, geometry.shape, strict=True) if length > 1]
    if math.gcd(unit, pointer.offset, *steps) != unit:
        raise ValueError(f"an array of {geometry.element.name} is not aligned, which a device needs; pass a copy of it")
    return pointer


def _apart(source: Pointer, geometry: Geometry, target: Pointer, size: int) -> Pointer:
    """The source, or a copy of it if the target's `size` bytes may overlap it."""
    (low, high), queue = geometry.extent, source.queue
    if type(source.buffer) is Table or not queue.may_overlap(source + low, high - low, target, size):
        return source
    copy = queue.allocate(high - low)
    queue.copy(copy, source + low, high - low)
    return copy + -low  # type: ignore[no-any-return]
