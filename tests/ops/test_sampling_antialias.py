"""Warps whose filter follows the footprint. It may be approximate, so these test what a viewer would see."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rewarp as rw
from tests import reference
from tests.support.accuracy import assert_accurate
from tests.support.draw import BORDERS, noise

ANTIALIASED = [{"antialias": True}, {"antialias": True, "method": "cubic"}, {"method": "area"}]


def scaling(across, down):
    """The map to the source of a resize by whole factors."""
    return np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])


def stripes(shape, period, axis):
    wave = np.where(np.arange(shape[axis]) % period < period // 2, 255, 0).astype(np.uint8)
    return np.broadcast_to(np.expand_dims(wave, 1 - axis), shape).copy()


@pytest.mark.parametrize("options", ANTIALIASED, ids=str)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_every_fourth_column_shrunk_four_times_is_its_mean(options, dtype):
    x = np.zeros((32, 32), dtype)
    x[:, ::4] = 200
    positions = reference.warp_positions(scaling(4, 4), (8, 8), inverse=True)
    for result in (rw.warp(x, scaling(4, 4), (8, 8), inverse=True, **options), rw.remap(x, positions, **options)):
        assert_allclose(result[2:-2, 2:-2], 50, atol=3)


@pytest.mark.parametrize("factors", [(64, 64), (64, 1), (1, 64)], ids=str)
@pytest.mark.parametrize("period", range(2, 17))
def test_stripes_shrunk_64_times_are_flat(period, factors):
    for axis in (axis for axis in (0, 1) if factors[1 - axis] == 64):
        x = stripes((12 * factors[1], 12 * factors[0]), period, axis)
        result = rw.warp(x, scaling(*factors), (12, 12), inverse=True, antialias=True)
        assert_allclose(result[2:-2, 2:-2], 255 * (period // 2) / period, atol=3)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("turned", [False, True])
def test_an_axis_that_is_not_shrunk_stays_sharp(axis, turned):
    factors = (64, 1) if axis == 0 else (1, 64)
    x = stripes((12 * factors[1], 12 * factors[0]), 2, axis)
    matrix, expected = scaling(*factors), stripes((12, 12), 2, axis)
    if turned:
        matrix, expected = matrix[:, [1, 0, 2]], expected.T
    result = rw.warp(x, matrix, (12, 12), inverse=True, antialias=True)
    assert_allclose(result[2:-2, 2:-2].astype(int), expected[2:-2, 2:-2], atol=3)


def test_the_footprint_follows_a_diagonal():
    rows, columns = np.indices((400, 400))
    x = np.sin(2 * np.pi * (columns - rows) / 16).astype(np.float32)
    along_the_stripes = np.array([[12, 0.7, 50], [12, -0.7, 50]])
    expected = reference.warp(x, along_the_stripes, (24, 24), inverse=True)
    assert_allclose(rw.warp(x, along_the_stripes, (24, 24), inverse=True, antialias=True), expected, atol=0.15)


def test_a_checkerboard_in_steep_perspective_is_as_good_as_4x4_supersampling():
    rows, columns = np.indices((1024, 1024))
    x = (255 * ((rows // 8 + columns // 8) % 2)).astype(np.uint8)
    size, matrix = (48, 64), np.array([[61, 241, -900], [0, 0, 2000], [0, 0.11, 1]])
    options = {"inverse": True, "border": "wrap"}

    def supersampled(factor):
        fine = reference.warp(x, matrix @ np.linalg.inv(scaling(factor, factor)), np.multiply(size, factor), **options)
        return fine.reshape(size[0], factor, size[1], factor).mean((1, 3))

    truth = supersampled(32)
    result = rw.warp(x, matrix, size, antialias=True, **options)
    assert np.mean((result - truth) ** 2) <= np.mean((supersampled(4) - truth) ** 2)


@pytest.mark.parametrize("method", ["linear", "cubic"])
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_nothing_changes_where_nothing_shrinks(rng, method, dtype):
    x = noise(rng, (40, 70), dtype)
    for matrix in ([[1, 0, 0.3], [0, 1, -2.6]], [[0.8, -0.6, 9], [0.6, 0.8, -20]], [[0.4, 0.1, 0], [0, 0.7, 3]]):
        result = rw.warp(x, matrix, inverse=True, method=method, antialias=True)
        assert_accurate(result, reference.warp(x, matrix, inverse=True, method=method), x)


def test_area_at_unit_scale_is_linear(rng):
    x, matrix = noise(rng, (40, 70)), [[1, 0, 0.3], [0, 1, -2.6]]
    assert_accurate(rw.warp(x, matrix, method="area"), reference.warp(x, matrix, method="area"), x)


def test_points_have_no_footprint(rng):
    x, points = noise(rng, (40, 70)), rng.uniform(0, 39, (50, 2))
    assert_array_equal(rw.sample(x, points, method="area"), rw.sample(x, points))


def test_a_volume_is_antialiased():
    x = np.zeros((32, 32, 32), np.float32)
    x[::4] = 200
    result = rw.warp(x, np.diag([1, 1, 4, 1]), (8, 32, 32), inverse=True, antialias=True)
    assert_allclose(result[2:-2, 2:-2, 2:-2], 50, atol=3)


@pytest.mark.parametrize("border", BORDERS)
def test_extreme_maps_finish_and_keep_a_constant(rng, border):
    x, options = np.full((300, 200, 3), 77, np.uint8), {"antialias": True, "border": border, "fill": 77}
    positions = rng.choice([np.nan, np.inf, -1e30, 1e9, 0, 50.5], (40, 50, 2))
    assert_array_equal(rw.remap(x, positions, **options), 77)
    for matrix in (scaling(1e9, 1e9), scaling(1e30, 1), np.array([[1, 0, 0], [0, 1, 0], [0, 0.05, -1]])):
        assert_array_equal(rw.warp(x, matrix, (40, 50), inverse=True, **options), 77)
