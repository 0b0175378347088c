"""Networks exported from PyTorch give onnxruntime's outputs."""

import numpy as np
import onnx
import pytest
import torch

from benchmarks import networks
from rewarp.graph import Session
from tests.graph.models import assert_same, host_run

CASES = {
    "spatial transformer": (networks.SpatialTransformer, 3, {"AffineGrid", "GridSample"}),
    "u-net": (networks.UNet, 3, {"Resize", "ArgMax"}),
    "flow": (networks.FlowWarp, 6, {"Resize", "Transpose", "GridSample"}),
}


def check(proto, x, op_types):
    (expected,) = host_run(proto, {"x": x})
    for claim in ("faster", "all"):
        session = Session(proto, claim=claim)
        results = session.run(None, {"x": x})
        if expected.dtype == np.int64:  # two scores can be within a rounding of each other
            assert results[0].shape == expected.shape and np.mean(results[0] != expected) < 1e-3
        else:
            assert_same(results, [expected])
    assert set(session.claimed) == op_types, session.explain()


@pytest.mark.parametrize("name", CASES)
def test_the_tracing_exporter(rng, name):
    torch.manual_seed(0)
    network, channels, op_types = CASES[name]
    proto = onnx.load_from_string(networks.export(network(), (2, channels, 48, 64), (0, 2, 3)))
    for shape in [(2, channels, 48, 64), (1, channels, 37, 50)]:
        check(proto, rng.random(shape, np.float32), op_types)


@pytest.mark.parametrize("name", CASES)
def test_the_newer_exporter(rng, name):
    torch.manual_seed(0)
    network, channels, op_types = CASES[name]
    x = rng.random((2, channels, 96, 128), np.float32)  # large enough that it leaves the lattice to be computed
    proto = onnx.load_from_string(networks.export(network(), x.shape, traces=False))
    spelt_out = {"Transpose", "Unsqueeze", "Mul", "ReduceSum", "Reshape", "GridSample"}
    check(proto, x, spelt_out if "AffineGrid" in op_types else op_types)
