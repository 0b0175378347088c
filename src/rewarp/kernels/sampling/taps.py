"""How `blend` lays pixels and channels over the lanes of a vector, fetches their taps and walks through a tile."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from rewarp import lang, targets
from rewarp.arrays import Element
from rewarp.kernels.sampling.staging import CACHE_LINE, VIEW, Staging, View, low_bits
from rewarp.lang import SEGMENT, Type, Value, float64, int64, loop, pointer, select, uint8, when
from rewarp.model.roundings import Rounding
from rewarp.model.sampling import Arithmetic

PARAMETERS = (pointer, pointer, pointer, int64, int64, int64, *VIEW, *VIEW)

_LEAD = 4  # pixels of many channels by which prefetches run ahead


class Arrangement(NamedTuple):
    """ "planes": one channel at a time. "pixels": all of 2 to 4 packed channels. "channels": a run of many."""

    kind: Literal["planes", "pixels", "channels"]
    channels: int  # at a time
    adjacent: bool  # whether one load fetches neighbouring taps
    is_reversed: bool = False  # whether a packed pixel's last channel comes first, as in a view of BGR as RGB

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
    in_squares: bool = False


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


@dataclass(frozen=True)
class Group:
    """Consecutive pixels of a tile."""

    blender: Blender
    run: Run
    first: Value  # its index in the staging
    channel: Value  # bytes from a pixel's first channel to the first that is wanted

    def weights(self, plane: int | Value, type: Type) -> Value:
        """A vector with a lane for each pixel."""
        return lang.load(self.run.staging.weights(plane, type.scalar).at(self.first), type)

    def _offsets(self, pixels: Sequence[int]) -> list[Value]:
        """Loads are scarcer than shifts, so one load fetches the offsets of two neighbours."""
        offsets = self.run.staging.offsets(self.blender.offset)
        if offsets.type.bits == 64 or len(pixels) < 4 or pixels[1] != pixels[0] + 1:
            return [offsets[self.first + pixel].to(int64) for pixel in pixels]
        pairs = [lang.load(offsets.at(self.first + pixel), int64) for pixel in pixels[0::2]]
        return [half for pair in pairs for half in (pair.to(offsets.type).to(int64), pair >> 32)]

    def fetch(self, lines: Sequence[Value], pixels: Sequence[int], size: int) -> list[Value]:
        """For each line, `size` bytes of each of these pixels, one after another.

        It goes a segment at a time, since more offsets would not fit the registers.
        """
        count = min(max(SEGMENT // size, 1), 8)
        # Only as floats are 8 bytes loaded straight into the upper half of a segment.
        type = float64 if size == 8 else Type("uint", 8 * size) if size in (1, 2, 4) else uint8.vector(size)
        segments: list[list[Value]] = [[] for _ in lines]
        for start in range(0, len(pixels), count):
            places = [place + self.channel for place in self._offsets(pixels[start : start + count])]
            for line, parts in zip(lines, segments, strict=True):
                part = lang.concatenate([lang.load(line + place, type) for place in places])
                parts.append(lang.opaque(part) if part.type == float64.vector(2) else part)
        return [lang.opaque(lang.concatenate(parts).bitcast(uint8)) for parts in segments]


Combine = Callable[[Group, list[Value]], Sequence[Value]]
"""From the address of each line of taps, a group's stored results in order: equal parts, with any padding left in."""


