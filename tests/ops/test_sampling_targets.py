"""On every target and thread count, sampling gives the same integers and stays inside its buffers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rewarp as rw
from rewarp import targets
from tests import reference
from tests.support.accuracy import assert_accurate
from tests.support.draw import lengths, matrix_to_source, noise, scattered_positions, shape_of, spatial_size
from tests.support.memory import guarded

INTEGER_CASES = [
    ("uint8", "HW", 1, {}),
    ("uint8", "HWC", 3, {}),
    ("uint8", "HWC", 3, {"method": "nearest", "border": "wrap"}),
    ("uint8", "HWC", 3, {"method": "cubic", "border": "reflect"}),
    ("uint8", "HWC", 3, {"antialias": True}),
    ("uint8", "HWC", 4, {"alpha": True, "border": "transparent"}),
    ("uint8", "HWC", 35, {"border": "edge"}),
    ("uint16", "HWC", 2, {"method": "lanczos", "border": "symmetric"}),
    ("int16", "DHW", 1, {"method": "spline"}),
    ("int32", "HW", 1, {"method": "label"}),
]
FLOAT_CASES = [("float32", "CHW", 3, {}), ("float16", "HWC", 3, {"border": "edge"}), ("float64", "DHWC", 5, {})]
NAMES = ("dtype", "layout", "channels", "options")
BAD = [np.nan, np.inf, -np.inf, 3e38, -3e38, 1e10, 2.0**31, -(2.0**31), 2.0**32, 65536, -1, 0]


def warp_into_zeros(x, matrix, size, layout, channels, options):
    out = np.zeros(shape_of(layout, size, channels), x.dtype)
    return rw.warp(x, matrix, size, inverse=True, layout=layout, out=out, **options)


@pytest.mark.parametrize(NAMES, INTEGER_CASES, ids=str)
def test_the_same_bits_on_every_target(rng, dtype, layout, channels, options):
    rank = 3 if "D" in layout else 2
    for _ in range(8):
        source, size = spatial_size(rng, rank, 10_000), spatial_size(rng, rank, 10_000)
        x, matrix = (
            noise(rng, shape_of(layout, source, channels), dtype),
            matrix_to_source(rng, source, size, channels > 1),
        )
        expected = warp_into_zeros(x, matrix, size, layout, channels, options)
        for target in targets.runnable():
            with targets.use(target):
                actual = warp_into_zeros(x, matrix, size, layout, channels, options)
            assert_array_equal(actual, expected, f"{target.name}: {x.shape} -> {size}")


@pytest.mark.parametrize(NAMES, INTEGER_CASES, ids=str)
def test_the_same_bits_at_every_thread_count(rng, dtype, layout, channels, options):
    source, size = (
        [(31, 70, 90), (50, 61, 101)] if "D" in layout else [(431, 2003 // channels), (650, 1301 // channels)]
    )
    x, matrix = noise(rng, shape_of(layout, source, channels), dtype), matrix_to_source(rng, source, size, channels > 1)
    rw.set_threads(1)
    expected = warp_into_zeros(x, matrix, size, layout, channels, options)
    for count in (2, 3, 8):
        rw.set_threads(count)
        assert_array_equal(warp_into_zeros(x, matrix, size, layout, channels, options), expected)


def risky_maps(rng, source, size):
    """Maps that reach every corner of the source: smooth, crowded at its ends, and strewn with bad values."""
    last = np.array(source[::-1]) - 1
    scattered = scattered_positions(rng, source, size)
    smooth = np.stack(np.indices(size)[::-1], -1) * last / np.maximum(np.array(size[::-1]) - 1, 1)
    inward = np.minimum(3 * rng.random(scattered.shape), last)
    strewn = np.where(rng.random(scattered.shape) < 0.3, rng.choice(BAD, scattered.shape), scattered)
    return [positions.astype(np.float32) for positions in (smooth, inward, last - inward, strewn)]


@pytest.mark.parametrize(NAMES, INTEGER_CASES + FLOAT_CASES, ids=str)
def test_remap_stays_inside_its_buffers(rng, target, dtype, layout, channels, options):
    leading, options = (2,) if "D" in layout else (), options | {"layout": layout}
    pairs = [((1, 1), (1, 1)), ((1, 1), (3, 70)), ((2, 2), (33, 65)), ((32, 64), (32, 64)), ((9, 17), (9, 17))]
    for source, size in pairs + [(lengths(rng, 2, 70), lengths(rng, 2, 70)) for _ in range(6)]:
        source, size = leading + source, leading + size
        x, zeros = (
            noise(rng, shape_of(layout, source, channels), dtype),
            np.zeros(shape_of(layout, size, channels), dtype),
        )
        for positions in risky_maps(rng, source, size):
            expected = rw.remap(x, positions, out=zeros.copy(), **options)
            if expected.dtype.kind == "f":
                assert_accurate(expected, reference.remap(x, positions, **options), x)
            for end in ("first", "last"):
                actual = rw.remap(guarded(x, end), guarded(positions, end), out=guarded(zeros, end), **options)
                assert_array_equal(actual, expected)


@pytest.mark.parametrize("end", ["first", "last"])
@pytest.mark.parametrize("channels", [1, 3])
def test_warp_stays_inside_its_buffers(rng, target, channels, end):
    horizon = [[1, 0, 0], [0, 1, 0], [0.1, 0.1, -1]]
    extremes = [np.diag([1e30, -1e30, 1]), [[1, 0, 2**31], [0, 1, -(2**32)]], np.diag([1e300, 1, 1e-300]), horizon]
    for source in [(1, 1), (32, 64), (64, 128)] + [lengths(rng, 2, 140) for _ in range(8)]:
        x = noise(rng, (*source, channels))
        half_turn = [[-1, 0, source[1] - 1.25], [0, -1, source[0] - 1.25]]
        for matrix in [np.eye(3), half_turn, matrix_to_source(rng, source, source), *extremes]:
            actual = rw.warp(guarded(x, end), matrix, inverse=True, out=guarded(x, end))
            assert_array_equal(actual, rw.warp(x, matrix, inverse=True))


@pytest.mark.parametrize("end", ["first", "last"])
@pytest.mark.parametrize("view", [np.s_[::-1], np.s_[:, ::-1], np.s_[..., :3], np.s_[..., 3]], ids=str)
def test_no_access_outside_strided_buffers(rng, target, view, end):
    for _ in range(3):
        source, size = lengths(rng, 2, 70), lengths(rng, 2, 70)
        x = noise(rng, (*source, 4))
        for positions in risky_maps(rng, source, size):
            maps = tuple(guarded(part, end) for part in np.moveaxis(positions, -1, 0))
            out = guarded(np.zeros((*size, 4), np.uint8), end)[view]
            assert_accurate(rw.remap(guarded(x, end)[view], maps, out=out), reference.remap(x[view], maps), x)


@pytest.mark.parametrize("end", ["first", "last"])
def test_grids_points_and_boxes_stay_inside_their_buffers(rng, target, end):
    for _ in range(6):
        source, size = lengths(rng, 2, 40), lengths(rng, 2, 40)
        x = guarded(noise(rng, (1, 3, *source), "float32"), end)
        grid = rng.choice([*BAD, 1, 0.99, -0.99], (1, *size, 2)).astype(np.float32)
        boxes = np.float32([[0, 0, 0, source[1], source[0]], [0, -1e9, -1e9, 1e9, 1e9], [0, -2, -2, 1, 1]])
        for name, where, options in [
            ("grid_sample", grid, {}),
            ("sample", grid.reshape(1, -1, 2), {"layout": "NCHW"}),
            ("roi_align", boxes, {"size": (2, 4), "samples": 2, "layout": "NCHW"}),
        ]:
            exact = getattr(reference, name)(x, where, **options)
            out = guarded(np.zeros(exact.shape, np.float32), end)
            assert_accurate(getattr(rw, name)(x, guarded(where, end), out=out, **options), exact, x)
