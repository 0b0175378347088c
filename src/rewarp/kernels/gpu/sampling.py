"""The kernels of remaps, warps and pooled regions. A thread locates a pixel once for all its groups."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from rewarp import lang
from rewarp.arrays import Pointer
from rewarp.kernels.gpu import positions, probes, tiles
from rewarp.kernels.gpu.access import Access, Pixel, View, along_run, bits, group_size, run_length
from rewarp.kernels.gpu.positions import Origin, Placing, Positions
from rewarp.kernels.gpu.probes import Image, Probe, Prober, Window
from rewarp.kernels.gpu.tiles import Tile, Tiling
from rewarp.kernels.sampling.staging import Strides, strides_of
from rewarp.lang import Array, Fields, Value, Variable, float64, int32, int64, select
from rewarp.model import formats
from rewarp.model.positions import AFFINE, Boxes, Lattice, Matrix, longest_box
from rewarp.model.sampling import Sampling
from rewarp.model.sampling_weights import tap_count
from rewarp.targets.gpu import Kernel, Launch, Table

_TURNS = 4  # groups that a thread takes in turn


class Regions(NamedTuple):
    scale: float = 0.0
    samples: int = 0
    most_samples: int = 0  # along a bin's side, since boxes that are on the device have not been checked
    aligned: bool = False
    last_image: int = 0


class Sample(NamedTuple):
    image: Image
    placing: Placing
    result: Strides
    tiling: Tiling
    regions: Regions


class Shape(NamedTuple):
    probe: Probe
    origin: Origin
    result: Access
    run: int
    is_transparent: bool
    picks_images: bool
    reduce: str | None


def sample(shape: Shape, record: Value, _: Value, result: Value, source: Value, memory: Value, *others: Value) -> None:
    """The other operands are the matrices or the maps, and any images' numbers."""
    job, probe, rank = Fields(record, Sample), shape.probe, shape.probe.locator.source.rank
    tile = Tile(job.tiling, shape.run, probe.has_groups)
    image = Array(others[-1], int64)[tile.image] if shape.picks_images else tile.image
    prober = Prober(probe, job.image, source, image, memory)
    target = View.of(shape.result, result, job.result, tile.image, probe.offset)
    places = Positions(
        probe.locator.source.positions, shape.origin, job, record + lang.size_of(Sample), others, tile.image
    )

    for group, index in tile.runs():

        def window(x: Value, index: list[Value] = index) -> Window:
            return Window(prober, places.at([x, *index[1:rank]], prober.bias))

        if shape.run > 1:
            type = bits(probe.result).vector(probe.channels)
            elements = along_run(index[0], tile.width, shape.run, type, lambda x: window(x).sample(tile.first_group))
            target.write_run(index, tile.width, shape.run, elements)
            continue
        taps = window(index[0])
        with lang.when(~taps.is_blank | int(not shape.is_transparent)):
            for turn in lang.loop(group, tile.groups, 1 << tile.group_bits) if probe.has_groups else [group]:
                channel = (tile.first_group + turn) * probe.channels
                address = target.from_channel(channel).at(*index)

                def backdrop(address: Value = address) -> Pixel:
                    return shape.result.read(address, target.channel_stride, probe.channels, invariant=False)

                pixel = taps.sample(channel, backdrop if shape.is_transparent else None)
                shape.result.write(address, target.channel_stride, pixel)


