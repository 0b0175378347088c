"""Each operation with a fixed geometry, for the rules that they all share. `library` is rewarp or the reference."""

import numpy as np
import pytest

from tests import reference

SOURCE = (13, 37)
SIZE = (9, 41)
TO_SOURCE = np.array([[0.9137, 0.2113, -1.3171], [0.0719, 1.3177, -1.4313]])
POSITIONS = reference.warp_positions(TO_SOURCE, SIZE, inverse=True).astype(np.float32)


def resize(library, x, **options):
    return library.resize(x, SIZE, **options)


def remap(library, x, **options):
    return library.remap(x, POSITIONS, **options)


def warp(library, x, **options):
    return library.warp(x, TO_SOURCE, SIZE, inverse=True, **options)


each_operation = pytest.mark.parametrize("operation", [resize, remap, warp])
each_engine = pytest.mark.parametrize("operation", [resize, warp])
