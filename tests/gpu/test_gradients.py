"""A device's gradients agree with the CPU's, and repeat when PyTorch is asked for that."""

import contextlib
from functools import partial

import pytest
import torch
from torch.testing import assert_close

import rewarp as rw
from tests.autograd.cases import CASES, draw, gradients
from tests.gpu.recording import launched_by


@contextlib.contextmanager
def deterministic():
    torch.use_deterministic_algorithms(True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


def second_gradients(function, inputs):
    first = torch.autograd.grad(function(*inputs).square().sum(), inputs, create_graph=True)
    return torch.autograd.grad(sum(part.square().sum() for part in first), inputs)


FIRST = ["resize-lanczos-reflect", "resize-spline", "remap-separate", "sample-volume", "affine-grid-volume", "roi-max"]


@pytest.mark.parametrize("name", FIRST)
def test_first_derivatives(rng, device, name):
    function, inputs = draw(rng, name)
    assert_close(
        gradients(partial(function, device=device), inputs), gradients(function, inputs), rtol=1e-10, atol=1e-10
    )


@pytest.mark.parametrize("name", ["remap", "warp-shared-perspective"])
def test_second_derivatives(rng, device, name):
    function, inputs = draw(rng, name)
    assert_close(second_gradients(partial(function, device=device), inputs), second_gradients(function, inputs))


@pytest.mark.parametrize(("dtype", "antialias"), [(torch.bfloat16, False), (torch.float32, True)], ids=str)
def test_many_blocks_of_channels_last(device, dtype, antialias):
    torch.manual_seed(0)
    x = torch.rand(2, 37, 41, 19).to(dtype).permute(0, 3, 1, 2).requires_grad_()
    matrices = torch.tensor([[[0.4, 0.2, -3], [-0.1, 2.5, 2]], [[0.5, 0, 1], [0.1, 0.9, -4]]], requires_grad=True)

    def function(x, matrices, **device):
        return rw.warp(x, matrices, (21, 90), inverse=True, antialias=antialias, fill=0.5, **device)

    for actual, expected in zip(
        *(gradients(one, (x, matrices)) for one in (partial(function, device=device), function)), strict=True
    ):
        error = 1e-4 if expected.dtype == torch.float32 else 2**-7
        assert_close(actual, expected, rtol=0, atol=error * expected.abs().max().item(), check_stride=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_deterministic_sums_do_not_depend_on_the_order(device, dtype):
    """No device takes another order on request, so the samples are shuffled instead."""
    torch.manual_seed(0)
    x, points = torch.zeros(2, 3, 4, dtype=dtype, requires_grad=True), torch.rand(5000, 2, dtype=dtype) * 3 - 0.5
    weights = torch.randn(5000, 2, dtype=dtype) * 10 ** (6 * torch.rand(5000, 1, dtype=dtype))
    points[0], weights[0, 1] = 1, torch.inf

    def gradient(order, device=device):
        return torch.autograd.grad(rw.sample(x, points[order], device=device), x, weights[order])[0]

    with deterministic():
        first, *others = (gradient(torch.randperm(5000)) for _ in range(3))
    assert all(torch.equal(first, other) for other in others)
    assert first.isfinite().sum() == first.numel() - 1
    assert_close(first[0], gradient(slice(None), "cpu")[0], rtol=0, atol=torch.finfo(dtype).eps * 1e9)


@pytest.mark.parametrize("name", ["grid", "warp-volume", "warp-shared-perspective", "affine-grid"])
def test_kernels_compile_for_cuda_without_spills(rng, name):
    cuda = pytest.importorskip("rewarp.targets.gpu.cuda")
    function, inputs = draw(rng, name, torch.float32)
    with deterministic() if "warp" in name else contextlib.nullcontext():
        sources = launched_by(lambda: (second_gradients if name == "grid" else gradients)(function, inputs))
    own = {one.text: one for one in sources if one.name.split("_", 1)[1] in ("scatter", "slopes", "sum_grid")}
    assert own and not any(cuda.assemble(source, "sm_90")[1] for source in own.values())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no CUDA device")
def test_cuda_tensors(rng):
    for name in CASES:
        function, inputs = draw(rng, name)
        moved = [one.detach().cuda().requires_grad_() for one in inputs]
        assert_close([one.cpu() for one in gradients(function, moved)], list(gradients(function, inputs)), msg=name)
