"""Loops, branches, memory, records, and the mistakes that tracing refuses."""

from typing import NamedTuple

import numpy as np
import pytest

from rewarp import lang, targets
from rewarp.lang import Address, Array, Fields, Variable, float32, float64, int16, int32, int64, loop, when
from tests.lang.harness import execute


@pytest.mark.parametrize("bounds", [(0, 0, 1), (5, 2, 1), (-3, 4, 1), (0, 10, 3), (2**40, 2**40 + 9, 4)])
def test_a_loop_counts_like_range(bounds):
    seen = np.zeros(10, "int64")

    def body(_, seen, bounds):
        seen = Array(seen, int64)
        for index in loop(*(Array(bounds, int64)[place] for place in range(3))):
            seen[0] += 1
            seen[seen[0]] = index

    execute(body, seen, np.array(bounds))
    assert seen[1 : seen[0] + 1].tolist() == list(range(*bounds))


def test_variables_carry_values_through_nested_branches_and_loops():
    collatz_steps = np.zeros(9, "int64")

    def body(_, out):
        for start in loop(1, 10):
            number, steps = Variable(start), Variable(0)
            with lang.while_(lambda number=number: number.value != 1):
                with when(number.value & 1 == 0, likely=True):
                    number.value >>= 1
                with lang.otherwise():
                    number.value = 3 * number.value + 1
                steps.value += 1
            Array(out, int64)[start - 1] = steps.value

    execute(body, collatz_steps)
    assert collatz_steps.tolist() == [0, 1, 7, 2, 5, 8, 16, 3, 19]


def test_atomics_return_what_was_there():
    cells = np.array([10, 0, 0, 0, 0, 0])

    def body(_, cell):
        results = [lang.atomic_add(cell, 5), lang.atomic_exchange(cell, 7)]
        results += [lang.atomic_replace(cell, 6, 1), lang.atomic_replace(cell, 7, 2), lang.atomic_load(cell)]
        for place, result in enumerate(results, 1):
            Array(cell, int64)[place] = result.to(int64)

    execute(body, cells)
    assert cells.tolist() == [2, 10, 15, 0, 1, 2]


def test_a_kernel_can_compile_and_call_a_subroutine():
    result = np.zeros(1, "int64")

    def scaled(factor, number):
        return number * factor

    execute(lambda _, out: lang.store(out, lang.call(targets.compiled(scaled, [int64], 6), int64, 7)), result)
    assert result[0] == 42


class Inner(NamedTuple):
    pair: tuple[int, float]
    flag: bool


class Outer(NamedTuple):
    first: int
    inners: tuple[Inner, Inner]
    table: Address
    last: float


def test_a_kernel_reads_a_nested_record_by_name():
    table, result = np.array([0, 9.5]), np.zeros(9)
    record = lang.pack(Outer(-1, (Inner((2, 3.5), True), Inner((-5, 6.5), False)), table.ctypes.data, 0.25))

    def body(record, out):
        outer = Fields(record, Outer)
        inner = [field for inner in outer.inners for field in (*inner.pair, inner.flag)]
        for place, field in enumerate([outer.first, *inner, Array(outer.table, float64)[1], outer.last]):
            Array(out, float64)[place] = field.to(float64)

    execute(body, result, record=record)
    assert len(record) == lang.size_of(Outer) == 72
    assert result.tolist() == [-1, 2, 3.5, 1, -5, 6.5, 0, 9.5, 0.25]


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda x, _: x + x.to(int16), TypeError, "different types"),
        (lambda x, _: x * x.to(float32), TypeError, "different types"),
        (lambda x, _: x + x[:2], TypeError, "cannot spread"),
        (lambda x, _: x * 0.5, TypeError, "does not fit"),
        (lambda x, _: x / 2, TypeError, "does not apply"),
        (lambda x, _: x.to(float32) >> 1, TypeError, "does not apply"),
        (lambda x, _: max(x, 0), TypeError, "no truth"),
        (lambda x, _: x[4], IndexError, "no lane 4"),
        (lambda x, _: lang.otherwise(), TypeError, "must follow"),
        (lambda x, at: Array(at, int16.vector(4)).__setitem__(0, x), TypeError, "cannot store"),
        (lambda x, at: Fields(at, Outer).second, AttributeError, "no field 'second'"),
    ],
)
def test_mistakes_raise_before_any_code_runs(mistake, error, message):
    with pytest.raises(error, match=message):
        execute(lambda _, address: mistake(lang.load(address, int32.vector(4)), address), np.zeros(4, "int32"))
