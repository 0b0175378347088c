"""Pillow images come out right whether or not their memory can be reached, and it is reached only when verified."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import rewarp as rw
from rewarp.arrays import pillow, pillow_memory
from rewarp.compat import pillow as dropin

FLIP = Image.Transpose.FLIP_LEFT_RIGHT


def noise(mode, size):
    length = len(Image.new(mode, size).tobytes())
    image = Image.frombytes(mode, size, np.random.default_rng(0).integers(0, 127, length, np.uint8).tobytes())
    if mode in ("P", "PA"):
        image.putpalette(bytes(range(256)) * 4, "RGBA")
    image.info["dpi"] = (72, 72)
    return image


def assert_mirrors(image):
    result, expected = rw.warp(image, [[-1, 0, image.width - 1], [0, 1, 0]], method="nearest"), image.transpose(FLIP)
    assert (result.mode, result.size, result.info) == (image.mode, image.size, image.info)
    assert result.tobytes() == expected.tobytes()
    assert result.getpalette("RGBA") == expected.getpalette("RGBA")
    assert not result.readonly


@pytest.fixture
def unverified():
    caches = pillow._is_reachable, pillow_memory._table_offset
    for cache in caches:
        cache.cache_clear()
    yield
    for cache in caches:
        cache.cache_clear()


@pytest.mark.parametrize("mode", pillow.MODES)
def test_memory_is_read_in_place(mode):
    image = noise(mode, (13, 7))
    assert_mirrors(image)
    assert pillow.pixels(image).address == pillow.pixels(image).address, "this Pillow is served by slow copies"
    assert pillow._is_reachable(mode)


@pytest.mark.parametrize("change", ["capsule", "name", "wild pointers", "no structure"])
def test_a_changed_pillow_is_served_by_copies(change, monkeypatch, unverified):
    wild = (ctypes.c_int64 * 32)(*[8, -1, 1 << 46, 0] * 8)
    real = pillow_memory._structure
    structures = {
        "capsule": lambda core: pillow_memory._pointer(core.ptr, b"another name"),
        "name": lambda core: real(SimpleNamespace()),
        "wild pointers": lambda core: ctypes.addressof(wild),
        "no structure": lambda core: 8,
    }
    monkeypatch.setattr(pillow_memory, "_structure", structures[change])
    for mode in pillow.MODES:
        assert not pillow._is_reachable(mode)
        assert_mirrors(noise(mode, (13, 7)))


def test_another_pixel_layout_is_noticed():
    image = noise("RGB", (5, 3))
    stored = np.array(pillow.pixels(image))
    assert pillow_memory.holds(image, stored, ...)
    assert not pillow_memory.holds(image, np.asarray(image), ...)
    assert not pillow_memory.holds(image, stored[..., ::-1], ...)


@pytest.mark.parametrize(("mode", "size"), [("RGB", (2100, 2050)), ("L", (4200, 4100)), ("I;16B", (3000, 2900))])
def test_images_of_several_blocks(mode, size):
    assert_mirrors(noise(mode, size))


@pytest.mark.parametrize(("block", "alignment"), [(4096, 1), (4096, 64), (1 << 24, 128)])
@pytest.mark.parametrize("size", [(13, 300), (700, 9), (1100, 5), (1100, 2)])
def test_other_allocator_settings(block, alignment, size):
    before = Image.core.get_block_size(), Image.core.get_alignment()
    Image.core.set_block_size(block)
    Image.core.set_alignment(alignment)
    try:
        assert_mirrors(noise("RGB", size))
    finally:
        Image.core.set_block_size(before[0])
        Image.core.set_alignment(before[1])


@pytest.mark.parametrize(("stride", "direction"), [(0, -1), (64, 1), (64, -1)])
def test_images_in_a_buffer(stride, direction):
    assert_mirrors(Image.frombuffer("RGBA", (13, 4), bytes(range(256)), "raw", "RGBA", stride, direction))


@pytest.mark.parametrize("mode", ["L", "RGBA", "I;16B"])
@pytest.mark.parametrize(
    "call",
    [
        lambda x: rw.resize(x, (77, 50), method="lanczos"),
        lambda x: rw.resize(x, (900, 120), border="wrap"),
        lambda x: rw.resize(x, (600, 31), method="nearest", box=(3, 0, 90, 600)),
        lambda x: rw.resize(x, (3, 3)),
        lambda x: rw.rotate(x, 20, expand=True),
        lambda x: rw.remap(x, np.float32([[[3.5, 599], [80, 2]]])),
        lambda x: dropin.resize(x, (20, 51), reducing_gap=2),
        lambda x: dropin.rotate(x, 90, expand=True),
        lambda x: dropin.rotate(x, 9, dropin.BILINEAR),
        lambda x: dropin.transform(x, (90, 700), dropin.QUAD, (0, 0, 9, 600, 80, 500, 99, 9)),
    ],
)
def test_bands_give_the_bits_of_one_block(mode, call):
    expected, before = call(noise(mode, (100, 600))), Image.core.get_block_size()
    Image.core.set_block_size(4 * 4096)
    try:
        image = noise(mode, (100, 600))
        assert type(pillow.in_place(image)) is pillow.Split
        assert call(image) == expected
    finally:
        Image.core.set_block_size(before)


def test_a_small_image_gives_one_of_several_blocks():
    image, size = noise("RGB", (30, 20)), (2100, 2050)
    assert dropin.resize(image, size, dropin.NEAREST) == image.resize(size, dropin.NEAREST)
