"""`compat.torch` against the installed PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from numpy.testing import assert_allclose

import rewarp as rw
from rewarp.compat import torch as ours
from tests import reference
from tests.support.draw import noise, spread

MODES = [
    *[(mode, rank, False) for mode in ("nearest", "nearest-exact", "area") for rank in (1, 2, 3)],
    *[("linear", 1, False), ("trilinear", 3, False), ("lanczos", 2, True)],
    *[(mode, 2, antialias) for mode in ("bilinear", "bicubic") for antialias in (False, True)],
]


def assert_agrees(actual, expected, atol):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert_allclose(actual.double(), expected.double(), rtol=0, atol=atol)


@pytest.mark.x86_peer
@pytest.mark.parametrize(("mode", "rank", "antialias"), MODES)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_interpolate(rng, mode, rank, antialias, dtype):
    is_nearest = mode.startswith("nearest")
    if dtype == "uint8" and not is_nearest and (rank != 2 or mode == "area"):
        dtype = "float64"  # PyTorch has no uint8 kernel for these
    for _ in range(12):
        x = torch.from_numpy(noise(rng, (2, 3, *rng.integers(5, 40 // rank + 8, rank)), dtype))
        if rank == 2 and rng.random() < 0.5:
            x = x.contiguous(memory_format=torch.channels_last)
        given = {"size": rng.integers(2, 50 // rank, rank).tolist() if rng.random() < 0.8 else 7}
        if rng.random() < 0.5:
            recomputes = [None, True][rng.integers(2)]
            factors = [0.5, 2, 3, 1] + [0.77, 1.5, 1.03] * bool(recomputes or not is_nearest)
            given = {"scale_factor": rng.choice(factors, rank).tolist(), "recompute_scale_factor": recomputes}
        if "linear" in mode or mode == "bicubic":
            given["align_corners"] = [None, False, True][rng.integers(3)]
        actual, expected = (f(x, **given, mode=mode, antialias=antialias) for f in (ours.interpolate, F.interpolate))
        assert_agrees(actual, expected, 0 if is_nearest else {"uint8": 0, "float32": 2e-3, "float64": 1e-10}[dtype])
        assert actual.is_contiguous() == expected.is_contiguous()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types(rng, dtype):
    x = torch.from_numpy(rng.random((1, 2, 9, 11))).to(dtype)
    expected = F.interpolate(x.float(), (13, 7), mode="bilinear").to(dtype)
    assert_agrees(ours.interpolate(x, (13, 7), mode="bilinear"), expected, torch.finfo(dtype).eps)
    assert ours.affine_grid(torch.eye(2, 3, dtype=dtype)[None], (1, 1, 4, 4)).dtype == dtype


@spread(
    18,
    mode=["bilinear", "nearest", "bicubic"],
    padding=["zeros", "border", "reflection"],
    aligned=[False, True],
    rank=[2, 2, 3],
    dtype=["float32", "float32", "float64"],
)
def test_grid_sample(rng, mode, padding, aligned, rank, dtype):
    rank = 2 if mode == "bicubic" else rank
    for is_on_ties in (False, True):
        x = torch.from_numpy(noise(rng, (2, 3, *([8 + aligned] * rank if is_on_ties else rng.integers(1, 20, rank)))))
        grid = rng.uniform(-3, 3, (2, *rng.integers(5, 20, rank), rank))
        x, grid = (
            x.to(getattr(torch, dtype)),
            torch.from_numpy((np.rint(grid * 8) / 8 if is_on_ties else grid).astype(dtype)),
        )
        actual, expected = (f(x, grid, mode, padding, aligned) for f in (ours.grid_sample, F.grid_sample))
        assert_agrees(actual, expected, 0 if mode == "nearest" else 2.5e-3 if dtype == "float32" else 1e-10)
    assert ours.grid_sample(x.transpose(1, -1).contiguous().transpose(1, -1), grid, mode, padding).is_contiguous()


@pytest.mark.parametrize("size", [(2, 3, 7, 19), (2, 1, 3, 5, 9)])
@pytest.mark.parametrize("aligned", [False, True])
def test_affine_grid(rng, size, aligned):
    theta = torch.from_numpy(rng.normal(size=(2, len(size) - 2, len(size) - 1))).float()
    assert_agrees(ours.affine_grid(theta, torch.Size(size), aligned), F.affine_grid(theta, size, aligned), 1e-6)


def test_roi_align_has_torchvisions_defaults_and_takes_a_list(rng):
    x, corners = noise(rng, (2, 3, 20, 30), "float32"), np.float32([[1, 2, 19, 14], [-3, 4.5, 8, 9], [5, 5, 5.2, 30]])
    rows = np.column_stack([[0, 0, 1], corners])
    expected = reference.roi_align(x, rows, (4, 4), spatial_scale=0.9, aligned=False)
    for boxes in (torch.from_numpy(rows), [torch.from_numpy(corners[:2]), torch.from_numpy(corners[2:])]):
        assert_allclose(ours.roi_align(torch.from_numpy(x), boxes, 4, 0.9), expected, atol=1e-3)


def test_plans_and_empty_batches():
    x, grid = rw.Spec((2, 3, 8, 9), torch.float32), rw.Spec((2, 4, 5, 2), torch.float32)
    assert rw.plan(ours.interpolate, x, scale_factor=2)(torch.ones(2, 3, 8, 9)).shape == (2, 3, 16, 18)
    assert rw.plan(ours.grid_sample, x, grid).shape == (2, 3, 4, 5)
    assert rw.plan(ours.affine_grid, rw.Spec((2, 2, 3), torch.float32), (2, 3, 4, 5)).shape == grid.shape
    assert rw.plan(ours.roi_align, x, rw.Spec((6, 5), torch.float32), 7).shape == (6, 3, 7, 7)
    assert ours.interpolate(torch.ones(0, 3, 8), 4).shape == (0, 3, 4)


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("mode", lambda x: ours.interpolate(x, 3, mode="trilinear")),
        ("align_corners", lambda x: ours.interpolate(x, 3, align_corners=True)),
        ("antialias", lambda x: ours.interpolate(x, 3, antialias=True)),
        ("scale_factor", lambda x: ours.interpolate(x, 3, 2)),
        ("size", lambda x: ours.interpolate(x, (3, 3, 3))),
        ("padding_mode", lambda x: ours.grid_sample(x, torch.zeros(1, 2, 2, 2), padding_mode="wrap")),
        ("grid", lambda x: ours.grid_sample(x, torch.zeros(2, 2, 2, 2))),
    ],
)
def test_errors_name_the_argument(name, call):
    with pytest.raises((ValueError, TypeError), match=name):
        call(torch.ones(1, 1, 5, 5))
