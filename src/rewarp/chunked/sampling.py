"""A sampling problem in chunks.

Where a chunk's window is known in advance and small enough, its task depends on just the source chunks in it. Otherwise
the task sorts its pixels by the part of the source that they read, and computes one such part after another.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import dask.array
import numpy as np

from rewarp import arrays
from rewarp.arrays import Element
from rewarp.chunked import graphs, windows
from rewarp.chunked.readers import Reader
from rewarp.chunked.tilings import Tiling, budget, first_lengths
from rewarp.chunked.windows import Lengths, Runs, Window
from rewarp.model.filters import Nearest, Spline
from rewarp.model.grid import Grid
from rewarp.model.positions import Matrix
from rewarp.model.sampling import Sampling
from rewarp.ops import sampling, separable
from rewarp.ops.layout import Layout, parse_layout

_FARTHEST = 2.0**40  # beyond this, a corner's position is too coarse to tell a window from
_SORTING_BYTES = 24  # that a task needs for each pixel whose window it must find

Bounds = Sequence[tuple[int, int]]
"""Along each spatial axis, the lowest and the highest pixel that a position is nearest to."""


class Part(NamedTuple):
    """One chunk of the result. Its maps, or its matrices, always have a batch axis."""

    problem: Sampling
    layout: Layout
    spans: tuple[range, ...]

    @property
    def size(self) -> Lengths:
        return tuple(len(self.spans[axis]) for axis in self.layout.spatial)

    @property
    def origin(self) -> Lengths:
        return tuple(self.spans[axis].start for axis in self.layout.spatial)

    def window(self, bounds: Bounds) -> Window:
        runs: list[Runs] = [(span,) for span in self.spans]
        problem, reach = self.problem, _reach(self.problem)
        for axis, (low, high), border, length in zip(
            self.layout.spatial, bounds, problem.borders, problem.full_size, strict=True
        ):
            runs[axis] = windows.reached(border, low - reach, high + reach + 1, length, 2 * reach + 1)
        return Window(tuple(runs))

    def bytes_of(self, window: Window) -> int:
        return math.prod(window.shape) * _held_size(self.problem)


def _reach(problem: Sampling) -> int:
    """How far from its nearest pixel a sample reads, with one to spare for the rounding of positions."""
    return int(problem.filter.radius) + 1 + windows.halo(problem.filter, problem.arithmetic.working.bits == 64)


def _held_size(problem: Sampling) -> int:
    return problem.source.element.size + 8 * (type(problem.filter) is Spline)


def sample(problem: Sampling, layout: Layout, x: Any, *positions: Any) -> Any:
    is_matrix, rank = isinstance(problem.positions, Matrix), problem.rank
    axes = 2 if is_matrix else rank + (len(positions) == 1)
    positions = tuple(one if one.ndim > axes else one[None] for one in positions)
    # Windows are found now and read later, so positions must not change in between. A file may be too large to copy.
    positions = tuple(one if _is_lazy(one) or _is_mapped(one) else one.copy() for one in positions)
    label, token = "warp" if is_matrix else "remap", (repr((problem, layout)), positions)
    tiling, dtype = _tiling(problem, layout, x, positions), arrays.numpy_type(problem.result.element)
    if is_matrix:
        result = graphs.pulled(label, token, x, tiling, functools.partial(_pull, problem, layout, positions[0]), dtype)
        if result is not None:
            return result
    lengths = tuple(first_lengths(x, tiling.shape))
    for one in filter(_is_lazy, positions):
        lengths = layout.reshaped(lengths, one.chunksize[1 : 1 + rank])
    lengths = tiling.fitted(lengths, budget())
    graph = graphs.Graph(label, token, x, tiling.shape, lengths)
    batch = 1 if layout.batch is None else lengths[layout.batch]
    alike = (batch, *(lengths[axis] for axis in layout.spatial), -1)
    positions = tuple(one.rechunk(alike[: one.ndim]) if _is_lazy(one) else one for one in positions)

    for number, spans in graph.blocks():
        part, given, keys = Part(problem, layout, spans), list[Any](), []
        shares = layout.batch is None or len(positions[0]) == 1
        places = [None if shares else layout.batch, *(() if is_matrix else layout.spatial)]
        for one in positions:
            if _is_lazy(one):
                block = [0 if place is None else number[place] for place in places]
                keys.append(graph.key(one, (*block, 0)[: one.ndim]))
                given.append(None)
            else:
                given.append(one[tuple(slice(1) if place is None else _slice(spans[place]) for place in places)])
        bounds = (
            None if keys else _corner_bounds(part, given[0]) if is_matrix else _bounds(_nearest_pixels(part, given))
        )
        window = None if bounds is None else part.window(bounds or [(0, 0)] * rank)
        is_least = math.prod(part.size) == 1
        if window and _is_lazy(x) and (is_least or part.bytes_of(window) <= 2 * budget()):
            graph.add(number, functools.partial(_solve, part, window, given), window, is_read=bool(bounds))
        else:
            graph.add_reading(number, functools.partial(_solve_scattered, part, given), keys)
    return graph.array(dtype)


def _pull(problem: Sampling, layout: Layout, matrices: Any, spans: tuple[range, ...], read: Reader) -> Any:
    part = Part(problem, layout, spans)
    given = [matrices if layout.batch is None or len(matrices) == 1 else matrices[_slice(spans[layout.batch])]]
    bounds = _corner_bounds(part, given[0])
    window = None if bounds is None else part.window(bounds or [(0, 0)] * problem.rank)
    if window is None or part.bytes_of(window) > 3 * read.budget:
        return _solve_scattered(part, given, read)
    return _solve(part, window, given, read(window) if bounds else np.zeros(window.shape, read.dtype))


def _is_lazy(array: Any) -> bool:
    return isinstance(array, dask.array.Array)


def _is_mapped(array: Any) -> bool:
    return isinstance(array, np.memmap) or (isinstance(array, np.ndarray) and _is_mapped(array.base))


def _slice(span: range) -> slice:
    return slice(span.start, span.stop)


def _tiling(problem: Sampling, layout: Layout, x: Any, positions: Sequence[Any]) -> Tiling:
    is_affine = problem.positions == Matrix(False)
    slopes = abs(positions[0][:, ::-1, -2::-1]).max(0) if is_affine else np.eye(problem.rank)

    def window_shape(lengths: Lengths) -> Lengths:
        extents = slopes @ [lengths[axis] - 1 for axis in layout.spatial] + 2 * _reach(problem) + 2
        return layout.reshaped(lengths, tuple(np.minimum(extents, problem.full_size)))

    def cost(lengths: Lengths) -> float:
        window = math.prod(window_shape(lengths)) * _held_size(problem)
        sorting = 0 if is_affine else _SORTING_BYTES * math.prod(lengths[axis] for axis in layout.spatial)
        return max(window, sorting, math.prod(lengths) * problem.result.element.size)

    shape, splits_channels = layout.reshaped(x.shape, problem.result.size), not problem.alpha and len(problem.fill) == 1
    return Tiling(shape, layout, splits_channels, window_shape, cost)


def _corner_bounds(part: Part, matrices: Any) -> Bounds | None:
    """Empty if all are blank, and None if the corners do not tell, as when the horizon lies between them."""
    problem = part.problem
    ends = [(start, start + length - 1) for start, length in zip(part.origin, part.size, strict=True)]
    with np.errstate(all="ignore"):
        places = matrices @ np.transpose([(*corner[::-1], 1) for corner in itertools.product(*ends)])
        if len(places[0]) > problem.rank:
            places, denominators = places[:, :-1] / places[:, -1:], places[:, -1]
            if not (denominators / denominators[:, :1] > 1e-6).all():
                return None
    if not (abs(places) < _FARTHEST).all():
        return None
    bounds = list(
        zip(*(np.rint(end(places, (0, 2)))[::-1].astype(int).tolist() for end in (np.min, np.max)), strict=True)
    )
    for (low, high), border, length in zip(bounds, problem.borders, problem.full_size, strict=True):
        if border == "constant" and (high < -_reach(problem) or low >= length + _reach(problem)):
            return []
    return bounds


def _nearest_pixels(part: Part, positions: Sequence[Any]) -> Any:
    """For each axis and each result, the index of the source pixel that it is nearest to, or -1 if it is blank.

    The sampler itself tells, by sampling an image of those indices with the same positions and borders.
    """
    problem, element = part.problem, Element("int32", 4)
    margins = tuple(_reach(problem) * (border == "constant") for border in problem.borders)
    size = tuple(length + 2 * margin for length, margin in zip(problem.full_size, margins, strict=True))
    pixels = np.empty((problem.rank, len(positions[0]), *part.size), np.int32)
    zeros, layout = (0,) * problem.rank, _batched(problem.rank)
    for axis, (length, margin) in enumerate(zip(problem.full_size, margins, strict=True)):
        ramp = np.arange(-margin, length + margin, dtype=np.int32).clip(0, length - 1)
        strides = tuple(4 * (other == axis) for other in range(problem.rank))
        source = Grid(element, len(positions[0]), 1, size, 0, 4, strides, ramp.nbytes)
        rules = (Nearest(), problem.borders, (-1,), size, zeros, part.origin, margins)
        _run(Sampling(source, source, problem.positions, problem.maps, *rules), layout, pixels[axis], ramp, positions)
    return pixels


def _bounds(pixels: Any) -> Bounds:
    """Empty if all are blank."""
    pixels = pixels.reshape(len(pixels), -1)
    if pixels.max(initial=-1) < 0:
        return []
    # As an unsigned number, -1 is no minimum.
    return [(int(indices.view(np.uint32).min()), int(indices.max())) for indices in pixels]


def _batched(rank: int, last: str = "") -> Layout:
    return parse_layout("N" + "DHW"[-rank:] + last)


def _run(problem: Sampling, layout: Layout, result: Any, source: Any, positions: Sequence[Any]) -> None:
    geometry = arrays.inspect(result)
    grid = layout.grid(geometry)
    if isinstance(problem.positions, Matrix):
        maps = [problem.maps[0]._replace(batch=len(positions[0]), size=grid.size, end=positions[0].nbytes)]
    else:
        maps = [_batched(problem.rank, "C" * (len(positions) == 1)).grid(arrays.inspect(one)) for one in positions]
    recipe = sampling.recipe(problem._replace(result=grid, maps=tuple(maps)), geometry)
    separable.perform(recipe, result, source, *positions)


def _solve(part: Part, window: Window, positions: Sequence[Any], pixels: Any) -> Any:
    problem, layout, spans = part
    result = np.empty(tuple(map(len, spans)), arrays.numpy_type(problem.result.element))
    origin = tuple(window.runs[axis][0].start for axis in layout.spatial)
    problem = problem._replace(
        source=layout.grid(arrays.inspect(pixels)), source_origin=origin, result_origin=part.origin
    )
    _run(problem, layout, result, pixels, positions)
    return result


def _solve_scattered(part: Part, given: Sequence[Any], read: Reader, *chunks: Any) -> Any:
    computed = iter(chunks)
    positions = [np.asarray(next(computed)) if one is None else one for one in given]
    layout, pixels = part.layout, _nearest_pixels(part, positions)
    bounds = _bounds(pixels)
    window = part.window(bounds or [(0, 0)] * len(pixels))
    if not bounds:
        return _solve(part, window, positions, np.zeros(window.shape, read.dtype))
    if part.bytes_of(window) <= read.budget:
        return _solve(part, window, positions, read(window))

    result = None
    for members in _groups(part, pixels, read):
        # Pixels that read elsewhere come out wrong, and are not kept. The first turn also gives the blank ones.
        window = part.window(_bounds(pixels[:, members]))
        if result is None:
            result = _solve(part, window, positions, read(window))
            continue
        box = _enclosing(members)
        spans = list(part.spans)
        for axis, cut in zip(layout.spatial, box[1:], strict=True):
            spans[axis] = spans[axis][cut]
        within = positions if isinstance(part.problem.positions, Matrix) else [one[box] for one in positions]
        values = _solve(part._replace(spans=tuple(spans)), window, within, read(window))
        np.copyto(_sorted(result, layout)[box], _sorted(values, layout), where=members[box][..., None])
    return result


def _groups(part: Part, pixels: Any, read: Reader) -> Iterator[Any]:
    """For each cell of the source that is read, which results read it. A cell is whole chunks, if they are small."""
    layout, lengths = part.layout, read.lengths
    cell, size = np.array([lengths[axis] for axis in layout.spatial]), np.array(part.problem.full_size)
    room = read.budget * math.prod(part.size) // (math.prod(map(len, part.spans)) * _held_size(part.problem))
    while cell.prod() > max(room, (2 * _reach(part.problem)) ** len(cell)):
        cell[cell.argmax()] = (cell.max() + 1) // 2
    while 2 * cell.prod() <= room and (cell < size).any():
        cell[np.where(cell < size, cell, size.max()).argmin()] *= 2
    cells = np.zeros(pixels.shape[1:], np.int64)
    for indices, length, count in zip(pixels, cell.tolist(), (size // cell + 1).tolist(), strict=True):
        cells *= count
        cells += indices // length
    cells[pixels[0] < 0] = -1
    return (cells == number for number in np.unique(cells) if number >= 0)


def _enclosing(members: Any) -> windows.Box:
    """The whole batch, and the least box around the members."""
    box = [slice(None)]
    for axis in range(1, members.ndim):
        used = np.flatnonzero(members.any(tuple(other for other in range(members.ndim) if other != axis)))
        box.append(slice(int(used[0]), int(used[-1]) + 1))
    return tuple(box)


def _sorted(array: Any, layout: Layout) -> Any:
    """A view whose axes are the batch, the spatial ones and the channels."""
    order = (layout.batch, *layout.spatial, layout.channel)
    present = array.transpose([axis for axis in order if axis is not None])
    return present[tuple(None if axis is None else slice(None) for axis in order)]
