"""Invariants of sampling, bad positions, and small cases that other libraries get wrong."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import rewarp as rw
from tests import reference
from tests.support.accuracy import assert_accurate
from tests.support.draw import BORDERS, INTEGER_TYPES, TYPES, lengths, noise, scattered_positions, spread

INTERPOLATING = ["nearest", "linear", "cubic", "lanczos"]


def shift(x, y):
    return np.array([[1, 0, x], [0, 1, y]], np.float64)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("border", "far"), [("edge", 7), ("constant", 0), ("transparent", 1)])
def test_aligned_corners_of_a_single_pixel(dtype, border, far):
    x, grid = np.full((1, 1, 1, 4), 7, dtype), np.float32([[[[0, -5], [0, 3e38], [0, np.inf], [0, -np.inf]]]])
    result = rw.grid_sample(x, grid, align_corners=True, border=border, out=np.ones_like(x))
    assert result.ravel().tolist() == [7, 7, far, far]


def test_positions_are_x_then_y_and_matrices_map_source_to_output():
    x = np.zeros((5, 5), np.uint8)
    x[1, 2] = 9
    assert_array_equal(rw.sample(x, np.float32([[2, 1], [1, 2]])), [9, 0])
    assert_array_equal(np.argwhere(rw.warp(x, shift(2, 1))), [[2, 4]])
    assert_array_equal(np.argwhere(rw.warp(x, shift(2, 1), inverse=True)), [[0, 0]])


@spread(12, dtype=TYPES, method=INTERPOLATING)
def test_identity_whole_shifts_and_quarter_turns_are_exact(rng, dtype, method):
    x = noise(rng, (23, 70), dtype)
    if dtype not in INTEGER_TYPES:
        x[4, 7], x[9, 30] = np.nan, np.inf
    pairs = [(rw.warp(x, np.eye(3), method=method), x)]
    pairs += [(rw.warp(x, shift(3, -2), method=method), np.pad(x[2:, :-3], [(0, 2), (3, 0)]))]
    pairs += [(rw.rotate(x, 90 * k, expand=True, method=method), np.rot90(x, k)) for k in (-1, 1, 2, 3, 401)]
    for result, expected in pairs:
        assert_array_equal(result.astype(np.float64), expected.astype(np.float64), strict=True)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (7, 5)])
def test_borders_are_those_of_numpy_pad(rng, border, shape):
    x = noise(rng, shape)
    assert_array_equal(rw.warp(x, shift(20, 20), (shape[0] + 40, shape[1] + 40), border=border), np.pad(x, 20, border))


@spread(12, dtype=INTEGER_TYPES, method=[*INTERPOLATING, "mitchell", "spline"], border=BORDERS)
def test_a_constant_integer_image_stays_constant(rng, dtype, method, border):
    for value in (np.iinfo(dtype).min, np.iinfo(dtype).max, noise(rng, (), dtype)):
        x = np.full(lengths(rng, 2, 40), value, dtype)
        positions = scattered_positions(rng, x.shape, (30, 50)).astype(np.float32)
        assert_array_equal(rw.remap(x, positions, method=method, border=border, fill=int(value)), value)


def test_nearest_rounds_halves_up():
    columns = np.float32([-0.5, np.nextafter(np.float32(0.5), np.float32(0)), 0.5, 1.5, 2.5, 3.5])
    result = rw.sample(np.uint8([[1, 2, 3, 4]]), np.column_stack([columns, 0 * columns]), method="nearest")
    assert_array_equal(result, [1, 1, 2, 3, 4, 0])


def test_label_ties_go_to_the_smallest():
    points = np.float32([[0.5, 0], [0, 0.5], [0.5, 0.5], [0.25, 0]])
    assert_array_equal(rw.sample(np.int8([[5, -2], [-2, 5]]), points, method="label"), [-2, -2, -2, 5])


def test_a_nan_fill_reaches_only_outputs_that_weigh_it(rng):
    x = noise(rng, (9, 20), "float32")
    for matrix in (shift(0, 0), shift(1.5, 0), shift(-0.25, 2)):
        assert_accurate(rw.warp(x, matrix, fill=np.nan), reference.warp(x, matrix, fill=np.nan), x)


@spread(15, border=BORDERS, method=[*INTERPOLATING, "spline"], dtype=["uint8", "float32"], rank=[2, 2, 3])
def test_bad_positions(rng, border, method, dtype, rank):
    x = rng.integers(100, 111, (4, 6, 7)[-rank:]).astype(dtype)
    options = {"method": method, "border": border, "fill": 7}
    for axis in range(rank):
        points = np.ones((11, rank), np.float32)
        points[:, axis] = np.nan, np.inf, 3e38, 1e30, 2**31, 2**32, -np.inf, -3e38, -1e30, -(2**31), 2
        result = rw.sample(x, points, **options)
        assert result[0] == 7
        assert_allclose(result[-1], x[tuple(points[-1, ::-1].astype(int))], atol=110e-5)
        if border in ("constant", "edge"):
            exact = reference.sample(x, points, **options)
            assert_accurate(result, exact, x)
        else:
            assert (abs(result[1:] - 105.0) <= 5 + 110e-5).all()


@pytest.mark.parametrize("border", BORDERS)
def test_bad_grid_values(border):
    grid = np.float32([[[[np.nan, 0], [0, np.nan], [3e38, 0], [0, -np.inf]]]])
    result = rw.grid_sample(np.ones((1, 2, 4, 5), np.float32), grid, border=border)
    assert_allclose(
        result, np.broadcast_to([0, 0, border != "constant", border != "constant"], (1, 2, 1, 4)), atol=1e-5
    )


@pytest.mark.parametrize("border", BORDERS)
def test_a_zero_denominator_gives_fill(border):
    matrix = np.array([[1, 0, 0], [0, 1, 0], [0.25, 0, -1]])
    result = rw.warp(np.full((6, 9), 50, np.uint8), matrix, inverse=True, border=border, fill=7)
    assert (result[:, 4] == 7).all() and result[0, 8] == 50


def test_a_singular_matrix_is_fine_if_it_needs_no_inverting(rng):
    x = noise(rng, (6, 9))
    assert_array_equal(rw.warp(x, [[0, 0, 3], [0, 0, 2]], inverse=True), x[2, 3])


@pytest.mark.parametrize("border", BORDERS[2:])
@pytest.mark.parametrize("method", ["linear", "cubic"])
def test_periodic_borders_repeat_far_from_the_source(rng, border, method):
    x, matrix = noise(rng, (6, 9), "float32"), shift(1_000_000.3, -70_000.6)
    options = {"method": method, "border": border}
    assert_accurate(rw.warp(x, matrix, (20, 40), **options), reference.warp(x, matrix, (20, 40), **options), x)


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_sub_pixel_accuracy_at_a_hundred_thousand(rng, dtype):
    x = noise(rng, (3, 100_200), dtype)
    positions = rng.uniform([99_990, 0], [100_100, 2], (4, 50, 2))
    flow = rng.uniform(-1, 1, (*x.shape, 2)).astype(np.float32)
    for name, arguments, options in [
        ("remap", (positions,), {}),
        ("remap", (flow,), {"relative": True}),
        ("warp", (shift(-100_000.013, 0.3), (3, 150)), {}),
        ("warp", ([[1.0000013, 0, 0.013], [0, 1, 0.3]],), {}),
        ("warp", ([[1, 0, 0.013], [0, 1, 0.3], [1e-9, 0, 1]],), {}),
    ]:
        actual, exact = (getattr(library, name)(x, *arguments, **options) for library in (rw, reference))
        assert_accurate(actual, exact, x)


@pytest.mark.parametrize("method", ["nearest", "linear", "cubic"])
def test_a_source_of_over_two_billion_elements(rng, method):
    x = np.zeros((40_000, 40_000, 3), np.uint8)  # pages that are never written take no memory
    x[-50:, -50:] = corner = noise(rng, (50, 50, 3))
    expected = reference.warp(corner, shift(0.25, 0.75), (60, 60), method=method)
    assert_accurate(rw.warp(x, shift(0.25 - 39_950, 0.75 - 39_950), (60, 60), method=method), expected, corner)


@pytest.mark.parametrize(("border", "beyond"), [("constant", 0), ("wrap", 10), ("reflect", 20), ("symmetric", 40)])
def test_the_longest_axis(border, beyond):
    x = np.zeros((1, 2**31 - 1), np.uint8)
    x[0, [0, -2, -1]] = 10, 20, 40
    assert_array_equal(rw.sample(x, np.array([[2**31 - 2.5, 0], [2**31 - 1, 0]]), border=border), [30, beyond])


@pytest.mark.parametrize("channels", [5, 600])
def test_a_cubic_warp_treats_each_of_many_channels_as_if_alone(rng, channels):
    x = noise(rng, (9, 9, channels))
    alone = np.dstack([rw.rotate(x[..., k].copy(), 20, method="cubic") for k in range(channels)])
    assert_array_equal(rw.rotate(x, 20, method="cubic", layout="HWC"), alone)


@pytest.mark.parametrize("dtype", ["uint16", "int32", "float32"])
def test_positions_are_not_rounded_to_a_coarse_grid(dtype):
    ramp = np.broadcast_to(1000 * np.arange(16)[:, None], (4, 16, 2)).astype(dtype)
    assert_allclose(rw.sample(ramp, np.float32([[7.01, 1]])), [[7010, 7010]], rtol=0, atol=0.15)


def test_one_point_from_a_long_image(rng):
    x = noise(rng, (2, 40_000))
    assert rw.sample(x, np.float32([[39_998, 1]])) == x[1, 39_998]


def test_wide_integers_keep_their_precision():
    point = np.float32([[0.25, 0]])
    assert rw.sample(np.uint32([[70000, 7]]), point).tolist() == [52502]
    assert rw.sample(np.int64([[2**53 + 1]]), point, method="nearest").tolist() == [2**53 + 1]


def test_the_transparent_border_does_not_blend_with_out():
    x, out = np.full((4, 4), 40, np.uint8), np.full((1, 6), 200, np.uint8)
    columns = np.float32([[-0.5, 0, 3, 3.001, np.nan, np.inf]])
    rw.remap(x, (columns, np.ones_like(columns)), border="transparent", out=out)
    assert_array_equal(out, [[200, 40, 40, 200, 200, 200]])


def test_a_transparent_warp_in_place_keeps_the_rest(rng):
    x = noise(rng, (200, 300, 3))
    expected = np.concatenate([x[:50], x[:-50]])
    assert_array_equal(rw.warp(x, shift(0, 50), border="transparent", out=x), expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_position_precision_does_not_depend_on_a_half_type(dtype):
    x = (torch.arange(2000) % 2).to(dtype).expand(1, 1, 2, 2000).contiguous()
    assert torch.equal(rw.warp(x, np.eye(3)), x)
    grid = rw.affine_grid(torch.eye(2, 3, dtype=dtype)[None], (2, 2000))
    assert grid.dtype == torch.float32
    assert_allclose(rw.grid_sample(x, grid).float(), x.float(), atol=1e-3)
