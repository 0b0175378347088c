"""Apply a function of `lang` values to every element of dense host arrays, in one pass."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from rewarp import lang, targets
from rewarp.lang import Array, Type, Value, int64, loop, pointer

Function = Callable[..., Sequence[Value]]
"""From a value for each input to one for each output, with any number of lanes."""

_TASK_ELEMENTS = 1 << 15


def apply(function: Function, types: tuple[Type, ...], count: int, *operands: Any) -> None:
    """The operands are the inputs, whose elements have these `types`, and then the outputs. One may be both."""
    targets.launcher()(_program(function, types, count, len(operands), targets.settings.epoch), *operands)


@functools.lru_cache(64)
def _program(function: Function, types: tuple[Type, ...], count: int, operands: int, _: int) -> bytes:
    kernel, record = targets.kernel(_map, function, types), count.to_bytes(8, "little")
    return targets.program(targets.Job(kernel, record, -(-count // _TASK_ELEMENTS), 0, 0.2 * count, operands)).code


def _map(function: Function, types: tuple[Type, ...], record: Value, operands: Value, task: Value, _: Value) -> None:
    addresses, lanes, first = Array(operands, pointer), targets.current().width // 4, task * _TASK_ELEMENTS
    last = lang.minimum(first + _TASK_ELEMENTS, lang.load(record, int64))
    for count, start, stop in ((lanes, first, last & -lanes), (1, last & -lanes, last)):
        for index in loop(start, stop, count):
            values = [lang.load(addresses[at] + index * type.size, type.vector(count)) for at, type in enumerate(types)]
            for at, value in enumerate(function(*values), len(types)):
                lang.store(addresses[at] + index * (value.type.size // count), value)
