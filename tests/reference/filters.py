"""Filters as functions of the distance to a tap, and the normalised windows they give."""

from dataclasses import dataclass
from functools import partial
from math import ceil, comb, factorial

import numpy as np


@dataclass(frozen=True)
class Cubic:
    a: float = -0.5


@dataclass(frozen=True)
class Lanczos:
    lobes: int = 3


@dataclass(frozen=True)
class Spline:
    order: int = 3


NAMED = {"cubic": Cubic(), "lanczos": Lanczos(), "spline": Spline()}


def triangle(d):
    return np.maximum(1 - d, 0)


def keys(d, a):
    inner = (d - 1) * ((a + 2) * d**2 - d - 1)  # factored, so that whole distances give exactly zero
    outer = a * (d - 1) * (d - 2) ** 2
    return np.select([d < 1, d < 2], [inner, outer])


def mitchell(d):
    inner = (21 * d**3 - 36 * d**2 + 16) / 18
    outer = (2 - d) ** 2 * (8 - 7 * d) / 18
    return np.select([d < 1, d < 2], [inner, outer])


def lanczos(d, lobes):
    is_zero = (d >= lobes) | ((d == np.round(d)) & (d > 0))
    return np.where(is_zero, 0, np.sinc(d) * np.sinc(d / lobes))


def b_spline(d, order):
    radius = (order + 1) / 2
    terms = ((-1) ** k * comb(order + 1, k) * np.maximum(radius - d - k, 0) ** order for k in range(order + 1))
    return sum(terms) / factorial(order)


def spline_order(method):
    """The order of a spline method, or None for any other."""
    return getattr(NAMED.get(method, method), "order", None)


def radius_and_function(method):
    method = NAMED.get(method, method)
    if hasattr(method, "a"):
        return 2, partial(keys, a=method.a)
    if hasattr(method, "lobes"):
        return method.lobes, partial(lanczos, lobes=method.lobes)
    if hasattr(method, "order"):
        return (method.order + 1) / 2, partial(b_spline, order=method.order)
    return {"linear": (1, triangle), "mitchell": (2, mitchell)}[method]


def window(positions, method, width=1.0):
    """Tap indices and weights that sum to 1, on a new last axis, for a filter stretched to `width`."""
    if method == "nearest":
        indices = np.floor(positions + 0.5).astype(np.int64)[..., None]
        return indices, np.ones(indices.shape)
    if method == "area":
        reach = ceil((width + 1) / 2)

        def weigh(d):
            return np.maximum(np.minimum(d + 0.5, width / 2) - np.maximum(d - 0.5, -width / 2), 0)
    else:
        radius, function = radius_and_function(method)
        reach = ceil(radius * width)

        def weigh(d):
            return function(d / width)

    indices = np.floor(positions).astype(np.int64)[..., None] + np.arange(1 - reach, reach + 1)
    weights = weigh(np.abs(indices - positions[..., None]))
    return indices, weights / weights.sum(-1, keepdims=True)
