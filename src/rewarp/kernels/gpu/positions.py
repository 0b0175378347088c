"""Position sources for one thread, and the operands that they come from."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from rewarp import lang
from rewarp.arrays import Pointer
from rewarp.kernels.gpu.access import Access, View
from rewarp.kernels.sampling.sources import read_matrix
from rewarp.kernels.sampling.staging import Strides, strides_of
from rewarp.lang import Fields, Type, Value, float64
from rewarp.model.grid import from_x
from rewarp.model.positions import Maps, Matrix, PackedMaps
from rewarp.model.sampling import Sampling
from rewarp.targets.gpu import Table

_MATRIX_BYTES = 128  # of the largest


class Placing(NamedTuple):
    """A part of a job's record. A single matrix from the host follows the whole record, which saves copying it."""

    maps: tuple[Strides, Strides, Strides]
    origin: tuple[int, int, int]  # of the result


class Origin(NamedTuple):
    """What a kernel is specialised on."""

    maps: tuple[Access, ...]  # one for each operand; none for a matrix in the record
    offset: Type

    def at(self, offsets: Sequence[int]) -> Origin:
        """For operands at these offsets, of which a matrix in the record has none."""
        return self._replace(maps=tuple(map(Access.at, self.maps, offsets)))


def _counts(source: object, maps: int, rank: int) -> list[int]:
    """How many numbers each map holds for a pixel."""
    if isinstance(source, PackedMaps):
        return [2, 1]
    return [rank] if maps == 1 and isinstance(source, Maps) else [1] * maps


def plan(problem: Sampling, offset: Type) -> tuple[Origin, Placing]:
    x, y, z = [*map(strides_of, problem.maps), *[Strides(0, 0, 0, 0, 0)] * 3][:3]
    accesses = tuple(map(Access.of, problem.maps, _counts(problem.positions, len(problem.maps), problem.rank)))
    return Origin(accesses, offset), Placing((x, y, z), from_x(problem.result_origin, 0))


def split_matrix(problem: Sampling, operands: tuple[Any, ...]) -> tuple[bytes, tuple[Any, ...]]:
    """For one call: what to put behind the record, and the operands that are left."""
    first = operands[0]
    if type(problem.positions) is Matrix and problem.maps[0].batch == 1:
        if type(first) is not Pointer:
            return first.tobytes(), operands[1:]
        if type(first.buffer) is Table:
            return first.buffer.contents[first.offset : first.offset + _MATRIX_BYTES].tobytes(), operands[1:]
    return b"", operands


class Positions:
    def __init__(
        self, source: Matrix | Maps, origin: Origin, job: Any, behind: Value, operands: Sequence[Value], image: Value
    ) -> None:
        """`job` has the fields `placing` and `image`, and `behind` is the end of its record."""
        self._source, self._axes, self._origin = source, job.image.axes, job.placing.origin
        self._views = [
            View.of(access, operands[place], job.placing.maps[place], image, origin.offset)
            for place, access in enumerate(origin.maps)
        ]
        self._matrix = self._views[0].address if self._views else behind

    def matrix(self, rank: int) -> list[list[Value]]:
        assert isinstance(self._source, Matrix)
        return read_matrix(self._source, rank, self._matrix)

    def absolute(self, index: Sequence[Value]) -> list[Value]:
        """An output's index in the whole result."""
        return [(place + self._origin[axis].to(lang.int32)).to(float64) for axis, place in enumerate(index)]

    def at(self, index: Sequence[Value], bias: float) -> list[Value]:
        """`index` is (x, y[, z]) in the result's window."""
        source, rank, whole = self._source, len(index), self.absolute(index)
        axes: list[Fields] = [self._axes[axis] for axis in range(rank)]
        if isinstance(source, Maps):
            counts = _counts(source, len(self._views), rank)
            maps = [view.read(view.offset(*index), count) for view, count in zip(self._views, counts, strict=True)]
            if isinstance(source, PackedMaps):
                maps[0] = [lang.concatenate(maps[0]).bitcast(lang.int32)]
            stored = source.unpack([value for values in maps for value in values])
            return [
                source.at(stored[number], number, whole[number], axis.scale, axis.centre, bias)
                for number, axis in enumerate(axes)
            ]
        if source.is_exact:
            return source.at(self.matrix(rank), whole, [bias] * rank)
        return source.adjusted_at(self.matrix(rank), whole, [axis.centre for axis in axes], bias)
