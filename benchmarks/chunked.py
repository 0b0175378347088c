"""Rotate and shrink a Zarr image that is larger than the memory of the cluster; and compare warps with dask-image.

python -m benchmarks.chunked cluster [GIGABYTES ...]
python -m benchmarks.chunked peer
"""

import argparse
import contextlib
import logging
import math
import os
import signal
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import dask.array as da
import distributed
import numpy as np
import zarr

import rewarp as rw
from benchmarks.data import photograph
from benchmarks.work import Array

CHUNK = 1024


@contextlib.contextmanager
def cluster(folder: Path) -> Iterator[distributed.Client]:
    """Two worker processes of one thread and 1 GB each, which only this machine can reach."""
    with distributed.Client(
        n_workers=2,
        threads_per_worker=1,
        memory_limit="1GB",
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=logging.CRITICAL,  # a killed worker is reported at length
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},  # Dask always serves its health
        worker_dashboard_address=None,
        local_directory=str(folder),
        env={"REWARP_THREADS": "1"},
    ) as client:
        yield client


def _tile(side: int, block_id: tuple[int, ...]) -> Array:
    """No two chunks are alike, so a result that took a wrong one shows it."""
    return photograph((side, side)) ^ np.random.default_rng(block_id).integers(0, 16, (side, 1, 3), np.uint8)


def create_image(path: Path, side: int, chunk: int) -> da.Array:
    chunks = da.core.normalize_chunks((chunk, chunk, 3), (side, side, 3))
    _store(da.map_blocks(_tile, chunk, chunks=chunks, meta=np.empty((0, 0, 0), np.uint8)), path).compute()
    return da.from_zarr(path)


def _store(array: da.Array, path: Path) -> da.Array:
    """Without compression, which would take most of the time."""
    target = zarr.create_array(path, shape=array.shape, chunks=array.chunksize, dtype=array.dtype, compressors=None)
    return array.store(target, lock=False, compute=False)


def edit(image: Array) -> Array:
    return rw.resize(rw.rotate(image, 17), scale=0.3, method="lanczos")


def rotate_and_shrink(source: da.Array, target: Path, kills: bool = False) -> None:
    """If it `kills`, one worker sends itself SIGKILL once a third of the result is written."""
    result, marker = edit(source), target.with_suffix(".killed")
    if kills:
        result = result.map_blocks(_die_once, target, result.npartitions // 3, marker, meta=result._meta)
    _store(result, target).compute()
    assert marker.exists() == kills


def _die_once(chunk: Array, target: Path, written: int, marker: Path) -> Array:
    if not marker.exists() and sum(len(names) for _, _, names in os.walk(target)) > written:
        with contextlib.suppress(FileExistsError):
            marker.touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)
    return chunk


def _peak_megabytes() -> float:
    (line,) = (line for line in Path("/proc/self/status").read_text().splitlines() if line.startswith("VmHWM"))
    return int(line.split()[1]) * 1024 / 1e6


def _on_cluster(gigabytes: float) -> None:
    side = math.ceil(math.sqrt(gigabytes * 1e9 / 3) / CHUNK) * CHUNK
    with tempfile.TemporaryDirectory() as name, cluster(folder := Path(name)) as client:
        source, seconds = create_image(folder / "source.zarr", side, CHUNK), []
        rotate_and_shrink(source[: 4 * CHUNK, : 4 * CHUNK], folder / "compiled.zarr")
        os.sync()
        workers = client.run(os.getpid)
        for label in ("whole", "killed"):
            start = time.perf_counter()
            rotate_and_shrink(source, folder / f"{label}.zarr", kills=label == "killed")
            seconds.append(time.perf_counter() - start)
            if label == "whole":
                assert client.run(os.getpid) == workers, "a worker outgrew its memory and was restarted"
                peak = max(client.run(_peak_megabytes).values())
        is_same = (da.from_zarr(folder / "whole.zarr") == da.from_zarr(folder / "killed.zarr")).all().compute()
        print(
            f"{source.nbytes / 1e9:.2f} GB, {side} x {side}: {seconds[0]:.1f} s, {seconds[0] / side**2 * 1e9:.1f} ns a "
            f"pixel, a worker's peak {peak:.0f} MB; with a worker killed {seconds[1]:.1f} s, same result: {is_same}",
            flush=True,
        )
        assert is_same


def _against_peer() -> None:
    from dask_image.ndinterp import affine_transform

    turn = np.array([[math.cos(0.3), -math.sin(0.3)], [math.sin(0.3), math.cos(0.3)]])
    for shape, chunk, dtype in (
        ((4096,) * 2, 1024, "uint8"),
        ((4096,) * 2, 1024, "float32"),
        ((256,) * 3, 128, "int16"),
    ):
        x = da.from_array(photograph((4096, 4096), 1, dtype).reshape(shape), chunk).persist()
        linear = np.eye(x.ndim)
        linear[-2:, -2:] = turn
        offset = (np.eye(x.ndim) - linear) @ shape / 2
        matrix = np.column_stack([linear[::-1, ::-1], offset[::-1]])
        for method, order in (("nearest", 0), ("linear", 1), ("spline", 3)):
            times, results = [math.inf, math.inf], [None, None]
            for place in (0, 1) * 3:
                start = time.perf_counter()
                if place:
                    lazy = affine_transform(x, linear, offset, None, order, x.chunksize, prefilter=order > 1)
                else:
                    lazy = rw.warp(x, matrix, inverse=True, method=method)
                results[place] = lazy.compute()
                times[place] = min(times[place], time.perf_counter() - start)
            middle = tuple(slice(length // 4, -length // 4) for length in shape)  # the borders' rules differ
            error = abs(results[0][middle].astype(np.float32) - results[1][middle]).mean()
            print(
                f"{shape} {dtype} {method}: {times[0] * 1e3:.0f} ms, dask-image {times[1] * 1e3:.0f} ms, "
                f"{times[1] / times[0]:.1f}x, mean difference {error:.2g}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("what", choices=["cluster", "peer"])
    parser.add_argument("gigabytes", nargs="*", type=float, default=[0.8, 8])
    given = parser.parse_args()
    if given.what == "peer":
        _against_peer()
    else:
        for size in given.gigabytes:
            _on_cluster(size)
