"""The kernels that take a task and run the stages on its tiles."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rewarp import lang, targets
from rewarp.arrays import Element
from rewarp.kernels.sampling.staging import (
    BLANK,
    BORDER,
    INSIDE,
    TILE_ROWS,
    TILE_WIDTH,
    Record,
    Staging,
    Tile,
    View,
    low_bits,
)
from rewarp.kernels.sampling.taps import Run
from rewarp.lang import Array, Fields, Type, Value, Variable, float64, int64, loop, pointer, select, uint64, when
from rewarp.model import formats
from rewarp.model.positions import Lattice


class _Task(NamedTuple):
    """Some channels of a row of tiles."""

    record: Value
    job: Fields
    scratch: Value
    item: Value  # of the result's batch
    channel: Value
    channels: Value
    x: Value
    y: Value
    z: Value

    @staticmethod
    def numbered(record: Value, number: Value, scratch: Value) -> _Task:
        job, digits = Fields(record, Record), []
        # Neighbouring tasks read neighbouring memory.
        for count in (_parts(job.size[0], job.task_width), job.size[2], _parts(job.size[1], job.tile_rows), job.blocks):
            digits.append(number % count)
            number //= count
        x, z, y, block = digits
        first, last = (edge * job.channels // job.blocks for edge in (block, block + 1))
        return _Task(record, job, scratch, number, first, last - first, x * job.task_width, y * job.tile_rows, z)

    def tiles(self) -> Iterator[Tile]:
        job = self.job
        rows = lang.minimum(job.tile_rows, job.size[1] - self.y)
        for x in loop(self.x, lang.minimum(self.x + job.task_width, job.size[0]), job.tile_width):
            width = lang.minimum(job.tile_width, job.size[0] - x)
            yield Tile(x, self.y, self.z, width, rows, width + job.grain - 1 & -job.grain)

    def view(self, address: Value, strides: Fields, item: Value) -> View:
        start = address + item * strides.batch + self.channel * strides.channel
        return View(start, strides.x, strides.y, strides.z, strides.channel)

    def buffer(self, number: int, size: Value, tile: Tile) -> View:
        address = self.scratch + self.job.buffers[number]
        return View.dense(address, self.job.is_planar != 0, size, self.channels, tile.pitch, tile.rows)

    def render(self, arrays: Value, tile: Tile, source: View, target: View, result: View) -> Value:
        """Write the pixels of a tile that are not blank, and say whether some are. Those may be overwritten."""
        job = self.job
        kinds = lang.call(job.stages.locate, int64, self.record, arrays, self.scratch, *tile)
        for axis in range(3):
            with when((lang.address_of(job.stages.weigh[axis]) != 0) & (kinds != BLANK)):
                lang.run(job.stages.weigh[axis], self.scratch, axis, tile.rows * tile.pitch)
        run = Run(self.record, Staging.at(self.scratch), tile.rows, tile.pitch, self.channels, source, target)
        with when(kinds & INSIDE != 0):
            run.start(job.stages.blend)
        with when(kinds & BORDER != 0):
            fill = select(job.is_transparent != 0, result.address, job.fill + self.channel * job.fill_step)
            run.start(job.stages.mend, fill, job.patch_pixels)
        return (kinds & BLANK) > 0

    def fill(self, transfer: Value, blank: Value, size: Value, tile: Tile, target: View) -> None:
        job, zero = self.job, lang.lift(0)
        channel_step = select(job.has_channel_fills != 0, size, 0)
        is_planar = job.is_planar != 0
        step, pixel = (
            select(is_planar, TILE_WIDTH * channel_step, size),
            size * select(is_planar, 1, job.blank_channels),
        )
        start = blank + self.channel * select(is_planar, step, channel_step)
        lang.run(
            transfer,
            Staging.at(self.scratch).blank.address,
            tile.rows,
            self.channels,
            start,
            pixel,
            zero,
            zero,
            step,
            *target,
        )


def _parts(length: Value, part: Value) -> Value:
    return (length + part - 1) // part


def _corner(view: View, tile: Tile) -> View:
    return view._replace(address=view.address + tile.x * view.x + tile.y * view.y + tile.z * view.z)


def sample(record: Value, operands: Value, number: Value, scratch: Value) -> None:
    """The operands are the result, the source, the matrices or the maps, and any images' numbers."""
    task, addresses = _Task.numbered(record, number, scratch), Array(operands, pointer)
    job, staging = task.job, Staging.at(scratch)
    image = Variable(task.item)
    with when(job.picks_images != 0):
        image.value = Array(addresses[3 + job.last_map], int64)[task.item]
    result, source = task.view(addresses[0], job.result, task.item), task.view(addresses[1], job.source, image.value)
    arrays = Array(lang.allocate(24), pointer)
    for axis in range(3):
        strides = job.maps[axis]
        arrays[axis] = addresses[2 + lang.minimum(job.last_map, axis)] + strides.channel + task.item * strides.batch

    for tile in task.tiles():
        target, buffer = _corner(result, tile), task.buffer(2, job.result_size, tile)
        is_direct = (job.is_direct != 0) & (tile.width == tile.pitch)
        chosen = View(*(select(is_direct, *pair) for pair in zip(target, buffer, strict=True)))
        has_blanks = task.render(arrays.address, tile, source, chosen, target)
        with when(~is_direct):
            for row in loop(tile.rows):
                staging.inside[row] |= staging.border[row]
            lang.run(job.stages.transfer, staging.inside.address, tile.rows, task.channels, *buffer, *target)
        with when(has_blanks & (job.is_transparent == 0)):
            task.fill(job.stages.transfer, job.blank, job.result_size, tile, target)


