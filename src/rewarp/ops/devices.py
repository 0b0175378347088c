"""Where a call runs. Planners never see a device: they only ask `planning`. No driver is imported until needed."""

from __future__ import annotations

import functools
import importlib
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from rewarp.arrays import Geometry, Pointer
from rewarp.targets import settings

if TYPE_CHECKING:
    from rewarp.targets.gpu import Device

NAMES = ("cpu", "opencl", "cuda")


class _Planning(threading.local):
    device: Device | None = None  # what the recipe in the making is for, if not the CPU
    is_free = False  # whether `device=` may still choose one


planning = _Planning()
_default: Device | None = None


@functools.cache
def _module(name: str) -> Any:
    return importlib.import_module(f"rewarp.{name}")


recipes = functools.partial(_module, "ops.device_recipes")
calls = functools.partial(_module, "ops.device_calls")


def devices() -> list[str]:
    """The values that `device=` accepts on this machine.

    >>> devices()[0]
    'cpu'
    """
    return ["cpu", *_module("targets.gpu").names()]


def set_device(device: str) -> None:
    """From now on, run calls on host arrays there unless they pass `device=`, which the drop-in functions cannot.

    >>> set_device("cpu")
    """
    global _default
    _default = named(device)
    settings.epoch += 1


def _parsed(name: object) -> tuple[str, int | None]:
    kind, colon, number = str(name).partition(":")
    if kind not in NAMES or (colon and not (number.isascii() and number.isdecimal())):
        error = ValueError if isinstance(name, str) else TypeError
        raise error(f"device is {name!r}; use one of {', '.join(map(repr, NAMES))}, or with a number, as in 'cuda:1'")
    return kind, int(number) if colon else None


def named(name: object) -> Device | None:
    """The device that `device=` means for host arrays, or None for the CPU."""
    kind, number = _parsed(name)
    return None if kind == "cpu" else _module("targets.gpu").device(kind, number or 0)


def planned(device: Device | None, planner: Callable[..., Any], *arguments: Any) -> tuple[Any, Device | None]:
    """A planner's recipe for arrays that are on `device` or on the host, and the device that it is for."""
    state = planning.__dict__
    outer = state.copy()
    state["device"], state["is_free"] = device or _default, device is None
    try:
        return planner(*arguments), state["device"]
    finally:
        state.clear()
        state.update(outer)


def ask_for(name: object) -> None:
    """Follow `device=`."""
    if planning.is_free:
        planning.device = named(name)
        return
    (kind, number), device = _parsed(name), planning.device
    if not device and kind != "cpu":
        raise ValueError(f"device is {name!r}, but this call can only run on the CPU, as Dask's do; leave it out")
    if device and (kind != device.kind or number not in (None, getattr(device, "number", number))):
        raise ValueError(f"device is {name!r}, but the arrays are on another, of {device.kind!r}; move them first")


def read(pointer: Pointer, geometry: Geometry, dtype: Any) -> Any:
    """An operand's values as an ndarray. Unless it came from the host, this waits for the device."""
    return pointer.queue.read(pointer, geometry, dtype)
