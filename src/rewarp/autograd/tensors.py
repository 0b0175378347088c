"""Tensors as the rules see them: with the axes batch, channel, and then the spatial ones."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from rewarp.arrays import Element, Geometry, dense_strides, geometry_of
from rewarp.autograd.operation import Tensor
from rewarp.model.borders import PERIODIC
from rewarp.model.grid import Grid
from rewarp.ops.layout import Layout, parse_layout, result_geometry


class Arrangement(NamedTuple):
    """How a caller's tensor differs from that form."""

    shape: tuple[int, ...]  # the caller's
    lengths: tuple[int, ...]
    axes: tuple[int | None, ...]  # which of the caller's axes has each role, if it is longer than 1

    @staticmethod
    def of(array: Geometry, grid: Grid) -> Arrangement:
        """The array must be dense, so that strides tell its axes apart."""
        lengths, strides = geometry_for(grid)[:2]
        known = list(zip(array.shape, array.strides, strict=True))
        axes = [known.index(role) if role[0] > 1 else None for role in zip(lengths, strides, strict=True)]
        return Arrangement(array.shape, lengths, tuple(axes))

    @property
    def _order(self) -> list[int]:
        """The roles, in the order of the caller's axes."""
        long = map(self.axes.index, sorted(axis for axis in self.axes if axis is not None))
        return [role if axis is None else next(long) for role, axis in enumerate(self.axes)]

    def views(self) -> tuple[Any, Any]:
        """The functions that view a tensor of the caller's in the rules' form, and back."""
        order = self._order
        shape, lengths = self.shape, tuple(self.lengths[role] for role in order)
        inverse = [order.index(role) for role in range(len(order))]
        if lengths == shape and order == sorted(order):
            return UNCHANGED
        if lengths == shape:
            return lambda one: one.permute(inverse), lambda one: one.permute(order)
        return lambda one: one.reshape(lengths).permute(inverse), lambda one: one.permute(order).reshape(shape)

    def length(self, role: int, tensor: Tensor) -> Any:
        axis = self.axes[role]
        return 1 if axis is None else tensor.shape[axis]


def _same(tensor: Tensor) -> Tensor:
    return tensor


UNCHANGED = _same, _same


def layout_for(rank: int) -> Layout:
    return parse_layout("NC" + "DHW"[-rank:])


def grid_of(tensor: Tensor) -> Grid:
    return layout_for(tensor.ndim - 2).grid(geometry_of(("torch", tensor.shape, tensor.stride(), tensor.dtype)))


def geometry_for(grid: Grid) -> Geometry:
    shape, strides = (grid.batch, grid.channels, *grid.size), (grid.batch_stride, grid.channel_stride, *grid.strides)
    return Geometry(shape, strides, grid.element, "torch")


def dense(shape: Sequence[int], element: Element, is_planar: bool) -> Geometry:
    return result_geometry(tuple(shape), element, "torch", None, -1 if is_planar else 1)


def dtype_of(element: Element) -> Any:
    return getattr(torch, element.name)


def strides_for(shape: Sequence[int], is_planar: bool) -> tuple[int, ...]:
    return dense_strides(shape, 1, -1 if is_planar else 1)


def arranged(tensor: Tensor, is_planar: bool) -> Tensor:
    """The tensor with its rows, or else its pixels, each in one run of memory."""
    axis = -1 if is_planar else 1
    if tensor.stride(axis) == 1:
        return tensor
    return tensor.new_empty_strided(tensor.shape, strides_for(tensor.shape, is_planar)).copy_(tensor)


def along(values: Sequence[float], tensor: Tensor, dtype: Any = torch.float64) -> Tensor:
    """A value for each channel of a tensor, or one for all, shaped to broadcast."""
    return torch.tensor(values, dtype=dtype, device=tensor.device).view(-1, *(1,) * (tensor.ndim - 2))


def counting(count: int, tensor: Tensor) -> Tensor:
    return torch.arange(count, device=tensor.device)


def ordered_sum(tensor: Tensor, axis: int, keeps: bool = False) -> Tensor:
    """Of a plain tensor. On a CPU, the order of PyTorch's own sums depends on its number of threads."""
    if not tensor.is_cpu:
        return tensor.sum(axis, keeps)
    return torch.from_numpy(tensor.detach().numpy().sum(axis, keepdims=keeps))


def unpadded(tensor: Tensor, axis: int, before: int, after: int, border: str | None) -> Tensor:
    """The transpose of padding an axis: each outer pixel is added to the one that the border copies it from."""
    if not before + after:
        return tensor
    length = tensor.shape[axis] - before - after
    inner = tensor.narrow(axis, before, length).clone()
    if border != "constant":
        mode: Any = border if border in PERIODIC else "edge"
        sources = torch.from_numpy(np.pad(np.arange(length), (before, after), mode)).to(tensor.device)
        for first, count in ((0, before), (before + length, after)):
            pixels = sources[first : first + count]
            inner.index_add_(axis, pixels, tensor.narrow(axis, first, count))
    return inner
