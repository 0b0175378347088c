"""The load and store steps: move a row's pixels between layouts, changing each on the way."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

from rewarp import lang, targets
from rewarp.arrays import Element
from rewarp.kernels.separable.records import RESULT_COLUMNS, Call, overlapping
from rewarp.lang import SEGMENT, Array, Type, Value, float64, int32, select
from rewarp.model import formats, pixels
from rewarp.model.separable import Alpha, Ending

Form = Literal["packed", "reversed", "planar", "strided"]
"""How an array holds a row. "reversed" is packed with the channels backwards, as in `image[..., ::-1]`."""

GAIN, OFFSET, LEVEL, FIRST_CHANNEL = range(4)
FILL, CHANNEL_GAIN, CHANNEL_OFFSET = range(3)


class Transfer(NamedTuple):
    form: Form  # of the array; rows in scratch memory are packed
    channels: int  # 0 for any number
    source: Element
    target: Element
    alpha: Alpha | None = None
    # The rest apply to stores.
    rounded: Element | None = None  # the resample's own type, which values pass through
    requantises: bool = False
    finish: Ending | None = None
    dropped: int = 0  # trailing channels that a "scale" leaves out

    @property
    def working(self) -> Type:
        return formats.float_for(self.source, self.rounded or self.target)


class _Row(NamedTuple):
    """Pixel `x` of channel `c` is at `address + x * pixel_stride + c * channel_stride`."""

    address: Value
    pixel_stride: Value
    channel_stride: Value
    form: Form
    type: Type

    def read(self, x: Value, lanes: int, channels: list[Value]) -> list[Value]:
        count, vector = len(channels), self.type.vector(lanes)
        if self.form in ("packed", "reversed"):
            run = lang.load(self._run(x, count), self.type.vector(lanes * count))
            return [run[channel::count] for channel in range(count)][:: -1 if self.form == "reversed" else 1]
        if self.form == "planar":
            return [lang.load(self.at(x, channel), vector) for channel in channels]
        return [
            lang.concatenate([lang.load(self.at(x + lane, channel), self.type) for lane in range(lanes)])
            for channel in channels
        ]

    def write(self, x: Value, channels: list[Value], values: list[Value]) -> None:
        count, lanes = len(values), values[0].lanes
        if self.form in ("packed", "reversed"):
            joined = lang.concatenate(values[:: -1 if self.form == "reversed" else 1])
            picks = [channel * lanes + lane for lane in range(lanes) for channel in range(count)]
            lang.store(self._run(x, count), lang.shuffle(joined, picks))
            return
        for channel, value in zip(channels, values, strict=True):
            for lane, part in enumerate([value] if self.form == "planar" else lang.split(value, lanes)):
                lang.store(self.at(x + lane, channel), part)

    def at(self, x: Value, channel: Value) -> Value:
        return self.address + (x * self.pixel_stride + channel * self.channel_stride)

    def _run(self, x: Value, count: int) -> Value:
        return self.address + (x * count - (count - 1) * (self.form == "reversed")) * self.type.size


def _bits(element: Element) -> Type:
    return formats.NUMBERS.get(element.name) or Type("uint", 8 * element.size)


def channel_constant(job: Any, channel: Value, field: int) -> Value:
    return Array(job.constants, float64)[FIRST_CHANNEL + 3 * channel + field]


Change = Callable[[Value, list[Value], list[Value]], list[Value] | None]
"""From a column, some channels' numbers and their values there to the values to write, if any."""


