"""A chunked result is the whole one. Every window lies against an inaccessible page, so no kernel may leave it."""

import itertools

import dask
import dask.array as da
import numpy as np
import pytest
import zarr

import rewarp as rw
from rewarp.chunked import graphs, readers, windows
from tests.support.memory import guarded

BORDERS = ["constant", "edge", "reflect", "symmetric", "wrap"]
TURN = np.array([[0.9, 0.5, -30.3], [-0.4, 1.1, 12.7]])
HORIZON = np.array([[1, 0.2, -10], [0.1, 1, 4], [0.002, -0.02, 1]])


@pytest.fixture(autouse=True)
def guard_pages(monkeypatch):
    ends = itertools.cycle(["first", "last", "last"])
    for module in (graphs, readers):
        monkeypatch.setattr(module, "assemble", lambda *given: guarded(windows.assemble(*given), next(ends)))


def noise(rng, shape, dtype="uint8"):
    return rng.integers(0, 256, shape).astype(dtype)


def check(function, x, chunks, *arguments, chunk_size="128MiB", lazy_arguments=None, **options):
    expected = function(x, *arguments, **options)
    with dask.config.set({"array.chunk-size": chunk_size}):
        lazy = function(da.from_array(x, chunks), *(lazy_arguments or arguments), **options)
    assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
    if options.get("method") == "spline":
        np.testing.assert_allclose(lazy.compute(), expected, rtol=0, atol=255e-5)
    else:
        np.testing.assert_array_equal(lazy.compute(), expected, strict=True)
    return lazy


@pytest.mark.parametrize("border", [None, *BORDERS])
@pytest.mark.parametrize("size", [(67, 101), (170, 290), (150, 45)])
def test_resize_borders(rng, border, size):
    lazy = check(rw.resize, noise(rng, (150, 230, 3)), (40, 33, 3), size, method="cubic", border=border, fill=9)
    assert lazy.npartitions > 3


@pytest.mark.parametrize("method", ["nearest", "linear", "lanczos", "area", "label"])
def test_resize_methods_with_uneven_chunks(rng, method):
    chunks = ((1, 30, 2, 57), (50, 0, 3, 47, 20))
    check(rw.resize, noise(rng, (90, 120)), chunks, (71, 190), method=method)
    check(rw.resize, noise(rng, (90, 120)), chunks, (90, 53), method=method, box=(3.5, 0, 110, 90))


@pytest.mark.parametrize("like", ["pillow", "opencv", "torch", "tensorflow", "matlab"])
def test_resize_like(rng, like):
    check(rw.resize, noise(rng, (90, 120, 3)), (20, 20, 3), (61, 77), like=like)


def test_every_chunk_rounds_its_weights_as_the_whole_does(rng):
    """Only the outermost outputs have a weight of over a quarter, which costs all the weights a bit."""
    check(rw.resize, noise(rng, (400, 900)), (25, 50), (97, 219), like="torch", antialias=True)


@pytest.mark.parametrize("border", BORDERS)
def test_splines(rng, border):
    x = noise(rng, (150, 170), "float32")
    check(rw.resize, x, (40, 40), (120, 200), method="spline", border=border, fill=9)
    check(rw.warp, x, (40, 40), TURN, method="spline", border=border, fill=9)


@pytest.mark.parametrize(
    ("dtype", "options"),
    [
        ("uint8", {}),
        ("uint8", {"method": "lanczos", "border": "wrap"}),
        ("uint8", {"like": "pillow"}),
        ("uint8", {"alpha": True}),
        ("uint16", {"method": "area"}),
        ("float32", {"method": "spline"}),
        ("uint8", {"quant": rw.Quant(0.5, 3), "out_quant": rw.Quant(0.4, 9)}),
    ],
)
@pytest.mark.parametrize("size", [(3, 5), (21, 2)])
def test_a_strong_shrink_goes_pass_by_pass(rng, dtype, options, size):
    lazy = check(rw.resize, noise(rng, (200, 260, 4), dtype), (64, 64, 4), size, chunk_size="80kB", **options)
    assert sum(name.startswith("resize") for name in lazy.dask.layers) == 2


def test_reductions(rng):
    scores = noise(rng, (2, 6, 30, 40), "float32")
    check(rw.resize_argmax, scores, (1, 2, 16, 16), (70, 50), layout="NCHW")
    check(rw.resize_threshold, scores, (1, 2, 16, 16), (70, 50), 100, layout="NCHW")


def test_volumes(rng):
    x, chunks = noise(rng, (20, 30, 40), "int16"), (8, 16, 16)
    check(lambda x: rw.respace(x, (2.5, 0.7, 0.5), (2, 1, 1))[0], x, chunks)
    check(rw.resize, x, chunks, (3, 2, 4), chunk_size="20kB")
    check(rw.warp, x, chunks, np.eye(3, 4) + rng.normal(0, 0.2, (3, 4)), border=("wrap", "edge", "constant"))
    coords = rng.uniform(-5, 45, (6, 7, 8, 3)).astype(np.float32)
    check(rw.remap, x, chunks, coords, lazy_arguments=[da.from_array(coords, 5)], chunk_size="20kB")


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize("method", ["nearest", "linear", "cubic"])
def test_sampling(rng, border, method):
    x, chunks, options = noise(rng, (110, 140, 3)), (32, 48, 3), {"method": method, "border": border, "fill": (1, 2, 3)}
    check(rw.warp, x, chunks, TURN, (130, 200), **options)
    check(rw.warp, x, chunks, HORIZON, inverse=True, chunk_size="100kB", **options)
    coords = rng.uniform(-200, 300, (20, 30, 2)).astype(np.float32)
    coords[0, :4, 0] = np.nan, np.inf, -1e30, 1e9
    check(rw.remap, x, chunks, coords, chunk_size="40kB", **options)


