"""Choose the variant of each stage that a sampling problem needs."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from rewarp import targets
from rewarp.kernels.sampling import (
    blend,
    blend_bytes,
    locate,
    mend,
    shifts,
    squares,
    taps,
    transfer,
    transpose,
    weigh,
    window,
)
from rewarp.kernels.sampling.sources import Source
from rewarp.kernels.sampling.staging import PATCH_PIXELS, TILE_WIDTH, Stages
from rewarp.kernels.sampling.taps import Arrangement, Blender, power_of_two
from rewarp.lang import int32, int64
from rewarp.model.arithmetic import FLOATS
from rewarp.model.positions import AFFINE, SHORT_AXIS, Boxes, Maps, Matrix
from rewarp.model.sampling import Arithmetic, Sampling
from rewarp.model.sampling_weights import tap_count

TRANSPOSED_SIZES = (2, 4, 8)  # of elements


class _Blend(NamedTuple):
    body: Callable[..., None]
    shape: Callable[[Blender], tuple[int, int]]


_BLENDS = {
    "copy": _Blend(blend_bytes.copy, blend_bytes.copy_shape),
    "fixed": _Blend(blend_bytes.fixed, blend_bytes.fixed_shape),
    "mixed": _Blend(blend.sums, window.shape),
    "float": _Blend(blend.sums, window.shape),
    "vote": _Blend(blend.labels, window.shape),
}


def _arrangement(problem: Sampling, arithmetic: Arithmetic) -> Arrangement:
    source, width = problem.source, targets.current().width
    channels, size, step = source.channels, source.element.size, source.strides[-1]
    if 1 < channels <= 4 and source.channel_stride == -size and not (problem.alpha or problem.transparent):
        return Arrangement("pixels", channels, step == channels * size, is_reversed=True)
    if channels == 1 or source.channel_stride != size or (channels > 4 and problem.alpha):
        return Arrangement("planes", 1, step == size)
    if channels <= 4:
        return Arrangement("pixels", channels, step == channels * size)
    widest = {"copy": width // size, "fixed": width}.get(arithmetic.rule, width // max(arithmetic.working.size, size))
    return Arrangement("channels", min(max(widest, 4), power_of_two(channels + 1) // 2), False)


def blender_for(problem: Sampling) -> Blender:
    source, result, arithmetic = problem.source, problem.result.element, problem.arithmetic
    if isinstance(problem.positions, Boxes):  # samples are rounded only once they are pooled
        arithmetic = Arithmetic("float", arithmetic.working)
        result = FLOATS[arithmetic.working]
    span = sum(length * abs(stride) for length, stride in zip(source.size, source.strides, strict=True))
    patch_span = PATCH_PIXELS * tap_count(problem.filter) ** problem.rank * 8 * min(source.channels, 2**16)
    has_alpha = problem.alpha and arithmetic.rule == "float"
    return Blender(
        _arrangement(problem, arithmetic),
        arithmetic,
        source.element,
        result,
        problem.rank,
        tap_count(problem.filter),
        int64 if max(span, patch_span * has_alpha) >= 2**31 - 1024 or max(problem.full_size) > SHORT_AXIS else int32,
        has_alpha and not problem.premultiplied,
        has_alpha,
        (problem.gain, problem.offset) != (1, 0),
        problem.rounding,
    )


def locator_for(problem: Sampling, blender: Blender) -> locate.Locator:
    rule, working = blender.arithmetic
    positions = AFFINE if isinstance(problem.positions, Boxes) else problem.positions
    if positions == Matrix(True) and set(problem.borders) == {"constant"}:
        positions = Matrix(True, marks_horizon=False)
    is_short = max(problem.full_size) <= SHORT_AXIS
    is_plain = isinstance(positions, Maps) and positions.is_plain
    drops_taps = rule in ("float", "mixed") and not any(problem.fill) and not problem.transparent
    slides = [
        length >= blender.taps and (border == "edge" or (border == "constant" and drops_taps and blender.taps > 1))
        for border, length in zip(problem.borders, problem.source.size, strict=True)
    ]
    return locate.Locator(
        Source.of(positions, problem),
        problem.filter,
        problem.borders[::-1],
        tuple(slides[::-1]),
        problem.reach is not None,
        is_short and not is_plain and working.bits == 32,
        int32 if is_short else int64,
        blender.offset,
        int32 if rule == "fixed" else working,
    )


def _weigher(locator: locate.Locator, blender: Blender, axis: int) -> int:
    if blender.taps <= 2 or axis >= blender.rank:
        return 0
    pairs, sliding = (
        blender.arithmetic.rule == "mixed" and axis == 0,
        locator.borders[axis] if locator.slides[axis] else None,
    )
    return targets.compiled(weigh.weigh, weigh.PARAMETERS, locator.filter, locator.fraction, pairs, sliding)


class Variants:
    """The compiled stages, and what they need of a tile."""

    def __init__(self, problem: Sampling, packs: bool, may_be_smooth: bool) -> None:
        self.blender = blender = blender_for(problem)
        (rule, working), locator = blender.arithmetic, locator_for(problem, blender)
        has_room = problem.result.size[-2] >= squares.SIDE and problem.result.size[-1] >= TILE_WIDTH
        self.in_squares = may_be_smooth and has_room and squares.suits(blender, problem.source.size)
        shifted = shifts.pixel_size(blender) if problem.positions == AFFINE and locator.is_biased else 0
        locator = locator._replace(stages_cells=self.in_squares, finds_shifts=shifted > 0)
        self.is_planar = blender.arrangement.kind == "planes"
        self.patch = blender.source if problem.holds_fill or rule != "float" else FLOATS[working]
        self.weights = problem.rank * (1 if rule == "fixed" else blender.taps) * (blender.taps > 1)  # planes of them
        patch_blender, (body, shape) = blender._replace(source=self.patch), _BLENDS[rule]
        pixels, self.excess = shape(blender)
        self.group = max(pixels, shape(patch_blender)[0])
        mender = mend.Mender(
            blender.arrangement,
            locator.borders,
            blender.taps,
            blender.source,
            self.patch,
            blender.result.size,
            locator.cell,
            blender.offset,
            locator.fraction,
            self.weights,
            problem.transparent,
        )
        # A window that slides is never on the border, and a single tap outside a constant one is blank.
        axes = zip(locator.slides, locator.borders, strict=True)
        has_border = self.excess or not all(
            slides or (blender.taps, border) == (1, "constant") for slides, border in axes
        )
        result, size = problem.result, problem.result.element.size
        is_opposite = (result.channel_stride if self.is_planar else result.strides[-1]) == size and result.channels >= 4
        if is_opposite and size in TRANSPOSED_SIZES:
            deliver = targets.compiled(transpose.transfer, transfer.PARAMETERS, size, not self.is_planar)
        else:
            deliver = targets.compiled(transfer.transfer, transfer.PARAMETERS, size)
        self.stages = Stages(
            targets.compiled(transpose.pack, transpose.PACK_PARAMETERS, blender.source.size) if packs else 0,
            targets.compiled(locate.locate, locate.PARAMETERS, locator),
            (_weigher(locator, blender, 0), _weigher(locator, blender, 1), _weigher(locator, blender, 2)),
            targets.compiled(body, taps.PARAMETERS, blender._replace(in_squares=self.in_squares)),
            targets.compiled(body, taps.PARAMETERS, blender),
            targets.compiled(body, taps.PARAMETERS, patch_blender),
            targets.compiled(shifts.move, taps.PARAMETERS, shifted, self.is_planar) if shifted else 0,
            targets.compiled(mend.mend, mend.PARAMETERS, mender) if has_border else 0,
            targets.compiled(transfer.transfer, transfer.PARAMETERS, blender.result.size),
            deliver,
        )
