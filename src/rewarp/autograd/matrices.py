"""Small arrays that PyTorch is recording. Their values are checked later, when the call runs on plain tensors."""

from __future__ import annotations

from typing import Any

import torch

from rewarp.arrays import is_traced
from rewarp.autograd.operation import Tensor
from rewarp.ops import matrices


def numbers_of(name: str, array: Any) -> Tensor:
    """A dense float64 tensor of the same numbers."""
    if not isinstance(array, torch.Tensor):
        given = array if torch.compiler.is_dynamo_compiling() else matrices.numbers_of(name, array)
        return torch.asarray(given, dtype=torch.float64, device="cpu", copy=True).contiguous()
    if array.is_complex() or array.dtype == torch.bool:
        raise TypeError(f"{name} is {array.dtype}, but must hold real numbers, such as float32")
    return array.to("cpu", torch.float64).contiguous()


def to_source(matrix: Any, inverse: bool) -> Any:
    """The matrix from output to source. A square one stays so, since its last row has a gradient too."""
    if not (torch.compiler.is_dynamo_compiling() or is_traced(matrix)):
        return matrices.to_source(matrix, inverse)
    matrix = numbers_of("matrix", matrix)
    matrices.check_shape(tuple(matrix.shape))
    if inverse:
        return matrix
    *batch, rows, columns = matrix.shape
    last = torch.eye(columns, dtype=torch.float64, device="cpu")[rows:].expand(*batch, -1, -1)
    return torch.linalg.inv_ex(torch.cat([matrix, last], -2))[0][..., :rows, :].contiguous()


def rotation(degrees: Any, source: Any, output: Any) -> Tensor:
    """The matrix, from output to source, that turns about these two points. Any of the numbers may be a tensor."""
    angle = numbers_of("degrees", degrees)
    if angle.ndim:
        raise ValueError(f"degrees has shape {tuple(angle.shape)}, but must be one number; warp takes a batch of turns")
    quarters = torch.round(angle.detach() / 90)  # taken apart, so that quarter turns are exact
    rest, turns = torch.deg2rad(angle - 90 * quarters), quarters % 4
    whole_cosine, whole_sine = (turns - 2).abs() - 1, 1 - ((turns + 1) % 4 - 2).abs()
    cosine = rest.cos() * whole_cosine - rest.sin() * whole_sine
    sine = rest.sin() * whole_cosine + rest.cos() * whole_sine
    linear = torch.stack([cosine, -sine, sine, cosine]).view(2, 2)
    return torch.cat([linear, (_point(source) - (linear * _point(output)).sum(1)).unsqueeze(1)], 1)


def _point(point: Any) -> Tensor:
    if len(point) != 2:
        raise ValueError(f"center must be (x, y), not {point!r}")
    return torch.stack([torch.as_tensor(part, dtype=torch.float64, device="cpu") for part in point])
