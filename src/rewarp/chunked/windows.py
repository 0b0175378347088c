"""The part of a source that one task holds: which pixels those are, and how they come together from chunks."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from rewarp.lang import float64
from rewarp.model import splines
from rewarp.model.borders import PERIODIC
from rewarp.model.filters import Filter, Spline

Runs = tuple[range, ...]
"""The indices that are held along an axis: one run, or two that meet at the seam of a wrapped border."""

Box = tuple[slice, ...]
Lengths = tuple[int, ...]


def halo(filter: Filter, is_double: bool) -> int:
    """How far beyond its taps a filter depends on the pixels: a spline's prefilter has no end, but fades."""
    if type(filter) is not Spline:
        return 0
    return splines.horizon(splines.POLES[filter.order][-1], float64) // (1 if is_double else 2) + 2


def reached(border: str | None, low: int, high: int, length: int, least: int) -> Runs:
    """What the taps from `low` up to `high` read, widened to `least` pixels."""
    high = max(high, low + least)
    if border == "wrap":
        start = low % length
        stop = start + high - low
        if high - low >= length:
            return (range(length),)
        return (range(start, stop),) if stop <= length else (range(start, length), range(stop - length))
    if border in PERIODIC:
        period = max(2 * length - 2, 1) if border == "reflect" else 2 * length
        turns = [end for end in (0, length - 1) if (end - low) % period < high - low]
        ends = [min(index % period, period - (border != "reflect") - index % period) for index in (low, high - 1)]
        low, high = min(ends + turns), max(ends + turns) + 1
    low = max(min(low, length - least), 0)
    return (range(low, min(max(high, low + least), length)),)


class Window(NamedTuple):
    """Runs for every axis of an array, spatial or not."""

    runs: tuple[Runs, ...]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(sum(map(len, runs)) for runs in self.runs)

    def pieces(self, edges: Sequence[Sequence[int]]) -> Iterator[tuple[tuple[int, ...], Box, Box]]:
        """For each piece: its chunk, its place in that and its place here. `edges` are those between the chunks."""
        for parts in itertools.product(*map(_cut, self.runs, edges)):
            yield tuple(zip(*parts, strict=True))


def _cut(runs: Runs, edges: Sequence[int]) -> Iterator[tuple[int, slice, slice]]:
    held = 0
    for run in runs:
        for chunk in range(bisect.bisect_right(edges, run.start) - 1, bisect.bisect_left(edges, run.stop)):
            start, stop = max(run.start, edges[chunk]), min(run.stop, edges[chunk + 1])
            if start < stop:
                yield chunk, slice(start - edges[chunk], stop - edges[chunk]), slice(held, held + stop - start)
                held += stop - start


def assemble(shape: tuple[int, ...], dtype: Any, places: Sequence[Box], pieces: Iterable[Any]) -> Any:
    """A window's pixels. Without pieces they are zeros, for a task whose results are all blank."""
    if len(places) == 1:
        return np.asarray(next(iter(pieces)), dtype)
    pixels = (np.empty if places else np.zeros)(shape, dtype)
    for place, piece in zip(places, pieces, strict=True):
        pixels[place] = piece
    return pixels
