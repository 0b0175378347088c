"""One thread's sample of an image at a position.

A window that is well inside the image takes a path without border code. Both paths give the same bits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from rewarp import lang
from rewarp.arrays import Element
from rewarp.kernels.gpu.access import Access, Pixel, View, bits, fold, offset_type, without_alpha
from rewarp.kernels.sampling import locate
from rewarp.kernels.sampling.job import source_axes, thickened
from rewarp.kernels.sampling.stages import blender_for, locator_for
from rewarp.kernels.sampling.staging import Axis, Strides, every, some, strides_of
from rewarp.kernels.sampling.weigh import slide
from rewarp.lang import Type, Value, Variable, blocks, float32, float64, fma, int16, int32, select, uint8, uint32
from rewarp.model import borders, formats
from rewarp.model.arithmetic import FLOATS
from rewarp.model.roundings import Rounding
from rewarp.model.sampling import Rule, Sampling, encode
from rewarp.model.sampling_weights import PAIR_BITS, paired, tap_count, tap_weights, vote

_UNROLLED_TAPS = 6
_LEVEL_BITS = 6  # fractional ones of a byte under the rule "fixed"


class Image(NamedTuple):
    """What a probe needs at run time."""

    axes: tuple[Axis, Axis, Axis]
    slack: int  # columns that a load of whole words may reach past a window
    strides: Strides
    channels: int
    taps: int  # so that loops which should stay short are not unrolled
    gain: float
    offset: float
    fill: int  # where in the kernel's memory a pixel of fill is
    blank: int  # and the result for no position


class Probe(NamedTuple):
    """What it is specialised on."""

    locator: locate.Locator
    rule: Rule
    working: Type
    source: Access
    channels: int  # in a group
    has_groups: bool
    offset: Type
    fill: Element
    result: Element
    premultiplies: bool
    unpremultiplies: bool
    rescales: bool
    rounding: Rounding | None
    has_interior: bool
    reads_words: bool  # a line of taps is a run of bytes

    @property
    def carries_alpha(self) -> bool:
        return self.unpremultiplies and self.has_groups


def plan(problem: Sampling, count: int, memory: bytearray) -> tuple[Probe, Image]:
    """Its constant pixels are added to `memory`."""
    read = thickened(problem)
    source, blender = read.source, blender_for(read)
    (rule, working), taps = blender.arithmetic, blender.taps
    fill = source.element if problem.holds_fill or rule != "float" else FLOATS[working]
    access = Access.of(source, count)
    is_run = source.element.size == 1 and source.strides[-1] == count and access.word in (1, 2) and taps * count > 2
    probe = Probe(
        locator_for(read, blender)._replace(offset=int32),
        rule,
        working,
        access,
        count,
        source.channels > count,
        offset_type(source, problem.result, *problem.maps),
        fill,
        blender.result,
        blender.premultiplies,
        blender.unpremultiplies,
        blender.rescales,
        blender.rounding,
        min(source.size) >= taps,
        is_run and taps > 1,
    )
    places = []
    for values, element in ((problem.fill, fill), (problem.blank(), blender.result)):
        places.append(len(memory))
        memory += encode(values, element) * (source.channels // len(values))
        memory += bytes(-len(memory) % 16)
    slack = -(-6 // count) * probe.reads_words
    numbers = source.channels, taps, problem.gain, problem.offset, *places
    return probe, Image(source_axes(read), slack, strides_of(source), *numbers)  # type: ignore[arg-type]


Lines = Callable[[list[Value]], list[Pixel]]
"""From the numbers of a line's taps along y[ and z], its taps."""


