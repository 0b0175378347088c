import platform
import zlib

import numpy as np
import pytest


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so a test draws the same numbers alone as in the whole suite."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


def pytest_runtest_setup(item):
    if item.get_closest_marker("x86_peer") and platform.machine() not in ("x86_64", "AMD64"):
        pytest.skip("other builds of the peer round differently")
