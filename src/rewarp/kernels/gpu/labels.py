"""The vote over a resize's window. A thread has no room for a table, so it sweeps the window once for each label."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from rewarp import lang
from rewarp.arrays import Element
from rewarp.kernels.gpu.windows import Windows
from rewarp.kernels.separable.label import TIE
from rewarp.lang import Type, Value, Variable, float64, select
from rewarp.model import formats
from rewarp.model.separable import Separable

_MOST_TAPS = 1 << 14  # for labels of over a byte, since each tap may have its own


def check(problem: Separable) -> None:
    taps = math.prod(axis.taps for axis in problem.axes)
    if taps > _MOST_TAPS and problem.source.element.size > 1:
        raise ValueError(
            f"method 'label' votes over {taps} pixels here, but a device allows {_MOST_TAPS} for "
            f"{problem.source.element.name}; shrink in steps, use uint8 labels, or run on the CPU"
        )


def _rank(label: Value, element: Element) -> Value:
    """An unsigned integer that sorts as the label's value does."""
    type = Type("uint", label.type.bits)
    bits, sign = formats.in_native_order(label, element).bitcast(type), 1 << type.bits - 1
    if formats.is_integer(element):
        return bits ^ sign if label.type.kind == "int" else bits
    return select(bits & sign != 0, ~bits, bits | sign)


def _taps(axes: Sequence[Windows], output: Sequence[Value]) -> Iterator[tuple[list[Value], Value]]:
    if not axes:
        yield [], lang.lift(1, float64)
        return
    for outer, outer_weight in _taps(axes[1:], output[1:]):
        for index, weight, _ in axes[0].taps(output[0], float64):
            yield [index, *outer], weight * outer_weight


def vote(element: Element, axes: Sequence[Windows], output: Sequence[Value], read: Callable[..., Value]) -> Value:
    """Labels are counted from the smallest up, until the weight that is left cannot win. The axes are x first."""
    type = formats.storage(element)
    current, best, most = Variable(0, Type("uint", type.bits)), Variable(0, type), Variable(0, float64)
    left, has_more = Variable(1, float64), Variable(1, lang.boolean)
    with lang.while_(lambda: has_more.value & (left.value > most.value)):
        total, label, following = Variable(0, float64), Variable(0, type), Variable(-1, current.type)
        has_more.value = 0
        for index, weight in _taps(axes, output):
            tap = read(*index)
            rank = _rank(tap, element)
            total.value += select(rank == current.value, weight, 0)
            label.value = select(rank == current.value, tap, label.value)
            following.value = select(rank > current.value, lang.minimum(rank, following.value), following.value)
            has_more.value |= rank > current.value
        wins = total.value > most.value + TIE
        best.value, most.value = select(wins, label.value, best.value), select(wins, total.value, most.value)
        left.value, current.value = left.value - total.value, following.value
    return best.value
