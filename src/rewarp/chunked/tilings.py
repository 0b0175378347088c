"""The lengths of a result's chunks, which keep each task within a share of Dask's `array.chunk-size`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask
import dask.utils
import numpy as np

from rewarp.chunked.windows import Lengths
from rewarp.ops.layout import Layout


def chunk_size() -> int:
    return int(dask.utils.parse_bytes(dask.config.get("array.chunk-size")))


def budget() -> int:
    """The bytes of a task's window, and of its result. It also holds the chunks that the window overlaps."""
    return chunk_size() // 4


def chunk_lengths(array: Any) -> Lengths:
    return tuple(getattr(array, "chunksize", array.shape))


def first_lengths(source: Any, shape: Lengths) -> list[int]:
    """Chunks like the source's for a result of this shape. An axis that is one chunk stays one."""
    triples = zip(chunk_lengths(source), source.shape, shape, strict=True)
    return [new if chunk == old else min(chunk, new) for chunk, old, new in triples]


class Tiling(NamedTuple):
    """What decides the lengths of a result's chunks."""

    shape: Lengths
    layout: Layout
    splits_channels: bool
    window: Callable[[Lengths], Lengths]  # about the shape that a chunk reads
    cost: Callable[[Lengths], float]  # the bytes of the largest array that its task holds

    @property
    def whole_axis(self) -> int | None:
        return None if self.splits_channels else self.layout.channel

    def fitted(self, lengths: Sequence[int], room: int) -> Lengths:
        """Halve a chunk along the axis that saves most, until it fits or that saves nothing more."""
        best = tuple(self.shape[axis] if axis == self.whole_axis else length for axis, length in enumerate(lengths))
        while self.cost(best) > room:
            axes = [axis for axis, length in enumerate(best) if length > 1 and axis != self.whole_axis]
            axes = [axis for axis in axes if axis != self.layout.channel or best[axis] > 4]
            halves = [(*best[:axis], (best[axis] + 1) // 2, *best[axis + 1 :]) for axis in axes]
            if not halves or min(map(self.cost, halves)) > 0.95 * self.cost(best):
                break
            best = min(halves, key=lambda half: (self.cost(half), max(half)))
        return best

    def reads(self, lengths: Lengths, source: Lengths, stored: Lengths) -> float:
        """About how often each pixel of a source is read, in chunks of the `stored` lengths, if each task reads."""
        touched = np.minimum(np.add(self.window(lengths), stored) - 1, source)
        counts = np.ceil(np.divide(self.shape, lengths))
        spatial = list(self.layout.spatial)
        return float(np.prod((touched * counts / source)[spatial]))
