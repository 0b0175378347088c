"""The kinds of array that go in and come out, and their memory."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal
from PIL import Image

import rewarp as rw
from rewarp.arrays import pillow
from tests import reference
from tests.support import memory
from tests.support.accuracy import assert_accurate
from tests.support.draw import TYPES, noise
from tests.support.operations import POSITIONS, SIZE, SOURCE, TO_SOURCE, each_engine, each_operation


@each_engine
@pytest.mark.parametrize("storage", memory.READABLE)
@pytest.mark.parametrize(("dtype", "channels"), [("uint8", (3,)), ("uint16", ()), ("float32", (3,))])
def test_any_storage(rng, operation, storage, dtype, channels):
    x = noise(rng, SOURCE + channels, dtype)
    stored = memory.READABLE[storage](x)
    result = operation(rw, stored)
    assert result.dtype.name == dtype
    assert_accurate(result, operation(reference, x), x)
    assert_array_equal(stored, x)


@each_engine
@pytest.mark.parametrize("shape", [(1, 37, 3), (13, 1, 3), (13, 37, 1), (1, 1, 1)])
def test_zero_strides(rng, operation, shape):
    x = np.broadcast_to(noise(rng, shape), (*SOURCE, 3))
    assert_array_equal(operation(rw, x), operation(rw, x.copy()))


@pytest.mark.parametrize("method", ["nearest", "linear"])
def test_results_never_alias_inputs(rng, method):
    x = noise(rng, SOURCE)
    for result in (rw.resize(x, SOURCE, method=method), rw.warp(x, np.eye(3), method=method), rw.rotate(x, 0)):
        assert_array_equal(result, x)
        assert result.flags.writeable and not np.shares_memory(result, x)


@each_engine
def test_results_never_alias_each_other(rng, operation):
    x = noise(rng, SOURCE)
    assert not np.shares_memory(operation(rw, x), operation(rw, x))


@each_engine
@pytest.mark.parametrize("dtype", TYPES)
def test_tensors(rng, operation, dtype):
    x = noise(rng, (2, 3, *SOURCE), dtype)
    result = operation(rw, torch.from_numpy(x.view(np.uint8)).view(getattr(torch, dtype)))
    assert result.dtype == getattr(torch, dtype)
    values = result.contiguous().view(torch.uint8).numpy().view(dtype)
    assert_accurate(values, operation(reference, x, layout="NCHW"), x)


@each_operation
def test_channels_last_and_sliced_tensors(rng, operation):
    x = torch.from_numpy(noise(rng, (3, 4, *SOURCE)))
    expected = operation(rw, x)
    assert torch.equal(operation(rw, x.contiguous(memory_format=torch.channels_last)), expected)
    assert torch.equal(operation(rw, x[1:, 1::2]), expected[1:, 1::2])


@each_engine
def test_a_tensor_result_takes_a_torch_dtype(rng, operation):
    x = torch.from_numpy(noise(rng, SOURCE))
    result = operation(rw, x, dtype=torch.float32)
    assert result.dtype == torch.float32 and torch.equal(result, operation(rw, x, dtype="float32"))


def test_positions_and_matrices_may_be_tensors_or_lists(rng):
    x = torch.from_numpy(noise(rng, SOURCE))
    assert torch.equal(rw.remap(x, torch.from_numpy(POSITIONS)), rw.remap(x, POSITIONS))
    for matrix in (torch.from_numpy(TO_SOURCE), TO_SOURCE.tolist()):
        assert torch.equal(rw.warp(x, matrix), rw.warp(x, TO_SOURCE))


@each_operation
def test_needing_a_gradient_changes_no_result(rng, operation):
    x = torch.from_numpy(noise(rng, SOURCE, "float32")).requires_grad_()
    result = operation(rw, x)
    assert result.requires_grad and torch.equal(result, operation(rw, x.detach()))
    with torch.no_grad():
        assert not operation(rw, x).requires_grad


def test_a_gradient_cannot_reach_an_ndarray():
    with pytest.raises(TypeError, match="gradient"):
        rw.grid_sample(np.ones((1, 1, 4, 4)), torch.zeros(1, 2, 2, 2, requires_grad=True))


class OnlyDLPack:
    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@each_engine
@pytest.mark.parametrize("wrap", [OnlyDLPack, memoryview])
def test_other_objects_give_numpy(rng, operation, wrap):
    x = noise(rng, (*SOURCE, 3))[::2]
    result = operation(rw, wrap(x))
    assert type(result) is np.ndarray
    assert_array_equal(result, operation(rw, x))


@each_engine
@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "CMYK", "YCbCr", "I;16", "I;16B", "I", "F"])
def test_pillow_images_keep_their_mode_and_weight_by_their_alpha(rng, operation, mode):
    template = np.asarray(Image.new(mode, SOURCE[::-1]))
    x = noise(rng, template.shape, template.dtype.name)
    result = operation(rw, Image.frombytes(mode, SOURCE[::-1], x.astype(template.dtype).tobytes()))
    assert (result.mode, result.size) == (mode, SIZE[::-1])
    assert_accurate(np.asarray(result), operation(rw, x, alpha=mode.endswith("A")).astype(np.float64), x)


@each_engine
def test_alpha_can_be_turned_off_for_a_pillow_image(rng, operation):
    x = noise(rng, (*SOURCE, 4))
    assert_array_equal(operation(rw, Image.fromarray(x), alpha=False), operation(rw, x))


@each_engine
def test_palettes_are_expanded_unless_values_are_copied(rng, operation):
    indices = noise(rng, SOURCE)
    image = Image.fromarray(indices)
    image.putpalette(noise(rng, 768).tobytes())
    assert_array_equal(operation(rw, image), operation(rw, np.asarray(image.convert("RGB"))))
    for method in ("nearest", "label"):
        result = operation(rw, image, method=method)
        assert (result.mode, result.getpalette()) == ("P", image.getpalette())
        assert_array_equal(result, operation(rw, indices, method=method))


def picture(rng, mode, size=SOURCE):
    return Image.frombytes(mode, size[::-1], noise(rng, size[0] * size[1] * 4).tobytes())


@each_operation
@pytest.mark.parametrize("mode", ["LA", "RGB"])
def test_every_operation_takes_an_image(rng, operation, mode):
    image = picture(rng, mode)
    x, layout = np.asarray(image), "HWC"
    assert_array_equal(operation(rw, image), operation(rw, x, layout=layout, alpha=mode == "LA"))


def test_images_give_arrays_for_points_and_regions_and_masks_for_reductions(rng):
    image = picture(rng, "RGB")
    x, boxes = np.asarray(image), [[0, 1, 2, 9, 8], [0, 3, 3, 20, 9]]
    assert_array_equal(rw.sample(image, POSITIONS[0]), rw.sample(x, POSITIONS[0]))
    assert_array_equal(rw.roi_align(image, boxes, 3), rw.roi_align(x[None], boxes, 3, layout="NHWC"))
    classes, mask = rw.resize_argmax(image, SIZE), rw.resize_threshold(image.getchannel(0), SIZE, 99)
    assert (classes.mode, mask.mode) == ("L", "1")
    assert_array_equal(classes, rw.resize_argmax(x, SIZE))
    assert_array_equal(mask, rw.resize_threshold(x[..., 0], SIZE, 99))
    assert rw.resize_threshold(image.getchannel(0), SIZE, 99, out=Image.new("1", SIZE[::-1])) == mask


@pytest.mark.parametrize(("mode", "fill"), [("RGB", (1, 2, 3)), ("LA", (9, 255)), ("1", 1)])
def test_an_image_takes_a_fill_for_each_band(rng, mode, fill):
    result = rw.warp(picture(rng, mode), [[1, 0, 5], [0, 1, 0]], method="nearest", fill=fill)
    assert (result.mode, result.getpixel((0, 0))) == (mode, 255 if mode == "1" else fill)


@pytest.mark.parametrize(("mode", "suffix"), [("RGB", "png"), ("L", "bmp"), ("P", "gif"), ("I;16", "tiff")])
def test_files_are_loaded_and_results_keep_their_info_and_can_be_drawn_on(rng, tmp_path, mode, suffix):
    picture(rng, mode).save(tmp_path / f"x.{suffix}", icc_profile=b"profile", dpi=(72, 72))
    with Image.open(tmp_path / f"x.{suffix}") as image:  # a grey BMP is mapped, with its last row first
        result = rw.resize(image, SIZE, method="nearest")
        assert_array_equal(result, rw.resize(np.asarray(image), SIZE, method="nearest"))
        assert result.info == image.info and result.info is not image.info
    result.putpixel((0, 0), 0)
    assert not np.asarray(result)[0, 0].any()


def test_a_palette_keeps_its_transparency(rng):
    image = picture(rng, "P")
    image.putpalette(noise(rng, 768).tobytes())
    image.info["transparency"] = bytes(range(256))
    assert_array_equal(rw.resize(image, SIZE), rw.resize(image.convert("RGBA"), SIZE))
    copied = rw.resize(image, SIZE, method="nearest")
    assert_array_equal(copied.convert("RGBA"), rw.resize(image.convert("RGBA"), SIZE, method="nearest"))


@pytest.mark.parametrize(("setting", "value"), [("block_size", 4096), ("alignment", 64)])
def test_images_in_several_blocks_or_with_padded_rows(rng, setting, value):
    x, before = noise(rng, (90, 37, 3)), getattr(Image.core, f"get_{setting}")()
    getattr(Image.core, f"set_{setting}")(value)
    try:
        image, out = Image.fromarray(x), Image.new("RGB", (50, 70))
        assert_array_equal(rw.resize(image, (70, 50)), rw.resize(x, (70, 50)))
        assert rw.resize(image, (70, 50), out=out) is out
    finally:
        getattr(Image.core, f"set_{setting}")(before)
    assert_array_equal(out, rw.resize(x, (70, 50)))


def test_an_image_with_another_type_or_no_pixels(rng):
    image = picture(rng, "L")
    assert rw.resize(image, SIZE, dtype="float32").mode == "F"
    assert rw.resize(image, (0, 4)).size == (4, 0)
    with pytest.raises(TypeError, match="no Pillow mode"):
        rw.resize(picture(rng, "RGB"), SIZE, dtype="float32")
    with pytest.raises(ValueError, match="layout"):
        rw.resize(image, SIZE, layout="CHW")


@pytest.mark.parametrize("like", ["opencv", "torch", "tensorflow", "matlab"])
@pytest.mark.parametrize("mode", ["L", "LA", "RGB", "RGBA", "I;16"])
def test_an_image_keeps_its_mode_and_follows_the_library_on_alpha(rng, like, mode):
    image = picture(rng, mode, (60, 80))
    x, result = np.asarray(image), rw.resize(image, (30, 40), like=like)
    assert result.mode == mode
    assert_array_equal(result, rw.resize(x, (30, 40), like=like, dtype=x.dtype))


def test_an_image_is_never_allocated_for_another_type(rng):
    with pytest.raises(TypeError, match="mode L cannot hold float32"):
        rw.resize(pillow.in_place(picture(rng, "L")), SIZE, dtype="float32")


def test_an_image_as_out_gets_the_palette_and_needs_the_mode(rng):
    image, out = picture(rng, "RGB").quantize(9), Image.new("P", SIZE[::-1])
    rw.resize(image, SIZE, method="nearest", out=out)
    assert_array_equal(out.convert("RGB"), rw.resize(image.convert("RGB"), SIZE, method="nearest"))
    with pytest.raises(ValueError, match="out has mode HSV"):
        rw.resize(image, SIZE, out=Image.new("HSV", SIZE[::-1]))


def test_a_bilevel_image_takes_the_same_fill_when_it_is_expanded(rng):
    assert rw.warp(picture(rng, "1"), [[1, 0, 5], [0, 1, 0]], fill=1).getpixel((0, 0)) == 255
