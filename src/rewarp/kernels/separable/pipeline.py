"""Choose and compile the stages of a resize. Nothing here depends on sizes, except through a few coarse classes."""

from __future__ import annotations

import functools
import math
import struct
from dataclasses import replace
from typing import Any, NamedTuple

from rewarp import lang, targets
from rewarp.arrays import Element
from rewarp.kernels.separable import across, driver, nearest, permuted, permuted_floats, streamed, tables, transposed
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
from rewarp.model.arithmetic import BYTE, Arithmetic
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


class Step(NamedTuple):
    name: str
    function: int
    element_size: int  # of what it writes; 0 if it writes nothing
    columns: int
    group: int = 1
    block: int = 0  # elements that it writes at once, even to a shorter row


class Pipeline(NamedTuple):
    names: tuple[str, ...]
    preparer: int
    driver: int
    tables: tuple[tuple[Any, ...], ...]  # each axis' `table_constants`
    record: bytes  # the rest of a `Resize` from `packer` on, and the stages
    permute_bytes: int  # for each element and tap, at most
    has_constants: bool


@functools.lru_cache(1024)
def pipeline(key: tuple[Any, ...]) -> Pipeline:
    """`key` holds the fields of a `Shape`."""
    shape = Shape(*key)
    if shape.source.size not in (1, 2, 4, 8):  # only ever copied, so as bytes
        shape = shape._replace(source=BYTE, result=BYTE, arithmetic=replace(shape.arithmetic, staged=BYTE, summed=BYTE))
    arithmetic = shape.arithmetic
    early, late, least, in_place, packer = _steps(shape)
    # Short rows go in larger groups, to repay the calls.
    fewest = 4 if 1 << max(shape.source_bits, shape.result_bits) > LONG_RUN else 16
    early_rows, late_rows = (max(fewest, *(step.group for step in steps)) for steps in (early, late))
    rows = [*[early_rows] * (len(early) - 1), RING_ROWS, *[late_rows] * (len(late) - 1), RESULT_ROWS]
    if in_place:
        rows[0] = 0
    steps = early + late
    buffers = [0, 0, 0]
    for step, count in zip(steps, rows, strict=True):
        buffers[step.columns] += max(count, 0) * step.element_size
    passes = (arithmetic.depth, arithmetic.height, arithmetic.width)[-len(shape.rules) :]
    along = shape.along
    sparse_from = (math.inf, 1.0, -1.0 if along.move else math.inf)[-len(shape.rules) :]
    needs = Needs(
        least,
        len(early) > 1 or bool(arithmetic.depth),
        shape.ending == "argmax",
        early[-1].columns,
        early[-1].element_size if RING_ROWS in rows else 0,
        (buffers[0], buffers[1], buffers[2]),
        sum(max(count, 0) for count in rows),
        transposed.column_size(arithmetic.width, shape.channels)
        if arithmetic.width and along.strategy == "transposed"
        else 0,
        streamed.WORK_SIZE if late[0].name == "streamed height" else 2 * SLACK,
        arithmetic.staged.size if arithmetic.depth else 0,
    )
    record = struct.pack("5q", packer, early_rows, late_rows, len(early), len(steps)) + lang.pack(needs)
    record += bytes(lang.size_of(Resize) - lang.offset_of(Resize, "permutes"))
    record += b"".join(
        lang.pack(Stage(step.function, count, *step[2:5])) for step, count in zip(steps, rows, strict=True)
    )
    return Pipeline(
        tuple(step.name for step in steps),
        targets.kernel(driver.prepare),
        targets.kernel(driver.drive),
        tuple(
            tables.table_constants(*rule, one_pass.weights if one_pass else None, threshold)
            for rule, one_pass, threshold in zip(shape.rules, passes, sparse_from, strict=True)
        ),
        record,
        (12 if along.strategy == "permuted floats" else 3) * bool(packer),
        shape.requantises or any(border == "constant" for _, _, border in shape.rules),
    )


