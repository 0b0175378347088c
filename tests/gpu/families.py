"""A small call for each family of kernels and each of its strategies. `put` places an array on a device, or leaves it.

Sizes are odd, and positions fall outside, so that each has ragged tiles and borders.
"""

import numpy as np

import rewarp as rw
from rewarp.compat import acl, opencv, tvm
from tests.fuzz.calls import assert_agree
from tests.support.draw import noise, scattered_positions

TURN = np.array([[0.95, 0.29, -3.3], [-0.29, 0.95, 4.1]])
LEAN = np.array([[2.4, 0.3, -6], [-0.2, 3.1, -2], [0.01, 0.02, 1]])
BOXES = np.float32([[0, -2, 1, 9.5, 7], [1, 3, 2, 30, 11]])


def _resize(shape, dtype, size, function=rw.resize, **options):
    return lambda rng, put: function(put(noise(rng, shape, dtype)), size, **options)


def _warp(shape, dtype, matrix, **options):
    return lambda rng, put: rw.warp(put(noise(rng, shape, dtype)), matrix, inverse=True, **options)


def _maps(rng, source, size):
    maps = scattered_positions(rng, source, size).astype(np.float32)
    maps.flat[:7] = np.nan, np.inf, -np.inf, 1e30, -1e30, 2.0**31, source[-1] - 1
    return maps


def _remap(shape, dtype, rank=2, **options):
    return lambda rng, put: rw.remap(
        put(noise(rng, shape, dtype)), put(_maps(rng, shape[:rank], (2, 5, 19)[-rank:])), **options
    )


def _acl(layout, dtype, policy):
    def call(rng, put):
        x, y = (put(one.copy()) for one in np.moveaxis(_maps(rng, (9, 14), (7, 21)), -1, 0))
        source = put(noise(rng, (1, 9, 14, 3) if layout == "NHWC" else (1, 3, 9, 14), dtype))
        return acl.remap_opencl(source, x, y, policy, "CONSTANT", 7, layout=layout)

    return call


def _fixed_maps(rng, put):
    maps = opencv.convertMaps(_maps(rng, (9, 14), (5, 20)), None, opencv.CV_16SC2)
    return opencv.remap(put(noise(rng, (9, 14, 3))), *map(put, maps), opencv.INTER_LINEAR)


def _preprocess(rng, put, **options):
    images = [put(noise(rng, (*size, 3))) for size in ((23, 41), (37, 19), (9, 11))]
    return rw.Preprocess(like="pillow", method="cubic", mean=0.4, std=0.3, **options)(images)


def _deformable(rng, put):
    data, offset, kernel = (noise(rng, shape, "float32") / 50 for shape in ((2, 4, 6, 7), (2, 24, 4, 6), (9, 4, 3, 2)))
    return tvm.deformable_conv2d(put(data), put(offset), put(kernel), deformable_groups=2)


FAMILIES = {
    "resize-dot-products": _resize((25, 91, 3), "uint8", (17, 68), method="cubic"),
    "resize-two-limbs": _resize((40, 150), "uint8", (9, 31), method="lanczos", like="pillow"),
    "resize-height-first": _resize((61, 36, 3), "uint8", (5, 19), method="area"),
    "resize-enlarge": _resize((7, 11, 4), "uint8", (19, 37), like="opencv"),
    "resize-planes": _resize((2, 3, 9, 11), "float32", (21, 36), layout="NCHW"),
    "resize-many-channels": _resize((6, 7, 20), "float16", (9, 13), layout="HWC", method="cubic"),
    "resize-nested": _resize((31, 45, 3), "uint16", (7, 11), antialias=False, border="reflect"),
    "resize-nearest": _resize((9, 13, 3), "uint8", (14, 24), method="nearest"),
    "resize-alpha": _resize((9, 13, 4), "uint8", (6, 21), alpha=True, border="constant", fill=(1, 2, 3, 200)),
    "resize-volume": _resize((5, 7, 9), "int16", (7, 4, 14)),
    "resize-label": _resize((13, 17), "int32", (5, 7), method="label"),
    "resize-spline": _resize((9, 12), "float64", (13, 7), method="spline"),
    "argmax": _resize((7, 5, 6), "float32", (11, 20), rw.resize_argmax, layout="CHW"),
    "threshold": _resize((5, 6), "bfloat16", (11, 20), rw.resize_threshold, level=3),
    "preprocess": lambda rng, put: _preprocess(rng, put, resize=18, crop=16),
    "letterbox": lambda rng, put: _preprocess(rng, put, letterbox=(15, 17), dtype="float16", swap_rb=True),
    "warp-bytes": _warp((17, 28, 3), "uint8", TURN, fill=9),
    "warp-dot-products": _warp((17, 27, 3), "uint8", TURN, method="cubic", border="edge"),
    "warp-lanczos": _warp((17, 27), "uint8", TURN, method="lanczos", border="wrap"),
    "warp-perspective": _warp((17, 27, 4), "uint16", LEAN, method="nearest", border="symmetric"),
    "warp-spline": _warp((9, 12, 2), "float32", TURN, method="spline", alpha=True),
    "warp-label": _warp((9, 12), "int16", TURN, method="label"),
    "warp-antialiased": _warp((19, 23, 3), "uint8", LEAN, size=(5, 9), antialias=True),
    "warp-matrices": lambda rng, put: rw.warp(
        put(noise(rng, (2, 9, 11), "float32")), put(np.stack([TURN] * 2)), inverse=True, layout="NHW"
    ),
    "remap": _remap((9, 14, 3), "float16", method="cubic", border="reflect"),
    "remap-antialiased": _remap((9, 14), "float32", antialias=True, border="edge"),
    "remap-volume": _remap((5, 6, 7), "float32", 3, method="cubic"),
    "remap-transparent": lambda rng, put: rw.remap(
        put(noise(rng, (9, 14, 3))),
        put(_maps(rng, (9, 14), (5, 19))),
        border="transparent",
        out=put(noise(rng, (5, 19, 3))),
    ),
    "opencv-remap": lambda rng, put: opencv.remap(put(noise(rng, (9, 14))), put(_maps(rng, (9, 14), (5, 20))), None, 1),
    "opencv-fixed-maps": _fixed_maps,
    "grid-sample": lambda rng, put: rw.grid_sample(
        put(noise(rng, (2, 6, 7, 9), "float32")), put(noise(rng, (2, 5, 11, 2), "float32") / 80)
    ),
    "affine-grid": lambda rng, put: rw.affine_grid(put(noise(rng, (2, 2, 3), "float32")), (5, 11)),
    "roi-align": lambda rng, put: rw.roi_align(put(noise(rng, (2, 9, 14, 8), "float32")), put(BOXES), 3, layout="NHWC"),
    "acl-nchw": _acl("NCHW", "uint8", "BILINEAR"),
    "acl-nhwc": _acl("NHWC", "uint8", "NEAREST_NEIGHBOR"),
    "acl-half": _acl("NHWC", "float16", "BILINEAR"),
    "deformable": _deformable,
}


def make(name, put=lambda array: array):
    return FAMILIES[name](np.random.default_rng(0), put)


def assert_like_the_cpu(name, actual):
    if name == "deformable":  # NumPy's matrix product sums in an order of its own
        np.testing.assert_allclose(actual, make(name), atol=1e-4)
    else:
        assert_agree(actual, make(name))
