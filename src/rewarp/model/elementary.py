"""Elementary functions as polynomials, so that every machine computes the same bits."""

from __future__ import annotations

import math
from collections.abc import Sequence

from rewarp.lang import Value, floor, fma, int64, lift, rint, select


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Horner's rule, with the constant term first."""
    total = lift(coefficients[-1], x.type)
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


def sin_pi_ratio(x: Value) -> Value:
    """sin(pi x) / x from -1/2 to 1/2. Unlike the quotient, it has an accurate slope near zero."""
    terms = 6 if x.type.bits == 32 else 11  # Taylor's series, as far as the type can tell
    return polynomial(x * x, [(-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(terms)])


def sin_pi(x: Value) -> Value:
    """sin(pi x), exactly zero at whole numbers."""
    whole = rint(x)
    rest = x - whole
    sine = rest * sin_pi_ratio(rest)
    return select(whole * 0.5 == floor(whole * 0.5), sine, -sine)


def sinc(x: Value) -> Value:
    return select(abs(x) < 1e-9, 1, sin_pi(x) / (x * math.pi))


def exp2(x: Value) -> Value:
    """2 to the power of a float64 between -1000 and 1000."""
    whole = rint(x)
    power = (whole.to(int64) + 1023 << 52).bitcast(x.type)
    return power * polynomial(x - whole, [math.log(2) ** k / math.factorial(k) for k in range(14)])
