"""Turn separable problems into launches: choose each one's kernel and tiles, and lay out its tables."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewarp import lang
from rewarp.arrays import Pointer
from rewarp.kernels.gpu import labels, separable, tiles, windows
from rewarp.kernels.gpu.access import WIDEST, Access, group_size, offset_type, run_length
from rewarp.kernels.gpu.separable import Resize, Shape
from rewarp.kernels.gpu.tiles import Tiling, bits_for
from rewarp.kernels.sampling.staging import strides_of
from rewarp.model.arithmetic import BYTE, Arithmetic, Weights, choose
from rewarp.model.filters import Label
from rewarp.model.sampling import encode
from rewarp.model.separable import Separable
from rewarp.targets.gpu import Device, Kernel, Launch, Table
from rewarp.targets.gpu.dialects import MOST_THREADS

_SHARED_BYTES = 24 << 10  # leaves room for eight blocks on a recent multiprocessor
_OFFSETS = struct.Struct("3q")


def joined(parts: Sequence[Any]) -> tuple[Any, list[int]]:
    """Buffers one after another, each aligned for any access, and where they start."""
    views = [np.frombuffer(part, np.uint8) for part in parts]
    starts = [0, *np.cumsum([view.size + 15 & -16 for view in views]).tolist()]
    whole = np.empty(starts[-1], np.uint8)
    for start, view in zip(starts, views, strict=False):
        whole[start : start + view.size] = view
    return whole, starts[:-1]


class Resizing:
    """The launch of one problem whose result is not empty. Among others, it forgoes what would split their launch."""

    def __init__(self, problem: Separable, device: Device, is_alone: bool = True) -> None:
        shape, axes, source, result = _shape(problem, is_alone), problem.axes[::-1], problem.source, problem.result
        arithmetic, is_argmax = shape.arithmetic, problem.finish.argmax
        if not arithmetic:
            labels.check(problem)
        passes = (arithmetic.width, arithmetic.height, arithmetic.depth) if arithmetic else ()
        formats = [step.weights if step else None for step in passes] or [Weights(lang.float64)] * 3
        firsts = problem.result_origin[: len(axes)][::-1]
        built = [
            windows.build(*numbers, place == 0 and shape.reading == "quads")
            for place, numbers in enumerate(zip(axes, result.size[::-1], firsts, formats, strict=False))
        ]
        groups = 1 if is_argmax else source.channels // shape.channels
        group_bits = tiles.across_groups(source, groups)
        if group_bits:  # neighbouring threads have neighbouring groups, so a run's pixels are apart in a shared tile
            shape = shape._replace(run=1, result=Access.of(result, shape.kept))
        wide = shape if group_bits else _with_wide_runs(problem, shape)
        shared = _shared_tiling(problem, wide, groups, group_bits, built, min(device.shared_bytes, _SHARED_BYTES))
        if shared:
            shape = wide
        elif shape.reading == "flat":
            shape = shape._replace(reading="pixels", source=Access.of(source, shape.channels))
        tiling, pitch, line_bits, size = shared or (tiles.plain_tiling(result, groups, group_bits, shape.run), 0, 0, 0)

        contents, starts = joined([*_constants(problem, shape), *(part for table in built for part in table[:2])])
        x, y, z = [
            windows.Place(starts[2 + 2 * place], starts[3 + 2 * place], len(entries), axis.source, bits)
            for place, (axis, (entries, _, bits)) in enumerate(zip(axes, built, strict=True))
        ] + [windows.Place()] * (3 - len(axes))
        self.offset = -sum(index * stride for index, stride in zip(problem.source_origin, source.strides, strict=False))
        places, rest = (strides_of(source), strides_of(result)), (source.channels, pitch, line_bits)
        record = Resize(self.offset, 0, 0, *places, tiling, (x, y, z), starts[0], starts[1], *rest)
        self.shape, self.tiling, self.memory = shape._replace(is_shared=bool(shared)), tiling, Table(contents)
        self.record, self.blocks, self.shared = lang.pack(record), tiling.blocks(shape.run), size
        self._launches: dict[tuple[int, int], Launch] = {}

    def shape_at(self, target: int, source: int) -> Shape:
        """For operands at these offsets, which may not be aligned for the widest accesses."""
        shape = self.shape
        if (target | source + self.offset) & 15 == 0:
            return shape
        return shape._replace(source=shape.source.at(source + self.offset), result=shape.result.at(target))

    def __call__(self, target: Pointer, source: Any) -> None:
        source = target.queue.resident(source)
        if (skews := (target.offset & 15, source.offset & 15)) not in self._launches:
            kernel = Kernel(separable.resize, (self.shape_at(*skews),), 3)
            self._launches[skews] = Launch(kernel, self.record, self.blocks, self.shared)
        target.queue.run(self._launches[skews], target, source, self.memory)

    def stages(self) -> tuple[str, ...]:
        shape, tiling = self.shape, self.tiling
        tile = f"tiles of {tiling.rows} x {shape.run << tiling.column_bits}"
        sharing = f"{self.shared} bytes of shared memory between the passes" if shape.is_shared else "nested passes"
        return (
            tile,
            sharing,
            *{"quads": ["integer dot products"], "flat": ["four elements a load"]}.get(shape.reading, []),
        )


class Batch:
    """Jobs that write into one result. Those that have the same kernel and one source buffer are a single launch."""

    def __init__(self, jobs: Sequence[Resizing], offsets: Sequence[int]) -> None:
        distinct = list(dict.fromkeys(jobs))
        contents, starts = joined([job.memory.contents for job in distinct])
        self._jobs, self._offsets, self._starts = jobs, offsets, dict(zip(distinct, starts, strict=True))
        self.memory = Table(contents)

    def __call__(self, target: Pointer, sources: Sequence[Any]) -> None:
        queue = target.queue
        launches: dict[Any, list[tuple[Resizing, Pointer, int]]] = {}
        for job, offset, source in zip(self._jobs, self._offsets, _uploaded_together(queue, sources), strict=True):
            key = job.shape_at(target.offset + offset, source.offset), job.tiling.planes, queue.region(source)
            launches.setdefault(key, []).append((job, source, offset))
        for (shape, planes, _), members in launches.items():
            base = members[0][1]
            records = b"".join(
                _OFFSETS.pack(source.offset - base.offset + job.offset, offset, self._starts[job])
                + job.record[_OFFSETS.size :]
                for job, source, offset in members
            )
            across, down, shared = map(max, zip(*[(*job.blocks[:2], job.shared) for job, _, _ in members], strict=True))
            kernel = Kernel(separable.resize_each, (shape,), 4)
            launch = Launch(kernel, struct.pack("q", planes), (across, down, planes * len(members)), shared)
            queue.run(launch, target, base, self.memory, Table(records))


def _uploaded_together(queue: Any, sources: Sequence[Any]) -> list[Pointer]:
    """The sources on the device. Those from the host share a buffer, as far as one can hold them."""
    pointers = [source if type(source) is Pointer else Pointer(Table(source), 0) for source in sources]
    tables = list({pointer.buffer: None for pointer in pointers if type(pointer.buffer) is Table})
    if not tables or sum(table.contents.size + 16 for table in tables) > queue.device.largest_buffer:
        return list(map(queue.resident, pointers))
    contents, starts = joined([table.contents for table in tables])
    whole, places = queue.upload(contents), dict(zip(tables, starts, strict=True))
    return [whole + places[one.buffer] + one.offset if type(one.buffer) is Table else one for one in pointers]


def _shape(problem: Separable, is_alone: bool) -> Shape:
    source, result, ending = problem.source, problem.result, problem.finish.name
    arithmetic = None if any(type(axis.filter) is Label for axis in problem.axes) else choose(problem)
    count = group_size(source, bool(problem.alpha))
    if not arithmetic or (source.is_planar and result.is_planar and not (problem.alpha or ending == "argmax")):
        count = 1 if result.channels == source.channels or ending == "argmax" else count
    kept = 1 if ending == "argmax" else min(count, result.channels)
    borders = tuple(None if axis.border in (None, "edge") else axis.border for axis in problem.axes[::-1])
    reading, run = _reading(problem, arithmetic, count, borders), run_length(result, kept)
    if reading == "quads" and is_alone and problem.axes[-1].taps <= 2:
        reading = "pixels"
    unrolled = map(windows.unrolled, problem.axes[::-1], (reading == "quads", False, False))
    return Shape(
        Access(source.element, 1) if reading == "quads" else Access.of(source, count, is_flat=reading == "flat"),
        Access.of(result, kept, run),
        arithmetic,
        borders,
        tuple(taps if arithmetic and is_alone else 0 for taps in unrolled),
        count,
        kept,
        source.channels > count and ending != "argmax",
        run,
        offset_type(source._replace(size=tuple(axis.source for axis in problem.axes)), result),
        problem.alpha,
        problem.element if ending else result.element,
        problem.requantisation != (1.0, 0.0),
        ending,
        False,
        reading,
    )


def _with_wide_runs(problem: Separable, shape: Shape) -> Shape:
    """If the last pass goes down a shared tile, a longer run shares its weights and moves whole vectors."""
    if not shape.arithmetic or shape.arithmetic.height_first:
        return shape
    run = max(run_length(problem.result, shape.kept, WIDEST), shape.run)
    return shape._replace(run=run, result=Access.of(problem.result, shape.kept, run))


def _reading(problem: Separable, arithmetic: Arithmetic | None, count: int, borders: tuple[str | None, ...]) -> Any:
    source, width, size = problem.source, problem.axes[-1], problem.source.element.size
    is_dense = source.strides[-1] == count * size and (count == 1 or source.channel_stride == size)
    is_whole = source.size[-1] == width.source and width.source * count * size < 2**30
    if not (arithmetic and arithmetic.width and is_dense and is_whole) or problem.alpha or any(borders):
        return "pixels"
    if arithmetic.height_first and arithmetic.height:
        is_aligned = Access.of(source, count, is_flat=True).word == 4 * size and width.source * count % 4 == 0
        return "flat" if is_aligned and count < 4 and source.is_planar >= (source.channels > count) else "pixels"
    is_fixed = source.element == BYTE and not arithmetic.width.weights.type.is_float and len(borders) == 2
    return "quads" if is_fixed and not arithmetic.height_first else "pixels"


def _shared_tiling(
    problem: Separable, shape: Shape, groups: int, group_bits: int, built: list[Any], budget: int
) -> tuple[Tiling, int, int, int] | None:
    """The tiling, pitch, `line_bits` and bytes of the largest tile that fits and leaves blocks enough, if one pays."""
    arithmetic = shape.arithmetic
    if not (arithmetic and arithmetic.height and arithmetic.width) or shape.ending == "argmax":
        return None
    height_first = arithmetic.height_first
    second, entries = problem.axes[-1 if height_first else -2], built[0 if height_first else 1][0].astype(np.int64)
    if (second.taps < 1.25 * second.step and shape.reading != "flat") or second.taps < second.step:
        return None
    pixel, found = (shape.channels + shape.carries_alpha) * shape.between.size << group_bits, None
    widest = min(bits_for(-(-problem.result.size[-1] // shape.run)), max(5 + 2 * height_first - group_bits, 1))
    if height_first:
        sizes = [(widest - halvings, 8) for halvings in range(widest + 1)] + [(min(widest, 1), rows) for rows in (4, 2)]
    else:  # the rows that two tiles share are made twice, so tiles get narrower as they get lower
        sizes = [(max(widest - step // 2, 0), max(64 >> (step + 1) // 2, 4)) for step in range(12)]
    for column_bits, rows in sizes:
        outputs = shape.run << column_bits if height_first else rows
        lasts = np.minimum(np.arange(0, len(entries), outputs) + outputs, len(entries)) - 1
        lines = int((entries[lasts, 1] - entries[::outputs, 0]).max())
        if height_first:
            threads = (lines + 3) * shape.channels + 3 >> 2 if shape.reading == "flat" else lines
            pitch, count = (4 * threads * shape.between.size if shape.reading == "flat" else lines * pixel), rows
        else:
            threads = shape.run << column_bits
            pitch, count = threads * pixel, lines
        pitch = pitch + 15 & -16
        if pitch * count <= budget:
            tiling = tiles.tiling(problem.result, groups, group_bits, column_bits, rows)
            found, (across, down, planes) = (tiling, pitch, bits_for(threads), pitch * count), tiling.blocks(shape.run)
            if across * down * planes >= tiles.ENOUGH_BLOCKS or rows << column_bits + group_bits <= MOST_THREADS:
                break
    return found


def _constants(problem: Separable, shape: Shape) -> tuple[bytes, Any]:
    """The fill, and the other numbers."""
    fill = b""
    if "constant" in shape.borders:
        values = list(problem.fill) * (problem.source.channels // len(problem.fill))
        if problem.alpha:
            values[:-1] = [value * values[-1] for value in values[:-1]]
        fill = encode(values, shape.arithmetic.staged if shape.arithmetic else problem.source.element)
    scales = [number for pair in problem.finish.scales for number in pair]
    with np.errstate(over="ignore"):
        return fill, np.array([*problem.requantisation, problem.finish.level or 0.0, *scales], repr(shape.working))
