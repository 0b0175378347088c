"""Check and compile a call before there is data for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rewarp import arrays, targets
from rewarp.arrays import Spec


def plan(function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Plan:
    """Validate and compile `function(*arguments, **options)`, where each `Spec` stands for an array.

    >>> import numpy as np, rewarp as rw
    >>> shrink = rw.plan(rw.resize, rw.Spec((1080, 1920, 3), "uint8"), (720, 1280))
    >>> shrink.shape
    (720, 1280, 3)
    >>> shrink(np.zeros((1080, 1920, 3), np.uint8)).shape
    (720, 1280, 3)
    """
    return Plan(function, arguments, options)


def _specs_in(argument: Any) -> list[Spec]:
    items = argument if isinstance(argument, tuple | list) else [argument]
    return [item for item in items if isinstance(item, Spec)]


def _snapshot(argument: Any) -> Any:
    """A copy of its lists, so that a plan stays the call that was checked. Arrays are not copied."""
    return type(argument)(map(_snapshot, argument)) if type(argument) in (list, tuple) else argument


class Plan:
    """A checked call. Calling it takes, in order, the arguments that were given as a `Spec` or a tuple of them."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
        refusal = f"function must be one of rewarp's, such as rewarp.resize, or return what one gives, not {function!r}"
        if not callable(function):
            raise TypeError(refusal)
        self._function, self._arguments = function, _snapshot(arguments)
        self._options = {name: _snapshot(option) for name, option in options.items()}
        self._open: dict[Any, Any] = {
            place: item for place, item in [*enumerate(self._arguments), *self._options.items()] if _specs_in(item)
        }
        if not self._open:
            raise TypeError("plan needs a rewarp.Spec(shape, dtype) in place of at least one array")
        results = _specs_in(function(*arguments, **options))
        if not results:
            raise TypeError(refusal)
        self._result = results[0]
        targets.launcher()

    @property
    def shape(self) -> tuple[int, ...]:
        return self._result.shape

    @property
    def dtype(self) -> Any:
        """The result's NumPy type, or the name of one that NumPy lacks."""
        element = self._result.element
        return element.name if element.name == "bfloat16" else arrays.numpy_type(element)

    def explain(self) -> str:
        """The passes, taps, arithmetic, threads and instruction set that a call will use."""
        return self._result.notes

    def __call__(self, *given: Any, out: Any = None) -> Any:
        if len(given) != len(self._open):
            raise TypeError(f"this plan takes {len(self._open)} arrays, one for each Spec, but got {len(given)}")
        arguments, options = list(self._arguments), self._options if out is None else {**self._options, "out": out}
        for (place, expected), argument in zip(self._open.items(), given, strict=True):
            if type(expected) is Spec:
                self._check(expected, argument)
            elif not isinstance(argument, tuple | list) or len(argument) != len(expected):
                raise TypeError(f"this plan takes a sequence of {len(expected)} arrays, as it was given {expected!r}")
            else:
                for spec, array in zip(expected, argument, strict=True):
                    if type(spec) is Spec:
                        self._check(spec, array)
            if isinstance(place, int):
                arguments[place] = argument
            else:
                options = {**options, place: argument}
        return self._function(*arguments, **options)

    def _check(self, spec: Spec, array: Any) -> None:
        _, shape, _, dtype = arrays.KINDS[type(array)].open(array)[1]
        if shape != spec.shape:
            raise ValueError(f"this plan is for an array of shape {spec.shape}, not {tuple(shape)}")
        if (name := arrays.element_of(dtype).name) != spec.dtype:
            raise TypeError(f"this plan is for an array of type {spec.dtype}, not {name}")
