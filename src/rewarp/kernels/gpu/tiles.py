"""Which outputs a block and its threads make.

The grid's axes are the tiles across, the tiles down, and the planes: each depth of each block of groups of each image.
Neighbouring threads take neighbouring groups of channels if those lie side by side, and then neighbouring columns.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from rewarp import lang
from rewarp.lang import Value, blocks, int32
from rewarp.model.grid import Grid, from_x

ENOUGH_BLOCKS = 512
"""To keep a large GPU busy."""


class Tiling(NamedTuple):
    size: tuple[int, int, int]  # of the result, x first
    groups: int
    block_groups: int  # those of one block
    group_bits: int  # of the number of threads across them
    column_bits: int  # of the number of runs across a tile
    rows: int
    group_blocks: int
    planes: int

    def blocks(self, run: int) -> tuple[int, int, int]:
        return -(-self.size[0] // (run << self.column_bits)), -(-self.size[1] // self.rows), self.planes


def bits_for(count: int) -> int:
    """The smallest power of two that is at least `count`, as its exponent."""
    return (count - 1).bit_length()


def tiling(result: Grid, groups: int, group_bits: int, column_bits: int, rows: int, turns: int = 1) -> Tiling:
    """Each thread takes up to `turns` groups in turn."""
    width, height, depth = from_x(result.size, 1)
    group_blocks = -(-groups // (turns << group_bits))
    planes = depth * group_blocks * result.batch
    if planes >= 2**31:
        raise ValueError(f"the result has {planes} planes, but a device takes fewer than 2**31; pass a smaller batch")
    return Tiling(
        (width, height, depth), groups, turns << group_bits, group_bits, column_bits, rows, group_blocks, planes
    )


def plain_tiling(result: Grid, groups: int, group_bits: int, run: int, turns: int = 1, widest: int = 6) -> Tiling:
    """For threads that share nothing. Each has up to four rows, if that leaves blocks enough."""
    width, height = result.size[-1], result.size[-2]
    column_bits = min(bits_for(-(-width // run)), max(widest, 8 - bits_for(height)) - group_bits)
    column_bits = max(column_bits, 0)
    for repeats in (4, 2, 1):
        chosen = tiling(
            result, groups, group_bits, column_bits, max(256 >> column_bits + group_bits, 1) * repeats, turns
        )
        across, down, planes = chosen.blocks(run)
        if across * down * planes >= 4 * ENOUGH_BLOCKS:
            break
    return chosen


def across_groups(source: Grid, groups: int) -> int:
    """A tiling's `group_bits`."""
    return 0 if source.is_planar else min(bits_for(groups), 4)


class Tile:
    """The block's own. One that is beyond the result's edge, as those of a list of unlike jobs can be, has no rows."""

    def __init__(self, fields: Any, run: int, has_groups: bool, plane: Value | None = None) -> None:
        self.run, zero = run, lang.constant(int32, 0)
        self.width, self.height, depth = (fields.size[axis].to(int32) for axis in range(3))
        self.column_bits, rows = fields.column_bits.to(int32), fields.rows.to(int32)
        left, top = (blocks.block(0) << self.column_bits) * run, blocks.block(1) * rows
        is_real = (left < self.width) & (top < self.height)
        self.left, self.top = lang.select(is_real, left, 0), lang.select(is_real, top, 0)
        self.rows = lang.select(is_real, lang.minimum(rows, self.height - top), 0)
        self.columns = lang.minimum(run << self.column_bits, self.width - self.left)
        self.image, self.z = _divided(blocks.block(2) if plane is None else plane, depth)
        self.group_bits, self.first_group, self.groups = zero, zero, zero + 1
        if has_groups:
            self.image, number = _divided(self.image, fields.group_blocks.to(int32))
            self.group_bits, most = fields.group_bits.to(int32), fields.block_groups.to(int32)
            self.first_group = number * most
            self.groups = lang.minimum(most, fields.groups.to(int32) - self.first_group)

    def items(self, rows: Value, column_bits: Value, columns: Value) -> Iterator[tuple[Value, Value, Value]]:
        """This thread's share of a rectangle, as a group, a column and a row, each counted from 0.

        It goes down a column, so that what depends on the column alone is worked out once.
        """
        bits, thread, threads = column_bits + self.group_bits, blocks.thread(), blocks.threads()
        for slot in lang.loop(thread & (1 << bits) - 1, columns << self.group_bits, threads):
            group = slot & (1 << self.group_bits) - 1
            with lang.when(group < self.groups):
                for row in lang.loop(thread >> bits, rows, lang.maximum(threads >> bits, 1)):
                    yield group, slot >> self.group_bits, row

    def runs(self) -> Iterator[tuple[Value, list[Value]]]:
        """The group, counted from the block's first, and the (x, y, z) of each run that this thread makes."""
        for group, column, row in self.items(self.rows, self.column_bits, (self.columns + self.run - 1) // self.run):
            yield group, [self.left + column * self.run, self.top + row, self.z]


def _divided(number: Value, divisor: Value) -> tuple[Value, Value]:
    """The quotient and the remainder. Dividing takes dozens of instructions, and is seldom needed."""
    quotient = lang.Variable(number)
    with lang.when(divisor > 1):
        quotient.value = (number.to(lang.uint32) // divisor.to(lang.uint32)).to(int32)
    return quotient.value, number - quotient.value * divisor
