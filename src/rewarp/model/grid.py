"""An array with its axes sorted by role, which is all that kernels know of layouts."""

from __future__ import annotations

from typing import NamedTuple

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
