"""Planning from a `Spec`, and the settings."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rewarp as rw
from tests.support import memory
from tests.support.draw import noise
from tests.support.operations import POSITIONS, SIZE, SOURCE, TO_SOURCE, each_operation

SPEC = rw.Spec((*SOURCE, 3), "uint8")
THETA = np.float32([[[1, 0.2, 0], [0.1, 0.9, 0.3]]])
CALLS = {
    "resize": (rw.resize, (SIZE,), {"method": "cubic", "dtype": "float32"}),
    "resize by scale": (rw.resize, (), {"scale": 0.5, "like": "pillow"}),
    "resize_argmax": (rw.resize_argmax, (SIZE,), {}),
    "resize_threshold": (rw.resize_threshold, (SIZE, 100), {}),
    "remap": (rw.remap, (POSITIONS,), {}),
    "warp": (rw.warp, (TO_SOURCE, SIZE), {"border": "edge"}),
    "rotate": (rw.rotate, (30,), {"expand": True}),
    "sample": (rw.sample, (POSITIONS[3],), {}),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_plan_knows_its_result_and_equals_the_call(rng, name):
    function, arguments, options = CALLS[name]
    plan = rw.plan(function, SPEC, *arguments, **options)
    for storage in ("contiguous", "reversed", "contiguous"):
        x = memory.READABLE[storage](noise(rng, (*SOURCE, 3)))
        expected = function(x, *arguments, **options)
        assert (plan.shape, plan.dtype) == (expected.shape, expected.dtype)
        assert_array_equal(plan(x), expected, strict=True)
        out = np.zeros_like(expected)
        assert plan(x, out=out) is out
        assert_array_equal(out, expected)


def test_a_plan_takes_every_argument_given_as_a_spec(rng):
    x, batch = noise(rng, (*SOURCE, 3)), noise(rng, (1, 3, *SOURCE), "float32")
    remap = rw.plan(rw.remap, SPEC, rw.Spec(POSITIONS.shape, "float32"))
    warp = rw.plan(rw.warp, SPEC, rw.Spec((2, 3), "float64"), SIZE)
    grid_sample = rw.plan(rw.grid_sample, rw.Spec(batch.shape, "float32"), rw.Spec((1, *SIZE, 2), "float32"))
    for factor in (1, 0.5):
        grid = rw.affine_grid(THETA * factor, SIZE)
        assert_array_equal(remap(x, POSITIONS * factor), rw.remap(x, POSITIONS * factor))
        assert_array_equal(warp(x, TO_SOURCE * factor), rw.warp(x, TO_SOURCE * factor, SIZE))
        assert_array_equal(grid_sample(batch, grid), rw.grid_sample(batch, grid))


@pytest.mark.parametrize("has_out", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_the_first_call_neither_plans_nor_compiles(rng, monkeypatch, name, has_out):
    function, arguments, options = CALLS[name]
    x = noise(rng, (SOURCE[0] + 1 + has_out, SOURCE[1], 3))
    plan = rw.plan(function, rw.Spec(x.shape, x.dtype), *arguments, **options)
    with monkeypatch.context() as patches:
        patches.delattr("rewarp.ops.devices.planned")
        patches.delattr("rewarp.lang.trace")
        result = plan(x, out=np.zeros(plan.shape, plan.dtype) if has_out else None)
    assert_array_equal(result, function(x[::-1].copy()[::-1], *arguments, **options))


def test_a_plan_of_separate_maps_takes_them_together(rng):
    x, maps = noise(rng, (*SOURCE, 3)), (POSITIONS[..., 0], POSITIONS[..., 1])
    plan = rw.plan(rw.remap, SPEC, (rw.Spec(SIZE, "float32"),) * 2)
    assert_array_equal(plan(x, maps), rw.remap(x, POSITIONS))
    with pytest.raises(TypeError, match="2 arrays"):
        plan(x, POSITIONS)


def test_planning_needs_no_data():
    assert rw.plan(rw.resize, rw.Spec((10**9, 50, 60), "float32"), (7, 9), layout="NHW").shape == (10**9, 7, 9)


def test_planning_validates():
    with pytest.raises(ValueError, match="method"):
        rw.plan(rw.resize, SPEC, SIZE, method="best")
    with pytest.raises((TypeError, ValueError), match="function"):
        rw.plan(print, SPEC)


@pytest.mark.parametrize(
    "x", [np.zeros((*SOURCE, 4), np.uint8), np.zeros((*SOURCE, 3), np.float32)], ids=["shape", "type"]
)
def test_a_plan_refuses_an_array_unlike_its_spec(x):
    with pytest.raises((ValueError, TypeError), match=r"uint8|13, 37, 3"):
        rw.plan(rw.resize, SPEC, SIZE)(x)


@pytest.mark.parametrize("name", ["resize", "warp"])
def test_explain_names_taps_threads_and_the_instruction_set(target, name):
    function, arguments, options = CALLS[name]
    text = rw.plan(function, SPEC, *arguments, **options).explain()
    assert target.name in text and "tap" in text.lower() and "thread" in text.lower()


def test_the_thread_count_can_be_set():
    rw.set_threads(3)
    assert rw.get_threads() == 3


@pytest.mark.parametrize("count", [0, -1, 1.5, "2"])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises((ValueError, TypeError), match="thread"):
        rw.set_threads(count)


@each_operation
def test_the_cpu_is_a_device(rng, operation):
    x = noise(rng, SOURCE)
    assert "cpu" in rw.devices()
    assert_array_equal(operation(rw, x, device="cpu"), operation(rw, x))
