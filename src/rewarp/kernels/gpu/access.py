"""How a thread moves a group of channels to and from memory, in words as wide as their alignment allows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from rewarp import lang
from rewarp.arrays import Element
from rewarp.lang import Type, Value, Variable, int32, int64
from rewarp.model import borders, formats
from rewarp.model.grid import Grid

Pixel = list[Value]
"""The channels of a group."""

WIDEST = 16


def bits(element: Element) -> Type:
    """What an element is held as. One that is only ever copied may have several lanes."""
    if element.name in formats.NUMBERS or element.name in formats.LABELS:
        return formats.storage(element)
    return Type("uint", 8 * math.gcd(element.size, 8)).filling(element.size)


def offset_type(*grids: Grid) -> Type:
    """The narrowest integer for the distances within one image. A GPU has no 64-bit multiplier."""
    spans = [
        sum(length * abs(stride) for length, stride in zip(grid.size, grid.strides, strict=True)) for grid in grids
    ]
    return int32 if max(spans) < 2**31 - 1024 else int64


class Access(NamedTuple):
    element: Element
    word: int  # what every group's address is a multiple of, or 0 if its channels are not side by side
    in_planes: bool = False  # they are not, but each channel's pixels are, and `word` is for a run of those

    @staticmethod
    def of(grid: Grid, count: int, run: int = 1, is_flat: bool = False) -> Access:
        """For groups of `count` channels of `run` neighbouring pixels; or if flat, for any four elements of a row."""
        size = grid.element.size
        if count > 1 and grid.channel_stride != size:
            word = Access.of(grid, 1, run).word if run > 1 else 0
            return Access(grid.element, word, run > 1)
        *outer, across = grid.strides
        steps = [4 * size] if is_flat else [across * run, count * size * run]
        steps += [*outer, grid.batch_stride * (grid.batch > 1), count * grid.channel_stride * (grid.channels > count)]
        return Access(grid.element, math.gcd(WIDEST, *steps))

    def at(self, offset: int) -> Access:
        """For an array whose first element is at this offset."""
        return self._replace(word=self.word and math.gcd(self.word, offset))

    def _words(self, count: int) -> Type:
        type = bits(self.element).scalar
        return type.filling(max(math.gcd(self.word, count * self.element.size), type.size))

    def read(self, address: Value, channel_stride: Any, count: int, invariant: bool = True) -> Pixel:
        if not self.word:
            single = Access(self.element, 1)
            return [single.read(address + channel * channel_stride, 0, 1, invariant)[0] for channel in range(count)]
        type = self._words(count)
        starts = range(0, count * self.element.size, type.size)
        words = [lang.load(address + start, type, invariant=invariant) for start in starts]
        return lang.split(lang.concatenate(words), count)

    def write(self, address: Value, channel_stride: Any, pixel: Pixel) -> None:
        if not self.word:
            for channel, value in enumerate(pixel):
                Access(self.element, 1).write(address + channel * channel_stride, 0, [value])
            return
        whole, type = lang.concatenate(pixel), self._words(len(pixel))
        for number, word in enumerate(lang.split(whole, whole.type.size // type.size)):
            lang.store(address + number * type.size, word)


class View(NamedTuple):
    """Some channels of one image. `strides` are those of x, y and z, in the type of its offsets."""

    access: Access
    address: Value
    strides: list[Value]
    channel_stride: Value

    @staticmethod
    def of(access: Access, address: Value, strides: Any, image: Value, offset: Type) -> View:
        """`strides` are the fields of a `Strides`."""
        steps = [strides[axis].to(offset) for axis in "xyz"]
        return View(access, address + image.to(int64) * strides.batch, steps, strides.channel)

    def from_channel(self, channel: Value) -> View:
        return self._replace(address=self.address + channel.to(int64) * self.channel_stride)

    def offset(self, *index: Value) -> Value:
        terms = [place.to(stride.type) * stride for place, stride in zip(index, self.strides, strict=False)]
        return sum(terms[1:], terms[0])

    def at(self, *index: Value) -> Value:
        return self.address + self.offset(*index)

    def read(self, offset: Value, count: int, alpha: Value | None = None) -> Pixel:
        """With `alpha`, the channel that is so many channels on follows the group."""
        address = self.address + offset
        pixel = self.access.read(address, self.channel_stride, count)
        if alpha is not None:
            pixel += Access(self.access.element, 0).read(address + alpha.to(int64) * self.channel_stride, 0, 1)
        return pixel

    def write_run(self, index: list[Value], width: Value, run: int, elements: Pixel) -> None:
        """Store the channels of the `run` pixels from `index` on, together unless the row ends among them."""
        address, count, access = self.at(*index), len(elements) // run, self.access
        if run == 1:
            return access.write(address, self.channel_stride, elements)
        with lang.when(width - index[0] >= run):
            for channel in range(count if access.in_planes else 1):
                access.write(
                    address + channel * self.channel_stride, 0, elements[channel :: count if access.in_planes else 1]
                )
        with lang.otherwise():
            for step in range(run - 1):
                with lang.when(width - index[0] > step):
                    pixel = elements[step * count : (step + 1) * count]
                    Access(access.element, 0).write(address + step * self.strides[0], self.channel_stride, pixel)
        return None


def along_run(start: Value, width: Value, run: int, type: Type, make: Callable[[Value], Pixel]) -> Pixel:
    """`make(x)`, whose channels together are a `type`, for each pixel of a run. Past the row, the last is repeated."""
    if run == 1:
        return make(start)
    queued = Variable(0, type.vector(run * type.lanes))
    for step in lang.loop(lang.constant(int32, run)):
        newest = lang.concatenate(make(lang.minimum(start, width - 1 - step) + step))
        queued.value = lang.concatenate([queued.value[type.lanes :], newest])
    return lang.split(queued.value, run * type.lanes)


def run_length(result: Grid, count: int, word: int = 4) -> int:
    """How many neighbouring pixels of `count` channels a thread makes, so that it stores whole words."""
    size = result.element.size
    is_packed = result.strides[-1] == count * size and (count == 1 or result.channel_stride == size)
    if bits(result.element).lanes > 1 or not (is_packed or result.strides[-1] == size):
        return 1
    run = min(word // math.gcd(word, result.strides[-1]), 4)
    return run if Access.of(result, count, run).word >= 4 else 1


def group_size(source: Grid, alpha: bool) -> int:
    """The channels that a thread takes at once. Every group is whole, and one of many has the alpha read with it."""
    if source.channels <= 4:
        return source.channels
    return 1 if alpha else math.gcd(source.channels, 4)


def without_alpha(pixel: Pixel, is_alpha: Value) -> Pixel:
    """From one channel of many and the alpha that came with it, that channel's result."""
    return [lang.select(is_alpha, pixel[1], pixel[0])]


def fold(border: str, index: Value, length: Value) -> Value:
    """`borders.fold`, which divides only for a tap that is outside."""
    if border not in borders.PERIODIC:
        return borders.fold(border, index, length)
    folded = Variable(index)
    with lang.when(~borders.is_inside(index, length)):
        folded.value = borders.fold(border, index.to(int64), length.to(int64)).to(index.type)
    return folded.value
