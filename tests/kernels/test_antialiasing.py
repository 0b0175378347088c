"""Footprints are approximate, so these tests rest on what any right one keeps: ramps, means, borders and edges."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rewarp as rw
from rewarp import targets
from tests import reference
from tests.support.draw import BORDERS, noise
from tests.support.memory import READABLE, guarded

ANTIALIAS = {"inverse": True, "antialias": True}
HORIZON = np.array([[60, 9, -3000], [4, 1, 4000], [0.02, 1, 1.5]])  # from 1 to hundreds of pixels a side


def turn(degrees):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([[cosine, -sine], [sine, cosine]])


def centred(linear, source, size):
    """The matrix to the source with this linear part that takes middle to middle."""
    middle, output_middle = (np.subtract(lengths[::-1], 1) / 2 for lengths in (source, size))
    return np.column_stack([linear, middle - linear @ output_middle])


def waves(source, period, degrees):
    rows, columns = np.indices(source)
    return np.sin(2 * np.pi / period * (np.stack([columns, rows], -1) @ turn(degrees)[:, 0]))


@pytest.mark.parametrize("method", ["linear", "area", "cubic", "spline"])
@pytest.mark.parametrize("border", ["constant", "reflect"])
@pytest.mark.parametrize("factors", [(1.3, 0.5), (2.7, 3.1), (9, 5), (19, 17), (1, 30)], ids=str)
def test_a_ramp_gives_each_position_at_every_level(method, border, factors):
    source, size = (701, 613), (9, 11)
    x, matrix = np.dstack(np.indices(source, "float32")[::-1]), centred(turn(25) * factors, source, size)
    actual = rw.warp(x, matrix, size, method=method, border=border, **ANTIALIAS)
    assert_allclose(actual, reference.warp_positions(matrix, size, True), atol=0.02 * max(factors))


@pytest.mark.parametrize("factors", [(2, 3), (5, 1), (7, 12), (32, 16), (3, 2, 4)], ids=str)
@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_area_at_whole_factors_is_the_mean_of_each_block(rng, factors, dtype):
    size = (3, 6, 70)[-len(factors) :]
    x = noise(rng, tuple(np.multiply(size, factors)), dtype)
    means = x.reshape(np.ravel([size, factors], "F")).mean(tuple(range(1, 2 * x.ndim, 2)))
    actual = rw.warp(x, centred(np.diag(factors[::-1]), x.shape, size), size, inverse=True, method="area")
    assert_allclose(actual, means, rtol=0, atol=1 if dtype == "uint8" else 1e-5 * abs(x).max())


@pytest.mark.parametrize("factors", [(64, 64), (64, 1), (61.7, 1), (70, 66), (64, 5)], ids=str)
@pytest.mark.parametrize(("source_turn", "output_turn"), [(0, 0), (0, 30), (20, 0), (45, 45)])
def test_turned_stripes_shrunk_64_times_are_flat(factors, source_turn, output_turn):
    source, size = (811, 797), (5, 5)
    matrix = centred(turn(source_turn) * factors @ turn(output_turn), source, size)
    for period in (2.3, 3, 5, 7, 9, 11, 13, 14, 15, 16):
        x = np.rint(127.5 + 127.5 * waves(source, period, source_turn)).astype("uint8")
        assert_allclose(rw.warp(x, matrix, size, **ANTIALIAS), 127.5, atol=3, err_msg=f"period {period}")


@pytest.mark.parametrize(("source_turn", "output_turn"), [(0, 30), (0, 45), (20, 0), (45, 45), (70, 100)])
def test_a_turned_axis_that_is_not_shrunk_stays_sharp(source_turn, output_turn):
    source, size = (700, 700), (5, 5)
    matrix = centred(turn(source_turn) * (64, 1) @ turn(output_turn), source, size)
    x = waves(source, 5, source_turn + 90).astype("float32")
    # Single samples lose up to 0.19 to the interpolation, and the probes lose the mean of that.
    assert_allclose(rw.warp(x, matrix, size, **ANTIALIAS), reference.warp(x, matrix, size, inverse=True), atol=0.13)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("factor", [1.7, 6, 17])
def test_a_border_is_like_a_padded_image(border, factor):
    x, width, size = waves((151, 203), 400, 40).astype("float32"), 900, (70, 70)
    matrix = centred(turn(10) * factor, x.shape, size)
    padded = np.pad(x, width, border, **{"constant_values": 0.5} if border == "constant" else {})
    expected = rw.warp(padded, centred(turn(10) * factor, padded.shape, size), size, **ANTIALIAS)
    errors = abs(rw.warp(x, matrix, size, border=border, fill=0.5, **ANTIALIAS) - expected)
    assert errors.mean() < 0.003 * factor**0.5 * (10 if border == "edge" else 1)
    assert errors.max() < 0.25


@pytest.mark.parametrize("method", ["linear", "lanczos", "spline"])
def test_pixels_that_do_not_shrink_are_the_plain_ones(rng, method):
    x, (rows, columns) = noise(rng, (90, 200, 3)), np.indices((40, 150))
    maps = np.where(columns < 100, 0.9 * columns, 90 + 2 * (columns - 100)), 0.7 * rows + 0.1 * columns
    actual, plain = (rw.remap(x, maps, method=method, antialias=antialias) for antialias in (True, False))
    assert_array_equal(actual[:, :100], plain[:, :100])
    assert actual[:, 102:].std() < 0.9 * plain[:, 102:].std()


def test_tears_and_bad_positions_blur_no_neighbour(rng):
    x, positions = noise(rng, (90, 300)), reference.warp_positions(np.eye(3), (40, 150)) + 0.25
    positions[:, 64:, 0] += 100
    positions[16:, :, 1] += 30
    positions[5, 7], positions[20:23, 100:103], positions[30, 63], positions[:, 20] = np.nan, np.inf, -1e9, np.nan
    assert_array_equal(rw.remap(x, positions, antialias=True, fill=9), rw.remap(x, positions, fill=9))


@pytest.mark.parametrize("size", [(37, 150), (3, 18, 70)], ids=str)
def test_every_kind_of_map_agrees_with_its_matrix(rng, size):
    rank, source = len(size), (40, 90, 300)[-len(size) :]
    x, layout = noise(rng, (2, 2, *source), "float32"), "NC" + "DHW"[-rank:]
    matrices = [centred(np.eye(rank) * factor + rng.normal(0, 0.3, (rank, rank)), source, size) for factor in (2.4, 5)]
    expected = rw.warp(x, np.array(matrices), size, layout=layout, **ANTIALIAS)
    positions, options = reference.warp_positions(matrices, size, True), {"layout": layout, "antialias": True}
    for actual in (
        rw.remap(x, positions, **options),
        rw.remap(x, tuple(np.moveaxis(positions, -1, 0).astype("float32")), **options),
        rw.remap(x, positions - np.stack(np.indices(size)[::-1], -1), relative=True, **options),
        rw.grid_sample(x, (2 * positions + 1) / source[::-1] - 1, **options),
    ):
        assert_allclose(actual, expected, atol=1e-3 * abs(x).max())


@pytest.mark.parametrize(("layout", "channels"), [("HWC", 3), ("CHW", 3), ("HWC", 7), ("HWC", 600), ("CHW", 70)])
def test_a_channel_is_as_if_alone(rng, layout, channels):
    planes, size = noise(rng, (channels, 50, 61)), (20, 70)
    x = np.ascontiguousarray(np.moveaxis(planes, 0, layout.index("C")))
    actual = rw.warp(x, HORIZON, size, layout=layout, border="wrap", **ANTIALIAS)
    for channel in (0, channels // 2, channels - 1):
        alone = rw.warp(planes[channel], HORIZON, size, border="wrap", **ANTIALIAS)
        assert_array_equal(actual.take(channel, layout.index("C")), alone)


@pytest.mark.parametrize("view", ["stepped", "fortran", "reversed", "big-endian"])
def test_memory_order_changes_nothing(rng, view):
    x, options = noise(rng, (50, 61, 3), "uint16"), {"border": "symmetric", **ANTIALIAS}
    out = READABLE[view](np.zeros((20, 70, 3), "uint16"))
    rw.warp(READABLE[view](x), HORIZON, (20, 70), out=out, **options)
    assert_allclose(out, rw.warp(x, HORIZON, (20, 70), **options).astype(int), atol=1)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint32", "float16"])
def test_types_and_quantisation_only_round(rng, dtype):
    x, options = rng.integers(0, 100, (50, 61)), {"fill": 7, **ANTIALIAS}
    exact = rw.warp(x.astype(float), HORIZON / [[9], [9], [1]], (20, 70), **options)
    assert_allclose(rw.warp(x.astype(dtype), HORIZON / [[9], [9], [1]], (20, 70), **options), exact, atol=1.5)
    if "int" in dtype:
        options |= {"quant": rw.Quant(0.5, 10), "out_quant": rw.Quant(0.25, 30)}
        requantised = rw.warp(x.astype(dtype), HORIZON / [[9], [9], [1]], (20, 70), **options)
        assert_allclose(requantised, 2 * exact + 10, atol=0.51)


@pytest.mark.parametrize("method", ["linear", "spline"])
@pytest.mark.parametrize("layout", ["HWC", "CHW"])
def test_alpha_weights_the_colours(rng, layout, method):
    x, fill = rng.uniform(0.3, 1, (50, 61, 4)).astype("float32"), np.array([0.2, 0.4, 0.6, 0.5])
    matrix, options = HORIZON / [[9], [9], [1]], {"method": method, **ANTIALIAS}
    weighted = np.dstack([x[..., :3] * x[..., 3:], x[..., 3]])
    expected = rw.warp(weighted, matrix, (20, 70), fill=[0.1, 0.2, 0.3, 0.5], **options)
    expected[..., :3] /= expected[..., 3:]
    x = np.ascontiguousarray(np.moveaxis(x, 2, layout.index("C")))
    actual = rw.warp(x, matrix, (20, 70), fill=fill, alpha=True, layout=layout, **options)
    assert_allclose(np.moveaxis(actual, layout.index("C"), 2), expected, atol=1e-5)


def test_a_transparent_border_leaves_the_outside_alone(rng):
    x, size = noise(rng, (100, 300)), (40, 90)
    matrix = centred(turn(20) * 4.5, x.shape, size)
    positions = reference.warp_positions(matrix, size, True)
    inside = ((positions >= 0) & (positions <= (299, 99))).all(-1)
    actual = rw.warp(x, matrix, size, border="transparent", out=np.ones(size, "uint8"), **ANTIALIAS)
    assert_array_equal(actual[~inside], 1)
    assert_allclose(actual[inside], rw.warp(x, matrix, size, border="edge", **ANTIALIAS)[inside].astype(int), atol=1)


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 1), ("uint8", 3), ("uint16", 2)])
def test_the_same_bits_on_every_target_and_thread_count(rng, dtype, channels):
    x, size, options = noise(rng, (301, 411, channels), dtype), (90, 530), {"border": "reflect", "antialias": True}
    positions, results = reference.warp_positions(HORIZON, size, True).astype("float32"), []
    threads = rw.get_threads()
    try:
        for count, target in enumerate(targets.runnable(), 1):
            rw.set_threads(count)
            with targets.use(target):
                results.append([rw.warp(x, HORIZON, size, inverse=True, **options), rw.remap(x, positions, **options)])
    finally:
        rw.set_threads(threads)
    assert_array_equal(results, results[:1] * len(results))


@pytest.mark.parametrize("end", ["first", "last"])
@pytest.mark.parametrize("border", ["constant", "wrap"])
@pytest.mark.parametrize(("rank", "channels"), [(2, 1), (2, 3), (3, 2)])
def test_no_access_outside_any_buffer(rng, rank, channels, border, end):
    options, bad = {"border": border, "antialias": True}, [np.nan, np.inf, -3e38, 1e10, 2.0**31, -1]
    for source, size in [((1, 1), (1, 1)), ((1, 9), (17, 65)), ((64, 64), (16, 64)), ((37, 50), (2, 129))]:
        source, size = (5, *source)[-rank:], (2, *size)[-rank:]
        x, out = noise(rng, (*source, channels)), guarded(np.zeros((*size, channels), "uint8"), end)
        scattered = rng.uniform(-1, source[::-1], (*size, rank))
        strewn = np.where(rng.random(scattered.shape) < 0.3, rng.choice(bad, scattered.shape), scattered)
        for positions in (scattered.astype("float32"), strewn.astype("float32")):
            rw.remap(guarded(x, end), guarded(positions, end), out=out, **options)
            assert_array_equal(out, rw.remap(x, positions, **options))
        for factor in (3, 40, 1e30, 1e300):
            matrix = centred(rng.normal(0, factor, (rank, rank)), source, size)
            rw.warp(guarded(x, end), guarded(matrix, end), size, inverse=True, out=out, **options)
            assert_array_equal(out, rw.warp(x, matrix, size, inverse=True, **options))


@pytest.mark.parametrize("scale", [1, -3, 2.0**-600])
def test_a_zero_denominator_gives_the_fill_at_any_scale_of_the_matrix(scale):
    x, matrix = np.full((50, 60), 200, "uint8"), scale * np.array([[900, 0, 5], [0, 700, 3], [3, 7, -210]])
    rows, columns = np.indices((40, 90))
    actual = rw.warp(x, matrix, (40, 90), border="wrap", fill=9, **ANTIALIAS)
    assert_array_equal(actual, np.where(3 * columns + 7 * rows == 210, 9, 200))
