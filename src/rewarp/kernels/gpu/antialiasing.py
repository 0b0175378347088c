"""Replace the pixels of a plain sampling whose footprints are larger than a source pixel by the mean of some probes.

A block measures its tile's footprints into shared memory. As on the CPU, those in a row of the tile that have the same
level then all take the most probes that any of them wants.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from rewarp import lang
from rewarp.arrays import Pointer
from rewarp.kernels.antialiasing import Level
from rewarp.kernels.antialiasing.average import count_on, folder
from rewarp.kernels.antialiasing.job import blank_limits
from rewarp.kernels.antialiasing.measure import Measurer, affine_sides, any_shrinks, is_near
from rewarp.kernels.antialiasing.staging import TILE_ROWS as PROBES_IN_SUM
from rewarp.kernels.gpu import positions, probes, tiles
from rewarp.kernels.gpu.access import Access, Pixel, View, group_size, without_alpha
from rewarp.kernels.gpu.positions import Origin, Placing, Positions
from rewarp.kernels.gpu.probes import Image, Probe, Prober, Window
from rewarp.kernels.gpu.tiles import Tile, Tiling
from rewarp.kernels.sampling.staging import TILE_WIDTH, Strides, strides_of
from rewarp.lang import Array, Fields, Type, Value, Variable, blocks, float32, float64, fma, int32, int64, select
from rewarp.model import footprints, formats
from rewarp.model.arithmetic import FLOATS
from rewarp.model.borders import PERIODIC
from rewarp.model.footprints import Quality, Side
from rewarp.model.grid import from_x
from rewarp.model.positions import AFFINE, SHORT_AXIS, Boxes, Maps, Matrix
from rewarp.model.sampling import Sampling
from rewarp.targets.gpu import Kernel, Launch, Table

_ROWS = 2
_PIXELS = _ROWS * TILE_WIDTH
_PLANES = 16  # of shared memory: a level, and up to three centres and counts and nine parts of sides


class _Level(NamedTuple):
    image: Image
    probe: int  # which of the kernel's
    start: int  # of its pixels in the pyramid
    scale: tuple[float, float, float]
    shift: tuple[float, float, float]
    length: tuple[int, int, int]


class _Record(NamedTuple):
    image: Image  # of the plain sampling
    placing: Placing
    result: Strides
    tiling: Tiling
    low: tuple[float, float, float]
    high: tuple[float, float, float]
    top_level: int
    levels: int  # where in the kernel's memory they are


class Shape(NamedTuple):
    measurer: Measurer
    origin: Origin
    probes: tuple[Probe, ...]  # the first is for level 0, and the others for the pyramid
    periodic: tuple[str | None, ...]
    working: Type
    result: Access
    unpremultiplies: bool
    rescales: bool


class Averaging:
    """Its operands are the result, level 0, the pyramid that holds the other levels at `starts`, and the positions."""

    def __init__(self, problem: Sampling, quality: Quality, levels: Sequence[Level]) -> None:
        source, result, (rule, working), rank = problem.source, problem.result, problem.arithmetic, problem.rank
        position = float64 if problem.transparent or max(problem.full_size) > SHORT_AXIS else working
        self._problem, memory, count = problem, bytearray(), group_size(source, problem.alpha)
        plain, image = probes.plan(problem, count, memory)
        origin, placing = positions.plan(problem, int64)
        probed, zeros = result._replace(element=source.element if rule == "fixed" else FLOATS[working]), (0,) * rank
        kinds: dict[tuple[bool, Probe], int] = {}
        records, self.starts = [], [0, 0]
        for number, level in enumerate(levels):
            rules = Maps((FLOATS[position],) * rank), (), level.filter, level.borders, level.fill
            probe, own = probes.plan(
                Sampling(level.grid, probed, *rules, level.grid.size, zeros, zeros, zeros), count, memory
            )
            if number:  # so that the sizes of the levels, and with them their alignment, make few kernels
                word = math.gcd(probe.source.word, level.grid.strides[-1]) * (probe.source.word > 0)
                probe = probe._replace(source=Access(probe.source.element, word), reads_words=False)
                self.starts.append(self.starts[-1] + level.grid.end + 15 & -16)
            terms = from_x(level.scales, 1.0), from_x(level.shifts, 0.0), from_x(level.grid.size, 1)
            records.append(_Level(own, kinds.setdefault((number > 0, probe), len(kinds)), self.starts[number], *terms))
        tiling = tiles.tiling(result, 1, 0, tiles.bits_for(TILE_WIDTH), _ROWS)
        record = _Record(
            image, placing, strides_of(result), tiling, *blank_limits(problem), len(levels) - 1, len(memory)
        )
        self._record, self._blocks = lang.pack(record), tiling.blocks(1)
        self._memory = Table(memory + b"".join(map(lang.pack, records)))
        self._launches: dict[tuple[int, ...], Launch] = {}
        assert not isinstance(problem.positions, Boxes)
        measured = plain.locator.source._replace(positions=problem.positions)
        self._shape = Shape(
            Measurer(measured, quality, position, problem.transparent),
            origin,
            tuple(probe for _, probe in kinds),
            tuple(border if border in PERIODIC else None for border in problem.borders[::-1]),
            working,
            Access.of(result, count),
            problem.alpha,
            plain.rescales,
        )

    def __call__(self, target: Pointer, base: Any, pyramid: Pointer, *others: Any) -> None:
        (matrix, others), shape = positions.split_matrix(self._problem, others), self._shape
        pointers = [target, *map(target.queue.resident, (base, pyramid, self._memory, *others))]
        if (skews := tuple([pointer.offset & 15 for pointer in pointers])) not in self._launches:
            first = shape.probes[0]._replace(source=shape.probes[0].source.at(skews[1]))
            origin = shape.origin.at(() if matrix else skews[4:])
            shape = shape._replace(origin=origin, probes=(first, *shape.probes[1:]), result=shape.result.at(skews[0]))
            kernel = Kernel(average, (shape,), len(pointers))
            self._launches[skews] = Launch(kernel, self._record, self._blocks, 8 * _PLANES * _PIXELS, _PIXELS)
        target.queue.run(self._launches[skews], *pointers, behind=matrix)


class _Staged:
    """The footprints of a tile's pixels."""

    def __init__(self, shared: Value, rank: int, position: Type) -> None:
        planes = (shared + 8 * _PIXELS * plane for plane in range(_PLANES))
        self.levels, self.counts = Array(next(planes), int32), [Array(next(planes), int32) for _ in range(rank)]
        self.centres = [Array(next(planes), position) for _ in range(rank)]
        self.sides = [[Array(next(planes), float32) for _ in range(rank)] for _ in range(rank)]


