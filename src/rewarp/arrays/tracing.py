"""Whether PyTorch is recording what is done with a tensor. A launch would then go unseen, or have no data."""

from __future__ import annotations

import functools
import sys
from typing import Any


class Traced:
    """What such a tensor has in place of an address."""


def is_captured(tensor: Any) -> bool:
    """Whether a graph is being made, as by `torch.compile`, `torch.export` or `torch.jit.trace`, or only shapes."""
    torch = sys.modules["torch"]
    if torch.compiler.is_dynamo_compiling():  # which cannot trace the rest
        return True
    core = torch._C
    if tensor.is_meta or core._is_tracing():
        return True
    if type(tensor) is not torch.Tensor and core._dispatch_keys(tensor).has(core.DispatchKey.Python):
        return True
    modes = core._TorchDispatchModeKey
    return bool(core._len_torch_dispatch_stack()) and any(map(core._get_dispatch_mode, (modes.FAKE, modes.PROXY)))


def is_differentiated(tensor: Any) -> bool:
    """In either direction, or mapped."""
    torch = sys.modules["torch"]
    if (tensor.requires_grad and torch.is_grad_enabled()) or torch._C._are_functorch_transforms_active():
        return True
    forward = torch.autograd.forward_ad
    return bool(forward._current_level >= 0 and forward.unpack_dual(tensor).tangent is not None)


@functools.cache
def _watchers() -> tuple[Any, ...]:
    torch = sys.modules["torch"]
    core = torch._C
    return (
        core._are_functorch_transforms_active,
        core._is_tracing,
        core._len_torch_dispatch_stack,
        torch.autograd.forward_ad,
    )


def is_traced(array: Any) -> bool:
    """PyTorch must be imported. While `torch.compile` reads the code, lists and NumPy's arrays are traced too."""
    torch = sys.modules["torch"]
    if torch.compiler.is_dynamo_compiling():
        return True
    if type(array) is torch.Tensor and not (array.requires_grad or array.is_meta):  # as below, but quicker
        maps, traces, modes, forward = _watchers()
        if not (maps() or traces() or modes() or forward._current_level >= 0):
            return False
    return isinstance(array, torch.Tensor) and (is_differentiated(array) or is_captured(array))
