"""Functions, loops and branches. Python's own run while tracing, and so unroll; these run in the kernel."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

from rewarp.lang.form import Function, Lowerings, Statement, recorder, recording_into
from rewarp.lang.types import Type, pointer
from rewarp.lang.values import Operand, Value, effect, emit, lift, unify


def trace(name: str, body: Callable[..., Value | None], parameters: Sequence[Type], lowerings: Lowerings) -> Function:
    """Record what `body` does with values of the given types."""
    outer = getattr(recorder, "function", None)  # a kernel may compile a subroutine while it is being traced
    function = recorder.function = Function(name, lowerings)
    try:
        function.parameters = [Value(type) for type in parameters]
        with recording_into(function.body):
            function.result = body(*function.parameters)
    finally:
        recorder.function = outer or function
    return function


def loop(start: Operand, stop: Operand | None = None, step: Operand = 1) -> Iterator[Value]:
    """Like `range` with a positive step: `for index in loop(count): ...`."""
    bounds = unify(0, start, step) if stop is None else unify(start, stop, step)
    index = Value(bounds[0].type)
    body: list[Statement] = []
    recorder.block.append(Statement("loop", index, tuple(bounds), blocks=(body,)))
    with recording_into(body):
        yield index


def while_(condition: Callable[[], Value]) -> AbstractContextManager[None]:
    """`with while_(lambda: ...): ...` repeats its body as long as the condition holds."""
    test: list[Statement] = []
    body: list[Statement] = []
    with recording_into(test):
        holds = condition()
    recorder.block.append(Statement("while", None, (holds,), blocks=(test, body)))
    return recording_into(body)


def when(condition: Value, *, likely: bool | None = None) -> AbstractContextManager[None]:
    """`with when(condition): ...` runs its body if a scalar condition holds. Values leave it through variables."""
    branch = Statement("if", None, (condition,), likely, ([], []))
    recorder.block.append(branch)
    return recording_into(branch.blocks[0])


def otherwise() -> AbstractContextManager[None]:
    """The other arm of the `when` that has just ended."""
    branch = recorder.block[-1]
    if branch.operation != "if":
        raise TypeError("`otherwise` must follow `when` directly")
    return recording_into(branch.blocks[1])


def call(function: Value | int, result: Type, *arguments: Operand) -> Value:
    """Call the compiled function at an address. Python numbers are passed as int64."""
    return emit("call", result, lift(function, pointer), *map(lift, arguments))


def run(function: Value | int, *arguments: Operand) -> None:
    """`call` for a function that returns nothing."""
    effect("call", lift(function, pointer), *map(lift, arguments))


def intrinsic(name: str, result: Type | None, *arguments: Value) -> Value:
    """A function built into the target's compiler. For lowering tables only."""
    if result is None:
        effect("intrinsic", *arguments, detail=name)
        return lift(0)
    return emit("intrinsic", result, *arguments, detail=name)
