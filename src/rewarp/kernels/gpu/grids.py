"""Write the normalised grid of a batch of affine matrices."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from rewarp import lang
from rewarp.kernels.gpu import tiles
from rewarp.kernels.gpu.access import Access, View
from rewarp.kernels.gpu.tiles import Tile, Tiling
from rewarp.kernels.sampling.sources import read_matrix
from rewarp.kernels.sampling.staging import Strides, strides_of
from rewarp.lang import Fields, Value, float64, int64
from rewarp.model import formats
from rewarp.model.grid import Grid
from rewarp.model.positions import AFFINE
from rewarp.targets.gpu import Kernel, Launch


class _Record(NamedTuple):
    strides: Strides
    tiling: Tiling
    units: tuple[float, float, float]  # of the grid in one pixel


def work(grid: Grid, align_corners: bool) -> Callable[..., None]:
    """The operands are the grid, whose channels are its coordinates, and dense float64 matrices."""
    tiling, access = tiles.plain_tiling(grid, 1, 0, 1), Access.of(grid, grid.channels)
    x, y, z = (2 / max(length - align_corners, 1) for length in tiling.size)
    record = lang.pack(_Record(strides_of(grid), tiling, (x, y, z)))

    @functools.cache
    def launch(skew: int) -> Launch:
        return Launch(Kernel(affine_grid, (grid.channels, access.at(skew)), 2), record, tiling.blocks(1))

    return lambda target, matrices, *_: target.queue.run(launch(target.offset & 15), target, matrices)


def affine_grid(rank: int, access: Access, record: Value, _: Value, grid: Value, matrices: Value) -> None:
    job = Fields(record, _Record)
    tile = Tile(job.tiling, 1, False)
    view = View.of(access, grid, job.strides, tile.image, int64)
    entries = read_matrix(AFFINE, rank, matrices + tile.image.to(int64) * (8 * rank * (rank + 1)))
    middles = [(job.tiling.size[axis] - 1).to(float64) * 0.5 for axis in range(rank)]
    for _, index in tile.runs():
        base = [(index[axis].to(float64) - middle) * job.units[axis] for axis, middle in enumerate(middles)]
        place = [formats.narrow(part, access.element) for part in AFFINE.at(entries, base, [0.0] * rank)]
        access.write(view.at(*index), view.channel_stride, place)
