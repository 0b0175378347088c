"""Sampling over footprints. The pyramid is built only as far as the positions turn out to need it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from rewarp import targets
from rewarp.arrays import Element, Geometry
from rewarp.kernels import antialiasing
from rewarp.kernels import sampling as sampler
from rewarp.kernels.antialiasing import Level
from rewarp.model import footprints
from rewarp.model.arithmetic import FLOATS
from rewarp.model.borders import PERIODIC
from rewarp.model.filters import Area, Linear
from rewarp.model.positions import Boxes
from rewarp.model.sampling import Sampling
from rewarp.model.separable import Separable
from rewarp.ops import devices, separable
from rewarp.ops.engine import Recipe
from rewarp.ops.resize_options import Options, resizer

Builder = Callable[..., Any]
"""From the pixels of one level, those of the next. A device says where to put them."""


def applies(problem: Sampling) -> bool:
    return (problem.antialias or isinstance(problem.filter, Area)) and not isinstance(problem.positions, Boxes)


def quality_of(problem: Sampling) -> footprints.Quality:
    return footprints.AREA if isinstance(problem.filter, Area) else footprints.ANTIALIAS


def base_level(problem: Sampling) -> Level:
    shifts = tuple(map(float, problem.margins))
    return Level(problem.source, problem.filter, problem.borders, problem.fill, (1.0,) * problem.rank, shifts)


def recipe(problem: Sampling, result: Geometry) -> Recipe:
    quality, base, (rule, working) = quality_of(problem), base_level(problem), problem.arithmetic
    element = problem.source.element if rule == "fixed" else FLOATS[working]

    @functools.cache
    def level(number: int) -> tuple[Level, Builder]:
        if number:
            smaller, halving = halved(level(number - 1)[0], element, number <= quality.sharp_levels)
            return smaller, functools.partial(_build, separable.recipe(halving, result), smaller.grid.end)
        if problem.premultiplied or not problem.alpha:
            return base, lambda source: source
        copy = separable.prefiltering(base.grid, (0,) * problem.rank, base.borders, base.fill, True, working)
        return base._replace(grid=copy.grid, fill=copy.fill), copy.run

    if devices.planning.device:
        return devices.recipes().antialiased(problem, result, quality, level)  # type: ignore[no-any-return]
    launches = antialiasing.Launches(problem, quality)

    @functools.cache
    def program(depth: int) -> targets.Program:
        return targets.program(launches.job([level(number)[0] for number in range(depth)]))

    def work(target: Any, source: Any, *positions: Any) -> None:
        progress, images = launches.progress(), [source]
        while True:
            targets.launcher()(program(len(images) - 1).code, progress, target, source, *positions, *images[1:])
            if not progress[0]:
                return
            for number in range(len(images) - 1, progress[0]):
                images.append(level(number)[1](images[-1]))
            progress[0] = 0

    program(0)

    def explain() -> str:
        probes = f"up to {quality.most_probes} probes a pixel, of the source or of a {element.name} pyramid"
        return f"{sampler.explain(problem)}\nwhere the map shrinks: {probes}"

    return Recipe(result, work, explain)


def _build(resize: Recipe, size: int, pixels: Any, room: Any = None) -> Any:
    room = np.empty(size, np.uint8) if room is None else room
    separable.perform(resize, room, pixels)
    return room


def halved(level: Level, element: Element, is_sharp: bool) -> tuple[Level, Separable]:
    """The next level. It spans just what the border repeats, so that the two stay in step however far outside."""
    source = level.grid
    trims = [
        0.5 * (border == "reflect" and length > 1) for border, length in zip(level.borders, source.size, strict=True)
    ]
    regions = tuple((trim, length - trim) if trim else None for trim, length in zip(trims, source.size, strict=True))
    extents = [length - int(2 * trim) for trim, length in zip(trims, source.size, strict=True)]
    size = tuple((extent + 1) // 2 for extent in extents)
    grid = source.dense(size, element)
    outside = tuple(border if border in PERIODIC else None for border in level.borders)
    options = Options("area" if is_sharp else "linear", border=outside, dtype=element.name)
    halving = resizer(options, len(size), source.element, source.channels, any(trims)).problem(
        source, grid, size, regions
    )
    ratios = np.divide(size, extents)
    scales, shifts = ratios * level.scales, ratios * (np.add(level.shifts, 0.5) - trims) - 0.5
    borders = tuple("symmetric" if border == "reflect" else border for border in level.borders)
    return Level(grid, Linear(), borders, level.fill, tuple(scales), tuple(shifts)), halving
