"""Dask arrays in, lazy ones out. This is imported only once a caller hands one in."""

from __future__ import annotations

import functools
import math
from typing import Any

import dask.array
import numpy as np

from rewarp import arrays
from rewarp.chunked import resizing, sampling, tilings
from rewarp.model.separable import Separable
from rewarp.ops import antialiasing, engine


def run(planner: engine.Planner, options: tuple[Any, ...], out: Any, inputs: tuple[Any, ...]) -> Any:
    """Like `engine.run`."""
    if out is not None:
        raise TypeError("out cannot be combined with Dask arrays, whose result is lazy; call its store(out) instead")
    if isinstance(inputs[0], arrays.pillow.Pixels):
        raise TypeError("x is a Pillow image, which cannot be lazy as the positions are; pass numpy.asarray(x)")
    inputs = tuple(one if isinstance(one, dask.array.Array) else arrays.kinds.as_numpy(one) for one in inputs)
    geometries = list(map(arrays.inspect, inputs))
    recipe = planner(options, *geometries, None)
    shape, dtype, problem = recipe.result.shape, arrays.numpy_type(recipe.result.element), recipe.problem
    if 0 in shape:
        return dask.array.empty(shape, dtype=dtype)
    if recipe.layout and isinstance(problem, Separable):
        return resizing.resize(problem, recipe.layout, inputs[0])
    if recipe.layout and not antialiasing.applies(problem):
        return sampling.sample(problem, recipe.layout, *inputs)

    size = sum(math.prod(one.shape) * one.element.size for one in (*geometries, recipe.result))
    if size > tilings.chunk_size():
        raise ValueError(
            f"this call works on whole arrays, and their {size:,} bytes exceed Dask's array.chunk-size; "
            "raise that, or use resize, warp or remap, the last two without antialias or 'area'"
        )
    whole = dask.delayed(functools.partial(engine.run, planner, options, None))(*inputs)
    return dask.array.from_delayed(whole, shape, meta=np.empty((0,) * len(shape), dtype))
