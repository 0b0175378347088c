import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import rewarp as rw
from rewarp.compat import tvm
from tests.compat.conformance import assert_conform, load, select
from tests.support.draw import noise


def zeros(*shape):
    return np.zeros(shape, np.float32)


DATA = zeros(2, 4, 5, 6)
CALLS = {
    "affine_grid": {"data": zeros(2, 2, 3), "target_shape": (3, 4)},
    "grid_sample": {"data": DATA, "grid": zeros(2, 2, 3, 4)},
    "bilinear_sample": {"data": DATA, "y": zeros(2, 3, 4), "x": zeros(2, 3, 4)},
    "resize2d": {"data": DATA, "size": (3, 4)},
    "roi_align": {"data": DATA, "rois": zeros(2, 5), "pooled_size": (3, 4), "spatial_scale": 1},
    "crop_and_resize": {"data": DATA, "boxes": zeros(2, 4), "box_indices": np.int32([0, 1]), "crop_size": (3, 4)},
    "deformable_conv2d": {"data": DATA, "offset": zeros(2, 18, 3, 4), "kernel": zeros(4, 4, 3, 3)},
}


def test_every_case_is_of_a_tested_operator():
    assert sum(len(select("tvm", op)) for op in CALLS) == len(load("tvm")) == 284


@pytest.mark.parametrize("op", CALLS)
def test_conforms(op):
    assert_conform(getattr(tvm, op), select("tvm", op))


def test_importing_rewarp_leaves_the_drop_in_modules_out():
    program = "import sys, rewarp; sys.exit('rewarp.compat' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


@pytest.mark.parametrize("op", CALLS)
def test_tensors_and_plans_give_the_same(op):
    function, case = getattr(tvm, op), select("tvm", op)[0]
    expected = function(**case.inputs, **case.params)
    tensors = {name: torch.from_numpy(array.T.copy().T) for name, array in case.inputs.items()}
    assert_array_equal(function(**tensors, **case.params).numpy(), expected)
    specs = {name: rw.Spec(array.shape, array.dtype) for name, array in case.inputs.items()}
    plan, out = rw.plan(function, **specs, **case.params), np.empty_like(expected, order="F")
    assert plan.explain()
    assert plan(*case.inputs.values(), out=out) is out
    assert_array_equal(out, expected)


@pytest.mark.parametrize("method", ["bilinear", "nearest", "bicubic"])
def test_grid_sample_takes_channels_last(method):
    def channels_last(data, grid, layout, **options):
        moved = np.moveaxis(data, 1, -1).copy()
        return np.moveaxis(tvm.grid_sample(moved, grid, layout=f"N{layout[2:]}C", **options), -1, 1)

    for case in select("tvm", "grid_sample", method=method, padding_mode="zeros"):
        assert_array_equal(channels_last(**case.inputs, **case.params), tvm.grid_sample(**case.inputs, **case.params))


@pytest.mark.parametrize("op", CALLS)
def test_an_empty_batch_gives_an_empty_result(op):
    function = getattr(tvm, op)
    given = {
        name: item[:0] if type(item) is np.ndarray and name != "kernel" else item for name, item in CALLS[op].items()
    }
    assert function(**given).shape == (0, *function(**CALLS[op]).shape[1:])


@pytest.mark.parametrize(
    ("op", "change"),
    [
        ("affine_grid", {"target_shape": (0, 4)}),
        ("grid_sample", {"grid": zeros(2, 2, 0, 4)}),
        ("bilinear_sample", {"y": zeros(2, 0, 4), "x": zeros(2, 0, 4)}),
        ("resize2d", {"size": (0, 4)}),
        ("resize2d", {"size": (0, 4), "coordinate_transformation_mode": "tf_crop_and_resize", "roi": (0, 0, 1, 1)}),
        ("roi_align", {"pooled_size": (0, 4)}),
        ("crop_and_resize", {"crop_size": (0, 4)}),
        ("deformable_conv2d", {"offset": zeros(2, 18, 0, 4)}),
    ],
)
def test_an_empty_size_gives_an_empty_result(op, change):
    assert getattr(tvm, op)(**CALLS[op] | change).shape[2:] == (0, 4)


