"""Choose and compile the stages of a resize. Nothing here depends on sizes, except through a few coarse classes."""

from __future__ import annotations

import functools
import math
import struct
from dataclasses import replace
from typing import Any, NamedTuple

from rewarp import lang, targets
from rewarp.arrays import Element
from rewarp.kernels.separable import (
    across,
    driver,
    nearest,
    permuted,
    permuted_floats,
    permuted_quads,
    streamed,
    tables,
    transposed,
)
from rewarp.kernels.separable.fetch import Source, fetch_rows
from rewarp.kernels.separable.records import (
    RESULT_COLUMNS,
    RESULT_ROWS,
    RING_ROWS,
    SLACK,
    SOURCE_COLUMNS,
    WINDOW_COLUMNS,
    Needs,
    Resize,
    Stage,
    stage,
)
from rewarp.kernels.separable.strategy import Along, units_for
from rewarp.kernels.separable.sums import unit_length
from rewarp.kernels.separable.transfer import Form, Transfer, store_rows
from rewarp.model.arithmetic import BYTE, Arithmetic, Pass
from rewarp.model.separable import Alpha, Ending

LONG_RUN = 512
"""Elements in a row from which on its length makes no difference to the pipeline."""


class Shape(NamedTuple):
    """All that decides which kernels a problem runs."""

    epoch: int  # stands for the target
    arithmetic: Arithmetic
    along: Along
    channels: int  # 0 for more than four
    source: Element
    source_form: Form
    result: Element
    result_form: Form
    rules: tuple[tuple[Any, Any, str | None], ...]  # each axis' filter, placement and border
    alpha: Alpha | None
    rounded: Element
    requantises: bool
    ending: Ending | None
    source_bits: int  # in the number of elements in the shortest run of a source row that a tile can have
    result_bits: int  # likewise
    has_long_windows: bool  # of rows, but few of them overlap
    dropped: int  # how many of the last channels the result lacks

    @property
    def is_staged(self) -> bool:
        """Whether the source's rows are already as the first pass reads them."""
        is_packed = self.source_form == "packed" and self.source == self.arithmetic.staged
        return is_packed and self.alpha in (None, "premultiplied")

    @property
    def source_elements(self) -> int:
        return 1 << self.source_bits - 1

    @property
    def result_elements(self) -> int:
        return 1 << self.result_bits - 1


class Step(NamedTuple):
    name: str
    function: int
    element_size: int  # of what it writes; 0 if it writes nothing
    columns: int
    group: int = 1
    block: int = 0  # elements that it writes at once, even to a shorter row
    work_size: int = 2 * SLACK
    column_size: int = 0


class Pipeline(NamedTuple):
    names: tuple[str, ...]
    preparer: int
    driver: int
    tables: tuple[tuple[Any, ...], ...]  # each axis' `table_constants`
    record: bytes  # the rest of a `Resize` from `packer` on, and the stages
    permute_bytes: tuple[int, int]  # for each element, at most: so many, and so many more for each tap
    has_constants: bool


