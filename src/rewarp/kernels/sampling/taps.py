"""How `blend` lays pixels and channels over the lanes of a vector, fetches their taps and walks through a tile."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from rewarp import lang
from rewarp.arrays import Element
from rewarp.kernels.sampling.staging import VIEW, Staging, View
from rewarp.lang import Type, Value, int64, loop, pointer, uint8, when
from rewarp.model.roundings import Rounding
from rewarp.model.sampling import Arithmetic

PARAMETERS = (pointer, pointer, pointer, int64, int64, int64, *VIEW, *VIEW)


class Arrangement(NamedTuple):
    """ "planes": one channel at a time. "pixels": all of 2 to 4 packed channels. "channels": a run of many."""

    kind: Literal["planes", "pixels", "channels"]
    channels: int  # at a time
    adjacent: bool  # whether one load fetches neighbouring taps

    @property
    def padded(self) -> int:
        """Lanes for one pixel."""
        return power_of_two(self.channels)


class Blender(NamedTuple):
    arrangement: Arrangement
    arithmetic: Arithmetic
    source: Element
    result: Element
    rank: int
    taps: int
    offset: Type
    premultiplies: bool
    unpremultiplies: bool
    rescales: bool
    rounding: Rounding | None


class Run(NamedTuple):
    """The arguments of `blend`."""

    record: Value
    staging: Staging
    rows: Value
    pitch: Value
    channels: Value
    source: View
    target: View

    @staticmethod
    def of(
        record: Value, masks: Value, planes: Value, rows: Value, pitch: Value, channels: Value, *views: Value
    ) -> Run:
        return Run(record, Staging(masks, planes), rows, pitch, channels, View(*views[:5]), View(*views[5:]))

    def start(self, function: Value, *further: Value) -> None:
        lang.run(
            function,
            self.record,
            *self.staging,
            self.rows,
            self.pitch,
            self.channels,
            *self.source,
            *self.target,
            *further,
        )

    def lines(self, rank: int, taps: int) -> list[Value]:
        """The bytes from a window's first line of taps to each, y fastest."""
        return [self.source.y * y + self.source.z * z for z in range(taps if rank == 3 else 1) for y in range(taps)]


Combine = Callable[[list[Value], list[Value]], Sequence[Value]]
"""From the address of each line of taps and each pixel's offset, the stored results: one vector, or one a pixel."""


def power_of_two(number: int) -> int:
    """The smallest that is not below `number`."""
    return 1 << (number - 1).bit_length()


def collect(addresses: Sequence[Value], size: int) -> Value:
    """`size` bytes from each address, one after another."""
    type = Type("uint", 8 * size) if size in (1, 2, 4, 8) else uint8.vector(size)
    return lang.concatenate([lang.load(address, type) for address in addresses]).bitcast(uint8)


def without_padding(vector: Value, arrangement: Arrangement, unit: int = 1) -> Value:
    """Drop the lanes, in runs of `unit`, that only pad each pixel."""
    if arrangement.padded == arrangement.channels:
        return vector
    used = [lane for lane in range(vector.lanes) if lane // unit % arrangement.padded < arrangement.channels]
    return lang.shuffle(vector, used)


def sweep(blender: Blender, run: Run, pixels: int, lines: list[Value], prepare: Callable[[Value], Combine]) -> None:
    """Blend every group of `pixels` that has an inside pixel. `prepare` takes the index of a group's weights."""
    arrangement, source, target = blender.arrangement, run.source, run.target
    offsets, pixel_size = run.staging.offsets(blender.offset), arrangement.channels * blender.result.size
    for plane in loop(run.channels) if arrangement.kind == "planes" else [lang.lift(0)]:
        first_line = source.address + plane * source.channel
        starts = [first_line + line for line in lines]
        for row in loop(run.rows):
            inside, first = run.staging.inside[row], row * run.pitch
            start, stop = lang.trailing_zeros(inside).to(int64), 64 - lang.leading_zeros(inside).to(int64)
            row_target = target.address + plane * target.channel + row * target.y
            ahead = _next_tile(blender, run, first, start, stop, starts[-1])
            for column in loop(start & -pixels, stop, pixels):
                index = first + column
                places = [offsets[index + pixel].to(int64) for pixel in range(pixels)]
                combine = prepare(index)
                if arrangement.kind == "channels":
                    _sweep_channels(blender, run, combine, starts, places, row_target + column * target.x)
                    continue
                address = row_target + column * pixel_size
                lang.prefetch(ahead + places[pixels // 2])
                lang.prefetch(address + 64 * pixel_size, write=True)
                for part in combine(starts, places):
                    lang.store(address, part)
                    address += part.type.size


def _next_tile(blender: Blender, run: Run, first: Value, start: Value, stop: Value, line: Value) -> Value:
    """`line`, moved as far as a smooth map moves from one tile to the next."""
    offsets, distance = run.staging.offsets(blender.offset), lang.Variable(0)
    with when(stop > start):
        distance.value = (offsets[first + stop - 1] - offsets[first + start]).to(int64)
    return line + distance.value


def _sweep_channels(
    blender: Blender, run: Run, combine: Combine, lines: list[Value], places: list[Value], target: Value
) -> None:
    """The last run of channels overlaps the one before, so that none is partial."""
    count = blender.arrangement.channels
    for step in loop(0, run.channels, count):
        channel = lang.minimum(step, run.channels - count)
        parts = combine(lines, [place + channel * blender.source.size for place in places])
        for pixel, part in enumerate(parts if len(parts) > 1 else lang.split(parts[0], len(places))):
            lang.store(target + pixel * run.target.x + channel * blender.result.size, part)
