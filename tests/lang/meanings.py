"""What each arithmetic primitive means, in NumPy, with operands that try its corners."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rewarp import lang
from tests.lang.harness import LENGTH, operands, type_of


class Meaning(NamedTuple):
    function: Callable
    arrays: list
    expected: np.ndarray


def pair_sums(first, second):
    return (first.astype("int64") * second).reshape(-1, 2).sum(1)


def permute(window):
    random = np.random.default_rng(0)
    table, index = random.integers(0, [[256], [window]], (2, LENGTH)).astype("uint8")
    index[::5] = random.integers(lang.NOTHING, 256, index[::5].size)
    expected = np.where(index < lang.NOTHING, table[np.arange(LENGTH) // window * window + index % window], 0)
    return Meaning(lambda table, index: lang.permute(table, index, window), [table, index], expected)


def dot():
    arrays = operands("int16")
    arrays[0][-2:] = arrays[1][-2:] = -(2**15)  # the one sum that wraps
    return Meaning(lang.dot, arrays, pair_sums(*arrays).astype("int32"))


def dot_add():
    _, arrays, sums = dot()
    total = operands("int32")[0][: LENGTH // 2]
    return Meaning(lang.dot_add, [*arrays, total], sums + total)


def dot_bytes():
    unsigned, signed = operands("uint8")[0], operands("int8")[1]
    signed[1::2][abs(pair_sums(unsigned, signed)) >= 2**15] = 0
    return Meaning(lang.dot_bytes, [unsigned, signed], pair_sums(unsigned, signed).astype("int16"))


def dot_quads():
    unsigned, signed, total = operands("uint8")[0], operands("int8")[1], operands("int32")[0][: LENGTH // 4]
    sums = (unsigned.astype("int64") * signed).reshape(-1, 4).sum(1)
    return Meaning(lang.dot_quads, [unsigned, signed, total], (sums + total).astype("int32"))


def multiply_high(dtype):
    first, second = operands(dtype)
    return Meaning(lang.multiply_high, [first, second], (first.astype("int64") * second >> 16).astype(dtype))


def multiply_round():
    first, second = operands("int16")
    first[(first == -(2**15)) & (second == -(2**15))] += 1
    expected = np.floor(first.astype(float) * second / 2**15 + 0.5).astype("int16")
    return Meaning(lang.multiply_round, [first, second], expected)


def narrow(source, result):
    first, second = operands(source)
    first[LENGTH // 2 :] >>= 8 * np.dtype(result).itemsize - 1  # about half of these fit
    segments = np.hstack([array.reshape(-1, lang.SEGMENT // array.itemsize) for array in (first, second)])
    expected = segments.ravel().astype("int64").clip(np.iinfo(result).min, np.iinfo(result).max).astype(result)
    return Meaning(lambda first, second: lang.narrow(first, second, type_of(result)), [first, second], expected)


def round_to_int32():
    values = operands("float32")[0]
    values[:100] = [*np.arange(-48, 48) / 2, -(2.0**31), 2.0**31 - 128, 0.49999997, 2**23 - 0.5]
    return Meaning(lang.round_to_int32, [values], np.rint(values).astype("int32"))


MEANINGS = {
    "permute": permute(lang.SEGMENT),
    "dot": dot(),
    "dot_add": dot_add(),
    "dot_bytes": dot_bytes(),
    "dot_quads": dot_quads(),
    "multiply_high int16": multiply_high("int16"),
    "multiply_high uint16": multiply_high("uint16"),
    "multiply_round": multiply_round(),
    "narrow int8": narrow("int16", "int8"),
    "narrow uint8": narrow("int16", "uint8"),
    "narrow int16": narrow("int32", "int16"),
    "narrow uint16": narrow("int32", "uint16"),
    "round_to_int32": round_to_int32(),
}