@functools.lru_cache(1024)
def pipeline(key: tuple[Any, ...]) -> Pipeline:
    """`key` holds the fields of a `Shape`."""
    shape = Shape(*key)
    if shape.source.size not in (1, 2, 4, 8):  # only ever copied, so as bytes
        shape = shape._replace(source=BYTE, result=BYTE, arithmetic=replace(shape.arithmetic, staged=BYTE, summed=BYTE))
    arithmetic, along, rank = shape.arithmetic, shape.along, len(shape.rules)
    early, late, least, packer = _steps(shape)
    steps = early + late
    # Short rows go in larger groups, to repay the calls.
    fewest = 4 if 1 << max(shape.source_bits, shape.result_bits) > LONG_RUN else 16
    early_rows, late_rows = (max(fewest, *(step.group for step in part)) for part in (early, late))
    rows = [*[early_rows] * (len(early) - 1), RING_ROWS, *[late_rows] * (len(late) - 1), RESULT_ROWS]
    rows = [count if step.element_size else 0 for step, count in zip(steps, rows, strict=True)]
    needs = Needs(
        least_elements=least,
        has_early_work=len(early) > 1 or bool(arithmetic.depth),
        reads_in_turn=len(early) > 1 and shape.is_staged and not arithmetic.depth,
        has_state=shape.ending == "argmax",
        ring_columns=early[-1].columns,
        ring_size=early[-1].element_size,
        buffers=_buffer_bytes(steps, rows),
        buffer_rows=sum(max(count, 0) for count in rows),
        column_size=max(step.column_size for step in steps),
        least_work=max(step.work_size for step in steps),
        plane_size=arithmetic.staged.size if arithmetic.depth else 0,
    )
    record = struct.pack("5q", packer, early_rows, late_rows, len(early), len(steps)) + lang.pack(needs)
    record += bytes(lang.size_of(Resize) - lang.offset_of(Resize, "permutes"))
    for step, count in zip(steps, rows, strict=True):
        record += lang.pack(Stage(step.function, count, step.element_size, step.columns, step.group))
    passes = (arithmetic.depth, arithmetic.height, arithmetic.width)[-rank:]
    sparse_from = (math.inf, 1.0, -1.0 if along.move else math.inf)[-rank:]
    constants = tuple(
        tables.table_constants(*rule, one_pass.weights if one_pass else None, threshold)
        for rule, one_pass, threshold in zip(shape.rules, passes, sparse_from, strict=True)
    )
    return Pipeline(
        tuple(step.name for step in steps),
        targets.kernel(driver.prepare),
        targets.kernel(driver.drive),
        constants,
        record,
        _permute_bytes(along) if packer else (0, 0),
        shape.requantises or any(border == "constant" for _, _, border in shape.rules),
    )


def _permute_bytes(along: Along) -> tuple[int, int]:
    if along.strategy != "permuted floats":
        return 17, 3
    tap_size = 4 * (along.fetch.loads + 1)
    return 8 + (0 if along.fetch.is_all else along.fetch.taps - 1) * tap_size, tap_size


def _buffer_bytes(steps: list[Step], rows: list[int]) -> tuple[int, int, int]:
    sizes = [0, 0, 0]
    for step, count in zip(steps, rows, strict=True):
        sizes[step.columns] += max(count, 0) * step.element_size
    return sizes[0], sizes[1], sizes[2]


def _steps(shape: Shape) -> tuple[list[Step], list[Step], int, int]:
    """The early and late steps, the elements that a tile must read from each source row, and the packer."""
    arithmetic, along = shape.arithmetic, shape.along
    depth, height = arithmetic.depth, arithmetic.height
    height_is_first = bool(height and (arithmetic.height_first or along.strategy == "none"))
    size = (depth.target if depth else arithmetic.staged).size

    fetch, least = _fetch(shape, size, depth or (height if height_is_first and not along.move else None))
    reads_source = height_is_first and not (fetch.element_size or along.move)
    early, late = [fetch], [_across_rows(shape, height_is_first, reads_source)]
    if along.move and along.strategy != "gather":
        early.append(_gather(along, size, WINDOW_COLUMNS))
    width, packer = _along_rows(shape, size)
    if width:
        (late if height_is_first or not height else early).append(width)
    return early, late + _store(shape, late[-1]), least, packer


def _fetch(shape: Shape, size: int, reader: Pass | None) -> tuple[Step, int]:
    """`reader` is a pass across source rows. It reads whole units, so tiles are widened, or short rows copied."""
    staged, depth = shape.arithmetic.staged, shape.arithmetic.depth
    units = units_for(reader, shape.source_elements) if reader else 0
    least = units * unit_length(reader) if reader else 0
    is_short, alpha = least > shape.source_elements, None if shape.alpha == "premultiplied" else shape.alpha
    is_direct = shape.is_staged and not is_short
    load = None if is_direct else Transfer(shape.source_form, shape.channels, shape.source, staged, alpha)
    borders = tuple(border or "edge" for _, _, border in shape.rules)
    function = stage(fetch_rows, Source(staged, load, borders, depth, units if depth else 0))
    is_in_place = is_direct and least > 0 and not depth and set(borders) == {"edge"}
    return Step("fetch", function, 0 if is_in_place else size, SOURCE_COLUMNS), 0 if is_short else least


