"""Bad input raises an error that names the argument."""

import inspect
import re

import numpy as np
import pytest

import rewarp as rw
from tests.support.operations import SOURCE, each_engine, each_operation

IMAGE = np.zeros((*SOURCE, 3), np.uint8)
BATCH = np.zeros((2, 3, *SOURCE), np.float32)
MAP = np.zeros((4, 5), np.float32)


def refused(argument):
    return pytest.raises((ValueError, TypeError), match=argument)


@each_operation
@pytest.mark.parametrize(
    ("argument", "value", "remedy"),
    [("method", "bicubic", "lanczos"), ("border", "mirror", "reflect"), ("device", "tpu", "cpu")],
)
def test_a_message_gives_the_argument_its_value_and_what_would_work(operation, argument, value, remedy):
    with pytest.raises(ValueError) as caught:
        operation(rw, IMAGE, **{argument: value})
    assert all(word in str(caught.value) for word in (argument, value, remedy))


@each_engine
@pytest.mark.parametrize(
    ("argument", "options"),
    [
        ("method", {"method": 3}),
        ("border", {"border": ("edge", "edge", "edge")}),
        ("fill", {"border": "constant", "fill": (1, 2)}),
        ("fill", {"border": "constant", "fill": "red"}),
        ("dtype", {"dtype": "complex64"}),
        ("dtype", {"dtype": "colour"}),
        ("quant", {"quant": 0.5}),
        ("zero point", {"quant": rw.Quant(0.5, 10), "alpha": True}),
        ("out", {"out": [0]}),
        ("metod", {"metod": "linear"}),
    ],
    ids=str,
)
def test_bad_shared_options(operation, argument, options):
    with refused(argument):
        operation(rw, IMAGE, **options)


@pytest.mark.parametrize(
    ("argument", "kind", "values"),
    [
        ("order", rw.Spline, (1,)),
        ("order", rw.Spline, (6,)),
        ("lobes", rw.Lanczos, (0,)),
        ("lobes", rw.Lanczos, (2.5,)),
        (r"\ba\b", rw.Cubic, (np.nan,)),
    ],
)
def test_bad_filter_parameters(argument, kind, values):
    with refused(argument):
        rw.resize(IMAGE, (4, 5), method=kind(*values))


@pytest.mark.parametrize("scale", [0, -1, np.nan])
def test_bad_quantisation(scale):
    with refused("scale"):
        rw.resize(IMAGE, (4, 5), quant=rw.Quant(scale, 0))


@each_operation
@pytest.mark.parametrize("x", [None, "photo.jpg", np.zeros(5), np.zeros((0, 5)), np.zeros((5, 0, 3))], ids=repr)
def test_bad_sources(operation, x):
    with refused(r"\bx\b|layout"):
        operation(rw, x)


@pytest.mark.parametrize(
    ("argument", "options"),
    [
        ("size", {}),
        ("size", {"size": (4, 5), "scale": 2}),
        ("size", {"size": (4, -5)}),
        ("size", {"size": (4.5, 5)}),
        ("size", {"size": (4,)}),
        ("size", {"size": (1, 2**31)}),
        ("scale", {"scale": 0}),
        ("scale", {"scale": -1}),
        ("scale", {"scale": np.nan}),
        ("scale", {"scale": np.inf}),
        ("align", {"scale": 2, "align": "middle"}),
        ("box", {"scale": 2, "box": (0, 0, 5)}),
        ("box", {"scale": 2, "box": (5, 0, 2, 4)}),
        ("box", {"scale": 2, "box": (0, 0, np.nan, 4)}),
        ("method", {"size": (4, 5), "method": ("linear",) * 3}),
        ("like", {"scale": 2, "like": "gimp"}),
        ("align", {"scale": 2, "like": "pillow", "align": "corners"}),
        ("method", {"scale": 2, "like": "opencv", "method": "spline"}),
        ("antialias", {"scale": 0.5, "like": "opencv", "antialias": True}),
        ("border", {"scale": 2, "like": "torch", "border": "wrap"}),
    ],
    ids=str,
)
def test_bad_resize_options(argument, options):
    with refused(argument):
        rw.resize(IMAGE, **options)


