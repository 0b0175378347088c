"""Dask's side: the size of chunks, and tasks that get their windows from the source's chunks."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import dask
import dask.array
import dask.core
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from rewarp.chunked import readers
from rewarp.chunked.readers import Reader, Stage, budget, chunk_lengths, chunk_size
from rewarp.chunked.windows import Box, Lengths, Window, assemble
from rewarp.ops.layout import Layout

_MOST_READS = 6  # of each stored pixel, if tasks read for themselves


def first_lengths(source: Any, shape: Lengths) -> list[int]:
    """Chunks like the source's for a result of this shape. An axis that is one chunk stays one."""
    triples = zip(chunk_lengths(source), source.shape, shape, strict=True)
    return [new if chunk == old else min(chunk, new) for chunk, old, new in triples]


class Tiling(NamedTuple):
    """What decides the lengths of a result's chunks."""

    shape: Lengths
    layout: Layout
    splits_channels: bool
    window: Callable[[Lengths], Lengths]  # about the shape that a chunk reads
    cost: Callable[[Lengths], float]  # the bytes of the largest array that its task holds

    @property
    def whole_axis(self) -> int | None:
        return None if self.splits_channels else self.layout.channel

    def fitted(self, lengths: Sequence[int], room: int) -> Lengths:
        """Halve a chunk along the axis that saves most, until it fits or that saves nothing more."""
        best = tuple(self.shape[axis] if axis == self.whole_axis else length for axis, length in enumerate(lengths))
        while self.cost(best) > room:
            axes = [axis for axis, length in enumerate(best) if length > 1 and axis != self.whole_axis]
            axes = [axis for axis in axes if axis != self.layout.channel or best[axis] > 4]
            halves = [(*best[:axis], (best[axis] + 1) // 2, *best[axis + 1 :]) for axis in axes]
            if not halves or min(map(self.cost, halves)) > 0.95 * self.cost(best):
                break
            best = min(halves, key=lambda half: (self.cost(half), max(half)))
        return best

    def reads(self, lengths: Lengths, source: Lengths, stored: Lengths) -> float:
        """About how often each pixel of a source is read, in chunks of the `stored` lengths, if each task reads."""
        touched = np.minimum(np.add(self.window(lengths), stored) - 1, source)
        counts = np.ceil(np.divide(self.shape, lengths))
        spatial = list(self.layout.spatial)
        return float(np.prod((touched * counts / source)[spatial]))


def pulled(label: str, token: Any, x: Any, tiling: Tiling, solve: Callable[..., Any], dtype: Any) -> Any:
    """The result as tasks that read `x` for themselves, or None where that does not pay. See `readers`."""
    if not (source := readers.repeatable(x)):
        return None
    # Such a task holds no chunks beside its window, and a large window wastes less on the chunks at its rim.
    room, lengths = 2 * budget(), first_lengths(x, tiling.shape)
    larger = [min(4 * length, whole) for length, whole in zip(lengths, tiling.shape, strict=True)]
    fitted = tiling.fitted(
        tiling.layout.reshaped(tuple(lengths), tuple(larger[at] for at in tiling.layout.spatial)), room
    )
    if tiling.reads(fitted, x.shape, source.lengths) > _MOST_READS * max(1, math.prod(tiling.shape) / x.size):
        return None
    graph = Graph(label, (token, "pulled"), x, tiling.shape, fitted)
    graph.add_stage(Stage(solve, source, dtype, tiling.fitted(tiling.shape, room), tiling.whole_axis))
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
