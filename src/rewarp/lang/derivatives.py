"""Differentiate a function as it is recorded: each statement's value gets a slope, which makes it a dual number."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rewarp.lang.form import Statement, recorder, recording_into
from rewarp.lang.values import Value, lift, select

_PIECEWISE_CONSTANT = ("floor", "ceil", "trunc", "rint")


def with_slopes(function: Callable[[Value], Sequence[Value]], argument: Value) -> tuple[list[Value], list[Value]]:
    """The results of a function without loops or branches, and their derivatives. It may itself call this one."""
    block: list[Statement] = []
    with recording_into(block):
        results = list(function(argument))
    recorder.block.extend(block)
    slopes = {argument.number: lift(1, argument.type)}
    for statement in block:
        known = [slopes.get(operand.number) for operand in statement.operands]
        is_smooth = statement.operation not in _PIECEWISE_CONSTANT and any(slope is not None for slope in known)
        if is_smooth and statement.result is not None and statement.result.type.is_float:
            slopes[statement.result.number] = _slope(statement, statement.result, known)
    return results, [slopes.get(result.number, lift(0, result.type)) for result in results]


def _slope(statement: Statement, result: Value, slopes: list[Value | None]) -> Value:
    operands = statement.operands
    match statement.operation:
        case "select":
            chosen, other = (lift(0, result.type) if slope is None else slope for slope in slopes[1:])
            return select(operands[0], chosen, other)
        case "convert":
            assert slopes[0] is not None
            return slopes[0].to(result.type)
        case "absolute":  # at the kink, the side that a growing argument moves to
            assert slopes[0] is not None
            return select(operands[0] == 0, abs(slopes[0]), select(operands[0] < 0, -slopes[0], slopes[0]))
        case "negate":
            partials: Sequence[Value | float] = [-1]
        case "add":
            partials = [1, 1]
        case "subtract":
            partials = [1, -1]
        case "multiply" | "fma":
            partials = [operands[1], operands[0], 1]
        case "sqrt":
            partials = [0.5 / result]
        case "divide":
            reciprocal = 1 / operands[1]
            partials = [reciprocal, -result * reciprocal]
        case _:
            raise TypeError(f"the operation {statement.operation!r} has no rule for its derivative")
    terms = [slope * partial for slope, partial in zip(slopes, partials, strict=False) if slope is not None]
    return sum(terms[1:], terms[0])
