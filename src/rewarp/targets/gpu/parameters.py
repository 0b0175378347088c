"""Turn the fields that a kernel reads from its record into parameters.

So does a float32 that it would work out from fields in float64. The host does that, and a device without float64, or
with a slow one, need not.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rewarp.lang import Statement, Type, Value, float32, float64

_OPERATIONS: dict[str, Any] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "convert": lambda one: one,
}


class Formula(NamedTuple):
    last: int  # the highest of the record's numbers that it reads
    operation: str  # or "field" or "literal"
    type: Type
    operands: tuple[Any, ...]

    def bits(self, record: Sequence[int]) -> int:
        """The parameter, as an int64."""
        if self.operation == "field":
            return record[self.last]
        with np.errstate(all="ignore"):
            return int(self._value(record).view(np.int32))

    def _value(self, record: Sequence[int]) -> Any:
        if self.operation == "field":
            return np.int64(record[self.last]).view(repr(self.type))
        if self.operation == "literal":
            return np.array(self.operands[0]).astype(repr(self.type))
        return _OPERATIONS[self.operation](*[one._value(record) for one in self.operands]).astype(repr(self.type))


def extracted(statements: list[Statement], record: Value) -> list[Statement]:
    """With "parameter" statements, whose details are their formulas, in place of all that touches the record."""
    offsets: dict[int, int] = {record.number: 0}
    formulas: dict[int, Formula] = {}

    def formula_of(value: Value) -> Formula | None:
        if value.literal is not None and value.lanes == 1:
            return Formula(-1, "literal", value.type, value.literal)
        return formulas.get(value.number)

    def rewritten(statement: Statement) -> Statement:
        operation, result, operands, _, blocks = statement
        if blocks or result is None or not operands:
            return statement._replace(blocks=tuple(list(map(rewritten, block)) for block in blocks))
        if operands[0].number in offsets and operation == "offset":
            if operands[1].literal is None:
                raise TypeError("a record's fields are parameters, so they cannot be indexed at run time")
            offsets[result.number] = offsets[operands[0].number] + int(operands[1].literal[0])
        elif operands[0].number in offsets:
            formulas[result.number] = Formula(offsets[operands[0].number] // 8, "field", result.type, ())
            return Statement("parameter", result, (), formulas[result.number])
        elif operation in _OPERATIONS and result.type.kind != "pointer":
            known = tuple(filter(None, map(formula_of, operands)))
            if len(known) == len(operands) and (result.type.is_float or not operands[0].type.is_float):
                formulas[result.number] = Formula(max(one.last for one in known), operation, result.type, known)
                if (operands[0].type, result.type) == (float64, float32):
                    return Statement("parameter", result, (), formulas[result.number])
        return statement

    return list(map(rewritten, statements))
