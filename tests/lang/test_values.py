"""Arithmetic, conversions and shuffles against NumPy."""

import operator
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rewarp import lang
from tests.lang.harness import LENGTH, evaluate, operands, type_of

INTEGERS = ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"]
FLOATS = ["float32", "float64"]
RELATIONS = [operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne]


def check(pairs, *arrays):
    """Compare each (kernel function, NumPy function), all in one kernel."""
    dtype, lanes = arrays[0].dtype, 16

    def together(*values):
        return lang.concatenate([ours(*values).to(type_of(dtype)) for ours, _ in pairs])

    actual = evaluate(together, dtype, *arrays, lanes=lanes).reshape(-1, len(pairs), lanes)
    with np.errstate(all="ignore"):
        for place, (ours, theirs) in enumerate(pairs):
            assert_array_equal(actual[:, place].ravel(), theirs(*arrays), err_msg=f"{place}: {ours}")


def same(*functions):
    return [(function, function) for function in functions]


@pytest.mark.parametrize("dtype", INTEGERS + FLOATS)
def test_arithmetic_and_comparisons(target, dtype):
    extremes = [(lang.minimum, lambda a, b: np.where(a < b, a, b)), (lang.maximum, lambda a, b: np.where(a > b, a, b))]
    sums = same(operator.add, operator.sub, operator.mul, lambda a, b: 3 - a, lambda a, b: -a)
    check(sums + same(*RELATIONS) + extremes, *operands(dtype))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_operations(target, dtype):
    bits = same(operator.and_, operator.or_, operator.xor, lambda a, b: ~a, lambda a, b: abs(a))
    shifts = same(lambda a, b: a << (b & 7), lambda a, b: a >> (b & 7))
    swap = [(lambda a, b: lang.swap_bytes(a), lambda a, b: a.byteswap())]
    division = [
        (lambda a, b: a % 7, lambda a, b: np.fmod(a, 7)),
        (lambda a, b: a // 7, lambda a, b: (a - np.fmod(a, 7)) // 7),
    ]
    check(bits + shifts + swap + division, *operands(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_float_functions(target, dtype):
    functions = [(getattr(lang, name), getattr(np, name)) for name in ("floor", "ceil", "trunc", "rint", "sqrt")]
    clamp = [(lambda a: lang.clamp(a, -1, 2), lambda a: np.where(np.isnan(a), -1, a.clip(-1, 2)))]
    check(functions + clamp + same(abs, lambda a: 3 / a, lambda a: a / 3), *operands(dtype, 1))


def test_only_fma_is_fused(target):
    first, second = np.random.default_rng(0).uniform(1, 2, (2, LENGTH))
    error = [float(Fraction(a) * Fraction(b) - Fraction(a * b)) for a, b in zip(first, second, strict=True)]
    pairs = [(lang.fma, lambda *_: error), (lambda a, b, c: a * b + c, lambda *_: 0)]
    check(pairs, first, second, -first * second)


@pytest.mark.parametrize("source", INTEGERS + FLOATS)
def test_conversions(target, source):
    values = operands(source)[0] if source in INTEGERS else np.linspace(0, 127.9, LENGTH, dtype=source)
    for result in ["int8", "uint16", "int32", "uint64", *FLOATS]:
        actual = evaluate(lambda value, result=result: value.to(type_of(result)), result, values)
        assert_array_equal(actual, values.astype(result))


def test_shuffles(target):
    pairs = [
        (lambda a: a[::-1], lambda a: a[:, ::-1]),
        (lambda a: lang.concatenate([a[5], a[:3], a[9:], a[:5]]), lambda a: a[:, np.r_[5, :3, 9:16, :5]]),
        (lambda a: lang.shuffle(a, range(0, 32, 2), a + 1), lambda a: np.hstack([a, a + 1])[:, ::2]),
        (lambda a: lang.reduce(lang.maximum, a).repeat(16), lambda a: a.max(1).repeat(16)),
        (lambda a: a[a[0] & 15] + lang.lane_numbers(16), lambda a: a[range(len(a)), a[:, 0] & 15, None] + range(16)),
        (lambda a: lang.mask_bits(a > 0).repeat(16), lambda a: ((a > 0) @ (1 << np.arange(16))).repeat(16)),
        (lambda a: lang.any_lane(a == 1).repeat(16), lambda a: (a == 1).any(1).repeat(16)),
        (lambda a: lang.all_lanes(a != 1).repeat(16), lambda a: (a != 1).all(1).repeat(16)),
    ]
    rows = [(ours, lambda a, theirs=theirs: theirs(a.reshape(-1, 16)).ravel()) for ours, theirs in pairs]
    check(rows, operands("int32")[0])


@pytest.mark.parametrize(("count", "rows"), [(2, 2), (4, 4), (8, 8), (4, 2), (4, 8)])
def test_transpose_works_in_each_segment(target, count, rows):
    values, lanes = np.arange(LENGTH, dtype="int16"), count * target.width // 2
    actual = evaluate(
        lambda value: lang.concatenate(lang.transpose(lang.split(value, count), rows)), "int16", values, lanes=lanes
    )

    def matrices(array):
        return array.reshape(-1, count, target.width // lang.SEGMENT, 8).swapaxes(1, 2).reshape(-1, count * 8)

    expected = matrices(values).reshape(-1, rows, count * 8 // rows).swapaxes(1, 2)
    assert_array_equal(matrices(actual).ravel(), expected.ravel())
