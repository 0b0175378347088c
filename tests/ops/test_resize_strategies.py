"""Sweeps over the widths at which the loop along the rows changes its strategy, or a vector its reach."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rewarp as rw
from tests import reference
from tests.support import memory
from tests.support.accuracy import assert_accurate
from tests.support.draw import noise


def width_pairs(rng, count):
    """Widths from a fifth to nine times the result's, many of them near a whole or a half ratio."""
    for _ in range(count):
        result = int(rng.integers(9, 70))
        ratio = rng.choice([rng.uniform(0.2, 2.5), rng.uniform(1, 9), rng.integers(1, 10) / 2])
        yield max(round(result * ratio + rng.integers(-1, 2)), 1), result


@pytest.mark.parametrize("pixel_size", [1, 2, 3, 4, 5, 6, 7, 8, 12])
def test_nearest_picks_every_byte(rng, target, pixel_size):
    for source, result in [(22, 11), (29, 15), (734, 400), *width_pairs(rng, 120)]:
        x = noise(rng, (2, source, pixel_size))
        columns = (2 * np.arange(result) + 1) * source // (2 * result)
        actual = rw.resize(memory.guarded(x, "last"), (2, result), method="nearest", layout="HWC")
        assert_array_equal(actual, x[:, columns], f"{source} -> {result}")


@pytest.mark.parametrize(
    ("dtype", "channels"), [("uint8", 1), ("uint8", 3), ("uint8", 4), ("float32", 1), ("float32", 3)]
)
def test_permutes_reach_every_tap(rng, target, dtype, channels):
    for source, result in width_pairs(rng, 80):
        x = noise(rng, (1, source, channels), dtype)
        options = {"method": str(rng.choice(["linear", "cubic"])), "antialias": bool(rng.integers(2))}
        actual = rw.resize(memory.guarded(x, "last"), (1, result), **options)
        assert_accurate(actual, reference.resize(x, (1, result), **options), x)


@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize("like", [None, "pillow-11"])
def test_the_narrowest_tiles_hold_a_whole_block(rng, target, like, channels):
    """A window of very many rows leaves room for few columns."""
    x = noise(rng, (1300, 28, channels))
    for width in (130, 230, 400):
        out = memory.guarded(np.zeros((1, width, channels), np.uint8), "last")
        rw.resize(x, (1, width), method="cubic", like=like, out=out)
        assert abs(out - reference.resize(x, (1, width), method="cubic")).max() <= 2


@pytest.mark.parametrize(("dtype", "method"), [("float32", "cubic"), ("float64", "nearest"), ("int16", "linear")])
@pytest.mark.parametrize("end", ["first", "last"])
def test_small_planes_go_through_the_lanes(rng, target, dtype, method, end):
    for channels, source, size in [(16, (5, 9), (7, 8)), (37, (14, 14), (9, 11)), (70, (1, 1), (3, 13))]:
        x, options = noise(rng, (2, channels, *source), dtype), {"method": method, "layout": "NCHW"}
        out = memory.guarded(np.zeros((2, channels, *size), dtype), end)
        rw.resize(memory.guarded(x, end), size, out=out, **options)
        assert_accurate(out, reference.resize(x, size, **options), x)
        assert_array_equal(out[:, :1], rw.resize(x[:, :1], size, **options))
