"""What only kernels for GPUs use. They run as a grid of blocks, whose threads share some memory.

There, unlike on a CPU, a load or a store is a power of two of at most 16 bytes, and is aligned to its size.
"""

from __future__ import annotations

from collections.abc import Sequence

from rewarp.lang.primitives import primitive
from rewarp.lang.types import int8, int16, int32, uint8, uint32, uint64
from rewarp.lang.values import Value, effect, emit
from rewarp.lang.vectors import concatenate, reduce, shuffle


def thread() -> Value:
    """This thread's number in its block."""
    return emit("thread", int32)


def threads() -> Value:
    """How many a block has."""
    return emit("threads", int32)


def block(axis: int) -> Value:
    """This block's index along one of the grid's three axes."""
    return emit("block", int32, detail=axis)


def barrier() -> None:
    """Wait until all the block's threads are here, and see what they stored in shared memory."""
    effect("barrier")


def accumulate(address: Value, addend: Value) -> None:
    """Add a float to one in an array that other threads add to as well."""
    effect("accumulate", address, addend)


@primitive
def shift_pair(low: Value, high: Value, distance: Value) -> Value:
    """The 32 bits of two uint32 that start `distance` bits up. Only its own lowest five bits count."""
    return (concatenate([low, high]).bitcast(uint64) >> (distance & 31).to(uint64)).to(uint32)


@primitive
def pick_bytes(words: Value, places: Sequence[int]) -> Value:
    """A uint32 of four of the bytes of some uint32 lanes."""
    return shuffle(words.bitcast(uint8), places).bitcast(uint32)


@primitive
def dot_quad(taps: Value, weights: Value, total: Value) -> Value:
    """Add to an int32 the products of the four bytes of a uint32 and four int8 or int16 lanes."""
    assert weights.type.scalar in (int8, int16)
    return total + reduce(Value.__add__, taps.bitcast(uint8).to(int32) * weights.to(int32))
