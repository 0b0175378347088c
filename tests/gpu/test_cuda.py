"""What can be known of CUDA without a GPU, and the frameworks' own arrays where there is one."""

import functools
import re
import subprocess
import sys

import numpy as np
import pytest
import torch

import rewarp as rw
from tests.gpu.conftest import require
from tests.gpu.families import FAMILIES, TURN, assert_like_the_cpu, make
from tests.gpu.recording import launched_by
from tests.support.draw import noise

cuda = pytest.importorskip("rewarp.targets.gpu.cuda")


@functools.cache
def sources(name):
    return launched_by(lambda: make(name))


@pytest.mark.parametrize("name", FAMILIES)
def test_each_family_compiles_without_spills(name):
    assert sources(name)
    for source in set(sources(name)):
        code, spilled = cuda.assemble(source, "sm_90")
        assert code.code[:4] == b"\x7fELF" and spilled == 0
        assert len(source.fields) < 110  # OpenCL promises room for 128 parameters


def test_spills_are_noticed():
    source = sources("warp-lanczos")[0]
    assert cuda.assemble(source._replace(text=source.text.replace("BOUNDS", "__maxnreg__(24)")), "sm_90")[1] > 0


@pytest.mark.parametrize(
    ("name", "instructions"),
    [
        (
            "resize-dot-products",
            ["ld.global.nc.[bu]32", "shf.r.wrap", "prmt", "dp2a.hi", "ld.shared.v", "st.global.[bu]32"],
        ),
        ("resize-two-limbs", ["dp2a.lo", "dp4a"]),
        ("resize-planes", ["ld.shared.v[24].[buf](32|64)", "st.global.v[24].[buf](32|64)"]),
        ("preprocess", ["dp4a", "st.global.v[24].[buf](32|64)"]),
        ("warp-dot-products", ["ld.global.nc.[bu]32", "dp2a.lo"]),
        ("grid-sample", ["ld.global.nc.(v2.[buf]32|[bu]64)"]),
    ],
)
def test_loads_are_packed_and_bytes_use_dot_products(name, instructions):
    from cuda.bindings import nvrtc  # cuda.core makes no PTX without a driver

    program = nvrtc.nvrtcCreateProgram(f"#define BOUNDS\n{sources(name)[0].text}".encode(), b"kernel", 0, [], [])[1]
    nvrtc.nvrtcCompileProgram(program, 1, [b"-arch=compute_90"])
    nvrtc.nvrtcGetPTX(program, text := bytearray(nvrtc.nvrtcGetPTXSize(program)[1]))
    assert [one for one in instructions if not re.search(one, text.decode())] == []


def test_the_launch_code_on_a_simulated_driver():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "--noconftest", "-p", "tests.conftest"]
    done = subprocess.run([*command, "tests/gpu/cuda_launches.py"], capture_output=True, text=True)
    assert done.returncode == 0 and "lacks" not in done.stderr, done.stdout + done.stderr


@pytest.mark.skipif("cuda" in rw.devices(), reason="there is a CUDA device")
def test_a_missing_driver_is_named():
    with pytest.raises(ValueError, match="install NVIDIA's driver"):
        rw.resize(np.zeros((4, 4), np.uint8), (2, 2), device="cuda")


@pytest.mark.parametrize("name", [name for name in FAMILIES if name != "threshold"])  # CuPy has no bfloat16
def test_cupy_arrays(name):
    require("cuda")
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        assert_like_the_cpu(name, make(name, cupy.asarray).get())


def test_tensors_on_a_side_stream_and_in_a_graph(rng):
    require("cuda")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")

    def call(x, matrix):
        return rw.resize(rw.warp(x, matrix, inverse=True), (50, 60), like="pillow")

    given = torch.from_numpy(noise(rng, (2, 3, 200, 300))), torch.from_numpy(TURN)
    with torch.cuda.stream(torch.cuda.Stream()):
        x, matrix = (one.cuda() for one in given)
        torch.cuda.set_sync_debug_mode("error")
        try:
            result = call(x, matrix)
        finally:
            torch.cuda.set_sync_debug_mode("default")
        assert torch.equal(result.cpu(), call(*given))
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = call(x, matrix)
    x //= 2
    graph.replay()
    assert torch.equal(result.cpu(), call(given[0] // 2, given[1]))
