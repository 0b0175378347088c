"""`compat.scipy` against the installed SciPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import rewarp as rw
from rewarp.compat import scipy as ours
from tests.support.draw import noise, spread

MODES = ["constant", "grid-constant", "nearest", "reflect", "grid-mirror", "mirror", "wrap", "grid-wrap"]
FUNCTIONS = ["zoom", "shift", "affine_transform", "rotate", "map_coordinates"]


def assert_agrees(actual, expected):
    """SciPy pads by only 12 pixels before it prefilters, which is worth about 1e-6 of the data near the edges."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert_allclose(actual, expected, rtol=0, atol=1 if actual.dtype.kind in "iu" else 1e-3)


def arguments_for(rng, function, shape):
    rank = len(shape)
    stays = rng.random(rank) < 0.25
    if function == "zoom":
        # Where rounding puts its last position past the last pixel, SciPy takes that for outside.
        counts = [rng.choice([m for m in range(5, 45) if (n - 1) / (m - 1) * (m - 1) == n - 1]) for n in shape]
        return {"zoom": np.where(stays, 1, np.divide(counts, shape)), "grid_mode": rng.random() < 0.5}
    if function == "shift":
        return {"shift": np.where(stays, 0, rng.choice([-40.3, 0.5, -0.5, 3, -2.5, 1.77], rank))}
    if function == "rotate":
        axes = rng.permutation(rank)[:2] - rank * rng.integers(2)
        return {"angle": rng.choice([90, 17.3, -130.1, 180]), "axes": axes, "reshape": rng.random() < 0.5}
    if function == "map_coordinates":
        size = rng.integers(3, 12, rng.integers(1, 4))
        return {"coordinates": rng.uniform(-25, 50, (rank, *size)).astype(rng.choice(["float32", "float64"]))}
    matrix = np.eye(rank) + rng.normal(0, 0.3, (rank, rank))
    size = tuple(rng.integers(5, 25, rank).tolist())
    matrix = [matrix, np.diag(matrix), np.column_stack([matrix, rng.normal(0, 3, rank)])][rng.integers(3)]
    return {"matrix": matrix, "offset": rng.normal(0, 3, rank), "output_shape": size}


@pytest.mark.filterwarnings("ignore:It is recommended")
@spread(
    60,
    function=FUNCTIONS,
    order=[0, 1, 2, 3, 4, 5, 0, 1, 3],
    mode=MODES,
    rank=[1, 2, 2, 3],
    dtype=["uint8", "int16", "int64", "float32", "float64"],
    prefilter=[True, True, True, False],
)
def test_against_scipy(rng, function, order, mode, rank, dtype, prefilter):
    for _ in range(3):
        # SciPy's prefilter for "reflect" is inexact on short axes.
        shape = tuple(rng.integers(14, 26, max(rank, 1 + (function == "rotate"))).tolist())
        x = noise(rng, shape, "float64").astype(dtype) if dtype != "uint8" else noise(rng, shape)
        given = arguments_for(rng, function, shape) | {"order": order, "mode": mode, "cval": 7, "prefilter": prefilter}
        actual = getattr(ours, function)(x, **given)
        assert_agrees(actual, getattr(ndimage, function)(x, **given))
        if actual.dtype.kind in "iu":  # only a near-tie may round the other way
            unrounded, limits = getattr(ndimage, function)(x, **given, output=float), np.iinfo(dtype)
            assert_allclose(actual, np.clip(unrounded, limits.min, limits.max), rtol=0, atol=0.503)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "int64"])
def test_halves_round_away_from_zero(rng, dtype):
    x = noise(rng, (9, 33), "int8").astype(dtype)
    assert_array_equal(*(library.shift(x, (0, 0.5), order=1) for library in (ours, ndimage)))
    assert_array_equal(*(library.zoom(x, (17 / 9, 65 / 33), order=1) for library in (ours, ndimage)))


@pytest.mark.parametrize("mode", MODES)
def test_ties_of_order_zero(mode):
    x, points = np.arange(10.0), np.arange(-45, 45, 0.5)[None]
    assert_array_equal(*(library.map_coordinates(x, points, order=0, mode=mode) for library in (ours, ndimage)))


