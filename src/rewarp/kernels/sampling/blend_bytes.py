"""Stage 2 without floats: copying the nearest pixel, and linear interpolation of uint8."""

from __future__ import annotations

from rewarp import lang, targets
from rewarp.kernels.sampling.taps import Blender, Combine, Run, collect, power_of_two, sweep, without_padding
from rewarp.lang import Type, Value, int8, int16, int32, uint8

# Levels are held times 64: a difference of two then fits 16 bits, and the factor itself a signed byte.
_SCALE = 64


def copy_shape(blender: Blender) -> tuple[int, int]:
    """Pixels at a time, and the bytes that a load reads beyond one."""
    size = blender.arrangement.channels * blender.source.size
    if blender.arrangement.kind == "channels":
        return 1, 0
    if size > 8:
        return 4, 0
    padded = power_of_two(size)
    return min(16, targets.current().width // padded), padded - size


def copy(blender: Blender, *arguments: Value) -> None:
    run, element = Run.of(*arguments), blender.source
    size = blender.arrangement.channels * element.size
    pixels, excess = copy_shape(blender)

    def combine(lines: list[Value], places: list[Value]) -> list[Value]:
        addresses = [lines[0] + place for place in places]
        if size > 8:
            parts = [collect([address], size) for address in addresses]
        else:
            loaded = collect(addresses, size + excess)
            parts = [lang.shuffle(loaded, [lane for lane in range(loaded.lanes) if lane % (size + excess) < size])]
        if element.swapped == blender.result.swapped:
            return parts
        return [lang.swap_bytes(part.bitcast(Type("uint", 8 * element.size))) for part in parts]

    sweep(blender, run, pixels, [lang.lift(0)], lambda index: combine)


def fixed_shape(blender: Blender) -> tuple[int, int]:
    """Pixels at a time, and the bytes that a load reads beyond a line of taps."""
    arrangement = blender.arrangement
    halves = 2 if arrangement.padded >= 4 else 1
    excess = 2 * (arrangement.padded - arrangement.channels)
    return targets.current().width * halves // 2 // arrangement.padded, excess


def fixed(blender: Blender, *arguments: Value) -> None:
    run, arrangement = Run.of(*arguments), blender.arrangement
    width, padded, pixels = targets.current().width, arrangement.padded, fixed_shape(blender)[0]
    slots = [(pixel, channel) for pixel in range(pixels) for channel in range(padded)]
    # The (pixel, channel) of each 16-bit lane, in one vector or in two that `narrow` puts back in order.
    vectors = (
        [slots] if padded < 4 else [[slot for k, slot in enumerate(slots) if k // 8 % 2 == half] for half in (0, 1)]
    )

    def pairs(line: Value, places: list[Value], half: int) -> Value:
        """The bytes of the left and the right tap, side by side in each lane."""
        if not arrangement.adjacent:
            left, right = (
                collect([start + place for place in places], padded) for start in (line, line + run.source.x)
            )
            if len(vectors) == 2:
                return lang.interleave(left, right)[half]
            return lang.shuffle(left, [lane + side for lane in range(left.lanes) for side in (0, left.lanes)], right)
        members = list(dict.fromkeys(pixel for pixel, _ in vectors[half]))
        loaded = collect([line + places[pixel] for pixel in members], 2 * padded)
        lanes = [members.index(pixel) * 2 * padded + channel for pixel, channel in vectors[half]]
        return lang.shuffle(loaded, [lane + tap * arrangement.channels for lane in lanes for tap in (0, 1)])

    def factors(left: int, right: int) -> Value:
        return lang.constant(int8, *(left, right) * (width // 2))

    def prepare(index: Value) -> Combine:
        staged = [
            lang.load(run.staging.weights(axis, int32).at(index), int32.vector(pixels)) for axis in range(blender.rank)
        ]
        fractions = [
            [lang.shuffle(fraction.bitcast(int16), [2 * pixel for pixel, _ in vector]) for fraction in staged]
            for vector in vectors
        ]

        def interpolate(lines: list[Value], places: list[Value], half: int) -> Value:
            across, *others = fractions[half]
            levels = []
            for line in lines:
                taps = pairs(line, places, half)
                rise = lang.multiply_round(lang.dot_bytes(taps, factors(-_SCALE, _SCALE)), across)
                levels.append(lang.dot_bytes(taps, factors(_SCALE, 0)) + rise)
            for fraction in others:
                ends = zip(levels[0::2], levels[1::2], strict=True)
                levels = [low + lang.multiply_round(high - low, fraction) for low, high in ends]
            return lang.multiply_round(levels[0], lang.constant(levels[0].type, 2**15 // _SCALE))

        def combine(lines: list[Value], places: list[Value]) -> list[Value]:
            results = [interpolate(lines, places, half) for half in range(len(vectors))]
            if len(results) == 1:
                return [lang.clamp(results[0], 0, 255).to(uint8)]
            return [without_padding(lang.narrow(results[0], results[1], uint8), arrangement)]

        return combine

    sweep(blender, run, pixels, run.lines(blender.rank, 2), prepare)
