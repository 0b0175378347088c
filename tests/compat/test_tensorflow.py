import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rewarp.compat import tensorflow
from tests import reference
from tests.compat.conformance import assert_conform, load, select
from tests.support.draw import noise

OPS = [
    "tf.image.resize",
    "tf.image.crop_and_resize",
    *(f"tf.compat.v1.image.resize_{name}" for name in ("bilinear", "bicubic", "nearest_neighbor", "area")),
]
IMAGES = np.zeros((1, 5, 70, 3), np.uint8)


def test_every_case_is_of_a_tested_operator():
    assert sum(len(select("tensorflow", op)) for op in OPS) == len(load("tensorflow")) == 382


@pytest.mark.parametrize("op", OPS)
def test_conforms(op):
    assert_conform(getattr(tensorflow, op.rpartition(".")[2]), select("tensorflow", op))


def test_each_method_has_its_constant():
    constants = {value for name, value in vars(tensorflow.ResizeMethod).items() if name.isupper()}
    assert constants == {case.params["method"] for case in select("tensorflow", "tf.image.resize")}


def test_many_large_crops_come_from_their_own_images(rng):
    images, numbers = noise(rng, (3, 65, 129, 3)), rng.integers(3, size=20)
    boxes = rng.integers(0, 17, (20, 4)) / 16  # so that float32 holds every position
    actual = tensorflow.crop_and_resize(images, boxes, numbers, (33, 129))
    for crop, (top, left, bottom, right), number in zip(actual, boxes, numbers, strict=True):
        maps = np.meshgrid(np.linspace(left, right, 129) * 128, np.linspace(top, bottom, 33) * 64)
        assert_allclose(crop, reference.remap(images[number], tuple(maps), border="edge"), rtol=0, atol=2e-3)


def test_no_boxes_give_no_crops():
    actual = tensorflow.crop_and_resize(IMAGES, np.zeros((0, 4)), np.zeros(0, np.int32), (3, 4))
    assert_array_equal(actual, np.zeros((0, 3, 4, 3), np.float32), strict=True)


def test_the_extrapolation_value_may_be_nan():
    actual = tensorflow.crop_and_resize(IMAGES, [[0, 0, 0, 2]], [0], (1, 2), extrapolation_value=np.nan)
    assert_array_equal(actual[..., 0].ravel(), [0, np.nan])


@pytest.mark.parametrize(
    ("op", "change"),
    [
        ("resize", {"size": (0, 4)}),
        ("resize", {"size": (3.5, 4)}),
        ("resize", {"size": (3, 4, 5)}),
        ("resize", {"size": (3, 4), "preserve_aspect_ratio": True}),
        ("resize", {"method": "linear"}),
        ("resize", {"images": IMAGES[0, 0]}),
        ("resize", {"images": IMAGES.astype(np.int64)}),
        ("resize_area", {"images": IMAGES[0]}),
        ("resize_bilinear", {"half_pixel_centers": True, "align_corners": True}),
    ],
)
def test_the_bad_argument_is_named(op, change):
    with pytest.raises((TypeError, ValueError), match=next(iter(change))):
        getattr(tensorflow, op)(**{"images": IMAGES, "size": (3, 4)} | change)
