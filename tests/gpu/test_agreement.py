"""Some of the tests that the CPU passes, on a device, where each call must also give the CPU's bits.

`make test-gpu` runs all of them so, and more seeds.
"""

# ruff: noqa: F401
import os
from random import Random

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rewarp as rw
from rewarp import targets
from tests.compat.test_acl import test_remap_conforms
from tests.fuzz import seeds
from tests.fuzz.settings import Setting
from tests.ops.conftest import restore_threads
from tests.ops.test_out import (
    test_an_empty_output_gives_an_empty_array,
    test_nothing_around_out_is_written,
    test_out_may_be_a_tensor,
    test_out_may_have_any_strides,
)
from tests.ops.test_resize import test_a_video_frame as test_resizing_a_video_frame
from tests.ops.test_resize_preprocess import images, test_letterbox_fits_and_pads, test_swap_rb_and_out_layout
from tests.ops.test_resize_rules import test_a_million_equal_pixels_average_to_their_value, test_short_rows_and_columns
from tests.ops.test_sampling_antialias import test_every_fourth_column_shrunk_four_times_is_its_mean
from tests.ops.test_sampling_rules import test_a_zero_denominator_gives_fill, test_one_point_from_a_long_image
from tests.support.draw import noise

pytestmark = pytest.mark.usefixtures("shadow")


@pytest.fixture
def target():
    """The CPU's own tests go through its instruction sets."""


@pytest.mark.parametrize("seed", range(400 if os.environ.get("REWARP_GPU_SWEEP") else 32))
def test_random_calls(seed):
    setting = Setting.draw(Random(seed), targets.current().name)
    for call, judge in seeds.problems(seed, 3):
        with np.errstate(all="ignore"):
            judge(result := setting.make(call))
            setting.make(call, result)


def test_a_sparse_view_is_sent_without_its_gaps(rng, device, monkeypatch):
    x = noise(rng, (2000, 2000))[::100, ::100]
    monkeypatch.setattr(rw.ops.devices.named(device), "largest_buffer", 10_000)
    assert_array_equal(rw.resize(x, (9, 9), device=device), rw.resize(x.copy(), (9, 9), device="cpu"))
