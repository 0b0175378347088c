"""The first stage: find source rows, and prepare those that the filters cannot read where they lie."""

from __future__ import annotations

from typing import NamedTuple

from rewarp import lang
from rewarp.arrays import Element
from rewarp.kernels.separable.records import SOURCE_COLUMNS, Call, row_size
from rewarp.kernels.separable.sums import Summer
from rewarp.kernels.separable.tables import Windows
from rewarp.kernels.separable.transfer import FILL, Transfer, channel_constant, load_pixels
from rewarp.lang import Array, Value, Variable, pointer, select
from rewarp.model import borders, formats
from rewarp.model.arithmetic import Pass


class Source(NamedTuple):
    staged: Element
    load: Transfer | None  # None if the source's rows are packed and of the staged type
    borders: tuple[str, ...]  # "edge" wherever the table has dealt with it
    depth: Pass | None
    depth_units: int


def fetch_rows(source: Source, call: Call) -> None:
    job, tile = call.job, call.tile
    height, is_sparse = Windows(job.height), job.height.is_sparse != 0
    first, end = tile.firsts[SOURCE_COLUMNS], tile.ends[SOURCE_COLUMNS]
    depth = Windows(job.depth)
    output, tap = Variable(0), Variable(0)
    with lang.when(is_sparse):
        output.value, tap.value = call.first_row // height.taps, call.first_row % height.taps
    for row in lang.loop(call.rows):
        y = Variable(call.first_row + row)
        with lang.when(is_sparse):
            y.value = height.source_start(output.value) + tap.value
            carries = tap.value + 1 == height.taps
            output.value, tap.value = output.value + carries.to(lang.int64), select(carries, 0, tap.value + 1)
        if not source.depth:
            z = [depth.source_start(tile.depth)] if len(source.borders) == 3 else []
            call.targets[row] = _row(source, call, [*z, y.value], call.targets[row])
            continue
        # `call.work` holds a pointer for each tap and one more, then the rows.
        taps, count, pixel_size = Array(call.work, pointer), depth.count(tile.depth), job.channels * source.staged.size
        for plane in lang.loop(count):
            spare = taps.at(depth.taps + 1) + (plane * row_size((end - first) * pixel_size) - first * pixel_size)
            z = [depth.source_start(tile.depth) + depth.skip(tile.depth) + plane]
            taps[plane] = _row(source, call, [*z, y.value], spare)
        summer = Summer(source.depth, depth)
        total = summer.window(tile.depth, taps.__getitem__)
        summer.run(total, call.targets[row], first * job.channels, end * job.channels, source.depth_units)


def _row(source: Source, call: Call, indices: list[Value], spare: Value) -> Value:
    """The tile's columns of a row: in the source itself if they can be, else in `spare`."""
    job, tile, width = call.job, call.tile, call.job.width.length
    first, end = tile.firsts[SOURCE_COLUMNS], tile.ends[SOURCE_COLUMNS]
    pixel_size, border = job.channels * source.staged.size, source.borders[-1]
    row, is_inside = tile.source, lang.constant(lang.boolean, 1)
    axes = [(job.depth, job.source.depth), (job.height, job.source.row)][-len(indices) :]
    for index, (table, stride), rule in zip(indices, axes, source.borders, strict=False):
        row += borders.fold(rule, index, table.length) * stride
        if rule == "constant":
            is_inside &= borders.is_inside(index, table.length)

    def copy(pixels: Value, first: Value, end: Value) -> None:
        if source.load:
            load_pixels(source.load, job, pixels, spare, first, end)
        else:
            lang.copy_bytes(spare + first * pixel_size, pixels + first * pixel_size, (end - first) * pixel_size)

    def prepare() -> None:
        if border == "edge" and "constant" not in source.borders:
            return copy(row, first, end)
        column = Variable(first)
        with lang.while_(lambda: column.value < end):
            x = column.value
            is_within = borders.is_inside(x, width)
            column.value = select(is_within & is_inside, lang.minimum(end, width), x + 1)
            with lang.when(is_inside & is_within if border == "constant" else is_inside):
                copy(row + (borders.fold(border, x, width) - x) * job.source.pixel, x, column.value)
            if "constant" in source.borders:
                with lang.otherwise():
                    fill = Array(spare + x * pixel_size, formats.storage(source.staged))
                    for channel in lang.loop(job.channels):
                        fill[channel] = channel_constant(job, tile.plane + channel, FILL).to(fill.type)
        return None

    if source.load:
        prepare()
        return spare
    found = Variable(row)
    is_near_end = lang.address_of(row + (end * pixel_size + job.tiling.overread)) > lang.address_of(tile.source_end)
    is_whole = is_inside if border == "edge" else is_inside & (first >= 0) & (end <= width)
    with lang.when(is_near_end | ~is_whole, likely=False):
        prepare()
        found.value = spare
    return found.value
