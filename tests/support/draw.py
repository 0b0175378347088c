"""Seeded option sets, shapes and pixel values."""

import math
import random

import ml_dtypes
import numpy as np
import pytest

INTEGER_TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32"]
FLOAT_TYPES = ["float16", ml_dtypes.bfloat16.__name__, "float32", "float64"]
TYPES = INTEGER_TYPES + FLOAT_TYPES
BORDERS = ["constant", "edge", "reflect", "symmetric", "wrap"]
CHANNELS = [1, 2, 3, 4, 5, 8, 35]


def spread(count, **choices):
    """Parametrize over `count` option sets that use each choice equally often. Crossing them would compile for long."""
    columns = []
    for name, values in choices.items():
        column = [values[k % len(values)] for k in range(count)]
        random.Random(f"{name} {count}").shuffle(column)
        columns.append(column)
    rows = [pytest.param(*row, id="-".join(map(str, row)).replace(" ", "")) for row in zip(*columns, strict=True)]
    return pytest.mark.parametrize(list(choices), rows)


def noise(rng, shape, dtype="uint8"):
    """Integers over their type's whole range, or floats in [-100, 100]."""
    if np.dtype(dtype).kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return rng.uniform(-100, 100, shape).astype(dtype)


def lengths(rng, count=2, longest=300):
    """As likely to be under 10 as between 10 and 100."""
    return tuple(int(length) for length in np.exp(rng.uniform(0, math.log(longest + 1), count)))


def spatial_size(rng, rank=2, pixels=40_000):
    """Sides from 1 to a few hundred, and now and then a width of thousands."""
    size = list(lengths(rng, rank))
    if rng.random() < 0.15:
        size[-1] = int(rng.integers(1000, 4200))
    while math.prod(size) > pixels:
        axis = rng.integers(rank - 1) if math.prod(size[:-1]) > 2 else -1
        size[axis] = (size[axis] + 1) // 2
    return tuple(size)


def nearby_size(rng, size):
    """`size` at ratios that kernels treat specially: unchanged, whole, or close to 1."""
    ratios = rng.choice([1, 2, 1 / 2, 1 / 3, 1 / 4, 2 / 3, 1.5, rng.uniform(0.6, 1.4)], len(size))
    ratios = ratios if rng.random() < 0.5 else ratios[0]
    return tuple(max(1, int(length)) for length in np.multiply(size, ratios))


def shape_of(layout, size, channels=3, batch=2):
    named = dict(zip("DHW"[-len(size) :], size, strict=True), N=batch, C=channels)
    return tuple(named[letter] for letter in layout.upper())


def scattered_positions(rng, source, shape):
    """Independent positions in and around the source, as (*shape, rank) in (x, y[, z]) order."""
    extent = np.array(source[::-1])
    return rng.uniform(-0.2 * extent - 3, 1.2 * extent + 2, (*shape, len(source)))


def matrix_to_source(rng, source, size, perspective=False):
    """A square matrix that takes the output to about the source, so that tiles fall inside, outside and across."""
    rank = len(source)
    source_extent, output_extent = np.array(source[::-1]), np.array(size[::-1])
    scale = np.diag(source_extent / output_extent) if rng.random() < 0.5 else np.eye(rank)
    matrix = np.eye(rank + 1)
    matrix[:-1, :-1] = scale @ (np.eye(rank) + rng.choice([0.02, 0.4]) * rng.normal(size=(rank, rank)))
    matrix[:-1, -1] = (source_extent - 1) / 2 - matrix[:-1, :-1] @ (output_extent - 1) / 2 + rng.normal(size=rank)
    if perspective:
        matrix[-1, :-1] = rng.uniform(-0.25, 0.25, rank) / output_extent
    return matrix
