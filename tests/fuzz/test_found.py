"""Faults that the fuzzer found, at their smallest."""

import numpy as np
import pytest

import rewarp as rw
from tests.support.accuracy import assert_same_bits
from tests.support.draw import noise


@pytest.mark.parametrize("border", ["edge", "reflect", "symmetric", "wrap"])
def test_one_row_of_many_planes_gives_the_same_bits_as_packed_pixels(rng, border):
    planes, matrix = noise(rng, (17, 1, 422), "uint16"), [[9.3, 0.4, 0], [0.013, 1.3, 0.1]]
    packed = np.moveaxis(np.moveaxis(planes, 0, 2).copy(), 2, 0)
    results = [rw.warp(x, matrix, (30, 40), inverse=True, border=border, layout="CHW") for x in (planes, packed)]
    assert_same_bits(*results)
