"""Each special way through the sampler gives what the plain one does, on every target."""

import ctypes
import itertools
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rewarp as rw
from rewarp import arrays, targets
from rewarp.kernels import sampling as sampler
from rewarp.model.filters import FILTERS
from rewarp.model.positions import AFFINE
from rewarp.model.sampling import Sampling
from rewarp.ops.layout import parse_layout
from tests import reference
from tests.support.accuracy import assert_accurate
from tests.support.draw import noise, scattered_positions, shape_of
from tests.support.memory import guarded


@pytest.mark.parametrize(
    ("dtype", "channels", "method"), [("float32", 21, "linear"), ("uint16", 70, "cubic"), ("float64", 8, "nearest")]
)
def test_packed_planes_agree_with_single_planes(rng, target, dtype, channels, method):
    for source, size in [((9, 17), (21, 67)), ((3, 2), (5, 3)), ((16, 7), (13, 7))]:
        x, fill = noise(rng, (2, channels, *source), dtype), tuple(range(channels))
        options = {"layout": "NCHW", "method": method}
        positions = scattered_positions(rng, source, size)
        assert "packed from planes" in rw.plan(rw.remap, rw.Spec(x.shape, dtype), positions, **options).explain()
        planes = [rw.remap(x[:, [number]], positions, fill=number, **options) for number in fill]
        for end in ("first", "last"):
            out = guarded(np.zeros((2, channels, *size), dtype), end)
            rw.remap(guarded(x, end), positions, fill=fill, out=out, **options)
            assert_array_equal(out, np.concatenate(planes, 1))


def test_long_work_on_packed_planes_is_cut_into_tasks(rng, monkeypatch):
    x, matrix = noise(rng, (2, 9, 20, 23), "float32"), [[7, 1, 0], [0, 3, 1]]
    boxes = np.column_stack([rng.integers(0, 2, 13), np.sort(rng.uniform(0, 24, (13, 2, 2)), 1).reshape(13, 4)])
    monkeypatch.setattr(sys.modules["rewarp.kernels.sampling.job"], "_PACKED_TASK_WORK", 4000)
    assert_accurate(
        rw.warp(x, matrix, (50, 150), layout="NCHW"), reference.warp(x, matrix, (50, 150), layout="NCHW"), x
    )
    assert_accurate(rw.roi_align(x, boxes, 7), reference.roi_align(x, boxes, (7, 7)), x)


@pytest.mark.parametrize("reduce", ["mean", "max"])
def test_boxes_of_packed_planes(rng, reduce):
    x = noise(rng, (3, 19, 20, 23), "float32")
    corners = np.sort(rng.uniform(-4, 26, (12, 2, 2)), 1).reshape(12, 4)
    boxes = np.column_stack([rng.choice([0, 2], 12), corners])
    assert "packed from planes" in rw.plan(rw.roi_align, rw.Spec(x.shape, x.dtype), boxes, 7).explain()
    assert_accurate(rw.roi_align(x, boxes, 7, reduce=reduce), reference.roi_align(x, boxes, (7, 7), reduce=reduce), x)


@pytest.mark.parametrize(
    ("dtype", "channels", "method"),
    [("uint8", 3, "linear"), ("uint8", 4, "cubic"), ("float32", 3, "linear"), ("uint16", 2, "nearest")],
)
def test_reversed_channels(rng, target, dtype, channels, method):
    x, positions = noise(rng, (19, 23, channels), dtype), scattered_positions(rng, (19, 23), (9, 80))
    options = {"method": method, "fill": (1, 20, 70, 200)[:channels]}
    for end in ("first", "last"):
        actual = rw.remap(guarded(x, end)[..., ::-1], positions, **options)
        assert_array_equal(actual, rw.remap(x[..., ::-1].copy(), positions, **options))


