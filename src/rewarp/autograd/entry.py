"""Where the engine hands over a call that PyTorch is recording."""

from __future__ import annotations

from typing import Any

import torch

from rewarp import arrays
from rewarp.arrays.tracing import is_captured
from rewarp.autograd import library
from rewarp.autograd.calls import call_of, signatures_of
from rewarp.autograd.operation import Tensor
from rewarp.ops.engine import Planner, freeze


def run(planner: Planner, options: tuple[Any, ...], out: Any, inputs: tuple[Any, ...]) -> Tensor:
    name = f"{planner.__module__}:{planner.__name__}"
    if name not in library.PLANNERS:
        raise TypeError(
            "a tensor needs a gradient or is being traced, which only the resizing and sampling functions of rewarp "
            "and rewarp.compat.torch can follow; pass tensor.detach(), outside the traced code"
        )
    for argument, array in (("x", inputs[0]), ("out", inputs[0] if out is None else out)):
        if not isinstance(array, torch.Tensor):
            raise TypeError(
                f"{argument} is a {type(array).__name__}, but another argument is a tensor that needs a gradient or is "
                f"being traced; make {argument} a tensor too"
            )
    device = inputs[0].device
    tensors = [array if isinstance(array, torch.Tensor) else _as_tensor(array) for array in inputs]
    tensors = [tensor if tensor.device == device else tensor.to(device) for tensor in tensors]
    tensors += [] if out is None else [out.clone()]
    for tensor in tensors:
        if tensor.layout != torch.strided or tensor.is_nested:
            raise TypeError(f"a tensor of layout {tensor.layout}, or a nested one, is not supported; pass a dense one")
    if any(map(is_captured, tensors)):
        result = library.resample(name, *library.encoded(options), out is not None, tensors)
    else:
        result = call_of(planner, freeze(options), out is not None, signatures_of(tensors))(*tensors)
    return result if out is None else out.copy_(result)


def _as_tensor(array: Any) -> Tensor:
    if torch.compiler.is_dynamo_compiling():
        return torch.as_tensor(array, dtype=None if hasattr(array, "dtype") else torch.float64, device="cpu")
    values = arrays.KINDS[type(array)].open(array)[0]
    return torch.from_numpy(values.astype(values.dtype.newbyteorder("="), order="C"))
