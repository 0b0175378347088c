"""The `torch.compile` backend. Inductor takes seconds for each graph, so most tests stop just before it."""

import logging
import math
import random

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from torch.autograd import forward_ad
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import rewarp as rw
from benchmarks import networks
from rewarp import graph
from rewarp.graph.torch.backend import rewrite

QUANTISED = torch.ops.quantized_decomposed


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    yield
    torch._dynamo.reset()


class Compiled:
    """A function after the rewrite, as the operators that Inductor would be given."""

    def __init__(self, function, claim="all", **options):
        self.function, self.notes, self.operators = function, [], set()

        def record(module, examples):
            self.operators |= {str(node.target).rpartition(".")[0] for node in module.graph.nodes}
            return torch._functorch.aot_autograd.make_boxed_func(module)

        def backend(module, examples):
            self.notes.append(rewrite(module, claim))
            return torch._dynamo.backends.common.aot_autograd(fw_compiler=record)(module, examples)

        self.compiled = torch.compile(function, backend=backend, fullgraph=True, **options)

    @property
    def claims(self):
        """Each as the types of its node and of those that are fused with it."""
        lines = [line for notes in self.notes for line in notes.splitlines() if line.startswith("rewarp:")]
        return [" ".join(part.split()[-1] for part in line.split(" '")[:-1]) for line in lines]

    def check(self, *inputs, tolerance=2e-5):
        """The results, their strides and the gradients are those of PyTorch itself."""
        outcomes = []
        for function in (self.compiled, self.function):
            copies = [one.detach().clone().requires_grad_(one.requires_grad) for one in inputs]
            results = torch.utils._pytree.tree_leaves(function(*copies))
            if losses := [
                (one * torch.arange(one.numel()).view(one.shape).sin()).sum() for one in results if one.grad_fn
            ]:
                sum(losses).backward()
            outcomes.append((results, [one.grad for one in copies]))
        (results, gradients), (expected, expected_gradients) = outcomes
        torch.testing.assert_close(results, expected, rtol=0, atol=tolerance)
        assert [one.squeeze().stride() for one in results] == [one.squeeze().stride() for one in expected]
        torch.testing.assert_close(gradients, expected_gradients, rtol=1e-3, atol=20 * tolerance)
        return self


def enlarge(x, mode="bilinear"):
    return functional.interpolate(x, scale_factor=(2, 1.5), mode=mode)


def transform(x, theta, **options):
    grid = functional.affine_grid(theta, (len(x), 1, *(length + 2 for length in x.shape[2:])), align_corners=True)
    return functional.grid_sample(x, grid, **{"align_corners": False, **options})


def matrices(rank=2):
    return torch.eye(rank, rank + 1) + 0.3 * torch.rand(2, rank, rank + 1)


@pytest.fixture
def x():
    return torch.rand(2, 3, 7, 10)


def resizes(x):
    return [
        *(enlarge(x, mode) for mode in ("nearest", "nearest-exact", "bilinear", "bicubic", "area")),
        functional.interpolate(x, (4, 5), mode="bicubic", antialias=True),
        functional.interpolate(x, 12, mode="bilinear", align_corners=True),
        functional.interpolate(x[0], scale_factor=1.7, mode="linear", recompute_scale_factor=True),
        functional.interpolate(x[None], (4, 9, 5), mode="trilinear"),
    ]


@pytest.mark.parametrize("trains", [False, True])
def test_every_mode_is_swapped(x, trains):
    compiled = Compiled(resizes).check(x.requires_grad_(trains))
    assert compiled.claims == ["interpolate"] * 9
    assert ("rewarp.resample_backward" in compiled.operators) == trains
    assert not any("upsample" in name or "index" in name for name in compiled.operators)


def test_every_mode_is_fused(x):
    compiled = Compiled(lambda x: [1 - result for result in resizes(x)]).check(x)
    assert compiled.claims == ["interpolate sub"] * 9
    assert {name for name in compiled.operators if name.startswith("rewarp")} == {"rewarp.fused"}


@pytest.mark.parametrize("trains", [False, True])
def test_grid_sample(x, trains):
    settings = [("bilinear", "zeros", False), ("nearest", "reflection", True), ("bicubic", "border", False)]
    grid = (torch.rand(2, 2, 5, 6) * 3 - 1.5).requires_grad_(trains)
    compiled = Compiled(lambda x, grid: [functional.grid_sample(x, grid.permute(0, 2, 3, 1), *one) for one in settings])
    assert compiled.check(x.requires_grad_(trains), grid).claims == ["grid_sample" + " permute" * (not trains)] * 3


