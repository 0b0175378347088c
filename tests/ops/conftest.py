import pytest

import rewarp as rw
from rewarp import targets


@pytest.fixture(params=targets.runnable(), ids=lambda target: target.name)
def target(request):
    """Runs the test once on each target that this host can run."""
    with targets.use(request.param):
        yield request.param


@pytest.fixture(autouse=True)
def restore_threads():
    count = rw.get_threads()
    yield
    rw.set_threads(count)
