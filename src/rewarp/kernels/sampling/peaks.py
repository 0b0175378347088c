"""Pool boxes as ONNX's RoiAlign does for its maximum: a bin takes the largest of its taps, each times its weight."""

from __future__ import annotations

import itertools
import math
from typing import NamedTuple

from rewarp import lang, targets
from rewarp.arrays import Element
from rewarp.kernels.sampling.staging import Strides, strides_of
from rewarp.lang import Array, Fields, Value, float64, int64, loop, pointer, select
from rewarp.model import formats
from rewarp.model.grid import Grid
from rewarp.model.positions import Boxes, Lattice


class _Record(NamedTuple):
    source: Strides
    result: Strides
    lengths: tuple[int, int]  # the source's
    bins: tuple[int, int]
    channels: int
    scale: float
    samples: int
    aligned: bool


def job(source: Grid, result: Grid, boxes: Boxes) -> targets.Job:
    """The operands are the result, the source, and dense float64 boxes that name images which the source has."""
    (height, width), (rows, columns) = source.size, result.size
    places = strides_of(source), strides_of(result), (width, height), (columns, rows)
    record = _Record(*places, source.channels, boxes.scale, boxes.samples, boxes.aligned)
    work = 2.0 * (boxes.samples or 2) ** 2 * result.batch * result.channels * rows * columns
    kernel = targets.kernel(_pool, source.element, result.element)
    return targets.Job(kernel, lang.pack(record), result.batch, 8 * source.channels, work, 3)


def _pool(source: Element, result: Element, record: Value, operands: Value, number: Value, scratch: Value) -> None:
    job, addresses, working = Fields(record, _Record), Array(operands, pointer), formats.float_for(source)
    box, peaks, channels = Array(addresses[2] + number * 40, float64), Array(scratch, working), job.channels
    image, plane = addresses[1] + box[0].to(int64) * job.source.batch, job.source.channel
    across, down = (
        Lattice.of(box[1 + axis], box[3 + axis], job.bins[axis], job.scale, job.samples, job.aligned != 0)
        for axis in range(2)
    )
    for row in loop(job.bins[1]):
        for column in loop(job.bins[0]):
            for channel in loop(channels):
                peaks[channel] = -math.inf
            for y in loop(down.samples):
                for x in loop(across.samples):
                    pairs = itertools.product(
                        _taps(down, row, y, job.lengths[1], job.source.y),
                        _taps(across, column, x, job.lengths[0], job.source.x),
                    )
                    taps = [(image + upper + left, (high * wide).to(working)) for (upper, high), (left, wide) in pairs]
                    for channel in loop(channels):
                        peak = peaks[channel]
                        for address, weight in taps:
                            stored = lang.load(address + channel * plane, formats.storage(source))
                            peak = lang.maximum(formats.widen(stored, source, working) * weight, peak)
                        peaks[channel] = peak
            target = addresses[0] + number * job.result.batch + row * job.result.y + column * job.result.x
            for channel in loop(channels):
                lang.store(target + channel * job.result.channel, formats.narrow(peaks[channel], result))


def _taps(lattice: Lattice, bin: Value, sample: Value, length: Value, stride: Value) -> list[tuple[Value, Value]]:
    """The offset and weight of a sample's two taps on one axis. Over a pixel outside, neither weighs anything."""
    position, last = lattice.first_position(sample) + bin.to(float64) * lattice.bin, (length - 1).to(float64)
    is_near, position = (position >= -1) & (position <= last + 1), lang.clamp(position, 0, last)
    cell = lang.floor(position)
    taps = (cell, cell + 1 - position), (lang.minimum(cell + 1, last), position - cell)
    return [(pixel.to(int64) * stride, select(is_near, weight, 0)) for pixel, weight in taps]
