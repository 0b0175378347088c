"""Turn a separable problem into jobs: pick its strategy, size its tiles and buffers, and lay out its tables."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from rewarp import arrays, lang, targets
from rewarp.kernels.separable import nearest, permuted, tables
from rewarp.kernels.separable.fetch import plane_row_size
from rewarp.kernels.separable.pipeline import Along, Pipeline, Shape, pipeline, units_for
from rewarp.kernels.separable.records import SLACK, Place, Resize, Stage, Table
from rewarp.kernels.separable.sums import unit_length
from rewarp.kernels.separable.transfer import Form
from rewarp.model import arithmetic as arithmetics
from rewarp.model.arithmetic import BYTE, Arithmetic, Pass
from rewarp.model.separable import Axis, Separable
from rewarp.targets import Job, Target

RING_BYTES = 64 << 10
CHUNK_BYTES = 12 << 10
_NO_TABLE = Table(0, 0, 0, 1, False, 1, 1)
_NEVER = 1 << 62


class Schedule(NamedTuple):
    weighing: list[Job]  # to run once, first
    packing: list[Job]  # and then these
    job: Job  # its operands are the result and the source
    memory: int
    arithmetic: Arithmetic
    pipeline: Pipeline


def schedule(problem: Separable) -> Schedule:
    """For a problem whose result is not empty."""
    target, arithmetic = targets.current(), arithmetics.choose(problem)
    source, result, finish = problem.source, problem.result, problem.finish
    *_, height, width = axes = problem.axes
    size = (1, *result.size)[-3:]
    channels, planes, element, source_place, result_place = _arrange(problem, arithmetic)
    staged_size = (arithmetic.depth.target if arithmetic.depth else arithmetic.staged).size
    if element:
        arithmetic, staged_size = arithmetic._replace(staged=element, summed=element), 1
    source_element, result_element = element or source.element, element or result.element

    # Positions in float32 can stray by this many pixels.
    is_exact = (
        width.source < 1 << 18
        and (width.step * 16).is_integer()
        and (width.stretch * 16).is_integer()
        and width.terms[1] * 16 % 1 == 0
    )
    step = width.step + (0 if is_exact else 1e-6 + width.source * 2.0**-21)
    along, windows = _choose_along(target, width, step, arithmetic, channels, staged_size, size[2])
    is_sparse = along.move > 0
    run = (
        width.source if not is_sparse or arithmetic.depth else min(width.source, size[2] * width.taps, 64 * width.taps)
    )
    stages = pipeline(
        Shape(
            target.name,
            arithmetic,
            along,
            channels if channels <= 4 else 0,
            source_element,
            _form(source_place, channels, source_element.size),
            result_element,
            _form(result_place, channels, result_element.size),
            tuple([axis.border or "edge" for axis in axes]),
            problem.alpha,
            problem.element,
            problem.requantisation != (1.0, 0.0),
            "argmax" if finish.argmax else "scale" if finish.scales else None if finish.level is None else "threshold",
            1 << min(run * channels, 128).bit_length() - 1,
            1 << min(size[2] * channels, 128).bit_length() - 1,
        )
    )

    # Tables.
    passes = (arithmetic.depth, arithmetic.height, arithmetic.width)[-len(axes) :]
    sparse = (False, height.step > height.taps, is_sparse)[-len(axes) :]
    extents, memory = [], 0
    for axis, one_pass, outputs in zip(axes, passes, result.size, strict=True):
        padded, stride = outputs + 3 & -4, tables.weights_stride(one_pass.weights, axis.taps) if one_pass else 0
        entries = memory + tables.HEADER_SIZE
        weights = entries + padded * tables.ENTRY_SIZE
        memory = weights + padded * stride + 63 & -64
        extents.append((entries, weights, stride, padded))
    permutes, elements = memory, size[2] * channels
    if along.fetch and arithmetic.width:
        layout = permuted.layout(target.width, along.fetch, arithmetic.width.weights.limbs)
        memory += -(-elements // layout.length) * (layout.weights + (width.taps + 1) // 2 * layout.pair_size)
    elif along.strategy == "pick":
        elements *= staged_size
        memory += -(-elements // target.width) * nearest.pick_unit_size()
    buffer = np.empty(memory + 64, np.uint8)
    base = arrays.address(buffer) + 63 & -64
    made, weighing = [_NO_TABLE], []
    for axis, one_pass, outputs, first, is_apart, (entries, weights, stride, padded) in zip(
        axes, passes, result.size, problem.result_origin, sparse, extents, strict=False
    ):
        end = axis.source if axis.border in (None, "edge") else _NEVER
        table = Table(base + entries, base + weights, stride, axis.taps, is_apart, axis.source, end)
        kernel = tables.weigher(axis.filter, axis.placement, axis.border, one_pass.weights if one_pass else None)
        record = lang.pack(tables.Weighing(table, axis.terms, axis.stretch, first, outputs))
        weighing.append(Job(kernel, record, 1, 8 * padded * (axis.taps + 1) if one_pass else 0, padded * axis.taps, 0))
        made.append(table)
    packing = []
    if stages.packer:
        record = lang.pack(permuted.Packing(made[-1], base + permutes, elements, channels * staged_size))
        packing.append(Job(stages.packer, record, 1, 0, elements, 0))

    # Tiles.
    rows_step = min(height.step, height.taps)
    ring_rows = (
        math.ceil((stages.late_rows - 1) * rows_step + height.source * 2.0**-21 + 1e-6)
        + height.taps
        + stages.early_rows
        - 1
    )
    ring_rows = min(ring_rows, made[-2].end + 1 if not sparse[-2] else _NEVER)
    steps = stages.early + stages.late
    ring_stage = len(stages.early) - 1
    spans = (max(step, 1 / 64), width.taps if is_sparse else max(step, 1 / 64), 1)
    column_bytes = 0.0
    for number, one in enumerate(steps[:-1]):
        rows = ring_rows if number == ring_stage else stages.early_rows if number < ring_stage else stages.late_rows
        if number or not (stages.reads_in_place or ring_stage):
            column_bytes += rows * spans[one.columns] * channels * one.element_size
    grain = 64 if channels <= 4 or stages.packer else max(1, 128 // channels + (channels < 128))
    tile_width = max(
        grain,
        int(RING_BYTES / (column_bytes + 1)) // grain * grain,
        -(-4 * width.taps // (grain * max(int(step), 1))) * grain if not stages.packer and step > 1 else 0,
    )
    tiles = max(1, (size[2] + tile_width // 2) // tile_width)
    tile_width = max(grain, size[2] // tiles // grain * grain)
    tiles = max(1, size[2] // tile_width)
    widest = size[2] - (tiles - 1) * tile_width

    inner = planes if finish.argmax else 1
    outer = source.batch * planes // inner * size[0] * tiles
    outputs = outer * inner * size[1] * size[2] * channels // tiles
    work = (
        outputs * (0.02 * result_element.size + 0.02 * (rows_step * (width.taps + step) * staged_size + height.taps))
        + 10 * outer * inner * size[1]
    )
    threads = targets.threads_for(work)
    strip_height = size[1]
    if threads > 1 and outer < 4 * threads:
        least = 4 * (height.taps / max(rows_step, 1e-9)) if len(stages.early) > 1 else 0
        strips = max(min(-(-4 * threads // outer), int(size[1] / max(least, 16))), -(-threads // outer))
        strips = strips if strips * outer % threads == 0 or strips < threads else strips // threads * threads
        strip_height = -(-size[1] // (strips * stages.late_rows)) * stages.late_rows
    if finish.argmax:
        strip_height = min(strip_height, max(32, (128 << 10) // (8 * widest) & -stages.late_rows))
    strips = -(-size[1] // strip_height)
    units = outer * strips
    units_per_task = max(1, units // (16 * threads))

    # Scratch.
    least_columns = -(-stages.least_elements // channels)
    source_columns = min(max(math.ceil((widest - 1) * step) + width.taps + 1, least_columns), made[-1].end)
    counts = (source_columns, widest * width.taps if is_sparse else source_columns, widest)
    overread = 0 if stages.reads_in_place or arithmetic.depth else 2 * SLACK + (width.taps + 1) * channels * staged_size
    ring_length = 1 << ring_rows.bit_length()
    scratch, chunk = 8 * ring_length + 63 & -64, windows
    records = []
    for number, one in enumerate(steps):
        work_size = 0
        if one.name == "height":
            work_size = 8 * (height.taps + 1)
        elif one.name == "transposed":
            spread = spans[1]
            chunk = max(
                int(CHUNK_BYTES / (target.width * channels * (spread + 1))), int(8 * width.taps / max(spread, 1)), 16
            )
            chunk = min(chunk + 15 & -16, widest)
            work_size = ((chunk + math.ceil(chunk * spread) + width.taps + 3) * channels + 32) * target.width
        elif one.name == "fetch" and arithmetic.depth:
            work_size = axes[0].taps * (8 + plane_row_size(source_columns, channels * arithmetic.staged.size)) + 8
        elif one.name == "store" and finish.argmax:
            work_size = 12 * strip_height * widest
        own, scratch = scratch, scratch + work_size + 63 & -64
        pixel_size = channels * one.element_size
        if number == len(steps) - 1 or not pixel_size or (number == 0 and stages.reads_in_place):
            records.append(Stage(one.function, -(number == len(steps) - 1), 0, 0, 0, one.columns, one.group, own))
            continue
        rows = ring_rows if number == ring_stage else stages.early_rows if number < ring_stage else stages.late_rows
        row_size = counts[one.columns] * pixel_size + SLACK + 63 & -64 | 64  # odd in cache lines, to use every set
        records.append(Stage(one.function, scratch, rows * row_size, row_size, pixel_size, one.columns, one.group, own))
        scratch += rows * row_size + 2 * SLACK + (width.taps + 1) * pixel_size + 63 & -64

    constants = _constants(problem)
    record = Resize(
        source_place, source.end, overread, result_place, *made[-3:], channels, planes // inner, inner, size, strip_height,
        tile_width, strips, tiles, units, units_per_task, least_columns, stages.early_rows, stages.late_rows,
        len(stages.early), len(steps), ring_length - 1, base + permutes, chunk, 0 if constants is None else arrays.address(constants),
    )  # fmt: skip
    packed = lang.pack(record) + b"".join(map(lang.pack, records))
    job = Job(stages.driver, packed, -(-units // units_per_task), scratch, work, 2, (buffer, constants))
    return Schedule(weighing, packing, job, memory, arithmetic, stages)


def _arrange(problem: Separable, arithmetic: Arithmetic) -> tuple[int, int, Any, Place, Place]:
    """The channels in a pixel, the planes, the element to use instead of the arrays' own, and where pixels lie."""
    source, result = problem.source, problem.result
    size, count = source.element.size, source.channels
    is_interleaved = (
        abs(source.channel_stride) < abs(source.strides[-1])
        or source.size[-1] == 1
        or (count <= 4 and result.is_packed)
    )
    is_opaque = size not in (1, 2, 4, 8)
    if is_opaque:  # only ever copied, so as bytes
        is_interleaved = source.is_packed and result.is_packed
    is_planar = problem.finish.argmax or not (is_interleaved or problem.alpha)
    channels, planes = (1, count) if is_planar else (count, 1)
    places = []
    for grid, origin in ((source, problem.source_origin), (result, ())):
        offset = (
            -sum([index * stride for index, stride in zip(origin, grid.strides, strict=False)]) if any(origin) else 0
        )
        depth, row, pixel = (0, *grid.strides)[-3:]
        pixel = pixel if grid.size[-1] > 1 else channels * grid.element.size
        places.append(
            Place(
                offset,
                grid.batch_stride,
                grid.channel_stride,
                depth,
                row,
                pixel,
                1 if is_opaque else grid.channel_stride,
            )
        )
    return channels * size if is_opaque else channels, planes, BYTE if is_opaque else None, *places  # type: ignore[return-value]


