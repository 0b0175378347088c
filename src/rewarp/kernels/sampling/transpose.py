"""Move pixels between a planar and a channels-last layout."""

from __future__ import annotations

from collections.abc import Iterator

from rewarp import lang
from rewarp.kernels.sampling.staging import VIEW, View, each_run
from rewarp.lang import SEGMENT, Array, Type, Value, int64, loop, uint64, when

PACK_PARAMETERS = (int64, int64, int64, *VIEW, *VIEW)


def transpose(size: int, to_planes: bool, pixels: Value, channels: Value, source: View, target: View) -> None:
    """Move a run of pixels. The inner loop follows a few planes, since many would compete for the same cache sets."""
    type = Type("uint", 8 * size).filling(SEGMENT)
    side = type.lanes
    # A block is read as lines of one segment, and its columns are written as wide as `segments`.
    lines, length = (pixels, channels) if to_planes else (channels, pixels)
    step, pace = (source.x, target.channel) if to_planes else (source.channel, target.x)

    def starts(count: Value, extent: int) -> Iterator[Value]:
        for start in loop(0, count, extent):
            yield lang.minimum(start, count - extent)  # the last block overlaps the one before

    def move(segments: int) -> None:
        for channel in starts(channels, side if to_planes else side * segments):
            for pixel in starts(pixels, side * segments if to_planes else side):
                start, end = (view.address + channel * view.channel + pixel * view.x for view in (source, target))
                block = [
                    lang.concatenate(
                        [lang.load(start + step * line, type) for line in range(first, side * segments, side)]
                    )
                    for first in range(side)
                ]
                for number, vector in enumerate(lang.transpose(block, side)):
                    lang.store(end + pace * number, vector)
                    if to_planes:
                        lang.prefetch(end + target.y + pace * number, write=True)

    fits = (lines >= side) & (length >= side)
    with when(fits), when(lines >= 2 * side):
        move(2)
    with when(fits), when(lines < 2 * side):
        move(1)
    with when(~fits):
        for channel in loop(channels):
            for pixel in loop(pixels):
                start, end = (view.address + channel * view.channel + pixel * view.x for view in (source, target))
                lang.store(end, lang.load(start, type.scalar))


def _moved(view: View, column: Value | int, row: Value, size: int, is_planar: bool) -> View:
    """A view from another pixel on, with the stride that is known to be one element as a constant."""
    view = view._replace(address=view.address + row * view.y + view.x * column)
    return view._replace(x=lang.lift(size)) if is_planar else view._replace(channel=lang.lift(size))


def pack(size: int, width: Value, rows: Value, channels: Value, *views: Value) -> None:
    """Copy whole planes into a channels-last image."""
    for row in loop(rows):
        source, target = _moved(View(*views[:5]), 0, row, size, True), _moved(View(*views[5:]), 0, row, size, False)
        transpose(size, False, width, channels, source, target)


def transfer(size: int, to_planes: bool, masks: Value, rows: Value, channels: Value, *views: Value) -> None:
    """Like `transfer.transfer`, when one side is planar and the other has its channels last."""
    for row in loop(rows):
        for column, count in each_run(Array(masks, uint64)[row]):
            source = _moved(View(*views[:5]), column, row, size, not to_planes)
            transpose(size, to_planes, count, channels, source, _moved(View(*views[5:]), column, row, size, to_planes))
