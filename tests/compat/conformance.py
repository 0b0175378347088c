"""The recorded cases in tests/data, and how closely they must be met."""

import functools
import json
from pathlib import Path
from typing import NamedTuple

import numpy as np

import rewarp as rw

DATA = Path(__file__).parents[1] / "data"


class Case(NamedTuple):
    name: str
    op: str
    inputs: dict
    params: dict
    expected: np.ndarray
    mask: np.ndarray
    others: dict  # the results of other runtimes, where they differ


@functools.cache
def load(library):
    with np.load(DATA / f"{library}.npz") as file:
        arrays = dict(file)

    def named(keys):
        return {name: arrays[key] if type(key) is str else [arrays[one] for one in key] for name, key in keys.items()}

    return [
        Case(
            case["name"],
            case["op"],
            named(case["inputs"]),
            case["params"],
            arrays[case["output"]],
            arrays[case["mask"]] if "mask" in case else np.ones(arrays[case["output"]].shape, bool),
            named(case.get("other_outputs", {})),
        )
        for case in json.loads((DATA / f"{library}.json").read_text())
    ]


def select(library, op, **params):
    return [case for case in load(library) if case.op == op and params.items() <= case.params.items()]


def assert_conform(function, cases):
    """Nearest is exact, and floats are within 1e-5 of the largest magnitude, or 2e-3 for float16.

    Integers are within 1, and at least 95% of them are equal. A plan must foresee each result's shape and type.
    """
    assert cases
    equal = []
    for case in cases:
        actual = function(**case.inputs, **case.params)
        first, image = next(iter(case.inputs.items()))
        plan = rw.plan(function, **case.inputs | {first: rw.Spec(image.shape, image.dtype)}, **case.params)
        for result in (actual, plan):
            assert (result.shape, result.dtype) == (case.expected.shape, case.expected.dtype), case.name
        actual, expected = (array[case.mask].astype(np.float64) for array in (actual, case.expected))
        if "nearest" in f"{case.op} {case.params}".lower():
            bound = 0
        elif case.expected.dtype.kind in "iu":
            bound = 1
            equal.append(actual == expected)
        else:
            bound = (2e-3 if case.expected.dtype == np.float16 else 1e-5) * np.abs(expected).max(initial=0)
        assert np.abs(actual - expected).max(initial=0) <= bound, case.name
    assert not equal or np.concatenate(equal).mean() >= 0.95
