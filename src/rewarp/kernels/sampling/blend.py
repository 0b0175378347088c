"""Stage 2 with float weights: sums of any filter, and the vote of labels.

Sums run down the lines first and then across, in the same order under every arrangement, so that a channel's result
does not depend on the layout.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

from rewarp import lang, targets
from rewarp.kernels.sampling.staging import Record, every
from rewarp.kernels.sampling.taps import Blender, Combine, Run, collect, power_of_two, sweep, without_padding
from rewarp.lang import Fields, Value, Variable, float64, fma, loop, select, when
from rewarp.model import formats
from rewarp.model.sampling_weights import vote

_UNIT = 4  # lanes that shuffle cheaply among themselves
_UNROLLED_LINES = 4


def _lanes(blender: Blender) -> int:
    size = max(blender.arithmetic.working.size, blender.source.size)
    return max(targets.current().width // size, _UNIT, blender.arrangement.channels)


def _taps_per_load(blender: Blender) -> int:
    arrangement = blender.arrangement
    return min(power_of_two(blender.taps), _UNIT // arrangement.padded) if arrangement.adjacent else 1


def float_shape(blender: Blender) -> tuple[int, int]:
    """Pixels at a time, and the bytes that a load reads beyond a line of taps."""
    arrangement, together = blender.arrangement, _taps_per_load(blender)
    excess = -blender.taps % together * arrangement.channels + arrangement.padded - arrangement.channels
    return _lanes(blender) // arrangement.padded, excess * blender.source.size


class _Window:
    """The taps and weights of a group of pixels.

    A load fetches `together` neighbouring taps of one pixel, so as many vectors hold those taps of all the pixels.
    """

    def __init__(self, blender: Blender, run: Run, index: Value) -> None:
        self.blender, self.run, self.index = blender, run, index
        self.pixels, self.together = float_shape(blender)[0], _taps_per_load(blender)
        self.padded = blender.arrangement.padded
        in_unit = max(_UNIT // self.padded, 1)
        self.members = [
            [pixel for pixel in range(self.pixels) if pixel % in_unit * self.together // in_unit == vector]
            for vector in range(self.together)
        ]

    def weight(self, axis: int, tap: int | Value) -> Value:
        """With a lane for each pixel."""
        working = self.blender.arithmetic.working
        plane = self.run.staging.weights(axis * self.blender.taps + tap, working)
        return lang.load(plane.at(self.index), working.vector(self.pixels))

    def line_weight(self, z: int | Value, y: int | Value) -> Value:
        return self.weight(1, y) if self.blender.rank == 2 else self.weight(1, y) * self.weight(2, z)

    def for_channels(self, weight: Value) -> Value:
        return lang.shuffle(weight, [pixel for pixel in range(self.pixels) for _ in range(self.padded)])

    def for_loads(self, weight: Value) -> list[Value]:
        """A weight spread like each vector from `load`."""
        lanes = self.together * self.padded
        spread = [lang.shuffle(weight, [pixel for pixel in pixels for _ in range(lanes)]) for pixels in self.members]
        return spread * -(-self.blender.taps // self.together)

    def load(self, line: Value, places: Sequence[Value]) -> list[Value]:
        """The stored taps of one line."""
        element, arrangement = self.blender.source, self.blender.arrangement
        step = arrangement.channels * element.size if arrangement.adjacent else self.run.source.x
        size, type = self.together * self.padded * element.size, formats.storage(element)
        return [
            collect([line + tap * step + places[pixel] for pixel in pixels], size).bitcast(type)
            for tap in range(0, self.blender.taps, self.together)
            for pixels in self.members
        ]

    def by_tap(self, vectors: list[Value]) -> list[Value]:
        """From vectors as `load` gives them, one for each tap."""
        blocks = range(0, len(vectors), self.together)
        return [tap for start in blocks for tap in self._separate(vectors[start : start + self.together])][
            : self.blender.taps
        ]

    def _separate(self, vectors: list[Value]) -> list[Value]:
        if len(vectors) == 1:
            return vectors
        lanes = vectors[0].lanes
        order = [unit + side + lane for unit in range(0, lanes, _UNIT) for side in (0, lanes) for lane in range(_UNIT)]
        halves = []
        for parity in (0, 1):
            picks = [lane for lane in order if lane // self.padded % 2 == parity]
            pairs = zip(vectors[0::2], vectors[1::2], strict=True)
            halves.append(self._separate([lang.shuffle(first, picks, second) for first, second in pairs]))
        return [tap for pair in zip(*halves, strict=True) for tap in pair]

    def alpha_of(self, vector: Value) -> tuple[Value, Value]:
        """Each pixel's alpha in all its lanes, and whether a lane is that alpha."""
        last = self.blender.arrangement.channels - 1
        picks = [lane - lane % self.padded + last for lane in range(vector.lanes)]
        return lang.shuffle(vector, picks), lang.constant(
            lang.boolean, *(pick == lane for lane, pick in enumerate(picks))
        )


def _add_product(total: Value | None, weight: Value, tap: Value, careful: bool) -> Value:
    """If `careful`, a tap of zero weight adds nothing even if it is not finite."""
    if careful:
        tap = select(weight == 0, 0, tap)
    return tap * weight if total is None else fma(tap, weight, total)


