"""The spline prefilter as a linear map. Its filter is symmetric, so the transpose differs only at the borders."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import torch

from rewarp import lang, targets
from rewarp.autograd.operation import LinearMap, Tensor
from rewarp.autograd.tensors import dtype_of, grid_of, unpadded
from rewarp.kernels.prefilter import Prefilter, prefilter
from rewarp.model import splines


@functools.lru_cache(64)
def _planned(epoch: int, *arguments: Any) -> Prefilter:
    return prefilter(*arguments)


def _coefficients(orders: tuple[int, ...], borders: tuple[str | None, ...], working: lang.Type, x: Tensor) -> Tensor:
    plan = _planned(targets.settings.epoch, grid_of(x), orders, borders, (0.0,), False, working)
    grid = plan.grid
    strides = [stride // working.size for stride in (grid.batch_stride, grid.channel_stride, *grid.strides)]
    memory = torch.from_numpy(plan.run(x.data_ptr())).view(dtype_of(grid.element))
    return memory.as_strided((grid.batch, grid.channels, *grid.size), strides)


def margins(orders: Sequence[int], borders: Sequence[str | None], working: lang.Type) -> tuple[int, ...]:
    return tuple(splines.margin(order, border, working) for order, border in zip(orders, borders, strict=True))


def prefiltering(orders: tuple[int, ...], borders: tuple[str | None, ...], working: lang.Type) -> LinearMap:
    """From pixels to padded coefficients in the working type, with a fill of zero."""
    zeros = ("constant",) * len(orders)

    def transpose(gradient: Tensor) -> Tensor:
        gradient = _coefficients(orders, zeros, working, gradient)
        paddings = zip(margins(orders, borders, working), margins(orders, zeros, working), strict=True)
        for axis, (border, padding) in enumerate(zip(borders, map(sum, paddings), strict=True), 2):
            gradient = unpadded(gradient, axis, padding, padding, border)
        return gradient

    return LinearMap(functools.partial(_coefficients, orders, borders, working), transpose)
