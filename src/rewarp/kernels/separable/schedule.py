"""Turn a separable problem into jobs.

In a data loader this runs for every image, so it deals in plain tuples and leaves all it can to cached choices.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, NamedTuple

import numpy as np

from rewarp import arrays, lang, targets
from rewarp.kernels.separable import nearest, permuted, tables
from rewarp.kernels.separable.pipeline import LONG_RUN, pipeline
from rewarp.kernels.separable.records import Resize
from rewarp.kernels.separable.strategy import Along, choose_along, greatest_step
from rewarp.kernels.separable.tiling import tile
from rewarp.kernels.separable.transfer import Form
from rewarp.model.arithmetic import BYTE, Arithmetic, choose
from rewarp.model.grid import Grid
from rewarp.model.separable import Separable
from rewarp.targets import Job

_pack = lang.packer(Resize)


class Schedule(NamedTuple):
    preparation: Job  # to run once, first
    job: Job  # its operands are the result and the source
    memory: int
    stages: tuple[str, ...]


def schedule(problem: Separable) -> Schedule:
    """For a problem whose result is not empty."""
    target, arithmetic = targets.current(), choose(problem)
    axes, source, result, finish = problem.axes, problem.source, problem.result, problem.finish
    height, width = axes[-2:]
    rows, columns = result.size[-2:]
    source_element, result_element = source.element, result.element

    # Channels that lie in planes of their own are resized as images of their own.
    channels, planes = source.channels, 1
    is_opaque = source_element.size not in (1, 2, 4, 8)
    if finish.argmax or not (source.is_packed and result.is_packed if is_opaque else _is_interleaved(problem)):
        channels, planes = 1, channels
    if is_opaque:  # only ever copied, so as bytes
        channels, source_element, result_element, arithmetic = (
            channels * source_element.size,
            BYTE,
            BYTE,
            _as_bytes(arithmetic),
        )
    source_place, source_form = _place(source, channels, source_element.size, problem.source_origin)
    result_place, result_form = _place(result, channels, result_element.size, ())

    size = (arithmetic.depth.target if arithmetic.depth else arithmetic.staged).size
    step = greatest_step(width)
    along = choose_along(target, width, step, arithmetic, channels, size, columns)
    source_run = min(width.source, min(columns, 64) * width.taps) if along.move else width.source
    stages = pipeline((
        target.name, arithmetic, along, channels if channels <= 4 else 0, source_element, source_form, result_element,
        result_form, tuple([(axis.filter, axis.placement, axis.border) for axis in axes]), problem.alpha, problem.element,
        problem.requantisation != (1.0, 0.0), finish.name, min(source_run * channels, LONG_RUN).bit_length(),
        min(columns * channels, LONG_RUN).bit_length(),
    ))  # fmt: skip

    sizes = [
        tables.plan_table(axis, format, outputs)
        for axis, (_, format), outputs in zip(axes, stages.weighers, result.size, strict=True)
    ]
    _, table_sizes, weighing_sizes = zip(*sizes, strict=True)
    memory = sum(table_sizes) + _permutes_size(target.width, along, arithmetic, columns * channels, size, width.taps)
    buffer = np.empty(memory + 64, np.uint8)
    address, made = arrays.address(buffer) + 63 & -64, tables.NO_TABLE if len(axes) == 2 else ()
    sparse = (False, height.step > height.taps, along.move > 0)[-len(axes) :]
    for axis, (weigher, _), (stride, table_size, _), outputs, first, is_sparse in zip(
        axes, stages.weighers, sizes, result.size, problem.result_origin, sparse, strict=False
    ):
        made += tables.table(axis, weigher, address, stride, outputs, first, is_sparse)
        address += table_size

    inner = planes if finish.argmax else 1
    outer = source.batch * planes // inner * (result.size[0] if len(axes) == 3 else 1)
    reads = min(height.step, height.taps) * (width.taps + min(step, 16)) * size
    work = outer * inner * rows * (10 + 0.02 * columns * channels * (reads + height.taps + result_element.size))
    tiling, tasks, scratch = tile(
        stages,
        along,
        axes,
        step,
        rows,
        columns,
        channels,
        arithmetic.staged.size,
        outer,
        targets.threads_for(work),
        finish.argmax,
    )
    constants = _constants(problem)
    record = _pack(
        *source_place, *result_place, *made, *tiling, source.end, channels, planes // inner, inner, address,
        0 if constants is None else arrays.address(constants), *stages.numbers,
    ) + stages.stages  # fmt: skip
    keep = buffer, constants
    preparation = Job(stages.preparer, record, 1, max(weighing_sizes), memory * 0.3, 0, keep)
    return Schedule(preparation, Job(stages.driver, record, tasks, scratch, work, 2, keep), memory, stages.names)


def _is_interleaved(problem: Separable) -> bool:
    source = problem.source
    if abs(source.channel_stride) < abs(source.strides[-1]) or problem.alpha:
        return True
    return source.size[-1] == 1 or (source.channels <= 4 and problem.result.is_packed)


@functools.cache
def _as_bytes(arithmetic: Arithmetic) -> Arithmetic:
    return dataclasses.replace(arithmetic, staged=BYTE, summed=BYTE)


def _place(grid: Grid, channels: int, size: int, origin: tuple[int, ...]) -> tuple[tuple[int, ...], Form]:
    """The numbers of a `Place`, and the form of its rows."""
    strides, channel = grid.strides, grid.channel_stride
    offset = -sum([index * stride for index, stride in zip(origin, strides, strict=False)]) if any(origin) else 0
    pixel = strides[-1] if grid.size[-1] > 1 else channels * size
    element = channel if size == grid.element.size else size
    form: Form = "planar" if pixel == size else "strided"
    if pixel == channels * size:
        form = (
            "packed" if channels == 1 or element == size else "reversed" if element == -size and channels <= 4 else form
        )
    return (offset, grid.batch_stride, channel, strides[0], strides[-2], pixel, element), form


def _permutes_size(width: int, along: Along, arithmetic: Arithmetic, elements: int, size: int, taps: int) -> Any:
    if along.strategy == "permuted" and arithmetic.width:
        layout = permuted.layout(width, along.fetch, arithmetic.width.weights.limbs)
        return -(-elements // layout.length) * (layout.weights + (taps + 1) // 2 * layout.pair_size)
    if along.strategy == "permuted floats":
        return -(-4 * elements // width) * along.fetch.unit_size(width, taps)
    return -(-elements * size // width) * nearest.pick_unit_size() if along.strategy == "pick" else 0


def _constants(problem: Separable) -> Any:
    finish, has_fill = problem.finish, "constant" in [axis.border for axis in problem.axes]
    if not (has_fill or finish.name or problem.requantisation != (1.0, 0.0)):
        return None
    constants = np.zeros((problem.source.channels + 1, 3))
    constants[0] = *problem.requantisation, finish.level or 0.0
    if has_fill:
        constants[1:, 0] = problem.fill
        if problem.alpha:
            constants[1:-1, 0] *= problem.fill[-1]
    if finish.scales:
        constants[1:, 1:] = finish.scales
    return constants
