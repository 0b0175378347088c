"""Put the stages together, with a job of the plain sampler for the result and one for each level."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rewarp import arrays, lang, targets
from rewarp.arrays import Element
from rewarp.kernels import sampling as sampler
from rewarp.kernels.antialiasing import average, measure
from rewarp.kernels.antialiasing.staging import GRAIN, TILE_ROWS, Footprints, Probed, Record, Sampler, run_sampler
from rewarp.kernels.sampling import staging as plain
from rewarp.kernels.sampling import transfer
from rewarp.kernels.sampling.sources import Source
from rewarp.kernels.sampling.staging import TILE_WIDTH, Tile, View, each_bit, low_bits, strides_of
from rewarp.lang import Array, Fields, Type, Value, Variable, float64, int64, loop, pointer, uint64, when
from rewarp.model.filters import Filter
from rewarp.model.footprints import Quality
from rewarp.model.grid import Grid
from rewarp.model.positions import SHORT_AXIS, Boxes, Maps
from rewarp.model.sampling import Sampling

_PROBE_BYTES = 16 << 10
_TASK_TILES = 8
_FINITE = 1e38


class Level(NamedTuple):
    """An image to probe. In array order, position `p` of the source is `p * scale + shift` in it."""

    grid: Grid
    filter: Filter
    borders: tuple[str, ...]
    fill: tuple[Any, ...]
    scales: tuple[float, ...]
    shifts: tuple[float, ...]


def tile_count(result: Grid) -> int:
    *depth, height, width = result.size
    return result.batch * math.prod(depth) * -(-height // TILE_ROWS) * -(-width // TILE_WIDTH)


def job(problem: Sampling, quality: Quality, levels: Sequence[Level], first_level: int, is_first: bool) -> targets.Job:
    """A launch that probes `levels` from `first_level` on. With alpha, they are premultiplied.

    The operands are a byte for each tile, those of the plain sampler, and then all of `levels`. The first launch also
    samples the pixels that do not shrink. It sets each byte to how many levels its tile needs, if it had too few.
    """
    source, result, rank, (rule, working) = problem.source, problem.result, problem.rank, problem.arithmetic
    is_exact = problem.transparent or max(problem.full_size) > SHORT_AXIS
    position, is_planar = float64 if is_exact else working, source.is_planar
    probe = source.element if rule == "fixed" else _element(working)
    row_size = TILE_WIDTH * source.channels
    probe_rows = min(max(_PROBE_BYTES // (row_size * probe.size), 1), TILE_ROWS)

    tile = (1, min(result.size[-2], TILE_ROWS), min(result.size[-1], TILE_WIDTH))[-rank:]
    jobs = [sampler.job(problem._replace(result=result._replace(batch=1, size=tile)))]
    jobs += [
        sampler.job(_probing(level, _rows(probe, source.channels, is_planar, probe_rows, rank), position))
        for level in levels
    ]
    records = [np.frombuffer(each.record, np.uint8) for each in jobs]
    samplers = [Sampler(each.kernel, arrays.address(record)) for each, record in zip(jobs, records, strict=True)]
    probed = [
        Probed(each, strides_of(level.grid).batch, _from_x(level.scales, 1.0), _from_x(level.shifts, 0.0))
        for each, level in zip(samplers[1:], levels, strict=True)
    ]
    table = np.frombuffer(b"".join(map(lang.pack, probed)), np.uint8)

    assert not isinstance(problem.positions, Boxes)
    interleaved = len(problem.maps) == 1 and problem.maps[0].channel_stride == problem.maps[0].element.size
    measurer = measure.Measurer(Source(problem.positions, rank, interleaved), quality, position, problem.transparent)
    rescales = (problem.gain, problem.offset) != (1, 0)
    averager = average.Averager(
        rank, quality, position, probe, working, result.element, is_planar, problem.alpha, rescales
    )
    buffers = [Footprints.size()]
    for size in (probe_rows * probe.size, working.size, result.element.size):
        buffers.append(buffers[-1] + size * row_size + 128)
    width, height, depth = _from_x(result.size, 1)
    record = Record(
        targets.compiled(measure.measure, measure.PARAMETERS, measurer),
        targets.compiled(average.average, average.PARAMETERS, averager),
        targets.compiled(transfer.transfer, transfer.PARAMETERS, result.element.size),
        samplers[0],
        arrays.address(table),
        first_level,
        len(levels) - 1,
        (max(source.size) - 1).bit_length(),
        is_first,
        (width, height, depth),
        strides_of(result),
        *_limits(problem),
        _TASK_TILES * TILE_WIDTH,
        source.channels,
        probe_rows,
        (buffers[0], buffers[1], buffers[2], buffers[3]),
    )
    tasks = result.batch * depth * -(-height // TILE_ROWS) * -(-width // record.task_width)
    scratch = buffers[3] + max(measure.HALO_BYTES, *(each.scratch for each in jobs))
    work = 4 * jobs[0].work / math.prod(tile) * result.batch * math.prod(result.size)
    operands = 1 + jobs[0].operands + len(levels)
    kernel = targets.kernel(_sample, jobs[0].operands)
    return targets.Job(kernel, lang.pack(record), tasks, scratch, work, operands, (jobs, records, table))


def _element(type: Type) -> Element:
    return Element(repr(type), type.size)


def _from_x(items: Sequence[Any], absent: Any) -> tuple[Any, Any, Any]:
    x, y, z = (*items[::-1], absent)[:3]
    return x, y, z


def _rows(element: Element, channels: int, is_planar: bool, rows: int, rank: int) -> Grid:
    """Rows of `TILE_WIDTH` pixels, one after another."""
    size, row = element.size, TILE_WIDTH * channels * element.size
    pixel, channel = (size, TILE_WIDTH * size) if is_planar else (size * channels, size)
    return Grid(element, 1, channels, (1, rows, TILE_WIDTH)[-rank:], 0, channel, (0, row, pixel)[-rank:], rows * row)


def _probing(level: Level, probes: Grid, position: Type) -> Sampling:
    rank = len(probes.size)
    maps, zeros = _rows(_element(position), 1, True, probes.size[-2], rank), (0,) * rank
    return Sampling(
        level.grid,
        probes,
        Maps((maps.element,) * rank),
        (maps,) * rank,
        level.filter,
        level.borders,
        level.fill,
        level.grid.size,
        zeros,
        zeros,
        zeros,
    )


def _limits(problem: Sampling) -> tuple[tuple[float, float, float], tuple[float, float, float]]:
    """The positions beyond which a result is blank."""
    lows, highs = [], []
    for length, margin, border in zip(problem.full_size, problem.margins, problem.borders, strict=True):
        reach = 0 if problem.transparent else margin + problem.filter.radius if border == "constant" else _FINITE
        lows.append(-reach)
        highs.append(length - 2 * margin - 1 + reach)
    return _from_x(lows, 0.0), _from_x(highs, 0.0)


def _sample(plain_operands: int, record: Value, operands: Value, task: Value, scratch: Value) -> None:
    job, addresses, staged = Fields(record, Record), Array(operands + 8, pointer), Footprints(scratch)
    sampler, strides, digits = Fields(job.plain.record, plain.Record), job.result, []
    for count in ((job.size[0] - 1) // job.task_width + 1, job.size[2], (job.size[1] - 1) // TILE_ROWS + 1):
        digits.append(task % count)
        task //= count
    item, left, z, y = task, digits[0] * job.task_width, digits[1], digits[2] * TILE_ROWS
    strip = (item * job.size[2] + z) * ((job.size[1] - 1) // TILE_ROWS + 1) + digits[2]
    needs = Array(lang.load(operands, pointer) + strip * ((job.size[0] - 1) // TILE_WIDTH + 1), lang.uint8)
    maps = Array(lang.allocate(24), pointer)
    for axis in range(3):
        steps = sampler.maps[axis]
        maps[axis] = addresses[min(2 + axis, plain_operands - 1)] + steps.channel + item * steps.batch
    rows, own_levels = lang.minimum(TILE_ROWS, job.size[1] - y), (1 << job.last_level + 1) - (1 << job.first_level)

    for x in loop(left, lang.minimum(left + job.task_width, job.size[0]), TILE_WIDTH):

        def corner(address: Value, steps: Fields, x: Value = x) -> Value:
            return address + item * steps.batch + z * steps.z + y * steps.y + x * steps.x  # type: ignore[no-any-return]

        with when((job.is_first_launch != 0) | (needs[x // TILE_WIDTH] != 0)):
            width, target = lang.minimum(TILE_WIDTH, job.size[0] - x), corner(addresses[0], strides)
            tile = Tile(x, y, z, width, rows, width + GRAIN - 1 & -GRAIN)
            levels = lang.call(job.measure, lang.uint32, record, maps.address, scratch, *tile).to(uint64)
            depth = 64 - lang.leading_zeros(levels).to(int64)
            needs[x // TILE_WIDTH] = lang.select(depth > job.last_level + 1, depth, 0).to(lang.uint8)

            marked, marked_rows = Variable(low_bits(width)), lang.select(levels != 0, rows, 0)
            for row in loop(marked_rows):
                marked.value &= staged.marked[row]
            with when((job.is_first_launch != 0) & ((levels == 0) | (marked.value != low_bits(width)))):
                origin = [sampler.origin[axis] + index for axis, index in enumerate((x, y, z))]
                positions = [corner(addresses[2 + axis], sampler.maps[axis]) for axis in range(plain_operands - 2)]
                source = addresses[1] + item * sampler.source.batch
                run_sampler(job.plain, origin, width, rows, [target, source, *positions], scratch + job.buffers[3])

            for row in loop(marked_rows):
                view = View(target + row * strides.y, strides.x, strides.y, strides.z, strides.channel)
                for level in each_bit(staged.level_sets[row].to(uint64) & own_levels.to(uint64)):
                    probed = Fields(job.levels + level * lang.size_of(Probed), Probed)
                    image = addresses[plain_operands + level] + item * probed.batch_stride
                    lang.run(job.average, record, scratch, row, tile.pitch, level, image, *view)
