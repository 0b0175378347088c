"""Turn a separable problem into jobs.

In a data loader this runs for every image, so it only classifies the problem and writes its numbers down. Choices are
cached by class, and whatever depends on the exact sizes is worked out by the compiled `prepare`.
"""

from __future__ import annotations

import struct
from typing import Any

import numpy as np

from rewarp import arrays, lang, targets
from rewarp.kernels.separable.pipeline import LONG_RUN, pipeline
from rewarp.kernels.separable.records import Resize
from rewarp.kernels.separable.strategy import FAR, choose_along, greatest_step
from rewarp.kernels.separable.streamed import LEAST_TAPS
from rewarp.kernels.separable.tables import NO_TABLE, table_bounds, table_numbers
from rewarp.kernels.separable.transfer import Form
from rewarp.model.arithmetic import choose
from rewarp.model.grid import Grid
from rewarp.model.separable import Separable
from rewarp.targets import Job
from rewarp.targets.jobs import SLICE_WORK

_SHORT_ROWS = 32  # pixels in a source row and a result row together
_LONGEST_BLOCK = 128  # elements that a stage writes at once, on any target
_write_record = lang.writer(Resize, before="packer")
_SIZED_BYTES, _TILING = lang.offset_of(Resize, "packer"), lang.offset_of(Resize, "tiling")
_ADDRESS, _TASKS_AND_SCRATCH = struct.Struct("q"), struct.Struct("2q")


