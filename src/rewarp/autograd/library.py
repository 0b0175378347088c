"""The operators that `torch.compile` and `torch.export` see. Eager calls never go through them.

One operator stands for every function. It is given the planner's name, and the options as a literal whose numbers are
passed apart from it, so that lengths can be symbols and an exported program can be saved.
"""

from __future__ import annotations

import ast
import functools
import importlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from rewarp.arrays import element_of
from rewarp.autograd.calls import Call, call_of
from rewarp.autograd.operation import Tensor
from rewarp.autograd.tensors import dtype_of
from rewarp.model.filters import Cubic, Filter, Lanczos, Spline
from rewarp.ops.engine import freeze

PLANNERS: dict[str, int | None] = {
    "rewarp.ops.resize:_plan_resize": 0,
    "rewarp.ops.remap:_plan_remap": None,
    "rewarp.ops.remap:_plan_separate": None,
    "rewarp.ops.remap:_plan_sample": None,
    "rewarp.ops.remap:_plan_grid": None,
    "rewarp.ops.warp:_plan_warp": 1,
    "rewarp.ops.warp:_plan_grid": 0,
    "rewarp.ops.roi:_plan": 1,
    "rewarp.compat.torch:_plan_resize": 0,
    "rewarp.compat.torch:_plan_grid": None,
}
"""Those that have gradients, each with the place of the result's size among its options. A resize's scale follows."""

_FILTERS = {"Cubic": (Cubic, "a"), "Lanczos": (Lanczos, "lobes"), "Spline": (Spline, "order")}


def encoded(options: Any) -> tuple[str, list[Any], list[float]]:
    """A literal with 0 for each integer and 0.0 for each real number, and those numbers."""
    integers: list[Any] = []
    reals: list[float] = []

    def literal(value: Any) -> str:
        if value is None or isinstance(value, (bool, str)):
            return repr(value)
        if isinstance(value, (int, torch.SymInt)):
            integers.append(value)
            return "0"
        if isinstance(value, (float, torch.SymFloat)):
            reals.append(float(value))
            return "0.0"
        if isinstance(value, (tuple, list)):
            return "(" + "".join([literal(item) + "," for item in value]) + ")"
        if type(value) in (Cubic, Lanczos, Spline):
            name = type(value).__name__
            return "{" + repr(name) + ":" + literal(getattr(value, _FILTERS[name][1])) + "}"
        if isinstance(value, Filter):
            raise TypeError(f"method is {value!r}, which a graph cannot hold; use a name, Cubic, Lanczos or Spline")
        if isinstance(value, (torch.dtype, torch.device)):
            return repr(str(value).removeprefix("torch."))
        is_array = hasattr(value, "tolist") and not isinstance(value, type)
        return literal(freeze(value) if is_array else element_of(value).name)

    return literal(options), integers, reals


_parsed = functools.lru_cache(256)(ast.literal_eval)


def _decoded(literal: Any, integers: Iterator[Any], reals: Iterator[float]) -> Any:
    if type(literal) is tuple:
        return tuple([_decoded(item, integers, reals) for item in literal])
    if type(literal) is dict:
        ((name, parameter),) = literal.items()
        return _FILTERS[name][0](_decoded(parameter, integers, reals))
    return next(integers) if type(literal) is int else next(reals) if type(literal) is float else literal


def _example(length: Any) -> int:
    """The value that a symbol has in the call being traced. Asking this way does not pin the symbol to it."""
    return length if isinstance(length, int) else 2 if length.node.hint is None else int(length.node.hint)


def _call(name: str, literal: str, integers: Any, reals: Any, has_out: bool, inputs: Sequence[Tensor]) -> Call:
    if name not in PLANNERS:
        raise ValueError(f"planner is {name!r}; use one of {', '.join(PLANNERS)}")
    module, function = name.split(":")
    options = _decoded(_parsed(literal), map(_example, integers), iter(reals))
    signatures = tuple(
        ("torch", tuple(map(_example, one.shape)), tuple(map(_example, one.stride())), one.dtype) for one in inputs
    )
    return call_of(getattr(importlib.import_module(module), function), options, has_out, signatures)


def _as(tensor: Tensor, pattern: Tensor) -> Tensor:
    """The tensor with the strides and the type that tracing has promised."""
    is_alike = tensor.dtype == pattern.dtype and tensor.stride() == pattern.stride()
    return (
        tensor
        if is_alike and not tensor.storage_offset()
        else torch.empty_like(pattern, device=tensor.device).copy_(tensor)
    )


