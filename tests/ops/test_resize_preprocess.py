"""`Preprocess` against Pillow plus NumPy."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import rewarp as rw
from tests.support import memory
from tests.support.draw import noise

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
OPTIONS = {"method": "cubic", "like": "pillow", "mean": MEAN, "std": STD}


@pytest.fixture
def images(rng):
    shapes = [(120, 161), (203, 97), (64, 64), (20, 33), (64, 67), (700, 70), (300, 1100)]
    return [noise(rng, (*shape, 3)) for shape in shapes]


def resized(x, size):
    if isinstance(size, int):
        size = [size * length // min(x.shape[:2]) for length in x.shape[:2]]
    return np.asarray(Image.fromarray(x).resize(size[::-1], Image.Resampling.BICUBIC))


def cropped(x, crop):
    height, width = np.broadcast_to(crop or x.shape[:2], 2)
    top, left = round((x.shape[0] - height) / 2), round((x.shape[1] - width) / 2)
    return x[top : top + height, left : left + width]


def normalised(batch):
    return ((np.stack(batch) / 255 - MEAN) / STD).transpose(0, 3, 1, 2)


@pytest.mark.parametrize(("resize", "crop"), [(64, 56), (64, 64), (64, (33, 59)), ((40, 70), None), ((40, 70), 35)])
def test_equals_pillow_plus_numpy(images, resize, crop):
    batch = rw.Preprocess(resize=resize, crop=crop, **OPTIONS)(images)
    assert batch.dtype == np.float32
    assert_allclose(batch, normalised([cropped(resized(x, resize), crop) for x in images]), rtol=0, atol=1e-6)


@pytest.mark.parametrize("like", [None, "opencv", "torch"])
def test_the_resized_value_is_rounded_to_a_byte(images, like):
    batch = rw.Preprocess(resize=(40, 70), method="linear", like=like, mean=MEAN, std=STD)(images)
    assert_allclose(batch, normalised([rw.resize(x, (40, 70), like=like) for x in images]), rtol=0, atol=1e-6)


@pytest.mark.parametrize(("dtype", "rounding"), [("float16", 2**-11), ("bfloat16", 2**-8)])
def test_half_types_add_one_rounding(images, dtype, rounding):
    batch = rw.Preprocess(resize=(40, 70), dtype=dtype, **OPTIONS)(images)
    assert batch.dtype == dtype
    assert_allclose(batch.astype(float), normalised([resized(x, (40, 70)) for x in images]), rtol=rounding, atol=1e-6)


@pytest.mark.parametrize("like", [None, "torch"])
def test_a_crop_has_the_bits_of_the_whole(rng, like):
    """The largest weight, which sets the precision of all, is at an edge."""
    x, options = noise(rng, (13, 91, 3)), {"method": "cubic", "antialias": True, "like": like}
    cropped = rw.Preprocess((3, 182), (3, 28), std=1 / 255, out_layout="NHWC", **options)([x])[0]
    assert_array_equal(cropped.round(), rw.resize(x, (3, 182), **options)[:, 77:105])


def test_swap_rb_and_out_layout(images):
    batch = rw.Preprocess(resize=(40, 70), swap_rb=True, out_layout="NHWC", **OPTIONS)(images)
    expected = normalised([resized(x, (40, 70))[..., ::-1] for x in images])
    assert_allclose(batch, expected.transpose(0, 2, 3, 1), rtol=0, atol=1e-6)


@pytest.mark.parametrize("swap_rb", [False, True])
def test_letterbox_fits_and_pads(rng, swap_rb):
    wide, tall, fill = noise(rng, (50, 200, 3)), noise(rng, (30, 10, 3)), (114, 0, 255)
    expected, step = np.full((2, 60, 80, 3), fill), -1 if swap_rb else 1
    expected[0, 20:40] = resized(wide, (20, 80))[..., ::step]
    expected[1, :, 30:50] = resized(tall, (60, 20))[..., ::step]
    batch = rw.Preprocess(letterbox=(60, 80), fill=fill, swap_rb=swap_rb, **OPTIONS)([wide, tall])
    assert_allclose(batch, normalised(expected), rtol=0, atol=1e-6)


def test_matrix_maps_source_pixels_to_output_pixels():
    cropping, padding = rw.Preprocess(resize=50, crop=40, **OPTIONS), rw.Preprocess(letterbox=(60, 80), **OPTIONS)
    assert_allclose(cropping.matrix((100, 200)), [[0.5, 0, -30.25], [0, 0.5, -5.25], [0, 0, 1]])
    assert_allclose(padding.matrix((30, 10)), [[2, 0, 30.5], [0, 2, 0.5], [0, 0, 1]])


def test_takes_one_array_any_strides_and_pillow_images(rng):
    prep, stack = rw.Preprocess(resize=64, crop=56, **OPTIONS), noise(rng, (len(memory.READABLE), 90, 131, 3))
    expected = prep(list(stack))
    assert_array_equal(prep(stack), expected)
    assert_array_equal(prep(stack[0]), expected[:1])
    assert_array_equal(prep([store(x) for store, x in zip(memory.READABLE.values(), stack, strict=True)]), expected)
    assert_array_equal(prep([Image.fromarray(x) for x in stack]), expected)
    assert prep([]).shape == (0, 3, 56, 56)


def test_the_same_bits_at_each_thread_count(images):
    prep, batches = rw.Preprocess(resize=256, crop=224, **OPTIONS), []
    for count in (1, 2, 5):
        rw.set_threads(count)
        batches.append(prep(images))
    assert all(np.array_equal(batch, batches[0]) for batch in batches)


@pytest.mark.parametrize("end", ["first", "last"])
def test_no_access_outside_the_images(target, images, end):
    batch = rw.Preprocess(resize=(9, 21), **OPTIONS)([memory.guarded(x, end) for x in images])
    assert_allclose(batch, normalised([resized(x, (9, 21)) for x in images]), rtol=0, atol=1e-6)


def test_pickles_after_use(images):
    prep = rw.Preprocess(resize=64, crop=56, **OPTIONS)
    expected = prep(images)
    assert_array_equal(pickle.loads(pickle.dumps(prep))(images), expected)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_works_in_data_loader_workers(images, start):
    prep = rw.Preprocess(resize=256, crop=224, **OPTIONS)
    expected = prep(images)
    loader = torch.utils.data.DataLoader(
        images, batch_size=3, collate_fn=prep, num_workers=1, multiprocessing_context=start, timeout=120
    )
    assert_array_equal(np.concatenate(list(loader)), expected)


@pytest.mark.parametrize(
    ("argument", "options"),
    [
        ("letterbox", {"resize": 8, "letterbox": (8, 8)}),
        ("resize", {"resize": -8, "crop": 8}),
        ("std", {"resize": (8, 8), "std": (1, 0, 1)}),
        ("mean", {"resize": (8, 8), "mean": (0.5, 0.5)}),
        ("dtype", {"resize": (8, 8), "dtype": "complex64"}),
        ("out_layout", {"resize": (8, 8), "out_layout": "NCX"}),
        ("crop", {"resize": 8}),
    ],
    ids=str,
)
def test_bad_options(images, argument, options):
    with pytest.raises((ValueError, TypeError), match=argument):
        rw.Preprocess(**options)(images)


@pytest.mark.parametrize(
    "bad", [np.zeros((9, 9, 3), np.float32), np.zeros((9, 9, 4), np.uint8), np.zeros((0, 9, 3), np.uint8)]
)
def test_bad_images(images, bad):
    with pytest.raises((ValueError, TypeError), match="image"):
        rw.Preprocess(resize=64, crop=56, **OPTIONS)([*images, bad])


def test_images_may_come_from_a_generator(rng):
    images, prepare = [rng.integers(0, 256, (9, 9 + more, 3), np.uint8) for more in range(2)], rw.Preprocess(8, 8)
    np.testing.assert_array_equal(prepare(image for image in images), prepare(images))


def test_the_constructor_s_device_is_not_ignored():
    with pytest.raises(ValueError, match="device"):
        rw.Preprocess(8, 8, device="tpu")(np.zeros((9, 9, 3), np.uint8))


def test_pickling_keeps_what_a_subclass_adds():
    prepare = rw.Preprocess(8, 8)
    prepare.classes = ["cat"]
    assert pickle.loads(pickle.dumps(prepare)).classes == ["cat"]