BAD_SAMPLING = {
    "maps of two shapes": ("coords", lambda: rw.remap(IMAGE, (MAP, MAP.T))),
    "one map": ("coords", lambda: rw.remap(IMAGE, (MAP,))),
    "five coordinates": ("coords", lambda: rw.remap(IMAGE, np.zeros((4, 5, 5)))),
    "complex maps": ("coords", lambda: rw.remap(IMAGE, np.zeros((4, 5, 2), complex))),
    "maps for another batch": ("coords", lambda: rw.remap(BATCH, np.zeros((3, 4, 5, 2)), layout="NCHW")),
    "transparent without out": ("out", lambda: rw.remap(IMAGE, (MAP, MAP), border="transparent")),
    "2x2 matrix": ("matrix", lambda: rw.warp(IMAGE, np.eye(2))),
    "NaN matrix": ("matrix", lambda: rw.warp(IMAGE, [[1, 0, np.nan], [0, 1, 0]], inverse=True)),
    "infinite matrix": ("matrix", lambda: rw.warp(IMAGE, [[np.inf, 0, 0], [0, 1, 0]])),
    "singular matrix": ("matrix", lambda: rw.warp(IMAGE, [[1, 2, 0], [2, 4, 0]])),
    "singular in a batch": ("matrix", lambda: rw.warp(BATCH, np.stack([np.eye(3), np.ones((3, 3))]), layout="NCHW")),
    "matrices for another batch": ("matrix", lambda: rw.warp(BATCH, np.stack([np.eye(3)] * 3), layout="NCHW")),
    "negative size": ("size", lambda: rw.warp(IMAGE, np.eye(3), (-1, 4))),
    "NaN angle": ("degrees", lambda: rw.rotate(IMAGE, np.nan)),
    "short center": ("center", lambda: rw.rotate(IMAGE, 10, center=(1,))),
    "points of four coordinates": ("points", lambda: rw.sample(IMAGE, np.zeros((6, 4)))),
    "2x2 theta": ("theta", lambda: rw.affine_grid(np.zeros((1, 2, 2)), (4, 5))),
    "grid for another batch": ("grid", lambda: rw.grid_sample(BATCH, np.zeros((3, 4, 5, 2)))),
    "unknown grid layout": ("grid_layout", lambda: rw.grid_sample(BATCH, np.zeros((2, 4, 5, 2)), grid_layout="mid")),
    "boxes without batch": ("boxes", lambda: rw.roi_align(BATCH, np.zeros((1, 4)), (2, 2), layout="NCHW")),
    "box past the batch": ("boxes", lambda: rw.roi_align(BATCH, np.array([[2.0, 0, 0, 4, 4]]), (2, 2), layout="NCHW")),
    "unknown reduce": ("reduce", lambda: rw.roi_align(BATCH, np.zeros((1, 5)), (2, 2), reduce="sum", layout="NCHW")),
}


@pytest.mark.parametrize("case", BAD_SAMPLING)
def test_bad_sampling_arguments(case):
    argument, call = BAD_SAMPLING[case]
    with refused(argument):
        call()


@pytest.mark.parametrize("size", [(2**27, 2**27), (2**31 - 1, 2**31 - 1)])
def test_a_result_too_large_to_allocate(size):
    with pytest.raises((MemoryError, ValueError)):
        rw.resize(IMAGE, size)
    with pytest.raises((MemoryError, ValueError)):
        rw.warp(IMAGE, np.eye(3), size)


GOOD_CALLS = {
    rw.resize: {"x": IMAGE, "size": (4, 5)},
    rw.resize_argmax: {"x": IMAGE, "size": (4, 5)},
    rw.resize_threshold: {"x": IMAGE, "size": (4, 5), "level": 1},
    rw.respace: {"x": IMAGE, "spacing": 1, "new_spacing": 2},
    rw.remap: {"x": IMAGE, "coords": (MAP, MAP)},
    rw.warp: {"x": IMAGE, "matrix": np.eye(3)},
    rw.rotate: {"x": IMAGE, "degrees": 3},
    rw.sample: {"x": IMAGE, "points": MAP[:, :2]},
    rw.grid_sample: {"x": BATCH, "grid": np.zeros((2, 4, 5, 2), np.float32)},
    rw.affine_grid: {"theta": np.zeros((1, 2, 3)), "size": (4, 5)},
    rw.roi_align: {"x": BATCH, "boxes": np.zeros((1, 5)), "size": (2, 2)},
}
NONSENSE = [None, "text", b"by", object(), -1, 0, 1.5, 10**400, np.nan, 1j, True, (), [None, None], ("e", "f"), {}]
NONSENSE += [{1, 2}, (10**400,) * 2, (-1, -1), ((1, 2), (3, 4)), np.zeros((2, 2), object), np.zeros((3, 3), "U2")]


@pytest.mark.parametrize("function", GOOD_CALLS, ids=lambda function: function.__name__)
def test_any_value_of_any_argument_is_taken_or_refused_by_name(function):
    names, unnamed = inspect.signature(function).parameters.keys() - {"options"}, []
    for name in sorted(names):
        for value in NONSENSE:
            try:
                function(**GOOD_CALLS[function] | {name: value})
            except (TypeError, ValueError) as error:
                if not re.search(rf"\b{name}\b", str(error)):
                    unnamed.append((name, value, error))
    assert not unnamed
