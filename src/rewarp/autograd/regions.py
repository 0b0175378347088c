"""The gradient of pooling regions. The same sample of every bin of a box is an affine warp, and so one item."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from rewarp.autograd.operation import Gradients, Operation, Tensor
from rewarp.autograd.resampling import Resampling
from rewarp.autograd.tensors import counting
from rewarp.model.positions import Boxes, longest_box


class _Items(Operation):
    """From the boxes' lengths of bin: each item's box and its sample along x and y, and each box's counts of those."""

    keeps_inputs = False

    def __init__(self, samples: int, most: int) -> None:
        self._bounds = samples or 1, samples or most

    def run(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        counts = inputs[0].nan_to_num().ceil().clamp(*self._bounds).long()
        totals = counts.prod(1)
        owners = torch.repeat_interleave(totals)
        numbers, across = counting(len(owners), owners) - (totals.cumsum(0) - totals)[owners], counts[owners, 0]
        return owners, torch.stack([numbers % across, numbers // across], 1), counts


def pull(
    pooling: Boxes, warps: Resampling, needs: Sequence[bool], gradient: Tensor, x: Tensor, boxes: Tensor
) -> Gradients:
    """The geometry is that of `positions.Lattice`."""
    bins, lows = boxes.new_tensor(gradient.shape[:1:-1]), boxes[:, 1:3] * pooling.scale
    extents = boxes[:, 3:] * pooling.scale - lows
    lengths = (extents if pooling.aligned else extents.clamp(min=1)) / bins
    most = -(-longest_box(x.shape[2:]) // min(gradient.shape[2:]))
    owners, samples, counts = _Items(pooling.samples, most)(lengths.detach())
    middles = samples.double() + 0.5
    starts = (lows - 0.5 * pooling.aligned)[owners] + middles * lengths[owners] / counts[owners]
    matrices = torch.cat([torch.diag_embed(lengths[owners]), starts.unsqueeze(2)], 2)

    images = boxes.detach()[owners, 0].long().clamp(0, len(x) - 1)  # on a device they have not been checked
    shared, separate = (torch.stack([images, numbers], 1) for numbers in (owners, counting(len(owners), owners)))
    if pooling.reduce == "mean":
        gradient = gradient / counts.prod(1).view(-1, 1, 1, 1)
        gradient, links = (gradient[owners], separate) if warps.problem.alpha else (gradient, shared)
    else:
        gradient, links = _to_peaks(gradient, warps(x.detach(), matrices.detach(), separate), owners), separate
    for_x, for_matrices, _ = warps.pull((*needs, False), gradient, x, matrices, links)
    if for_matrices is None:
        return for_x, None

    for_starts = for_matrices[:, :, 2]
    for_lengths = for_matrices.diagonal(0, 1, 2) + for_starts * middles / counts[owners]
    for_lows, for_lengths = (
        part.new_zeros(lows.shape).index_add(0, owners, part) for part in (for_starts, for_lengths)
    )
    for_extents = for_lengths / bins * (pooling.aligned or extents > 1)
    return for_x, torch.cat([torch.zeros_like(for_lows[:, :1]), for_lows - for_extents, for_extents], 1) * pooling.scale


def _to_peaks(gradient: Tensor, samples: Tensor, owners: Tensor) -> Tensor:
    """Each bin's gradient goes to its largest samples, in equal shares."""
    places = owners.view(-1, 1, 1, 1).expand_as(samples)
    peaks = samples.new_empty(gradient.shape).scatter_reduce(0, places, samples, "amax", include_self=False)
    is_peak = (samples == peaks[owners]).to(samples.dtype)
    return (gradient / torch.zeros_like(peaks).index_add(0, owners, is_peak).clamp(min=1))[owners] * is_peak
