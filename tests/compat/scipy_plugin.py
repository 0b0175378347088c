"""A pytest plugin that points SciPy's own tests at `compat.scipy`, and keeps those that call one of its functions."""

import inspect

from scipy import ndimage

from rewarp.compat import scipy as ours

NAMES = ["zoom", "map_coordinates", "affine_transform", "rotate", "shift"]


def pytest_collection_modifyitems(items):
    # Only now, since the tests' decorators look SciPy's functions up in a table.
    for name in NAMES:
        setattr(ndimage, name, getattr(ours, name))
    items[:] = [item for item in items if any(f"ndimage.{name}(" in inspect.getsource(item.function) for name in NAMES)]
