"""The taps and weights of a vector of pixels, for arithmetic in 32- or 64-bit lanes.

Shuffles are cheap only within a unit of four lanes. So a group has a pixel for each lane, and pixels of several
channels are blended in as many parts, each with the same pixels of every unit:

    part 0:  R0 G0 B0 -- | R4 G4 B4 --        part 1:  R1 G1 B1 -- | R5 G5 B5 --        ...

Where permutes are wide, each part has consecutive pixels instead, and one load brings two words.

A "word" is the memory that fills one pixel's lanes. It holds one tap, or several of a narrow integer type.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from rewarp import lang, targets
from rewarp.kernels.sampling.taps import Blender, Group, power_of_two
from rewarp.lang import SEGMENT, Value, float32, int16, int32, uint8
from rewarp.model import formats

UNIT = 4


class Lanes:
    """How a blender uses the lanes of its vectors."""

    def __init__(self, blender: Blender) -> None:
        arrangement, element, working = blender.arrangement, blender.source, blender.arithmetic.working
        self.padded = padded = arrangement.padded
        self.count = max(targets.current().width // max(working.size, element.size), UNIT, padded)
        self.parts = padded if padded <= UNIT else 1
        self.in_unit = max(UNIT // padded, 1)  # pixels
        self.pixels = self.count * self.parts // padded  # in a group
        self.is_wide = targets.current().window > SEGMENT
        self.part_step = self.count // padded if self.is_wide else self.in_unit  # pixels
        is_whole = self.is_wide or padded > UNIT
        members = [pixel for pixel in range(self.pixels) if is_whole or pixel % UNIT < self.in_unit]
        self.members = members[: self.count // padded]
        is_plain = element.name != "float16" and not element.swapped and working.bits == 32 and blender.taps > 1
        self.word_taps = max(4 // element.size, 1) if arrangement.adjacent and is_plain else 1
        self.words = -(-blender.taps // self.word_taps)  # in a line
        self.together = min(power_of_two(self.words), self.in_unit) if arrangement.adjacent else 1  # in a load
        self.word_size = self.word_taps * padded * element.size
        pairs = self.is_wide and arrangement.adjacent and padded == UNIT and self.word_size <= SEGMENT
        self.span = 2 if pairs and self.words % 2 == 0 else 1  # words in a load, where `together` is 1


def shape(blender: Blender) -> tuple[int, int]:
    """Pixels at a time, and the bytes that a load reads beyond a line of taps."""
    lanes, channels = Lanes(blender), blender.arrangement.channels
    taps = lanes.together * lanes.span * lanes.word_taps
    return lanes.pixels, (-blender.taps % taps * channels + taps * (lanes.padded - channels)) * blender.source.size


class Window:
    """One part of a group."""

    def __init__(self, group: Group, part: int | Value) -> None:
        self.blender, self.lanes = group.blender, Lanes(group.blender)
        self.group = replace(group, first=group.first + part * self.lanes.part_step)
        members, in_unit, together = self.lanes.members, self.lanes.in_unit, self.lanes.together
        # A load brings several words of one pixel, so it takes as many vectors to have those words of every pixel.
        self.loads = [
            [pixel for place, pixel in enumerate(members) if place % in_unit * together // in_unit == vector]
            for vector in range(together)
        ]

    def weight(self, axis: int, tap: int | Value) -> Value:
        """With a lane for each pixel from the part's first on."""
        type = self.blender.arithmetic.working.vector(power_of_two(self.lanes.members[-1] + 1))
        return self.group.weights(axis * self.blender.taps + tap, type)

    def line_weight(self, z: int | Value, y: int | Value) -> Value:
        return self.weight(1, y) if self.blender.rank == 2 else self.weight(1, y) * self.weight(2, z)

    def for_taps(self, weight: Value) -> Value:
        """A weight in the lanes of its pixel."""
        return lang.shuffle(weight, [pixel for pixel in self.lanes.members for _ in range(self.lanes.padded)])

    def for_loads(self, weight: Value) -> list[Value]:
        """A weight spread like each vector from `load`."""
        count = self.lanes.together * self.lanes.padded
        spread = [lang.shuffle(weight, [pixel for pixel in pixels for _ in range(count)]) for pixels in self.loads]
        return spread * -(-self.lanes.words // self.lanes.together)

    def load(self, lines: Sequence[Value]) -> list[list[Value]]:
        """Each line's words, as they lie in memory."""
        lanes, element, arrangement = self.lanes, self.blender.source, self.blender.arrangement
        step = arrangement.channels * element.size if arrangement.adjacent else self.group.run.source.x
        words = lanes.together * lanes.span
        type = formats.storage(element) if lanes.word_taps == 1 else int32
        vectors = [
            self.group.fetch([line + tap * step for line in lines], pixels, words * lanes.word_size)
            for tap in range(0, self.blender.taps, words * lanes.word_taps)
            for pixels in self.loads
        ]
        if lanes.span > 1:
            firsts = [byte for byte in range(vectors[0][0].lanes) if byte // lanes.word_size % 2 == 0]
            vectors = [
                [lang.opaque(lang.shuffle(pairs, [byte + start for byte in firsts])) for pairs in loaded]
                for loaded in vectors
                for start in (0, lanes.word_taps * arrangement.channels * element.size)
            ]
        return [[vector.bitcast(type) for vector in line] for line in zip(*vectors, strict=True)]

    def by_word(self, vectors: list[Value]) -> list[Value]:
        """From vectors as `load` gives them, one for each word."""
        together = self.lanes.together
        blocks = [vectors[start : start + together] for start in range(0, len(vectors), together)]
        return [word for block in blocks for word in self._separate(block)][: self.lanes.words]

    def _separate(self, vectors: list[Value]) -> list[Value]:
        if len(vectors) == 1:
            return vectors
        count = vectors[0].lanes
        order = [unit + side + lane for unit in range(0, count, UNIT) for side in (0, count) for lane in range(UNIT)]
        halves = []
        for parity in (0, 1):
            picks = [lane for lane in order if lane // self.lanes.padded % 2 == parity]
            pairs = zip(vectors[0::2], vectors[1::2], strict=True)
            halves.append(self._separate([lang.shuffle(first, picks, second) for first, second in pairs]))
        return [word for pair in zip(*halves, strict=True) for word in pair]

    def _pick(self, word: Value, places: Sequence[int | None]) -> Value:
        """Build each lane from four bytes, given by their distance from its channel's first. None is a zero."""
        padded, size = self.lanes.padded, self.blender.source.size
        starts = [lane // padded * padded * 4 + lane % padded * size for lane in range(word.lanes)]
        zeros = lang.constant(uint8.vector(word.type.size), 0)
        picks = [zeros.lanes if place is None else start + place for start in starts for place in places]
        return lang.opaque(lang.shuffle(word.bitcast(uint8), picks, zeros)).bitcast(int32)

    def taps(self, vectors: list[Value]) -> list[Value]:
        """A line's taps, as integers of at least 32 bits or as floats, from what `load` gave."""
        element, words = self.blender.source, self.by_word(vectors)
        if self.lanes.word_taps == 1:
            return [widened(word, self.blender) for word in words]
        step, gap = self.blender.arrangement.channels * element.size, [None] * (4 - element.size)
        taps = []
        for tap in range(self.blender.taps):
            word, start = words[tap // self.lanes.word_taps], tap % self.lanes.word_taps * step
            places = range(start, start + element.size)
            if element.name == "bfloat16":
                taps.append(self._pick(word, [*gap, *places]).bitcast(float32))
            elif formats.storage(element).kind == "int":
                taps.append(self._pick(word, [*gap, *places]) >> 8 * len(gap))
            else:
                taps.append(self._pick(word, [*places, *gap]))
        return taps

    def pairs(self, vectors: list[Value]) -> list[Value]:
        """A line's uint8 taps as int16, two neighbours in each 32 bits."""
        if self.lanes.word_taps == 1:
            taps = self.taps(vectors)
            return [(left | right << 16).bitcast(int16) for left, right in zip(taps[0::2], taps[1::2], strict=True)]
        words, step = self.by_word(vectors), self.blender.arrangement.channels
        return [
            self._pick(words[tap // 4], [tap % 4 * step, None, (tap % 4 + 1) * step, None]).bitcast(int16)
            for tap in range(0, self.blender.taps, 2)
        ]

    def alpha_of(self, vector: Value) -> tuple[Value, Value]:
        """Each pixel's alpha in all its lanes, and whether a lane is that alpha."""
        last = self.blender.arrangement.channels - 1
        picks = [lane - lane % self.lanes.padded + last for lane in range(vector.lanes)]
        is_alpha = lang.constant(lang.boolean, *(pick == lane for lane, pick in enumerate(picks)))
        return lang.shuffle(vector, picks), is_alpha


def widened(stored: Value, blender: Blender) -> Value:
    """Stored integers with at least 32 bits, and anything else as the floats of the arithmetic."""
    element, (rule, working) = blender.source, blender.arithmetic
    if not formats.is_integer(element):
        return formats.widen(stored, element, formats.float_for(element) if rule == "vote" else working)
    stored = formats.in_native_order(stored, element)
    return stored if element.size >= 4 else stored.to(int32)


def in_order(parts: Sequence[Value], lanes: Lanes) -> Sequence[Value]:
    """Pieces that follow each other in memory, from a group's parts, some of which `lang.narrow` may have joined."""
    if lanes.is_wide:
        joined = lanes.parts // len(parts)
        units = [unit * joined + part for part in range(joined) for unit in range(lanes.count // UNIT)]
        return [lang.shuffle(part, [unit * UNIT + lane for unit in units for lane in range(UNIT)]) for part in parts]
    if len(parts) == 1:
        return parts
    return [
        piece
        for pieces in zip(*(lang.split(part, lanes.count // UNIT) for part in parts), strict=True)
        for piece in pieces
    ]
