"""Small calls that together reach every rule. Each is a function of float64 tensors, and its inputs."""

import numpy as np
import torch

import rewarp as rw
from rewarp.compat import torch as F


def uniform(*shape, low=0.2, high=1.0):
    return lambda rng: rng.uniform(low, high, shape)


def places(*shape):
    """In and around a small image."""
    return uniform(*shape, low=-2.0, high=7.0)


def grid(*shape):
    return uniform(*shape, low=-1.3, high=1.3)


def near(matrix, *batch):
    return lambda rng: np.asarray(matrix) + rng.uniform(-0.02, 0.02, (*batch, *np.shape(matrix)))


IMAGES, IMAGE, VOLUMES = uniform(2, 2, 4, 5), uniform(3, 5, 6), uniform(2, 2, 3, 4, 5)
TURN = [[0.9, 0.3, -0.4], [-0.2, 1.1, 0.3]]
SPACE = [[0.9, 0.2, 0.1, -0.3], [-0.1, 1.1, 0.2, 0.1], [0.1, -0.2, 0.8, 0.4]]
CORNERS = near([[0.7, 0.4, 4.3, 3.1], [-1.2, 1.1, 2.2, 4.6], [2.1, 1.2, 2.6, 1.9]])


def pool(x, corners, **options):
    images = torch.tensor([[1.0], [0.0], [1.0]], dtype=corners.dtype, device=corners.device)
    return rw.roi_align(x, torch.cat([images, corners], 1), (2, 3), **options)


def call(function, *fixed, **options):
    return lambda *inputs, **more: function(*inputs, *fixed, **options, **more)


OWN = {
    "resize-up": (call(rw.resize, (7, 9)), IMAGES),
    "resize-down-cubic": (call(rw.resize, (3, 2), method="cubic"), IMAGES),
    "resize-nearest": (call(rw.resize, (7, 3), method="nearest"), IMAGE),
    "resize-area-corners": (call(rw.resize, (3, 8), method="area", align="corners"), IMAGE),
    "resize-lanczos-reflect": (call(rw.resize, (7, 4), method="lanczos", border="reflect"), IMAGE),
    "resize-fill-box": (call(rw.resize, (4, 4), border="constant", fill=0.5, box=(0.2, 0, 4.5, 3)), IMAGES),
    "resize-spline": (call(rw.resize, (6, 3), method="spline", border=("edge", "wrap")), IMAGES),
    "resize-alpha": (call(rw.resize, (3, 8), alpha=True), IMAGE),
    "resize-last": (call(rw.resize, scale=2, layout="NHWC", border="edge"), IMAGES),
    "resize-volume": (call(rw.resize, (4, 3, 7)), VOLUMES),
    "remap": (call(rw.remap, fill=0.7), IMAGES, places(2, 3, 2, 2)),
    "remap-shared-flow": (call(rw.remap, relative=True, method="cubic", border="reflect"), IMAGES, grid(3, 2, 2)),
    "remap-separate": (
        lambda x, u, v, **more: rw.remap(x, (u, v), method="mitchell", border="wrap", **more),
        *(IMAGE, places(2, 3), places(2, 3)),
    ),
    "remap-lanczos-last": (call(rw.remap, method="lanczos", border="edge", layout="HWC"), IMAGE, places(2, 3, 2)),
    "remap-spline": (call(rw.remap, method="spline", fill=0.3), IMAGE, places(2, 3, 2)),
    "remap-nearest": (call(rw.remap, method="nearest"), IMAGE, places(2, 3, 2)),
    "remap-alpha": (call(rw.remap, alpha=True, border="symmetric"), IMAGE, places(2, 3, 2)),
    "sample": (rw.sample, IMAGE, places(2, 4, 2)),
    "sample-volume": (call(rw.sample, method=rw.Spline(2), border="symmetric"), uniform(3, 4, 5), places(4, 3)),
    "grid": (rw.grid_sample, IMAGES, grid(2, 3, 2, 2)),
    "grid-first-volume": (call(rw.grid_sample, grid_layout="first", align_corners=True), VOLUMES, grid(2, 3, 1, 2, 2)),
    "affine-grid": (call(rw.affine_grid, (3, 4)), near(TURN, 2)),
    "affine-grid-volume": (call(rw.affine_grid, (2, 3, 4), align_corners=True, grid_layout="first"), near(SPACE, 2)),
    "warp": (call(rw.warp, (3, 4)), IMAGES, near(TURN, 2)),
    "warp-shared-perspective": (call(rw.warp, method="cubic", inverse=True), IMAGES, near([*TURN, [0.03, 0.02, 1]])),
    "warp-volume": (call(rw.warp, (2, 3, 3), border="edge"), VOLUMES, near(SPACE, 2)),
    "rotate": (
        lambda x, degrees, center, **more: rw.rotate(x, degrees, center=center, **more),
        *(IMAGE, uniform(low=100, high=130), uniform(2, low=1, high=3)),
    ),
    "roi": (pool, IMAGES, CORNERS),
    "roi-max": (call(pool, reduce="max", samples=2, aligned=False, spatial_scale=0.7), IMAGES, CORNERS),
}

DROP_INS = {
    "interpolate": (call(F.interpolate, scale_factor=1.5, mode="bicubic"), IMAGES),
    "interpolate-line": (call(F.interpolate, 4, mode="linear"), IMAGE),
    "grid_sample": (call(F.grid_sample, padding_mode="reflection"), IMAGES, grid(2, 3, 2, 2)),
    "affine_grid": (call(F.affine_grid, (2, 1, 3, 4)), near(TURN, 2)),
    "roi_align": (lambda x, corners: F.roi_align(x, [corners[:1], corners[1:]], 2), IMAGES, CORNERS),
}

CASES = OWN | DROP_INS


def draw(rng, name, dtype=torch.float64):
    function, *makers = CASES[name]
    return function, tuple(torch.tensor(make(rng), dtype=dtype, requires_grad=True) for make in makers)


def gradients(function, inputs, seed=0):
    """Of a fixed random weighting of the result."""
    result = function(*inputs)
    weights = torch.from_numpy(np.random.default_rng(seed).uniform(-1, 1, result.shape)).to(result)
    return torch.autograd.grad(result, inputs, weights)
