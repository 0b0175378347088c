"""From problems to their launches on a device. This is imported only once one is used."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable
from typing import Any

from rewarp import arrays
from rewarp.arrays import Geometry, Pointer
from rewarp.kernels.antialiasing import Level
from rewarp.kernels.gpu import grids, matrices
from rewarp.kernels.gpu.antialiasing import Averaging
from rewarp.kernels.gpu.convolution import Convolution
from rewarp.kernels.gpu.prefilter import Prefilter
from rewarp.kernels.gpu.resizing import Batch, Resizing
from rewarp.kernels.gpu.sampling import Sampler
from rewarp.lang import float64
from rewarp.model.arithmetic import FLOATS
from rewarp.model.footprints import Quality
from rewarp.model.sampling import Sampling
from rewarp.model.separable import Separable
from rewarp.ops.batches import Member, Piece
from rewarp.ops.engine import Recipe, run
from rewarp.ops.layout import result_geometry
from rewarp.ops.sampling import check_real
from rewarp.ops.separable import explain
from rewarp.targets.gpu import Device

__all__ = ["Convolution", "Prefilter", "antialiased", "batch", "grids", "numbers_of", "sampling", "separable"]


def numbers_of(name: str, array: Any, inverts: bool) -> Any:
    """A dense float64 array on the same device, of the same matrices or of their inverses."""
    shape, strides, element, _ = arrays.inspect(array)
    is_ready = not inverts and element == FLOATS[float64] and strides == arrays.dense_strides(shape, element.size)
    return array if is_ready else run(_plan_numbers, (name, inverts), None, array)


def _plan_numbers(options: tuple[str, bool], array: Geometry, _: None) -> Recipe:
    check_real(options[0], array)
    result = result_geometry(array.shape, FLOATS[float64], array.kind, None)
    return Recipe(result, None if 0 in array.shape else matrices.work(array, options[1]), lambda: "one pass")


def separable(problem: Separable, result: Geometry, device: Device) -> Recipe:
    job = Resizing(problem, device)

    def notes() -> str:
        if job.shape.arithmetic:
            return explain(problem, job.stages())
        return f"one pass: a vote over {' x '.join(str(axis.taps) for axis in problem.axes)} taps"

    return Recipe(result, job, notes, job.memory.contents.size)


def sampling(problem: Sampling, result: Geometry) -> Recipe:
    sampler = Sampler(problem)
    return Recipe(result, sampler, sampler.explain, sampler.memory.contents.size)


def antialiased(
    problem: Sampling, result: Geometry, quality: Quality, level: Callable[[int], tuple[Level, Callable[..., Any]]]
) -> Recipe:
    """The whole pyramid is built, since asking the device how much of it is needed would mean waiting for it."""
    levels, builders = zip(*map(level, range((max(problem.source.size) - 1).bit_length() + 1)), strict=True)
    plain, averaging = Sampler(problem), Averaging(problem, quality, levels)

    def work(target: Pointer, source: Pointer, *positions: Any) -> None:
        pyramid = target.queue.allocate(averaging.starts[-1])
        base = image = builders[0](source)
        for build, start in zip(builders[1:], averaging.starts[1:], strict=False):
            image = build(image, pyramid + start)
        plain(target, source, *positions)
        averaging(target, base, pyramid, *positions)

    def notes() -> str:
        return f"{plain.explain()}\nwhere the map shrinks: up to {quality.most_probes} probes of {len(levels)} levels"

    return Recipe(result, work, notes)


@functools.lru_cache(256)
def _job(
    make: Callable[..., Piece], arguments: tuple[Hashable, ...], device: Device, is_alone: bool
) -> tuple[Resizing, Piece]:
    piece = make(*arguments)
    return Resizing(piece.problem, device, is_alone), piece


def batch(members: list[Member], result: Geometry, device: Device) -> Recipe:
    is_alone = len({(member.make, member.arguments) for member in members}) == 1
    entries = [(member, *_job(member.make, member.arguments, device, is_alone)) for member in members]
    jobs = Batch([job for _, job, _ in entries], [member.offset for member in members])

    def work(target: Pointer, *inputs: Pointer) -> None:
        jobs(target, [inputs[member.input] if piece.source is None else piece.source for member, _, piece in entries])

    def notes() -> str:
        _, job, piece = entries[0]
        return f"{len(entries)} jobs, of which the first is:\n{explain(piece.problem, job.stages())}"

    return Recipe(result, work, notes, jobs.memory.contents.size)
