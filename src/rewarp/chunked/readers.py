"""Readers, which give a task any window of an array without its depending on the array's chunks.

Neighbouring windows share chunks, so a scheduler that reads each chunk once holds a front of them that grows with the
image, and spills it. It is quicker for each task to read a large stored array for itself, and to redo its own window
of any resampling that lies in between.
"""

from __future__ import annotations

import itertools
import math
import sys
from collections.abc import Callable
from typing import Any

import dask
import dask.utils
import numpy as np

from rewarp.chunked.tilings import Tiling, budget, chunk_lengths, chunk_size
from rewarp.chunked.windows import Lengths, Window, assemble

_VIEWS = {"from-zarr", "array", "getitem", "transpose", "astype"}  # layers that cost little to repeat


class Reader:
    """Computes windows of an array, one chunk after another."""

    def __init__(self, array: Any) -> None:
        self.dtype, self.lengths, self.budget = array.dtype, chunk_lengths(array), budget()
        self.stored_bytes = array.nbytes
        # Chunks that were persisted on a cluster can be had only through its scheduler.
        cluster = sys.modules.get("distributed")
        self._array, self._scheduler = array, None if cluster and cluster.futures_of(array) else dask.get

    def __call__(self, window: Window) -> Any:
        _, cuts, places = zip(*window.pieces([(0, length) for length in self._array.shape]), strict=True)
        pieces = (dask.compute(self._array[cut], scheduler=self._scheduler)[0] for cut in cuts)
        return assemble(window.shape, self.dtype, places, pieces)


class Stage(Reader):
    """Computes windows of a result, in parts that are each `solve(spans, source)`."""

    def __init__(self, solve: Callable[..., Any], source: Reader, dtype: Any, tiling: Tiling) -> None:
        self.dtype, self.lengths, self.budget = dtype, source.lengths, source.budget
        self.stored_bytes = source.stored_bytes
        self._solve, self._source, self._tiling = solve, source, tiling

    def fitted(self, lengths: Lengths) -> Lengths:
        """A part holds no chunks beside its window, so it has more room than other tasks."""
        return self._tiling.fitted(lengths, 2 * self.budget)

    def __call__(self, window: Window) -> Any:
        longest = self.fitted(window.shape)
        edges = list(map(_even_edges, window.runs, longest))
        if (axis := self._tiling.whole_axis) is not None:
            edges[axis] = [0, longest[axis]]
        numbers, cuts, places = zip(*window.pieces(edges), strict=True)
        spans = (tuple(range(*ends[at : at + 2]) for ends, at in zip(edges, one, strict=True)) for one in numbers)
        pieces = (self.solve(part)[cut] for part, cut in zip(spans, cuts, strict=True))
        return assemble(window.shape, self.dtype, places, pieces)

    def solve(self, spans: tuple[range, ...]) -> Any:
        return self._solve(spans, self._source)


def _even_edges(runs: tuple[range, ...], longest: int) -> list[int]:
    counts = [math.ceil(len(run) / longest) for run in runs]
    parts = (np.linspace(run.start, run.stop, count + 1, dtype=int) for run, count in zip(runs, counts, strict=True))
    return sorted(set(map(int, itertools.chain(*parts))))


def key_of(name: str) -> str:
    """Of the task that holds the `Stage` of the array of this name."""
    return "stage-" + name


def repeatable(array: Any) -> Reader | None:
    """The reader of an array that is too large to hold and cheap to compute again."""
    if not dask.is_dask_collection(array) or array.nbytes <= chunk_size():
        return None
    layers = array.dask.layers
    sources = [name for name in layers if dask.utils.key_split(name) not in _VIEWS]
    if len(sources) == 1 and sources[0].startswith("original-"):  # how `from_array` names what it slices
        return Reader(array)
    if not (task := layers[array.name].get(key_of(array.name))):
        return None
    stage: Stage = task[0].data
    # After a strong shrink, a task would redo a large share of the whole work.
    return stage if 4 * array.nbytes >= stage.stored_bytes else None
