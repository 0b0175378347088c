"""Choose the stages for a sampling problem, and size its tiles and tasks."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rewarp import arrays, lang, targets
from rewarp.arrays import Element
from rewarp.kernels.sampling import blend, blend_bytes, locate, mend, taps, tiles, transfer, weigh, window
from rewarp.kernels.sampling.sources import Source
from rewarp.kernels.sampling.staging import (
    PATCH_PIXELS,
    TILE_PIXELS,
    TILE_ROWS,
    TILE_WIDTH,
    Axis,
    Record,
    Regions,
    Stages,
    Staging,
    Strides,
    strides_of,
)
from rewarp.kernels.sampling.taps import Arrangement, Blender, power_of_two
from rewarp.lang import int32, int64
from rewarp.model.grid import Grid
from rewarp.model.positions import SHORT_AXIS, Boxes, Maps, Matrix
from rewarp.model.sampling import Arithmetic, Sampling, encode
from rewarp.model.sampling_weights import tap_count

_PLANES_IN_BLOCK = 64
_CHANNELS_IN_BLOCK = 512
_TILE_BYTES = 64 << 10  # of results with their channels in lanes
_PATCH_BYTES = 32 << 10
_TASK_WORK = 40_000  # nanoseconds


class _Blend(NamedTuple):
    body: Callable[..., None]
    shape: Callable[[Blender], tuple[int, int]]


_BLENDS = {
    "copy": _Blend(blend_bytes.copy, blend_bytes.copy_shape),
    "fixed": _Blend(blend_bytes.fixed, blend_bytes.fixed_shape),
    "mixed": _Blend(blend.sums, window.shape),
    "float": _Blend(blend.sums, window.shape),
    "vote": _Blend(blend.labels, window.shape),
}


def _arrangement(problem: Sampling, arithmetic: Arithmetic) -> Arrangement:
    source, width = problem.source, targets.current().width
    channels, size, step = source.channels, source.element.size, source.strides[-1]
    if channels == 1 or source.channel_stride != size or (channels > 4 and problem.alpha):
        return Arrangement("planes", 1, step == size)
    if channels <= 4:
        return Arrangement("pixels", channels, step == channels * size)
    widest = {"copy": width // size, "fixed": width}.get(arithmetic.rule, width // max(arithmetic.working.size, size))
    return Arrangement("channels", min(max(widest, 4), power_of_two(channels + 1) // 2), False)


def _blender(problem: Sampling) -> Blender:
    source, result, arithmetic = problem.source, problem.result.element, problem.arithmetic
    if isinstance(problem.positions, Boxes):  # samples are rounded only once they are pooled
        arithmetic = Arithmetic("float", arithmetic.working)
        result = _element(arithmetic.working)
    span = sum(length * abs(stride) for length, stride in zip(source.size, source.strides, strict=True))
    patch_span = PATCH_PIXELS * tap_count(problem.filter) ** problem.rank * 8 * min(source.channels, 2**16)
    has_alpha = problem.alpha and arithmetic.rule == "float"
    return Blender(
        _arrangement(problem, arithmetic),
        arithmetic,
        source.element,
        result,
        problem.rank,
        tap_count(problem.filter),
        int64 if max(span, patch_span * has_alpha) >= 2**31 - 1024 or max(problem.full_size) > SHORT_AXIS else int32,
        has_alpha and not problem.premultiplied,
        has_alpha,
        (problem.gain, problem.offset) != (1, 0),
        problem.rounding,
    )


def _element(working: lang.Type) -> Element:
    return Element(repr(working), working.size)


def _locator(problem: Sampling, blender: Blender, interleaved: bool) -> locate.Locator:
    rule, working = blender.arithmetic
    positions = Matrix(False) if isinstance(problem.positions, Boxes) else problem.positions
    if positions == Matrix(True) and set(problem.borders) == {"constant"}:
        positions = Matrix(True, marks_horizon=False)
    is_short = max(problem.full_size) <= SHORT_AXIS
    is_plain = isinstance(positions, Maps) and positions.is_plain
    drops_taps = rule in ("float", "mixed") and not any(problem.fill) and not problem.transparent
    slides = [
        length >= blender.taps and (border == "edge" or (border == "constant" and drops_taps and blender.taps > 1))
        for border, length in zip(problem.borders, problem.source.size, strict=True)
    ]
    return locate.Locator(
        Source(positions, problem.rank, interleaved),
        problem.filter,
        problem.borders[::-1],
        tuple(slides[::-1]),
        problem.reach is not None,
        is_short and not is_plain and working.bits == 32,
        int32 if is_short else int64,
        blender.offset,
        int32 if rule == "fixed" else working,
    )


def _weigher(locator: locate.Locator, blender: Blender, axis: int) -> int:
    if blender.taps <= 2 or axis >= blender.rank:
        return 0
    pairs, sliding = (
        blender.arithmetic.rule == "mixed" and axis == 0,
        locator.borders[axis] if locator.slides[axis] else None,
    )
    return targets.compiled(weigh.weigh, weigh.PARAMETERS, locator.filter, locator.fraction, pairs, sliding)


def _axes(problem: Sampling) -> tuple[Axis, Axis, Axis]:
    axes, source, reach = [], problem.source, problem.reach or 0.0
    for axis in reversed(range(problem.rank)):
        length, margin = problem.full_size[axis], problem.margins[axis]
        pixels = length - 2 * margin
        scale = problem.positions.scale(pixels) if isinstance(problem.positions, Maps) else 0.0
        last = pixels - 1 + reach - 2.0**-30 * problem.reach_is_open
        window = problem.source_origin[axis], source.size[axis], source.strides[axis]
        axes.append(Axis(length, *window, margin, -reach, last, scale, (pixels - 1) / 2))
    return axes[0], axes[1], axes[-1]


def _map_strides(problem: Sampling) -> tuple[list[Strides], bool]:
    """Each axis' strides, and whether the coordinates are interleaved."""
    if isinstance(problem.positions, Boxes):
        return [Strides(0, 0, 0, 0, 0)] * 3, False
    if len(problem.maps) > 1:
        return [strides_of(grid)._replace(channel=0) for grid in (*problem.maps, problem.maps[0])[:3]], False
    grid = problem.maps[0]
    strides = strides_of(grid)
    if isinstance(problem.positions, Matrix):
        return [strides._replace(channel=0)] * 3, False
    return [strides._replace(channel=axis * strides.channel) for axis in range(3)], strides.channel == grid.element.size


