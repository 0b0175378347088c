"""Stage 4: copy the pixels of a tile that a mask for each row selects, between any two layouts."""

from __future__ import annotations

import contextlib

from rewarp import lang
from rewarp.kernels.sampling.staging import VIEW, View, each_bit, each_run
from rewarp.lang import Array, Value, int64, loop, pointer, select, uint8, uint64, when

PARAMETERS = (pointer, int64, int64, *VIEW, *VIEW)

_LONG = 32


def transfer(size: int, masks: Value, rows: Value, channels: Value, *views: Value) -> None:
    """`size` is the bytes in an element."""
    source, target = View(*views[:5]), View(*views[5:])
    pixel = size * channels
    are_runs = (source.channel == size) & (target.channel == size) & (channels > 1)
    are_packed = are_runs & (source.x == pixel) & (target.x == pixel)
    are_planar = (source.x == size) & (target.x == size)
    source_step, target_step = (select(are_planar, view.channel, view.x) for view in (source, target))
    # Each of the three cases is some runs of bytes, whose number and length grow with a run of pixels or do not.
    fixed_runs, runs_each = (
        select(are_packed, 1, select(are_planar, channels, 0)),
        (~(are_packed | are_planar)).to(int64),
    )
    length_each = select(are_packed, pixel, select(are_planar, size, 0))
    for row in loop(rows):
        # Pixels that are strewn about go one by one, which takes fewer branches that cannot be foreseen.
        mask = Array(masks, uint64)[row]
        is_strewn = (mask & mask >> 1 & mask >> 2 & mask >> 3 == 0) & (channels <= 4)
        for column in each_bit(select(is_strewn, mask, 0)):
            start, end = (view.address + row * view.y + column * view.x for view in (source, target))
            for own in (lang.minimum(channels - 1, number) for number in range(4)):
                lang.store(end + own * target.channel, lang.load(start + own * source.channel, uint8.vector(size)))
        for column, count in each_run(select(is_strewn, 0, mask)):
            start, end = (view.address + row * view.y + column * view.x for view in (source, target))
            with when(are_runs | are_planar):
                length = lang.maximum(count * length_each, pixel * runs_each)
                for number in loop(fixed_runs + count * runs_each):
                    _copy_run(end + number * target_step, start + number * source_step, length)
            with lang.otherwise():
                for channel in loop(channels):
                    first, last = start + channel * source.channel, end + channel * target.channel
                    for step in loop(count):
                        lang.store(last + step * target.x, lang.load(first + step * source.x, uint8.vector(size)))


def _copy_run(target: Value, source: Value, length: Value) -> None:
    """Runs are mostly too short to be worth a call. The last piece overlaps the one before."""

    def move(offset: Value, count: int) -> None:
        lang.store(target + offset, lang.load(source + offset, uint8.vector(count)))

    with when(length >= _LONG):
        for offset in loop(0, length - _LONG, _LONG):
            move(offset, _LONG)
        move(length - _LONG, _LONG)
    with contextlib.ExitStack() as branches:
        for count in (16, 8, 4, 2, 1):
            branches.enter_context(lang.otherwise())
            with when(length >= count):
                move(lang.lift(0), count)
                move(length - count, count)
