"""`deformable_conv2d`: sample each tap of each output, then multiply by the kernel as a matrix."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewarp import arrays
from rewarp.arrays import Geometry, dense_strides
from rewarp.compat._sampling import Sampler, as_array, first_image
from rewarp.compat.tvm.tensors import check_float, plane_layout
from rewarp.model import formats
from rewarp.model.adjustments import Cut
from rewarp.model.arithmetic import FLOATS
from rewarp.model.grid import Grid
from rewarp.ops import arguments, devices, sampling
from rewarp.ops.arguments import Array
from rewarp.ops.conventions import LINEAR
from rewarp.ops.engine import Recipe, run
from rewarp.ops.layout import layout_of, parse_layout
from rewarp.ops.separable import perform

_SAMPLER = Sampler(LINEAR, "constant", (Cut(after=1),))


def deformable_conv2d(
    data: Array,
    offset: Array,
    kernel: Array,
    strides: int | Sequence[int] = 1,
    padding: int | Sequence[int] | str = 0,
    dilation: int | Sequence[int] = 1,
    deformable_groups: int = 1,
    groups: int = 1,
    out_dtype: Any = None,
    layout: str = "NCHW",
    *,
    out: Array = None,
) -> Array:
    """A convolution whose taps are moved by `offset`. Those before the first pixel are 0, and after the last they fade.

    The offset has the result's size and the data's layout. Its channels run over the groups, the kernel's rows, its
    columns, then dy and dx. The kernel is OIHW for "NCHW" and HWIO for "NHWC".

    >>> import numpy as np
    >>> offset = np.float32([[[[0, 0]], [[0.5, 0.5]]]])
    >>> deformable_conv2d(np.float32([[[[2, 4]]]]), offset, np.float32([[[[10]]]]))
    array([[[[30., 20.]]]], dtype=float32)
    """
    options = strides, padding, dilation, deformable_groups, groups, out_dtype, layout
    return run(_plan, options, out, data, offset, kernel)


def _integers(name: str, given: Any, counts: tuple[int, ...], least: int) -> tuple[int, ...]:
    numbers = given if type(given) is tuple else (given,) * counts[0]
    if len(numbers) not in counts or not all(arguments.is_whole(number) and number >= least for number in numbers):
        raise ValueError(f"{name} is {given!r}, but must be one integer or {counts[0]}, and at least {least}")
    return tuple(map(int, numbers))


def _undeformed(strides: Any, padding: Any, dilation: Any, taps: Sequence[int], size: Sequence[int]) -> list[Any]:
    """The y and the x of each tap of each output, as arrays that broadcast to `(*taps, *size)`."""
    steps, gaps = _integers("strides", strides, (2,), 1), _integers("dilation", dilation, (2,), 1)
    if isinstance(padding, str):
        is_same = arguments.choice("padding", padding, ("VALID", "SAME")) == "SAME"
        padding = tuple(((count - 1) * gap + 1) // 2 * is_same for count, gap in zip(taps, gaps, strict=True))
    pads, indices = _integers("padding", padding, (2, 4), 0), np.indices((*taps, *size), sparse=True)
    return [indices[2 + axis] * steps[axis] - pads[axis] + indices[axis] * gaps[axis] for axis in range(2)]


def _dense(letters: str, lengths: dict[str, int], element: arrays.Element) -> Grid:
    shape = tuple(lengths[letter] for letter in letters)
    return parse_layout(letters).grid(Geometry(shape, dense_strides(shape, element.size), element))


def _plan(given: Any, data: Geometry, offset: Geometry, kernel: Geometry, out: Geometry | None) -> Recipe:
    strides, padding, dilation, groups, kernel_groups, dtype, letters = given
    layout, is_planar = plane_layout(data, letters), letters == "NCHW"
    source, moves = layout.grid(data), layout_of(offset, letters, 2, "offset").grid(offset)
    weights = layout_of(kernel, "NCHW" if is_planar else "HWCN", 2, "kernel").grid(kernel)
    shape = tuple(
        weights.batch if letter == "C" else length for letter, length in zip(letters, data.shape, strict=True)
    )
    result = layout.result(data._replace(shape=shape), moves.size, arrays.element_of(dtype or data.element).native, out)
    for name, array in (("data", data), ("offset", offset), ("kernel", kernel), ("out_dtype", result)):
        check_float(name, array)
    arguments.choice("groups", kernel_groups, (1,))
    (groups,) = _integers("deformable_groups", groups, (1,), 1)
    if source.channels % groups:
        raise ValueError(f"deformable_groups is {groups!r}, but must divide the data's {source.channels} channels")
    if weights.channels != source.channels or 0 in kernel.shape[is_planar : 3 + is_planar]:
        raise ValueError(f"kernel has shape {kernel.shape}, but needs taps for the data's {source.channels} channels")
    taps, pixels = math.prod(weights.size), math.prod(moves.size)
    if (moves.batch, moves.channels) != (source.batch, 2 * groups * taps):
        raise ValueError(
            f"offset has shape {offset.shape}, but needs a batch of {source.batch} and {2 * groups * taps} channels"
        )

    # For one image, the sampler's batch is the groups, its rows the taps and its columns the outputs.
    working, position = (
        FLOATS[formats.float_for(data.element, result.element)],
        FLOATS[formats.float_for(offset.element)],
    )
    lengths = {"N": groups, "C": source.channels // groups, "H": taps, "W": pixels}
    order = "NCHW" if is_planar or devices.planning.device else "WHNC"
    target, maps = _dense(order, lengths, working), _dense("NHW", lengths, position)
    inner = sampling.recipe(_SAMPLER.problem(first_image(source, groups), target, [maps, maps]), result)
    bases = [base.astype(position.name) for base in _undeformed(strides, padding, dilation, weights.size, moves.size)]
    if devices.planning.device and inner.work:
        on_device = devices.recipes().Convolution(inner.work, source, moves, weights, layout.grid(result), bases)
        return inner._replace(work=on_device, problem=None)

    def work(outputs: Any, images: Any, offsets: Any, matrix: Any) -> None:
        outputs, offsets = as_array(outputs, result), np.moveaxis(as_array(offsets, offset), layout.channel or 0, 1)
        offsets = offsets.reshape(source.batch, groups, *weights.size, 2, *moves.size)
        matrix = as_array(matrix, kernel).astype(working.name, copy=False)
        y, x = np.empty((2, groups, *weights.size, *moves.size), position.name)
        columns = np.empty(source.channels * taps * pixels, working.name)
        for image in range(source.batch):
            for axis, positions in enumerate((y, x)):
                np.add(offsets[image, :, :, :, axis], bases[axis], out=positions)
            perform(inner, columns, arrays.address(images) + image * source.batch_stride, x, y)
            if is_planar:
                product = matrix.reshape(weights.batch, -1) @ columns.reshape(-1, pixels)
            else:
                product = columns.reshape(pixels, -1) @ matrix.reshape(-1, weights.batch)
            outputs[image] = product.reshape(result.shape[1:])

    return Recipe(
        result,
        work if inner.work else None,
        lambda: f"for each image, {inner.explain()}\nthen NumPy's product of the samples and the kernel",
        inner.memory + sum(base.nbytes for base in bases),
    )