def _move(
    transfer: Transfer, job: Any, rows: tuple[Value, Value], is_store: bool, span: tuple[Value, Value], change: Change
) -> None:
    first, end = span
    channels, form = transfer.channels, transfer.form
    scratch_form: Form = "packed"
    count = lang.lift(channels) if channels else job.channels
    if form == "packed" and not transfer.alpha and transfer.finish != "scale":
        first, end, channels = first * count, end * count, 1
    elif not channels:
        scratch_form, form = "strided", "planar" if form == "planar" else "strided"
    place, sides = job.result if is_store else job.source, []
    for address, element, is_array in zip(
        rows, (transfer.source, transfer.target), (not is_store, is_store), strict=True
    ):
        strides = (place.pixel, place.element) if is_array else (count * element.size, lang.lift(element.size))
        sides.append(_Row(address, strides[0], strides[1], form if is_array else scratch_form, _bits(element)))
    source, target = sides

    def block(x: Value, lanes: int) -> None:
        for channel in [None] if channels else lang.loop(count):
            numbers = [*map(lang.lift, range(channels))] if channel is None else [channel]
            # One of many channels is changed together with the alpha.
            read = numbers + [count - 1] * (channel is not None and bool(transfer.alpha))
            values = change(x, read, source.read(x, lanes, read))
            if values:
                if len(read) > len(numbers):
                    values = [select(read[0] == read[1], values[1], values[0])]
                kept = len(numbers) - transfer.dropped
                target.write(x, numbers[:kept], values[:kept])

    is_copy = transfer.source.name == transfer.target.name and not (
        transfer.alpha or transfer.requantises or transfer.finish
    )
    lanes = targets.current().width // (transfer.source.size if is_copy else transfer.working.size)
    if form == "planar" and scratch_form == "strided" and is_copy and transfer.source == transfer.target:
        fits = (end - first >= SEGMENT // transfer.source.size) & (count >= lanes)
        with lang.when(fits):
            _transpose(source, target, first, end, count, lanes)
        end = select(fits, first, end)
    if "strided" in (form, scratch_form):
        lanes = 1 if is_copy else 4
    if lanes > 1:
        with lang.when(end - first >= lanes):
            for x in overlapping(first, end, lanes):
                block(x, lanes)
    for x in lang.loop(first, select(end - first >= lanes, first, end) if lanes > 1 else end):
        block(x, 1)


def _transpose(source: _Row, target: _Row, first: Value, end: Value, count: Value, lanes: int) -> None:
    """Copy between planes and whole pixels, a segment's worth of columns of `lanes` channels at a time."""
    columns = SEGMENT // source.type.size
    planes, whole = (source, target) if source.form == "planar" else (target, source)
    for channel in overlapping(lang.lift(0), count, lanes):
        for x in overlapping(first, end, columns):
            pixels = [whole.at(x + column, channel) for column in range(columns)]
            runs = [[planes.at(x, channel + lane) for lane in range(row, lanes, columns)] for row in range(columns)]
            loaded, stored = (runs, [[pixel] for pixel in pixels])[:: 1 if planes is source else -1]
            piece = source.type.vector(lanes // len(loaded[0]))
            vectors = [lang.concatenate([lang.load(address, piece) for address in same]) for same in loaded]
            for same, vector in zip(stored, lang.transpose(vectors, columns), strict=True):
                for address, part in zip(same, lang.split(vector, len(same)), strict=True):
                    lang.store(address, part)


def load_pixels(transfer: Transfer, job: Any, source: Value, target: Value, first: Value, end: Value) -> None:
    def change(_: Value, __: list[Value], values: list[Value]) -> list[Value]:
        return pixels.staged(values, transfer.source, transfer.target, transfer.alpha)

    _move(transfer, job, (source, target), False, (first, end), change)


def store_rows(transfer: Transfer, call: Call) -> None:
    job, tile, working = call.job, call.tile, transfer.working
    left, right = tile.firsts[RESULT_COLUMNS], tile.ends[RESULT_COLUMNS]
    rounded, finish = transfer.rounded or transfer.target, transfer.finish
    gain, offset, level = (
        Array(job.constants, float64)[field].to(working) if is_used else lang.lift(0)
        for field, is_used in enumerate((transfer.requantises, transfer.requantises, finish == "threshold"))
    )
    plane, is_last = tile.plane, tile.plane == job.inner_planes - 1

    number = plane.to(int32)

    def scales(channel: Value) -> list[Value]:
        return [channel_constant(job, plane + channel, field).to(working) for field in (CHANNEL_GAIN, CHANNEL_OFFSET)]

    known_scales = [scales(lang.lift(channel)) for channel in range(transfer.channels) if finish == "scale"]

    for row in lang.loop(call.rows):
        # For an argmax, the leading score of each pixel of the tile, and behind each row of those their channels.
        scores = tile.state + (
            (call.first_row + row - tile.top) * (right - left) * (working.size + 4) - left * working.size
        )
        leaders = scores + (right * working.size - left * 4)

        def change(
            x: Value, channels: list[Value], values: list[Value], scores: Value = scores, leaders: Value = leaders
        ) -> list[Value] | None:
            values = pixels.rounded(
                values, transfer.source, rounded, transfer.alpha, [gain, offset] * transfer.requantises
            )
            if not finish:
                return values
            values = [formats.widen(value, rounded, working) for value in values]
            if finish == "threshold":
                return [(value > level).to(lang.uint8) for value in values]
            if finish == "scale":
                return pixels.scaled(values, known_scales or map(scales, channels), transfer.target)
            _compete(values[0], number, scores + x * working.size, leaders + x * 4)
            return None

        if finish == "argmax":
            with lang.when(plane == 0):
                for x in lang.loop(left, right):
                    Array(scores, working)[x], Array(leaders, int32)[x] = -math.inf, 0
        rows = call.sources[row], call.targets[row]
        _move(transfer, job, rows, True, (left, right), change)
        if finish == "argmax":
            numbers = Transfer(transfer.form, 1, Element("uint32", 4), transfer.target)
            with lang.when(is_last):
                _move(numbers, job, (leaders, rows[1]), True, (left, right), _as_target(transfer.target))


def _as_target(element: Element) -> Change:
    return lambda _, __, values: [formats.in_native_order(value.to(_bits(element)), element) for value in values]


def _compete(score: Value, channel: Value, best: Value, leader: Value) -> None:
    leading, number = lang.load(best, score.type), lang.load(leader, int32.vector(score.lanes))
    wins = pixels.beats(score, leading)
    # If the compiler saw these selects it would make masked stores of them, which some processors take 20 cycles for.
    lang.store(best, lang.opaque(select(wins, score, leading)))
    lang.store(leader, lang.opaque(select(wins, channel, number)))