@pytest.mark.parametrize("trains", [False, True])
@pytest.mark.parametrize(("rank", "options"), [(2, {}), (3, {"padding_mode": "reflection", "align_corners": True})])
def test_an_affine_grid_is_not_stored(rank, options, trains):
    x, theta = torch.rand(2, 3, *[5, 6, 7][:rank]).requires_grad_(trains), matrices(rank).requires_grad_(trains)
    compiled = Compiled(lambda x, theta: transform(x, theta, **options)).check(x, theta)
    assert compiled.claims == ["grid_sample affine_grid"]
    theta.detach()[0, 0, 0] = torch.nan  # a training run that diverges must not abort
    assert compiled.compiled(x, theta)[1].isfinite().all()


@pytest.mark.parametrize("trains", [False, True])
def test_a_grid_that_is_needed_is_stored(x, trains):
    def function(x, theta):
        grid = functional.affine_grid(theta, x.shape, False)
        return functional.grid_sample(x, grid, align_corners=False), grid

    compiled = Compiled(function).check(x, matrices().requires_grad_(trains))
    assert compiled.claims == ["affine_grid", "grid_sample affine_grid"]


def test_a_grid_made_without_gradients_passes_none_back(x):
    def function(x, theta):
        with torch.no_grad():
            grid = functional.affine_grid(theta, x.shape, False)
        return functional.grid_sample(x, grid, align_corners=False)

    assert Compiled(function).check(x.requires_grad_(), matrices().requires_grad_()).claims[-1] == "grid_sample"


@pytest.mark.parametrize(
    ("function", "claim"),
    [
        (lambda x: enlarge(x).argmax(1), "argmax"),
        (lambda x: torch.argmax(enlarge(x), dim=-3, keepdim=True).to(torch.uint8), "argmax to"),
        (lambda x: enlarge(x).argmax(2), "argmax"),
        (lambda x: enlarge(x).argmax(), ""),
    ],
)
def test_argmax_is_fused_even_if_the_scores_have_a_gradient(x, function, claim):
    assert Compiled(function).check(x.requires_grad_(), tolerance=0).claims == [f"interpolate {claim}".strip()]


def test_preprocessing():
    def function(pixels):
        resized = enlarge(pixels.permute(0, 3, 1, 2).float() / 255)
        return ((resized - 0.5) * 4).transpose(1, -1).contiguous().half().view(-1)

    compiled = Compiled(function).check(torch.randint(256, (2, 7, 10, 3), dtype=torch.uint8), tolerance=2e-3)
    assert compiled.claims == ["interpolate permute float truediv sub mul transpose contiguous half"]


def test_a_quantised_resize():
    def function(x):
        real = QUANTISED.dequantize_per_tensor(x, 0.02, 101, 0, 255, torch.uint8)
        return [QUANTISED.quantize_per_tensor(enlarge(real), 0.03, -7, low, 127, torch.int8) for low in (-128, -20)]

    compiled = Compiled(function).check(torch.randint(256, (2, 3, 7, 10), dtype=torch.uint8), tolerance=1)
    assert [claim.count("per_tensor") for claim in compiled.claims] == [2, 1]


def test_layouts_and_types(x):
    def function(x, pixels, halves):
        return enlarge(x), (2 * enlarge(x)).permute(0, 2, 3, 1), enlarge(pixels).float(), enlarge(halves) * 2

    last = x.contiguous(memory_format=torch.channels_last)
    compiled = Compiled(function).check(last, (x * 255).byte(), x.bfloat16(), tolerance=0.02)
    assert compiled.claims == ["interpolate", "interpolate mul permute", "interpolate", "interpolate"]


def test_autocast(x):
    @torch.autocast("cpu")
    def function(x, grid):
        return functional.grid_sample(enlarge(x), grid, align_corners=False)

    compiled = Compiled(function).check(x.bfloat16(), torch.rand(2, 4, 5, 2), tolerance=0.01)
    assert compiled.claims == ["interpolate", "grid_sample"]


def test_values_that_are_written_in_place_are_not_read_past(x):
    def function(x, theta):
        x, theta, result = x + x, theta.sin(), torch.zeros(2, 3, 14, 15)
        doubled, halved, grid = x * 2, x / 2, functional.affine_grid(theta, x.shape, False)
        halved[0].clamp_(0.2)
        result.copy_(enlarge(halved))
        x.data.sin_()
        theta += 1
        sampled = functional.grid_sample(x, grid, align_corners=False)
        return result, enlarge(doubled), sampled, (enlarge(x * 3) + 1).relu_()

    claims = Compiled(function).check(x, matrices()).claims
    assert claims == ["affine_grid", "interpolate", "grid_sample", "interpolate", "interpolate mul add"]


