"""The kernels behind the public functions compile for every instruction set, and use nothing beyond it.

A stand-in with the other target's vector shape runs the calls, so that they choose the kernels that target would.
"""

from dataclasses import replace

import numpy as np
import pytest

import rewarp as rw
from rewarp import lang, targets
from tests.targets.listings import TARGETS, beyond_features, instructions

MATRIX = np.array([[0.9, 0.3, -2], [-0.3, 0.9, 4], [0, 0, 1]])
SHRINKING = np.array([[6, 1, 0], [0, 5, 0], [0, 0.01, 1]])


def public_calls():
    colour = np.random.default_rng(0).integers(0, 256, (90, 200, 4), "uint8")
    grey, rgb, volume = colour[..., 0].copy(), colour[..., :3].copy(), colour.reshape(30, 40, 60).astype("int16")
    planes = np.moveaxis(colour, 2, 0)[None].astype("float32", order="C")
    for image in (grey, rgb, rgb.astype("float32")):
        for size in ((60, 133), (9, 15), (180, 400)):
            yield rw.resize(image, size, method="cubic")
        yield rw.resize(image, (70, 150), method="nearest")
        yield rw.resize(image, (70, 150), antialias=False)
        for method in ("nearest", "linear", "cubic"):
            yield rw.warp(image, MATRIX[:2], method=method)
    for like in ("pillow", "opencv"):
        yield rw.resize(rgb, (50, 77), like=like)
    yield rw.resize(colour.astype("uint16"), (45, 100), method="area", alpha=True)
    yield rw.resize(volume, (20, 50, 41), method="label")
    yield rw.resize_argmax(planes, (120, 300), layout="NCHW")
    yield rw.remap(rgb.astype("float16"), tuple(np.indices((20, 70), "float32")), method="lanczos", border="reflect")
    yield rw.warp(rgb, SHRINKING, inverse=True, antialias=True, border="wrap")
    yield rw.warp(volume, np.eye(3, 4), method="spline")
    yield rw.warp(volume, np.eye(3, 4), method="label")
    yield rw.grid_sample(planes, rw.affine_grid(MATRIX[None, :2].astype("float32"), (20, 30)), antialias=True)
    yield rw.roi_align(planes, np.float32([[0, 3, 4, 50, 60]]), (7, 7), layout="NCHW")


@pytest.mark.parametrize("name", ["avx512", "vbmi+vnni", "neon"])
def test_every_kernel_compiles_within_the_features(monkeypatch, name):
    target, trace, listings = TARGETS[name], lang.trace, {}
    shape = {field: getattr(target, field) for field in ("width", "window", "registers")}

    def trace_twice(name, body, parameters, lowerings):
        if lowerings is not target.lowerings:
            listings[name] = instructions(body, parameters, target)
        return trace(name, body, parameters, lowerings)

    expected = list(public_calls())
    monkeypatch.setattr(lang, "trace", trace_twice)
    with targets.use(replace(targets.current(), name=f"like {name}", **shape)):
        for actual, result in zip(public_calls(), expected, strict=True):
            np.testing.assert_array_equal(actual, result)
    assert len(listings) > 30
    assert not {name: faults for name, lines in listings.items() if (faults := beyond_features(lines, target))}
