"""`like=` against the libraries themselves, their recorded results, or their documented algorithm."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from torch.nn.functional import interpolate

import rewarp as rw
from tests import reference
from tests.support.draw import lengths, nearby_size, noise, spatial_size

DATA = Path(__file__).parents[1] / "data"
PILLOW = {
    "nearest": Image.Resampling.NEAREST,
    "linear": Image.Resampling.BILINEAR,
    "cubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
    "area": Image.Resampling.BOX,
}
OPENCV = {
    "nearest": cv2.INTER_NEAREST,
    "linear": cv2.INTER_LINEAR,
    "cubic": cv2.INTER_CUBIC,
    "lanczos": cv2.INTER_LANCZOS4,
    "area": cv2.INTER_AREA,
}
TORCH = {"nearest": "nearest", "linear": "bilinear", "cubic": "bicubic", "lanczos": "lanczos", "area": "area"}
TENSORFLOW = {
    "nearest": "nearest",
    "bilinear": "linear",
    "bicubic": "cubic",
    "area": "area",
    "lanczos3": "lanczos",
    "lanczos5": rw.Lanczos(5),
    "mitchellcubic": "mitchell",
}


def size_pairs(rng, count):
    for _ in range(count):
        source = spatial_size(rng)
        yield source, spatial_size(rng) if rng.random() < 0.7 else nearby_size(rng, source)


def assert_floats_agree(actual, expected, x, *other_answers):
    """Within 1e-5 of the largest magnitude, or the peer's own error: its distance from other right answers."""
    magnitude = float(np.abs(x).max())
    own_error = max((np.abs(expected - answer).max() for answer in other_answers), default=0)
    rounding = 4 * np.finfo(np.float32).eps * magnitude
    assert actual.shape == expected.shape
    assert_allclose(actual, expected, rtol=0, atol=max(1e-5 * magnitude, own_error + rounding), err_msg=str(x.shape))


@pytest.mark.parametrize("method", PILLOW)
@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)], ids=["L", "LA", "RGB", "RGBA"])
def test_pillow_bit_for_bit(rng, method, channels):
    for source, size in size_pairs(rng, 30):
        x, box = noise(rng, source + channels), None
        if rng.random() < 0.3:
            box = tuple((rng.uniform([0, 0, 0.55, 0.55], [0.45, 0.45, 1, 1]) * (source[::-1] * 2)).tolist())
        expected = Image.fromarray(x).resize(size[::-1], PILLOW[method], box)
        actual = rw.resize(x, size, method=method, box=box, alpha=expected.mode.endswith("A"), like="pillow")
        assert_array_equal(actual, expected, f"{source} -> {size}, box {box}")


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "CMYK"])
@pytest.mark.parametrize("size", [(360, 640), (224, 224), (720, 1280), (900, 500)])
def test_pillow_images_bit_for_bit(rng, mode, size):
    image = Image.frombytes(mode, (1280, 720), noise(rng, (720, 1280, len(mode))).tobytes())
    assert_array_equal(rw.resize(image, size, like="pillow"), image.resize(size[::-1], PILLOW["linear"]))


@pytest.mark.parametrize("method", PILLOW)
def test_pillow_floats(rng, method):
    for source, size in size_pairs(rng, 10):
        x = noise(rng, source, "float32")
        expected = np.asarray(Image.fromarray(x).resize(size[::-1], PILLOW[method]))
        assert_floats_agree(rw.resize(x, size, method=method, like="pillow"), expected, x)


@pytest.mark.parametrize("like", ["pillow-11", "pillow-12"])
def test_older_pillows_differ_in_pass_order(rng, like):
    tall = [((401, 4), (50, 7)), ((400, 4), (50, 7)), ((401, 4), (450, 7)), ((90, 60), (20, 50))]
    for (h, w), (height, width) in [*tall, *size_pairs(rng, 20)]:
        x = noise(rng, (h, w, 3))
        height_first = like == "pillow-12" and h > 100 * w and height < h
        between = Image.fromarray(x).resize((w, height) if height_first else (width, h), PILLOW["lanczos"])
        expected = between.resize((width, height), PILLOW["lanczos"])
        assert_array_equal(rw.resize(x, (height, width), method="lanczos", like=like), expected)


def opencv_resize(x, size, method, ipp=True, **options):
    before = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(ipp)
    result = cv2.resize(x, size and size[::-1], interpolation=OPENCV[method], **options)
    cv2.ipp.setUseIPP(before)
    return result


@pytest.mark.parametrize("method", OPENCV)
@pytest.mark.parametrize("channels", [(), (2,), (3,)], ids=str)
@pytest.mark.x86_peer
def test_opencv_bytes(rng, method, channels):
    tolerance = 0 if method in ("nearest", "linear") else 1
    for source, size in [((40, 66), (20, 33)), ((45, 60), (15, 15)), ((27, 65), (9, 13)), *size_pairs(rng, 25)]:
        x = noise(rng, source + channels)
        actual = rw.resize(x, size, method=method, like="opencv").astype(int)
        assert_allclose(actual, opencv_resize(x, size, method), rtol=0, atol=tolerance, err_msg=f"{source} -> {size}")


@pytest.mark.parametrize("method", OPENCV)
@pytest.mark.x86_peer
def test_opencv_floats(rng, method):
    ideal = {"linear": "linear", "cubic": reference.Cubic(-0.75), "lanczos": reference.Lanczos(4)}
    for _ in range(15):
        x, size = noise(rng, (*lengths(rng), 3), "float32"), lengths(rng)
        others = [opencv_resize(x, size, method, ipp=False)]
        if method in ideal:
            others.append(reference.resize(x, size, method=ideal[method], antialias=False, border="edge"))
        assert_floats_agree(
            rw.resize(x, size, method=method, like="opencv"), opencv_resize(x, size, method), x, *others
        )