STEPS = [
    *[lambda x: functional.interpolate(x, (5, 4), mode="bilinear")] * 3,
    lambda x: transform(x, torch.eye(2, 3).expand(len(x), 2, 3) * 0.9),
    lambda x: x.permute(1, 0, 3, 2),
    lambda x: x.contiguous(),
    lambda x: x.float(),
    lambda x: x * 1.5,
    lambda x: 0.3 - x,
    lambda x: x.detach(),
    torch.no_grad(lambda x: x / 2),
    lambda x: x if x.requires_grad else x.sin_(),
    lambda x: x if x.requires_grad else x[:1].add_(1),
]


@pytest.mark.parametrize("seed", range(8))
def test_tangles_of_views_writes_and_gradient_modes(x, seed):
    draw = random.Random(seed)
    program = [(draw.choice(STEPS), max(place - draw.choice([0, 0, 0, 1, 2]), 0)) for place in range(24)]
    unread = [place for place in range(25) if place not in [source for _, source in program]]

    def function(x):
        values = [x + x]
        for step, source in program:
            values.append(step(values[source]))
        return [values[place] for place in unread]

    Compiled(function).check(x.requires_grad_(seed % 2 == 1), tolerance=1e-4)


@pytest.mark.parametrize("trains", [False, True])
def test_dynamic_shapes_compile_once(trains):
    def function(x, other, theta):
        resized = functional.interpolate(x, other.shape[2:], mode="bilinear")
        grid = functional.affine_grid(theta, (len(x), 1, 6, 8), False)  # PyTorch itself pins a grid's size
        sampled = functional.grid_sample(x, grid, align_corners=False)
        return resized * 2, functional.interpolate(x, scale_factor=2).argmax(1), sampled

    compiled = Compiled(function, dynamic=True)
    for height, width in [(7, 10), (12, 9), (5, 21)]:
        inputs = torch.rand(2, 3, height, width), torch.rand(1, 1, 2 * width + 3, height + 8), matrices()
        compiled.check(*(one.requires_grad_(trains) for one in inputs), tolerance=5e-5)
    assert len(compiled.notes) == 1 and len(compiled.claims) == 3


