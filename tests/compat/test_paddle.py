import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import rewarp as rw
from rewarp.compat import paddle
from tests.compat.conformance import assert_conform, load, select
from tests.support.draw import noise

OPS = ["nearest_interp", "bilinear_interp", "nearest_interp_v2", "bilinear_interp_v2"]
INPUTS = {"X": "x", "OutSize": "out_size", "SizeTensor": "size_tensor", "Scale": "scale_tensor"}
IMAGE = np.zeros((1, 2, 5, 7), np.float32)
RAMP = np.arange(1, 11, dtype=np.float32)


def translated(op, **further):
    def call(interp_method, **given):
        return getattr(paddle, op)(**{INPUTS.get(name, name): item for name, item in given.items()}, **further)

    return call


def test_every_case_is_of_a_tested_operator():
    assert sum(len(select("paddle", op)) for op in OPS) == len(load("paddle")) == 298


@pytest.mark.parametrize("op", OPS)
def test_conforms(op):
    assert_conform(translated(op), select("paddle", op))


@pytest.mark.parametrize("op", OPS)
def test_version_3_conforms(op):
    cases = [(case, case.others.get("paddle-3.3.1", case.expected)) for case in select("paddle", op)]
    cases = [case._replace(expected=result, mask=np.ones(result.shape, bool)) for case, result in cases]
    assert_conform(translated(op, version=3), cases)


@pytest.mark.parametrize(
    ("mode", "rank", "options", "expected"),
    [
        ("nearest", 2, {"scale_factor": [1, 0.7]}, [1, 2, 3, 5, 6, 8, 9]),
        ("nearest", 3, {"size": [1, 1, 4]}, [1, 3, 6, 8]),
        ("bilinear", 2, {"size": [1, 1]}, [1]),
        ("bilinear", 2, {"size": [1, 4], "align_mode": 1}, [1, 3.5, 6, 8.5]),
        ("bilinear", 2, {"scale_factor": [1, 1.05]}, RAMP),
        ("bicubic", 2, {"size": [1, 1]}, [0.906]),
        ("bicubic", 2, {"size": [1, 4], "align_mode": 1}, [1.668, 4.297, 6.703, 9.332]),
        ("linear", 1, {"size": [1]}, [5.5]),
        ("linear", 1, {"scale_factor": [0.15]}, [3.833]),
        ("trilinear", 3, {"size": [1, 1, 4]}, [1.75, 4.25, 6.75, 9.25]),
        ("area", 2, {"size": [1, 4]}, [2, 4, 7, 9]),
    ],
)
def test_interpolate_gives_what_paddle_3_printed(mode, rank, options, expected):
    actual = paddle.interpolate(RAMP.reshape((1,) * (rank + 1) + (-1,)), mode=mode, **options)
    assert_allclose(actual.ravel(), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize(
    ("mode", "size", "options"),
    [
        ("linear", (31,), {}),
        ("linear", (7,), {"align_corners": True}),
        ("area", (5,), {}),
        ("bicubic", (23, 6), {"align_corners": True}),
        ("bicubic", (5, 30), {"antialias": True}),
        ("bilinear", (5, 4), {"antialias": True}),
        ("trilinear", (5, 20, 7), {}),
        ("area", (5, 20, 7), {}),
    ],
)
def test_interpolate_agrees_with_torch_where_paddle_does(rng, mode, size, options):
    x = noise(rng, (2, 3, 11, 13, 17)[: 2 + len(size)], "float32")
    expected = torch.nn.functional.interpolate(torch.from_numpy(x), size, mode=mode, **options).numpy()
    assert_allclose(paddle.interpolate(x, size, mode=mode, **options), expected, rtol=0, atol=1e-3)
    last = paddle.interpolate(
        np.moveaxis(x, 1, -1).copy(), size, mode=mode, data_format=f"N{'DHW'[-len(size) :]}C", **options
    )
    assert_allclose(np.moveaxis(last, -1, 1), expected, rtol=0, atol=1e-3)


def test_recomputing_the_scale_is_giving_the_size(rng):
    x = noise(rng, (1, 2, 5, 7), "float32")
    actual = paddle.interpolate(x, scale_factor=1.5, mode="bilinear", recompute_scale_factor=True)
    assert_array_equal(actual, paddle.interpolate(x, (7, 10), mode="bilinear"))


@pytest.mark.parametrize("op", ["nearest_interp_v2", "bilinear_interp_v2"])
def test_a_scale_that_leaves_the_image_reads_its_edge(op):
    actual = getattr(paddle, op)(RAMP[None, None, None], [1, 3], scale=[1, 1e-20], align_corners=False)
    assert_array_equal(actual.ravel(), [1, 10, 10])


def test_a_size_tensor_is_read_on_every_call():
    size = torch.tensor([3, 4])
    assert paddle.nearest_interp(IMAGE, out_size=size).shape == (1, 2, 3, 4)
    size += 1
    assert paddle.nearest_interp(IMAGE, out_size=size).shape == (1, 2, 4, 5)


def test_plan_of_a_signal():
    plan = rw.plan(paddle.interpolate, rw.Spec((1, 1, 10), "float32"), [4], mode="linear")
    out = np.empty(plan.shape, plan.dtype)
    assert plan(RAMP[None, None], out=out) is out
    assert_allclose(out, [[[1.75, 4.25, 6.75, 9.25]]])


@pytest.mark.parametrize(
    ("op", "options"),
    [
        ("nearest_interp", {"out_h": 0, "out_w": 3}),
        ("nearest_interp", {"scale": 0.1}),
        ("nearest_interp", {"scale": [2, 3]}),
        ("nearest_interp_v2", {"scale": [2, -1]}),
        ("nearest_interp_v2", {"scale_tensor": np.float32([1, 2, 3])}),
        ("bilinear_interp", {"out_size": np.int32([3])}),
        ("bilinear_interp", {"out_size": rw.Spec((2,), "int32")}),
        ("bilinear_interp", {"size_tensor": [np.int32([3]), np.int32([0])]}),
        ("bilinear_interp", {"align_mode": 2, "scale": 2}),
        ("bilinear_interp", {"data_layout": "CHWN", "scale": 2}),
        ("bilinear_interp", {"version": 1, "scale": 2}),
        ("interpolate", {"size": (3, 4), "scale_factor": 2}),
        ("interpolate", {"size": (3, 4, 5)}),
        ("interpolate", {"mode": "trilinear", "scale_factor": 2}),
        ("interpolate", {"scale_factor": 2, "mode": "area"}),
        ("interpolate", {"align_corners": True, "scale_factor": 2}),
        ("interpolate", {"antialias": True, "scale_factor": 2}),
        ("interpolate", {"data_format": "NCW", "scale_factor": 2}),
        ("interpolate", {"recompute_scale_factor": True, "size": (3, 4)}),
    ],
)
def test_the_bad_argument_is_named(op, options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))):
        getattr(paddle, op)(IMAGE, **options)
