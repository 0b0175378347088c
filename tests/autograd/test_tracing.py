"""Compiling, exporting and tracing see registered operators, and give what eager calls give."""

import io

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import rewarp as rw
from rewarp.compat import torch as F
from tests.autograd.cases import CASES, TURN, draw, gradients


@pytest.fixture(autouse=True)
def fresh_compiler():
    torch.compiler.reset()


def compiled(function, **options):
    return torch.compile(function, fullgraph=True, **{"backend": "aot_eager"} | options)


def assert_same(function, traced, inputs):
    assert_close(traced(*inputs), function(*inputs), rtol=1e-12, atol=1e-12, check_stride=True)
    assert_close(gradients(traced, inputs), gradients(function, inputs), rtol=1e-12, atol=1e-12)


class Module(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *inputs):
        return self.function(*inputs)


@pytest.mark.parametrize("name", CASES)
def test_compiles_without_a_break(rng, name):
    function, inputs = draw(rng, name)
    assert_same(function, compiled(function), inputs)


@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("name", ["resize-fill-box", "sample-volume", "warp", "rotate", "roi_align", "affine_grid"])
def test_exports_and_loads(rng, name, strict):
    function, inputs = draw(rng, name)
    file = io.BytesIO()
    torch.export.save(torch.export.export(Module(function), inputs, strict=strict), file)
    assert_same(function, torch.export.load(file).module(), draw(rng, name)[1])


@pytest.mark.parametrize("name", ["warp-shared-perspective", "affine-grid"])
def test_an_exported_program_takes_other_strides(rng, name):
    function, inputs = draw(rng, name)
    program = torch.export.export(Module(function), inputs).run_decompositions({}).module()
    assert_same(function, program, [one.mT.contiguous().mT for one in inputs])


@pytest.mark.parametrize("name", ["resize-last", "resize-alpha", "grid", "warp", "affine-grid", "roi", "interpolate"])
def test_opcheck(rng, name):
    function, inputs = draw(rng, name)
    calls = []

    class Spy(torch.fx.Interpreter):
        def call_function(self, target, arguments, options):
            calls.extend([arguments] * (target is torch.ops.rewarp.resample.default))
            return super().call_function(target, arguments, options)

    result = Spy(torch.export.export(Module(function), inputs).module()).run(*inputs)
    ((*options, tensors),) = calls
    options = [list(option) if isinstance(option, list) else option for option in options]
    plain = [tensor.detach() for tensor in tensors]
    torch.library.opcheck(torch.ops.rewarp.resample, (*options, [tensor.clone().requires_grad_() for tensor in plain]))
    torch.library.opcheck(torch.ops.rewarp.resample_backward, (*options, plain, result.detach(), [True] * len(plain)))


DYNAMIC = {
    "half": lambda x: rw.resize(x, (x.shape[2] // 2, x.shape[3] + 1)),
    "scale": lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
    "transformer": lambda x: F.grid_sample(x, F.affine_grid(x[:, :2, 0, :3], x.shape)),
    "flow": lambda x: rw.remap(x, (x[:, 0], x[:, 1]), relative=True),
    "list": lambda x: rw.warp(x, TURN),
    "rotate": lambda x: rw.rotate(x, 17),
}


@pytest.mark.parametrize("name", DYNAMIC)
def test_one_graph_serves_every_size(name):
    traced = compiled(DYNAMIC[name], dynamic=True)
    for shape in ((2, 3, 8, 9), (4, 3, 7, 12), (3, 3, 10, 10)):
        with torch.compiler.set_stance("default" if shape[0] == 2 else "fail_on_recompile"):
            assert_same(DYNAMIC[name], traced, [torch.rand(shape, dtype=torch.float64, requires_grad=True)])


def test_a_fractional_scale_follows_the_size():
    def function(x):
        return rw.resize(x, scale=0.7) + 1

    traced = compiled(function, dynamic=True)
    for shape in ((2, 3, 8, 9), (2, 3, 15, 21)):
        assert_same(function, traced, [torch.rand(shape, dtype=torch.float64, requires_grad=True)])


def test_other_arguments_compile():
    matrix = np.array(TURN)

    def function(x):
        out = torch.ones(3, 9, 9)
        rw.warp(x, matrix, (9, 9), border="transparent", out=out, dtype=torch.float32, method=rw.Cubic(-0.75))
        turned = rw.rotate(x, 30, expand=True, center=(1, 2), fill=[1, 2, 3])
        return out, turned, rw.resize(x, (4.0, 4)), rw.resize_argmax(x, (4, 4)), rw.resize_threshold(x, (4, 4), 99.5)

    x = torch.randint(0, 256, (3, 8, 7), dtype=torch.uint8)
    assert_close(compiled(function)(x), function(x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::torch.jit.TracerWarning")
def test_other_tracers_record_the_call(rng):
    from torch.fx.experimental.proxy_tensor import make_fx

    function, inputs = draw(rng, "grid")
    for traced in (torch.jit.trace(function, inputs), make_fx(lambda x, grid: function(x, grid))(*inputs)):
        assert_same(function, traced, draw(rng, "grid")[1])


def test_a_filter_of_ones_own_is_refused():
    class Sharper(rw.Cubic):
        pass

    with pytest.raises(TypeError, match="graph cannot hold"):
        rw.resize(torch.empty(4, 4, device="meta"), (2, 2), method=Sharper())


def test_meta_tensors_give_shapes():
    x = torch.empty(2, 3, 8, 9, device="meta", requires_grad=True)
    result = rw.rotate(rw.resize(x, (4, 5)), 90, expand=True)
    assert result.is_meta and result.shape == (2, 3, 5, 4)
    assert torch.autograd.grad(result.sum(), x)[0].shape == x.shape


def test_eager_calls_use_no_registered_operator(rng):
    with torch.profiler.profile() as profile:
        gradients(*draw(rng, "grid"))
    assert not [event.name for event in profile.events() if event.name.startswith("rewarp::")]


def test_inductor_gets_the_strides_that_it_was_promised():
    def function(x, matrix):
        return rw.resize(rw.warp(x, matrix, inverse=True), (5, 4))

    x = torch.rand(2, 6, 7, 3, dtype=torch.float64).permute(0, 3, 1, 2).requires_grad_()
    inputs = x, torch.tensor(TURN, dtype=torch.float64, requires_grad=True)
    assert_same(function, compiled(function, backend="inductor"), inputs)


def test_an_angle_that_changes_and_expands():
    function, x = lambda x, degrees: rw.rotate(x, degrees, expand=True), torch.rand(3, 8, 7)
    traced = compiled(function)
    for degrees in (17.0, 133.0, -90.0):
        assert_close(traced(x, degrees), function(x, degrees))