def _form(place: Place, channels: int, size: int) -> Form:
    if place.pixel == channels * size:
        if channels == 1 or place.channel == size:
            return "packed"
        if place.channel == -size and channels <= 4:
            return "reversed"
    return "planar" if place.pixel == size else "strided"


def _choose_along(
    target: Target, width: Axis, step: float, arithmetic: Arithmetic, channels: int, size: int, outputs: int
) -> tuple[Along, int]:
    """The strategy along the rows, and for "pick" how many windows it loads."""
    one_pass, pixel_size = arithmetic.width, channels * size
    has_short_offsets = width.source * pixel_size < 1 << 30
    if not one_pass:
        if width.is_identity:
            return Along("none"), 0
        pixels = (
            (target.window + pixel_size - 2) // pixel_size
            if target.window % pixel_size
            else target.window // pixel_size - 1
        )
        windows = -(-(math.ceil(pixels * step) + 1) * pixel_size // target.window)
        is_cheap = (
            windows * target.window <= nearest.PICK_REACH
            and windows * pixel_size < 0.8 * target.width
            and pixel_size <= 8
        )
        if is_cheap and has_short_offsets and outputs * pixel_size >= target.width:
            return Along("pick"), windows
        return Along("gather", None, 0, *_moves(target, pixel_size)), 0
    if channels > 4 and channels >= unit_length(one_pass):
        return Along("wide", None, units_for(one_pass, channels)), 0
    pairs = (width.taps + 1) // 2
    if one_pass.source == BYTE and not one_pass.weights.type.is_float and channels <= 4 and has_short_offsets:
        fetch = permuted.choose_fetch(target.window, channels, min(math.ceil(step * 16) / 16, 64), min(pairs, 2))
        if _prefers_permuted(one_pass, fetch, step, pairs):
            return Along("permuted", fetch, pairs if pairs <= 2 else 0), 0
    if width.step > 2 * width.taps:
        return Along("transposed", None, 0, *_moves(target, pixel_size * width.taps)), 0
    return Along("transposed"), 0


def _prefers_permuted(one_pass: Pass, fetch: permuted.Fetch, step: float, pairs: int) -> bool:
    return pairs <= 8 or (fetch.piece >= 16 and pairs <= 16)


def _moves(target: Target, size: int) -> tuple[int, bool, bool]:
    """How to copy `size` bytes: the bytes in a move, whether one is enough, and whether that one is too long."""
    if size > target.width:
        return target.width, False, False
    move = 1 << (size - 1).bit_length()
    return move, True, move > size


def _constants(problem: Separable) -> Any:
    finish = problem.finish
    has_fill = any(axis.border == "constant" for axis in problem.axes)
    if not (has_fill or finish.scales or finish.level is not None or problem.requantisation != (1.0, 0.0)):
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


def prepare(*schedules: Schedule) -> None:
    """Fill the tables."""
    launch = targets.launcher()
    launch(targets.program(*[job for one in schedules for job in one.weighing]).code)
    if packing := [job for one in schedules for job in one.packing]:
        launch(targets.program(*packing).code)
