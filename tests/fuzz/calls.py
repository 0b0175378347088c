"""One call of a public function, and the comparison of two results."""

from typing import Any, NamedTuple

import numpy as np

import rewarp as rw


class Call(NamedTuple):
    function: str
    arguments: tuple
    options: dict
    out: Any = None  # what `out` holds beforehand

    def __str__(self):
        options = self.options | ({} if self.out is None else {"out": self.out})
        given = [*map(_show, self.arguments), *(f"{name}={_show(value)}" for name, value in options.items())]
        return f"{self.function}({', '.join(given)})"

    def make(self, out=None):
        function = preprocess if self.function == "preprocess" else getattr(rw, self.function)
        result = function(*self.arguments, **self.options, out=out)
        return result[0] if self.function == "respace" else result

    def make_plainly(self):
        return self.make(None if self.out is None else self.out.copy())

    def make_by_plan(self, out=None):
        if self.function in ("preprocess", "respace"):
            return self.make(out)
        x, *others = self.arguments
        options = self.options | ({} if out is None else {"out": out})
        return rw.plan(getattr(rw, self.function), rw.Spec(x.shape, x.dtype), *others, **options)(x)


def preprocess(images, out=None, **options):
    return rw.Preprocess(**options)(images, out=out)


def _show(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}" + (f" {value.tolist()}" if value.size <= 16 else "")
    return f"({', '.join(map(_show, value))})" if type(value) in (tuple, list) else repr(value)


def assert_agree(actual, expected):
    """The same bits, but for the sign of zero and what a NaN carries."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if actual.tobytes() != expected.tobytes():
        assert actual.dtype.kind == "f" or actual.dtype.name == "bfloat16", _differences(actual, expected)
        actual, expected = actual.astype(float), expected.astype(float)
        assert np.array_equal(actual, expected, equal_nan=True), _differences(actual, expected)


def _differences(actual, expected):
    places = np.argwhere((actual != expected) & ((actual == actual) | (expected == expected)))
    first = tuple(places[0].tolist())
    return (
        f"{len(places)} of {actual.shape} differ, from {first} to {places[-1]}: {actual[first]}, not {expected[first]}"
    )
