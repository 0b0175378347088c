"""Single nodes against onnxruntime, and against the onnx reference where onnxruntime has no kernel."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

from rewarp.graph import Session
from tests.graph.models import assert_same, check, model, node

TRANSFORMS = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


def noise(rng, *shape):
    return rng.random(shape, np.float32)


def check_resizes(rng, count=12, tolerance=2e-5, **attributes):
    """Random shapes, by scales and by sizes."""
    for number in range(count):
        x, size = noise(rng, 2, 2, *rng.integers(4, 24, 2)), rng.integers(1, 40, 2)
        if number % 2:
            inputs, given = "x - - given", np.array([2, 2, *size])
        else:
            inputs, given = "x - given", np.float32([1, 1, *rng.choice([0.3, 0.5, 0.6, 1, 1.01, 1.5, 1.7, 2, 3], 2)])
        feed = {"x": x, "given": given}
        check(model([node("Resize", inputs, "y", **attributes)], feed), feed, "Resize", tolerance)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_nearest_picks_the_same_pixels(rng, transform, rounding):
    check_resizes(rng, 20, 0, coordinate_transformation_mode=transform, nearest_mode=rounding)


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_transforms(rng, transform, mode):
    check_resizes(rng, mode=mode, coordinate_transformation_mode=transform)


@pytest.mark.parametrize("excludes", [0, 1])
@pytest.mark.parametrize(("mode", "antialias"), [("linear", 1), ("cubic", 1), ("cubic", 0)])
def test_antialias_and_exclusion(rng, mode, antialias, excludes):
    check_resizes(rng, mode=mode, antialias=antialias, exclude_outside=excludes, cubic_coeff_a=-0.5)


@pytest.mark.parametrize("policy", ["not_larger", "not_smaller"])
def test_aspect_policies(rng, policy):
    for _ in range(6):
        feed = {"x": noise(rng, 1, 2, *rng.integers(8, 24, 2)), "size": rng.integers(8, 30, 2)}
        resize = node("Resize", "x - - size", "y", mode="linear", axes=[3, 2], keep_aspect_ratio_policy=policy)
        check(model([resize], feed), feed, "Resize")


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("edges", [[0.1, 0.2, 0.8, 0.9], [-0.3, 0.4, 1.2, 1.7], [0.9, 1.3, 0.1, -0.2], [2, 0, 3, 1]])
def test_crop_and_resize(rng, mode, edges):
    feed = {"x": noise(rng, 1, 2, 11, 13), "roi": np.float32([0, 0, *edges[:2], 1, 1, *edges[2:]])}
    attributes = {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0}
    resize = node("Resize", "x roi - size", "y", mode=mode, **attributes)
    for size in ([1, 2, 9, 16], [1, 2, 1, 6]):
        check(model([resize], feed, {"size": size}), feed, "Resize")


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("op_type", "opset", "scale"), [("Upsample", 7, 1.7), ("Upsample", 9, 2), ("Resize", 10, 0.6), ("Resize", 10, 1.7)]
)
def test_early_operator_sets(rng, mode, op_type, opset, scale):
    feed, scales = {"x": noise(rng, 1, 2, 7, 9)}, [1.0, 1.0, 3.0, float(scale)]
    resize = node(op_type, "x", "y", mode=mode, scales=scales) if opset == 7 else node(op_type, "x s", "y", mode=mode)
    check(model([resize], feed, {"s": np.float32(scales)} if opset > 7 else {}, opset=opset), feed, op_type)


def test_negative_axes(rng):
    feed = {"x": noise(rng, 1, 2, 7, 9)}
    check(model([node("Resize", "x - s", "y", axes=[-1, 2])], feed, {"s": np.float32([2, 3])}), feed, "Resize", 0)


def test_empty_inputs_stand_for_absent_ones(rng):
    feed, constants = {"x": noise(rng, 1, 2, 7, 9)}, {"none": np.float32([]), "size": [1, 2, 11, 5]}
    resize = node("Resize", "x none none size", "y", coordinate_transformation_mode="tf_half_pixel_for_nn")
    check(model([resize], feed, constants, opset=11), feed, "Resize", 0)


@pytest.mark.parametrize(
    ("shape", "size"),
    [
        ((9,), (14,)),
        ((2, 3, 9), (2, 3, 14)),
        ((2, 7, 9, 3), (2, 10, 14, 3)),
        ((2, 3, 7, 9), (2, 5, 7, 9)),
        ((2, 3, 4, 7, 9), (2, 3, 6, 10, 5)),
        ((2, 3, 4, 7, 9), (2, 3, 4, 7, 5)),
        ((2, 3, 7, 9), (3, 2, 10, 14)),
        ((2, 2, 2, 2, 3, 4), (2, 2, 2, 2, 5, 7)),
    ],
)
def test_any_axes(rng, shape, size):
    feed = {"x": noise(rng, *shape)}
    proto = model([node("Resize", "x - - size", "y", mode="linear")], feed, {"size": size})
    assert_same(Session(proto, claim="all").run(None, feed), ReferenceEvaluator(proto).run(None, feed))


@pytest.mark.parametrize(
    ("dtype", "mode", "tolerance"),
    [("uint8", "linear", 1), ("int32", "linear", 1), ("float16", "linear", 0.07), ("int8", "nearest", 0)],
)
def test_types(rng, dtype, mode, tolerance):
    feed = {"x": rng.integers(0, 128, (1, 2, 7, 9)).astype(dtype)}
    proto = model([node("Resize", "x - - size", "y", mode=mode)], feed, {"size": [1, 2, 12, 13]})
    check(proto, feed, "Resize", tolerance)


def test_integers_are_truncated():
    feed = {"x": np.uint8([[[[0, 101]]]])}
    proto = model([node("Resize", "x - - size", "y", mode="linear")], feed, {"size": [1, 1, 1, 4]})
    assert check(proto, feed, "Resize", 0).run(None, feed)[0].ravel().tolist() == [0, 25, 75, 101]


def test_an_empty_batch(rng):
    feed = {"x": noise(rng, 0, 2, 4, 4)}
    check(model([node("Resize", "x - s", "y", mode="linear")], feed, {"s": np.float32([1, 1, 2, 2])}), feed, "Resize")


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("aligns", [0, 1])
def test_grid_sample(rng, mode, padding, aligns):
    ties = rng.integers(-40, 40, (2, 4, 9, 2)) / 16
    feed = {"x": noise(rng, 2, 3, 8, 9), "grid": np.float32(np.concatenate([ties, rng.uniform(-3, 3, ties.shape)], 1))}
    sample = node("GridSample", "x grid", "y", mode=mode, padding_mode=padding, align_corners=aligns)
    check(model([sample], feed), feed, "GridSample", 0 if mode == "nearest" else 2e-5)


def test_grid_sample_by_its_earlier_names(rng):
    feed = {"x": noise(rng, 2, 3, 8, 9), "grid": noise(rng, 2, 4, 5, 2)}
    check(model([node("GridSample", "x grid", "y", mode="bicubic")], feed, opset=16), feed, "GridSample")
    check(model([node("GridSample", "x grid", "y", domain="com.microsoft")], feed), feed, "com.microsoft::GridSample")


@pytest.mark.parametrize("size", [[2, 1, 5, 7], [2, 1, 1, 7], [2, 1, 3, 4, 1]])
@pytest.mark.parametrize("aligns", [0, 1])
def test_affine_grid(rng, size, aligns):
    feed = {"theta": noise(rng, 2, len(size) - 2, len(size) - 1), "size": np.array(size)}
    check(model([node("AffineGrid", "theta size", "y", align_corners=aligns)], feed), feed, "AffineGrid")


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(("opset", "samples"), [(10, 0), (16, 0), (16, 2)])
def test_roi_align(rng, mode, opset, samples):
    corners = rng.uniform(-6, 20, (8, 2))
    boxes = np.float32([*np.hstack([corners, corners + rng.uniform(0.3, 17, (8, 2))]), [0, 0, 0, 0], [9, 9, 3, 14]])
    feed = {"x": noise(rng, 2, 3, 12, 14) - 0.4, "boxes": boxes, "images": rng.integers(0, 2, 10)}
    size = {"output_height": 3, "output_width": 4}
    pool = node("RoiAlign", "x boxes images", "y", mode=mode, sampling_ratio=samples, spatial_scale=0.5, **size)
    session = check(model([pool], feed, opset=opset, is_dynamic=True), feed, "RoiAlign")
    assert session.run(None, feed | {"boxes": boxes[:0], "images": feed["images"][:0]})[0].shape == (0, 3, 3, 4)
    with pytest.raises(ValueError, match="names the image 2"):
        session.run(None, feed | {"images": np.full(10, 2)})


@pytest.mark.parametrize("is_dynamic", [False, True])
@pytest.mark.parametrize(
    ("op_type", "opset", "scale"), [("Resize", 20, 0.7), ("Resize", 10, 0.9), ("Upsample", 7, 1.3)]
)
def test_a_scale_that_float32_rounds_down(rng, op_type, opset, scale, is_dynamic):
    """Shape inference makes these results a pixel shorter than onnxruntime does."""
    feed, scales = {"x": noise(rng, 1, 2, 10, 20)}, [1.0, 1.0, scale, scale]
    inputs, attributes = {20: ("x - s", {}), 10: ("x s", {}), 7: ("x", {"scales": scales})}[opset]
    nodes = [node(op_type, inputs, "r", mode="linear", **attributes), node("Tanh", "r", "y")]
    session = check(model(nodes, feed, {"s": np.float32(scales)}, "y", opset, is_dynamic), feed, op_type)
    assert session.run(None, feed)[0].shape == (1, 2, round(10 * scale), round(20 * scale))


def test_scales_that_a_feed_replaces(rng):
    feed = {"x": noise(rng, 1, 2, 4, 5), "s": np.float32([1, 1, 3, 3])}
    proto = model([node("Resize", "x - s", "r"), node("Tanh", "r", "y")], feed, {"s": np.float32([1, 1, 2, 2])})
    assert check(proto, feed, "Resize").run(None, {"x": feed["x"]})[0].shape == (1, 2, 8, 10)


def test_what_is_outside_stays_zero_after_a_large_gain(rng):
    feed = {"x": noise(rng, 1, 2, 4, 5) * 1e-8, "grid": noise(rng, 1, 6, 6, 2) * 4 - 2}
    nodes = [node("Mul", "x k", "a"), node("Sub", "a m", "b"), node("GridSample", "b grid", "y")]
    check(model(nodes, feed, {"k": np.float32(1e8), "m": np.float32(0.485)}), feed, "Mul Sub GridSample")
