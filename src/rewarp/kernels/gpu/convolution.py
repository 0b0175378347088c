"""The steps of a deformable convolution around its sampling: move each tap's position, and weigh the samples."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from rewarp import lang
from rewarp.arrays import Element, Pointer
from rewarp.kernels.gpu import tiles
from rewarp.kernels.gpu.access import Access, View
from rewarp.kernels.gpu.tiles import Tile, Tiling
from rewarp.kernels.sampling.staging import Strides, strides_of
from rewarp.lang import Array, Fields, Value, Variable, int32, int64
from rewarp.model import formats
from rewarp.model.grid import Grid
from rewarp.targets.gpu import Kernel, Launch, Table

_OUTPUTS = 8  # channels that a thread sums at once


class _Move(NamedTuple):
    offsets: Strides
    tiling: Tiling
    taps: int


class _Weigh(NamedTuple):
    result: Strides
    weights: Strides
    tiling: Tiling
    inputs: tuple[int, int, int]  # the kernel's columns, rows and channels
    outputs: int


class Convolution:
    """`sample` fills dense samples of `(channels, taps, outputs)` from an image and its dense x and y.

    `bases` are the y and the x of the taps before they move, and broadcast to `(*weights.size, *result.size)`.
    """

    def __init__(self, sample: Any, source: Grid, offsets: Grid, weights: Grid, result: Grid, bases: list[Any]) -> None:
        self._sample, self._grids = sample, (result, source, offsets)
        self._bases = Table(np.stack([np.broadcast_to(base, (*weights.size, *result.size)) for base in bases]))
        taps, pixels = weights.size[0] * weights.size[1], result.size[0] * result.size[1]
        position, working = formats.float_for(offsets.element), formats.float_for(source.element, result.element)
        self._sizes = offsets.channels // 2 * pixels * position.size, source.channels * taps * pixels * working.size
        tiling = tiles.plain_tiling(offsets._replace(batch=1), offsets.channels, 0, 1)
        record = lang.pack(_Move(strides_of(offsets), tiling, taps))
        self._move = Launch(Kernel(move_taps, (offsets.element,), 3), record, tiling.blocks(1))
        tiling = tiles.plain_tiling(result._replace(batch=1), -(-result.channels // _OUTPUTS), 0, 1)
        inputs = weights.size[1], weights.size[0], weights.channels
        record = lang.pack(_Weigh(strides_of(result), strides_of(weights), tiling, inputs, result.channels))
        self._weigh = Launch(Kernel(weigh, (result.element, weights.element, working), 3), record, tiling.blocks(1))

    def __call__(self, target: Pointer, *operands: Any) -> None:
        queue, (size, room) = target.queue, self._sizes
        *pointers, weights = target, *map(queue.resident, operands)
        positions, samples = queue.allocate(2 * size), queue.allocate(room)
        for image in range(self._grids[0].batch):
            result, source, offsets = (
                pointer + image * grid.batch_stride for pointer, grid in zip(pointers, self._grids, strict=True)
            )
            queue.run(self._move, positions, offsets, self._bases)
            if room:
                self._sample(samples, source, positions + size, positions)
            queue.run(self._weigh, result, samples, weights)


def _pixel(tile: Tile, index: list[Value]) -> Value:
    width: Value = tile.width
    return index[1].to(int64) * width.to(int64) + index[0].to(int64)


def move_taps(element: Element, record: Value, _: Value, positions: Value, offsets: Value, bases: Value) -> None:
    """A block has one channel of the offsets, which take turns in moving y and x. All the y are written first."""
    job, type = Fields(record, _Move), formats.float_for(element)
    tile = Tile(job.tiling, 1, True)
    view = View.of(Access(element, 1), offsets, job.offsets, tile.image, int64).from_channel(tile.first_group)
    axis, tap = (tile.first_group & 1).to(int64), (tile.first_group >> 1).to(int64)
    pixels = job.tiling.size[0] * job.tiling.size[1]
    planes = axis * (job.tiling.groups // 2) + tap, axis * job.taps + tap % job.taps
    for _group, index in tile.runs():
        offset, pixel = formats.widen(view.read(view.offset(*index), 1)[0], element, type), _pixel(tile, index)
        Array(positions, type)[planes[0] * pixels + pixel] = offset + Array(bases, type)[planes[1] * pixels + pixel]


def weigh(result: Element, weights: Element, working: lang.Type, record: Value, _: Value, *arrays: Value) -> None:
    """The operands are the result, the samples and the weights."""
    job = Fields(record, _Weigh)
    tile = Tile(job.tiling, 1, True)
    target = View.of(Access(result, 1), arrays[0], job.result, tile.image, int64)
    # Past the last channel, that one is made again.
    outputs = [lang.minimum(tile.first_group * _OUTPUTS + one, job.outputs.to(int32) - 1) for one in range(_OUTPUTS)]
    filters = [View.of(Access(weights, 1), arrays[2], job.weights, output, int64) for output in outputs]
    for _group, index in tile.runs():
        sample, totals = (
            Variable(Array(arrays[1], working).at(_pixel(tile, index))),
            Variable(0, working.vector(_OUTPUTS)),
        )
        for channel in lang.loop(job.inputs[2]):
            for y in lang.loop(job.inputs[1]):
                for x in lang.loop(job.inputs[0]):
                    stored = [view.from_channel(channel).read(view.offset(x, y), 1)[0] for view in filters]
                    factors = formats.widen(lang.concatenate(stored), weights, working)
                    totals.value = lang.fma(factors, lang.load(sample.value, working, invariant=True), totals.value)
                    sample.value += job.tiling.size[0] * job.tiling.size[1] * working.size
        for output, total in zip(outputs, lang.split(formats.narrow(totals.value, result), _OUTPUTS), strict=True):
            lang.store(target.from_channel(output).at(*index), total)
