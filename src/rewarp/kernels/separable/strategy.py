"""Choose how to work along the rows. Every choice gives the same bits."""

from __future__ import annotations

import functools
import math
from typing import Any, Literal, NamedTuple

from rewarp.kernels.separable import nearest, permuted, permuted_floats
from rewarp.kernels.separable.sums import unit_length
from rewarp.lang import float32
from rewarp.model.arithmetic import BYTE, Arithmetic, Pass
from rewarp.model.separable import Axis
from rewarp.targets import Target, current

_STEPS = 16  # a step is rounded up to this many parts of a pixel, so that few choices need making


class Along(NamedTuple):
    strategy: Literal["none", "pick", "gather", "permuted", "permuted floats", "pixels", "wide", "transposed"]
    fetch: Any = None  # of a permuting strategy
    count: int = 0  # pairs of taps if they are few, windows to pick from, lanes for a pixel, or units at a time
    move: int = 0  # if not 0, windows are first gathered, this many bytes at a time
    is_single: bool = False  # one move covers a window
    spills: bool = False  # and more


def greatest_step(axis: Axis) -> float:
    """An upper bound on the distance between neighbouring centres, whatever their rounding."""
    step = axis.step
    if step * _STEPS % 1 == 0 == axis.stretch * _STEPS % 1 == axis.terms[1] * _STEPS % 1 and axis.source < 1 << 18:
        return step
    return step + 1e-6 + axis.source * 2.0**-21


def units_for(step: Pass, elements: int) -> int:
    """How many units to sum at once: enough independent sums to hide their latency, unless the run is too short."""
    most = 4 if step.weights.type.is_float else 1 if step.weights.limbs == 2 and current().registers < 32 else 2
    return most if elements >= most * unit_length(step) else 1


def choose_along(
    target: Target, width: Axis, step: float, arithmetic: Arithmetic, channels: int, size: int, outputs: int
) -> Along:
    """`size` is that of the elements that the stage would read."""
    if width.is_identity:
        return Along("none")
    pixel_size, taps = channels * size, width.taps
    # Permutes hold 32-bit offsets, and picking needs a whole vector of outputs.
    may_permute = width.source * pixel_size < 1 << 30 and (taps > 1 or outputs * pixel_size >= target.width)
    return _choose(
        target.name, arithmetic, channels, size, math.ceil(min(step, 256) * _STEPS) / _STEPS, min(taps, 65), may_permute
    )


@functools.lru_cache(4096)
def _choose(
    _: str, arithmetic: Arithmetic, channels: int, size: int, step: float, taps: int, may_permute: bool
) -> Along:
    target, one_pass, pixel_size = current(), arithmetic.width, channels * size
    if not one_pass:
        loads = -(-permuted.span(pixel_size, step, target.window, 1) // target.window) if pixel_size <= 8 else 1 << 8
        if may_permute and loads * target.window <= nearest.PICK_REACH and loads * pixel_size < 0.8 * target.width:
            return Along("pick", None, loads)
        return Along("gather", None, 0, *_moves(target.width, pixel_size))
    unit = unit_length(one_pass)
    if channels > max(unit, 4) or channels == unit > 8:
        return Along("wide", None, units_for(one_pass, channels))
    if not one_pass.weights.type.is_float:
        pairs = (taps + 1) // 2
        if one_pass.source == BYTE and channels <= 4 and may_permute:
            fetch = permuted.choose_fetch(target.window, channels, step, min(pairs, 2))
            if pairs <= 8 or (fetch.piece >= 16 and pairs <= 16):
                return Along("permuted", fetch, pairs if pairs <= 2 else 0)
    elif channels > 2:
        lanes = 1 << (channels - 1).bit_length()
        if lanes <= unit and (taps <= PIXEL_TAPS or channels > 4 or step > taps):
            return Along("pixels", None, lanes)
    elif one_pass.weights.type == float32 and may_permute and taps <= FLOAT_TAPS:
        if fetch := permuted_floats.choose_fetch(target.window, one_pass.source.size, channels, step, taps):
            return Along("permuted floats", fetch)
    if step > 2 * taps and taps <= 64:
        return Along("transposed", None, 0, *_moves(target.width, pixel_size * taps))
    return Along("transposed")


PIXEL_TAPS = 8
FLOAT_TAPS = 10


def _moves(width: int, size: int) -> tuple[int, bool, bool]:
    """How to copy `size` bytes: the bytes in a move, whether one is enough, and whether that one is too long."""
    move = min(1 << (size - 1).bit_length(), width)
    return move, move >= size, move > size
