"""Calls are remembered, which must never show in a result."""

import dask.array as da
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import rewarp as rw
from rewarp.compat import opencv, paddle, scipy
from tests.support.draw import noise

REPEATS = 3  # a call is remembered from its second time on


@pytest.mark.parametrize("hold", [torch.tensor, np.array, list])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, pair: rw.resize(x, pair),
        lambda x, pair: rw.resize(x, scale=pair),
        lambda x, pair: rw.resize(x, (pair[0], pair[1])),
        lambda x, pair: rw.rotate(x, 40, fill=pair),
        lambda x, pair: rw.rotate(x, 40, center=pair),
        lambda x, pair: rw.rotate(x, pair[0], expand=True),
        lambda x, pair: rw.warp(x, np.eye(3), pair),
        lambda x, pair: rw.affine_grid(np.eye(3)[None, :2], pair),
        lambda x, pair: opencv.resize(x, pair),
    ],
)
def test_an_option_that_is_changed_in_place(rng, call, hold):
    x, pair = noise(rng, (9, 11, 2)), hold([2, 3])
    for _ in range(REPEATS):
        call(x, pair)
    pair[0] = 5
    assert_array_equal(call(x, pair), call(x, (5, 3)), strict=True)


@pytest.mark.parametrize(
    "call",
    [
        lambda x, one: rw.resize(x, (one, 7 * one), antialias=one),
        lambda x, one: rw.warp(x, np.eye(3), (one, 7 * one), inverse=one),
        lambda x, one: paddle.interpolate(x[None], (one, 7 * one)),
        lambda x, one: scipy.affine_transform(x, np.eye(3), output_shape=(one, 7 * one, 3), order=one),
        lambda x, one: rw.roi_align(x[None], [[0, 1, 2, 9, 7]], 3 * one, samples=one, layout="NHWC"),
        lambda x, one: opencv.resize(x, (one, 7 * one), interpolation=one),
        lambda x, one: opencv.warpAffine(x, np.eye(3)[:2] * 0.77, (one, 7), flags=one, borderMode=one),
    ],
)
def test_equal_numbers_mean_the_same_from_the_first_call(rng, call):
    x = noise(rng, (13, 17, 3))
    results = [call(x, one) for one in (1.0, True, np.float32(1), np.int8(1), 1)]
    assert_array_equal(results, [results[-1]] * len(results))


def test_a_plan_keeps_its_lists(rng):
    x, size, matrix = noise(rng, (9, 11)), [4, 5], [[1, 0, 0], [0, 1, 0]]
    plan = rw.plan(rw.warp, rw.Spec(x.shape, x.dtype), matrix, size=size)
    size[0] = matrix[0][2] = 7
    assert_array_equal(plan(x), x[:4, :5], strict=True)


def test_a_lazy_result_keeps_its_maps(rng):
    x, coords = noise(rng, (40, 50)), rng.uniform(0, 9, (20, 30, 2))
    lazy, expected = rw.remap(da.from_array(x, 16), coords), rw.remap(x, coords)
    coords += 30
    assert_array_equal(lazy.compute(), expected)
