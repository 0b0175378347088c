"""Print recorded kernels as OpenCL C or CUDA, compile them and launch them. A driver is imported at its first use."""

from __future__ import annotations

import contextlib
import functools
import importlib
from typing import Any

from rewarp.targets.gpu.runtime import Device, Kernel, Launch, Queue, Table

__all__ = ["KINDS", "Device", "Kernel", "Launch", "Queue", "Table", "device", "driver", "names"]

KINDS = ("opencl", "cuda")


@functools.cache
def driver(kind: str) -> Any:
    """The module for a kind of device. It has `count()`, `device(number)` and `queue_of(arrays)`."""
    try:
        return importlib.import_module(f"{__name__}.{kind}")
    except ImportError as error:
        raise ValueError(
            f"the device {kind!r} cannot be used ({error}); install rewarp with its extra [{kind}]"
        ) from None


def device(kind: str, number: int = 0) -> Device:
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
