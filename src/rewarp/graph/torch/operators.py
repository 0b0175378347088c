"""What stands for a claim in PyTorch's graph.

A claim that needs a gradient, or has nothing fused, is a call of rewarp's own functions, which trace to the operators
of `rewarp.autograd`. Any other is the operator `rewarp::fused`, which runs it as a session would.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._sympy.interp import sympy_interp
from torch.utils._sympy.reference import PythonReferenceAnalysis

from rewarp.graph.fusion import Claim
from rewarp.graph.operations import Call, Fusion, Operation
from rewarp.graph.sampling import AffineSample, units
from rewarp.graph.torch.converters import FAR
from rewarp.graph.torch.reading import TorchGraph, leaves, likely
from rewarp.ops.conventions import LINEAR
from rewarp.ops.warp import warp


class _Fused(NamedTuple):
    operation: Any
    fusion: Fusion
    arguments: Any  # with the types `Tensor` and `SymInt` in place of those that each call gives


_fused: list[_Fused] = []
"""An operator takes only plain values, so it is given a place in this. Inductor's cache outlives the process and its
places, so all that Inductor needs to know of the result is among the operator's other arguments."""


def _allocate(*arguments: Any) -> Any:
    *_, shape, order, dtype = arguments
    return torch.empty_permuted(shape, order, dtype=dtype, device="cpu")


def _run(number: int, tensors: list[Any], lengths: list[int], *description: Any) -> Any:
    operation, fusion, arguments = _fused[number]
    given = {torch.Tensor: (tensor.numpy(force=True) for tensor in tensors), torch.SymInt: iter(lengths)}
    arrays = torch.fx.node.map_aggregate(arguments, lambda one: next(given[one]) if one in given else one)
    result = _allocate(*description)
    operation.run(fusion, "cpu", *arrays, out=result.numpy())
    return result


_library = torch.library.Library("rewarp", "FRAGMENT")
_library.define(
    "fused(int number, Tensor[] tensors, SymInt[] lengths, SymInt[] shape, int[] order, ScalarType dtype) -> Tensor"
)
_library.impl("fused", _run, "CPU")
_library.impl("fused", torch.library.fallthrough_kernel, "Autograd")
torch.library.register_fake("rewarp::fused", _allocate, lib=_library)


def add_fused(claim: Claim, graph: TorchGraph, traced: Any) -> Any:
    """Add a node to the FX graph, for a result that needs no gradient."""
    tensors, lengths = [], []

    def mark(value: Any) -> Any:
        if isinstance(value, torch.SymInt):
            lengths.append(value)
            return torch.SymInt
        return float(value) if isinstance(value, torch.SymFloat) else value

    arguments = []
    for name in claim.inputs:
        if is_tensor := isinstance(graph.example(name), torch.Tensor):
            tensors.append(graph.arguments[name])
        arguments.append(torch.Tensor if is_tensor else torch.fx.node.map_aggregate(graph.example(name), mark))
    result = graph.example(claim.output)
    _fused.append(_Fused(claim.operation, claim.fusion, tuple(arguments)))
    numbers = [_add_length(length, traced) for length in (*lengths, *result.shape)]
    parts = len(_fused) - 1, tensors, numbers[: len(lengths)], numbers[len(lengths) :], _order(result), result.dtype
    return traced.call_function(torch.ops.rewarp.fused.default, parts)


class _Arithmetic(PythonReferenceAnalysis):  # type: ignore[misc]
    trunc_to_int = staticmethod(lambda number, dtype: torch.sym_int(number))
    int_truediv = staticmethod(operator.truediv)


def _add_length(length: Any, traced: Any) -> Any:
    """A node that gives it, or a number. FX cannot itself write out one that is rounded, as a fractional scale's is."""
    if isinstance(length, int):
        return length
    symbols = sorted((formula := length.node.expr).free_symbols, key=str)
    if not all(symbol.is_integer for symbol in symbols):  # no node gives a float's symbol, so this pins the length
        return int(length)
    if formula.is_polynomial():
        return traced.materialize_symint(length)

    def evaluate(*values: Any) -> Any:
        return sympy_interp(_Arithmetic, dict(zip(symbols, values, strict=True)), formula)

    values = [length.node.shape_env.create_symintnode(symbol, hint=None) for symbol in symbols]
    return traced.call_function(evaluate, tuple(traced.materialize_symints(values)))


def can_fuse(claim: Claim, graph: TorchGraph) -> bool:
    """Not with lengths that depend on a tensor's values, such as the number of boxes that a detector has kept."""
    values = [one for one in leaves([graph.example(name) for name in (*claim.inputs, claim.output)]) if one is not None]
    return not free_unbacked_symbols(values) and not graph.example(claim.output).requires_grad


def function_of(operation: Operation) -> Callable[..., Any] | None:
    if isinstance(operation, AffineSample):
        return functools.partial(_warp, operation)
    if isinstance(operation, Call):
        return functools.partial(operation.function, device=None)
    return operation.differentiable


def add_call(claim: Claim, graph: TorchGraph, traced: Any, has_channels_last: bool) -> Any:
    """Add a node to the FX graph, for a claim without neighbours. Inductor drops the copies that change no layout."""
    function: Any = function_of(claim.operation)
    order = _order(graph.example(claim.output))
    inverse = sorted(range(len(order)), key=order.__getitem__)

    def resample(x: Any, *others: Any) -> Any:
        result = function(x.contiguous(memory_format=torch.channels_last) if has_channels_last else x, *others)
        # Later views rely on PyTorch's own strides.
        return result.contiguous() if order == sorted(order) else result.permute(order).contiguous().permute(inverse)

    return traced.call_function(resample, tuple(graph.arguments[name] for name in claim.inputs))


def _order(tensor: Any) -> list[int]:
    """Of its axes in memory."""
    return sorted(range(tensor.ndim), key=lambda axis: -likely(tensor.stride(axis)))


def _warp(operation: AffineSample, x: Any, theta: Any, shape: Sequence[Any]) -> Any:
    sample, size = operation.sample, tuple(shape[2:])
    counts, lengths = (
        torch.stack([torch.scalar_tensor(length, dtype=torch.float64, device="cpu") for length in reversed(sides)])
        for sides in (size, x.shape[2:])
    )
    identity = torch.eye(len(size) + 1, dtype=torch.float64, device="cpu")
    to_grid, scales, centres = units(identity, counts, lengths, operation.grid.align_corners, sample.align_corners)
    matrices = theta.double().nan_to_num(FAR, FAR, -FAR) @ to_grid * scales + centres
    method = "linear" if sample.filter == LINEAR else sample.filter  # an operator's options name that one
    return warp(x, matrices, size, inverse=True, method=method, border=sample.border)
