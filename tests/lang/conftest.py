from dataclasses import replace

import pytest

from rewarp import targets

# The oldest x86 processors round and fuse by calling the C library.
BASELINE = replace(targets.target.supported()[-1], name="baseline", features=frozenset())


@pytest.fixture(params=[*targets.runnable(), BASELINE], ids=lambda target: target.name)
def target(request):
    with targets.use(request.param):
        yield request.param
