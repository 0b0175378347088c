"""On every target and thread count, resizing gives the same integers and stays inside its buffers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rewarp as rw
from rewarp import targets
from tests import reference
from tests.support.accuracy import assert_accurate
from tests.support.draw import lengths, noise, shape_of, spatial_size
from tests.support.memory import guarded

INTEGER_CASES = [
    ("uint8", "HW", 1, {"method": "linear", "antialias": False}),
    ("uint8", "HWC", 3, {"method": "lanczos"}),
    ("uint8", "HWC", 3, {"method": "nearest"}),
    ("uint8", "HWC", 3, {"method": "cubic", "like": "pillow"}),
    ("uint8", "HWC", 4, {"method": "linear", "like": "opencv"}),
    ("uint8", "HWC", 4, {"method": "linear", "alpha": True}),
    ("uint8", "HWC", 35, {"method": "area"}),
    ("uint16", "HWC", 2, {"method": "cubic", "border": "wrap"}),
    ("int16", "DHW", 1, {"method": "spline"}),
    ("int32", "HW", 1, {"method": "label"}),
]
FLOAT_CASES = [
    ("float32", "CHW", 3, {"method": "linear"}),
    ("float16", "HWC", 3, {"method": "cubic", "border": "constant"}),
    ("float64", "HWC", 5, {"method": "lanczos"}),
]
NAMES = ("dtype", "layout", "channels", "options")


@pytest.mark.parametrize(NAMES, INTEGER_CASES, ids=str)
def test_the_same_bits_on_every_target(rng, dtype, layout, channels, options):
    rank = 3 if "D" in layout else 2
    for _ in range(10):
        x = noise(rng, shape_of(layout, spatial_size(rng, rank, 10_000), channels), dtype)
        size = spatial_size(rng, rank, 10_000)
        expected = rw.resize(x, size, layout=layout, **options)
        for target in targets.runnable():
            with targets.use(target):
                actual = rw.resize(x, size, layout=layout, **options)
            assert_array_equal(actual, expected, f"{target.name}: {x.shape} -> {size}")


@pytest.mark.parametrize(NAMES, INTEGER_CASES, ids=str)
def test_the_same_bits_at_every_thread_count(rng, dtype, layout, channels, options):
    sizes = [(31, 70, 90), (50, 61, 101)] if "D" in layout else [(431, 2003 // channels), (650, 1301 // channels)]
    for source, size in (sizes, sizes[::-1]):
        x = noise(rng, shape_of(layout, source, channels), dtype)
        rw.set_threads(1)
        expected = rw.resize(x, size, layout=layout, **options)
        for count in (2, 3, 8):
            rw.set_threads(count)
            assert_array_equal(rw.resize(x, size, layout=layout, **options), expected)


@pytest.mark.parametrize(NAMES, INTEGER_CASES + FLOAT_CASES, ids=str)
def test_no_access_outside_the_buffers(rng, target, dtype, layout, channels, options):
    leading = (2,) if "D" in layout else ()
    pairs = [((1, 1), (1, 1)), ((1, 1), (3, 70)), ((3, 700), (1, 1)), ((16, 64), (8, 32)), ((8, 32), (16, 64))]
    for source, size in pairs + [(lengths(rng, 2, 90), lengths(rng, 2, 90)) for _ in range(20)]:
        x, size = noise(rng, shape_of(layout, leading + source, channels), dtype), leading + size
        expected = rw.resize(x, size, layout=layout, **options)
        if expected.dtype.kind == "f":
            assert_accurate(expected, reference.resize(x, size, layout=layout, **options), x)
        for end in ("first", "last"):
            out = guarded(np.zeros_like(expected), end)
            assert_array_equal(rw.resize(guarded(x, end), size, layout=layout, out=out, **options), expected)


@pytest.mark.parametrize("end", ["first", "last"])
@pytest.mark.parametrize("view", [np.s_[::-1], np.s_[:, ::-1], np.s_[..., :3], np.s_[..., 3]], ids=str)
def test_no_access_outside_strided_buffers(rng, target, view, end):
    for _ in range(8):
        x, size = noise(rng, (*lengths(rng, 2, 90), 4)), lengths(rng, 2, 90)
        out = guarded(np.zeros((*size, 4), np.uint8), end)[view]
        assert_accurate(rw.resize(guarded(x, end)[view], size, out=out), reference.resize(x[view], size), x)


@pytest.mark.parametrize("end", ["first", "last"])
def test_no_access_outside_the_buffers_of_reductions(rng, target, end):
    for _ in range(8):
        x, size = noise(rng, (5, *lengths(rng, 2, 40)), "float32"), lengths(rng, 2, 90)
        resized, x = rw.resize(x, size, layout="CHW"), guarded(x, end)
        classes, mask = guarded(np.zeros(size, np.uint8), end), guarded(np.zeros(resized.shape, bool), end)
        assert_array_equal(rw.resize_argmax(x, size, layout="CHW", out=classes), resized.argmax(0))
        assert_array_equal(rw.resize_threshold(x, size, 0, layout="CHW", out=mask), resized > 0)