def pool(shape: Shape, record: Value, _: Value, result: Value, source: Value, memory: Value, boxes: Value) -> None:
    job, probe = Fields(record, Sample), shape.probe
    tile, regions = Tile(job.tiling, 1, probe.has_groups), job.regions
    box = Array(boxes + tile.image.to(int64) * 40, float64)
    prober = Prober(probe, job.image, source, lang.clamp(box[0], 0, regions.last_image.to(float64)).to(int32), memory)
    target = View.of(shape.result, result, job.result, tile.image, probe.offset)
    across, down = (
        Lattice.of(
            box[1 + axis], box[3 + axis], job.tiling.size[axis], regions.scale, regions.samples, regions.aligned != 0
        )
        for axis in range(2)
    )
    rows, columns = (lang.minimum(lattice.samples, regions.most_samples) for lattice in (down, across))
    share, zero = (1 / (across.samples * down.samples).to(float64)).to(probe.working), lang.lift(0, float64)

    for group, index in tile.runs():
        channel = (tile.first_group + group) * probe.channels
        total = Variable(-0.0 if shape.reduce == "mean" else -math.inf, probe.working.vector(probe.channels))
        for y in lang.loop(rows):
            for x in lang.loop(columns):
                matrix = [[across.bin, zero, across.first_position(x)], [zero, down.bin, down.first_position(y)]]
                places = AFFINE.at(matrix, [place.to(float64) for place in index[:2]], [prober.bias] * 2)
                new, old = lang.concatenate(Window(prober, places).sample(channel)), total.value
                total.value = old + new if shape.reduce == "mean" else select(new != new, new, lang.maximum(new, old))
        stored = formats.narrow(total.value * share if shape.reduce == "mean" else total.value, shape.result.element)
        shape.result.write(
            target.from_channel(channel).at(*index), target.channel_stride, lang.split(stored, probe.channels)
        )


class Sampler:
    """The launch of a problem that is not empty. Its operands are those of the CPU's."""

    def __init__(self, problem: Sampling) -> None:
        boxes = problem.positions if isinstance(problem.positions, Boxes) else None
        self._problem = problem = problem.with_long_rows(256)
        source, result, memory = problem.source, problem.result, bytearray()
        count = group_size(source, problem.alpha)
        probe, image = probes.plan(problem, count, memory)
        origin, placing = positions.plan(problem, probe.offset)
        groups = source.channels // count
        run = 1 if groups > 1 or boxes or problem.transparent or image.taps > 2 else run_length(result, count)
        # A matrix may turn the image, so its tiles are squarer: their windows then share more cache lines.
        widest = 4 if isinstance(problem.positions, Matrix) and run > 1 else 5
        tiling = tiles.plain_tiling(
            result, groups, tiles.across_groups(source, groups), run, 1 if boxes else _TURNS, widest
        )
        regions = Regions()
        if boxes:
            most = boxes.samples or -(-longest_box(source.size) // min(result.size))
            regions = Regions(boxes.scale, boxes.samples, most, boxes.aligned, source.batch - 1)
        options = problem.transparent, problem.picks_images, boxes.reduce if boxes else None
        self.shape = Shape(probe, origin, Access.of(result, count, run), run, *options)
        self._record = lang.pack(Sample(image, placing, strides_of(result), tiling, regions))
        self._blocks, self.memory = tiling.blocks(run), Table(memory)
        self._launches: dict[tuple[int, ...], Launch] = {}

    def __call__(self, target: Pointer, source: Any, *others: Any) -> None:
        matrix, others = positions.split_matrix(self._problem, others)
        pointers = [target, *map(target.queue.resident, (source, self.memory, *others))]
        if (skews := tuple([pointer.offset & 15 for pointer in pointers])) not in self._launches:
            shape, origin = self.shape, self.shape.origin.at(() if matrix else skews[3:])
            probe = shape.probe._replace(source=shape.probe.source.at(skews[1]))
            shape = shape._replace(probe=probe, origin=origin, result=shape.result.at(skews[0]))
            kernel = Kernel(pool if shape.reduce else sample, (shape,), len(pointers))
            self._launches[skews] = Launch(kernel, self._record, self._blocks)
        target.queue.run(self._launches[skews], *pointers, behind=matrix)

    def explain(self) -> str:
        probe = self.shape.probe
        taps = " x ".join([str(tap_count(self._problem.filter))] * self._problem.rank)
        rule = probe.working if probe.rule == "float" else probe.rule
        return f"one pass, {taps} taps, {self.shape.run} x {probe.channels} values a thread at once\narithmetic: {rule}"
