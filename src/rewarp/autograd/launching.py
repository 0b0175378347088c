"""Backward kernels are planned, cached and launched by the engine, and so run wherever the forward pass does."""

from __future__ import annotations

import importlib
from typing import Any, TypeAlias

from rewarp.arrays import Geometry
from rewarp.autograd.operation import Tensor
from rewarp.ops import arguments, devices, engine
from rewarp.ops.engine import Recipe

Device: TypeAlias = str | None
"""What `device=` asked for. With None, kernels run where the tensors are."""


def launch(request: Any, device: Device, *tensors: Tensor, out: Tensor = None) -> Tensor:
    """The request is a key, whose `plan` takes the geometries of these plain tensors and returns a recipe."""
    return engine.run(_plan, (request, device), out, *tensors)


def _plan(options: tuple[Any, Device], *geometries: Geometry | None) -> Recipe:
    arguments.check_device(options[1])
    return options[0].plan(*geometries[:-1])  # type: ignore[no-any-return]


def kernels() -> Any:
    """The backward kernels of the device that is being planned for. Both modules have the same functions."""
    return importlib.import_module(f"rewarp.kernels.{'gpu.' if devices.planning.device else ''}gradients")


def recipe(result: Geometry, work: Any) -> Recipe:
    return Recipe(result, work, lambda: "a part of a gradient")
