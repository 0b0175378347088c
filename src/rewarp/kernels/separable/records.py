"""What the stages of a resize are told at run time, and the form that they all have."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from rewarp import lang, targets
from rewarp.lang import Address, Array, Fields, Value, int64, pointer
from rewarp.targets.compiler import Body

SLACK = 128
"""Bytes past the end of a row that a stage may write. Rows in scratch memory have them to spare."""

MOST_ROWS = 32
"""Rows in one call of a stage. Its lists are padded to whole groups by repeating the last row."""


class Table(NamedTuple):
    """The windows of one axis: where they are, and how to make them. See `tables.Windows`."""

    terms: tuple[float, float, float]
    step: float
    stretch: float
    length: int  # of the whole source
    taps: int
    outputs: int
    first: int  # the first output's index in the whole result
    whole: int  # outputs there
    # From `tables.table_constants`:
    weigher: Address  # fills the table; 0 for an axis that the problem lacks
    tap_size: int  # bytes in a weight
    is_clipped: bool  # windows end with the source
    sparse_from: float  # the step, in windows, beyond which it is sparse
    # From `tables.fill_table`:
    entries: Address
    weights: Address
    stride: int  # bytes between the weights of neighbouring outputs
    end: int  # windows are cut off here, in the source's numbering
    is_sparse: bool  # windows are so far apart that the pixels in them are renumbered: output * taps + tap


class Place(NamedTuple):
    """How to find a pixel in an array, in bytes."""

    offset: int  # of the pixel whose indices are all zero, whether or not it is in memory
    batch: int
    channel: int
    depth: int
    row: int
    pixel: int
    element: int  # within a pixel


class Needs(NamedTuple):
    """What a list of stages asks of the tiling."""

    least_elements: int  # that a tile must read from each source row; if not 0, nothing reads past them
    has_early_work: bool  # rows that two strips share are worked on twice
    reads_in_turn: bool  # the stage along the rows reads each source row where it lies
    has_state: bool
    ring_columns: int  # the numbering of the columns in the ring's buffer
    ring_size: int  # and the size of its elements; 0 if the ring points into the source
    buffers: tuple[int, int, int]  # in the other buffers, bytes for each element of a column in each numbering
    buffer_rows: int
    column_size: int  # bytes of work area for each element that is transposed
    least_work: int  # bytes of work area for the stages that need no more for more columns
    plane_size: int  # for each element that the depth pass reads


class Tiling(NamedTuple):
    tasks: int
    scratch: int
    strip_height: int
    strips: int
    tile_width: int
    tiles: int  # across a strip; the last takes the columns left over
    units: int  # tiles in all
    units_per_task: int
    ring_rows: int
    ring_mask: int
    source_columns: int  # the most that a tile has
    window_columns: int
    result_columns: int
    least_columns: int  # a tile reads at least this many
    overread: int  # bytes past the columns of a tile that a stage may read
    chunk: int  # outputs that a transposing stage takes at once
    work_size: int  # scratch for whichever stage is running
    state_size: int  # and for an argmax


class Resize(NamedTuple):
    """A job. A `Stage` for each of its stages follows it."""

    source: Place
    result: Place
    depth: Table
    height: Table
    width: Table
    source_end: int
    images: int
    channels: int  # in a pixel; those of a planar image are planes instead
    planes: int
    inner_planes: int  # those that one tile goes through, for an argmax
    step: float  # no two neighbouring columns' centres are further apart
    grain: int  # tiles start at multiples of this
    threads: int
    memory: Address  # for the tables and the permutes
    constants: Address  # float64: gain, offset, level, then each channel's fill, gain and offset
    # From the pipeline:
    packer: Address  # makes the permutes from the width's windows; 0 if there are none
    early_rows: int  # how many rows go through the stages before the ring at once
    late_rows: int  # and through those after it
    early_stages: int
    stages: int
    needs: Needs
    # From `driver.prepare`:
    permutes: Address
    tiling: Tiling


class Stage(NamedTuple):
    function: Address
    rows: int  # in its buffer, which are used in turn; or one of the constants below
    element_size: int
    columns: int  # in which of the three numberings its rows' columns are
    group: int  # it takes rows in multiples of this power of two


RING_ROWS, RESULT_ROWS = -1, -2
SOURCE_COLUMNS, WINDOW_COLUMNS, RESULT_COLUMNS = range(3)


class Tile(NamedTuple):
    """The part of the job in hand. Columns are counted in the source, as windows number them, and in the result."""

    firsts: tuple[int, int, int]
    ends: tuple[int, int, int]
    source: Address  # of this plane
    source_end: Address
    plane: int
    depth: int
    top: int
    ring: Address
    """Pointers to the rows that windows cover, by number modulo the ring's length. They are there twice over, so that
    a window's are consecutive, and the one past the newest is safe to read through."""
    state: Address
    ahead: int  # bytes from a row that the stage along the rows reads to the one that it should prefetch


class Call(NamedTuple):
    """A stage's arguments. A row's pointer is where its column 0 would be, so that stages never mind the buffer."""

    job: Any  # a `Resize`
    tile: Any  # a `Tile`
    sources: Array
    targets: Array  # a stage that has nothing to change may replace these with rows that exist already
    first_row: Value
    rows: Value
    work: Value


def stage(body: Body, *constants: Hashable) -> int:
    """Compile `body(*constants, call)`."""
    return targets.compiled(_enter, (pointer,) * 4 + (int64, int64, pointer), body, *constants)


def _enter(body: Body, *arguments: Any) -> None:
    *constants, job, tile, sources, rows_out, first_row, rows, work = arguments
    lists = Array(sources, pointer), Array(rows_out, pointer)
    body(*constants, Call(Fields(job, Resize), Fields(tile, Tile), *lists, first_row, rows, work))


def row_size(size: Any) -> Any:
    """Bytes for a row in scratch memory. An odd number of cache lines spreads rows over all of the cache's sets."""
    return size + (SLACK + 63) & -64 | 64


def overlapping(first: Value, end: Value, step: int) -> Iterator[Value]:
    """Loop over blocks of `step`, moving the last back to end at `end`. A run shorter than one is overrun."""
    last = lang.maximum(end - step, first)
    for start in lang.loop(first, end, step):
        yield lang.minimum(start, last)
