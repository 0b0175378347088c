import zlib

import numpy as np
import pytest


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so a test draws the same numbers alone as in the whole suite."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))