def _steps(shape: Shape) -> tuple[list[Step], list[Step], int, bool, int]:
    """The early and late steps, `least_elements`, `reads_in_place`, and the packer."""
    arithmetic, along = shape.arithmetic, shape.along
    staged, depth, height = arithmetic.staged, arithmetic.depth, arithmetic.height
    source_elements, result_elements = 1 << shape.source_bits - 1, 1 << shape.result_bits - 1
    is_first = bool(height and (arithmetic.height_first or along.strategy == "none"))
    columns = WINDOW_COLUMNS if is_first else RESULT_COLUMNS
    units = units_for(height, source_elements if is_first else result_elements) if height else 0
    depth_units = units_for(depth, source_elements) if depth else 0

    # A filter across source rows reads whole units, so shorter rows are copied first.
    reader = depth or (height if is_first and not along.move else None)
    least = (depth_units or units) * unit_length(reader) if reader else 0
    alpha = None if shape.alpha == "premultiplied" else shape.alpha
    is_direct = shape.source_form == "packed" and shape.source == staged and not alpha and least <= source_elements
    load = None if is_direct else Transfer(shape.source_form, shape.channels, shape.source, staged, alpha)
    borders = tuple(border or "edge" for _, _, border in shape.rules)
    size = depth.target.size if depth else staged.size
    early = [Step("fetch", stage(fetch_rows, Source(staged, load, borders, depth, depth_units)), size, SOURCE_COLUMNS)]
    if along.move and along.strategy != "gather":
        early.append(_gather(along, size, WINDOW_COLUMNS))

    may_stream = is_first and shape.has_long_windows and source_elements >= LONG_RUN
    if height and may_stream and height.source == BYTE and height.weights.size * height.weights.limbs == 2:
        function = stage(streamed.filter_streamed, height)
        late = [Step("streamed height", function, height.target.size, columns, streamed.GROUP_ROWS, LONG_RUN)]
    elif height:
        function = stage(across.filter_height, height, units, columns)
        late = [Step("height", function, height.target.size, columns, 1, units * unit_length(height))]
    else:
        late = [Step("choose", stage(across.choose_rows), 0, columns)]
    width, packer = _along_rows(shape, size)
    if width:
        (late if is_first or not height else early).append(width)

    alpha = None if shape.alpha == "premultiplying" else shape.alpha
    is_plain = not (alpha or shape.requantises or shape.ending) and arithmetic.summed == shape.result
    if not (is_plain and shape.result_form == "packed" and late[-1].element_size and late[-1].block <= result_elements):
        rounded = shape.rounded if shape.ending else None
        ends = arithmetic.summed, shape.result, alpha, rounded, shape.requantises, shape.ending, shape.dropped
        function = stage(store_rows, Transfer(shape.result_form, shape.channels, *ends))
        late.append(Step("store", function, shape.result.size, RESULT_COLUMNS))
    in_place = is_direct and not depth and least > 0 and set(borders) == {"edge"}
    return early, late, least * is_direct, in_place, packer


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
        return made(stage(nearest.pick, size, along.count), nearest.GROUP_ROWS), packer(nearest.pack_picks, size)
    if not step:
        return _gather(along, size, RESULT_COLUMNS) if along.move else None, 0
    if along.strategy == "permuted":
        function = stage(permuted.filter_permuted, step, along.fetch, channels, along.count)
        packs = packer(permuted.pack_units, along.fetch, step.weights.limbs, channels)
        return made(function, permuted.group_rows(step), width // 2), packs
    if along.strategy == "permuted floats":
        function = stage(permuted_floats.filter_permuted, step, along.fetch, channels)
        packs = packer(permuted_floats.pack_units, along.fetch, step.source.size, channels)
        return made(function, permuted_floats.GROUP_ROWS, width // 4), packs
    if along.strategy == "pixels":
        return made(stage(across.filter_pixels, step, channels, along.count), across.PIXEL_ROWS), 0
    if along.strategy == "wide":
        return made(stage(across.filter_wide_pixels, step, along.count)), 0
    function = stage(transposed.filter_transposed, step, channels)
    return made(function, transposed.group_rows(step, channels), transposed.block_length(step, step.target.size)), 0