def test_many_axes(rng):
    x = noise(rng, (3, 4, 5, 6, 3), "float64")
    for function, given in [
        ("zoom", (1, 1, 2, 1.5, 1)),
        ("zoom", 2),
        ("shift", (0.3, -1.2, 0.1, 0.7, 1)),
        ("rotate", 20),
        ("affine_transform", np.array([1, 1, 0.7, 1.2, 1])),
    ]:
        assert_agrees(*(getattr(library, function)(x, given, order=1, mode="mirror") for library in (ours, ndimage)))
    with pytest.raises(TypeError, match="3 axes"):
        rw.plan(ours.map_coordinates, rw.Spec(x.shape, x.dtype), np.zeros((5, 2)))


@spread(24, order=range(6), mode=MODES, dtype=["uint8", "float64", "complex64"], prefilter=[True, True, False])
def test_more_than_three_axes_can_be_mixed(rng, order, mode, dtype, prefilter):
    x = noise(rng, (14, 15, 14, 14) if order > 1 else (3, 4, 5, 6, 7)).astype(dtype)
    x = x + 1j * x[::-1] if dtype == "complex64" else x
    options = {"order": order, "mode": mode, "cval": 7, "prefilter": prefilter}
    points = (rng.uniform(-0.2, 1.1, (300, x.ndim)) * x.shape).T
    points[0, :60] = rng.integers(-80, 80, 60) / 2
    assert_agrees(*(library.map_coordinates(x, points, **options) for library in (ours, ndimage)))
    given = np.eye(x.ndim) + rng.normal(0, 0.2, (x.ndim, x.ndim)), 0.37, (3, 4, 2, 3, 2)[: x.ndim]
    assert_agrees(*(library.affine_transform(x, *given, **options) for library in (ours, ndimage)))
    assert_allclose(ours.map_coordinates(x, np.full((x.ndim, 1), np.nan), **options), 7)


def test_the_output_may_have_more_axes_than_the_input(rng):
    x, given = noise(rng, (9, 9), "float32"), (rng.uniform(0, 1, (2, 4)), 0.5, (2, 3, 4, 2))
    assert_agrees(*(library.affine_transform(x, *given) for library in (ours, ndimage)))


@pytest.mark.parametrize("output", [np.uint8, "float32", np.dtype(">f8"), np.int64, np.complex64])
def test_output_is_a_type_or_an_array(rng, output):
    x = noise(rng, (20, 30), "float64")
    if np.dtype(output).kind == "c":
        x = x + 1j * x[::-1]
    expected = ndimage.shift(x, 1.3, output)
    assert_agrees(ours.shift(x, 1.3, output), expected)
    out = np.zeros((20, 60), output)[:, ::2]
    assert ours.shift(x, 1.3, out) is out
    assert_agrees(out, expected)


def test_order_zero_copies_wide_integers_exactly():
    assert_array_equal(ours.zoom(np.array([2**53 + 1, 7]), 2, order=0), [2**53 + 1] * 2 + [7] * 2)


def test_the_last_sample_of_a_zoom_is_never_outside():
    for count in range(2, 80):
        assert ours.zoom(np.ones(30), count / 30, order=1)[-1] == 1


def test_plans(rng):
    x, spec = noise(rng, (20, 30), "float32"), rw.Spec((20, 30), "float32")
    calls = {"zoom": 1.5, "shift": 1.5, "rotate": 20, "affine_transform": np.eye(2), "map_coordinates": np.ones((2, 5))}
    for name, argument in calls.items():
        plan, expected = (
            rw.plan(getattr(ours, name), spec, argument, order=1),
            getattr(ndimage, name)(x, argument, order=1),
        )
        assert (plan.shape, plan.dtype) == (expected.shape, expected.dtype)
        assert_agrees(plan(x), expected)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("order", lambda x: ours.zoom(x, 2, order=6)),
        ("mode", lambda x: ours.zoom(x, 2, mode="edge")),
        ("zoom", lambda x: ours.zoom(x, (2, 2, 2))),
        ("output", lambda x: ours.shift(x, 1, np.zeros(3))),
        ("coordinates", lambda x: ours.map_coordinates(x, np.zeros((3, 4)))),
        ("matrix", lambda x: ours.affine_transform(x, np.eye(4))),
    ],
)
def test_errors_are_scipys_and_name_the_argument(name, call):
    with pytest.raises(RuntimeError, match=name):
        call(np.zeros((5, 5)))
