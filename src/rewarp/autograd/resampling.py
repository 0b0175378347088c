"""What the rules for resizing and for sampling share: the forward pass, and weighting by alpha."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, Self

import torch

from rewarp.arrays import Element, Geometry
from rewarp.autograd.launching import Device, launch
from rewarp.autograd.operation import Gradients, Operation, Tensor
from rewarp.autograd.tensors import dtype_of
from rewarp.model import formats
from rewarp.model.arithmetic import FLOATS
from rewarp.ops.engine import Recipe


class Resampling(Operation):
    """A problem, solved for tensors of any strides. Its inputs are the source, and then any positions."""

    def __init__(self, problem: Any, device: Device) -> None:
        self.problem, self.device = problem, device
        self.working = FLOATS[formats.float_for(problem.source.element, problem.result.element)]

    def plan(self, x: Geometry, *positions: Geometry) -> Recipe:
        raise NotImplementedError

    def without_alpha(self, fill: tuple[float, ...], element: Element) -> Self:
        """The same, for a source and a result of one float type whose channels are all alike."""
        raise NotImplementedError

    def pull_channels(self, needs: Sequence[bool], gradient: Tensor, *inputs: Tensor) -> Gradients:
        """`pull`, without alpha."""
        raise NotImplementedError

    def run(self, *inputs: Tensor) -> Tensor:
        return launch(self, self.device, *inputs)

    def pull(self, needs: Sequence[bool], gradient: Tensor, *inputs: Tensor) -> Gradients:
        if not self.problem.alpha:
            return self.pull_channels(needs, gradient, *inputs)
        x, *positions = inputs
        dtype = dtype_of(self.working)
        plain, x = self._premultiplied, x.to(dtype)
        weighted = torch.cat([x[:, :-1] * x[:, -1:], x[:, -1:]], 1)
        gradient = _before_division(gradient.to(dtype), plain(weighted, *positions))
        pulled, *others = plain.pull(needs, gradient, weighted, *positions)
        return [None if pulled is None else _before_weighting(pulled, x), *others]

    @functools.cached_property
    def _premultiplied(self) -> Self:
        fill, element = self.problem.fill, self.working
        *colours, alpha = fill * (self.problem.source.channels // len(fill))
        return self.without_alpha((*(colour * alpha for colour in colours), alpha), element)


def _before_division(gradient: Tensor, sums: Tensor) -> Tensor:
    """Colour is its sum over that of alpha, and 0 where nothing is opaque."""
    is_visible = sums[:, -1:] > 0
    alpha = torch.where(is_visible, sums[:, -1:], 1)
    colours = torch.where(is_visible, gradient[:, :-1] / alpha, 0)
    return torch.cat([colours, gradient[:, -1:] - (colours * sums[:, :-1]).sum(1, keepdim=True) / alpha], 1)


def _before_weighting(gradient: Tensor, x: Tensor) -> Tensor:
    colours = gradient[:, :-1]
    return torch.cat([colours * x[:, -1:], gradient[:, -1:] + (colours * x[:, :-1]).sum(1, keepdim=True)], 1)
