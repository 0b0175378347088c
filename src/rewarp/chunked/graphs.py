"""Dask's side: the size of chunks, and tasks that get their windows from the source's chunks."""

from __future__ import annotations

import functools
import itertools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import dask
import dask.array
import dask.utils
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from rewarp.chunked.windows import Box, Window, assemble
from rewarp.ops.layout import Layout

Lengths = tuple[int, ...]


def chunk_size() -> int:
    return int(dask.utils.parse_bytes(dask.config.get("array.chunk-size")))


def budget() -> int:
    """The bytes of a task's window, and of its result. It also holds the chunks that the window overlaps."""
    return chunk_size() // 4


def chunk_lengths(array: Any) -> Lengths:
    return tuple(getattr(array, "chunksize", array.shape))


def first_lengths(source: Any, shape: Lengths) -> list[int]:
    """Chunks like the source's for a result of this shape. An axis that is one chunk stays one."""
    triples = zip(chunk_lengths(source), source.shape, shape, strict=True)
    return [new if chunk == old else min(chunk, new) for chunk, old, new in triples]


def fitted(lengths: Sequence[int], layout: Layout, splits_channels: bool, cost: Callable[[Lengths], float]) -> Lengths:
    """Halve a chunk along the axis that saves most, until it is within the budget or that saves nothing more."""
    best = tuple(lengths)
    while cost(best) > budget():
        axes = [axis for axis, length in enumerate(best) if length > 1]
        axes = [axis for axis in axes if axis != layout.channel or (splits_channels and best[axis] > 4)]
        halves = [(*best[:axis], (best[axis] + 1) // 2, *best[axis + 1 :]) for axis in axes]
        if not halves or min(map(cost, halves)) > 0.95 * cost(best):
            break
        best = min(halves, key=lambda half: (cost(half), max(half)))
    return best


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
            self._tasks[reader] = (functools.partial(_same, Reader(self._source)),)
        self._tasks[self.name, *number] = (work, reader, *keys)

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


class Reader:
    """Computes windows of an array from within a task, one chunk after another."""

    def __init__(self, array: Any) -> None:
        self.array, self.budget = array, budget()
        # Chunks that were persisted on a cluster can be had only through its scheduler.
        cluster = sys.modules.get("distributed")
        self._scheduler = None if cluster and cluster.futures_of(array) else dask.get

    def __call__(self, window: Window) -> Any:
        _, cuts, places = zip(*window.pieces([(0, length) for length in self.array.shape]), strict=True)
        pieces = (dask.compute(self.array[cut], scheduler=self._scheduler)[0] for cut in cuts)
        return assemble(window.shape, self.array.dtype, places, pieces)


def _edges(chunks: Sequence[Lengths]) -> list[list[int]]:
    return [[0, *itertools.accumulate(lengths)] for lengths in chunks]


def _same(value: Any) -> Any:
    return value


def _cut_out(cut: Box, chunk: Any) -> Any:
    return np.array(chunk[cut])


def _on_pieces(
    work: Callable[..., Any], shape: Lengths, dtype: Any, places: list[Box], cuts: list[Box], *chunks: Any
) -> Any:
    return work(assemble(shape, dtype, places, (chunk[cut] for chunk, cut in zip(chunks, cuts, strict=True))))
