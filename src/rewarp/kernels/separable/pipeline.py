"""Choose and compile the stages of a resize. Nothing here depends on sizes, except through a few coarse classes."""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple

from rewarp import targets
from rewarp.arrays import Element
from rewarp.kernels.separable import across, nearest, permuted, transposed
from rewarp.kernels.separable.driver import drive
from rewarp.kernels.separable.fetch import Source, fetch_rows
from rewarp.kernels.separable.permuted import Fetch
from rewarp.kernels.separable.records import RESULT_COLUMNS, SOURCE_COLUMNS, WINDOW_COLUMNS, stage
from rewarp.kernels.separable.sums import unit_length
from rewarp.kernels.separable.transfer import Form, Transfer, store_rows
from rewarp.model.arithmetic import Arithmetic, Pass
from rewarp.model.separable import Alpha

Strategy = Literal["none", "pick", "gather", "permuted", "transposed", "wide"]


class Along(NamedTuple):
    """How to work along the rows."""

    strategy: Strategy
    fetch: Fetch | None = None
    count: int = 0  # for "permuted", the pairs of taps if they are few; for "wide", units at a time
    move: int = 0  # if not 0, windows are first gathered this many bytes at a time
    is_single: bool = False  # and one move covers a window
    spills: bool = False  # and more


class Shape(NamedTuple):
    """All that decides which kernels a problem runs."""

    target: str
    arithmetic: Arithmetic
    along: Along
    channels: int  # 0 for more than four
    source: Element
    source_form: Form
    result: Element
    result_form: Form
    borders: tuple[str, ...]
    alpha: Alpha | None
    rounded: Element
    requantises: bool
    finish: Literal["scale", "threshold", "argmax"] | None
    source_elements: int  # in the shortest run of a source row that a tile can have, as a power of two up to a limit
    result_elements: int  # likewise


class Step(NamedTuple):
    name: str
    function: int
    element_size: int  # of what it writes; 0 if it writes nothing
    columns: int
    group: int = 1


class Pipeline(NamedTuple):
    driver: int
    early: tuple[Step, ...]
    late: tuple[Step, ...]
    early_rows: int
    late_rows: int
    least_elements: int  # that a tile must read from each source row
    reads_in_place: bool  # whether the ring points into the source, and nothing reads past a tile's columns
    packer: int | None


def units_for(step: Pass, elements: int) -> int:
    """How many units to sum at once: enough independent sums to hide their latency, unless the run is too short."""
    if step.weights.type.is_float:
        most = 4
    else:
        most = 1 if step.weights.limbs == 2 and targets.current().registers < 32 else 2
    return most if elements >= most * unit_length(step) else 1


@functools.lru_cache(1024)
def pipeline(shape: Shape) -> Pipeline:
    arithmetic, along = shape.arithmetic, shape.along
    staged, depth, height, _, height_first, summed = arithmetic
    source_elements, result_elements = shape.source_elements, shape.result_elements
    is_first = bool(height and height_first)
    columns, elements = (WINDOW_COLUMNS, source_elements) if is_first else (RESULT_COLUMNS, result_elements)
    units = units_for(height, elements) if height else 0
    depth_units = units_for(depth, source_elements) if depth else 0

    # A filter across rows that are shorter than its unit would read past them.
    reader = depth or (height if is_first or along.strategy == "none" else None)
    least = (depth_units or units) * unit_length(reader) if reader and (depth or not along.move) else 0
    is_short = least > (source_elements if depth else elements)
    alpha = None if shape.alpha == "premultiplied" else shape.alpha
    is_direct = shape.source_form == "packed" and shape.source == staged and not alpha and not is_short
    load = None if is_direct else Transfer(shape.source_form, shape.channels, shape.source, staged, alpha)
    size = depth.target.size if depth else staged.size
    early = [
        Step("fetch", stage(fetch_rows, Source(staged, load, shape.borders, depth, depth_units)), size, SOURCE_COLUMNS)
    ]
    if along.move:
        function = stage(nearest.gather, size, along.move, along.is_single)
        gather = Step("gather", function, size, WINDOW_COLUMNS, nearest.GROUP_ROWS)
    width_step, block, packer = _along_rows(shape, size)
    if along.strategy == "gather":
        width_step = gather._replace(columns=RESULT_COLUMNS)
    elif along.move:
        early.append(gather)

    if height:
        late = [Step("height", stage(across.filter_height, height, units, columns), height.target.size, columns)]
    else:
        late = [Step("choose", stage(across.choose_rows), 0, columns)]
    if width_step:
        (late if is_first or not height else early).append(width_step)
    if height and late[-1].name == "height":
        block = units * unit_length(height)

    is_plain = not (shape.alpha or shape.requantises or shape.finish) and summed == shape.result
    writes_result = (
        late[-1].element_size and block <= result_elements and not (along.strategy == "gather" and along.spills)
    )
    if not (is_plain and writes_result and shape.result_form == "packed"):
        rounded = shape.rounded if shape.finish else None
        store = Transfer(
            shape.result_form,
            shape.channels,
            summed,
            shape.result,
            shape.alpha,
            rounded,
            shape.requantises,
            shape.finish,
        )
        late.append(Step("store", stage(store_rows, store), shape.result.size, RESULT_COLUMNS))
    early_rows, late_rows = (max(4, *(step.group for step in steps)) for steps in (early, late))
    in_place = is_direct and not depth and least > 0 and set(shape.borders) == {"edge"}
    return Pipeline(
        targets.kernel(drive), tuple(early), tuple(late), early_rows, late_rows, least * is_direct, in_place, packer
    )


def _along_rows(shape: Shape, size: int) -> tuple[Step | None, int, int | None]:
    """The stage, how many elements it writes at once, and the kernel that makes its table."""
    along, step, width = shape.along, shape.arithmetic.width, targets.current().width
    if along.strategy == "pick":
        function = stage(nearest.pick, size)
        return Step("pick", function, size, RESULT_COLUMNS, nearest.GROUP_ROWS), 0, targets.kernel(nearest.pack_picks)
    if not step:
        return None, 0, None
    packer, group, block = None, 1, 0
    if along.fetch:
        function = stage(permuted.filter_permuted, step, along.fetch, shape.channels, along.count)
        packer = targets.kernel(permuted.pack_units, along.fetch, step.weights.limbs, shape.channels)
        group, block = permuted.group_rows(step), width // 2
    elif along.strategy == "transposed":
        function = stage(transposed.filter_transposed, step, shape.channels)
        group, block = transposed.group_rows(step), transposed.block_length(step, step.target.size)
    else:
        function = stage(across.filter_wide_pixels, step, along.count)
    return Step(along.strategy, function, step.target.size, RESULT_COLUMNS, group), block, packer
