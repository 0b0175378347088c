"""Sampling at given positions, and the functions that only make positions.

The contract lets footprints be approximate, so none is modelled: there is no `antialias`, and `area` averages over
one pixel, which is right where the map keeps the scale.
"""

from itertools import product
from math import ceil, cos, radians, sin

import numpy as np

from . import axes, filters, images

FAR = 2.0**40  # stands in for larger positions; whole, and far from overflowing an index


def interpolate(values, positions, method, borders, fill):
    """Values (N, *spatial, C) at positions (N or 1, ..., rank) in (x, y[, z]) order, giving (N, ..., C)."""
    lengths = values.shape[1:-1]
    is_nan = np.isnan(positions).any(-1, keepdims=True)
    positions = np.clip(np.nan_to_num(positions), -FAR, FAR)[..., ::-1]
    order = filters.spline_order(method)
    taps = []
    for k, (length, border) in enumerate(zip(lengths, borders, strict=True)):
        indices, weights = filters.window(positions[..., k], method)
        filled = axes.is_outside(indices, length) & (border == "constant" and not order)
        if order:
            values = axes.prefilter(values, k + 1, order, border, fill)
        indices = (axes.coefficient_indices if order else axes.fold)(indices, length, border)
        taps.append(list(zip(*(np.moveaxis(part, -1, 0) for part in (indices, weights, filled)), strict=True)))

    batch = np.arange(len(values)).reshape((-1,) + (1,) * (positions.ndim - 2))
    total = 0.0
    for tap in product(*taps):
        indices, weights, filled = zip(*tap, strict=True)
        weight = np.prod(weights, 0)[..., None]
        pixel = np.where(np.any(filled, 0)[..., None], fill, values[(batch, *indices)])
        with np.errstate(invalid="ignore"):
            total = total + weight * np.where(weight == 0, 0, pixel)
    return np.where(is_nan, fill, total)


def sample_full(values, positions, *, method="linear", border="constant", fill=0, **options):
    borders = images.per_axis(border, positions.shape[-1])

    def operator(values, fill):
        return interpolate(values, positions, "linear" if method == "label" else method, borders, fill)

    return images.resample(values, operator, fill=fill, label=method == "label", **options)


def pixel_positions(size):
    return np.stack(np.indices(size, np.float64)[::-1], -1)


def remap(x, coords, *, relative=False, border="constant", layout=None, out=None, **options):
    """`out` is only read, by the transparent border."""
    positions = np.asarray(np.stack(coords, -1) if isinstance(coords, (tuple, list)) else coords).astype(np.float64)
    rank = positions.shape[-1]
    layout = images.layout_of(x, layout, rank)
    positions = positions if positions.ndim == rank + 2 else positions[None]
    if relative:
        positions = positions + pixel_positions(positions.shape[1:-1])
    result = sample_full(images.to_full(x, layout), positions, border=border, **options)
    if border == "transparent":
        last = np.array(images.spatial_shape(x, layout)[::-1]) - 1
        inside = ((positions >= 0) & (positions <= last)).all(-1, keepdims=True)
        result = np.where(inside, result, images.to_full(out, layout))
    return images.from_full(result, layout)


def warp_positions(matrix, size, inverse=False):
    """The source position of each output pixel: ([N,] *size, rank), NaN where the denominator is zero."""
    matrix = np.asarray(matrix, np.float64)
    if matrix.ndim == 3:
        return np.stack([warp_positions(one, size, inverse) for one in matrix])
    rank = len(size)
    square = np.eye(rank + 1)
    square[: len(matrix)] = matrix
    to_source = square if inverse else np.linalg.inv(square)
    projected = pixel_positions(size) @ to_source[:, :-1].T + to_source[:, -1]
    return projected[..., :-1] / np.where(projected[..., -1:] == 0, np.nan, projected[..., -1:])


def warp(x, matrix, size=None, *, inverse=False, layout=None, **options):
    layout = images.layout_of(x, layout, np.shape(matrix)[-1] - 1)
    size = images.spatial_shape(x, layout) if size is None else size
    return remap(x, warp_positions(matrix, size, inverse), layout=layout, **options)


def rotate(x, degrees, *, center=None, expand=False, layout=None, **options):
    """With `expand`, the result is the smallest that holds the turned image, which is centred in it."""
    layout = images.layout_of(x, layout, 2)
    extent = np.array(images.spatial_shape(x, layout)[::-1])
    c, s = cos(radians(degrees)), sin(radians(degrees))
    turn = np.array([[c, -s], [s, c]])
    turn = turn.round() if degrees % 90 == 0 else turn
    source_center = output_center = (extent - 1) / 2 if center is None or expand else np.array(center)
    if expand:
        extent = np.ceil(np.abs(turn) @ extent - 1e-9).astype(int)
        output_center = (extent - 1) / 2
    matrix = np.column_stack([turn, source_center - turn @ output_center])
    return warp(x, matrix, tuple(extent[::-1]), inverse=True, layout=layout, **options)


def sample(x, points, *, layout=None, **options):
    points = np.asarray(points).astype(np.float64)
    layout = images.layout_of(x, layout, points.shape[-1])
    result = sample_full(images.to_full(x, layout), points if points.ndim == 3 else points[None], **options)
    return result[slice(None) if "N" in layout else 0, :, slice(None) if "C" in layout else 0]


def affine_grid(theta, size, *, align_corners=False, grid_layout="last"):
    extent = np.array(size[::-1])
    base = (2 * pixel_positions(size) + 1 - extent) / (np.maximum(extent - 1, 1) if align_corners else extent)
    grid = np.stack([base @ one[:, :-1].T + one[:, -1] for one in np.asarray(theta).astype(np.float64)])
    return grid if grid_layout == "last" else np.moveaxis(grid, -1, 1)


def grid_sample(x, grid, *, align_corners=False, layout=None, grid_layout="last", **options):
    layout = (layout or ("NCHW" if np.ndim(x) == 4 else "NCDHW")).upper()
    grid = np.asarray(grid).astype(np.float64)
    grid = grid if grid_layout == "last" else np.moveaxis(grid, 1, -1)
    extent = np.array(images.spatial_shape(x, layout)[::-1])
    positions = (np.clip(grid, -FAR, FAR) * (extent - 1 if align_corners else extent) + extent - 1) / 2
    return remap(x, np.where(np.isinf(grid), grid, positions), layout=layout, **options)


def roi_align(x, boxes, size, *, spatial_scale=1.0, samples=0, aligned=True, reduce="mean", layout="NCHW", **options):
    """As torchvision: a sample beyond [-1, n] is 0, and the others are clamped to the image."""
    layout = layout.upper()
    values = images.to_full(x, layout)
    bins, lengths = np.array(size[::-1]), np.array(values.shape[2:0:-1])
    results = []
    for batch, *corners in np.asarray(boxes, np.float64):
        start, end = np.reshape(corners, (2, 2)) * spatial_scale - 0.5 * aligned
        extent = end - start if aligned else np.maximum(end - start, 1)
        across, down = (samples or max(ceil(ratio), 1) for ratio in extent / bins)
        cells = pixel_positions((size[0] * down, size[1] * across))
        positions = start + (cells + 0.5) * extent / (bins * (across, down))
        outside = ((positions < -1) | (positions > lengths)).any(-1, keepdims=True)
        positions = np.where(outside, np.nan, np.clip(positions, 0, lengths - 1))
        sampled = sample_full(values[int(batch)][None], positions[None], border="edge", **options)
        results.append(getattr(np, reduce)(sampled.reshape(size[0], down, size[1], across, -1), (1, 3)))
    return images.from_full(np.stack(results), layout)
