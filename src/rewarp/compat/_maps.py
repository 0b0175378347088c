"""OpenCV's three forms of a map, and the conversions among them."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rewarp import arrays, lang
from rewarp.arrays import Element, Geometry
from rewarp.kernels import pointwise
from rewarp.lang import Value, float32, int32, uint16
from rewarp.model.positions import PackedMaps
from rewarp.ops import arguments

CV_16UC1, CV_32FC1, CV_16SC2, CV_32FC2 = 2, 5, 35, 37
BITS = 5  # of a fixed-point fraction

_FORMS = {
    (("float32", 1), ("float32", 1)): CV_32FC1,
    (("float32", 2),): CV_32FC2,
    (("int16", 2),): CV_16SC2,
    (("int16", 2), ("uint16", 1)): CV_16SC2,
    (("int16", 2), ("int16", 1)): CV_16SC2,
}
# The type of a pixel of each array, and then its last axes and its elements.
_WORDS: dict[int, tuple[lang.Type, ...]] = {
    CV_32FC1: (float32, float32),
    CV_32FC2: (lang.uint64,),
    CV_16SC2: (int32, uint16),
}
_ARRAYS: dict[int, list[Any]] = {
    CV_32FC1: [((), "f4")] * 2,
    CV_32FC2: [((2,), "f4")],
    CV_16SC2: [((2,), "i2"), ((), "u2")],
}


def packed(is_relative: bool) -> PackedMaps:
    return PackedMaps((Element("int32", 4), Element("uint16", 2)), is_relative, bits=BITS)


def form_of(*maps: Geometry) -> int:
    form = _FORMS.get(tuple((array.element.name, math.prod(array.shape[2:])) for array in maps))
    if not form or any(len(array.shape) not in (2, 3) or array.shape[:2] != maps[0].shape[:2] for array in maps):
        raise TypeError(
            f"map1 and map2 are {[(array.shape, array.element.name) for array in maps]}, but must be of one size, and "
            "either two float32 maps, one of float32 pairs, or int16 pairs and perhaps uint16 fractions"
        )
    return form


def convert(maps: Sequence[Any], target: int, destinations: Sequence[Any], is_nearest: bool) -> tuple[Any, Any]:
    given = [np.asarray(array) for array in maps if array is not None and np.size(array)]
    form = form_of(*map(arrays.inspect, given))
    given = [np.ascontiguousarray(array, array.dtype.newbyteorder("=")) for array in given]
    if target <= 0:
        target = CV_32FC2 if form == CV_16SC2 else CV_16SC2
    wanted = _ARRAYS[arguments.choice("dstmap1type", target, _ARRAYS)]
    if is_nearest:
        given, wanted = given[: 1 if form == CV_16SC2 else 2], wanted[: 1 if target == CV_16SC2 else 2]
    size = given[0].shape[:2]
    results = [np.empty((*size, *pair), dtype) for pair, dtype in wanted]
    function = _conversion(form, target, bool(is_nearest))
    pointwise.apply(function, _WORDS[form][: len(given)], math.prod(size), *given, *results)
    for place, (dst, result) in enumerate(zip(destinations, results, strict=False)):
        if dst is not None and (dst.shape, dst.dtype) == (result.shape, result.dtype):
            dst[...], results[place] = result, dst
    return results[0], results[1] if len(results) > 1 else None


@functools.cache
def _conversion(form: int, target: int, is_nearest: bool) -> pointwise.Function:
    return lambda *stored: _stored(target, is_nearest, *_positions(form, list(stored)))


def _positions(form: int, stored: list[Value]) -> list[Value]:
    if form == CV_32FC2:
        pairs = stored[0].bitcast(float32)
        return [pairs[0::2], pairs[1::2]]
    return stored if form == CV_32FC1 else packed(False).unpack([*stored, (stored[0] & 0).to(uint16)])


def _stored(form: int, is_nearest: bool, x: Value, y: Value) -> list[Value]:
    if form == CV_32FC1:
        return [x, y]
    if form == CV_32FC2:
        return [lang.shuffle(x, [lane + side for lane in range(x.lanes) for side in (0, x.lanes)], y)]
    bits = 0 if is_nearest else BITS
    parts = [lang.round_to_int32(lang.clamp(position, -(2**20), 2**20) * (1 << bits)) for position in (x, y)]
    column, row = (lang.clamp(part >> bits, -(2**15), 2**15 - 1) for part in parts)
    low, high = (part & (1 << BITS) - 1 for part in parts)
    return [column & 0xFFFF | row << 16] + [(high << BITS | low).to(uint16)] * (not is_nearest)