class Prober:
    def __init__(self, probe: Probe, image: Any, source: Value, number: Value, memory: Value) -> None:
        """`image` has the fields of an `Image`, and `number` is its place in the batch."""
        self.probe, self.image, self.memory, self.taps = probe, image, memory, tap_count(probe.locator.filter)
        self.axes = [locate.SourceAxis(probe.locator, image, axis, 1) for axis in range(probe.locator.source.rank)]
        self.view = View.of(probe.source, source, image.strides, number, probe.offset)
        self.bias, self.last_channel = self.axes[0].bias, image.channels.to(int32) - 1

    def constant(self, place: Value, element: Element, channel: Value, alpha: bool = False) -> Pixel:
        """Some channels of a pixel in the kernel's memory."""
        view = View(Access(element, 1), self.memory + place, [], lang.lift(element.size)).from_channel(channel)
        return view.read(lang.lift(0), self.probe.channels, self.last_channel - channel if alpha else None)


class Window:
    """The taps around a position, which has the prober's bias."""

    def __init__(self, prober: Prober, places: list[Value]) -> None:
        self._prober, self._probe, self._taps, axes = prober, prober.probe, prober.taps, prober.axes
        parts = [axis.split(place) for axis, place in zip(axes, places, strict=True)]
        self._is_quick = every([axis.is_quick(part[0]) for axis, part in zip(axes, parts, strict=True)])
        self._is_quick &= int(self._probe.has_interior)
        states = [[Variable(first), Variable(fraction), Variable(0, first.type)] for first, fraction in parts]
        blank = Variable(0, lang.boolean)
        with lang.when(~self._is_quick):
            blank.value = some(list(map(locate.gives_blank, axes, places, [first for first, _ in parts])))
            for axis, place, part, (first, fraction, distance) in zip(axes, places, parts, states, strict=True):
                first.value, fraction.value = near = axis.bring_near(place, *part)
                if axis.slides:
                    first.value = lang.clamp(near[0], 0, axis.last)
                    distance.value = first.value - near[0]
        self.is_blank, self._firsts = blank.value, [state[0].value for state in states]
        self._weights = [self._weigh(axis, *state[1:]) for axis, state in zip(axes, states, strict=True)]

    def _weigh(self, axis: Any, fraction: Variable, distance: Variable) -> Value:
        """A lane for each tap, or under the rule "fixed" the fraction."""
        if self._probe.rule == "fixed" or self._taps == 1:
            return [*axis.staged(fraction.value, distance.value if axis.slides else None), fraction.value][0]
        weights = Variable(lang.concatenate(tap_weights(self._probe.locator.filter, fraction.value)))
        if axis.slides:
            with lang.when(distance.value != 0):
                weights.value = lang.concatenate(
                    slide(lang.split(weights.value, self._taps), distance.value, axis.border)
                )
        return weights.value

    def sample(self, channel: Value, backdrop: Callable[[], Pixel] | None = None) -> Pixel:
        """The stored result for a group. `backdrop` gives what stands in for a constant border's fill."""
        prober, probe = self._prober, self._probe
        result = Variable(0, bits(probe.result).vector(bits(probe.result).lanes * probe.channels))
        if probe.has_interior:
            with lang.when(self._is_quick):
                result.value = lang.concatenate(self._combined(channel, self._inside(channel), True))
        with lang.when(~self._is_quick):
            with lang.when(self.is_blank):
                result.value = lang.concatenate(prober.constant(prober.image.blank, probe.result, channel))
            with lang.otherwise():
                result.value = lang.concatenate(self._combined(channel, self._bordered(channel, backdrop), False))
        return lang.split(result.value, probe.channels)

    def _number(self, stored: Value, element: Element) -> Value:
        if self._probe.rule == "float":
            return formats.widen(stored, element, self._probe.working)
        if self._probe.rule == "vote" and not formats.is_integer(element):
            return formats.widen(stored, element, formats.float_for(element))
        return formats.in_native_order(stored, element)

    def _read(self, view: View, offset: Value, channel: Value) -> Pixel:
        alpha = self._prober.last_channel - channel if self._probe.carries_alpha else None
        return [self._number(value, view.access.element) for value in view.read(offset, self._probe.channels, alpha)]

    def _inside(self, channel: Value) -> Lines:
        view, count = self._prober.view.from_channel(channel), self._probe.channels
        corner = view.offset(*self._firsts)

        def line(numbers: list[Value]) -> list[Pixel]:
            start = corner + view._replace(strides=view.strides[1:]).offset(*numbers)
            if not self._probe.reads_words:
                return [self._read(view, start + view.strides[0] * tap, channel) for tap in range(self._taps)]
            run = _unaligned(view.address + start, self._taps * count).bitcast(bits(view.access.element))
            numbered = [self._number(run[place], view.access.element) for place in range(self._taps * count)]
            return [numbered[tap * count : (tap + 1) * count] for tap in range(self._taps)]

        return line

    def _bordered(self, channel: Value, backdrop: Callable[[], Pixel] | None) -> Lines:
        prober, probe, view = self._prober, self._probe, self._prober.view.from_channel(channel)
        has_fill = any(axis.border == "constant" and not axis.slides for axis in prober.axes)
        if has_fill and backdrop:
            fill = [self._number(value, probe.result) for value in backdrop()]
        elif has_fill:
            stored = prober.constant(prober.image.fill, probe.fill, channel, probe.carries_alpha)
            fill = [self._number(value, probe.fill) for value in stored]

        def place(number: int, tap: Any) -> tuple[Value, Value]:
            """A tap's offset along an axis, and whether it is in the image."""
            axis, index = prober.axes[number], self._firsts[number] + lang.lift(tap).to(self._firsts[number].type)
            is_inside = borders.is_inside(index - axis.start, axis.length) | int(axis.border != "constant")
            if axis.border in borders.PERIODIC:
                index = fold(axis.border, index - axis.start, axis.length) + axis.start
            held = lang.clamp(index, 0, axis.last + (self._taps - 1))
            return held.to(probe.offset) * view.strides[number], is_inside

        columns = [place(0, tap) for tap in range(self._taps)]

        def line(numbers: list[Value]) -> list[Pixel]:
            offsets, insides = zip(*(place(axis, tap) for axis, tap in enumerate(numbers, 1)), strict=True)
            taps = [self._read(view, sum(offsets, offset), channel) for offset, _ in columns]
            if not has_fill:
                return taps
            return [
                [select(every([is_inside, *insides]), *pair) for pair in zip(tap, fill, strict=True)]
                for tap, (_, is_inside) in zip(taps, columns, strict=True)
            ]

        return line

    def _each_line(self, is_quick: bool) -> Iterator[tuple[list[Value], Value]]:
        """The numbers of each line's taps, y fastest, and its weight."""
        taps, weights, rolled = self._taps, self._weights, self._prober.image.taps.to(int32)

        def numbers(unrolled: bool) -> Any:
            if taps <= 2:
                return [lang.constant(int32, tap) for tap in range(taps)]
            return lang.loop(lang.constant(int32, taps) if unrolled else rolled)

        for z in numbers(False) if len(weights) == 3 else [None]:
            for y in numbers(is_quick and taps <= _UNROLLED_TAPS):
                yield ([y], weights[1][y]) if z is None else ([y, z], weights[1][y] * weights[2][z])

    def _combined(self, channel: Value, line: Lines, is_quick: bool) -> Pixel:
        probe, lines = self._probe, self._each_line(is_quick)
        if probe.rule == "copy":
            return [formats.in_native_order(value, probe.result) for numbers, _ in lines for value in line(numbers)[0]]
        if probe.rule == "fixed":
            rows = [line(numbers) for numbers, _ in lines]
            return [self._fixed([[tap[own] for tap in row] for row in rows]) for own in range(probe.channels)]
        if probe.rule == "vote":
            taps = [
                (tap, weight * self._weights[0][x]) for numbers, weight in lines for x, tap in enumerate(line(numbers))
            ]
            pixel = [
                vote([tap[own] for tap, _ in taps], [weight for _, weight in taps]) for own in range(probe.channels)
            ]
            if not probe.rescales and probe.result.name == probe.source.element.name and not pixel[0].type.is_float:
                return [formats.in_native_order(value, probe.result) for value in pixel]
            pixel = [value.to(float64) for value in pixel]
        else:
            pixel = self._mixed(line, lines) if probe.rule == "mixed" else self._floats(line, lines)
        if probe.unpremultiplies:
            pixel = formats.unpremultiply(pixel)
        if probe.carries_alpha:
            pixel = without_alpha(pixel, channel == self._prober.last_channel)
        if probe.rescales:
            image, type = self._prober.image, pixel[0].type
            pixel = [fma(value, image.gain.to(type), image.offset.to(type)) for value in pixel]
        return [formats.narrow(value, probe.result, probe.rounding) for value in pixel]

    def _fixed(self, lines: list[list[Value]]) -> Value:
        levels = [tap.to(int32) << _LEVEL_BITS for line in lines for tap in line]
        for share in self._weights:
            ends = zip(levels[0::2], levels[1::2], strict=True)
            levels = [low + ((high - low) * share + (1 << 14) >> 15) for low, high in ends]
        return (levels[0] + (1 << _LEVEL_BITS - 1) >> _LEVEL_BITS).to(uint8)

    def _mixed(self, line: Lines, lines: Iterator[tuple[list[Value], Value]]) -> Pixel:
        """Along each line in integers, four taps at a time, and then the lines in floats."""
        spare = -self._taps % 4
        pairs = paired(lang.split(self._weights[0], self._taps)) + [lang.constant(int32, 0)] * (spare // 2)
        quads = lang.split(lang.concatenate(pairs).bitcast(int16), len(pairs) // 2)
        totals = [Variable(-0.0, float32) for _ in range(self._probe.channels)]
        for numbers, weight in lines:
            for total, *taps in zip(totals, *line(numbers), strict=True):
                words, across = lang.concatenate(taps + taps[:spare]).bitcast(uint32), lang.constant(int32, 0)
                for number, quad in enumerate(quads):
                    across = blocks.dot_quad(words[number], quad, across)
                total.value = fma(across.to(float32), weight, total.value)
        return [total.value * 2.0**-PAIR_BITS for total in totals]

    def _floats(self, line: Lines, lines: Iterator[tuple[list[Value], Value]]) -> Pixel:
        """Down the lines first, then across. A tap of zero weight adds nothing, even if it is not finite."""
        probe, is_finite = self._probe, formats.is_integer(self._probe.source.element)
        if self._taps == 1:
            return [value for numbers, _ in lines for value in line(numbers)[0]]

        def add(total: Value, tap: Value, weight: Value) -> Value:
            return fma(tap if is_finite else select(weight == 0, 0, tap), weight, total)

        zero = lang.constant(probe.working.vector(probe.channels + probe.carries_alpha), -0.0)
        columns = [Variable(zero) for _ in range(self._taps)]
        for numbers, weight in lines:
            for column, tap in zip(columns, line(numbers), strict=True):
                column.value = add(
                    column.value, lang.concatenate(formats.premultiply(tap) if probe.premultiplies else tap), weight
                )
        for number, column in enumerate(columns):
            zero = add(zero, column.value, self._weights[0][number])
        return lang.split(zero, zero.lanes)


def _unaligned(address: Value, size: int) -> Value:
    """Words that start with the bytes at any address, picked from aligned ones. Up to six further bytes are read."""
    skew = lang.address_of(address).to(int32) & 3
    words = [lang.load(address + (4 * number - skew), uint32, invariant=True) for number in range((size + 6) // 4)]
    pairs = zip(words[: -(-size // 4)], [*words[1:], words[-1]], strict=False)
    return lang.concatenate([blocks.shift_pair(*pair, skew * 8) for pair in pairs])