def test_whole_enlargements_divide_exactly():
    row = np.arange(700, dtype=np.float32).reshape(1, 1, 1, -1)
    actual = tvm.resize2d(row, None, (1, 700 * 41), "NCHW", "nearest_neighbor", "asymmetric")
    assert_array_equal(actual, row.repeat(41, -1))


@pytest.mark.parametrize("mode", ["half_pixel", "tf_crop_and_resize"])
def test_out_dtype_truncates_the_nearest_pixel(mode):
    row = np.float32([[[[1.9, -1.9, 2.5]]]])
    actual = tvm.resize2d(row, (0, 0, 1, 1), (1, 3), "NCHW", "nearest_neighbor", mode, out_dtype="int16")
    assert_array_equal(actual, np.int16([[[[1, -1, 2]]]]), strict=True)


def test_cubic_options_have_two_names(rng):
    data = noise(rng, (1, 2, 5, 6), "float32")
    assert_array_equal(
        tvm.resize2d(data, size=(9, 9), method="cubic", bicubic_alpha=-0.5, bicubic_exclude=1),
        tvm.resize2d(data, size=(9, 9), method="cubic", cubic_alpha=-0.5, cubic_exclude=1),
    )


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_a_region_can_exclude_outside_taps(rng, layout):
    data = np.moveaxis(noise(rng, (2, 3, 9, 17), "float32"), 1, layout.index("C")).copy()
    options = {"layout": layout, "method": "cubic", "cubic_exclude": 1}
    whole = tvm.resize2d(data, None, (33, 65), coordinate_transformation_mode="align_corners", **options)
    options |= {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7}
    pads = [{"H": (0, 16), "W": (32, 0)}.get(letter, (0, 0)) for letter in layout]
    expected = np.pad(np.flip(whole, layout.index("W")), pads, constant_values=7)
    assert_allclose(tvm.resize2d(data, (0, 1.5, 1.5, 0), (49, 97), **options), expected, rtol=0, atol=1e-3)
    assert (tvm.resize2d(data, (2, 0, 3, 1), (5, 5), **options) == 7).all()


@pytest.mark.parametrize("method", ["nearest_neighbor", "linear"])
def test_blocked_layouts(rng, method):
    def blocked(x, images=1):
        split = x.reshape(-1, images, 3, 4, *x.shape[2:]).transpose(0, 2, 4, 5, 1, 3)
        return np.ascontiguousarray(split if images > 1 else split[..., 0, :])

    data, crops = noise(rng, (4, 12, 9, 11)), (rng.uniform(-0.1, 1.1, (5, 4)), [3, 0, 1, 1, 2], (6, 7))
    expected = tvm.resize2d(data, size=(13, 8), method=method)
    for layout, images in (("NCHW4c", 1), ("NCHWc", 1), ("NCHW2n4c", 2), ("NCHWinic", 2)):
        out = np.empty_like(blocked(expected, images), order="F")
        for given in ({}, {"out": out, "output_shape": out.shape}):
            actual = tvm.resize2d(blocked(data, images), size=(13, 8), layout=layout, method=method, **given)
            assert_array_equal(actual, blocked(expected, images), strict=True)
    actual = tvm.crop_and_resize(blocked(data), *crops, "NCHW4c", method)
    assert_array_equal(actual, blocked(tvm.crop_and_resize(data, *crops, "NCHW", method)), strict=True)


def test_a_region_without_samples_is_zero():
    rois = [[0, 2, 2, 2, 4], [0, 4, 4, 1, 1], [0, 1, 1, 1.5, 1.5]]
    assert_allclose(tvm.roi_align(DATA + 1, rois, 1, 1, aligned=True)[:, 0].ravel(), [0, 0, 1])


