import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rewarp as rw
from rewarp.compat import acl
from tests.compat.conformance import assert_conform, load, select
from tests.support.draw import noise

POLICIES = ["NEAREST_NEIGHBOR", "BILINEAR", "AREA"]
BORDERS = ["UNDEFINED", "CONSTANT", "REPLICATE"]
IMAGE, MAP = rw.Spec((1, 2, 5, 7), "uint8"), rw.Spec((1, 2, 5, 7), "float32")


def without_type(function):
    return lambda data_type, **options: function(**options)


def test_every_case_is_of_a_tested_operator():
    assert sum(len(select("acl", op)) for op in ("scale", "remap", "remap_opencl")) == len(load("acl")) == 2063


@pytest.mark.parametrize("data_type", ["U8", "S8", "S16", "F16", "F32", "QASYMM8", "QASYMM8_SIGNED"])
@pytest.mark.parametrize("policy", POLICIES)
def test_scale_conforms(data_type, policy):
    assert_conform(without_type(acl.scale), select("acl", "scale", data_type=data_type, policy=policy))


@pytest.mark.parametrize("op", ["remap", "remap_opencl"])
@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_remap_conforms(op, layout):
    assert_conform(without_type(getattr(acl, op)), select("acl", op, layout=layout))


def area_weights(length, count, aligned, margin):
    """Over the source with a pixel of border on each side."""
    edges = np.arange(count + 1, dtype=np.float32) * np.float32((length - aligned) / (count - aligned)) - 0.5
    low, high = (np.clip(ends, -margin, length - 1 + margin) for ends in (np.floor(edges[:-1]), np.ceil(edges[1:])))
    pixels = np.arange(-1, length + 1)
    return ((pixels >= low[:, None]) & (pixels <= high[:, None])) / (high - low + 1)[:, None]


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("aligned", [False, True])
def test_area_of_large_images(rng, border, aligned):
    for scale_x, scale_y in [(0.5, 0.5), (1 / 3, 1.7), (0.013, 0.11), (1, 0.9), (2.3, 0.02)]:
        image = noise(rng, (rng.integers(150, 300), rng.integers(900, 3000)), "float32")
        actual = acl.scale(image, scale_x, scale_y, "AREA", border, 40, align_corners=aligned)
        padded = np.pad(image, 1, "edge") if border == "REPLICATE" else np.pad(image, 1, constant_values=40)
        down, across = (
            area_weights(*lengths, aligned, border != "UNDEFINED")
            for lengths in zip(image.shape, actual.shape, strict=True)
        )
        assert_allclose(actual, down @ padded @ across.T, rtol=0, atol=1e-3)


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_last_outputs_out_of_range_are_not_filtered(rng, layout):
    image, order = noise(rng, (2, 3, 301, 1203), "float32"), ["NCHW".index(letter) for letter in layout]
    given = image.transpose(order).copy()
    actual = acl.scale(given, 0.1, 0.1, "BILINEAR", "REPLICATE", align_corners=True, layout=layout)
    actual = actual.transpose(np.argsort(order))
    rows, columns = (
        np.minimum((np.arange(count, dtype="f4") + 0.5) * np.float32(last / (count - 1)) - 0.5, last).astype(int)
        for last, count in ((300, 30), (1202, 120))
    )
    assert_array_equal(actual[..., -1, :], image[..., -1, columns])
    assert_array_equal(actual[..., -1], image[..., rows, -1])


def test_pixels_never_written_are_the_zero_point():
    image = np.full((20, 20), 200, np.uint8)
    options = {"align_corners": True, "quant_scale": 0.5, "quant_offset": 10}
    actual = acl.scale(image, 0.15, 0.15, "NEAREST_NEIGHBOR", "CONSTANT", 77, **options)
    assert_array_equal(actual, [[200, 200, 10], [200, 200, 10], [10, 10, 10]])


@pytest.mark.parametrize(("dtype", "level"), [("uint8", 255), ("uint8", 127), ("int8", -127), ("int16", 32767)])
@pytest.mark.parametrize("policy", ["BILINEAR", "AREA"])
def test_truncation_keeps_a_flat_image(dtype, level, policy):
    assert (acl.scale(np.full((50, 70), level, dtype), 0.37, 2.3, policy, "REPLICATE") == level).all()


