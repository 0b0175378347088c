"""Size the tiles and tasks of a sampling problem, and fill in its record."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rewarp import arrays, lang, targets
from rewarp.kernels.sampling import tiles
from rewarp.kernels.sampling.stages import TRANSPOSED_SIZES, Variants, blender_for
from rewarp.kernels.sampling.staging import (
    PATCH_PIXELS,
    TILE_PIXELS,
    TILE_ROWS,
    TILE_WIDTH,
    Axis,
    Buffers,
    Fills,
    Record,
    Regions,
    Staging,
    Strides,
    strides_of,
)
from rewarp.model.grid import Grid, from_x
from rewarp.model.positions import Boxes, Maps, Matrix
from rewarp.model.sampling import Sampling, encode
from rewarp.model.sampling_weights import tap_count

_PLANES_IN_BLOCK = 64
_PLANES_IN_BOX = 8  # which is read again for each sample of its bins, and so must stay in the first cache
_CHANNELS_IN_BLOCK = 512
_FEWEST_PACKED = 8
_PACKED_BYTES = 256 << 10  # of planes that are packed together, so that they stay in the second cache
_MOST_PACKED_BYTES = 4 << 20
_TILE_BYTES = 64 << 10  # of results with their channels in lanes
_PATCH_BYTES = 32 << 10
_THREAD_TASKS = 16
_TASK_WORK = 20_000, 300_000  # nanoseconds; longer tasks share fewer lines of memory with other threads
_PACKED_TASK_WORK = 10_000_000  # each task packs anew


class _Blocks(NamedTuple):
    """How the channels are shared out among tasks."""

    number: int
    channels: int  # in the largest
    packs: bool  # whether a task first copies its planes to a channels-last image


def _blocks(problem: Sampling) -> _Blocks:
    """With many planes that are read densely, packing costs less than fetching each tap of each plane by itself."""
    source, size = problem.source, problem.source.element.size
    *lines, width = problem.result.size
    pixels, samples = math.prod(source.size), math.prod(lines) * max(width, 8)  # a short row wastes a plane's lanes
    is_planar = source.channel_stride != size
    if isinstance(problem.positions, Boxes):
        samples *= 16 * problem.result.batch // max(source.batch, 1)
    packs = (
        problem.rank == 2
        and is_planar
        and problem.full_size[0] > 1  # a single row is thickened instead, which rounds otherwise
        and not problem.alpha
        and source.strides[-1] == size
        and size in TRANSPOSED_SIZES
        and source.channels >= _FEWEST_PACKED
        and pixels <= 2 * samples
        and pixels * size * _FEWEST_PACKED <= _MOST_PACKED_BYTES
    )
    if packs:
        wanted = min(max(_PACKED_BYTES // (pixels * size * _FEWEST_PACKED), 1) * _FEWEST_PACKED, _PLANES_IN_BLOCK)
        number = max(source.channels // wanted, 1)
    else:
        planes = _PLANES_IN_BOX if isinstance(problem.positions, Boxes) else _PLANES_IN_BLOCK
        number = 1 if problem.alpha else -(-source.channels // (planes if is_planar else _CHANNELS_IN_BLOCK))
    return _Blocks(number, -(-source.channels // number), packs)


def thickened(problem: Sampling) -> Sampling:
    """Repeat a single row or slice where its border would, so that not every window overhangs."""
    source, borders = problem.source, list(problem.borders)
    size, strides = list(source.size), list(source.strides)
    for axis in range(problem.rank - 1):
        if problem.full_size[axis] == 1 and borders[axis] != "constant" and problem.reach is None:
            size[axis], strides[axis], borders[axis] = tap_count(problem.filter), 0, "edge"
    return problem._replace(source=source._replace(size=tuple(size), strides=tuple(strides)), borders=tuple(borders))


def _as_read(problem: Sampling, blocks: _Blocks) -> Sampling:
    """The problem with the source as `blend` sees it.

    Packed, it has the channels of the smallest block, and rows of an odd number of cache lines.
    """
    if not blocks.packs:
        return thickened(problem)
    source, pixel = problem.source, blocks.channels * problem.source.element.size
    packed = source._replace(
        channels=source.channels // blocks.number,
        channel_stride=source.element.size,
        strides=(pixel * source.size[1] + 63 & -64 | 64, pixel),
    )
    return problem._replace(source=packed)


def source_axes(problem: Sampling) -> tuple[Axis, Axis, Axis]:
    axes, source = [], problem.source
    for axis in reversed(range(problem.rank)):
        length, margin = problem.full_size[axis], problem.margins[axis]
        pixels = length - 2 * margin
        scale = problem.positions.scale(pixels) if isinstance(problem.positions, Maps) else 0.0
        reach = (problem.reach or 0.0) + 2.0**-500 * (scale > 0)  # what is left of a coordinate on a single pixel
        last = pixels - 1 + reach - 2.0**-30 * problem.reach_is_open
        window = problem.source_origin[axis], source.size[axis], source.strides[axis]
        axes.append(Axis(length, *window, margin, -reach, last, scale, (pixels - 1) / 2))
    return axes[0], axes[1], axes[-1]


def map_strides(problem: Sampling) -> tuple[Strides, Strides, Strides]:
    if isinstance(problem.positions, Boxes):
        return (Strides(0, 0, 0, 0, 0),) * 3
    grids, is_shared = problem.maps, isinstance(problem.positions, Maps) and len(problem.maps) == 1
    x, y, z = (
        strides_of(grids[axis % len(grids)])._replace(channel=axis * grids[0].channel_stride * is_shared)
        for axis in range(3)
    )
    return x, y, z


def _readable_windows(source: Grid, count: int, excess: int) -> tuple[int, int, int]:
    """Of windows of `count` taps a side: the offset of the lowest in memory, that of the highest which `excess` more
    bytes follow, and how many of the last columns may have higher ones."""
    reaches = [(length - count) * stride for length, stride in zip(source.size, source.strides, strict=True)]
    step = source.strides[-1]
    columns = -(-excess // step) if step > 0 else source.size[-1] * (excess > 0)
    return sum(min(reach, 0) for reach in reaches), sum(max(reach, 0) for reach in reaches) - excess, columns


def _fills(problem: Sampling, variants: Variants, channels: int) -> tuple[Fills, tuple[Any, Any]]:
    """The record and its tables, which hold only a block of `channels` if all have the same value."""
    patch, size, values = variants.patch, variants.blender.result.size, problem.blank()
    fill = problem.fill[::-1] if variants.blender.arrangement.is_reversed else problem.fill
    tap = np.frombuffer(encode(fill, patch) * (channels if len(problem.fill) == 1 else 1), np.uint8)
    pixel = np.frombuffer(encode(values, variants.blender.result), np.uint8).reshape(-1, size)
    step = size * (len(values) > 1)
    if variants.is_planar:
        row, steps = np.repeat(pixel, TILE_WIDTH, 0), (TILE_WIDTH * step, size, TILE_WIDTH * step)
    else:
        row = np.tile(pixel, (TILE_WIDTH * (1 if step else channels), 1))
        steps = (step, row.size // TILE_WIDTH, size)
    return Fills(arrays.address(tap), patch.size * (len(problem.fill) > 1), arrays.address(row), *steps), (tap, row)


def _work(problem: Sampling, variants: Variants) -> float:
    """Nanoseconds for one pixel, roughly."""
    blender = variants.blender
    per_tap = {"copy": 0.1, "fixed": 0.08, "vote": 0.4}.get(blender.arithmetic.rule, 0.12) * max(
        blender.source.size / 4, 1
    )
    samples = (problem.positions.samples or 2) ** 2 if isinstance(problem.positions, Boxes) else 1
    return float(samples * (0.6 + problem.source.channels * blender.taps**problem.rank * per_tap))


def _places(start: int, sizes: Sequence[int]) -> list[int]:
    """Where each of some buffers starts, and the last ends. Each has room behind it for a wide load."""
    places = [start + 63 & -64]
    for size in sizes:
        places.append(places[-1] + size + 191 & -64)
    return places


def _folded(problem: Sampling) -> Sampling | None:
    """A single row of positions fills whole tiles if the step to the next row is the width of one."""
    if problem.result.size[-2] > 1 or not isinstance(problem.positions, Maps) or problem.positions.relative:
        return None
    result, *maps = (
        grid._replace(strides=(*grid.strides[:-2], TILE_WIDTH * grid.strides[-1], grid.strides[-1]))
        for grid in (problem.result, *problem.maps)
    )
    return problem._replace(result=result, maps=tuple(maps))


def _tile_shape(problem: Sampling, variants: Variants, channels: int, grain: int, folds: bool) -> tuple[int, int]:
    """The staged width and the rows of a tile."""
    height, width = problem.result.size[-2:]
    if folds:
        height, width = width // TILE_WIDTH, min(width, TILE_WIDTH)
    pitch, pixels = min(width + grain - 1 & -grain, TILE_WIDTH), TILE_PIXELS
    if not variants.is_planar or channels > _PLANES_IN_BLOCK:
        pixels = min(pixels, _TILE_BYTES // (channels * variants.blender.result.size))
    if isinstance(problem.positions, Maps) and width >= 8 * TILE_WIDTH:  # each row of each map is a stream to follow
        pixels = min(pixels, TILE_PIXELS // 2)
    return pitch, max(min(pixels // pitch, TILE_ROWS, height), 1)


def job(problem: Sampling, *, may_be_smooth: bool = True) -> targets.Job:
    """The work of a problem that is not empty. Its operands are the result, the source and the positions' arrays."""
    folded = _folded(problem)
    problem = folded or problem
    source, result, positions, blocks = problem.source, problem.result, problem.positions, _blocks(problem)
    read = _as_read(problem, blocks)
    variants = Variants(read, blocks.packs, may_be_smooth)
    blender, channels, size = variants.blender, blocks.channels, variants.blender.result.size
    grain = max(variants.group, targets.current().width // 4)
    pitch, rows = _tile_shape(problem, variants, channels, grain, bool(folded))
    width, height, depth = from_x(result.size, 1)
    left, top, front = from_x(problem.result_origin, 0)
    work, boxes = _work(problem, variants), positions if isinstance(positions, Boxes) else None

    # Where lines of the source compete for the same few cache sets, a matrix that crosses them needs narrow tiles.
    line = abs(source.strides[-2])
    competes = (line % 512 == 0 or line > 8192) and not variants.in_squares
    narrows = isinstance(positions, Matrix) and pitch == TILE_WIDTH and competes
    total = work * result.batch * width * height * depth
    share = min(max(total / (_THREAD_TASKS * targets.get_threads()), _TASK_WORK[0]), _TASK_WORK[1])
    task_pixels = max(int((_PACKED_TASK_WORK if blocks.packs else share) * blocks.number / work), 1)
    task_rows = rows * max(task_pixels // (width * rows), 4 if narrows else 1)
    task_width = -(-width // (-(-width * min(task_rows, height) // task_pixels) * TILE_WIDTH)) * TILE_WIDTH
    items, task_boxes = result.batch, 1
    if boxes and blocks.packs:
        task_boxes = max(task_pixels // (width * height), 1)
        items = source.batch * -(-result.batch // task_boxes)
    tasks = items * blocks.number * depth * -(-height // task_rows) * -(-width // task_width)

    window = blender.taps**problem.rank * channels * variants.patch.size
    patch_pixels = min(max(_PATCH_BYTES // window // variants.group, 1) * variants.group, PATCH_PIXELS)
    tile = rows * pitch * channels * max(size, result.element.size)
    packed = blocks.packs * read.source.strides[0] * source.size[0]
    places = _places(
        Staging.size(variants.weights),
        [patch_pixels * window, patch_pixels * channels * size, tile, tile * bool(boxes), packed],
    )

    is_packed = result.strides[-1] == size * blender.arrangement.channels or blender.arrangement.kind == "channels"
    fills, tables = _fills(problem, variants, channels)
    record = Record(
        variants.stages,
        source_axes(read),
        strides_of(source if blocks.packs else read.source),
        (source.channels - 1) * source.channel_stride * blender.arrangement.is_reversed,
        strides_of(result),
        map_strides(problem),
        max(len(problem.maps) - 1, 0),
        problem.picks_images,
        (width, height, depth),
        (left, top, front),
        source.channels,
        blocks.number,
        rows,
        bool(folded),
        task_width,
        task_rows,
        problem.rank * narrows,
        grain,
        is_packed and (variants.is_planar or result.channel_stride == size) and not problem.transparent,
        variants.is_planar,
        problem.transparent,
        size,
        *_readable_windows(read.source, blender.taps, variants.excess),
        problem.gain,
        problem.offset,
        fills,
        patch_pixels,
        Buffers(*places[:-1]),
        Regions(boxes.scale, boxes.samples, boxes.aligned, result.batch, task_boxes, source.batch - 1)
        if boxes
        else Regions(),
    )
    if boxes:
        kernel = targets.kernel(tiles.pool, boxes.reduce, blender.arithmetic.working, result.element)
    else:
        kernel = targets.kernel(tiles.sample)
    operands = 2 + max(len(problem.maps), 1) + problem.picks_images
    return targets.Job(kernel, lang.pack(record), tasks, places[-1], total, operands, tables)


def explain(problem: Sampling) -> str:
    blocks = _blocks(problem)
    blender = blender_for(_as_read(problem, blocks))
    rule, working = blender.arithmetic
    arithmetic = {
        "copy": "none, bytes are copied",
        "fixed": "16-bit fixed point",
        "mixed": "14-bit integer weights, then float32",
        "vote": "a vote with integer weights",
    }
    lanes = {"planes": "pixels of one channel", "pixels": "packed pixels", "channels": "channels"}
    return (
        f"one pass in tiles, {' x '.join([str(blender.taps)] * problem.rank)} taps, "
        f"{lanes[blender.arrangement.kind]} in lanes{', packed from planes' * blocks.packs}\n"
        f"arithmetic: {arithmetic.get(rule, working)}"
    )
