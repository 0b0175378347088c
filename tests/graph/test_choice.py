"""What the default claim takes. Each case here was timed on both sides."""

import numpy as np
import onnx
import pytest

import rewarp as rw
from benchmarks import networks
from rewarp.graph import Session
from tests.graph.models import model, node

DOUBLING = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}


@pytest.fixture(autouse=True, params=[1, 2])
def threads(request):
    before = rw.get_threads()
    rw.set_threads(request.param)
    yield
    rw.set_threads(before)


@pytest.mark.parametrize(
    ("shape", "size", "attributes", "pays"),
    [
        ((1, 256, 32, 32), (64, 64), {}, True),
        ((1, 256, 32, 32), (64, 64), DOUBLING, False),
        ((1, 8, 32, 32), (64, 64), {"mode": "cubic"}, True),
        ((1, 64, 128, 128), (51, 51), {"mode": "linear", "antialias": 1}, True),
        ((1, 64, 128, 128), (128, 128), {"mode": "cubic"}, False),
        ((16, 512, 14, 14), (7, 7), {"mode": "linear"}, False),
        ((1, 1, 8, 8), (16, 16), {"mode": "linear"}, False),
    ],
)
def test_single_resizes(shape, size, attributes, pays):
    feed = {"x": np.zeros(shape, np.float32)}
    for is_dynamic in (False, True):
        nodes = [node("Resize", "x - - size", "y", **attributes)]
        session = Session(model(nodes, feed, {"size": shape[:2] + size}, is_dynamic=is_dynamic))
        session.run(None, feed)
        assert session.claimed == ["Resize"] * pays


def test_a_resize_between_convolutions_stays_in_the_hosts_layout():
    assert Session(networks.export(networks.Decoder(16, "bilinear", 1), (1, 16, 64, 64))).claimed == []


def test_a_weight_is_claimed_only_if_the_host_would_resize_it_each_time():
    for axes, claimed in [((), []), ((2, 3), ["Resize"])]:
        session = Session(onnx.load_from_string(networks.export(networks.Embedding(32), (1, 3, 256, 256), axes)))
        session.run(None, {"x": np.zeros((1, 3, 256, 256), np.float32)})
        assert session.claimed == claimed
