"""Dask's side: the tasks of a result, and how they come by their windows."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask
import dask.array
import dask.core
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from rewarp.chunked import readers
from rewarp.chunked.readers import Reader, Stage
from rewarp.chunked.tilings import Tiling, budget, chunk_size, first_lengths
from rewarp.chunked.windows import Box, Lengths, Window, assemble

_MOST_READS = 6  # of each stored pixel, if tasks read for themselves


def pulled(label: str, token: Any, x: Any, tiling: Tiling, solve: Callable[..., Any], dtype: Any) -> Any:
    """The result as tasks that read `x` for themselves, or None where that does not pay. See `readers`."""
    if not (source := readers.repeatable(x)):
        return None
    stage, lengths = Stage(solve, source, dtype, tiling), first_lengths(x, tiling.shape)
    for axis in tiling.layout.spatial:  # a larger window wastes less on the chunks at its rim
        lengths[axis] = min(4 * lengths[axis], tiling.shape[axis])
    fitted = stage.fitted(tuple(lengths))
    if tiling.reads(fitted, x.shape, source.lengths) > _MOST_READS * max(1, math.prod(tiling.shape) / x.size):
        return None
    graph = Graph(label, (token, "pulled"), x, tiling.shape, fitted)
    graph.add_stage(stage)
    return graph.array(dtype)


class Graph:
    """The tasks of one result."""

    def __init__(self, label: str, token: Any, source: Any, shape: Lengths, lengths: Lengths) -> None:
        self.name = f"{label}-{dask.base.tokenize(token, source, lengths, budget())}"
        self.chunks = dask.array.core.normalize_chunks(lengths, shape)
        self._source, self._tasks, self._inputs = source, dict[Any, Any](), list[Any]()
        if isinstance(source, dask.array.Array):
            self._edges = _edges(source.chunks)

    def blocks(self) -> Iterator[tuple[Lengths, tuple[range, ...]]]:
        """Each chunk's number and indices, along every axis."""
        spans = [list(enumerate(itertools.starmap(range, itertools.pairwise(edges)))) for edges in _edges(self.chunks)]
        for parts in itertools.product(*spans):
            yield tuple(zip(*parts, strict=True))  # type: ignore[misc]

    def key(self, array: Any, number: Lengths) -> Any:
        if not any(array is known for known in self._inputs):
            self._inputs.append(array)
        return (array.name, *number)

    def add(self, number: Lengths, work: Callable[..., Any], window: Window, is_read: bool = True) -> None:
        """A task `work(pixels of the window)`. Unless the window `is_read`, they are zeros."""
        source = self._source
        pieces = list(window.pieces(self._edges)) if is_read else []
        keys, cuts = [self.key(source, chunk) for chunk, _, _ in pieces], [cut for _, cut, _ in pieces]
        sizes = [math.prod(map(tuple.__getitem__, source.chunks, chunk)) for chunk, _, _ in pieces]
        if len(pieces) > 1 and sum(sizes) * source.itemsize > chunk_size():  # too much to hold: cut pieces out first
            for place, (key, cut) in enumerate(zip(keys, cuts, strict=True)):
                keys[place], cuts[place] = ("piece-" + self.name, *number, place), ()
                self._tasks[keys[place]] = (functools.partial(_cut_out, cut), key)
        places = [place for _, _, place in pieces]
        task = functools.partial(_on_pieces, work, window.shape, source.dtype, places, cuts)
        self._tasks[self.name, *number] = (task, *keys)

    def add_reading(self, number: Lengths, work: Callable[..., Any], keys: Sequence[Any]) -> None:
        """A task `work(reader, *chunks of the keys)` that finds out for itself which windows it needs."""
        reader = "reader-" + self.name
        if reader not in self._tasks:
            self._tasks[reader] = (dask.core.literal(Reader(self._source)),)
        self._tasks[self.name, *number] = (work, reader, *keys)

    def add_stage(self, stage: Stage) -> None:
        key = readers.key_of(self.name)
        self._tasks[key] = (dask.core.literal(stage),)
        for number, spans in self.blocks():
            self._tasks[self.name, *number] = (functools.partial(Stage.solve, spans=spans), key)

    def array(self, dtype: Any, dropped: int | None = None) -> Any:
        """`dropped` is an axis of length 1 that the chunks lack."""
        tasks, chunks = self._tasks, self.chunks
        if dropped is not None:
            chunks = chunks[:dropped] + chunks[dropped + 1 :]
            tasks = {
                key[: dropped + 1] + key[dropped + 2 :] if key[0] == self.name else key: task
                for key, task in tasks.items()
            }
        graph = HighLevelGraph.from_collections(self.name, tasks, self._inputs)
        return dask.array.Array(graph, self.name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _edges(chunks: Sequence[Lengths]) -> list[list[int]]:
    return [[0, *itertools.accumulate(lengths)] for lengths in chunks]


def _cut_out(cut: Box, chunk: Any) -> Any:
    return np.array(chunk[cut])


def _on_pieces(
    work: Callable[..., Any], shape: Lengths, dtype: Any, places: list[Box], cuts: list[Box], *chunks: Any
) -> Any:
    return work(assemble(shape, dtype, places, (chunk[cut] for chunk, cut in zip(chunks, cuts, strict=True))))
