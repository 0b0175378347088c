"""What the drop-in samplers share."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rewarp import arrays
from rewarp.arrays import Element, Geometry
from rewarp.model.adjustments import Adjustment, Cut
from rewarp.model.filters import Filter
from rewarp.model.grid import Grid
from rewarp.model.positions import Maps, Positions
from rewarp.model.roundings import Rounding
from rewarp.model.sampling import Sampling
from rewarp.ops import arguments, devices, matrices, sampling
from rewarp.ops.engine import Recipe
from rewarp.ops.layout import Layout
from rewarp.ops.separable import perform

FLOAT32 = Element("float32", 4)


class Sampler(NamedTuple):
    """A library's way to read an image at a stored coordinate."""

    filter: Filter
    border: str
    adjustments: tuple[Adjustment, ...] = ()
    fill: float = 0
    rounding: Rounding | None = None

    def problem(self, source: Grid, result: Grid, maps: Sequence[Grid]) -> Sampling:
        """`maps` has a grid for each of x, y[, z], or one whose channels those are."""
        elements = tuple(grid.element for grid in maps) * (len(source.size) // len(maps))
        positions = Maps(elements, adjustments=self.adjustments)
        stated = problem(source, result, positions, tuple(maps), self.filter, self.border, self.fill)
        return stated._replace(rounding=self.rounding)


def problem(
    source: Grid, result: Grid, positions: Positions, maps: tuple[Grid, ...], filter: Filter, border: Any, fill: Any
) -> Sampling:
    """A problem with none of the options that only rewarp's own functions have."""
    arguments.result_element(source.element, result.element, [filter])
    options = sampling.Options(filter, border, fill, False, None, None, None, None, None, None)
    return sampling.state(options, source, result, positions, maps, False)


def one_matrix(matrix: Geometry, size: tuple[int, ...]) -> tuple[Grid]:
    """The maps of a problem whose images share a dense float64 matrix."""
    return (Grid(matrix.element, 1, 1, size, 0, 0, (0,) * len(size), matrix.extent[1]),)


def real(name: str, value: object) -> float:
    """A number, which need not be finite."""
    return value if isinstance(value, float) else arguments.number(name, value)


def as_array(operand: Any, geometry: Geometry) -> Any:
    """An ndarray over an operand, which may be only an address."""
    if isinstance(operand, np.ndarray):
        return np.asarray(operand)
    if type(operand) is arrays.Pointer:
        return devices.read(operand, geometry, arrays.numpy_type(geometry.element))
    low, high = geometry.extent
    memory = memoryview((ctypes.c_char * (high - low)).from_address(operand + low))
    return np.ndarray(geometry.shape, arrays.numpy_type(geometry.element), memory, -low, geometry.strides)


def first_image(grid: Grid, groups: int) -> Grid:
    """A batch's first image, as a batch of equal groups of its channels. It may stand for any of the others too."""
    channels = grid.channels // groups
    end = grid.end - (grid.batch - 1) * max(grid.batch_stride, 0)
    return grid._replace(batch=groups, channels=channels, batch_stride=channels * grid.channel_stride, end=end)


def at_crossings(sampler: Sampler, source: Grid, target: Grid, result: Geometry, picks_images: bool) -> Recipe:
    """Sample where the rows cross the columns, with the fill beyond the outermost pixels' centres.

    The maps are dense float32 arrays of each column's x and each row's y. With `picks_images` they have a row for each
    result, and int64 numbers of the source's images follow.
    """
    count = target.batch if picks_images else 1
    maps = [
        Grid(FLOAT32, count, 1, target.size, 4 * length, 4, strides, 4 * length * count)
        for length, strides in ((target.size[1], (0, 4)), (target.size[0], (4, 0)))
    ]
    problem = sampler._replace(adjustments=(Cut(), *sampler.adjustments)).problem(source, target, maps)
    return sampling.recipe(problem._replace(picks_images=picks_images), result)


def crops(
    sampler: Sampler,
    layout: Layout,
    size: tuple[int, ...],
    element: Element,
    x: Geometry,
    boxes: Geometry,
    images: Geometry,
    out: Geometry | None,
) -> Recipe:
    """Resize normalised boxes `(y1, x1, y2, x2)`, corner to corner. The inputs are `x`, `boxes` and `images`."""
    sampling.check_real("boxes", boxes)
    if len(boxes.shape) != 2 or boxes.shape[1] != 4:
        raise ValueError(f"boxes has shape {boxes.shape}, but needs (K, 4), with rows (y1, x1, y2, x2)")
    if images.shape != boxes.shape[:1]:
        raise ValueError(f"box_indices has shape {images.shape}, but needs {boxes.shape[:1]}: an image for each box")
    if images.shape[0] and not images.element.name.startswith(("int", "uint")):
        raise TypeError(f"box_indices is {images.element.name}, but must hold integers")
    source = layout.grid(x)
    result = layout.result(x._replace(shape=images.shape + x.shape[1:]), size, element, out)
    inner = at_crossings(sampler, source, layout.grid(result), result, True)
    indices = [np.arange(count, dtype=np.float32) for count in size]

    def work(target: Any, pixels: Any, corners: Any, numbers: Any) -> None:
        corners, numbers = as_array(corners, boxes).astype(np.float32), as_array(numbers, images).astype(np.int64)
        matrices.check_finite("boxes", corners)
        if numbers.view(np.uint64).max() >= source.batch:
            wrong = numbers[numbers.view(np.uint64).argmax()]
            raise ValueError(f"box_indices names the image {wrong}, but they must be from 0 to {source.batch - 1}")
        with np.errstate(over="ignore", invalid="ignore"):  # such positions give the fill
            rows, columns = (
                _corner_to_corner(corners[:, axis, None], corners[:, axis + 2, None], source.size[axis], indices[axis])
                for axis in range(2)
            )
        perform(inner, target, pixels, columns, rows, numbers)

    return inner._replace(work=work if inner.work else None, memory=inner.memory + 4 * sum(size))


def _corner_to_corner(start: Any, end: Any, length: int, indices: Any) -> Any:
    last = np.float32(length - 1)
    if len(indices) == 1:
        return (start + end) * (last / np.float32(2))
    return start * last + indices * ((end - start) * last / indices[-1])
