"""What the stages hand to each other. Axes are in (x, y, z) order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from rewarp import lang
from rewarp.kernels.sampling import staging as plain
from rewarp.kernels.sampling.staging import TILE_WIDTH, Strides
from rewarp.lang import Address, Array, Fields, Type, Value, float32, int32, pointer, uint32, uint64

TILE_ROWS = 16
GRAIN = 16  # rows are staged in multiples of this many pixels, whatever the target
PLANE_BYTES = 8 * TILE_ROWS * TILE_WIDTH + 64


class Sampler(NamedTuple):
    """A job of the plain sampler for one tile of one image."""

    kernel: Address
    record: Address


class Probed(NamedTuple):
    """A level of the pyramid. Position `p` of the source is `p * scale + shift` in it."""

    sampler: Sampler
    batch_stride: int
    scale: tuple[float, float, float]
    shift: tuple[float, float, float]
    length: tuple[int, int, int]


class Record(NamedTuple):
    measure: Address
    average: Address
    transfer: Address
    plain: Sampler
    levels: Address  # a `Probed` for each
    depth: int  # how many levels there are so far
    top_level: int  # which is a single pixel
    size: tuple[int, int, int]  # of the result
    result: Strides
    low: tuple[float, float, float]  # footprints beyond these two are left to the plain sampler
    high: tuple[float, float, float]
    channels: int
    buffers: tuple[int, int, int, int]  # where in scratch memory the probes, sums, results and the sampler's own are


class Footprints(NamedTuple):
    """The start of scratch memory: items for each row of a tile, and planes with one for each pixel."""

    address: Value

    @staticmethod
    def size() -> int:
        return 17 * PLANE_BYTES

    @property
    def marked(self) -> Array:
        return Array(self.address, uint64)

    @property
    def level_sets(self) -> Array:
        """A bit for each level that a row probes."""
        return Array(self.address + 8 * TILE_ROWS, uint32)

    def _plane(self, number: int, type: Type) -> Array:
        return Array(self.address + (1 + number) * PLANE_BYTES, type)

    @property
    def levels(self) -> Array:
        """-1 for a pixel that is not marked. The other planes hold nothing in particular for it."""
        return self._plane(0, int32)

    def counts(self, side: int) -> Array:
        return self._plane(1 + side, int32)

    def centres(self, axis: int, type: Type) -> Array:
        return self._plane(4 + axis, type)

    def sides(self, side: int, axis: int) -> Array:
        return self._plane(7 + 3 * side + axis, float32)


def run_sampler(
    sampler: Fields, origin: Sequence[Value], width: Value, rows: Value, operands: Sequence[Value], scratch: Value
) -> None:
    """Run the plain sampler on a part of its tile, which is a job that differs only in its window."""
    size = lang.size_of(plain.Record)
    record, addresses = lang.allocate(size), Array(lang.allocate(8 * len(operands)), pointer)
    lang.copy_bytes(record, sampler.record, size)
    Fields(record, plain.Record).size.overwrite(width, rows)
    Fields(record, plain.Record).origin.overwrite(*origin)
    for place, operand in enumerate(operands):
        addresses[place] = operand
    job = Fields(sampler.record, plain.Record)
    for task in lang.loop(job.blocks * ((rows - 1) // job.task_rows + 1)):
        lang.run(sampler.kernel, record, addresses.address, task, scratch)
