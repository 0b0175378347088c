"""Each family of kernels, on arrays that live on a device. Oclgrind and compute-sanitizer run this file too."""

import numpy as np
import pytest

from tests.gpu.families import FAMILIES, assert_like_the_cpu, make


@pytest.fixture(scope="module")
def queue():
    cl = pytest.importorskip("pyopencl")
    from rewarp.ops import devices
    from tests.gpu.conftest import require

    return cl.CommandQueue(devices.named(require("opencl")).context)


@pytest.mark.parametrize("name", FAMILIES)
def test_pyopencl_arrays(queue, name):
    import pyopencl.array

    result = make(name, lambda array: pyopencl.array.to_device(queue, array))
    assert result.queue is queue
    assert_like_the_cpu(name, result.get())
