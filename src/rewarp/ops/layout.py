"""Which axis is which."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from rewarp.arrays import Element, Geometry, dense_strides
from rewarp.model.grid import Grid

MAX_LENGTH = 2**31 - 1
_MAX_BYTES = 2**47  # more than any address space holds


class Layout(NamedTuple):
    letters: str
    batch: int | None
    channel: int | None
    spatial: tuple[int, ...]

    @functools.lru_cache(16)  # noqa: B019
    def grid(self, array: Geometry) -> Grid:
        shape, strides = array.shape, array.strides
        batch, channel = self.batch, self.channel
        return Grid(
            array.element,
            1 if batch is None else shape[batch],
            1 if channel is None else shape[channel],
            tuple([shape[axis] for axis in self.spatial]),
            0 if batch is None else strides[batch],
            array.element.size if channel is None else strides[channel],
            tuple([strides[axis] for axis in self.spatial]),
            array.extent[1],
        )

    def reshaped(self, shape: tuple[int, ...], size: tuple[int, ...]) -> tuple[int, ...]:
        """`shape` with another spatial size."""
        lengths = list(shape)
        for axis, length in zip(self.spatial, size, strict=True):
            lengths[axis] = length
        return tuple(lengths)

    def result(self, source: Geometry, size: tuple[int, ...], element: Element, out: Geometry | None) -> Geometry:
        """The result that is like `source` but for its size and type. A channels-last tensor gives another."""
        channel = self.channel
        keeps_last = source.kind == "torch" and channel is not None and source.strides[channel] == source.element.size
        innermost = channel if keeps_last and channel is not None and source.shape[channel] > 1 else -1
        return result_geometry(self.reshaped(source.shape, size), element, source.kind, out, innermost)


@functools.lru_cache(256)
def result_geometry(
    shape: tuple[int, ...], element: Element, kind: str, out: Geometry | None, innermost: int = -1
) -> Geometry:
    """`out` if it suits, or else the array to allocate."""
    if out is None:
        if math.prod(shape) * element.size >= _MAX_BYTES:
            raise MemoryError(f"a result of shape {shape} and type {element.name} is too large; ask for a smaller size")
        return Geometry(shape, dense_strides(shape, element.size, innermost), element, kind)
    if out.shape != shape:
        raise ValueError(f"out has shape {out.shape}, but the result's is {shape}")
    if out.element.name != element.name:
        raise TypeError(f"out has type {out.element.name}, but the result's is {element.name}; dtype= chooses another")
    if 0 not in shape and any(stride == 0 and length > 1 for length, stride in zip(shape, out.strides, strict=True)):
        raise ValueError(f"out has strides {out.strides}, so its elements share memory; pass an array of its own")
    return out


@functools.lru_cache(256)
def parse_layout(layout: str) -> Layout:
    letters = layout.upper()
    if len(set(letters)) != len(letters) or not set("HW") <= set(letters) <= set("NCDHW"):
        raise ValueError(f"layout {layout!r} must name H, W and any of N, C, D once each, like 'HWC' or 'NCDHW'")
    batch, channel = (letters.index(letter) if letter in letters else None for letter in "NC")
    return Layout(letters, batch, channel, tuple(letters.index(letter) for letter in "DHW" if letter in letters))


def layout_of(array: Geometry, layout: object, rank: int | None, name: str = "x") -> Layout:
    """The layout that the caller named, or the only likely one. `rank` is the number of spatial axes, if known."""
    shape = array.shape
    if shape and max(shape) > MAX_LENGTH:
        raise ValueError(f"{name} has shape {shape}, but an axis can have at most {MAX_LENGTH} elements")
    if layout is None:
        return parse_layout(_default_letters(array, rank or 2, name))
    if not isinstance(layout, str):
        raise TypeError(f"layout must be a string such as 'HWC' or 'NCHW', not {layout!r}")
    parsed = parse_layout(layout)
    if len(layout) != len(shape):
        raise ValueError(f"layout {layout!r} names {len(layout)} axes, but {name} has shape {shape}")
    if rank and rank != len(parsed.spatial):
        raise ValueError(
            f"layout {layout!r} has {len(parsed.spatial)} spatial axes, but the other arguments have {rank}"
        )
    return parsed


def _default_letters(array: Geometry, rank: int, name: str) -> str:
    shape, spatial, is_torch = array.shape, "DHW"[-rank:], array.kind == "torch"
    further = len(shape) - rank
    if further == 0:
        return spatial
    if further == 1 and 1 <= shape[0 if is_torch else -1] <= 4:
        return "C" + spatial if is_torch else spatial + "C"
    if further == 2 and is_torch:
        return "NC" + spatial
    likely = {
        1: [f"{spatial}C", f"C{spatial}", f"N{spatial}"] + ["DHW"] * (rank == 2),
        2: [f"N{spatial}C", f"NC{spatial}"],
        3: ["NDHWC", "NCDHW"] * (rank == 2),
    }.get(further)
    if not likely:
        raise ValueError(f"{name} has shape {shape}, but needs {rank} spatial axes and at most a batch and channels")
    choices = " or ".join(f"layout={letters!r}" for letters in likely)
    raise ValueError(f"the axes of {name}, of shape {shape}, are ambiguous; pass {choices}")