@pytest.mark.parametrize(("padding", "pads"), [("SAME", (2, 1)), ("VALID", (0, 0)), ((1, 3, 1, 3), (1, 3))])
def test_no_offset_is_a_plain_convolution(rng, padding, pads):
    data, kernel = noise(rng, (2, 12, 30, 90), "float32"), noise(rng, (5, 12, 3, 3), "float32")
    expected = torch.nn.functional.conv2d(torch.tensor(data), torch.tensor(kernel), None, (2, 1), pads, (2, 1)).numpy()
    offset = zeros(2, 36, *expected.shape[2:])
    actual = tvm.deformable_conv2d(data, offset, kernel, (2, 1), padding, (2, 1), 2)
    assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("op", "change"),
    [
        ("affine_grid", {"target_shape": (1, 4)}),
        ("affine_grid", {"data": zeros(2, 3, 4)}),
        ("grid_sample", {"grid": zeros(2, 3, 4, 2)}),
        ("grid_sample", {"grid": zeros(3, 2, 3, 4)}),
        ("grid_sample", {"method": "area"}),
        ("grid_sample", {"padding_mode": "wrap"}),
        ("grid_sample", {"method": "bicubic", "layout": "NCDHW", "data": zeros(2, 1, 3, 3, 3)}),
        ("bilinear_sample", {"max_y": 5}),
        ("bilinear_sample", {"max_x": -1}),
        ("bilinear_sample", {"x": zeros(2, 3, 5)}),
        ("resize2d", {"size": None}),
        ("resize2d", {"layout": "NCHW4c"}),
        ("resize2d", {"layout": "NCHW4c", "data": zeros(2, 4, 5, 6, 8)}),
        ("resize2d", {"layout": "HWCN"}),
        ("crop_and_resize", {"layout": "NCHW2n4c", "data": zeros(2, 4, 5, 6, 2, 4)}),
        ("resize2d", {"rounding_method": "up"}),
        ("resize2d", {"coordinate_transformation_mode": "half_pixel_symmetric"}),
        ("resize2d", {"output_shape": (2, 4, 3, 5)}),
        ("resize2d", {"roi": None, "coordinate_transformation_mode": "tf_crop_and_resize"}),
        ("roi_align", {"rois": zeros(2, 4)}),
        ("roi_align", {"rois": zeros(2, 5) + np.nan}),
        ("roi_align", {"mode": "sum"}),
        ("crop_and_resize", {"box_indices": [0, 2]}),
        ("crop_and_resize", {"box_indices": [-1, 0]}),
        ("crop_and_resize", {"box_indices": [0]}),
        ("crop_and_resize", {"box_indices": [0.0, 1.0]}),
        ("crop_and_resize", {"boxes": zeros(2, 4) + np.inf}),
        ("deformable_conv2d", {"groups": 2}),
        ("deformable_conv2d", {"deformable_groups": 3}),
        ("deformable_conv2d", {"offset": zeros(2, 9, 3, 4)}),
        ("deformable_conv2d", {"kernel": zeros(4, 3, 3, 3)}),
        ("deformable_conv2d", {"strides": 0}),
        ("deformable_conv2d", {"padding": "FULL"}),
    ],
)
def test_the_bad_argument_is_named(op, change):
    with pytest.raises((TypeError, ValueError), match=rf"\b{next(iter(change))}\b"):
        getattr(tvm, op)(**CALLS[op] | change)


@pytest.mark.parametrize(
    ("dtype", "channels"), [("uint8", 1), ("uint8", 3), ("uint8", 2), ("int16", 1), ("float32", 1)]
)
@pytest.mark.parametrize(("mode", "shift"), [("asymmetric", 0), ("tf_half_pixel_for_nn", 0.5)])
def test_ties_to_even_may_space_the_pixels_unevenly(rng, dtype, channels, mode, shift):
    for step in (1 / 8, 1 / 4, 1 / 2, 3 / 4, 1, 5 / 4, 3 / 2, 5 / 2, 3, 5):
        data = noise(rng, (1, int(40 * step), int(400 * step), channels), dtype)
        rows, columns = (np.rint((np.arange(count) + shift) * step).astype(int) for count in (40, 400))
        expected = data.take(rows, 1, mode="clip").take(columns, 2, mode="clip")
        assert_array_equal(tvm.resize2d(data, None, (40, 400), "NHWC", "nearest_neighbor", mode, "round"), expected)
