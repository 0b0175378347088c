"""Typed scalar and vector values, and their arithmetic.

Types never change implicitly, since promotion hides overflow in fixed point. Two things do happen by themselves: a
Python number takes the other operand's type, and a scalar is repeated to fill the other operand's lanes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

from rewarp.lang.form import Statement, recorder
from rewarp.lang.types import Type, boolean, int64

Operand: TypeAlias = "Value | float"


def _binary(operation: str, *, reflected: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        return apply(operation, other, self) if reflected else apply(operation, self, other)

    return method


def _comparison(relation: str) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        left, right = unify(self, other)
        return emit("compare", boolean.vector(left.lanes), left, right, detail=relation)

    return method


class Value:
    """The result of a statement, or a constant. Integers wrap, and `//` and `%` truncate towards zero as in C.

    Adding an integer of any width to a pointer moves it by that many bytes.
    """

    __slots__ = ("literal", "number", "type")

    def __init__(self, type: Type, literal: tuple[float, ...] | None = None) -> None:
        self.type = type
        self.literal = literal  # a constant's lanes
        self.number = recorder.function.value_count = recorder.function.value_count + 1

    @property
    def lanes(self) -> int:
        return self.type.lanes

    def to(self, type: Type) -> Value:
        """Convert each lane to the element type of `type`, as a C cast does.

        A float outside the range of an integer type, or NaN, has no defined result: clamp it first.
        """
        type = type.vector(self.lanes)
        return self if type == self.type else emit("convert", type, self)

    def bitcast(self, type: Type) -> Value:
        """The same bits, read as lanes of the element type of `type`."""
        type = type.vector(self.type.bits * self.lanes // type.bits)
        return self if type == self.type else emit("bitcast", type, self)

    def repeat(self, lanes: int) -> Value:
        """This scalar in every lane."""
        if lanes == self.lanes:
            return self
        if self.lanes != 1:
            raise TypeError(f"cannot spread {self.type} over {lanes} lanes")
        if self.literal is not None:
            return Value(self.type.vector(lanes), self.literal * lanes)
        return emit("shuffle", self.type.vector(lanes), self, self, detail=(0,) * lanes)

    def __getitem__(self, index: int | slice | Value) -> Value:
        """One lane, or a slice of the lanes."""
        if isinstance(index, slice):
            picks = tuple(range(self.lanes)[index])
            if picks == tuple(range(self.lanes)):
                return self
            return emit("shuffle", self.type.vector(len(picks)), self, self, detail=picks)
        if isinstance(index, int) and not 0 <= index < self.lanes:
            raise IndexError(f"{self.type} has no lane {index}")
        return self if self.lanes == 1 else emit("extract", self.type.scalar, self, lift(index))

    def __add__(self, other: Operand) -> Value:
        if self.type.kind != "pointer":
            return apply("add", self, other)
        return emit("offset", self.type, self, lift(other).to(int64))

    def __sub__(self, other: Operand) -> Value:
        return self + -other if self.type.kind == "pointer" else apply("subtract", self, other)

    def __neg__(self) -> Value:
        return apply("negate", self) if self.type.is_float else 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        if self.type.kind == "uint":
            return self
        return apply("absolute", self) if self.type.is_float else maximum(self, -self)

    def __bool__(self) -> bool:
        raise TypeError("a traced value has no truth while tracing: use `when`, `select`, `&` or `|`")

    def __repr__(self) -> str:
        return f"<{self.type} value>"

    __radd__, __rsub__ = _binary("add", reflected=True), _binary("subtract", reflected=True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", reflected=True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", reflected=True)
    __floordiv__, __rfloordiv__ = _binary("quotient"), _binary("quotient", reflected=True)
    __mod__ = _binary("remainder")
    __and__, __rand__ = _binary("and"), _binary("and", reflected=True)
    __or__, __ror__ = _binary("or"), _binary("or", reflected=True)
    __xor__ = _binary("xor")
    __lshift__, __rlshift__ = _binary("shift_left"), _binary("shift_left", reflected=True)
    __rshift__ = _binary("shift_right")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    __eq__: Any = _comparison("==")
    __ne__: Any = _comparison("!=")  # the one comparison that NaN satisfies


def emit(operation: str, type: Type, *operands: Value, detail: Any = None) -> Value:
    """Record a statement that has a result."""
    result = Value(type)
    recorder.block.append(Statement(operation, result, operands, detail))
    return result


def effect(operation: str, *operands: Value, detail: Any = None) -> None:
    """Record a statement that has none."""
    recorder.block.append(Statement(operation, None, operands, detail))


def constant(type: Type, *numbers: float) -> Value:
    """A constant with one number for all the lanes of `type`, or with a lane for each number."""
    if not type.is_float and any(number != int(number) for number in numbers):
        raise TypeError(f"{numbers} does not fit {type}")
    lanes = numbers * type.lanes if len(numbers) == 1 else numbers
    return Value(type.vector(len(lanes)), lanes)


def lift(operand: Operand, type: Type = int64) -> Value:
    """A value as it is, or a Python number as a constant of `type`."""
    return operand if isinstance(operand, Value) else constant(type, operand)


def unify(*operands: Operand, lanes: int = 1) -> list[Value]:
    """The operands as values of one type."""
    types = [operand.type for operand in operands if isinstance(operand, Value)] or [int64]
    if any(type[:2] != types[0][:2] for type in types):
        raise TypeError(f"operands of different types: {types}")
    type = types[0].vector(max(lanes, *(type.lanes for type in types)))
    return [lift(operand, type).repeat(type.lanes) for operand in operands]


def apply(operation: str, *operands: Operand) -> Value:
    values = unify(*operands)
    return emit(operation, values[0].type, *values)


def select(condition: Value, chosen: Operand, otherwise: Operand) -> Value:
    """`chosen` in the lanes where `condition` holds, else `otherwise`. Two Python numbers make an int64."""
    first, second = unify(chosen, otherwise, lanes=condition.lanes)
    return emit("select", first.type, condition, first, second)


def minimum(first: Operand, second: Operand) -> Value:
    """The smaller operand; `second` if either is NaN."""
    left, right = unify(first, second)
    return select(left < right, left, right)


def maximum(first: Operand, second: Operand) -> Value:
    """The larger operand; `second` if either is NaN."""
    left, right = unify(first, second)
    return select(left > right, left, right)


def clamp(value: Operand, low: Operand, high: Operand) -> Value:
    """`value` limited to a range; NaN becomes `low`."""
    return minimum(maximum(value, low), high)


def fma(first: Operand, second: Operand, addend: Operand) -> Value:
    """`first * second + addend` with one rounding. Nothing else is ever fused, so all machines agree."""
    return apply("fma", first, second, addend)


def floor(value: Value) -> Value:
    return apply("floor", value)


def ceil(value: Value) -> Value:
    return apply("ceil", value)


def trunc(value: Value) -> Value:
    return apply("trunc", value)


def rint(value: Value) -> Value:
    """The nearest whole number, ties to even."""
    return apply("rint", value)


def sqrt(value: Value) -> Value:
    return apply("sqrt", value)


def swap_bytes(value: Value) -> Value:
    """Each lane of an integer value in the other byte order."""
    return value if value.type.bits == 8 else apply("swap_bytes", value)


def leading_zeros(value: Value) -> Value:
    """How many bits above the highest set one are clear; all of them in a zero."""
    return apply("leading_zeros", value)


def trailing_zeros(value: Value) -> Value:
    """How many bits below the lowest set one are clear; all of them in a zero."""
    return apply("trailing_zeros", value)
