"""Stage 2 without floats: copying the nearest pixel, and linear interpolation of uint8."""

from __future__ import annotations

from rewarp import lang, targets
from rewarp.kernels.sampling.squares import SIDE, walk
from rewarp.kernels.sampling.taps import Blender, Group, Run, power_of_two
from rewarp.lang import SEGMENT, Type, Value, int8, int16, int32, uint8

# Levels are held times 64: a difference of two then fits 16 bits, and the factor itself a signed byte.
_SCALE = 64


def copy_shape(blender: Blender) -> tuple[int, int]:
    """Pixels at a time, and the bytes that a load reads beyond one."""
    size = blender.arrangement.channels * blender.source.size
    if blender.arrangement.kind == "channels":
        return 1, 0
    return 16 if size <= 4 else 8, power_of_two(size) - size if size <= SEGMENT else 0


def copy(blender: Blender, *arguments: Value) -> None:
    run, element = Run.of(*arguments), blender.source
    pixels, excess = copy_shape(blender)
    size = blender.arrangement.channels * element.size + excess
    count = min(max(SEGMENT // size, 1), pixels, 8)
    if blender.in_squares:
        pixels = count = SIDE**2

    def combine(group: Group, lines: list[Value]) -> list[Value]:
        parts = [group.fetch(lines, range(first, first + count), size)[0] for first in range(0, pixels, count)]
        if element.swapped == blender.result.swapped:
            return parts
        return [lang.swap_bytes(part.bitcast(Type("uint", 8 * element.size))) for part in parts]

    for row in walk(blender, run, pixels, [lang.lift(0)]):
        row.blend(combine)


def fixed_shape(blender: Blender) -> tuple[int, int]:
    """Pixels at a time, and the bytes that a load reads beyond a line of taps."""
    arrangement = blender.arrangement
    halves = 2 if arrangement.padded >= 4 else 1
    excess = 2 * (arrangement.padded - arrangement.channels)
    return targets.current().width * halves // 2 // arrangement.padded, excess


def fixed(blender: Blender, *arguments: Value) -> None:
    run, arrangement = Run.of(*arguments), blender.arrangement
    width, padded, pixels = targets.current().width, arrangement.padded, fixed_shape(blender)[0]
    # The (pixel, channel) of each 16-bit lane. Both special orders are those that `narrow` makes or undoes.
    slots = [(pixel, channel) for pixel in range(pixels) for channel in range(padded)]
    if padded >= 4:
        vectors = [[slot for lane, slot in enumerate(slots) if lane // 8 % 2 == half] for half in (0, 1)]
    elif padded == 1:
        vectors = [
            [
                slots[half + first + lane]
                for first in range(0, pixels // 2, 4)
                for half in (0, pixels // 2)
                for lane in range(4)
            ]
        ]
    else:
        vectors = [slots]

    def pairs(group: Group, lines: list[Value], half: int) -> list[Value]:
        """For each line, the bytes of the left and the right tap, side by side in each lane."""
        members = list(dict.fromkeys(pixel for pixel, _ in vectors[half]))
        if arrangement.adjacent:
            lanes = [members.index(pixel) * 2 * padded + channel for pixel, channel in vectors[half]]
            picks = [lane + tap * arrangement.channels for lane in lanes for tap in (0, 1)]
            return [lang.shuffle(loaded, picks) for loaded in group.fetch(lines, members, 2 * padded)]
        starts = [start for line in lines for start in (line, line + run.source.x)]
        loaded = group.fetch(starts, range(pixels) if padded >= 4 else members, padded)
        sides = zip(loaded[0::2], loaded[1::2], strict=True)
        if padded >= 4:
            return [lang.interleave(left, right)[half] for left, right in sides]
        picks = [lane + side for lane in range(width // 2) for side in (0, width // 2)]
        return [lang.shuffle(left, picks, right) for left, right in sides]

    def fraction(group: Group, axis: int, half: int) -> Value:
        staged = group.weights(axis, int32.vector(pixels))
        if padded == 1:
            return lang.narrow(staged[: pixels // 2], staged[pixels // 2 :], int16)
        return lang.shuffle(staged.bitcast(int16), [2 * pixel for pixel, _ in vectors[half]])

    def factors(left: int, right: int) -> Value:
        return lang.constant(int8, *(left, right) * (width // 2))

    def interpolate(group: Group, loaded: list[Value], half: int) -> Value:
        across = fraction(group, 0, half)
        levels = [
            lang.multiply_round(lang.dot_bytes(taps, factors(-_SCALE, _SCALE)), across)
            + lang.dot_bytes(taps, factors(_SCALE, 0))
            for taps in loaded
        ]
        for axis in range(1, blender.rank):
            share, ends = fraction(group, axis, half), zip(levels[0::2], levels[1::2], strict=True)
            levels = [low + lang.multiply_round(high - low, share) for low, high in ends]
        return lang.multiply_round(levels[0], lang.constant(levels[0].type, 2**15 // _SCALE))

    def combine(group: Group, lines: list[Value]) -> list[Value]:
        loaded = [pairs(group, lines, half) for half in range(len(vectors))]
        results = [interpolate(group, taps, half) for half, taps in enumerate(loaded)]
        if len(results) == 2:
            return [lang.narrow(results[0], results[1], uint8)]
        return [lang.shuffle(lang.clamp(results[0], 0, 255).to(uint8), map(vectors[0].index, slots))]

    for row in walk(blender, run, pixels, run.lines(blender.rank, 2)):
        row.blend(combine)
