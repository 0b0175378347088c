"""Run every call on host arrays on a device as well as on the CPU. It gets the device's result, if the two agree.

As a plugin, this turns any test into one of a device: `pytest -p tests.gpu.shadow --device opencl tests/ops`.
"""

import contextlib

import numpy as np
import pytest

from rewarp import arrays
from rewarp.ops import device_calls, devices, engine
from tests.fuzz.calls import assert_agree


class _Forgetful(dict):
    def keep(self, *_):
        pass


def _on_both(cpu, gpu, target, *operands):
    geometry = cpu.recipe.result
    result = device_calls._elements(target, geometry)
    before = result.copy()
    cpu.launch(cpu.code, target, *operands)
    expected, result[...] = result.copy(), before
    gpu.launch(gpu.code, target, *operands)
    dtype = arrays.numpy_type(geometry.element)
    dtype = dtype.newbyteorder() if geometry.element.swapped else dtype
    assert_agree(result.copy().view(dtype), expected.view(dtype))


@contextlib.contextmanager
def shadowed(name):
    prepare, device = engine._prepare, devices.named(name)

    def prepare_both(key):
        cpu = prepare(key)
        if type(key[1]) is not int or type(cpu.code) is device_calls.Call or not cpu.recipe.work:
            return cpu
        with pytest.MonkeyPatch.context() as patches:
            patches.setattr(devices, "_default", device)
            gpu = prepare(key)
        return cpu._replace(launch=lambda _, *operands: _on_both(cpu, gpu, *operands))

    with pytest.MonkeyPatch.context() as patches, np.errstate(invalid="ignore"):
        patches.setattr(engine, "_prepare", prepare_both)
        patches.setattr(engine, "_cache", _Forgetful())
        patches.setattr(engine, "_foreseen", _Forgetful())
        yield


def pytest_addoption(parser):
    parser.addoption("--device", default="opencl")


@pytest.fixture(autouse=True)
def _shadow(request):
    with shadowed(request.config.getoption("device")):
        yield
