"""Pillow images come out right whether or not their memory can be reached, and it is reached only when verified."""

import ctypes
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import rewarp as rw
from rewarp.arrays import pillow, pillow_memory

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
