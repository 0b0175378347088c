"""Stage 2 for planes of bytes under a smooth map, where permutes are wide.

A square of 8 x 8 results reads only a small part of the source. An excerpt of 16 x 16 pixels is loaded into registers
and all the taps are looked up in it, which takes far fewer loads than fetching each. Larger pixels gain nothing so.

`locate` stages cells in place of offsets. What does not fit an excerpt gets its offsets here, and the plain `blend`.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rewarp import lang, targets
from rewarp.kernels.sampling.staging import CELL_BITS, TILE_WIDTH, Record
from rewarp.kernels.sampling.taps import Blender, Combine, Group, Row, Run, rows
from rewarp.lang import (
    Array,
    Fields,
    Type,
    Value,
    Variable,
    int8,
    int16,
    int32,
    int64,
    loop,
    select,
    uint8,
    uint16,
    uint64,
    when,
)

SIDE = 8
_EXCERPT = 16  # its side
_VECTOR = 64  # bytes
_LANES = _VECTOR // int32.size


def suits(blender: Blender, size: Sequence[int]) -> bool:
    """Whether squares are worth trying in a source of this size. Four taps fit at any angle if the scale is kept."""
    return (
        targets.current().window == _VECTOR
        and blender.arrangement[:3] == ("planes", 1, True)
        and blender.source.size == blender.result.size == 1
        and blender.arithmetic.rule != "vote"
        and blender.arithmetic.working.bits == 32
        and not blender.unpremultiplies
        and (blender.rank, blender.offset) == (2, int32)
        and blender.taps <= 4
        and all(_EXCERPT <= length < 1 << CELL_BITS - 1 for length in size)
    )


def _staged(plane: Array, first: Value, count: int) -> Value:
    """The items of `count` pixels of a square."""
    type = plane.type.vector(SIDE)
    return lang.concatenate([lang.load(plane.at(first) + row * TILE_WIDTH * 4, type) for row in range(count // SIDE)])


def _offsets(run: Run, cells: Value) -> Value:
    return (cells & (1 << CELL_BITS) - 1) + (cells >> CELL_BITS) * run.source.y.to(int32)


@dataclass(frozen=True)
class _Part(Group):
    """Some rows of a square. Its lines of taps are given as offsets within the excerpt."""

    places: Value  # there, of the first tap of each pixel of the square
    lanes: Sequence[int]  # of this part's pixels among those
    excerpt: Sequence[Value]  # in halves

    def weights(self, plane: int | Value, type: Type) -> Value:
        return _staged(self.run.staging.weights(plane, type.scalar), self.first, type.lanes)

    def fetch(self, lines: Sequence[Value], pixels: Sequence[int], size: int) -> list[Value]:
        picks = [self.lanes[pixel] for pixel in pixels for _ in range(size)]
        firsts = lang.opaque(lang.shuffle(self.places, picks + [-1] * (_VECTOR - len(picks))))
        fetched = []
        for line in lines:
            index = firsts + (lang.constant(uint8, *(byte % size for byte in range(_VECTOR))) + line.to(uint8))
            upper, lower = (lang.look_up(half, index) for half in self.excerpt)
            fetched.append(select(index.bitcast(int8) < 0, lower, upper)[: len(picks)])
        return fetched


class Strip(NamedTuple):
    """A row of squares in one plane."""

    blender: Blender
    run: Run
    pixels: int  # in a group
    top: Value
    distance: Value  # in the source, to the next tile
    done: Variable  # a mask of the columns

    def blend(self, combine: Combine) -> None:
        """Squares that are not done get any values."""
        run, (corners, offsets) = self.run, self._place_excerpts()
        results = Array(lang.allocate(SIDE * _VECTOR), uint64.filling(_VECTOR))
        for number in self._squares():
            first = self.top * TILE_WIDTH + number * SIDE
            corner = corners[number * SIDE].repeat(_LANES).bitcast(uint16)
            cells = lang.split(_staged(run.staging.offsets(int32), first, SIDE**2), SIDE**2 // _LANES)
            steps = [part.bitcast(uint16) - corner for part in cells]
            with when(
                lang.all_lanes(functools.reduce(lang.maximum, steps) <= _EXCERPT - self.blender.taps), likely=True
            ):
                start = run.source.address + offsets[number * SIDE].to(int64)
                for row in range(0, _EXCERPT, 4):  # each square asks for other rows
                    lang.prefetch(start + (self.distance + (number & 3) * run.source.y) + row * run.source.y)
                results[number] = self._blend_square(combine, first, steps, start).bitcast(uint64)
                self.done.value |= lang.constant(uint64, (1 << SIDE) - 1) << (number * SIDE).to(uint64)
        lines = [results[number] for number in range(SIDE)]
        for _ in range(SIDE.bit_length() - 1):  # a transpose, as in `lang.transpose` but across segments
            pairs = zip(lines[: SIDE // 2], lines[SIDE // 2 :], strict=True)
            lines = [
                lang.shuffle(left, [half + lane // 2 + lane % 2 * SIDE for lane in range(SIDE)], right)
                for left, right in pairs
                for half in (0, SIDE // 2)
            ]
        for row, line in enumerate(lines):
            target = run.target.address + (self.top + row) * run.target.y
            lang.store(target, line)
            lang.prefetch(target + 2 * TILE_WIDTH, write=True)

    def _squares(self) -> Iterator[Value]:
        """Their numbers, until one fails although it starts inside: the map is then too rough."""
        number, inside = Variable(0), self.run.staging.inside[self.top]
        with lang.while_(lambda: number.value < TILE_WIDTH // SIDE):
            yield number.value
            is_rough = (inside == -1) & (self.done.value >> (number.value * SIDE).to(uint64) == 0)
            with when(is_rough, likely=False):
                number.value = TILE_WIDTH
            number.value += 1

    def _place_excerpts(self) -> tuple[Array, Array]:
        """By column, the first cell and the offset of an excerpt that is centred between a square's corners."""
        run, vector, job = self.run, int32.vector(_LANES), Fields(self.run.record, Record)
        corners, offsets = (Array(lang.allocate(4 * TILE_WIDTH), int32) for _ in range(2))
        last = (job.axes[0].held - _EXCERPT | job.axes[1].held - _EXCERPT << CELL_BITS).to(int32)
        for column in range(0, TILE_WIDTH, _LANES):
            first, opposite = (
                lang.load(run.staging.offsets(int32).at((self.top + step) * TILE_WIDTH + column + step), vector)
                for step in (0, SIDE - 1)
            )
            reach = opposite.bitcast(int16) - first.bitcast(int16) - (_EXCERPT - self.blender.taps - 1)
            corner = lang.clamp(first.bitcast(int16) + (reach >> 1), 0, last.repeat(_LANES).bitcast(int16))
            lang.store(corners.at(column), corner)
            lang.store(offsets.at(column), _offsets(run, corner.bitcast(int32)))
        return corners, offsets

    def _blend_square(self, combine: Combine, first: Value, steps: list[Value], start: Value) -> Value:
        run = self.run
        pairs = [lang.narrow(steps[half].bitcast(int16), steps[half + 1].bitcast(int16), uint8) for half in (0, 2)]
        factors = lang.constant(int8, *(1, _EXCERPT) * (_VECTOR // 2))
        places = lang.narrow(lang.dot_bytes(pairs[0], factors), lang.dot_bytes(pairs[1], factors), uint8)
        # Narrowing has put four pixels of each of the `steps` in each segment.
        lanes = [pixel % _LANES // 4 * lang.SEGMENT + pixel // _LANES * 4 + pixel % 4 for pixel in range(SIDE**2)]
        pieces = [lang.load(start + run.source.y * row, uint8.vector(_EXCERPT)) for row in range(_EXCERPT)]
        excerpt = lang.split(lang.concatenate(pieces), 2)
        lines = [lang.lift(line * _EXCERPT) for line in range(self.blender.taps)]
        parts: list[Value] = []
        for pixel in range(0, SIDE**2, self.pixels):
            index = first + pixel // SIDE * TILE_WIDTH
            parts += combine(_Part(self.blender, run, index, lang.lift(0), places, lanes[pixel:], excerpt), lines)
        return lang.concatenate(parts)


def strips(blender: Blender, run: Run, pixels: int) -> Iterator[Strip]:
    """Take the squares that get done out of the inside pixels, and pass any others on."""
    inside, cells, vector = run.staging.inside, run.staging.offsets(int32), int32.vector(_LANES)
    first, last = (_offsets(run, cells[column]) for column in (0, run.pitch - 1))
    distance = select(inside[0] == -1, (last - first).to(int64), 0)
    top, bottom = Variable(0), Variable(select(run.pitch == TILE_WIDTH, run.rows, 0))
    with lang.while_(lambda: top.value + SIDE <= bottom.value):
        done = Variable(0, uint64)
        for plane in loop(run.channels):
            source, target = (view._replace(address=view.address + plane * view.channel) for view in run[-2:])
            yield Strip(blender, run._replace(source=source, target=target), pixels, top.value, distance, done)
        masks = lang.load(inside.at(top.value), uint64.vector(SIDE))
        lang.store(inside.at(top.value), masks & ~done.value)
        bottom.value = select((done.value != -1) & lang.all_lanes(masks == -1), 0, bottom.value)
        top.value += SIDE
    rest = Variable(0, uint64)
    for row in loop(run.rows):
        rest.value |= inside[row]
    with when(rest.value != 0):
        for index in loop(0, run.rows * run.pitch, _LANES):
            lang.store(cells.at(index), _offsets(run, lang.load(cells.at(index), vector)))
        run.start(Fields(run.record, Record).stages.blend_rest)


def walk(blender: Blender, run: Run, pixels: int, lines: list[Value]) -> Iterator[Row | Strip]:
    """The parts of a tile, given the bytes from a window's first line of taps to those that `Combine` takes."""
    return strips(blender, run, pixels) if blender.in_squares else rows(blender, run, pixels, lines)
