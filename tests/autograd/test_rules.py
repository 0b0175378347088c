"""What gradients promise: PyTorch's numbers, the same bits at any thread count, types, layouts and clear errors."""

import gc
import weakref
from dataclasses import dataclass
from functools import partial

import numpy as np
import pytest
import torch
from torch.nn import functional
from torch.testing import assert_close

import rewarp as rw
from rewarp.compat import opencv
from rewarp.compat import torch as F
from rewarp.lang import select
from rewarp.model.filters import Filter
from tests.autograd.cases import TURN, draw, gradients
from tests.support.process import run_python


@pytest.fixture(autouse=True)
def seeded():
    threads = rw.get_threads(), torch.get_num_threads()
    torch.manual_seed(0)
    yield
    rw.set_threads(threads[0])
    torch.set_num_threads(threads[1])


def leaf(*shape, dtype=torch.float64, scale=1.0, shift=0.0):
    return (torch.rand(shape) * scale + shift).to(dtype).requires_grad_()


def test_random_problems_between_guard_pages():
    run_python("from tests.autograd.sweep import sweep; sweep(0, 30)")


@pytest.mark.parametrize(
    ("rank", "options"),
    [
        (1, {"size": 30, "mode": "linear", "align_corners": True}),
        (2, {"size": (5, 40), "mode": "nearest"}),
        (2, {"scale_factor": 2, "mode": "nearest-exact"}),
        (2, {"size": (5, 7), "mode": "area"}),
        (2, {"scale_factor": 1.7, "mode": "bilinear"}),
        (2, {"size": (3, 40), "mode": "bicubic"}),
        (2, {"size": (4, 5), "mode": "bicubic", "antialias": True}),
        (3, {"size": (20, 4, 1), "mode": "trilinear"}),
    ],
    ids=str,
)
def test_interpolate_agrees_with_pytorch(rank, options):
    inputs = [leaf(2, 3, *(9, 13, 17)[-rank:])]
    assert_close(*(gradients(partial(module.interpolate, **options), inputs) for module in (F, functional)))