def test_enumerations_are_their_names(rng):
    image = noise(rng, (5, 7, 3))
    names = acl.InterpolationPolicy.BILINEAR, acl.BorderMode.CONSTANT, 9, acl.SamplingPolicy.TOP_LEFT
    assert_array_equal(
        acl.scale(image, 1.3, 2.1, *names, layout=acl.DataLayout.NHWC),
        acl.scale(image[None], 1.3, 2.1, "BILINEAR", "CONSTANT", 9, "TOP_LEFT", layout="NHWC")[0],
    )


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize("shared", ["N", "C", "NC"])
def test_shared_maps_equal_repeated_ones(rng, layout, shared):
    lengths = {"N": 2, "C": 3, "H": 40, "W": 150}
    image = noise(rng, [lengths[letter] for letter in layout])
    shape = [1 if letter in shared else lengths[letter] for letter in layout]
    maps = [rng.uniform(-2, length + 1, shape).astype(np.float32) for length in (150, 40)]
    repeated = [np.broadcast_to(one, image.shape).copy() for one in maps]
    expected = acl.remap(image, *repeated, "BILINEAR", "CONSTANT", 7, layout=layout)
    for given in [maps, [one.squeeze() for one in maps]] if shared == "NC" else [maps]:
        assert_array_equal(acl.remap(image, *given, "BILINEAR", "CONSTANT", 7, layout=layout), expected)


def test_plan_runs_into_out(rng):
    image, x, y = noise(rng, IMAGE.shape), *rng.uniform(0, 4, (2, *MAP.shape)).astype(np.float32)
    out = np.empty(IMAGE.shape[::-1], np.uint8).T
    assert rw.plan(acl.remap_opencl, IMAGE, MAP, MAP, "BILINEAR")(image, x, y, out=out) is out
    assert_array_equal(out, acl.remap_opencl(image, x, y, "BILINEAR"))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("src", {"src": rw.Spec(IMAGE.shape, "float16")}),
        ("src", {"src": MAP, "layout": "NHWC"}),
        ("src", {"src": rw.Spec(IMAGE.shape, "int8")}),
        ("out", {"out": rw.Spec(IMAGE.shape, "float16"), "layout": "NHWC"}),
        ("map_x", {"map_x": rw.Spec(IMAGE.shape, "float64")}),
        ("map_y", {"map_y": rw.Spec((1, 2, 5, 6), "float32")}),
        ("map_y", {"map_y": rw.Spec((1, 3, 5, 7), "float32")}),
        ("policy", {"policy": "AREA"}),
        ("border_mode", {"border_mode": "REPLICATE"}),
        ("layout", {"layout": "NCDHW"}),
    ],
)
def test_opencl_validation_needs_no_data(name, change):
    with pytest.raises((TypeError, ValueError), match=name):
        rw.plan(acl.remap_opencl, **{"src": IMAGE, "map_x": MAP, "map_y": MAP, "policy": "BILINEAR"} | change)


def test_only_the_kernels_change_the_size():
    maps = [rw.Spec((1, 2, 3, 4), "float32")] * 2
    assert rw.plan(acl.remap_opencl, IMAGE, *maps, "BILINEAR").shape == (1, 2, 3, 4)
    with pytest.raises(ValueError, match="map_x"):
        rw.plan(acl.remap, IMAGE, *maps, "BILINEAR")


@pytest.mark.parametrize(
    "change",
    [
        {"scale_x": 0.1},
        {"scale_y": -1},
        {"scale_y": 1e30},
        {"scale_x": float("nan")},
        {"policy": "BICUBIC"},
        {"border_mode": "WRAP"},
        {"sampling_policy": "center"},
        {"constant_border_value": 256},
        {"constant_border_value": 0.5},
        {"quant_scale": 0},
        {"quant_offset": 3},
        {"src": rw.Spec((5, 7), "int32")},
    ],
    ids=str,
)
def test_scale_names_the_bad_argument(change):
    with pytest.raises((TypeError, ValueError), match=next(iter(change))):
        rw.plan(acl.scale, **{"src": IMAGE, "scale_x": 2, "scale_y": 2, "policy": "BILINEAR"} | change)
