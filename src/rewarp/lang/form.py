"""The recorded form of a kernel: nested blocks of single-assignment statements that any printer can render."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from rewarp.lang.values import Value

Lowerings = Mapping[str, Callable[..., Any]]
"""A target's forms of the primitives, by name. One that returns `NotImplemented` leaves the portable form in place."""


class Statement(NamedTuple):
    operation: str
    result: Value | None
    operands: tuple[Value, ...]
    detail: Any = None  # what is known while tracing: a comparison's relation, a shuffle's lanes, a function's name
    blocks: tuple[list[Statement], ...] = ()  # the bodies of a loop or a branch


@dataclass
class Function:
    name: str
    lowerings: Lowerings
    parameters: list[Value] = field(default_factory=list)
    body: list[Statement] = field(default_factory=list)
    result: Value | None = None
    value_count: int = 0


class _Recorder(threading.local):
    function: Function
    block: list[Statement]


recorder = _Recorder()


@contextmanager
def recording_into(block: list[Statement]) -> Iterator[None]:
    outer, recorder.block = getattr(recorder, "block", []), block
    try:
        yield
    finally:
        recorder.block = outer
