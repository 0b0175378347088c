"""The CUDA launch code on a simulated driver. `test_cuda` runs this file in a process of its own."""

import gc
import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rewarp as rw
from rewarp.targets import gpu
from tests.gpu import simulated_cuda, simulated_frameworks
from tests.gpu.families import FAMILIES, TURN, assert_like_the_cpu, make
from tests.gpu.simulated_cuda import CONTEXTS, state
from tests.support.draw import noise

simulated_cuda.install()
FRAMEWORKS = {name: getattr(simulated_frameworks, name)() for name in ("cupy", "torch")}
QUICK = ["resize-dot-products", "resize-two-limbs", "letterbox", "warp-dot-products", "warp-matrices", "warp-spline"]
STREAM, SIZE = 0x5550, (5, 7)
each_framework = pytest.mark.parametrize(("put", "get"), FRAMEWORKS.values(), ids=FRAMEWORKS)


@pytest.fixture(autouse=True)
def _fresh_state():
    vars(state).update(contexts=[0], stream=STREAM, capturing=None, log=[], room=1 << 40)


@pytest.fixture
def image(rng):
    return noise(rng, (9, 12))


def names():
    return [event.name for event in state.log]


@pytest.mark.parametrize("name", FAMILIES if os.environ.get("REWARP_GPU_SWEEP") else QUICK)
def test_a_family_gives_the_cpus_bits_on_the_callers_stream_without_waiting(name):
    put, get = FRAMEWORKS["cupy"]
    assert_like_the_cpu(name, get(make(name, put)))
    assert {event.stream for event in state.log} == {STREAM}
    assert "launch" in names() and not {"wait", "DtoH"} & set(names())


@each_framework
@pytest.mark.parametrize("outer", [0, *CONTEXTS])
def test_the_arrays_device_is_current_for_the_call_only(image, put, get, outer):
    state.contexts[:] = [outer]
    result = rw.resize(put(image, 1), SIZE, device="cuda:1")
    assert state.contexts == [outer] and {event.context for event in state.log} == {CONTEXTS[1]}
    assert (result.get_device() if hasattr(result, "get_device") else result.device.id) == 1
    assert_array_equal(get(result), rw.resize(image, SIZE))


@each_framework
@pytest.mark.parametrize("stream", [0, 2, STREAM])
def test_a_repeated_call_is_one_launch(image, put, get, stream):
    x, state.stream = put(image), stream
    for turn in range(3):
        state.log.clear()
        results = rw.resize(x, SIZE), rw.warp(x, TURN * (1 + turn))
    assert state.log == [("launch", stream, CONTEXTS[0])] * 2
    assert_array_equal(get(results[1]), rw.warp(image, TURN * 3))


def test_each_stream_gets_tables_of_its_own(image):
    x = FRAMEWORKS["cupy"][0](image)
    for state.stream in (STREAM, STREAM, STREAM + 16):
        state.log.clear()
        rw.resize(x, SIZE)
    assert names() == ["HtoD", "launch"]


def test_a_mixed_batch_is_one_launch(rng):
    put, get = FRAMEWORKS["cupy"]
    images = [noise(rng, (*size, 3)) for size in ((9, 11), (20, 31), (40, 23), (70, 90))]
    prepare = rw.Preprocess(18, 16, like="pillow", method="cubic")
    assert_array_equal(get(prepare(list(map(put, images)))), prepare(images))
    assert names().count("launch") == 1


@each_framework
def test_a_captured_call_holds_only_launches_and_keeps_its_tables(image, put, get):
    x, state.capturing = put(image), STREAM
    result = rw.resize(x, (6, 7))
    assert [event.name for event in state.log if event.stream == STREAM] == ["launch"] and state.capture_mode == 0
    assert_array_equal(get(result), rw.resize(image, (6, 7)))
    with pytest.raises(ValueError, match="being captured"):
        rw.resize(x, (6, 7), out=np.zeros((6, 7), np.uint8))


@each_framework
def test_out_may_be_the_source(image, put, get):
    x = put(image)
    assert rw.warp(x, TURN, out=x) is x
    assert_array_equal(get(x), rw.warp(image, TURN))
    assert "DtoD" in names()


@pytest.mark.parametrize(("name", "context"), [("cuda", CONTEXTS[0]), ("cuda:1", CONTEXTS[1])])
def test_host_arrays_go_there_and_back_and_leave_no_memory(image, name, context):
    held = []
    for _ in range(4):
        assert_array_equal(rw.resize(image, SIZE, device=name), rw.resize(image, SIZE))
        gc.collect()
        held.append(len(simulated_cuda._memory))
    assert names()[-3:] == ["launch", "DtoH", "wait"] and {event.context for event in state.log} == {context}
    assert state.contexts == [0] and held[1] == held[3]


def test_an_old_driver_is_named(monkeypatch):
    monkeypatch.setattr(state, "version", 12080)
    with pytest.raises(ValueError, match="the driver is for CUDA 12"):
        gpu.driver("cuda").count.__wrapped__()


def test_errors(image):
    put = FRAMEWORKS["cupy"][0]
    assert [name for name in rw.devices() if "cuda" in name] == ["cuda", "cuda:1"]
    with pytest.raises(ValueError, match="the last one here is 'cuda:1'"):
        rw.resize(image, SIZE, device="cuda:2")
    with pytest.raises(ValueError, match=r"devices \[0, 1\]"):
        rw.warp(put(image, 0), TURN, out=put(image, 1))
    for name in ("cpu", "cuda:1", "opencl"):
        with pytest.raises(ValueError, match="move them first"):
            rw.resize(put(image), SIZE, device=name)
    state.room = 0
    with pytest.raises(MemoryError, match=r"(?i)out.of.memory"):
        rw.resize(image, SIZE, device="cuda")
    assert state.contexts == [0]
