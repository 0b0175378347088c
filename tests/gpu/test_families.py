"""Each family of kernels, on arrays that live on a device. Oclgrind runs this file too."""

import pytest

from rewarp.ops import devices
from tests.gpu.conftest import require
from tests.gpu.families import FAMILIES, assert_like_the_cpu, make


@pytest.fixture(scope="module")
def queue():
    cl = pytest.importorskip("pyopencl")
    return cl.CommandQueue(devices.named(require("opencl")).context)


@pytest.mark.parametrize("name", FAMILIES)
def test_pyopencl_arrays(queue, name):
    import pyopencl.array

    result = make(name, lambda array: pyopencl.array.to_device(queue, array))
    assert result.queue is queue
    assert_like_the_cpu(name, result.get())
