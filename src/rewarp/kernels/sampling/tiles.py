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
    SHIFTED,
    TILE_WIDTH,
    Record,
    Staging,
    Tile,
    View,
    low_bits,
)
from rewarp.kernels.sampling.taps import Run
from rewarp.lang import Array, Fields, Type, Value, Variable, float64, int64, loop, pointer, select, when
from rewarp.model import formats
from rewarp.model.positions import Lattice


class _Task(NamedTuple):
    """Some channels of a block of tiles."""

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
        job, digits, rest = Fields(record, Record), [Variable(0) for _ in range(4)], Variable(number)
        with when(number > 0):  # a small job has one task, and no time for divisions
            # Neighbouring tasks read neighbouring memory.
            counts = _parts(job.size[0], job.task_width), job.size[2], _parts(job.size[1], job.task_rows), job.blocks
            for digit, count in zip(digits, counts, strict=True):
                digit.value, rest.value = rest.value % count, rest.value // count
        x, z, y, block, item = (digit.value for digit in (*digits, rest))
        first, last = (edge * job.channels // job.blocks for edge in (block, block + 1))
        return _Task(record, job, scratch, item, first, last - first, x * job.task_width, y * job.task_rows, z)

    def tiles(self, crossing: Value) -> Iterator[Tile]:
        job = self.job
        right, bottom = (
            lang.minimum(self.x + job.task_width, job.size[0]),
            lang.minimum(self.y + job.task_rows, job.size[1]),
        )
        halvings = (crossing > 0.2).to(int64) + (crossing > 0.7).to(int64)
        halvings = lang.minimum(halvings, 6 - lang.trailing_zeros(job.grain))
        columns, rows = lang.lift(TILE_WIDTH) >> halvings, job.tile_height << halvings
        for y in loop(self.y, bottom, rows):
            left = Variable(self.x)
            with lang.while_(lambda: left.value < right):  # noqa: B023
                x, folds = left.value, job.folds != 0
                width, lines = lang.minimum(columns, right - x), lang.clamp((right - x) // TILE_WIDTH, 1, rows)
                left.value += columns * select(folds, lines, 1)
                pitch = width + job.grain - 1 & -job.grain
                # Whole vectors are read and written in place, so the last tile overlaps the task's previous one.
                overlap = select((x > self.x) & (job.is_transparent == 0), pitch - width, 0)
                height = select(folds, lines, lang.minimum(rows, bottom - y))
                yield Tile(x - overlap, y, self.z, width + overlap, height, pitch)

    def open_source(self, address: Value, image: Value) -> View:
        """The task's channels of an image, which are first packed if the job asks for it."""
        job, (across, down) = self.job, (self.job.axes[axis] for axis in range(2))
        planes, packs = self.view(address + job.source_offset, job.source, image), lang.address_of(job.stages.pack) != 0
        packed = View(self.scratch + job.buffers.packed, across.stride, down.stride, planes.z, planes.x)
        with when(packs):
            lang.run(job.stages.pack, across.held, down.held, self.channels, *planes, *packed)
        return _choose(packs, packed, planes)

    def view(self, address: Value, strides: Fields, item: Value) -> View:
        start = address + item * strides.batch + self.channel * strides.channel
        return View(start, strides.x, strides.y, strides.z, strides.channel)

    def buffer(self, place: Value, size: Value, tile: Tile) -> View:
        address = self.scratch + place
        return View.dense(address, self.job.is_planar != 0, size, self.channels, tile.pitch, tile.rows)

    def vectors(self, tile: Tile, lanes: int) -> Iterator[Value]:
        """The index of each vector of a buffer that has pixels of the tile."""
        depth = select(self.job.is_planar != 0, 1, self.channels)
        for start in loop(0, tile.rows * tile.pitch * self.channels, tile.pitch * depth):
            yield from loop(start, start + tile.width * depth, lanes)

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
        with when(kinds == SHIFTED):
            run.start(job.stages.shift)
        with when(kinds & BORDER != 0):
            fill = select(job.is_transparent != 0, result.address, job.fills.tap + self.channel * job.fills.tap_step)
            run.start(job.stages.mend, fill, job.patch_pixels)
        return (kinds & BLANK) > 0

    def fill(self, tile: Tile, target: View) -> None:
        fills, zero, masks = self.job.fills, lang.lift(0), Staging.at(self.scratch).blank
        blanks = View(fills.blank + self.channel * fills.blank_step, fills.blank_x, zero, zero, fills.blank_channel)
        lang.run(self.job.stages.fill, masks.address, tile.rows, self.channels, *blanks, *target)

    def deliver(self, tile: Tile, buffer: View, target: View) -> None:
        """Move a tile from a buffer to the result."""
        staging, is_transparent = Staging.at(self.scratch), self.job.is_transparent != 0
        for row in loop(tile.rows):
            staging.inside[row] = low_bits(tile.width) & ~select(is_transparent, staging.blank[row], 0)
        lang.run(self.job.stages.transfer, staging.inside.address, tile.rows, self.channels, *buffer, *target)


def _choose(condition: Value, chosen: View, other: View) -> View:
    return View(*(select(condition, *pair) for pair in zip(chosen, other, strict=True)))


def _crossing(matrix: Value, rank: Value) -> Value:
    """Lines of the source that a row of the result crosses with each pixel, or 0 for a rank of 0."""
    entries, crossing = Array(matrix, float64), Variable(0, float64)
    for axis in loop(1, rank):
        crossing.value += abs(entries[axis * (rank + 1)])
    return crossing.value


def _parts(length: Value, part: Value) -> Value:
    return (length + part - 1) // part


def _corner(view: View, tile: Tile) -> View:
    return view._replace(address=view.address + tile.x * view.x + tile.y * view.y + tile.z * view.z)


def sample(record: Value, operands: Value, number: Value, scratch: Value) -> None:
    """The operands are the result, the source, the matrices or the maps, and any images' numbers."""
    task, addresses = _Task.numbered(record, number, scratch), Array(operands, pointer)
    job, image = task.job, Variable(task.item)
    with when(job.picks_images != 0):
        image.value = Array(addresses[3 + job.last_map], int64)[task.item]
    result, source = task.view(addresses[0], job.result, task.item), task.open_source(addresses[1], image.value)
    arrays = Array(lang.allocate(24), pointer)
    for axis in range(3):
        strides = job.maps[axis]
        arrays[axis] = addresses[2 + lang.minimum(job.last_map, axis)] + strides.channel + task.item * strides.batch

    for tile in task.tiles(_crossing(arrays[0], job.narrowing_rank)):
        target, buffer = _corner(result, tile), task.buffer(job.buffers.tile, job.result_size, tile)
        is_direct = (job.is_direct != 0) & (tile.width == tile.pitch)
        chosen = _choose(is_direct, target, buffer)
        with when(task.render(arrays.address, tile, source, chosen, target) & (job.is_transparent == 0)):
            task.fill(tile, chosen)
        with when(~is_direct):
            task.deliver(tile, buffer, target)


def pool(
    reduce: str, working: Type, element: Element, record: Value, operands: Value, number: Value, scratch: Value
) -> None:
    """The operands are the result, the source and float64 boxes. A task has a box, or if it packs, an image."""
    task, addresses = _Task.numbered(record, number, scratch), Array(operands, pointer)
    job, packs = task.job, lang.address_of(task.job.stages.pack) != 0

    def image_of(box: Value) -> Value:
        return lang.clamp(Array(addresses[2], float64)[5 * box], 0, job.regions.last_image.to(float64)).to(int64)

    images, count = select(packs, job.regions.last_image + 1, 1), job.regions.task_boxes
    first = task.item // images * count
    image = select(packs, task.item % images, image_of(first))
    source = task.open_source(addresses[1], image)
    for box in loop(first, lang.minimum(first + count, job.regions.boxes)):
        with when(image_of(box) == image):
            corners = Array(Array(addresses[2], float64).at(5 * box + 1), float64)
            _pool_box(reduce, working, element, task, corners, source, task.view(addresses[0], job.result, box))


def _pool_box(
    reduce: str, working: Type, element: Element, task: _Task, corners: Array, source: View, result: View
) -> None:
    """The same sample of every bin is an affine warp."""
    job, regions, size = task.job, task.job.regions, lang.lift(working.size)
    across, down = (
        Lattice.of(
            corners[axis], corners[2 + axis], job.size[axis], regions.scale, regions.samples, regions.aligned != 0
        )
        for axis in range(2)
    )
    matrix, arrays = Array(lang.allocate(48), float64), Array(lang.allocate(8), pointer)
    arrays[0], matrix[0], matrix[1], matrix[3], matrix[4] = matrix.address, across.bin, 0, 0, down.bin
    vector = working.filling(targets.current().width)
    share = (1 / (across.samples * down.samples).to(float64)).to(working)

    for tile in task.tiles(lang.lift(0, float64)):
        samples, totals = task.buffer(job.buffers.tile, size, tile), task.buffer(job.buffers.totals, size, tile)
        is_first = Variable(1, lang.boolean)
        for y in loop(down.samples):
            for x in loop(across.samples):
                matrix[2], matrix[5] = across.first_position(x), down.first_position(y)
                target = _choose(is_first.value, totals, samples)
                with when(task.render(arrays.address, tile, source, target, target)):
                    task.fill(tile, target)
                with when(~is_first.value):
                    for index in task.vectors(tile, vector.lanes):
                        old, new = (lang.load(view.address + index * size, vector) for view in (totals, samples))
                        combined = old + new if reduce == "mean" else select(new != new, new, lang.maximum(new, old))
                        lang.store(totals.address + index * size, combined)
                is_first.value = 0
        for index in task.vectors(tile, vector.lanes):
            total = lang.load(totals.address + index * working.size, vector)
            lang.store(
                samples.address + index * element.size,
                formats.narrow(total * share if reduce == "mean" else total, element),
            )
        task.deliver(tile, task.buffer(job.buffers.tile, lang.lift(element.size), tile), _corner(result, tile))
