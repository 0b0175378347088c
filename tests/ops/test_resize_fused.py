"""`resize_argmax`, `resize_threshold` and `respace`."""

import tracemalloc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import rewarp as rw
from tests.support.draw import noise, shape_of, spatial_size, spread

each_case = spread(
    10,
    layout=["CHW", "NCHW", "HWC", "NCDHW", "DHWC"],
    channels=[1, 2, 3, 21, 40],
    dtype=["float32", "float32", "uint8", "float16", "float64"],
    method=["linear", "linear", "cubic", "nearest", "area"],
)


def problems(rng, layout, channels, dtype):
    rank = 3 if "D" in layout else 2
    for _ in range(5):
        yield (
            noise(rng, shape_of(layout, spatial_size(rng, rank, 3000), channels), dtype),
            spatial_size(rng, rank, 9000),
        )


@each_case
def test_argmax_equals_resize_then_argmax(rng, layout, channels, dtype, method):
    for x, size in problems(rng, layout, channels, dtype):
        expected = rw.resize(x, size, method=method, layout=layout).argmax(layout.index("C"))
        assert_array_equal(
            rw.resize_argmax(x, size, method=method, layout=layout), expected.astype(np.uint8), strict=True
        )


@each_case
def test_threshold_equals_resize_then_compare(rng, layout, channels, dtype, method):
    for level, (x, size) in zip([0, 20, 20.5, -3, 300], problems(rng, layout, channels, dtype), strict=True):
        expected = rw.resize(x, size, method=method, layout=layout) > level
        assert_array_equal(rw.resize_threshold(x, size, level, method=method, layout=layout), expected, strict=True)


def test_ties_and_nan_are_as_in_numpy(rng):
    x = rng.choice(np.float32([0, 1, -np.inf, np.inf, np.nan]), (6, 20, 30), p=[0.45, 0.45, 0.06, 0.02, 0.02])
    x[:, :3] = -np.inf
    resized = rw.resize(x, (40, 60), layout="CHW")
    assert_array_equal(rw.resize_argmax(x, (40, 60), layout="CHW"), resized.argmax(0))
    assert_array_equal(rw.resize_threshold(x, (40, 60), 1, layout="CHW"), resized > 1)


@pytest.mark.parametrize(("classes", "itemsize"), [(256, 1), (257, 2), (70_000, 4)])
def test_argmax_has_the_smallest_fitting_type(classes, itemsize):
    x = np.zeros((classes, 2, 2), np.float32)
    x[-1] = 1
    result = rw.resize_argmax(x, (3, 3), layout="CHW")
    assert result.itemsize == itemsize and (result == classes - 1).all()


def test_tensors_out_and_like(rng):
    x, out = torch.from_numpy(noise(rng, (2, 5, 9, 11), "float32")), torch.zeros(2, 30, 40, dtype=torch.uint8)
    resized = rw.resize(x, (30, 40), like="torch")
    assert rw.resize_argmax(x, (30, 40), like="torch", out=out) is out
    assert torch.equal(out.long(), resized.argmax(1))
    assert torch.equal(rw.resize_threshold(x, (30, 40), 0.5, like="torch"), resized > 0.5)


def test_argmax_does_not_store_the_resized_scores(rng):
    x, size = noise(rng, (50, 16, 16, 16), "float32"), (96, 96, 96)
    rw.set_threads(1)
    rw.resize_argmax(x, size, layout="CDHW")
    tracemalloc.start()
    result = rw.resize_argmax(x, size, layout="CDHW")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50 * 4 * result.size / 8


@pytest.mark.parametrize(
    ("shape", "spacing", "new_spacing", "size"),
    [((10, 21, 30), (2.5, 0.7, 0.5), (1, 1, 1), (25, 15, 15)), ((9, 4), (1, 1), (2, 100), (5, 1))],
)
@pytest.mark.parametrize("method", ["linear", "label"])
def test_respace_keeps_the_extent_and_reports_the_spacing_reached(rng, shape, spacing, new_spacing, size, method):
    x = noise(rng, shape, "int16")
    result, reached = rw.respace(x, spacing, new_spacing, method=method)
    assert_array_equal(result, rw.resize(x, size, method=method), strict=True)
    assert_allclose(np.multiply(reached, size), np.multiply(spacing, shape))


@pytest.mark.parametrize(("spacing", "new_spacing"), [((1, 1), (0, 1)), ((1, -1), (1, 1)), ((1, 1), (1, 1, 1))])
def test_respace_refuses_bad_spacings(spacing, new_spacing):
    with pytest.raises(ValueError, match="spacing"):
        rw.respace(np.zeros((4, 4)), spacing, new_spacing)


def test_a_method_for_each_axis_tells_respace_that_it_has_a_volume():
    result, _ = rw.respace(np.zeros((8, 6, 4), np.float32), 1, 2, method=("nearest", "cubic", "cubic"))
    assert result.shape == (4, 3, 2)
