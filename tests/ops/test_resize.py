"""Resizing against the reference, over many shapes for each set of options."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rewarp as rw
from tests import reference
from tests.support import memory
from tests.support.accuracy import assert_accurate, assert_unbiased, assert_wins_vote
from tests.support.draw import BORDERS, CHANNELS, TYPES, nearby_size, noise, shape_of, spatial_size, spread

COMMON_METHODS = ["nearest", "linear", "cubic", "lanczos", "area"]
METHODS = [*COMMON_METHODS, "mitchell", "spline", rw.Cubic(-0.75), rw.Lanczos(2), rw.Lanczos(5)]
METHODS += [rw.Spline(order) for order in (2, 4, 5)]
ALIGNS = ["centers", "corners", "origin"]


def draw_problem(rng, layout, channels, dtype):
    rank = 3 if "D" in layout else 2
    pixels = 60_000 // (channels if "C" in layout else 1)
    source = spatial_size(rng, rank, pixels)
    size = spatial_size(rng, rank, pixels) if rng.random() < 0.6 else nearby_size(rng, source)
    return noise(rng, shape_of(layout, source, channels), dtype), size


def check(x, size, **options):
    actual, exact = rw.resize(x, size, **options), reference.resize(x, size, **options)
    assert actual.dtype == x.dtype
    assert_accurate(actual, exact, x, options.get("fill", 0))
    if options.get("method") == "nearest":
        assert_array_equal(actual.astype(np.float64), exact)


@spread(
    30,
    dtype=["uint8", "uint8", "float32"],
    method=COMMON_METHODS,
    channels=CHANNELS,
    layout=["HWC", "HWC", "NHWC", "CHW", "HWC", "NCHW"],
)
def test_common_types(rng, dtype, method, channels, layout):
    for _ in range(16):
        x, size = draw_problem(rng, layout, channels, dtype)
        check(x, size, method=method, antialias=bool(rng.integers(2)), layout=layout)


@spread(
    39,
    dtype=TYPES,
    method=METHODS,
    border=[None, *BORDERS],
    channels=CHANNELS,
    layout=["HWC", "NHWC", "CHW"],
    storage=["contiguous", "contiguous", "cropped", "stepped", "reversed", "fortran"],
)
def test_every_type_method_and_border(rng, dtype, method, border, channels, layout, storage):
    for _ in range(6):
        x, size = draw_problem(rng, layout, channels, dtype)
        options = {"align": ALIGNS[rng.integers(3)], "antialias": bool(rng.integers(2)), "layout": layout}
        options |= {"fill": noise(rng, channels, dtype).tolist()} if border == "constant" else {}
        check(memory.READABLE[storage](x), size, method=method, border=border, **options)


@spread(
    14,
    dtype=["uint8", "int16", "float32", "float32", "float64"],
    method=METHODS[:7],
    border=[None, None, *BORDERS],
    channels=[1, 3, 6],
    layout=["DHW", "DHWC", "NCDHW", "WCHD"],
)
def test_volumes(rng, dtype, method, border, channels, layout):
    for _ in range(5):
        x, size = draw_problem(rng, layout, channels, dtype)
        options = {"align": ALIGNS[rng.integers(3)], "antialias": bool(rng.integers(2)), "layout": layout}
        check(x, size, method=method, border=border, **options)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize(
    ("method", "border"),
    [
        (("nearest", "cubic"), None),
        (("area", "lanczos"), ("wrap", "constant")),
        (("nearest", "spline", "spline"), None),
        (("linear", "nearest", rw.Cubic(-1)), ("constant", "edge", "reflect")),
    ],
    ids=str,
)
def test_a_method_and_border_per_axis(rng, dtype, method, border):
    layout = "DHW"[-len(method) :]
    for _ in range(5):
        check(*draw_problem(rng, layout, 1, dtype), method=method, border=border, layout=layout)


@spread(7, dtype=["uint8", "float32"], method=METHODS[:7], border=[None, None, "edge", "wrap"])
def test_a_fractional_box(rng, dtype, method, border):
    for _ in range(10):
        x, size = draw_problem(rng, "HWC", 3, dtype)
        starts, ends = rng.uniform(0, 0.45, 2) * x.shape[1::-1], rng.uniform(0.55, 1, 2) * x.shape[1::-1]
        check(x, size, method=method, border=border, box=(*starts.tolist(), *ends.tolist()))


@spread(6, layout=["HW", "HWC", "DHW"], dtype=["uint8", "int32"], border=[None, "wrap", "constant"])
def test_label_votes_over_the_whole_window(rng, layout, dtype, border):
    labels = np.array([0, 3, 7, 100], dtype)
    for _ in range(5):
        x, size = draw_problem(rng, layout, 2, "uint8")
        x = labels[x % 4]
        options = {"antialias": bool(rng.integers(2)), "border": border, "layout": layout}

        def total_weight(label, x=x, size=size, options=options):
            return reference.resize(x == label, size, fill=label == 0, **options)

        assert_wins_vote(rw.resize(x, size, method="label", **options), labels, total_weight)


@spread(6, dtype=["uint8", "uint8", "int16"], method=["linear", "cubic", "lanczos", "area"])
def test_integer_results_are_unbiased(rng, dtype, method):
    x = noise(rng, (311, 397, 3), dtype)
    for size in [(101, 149), (439, 523), (83, 601)]:
        assert_unbiased(rw.resize(x, size, method=method), reference.resize(x, size, method=method))


@spread(8, dtype=["uint8", "uint16", "float32", "int32"], method=["linear", "cubic", "lanczos", "area"])
@pytest.mark.parametrize("axis", [0, 1])
def test_extreme_ratios(rng, dtype, method, axis):
    for length, count in [(300_000, 1), (100_003, 7), (20_000, 33), (3, 5_000)]:
        values = noise(rng, length, dtype)
        step = np.where(np.arange(length) < 0.37 * length, values.max(), values.min())
        x = np.stack([values, step, np.full_like(values, values.max())], 1 - axis)
        check(x, (count, 3) if axis == 0 else (3, count), method=method)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("size", [(1, 1), (3, 2), (360, 640), (224, 224), (1000, 1500)])
def test_a_video_frame(rng, dtype, size):
    check(noise(rng, (720, 1280, 3), dtype), size, method="cubic")


@pytest.mark.parametrize("align", ALIGNS)
def test_nearest_is_exact_for_every_pair_of_small_lengths(align):
    for length in range(1, 41):
        x = np.arange(length, dtype=np.uint8)[None]
        for count in range(1, 41):
            check(x, (1, count), method="nearest", align=align)
