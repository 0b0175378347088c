"""Stage 2 for a tile that is a rectangle of the source, shifted, flipped or turned by quarters: it is just moved.

In place of an offset for each pixel, `locate` stages the first pixel's, and the bytes to the next column and row.
"""

from __future__ import annotations

from rewarp import lang, targets
from rewarp.kernels.sampling.staging import View
from rewarp.kernels.sampling.taps import Blender, Run
from rewarp.kernels.sampling.transpose import transpose
from rewarp.lang import Type, Value, int32, int64, loop, select, when


def pixel_size(blender: Blender) -> int:
    """The bytes of a pixel that can be moved so, or else 0."""
    arrangement = blender.arrangement
    size = arrangement.channels * blender.source.size
    is_unchanged = (
        blender.arithmetic.rule == "copy" and blender.source == blender.result and not arrangement.is_reversed
    )
    return size * (is_unchanged and arrangement.adjacent and size in (1, 2, 4, 8) and blender.offset == int32)


def move(size: int, is_planar: bool, *arguments: Value) -> None:
    """Takes the arguments of `blend`. One of the two steps is a pixel, forwards or backwards."""
    run, zero = Run.of(*arguments), lang.lift(0)
    first, across, down = (run.staging.offsets(int32)[number].to(int64) for number in range(3))
    type, step = Type("uint", 8 * size).vector(targets.current().width // 4), lang.lift(size)
    for plane in loop(run.channels) if is_planar else [zero]:
        source, target = (
            run.source.address + plane * run.source.channel + first,
            run.target.address + plane * run.target.channel,
        )
        for row in loop(select(abs(across) == size, run.rows, 0)):
            for column in loop(0, run.pitch, type.lanes):
                start, end = source + row * down + column * across, target + row * run.target.y + column * size
                lang.prefetch(start + 2 * run.pitch * across)
                lang.prefetch(end + 2 * run.pitch * size, write=True)
                with when(across > 0):
                    lang.store(end, lang.load(start, type))
                with lang.otherwise():
                    lang.store(end, lang.load(start + (size - type.size), type)[::-1])
        with when(abs(across) != size):  # rows stand in for channels, from the one that is lowest in the source
            lowest, sign = select(down > 0, 0, run.rows - 1), select(down > 0, 1, -1)
            columns = View(source + lowest * down, across, zero, zero, step)
            rows = View(target + lowest * run.target.y, step, run.pitch * size, zero, sign * run.target.y)
            transpose(size, True, run.pitch, run.rows, columns, rows)
