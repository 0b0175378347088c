"""Moving lanes about in patterns that are known while tracing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

from rewarp.lang.types import Type, int32
from rewarp.lang.values import Value, constant, emit, unify

SEGMENT = 16
"""Bytes in a segment. Wide vector units shuffle cheaply only within these, so several operations work on each apart."""


def lane_numbers(lanes: int, type: Type = int32) -> Value:
    """The vector 0, 1, 2, ..."""
    return constant(type, *range(lanes))


def shuffle(first: Value, picks: Iterable[int], second: Value | None = None) -> Value:
    """Pick lanes by number, counting on from `first` into `second`. A pick of -1 is a lane that nothing will use."""
    picks = tuple(picks)
    return emit(
        "shuffle", first.type.vector(len(picks)), *unify(first, first if second is None else second), detail=picks
    )


def concatenate(parts: Sequence[Value]) -> Value:
    """One vector holding the lanes of all the parts, scalars included."""
    if len(parts) == 1:
        return parts[0]
    if all(part.lanes == 1 for part in parts):
        return emit("assemble", parts[0].type.vector(len(parts)), *unify(*parts))
    middle = (len(parts) + 1) // 2
    first, second = concatenate(parts[:middle]), concatenate(parts[middle:])
    lanes = max(first.lanes, second.lanes)
    return shuffle(pad(first, lanes), [*range(first.lanes), *range(lanes, lanes + second.lanes)], pad(second, lanes))


def pad(value: Value, lanes: int) -> Value:
    """A longer vector whose further lanes hold nothing in particular."""
    return value if lanes == value.lanes else shuffle(value, [*range(value.lanes), *[-1] * (lanes - value.lanes)])


def split(value: Value, count: int) -> list[Value]:
    """`count` equal parts."""
    lanes = value.lanes // count
    return [value[part * lanes : (part + 1) * lanes] for part in range(count)]


def segment_lanes(type: Type) -> int:
    return min(type.lanes, SEGMENT * 8 // type.bits)


def interleave(first: Value, second: Value) -> tuple[Value, Value]:
    """Alternate the lanes of two vectors: the low halves of each segment, then the high halves."""
    width = segment_lanes(first.type)

    def half(offset: int) -> Value:
        lanes = [segment + offset + lane for segment in range(0, first.lanes, width) for lane in range(width // 2)]
        return shuffle(first, [pick for lane in lanes for pick in (lane, lane + first.lanes)], second)

    return half(0), half(width // 2)


def transpose(vectors: Sequence[Value], rows: int) -> list[Value]:
    """Transpose the matrix of `rows` rows that lies, row after row, in each segment of a power of two of vectors."""
    vectors = list(vectors)
    half = len(vectors) // 2
    # Interleaving the two halves rotates the bits of every element's index by one place.
    for _ in range(rows.bit_length() - 1):
        vectors = [part for pair in zip(vectors[:half], vectors[half:], strict=True) for part in interleave(*pair)]
    return vectors


def reduce(combine: Callable[[Value, Value], Value], value: Value) -> Value:
    """Combine a power of two of lanes into a scalar, by halves."""
    while value.lanes > 1:
        value = combine(*split(value, 2))
    return value


def mask_bits(mask: Value) -> Value:
    """An unsigned scalar with one bit for each lane of a condition."""
    return mask.bitcast(Type("uint", mask.lanes))


def any_lane(mask: Value) -> Value:
    return mask if mask.lanes == 1 else mask_bits(mask) != 0


def all_lanes(mask: Value) -> Value:
    return mask if mask.lanes == 1 else mask_bits(mask) == -1
