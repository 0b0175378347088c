import numpy as np
import pytest

import rewarp as rw
from rewarp.graph import Session
from rewarp.ops import device_calls
from tests.graph.models import assert_same, host_run, model, node

F = np.float32
CONSTANTS = {"twice": F([1, 1, 2, 1.5]), "mean": F([[[0.4]], [[0.5]], [[0.6]]]), "size": [2, 3, 6, 11]}
CROP = {"mode": "linear", "coordinate_transformation_mode": "tf_crop_and_resize"}
CASES = {
    "resize": [node("Resize", "x - twice", "a", mode="cubic"), node("Sub", "a mean", "b"), node("Tanh", "b", "y")],
    "argmax": [node("Resize", "x - twice", "a", mode="linear"), node("ArgMax", "a", "y", axis=1)],
    "transposed": [node("Resize", "x - twice", "a"), node("Transpose", "a", "y", perm=[0, 2, 3, 1])],
    "crop": [node("Resize", "x region - size", "y", **CROP)],
    "grid": [node("AffineGrid", "theta size", "grid"), node("GridSample", "x grid", "y", mode="nearest")],
    "matrices": [node("AffineGrid", "theta size", "grid"), node("GridSample", "x grid", "y")],
    "boxes": [node("RoiAlign", "x boxes images", "y", output_height=3, output_width=2)],
    "peaks": [node("RoiAlign", "x boxes images", "y", output_height=3, output_width=2, mode="max")],
}
pytestmark = pytest.mark.skipif("opencl" not in rw.devices(), reason="no OpenCL device")


@pytest.mark.parametrize("name", CASES)
def test_claimed_nodes_run_on_the_device(rng, name, monkeypatch):
    feed = {
        "x": rng.random((2, 3, 7, 10), F),
        "theta": F(np.eye(2, 3) + rng.uniform(-0.4, 0.4, (2, 2, 3))),
        "region": F([0, 0, -0.2, 0.1, 1, 1, 0.9, 1.3]),
        "boxes": F([[1, 2, 8, 6], [0.5, 0, 4, 5]]),
        "images": np.array([1, 0]),
    }
    proto, launches, call = model(CASES[name], feed, CONSTANTS), [], device_calls.Call.__call__
    monkeypatch.setattr(device_calls.Call, "__call__", lambda *arguments: launches.append(call(*arguments)))
    assert_same(Session(proto, device="opencl").run(None, feed), host_run(proto, feed))
    assert len(launches) == {"grid": 2, "peaks": 0}.get(name, 1)