def test_rotate(rng):
    x = noise(rng, (110, 140, 4))
    check(rw.rotate, x, (32, 48, 2), 33, expand=True, alpha=True)
    np.testing.assert_array_equal(rw.rotate(da.from_array(x, 50), 90, expand=True), np.rot90(x))


def test_a_batch_of_matrices(rng):
    matrices = TURN + rng.normal(0, 0.1, (3, 2, 3))
    check(rw.warp, noise(rng, (6, 3, 50, 60)), (4, 2, 32, 32), matrices, layout="CNHW")


@pytest.mark.parametrize("batch", [(), (3,)])
@pytest.mark.parametrize("spread", [2, 80])
def test_lazy_flow(rng, batch, spread):
    x, flow = noise(rng, (3, 70, 90, 3)), rng.normal(0, spread, (*batch, 70, 90, 2)).astype(np.float32)
    lazy, options = da.from_array(flow, 40), {"layout": "NHWC", "relative": True, "chunk_size": "160kB"}
    check(rw.remap, x, (2, 32, 32, 3), flow, lazy_arguments=[lazy], **options)
    check(rw.remap, x, (2, 32, 32, 3), flow, lazy_arguments=[(lazy[..., 0], flow[..., 1])], **options)


def test_only_the_positions_are_lazy(rng):
    x, coords = noise(rng, (50, 60)), rng.uniform(0, 50, (20, 30, 2))
    np.testing.assert_array_equal(rw.remap(x, da.from_array(coords, 16)).compute(), rw.remap(x, coords))
    np.testing.assert_array_equal(rw.warp(x, da.from_array(TURN)), rw.warp(x, TURN))


def test_other_types(rng):
    check(rw.resize, noise(rng, (50, 60), ">u2"), 20, (33, 44))
    check(rw.resize, noise(rng, (50, 60), "int64") << 54 | 1, 20, (33, 44), method="nearest")


def test_other_operations_are_one_task(rng):
    x, points = noise(rng, (50, 60)), rng.uniform(0, 50, (9, 2))
    assert check(rw.sample, x, 20, points).npartitions == 1
    with pytest.raises(ValueError, match="whole arrays"):
        rw.sample(da.zeros((50_000, 60_000)), points)


@pytest.mark.parametrize("border", BORDERS[1:])
def test_a_window_holds_what_the_border_leads_to_and_no_more(border):
    for length in (1, 2, 7):
        pixels = np.pad(np.arange(length), 30, border)
        for low, high in itertools.combinations(range(-30, 30), 2):
            held = itertools.chain(*windows.reached(border, low, high, length, 1))
            assert sorted(held) == sorted(set(pixels[low + 30 : high + 30]))


def is_pulled(lazy):
    return len(lazy.dask.layers) == 1


@pytest.mark.parametrize(("border", "method"), [("constant", "linear"), ("wrap", "linear"), ("reflect", "nearest")])
def test_a_large_store_is_read_by_each_task(rng, border, method):
    def edit(x):
        turned = rw.warp(x, TURN, (170, 190), method=method, border=border, alpha=True)
        wider = rw.resize(turned, (150, 260), method=method, border=border, fill=9)
        return turned, wider, rw.rotate(wider, 40, border=border), rw.warp(x, HORIZON, border=border)

    x = noise(rng, (150, 230, 4))
    with dask.config.set({"array.chunk-size": "100KiB"}):
        results = edit(da.from_zarr(zarr.array(x, chunks=(38, 46, 4))))
    assert all(map(is_pulled, results[:3]))
    for lazy, expected in zip(results, edit(x), strict=True):
        np.testing.assert_array_equal(lazy, expected)


def test_a_stage_gives_any_channels_and_images(rng):
    x, matrices = noise(rng, (3, 8, 70, 80)), TURN + rng.uniform(-0.1, 0.1, (3, 2, 3))

    def edit(x):
        return rw.resize(rw.warp(x, matrices, layout="NCHW", fill=range(8)), (90, 60), layout="NCHW")

    with dask.config.set({"array.chunk-size": "100KiB"}):
        lazy = edit(da.from_zarr(zarr.array(x, chunks=(1, 3, 20, 20))))
    assert is_pulled(lazy)
    np.testing.assert_array_equal(lazy, edit(x))


def test_only_what_is_cheap_is_repeated(rng):
    x = noise(rng, (400, 400))
    stored, strips = (da.from_zarr(zarr.array(x, chunks=chunks)) for chunks in ((50, 50), (400, 400)))
    with dask.config.set({"array.chunk-size": "32KiB"}):
        assert is_pulled(rw.rotate(stored[5:].T, 17))
        for source in (stored.map_blocks(np.invert), stored.persist(), strips, rw.resize(stored, (190, 190))):
            assert not is_pulled(rw.rotate(source, 17))