class Row(NamedTuple):
    """One row of a tile, in one plane if it is planar."""

    blender: Blender
    run: Run
    pixels: int  # in a group
    lines: list[Value]
    ahead: Value  # a line that is likely to be read next: the last, or in an image one a little lower
    leap: Value  # from the target to the next one
    is_scattered: Value
    number: Value
    target: Value

    def blend(self, combine: Combine) -> None:
        """Blend the groups from the first inside pixel to the last."""
        blender, run, pixels = self.blender, self.run, self.pixels
        inside, size = run.staging.inside[self.number], blender.arrangement.channels * blender.result.size
        start, stop = lang.trailing_zeros(inside).to(int64), 64 - lang.leading_zeros(inside).to(int64)
        first = self.number * run.pitch
        for column in loop(start & -pixels, stop, pixels):
            group = Group(blender, run, first + column, lang.lift(0))
            if blender.arrangement.kind == "channels":
                self._blend_channels(group, combine, self.target + column * run.target.x)
            else:
                self._prefetch(group, self.target + self.leap + column * size, size)
                _store_packed(self.target + column * size, combine(group, self.lines), pixels, blender)

    def _prefetch(self, group: Group, target: Value, size: int) -> None:
        """Each row asks for other pixels of its groups, which covers a source that is read down its columns."""
        offsets = self.run.staging.offsets(self.blender.offset)
        step = min(
            power_of_two(CACHE_LINE // (self.blender.arrangement.padded * self.blender.source.size) or 1), self.pixels
        )
        for pixel in range(0, self.pixels, step):
            lang.prefetch(self.ahead + offsets[group.first + (self.number & step - 1) + pixel].to(int64))
        for offset in range(0, self.pixels * size, CACHE_LINE):
            lang.prefetch(target + offset, write=True)

    def _blend_channels(self, group: Group, combine: Combine, target: Value) -> None:
        """The last run of channels overlaps the one before, so that none is partial."""
        blender, run, count = self.blender, self.run, self.blender.arrangement.channels
        with when(self.is_scattered, likely=False):
            for pixel in range(_LEAD, _LEAD + self.pixels):
                place = run.staging.offsets(blender.offset)[group.first + pixel].to(int64)
                for offset in loop(0, run.channels * blender.source.size * blender.taps + CACHE_LINE - 1, CACHE_LINE):
                    for line in self.lines:
                        lang.prefetch(line + place + offset)
        for step in loop(0, run.channels, count):
            channel = lang.minimum(step, run.channels - count)
            parts = combine(replace(group, channel=channel * blender.source.size), self.lines)
            pieces = [piece for part in parts for piece in lang.split(part.bitcast(uint8), self.pixels // len(parts))]
            for pixel, piece in enumerate(pieces):
                lang.store(target + pixel * run.target.x + channel * blender.result.size, piece)


def power_of_two(number: int) -> int:
    """The smallest that is not below `number`."""
    return 1 << (number - 1).bit_length()


def rows(blender: Blender, run: Run, pixels: int, lines: list[Value]) -> Iterator[Row]:
    """The rows of a tile, given the bytes from a window's first line of taps to those that `Combine` takes."""
    source, target, is_planar = run.source, run.target, blender.arrangement.kind == "planes"
    distance, is_scattered = _survey(blender, run)
    for plane in loop(run.channels) if is_planar else [lang.lift(0)]:
        first_line = source.address + plane * source.channel
        starts = [first_line + line for line in lines]
        # What comes next is the following plane, or the first plane of the following tile.
        is_last = (plane + 1 == run.channels) | (not is_planar)
        ahead = first_line + select(is_last, distance - plane * source.channel, source.channel)
        ahead += (source.y + source.z) * (blender.taps - 1) + source.y * (4 if blender.rank == 2 else 0)
        leap = select(is_last, run.pitch * target.x - plane * target.channel, target.channel)
        for row in loop(run.rows):
            yield Row(
                blender,
                run,
                pixels,
                starts,
                ahead,
                leap,
                is_scattered,
                row,
                target.address + plane * target.channel + row * target.y,
            )


def _survey(blender: Blender, run: Run) -> tuple[Value, Value]:
    """How far a smooth map moves in the source from one tile to the next, and whether this one jumps about."""
    offsets, row = run.staging.offsets(blender.offset), run.rows >> 1
    distance, is_scattered, first = lang.Variable(0), lang.Variable(0, lang.boolean), row * run.pitch
    with when(run.staging.inside[row] == low_bits(run.pitch)):
        distance.value = (offsets[first + run.pitch - 1] - offsets[first]).to(int64)
    with when(row > 0):
        steps = [lang.load(offsets.at(index), blender.offset.vector(4)) for index in (first, 0)]
        jumps = abs(steps[0] - lang.shuffle(steps[0], (1, 0, 3, 2))) + abs(
            steps[1] - lang.shuffle(steps[1], (1, 0, 3, 2))
        )
        is_scattered.value = lang.all_lanes(jumps > (abs(run.source.y) * 24 + abs(run.source.z) * 8).to(blender.offset))
    return distance.value, is_scattered.value


def _store_packed(address: Value, parts: Sequence[Value], pixels: int, blender: Blender) -> None:
    """Store pixels without their padding."""
    arrangement, size = blender.arrangement, blender.result.size
    channels = range(arrangement.channels)[:: -1 if arrangement.is_reversed else 1]
    pixel = [channel * size + byte for channel in channels for byte in range(size)]
    slot, place = sum(part.type.size for part in parts) // pixels, 0
    is_ready = pixel == list(range(slot))
    if targets.current().window > SEGMENT and not is_ready:
        whole = lang.concatenate(parts).bitcast(uint8)
        used = [start + byte for start in range(0, whole.lanes, slot) for byte in pixel]
        lang.store(address, lang.shuffle(whole, used))
        return
    for part in parts:  # a store may run over into what the next one writes
        for piece in lang.split(part.bitcast(uint8), 1 if is_ready else max(part.type.size // max(slot, SEGMENT), 1)):
            used = [start + byte for start in range(0, piece.lanes, slot) for byte in pixel]
            stored = piece if is_ready else lang.opaque(lang.shuffle(piece, (used + [-1] * piece.lanes)[: piece.lanes]))
            lang.store(address + place, stored[: pixels * len(pixel) - place])
            place += len(used)
