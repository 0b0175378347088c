"""Stage 3: the pixels whose taps straddle a border. Their taps are copied into patches that `blend` can read."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from rewarp import lang
from rewarp.arrays import Element
from rewarp.kernels.sampling.staging import (
    PATCH_PIXELS,
    TILE_PIXELS,
    VIEW,
    Record,
    View,
    each_bit,
    low_bits,
)
from rewarp.kernels.sampling.taps import Arrangement, Run
from rewarp.lang import Array, Fields, Type, Value, Variable, int32, int64, loop, pointer, select, uint8, when
from rewarp.model import borders, formats

PARAMETERS = (pointer, pointer, pointer, int64, int64, int64, *VIEW, *VIEW, pointer, int64)

_OUTSIDE = -(1 << 60)  # in place of an offset, and still far below any after three are added


class Mender(NamedTuple):
    arrangement: Arrangement
    borders: tuple[str, ...]  # x first
    taps: int
    source: Element
    patch: Element  # a float, if the source's type cannot hold the fill
    result_size: int
    cell: Type
    offset: Type
    fraction: Type
    weights: int  # planes of them
    transparent: bool  # the fill is then the result's tile, whose old pixels stand in for a constant border


def mend(mender: Mender, *arguments: Value) -> None:
    """Takes the arguments of `blend`, then the fill and how many pixels the patches have room for."""
    run, (fill, capacity) = Run.of(*arguments[:-2]), arguments[-2:]
    job, staging, rank = Fields(run.record, Record), run.staging, len(mender.borders)
    places, count = Array(lang.allocate(4 * TILE_PIXELS), int32), Variable(0)
    for row in loop(run.rows):
        for column in each_bit(staging.border[row]):
            places[count.value] = (row << 6 | column).to(int32)
            count.value += 1

    is_planar = lang.constant(lang.boolean, mender.arrangement.kind == "planes")
    taps, spare = lang.lift(mender.taps), staging.for_patches()
    lines = lang.lift(mender.taps ** (rank - 1))
    patches = View.dense(
        staging.masks + job.buffers.patches,
        is_planar,
        lang.lift(mender.patch.size),
        run.channels,
        taps,
        lines * capacity,
    )
    patches = patches._replace(z=patches.y * taps)
    results = View.dense(
        staging.masks + job.buffers.patch_results,
        is_planar,
        lang.lift(mender.result_size),
        run.channels,
        capacity,
        lang.lift(1),
    )

    for start in loop(0, count.value, capacity):
        taken = lang.minimum(capacity, count.value - start)
        for number in loop(taken):
            place = places[start + number].to(int64)
            index, offset = (place >> 6) * run.pitch + (place & 63), number * lines * patches.y
            spare.offsets(mender.offset)[number] = offset.to(mender.offset)
            for plane in range(mender.weights) if mender.weights <= 8 else loop(mender.weights):
                spare.weights(plane, mender.fraction)[number] = staging.weights(plane, mender.fraction)[index]
            outside = fill + (place >> 6) * job.result.y + (place & 63) * job.result.x if mender.transparent else fill
            _gather(mender, job, run, index, outside, patches._replace(address=patches.address + offset))
        for number in loop(taken, capacity):
            spare.offsets(mender.offset)[number] = 0
        spare.inside[0] = low_bits(taken)
        Run(run.record, spare, lang.lift(1), lang.lift(PATCH_PIXELS), run.channels, patches, results).start(
            job.stages.blend_patches
        )
        for number in loop(taken):
            place = places[start + number].to(int64)
            target = run.target.address + (place >> 6) * run.target.y + (place & 63) * run.target.x
            for channel, size in _pieces(mender, run):
                item = lang.load(
                    results.address + number * results.x + channel * results.channel,
                    uint8.vector(size * mender.result_size),
                )
                lang.store(target + channel * run.target.channel, item)


def _pieces(mender: Mender, run: Run) -> Iterator[tuple[Value, int]]:
    """The first channel and the length of each run of channels that is copied at once."""
    count = mender.arrangement.channels
    if mender.arrangement.kind == "pixels":
        yield lang.lift(0), count
    else:
        for step in loop(0, run.channels, count):
            yield step if count == 1 else lang.minimum(step, run.channels - count), count


def _tap_offset(border: str, axis: Fields, first: Value) -> Value:
    """The offset of the pixel that a tap reads."""
    index = Variable(first + axis.origin)
    inside = borders.is_inside(index.value, axis.length)
    if border in borders.PERIODIC:
        with when(~inside):
            index.value = borders.fold(border, index.value, axis.length)
    index.value -= axis.origin
    if border == "wrap":  # what is held may go on past the seam
        index.value += select(index.value < 0, axis.length, 0)
    offset: Value = lang.clamp(index.value, 0, axis.held - 1) * axis.stride
    return select(inside, offset, _OUTSIDE) if border == "constant" else offset


def _gather(mender: Mender, job: Fields, run: Run, index: Value, fill: Value, patch: View) -> None:
    """Copy the window of the pixel at `index`."""
    offsets = [Array(lang.allocate(8 * mender.taps), int64) for _ in mender.borders]
    for number, border in enumerate(mender.borders):
        first = run.staging.first_taps(number, mender.cell)[index].to(int64)
        for tap in range(2) if mender.taps == 2 and border not in borders.PERIODIC else loop(mender.taps):
            offsets[number][tap] = _tap_offset(border, job.axes[number], first + tap)

    for z in loop(mender.taps) if len(offsets) == 3 else [lang.lift(0)]:
        for y in loop(mender.taps):
            line = offsets[1][y] + (offsets[2][z] if len(offsets) == 3 else 0)
            for channel, count in _pieces(mender, run):
                target = patch.address + z * patch.z + y * patch.y + channel * patch.channel
                source, filled = run.source.address + channel * run.source.channel, fill + channel * mender.patch.size
                for x in range(mender.taps) if mender.taps <= 4 else loop(mender.taps):
                    lang.store(target + x * patch.x, _tap(mender, source, line + offsets[0][x], filled, count))


def _tap(mender: Mender, source: Value, offset: Value, fill: Value, count: int) -> Value:
    """Some channels as a patch holds them."""
    is_fill = offset < _OUTSIDE // 2 if "constant" in mender.borders else lang.constant(lang.boolean, 0)
    if mender.patch == mender.source:
        return lang.load(select(is_fill, fill, source + offset), uint8.vector(count * mender.patch.size))
    type = formats.storage(mender.patch)
    stored = lang.load(source + select(is_fill, 0, offset), formats.storage(mender.source).vector(count))
    return select(is_fill, lang.load(fill, type.vector(count)), formats.widen(stored, mender.source, type))
