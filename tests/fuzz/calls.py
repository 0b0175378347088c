"""One call of a public function, and how to make it on guarded memory."""

from typing import Any, NamedTuple

import numpy as np

import rewarp as rw
from rewarp import targets
from tests.fuzz import guards
from tests.fuzz.guards import Storage


class Call(NamedTuple):
    function: str
    arguments: tuple
    options: dict
    out: Any = None  # what `out` holds beforehand

    def __str__(self):
        options = self.options | ({} if self.out is None else {"out": self.out})
        given = [*map(_show, self.arguments), *(f"{name}={_show(value)}" for name, value in options.items())]
        return f"{self.function}({', '.join(given)})"

    def plainly(self, **options):
        function = preprocess if self.function == "preprocess" else getattr(rw, self.function)
        result = function(*self.arguments, **self.options | options)
        return result[0] if self.function == "respace" else result


class Setting(NamedTuple):
    """All that must make no difference to a result."""

    target: str
    threads: int
    source: Storage
    positions: Storage
    out: Storage | None

    @classmethod
    def draw(cls, random, target):
        out = Storage.draw(random, may_swap=False) if random.random() < 0.5 else None
        return cls(target, random.choice([1, 1, 2, 3, 8]), Storage.draw(random), Storage.draw(random), out)

    def make(self, call, blank=None):
        """`blank` has the result's shape and type, for a setting that passes `out`."""
        source, *others = call.arguments
        arguments = (_stored(source, self.source), *(_stored(other, self.positions) for other in others))
        call, blank = call._replace(arguments=arguments), blank if call.out is None else call.out
        rw.set_threads(self.threads)
        with targets.use(next(target for target in targets.runnable() if target.name == self.target)):
            if call.out is None and (self.out is None or blank is None):
                return call.plainly()
            out, memory = (self.out or Storage()).holding(blank)
            before = memory.copy()
            assert call.plainly(out=out) is out
        result, out[...] = out.copy(), blank
        assert np.array_equal(memory, before), "wrote between the elements of out"
        return result


def preprocess(images, out=None, **options):
    return rw.Preprocess(**options)(images, out=out)


def _stored(argument, storage):
    if type(argument) in (tuple, list):
        return type(argument)(_stored(item, storage) for item in argument)
    return storage.holding(argument)[0] if isinstance(argument, np.ndarray) else argument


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


def set_memory(number):
    """Successive numbers guard each end in turn, and leave different rubbish."""
    guards.settings.end = ("last", "first")[number % 2]
    guards.settings.poison = (guards.POISON, guards.POISON, 0x7F, 0xA5)[number % 4]
