"""Where the engine hands over a call that PyTorch is recording."""

from __future__ import annotations

from typing import Any

import torch

from rewarp import arrays
from rewarp.arrays.tracing import is_captured
from rewarp.autograd import library
from rewarp.autograd.calls import call_of
from rewarp.autograd.launching import signatures_of
from rewarp.autograd.operation import Tensor, stored
from rewarp.ops.engine import Planner


def run(planner: Planner, options: tuple[Any, ...], out: Any, inputs: tuple[Any, ...]) -> Tensor:
    name, x = f"{planner.__module__}:{getattr(planner, '__name__', '')}", inputs[0]
    if name not in library.PLANNERS:
        raise TypeError(
            "a tensor needs a gradient or is being traced, which only the resizing and sampling functions of rewarp "
            "and rewarp.compat.torch can follow; pass tensor.detach(), outside the traced code"
        )
    if not isinstance(x, torch.Tensor) or not (out is None or isinstance(out, torch.Tensor)):
        argument, array = ("out", out) if isinstance(x, torch.Tensor) else ("x", x)
        raise TypeError(
            f"{argument} is a {type(array).__name__}, but another argument is a tensor that needs a gradient or is "
            f"being traced; make {argument} a tensor too"
        )
    tensors = [_beside(x, array) for array in inputs]
    if out is not None:  # the backward pass needs the inputs as they were before it was written
        tensors = [one.clone() if _root(one) is _root(out) else one for one in (*tensors, _beside(x, out))]
    if any(map(is_captured, tensors)):
        result = library.resample(name, *library.encoded(options), out is not None, tensors)
    else:
        tensors = list(map(stored, tensors))
        result = call_of(planner, options, out is not None, signatures_of(tensors))(*tensors)
    return result if out is None else out.copy_(result)


def _root(tensor: Tensor) -> Tensor:
    return tensor if tensor._base is None else tensor._base


def _beside(x: Tensor, array: Any) -> Tensor:
    """The array as a tensor on the device of `x`."""
    tensor = array if isinstance(array, torch.Tensor) else _as_tensor(array)
    if tensor.layout is not torch.strided or tensor.is_nested:
        raise TypeError(f"a tensor of layout {tensor.layout}, or a nested one, is not supported; pass a dense one")
    return tensor if tensor.is_cpu and x.is_cpu else tensor.to(x.device)


def _as_tensor(array: Any) -> Tensor:
    if torch.compiler.is_dynamo_compiling():
        return torch.as_tensor(array, dtype=None if hasattr(array, "dtype") else torch.float64, device="cpu")
    if arrays.KINDS[type(array)] is arrays.DASK or arrays.is_on_device(array) or type(array) is arrays.Spec:
        raise TypeError(f"a {type(array).__name__} cannot go with a tensor that needs a gradient; pass a tensor")
    arrays.inspect(array, "coords, grid or points")
    values = arrays.KINDS[type(array)].open(array)[0]
    return torch.from_numpy(values.astype(values.dtype.newbyteorder("="), order="C"))
