"""Peers that resample volumes. `backward` is the 3 x 4 matrix from output to source indices, in array order."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks.work import Array, Contender, Size


def pytorch(volume: Array, size: Size, method: str, backward: Array | None) -> Contender:
    """It interpolates only floats, and labels as one float channel each. No matrix means a resize."""
    import torch
    from torch.nn import functional

    source = torch.from_numpy(volume)
    if backward is None:
        resample = partial(functional.interpolate, size=size, mode="trilinear")
    else:  # The grid counts as a reused plan.
        positions = np.moveaxis(np.indices(size, np.float32), 0, -1) @ backward[:, :3].T + backward[:, 3]
        grid = np.ascontiguousarray(((2 * positions + 1) / volume.shape - 1)[None, ..., ::-1], np.float32)
        resample = partial(functional.grid_sample, grid=torch.from_numpy(grid), align_corners=False)
    labels = torch.arange(int(volume.max()) + 1, dtype=source.dtype)

    def call() -> Any:
        if method == "label":
            one_hot = (source[None, ..., None] == labels).float().movedim(-1, 1)
            return resample(one_hot).max(1).indices.to(source.dtype)
        result = resample(source[None, None].float())
        return result if source.is_floating_point() else result.round_().to(source.dtype)

    return Contender(call)


def scipy(volume: Array, size: Size, method: str, backward: Array | None) -> Contender:
    from scipy import ndimage

    order = 3 if method == "spline" else 1
    if backward is None:
        zoom = np.divide(size, volume.shape)
        return Contender(partial(ndimage.zoom, volume, zoom, order=order, mode="reflect", grid_mode=True))
    call = partial(ndimage.affine_transform, volume, backward, output_shape=size, order=order, mode="grid-constant")
    return Contender(call)


def simpleitk(volume: Array, size: Size, method: str, backward: Array | None) -> Contender:
    import SimpleITK as itk

    if backward is None:
        steps = np.divide(volume.shape, size)
        backward = np.column_stack([np.diag(steps), (steps - 1) / 2])
    resampler = itk.ResampleImageFilter()
    resampler.SetSize(size[::-1])
    resampler.SetTransform(itk.AffineTransform(backward[::-1, 2::-1].ravel().tolist(), backward[::-1, 3].tolist()))
    resampler.SetInterpolator(
        {"linear": itk.sitkLinear, "spline": itk.sitkBSpline, "label": itk.sitkLabelLinear}[method]
    )
    return Contender(partial(resampler.Execute, itk.GetImageFromArray(volume)), itk.GetArrayFromImage)


BY_METHOD = {
    "linear": {"torch": pytorch, "simpleitk": simpleitk, "scipy": scipy},
    "spline": {"scipy": scipy, "simpleitk": simpleitk},
    "label": {"torch": pytorch, "simpleitk": simpleitk},
}