def average(
    shape: Shape,
    record: Value,
    shared: Value,
    result: Value,
    base: Value,
    pyramid: Value,
    memory: Value,
    *others: Value,
) -> None:
    job, measurer, rank = Fields(record, _Record), shape.measurer, len(shape.periodic)
    tile, staged = Tile(job.tiling, 1, False), _Staged(shared, rank, measurer.position)
    places = Positions(measurer.source.positions, shape.origin, job, record + lang.size_of(_Record), others, tile.image)
    limits = [[ends[axis].to(measurer.position) for ends in (job.low, job.high)] for axis in range(rank)]
    for _, index in tile.runs():
        own = (index[1] - tile.top) * TILE_WIDTH + (index[0] - tile.left)
        measure = _of_maps if isinstance(measurer.source.positions, Maps) else _of_matrix
        centres, sides = measure(measurer, job, places, tile, index[:rank])
        staged.levels[own] = -1
        with lang.when(any_shrinks(sides) & is_near(measurer, limits, centres, sides)):
            footprint = footprints.footprint(sides, measurer.quality)
            staged.levels[own] = lang.minimum(footprint.level, job.top_level.to(int32))
            for side in range(rank):
                staged.centres[side][own], staged.counts[side][own] = centres[side], footprint.counts[side]
                for plane, part in zip(staged.sides[side], footprint.sides[side], strict=True):
                    plane[own] = part
    blocks.barrier()

    target, count = View.of(shape.result, result, job.result, tile.image, int64), shape.probes[0].channels
    for _, index in tile.runs():
        row = (index[1] - tile.top) * TILE_WIDTH
        own = row + (index[0] - tile.left)
        with lang.when(staged.levels[own] >= 0):
            level = Fields(memory + job.levels + staged.levels[own].to(int64) * lang.size_of(_Level), _Level)
            counts = _counts(measurer, staged, own, row, tile.columns)

            def probe(position: list[Value], channel: Value, level: Any = level) -> Value:
                value = Variable(0, shape.working.vector(count))
                for number, kind in enumerate(shape.probes):
                    with lang.when(level.probe == number):
                        prober = Prober(
                            kind, level.image, pyramid + level.start if number else base, tile.image, memory
                        )
                        stored = lang.concatenate(Window(prober, position).sample(channel))
                        value.value = formats.widen(stored, kind.result, shape.working)
                return value.value

            mean = functools.partial(_mean, shape, job, *_in_level(shape, staged, level, own), counts, probe)
            for channel in lang.loop(0, job.image.channels.to(int32), count):
                shape.result.write(target.from_channel(channel).at(*index), target.channel_stride, mean(channel))