@pytest.mark.parametrize("border", ["constant", "symmetric"])
@pytest.mark.parametrize("degrees", [1, 40, 90])
def test_wide_and_narrow_tiles_agree(rng, degrees, border):
    """Rows of a multiple of 512 bytes get narrow tiles where the matrix crosses them."""
    view = noise(rng, (150, 256), "uint16")[:, :203]
    rotated = rw.rotate(view, degrees, border=border)
    assert_array_equal(rotated, rw.rotate(view.copy(), degrees, border=border))
    assert_accurate(rotated, reference.rotate(view, degrees, border=border), view)


@pytest.mark.parametrize(
    ("dtype", "method", "border"),
    [
        ("uint8", "nearest", "wrap"),
        ("uint8", "linear", "constant"),
        ("uint8", "cubic", "edge"),
        ("int8", "linear", "reflect"),
    ],
)
def test_squares_agree_with_rows(rng, dtype, method, border):
    """Planes of bytes go in squares where those fit, which a source with a gap between its pixels never does."""
    options = {"method": method, "border": border, "layout": "CHW", "inverse": True}
    with targets.use(next(target for target in targets.runnable() if target.window == 64)):
        for source in [(16, 16), (17, 90), (75, 141)]:
            x = noise(rng, (2, *source), dtype)
            spaced = np.repeat(x, 2, -1)[..., ::2]
            for scale, angle in [(1, 0), (1, np.pi / 2), (0.1, 3), (1, 0.7), (1.45, 0.8), (2.1, 0.02), (3, 2)]:
                turn = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
                matrix = np.column_stack([turn, np.divide(source[::-1], 2) - turn @ (70, 21)])
                for end, rows in (("first", np.s_[:, ::-1]), ("last", np.s_[:, ::-1]), ("last", np.s_[:])):
                    out = guarded(np.zeros((2, 43, 128), dtype), end)
                    rw.warp(guarded(x, end)[rows], matrix, (43, 128), out=out, **options)
                    assert_array_equal(out, rw.warp(spaced[rows], matrix, (43, 128), **options))


@pytest.mark.parametrize(
    ("dtype", "channels", "layout"),
    [("uint8", 1, "HWC"), ("uint8", 4, "HWC"), ("int16", 2, "CHW"), ("float64", 1, "HWC")],
)
def test_shifts_flips_and_quarter_turns(rng, target, dtype, channels, layout):
    signs = itertools.product((1, -1), repeat=2)
    turns = [np.diag(pair)[::order] for pair in signs for order in (1, -1)] + [[[1, 1], [0, 1]], [[1, 0], [0, 0]]]
    cases = [((128, 128), (128, 128), 0.25, 1e-16), ((90, 150), (67, 83), 0.5, 0), ((131, 140), (35, 100), 0.47, 1e-3)]
    for turn, (source, size, shift, error) in itertools.product(turns, cases):
        matrix = np.column_stack(
            [turn, (np.array(source[::-1]) - 1 - np.dot(turn, np.array(size[::-1]) - 1)) / 2 + shift]
        )
        matrix[:, :2] += error * rng.normal(size=(2, 2))
        x, options = noise(rng, shape_of(layout, source, channels), dtype), {"method": "nearest", "layout": layout}
        expected = reference.warp(x, matrix, size, inverse=True, **options)
        for end in ("first", "last"):
            out = guarded(np.zeros(expected.shape, dtype), end)
            assert_array_equal(rw.warp(guarded(x, end), matrix, size, inverse=True, out=out, **options), expected)


@pytest.mark.parametrize(
    ("dtype", "layout", "channels", "options"),
    [
        ("uint8", "HWC", 1, {"fill": 9}),
        ("uint32", "NHWC", 2, {"method": "cubic", "border": ("wrap", "constant"), "fill": (5, 6)}),
        ("float32", "CHW", 9, {"method": "cubic"}),
        ("float32", "HWC", 3, {"border": "reflect"}),
    ],
    ids=str,
)
def test_what_scratch_memory_held_changes_nothing(rng, monkeypatch, dtype, layout, channels, options):
    jobs, make = [], sampler.job
    monkeypatch.setattr(sampler, "job", lambda problem: jobs.append(make(problem)) or jobs[-1])
    x = noise(rng, shape_of(layout, (37, 61), channels), dtype)
    positions = reference.warp_positions([[1.1, 0.3, -25], [-0.3, 0.9, 9]], (43, 107), True)
    expected = rw.remap(x, positions, layout=layout, **options)
    run = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)(jobs[0].kernel)
    for junk in (0, 0x7F, 0xFF, noise(rng, jobs[0].scratch + 64)):
        out, scratch = np.zeros_like(expected), np.empty(jobs[0].scratch + 64, np.uint8)
        operands = np.array([array.ctypes.data for array in (out, x, positions)])
        for task in range(jobs[0].tasks):
            scratch[:] = junk
            run(jobs[0].record, operands.ctypes.data, task, scratch.ctypes.data + 63 & -64)
        assert out.tobytes() == expected.tobytes()


