"""A call of a public function as one operation. Its rule follows from the problem that its planner states."""

from __future__ import annotations

import cmath
import itertools
from collections.abc import Sequence
from typing import Any

import torch

from rewarp.arrays import Geometry, Signature, element_of
from rewarp.autograd.launching import Device, run
from rewarp.autograd.operation import Gradients, Operation, Tensor
from rewarp.autograd.positions import products
from rewarp.autograd.resizing import Resize
from rewarp.autograd.sampling import Sample
from rewarp.autograd.tensors import UNCHANGED, Arrangement
from rewarp.model import formats
from rewarp.model.filters import Label
from rewarp.model.positions import Boxes, Maps
from rewarp.model.sampling import Sampling
from rewarp.model.separable import Separable
from rewarp.ops import devices, engine, matrices, roi
from rewarp.ops.engine import Planner, Recipe
from rewarp.ops.sampling import Options
from rewarp.targets import settings

_MOST_CALLS = 256


class Call(Operation):
    """If it `has_out`, the last input is what `out` held, and the result is a copy of that."""

    def __init__(
        self, planner: Planner, options: Any, has_out: bool, inputs: list[Geometry], recipe: Recipe, device: Device
    ) -> None:
        self.planner, self.options, self.has_out, self.inputs, self.device = planner, options, has_out, inputs, device
        self.result, self.problem = recipe.result, recipe.problem

    @property
    def table(self) -> int | None:
        """Which input, if any, kernels read as dense float64: the matrices or the boxes."""
        if isinstance(self.problem, Sampling):
            return None if isinstance(self.problem.positions, Maps) else 1
        return 0 if isinstance(self, _Grid) else None

    def check(self, *inputs: Tensor) -> None:
        """Raise for values that the public function could not look at. On a GPU, looking would mean waiting."""

    def run(self, *inputs: Tensor) -> Tensor:
        if inputs[0].is_cpu:
            self.check(*inputs)
        if self.has_out:
            return engine.run(self.planner, self.options, inputs[-1].clone(), *inputs[:-1])
        return run(self.planner, self.options, inputs)

    def lengths(self, size: Any, *inputs: Tensor) -> Sequence[Any]:
        """The result's shape, from lengths that may be symbols. `size` is the spatial one, if the options give it."""
        for length in itertools.chain(size if type(size) is tuple else (), *(tensor.shape for tensor in inputs)):
            int(length)  # pins the symbol
        return self.result.shape


class _Empty(Call):
    keeps_inputs = False

    def pull(self, needs: Sequence[bool], gradient: Tensor, *inputs: Tensor) -> Gradients:
        zero = gradient.sum()
        return [zero.expand(array.shape) if need else None for need, array in zip(needs, self.inputs, strict=True)]


class _Grid(Call):
    """`affine_grid`, whose inputs are the matrices in float64, and as they were given."""

    keeps_inputs = False

    def check(self, *inputs: Tensor) -> None:
        matrices.check_finite("theta", inputs[0].detach().numpy())

    def pull(self, needs: Sequence[bool], gradient: Tensor, *inputs: Tensor) -> Gradients:
        size, align_corners, layout = self.options[:3]
        starts = tuple((1 - length) / 2 for length in size[::-1])
        units = [2 / max(length - align_corners, 1) for length in size[::-1]]
        sums = products(size, starts, self.device).transposed(gradient.movedim(-1, 1) if layout == "last" else gradient)
        columns = [column * unit for column, unit in zip(sums.unbind(2), [*units, 1.0], strict=True)]
        return [torch.stack(columns, 2), *[None] * (len(needs) - 1)]

    def lengths(self, size: Any, *inputs: Tensor) -> Sequence[Any]:
        batch = inputs[0].shape[0]
        return (batch, *size, len(size)) if self.options[2] == "last" else (batch, len(size), *size)


