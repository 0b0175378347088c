"""What the backward stages hand to each other. Axes are in (x, y, z) order."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rewarp import lang, targets
from rewarp.arrays import Element
from rewarp.kernels.sampling.staging import TILE_WIDTH, Axis, Strides, Tile
from rewarp.lang import Address, Array, Fields, Type, Value, Variable, int64, loop, pointer, uint64, when
from rewarp.model import formats

TILE_PIXELS = 256
TILE_ROWS = 32
PLANE_BYTES = 8 * TILE_PIXELS + 64

TARGET, GRADIENT, SOURCE, POSITIONS = range(4)
"""The operands. Any links come last: for each item, as int64, its image in the source and in the result's gradient."""


class Record(NamedTuple):
    """An item is one map or matrix, applied to one image."""

    locate: Address
    axes: tuple[Axis, Axis, Axis]  # with the strides of whatever the taps are in
    source: Strides
    gradient: Strides  # of the result
    target: Strides  # of what the job writes
    maps: tuple[Strides, Strides, Strides]
    last_map: int
    size: tuple[int, int, int]  # of the result
    origin: tuple[int, int, int]
    tile_height: int
    items: int
    has_links: bool
    channels: int
    fill: Address  # for each channel, in the working type
    parts: int  # bands of the source, or tasks for an item
    part_size: int  # in slices of the source, or in strips of tiles
    buffers: tuple[int, int]  # offsets into scratch memory, behind the staging


class Staging(NamedTuple):
    """The start of scratch memory: a mask for each row, and three planes for each tap of each axis."""

    address: Value
    taps: int
    offset: Type
    working: Type

    @staticmethod
    def size(rank: int, taps: int) -> int:
        return 8 * TILE_ROWS + 3 * rank * taps * PLANE_BYTES

    @property
    def live(self) -> Array:
        """Pixels that have a tap to work on. The planes hold nothing in particular for a vector without any."""
        return Array(self.address, uint64)

    def _plane(self, number: int, axis: int, tap: int | Value, type: Type) -> Array:
        return Array(self.address + (8 * TILE_ROWS + (3 * (axis * self.taps + tap) + number) * PLANE_BYTES), type)

    def offsets(self, axis: int, tap: int | Value) -> Array:
        return self._plane(0, axis, tap, self.offset)

    def weights(self, axis: int, tap: int | Value) -> Array:
        return self._plane(1, axis, tap, self.working)

    def slopes(self, axis: int, tap: int | Value) -> Array:
        return self._plane(2, axis, tap, self.working)


def lane_count() -> int:
    """Pixels that are staged at once."""
    return targets.current().width // 4


def vector_at(plane: Array, index: Value) -> Value:
    return lang.load(plane.at(index), plane.type.vector(lane_count()))


def parts_of(length: Value, part: Value) -> Value:
    return (length + part - 1) // part


def strip_count(job: Fields) -> Value:
    """A strip is a row of tiles."""
    count: Value = parts_of(job.size[1], job.tile_height) * job.size[2]
    return count


def first_tile(job: Fields, item: Value, strip: lang.Operand = 0) -> Value:
    """The number of a strip's, counted through the items."""
    return (item * strip_count(job) + strip) * parts_of(job.size[0], lang.lift(TILE_WIDTH))


def tiles_of(job: Fields, first_strip: lang.Operand, end_strip: Value) -> Iterator[Tile]:
    in_slice, lanes = parts_of(job.size[1], job.tile_height), lane_count()
    for strip in loop(first_strip, end_strip):
        y, z = strip % in_slice * job.tile_height, strip // in_slice
        rows = lang.minimum(job.tile_height, job.size[1] - y)
        for x in loop(0, job.size[0], TILE_WIDTH):
            width = lang.minimum(TILE_WIDTH, job.size[0] - x)
            yield Tile(x, y, z, width, rows, width + lanes - 1 & -lanes)


def corner(address: Value, strides: Fields, tile: Tile) -> Value:
    offset: Value = tile.x * strides.x + tile.y * strides.y + tile.z * strides.z
    return address + offset


def linked(job: Fields, operands: Array, item: Value) -> tuple[Value, Value]:
    """An item's image in the source, and in the result's gradient."""
    images = Variable(item), Variable(item)
    with when(job.has_links != 0):
        for place, image in enumerate(images):
            image.value = Array(operands[POSITIONS + 1 + job.last_map], int64)[2 * item + place]
    return images[0].value, images[1].value


def position_arrays(job: Fields, operands: Array, item: Value) -> Array:
    """Where an item's map for each axis is, or its matrix."""
    arrays = Array(lang.allocate(24), pointer)
    for axis in range(3):
        strides = job.maps[axis]
        arrays[axis] = operands[POSITIONS + lang.minimum(job.last_map, axis)] + strides.channel + item * strides.batch
    return arrays


def read(address: Value, element: Element, working: Type, lanes: int = 1) -> Value:
    return formats.widen(lang.load(address, formats.storage(element).vector(lanes)), element, working)


def read_pixels(address: Value, step: Value, count: Value, element: Element, working: Type) -> Value:
    """A vector of elements that lie `step` apart. Only the first `count` are read; the last of those is repeated."""
    lanes = lane_count()
    stored = Variable(0, formats.storage(element).vector(lanes))
    with when((step == element.size) & (count >= lanes), likely=True):
        stored.value = lang.load(address, stored.type)
    with lang.otherwise():
        places = [address + lang.minimum(lane, count - 1) * step for lane in range(lanes)]
        stored.value = lang.concatenate([lang.load(place, stored.type.scalar) for place in places])
    return formats.widen(stored.value, element, working)


def write_first(address: Value, value: Value, count: Value) -> None:
    """`store_first` for any count above zero, which spares whole vectors the slow masked store."""
    with when(count >= value.lanes, likely=True):
        lang.store(address, value)
    with lang.otherwise():
        lang.store_first(address, value, count)
