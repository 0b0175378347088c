"""The oracle agrees with SciPy, PyTorch, Pillow and onnxruntime wherever they define the same thing."""

import numpy as np
import onnxruntime
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from onnx import TensorProto, helper
from PIL import Image
from scipy import ndimage
from torch.nn import functional

from tests import reference

SCIPY_MODES = {
    "constant": "grid-constant",
    "edge": "nearest",
    "reflect": "mirror",
    "symmetric": "reflect",
    "wrap": "grid-wrap",
}


@pytest.mark.parametrize("border", SCIPY_MODES)
@pytest.mark.parametrize("order", range(6))
def test_sampling_equals_scipy(order, border):
    rng = np.random.default_rng(order)
    x, points = rng.random((30, 33)), rng.uniform(-5, 38, (200, 2))
    method = ("nearest", "linear")[order] if order < 2 else reference.Spline(order)
    expected = ndimage.map_coordinates(x, points.T[::-1], order=order, mode=SCIPY_MODES[border], cval=0.3)
    assert_allclose(reference.sample(x, points, method=method, border=border, fill=0.3), expected, atol=1e-6)


@pytest.mark.parametrize("border", SCIPY_MODES)
@pytest.mark.parametrize("method", ["cubic", "mitchell", "lanczos", "spline"])
def test_borders_equal_numpy_pad(method, border):
    x = np.random.default_rng(0).random((1, 3))
    box = (70, 70, 73, 71)
    expected = reference.resize(np.pad(x, 70, border), (4, 2), method=method, box=box)
    assert_allclose(reference.resize(x, (4, 2), method=method, border=border), expected, atol=1e-13)


def test_spline_resize_and_rotation_equal_scipy():
    x = np.random.default_rng(0).random((30, 33))
    zoomed = ndimage.zoom(x, (2, 3), mode="reflect", grid_mode=True)
    assert_allclose(reference.resize(x, scale=(2, 3), method="spline"), zoomed, atol=1e-12)
    turned = ndimage.rotate(x, 25, reshape=False, order=1, mode="grid-constant")
    assert_allclose(reference.rotate(x, 25), turned, atol=1e-12)


@pytest.mark.parametrize("size", [(7, 50), (40, 9)])
@pytest.mark.parametrize(("method", "name"), [("linear", "BILINEAR"), ("cubic", "BICUBIC"), ("lanczos", "LANCZOS")])
def test_resize_equals_pillow(method, name, size):
    x, box = np.random.default_rng(0).random((23, 31), np.float32), (1.5, 0, 30.25, 20.5)
    expected = Image.fromarray(x).resize(size[::-1], Image.Resampling[name], box)
    assert_allclose(reference.resize(x, size, method=method, box=box), expected, atol=1e-6)


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize(
    ("mode", "method", "size"), [("bicubic", reference.Cubic(-0.75), (4, 19)), ("trilinear", "linear", (9, 3, 11))]
)
def test_plain_resize_equals_torch(mode, method, size, corners):
    x = np.random.default_rng(0).random((2, 3, 5, 6, 7)[: 2 + len(size)])
    expected = functional.interpolate(torch.from_numpy(x), size, mode=mode, align_corners=corners)
    options = {"align": "corners" if corners else "centers", "layout": "NC" + "DHW"[-len(size) :]}
    assert_allclose(reference.resize(x, size, method=method, antialias=False, border="edge", **options), expected)


@pytest.mark.parametrize("corners", [False, True])
@pytest.mark.parametrize(
    ("mode", "method", "size"), [("bicubic", reference.Cubic(-0.75), (4, 19)), ("bilinear", "linear", (9, 3, 11))]
)
def test_grids_equal_torch(mode, method, size, corners):
    rng, rank = np.random.default_rng(0), len(size)
    x, theta = rng.random((2, 3, 5, 6, 7)[: 2 + rank]), rng.normal(size=(2, rank, rank + 1))
    grid = functional.affine_grid(torch.from_numpy(theta), [2, 3, *size], corners)
    assert_allclose(reference.affine_grid(theta, size, align_corners=corners), grid, atol=1e-12)
    expected = functional.grid_sample(torch.from_numpy(x), grid, mode, align_corners=corners)
    assert_allclose(reference.grid_sample(x, grid, method=method, align_corners=corners), expected, atol=1e-12)


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [0, 2])
def test_roi_align_equals_onnxruntime(samples, aligned):
    x = np.random.default_rng(0).random((2, 3, 12, 15), np.float32)
    boxes = np.float32([[0, 1.3, 2, 20, 17.7], [1, -6.1, -5, 37, 30], [1, 4, 4, 4.6, 4.5]])
    node = helper.make_node(
        "RoiAlign", ["x", "boxes", "batch"], ["y"], output_height=3, output_width=4, sampling_ratio=samples,
        spatial_scale=0.5, coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
    )  # fmt: skip
    types = {"x": TensorProto.FLOAT, "boxes": TensorProto.FLOAT, "batch": TensorProto.INT64, "y": TensorProto.FLOAT}
    *inputs, output = (helper.make_tensor_value_info(name, kind, None) for name, kind in types.items())
    graph = helper.make_graph([node], "roi", inputs, [output])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 16)], ir_version=8)
    feed = {"x": x, "boxes": boxes[:, 1:].copy(), "batch": boxes[:, 0].astype(np.int64)}
    (expected,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    actual = reference.roi_align(x, boxes, (3, 4), spatial_scale=0.5, samples=samples, aligned=aligned)
    assert_allclose(actual, expected, atol=1e-5)


def test_area_is_the_mean_of_a_common_refinement():
    x = np.random.default_rng(0).random((7, 3))
    expected = np.kron(x, np.ones((4, 8))).reshape(4, 7, 8, 3).mean((1, 3))
    assert_allclose(reference.resize(x, (4, 8), method="area"), expected)


def test_label_alpha_and_quant_on_one_pair_of_pixels():
    assert_array_equal(reference.resize([[9, 4]], (1, 3), method="label"), [[9, 4, 4]])
    assert_allclose(reference.resize([[[100, 30], [200, 10]]], (1, 1), alpha=True), [[[125, 20]]])
    quants = {"quant": reference.Quant(0.5, 10), "out_quant": reference.Quant(2, 1)}
    assert_allclose(reference.resize([[10, 26]], (1, 1), **quants), [[3]])
