"""Stage 2 with staged weights: the sums of any filter, and the vote of labels.

A sum runs in the same order under every arrangement, so that a channel's result does not depend on the layout.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence

from rewarp import lang
from rewarp.kernels.sampling.squares import walk
from rewarp.kernels.sampling.staging import Record, every
from rewarp.kernels.sampling.taps import Blender, Group, Run, rows
from rewarp.kernels.sampling.window import Lanes, Window, in_order, widened
from rewarp.lang import Array, Fields, Value, Variable, float32, float64, fma, int16, loop, select, when
from rewarp.model import formats
from rewarp.model.sampling_weights import PAIR_BITS, vote

_UNROLLED_LINES = 4
_UNROLLED_LOADS = 16  # vectors, in all the parts of a group

Index = int | Value
Terms = Callable[[list[Value], Sequence[tuple[Index, Index]]], list[list[tuple[Value, Value]]]]
"""For each of some lines, given their addresses and their (z, y), a weight and a vector for each running sum."""


def _add_product(total: Value | None, weight: Value, tap: Value, careful: bool) -> Value:
    """If `careful`, a tap of zero weight adds nothing even if it is not finite."""
    if careful:
        tap = select(weight == 0, 0, tap)
    return tap * weight if total is None else fma(tap, weight, total)


def _sum_lines(window: Window, lines: list[Value], terms: Terms, count: int, careful: bool) -> list[Value]:
    """`count` sums over the lines of a window. `lines` has them all, or only the first if they are many."""
    blender, source = window.blender, window.group.run.source
    totals: list[Value | None] = [None] * count

    def add(lines: list[Value], numbers: Sequence[tuple[Index, Index]]) -> list[Value]:
        for line in terms(lines, numbers):
            totals[:] = sums = [_add_product(total, *term, careful) for total, term in zip(totals, line, strict=True)]
        return sums

    if len(lines) > 1 and not careful:
        for first in range(0, len(lines), 2):
            sums = add(
                lines[first : first + 2], [divmod(number, blender.taps) for number in range(first, len(lines))][:2]
            )
        return sums
    running = [Variable(lang.constant(blender.arithmetic.working.vector(window.lanes.count), -0.0)) for _ in totals]
    for z in loop(blender.taps) if blender.rank == 3 else [lang.lift(0)]:
        for y in range(blender.taps) if blender.taps <= _UNROLLED_LINES and not careful else loop(blender.taps):
            totals[:] = [total.value for total in running]
            for total, new in zip(running, add([lines[0] + z * source.z + y * source.y], [(z, y)]), strict=True):
                total.value = new
    return [total.value for total in running]


def _sum_mixed(window: Window, lines: list[Value]) -> Value:
    across = [window.for_taps(window.weight(0, pair)).bitcast(int16) for pair in range(window.blender.taps // 2)]

    def terms(lines: list[Value], numbers: Sequence[tuple[Index, Index]]) -> list[list[tuple[Value, Value]]]:
        sums = []
        for vectors, number in zip(window.load(lines), numbers, strict=True):
            (first, weights), *others = zip(window.pairs(vectors), across, strict=True)
            total = lang.dot(first, weights)
            for pair, weights in others:
                total = lang.dot_add(pair, weights, total)
            sums.append([(window.for_taps(window.line_weight(*number)), total.to(float32))])
        return sums

    return _sum_lines(window, lines, terms, 1, False)[0] * 2.0**-PAIR_BITS


def _sum_floats(window: Window, lines: list[Value], to_alpha: Value | None, careful: bool) -> Value:
    """Down the lines first, then across. With `to_alpha`, the bytes to a planar alpha, taps are premultiplied."""
    blender, lanes, working = window.blender, window.lanes, window.blender.arithmetic.working
    # Spreading the weights costs less than separating the taps of every line, unless the taps are only two.
    is_deferred = lanes.together > 2 and lanes.word_taps == 1

    def read(lines: list[Value]) -> list[list[Value]]:
        return [
            [
                tap.to(working)
                for tap in ([widened(vector, blender) for vector in vectors] if is_deferred else window.taps(vectors))
            ]
            for vectors in window.load(lines)
        ]

    def premultiplied(line: Value, colours: list[Value]) -> Iterator[Value]:
        if blender.arrangement.kind == "planes" and to_alpha is not None:
            alphas = [(alpha, to_alpha == 0) for alpha in read([line + to_alpha])[0]]
        else:
            alphas = [window.alpha_of(colour) for colour in colours]
        for colour, (alpha, is_alpha) in zip(colours, alphas, strict=True):
            yield select(is_alpha, colour, colour * alpha)

    def terms(lines: list[Value], numbers: Sequence[tuple[Index, Index]]) -> list[list[tuple[Value, Value]]]:
        products = []
        for line, taps, number in zip(lines, read(lines), numbers, strict=True):
            weight = window.line_weight(*number)
            weights = window.for_loads(weight) if is_deferred else [window.for_taps(weight)] * len(taps)
            products.append(list(zip(weights, taps if to_alpha is None else premultiplied(line, taps), strict=True)))
        return products

    if blender.taps == 1:
        return read(lines)[0][0]
    count = -(-blender.taps // lanes.together) * lanes.together if is_deferred else blender.taps
    sums, result = _sum_lines(window, lines, terms, count, careful), None
    for tap, column in enumerate(window.by_word(sums) if is_deferred else sums):
        result = _add_product(result, window.for_taps(window.weight(0, tap)), column, careful)
    assert result is not None
    return result


def _lines(blender: Blender, run: Run) -> list[Value]:
    """All the lines of a window if they are few, and otherwise the first."""
    is_small = blender.taps ** (blender.rank - 1) <= _UNROLLED_LINES
    return run.lines(blender.rank, blender.taps if is_small else 1)


def _each_part(group: Group, blend: Callable[[Window], Value], unrolled: bool) -> list[Value]:
    count = Lanes(group.blender).parts
    if unrolled or count == 1:
        return [blend(Window(group, part)) for part in range(count)]
    memory = lang.allocate(count * 256)
    for part in loop(count):
        value = blend(Window(group, part))
        Array(memory, value.type)[part] = value
    return [Array(memory, value.type)[part] for part in range(count)]


def _stored(blender: Blender, job: Fields, values: list[Value]) -> Sequence[Value]:
    """Rescale and round the parts of a group."""
    result, type = blender.result, formats.storage(blender.result)
    if blender.rescales:
        values = [fma(value, job.gain.to(value.type), job.offset.to(value.type)) for value in values]
    is_bounded = formats.is_integer(blender.source) and not (
        blender.rescales or blender.unpremultiplies or blender.rounding
    )
    if not (is_bounded and formats.is_integer(result) and values[0].type.bits == 32 and not result.swapped):
        return in_order([formats.narrow(value, result, blender.rounding) for value in values], Lanes(blender))
    parts = [lang.round_to_int32(value) for value in values]
    while len(parts) > 1 and parts[0].type.bits > type.bits:
        half = type if parts[0].type.bits == 2 * type.bits else int16
        parts = [lang.narrow(first, second, half) for first, second in zip(parts[0::2], parts[1::2], strict=True)]
    parts = [part if part.type.scalar == type else lang.clamp(part, *type.limits).to(type) for part in parts]
    return in_order(parts, Lanes(blender))


def sums(blender: Blender, *arguments: Value) -> None:
    run, lanes = Run.of(*arguments), Lanes(blender)
    alpha_plane = run.source.address + (run.channels - 1) * run.source.channel
    is_planar = blender.arrangement.kind == "planes"
    is_small = lanes.parts * lanes.words * blender.taps ** (blender.rank - 1) <= _UNROLLED_LOADS

    def blend(window: Window, lines: list[Value], careful: bool) -> Value:
        if blender.arithmetic.rule == "mixed":
            return _sum_mixed(window, lines)
        to_alpha = lang.address_of(alpha_plane) - lang.address_of(lines[0])
        value = _sum_floats(window, lines, to_alpha if blender.premultiplies else None, careful)
        if not blender.unpremultiplies:
            return value
        if is_planar:
            alpha, is_alpha = _sum_floats(window, [line + to_alpha for line in lines], None, careful), to_alpha == 0
        else:
            alpha, is_alpha = window.alpha_of(value)
        return select(is_alpha, value, formats.unpremultiply([value, alpha])[0])

    # Zero times a tap that is not finite makes NaN. That is rare, so a row is only redone once it has happened.
    checksum = Variable(lang.constant(blender.arithmetic.working.vector(lanes.count), 0))
    is_checked = not formats.is_integer(blender.source) and blender.taps > 1

    def combine(group: Group, lines: list[Value], careful: bool = False) -> Sequence[Value]:
        values = _each_part(group, lambda window: blend(window, lines, careful), is_small and not careful)
        if is_checked and not careful:
            checksum.value += sum(values[1:], values[0])
        return _stored(blender, Fields(run.record, Record), values)

    for row in walk(blender, run, lanes.pixels, _lines(blender, run)):
        row.blend(combine)
        if is_checked:
            with when(lang.any_lane(checksum.value != checksum.value), likely=False):
                row.blend(functools.partial(combine, careful=True))
            checksum.value = 0


def labels(blender: Blender, *arguments: Value) -> None:
    run, lanes, element = Run.of(*arguments), Lanes(blender), blender.source

    def elect(window: Window, lines: list[Value]) -> Value:
        taps = [tap for vectors in window.load(lines) for tap in window.taps(vectors)]
        winner = Variable(taps[0])
        with when(~lang.all_lanes(every([tap == taps[0] for tap in taps[1:]]))):
            weights = [
                window.line_weight(*divmod(line, 2)) * window.weight(0, tap)
                for line in range(len(lines))
                for tap in (0, 1)
            ]
            winner.value = vote(taps, [window.for_taps(weight) for weight in weights])
        return winner.value

    def combine(group: Group, lines: list[Value]) -> Sequence[Value]:
        winners = _each_part(group, lambda window: elect(window, lines), False)
        if blender.rescales or blender.result.name != element.name or not formats.is_integer(element):
            return _stored(blender, Fields(run.record, Record), [winner.to(float64) for winner in winners])
        type = formats.storage(element)
        return in_order([formats.in_native_order(winner.to(type), blender.result) for winner in winners], lanes)

    for row in rows(blender, run, lanes.pixels, _lines(blender, run)):
        row.blend(combine)
