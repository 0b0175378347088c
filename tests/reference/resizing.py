"""Resizing, one axis after another."""

from fractions import Fraction
from math import floor

import numpy as np

from . import axes, filters, images


def resize(
    x, size=None, *, scale=None, method="linear", antialias=None, align=None, box=None, border=None, fill=0,
    layout=None, **options,
):  # fmt: skip
    """`box` holds the starts in (x, y[, z]) order, then the ends."""
    lengths = size if size is not None else scale
    layout = images.layout_of(x, layout, len(lengths) if np.ndim(lengths) else 2)
    source = images.spatial_shape(x, layout)
    rank = len(source)
    regions = [(0, n) for n in source] if box is None else list(zip(box[:rank], box[rank:], strict=True))[::-1]
    if size is None:
        factors = zip(regions, images.per_axis(scale, rank), strict=True)
        size = [max(1, floor((end - start) * factor + 0.5)) for (start, end), factor in factors]
    methods, borders = images.per_axis(method, rank), images.per_axis(border, rank)

    def operator(values, fill):
        for k in np.argsort(np.divide(size, source)):  # shrinking first keeps the temporaries small
            linear = "linear" if methods[k] == "label" else methods[k]
            values = resize_axis(values, k + 1, size[k], regions[k], linear, antialias, align, borders[k], fill)
        return values

    result = images.resample(images.to_full(x, layout), operator, fill=fill, label="label" in methods, **options)
    return images.from_full(result, layout)


def exact_positions(start, extent, count, align):
    """Their whole numerators, and their denominator. Corners that are under a pixel apart meet."""
    if align == "corners":
        first, step = start, max(extent - 1, Fraction(0)) / max(count - 1, 1)
    else:
        assert align in ("centers", "origin", None), align
        step = extent / count
        first = start if align == "origin" else start + (step - 1) / 2
    denominator = first.denominator * step.denominator
    return int(first * denominator) + int(step * denominator) * np.arange(count, dtype=object), denominator


def resize_axis(values, axis, count, region, method, antialias, align, border, fill):
    length = values.shape[axis]
    start, end = (Fraction(float(edge)) for edge in region)
    numerators, denominator = exact_positions(start, end - start, count, align)
    if method == "nearest":
        return values.take(((2 * numerators + denominator) // (2 * denominator)).astype(int), axis, mode="clip")

    step = float((end - start) / count)
    width = step if method == "area" else 1.0 if antialias is False else max(step, 1.0)
    indices, weights = filters.window((numerators / denominator).astype(np.float64), method, width)
    if order := filters.spline_order(method):
        border = border or "symmetric"
        coefficients = axes.prefilter(values, axis, order, border, fill)
        indices = axes.coefficient_indices(indices, length, border)
        return axes.weighted_sums(coefficients, axis, indices, weights, "edge", fill)
    if border is None:
        kept = np.where(axes.is_outside(indices, length), 0, weights)
        # A window wholly outside, as `area` can have with `origin`, reads the edge.
        weights = np.where(kept.any(-1, keepdims=True), kept, weights)
        weights /= weights.sum(-1, keepdims=True)
    return axes.weighted_sums(values, axis, indices, weights, border, fill)
