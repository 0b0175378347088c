"""What is read, when, and how much is held at once."""

import subprocess
import sys
import tracemalloc

import dask
import dask.array as da
import numpy as np
import psutil
import pytest

import rewarp as rw
from benchmarks import chunked


def watched(shape, chunks):
    """An array of noise, and the list of the chunks that have been computed."""
    seen = []

    def make(block_id):
        seen.append(block_id)
        return np.random.default_rng(block_id).integers(0, 256, chunks, np.uint8)

    blocks = da.core.normalize_chunks(chunks, shape)
    return da.map_blocks(make, chunks=blocks, meta=np.empty((0, 0), np.uint8), name=f"watched-{id(seen)}"), seen


def identity_map(x, lazy):
    return tuple((da.indices(x.shape, chunks=x.chunks) if lazy else np.indices(x.shape))[::-1])


@pytest.mark.parametrize(
    ("operation", "most"),
    [
        (lambda x: rw.resize(x, (400, 400), method="lanczos"), 9),
        (lambda x: rw.resize(x, (400, 400), border="wrap"), 16),
        (lambda x: rw.rotate(x, 10, border="reflect"), 9),
        (lambda x: rw.warp(x, [[1, 0, 30], [0, 1, 30]], border="wrap"), 4),
        (lambda x: rw.warp(x, [[1, 0, 300], [0, 1, 300]]), 0),
        (lambda x: rw.remap(x, identity_map(x, lazy=False)), 4),
        (lambda x: rw.remap(x, identity_map(x, lazy=True)), 4),
    ],
)
def test_a_chunk_reads_only_its_window_and_only_when_asked(operation, most):
    x, seen = watched((640, 640), (64, 64))
    result = operation(x)
    assert not seen
    result.blocks[0, 0].compute()
    assert min(most, 1) <= len(seen) <= most


def peak(work):
    work()  # compiling takes memory too
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "operation",
    [
        lambda x: rw.resize(x, (2, 2)),
        lambda x: rw.warp(x, np.eye(2, 3) / 200, (30, 30)),
        lambda x: rw.warp(x, [[200, 0, 0], [0, 200, 0], [0, 1e-3, 1]], (30, 30), inverse=True),
        lambda x: rw.remap(x, da.random.default_rng(0).uniform(0, 6144, (40, 40, 2))),
    ],
)
def test_strong_shrinks_and_wild_maps_hold_little(operation):
    x, _ = watched((6144, 6144), (512, 512))
    with dask.config.set({"array.chunk-size": "4MiB"}):
        assert peak(operation(x).compute) < x.nbytes / 4


def test_memory_maps_are_not_copied(tmp_path, rng):
    x = np.memmap(tmp_path / "x", np.uint8, "w+", shape=(3000, 3000))
    out = np.memmap(tmp_path / "out", np.uint8, "w+", shape=x.shape)
    x[:] = rng.integers(0, 256, 3000, np.uint8)
    for operation in (
        lambda **out: rw.resize(x, x.shape, box=(0, 0, 2000, 2000), **out),
        lambda **out: rw.rotate(x, 9, **out),
    ):
        assert peak(lambda: operation(out=out)) < x.nbytes / 8  # noqa: B023
        np.testing.assert_array_equal(out, operation())


def test_equal_calls_share_their_tasks_and_others_do_not():
    x = da.ones((40, 40), chunks=20)
    names = [rw.rotate(x, 5).name, rw.rotate(x, 6).name, rw.rotate(x + 1, 5).name, rw.rotate(x, 5, fill=1).name]
    names += [rw.resize(x, (9, 9), method=rw.Cubic(a)).name for a in (-0.5, -0.75)]
    assert len(set(names)) == len(names)
    assert rw.rotate(x, 5).name == names[0]


def test_errors_come_at_once():
    x = da.ones((40, 40), chunks=20)
    with pytest.raises(ValueError, match="method"):
        rw.resize(x, (9, 9), method="best")
    with pytest.raises(TypeError, match="store"):
        rw.resize(x, (9, 9), out=np.empty((9, 9)))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        rw.resize(x[x[:, 0] > 0], (9, 9))
    assert rw.resize(x, (0, 9)).compute().shape == (0, 9)


def test_dask_is_not_imported_unasked():
    code = "import sys, rewarp, rewarp.cli.app; rewarp.resize([[1.0]], (2, 2)); assert 'dask' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_on_a_cluster_that_loses_a_worker(tmp_path, rng):
    with dask.config.set(scheduler=None), chunked.cluster(tmp_path):
        processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [socket for process in processes for socket in process.net_connections()]
        assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
        source = chunked.create_image(tmp_path / "source.zarr", 1024, 96)
        with dask.config.set({"array.chunk-size": "1MiB"}):  # as for an image beyond memory
            chunked.rotate_and_shrink(source, tmp_path / "result.zarr", kills=True)
        pixels = source.compute()
        np.testing.assert_array_equal(da.from_zarr(tmp_path / "result.zarr"), chunked.edit(pixels))
        np.testing.assert_array_equal(chunked.edit(source), chunked.edit(pixels))

        coords = rng.uniform(0, 300, (20, 20, 2))
        for x in (source, source.persist()):
            np.testing.assert_array_equal(rw.remap(x, da.from_array(coords, 10)), rw.remap(pixels, coords))