def _readable_windows(source: Grid, count: int, excess: int) -> tuple[int, int]:
    """The offsets of the lowest window of `count` taps a side, and of the highest that `excess` bytes follow."""
    lengths, strides = source.size, source.strides
    lowest = sum(min((length - count) * stride, 0) for length, stride in zip(lengths, strides, strict=True))
    highest = sum(max((length - count) * stride, 0) for length, stride in zip(lengths, strides, strict=True))
    return lowest, highest - excess


def _blank_row(problem: Sampling, element: Element, is_planar: bool, channels: int) -> Any:
    """`TILE_WIDTH` blank pixels, laid out like a tile."""
    pixel = np.frombuffer(encode(problem.blank(), element), np.uint8).reshape(-1, element.size)
    if is_planar:
        return np.repeat(pixel, TILE_WIDTH, 0)
    return np.tile(pixel, (TILE_WIDTH * channels // len(pixel), 1))


def _work(problem: Sampling, blender: Blender) -> float:
    """Nanoseconds for one pixel, roughly."""
    per_tap = {"copy": 0.1, "fixed": 0.06}.get(blender.arithmetic.rule, 0.12) * max(problem.source.element.size / 4, 1)
    samples = (problem.positions.samples or 2) ** 2 if isinstance(problem.positions, Boxes) else 1
    return float(samples * (0.4 + problem.source.channels * blender.taps**problem.rank * per_tap))


def _places(start: int, sizes: Sequence[int]) -> list[int]:
    """Where each of some buffers starts, and the last ends. Each has room behind it for a wide load."""
    places = [start + 63 & -64]
    for size in sizes:
        places.append(places[-1] + size + 191 & -64)
    return places


def job(problem: Sampling) -> targets.Job:
    """The work of a problem that is not empty. Its operands are the result, the source and the positions' arrays."""
    source, result, positions = problem.source, problem.result, problem.positions
    blender = _blender(problem)
    arrangement, (rule, working), size = blender.arrangement, blender.arithmetic, blender.result.size
    map_strides, interleaved = _map_strides(problem)
    locator = _locator(problem, blender, interleaved)
    patch = source.element if problem.holds_fill or rule != "float" else _element(working)
    is_planar = arrangement.kind == "planes"
    patch_blender = blender._replace(source=patch)
    body, shape = _BLENDS[rule]
    pixels, excess = shape(blender)
    weights = problem.rank * (1 if rule == "fixed" else blender.taps) * (blender.taps > 1)
    mender = mend.Mender(
        arrangement,
        locator.borders,
        blender.taps,
        source.element,
        patch,
        size,
        locator.cell,
        blender.offset,
        locator.fraction,
        weights,
        problem.transparent,
    )
    stages = Stages(
        targets.compiled(locate.locate, locate.PARAMETERS, locator),
        (_weigher(locator, blender, 0), _weigher(locator, blender, 1), _weigher(locator, blender, 2)),
        targets.compiled(body, taps.PARAMETERS, blender),
        targets.compiled(body, taps.PARAMETERS, patch_blender),
        targets.compiled(mend.mend, mend.PARAMETERS, mender),
        targets.compiled(transfer.transfer, transfer.PARAMETERS, result.element.size),
    )

    blocks = 1 if problem.alpha else -(-source.channels // (_PLANES_IN_BLOCK if is_planar else _CHANNELS_IN_BLOCK))
    channels = -(-source.channels // blocks)
    grain = max(pixels, targets.current().width // 4)
    extent = (*result.size[::-1], 1)[:3]
    pitch = min(extent[0] + grain - 1 & -grain, TILE_WIDTH)
    tile_pixels = (
        TILE_PIXELS
        if is_planar and channels <= _PLANES_IN_BLOCK
        else min(TILE_PIXELS, _TILE_BYTES // (channels * size))
    )
    rows = max(min(tile_pixels // pitch, TILE_ROWS, extent[1]), 1)
    window_bytes = blender.taps**problem.rank * channels * patch.size
    group = max(pixels, shape(patch_blender)[0])
    patch_pixels = min(max(_PATCH_BYTES // window_bytes // group, 1) * group, PATCH_PIXELS)
    tile_bytes = rows * pitch * channels * max(size, result.element.size)
    is_pooled = isinstance(positions, Boxes)
    *buffers, scratch = _places(
        Staging.size(weights),
        [patch_pixels * window_bytes, patch_pixels * channels * size, tile_bytes, tile_bytes * is_pooled],
    )

    work = _work(problem, blender)
    columns = -(-extent[0] // TILE_WIDTH)
    task_tiles = -(-columns // math.ceil(extent[0] * rows * work / blocks / _TASK_WORK))
    tasks = result.batch * blocks * extent[2] * -(-extent[1] // rows) * -(-columns // task_tiles)

    has_channel_fills = len(problem.blank()) > 1
    blank_channels = source.channels if has_channel_fills else channels
    fill = np.frombuffer(encode(problem.fill, patch) * (channels if len(problem.fill) == 1 else 1), np.uint8)
    blank = _blank_row(problem, blender.result, is_planar, blank_channels)
    if arrangement.kind == "channels":
        is_direct = result.channel_stride == size
    else:
        is_direct = result.strides[-1] == size * arrangement.channels and (is_planar or result.channel_stride == size)

    kernel, regions = None, Regions(0.0, 0, False, 0, 0)
    if isinstance(positions, Boxes):
        sums = targets.compiled(transfer.transfer, transfer.PARAMETERS, size)
        regions = Regions(positions.scale, positions.samples, positions.aligned, source.batch - 1, sums)
        kernel = targets.kernel(tiles.pool, positions.reduce, working, result.element)
    record = Record(
        stages,
        _axes(problem),
        strides_of(source),
        strides_of(result),
        (map_strides[0], map_strides[1], map_strides[2]),
        max(len(problem.maps) - 1, 0),
        problem.picks_images,
        extent,
        (*problem.result_origin[::-1], 0)[:3],
        source.channels,
        blocks,
        TILE_WIDTH,
        rows,
        task_tiles * TILE_WIDTH,
        grain,
        is_direct and not problem.transparent,
        is_planar,
        problem.transparent,
        has_channel_fills,
        size,
        *_readable_windows(source, blender.taps, excess),
        _slack(source, excess),
        problem.gain,
        problem.offset,
        arrays.address(fill),
        patch.size * (len(problem.fill) > 1),
        arrays.address(blank),
        blank_channels,
        patch_pixels,
        (buffers[0], buffers[1], buffers[2], buffers[3]),
        regions,
    )
    total = work * result.batch * math.prod(extent)
    operands = 2 + max(len(problem.maps), 1) + problem.picks_images
    return targets.Job(
        kernel or targets.kernel(tiles.sample), lang.pack(record), tasks, scratch, total, operands, (fill, blank)
    )


def _slack(source: Grid, excess: int) -> int:
    """How many of the last columns may have windows that a wide load overruns."""
    if not excess:
        return 0
    return -(-excess // source.strides[-1]) if source.strides[-1] > 0 else source.size[-1]


def explain(problem: Sampling) -> str:
    blender = _blender(problem)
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
        f"{lanes[blender.arrangement.kind]} in lanes\n"
        f"arithmetic: {arithmetic.get(rule, working)}"
    )