class Schedule:
    """For a problem whose result is not empty. Run `preparation` once; after that `job()` can be run at will."""

    __slots__ = ("_driver", "_work", "memory", "preparation", "stages")

    def __init__(self, problem: Separable, threads: int | None = None) -> None:
        axes, source, result, element, _, _, alpha, _, requantisation, finish, source_origin, origin = problem[:12]
        arithmetic, height, width, columns, ending = choose(problem), axes[-2], axes[-1], result.size[-1], finish.name

        # Channels that lie in planes of their own are resized as images of their own.
        channels, planes, size = source.channels, 1, source.element.size
        if channels > 1 and (finish.argmax or not _is_interleaved(problem)):
            channels, planes = 1, channels
        is_opaque = size not in (1, 2, 4, 8)  # only ever copied, so as bytes
        if is_opaque:
            channels *= size
        dropped = source.channels - result.channels if planes == 1 and not finish.argmax else 0
        source_place, source_form = _place(source, channels, is_opaque, source_origin)
        result_place, result_form = _place(result, channels - dropped, is_opaque, ())

        size = 1 if is_opaque else (arithmetic.depth.target if arithmetic.depth else arithmetic.staged).size
        step = greatest_step(width)
        along = choose_along(width, step, arithmetic, channels, size)
        # Permutes come in units of up to 64 bytes that a tile must not cut.
        grain = -(-LONG_RUN // channels) if channels > 8 else 64 if channels > 1 else _LONGEST_BLOCK
        if step * channels * size > FAR:
            grain = 1
        result_run = (columns if columns < grain or grain * channels >= _LONGEST_BLOCK else grain) * channels
        held = source.size[-1]
        source_run = (min(held, min(columns, grain) * width.taps) if along.move else held) * channels
        has_long_windows = height.taps >= LEAST_TAPS and height.step <= height.taps < 9 * height.step
        stages = pipeline((
            targets.settings.epoch, arithmetic, along, channels if channels <= 4 else 0, source.element, source_form,
            result.element, result_form, tuple([(axis.filter, axis.placement, axis.border) for axis in axes]), alpha,
            element, requantisation != (1.0, 0.0), ending,
            (source_run if source_run < LONG_RUN else LONG_RUN).bit_length(),
            (result_run if result_run < LONG_RUN else LONG_RUN).bit_length(), has_long_windows, dropped,
        ))  # fmt: skip

        tables: tuple[Any, ...] = NO_TABLE if len(axes) == 2 else ()
        outputs, scratch = source.batch * source.channels, 0
        memory = (columns * channels + 64) * (stages.permute_bytes[0] + stages.permute_bytes[1] * width.taps)
        for axis, count, first, kind in zip(axes, result.size, origin, stages.tables):  # noqa: B905
            tables += table_numbers(axis, count, first, kind)
            table_size, weighing_size = table_bounds(count, axis.taps, kind)
            memory, scratch, outputs = memory + table_size, scratch + weighing_size, outputs * count
        reads = (height.step if height.step < height.taps else height.taps) * (width.taps + (step if step < 16 else 16))
        self._work = work = outputs * (
            0.02 * (reads * size + height.taps + result.element.size) + 10 / (columns * channels)
        )

        shares = (threads or targets.threads_for(work)) + int(work // SLICE_WORK)  # Ctrl-C acts between tasks
        constants = _constants(problem) if ending or stages.has_constants else None
        record_size, inner = _SIZED_BYTES + len(stages.record) + 63, planes if finish.argmax else 1
        buffer = np.empty(record_size + memory, np.uint8)
        address = arrays.address(buffer)
        _write_record(
            buffer, 0, *source_place, *result_place, *tables, source.end, source.batch, channels, planes // inner,
            inner, step, grain, shares, address + record_size & -64,
            0 if constants is None else arrays.address(constants),
        )  # fmt: skip
        buffer.data[_SIZED_BYTES : record_size - 63] = stages.record
        self.preparation = Job(
            stages.preparer, _ADDRESS.pack(address), 1, scratch, memory * 0.2, 0, (buffer, constants)
        )
        self.memory, self.stages, self._driver = memory, stages.names, stages.driver

    def job(self) -> Job:
        """Its operands are the result and the source."""
        _, record, _, _, _, _, keep = self.preparation
        tasks, scratch = _TASKS_AND_SCRATCH.unpack_from(keep[0], _TILING)
        return Job(self._driver, record, tasks, scratch, self._work, 2, keep)


def _is_interleaved(problem: Separable) -> bool:
    source = problem.source
    if source.element.size not in (1, 2, 4, 8):
        return source.is_packed and problem.result.is_packed
    if abs(source.channel_stride) < abs(source.strides[-1]) or problem.alpha:
        return True
    if source.size[-1] == 1:
        return problem.result.is_packed or problem.result.size[-1] < _SHORT_ROWS
    return _has_small_planes(problem) or (source.channels <= 4 and problem.result.is_packed)


def _has_small_planes(problem: Separable) -> bool:
    """Whether rows are too short to repay their overheads, and planes many enough to be transposed into the lanes."""
    source, result = problem.source, problem.result
    if source.channels < 16 or source.size[-1] + result.size[-1] > _SHORT_ROWS or problem.finish.name:
        return False
    is_planar = source.element == result.element and source.strides[-1] == result.strides[-1] == source.element.size
    return is_planar and min(source.size[-1], result.size[-1]) * source.element.size >= lang.SEGMENT


def _place(grid: Grid, channels: int, is_opaque: bool, origin: tuple[int, ...]) -> tuple[tuple[int, ...], Form]:
    """The numbers of a `Place`, and the form of its rows."""
    element, _, _, lengths, batch, channel, strides, _ = grid
    size, within = (1, 1) if is_opaque else (element.size, channel)
    offset = -sum([index * stride for index, stride in zip(origin, strides, strict=False)]) if any(origin) else 0
    pixel = strides[-1] if lengths[-1] > 1 else channels * size
    place = offset, batch, channel, strides[0], strides[-2], pixel, within
    if pixel == channels * size:
        if channels == 1 or within == size:
            return place, "packed"
        if within == -size and channels <= 4:
            return place, "reversed"
    return place, "planar" if pixel == size else "strided"


def _constants(problem: Separable) -> Any:
    constants = np.zeros((problem.source.channels + 1, 3))
    constants[0] = *problem.requantisation, problem.finish.level or 0.0
    if any(axis.border == "constant" for axis in problem.axes):
        constants[1:, 0] = problem.fill
        if problem.alpha:
            constants[1:-1, 0] *= problem.fill[-1]
    if problem.finish.scales:
        constants[1 : 1 + len(problem.finish.scales), 1:] = problem.finish.scales
    return constants
