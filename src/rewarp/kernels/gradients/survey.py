"""Which slices of the source each tile adds to. With many bands, this spares each from looking at every position."""

from __future__ import annotations

from rewarp import lang
from rewarp.kernels.gradients import staging as stages
from rewarp.kernels.gradients.staging import TARGET, Record, Staging, lane_count, vector_at
from rewarp.lang import Array, Fields, Type, Value, Variable, int32, int64, loop, pointer, select

REACH = int32.vector(2)
"""A tile's first and last slice. Tiles are counted through the items."""


def survey(rank: int, taps: int, offset: Type, record: Value, operands: Value, task: Value, scratch: Value) -> None:
    """The record's offsets must count slices. The target is the reaches."""
    job, addresses, staging = Fields(record, Record), Array(operands, pointer), Staging(scratch, taps, offset, offset)
    item, first_strip, length = task // job.parts, task % job.parts * job.part_size, job.axes[rank - 1].length
    arrays, number = stages.position_arrays(job, addresses, item), Variable(stages.first_tile(job, item, first_strip))
    outside = length.to(offset).repeat(lane_count())
    for tile in stages.tiles_of(job, first_strip, lang.minimum(first_strip + job.part_size, stages.strip_count(job))):
        is_live = lang.call(job.locate, int64, record, arrays.address, scratch, 0, length, *tile) != 0
        low, high = Variable(outside), Variable(-1, outside.type)
        for index in loop(0, select(is_live, tile.rows * tile.pitch, 0), lane_count()):
            for tap in range(taps):
                slices = vector_at(staging.offsets(rank - 1, tap), index)
                low.value = lang.minimum(low.value, slices)
                high.value = lang.maximum(high.value, select(slices < outside, slices, -1))
        ends = lang.reduce(lang.minimum, low.value), lang.reduce(lang.maximum, high.value)
        Array(addresses[TARGET], REACH)[number.value] = lang.concatenate(ends).to(int32)
        number.value += 1
