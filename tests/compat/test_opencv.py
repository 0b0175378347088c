"""`compat.opencv` against the installed OpenCV."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rewarp as rw
from rewarp.compat import opencv
from tests.support.draw import lengths, matrix_to_source, nearby_size, noise, scattered_positions, spread

TYPES = ["uint8", "uint8", "uint16", "int16", "float32", "float64"]
NAMES = ["NEAREST", "LINEAR", "CUBIC", "AREA", "LANCZOS4", "LINEAR_EXACT", "NEAREST_EXACT"]


@pytest.fixture(autouse=True)
def without_ipp():
    """With Intel's library, OpenCV's results depend on the CPU."""
    before = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(False)
    yield
    cv2.ipp.setUseIPP(before)


def image(rng, size, channels, dtype):
    """Wide integers keep to a few hundred levels, where OpenCV's float32 positions cost less than one."""
    shape = size + (channels,) * (channels > 1)
    return noise(rng, shape, dtype) if dtype[0] == "f" else noise(rng, shape).astype(dtype)


def assert_agrees(actual, expected, near_ties=0.0):
    """Integers within 1, floats within OpenCV's own float32 error, and perhaps a share that a near-tie moves."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    wrong = ~(np.abs(actual.astype(float) - expected) <= (1 if actual.dtype.kind in "iu" else 2e-2))
    assert wrong.reshape(*wrong.shape[:2], -1).any(-1).sum() <= np.ceil(near_ties * len(actual) * actual.shape[1])


def test_constants_have_opencvs_values():
    names = [name for name in vars(opencv) if name.startswith(("INTER_", "BORDER_", "WARP_", "ALGO_", "CV_"))]
    assert len(names) > 25
    assert {name: getattr(opencv, name) for name in names} == {name: getattr(cv2, name) for name in names}


@pytest.mark.x86_peer
@spread(42, method=NAMES, dtype=TYPES, channels=[1, 2, 3, 4])
def test_resize(rng, method, dtype, channels):
    flag = getattr(cv2, f"INTER_{method}")
    for _ in range(12):
        x = image(rng, lengths(rng, longest=90), channels, dtype)
        size = nearby_size(rng, x.shape[:2]) if rng.random() < 0.5 else lengths(rng, longest=90)
        given = {"dsize": size[::-1]}
        if rng.random() < 0.3 and min(x.shape[:2]) > 3:
            given = {"dsize": None, "fx": rng.choice([0.5, 2, 0.37, 1.7]), "fy": rng.choice([0.5, 0.3, 1.21])}
        actual, expected = (library.resize(x, **given, interpolation=flag) for library in (opencv, cv2))
        assert_agrees(actual, expected)
        if "NEAREST" in method or ("LINEAR" in method and dtype == "uint8"):
            assert_array_equal(actual, expected, f"{x.shape}, {given}")


@pytest.mark.x86_peer
@spread(
    60,
    function=["warpAffine", "warpPerspective", "remap"],
    method=NAMES[:5],
    dtype=TYPES,
    channels=[1, 2, 3, 4],
    border=["CONSTANT", "REPLICATE", "REFLECT", "WRAP", "REFLECT_101", "TRANSPARENT", "CONSTANT"],
)
def test_warps(rng, function, method, dtype, channels, border):
    flags, mode = getattr(cv2, f"INTER_{method}"), getattr(cv2, f"BORDER_{border}")
    for _ in range(4):
        source, size = (tuple(rng.integers(20, 70, 2).tolist()) for _ in range(2))
        x, old = image(rng, source, channels, dtype), image(rng, size, channels, dtype)
        matrix = matrix_to_source(rng, source, size, function == "warpPerspective")
        if method == "CUBIC" and border.startswith(
            ("WRAP", "REFLECT")
        ):  # far from the source OpenCV stops repeating it
            matrix, size, old = np.array([[1, 0.1, -5.3], [-0.1, 1, 3.4], [0, 0, 1]]), source, x
        rows = 3 if function == "warpPerspective" else 2
        if function == "remap":
            pairs = scattered_positions(rng, source, size).astype(np.float32)
            maps = (pairs, None) if rng.random() < 0.5 else (pairs[..., 0].copy(), pairs[..., 1].copy())
            given = {"map1": maps[0], "map2": maps[1], "interpolation": flags}
        elif rng.random() < 0.5:
            given = {"M": matrix[:rows], "dsize": size[::-1], "flags": flags | cv2.WARP_INVERSE_MAP}
        else:
            given = {"M": np.linalg.inv(matrix)[:rows], "dsize": size[::-1], "flags": flags}
        value = [77, (10, 20.4, 30), (1, 2, 3, 4)][rng.integers(3)]
        actual, expected = (
            getattr(library, function)(x, **given, dst=old.copy(), borderMode=mode, borderValue=value)
            for library in (opencv, cv2)
        )
        assert_agrees(actual, expected, 0.001 * (method == "NEAREST" and function != "remap"))


@pytest.mark.x86_peer
@spread(10, method=NAMES[:5], channels=[1, 2, 3], form=["fixed", "relative", "fixed relative"], border=[0, 1, 5, 0])
def test_fixed_point_and_relative_maps(rng, method, channels, form, border):
    x, old = image(rng, (40, 50), channels, "uint8"), image(rng, (33, 71), channels, "uint8")
    flags = getattr(cv2, f"INTER_{method}") | cv2.WARP_RELATIVE_MAP * ("relative" in form)
    pairs = rng.normal(0, 4, (33, 71, 2)) if "relative" in form else scattered_positions(rng, (40, 50), (33, 71))
    maps = pairs.astype(np.float32), None
    if "fixed" in form:
        maps = cv2.convertMaps(*maps, cv2.CV_16SC2, nninterpolation=method == "NEAREST" and channels > 1)
    assert_agrees(*(library.remap(x, *maps, flags, old.copy(), border) for library in (opencv, cv2)))


@pytest.mark.x86_peer
@pytest.mark.parametrize("channels", [1, 2])
def test_nearest_ties_go_opencvs_way(rng, channels):
    x, matrix = image(rng, (20, 30), channels, "uint8"), np.float32([[2, 0, 3], [0, 2, 1]])
    assert_array_equal(*(library.warpAffine(x, matrix, (70, 50), flags=0) for library in (opencv, cv2)))
    pairs = rng.integers(-4, 64, (20, 20, 2)).astype(np.float32) / 2
    assert_array_equal(*(library.remap(x, pairs, None, 0) for library in (opencv, cv2)))


@pytest.mark.parametrize("nearest", [False, True])
def test_convert_maps(rng, nearest):
    pairs = rng.uniform(-50, 300, (9, 37, 2)).astype(np.float32)
    planes, fixed = (pairs[..., 0].copy(), pairs[..., 1].copy()), cv2.convertMaps(pairs, None, cv2.CV_16SC2)
    conversions = [(planes, cv2.CV_16SC2), ((pairs, None), cv2.CV_16SC2), (planes, cv2.CV_32FC2)]
    for maps, form in conversions + [(fixed, cv2.CV_32FC1), (fixed, cv2.CV_32FC2)] * (not nearest):
        results = (library.convertMaps(*maps, form, nninterpolation=nearest) for library in (opencv, cv2))
        for actual, expected in zip(*results, strict=True):
            assert_array_equal(actual, expected, strict=True)


def test_rotation_matrix():
    assert_allclose(*(library.getRotationMatrix2D((10.3, 7), 33, 1.2) for library in (opencv, cv2)), rtol=1e-14)


@pytest.mark.x86_peer
def test_dst_is_written_if_it_suits_and_a_single_channel_loses_its_axis(rng):
    x, dst = noise(rng, (20, 30, 1)), np.zeros((7, 9), np.uint8)
    assert opencv.resize(x, (9, 7), dst) is dst
    assert_array_equal(dst, cv2.resize(x, (9, 7)))
    assert_array_equal(opencv.resize(x, (5, 4), dst), cv2.resize(x, (5, 4)), strict=True)
    assert_array_equal(opencv.warpAffine(x, np.eye(2, 3), None), x[..., 0], strict=True)


@pytest.mark.x86_peer
def test_singular_matrices_and_further_channels(rng):
    x = noise(rng, (9, 9, 6))
    for matrix in (np.zeros((2, 3)), np.float32([[1, 0, 4.3], [0, 1, 0]])):
        assert_agrees(*(library.warpAffine(x, matrix, (9, 9), borderValue=(1, 2, 3)) for library in (opencv, cv2)))


@pytest.mark.x86_peer
def test_plans(rng):
    x, spec, matrix = noise(rng, (20, 30, 3)), rw.Spec((20, 30, 3), "uint8"), np.float64([[1, 0.2, 1], [0, 1, 2]])
    assert_array_equal(rw.plan(opencv.resize, spec, (9, 7))(x), cv2.resize(x, (9, 7)))
    plan = rw.plan(opencv.warpAffine, spec, rw.Spec((2, 3), "float64"), (9, 7))
    assert_array_equal(plan(x, matrix), opencv.warpAffine(x, matrix, (9, 7)))
    assert rw.plan(opencv.remap, spec, rw.Spec((4, 5, 2), "float32"), None, 1).shape == (4, 5, 3)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("interpolation", lambda x: opencv.resize(x, (3, 3), interpolation=9)),
        ("dsize", lambda x: opencv.resize(x, (3.5, 3))),
        ("fx", lambda x: opencv.resize(x, None)),
        ("src", lambda x: opencv.resize(x[:0], (3, 3))),
        ("flags", lambda x: opencv.warpAffine(x, np.eye(2, 3), None, flags=opencv.INTER_LINEAR_EXACT)),
        ("M", lambda x: opencv.warpAffine(x, np.eye(3), None)),
        ("borderMode", lambda x: opencv.warpPerspective(x, np.eye(3), None, borderMode=7)),
        ("borderValue", lambda x: opencv.warpPerspective(x, np.eye(3), None, borderValue="red")),
        ("map1", lambda x: opencv.remap(x, np.zeros((3, 3)), np.zeros((3, 3)), 1)),
    ],
)
def test_errors_name_the_argument(name, call):
    with pytest.raises((ValueError, TypeError), match=name):
        call(np.zeros((5, 5), np.uint8))


def test_none_is_an_argument_left_out_and_numpy_s_floats_lose_nothing(rng):
    x, turn = rng.integers(0, 256, (20, 30, 3), np.uint8), ((3, 4), np.float32(17.3), np.float32(1.1))
    matrix = opencv.getRotationMatrix2D(*turn)
    assert_allclose(matrix, cv2.getRotationMatrix2D(*turn), rtol=0, atol=1e-14)
    assert_array_equal(opencv.resize(x, (9, 7), *[None] * 4), opencv.resize(x, (9, 7)))
    assert_array_equal(opencv.warpAffine(x, matrix, (9, 7), *[None] * 5), opencv.warpAffine(x, matrix, None)[:7, :9])