def pool(
    reduce: str, working: Type, element: Element, record: Value, operands: Value, number: Value, scratch: Value
) -> None:
    """The operands are the result, the source and float64 boxes. The same sample of every bin is an affine warp."""
    task, addresses = _Task.numbered(record, number, scratch), Array(operands, pointer)
    job, regions, size = task.job, task.job.regions, lang.lift(working.size)
    box = Array(addresses[2] + task.item * 40, float64)
    result = task.view(addresses[0], job.result, task.item)
    source = task.view(addresses[1], job.source, lang.clamp(box[0], 0, regions.last_image.to(float64)).to(int64))
    across, down = (
        Lattice.of(box[1 + axis], box[3 + axis], job.size[axis], regions.scale, regions.samples, regions.aligned != 0)
        for axis in range(2)
    )
    matrix, arrays = Array(lang.allocate(48), float64), Array(lang.allocate(8), pointer)
    arrays[0], matrix[0], matrix[1], matrix[3], matrix[4] = matrix.address, across.bin, 0, 0, down.bin
    vector = working.filling(targets.current().width)
    share = (1 / (across.samples * down.samples).to(float64)).to(working)

    for tile in task.tiles():
        samples, totals = task.buffer(2, size, tile), task.buffer(3, size, tile)
        count, is_first = task.channels * tile.rows * tile.pitch, Variable(1, lang.boolean)
        for y in loop(down.samples):
            for x in loop(across.samples):
                matrix[2], matrix[5] = across.first_position(x), down.first_position(y)
                target = samples._replace(address=select(is_first.value, totals.address, samples.address))
                with when(task.render(arrays.address, tile, source, target, target)):
                    task.fill(regions.transfer, job.blank, size, tile, target)
                for index in loop(0, select(is_first.value, 0, count * working.size), vector.size):
                    old, new = (lang.load(view.address + index, vector) for view in (totals, samples))
                    combined = old + new if reduce == "mean" else select(new != new, new, lang.maximum(new, old))
                    lang.store(totals.address + index, combined)
                is_first.value = 0
        for index in loop(0, count, vector.lanes):
            total = lang.load(totals.address + index * working.size, vector)
            stored = formats.narrow(total * share if reduce == "mean" else total, element)
            lang.store(samples.address + index * element.size, stored)
        masks = Array(lang.allocate(8 * TILE_ROWS), uint64)
        for row in loop(tile.rows):
            masks[row] = low_bits(tile.width)
        rounded = task.buffer(2, lang.lift(element.size), tile)
        lang.run(job.stages.transfer, masks.address, tile.rows, task.channels, *rounded, *_corner(result, tile))
