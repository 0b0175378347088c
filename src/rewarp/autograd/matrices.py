"""Small arrays that PyTorch is recording. Their values are checked later, when the call runs on plain tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from rewarp.arrays import inspect
from rewarp.autograd.operation import Tensor
from rewarp.ops import matrices, warp
from rewarp.ops.layout import layout_of


def numbers_of(name: str, array: Any) -> Tensor:
    """A dense float64 tensor of the same numbers."""
    if not isinstance(array, torch.Tensor):
        given = array if torch.compiler.is_dynamo_compiling() else matrices.numbers_of(name, array)
        return torch.asarray(given, dtype=torch.float64, device="cpu", copy=True).contiguous()
    if array.is_complex() or array.dtype == torch.bool:
        raise TypeError(f"{name} is {array.dtype}, but must hold real numbers, such as float32")
    return array.double().contiguous()


def numbered(boxes: Sequence[Tensor]) -> Tensor:
    """Each image's rows, with its number in front."""
    rows = [numbers_of("boxes", item) for item in boxes]
    return torch.cat([torch.nn.functional.pad(item, (1, 0), value=image) for image, item in enumerate(rows)])


def to_source(matrix: Any, inverse: bool) -> Any:
    """The matrix from output to source. A square one stays so, since its last row has a gradient too."""
    matrix = numbers_of("matrix", matrix)
    matrices.check_shape(tuple(matrix.shape))
    if inverse:
        return matrix
    *batch, rows, columns = matrix.shape
    last = torch.eye(columns, dtype=torch.float64, device=matrix.device)[rows:].expand(*batch, -1, -1)
    return torch.linalg.inv_ex(torch.cat([matrix, last], -2))[0][..., :rows, :].contiguous()


def rotation(x: Tensor, layout: Any, degrees: Any, center: Any, expands: bool) -> tuple[Tensor, tuple[int, int]]:
    """The matrix, from output to source, and the size of `rotate`. The angle and the centre may be tensors."""
    letters = "NCHW"[-x.ndim :] if layout is None else str(layout).upper()
    if len(letters) != x.ndim or "H" not in letters or "W" not in letters:
        layout_of(inspect(x), layout, 2)  # which says what is wrong
    size = own = x.shape[letters.index("H")], x.shape[letters.index("W")]
    angle = numbers_of("degrees", degrees).to(x.device)
    if angle.ndim:
        raise ValueError(f"degrees has shape {tuple(angle.shape)}, but must be one number; warp takes a batch of turns")
    quarters = torch.round(angle.detach() / 90)  # taken apart, so that quarter turns are exact
    rest, turns = torch.deg2rad(angle - 90 * quarters), quarters % 4
    whole_cosine, whole_sine = (turns - 2).abs() - 1, 1 - ((turns + 1) % 4 - 2).abs()
    cosine = rest.cos() * whole_cosine - rest.sin() * whole_sine
    sine = rest.sin() * whole_cosine + rest.cos() * whole_sine
    linear = torch.stack([cosine, -sine, sine, cosine]).view(2, 2)
    if expands:
        size = warp.expanded(*own, *warp.turn(degrees.item() if isinstance(degrees, torch.Tensor) else float(degrees)))
    if expands or center is None:
        source, output = [_point([(width - 1) / 2, (height - 1) / 2], angle) for height, width in (own, size)]
    else:
        source = output = _point(center, angle)
    return torch.cat([linear, (source - (linear * output).sum(1)).unsqueeze(1)], 1), size


def _point(point: Any, like: Tensor) -> Tensor:
    if isinstance(point, (int, float, str)) or getattr(point, "ndim", 1) != 1 or len(point) != 2:
        raise ValueError(f"center must be (x, y), not {point!r}")
    zero = torch.zeros_like(like)
    return torch.stack([zero + (part.to(like.device) if isinstance(part, torch.Tensor) else part) for part in point])
