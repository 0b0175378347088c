"""Result buffers, and empty results."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import rewarp as rw
from tests import reference
from tests.support import memory
from tests.support.accuracy import assert_accurate
from tests.support.draw import noise
from tests.support.operations import POSITIONS, SIZE, SOURCE, each_engine, each_operation


@each_engine
@pytest.mark.parametrize("storage", memory.WRITABLE)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_out_may_have_any_strides(rng, operation, storage, dtype):
    x = noise(rng, (*SOURCE, 3), dtype)
    out = memory.WRITABLE[storage](noise(rng, (*SIZE, 3), dtype))
    assert operation(rw, x, out=out) is out
    assert_accurate(out, operation(reference, x), x)


@each_operation
@pytest.mark.parametrize("channels", [slice(0, 3), slice(1, 2), slice(0, 4)], ids=str)
def test_nothing_around_out_is_written(rng, operation, channels):
    canvas = noise(rng, (SIZE[0] + 2, SIZE[1] + 70, 4))
    x, expected = noise(rng, (*SOURCE, 4))[..., channels].copy(), canvas.copy()
    expected[1:-1, 35:-35, channels] = operation(rw, x)
    operation(rw, x, out=canvas[1:-1, 35:-35, channels])
    assert_array_equal(canvas, expected)


@each_operation
def test_out_may_be_a_tensor(rng, operation):
    x, out = torch.from_numpy(noise(rng, (3, *SOURCE))), torch.zeros(*SIZE, 3, dtype=torch.uint8).permute(2, 0, 1)
    assert operation(rw, x, out=out) is out
    assert torch.equal(out, operation(rw, x))


@each_operation
@pytest.mark.parametrize(
    "out",
    [
        np.ones((*SIZE[::-1], 3), np.uint8),
        np.ones((*SIZE, 4), np.uint8),
        np.ones(SIZE, np.uint8),
        np.ones((*SIZE, 3), np.int8),
        memory.read_only(np.ones((*SIZE, 3), np.uint8)),
    ],
    ids=["size", "channels", "rank", "type", "read-only"],
)
def test_a_wrong_out_raises_before_anything_is_written(operation, out):
    x = np.zeros((*SOURCE, 3), np.uint8)
    operation(rw, x, out=np.ones((*SIZE, 3), np.uint8))  # an earlier good call must not excuse this one
    with pytest.raises((ValueError, TypeError), match="out"):
        operation(rw, x, out=out)
    assert (out == 1).all()


@each_operation
@pytest.mark.parametrize("shift", [0, 1, 5, 12])
@pytest.mark.parametrize("step", [1, -1])
def test_out_may_overlap_the_source(rng, operation, shift, step):
    canvas = noise(rng, (30, 60, 3))
    x = canvas[: SOURCE[0], : SOURCE[1]]
    expected = operation(rw, x)
    out = canvas[shift : shift + SIZE[0], shift : shift + SIZE[1]][::step]
    assert_array_equal(operation(rw, x, out=out), expected)


def test_out_may_overlap_the_map(rng):
    x, positions = noise(rng, (*SOURCE, 2), "float32"), POSITIONS.copy()
    assert_array_equal(rw.remap(x, positions, out=positions[::-1]), rw.remap(x, POSITIONS))


@each_operation
def test_an_empty_batch_gives_an_empty_array(operation):
    result = operation(rw, np.zeros((0, *SOURCE, 3), np.uint8), layout="NHWC")
    assert (result.shape, result.dtype) == ((0, *SIZE, 3), np.uint8)
    assert operation(rw, torch.zeros(0, 3, *SOURCE)).shape == (0, 3, *SIZE)


@pytest.mark.parametrize("source", [(4, 5), (0, 5)])
@pytest.mark.parametrize("size", [(0, 7), (7, 0)])
def test_an_empty_output_gives_an_empty_array(source, size):
    x = np.zeros((*source, 3), np.uint8)
    assert rw.resize(x, size).shape == (*size, 3)
    assert rw.warp(x, np.eye(3), size).shape == (*size, 3)
    assert rw.remap(x, np.zeros((*size, 2))).shape == (*size, 3)
    assert rw.sample(x, np.zeros((0, 2))).shape == (0, 3)