def _of_matrix(
    measurer: Measurer, job: Any, places: Positions, tile: Tile, index: list[Value]
) -> tuple[list[Value], list[Side]]:
    """A row of the tile starts from float64, so a narrower type has to carry only the few steps along it."""
    entries, type = places.matrix(len(index)), measurer.position
    starts = AFFINE.at(entries, places.absolute([tile.left, *index[1:]]), [0.0] * len(entries))
    if len(entries) > len(index):  # the matrix may have any scale, but float32 may not
        largest = lang.maximum(abs(starts[-1]), abs(fma(entries[-1][0], TILE_WIDTH, starts[-1])))
        gain = 1 / (lang.maximum(largest, 1e-300).bitcast(int64) & 0x7FF << 52).bitcast(float64)
        entries, starts = [[entry * gain for entry in row] for row in entries], [start * gain for start in starts]
    slopes = [[entry.to(type) for entry in row[:-1]] for row in entries]
    sums = [
        fma(row[0], (index[0] - tile.left).to(type), start.to(type)) for row, start in zip(slopes, starts, strict=True)
    ]
    return footprints.perspective(slopes, sums) if len(entries) > len(index) else (sums, affine_sides(slopes, 1))


def _of_maps(
    measurer: Measurer, job: Any, places: Positions, tile: Tile, index: list[Value]
) -> tuple[list[Value], list[Side]]:
    def neighbour(axis: int, step: int) -> list[Value]:
        moved = lang.clamp(index[axis] + step, 0, job.tiling.size[axis].to(int32) - 1)
        position = places.at([*index[:axis], moved, *index[axis + 1 :]], 0.0)
        return [select(moved == index[axis] + step, place.to(measurer.position), math.nan) for place in position]

    def side(start: list[Value], end: list[Value]) -> Side:
        return [(last - first).to(float32) for first, last in zip(start, end, strict=True)]

    centres = neighbour(0, 0)
    steps = [(side(neighbour(axis, -1), centres), side(centres, neighbour(axis, 1))) for axis in range(len(index))]
    return centres, [footprints.one_sided(*both) for both in steps]


def _counts(measurer: Measurer, staged: _Staged, own: Value, row: Value, columns: Value) -> list[Value]:
    most, level = [Variable(counts[own]) for counts in staged.counts], staged.levels[own]
    if measurer.source.positions != Matrix(False):
        for other in lang.loop(row, row + columns):
            with lang.when(staged.levels[other] == level):
                for count, counts in zip(most, staged.counts, strict=True):
                    count.value = lang.maximum(count.value, counts[other])
    return footprints.affordable([count.value.to(int64) for count in most], measurer.quality)


def _in_level(shape: Shape, staged: _Staged, level: Any, own: Value) -> tuple[list[Value], list[list[Value]]]:
    """The centre, and each axis' part of each side, in the level's pixels."""
    type, centres, parts = shape.measurer.position, [], []
    for axis, border in enumerate(shape.periodic):
        scale, fold = level.scale[axis].to(type), folder(border, level.length[axis].to(type), staged.levels[own])
        centre, sign = fold(fma(staged.centres[axis][own], scale, level.shift[axis].to(type)))
        centres.append(centre)
        parts.append([side[axis][own].to(type) * (scale * sign) for side in staged.sides])
    return centres, parts


def _mean(
    shape: Shape,
    job: Any,
    centres: list[Value],
    parts: list[list[Value]],
    counts: list[Value],
    probe: Callable[..., Value],
    channel: Value,
) -> Pixel:
    quality, working, count = shape.measurer.quality, shape.working, shape.probes[0].channels
    last = job.image.channels.to(int32) - 1
    channels = [channel, *[last] * (shape.unpremultiplies and shape.probes[0].has_groups)]
    lengths = [footprints.tapered_count(one, quality) for one in counts]
    digits, total = [Variable(0) for _ in lengths], math.prod(lengths[1:], start=lengths[0])
    steps = [1 / one.to(float32) for one in counts]
    sums, total_weight = Variable(0, working.vector(count * len(channels))), Variable(0, working)
    for first in lang.loop(0, total, PROBES_IN_SUM):
        part = Variable(0, sums.type)
        for _ in lang.loop(lang.minimum(PROBES_IN_SUM, total - first)):
            offsets, weight = footprints.probe_at([digit.value for digit in digits], lengths, steps, quality)
            position = list(centres)
            for axis, own in enumerate(parts):
                for side, offset in zip(own, offsets, strict=True):
                    position[axis] = fma(side, offset.to(side.type), position[axis])
            part.value = fma(
                lang.concatenate([probe(position, one) for one in channels]), weight.to(working), part.value
            )
            total_weight.value += weight.to(working)
            count_on(digits, lengths)
        sums.value = part.value + sums.value
    pixel = lang.split(sums.value, sums.type.lanes)
    if shape.unpremultiplies:
        factor = formats.unpremultiply([total_weight.value, pixel[-1]])[0]
        pixel[:-1] = [colour * factor for colour in pixel[:-1]]
    pixel = [value / total_weight.value for value in (without_alpha(pixel, channel == last) if channels[1:] else pixel)]
    if shape.rescales:
        pixel = [fma(value, job.image.gain.to(working), job.image.offset.to(working)) for value in pixel]
    return [formats.narrow(value, shape.result.element) for value in pixel]
