"""Which device a call on host arrays runs on."""

import numpy as np
import pytest

import rewarp as rw
from rewarp.compat import opencv

SPEC = rw.Spec((9, 12, 3), "uint8")


def is_on_a_device(function, *arguments, **options):
    return "device: " in rw.plan(function, *arguments, **options).explain()


def test_the_default_device_serves_drop_ins_and_yields_to_the_argument(device):
    rw.set_device(device)
    try:
        assert is_on_a_device(opencv.resize, SPEC, (5, 4)) and is_on_a_device(rw.rotate, SPEC, 3)
        assert not is_on_a_device(rw.rotate, SPEC, 3, device="cpu")
    finally:
        rw.set_device("cpu")
    assert not is_on_a_device(opencv.resize, SPEC, (5, 4))


def test_preprocess_takes_a_device_when_it_is_made_or_called(device):
    assert is_on_a_device(rw.Preprocess(8, 8, device=device), SPEC)
    assert is_on_a_device(rw.Preprocess(8, 8), SPEC, device=device)
    assert not is_on_a_device(rw.Preprocess(8, 8, device=device), SPEC, device="cpu")


def test_dask_does_not_fall_back_silently(device):
    x = pytest.importorskip("dask.array").zeros((8, 8), dtype=np.uint8)
    with pytest.raises(ValueError, match="only run on the CPU"):
        rw.resize(x, (4, 4), device=device)


@pytest.mark.parametrize(("name", "error"), [("tpu", ValueError), ("cuda:", ValueError), (0, TypeError)])
def test_a_wrong_name_is_refused(name, error):
    with pytest.raises(error, match="use one of"):
        rw.set_device(name)
