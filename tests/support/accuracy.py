"""The documented accuracy bounds, as assertions against an exact result."""

import ml_dtypes
import numpy as np
from numpy.testing import assert_allclose


def assert_accurate(actual, exact, source, fill=0, reach=None):
    """`reach` is the largest position in play, whose rounding float64 may add; by default the longest side."""
    context = f"{np.shape(source)} -> {exact.shape}"
    assert actual.shape == exact.shape, context
    if actual.dtype.kind in "iu":
        limits = np.iinfo(actual.dtype)
        exact = np.clip(exact, limits.min, limits.max)
        bound = {"rtol": 1e-14, "atol": 1 + 1e-9}  # the excess is the oracle's own rounding
    else:
        values = np.abs(np.append(np.asarray(source).astype(np.float64), fill))
        magnitude = values[np.isfinite(values)].max()
        if actual.dtype == np.float64:
            # A few roundings of a position, on a slope of up to a few magnitudes per pixel.
            position_error = 16 * np.finfo(np.float64).eps * (reach or max(np.shape(source)))
            bound = {"rtol": 0, "atol": (1e-12 + position_error) * magnitude}
        else:
            rounding = float(ml_dtypes.finfo(actual.dtype).eps) / 2 if actual.itemsize == 2 else 0
            bound = {"rtol": rounding, "atol": 1e-5 * magnitude}
    assert_allclose(actual.astype(np.float64), exact, **bound, err_msg=context)


def assert_unbiased(actual, exact):
    limits = np.iinfo(actual.dtype)
    assert abs(np.mean(actual - np.clip(exact, limits.min, limits.max))) < 0.05


def assert_wins_vote(actual, labels, total_weight):
    """Each result is a label whose `total_weight(label)` is the largest, to the precision of 8-bit arithmetic."""
    assert np.isin(actual, labels).all()
    totals = np.array([total_weight(label) for label in labels])
    assert actual.shape == totals.shape[1:]
    chosen = sum(total * (actual == label) for total, label in zip(totals, labels, strict=True))
    assert (totals.max(0) - chosen).max() < 1 / 256


def assert_same_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(*(np.frombuffer(array.tobytes(), np.uint8) for array in (actual, expected)))
