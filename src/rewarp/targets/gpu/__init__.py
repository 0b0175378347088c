"""Print recorded kernels as OpenCL C or CUDA, compile them and launch them. A driver is imported at its first use."""

from __future__ import annotations

import contextlib
import functools
import importlib
import os
from typing import Any

from rewarp.targets.gpu.runtime import Device, Kernel, Launch, Queue, Table

__all__ = ["KINDS", "Device", "Kernel", "Launch", "Queue", "Table", "check_process", "device", "driver", "names"]

KINDS = ("opencl", "cuda")
_owners: dict[str, int] = {}  # the process that loaded each driver


@functools.cache
def driver(kind: str) -> Any:
    """The module for a kind of device. It has `count()`, `device(number)` and `queue_of(arrays)`."""
    try:
        module = importlib.import_module(f"{__name__}.{kind}")
    except ImportError as error:
        raise ValueError(
            f"the device {kind!r} cannot be used ({error}); install rewarp with its extra [{kind}]"
        ) from None
    _owners[kind] = os.getpid()
    return module


def check_process(kind: str) -> None:
    """A driver's threads are lost in a fork, so a child would wait for them for ever."""
    if _owners.get(kind) not in (None, os.getpid()):
        raise ValueError(f"the device {kind!r} was opened before this process was forked; start workers with 'spawn'")


def device(kind: str, number: int = 0) -> Device:
    check_process(kind)
    count = driver(kind).count()
    if number >= count:
        raise ValueError(f"device is '{kind}:{number}', but the last one here is '{kind}:{count - 1}'")
    return driver(kind).device(number)  # type: ignore[no-any-return]


def names() -> list[str]:
    """Of this machine's devices."""
    found = []
    for kind in KINDS:
        with contextlib.suppress(ValueError):
            found += [f"{kind}:{number}" if number else kind for number in range(driver(kind).count())]
    return found