class _Resampled(Call):
    problem: Separable | Sampling

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        # A fill of NaN marks pixels that a loss leaves out. Times their zero gradient, it would spoil a matrix's.
        problem = self.problem._replace(fill=tuple(one if cmath.isfinite(one) else 0.0 for one in self.problem.fill))
        self._rule = Resize(problem, self.device) if isinstance(problem, Separable) else Sample(problem, self.device)
        self._positions = None if isinstance(problem, Separable) else problem.positions
        grids = [problem.source, *(problem.maps if isinstance(problem, Sampling) and self._has_maps else ())]
        self._arrangements = list(map(Arrangement.of, self.inputs, grids))
        self._result = Arrangement.of(self.result, problem.result)
        self._views = [arrangement.views() for arrangement in self._arrangements]
        if self._positions and not self._has_maps:
            is_one = len(self.inputs[1].shape) == 2 and not isinstance(self._positions, Boxes)
            self._views.append((lambda matrix: matrix.unsqueeze(0), lambda batch: batch[0]) if is_one else UNCHANGED)
        self._view_result, self._restore_result = views = self._result.views()
        self._is_as_given = not self.has_out and {views, *self._views} == {UNCHANGED}
        self.keeps_inputs = self._rule.keeps_inputs
        filters = [axis.filter for axis in problem.axes] if isinstance(problem, Separable) else [problem.filter]
        self._has_labels = Label in map(type, filters)

    @property
    def _has_maps(self) -> bool:
        return isinstance(self._positions, Maps)

    def check(self, *inputs: Tensor) -> None:
        if isinstance(self._positions, Boxes):
            pooling, layout = self._positions, Options(*self.options[0]).layout
            roi.check_boxes(self.inputs[0], layout, inputs[1].detach().numpy(), pooling.scale, pooling.samples)
        elif self._positions and not self._has_maps:
            matrices.check_finite("matrix, and its inverse unless inverse=True,", inputs[1].detach().numpy())

    def pull(self, needs: Sequence[bool], gradient: Tensor, *inputs: Tensor) -> Gradients:
        count = len(self._views)
        if self._has_labels:
            raise ValueError("method is 'label', which has no gradient; detach its inputs, or use 'nearest'")
        if self.result.element.name not in formats.NUMBERS:
            raise TypeError(f"x is {self.result.element.name}, which has no gradient here; pass real floats, or detach")
        if self._is_as_given:
            return self._rule.pull(needs, gradient, *inputs)
        viewed = [view(tensor) for (view, _), tensor in zip(self._views, inputs, strict=False)]
        gradient = self._view_result(gradient)
        pulled = self._rule.pull(needs[:count], gradient, *viewed) if any(needs[:count]) else [None] * count
        results = [None if one is None else restore(one) for (_, restore), one in zip(self._views, pulled, strict=True)]
        if self.has_out and needs[-1] and isinstance(self._rule, Sample) and self._rule.problem.transparent:
            return [*results, self._restore_result(gradient * self._rule.blanks(*viewed[1:]))]
        return results + [None] * self.has_out

    def lengths(self, size: Any, *inputs: Tensor) -> Sequence[Any]:
        source, *maps = self._arrangements
        batch, channels, *own = (source.length(role, inputs[0]) for role in range(len(source.axes)))
        if isinstance(self._positions, Boxes) or self.problem.source.batch != self.problem.result.batch:
            batch = inputs[1].shape[0]
        if maps:
            own = [maps[0].length(role, inputs[1]) for role in range(2, len(source.axes))]
        roles = [batch, channels, *(size(own) if callable(size) else size or own)]
        roles[2:2] = [1] * (len(source.axes) - len(roles))
        found = dict(zip(self._result.axes, roles, strict=True))
        return [found.get(axis, 1) for axis in range(len(self.result.shape))]


def _dense(signature: Signature) -> Geometry:
    """An array of this shape without gaps, whose axes lie in the same order."""
    _, shape, strides, dtype = signature
    element, steps = element_of(dtype), [0] * len(shape)
    step = element.size
    for axis in sorted(range(len(shape)), key=lambda axis: (strides[axis], -axis)):
        steps[axis], step = step, step * max(shape[axis], 1)
    return Geometry(tuple(shape), tuple(steps), element, "torch")


_calls: dict[tuple[Any, ...], Call] = {}


def call_of(planner: Planner, options: Any, has_out: bool, signatures: Sequence[Signature]) -> Call:
    """Calls are kept under frozen options, since a tensor among them may change without changing its hash."""
    key = (settings.epoch, planner, has_out, *signatures)
    try:
        return _calls[options, key]
    except (KeyError, TypeError):
        options = engine.freeze(options)
    if call := _calls.get((options, key)):
        return call
    inputs = list(map(_dense, signatures))
    recipe, device = devices.planned(None, planner, options, *inputs, *[None] * (not has_out))
    kind = _Empty if 0 in recipe.result.shape else _Resampled if recipe.problem else _Grid
    if len(_calls) >= _MOST_CALLS:
        _calls.clear()
    return _calls.setdefault((options, key), kind(planner, options, has_out, inputs, recipe, device))
