import pytest

import rewarp as rw
from tests.gpu.shadow import shadowed


def require(name):
    if name not in rw.devices():
        pytest.skip(f"there is no {name} device")
    return name


@pytest.fixture(params=[name for name in ("opencl", "cuda") if name == "opencl" or name in rw.devices()])
def device(request):
    return require(request.param)


@pytest.fixture
def shadow(device):
    """Each call runs on the device too, and must give the CPU's bits."""
    with shadowed(device):
        yield
