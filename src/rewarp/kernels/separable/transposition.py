"""The transpose of an axis' table, as an axis of its own. Resizing with it gives the gradient of resizing."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from rewarp import arrays, lang, targets
from rewarp.lang import Array, Fields, Value, float64, pointer
from rewarp.model.filters import Filter, Listed
from rewarp.model.placements import Placement, Ratio
from rewarp.model.separable import Axis
from rewarp.model.windows import Window

_LANES = 4


class Transposed(NamedTuple):
    axis: Axis
    overhangs: tuple[int, int]  # its results include so many pixels of the border before the source, and after it
    weights: Any  # which must outlive the axis


def transposed(axis: Axis) -> Transposed:
    if axis.is_identity:
        return Transposed(axis, (0, 0), None)
    starts, weights = _table(axis)
    outputs, taps = np.nonzero(weights)
    pixels = starts[outputs] + taps
    before, after = -int(pixels.min(initial=0)), int(pixels.max(initial=axis.source - 1)) + 1 - axis.source
    pixels += before
    # The windows start evenly, as the kernels expect, and as late as leaves out no weight.
    step = min(1 / axis.step, axis.result) if axis.step else 0.0
    origin = math.floor(float((outputs - pixels * step).min(initial=axis.result)) * 2**16 + 2**-8) / 2**16 + 2**-8
    count = axis.source + before + after
    firsts = np.clip(np.floor(np.arange(count + _LANES) * step + origin), 0, axis.result - 1).astype(np.int64)
    places = outputs - firsts[pixels]
    rows = np.zeros((count + _LANES, 2 + max(int(places.max(initial=0)), min(1, axis.result - 1))))
    rows[:, 0], rows[pixels, 1 + places] = firsts, weights[outputs, taps]
    terms = (0.0, 0.0, float(arrays.address(rows)))
    listed = Axis(Listed(), Ratio(), terms, axis.result, count, step, 1.0, rows.shape[1] - 1)
    return Transposed(listed, (before, after), rows)


class _Record(NamedTuple):
    terms: tuple[float, float, float]
    stretch: float
    length: int
    taps: int
    outputs: int


def _table(axis: Axis) -> tuple[Any, Any]:
    """Each output's first tap, and its normalised weights."""
    outputs = axis.result + _LANES - 1 & -_LANES
    table = np.empty((1 + axis.taps, outputs))
    kernel = targets.kernel(_weigh, axis.filter, axis.placement, axis.border)
    record = lang.pack(_Record(axis.terms, axis.stretch, axis.source, axis.taps, outputs))
    targets.launch(targets.Job(kernel, record, 1, 0, table.size, 1), table)
    starts, weights = table[0, : axis.result], table[1:, : axis.result].T
    totals = weights.sum(1, keepdims=True)
    return starts.astype(np.int64), weights / np.where(totals == 0, 1, totals)


def _weigh(
    filter: Filter, placement: Placement, border: str | None, record: Value, operands: Value, _: Value, scratch: Value
) -> None:
    job, table = Fields(record, _Record), Array(lang.load(operands, pointer), float64)
    centres = placement.centres(job.terms[0], job.terms[1], job.terms[2], lang.lift(0))
    for output in lang.loop(0, job.outputs, _LANES):
        centre = centres(output.to(float64) + lang.lane_numbers(_LANES, float64))
        window = Window(filter, border, centre, job.stretch, job.length.to(float64), job.taps)
        lang.store(table.at(output), window.start)
        for tap in lang.loop(job.taps):
            lang.store(table.at((tap + 1) * job.outputs + output), window.weight(tap).repeat(_LANES))
