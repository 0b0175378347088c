"""Work along one axis: border rules, weighted sums and the spline prefilter."""

import functools

import numpy as np

from .filters import b_spline

MARGIN = 44  # the slowest prefilter, of order 5, decays by 0.43 a pixel: below 1e-16 at this distance


def fold(indices, length, border):
    """The index inside the image that each tap reads. A constant border is clamped here and filled by the caller."""
    if border == "wrap":
        return indices % length
    if border == "symmetric":
        phase = indices % (2 * length)
        return np.minimum(phase, 2 * length - 1 - phase)
    if border == "reflect":
        period = max(2 * length - 2, 1)
        return np.minimum(indices % period, -indices % period)
    assert border in ("constant", "edge", "transparent", None), border
    return np.clip(indices, 0, length - 1)


def is_outside(indices, length):
    return (indices < 0) | (indices >= length)


def weighted_sums(values, axis, indices, weights, border, fill):
    """Output i along `axis` is the sum of weights[i] times the pixels at indices[i]. Zero weights read nothing."""
    rows = np.moveaxis(values, axis, 0)
    length = len(rows)
    rows = np.concatenate([rows, np.broadcast_to(fill, (1, *rows.shape[1:]))])
    folded = fold(indices, length, border)
    if border == "constant":
        folded = np.where(is_outside(indices, length), length, folded)
    flat = rows.reshape(length + 1, -1)
    sums, block = np.empty((len(indices), 1, flat.shape[1])), (1 << 16) // (folded.shape[1] * flat.shape[1] + 1) + 1
    for start in range(0, len(indices), block):
        part = slice(start, start + block)
        taps = flat[folded[part]]
        taps[weights[part] == 0] = 0
        with np.errstate(invalid="ignore"):
            sums[part] = weights[part, None] @ taps
    return np.moveaxis(sums.reshape(len(indices), *rows.shape[1:]), 0, axis)


@functools.cache
def inverse_filter(order):
    samples = b_spline(np.abs(np.fft.fftfreq(512, 1 / 512)), order)
    return np.fft.ifft(1 / np.fft.fft(samples)).real[np.arange(-MARGIN, MARGIN + 1)]


def prefilter(values, axis, order, border, fill):
    """B-spline coefficients of the image as its border extends it, with MARGIN more of them at each end."""
    length = values.shape[axis]
    indices = np.arange(-2 * MARGIN, length + 2 * MARGIN)[:, None]
    extended = weighted_sums(values, axis, indices, np.ones(indices.shape), border, fill)
    # Each line is followed by the next, and what mixes two of them is dropped.
    lines = np.moveaxis(extended, axis, -1)
    filtered = np.convolve(lines.ravel(), inverse_filter(order), "same").reshape(lines.shape)
    return np.moveaxis(filtered[..., MARGIN:-MARGIN], -1, axis)


def coefficient_indices(indices, length, border):
    """Where taps lie in the result of `prefilter`. Past the margin, coefficients repeat or have settled."""
    if border in ("wrap", "symmetric", "reflect"):
        return fold(indices, length, border) + MARGIN
    return np.clip(indices + MARGIN, 0, length + 2 * MARGIN - 1)
