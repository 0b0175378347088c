"""Backward kernels are planned, cached and launched by the engine, and so run wherever the forward pass does."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from rewarp.arrays import Geometry, Signature
from rewarp.autograd.operation import Tensor
from rewarp.ops import devices, engine
from rewarp.ops.engine import Planner, Recipe
from rewarp.targets import settings

if TYPE_CHECKING:
    from rewarp.targets import gpu

Device: TypeAlias = "gpu.Device | None"
"""What tensors in the host's memory are sent to, as `device=` asks."""


def signatures_of(tensors: Sequence[Tensor]) -> list[Signature]:
    return [("torch", tensor.shape, tensor.stride(), tensor.dtype) for tensor in tensors]


def run(planner: Planner, options: tuple[Any, ...], tensors: Sequence[Tensor]) -> Tensor:
    """`engine.run`, without looking again at tensors that are known to be plain and on one device."""
    if not tensors[0].is_cpu:
        return engine.run(planner, options, None, *tensors)
    ready = engine.ready((planner, settings.epoch, options, *signatures_of(tensors), True))
    try:
        result = ready.allocate()
    except RuntimeError as error:  # how PyTorch reports it
        raise MemoryError(f"a result of shape {ready.recipe.result.shape} is too large to allocate") from error
    ready.launch(ready.code, result.data_ptr(), *[tensor.data_ptr() for tensor in tensors])
    return result


def launch(request: Any, device: Device, *tensors: Tensor, out: Tensor = None) -> Tensor:
    """The request is a key, whose `plan` takes the geometries of these plain tensors and returns a recipe."""
    if out is None:
        return run(_plan, (request, device), tensors)
    return engine.run(_plan, (request, device), out, *tensors)


def _plan(options: tuple[Any, Device], *geometries: Geometry | None) -> Recipe:
    if devices.planning.is_free:
        devices.planning.device = options[1]
    return options[0].plan(*geometries[:-1])  # type: ignore[no-any-return]


def kernels() -> Any:
    """The backward kernels of the device that is being planned for. Both modules have the same functions."""
    return importlib.import_module(f"rewarp.kernels.{'gpu.' if devices.planning.device else ''}gradients")


def recipe(result: Geometry, work: Any) -> Recipe:
    return Recipe(result, work, lambda: "a part of a gradient")
