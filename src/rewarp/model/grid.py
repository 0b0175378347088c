"""An array with its axes sorted by role, which is all that kernels know of layouts."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from rewarp.arrays import Element


class Grid(NamedTuple):
    """Strides are in bytes, and spatial axes in array order. An absent batch or channel axis has length 1."""

    element: Element
    batch: int
    channels: int
    size: tuple[int, ...]
    batch_stride: int
    channel_stride: int
    strides: tuple[int, ...]
    end: int  # the offset past the last byte that may be touched

    @property
    def is_packed(self) -> bool:
        """Whether each row is one run of memory, pixel after pixel."""
        size = self.element.size
        return (self.channels == 1 or self.channel_stride == size) and (
            self.size[-1] == 1 or self.strides[-1] == size * self.channels
        )

    @property
    def is_planar(self) -> bool:
        """Whether a channel's pixels lie closer together than a pixel's channels."""
        return self.channels == 1 or abs(self.channel_stride) > abs(self.strides[-1])

    def dense(self, size: tuple[int, ...], element: Element, slack: int = 0) -> Grid:
        """A grid without gaps for as many images and channels, planar if this is. `slack` spare bytes follow it."""
        pixel = element.size * (1 if self.is_planar else self.channels)
        strides = tuple(pixel * math.prod(size[axis + 1 :]) for axis in range(len(size)))
        image = element.size * self.channels * math.prod(size)
        channel_stride = element.size if pixel == element.size * self.channels else image // self.channels
        return Grid(
            element, self.batch, self.channels, size, image, channel_stride, strides, image * self.batch + slack
        )


def from_x(items: Sequence[Any], absent: Any) -> tuple[Any, Any, Any]:
    """From array order, for two axes or three."""
    x, y, z = (*items[::-1], absent)[:3]
    return x, y, z
