"""Put the stages together, with a job of the plain sampler for the result and one for each level."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rewarp import arrays, lang, targets
from rewarp.arrays import Element
from rewarp.kernels import sampling as sampler
from rewarp.kernels.antialiasing import average, measure, tiles
from rewarp.kernels.antialiasing.staging import TILE_ROWS, Footprints, Probed, Record, Sampler
from rewarp.kernels.sampling import transfer
from rewarp.kernels.sampling.sources import Source
from rewarp.kernels.sampling.staging import TILE_WIDTH, strides_of
from rewarp.lang import Type, float64
from rewarp.model.arithmetic import FLOATS
from rewarp.model.borders import PERIODIC
from rewarp.model.filters import Filter
from rewarp.model.footprints import Quality
from rewarp.model.grid import Grid, from_x
from rewarp.model.positions import SHORT_AXIS, Boxes, Maps
from rewarp.model.sampling import Sampling

_FINITE = 1e38


class Level(NamedTuple):
    """An image to probe. In array order, position `p` of the source is `p * scale + shift` in it."""

    grid: Grid
    filter: Filter
    borders: tuple[str, ...]
    fill: tuple[Any, ...]
    scales: tuple[float, ...]
    shifts: tuple[float, ...]


class Launches:
    """The jobs for one problem, as its pyramid grows. With alpha, the levels are premultiplied.

    A job's operands are `progress()`, those of the plain sampler, and the pixels of each level. It does the tiles that
    are not done, until one needs more levels than it has.
    """

    def __init__(self, problem: Sampling, quality: Quality) -> None:
        source, result, rank, (rule, working) = problem.source, problem.result, problem.rank, problem.arithmetic
        self._position = float64 if problem.transparent or max(problem.full_size) > SHORT_AXIS else working
        probe, row_size = source.element if rule == "fixed" else FLOATS[working], TILE_WIDTH * source.channels
        self._probes = _rows(probe, source.channels, source.is_planar, rank)
        tile = (1, min(result.size[-2], TILE_ROWS), min(result.size[-1], TILE_WIDTH))[-rank:]
        self._plain = sampler.job(problem._replace(result=result._replace(batch=1, size=tile)))

        assert not isinstance(problem.positions, Boxes)
        positions = Source.of(problem.positions, problem)
        measurer = measure.Measurer(positions, quality, self._position, problem.transparent)
        rescales = (problem.gain, problem.offset) != (1, 0)
        periodic = tuple(border if border in PERIODIC else None for border in problem.borders[::-1])
        self._averager = average.Averager(
            periodic, quality, self._position, probe, working, result.element, source.is_planar, problem.alpha, rescales
        )
        buffers = [Footprints.size()]
        for size in (TILE_ROWS * probe.size, working.size, result.element.size):
            buffers.append(buffers[-1] + size * row_size + 128)
        width, height, depth = from_x(result.size, 1)
        self._record = Record(
            targets.compiled(measure.measure, measure.PARAMETERS, measurer),
            0,
            targets.compiled(transfer.transfer, transfer.PARAMETERS, result.element.size),
            _sampler(self._plain),
            0,
            0,
            (max(source.size) - 1).bit_length(),
            (width, height, depth),
            strides_of(result),
            *blank_limits(problem),
            source.channels,
            (buffers[0], buffers[1], buffers[2], buffers[3]),
        )
        self._strips = result.batch * depth * -(-height // TILE_ROWS)
        self._work = 4 * self._plain.work / math.prod(tile) * result.batch * math.prod(result.size)

    def progress(self) -> Any:
        """The number of levels that a launch stopped for, or 0; then for each tile whether it is done."""
        return np.zeros(1 + self._strips * -(-self._record.size[0] // TILE_WIDTH), np.uint8)

    def job(self, levels: Sequence[Level]) -> targets.Job:
        jobs, plain_operands = [_probing(level, self._probes, self._position) for level in levels], self._plain.operands
        table = b"".join(lang.pack(_probed(*pair)) for pair in zip(jobs, levels, strict=True))
        averages = targets.compiled(average.average, average.PARAMETERS, self._averager) if levels else 0
        record = self._record._replace(average=averages, levels=_address(table), depth=len(levels))
        return targets.Job(
            targets.kernel(tiles.sample, plain_operands),
            lang.pack(record),
            self._strips * -(-record.size[0] // tiles.TASK_WIDTH),
            record.buffers[3] + max(measure.HALO_BYTES, self._plain.scratch, *(job.scratch for job in jobs)),
            self._work,
            1 + plain_operands + len(levels),
            (self._plain, jobs, table),
        )


def _probing(level: Level, probes: Grid, position: Type) -> targets.Job:
    rank = len(probes.size)
    maps, zeros = _rows(FLOATS[position], 1, True, rank), (0,) * rank
    positions, rules = Maps((maps.element,) * rank), (level.filter, level.borders, level.fill)
    problem = Sampling(level.grid, probes, positions, (maps,) * rank, *rules, level.grid.size, zeros, zeros, zeros)
    return sampler.job(problem, may_be_smooth=False)


def _probed(job: targets.Job, level: Level) -> Probed:
    terms = from_x(level.scales, 1.0), from_x(level.shifts, 0.0), from_x(level.grid.size, 1)
    return Probed(_sampler(job), strides_of(level.grid).batch, *terms)


def _address(contents: bytes) -> int:
    return int(arrays.address(np.frombuffer(contents, np.uint8)))


def _sampler(job: targets.Job) -> Sampler:
    return Sampler(job.kernel, _address(job.record))


def _rows(element: Element, channels: int, is_planar: bool, rank: int) -> Grid:
    """A whole tile, row after row."""
    size, row = element.size, TILE_WIDTH * channels * element.size
    pixel, channel = (size, TILE_WIDTH * size) if is_planar else (size * channels, size)
    return Grid(
        element, 1, channels, (1, TILE_ROWS, TILE_WIDTH)[-rank:], 0, channel, (0, row, pixel)[-rank:], TILE_ROWS * row
    )


def blank_limits(problem: Sampling) -> tuple[tuple[float, float, float], tuple[float, float, float]]:
    """The positions beyond which a result is blank."""
    lows, highs = [], []
    for length, margin, border in zip(problem.full_size, problem.margins, problem.borders, strict=True):
        reach = 0 if problem.transparent else margin + problem.filter.radius if border == "constant" else _FINITE
        lows.append(-reach)
        highs.append(length - 2 * margin - 1 + reach)
    return from_x(lows, 0.0), from_x(highs, 0.0)