@pytest.mark.parametrize("size", [(128, 1), (77, 1), (64, 3), (11, 5)])
def test_short_rows(rng, size):
    x, positions = noise(rng, (19, 23, 3)), scattered_positions(rng, (19, 23), size)
    assert_accurate(rw.remap(x, positions), reference.remap(x, positions), x)
    assert_accurate(rw.remap(x, positions, relative=True), reference.remap(x, positions, relative=True), x)


@pytest.mark.parametrize("border", ["edge", "reflect", "wrap"])
def test_a_single_row(rng, border):
    x, positions = noise(rng, (1, 40), "float32"), scattered_positions(rng, (1, 40), (6, 70))
    actual = rw.remap(guarded(x, "last"), positions, method="cubic", border=border)
    assert_accurate(actual, reference.remap(x, positions, method="cubic", border=border), x)


@pytest.mark.parametrize("method", ["linear", "cubic"])
@pytest.mark.parametrize("channels", [1, 3, 9])
def test_a_nan_spoils_only_the_pixels_that_weigh_it(rng, channels, method):
    x = noise(rng, (40, 150, channels), "float32")
    x[rng.random(x.shape) < 0.01] = np.nan
    shift = [[1, 0, 0.5], [0, 1, 2]]
    actual, exact = (library.warp(x, shift, method=method, layout="HWC") for library in (rw, reference))
    assert_array_equal(np.isnan(actual), np.isnan(exact))


def test_matrices_of_any_scale(rng):
    x, matrix = noise(rng, (30, 40)), np.array([[0.9, 0.2, 1], [-0.1, 1.1, 2], [0.001, 0.002, 1]])
    for scale in (2.0**-400, -(2.0**-20), 2.0**400):
        assert_accurate(rw.warp(x, matrix * scale), reference.warp(x, matrix), x)


@pytest.mark.parametrize("border", ["constant", "edge", "reflect"])
@pytest.mark.parametrize("method", ["linear", "cubic"])
def test_windows_give_their_part_of_the_whole(rng, method, border):
    x, matrix = noise(rng, (120, 200, 3)), np.array([[1.02, 0.1, -3], [-0.05, 0.97, 6]])
    whole = rw.warp(x, matrix, inverse=True, method=method, border=border)
    held, part = x[50:, 90:].copy(), np.zeros((47, 89, 3), np.uint8)
    source, result = (parse_layout("HWC").grid(arrays.inspect(array)) for array in (held, part))
    matrices = source._replace(batch=1, channels=1)
    options = FILTERS[method], (border,) * 2, (0,)
    problem = Sampling(source, result, AFFINE, (matrices,), *options, (120, 200), (50, 90), (73, 111), (0, 0))
    targets.launch(sampler.job(problem), part, held, matrix)
    assert_array_equal(part, whole[73:, 111:])


@pytest.mark.parametrize("border", ["constant", "edge", "symmetric", "wrap"])
def test_an_axis_too_long_for_biased_positions(rng, border):
    x = noise(rng, (3, 140_000))
    matrix = [[-4100.3, 0.5, 290_000], [0.01, 0.5, -1]]
    actual, exact = (library.warp(x, matrix, (9, 100), inverse=True, border=border) for library in (rw, reference))
    assert_accurate(actual, exact, x)
