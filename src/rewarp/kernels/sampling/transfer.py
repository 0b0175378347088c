"""Stage 4: copy the pixels of a tile that a mask for each row selects, between any two layouts."""

from __future__ import annotations

from rewarp import lang
from rewarp.kernels.sampling.staging import VIEW, View, each_run
from rewarp.lang import Array, Value, int64, loop, pointer, uint8, uint64, when

PARAMETERS = (pointer, int64, int64, *VIEW, *VIEW)


def transfer(size: int, masks: Value, rows: Value, channels: Value, *views: Value) -> None:
    """`size` is the bytes in an element."""
    source, target = View(*views[:5]), View(*views[5:])
    pixel = size * channels
    are_runs = (source.channel == size) & (target.channel == size)
    are_packed = are_runs & (source.x == pixel) & (target.x == pixel)
    are_planar = (source.x == size) & (target.x == size)
    for row in loop(rows):
        for column, count in each_run(Array(masks, uint64)[row]):
            start, end = (view.address + row * view.y + column * view.x for view in (source, target))
            # Each of these cases is some runs of bytes.
            with when(are_packed | are_planar | are_runs & (pixel >= 16)):
                runs = lang.select(are_packed, 1, lang.select(are_planar, channels, count))
                length = lang.select(are_packed, count * pixel, lang.select(are_planar, count * size, pixel))
                source_step, target_step = (lang.select(are_planar, view.channel, view.x) for view in (source, target))
                for number in loop(runs):
                    _copy_run(end + number * target_step, start + number * source_step, length, size)
            with lang.otherwise():
                for channel in loop(channels):
                    first, last = start + channel * source.channel, end + channel * target.channel
                    for step in loop(count):
                        lang.store(last + step * target.x, lang.load(first + step * source.x, uint8.vector(size)))


def _copy_run(target: Value, source: Value, length: Value, size: int) -> None:
    """Runs are mostly too short to be worth a call."""
    with when(length >= 32):
        for offset in loop(0, length - 32, 32):
            lang.store(target + offset, lang.load(source + offset, uint8.vector(32)))
        lang.store(target + (length - 32), lang.load(source + (length - 32), uint8.vector(32)))
    with lang.otherwise(), when(length >= 16):
        for offset in (lang.lift(0), length - 16):
            lang.store(target + offset, lang.load(source + offset, uint8.vector(16)))
    with when(length < 16):
        for offset in loop(0, length, size):
            lang.store(target + offset, lang.load(source + offset, uint8.vector(size)))
