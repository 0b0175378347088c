"""A function of tensors with a rule for its gradient, and the nodes that stand for one in PyTorch's graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch
from torch.autograd import forward_ad

from rewarp.arrays.tracing import is_differentiated

Tensor: TypeAlias = Any
Gradients: TypeAlias = Sequence[Tensor | None]


class Operation:
    """Calling one runs it, and records it if PyTorch is differentiating or mapping."""

    keeps_inputs = True  # whether `pull` needs them

    def run(self, *inputs: Tensor) -> Any:
        """A tensor, or a tuple of them, from plain tensors."""
        raise NotImplementedError

    def pull(self, needs: Sequence[bool], gradient: Any, *inputs: Tensor) -> Gradients:
        """The gradient of each input that `needs` one, from that of the result. It must be differentiable itself."""
        return [None] * len(needs)

    def __call__(self, *inputs: Tensor) -> Any:
        if torch._C._are_functorch_transforms_active():
            return _TransformedNode.apply(self, *inputs)
        if (torch.is_grad_enabled() or forward_ad._current_level >= 0) and any(map(is_differentiated, inputs)):
            return _apply(self, *inputs)
        return self.run(*inputs)


def stored(tensor: Tensor) -> Tensor:
    """PyTorch hands on sparse gradients, lazy zeros and negations, and the wrappers of transforms that have ended."""
    tensor = torch._C._functorch.unwrap_if_dead(tensor)
    if tensor.is_sparse:
        return tensor.to_dense()
    return tensor.clone() if tensor._is_zerotensor() or tensor.is_neg() or tensor.is_conj() else tensor


class LinearMap(Operation):
    """A linear function of one tensor, and its transpose."""

    keeps_inputs = False

    def __init__(self, function: Callable[[Tensor], Tensor], transpose: Callable[[Tensor], Tensor]) -> None:
        self._function, self._transpose = function, transpose

    @property
    def transposed(self) -> LinearMap:
        return LinearMap(self._transpose, self._function)

    def run(self, *inputs: Tensor) -> Tensor:
        return self._function(*inputs)

    def pull(self, needs: Sequence[bool], gradient: Tensor, *inputs: Tensor) -> Gradients:
        return [self.transposed(gradient)]


def _remember(context: Any, operation: Operation, inputs: tuple[Tensor, ...], result: Any) -> None:
    context.operation, context.is_tuple = operation, type(result) is tuple
    if operation.keeps_inputs:
        context.save_for_backward(*inputs)
    if forward_ad._current_level >= 0:
        context.inputs = [tensor.dtype for tensor in inputs]
        context.results = [(one.shape, one.dtype, one.device) for one in (result if context.is_tuple else (result,))]
        context.save_for_forward(*inputs * operation.keeps_inputs)


def _backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
    gradient = tuple(map(stored, gradients)) if context.is_tuple else stored(gradients[0])
    inputs = map(torch._C._functorch.unwrap_if_dead, context.saved_tensors)
    return None, *context.operation.pull(context.needs_input_grad[1:], gradient, *inputs)


def _jvp(context: Any, _: None, *tangents: Tensor | None) -> Any:
    with forward_ad._set_fwd_grad_enabled(True):  # or an outer level of forward mode would take this as constant
        return _push(context, tangents)


def _push(context: Any, tangents: Sequence[Tensor | None]) -> Any:
    """`pull` is linear in the gradient, so its own gradient is the derivative in forward mode."""
    needs = [tangent is not None and dtype.is_floating_point for tangent, dtype in zip(tangents, context.inputs)]  # noqa: B905
    zeros = [torch.zeros(shape, dtype=dtype, device=device) for shape, dtype, device in context.results]
    inputs = [forward_ad.unpack_dual(tensor).primal for tensor in context.saved_tensors]
    places = [place for place, zero in enumerate(zeros) if zero.is_floating_point()]
    pulled: list[int] = []

    def pull(*floats: Tensor) -> list[Tensor]:
        gradients = tuple(floats[places.index(place)] if place in places else zero for place, zero in enumerate(zeros))
        found = context.operation.pull(needs, gradients if context.is_tuple else gradients[0], *inputs)
        pulled.extend(place for place, gradient in enumerate(found) if needs[place] and gradient is not None)
        return [found[place].to(context.inputs[place]) for place in pulled] + [floats[0] * 0]

    results: list[Tensor | None] = [None] * len(zeros)
    if places:  # a last output that is always there spares an operation without any gradient a case of its own
        push = torch.func.vjp(pull, *(zeros[place] for place in places))[1]
        for place, tangent in zip(places, push([*(tangents[one] for one in pulled), zeros[places[0]]]), strict=True):
            results[place] = tangent
    return tuple(results) if context.is_tuple else results[0]


class _Node(torch.autograd.Function):  # type: ignore[misc]
    """The older form of a function, which takes a fraction of the time to call."""

    @staticmethod
    def forward(context: Any, operation: Operation, *inputs: Tensor) -> Any:
        result = operation.run(*inputs)
        _remember(context, operation, inputs, result)
        return result

    backward, jvp = staticmethod(_backward), staticmethod(_jvp)


_apply = super(torch.autograd.Function, _Node).apply  # without looking for transforms again


class _TransformedNode(torch.autograd.Function):  # type: ignore[misc]
    """The form that `torch.func` needs."""

    @staticmethod
    def forward(operation: Operation, *inputs: Tensor) -> Any:
        return operation.run(*map(stored, inputs))

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], result: Any) -> None:
        _remember(context, inputs[0], inputs[1:], result)

    @staticmethod
    def vmap(batch: Any, axes: tuple[int | None, ...], operation: Operation, *inputs: Tensor) -> tuple[Any, Any]:
        count = batch.batch_size
        if not count:
            raise ValueError("vmap has a batch of 0, but rewarp's functions need at least one item to map over")
        columns = [
            [one] * count if axis is None else one.unbind(axis) for one, axis in zip(inputs, axes[1:], strict=True)
        ]
        results = list(map(operation, *columns))
        if type(results[0]) is not tuple:
            return torch.stack(results), 0
        return tuple(map(torch.stack, zip(*results, strict=True))), (0,) * len(results[0])

    backward, jvp = staticmethod(_backward), staticmethod(_jvp)
