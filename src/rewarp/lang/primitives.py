"""Operations that need a particular instruction to be fast. Each body is the portable form, and defines the result."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from rewarp.lang.control import loop, when
from rewarp.lang.form import recorder
from rewarp.lang.memory import Array, allocate, load, store
from rewarp.lang.types import Type, float32, int8, int16, int32, int64, uint8, uint16, uint32
from rewarp.lang.values import Value, clamp, constant, minimum, rint, select
from rewarp.lang.vectors import concatenate, segment_lanes, shuffle

Form = TypeVar("Form", bound=Callable[..., Any])

NOTHING = 0x80
"""The index that makes `permute` give a zero."""


def primitive(portable: Form) -> Form:
    """Let the target that is being traced for replace this function."""

    @functools.wraps(portable)
    def lowered(*arguments: Any) -> Any:
        lowering = recorder.function.lowerings.get(portable.__name__)
        result = lowering(*arguments) if lowering else NotImplemented
        return portable(*arguments) if result is NotImplemented else result

    return cast(Form, lowered)


@primitive
def permute(table: Value, index: Value, window: int) -> Value:
    """Look bytes up at run time, separately in each `window` bytes. An index is below `window`, or `NOTHING` or more.

    A window of one segment is fast on every target, and `Target.window` is the widest that is.
    """
    source, picks, result = (Array(allocate(table.lanes), uint8) for _ in range(3))
    store(source.address, table)
    store(picks.address, index & window - 1 | constant(uint8, *(lane & -window for lane in range(table.lanes))))
    for lane in loop(table.lanes):
        result[lane] = source[picks[lane]]
    return select(index.bitcast(int8) < 0, 0, load(result.address, table.type))


@primitive
def look_up(table: Value, index: Value) -> Value:
    """The bytes of a table of one or two vectors at run-time indices, which are all within it."""
    source, picks, result = (Array(allocate(table.lanes), uint8) for _ in range(3))
    store(source.address, table)
    store(picks.address, index & table.lanes - 1)
    for lane in loop(index.lanes):
        result[lane] = source[picks[lane]]
    return load(result.address, index.type)


@primitive
def dot(first: Value, second: Value) -> Value:
    """Multiply int16 lanes and add each neighbouring pair of products into one int32 lane."""
    products = first.to(int32) * second.to(int32)
    return products[0::2] + products[1::2]


@primitive
def dot_add(first: Value, second: Value, total: Value) -> Value:
    return total + dot(first, second)


@primitive
def dot_bytes(unsigned: Value, signed: Value) -> Value:
    """Multiply uint8 by int8 lanes and add each neighbouring pair into one int16 lane, which must not overflow."""
    products = unsigned.to(int16) * signed.to(int16)
    return products[0::2] + products[1::2]


@primitive
def dot_quads(unsigned: Value, signed: Value, total: Value) -> Value:
    """Multiply uint8 by int8 lanes and add each four neighbouring products to one int32 lane."""
    products = unsigned.to(int32) * signed.to(int32)
    return total + products[0::4] + products[1::4] + products[2::4] + products[3::4]


@primitive
def multiply_high(first: Value, second: Value) -> Value:
    """The upper 16 bits of each product of 16-bit lanes."""
    wide = first.type.resized(32)
    return (first.to(wide) * second.to(wide) >> 16).to(first.type)


@primitive
def multiply_round(first: Value, second: Value) -> Value:
    """`first * second / 2**15`, halves rounded up, for int16 lanes that are not both -2**15."""
    return (first.to(int32) * second.to(int32) + (1 << 14) >> 15).to(int16)


@primitive
def narrow(first: Value, second: Value, type: Type) -> Value:
    """Saturate signed lanes to a `type` half as wide. Each segment holds its lanes of `first`, then of `second`."""
    width = segment_lanes(first.type)
    starts = [start + side for start in range(0, first.lanes, width) for side in (0, first.lanes)]
    joined = shuffle(first, [start + lane for start in starts for lane in range(width)], second)
    return clamp(joined, *type.limits).to(type)


@primitive
def round_to_int32(value: Value) -> Value:
    """The nearest int32 to each float32 lane, ties to even. A lane out of range, or NaN, gives some integer."""
    return rint(clamp(value, -(2.0**31), 2.0**31 - 128)).to(int32)


@primitive
def widen_half(bits: Value) -> Value:
    """The float32 that each uint16 lane means as a float16."""
    wide = bits.to(uint32)
    magnitude = (wide & 0x7FFF) << 13
    finite = (magnitude.bitcast(float32) * 2.0**112).bitcast(uint32)  # moves the exponent's bias, subnormals included
    return (select(magnitude >= 0x7C00 << 13, magnitude | 0x7F800000, finite) | (wide & 0x8000) << 16).bitcast(float32)


@primitive
def narrow_half(value: Value) -> Value:
    """The bits of the float16 nearest to each float32 lane, ties to even."""
    magnitude = abs(value).bitcast(uint32)
    normal = magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1) >> 13
    subnormal = (abs(value) + 0.5).bitcast(uint32) - (126 << 23)  # the sum's last place is the subnormals' step
    rounded = select(magnitude < 113 << 23, subnormal, minimum(normal, 0x7C00))
    return (select(value != value, 0x7E00, rounded) | value.bitcast(uint32) >> 16 & 0x8000).to(uint16)


@primitive
def gather(base: Value, offsets: Value, type: Type) -> Value:
    """Load one `type` from each of a vector of byte offsets. Scalar loads beat the gather instructions."""
    return concatenate([load(base + offsets[lane].to(int64), type) for lane in range(offsets.lanes)])


@primitive
def load_first(address: Value, type: Type, count: Value) -> Value:
    """Load only the first `count` lanes, at most all of them; the rest are zero."""
    spare = allocate(type.size)
    store(spare, constant(type, 0))
    _copy_lanes(spare, address, type, count)
    return load(spare, type)


@primitive
def store_first(address: Value, value: Value, count: Value) -> None:
    """Store only the first `count` lanes, at most all of them."""
    spare = allocate(value.type.size)
    store(spare, value)
    _copy_lanes(address, spare, value.type, count)


def _copy_lanes(target: Value, source: Value, type: Type, count: Value) -> None:
    """Copy by the binary digits of the length, which keeps calls out of a loop and its vectors in their registers."""
    size = count.to(int64) * type.scalar.size
    for digit in range(type.scalar.size.bit_length() - 1, type.size.bit_length()):
        with when(size & 1 << digit != 0):
            done = size & -(2 << digit)
            store(target + done, load(source + done, uint8.vector(1 << digit)))


@primitive
def opaque(value: Value) -> Value:
    """The same vector, which the compiler does not look through, so that the shuffles and sums before it stay whole."""
    return value


@primitive
def pause() -> None:
    """Tell the processor that this loop only waits."""
