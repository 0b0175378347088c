"""Naming the axes, and what happens without names."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import rewarp as rw
from tests import reference
from tests.support.accuracy import assert_accurate
from tests.support.draw import noise, shape_of
from tests.support.operations import SIZE, SOURCE, each_engine, each_operation


@each_operation
@pytest.mark.parametrize("layout", ["HW", "WH", "HWC", "CHW", "HCW", "NHW", "HWN", "NHWC", "nchw", "CWNH", "hWcN"])
def test_any_order_of_letters(rng, operation, layout):
    x = noise(rng, shape_of(layout, SOURCE))
    assert_accurate(operation(rw, x, layout=layout), operation(reference, x, layout=layout), x)


@each_operation
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_short_extra_axis_is_channels_last_for_numpy_and_first_for_torch(rng, operation, channels):
    x = noise(rng, (*SOURCE, channels))
    expected = operation(rw, x, layout="HWC")
    assert expected.shape == (*SIZE, channels)
    assert_array_equal(operation(rw, x), expected)
    assert_array_equal(operation(rw, torch.from_numpy(x).permute(2, 0, 1)), expected.transpose(2, 0, 1))


def test_the_number_of_spatial_axes_comes_from_the_arguments():
    x = np.zeros((5, 6, 3), np.uint8)
    assert rw.resize(x, (2, 4)).shape == (2, 4, 3)
    assert rw.resize(x, (2, 4, 7)).shape == (2, 4, 7)
    assert rw.resize(x, scale=2).shape == (10, 12, 3)
    assert rw.resize(x, scale=2, layout="DHW").shape == (10, 12, 6)
    assert rw.resize(x[..., None], (2, 4, 7)).shape == (2, 4, 7, 1)
    assert rw.warp(x, np.eye(4), (2, 4, 7)).shape == (2, 4, 7)
    assert rw.sample(x, np.zeros((8, 2))).shape == (8, 3)
    assert rw.sample(x, np.zeros((8, 3))).shape == (8,)


def test_a_tensor_with_two_more_axes_is_channels_first():
    assert rw.resize(torch.zeros(2, 7, 5, 6), (3, 4)).shape == (2, 7, 3, 4)
    assert rw.resize(torch.zeros(2, 7, 5, 6, 3), (3, 4, 8)).shape == (2, 7, 3, 4, 8)


@each_operation
@pytest.mark.parametrize(
    ("x", "likely"),
    [(np.zeros((3, 8, 9)), "CHW"), (np.zeros((2, 8, 9, 3)), "NHWC"), (torch.zeros(8, 9, 3), "HWC")],
    ids=["planar", "batch", "tensor"],
)
def test_an_unclear_layout_is_never_guessed(operation, x, likely):
    with pytest.raises(ValueError, match=f"(?s)layout.*{likely}"):
        operation(rw, x)


@each_engine
@pytest.mark.parametrize("layout", ["HW", "NHWC", "HWX", "HWW", "NCH", "DHW", ""])
def test_a_layout_that_does_not_fit_is_refused(operation, layout):
    with pytest.raises(ValueError, match="layout"):
        operation(rw, np.zeros((5, 6, 3), np.uint8), layout=layout)


@each_engine
@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("channels", [3, 37])
def test_each_plane_is_as_if_alone(rng, operation, layout, channels):
    planes = noise(rng, (2, channels, *SOURCE))
    order = ["NCHW".index(letter) for letter in layout]
    alone = np.array([[operation(rw, plane) for plane in image] for image in planes])
    assert_array_equal(operation(rw, planes.transpose(order).copy(), layout=layout), alone.transpose(order))