@pytest.mark.parametrize("like", ["opencv", "opencv-4"])
@pytest.mark.parametrize("scale", [0.3, 0.7, 1.5, 2.25])
@pytest.mark.x86_peer
def test_opencv_scale_sets_the_size_and_the_step(rng, like, scale):
    x = noise(rng, (15, 37, 3))
    assert_array_equal(rw.resize(x, scale=scale, like=like), opencv_resize(x, None, "linear", fx=scale, fy=scale))


def torch_resize(x, size, method, antialias, align, **options):
    corners = True if align == "corners" else None
    mode = TORCH[method]
    return interpolate(
        torch.from_numpy(x), size, mode=mode, antialias=bool(antialias), align_corners=corners, **options
    ).numpy()


TORCH_OPTIONS = [
    ("nearest", None, None),
    ("linear", None, None),
    ("linear", None, "corners"),
    ("linear", True, None),
    ("cubic", None, None),
    ("cubic", None, "corners"),
    ("cubic", True, None),
    ("lanczos", True, None),
]


def torch_size_pairs(rng, count):
    # PyTorch's antialiased resize to width 1 is faulty.
    return [(source, (height, max(width, 2))) for source, (height, width) in size_pairs(rng, count)]


@pytest.mark.parametrize(("method", "antialias", "align"), TORCH_OPTIONS)
@pytest.mark.x86_peer
def test_torch_bytes_bit_for_bit(rng, method, antialias, align):
    for source, size in torch_size_pairs(rng, 25):
        x = noise(rng, (1, 3, *source))
        actual = rw.resize(x, size, method=method, antialias=antialias, align=align, like="torch", layout="NCHW")
        assert_array_equal(actual, torch_resize(x, size, method, antialias, align), f"{source} -> {size}")


@pytest.mark.parametrize(("method", "antialias", "align"), [*TORCH_OPTIONS, ("area", None, None)])
def test_torch_floats(rng, method, antialias, align):
    for source, size in torch_size_pairs(rng, 10):
        x = noise(rng, (2, 3, *source), "float32")
        actual = rw.resize(x, size, method=method, antialias=antialias, align=align, like="torch", layout="NCHW")
        others = [] if method == "nearest" else [torch_resize(x.astype(np.float64), size, method, antialias, align)]
        assert_floats_agree(actual, torch_resize(x, size, method, antialias, align), x, *others)


@pytest.mark.parametrize("scale", [0.3, 0.7, 1.5, 2.25])
def test_torch_scale_sets_the_size_and_the_step(rng, scale):
    x = noise(rng, (1, 3, 15, 37), "float32")
    expected = torch_resize(x, None, "linear", None, None, scale_factor=scale)
    assert_floats_agree(rw.resize(x, scale=scale, like="torch", layout="NCHW"), expected, x)


@pytest.mark.parametrize(("method", "mode"), [("linear", "trilinear"), ("nearest", "nearest"), ("area", "area")])
def test_torch_volumes(rng, method, mode):
    x = noise(rng, (1, 2, 9, 14, 11), "float32")
    expected = interpolate(torch.from_numpy(x), (13, 5, 23), mode=mode).numpy()
    assert_floats_agree(rw.resize(torch.from_numpy(x), (13, 5, 23), method=method, like="torch").numpy(), expected, x)


@pytest.mark.parametrize("name", TENSORFLOW)
def test_tensorflow_recorded_results(name):
    cases = json.loads((DATA / "tensorflow.json").read_text())
    cases = [case for case in cases if case["op"] == "tf.image.resize" and case["params"]["method"] == name]
    assert cases
    with np.load(DATA / "tensorflow.npz") as arrays:
        for case in cases:
            x, expected = arrays[case["inputs"]["images"]], arrays[case["output"]]
            options = {"antialias": case["params"]["antialias"], "dtype": expected.dtype, "layout": "NHWC"[-x.ndim :]}
            actual = rw.resize(x, expected.shape[-3:-1], method=TENSORFLOW[name], like="tensorflow", **options)
            assert_floats_agree(actual, expected, x)


@pytest.mark.parametrize("method", ["linear", "cubic", "lanczos"])
@pytest.mark.parametrize("antialias", [None, False])
def test_matlab(rng, method, antialias):
    for source, size in size_pairs(rng, 8):
        options = {"method": method, "antialias": antialias}
        options |= {"size": size} if rng.random() < 0.6 else {"scale": rng.uniform(0.2, 1.8)}
        x = noise(rng, (*source, 3), "float64")
        assert_allclose(rw.resize(x, like="matlab", **options), reference.imresize(x, **options), rtol=0, atol=1e-8)
        x = noise(rng, (*source, 3))
        # A tie in the first pass can round either way, and the second pass can amplify that level.
        error = np.abs(rw.resize(x, like="matlab", **options) - reference.imresize(x, **options))
        assert error.max() <= 2 and np.mean(error > 1) < 0.01


def test_matlab_nearest(rng):
    for scale in (0.25, 0.37, 1.31, 2):
        x = noise(rng, (23, 41))
        expected = reference.imresize(x, scale=scale, method="nearest")
        assert_array_equal(rw.resize(x, scale=scale, method="nearest", like="matlab"), expected)