def _empty_result(call: Call, shape: Sequence[Any], device: Any) -> Tensor:
    strides = call.result.strides
    order = sorted(range(len(shape)), key=lambda axis: -strides[axis])
    return torch.empty_permuted(shape, order, dtype=dtype_of(call.result.element), device=device)


def _readable(call: Call, inputs: Sequence[Tensor]) -> list[Tensor]:
    """A graph leaves out the conversions that its example did not need."""
    return [one.double().contiguous() if place == call.table else one for place, one in enumerate(inputs)]


def _forward(*arguments: Any) -> Tensor:
    call = _call(*arguments)
    with torch.no_grad():
        return _as(call.run(*_readable(call, arguments[-1])), _empty_result(call, call.result.shape, "meta"))


def _backward(*arguments: Any) -> list[Tensor]:
    *forward, gradient, needs = arguments
    call, inputs = _call(*forward), forward[-1]
    with torch.no_grad():
        pulled = call.pull(needs, gradient, *_readable(call, inputs) * call.keeps_inputs)
        return [
            torch.zeros_like(tensor) if one is None else _as(one, torch.empty_like(tensor, device="meta"))
            for need, one, tensor in zip(needs, pulled, inputs, strict=True)
            if need
        ]


_ARGUMENTS = "str planner, str options, SymInt[] integers, float[] reals, bool has_out, Tensor[] inputs"
resample = torch.library.custom_op("rewarp::resample", _forward, mutates_args=(), schema=f"({_ARGUMENTS}) -> Tensor")
resample_backward = torch.library.custom_op(
    "rewarp::resample_backward",
    _backward,
    mutates_args=(),
    schema=f"({_ARGUMENTS}, Tensor gradient, bool[] needs) -> Tensor[]",
)


def _scaled(call: Call, scale: Any, is_boxed: bool, lengths: Sequence[Any]) -> list[Any]:
    """Only whole scales leave lengths symbolic. Each library rounds the others in its own way."""
    factors = scale if type(scale) is tuple else (scale,) * len(lengths)
    factors = (1,) * (len(lengths) - len(factors)) + factors
    if not is_boxed and all(factor == math.floor(factor) for factor in map(float, factors)):
        return [length * int(factor) for length, factor in zip(lengths, factors, strict=True)]
    for length in lengths:
        int(length)  # pins the symbol
    return list(call.problem.result.size)


def _whole(size: Any) -> Any:
    """The planner has checked that floats in a size are whole."""
    return tuple(map(_whole, size)) if type(size) is tuple else int(size) if isinstance(size, float | bool) else size


def _fake_forward(
    name: str, literal: str, integers: Any, reals: Any, has_out: bool, inputs: Sequence[Tensor]
) -> Tensor:
    call, place = _call(name, literal, integers, reals, has_out, inputs), PLANNERS[name]
    options = _decoded(_parsed(literal), iter(integers), iter(reals))
    size = None if place is None else _whole(options[place])
    if size is None and place == 0:
        size = functools.partial(_scaled, call, options[1], type(options[2]) is tuple)
    elif size is not None and type(size) is not tuple:
        size = (size,) * (inputs[0].ndim - 2)
    return _empty_result(call, call.lengths(size, *inputs), inputs[0].device)


def _fake_backward(*arguments: Any) -> list[Tensor]:
    *_, inputs, _, needs = arguments
    return [torch.empty_like(tensor) for need, tensor in zip(needs, inputs, strict=True) if need]


def _remember(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *ctx.call, tensors = inputs
    ctx.patterns = [(tensor.shape, tensor.stride(), tensor.dtype) for tensor in tensors]
    if _call(*inputs).keeps_inputs:
        ctx.save_for_backward(*tensors)


def _pull(context: Any, gradient: Tensor) -> tuple[Any, ...]:
    needs = list(context.needs_input_grad[-1])
    inputs = context.saved_tensors or [
        torch.empty_strided(shape, strides, dtype=dtype, device=gradient.device)
        for shape, strides, dtype in context.patterns
    ]
    pulled = iter(resample_backward(*context.call, list(inputs), gradient, needs))
    # An empty list counts as one of tensors.
    nothing: list[Any] = [[] if argument == [] else None for argument in context.call]
    return *nothing, [next(pulled) if need else None for need in needs]


resample.register_fake(_fake_forward)
resample_backward.register_fake(_fake_backward)
resample.register_autograd(_pull, setup_context=_remember)
