"""Choose how to work along the rows. Every choice gives the same bits."""

from __future__ import annotations

import functools
import math
from typing import Any, Literal, NamedTuple

from rewarp.kernels.separable import nearest, permuted, permuted_floats, permuted_quads
from rewarp.kernels.separable.sums import unit_length
from rewarp.lang import SEGMENT, float32
from rewarp.model.arithmetic import BYTE, Arithmetic, Pass
from rewarp.model.separable import Axis
from rewarp.targets import current, settings

FAR = 4096
"""Bytes between the windows of neighbouring outputs, beyond which a tile may be a single column."""
_STEPS = 16  # a step is rounded up to this many parts of a pixel, so that few choices need making
_MANY_TAPS = 129  # and from this many on, the taps make no difference

# Beyond these measured lengths, transposing is faster.
_PERMUTED_PAIRS = {1: 8, 2: 8, 3: 4, 4: 64}  # by the number of channels
_PERMUTED_FLOAT_TAPS = 10
_PIXEL_TAPS = 8
_LEAST_QUAD_TAPS = 7  # fewer are as quick in pairs, whose sums have no limbs to join


class Along(NamedTuple):
    strategy: Literal[
        "none", "pick", "gather", "permuted", "permuted quads", "permuted floats", "pixels", "wide", "transposed"
    ]
    fetch: Any = None  # of a permuting strategy
    unrolled: int = 0  # taps or pairs if they are few, windows to pick from, or units at a time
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


def choose_along(width: Axis, step: float, arithmetic: Arithmetic, channels: int, size: int) -> Along:
    """`size` is that of the elements that the stage would read."""
    if width.is_identity:
        return Along("none")
    pixel_size, taps = channels * size, width.taps
    # Permutes hold 32-bit offsets.
    may_permute = width.source * pixel_size < 1 << 30 and step * pixel_size <= FAR
    step = math.ceil((step if step < 256 else 256) * _STEPS) / _STEPS
    return _choose(
        settings.epoch, arithmetic, channels, size, step, taps if taps < _MANY_TAPS else _MANY_TAPS, may_permute
    )


@functools.lru_cache(4096)
def _choose(
    epoch: int, arithmetic: Arithmetic, channels: int, size: int, step: float, taps: int, may_permute: bool
) -> Along:
    target, one_pass, pixel_size = current(), arithmetic.width, channels * size
    if not one_pass:
        # A window of outputs is picked from the start of its first pixel on, and can begin at any byte of that.
        pixels = (target.window + pixel_size - math.gcd(pixel_size, target.window) - 1) // pixel_size
        loads = -(-(math.ceil(pixels * step) + 1) * pixel_size // target.window) if pixel_size <= 8 else 1 << 8
        if may_permute and loads * target.window <= nearest.PICK_REACH and loads * pixel_size < 0.8 * target.width:
            return Along("pick", None, loads)
        return Along("gather", None, 0, *_moves(target.width, pixel_size))
    unit = unit_length(one_pass)
    if channels > 8 and channels >= unit:
        return Along("wide", None, units_for(one_pass, channels))
    if not one_pass.weights.type.is_float:
        pairs = (taps + 1) // 2
        if one_pass.source == BYTE and channels <= 4 and may_permute:
            fetch = permuted.choose_fetch(target.window, channels, step, min(pairs, 2))
            is_long = taps >= _LEAST_QUAD_TAPS or (taps > 2 and fetch.piece < target.window)
            quad_fetch = permuted_quads.choose_fetch(target.width, channels, step)
            if target.has_quads and is_long and quad_fetch:
                quads = (taps + 3) // 4
                return Along("permuted quads", quad_fetch, quads if quads <= permuted_quads.MOST_UNROLLED else 0)
            if pairs <= (_PERMUTED_PAIRS[channels] if fetch.piece >= SEGMENT else 2):
                return Along("permuted", fetch, pairs if pairs <= 2 else 0)
    else:
        # A segment holds no more than one pixel of several channels, so permuting within it would gain nothing.
        fits = channels <= 2 or (channels <= 4 and target.window > SEGMENT)
        if fits and one_pass.weights.type == float32 and may_permute and taps <= _PERMUTED_FLOAT_TAPS:
            if float_fetch := permuted_floats.choose_fetch(target.window, one_pass.source.size, channels, step, taps):
                return Along("permuted floats", float_fetch)
        if 2 < channels <= 8 and (taps <= _PIXEL_TAPS or channels > 4 or step > taps):
            return Along("pixels", None, taps if taps <= 4 else 0)
    if step > 2 * taps and taps < _MANY_TAPS:
        return Along("transposed", None, 0, *_moves(target.width, pixel_size * taps))
    return Along("transposed")


def _moves(width: int, size: int) -> tuple[int, bool, bool]:
    """How to copy `size` bytes: the bytes in a move, whether one is enough, and whether that one is too long."""
    move = min(1 << (size - 1).bit_length(), width)
    return move, move >= size, move > size