@pytest.mark.parametrize("padding", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(("rank", "mode"), [(2, "bilinear"), (2, "bicubic"), (2, "nearest"), (3, "bilinear")])
def test_a_spatial_transformer_agrees_with_pytorch(rank, mode, padding):
    def transformer(module, x, theta):
        grid = module.affine_grid(theta, (2, 3, *(5, 6, 21)[-rank:]), align_corners=padding == "border")
        return module.grid_sample(x, grid, mode, padding, align_corners=padding == "border")

    inputs = leaf(2, 3, *(4, 7, 9)[-rank:]), leaf(2, rank, rank + 1, scale=2, shift=-1)
    assert_close(*(gradients(partial(transformer, module), inputs) for module in (F, functional)))


LARGE = {
    "resize": lambda x, matrix: rw.resize(x * matrix[0, 0].detach(), (333, 90), method="cubic", border="wrap"),
    "warp": lambda x, matrix: rw.warp(x, matrix, border="symmetric"),
    "grid": lambda x, matrix: rw.grid_sample(x, rw.affine_grid(matrix[None], (300, 301))),
    "antialiased": lambda x, matrix: rw.warp(x, matrix * 0.4, (90, 99), antialias=True),
    "roi": lambda x, matrix: rw.roi_align(x, functional.pad(matrix.view(1, 6)[:, [3, 5, 0, 4]] * 150, (1, 0)), 40),
}


@pytest.mark.parametrize("name", LARGE)
def test_the_same_bits_at_every_thread_count(name):
    inputs = leaf(1, 3, 200, 260, dtype=torch.float32), torch.tensor(TURN, requires_grad=name != "resize")
    results = []
    for count in (1, 2, 5):
        rw.set_threads(count)
        torch.set_num_threads(count)
        result = LARGE[name](*inputs)
        results.append(torch.autograd.grad(result, inputs[: 1 + (name != "resize")], result.detach() - 0.5))
    assert all(map(torch.equal, results[0] * 2, results[1] + results[2]))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_many_samples_of_one_half_precision_pixel_add_up(dtype):
    x, zeros = torch.ones(1, 1, 1, 1, dtype=dtype, requires_grad=True), torch.zeros(1, 32, 32, 2)
    results = [
        rw.grid_sample(x, zeros),
        F.grid_sample(x, zeros.to(dtype), padding_mode="border"),
        rw.warp(x, np.zeros((2, 3)), (32, 32), inverse=True),
        rw.resize(x, (32, 32)),
        rw.resize(x, (32, 32), method="nearest"),
        rw.resize(x, (32, 32), method="cubic", border="wrap"),
        rw.roi_align(x, [[0, 0.5, 0.5, 0.5, 0.5]] * 64, 4),
    ]
    assert [torch.autograd.grad(result.sum(), x)[0].item() for result in results] == [1024] * len(results)


@pytest.mark.parametrize(
    ("border", "options"),
    [
        ("constant", {}),
        ("edge", {}),
        ("edge", {"method": "nearest"}),
        ("reflect", {"method": "cubic"}),
        ("symmetric", {"method": "spline"}),
        ("wrap", {"antialias": True}),
    ],
    ids=str,
)
def test_a_nan_position_gives_the_fill_and_no_gradient(border, options):
    x = leaf(2, 5, 6)
    coords = torch.tensor([[[np.nan, 1], [2, np.nan], [np.nan, np.nan]]], dtype=torch.float64, requires_grad=True)
    result = rw.remap(x, coords, border=border, fill=7, **options)
    assert (result == 7).all() and not any(one.any() for one in torch.autograd.grad(result.sum(), (x, coords)))


@pytest.mark.parametrize("options", [{}, {"method": "cubic"}, {"antialias": True}, {"alpha": True}], ids=str)
def test_a_fill_of_nan_can_mask_a_loss(options):
    inputs, warp = (leaf(2, 9, 11), torch.tensor(TURN, requires_grad=True)), partial(rw.warp, size=(7, 8), **options)
    marked = warp(*inputs, fill=np.nan)
    is_kept = marked.isfinite()
    assert is_kept.any() and not is_kept.all()
    assert_close(*(torch.autograd.grad(result[is_kept].sum(), inputs) for result in (marked, warp(*inputs))))


@pytest.mark.parametrize("hold", [torch.tensor, np.array, list])
def test_an_option_that_is_changed_in_place(hold):
    x, pair = leaf(2, 5, 6), hold([2, 3])
    calls = partial(rw.resize, x), partial(rw.warp, x, TURN), lambda pair: rw.warp(x, TURN, fill=pair)
    before = [call(pair) for call in calls]
    pair[0] = 5
    assert_close([call(pair) for call in calls], [call((5, 3)) for call in calls])
    assert_close(before, [call((2, 3)) for call in calls])


def test_out_may_overlap_an_input():
    def function(x):
        x = x * 1
        return rw.warp(x[:, 1:], TURN, out=x[:, :-1])

    assert torch.autograd.gradcheck(function, [leaf(2, 4, 4)])


def test_a_horizon_has_no_gradient():
    matrix = torch.tensor([[1.0, 0, 0.3], [0, 1, 0.2], [-0.5, 0, 1]], dtype=torch.float64, requires_grad=True)
    x, on_horizon = leaf(5, 6), torch.arange(6.0).eq(2).expand(5, 6).double()
    result = rw.warp(x, matrix, inverse=True, border="edge")
    assert not any(one.any() for one in torch.autograd.grad(result, (x, matrix), on_horizon))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_channels_last_is_kept(dtype):
    x = leaf(2, 9, 11, 5, dtype=dtype).permute(0, 3, 1, 2)
    for result in rw.resize(x, (7, 20)), rw.warp(x, TURN), rw.roi_align(x, [[1, 0, 0, 5, 5]], 3):
        for weights in torch.ones_like(result), torch.ones(result.shape, dtype=dtype):
            (gradient,) = torch.autograd.grad(result, x, weights, retain_graph=True)
            assert result.stride(1) == 1 and (gradient.dtype, gradient.stride()) == (dtype, x.stride())


@pytest.mark.parametrize("name", ["resize-spline", "grid", "affine-grid", "warp", "rotate", "roi"])
def test_autocast_and_the_default_device_change_nothing(rng, name):
    """A tensor that was not made beside the others would be as wrong on a GPU as it is here."""
    function, inputs = draw(rng, name, torch.float32)
    expected = function(*inputs), gradients(function, inputs)
    with torch.autocast("cpu"), torch.device("meta"):
        assert_close((function(*inputs), gradients(function, inputs)), expected, rtol=0, atol=0)


def test_positions_have_a_gradient_in_an_integer_image():
    x, points = torch.tensor([[0, 100], [40, 140]], dtype=torch.uint8), leaf(3, 2, dtype=torch.float32)
    assert not rw.sample(x, points).requires_grad
    (gradient,) = torch.autograd.grad(rw.sample(x, points, dtype="float32").sum(), points)
    assert_close(gradient, torch.tensor([[100.0, 40]] * 3))


@pytest.mark.parametrize("name", ["resize-up", "remap", "warp", "affine-grid", "roi"])
def test_transforms(rng, name):
    function, inputs = draw(rng, name)
    places, inputs = tuple(range(len(inputs))), tuple(one.detach() for one in inputs)
    jacobian = torch.autograd.functional.jacobian(function, inputs)
    assert_close(torch.func.jacrev(function, places)(*inputs), jacobian)
    assert_close(torch.func.jacfwd(function, places)(*inputs), jacobian)

    def loss(*inputs):
        return function(*inputs).square().sum()

    batch = torch.stack([inputs[-1], inputs[-1] * 0.9], -1)
    per_item = torch.func.vmap(torch.func.grad(loss, places[-1]), (*[None] * (len(inputs) - 1), -1))(
        *inputs[:-1], batch
    )
    for item, actual in zip(batch.unbind(-1), per_item, strict=True):
        assert_close(actual, torch.autograd.functional.jacobian(partial(loss, *inputs[:-1]), item))


def test_a_hessian(rng):
    function, (x, matrix) = draw(rng, "warp-shared-perspective")

    def loss(matrix):
        return function(x.detach(), matrix).square().sum()

    expected = torch.autograd.functional.hessian(loss, matrix)
    assert_close(torch.func.hessian(loss)(matrix.detach()), expected)
    assert_close(torch.func.jacfwd(torch.func.jacfwd(loss))(matrix.detach()), expected)


@pytest.mark.parametrize(
    "options", [{"antialias": True, "fill": 0.5}, {"method": "area", "border": "reflect"}], ids=str
)
def test_an_antialiased_warp_holds_its_footprint(options):
    """A shift leaves footprints as they are, so its gradient is the true one."""
    linear = torch.tensor([[5.3, 1.1], [-0.8, 4.6]], dtype=torch.float64)

    def function(x, shift):
        return rw.warp(x, torch.cat([linear, shift], 1), (3, 4), inverse=True, **options)

    assert torch.autograd.gradcheck(function, (leaf(2, 21, 23), leaf(2, 1)), fast_mode=True, check_forward_ad=True)


def test_a_filter_of_ones_own():
    @dataclass(frozen=True)
    class Hermite(Filter):
        radius = 1.0

        def weight(self, distance):
            d = abs(distance)
            return select(d < 1, (2 * d - 3) * d * d + 1, 0)

    assert torch.autograd.gradcheck(partial(rw.sample, method=Hermite()), (leaf(3, 4), leaf(5, 2, scale=3)))


def test_a_transparent_border_passes_the_gradient_to_out():
    def function(x, coords, backdrop):
        return rw.remap(x, coords, border="transparent", out=backdrop * 1)

    assert torch.autograd.gradcheck(function, (leaf(2, 3, 4), leaf(3, 3, 2, scale=4, shift=-1), leaf(2, 3, 3)))


def test_empty_results_have_zero_gradients():
    x, points, boxes = leaf(1, 2, 3, 4), leaf(0, 2), leaf(0, 5)
    for result, inputs in (rw.sample(x, points), (x, points)), (rw.roi_align(x, boxes, 2), (x, boxes)):
        assert_close(torch.autograd.grad(result.sum(), inputs), tuple(map(torch.zeros_like, inputs)))
    assert gradients(partial(rw.resize, size=(2, 2)), [leaf(0, 2, 3, 4)])[0].shape == (0, 2, 3, 4)


def test_a_resize_keeps_no_input_and_a_warp_notices_a_change():
    x = leaf(3, 4) * 1
    resized, warped, reference = rw.resize(x, (5, 5)), rw.warp(x, leaf(2, 3)), weakref.ref(x)
    x += 1
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        warped.sum().backward()
    del x, warped
    gc.collect()
    assert reference() is None and resized.requires_grad


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ValueError, "label", lambda x: rw.warp(x, TURN, method="label").sum().backward()),
        (ValueError, "finite", lambda x: rw.warp(x, torch.zeros(2, 3, requires_grad=True))),
        (ValueError, "finite", lambda x: rw.rotate(x, leaf() * np.nan)),
        (ValueError, "theta", lambda x: rw.affine_grid(leaf(1, 2, 3) * np.inf, (2, 2))),
        (ValueError, "2x3", lambda x: rw.warp(x, leaf(2, 2))),
        (ValueError, "image 1", lambda x: rw.roi_align(x, torch.ones(1, 5), 2)),
        (ValueError, "layout", lambda x: rw.rotate(x, leaf(), layout="HW")),
        (ValueError, "one number", lambda x: rw.rotate(x, leaf(2))),
        (TypeError, "size", lambda x: rw.resize(x, {2, 3})),
        (TypeError, "make x a tensor", lambda x: rw.sample(np.ones((3, 3)), leaf(1, 2))),
        (TypeError, "detach", lambda x: rw.warp(np.ones((3, 3)), leaf(2, 3))),
        (TypeError, "detach", lambda x: opencv.resize(x[0, 0], (2, 2))),
        (TypeError, "detach", lambda x: rw.Preprocess(resize=2)(x[:, [0, 1, 1]])),
        (TypeError, "torch.stack", lambda x: rw.warp(x, [[1, 0, leaf()], [0, 1, 0]])),
        (TypeError, "torch.stack", lambda x: rw.roi_align(x, [leaf(5)], 2)),
        (TypeError, "torch.stack", lambda x: rw.sample(x, [leaf(2)])),
        (ValueError, "center", lambda x: rw.rotate(x, leaf(), center=leaf(2, 2))),
        (TypeError, "complex", lambda x: rw.warp(x * 1j, TURN, method="nearest", fill=1j).abs().sum().backward()),
        (TypeError, "dense", lambda x: rw.sample(x, torch.ones(3, 2).to_sparse())),
    ],
)
def test_errors(error, message, call):
    with pytest.raises(error, match=message):
        call(leaf(1, 2, 3, 4))


def test_antialiased_gradients_where_only_some_pixels_shrink():
    """The result is linear in the image, and moving every position alike leaves the footprints as they are."""
    across = torch.linspace(0, 1, 150, dtype=torch.float64)
    coords = torch.stack([(10 * across + 300 * across**3).expand(3, 150), across + 2.3 * torch.arange(3)[:, None]], -1)

    def function(x, shift):
        return rw.remap(x, coords + shift, antialias=True, border="edge")

    inputs = leaf(2, 2, 9, 320), leaf(2)
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)
    volume = partial(rw.warp, matrix=np.eye(3, 4) * 0.3 + 0.01, size=(3, 2, 4), antialias=True)
    assert torch.autograd.gradcheck(volume, [leaf(9, 8, 11)], fast_mode=True)
