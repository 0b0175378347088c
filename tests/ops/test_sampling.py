"""Sampling against the reference, over many shapes and maps for each set of options."""

from dataclasses import dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rewarp as rw
from rewarp.lang import maximum
from rewarp.model.filters import Filter
from tests import reference
from tests.reference import axes
from tests.support import memory
from tests.support.accuracy import assert_accurate, assert_unbiased, assert_wins_vote
from tests.support.draw import (
    BORDERS,
    CHANNELS,
    FLOAT_TYPES,
    TYPES,
    lengths,
    matrix_to_source,
    noise,
    scattered_positions,
    shape_of,
    spatial_size,
    spread,
)

METHODS = ["nearest", "linear", "cubic", "lanczos", "mitchell", "spline", rw.Cubic(-0.75), rw.Lanczos(2), rw.Lanczos(4)]
METHODS += [rw.Spline(order) for order in (2, 4, 5)]


def draw_problem(rng, layout, channels, dtype, elements=30_000):
    """A source, its spatial size and an output size."""
    if "D" in layout:
        source, size = lengths(rng, 3, 30), spatial_size(rng, 3, elements // 6 // channels)
    else:
        source, size = spatial_size(rng, 2, 60_000 // channels), spatial_size(rng, 2, elements // channels)
    return noise(rng, shape_of(layout, source, channels), dtype), source, size


def draw_positions(rng, source, size):
    """A smooth map or a scattered one, sometimes on half pixels, where ties and zero weights are."""
    if rng.random() < 0.3:
        positions = scattered_positions(rng, source, size)
    else:
        positions = reference.warp_positions(matrix_to_source(rng, source, size), size, inverse=True)
    return np.round(2 * positions) / 2 if rng.random() < 0.2 else positions


def check(name, x, *arguments, reach=10_000, **options):
    actual, exact = (getattr(library, name)(x, *arguments, **options) for library in (rw, reference))
    assert actual.dtype == x.dtype
    assert_accurate(actual, exact, x, options.get("fill", 0), reach)
    if options.get("method") == "nearest":
        assert_array_equal(actual.astype(np.float64), exact)


@spread(
    35,
    dtype=["uint8", "uint8", "float32"],
    method=["linear", "linear", "linear", "nearest", "cubic"],
    border=["constant", *BORDERS],
    channels=[1, 3, 4, *CHANNELS],
    layout=["HWC", "HWC", "NHWC", "HWC", "NCHW"],
    name=["remap", "warp"],
)
def test_common_types(rng, dtype, method, border, channels, layout, name):
    for _ in range(12):
        x, source, size = draw_problem(rng, layout, channels, dtype)
        options = {"method": method, "border": border, "fill": noise(rng, channels, dtype).tolist(), "layout": layout}
        if name == "remap":
            check(name, x, draw_positions(rng, source, size).astype(np.float32), **options)
        else:
            check(name, x, matrix_to_source(rng, source, size, rng.random() < 0.4), size, inverse=True, **options)


@spread(
    36,
    dtype=TYPES,
    method=METHODS,
    border=[*BORDERS, ("wrap", "constant"), ("edge", "reflect")],
    channels=CHANNELS,
    layout=["HWC", "NHWC", "CHW"],
    storage=["contiguous", "contiguous", "cropped", "stepped", "reversed", "fortran"],
    map_type=["float32", "float64"],
)
def test_every_type_method_and_border(rng, dtype, method, border, channels, layout, storage, map_type):
    for _ in range(4):
        x, source, size = draw_problem(rng, layout, channels, dtype, 8000)
        options = {"method": method, "border": border, "fill": noise(rng, channels, dtype).tolist(), "layout": layout}
        positions = draw_positions(rng, source, size).astype(map_type)
        check("remap", memory.READABLE[storage](x), positions, reach=max(source), **options)


@spread(
    14,
    dtype=["uint8", "int16", "float32", "float32", "float64"],
    method=["linear", *METHODS[:6]],
    border=[*BORDERS, ("constant", "wrap", "edge")],
    layout=["DHW", "DHWC", "NCDHW"],
    name=["remap", "warp"],
)
def test_volumes(rng, dtype, method, border, layout, name):
    for _ in range(1 if method == "spline" else 4):
        x, source, size = draw_problem(rng, layout, 2, dtype)
        options = {"method": method, "border": border, "fill": 17, "layout": layout}
        if name == "remap":
            check(name, x, draw_positions(rng, source, size).astype(np.float32), **options)
        else:
            check(name, x, matrix_to_source(rng, source, size, rng.random() < 0.4), size, inverse=True, **options)


@spread(6, layout=["HW", "HWC", "DHW"], dtype=["uint8", "int32"], border=["constant", *BORDERS])
def test_label_votes_over_all_taps(rng, layout, dtype, border):
    labels = np.array([0, 3, 7, 100], dtype)
    for _ in range(4):
        x, source, size = draw_problem(rng, layout, 2, "uint8")
        x, positions = labels[x % 4], draw_positions(rng, source, size)

        def total_weight(label, x=x, positions=positions):
            return reference.remap(x == label, positions, border=border, fill=label == 7, layout=layout)

        actual = rw.remap(x, positions, method="label", border=border, fill=7, layout=layout)
        assert_wins_vote(actual, labels, total_weight)


@spread(6, dtype=FLOAT_TYPES, layout=["HW", "HWC", "DHW"], border=["constant", "reflect"])
def test_float_labels_vote_like_their_ranks(rng, dtype, layout, border):
    labels = np.array([-np.inf, -2.5, 1 / 3, 1 / 3 + 1e-12, 300, np.nan]).astype(dtype)
    labels = np.delete(labels, 3) if labels[2] == labels[3] else labels
    for _ in range(3):
        x, source, size = draw_problem(rng, layout, 2, "uint8")
        ranks, positions = x % len(labels), draw_positions(rng, source, size)
        options = {"method": "label", "border": border, "layout": layout}
        expected = labels[rw.remap(ranks, positions, fill=1, **options)]
        assert_array_equal(
            rw.remap(labels[ranks], positions, fill=-2.5, **options).astype(float), expected.astype(float)
        )


@dataclass(frozen=True)
class Lopsided(Filter):
    """A slanted tent with a notch: nothing that the built-in filters have in common holds."""

    radius: float = 2.0

    def weight(self, distance):
        return maximum(self.radius - abs(distance), 0) * (1 + 0.8 / self.radius * distance) - 1.5 * maximum(
            0.2 - abs(distance - 0.3), 0
        )

    def matrix(self, positions, length, border):
        taps = np.floor(positions)[:, None].astype(int) + np.arange(-9, 10)
        distance = taps - positions[:, None]
        weights = np.maximum(self.radius - abs(distance), 0) * (1 + 0.8 / self.radius * distance)
        weights -= 1.5 * np.maximum(0.2 - abs(distance - 0.3), 0)
        weights *= (~axes.is_outside(taps, length) | (border != "constant")) / weights.sum(1, keepdims=True)
        return np.einsum("pt,ptk->pk", weights, np.eye(length)[axes.fold(taps, length, border)])


@spread(6, radius=[1, 1.2, 2, 3.5], dtype=["uint8", "uint8", "float32"], border=BORDERS)
def test_any_filter_samples(rng, radius, dtype, border):
    x, points, filter = noise(rng, (9, 21, 3), dtype), rng.uniform(-50, 70, (2000, 2)), Lopsided(radius)
    across, down = filter.matrix(points[:, 0], 21, border), filter.matrix(points[:, 1], 9, border)
    exact = np.einsum("py,px,yxc->pc", down, across, x.astype(float))
    assert_accurate(rw.sample(x, points, method=filter, border=border), exact, x)


@pytest.mark.parametrize("radius", [0, 8.5, np.nan])
def test_a_filter_of_a_bad_radius_is_refused(radius):
    with pytest.raises(ValueError, match="radius"):
        rw.rotate(np.zeros((4, 4)), 5, method=Lopsided(radius))


def test_two_taps_of_uint8_that_are_not_linear(rng):
    check("rotate", noise(rng, (40, 70, 3)), 7.3, method=rw.Lanczos(1))


@spread(8, dtype=["uint8", "float32"], method=METHODS[:4], channels=[1, 3, 4, 5], layout=["HWC", "HWC", "CHW", "DHWC"])
def test_the_transparent_border(rng, dtype, method, channels, layout):
    for _ in range(5):
        x, source, size = draw_problem(rng, layout, channels, dtype, 8000)
        positions = draw_positions(rng, source, size).astype(np.float32)
        positions[rng.random(positions.shape) < 0.01] = np.nan
        out = noise(rng, shape_of(layout, size, channels), dtype)
        before, options = out.copy(), {"method": method, "border": "transparent", "layout": layout}
        assert rw.remap(x, positions, out=out, **options) is out
        assert_accurate(out, reference.remap(x, positions, out=before, **options), np.append(x, before))
        untouched = np.isnan(reference.remap(x, positions, out=np.full(out.shape, np.nan), **options))
        assert_array_equal(out[untouched], before[untouched])


@spread(6, dtype=["uint8", "uint8", "int16"], method=["linear", "cubic", "lanczos"], channels=[1, 3, 4])
def test_integer_results_are_unbiased(rng, dtype, method, channels):
    x, options = noise(rng, (151, 197, channels), dtype), {"method": method, "border": "reflect"}
    assert_unbiased(rw.rotate(x, 17, **options), reference.rotate(x, 17, **options))


@pytest.mark.parametrize(("dtype", "channels"), [("uint8", 1), ("uint8", 3), ("uint8", 4), ("float32", 1)])
def test_a_video_frame(rng, dtype, channels):
    check("rotate", noise(rng, (720, 1280, channels), dtype), 7.3)


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("relative", [False, True])
def test_forms_of_coords(rng, rank, batch, relative):
    source, size, layout = (5, 13, 37)[-rank:], (3, 9, 41)[-rank:], "NC" + "DHW"[-rank:]
    x = noise(rng, shape_of(layout, source), "float32")
    positions = scattered_positions(rng, source, batch + size).astype(np.float32) / (4 if relative else 1)
    check("remap", x, positions, relative=relative, layout=layout)
    check("remap", x, tuple(np.moveaxis(positions, -1, 0).copy()), relative=relative, layout=layout)


@pytest.mark.parametrize("storage", memory.READABLE)
def test_maps_in_any_storage(rng, storage):
    x, positions = noise(rng, (13, 37, 3)), scattered_positions(rng, (13, 37), (9, 41)).astype(np.float32)
    store = memory.READABLE[storage]
    assert_array_equal(rw.remap(x, store(positions)), rw.remap(x, positions))
    assert_array_equal(rw.remap(x, (store(positions[..., 0]), positions[..., 1].copy())), rw.remap(x, positions))


@pytest.mark.parametrize("map_type", ["float16", "int16", "int64"])
def test_maps_of_other_types_and_broadcast_maps(rng, map_type):
    columns, rows = rng.uniform(-2, 39, (1, 41)).astype(map_type), rng.uniform(-2, 15, (9, 1)).astype(map_type)
    check("remap", noise(rng, (13, 37, 3)), tuple(np.broadcast_to(part, (9, 41)) for part in (columns, rows)))


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize("perspective", [False, True])
def test_forms_of_matrix(rng, rank, perspective):
    source, size, layout = (5, 13, 37)[-rank:], (3, 9, 41)[-rank:], "NC" + "DHW"[-rank:]
    x = noise(rng, shape_of(layout, source), "float32")
    matrices = np.linalg.inv([matrix_to_source(rng, source, size, perspective) for _ in range(2)])
    for matrix in (matrices, matrices[0], -3 * matrices[0], matrices[:, :rank], matrices[0, :rank].astype(np.float32)):
        check("warp", x, matrix, size, layout=layout)
    check("warp", x, matrices, layout=layout)


@pytest.mark.parametrize(
    "options", [{}, {"center": (3.5, 10)}, {"expand": True}, {"method": "cubic", "fill": 9}], ids=str
)
def test_rotate(rng, options):
    for degrees in (-400.5, 1e-3, 30, 123):
        check("rotate", noise(rng, (*lengths(rng, 2, 100), 3)), degrees, **options)


@pytest.mark.parametrize("layout", ["HW", "HWC", "CHW", "NHW", "NCHW", "DHW", "NDHWC"])
def test_sample(rng, layout):
    for count in (1, 17, 3001):
        x, source, _ = draw_problem(rng, layout, 3, "float32")
        for batch in [(), (2,)] if "N" in layout else [()]:
            check("sample", x, scattered_positions(rng, source, (*batch, count)), layout=layout)


@spread(
    14,
    dtype=["float32", "float32", "float32", "uint8", "float16", "float64"],
    method=["linear", "linear", "nearest", rw.Cubic(-0.75)],
    border=BORDERS,
    channels=[1, 3, 35],
    layout=["NCHW", "NCHW", "NHWC", "NCDHW"],
    grid_layout=["last", "first"],
)
def test_grid_sample(rng, dtype, method, border, channels, layout, grid_layout):
    for align_corners in (False, True) * 3:
        x, source, size = draw_problem(rng, layout, channels, dtype, 10_000)
        grid = rng.uniform(-1.3, 1.3, (2, *size, len(size))).astype(np.float32)
        grid = grid if grid_layout == "last" else np.moveaxis(grid, -1, 1).copy()
        options = {"method": method, "border": border, "align_corners": align_corners, "grid_layout": grid_layout}
        check("grid_sample", x, grid, reach=max(source), **options | ({} if layout[1] == "C" else {"layout": layout}))


@pytest.mark.parametrize("rank", [2, 3])
@pytest.mark.parametrize(
    ("dtype", "grid_type"), [("float16", "float32"), ("float32", "float32"), ("float64", "float64")]
)
def test_affine_grid(rng, rank, dtype, grid_type):
    for options in ({}, {"align_corners": True}, {"grid_layout": "first"}):
        for size in [(1,) * rank, spatial_size(rng, rank), spatial_size(rng, rank)]:
            theta = rng.normal(size=(2, rank, rank + 1)).astype(dtype)
            grid = rw.affine_grid(theta, size, **options)
            assert grid.dtype == grid_type
            assert_accurate(grid, reference.affine_grid(theta, size, **options), theta)


@spread(
    8,
    dtype=["float32", "float32", "uint8", "float64"],
    layout=["NCHW", "NHWC"],
    channels=[3, 35],
    samples=[0, 0, 1, 2],
    aligned=[True, False],
    reduce=["mean", "mean", "max"],
)
def test_roi_align(rng, dtype, layout, channels, samples, aligned, reduce):
    for scale in (1.0, 0.25, 0.3):
        source = lengths(rng, 2, 60)
        starts = scattered_positions(rng, source, (9,))
        corners = np.hstack([starts, starts + rng.random((9, 2)) ** 2 * source[::-1]]) / scale
        boxes = np.column_stack([rng.integers(2, size=9), corners]).astype(np.float32)
        x, size = noise(rng, shape_of(layout, source, channels), dtype), lengths(rng, 2, 14)
        options = {"spatial_scale": scale, "samples": samples, "aligned": aligned, "reduce": reduce, "layout": layout}
        check("roi_align", x, boxes, size, reach=max(source), **options)


def test_roi_align_without_boxes():
    x = np.zeros((2, 3, 8, 8), np.float32)
    assert rw.roi_align(x, np.zeros((0, 5), np.float32), (4, 5), layout="NCHW").shape == (0, 3, 4, 5)
