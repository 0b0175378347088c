"""The spline prefilter as a linear map. Its filter is symmetric, so the transpose differs only at the borders."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rewarp import arrays, lang
from rewarp.arrays import Geometry, Pointer
from rewarp.autograd.launching import Device, launch, recipe
from rewarp.autograd.operation import LinearMap, Tensor
from rewarp.autograd.tensors import geometry_for, layout_for, unpadded
from rewarp.model import splines
from rewarp.ops import separable
from rewarp.ops.engine import Recipe


@dataclass(frozen=True)
class _Coefficients:
    orders: tuple[int, ...]
    borders: tuple[str | None, ...]
    working: lang.Type

    def plan(self, x: Geometry) -> Recipe:
        source = layout_for(len(self.orders)).grid(x)
        prefilter = separable.prefiltering(source, self.orders, self.borders, (0.0,), False, self.working)
        result = geometry_for(prefilter.grid)

        def work(target: Any, pixels: Any) -> None:
            coefficients = prefilter.run(pixels)
            if type(target) is Pointer:
                target.queue.copy(target, coefficients, result.extent[1])
            else:
                ctypes.memmove(target, arrays.address(coefficients), result.extent[1])

        return recipe(result, work)


def margins(orders: Sequence[int], borders: Sequence[str | None], working: lang.Type) -> tuple[int, ...]:
    return tuple(splines.margin(order, border, working) for order, border in zip(orders, borders, strict=True))


def prefiltering(
    orders: tuple[int, ...], borders: tuple[str | None, ...], working: lang.Type, device: Device
) -> LinearMap:
    """From pixels to padded coefficients in the working type, with a fill of zero."""
    zeros = ("constant",) * len(orders)

    def transpose(gradient: Tensor) -> Tensor:
        gradient = launch(_Coefficients(orders, zeros, working), device, gradient)
        paddings = zip(margins(orders, borders, working), margins(orders, zeros, working), strict=True)
        for axis, (border, padding) in enumerate(zip(borders, map(sum, paddings), strict=True), 2):
            gradient = unpadded(gradient, axis, padding, padding, border)
        return gradient

    return LinearMap(functools.partial(launch, _Coefficients(orders, borders, working), device), transpose)
