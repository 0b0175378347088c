"""MATLAB's imresize, in its own terms: pixels count from 1."""

from math import ceil

import numpy as np

from . import axes, filters


def imresize(x, size=None, *, scale=None, method="cubic", antialias=None):
    """Resize the first two axes. An integer image is rounded and saturated after each pass, as MATLAB does."""
    if size is None:
        scales = np.broadcast_to(scale, 2)
        size = [ceil(n * factor) for n, factor in zip(x.shape, scales, strict=False)]
    else:
        scales = np.divide(size, x.shape[:2])
    antialias = method != "nearest" if antialias is None else antialias
    values = x.astype(np.float64)
    for axis in np.argsort(scales, kind="stable"):
        factor = scales[axis]
        positions = np.arange(1, size[axis] + 1) / factor + 0.5 * (1 - 1 / factor)
        indices, weights = filters.window(positions, method, max(1 / factor, 1) if antialias else 1)
        values = axes.weighted_sums(values, axis, indices - 1, weights, "symmetric", 0)
        if x.dtype.kind in "iu":
            rounded = np.sign(values) * np.floor(np.abs(values) + 0.5)
            values = np.clip(rounded, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return values
