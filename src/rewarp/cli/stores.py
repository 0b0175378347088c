"""Arrays on disk, `.npy` and Zarr, which are never held in memory whole."""

from __future__ import annotations

import math
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import rewarp

SUFFIXES = (".npy", ".zarr")

bars: Any = None  # Rich's progress display, while there is one
interrupted = threading.Event()  # an array can take hours, so it stops at the next chunk


def is_zarr(path: Path) -> bool:
    """Whether it is the folder of a Zarr array or group."""
    return any((path / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def is_zarr_array(path: Path) -> bool:
    zarr = _dask_and_zarr()[1] if is_zarr(path) else None
    return zarr is not None and isinstance(zarr.open(path, mode="r"), zarr.Array)


def is_store(path: Path) -> bool:
    return path.suffix.lower() == ".npy" or is_zarr(path)


def open_store(path: Path) -> Any:
    """A memory map, or a Dask array."""
    if not is_zarr(path):
        return np.lib.format.open_memmap(path, "r")
    dask, zarr = _dask_and_zarr()
    stored = zarr.open(path, mode="r")
    if not isinstance(stored, zarr.Array):
        names = ", ".join(sorted(stored.keys())[:6]) or "nothing"
        raise ValueError(f"it is a Zarr group that holds {names}; add the name of an array to the path")
    return dask.from_zarr(stored)


def lazy(array: Any) -> Any:
    if not isinstance(array, np.ndarray):
        return array
    # Dask would copy an array, and hash it for a name.
    dask = _dask_and_zarr()[0]
    chunks = dask.core.normalize_chunks("16MiB", array.shape, dtype=array.dtype)
    return dask.map_blocks(
        lambda block_info: array[tuple(slice(*span) for span in block_info[None]["array-location"])],
        chunks=chunks,
        meta=np.empty((0,) * array.ndim, array.dtype),
        name=f"mapped-{id(array)}",
    )


def create_npy(path: Path, shape: tuple[int, ...], dtype: Any) -> Any:
    needed, free = math.prod(shape) * np.dtype(dtype).itemsize, shutil.disk_usage(path.parent).free
    if needed > free:  # a write to a map on a full disk kills the process
        raise ValueError(f"the result needs {needed:,} bytes, but its disk has {free:,} free")
    return np.lib.format.open_memmap(path, "w+", dtype, shape)


def write_store(array: Any, path: Path) -> None:
    if path.suffix.lower() == ".zarr":
        array, zarr = lazy(array), _dask_and_zarr()[1]
        array = array.rechunk(array.chunksize)
        _store(array, zarr.create_array(path, shape=array.shape, chunks=array.chunksize, dtype=array.dtype))
    elif isinstance(array, np.ndarray):
        create_npy(path, array.shape, array.dtype)[...] = array
    else:
        _store(array, create_npy(path, array.shape, array.dtype))


def _store(array: Any, target: Any) -> None:
    bar = bars and bars.add_task("chunks", total=array.npartitions)

    def counted(chunk: Any) -> Any:
        if interrupted.is_set():
            raise InterruptedError
        if bars:
            bars.advance(bar)
        return chunk

    # Leaving the pool waits for its tasks, so that none writes to a target that has been cleared away.
    with ThreadPoolExecutor(rewarp.get_threads()) as pool:
        array.map_blocks(counted, meta=array._meta, name=f"counted-{array.name}").store(target, lock=False, pool=pool)
    if bars:
        bars.remove_task(bar)


def _dask_and_zarr() -> tuple[Any, Any]:
    try:
        import dask.array
        import zarr
    except ModuleNotFoundError as error:
        raise ValueError(f"Zarr needs {error.name}; pip install 'rewarp[dask]'") from None
    return dask.array, zarr
