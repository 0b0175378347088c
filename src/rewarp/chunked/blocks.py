"""Large Pillow images, whose rows lie in several blocks of memory: solved in bands that each lie within one block."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from rewarp import arrays, targets
from rewarp.arrays import Geometry, pillow
from rewarp.chunked import parts
from rewarp.chunked.windows import Window, assemble
from rewarp.model.filters import Spline
from rewarp.model.positions import Matrix
from rewarp.model.sampling import Sampling
from rewarp.model.separable import Separable
from rewarp.ops import antialiasing, devices, engine, sampling, separable
from rewarp.ops.engine import Planner, Recipe

Edges = tuple[int, ...]  # the first row of each block, and the end of the last


def run(planner: Planner, options: tuple[Any, ...], out: Any, inputs: tuple[Any, ...]) -> Any:
    """Like `engine.run`, where the first input is a `pillow.Split`."""
    x, *others = inputs
    are_plain = all(type(array) is np.ndarray for array in others) and (out is None or type(out) is np.ndarray)
    geometries = (*map(arrays.inspect, inputs), None if out is None else arrays.inspect(out))
    call = planner, options, geometries, targets.settings.epoch
    if not (are_plain and (whole := _whole(*call))):
        return engine.run(planner, options, out, x.joined(), *others)

    result = pillow.new_split(whole.result) if out is None else out
    blocks = result.blocks if out is None else [out]
    sources = x.blocks if isinstance(whole.problem, Separable) else [np.asarray(x.joined())]
    edges = _edges(sources), *((0, length) for length in sources[0].shape[1:])
    for band, number, row, window in _bands(call, edges[0], _edges(blocks)):
        numbers, cuts, places = zip(*window.pieces(edges), strict=True)
        pieces = (sources[at[0]][cut] for at, cut in zip(numbers, cuts, strict=True))
        pixels = assemble(window.shape, sources[0].dtype, places, pieces)
        separable.perform(band(arrays.inspect(pixels)), blocks[number][row:], pixels, *others)
    return result


def _edges(blocks: list[Any]) -> Edges:
    return (0, *itertools.accumulate(map(len, blocks)))


@functools.lru_cache(8)
def _whole(planner: Planner, options: tuple[Any, ...], geometries: tuple[Any, ...], _: int) -> Recipe | None:
    """The call's recipe, if that can be cut into bands."""
    recipe, device = devices.planned(None, planner, options, *geometries)
    problem, result, source, out = recipe.problem, recipe.result, geometries[0], geometries[-1]
    is_alike = result.shape[2:] == source.shape[2:] and result.element == source.element
    if device or not (recipe.layout and recipe.work and is_alike) or (out and out.kind != "numpy"):
        return None
    if isinstance(problem, Separable):
        height = problem.axes[0]
        # The windows that cross a seam are copied, and with very few outputs that is more than the image.
        return recipe if 4 * parts.extent(problem, height, 1) < height.source else None
    is_plain = isinstance(problem, Sampling) and isinstance(problem.positions, Matrix)
    return recipe if is_plain and type(problem.filter) is not Spline and not antialiasing.applies(problem) else None


@functools.lru_cache(8)
def _bands(call: tuple[Any, ...], source: Edges, result: Edges) -> list[tuple[Any, int, int, Window]]:
    """For each: its recipe given its window's geometry, its block of the result, its first row there, its window."""
    whole: Any = _whole(*call)
    problem, layout, others = whole.problem, whole.layout, tuple(map(range, whole.result.shape[1:]))
    cuts = set(result)
    if isinstance(problem, Separable):
        problem, starts = parts.surveyed(problem)
        cuts.update(_seams(problem, starts[0], source))

    def recipe(part: Any, rows: int, pixels: Geometry) -> Recipe:
        geometry = whole.result._replace(shape=(rows, *whole.result.shape[1:]))
        part = part._replace(source=layout.grid(pixels), result=layout.grid(geometry))
        return (separable.recipe if isinstance(part, Separable) else sampling.recipe)(part, geometry)

    bands = []
    for first, last in itertools.pairwise(sorted(cuts)):
        if isinstance(problem, Separable):
            part, window = parts.part(problem, layout, starts, (range(first, last), *others))
        else:
            maps = problem.maps[0]._replace(size=(last - first, len(others[0])))
            part = problem._replace(result_origin=(first, 0), maps=(maps,))
            window = Window(tuple((range(length),) for length in call[2][0].shape))
        number = int(np.searchsorted(result, first, "right")) - 1
        bands.append(
            (functools.cache(functools.partial(recipe, part, last - first)), number, first - result[number], window)
        )
    return bands


def _seams(problem: Separable, firsts: Any, edges: Edges) -> Iterator[int]:
    """The outputs at which windows start and cease to cross from one block into the next."""
    halo = parts.halo(problem, problem.axes[0])
    for edge in edges[1:-1]:
        yield from np.searchsorted(firsts, [edge - problem.axes[0].taps - halo + 1, edge + halo]).tolist()
