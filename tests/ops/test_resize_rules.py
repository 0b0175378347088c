"""Invariants of resizing, and small cases that other libraries get wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rewarp as rw
from tests import reference
from tests.support.accuracy import assert_accurate
from tests.support.draw import INTEGER_TYPES, TYPES, lengths, noise, spread

INTERPOLATING = ["nearest", "linear", "cubic", "lanczos", "area"]


@spread(14, dtype=INTEGER_TYPES, method=[*INTERPOLATING, "mitchell", "spline"], border=[None, "edge", "reflect"])
def test_a_constant_integer_image_stays_constant(rng, dtype, method, border):
    for value in (np.iinfo(dtype).min, np.iinfo(dtype).max, *noise(rng, 4, dtype)):
        x = np.full(lengths(rng), value, dtype)
        assert_array_equal(rw.resize(x, lengths(rng), method=method, border=border), value)


@spread(10, dtype=TYPES, method=INTERPOLATING[1:4])
def test_a_position_on_a_pixel_returns_that_pixel(rng, dtype, method):
    x = noise(rng, (12, 45), dtype)
    if dtype not in INTEGER_TYPES:
        x[4, 7], x[9, 30] = np.nan, np.inf
    for result, expected in [
        (rw.resize(x, x.shape, method=method), x),
        (rw.resize(x, scale=3, method=method)[1::3, 1::3], x),
        (rw.resize(x, scale=2, method=method, align="origin")[::2, ::2], x),
        (rw.resize(x, (4, 15), method=method, antialias=False), x[1::3, 1::3]),
        (rw.resize(x, (7, 31), method=method, box=(5, 2, 36, 9)), x[2:9, 5:36]),
    ]:
        assert_array_equal(result.astype(np.float64), expected.astype(np.float64))


@pytest.mark.parametrize("method", INTERPOLATING)
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_bad_pixel_reaches_only_outputs_that_weigh_it(rng, method, bad):
    x = noise(rng, (32, 64, 3), "float32")
    x[0, 0, 0] = x[17, 30, 1] = x[-1, -1, 2] = bad
    for size in [(8, 16), (13, 27), (64, 128), (32, 4), (45, 64)]:
        expected = reference.resize(x, size, method=method)
        assert_array_equal(np.isfinite(rw.resize(x, size, method=method)), np.isfinite(expected))


@pytest.mark.parametrize(
    ("scale", "size"), [(0.5, (3, 4)), (0.01, (1, 1)), (1.3, (7, 9)), ((2, 0.2), (10, 1)), (3, (15, 21))]
)
def test_scale_rounds_half_up_and_only_sets_the_size(rng, scale, size):
    x = noise(rng, (5, 7))
    assert_array_equal(rw.resize(x, scale=scale), rw.resize(x, size), strict=True)


@pytest.mark.parametrize(
    ("align", "expected"), [(None, [0, 3, 9, 12]), ("corners", [0, 4, 8, 12]), ("origin", [0, 6, 12, 12])]
)
def test_align(align, expected):
    assert_allclose(rw.resize(np.float32([[0, 12]]), (1, 4), align=align), [expected], atol=12e-5)


def test_the_defaults_are_linear_antialiased_and_centred(rng):
    x = noise(rng, (40, 50))
    assert_accurate(rw.resize(x, (9, 11)), reference.resize(x, (9, 11), antialias=True, align="centers"), x)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "int64"])
def test_label_ties_go_to_the_smallest(dtype):
    high, low = np.array([5, 2 if dtype == "uint8" else -2], dtype)
    for x in ([[high, low]], [[low], [high]], [[high, low], [low, high]]):
        assert_array_equal(rw.resize(np.array(x), (1, 1), method="label"), low)


def test_label_takes_many_classes(rng):
    x = rng.permutation(40 * 50).reshape(40, 50).astype(np.int32)
    assert_array_equal(rw.resize(x, scale=2, method="label"), x.repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
@pytest.mark.parametrize(
    ("row", "method", "expected"),
    [
        ([10, 20, 30, 40, 50, 60, 70], "nearest", [20, 40, 60]),
        ([0, 1, 2, 3], "nearest", [0, 1, 1, 2, 3, 3]),
        ([0, 90, 0], "area", [30, 30]),
    ],
)
def test_short_rows_and_columns(dtype, row, method, expected):
    x = np.array([row], dtype)
    assert_allclose(rw.resize(x, (1, len(expected)), method=method), [expected], rtol=1e-5)
    assert_allclose(rw.resize(x.T, (len(expected), 1), method=method).T, [expected], rtol=1e-5)


@pytest.mark.parametrize("method", INTERPOLATING[1:])
@pytest.mark.parametrize("shape", [(1, 1_000_000), (1_000_000, 1)])
def test_a_million_equal_pixels_average_to_their_value(method, shape):
    assert_array_equal(rw.resize(np.full(shape, 200, np.uint8), (1, 1), method=method), [[200]])


@pytest.mark.parametrize("method", ["nearest", "label"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_floats_holding_labels_are_not_blended(rng, method, dtype):
    x = rng.choice([0, 9], (8, 8))
    assert_array_equal(rw.resize(x.astype(dtype), (3, 3), method=method), rw.resize(x, (3, 3), method=method))
    assert set(rw.resize(x.astype(dtype), (3, 3), method=method).flat) <= {0, 9}


def test_wide_integers_keep_their_precision():
    assert_array_equal(rw.resize(np.uint32([[70000, 7]]), (1, 4)), [[70000, 52502, 17505, 7]])
    assert rw.resize(np.int64([[2**53 + 1]]), (1, 2), method="nearest").tolist() == [[2**53 + 1] * 2]


@pytest.mark.parametrize("channels", [5, 600])
def test_area_treats_each_of_many_channels_as_if_alone(rng, channels):
    x = noise(rng, (9, 9, channels))
    alone = np.dstack([rw.resize(x[..., k].copy(), (4, 4), method="area") for k in range(channels)])
    assert_array_equal(rw.resize(x, (4, 4), method="area", layout="HWC"), alone)


def test_a_source_of_over_two_billion_elements(rng):
    x = np.zeros((48_000, 48_000), np.uint8)  # pages that are never written take no memory
    x[-100:, -100:] = corner = noise(rng, (100, 100))
    expected = reference.resize(corner, (20, 30), box=(40, 40, 100, 100))
    assert_accurate(rw.resize(x, (20, 30), box=(47_940, 47_940, 48_000, 48_000)), expected, corner)
    for method in ("nearest", "linear"):
        assert rw.resize(x, (2, 2), method=method, align="corners", antialias=False)[1, 1] == corner[-1, -1]


def test_the_longest_axis():
    x = np.zeros((1, 2**31 - 1), np.uint8)
    x[0, [0, 2**30 - 1, -1]] = 10, 20, 30
    for method in ("nearest", "linear"):
        assert_array_equal(rw.resize(x, (1, 3), method=method, align="corners", antialias=False), [[10, 20, 30]])
