"""Choose the backward stages for a sampling problem, and size their tasks.

In such a problem the result's grid is that of its gradient, whose channels must be innermost unless the source is
planar. Every job takes the operands that `staging` lists.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rewarp import arrays, lang, targets
from rewarp.kernels.gradients import locate, scatter, slopes, survey
from rewarp.kernels.gradients.staging import PLANE_BYTES, POSITIONS, TILE_PIXELS, TILE_ROWS, Record, Staging, lane_count
from rewarp.kernels.gradients.taps import Locator
from rewarp.kernels.sampling.job import map_strides, source_axes
from rewarp.kernels.sampling.sources import Source
from rewarp.kernels.sampling.staging import TILE_WIDTH, strides_of
from rewarp.lang import SEGMENT, Type, int32, int64
from rewarp.model.grid import Grid, from_x
from rewarp.model.positions import SHORT_AXIS, Maps, Matrix
from rewarp.model.sampling import Sampling
from rewarp.model.sampling_weights import tap_count

_BAND_BYTES = 4 << 20
_MOST_BANDS = 8  # for the sake of memory alone: with scattered positions, each band looks at all of them
_SURVEYED_BANDS = 4  # from so many on, a survey costs less than it saves
_TASK_WORK = 50_000  # nanoseconds


class Backward(NamedTuple):
    problem: Sampling
    orders: tuple[int, ...]  # of the derivative that stands in for each sample, x first
    items: int
    has_links: bool
    working: Type

    @property
    def taps(self) -> int:
        return tap_count(self.problem.filter)

    @property
    def positions(self) -> Matrix | Maps:
        assert isinstance(self.problem.positions, Matrix | Maps)
        return self.problem.positions

    @property
    def fill(self) -> Any:
        """For each channel, in the working type."""
        return np.array(np.broadcast_to(self.problem.fill, self.problem.source.channels), repr(self.working))

    @property
    def tile_height(self) -> int:
        pitch = min(self.problem.result.size[-1] + 15 & -16, TILE_WIDTH)
        return min(TILE_PIXELS // pitch, TILE_ROWS)

    @property
    def pixel_work(self) -> float:
        return float(1.5 + 0.06 * self.taps**self.problem.rank * (self.problem.source.channels + 4))

    def locator(self, use: Any, span: int) -> Locator:
        """`span` is the bytes that offsets must reach. Positions are rounded just as the forward pass rounds them."""
        problem, positions = self.problem, self.positions
        is_short = max(problem.full_size) <= SHORT_AXIS
        is_plain = isinstance(positions, Maps) and positions.is_plain
        return Locator(
            Source.of(positions, problem),
            problem.filter,
            self.orders,
            problem.borders[::-1],
            problem.reach is not None,
            is_short and not is_plain and self.working.bits == 32,
            int32 if is_short else int64,
            int32 if span < 2**31 else int64,
            self.working,
            use,
        )

    def program(
        self, kernel: int, locator: Locator, tapped: Grid, target: Grid, tasks: int, parts: tuple[int, int],
        buffers: tuple[int, int],
    ) -> targets.Program:  # fmt: skip
        """`tapped` is what offsets count in, `parts` their number and size, and `buffers` their bytes."""
        problem, channels, fill = self.problem, self.problem.source.channels, self.fill
        first = Staging.size(problem.rank, self.taps)
        x, y, z = from_x(problem.result.size, 1)
        record = Record(
            targets.compiled(locate.locate, locate.PARAMETERS, locator),
            source_axes(problem._replace(source=tapped)),
            strides_of(problem.source),
            strides_of(problem.result),
            strides_of(target),
            map_strides(problem),
            len(problem.maps) - 1,
            (x, y, z),
            (0, 0, 0),
            self.tile_height,
            self.items,
            self.has_links,
            channels,
            arrays.address(fill),
            *parts,
            (first, first + buffers[0]),
        )
        work, operands = self.pixel_work * self.items * x * y * z, POSITIONS + len(problem.maps) + self.has_links
        return targets.program(
            targets.Job(kernel, lang.pack(record), tasks, first + sum(buffers), work, operands, fill)
        )


def scatter_work(backward: Backward, target: Grid) -> targets.Program | Callable[..., None]:
    """The target is the source's gradient, with its channels innermost or in planes as the source has them."""
    problem, working = backward.problem, backward.working
    channels, (length, *inner) = target.channels, target.size
    block = channels if channels <= 4 else min(1 << channels.bit_length() - 1, 64 // working.size)
    pixel = working.size * (4 if block == 3 else block)
    strides = tuple(pixel * math.prod(side + 1 for side in inner[axis:]) for axis in range(problem.rank))

    blocks = target.batch * -(-channels // block)
    threads = targets.threads_for(backward.pixel_work * backward.items * math.prod(problem.result.size))
    bands = max(min(-(-length * strides[0] // _BAND_BYTES), _MOST_BANDS), -(-threads // blocks))
    band = -(-length // bands)
    bands, band_bytes = -(-length // band), (band + 1) * strides[0] + (lane_count() + 1) * max(pixel, 8 * lane_count())

    locator = backward.locator("scatter", band_bytes)
    ends = block, target.is_planar, problem.result.element, target.element, bands >= _SURVEYED_BANDS
    kernel = targets.kernel(
        scatter.scatter, scatter.Scatterer(problem.rank, backward.taps, locator.offset, working, *ends)
    )
    sums, buffers = target._replace(strides=strides), (TILE_WIDTH * pixel, band_bytes)
    program = backward.program(kernel, locator, sums, target, blocks * bands, (bands, band), buffers)
    return _after_survey(backward, locator, target, program) if ends[-1] else program


def _after_survey(backward: Backward, locator: Locator, target: Grid, second: targets.Program) -> Callable[..., None]:
    rank, parts, width = backward.problem.rank, _slope_parts(backward), backward.problem.result.size[-1]
    kernel, slices = (
        targets.kernel(survey.survey, rank, backward.taps, locator.offset),
        target._replace(strides=(1,) * rank),
    )
    first = backward.program(kernel, locator, slices, target, backward.items * parts[0], parts, (0, 0))
    size = backward.items * math.prod(parts) * -(-width // TILE_WIDTH) * survey.REACH.size

    def work(result: Any, *inputs: Any) -> None:
        reaches = np.empty(size, np.uint8)
        targets.launcher()(first.code, reaches, *inputs)
        targets.launcher()(second.code, result, *inputs, reaches)

    return work


def matrix_parts(backward: Backward) -> int:
    """How many terms an item's matrix gets."""
    return _slope_parts(backward)[0]


def _slope_parts(backward: Backward) -> tuple[int, int]:
    """The tasks for an item, and the strips in each. They follow from sizes alone, since they order a matrix's sum."""
    *depth, height, width = backward.problem.result.size
    strips = math.prod(depth) * -(-height // backward.tile_height)
    part = min(math.ceil(_TASK_WORK / (backward.pixel_work * width * backward.tile_height)), strips)
    return -(-strips // part), part


def slopes_work(backward: Backward, target: Grid, evaluates: bool) -> targets.Program:
    """The target is the maps' gradient, or a matrix for each task. If it `evaluates`, it is planar samples."""
    problem, source, taps, working = backward.problem, backward.problem.source, backward.taps, backward.working
    size = source.element.size
    is_wide = source.channels >= lane_count() and source.channel_stride == size and not source.is_planar
    # A window that wraps round is not one run of pixels.
    has_runs = source.size[-1] >= taps and problem.borders[-1] != "wrap"
    is_packed = 1 < source.channels <= 4 and source.is_packed and not (evaluates or is_wide)
    has_runs &= (is_packed or source.strides[-1] == size) and taps in (2, 4) and taps * working.size <= SEGMENT
    lanes: Any = "channels" if is_wide and not evaluates else "runs" if has_runs else "taps"

    span = sum(length * abs(stride) for length, stride in zip(source.size, source.strides, strict=True))
    locator = backward.locator("runs" if lanes == "runs" else "taps", span)
    gradient, has_fill = None if evaluates else problem.result.element, any(problem.fill)
    reader = slopes.Reader(
        problem.rank,
        taps,
        locator.offset,
        working,
        lanes,
        source.element,
        gradient,
        has_fill,
        source.channels * (is_packed and has_runs),
    )
    kernel = targets.kernel(slopes.slopes, reader, backward.positions, not target.is_planar)
    parts, buffers = _slope_parts(backward), (3 * PLANE_BYTES, slopes.GROUP * PLANE_BYTES)
    return backward.program(kernel, locator, source, target, backward.items * parts[0], parts, buffers)
