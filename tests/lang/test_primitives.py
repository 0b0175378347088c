"""Every primitive against NumPy, on every target that this machine can run."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from rewarp import lang
from rewarp.lang import Array
from tests.lang.harness import evaluate, execute, operands, type_of
from tests.lang.meanings import MEANINGS, permute

HALVES = np.arange(1 << 16).astype("uint16")


@pytest.mark.parametrize("size", [16, 32, 64])
@pytest.mark.parametrize("name", MEANINGS)
def test_arithmetic(target, name, size):
    function, arrays, expected = MEANINGS[name]
    assert_array_equal(evaluate(function, expected.dtype, *arrays, lanes=size // arrays[0].itemsize), expected)


@pytest.mark.parametrize(("window", "lanes"), [(32, 32), (32, 64), (64, 64), (64, 128)])
def test_permute_across_segments(target, window, lanes):
    function, arrays, expected = permute(window)
    assert_array_equal(evaluate(function, "uint8", *arrays, lanes=lanes), expected)


@pytest.mark.parametrize("vectors", [1, 2])
def test_look_up(target, vectors):
    random = np.random.default_rng(0)
    table, index = (
        random.permutation(256)[: 64 * vectors].astype("uint8"),
        random.integers(0, 64 * vectors, 256, "uint8"),
    )
    actual = evaluate(
        lambda index: lang.look_up(lang.constant(lang.uint8, *table.tolist()), index), "uint8", index, lanes=64
    )
    assert_array_equal(actual, table[index])


@pytest.mark.parametrize("lanes", [1, None])
def test_widen_every_half(target, lanes):
    actual, expected = evaluate(lang.widen_half, "float32", HALVES, lanes=lanes), HALVES.view("float16")
    assert_array_equal(actual, expected)
    assert_array_equal(np.signbit(actual), np.signbit(expected))


@pytest.mark.parametrize("lanes", [1, None])
def test_narrow_to_every_half_from_its_ties_and_their_neighbours(target, lanes):
    with np.errstate(all="ignore"):
        exact = HALVES.view("float16").astype("float32")
        ties = np.where(abs(exact) == 65504, np.sign(exact) * 65520, (exact + np.roll(exact, -1)) / 2)
        near = [np.nextafter(ties, np.float32(side)) for side in (-np.inf, np.inf)]
        values = np.concatenate([exact, ties, *near, operands("float32")[0] * 100])
        expected = values.astype("float16")
    actual = evaluate(lang.narrow_half, "uint16", values, lanes=lanes)
    assert_array_equal(np.isnan(actual.view("float16")), np.isnan(expected))
    assert_array_equal(actual[~np.isnan(expected)], expected.view("uint16")[~np.isnan(expected)])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "uint64"])
def test_gather_from_unaligned_and_negative_offsets(target, dtype):
    memory, offsets = np.arange(100, dtype="uint8"), np.array([0, -50, 3, 41, -1, 7, 7, 20], "int32")
    result = np.zeros(8, dtype)

    def body(_, out, base, places):
        lang.store(out, lang.gather(base + 50, lang.load(places, lang.int32.vector(8)), type_of(dtype)))

    execute(body, result, memory, offsets)
    assert_array_equal(result, [memory[50 + offset :][: result.itemsize].view(dtype)[0] for offset in offsets])


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "float64"])
def test_partial_loads_and_stores_of_every_length(target, dtype):
    type = type_of(dtype).filling(target.width)
    source = np.arange(1, type.lanes + 1).astype(dtype)
    loaded, stored = np.full((2, type.lanes + 1, type.lanes), 99, dtype)

    def body(_, source, loaded, stored):
        for count in lang.loop(type.lanes + 1):
            Array(loaded, type)[count] = lang.load_first(source, type, count)
            lang.store_first(Array(stored, type).at(count), lang.load(source, type), count)

    execute(body, source, loaded, stored)
    chosen = np.tri(*loaded.shape, -1, bool)
    assert_array_equal(loaded, np.where(chosen, source, 0))
    assert_array_equal(stored, np.where(chosen, source, 99))