def _across_rows(shape: Shape, is_first: bool, reads_source: bool) -> Step:
    step, columns = shape.arithmetic.height, WINDOW_COLUMNS if is_first else RESULT_COLUMNS
    if not step:
        return Step("choose", stage(across.choose_rows), 0, columns)
    elements, size = shape.source_elements if is_first else shape.result_elements, step.target.size
    has_one_limb = step.weights.size * step.weights.limbs == 2
    if is_first and shape.has_long_windows and elements >= LONG_RUN and step.source == BYTE and has_one_limb:
        function = stage(streamed.filter_streamed, step)
        return Step("streamed height", function, size, columns, streamed.GROUP_ROWS, LONG_RUN, streamed.WORK_SIZE)
    units = units_for(step, elements)
    function = stage(across.filter_height, step, units, columns, reads_source)
    return Step("height", function, size, columns, 1, units * unit_length(step))


def _store(shape: Shape, last: Step) -> list[Step]:
    """None if the last step can write the result itself."""
    summed, alpha = shape.arithmetic.summed, None if shape.alpha == "premultiplying" else shape.alpha
    is_plain = not (alpha or shape.requantises or shape.ending) and summed == shape.result
    if is_plain and shape.result_form == "packed" and last.element_size and last.block <= shape.result_elements:
        return []
    changes = alpha, shape.rounded if shape.ending else None, shape.requantises, shape.ending, shape.dropped
    function = stage(store_rows, Transfer(shape.result_form, shape.channels, summed, shape.result, *changes))
    return [Step("store", function, shape.result.size, RESULT_COLUMNS)]


def _gather(along: Along, size: int, columns: int) -> Step:
    function = stage(nearest.gather, size, along.move, along.is_single)
    return Step("gather", function, size, columns, nearest.GROUP_ROWS, 2 * LONG_RUN * along.spills)


def _along_rows(shape: Shape, size: int) -> tuple[Step | None, int]:
    """The step, and the function that makes its permutes."""
    along, step, channels, width = shape.along, shape.arithmetic.width, shape.channels, targets.current().width

    def packer(body: Any, *constants: Any) -> int:
        return targets.compiled(body, [lang.pointer], *constants)

    def made(function: int, group: int = 1, block: int = 0) -> Step:
        return Step(along.strategy, function, step.target.size if step else size, RESULT_COLUMNS, group, block)

    if along.strategy == "pick":
        return made(stage(nearest.pick, size, along.unrolled), nearest.GROUP_ROWS), packer(nearest.pack_picks, size)
    if not step:
        return _gather(along, size, RESULT_COLUMNS) if along.move else None, 0
    if along.strategy == "permuted":
        function = stage(permuted.filter_permuted, step, along.fetch, channels, along.unrolled)
        packs = packer(permuted.pack_units, along.fetch, step.weights.limbs, channels)
        return made(function, permuted.group_rows(step), width // 2), packs
    if along.strategy == "permuted quads":
        function = stage(permuted_quads.filter_permuted, step, along.fetch, channels, along.unrolled)
        packs = packer(permuted_quads.pack_units, step.weights.limbs, channels)
        return made(function, permuted_quads.GROUP_ROWS, width // 4), packs
    if along.strategy == "permuted floats":
        function = stage(permuted_floats.filter_permuted, step, along.fetch, channels)
        packs = packer(permuted_floats.pack_units, along.fetch, step.source.size, channels)
        return made(function, permuted_floats.GROUP_ROWS, width // 4), packs
    if along.strategy == "pixels":
        return made(stage(across.filter_pixels, step, channels, along.unrolled), across.PIXEL_ROWS), 0
    if along.strategy == "wide":
        return made(stage(across.filter_wide_pixels, step, along.unrolled)), 0
    function = stage(transposed.filter_transposed, step, channels)
    sizes = transposed.group_rows(step, channels), transposed.block_length(step, step.target.size)
    return made(function, *sizes)._replace(column_size=transposed.column_size(step, channels)), 0