@pytest.mark.parametrize(
    "options",
    [
        lambda height: {"scale_factor": 0.5},
        lambda height: {"scale_factor": (1.37, 0.7), "recompute_scale_factor": True},
        lambda height: {"size": (round(height * 0.7), height // 2)},
        lambda height: {"size": (math.ceil(height / 3), max(height, 9))},
    ],
)
def test_dynamic_lengths_that_are_rounded(options):
    compiled = Compiled(lambda x: functional.interpolate(x, mode="bilinear", **options(x.shape[2])) * 2, dynamic=True)
    for height, width in [(7, 10), (13, 9), (10, 21)]:
        compiled.check(torch.rand(2, 3, height, width))
    assert set(compiled.claims) == {"interpolate mul"}


def test_a_size_from_a_float_that_changes(x):
    compiled = Compiled(lambda x, scale: functional.interpolate(x, int(x.shape[2] * scale)) * 2, dynamic=True)
    for scale in (0.7, 1.3, 0.71, 2.6):
        torch.testing.assert_close(compiled.compiled(x, scale), compiled.function(x, scale))


def test_a_scale_that_changes_between_calls(x):
    compiled = Compiled(lambda x, scale: functional.interpolate(x, scale_factor=scale, mode="bilinear") * 2)
    for scale in (2.0, 2.05, 2.09, 0.5):
        torch.testing.assert_close(compiled.compiled(x, scale), compiled.function(x, scale))


def test_checkpointed_regions(x):
    compiled = Compiled(lambda x: checkpoint(lambda x: enlarge(x).sin(), x, use_reentrant=False))
    assert compiled.check(x.requires_grad_()).claims == ["interpolate"]


def test_branches_with_dynamic_shapes():
    def classes(x):
        return functional.interpolate(x, (2 * x.shape[2], 9), mode="bilinear").argmax(1)

    def function(x):
        return torch.cond(x.mean() > 0, classes, lambda x: classes(-x), (x,))

    assert Compiled(function, dynamic=True).check(torch.rand(2, 3, 7, 10)).claims == ["interpolate argmax"] * 2


def test_the_fused_operator_describes_its_result_without_this_process(x):
    """Inductor's cache would otherwise take one process' operator for another's of the same number."""
    result = torch.ops.rewarp.fused(10**9, [x.to("meta")], [], [2, 3], [1, 0], torch.uint8)
    assert (result.shape, result.stride(), result.dtype) == ((2, 3), (1, 2), torch.uint8)


def test_forward_mode_stays_with_inductor(x):
    def function(x):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(enlarge(forward_ad.make_dual(x, x.sin())) * 2).tangent

    assert not Compiled(function).check(x).claims


def test_what_rewarp_cannot_read_stays_with_inductor(x):
    compiled = Compiled(lambda x: torch.vmap(enlarge)(x[None])).check(x)
    assert not compiled.claims and "is not known to be a dense tensor" in compiled.notes[0]
    compiled = Compiled(enlarge)
    assert compiled.compiled(x.to("meta")).shape == (2, 3, 14, 15) and not compiled.claims


def test_by_default_only_what_pays_is_claimed(x):
    compiled = Compiled(lambda small, large: (enlarge(small), enlarge(large)), "faster")
    assert compiled.check(x, torch.rand(1, 64, 128, 128)).claims == ["interpolate"]
    assert "left interpolate 'interpolate': rewarp would not save enough time" in compiled.notes[0]


def test_users_register_converters(x, monkeypatch):
    monkeypatch.setitem(graph.converters, ("torch", "adaptive_avg_pool2d"), None)

    @graph.register("torch", "adaptive_avg_pool2d")
    def pool(node, model):
        return graph.Call(node.inputs, 1.0, lambda x, size, device: rw.resize(x, size, method="area", like="torch"))

    compiled = Compiled(lambda x: functional.adaptive_avg_pool2d(x, (3, 4))).check(x.requires_grad_())
    assert compiled.claims == ["adaptive_avg_pool2d"]


def test_roi_align(x):
    """torchvision is not installed, so this defines its operator."""
    library = torch.library.Library("torchvision", "FRAGMENT")
    if not hasattr(torch.ops.torchvision, "roi_align"):
        library.define(
            "roi_align(Tensor x, Tensor rois, float scale, SymInt h, SymInt w, int n, bool aligned) -> Tensor"
        )
        library.impl("roi_align", lambda x, rois, _, h, w, *rest: x.new_empty(len(rois), x.shape[1], h, w), "Meta")
    boxes = torch.tensor([[1, 2, 3, 15, 11], [0, -1, 0.5, 9, 7]])
    compiled = Compiled(lambda x, boxes: torch.ops.torchvision.roi_align(x, boxes, 0.5, 3, 4, -1, True))
    expected = rw.roi_align(x, boxes, (3, 4), spatial_scale=0.5)
    torch.testing.assert_close(compiled.compiled(x.requires_grad_(), boxes), expected)
    assert compiled.claims == ["torchvision::roi_align"]


def test_lengths_that_depend_on_values(x):
    def function(x, keep):
        return enlarge(x[keep.nonzero()[:, 0]]) * 2

    with torch._dynamo.config.patch(capture_dynamic_output_shape_ops=True):
        Compiled(function).check(x, torch.tensor([0, 1]))


def test_a_network_trains_through_inductor(caplog):
    network = networks.SpatialTransformer()
    x, options = torch.rand(2, 3, 16, 20), {"claim": "all", "compile_threads": 1}
    outcomes = []
    with caplog.at_level(logging.INFO, "rewarp.graph"):
        for function in (torch.compile(network, backend="rewarp", options=options), network):
            result = function(x)
            outcomes.append((result, torch.autograd.grad(result.square().mean(), list(network.parameters()))))
    torch.testing.assert_close(*outcomes, rtol=1e-3, atol=1e-5)
    assert "fused with affine_grid" in caplog.text


def test_a_network_runs_through_inductor():
    network, x = networks.UNet(4, 5).eval(), torch.rand(1, 3, 32, 48)
    with torch.inference_mode():
        compiled = torch.compile(network, backend="rewarp", options={"claim": "all", "compile_threads": 1})
        assert (compiled(x) != network(x)).float().mean() < 0.002


def test_a_wrong_claim(x):
    with pytest.raises(Exception, match="claim is 'some'; use one of"):
        torch.compile(enlarge, backend="rewarp", options={"claim": "some"})(x)
