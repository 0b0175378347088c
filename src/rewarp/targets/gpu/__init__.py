"""Print recorded kernels as OpenCL C or CUDA, compile them and launch them. A driver is imported at its first use."""

from __future__ import annotations

import contextlib
import importlib
from collections.abc import Sequence
from typing import Any

from rewarp.targets.gpu.runtime import Device, Kernel, Launch, Queue, Table

__all__ = ["KINDS", "Device", "Kernel", "Launch", "Queue", "Table", "default_device", "devices", "queue_of"]

KINDS = ("opencl", "cuda")


def _driver(kind: str) -> Any:
    try:
        return importlib.import_module(f"{__name__}.{kind}")
    except ImportError as error:
        raise ValueError(f"the device {kind!r} cannot be used ({error}); pip install 'rewarp[{kind}]'") from None


def default_device(kind: str) -> Device:
    return _driver(kind).default_device()  # type: ignore[no-any-return]


def queue_of(kind: str, arrays: Sequence[Any]) -> Queue:
    """For a call on arrays that are on a device."""
    return _driver(kind).queue_of(arrays)  # type: ignore[no-any-return]


def devices() -> list[str]:
    """The values that `device=` accepts on this machine."""
    found = ["cpu"]
    for kind in KINDS:
        with contextlib.suppress(ValueError):
            found.append(default_device(kind).kind)
    return found