def _sum_taps(window: _Window, lines: list[Value], read: Callable[[Value], list[Value]], careful: bool) -> Value:
    """The weighted sum of what `read` gives for each line."""
    blender, source = window.blender, window.run.source
    if blender.taps == 1:
        return read(lines[0])[0]
    # Spreading the weights costs less than separating the taps of every line, unless the taps are only two.
    is_deferred = window.together > 2

    def add_line(totals: Sequence[Value | None], line: Value, z: int | Value, y: int | Value) -> list[Value]:
        vectors, weight = read(line), window.line_weight(z, y)
        if is_deferred:
            weights = window.for_loads(weight)
        else:
            vectors, weights = window.by_tap(vectors), [window.for_channels(weight)] * blender.taps
        return [
            _add_product(*term, careful) for term in zip(totals or [None] * len(vectors), weights, vectors, strict=True)
        ]

    count = blender.taps ** (blender.rank - 1)
    if count == len(lines) and not (careful and count > 2):
        sums: list[Value] = []
        for number, line in enumerate(lines):
            sums = add_line(sums, line, *divmod(number, blender.taps))
    else:
        vectors = -(-blender.taps // window.together) * window.together if is_deferred else blender.taps
        zero = lang.constant(blender.arithmetic.working.vector(_lanes(blender)), -0.0)
        running = [Variable(zero) for _ in range(vectors)]
        for z in loop(blender.taps) if blender.rank == 3 else [lang.lift(0)]:
            for y in range(blender.taps) if blender.taps <= _UNROLLED_LINES and not careful else loop(blender.taps):
                line = lines[0] + z * source.z + y * source.y
                for total, new in zip(running, add_line([total.value for total in running], line, z, y), strict=True):
                    total.value = new
        sums = [total.value for total in running]
    result = None
    for tap, column in enumerate(window.by_tap(sums) if is_deferred else sums):
        result = _add_product(result, window.for_channels(window.weight(0, tap)), column, careful)
    assert result is not None
    return result


def _lines(blender: Blender, run: Run) -> list[Value]:
    """All the lines of a window if they are few, and otherwise the first."""
    is_small = blender.taps ** (blender.rank - 1) <= _UNROLLED_LINES
    return run.lines(blender.rank, blender.taps if is_small else 1)


def _finish(blender: Blender, job: Fields) -> Callable[[Value], list[Value]]:
    """What rescales and rounds a result."""
    gain, offset = job.gain, job.offset

    def finish(value: Value) -> list[Value]:
        if blender.rescales:
            value = fma(value, gain.to(value.type).repeat(value.lanes), offset.to(value.type).repeat(value.lanes))
        return [without_padding(formats.narrow(value, blender.result, blender.rounding), blender.arrangement)]

    return finish


def sums(blender: Blender, *arguments: Value) -> None:
    run = Run.of(*arguments)
    element, working = blender.source, blender.arithmetic.working
    finish, is_planar = _finish(blender, Fields(run.record, Record)), blender.arrangement.kind == "planes"
    alpha_plane = run.source.address + (run.channels - 1) * run.source.channel

    def prepare(index: Value) -> Combine:
        window = _Window(blender, run, index)

        def combine(lines: list[Value], places: list[Value]) -> list[Value]:
            to_alpha = lang.address_of(alpha_plane) - lang.address_of(lines[0]) if is_planar else lang.lift(0)

            def read(line: Value) -> list[Value]:
                return [formats.widen(stored, element, working) for stored in window.load(line, places)]

            def read_premultiplied(line: Value) -> list[Value]:
                colours = read(line)
                alphas = (
                    [(alpha, to_alpha == 0) for alpha in read(line + to_alpha)]
                    if is_planar
                    else map(window.alpha_of, colours)
                )
                return [
                    select(is_alpha, colour, colour * alpha)
                    for colour, (alpha, is_alpha) in zip(colours, alphas, strict=True)
                ]

            def total(lines: list[Value], read: Callable[[Value], list[Value]]) -> Value:
                result = Variable(_sum_taps(window, lines, read, careful=False))
                if not formats.is_integer(element) and blender.taps > 1:
                    with when(lang.any_lane(result.value != result.value), likely=False):
                        result.value = _sum_taps(window, lines, read, careful=True)
                return result.value

            value = total(lines, read_premultiplied if blender.premultiplies else read)
            if blender.unpremultiplies:
                alpha, is_alpha = (
                    (total([line + to_alpha for line in lines], read), to_alpha == 0)
                    if is_planar
                    else window.alpha_of(value)
                )
                value = select(is_alpha, value, formats.unpremultiply([value, alpha])[0])
            return finish(value)

        return combine

    sweep(blender, run, float_shape(blender)[0], _lines(blender, run), prepare)


def labels(blender: Blender, *arguments: Value) -> None:
    run, element = Run.of(*arguments), blender.source
    finish = _finish(blender, Fields(run.record, Record))

    def prepare(index: Value) -> Combine:
        window = _Window(blender, run, index)

        def combine(lines: list[Value], places: list[Value]) -> list[Value]:
            type = formats.storage(element)
            wide = type if type.bits >= 32 else lang.int32
            loaded = [
                [formats.in_native_order(stored, element).to(wide) for stored in window.load(line, places)]
                for line in lines
            ]
            taps = [tap for vectors in loaded for tap in window.by_tap(vectors)]
            winner = Variable(taps[0])
            with when(~lang.all_lanes(every([tap == taps[0] for tap in taps[1:]]))):
                weights = [
                    window.line_weight(*divmod(line, 2)) * window.weight(0, tap)
                    for line in range(len(lines))
                    for tap in (0, 1)
                ]
                winner.value = vote(taps, [window.for_channels(weight) for weight in weights])
            if blender.rescales or blender.result.name != element.name:
                return finish(winner.value.to(float64))
            return [
                without_padding(formats.in_native_order(winner.value.to(type), blender.result), blender.arrangement)
            ]

        return combine

    sweep(blender, run, float_shape(blender)[0], _lines(blender, run), prepare)
