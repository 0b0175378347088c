"""Element types, `dtype=`, quantised tensors and alpha."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rewarp as rw
from tests import reference
from tests.support.accuracy import assert_accurate, assert_same_bits, assert_wins_vote
from tests.support.draw import INTEGER_TYPES, noise, shape_of
from tests.support.operations import SIZE, SOURCE, each_engine

CONVERSIONS = [
    ("uint8", "float32"), ("uint8", "float64"), ("uint8", "int16"), ("uint8", "bfloat16"), ("int8", "uint8"),
    ("int8", "float16"), ("uint16", "int32"), ("int32", "float32"), ("float16", "float32"), ("float32", "uint8"),
    ("float64", "uint32"),
]  # fmt: skip


@each_engine
@pytest.mark.parametrize(("source_type", "dtype"), CONVERSIONS)
def test_dtype_converts_without_rescaling(rng, operation, source_type, dtype):
    x = noise(rng, (*SOURCE, 3), source_type)
    result = operation(rw, x, method="cubic", dtype=dtype)
    assert result.dtype == dtype
    assert_accurate(result, operation(reference, x, method="cubic"), x)


@each_engine
@pytest.mark.parametrize(("method", "dtype"), [("nearest", "uint8"), ("linear", "int16"), ("linear", "int32")])
def test_integer_results_are_rounded_to_nearest_and_saturated(operation, method, dtype):
    limits = np.iinfo(dtype)
    x = np.broadcast_to(np.float32([2.4, 2.6, -2.4, -2.6, 1e20, -1e20]), (*SOURCE, 6))
    expected = np.clip([2, 3, -2, -3, limits.max, limits.min], limits.min, limits.max)
    result = operation(rw, x, method=method, border="edge", dtype=dtype, layout="HWC")
    assert_array_equal(result, np.broadcast_to(expected, (*SIZE, 6)))


@each_engine
@pytest.mark.parametrize("dtype", ["int64", "float16", "float32", "complex128", "M8[s]", "S3", "u1,<f4", "V24"])
def test_nearest_copies_any_type_bit_for_bit(rng, operation, dtype):
    x = noise(rng, (SOURCE[0], SOURCE[1] * np.dtype(dtype).itemsize)).view(dtype)
    picked = operation(reference, np.arange(x.size).reshape(SOURCE), method="nearest", border="edge")
    assert_same_bits(operation(rw, x, method="nearest", border="edge"), x.ravel()[picked.astype(int)])


@each_engine
@pytest.mark.parametrize("dtype", [*INTEGER_TYPES, "int64", "uint64", "bool"])
def test_label_takes_every_integer_type_and_bool(rng, operation, dtype):
    limits = None if dtype == "bool" else np.iinfo(dtype)
    labels = np.array([limits.min, limits.max - 1, limits.max] if limits else [False, True], dtype)
    x = rng.choice(labels, SOURCE)
    result = operation(rw, x, method="label", border="edge")
    assert result.dtype == dtype
    assert_wins_vote(result, labels, lambda label: operation(reference, x == label, border="edge"))


@each_engine
@pytest.mark.parametrize("dtype", ["complex64", "int64", "bool", "object", "U2"])
def test_other_types_cannot_be_interpolated(operation, dtype):
    with pytest.raises((TypeError, ValueError), match=r"type"):
        operation(rw, np.zeros(SOURCE, dtype))


@each_engine
def test_object_references_are_never_copied_as_bits(operation):
    with pytest.raises((TypeError, ValueError), match="object"):
        operation(rw, np.zeros(SOURCE, object), method="nearest")


@each_engine
@pytest.mark.parametrize(
    ("source_type", "dtype", "method", "out_quant"),
    [
        ("uint8", "uint8", "linear", None),
        ("uint8", "uint8", "linear", (0.004, 90)),
        ("int8", "int8", "cubic", (0.05, -20)),
        ("uint8", "int8", "nearest", (0.03, 5)),
        ("uint8", "int16", "linear", (0.0002, 0)),
    ],
)
def test_quantised_tensors(rng, operation, source_type, dtype, method, out_quant):
    x = noise(rng, (*SOURCE, 3), source_type)
    options = {"method": method, "dtype": dtype, "border": "constant", "fill": 77}
    options |= {"quant": rw.Quant(0.02, 100), "out_quant": out_quant and rw.Quant(*out_quant)}
    result = operation(rw, x, **options)
    assert result.dtype == dtype
    assert_accurate(result, operation(reference, x, **options), x)


@each_engine
@pytest.mark.parametrize(
    ("dtype", "layout", "channels", "method"),
    [
        ("uint8", "HWC", 4, "linear"),
        ("uint8", "HWC", 2, "cubic"),
        ("uint16", "CHW", 4, "linear"),
        ("float32", "NHWC", 5, "lanczos"),
        ("float64", "HWC", 4, "spline"),
    ],
)
def test_alpha_weights_colour(rng, operation, dtype, layout, channels, method):
    x = noise(rng, shape_of(layout, SOURCE, channels), dtype)
    alpha = np.moveaxis(x, layout.index("C"), 0)[-1]
    alpha[...] = rng.uniform(0.4, 1, alpha.shape) * x.max()  # far enough from 0 that overshoot cannot cancel it
    options = {"alpha": True, "method": method, "border": "edge", "layout": layout}
    assert_accurate(operation(rw, x, **options), operation(reference, x, **options), x)


@each_engine
def test_faint_alpha_loses_no_colour_precision(rng, operation):
    x = noise(rng, (*SOURCE, 4))
    x[..., 3] = rng.integers(1, 4, SOURCE)
    assert_accurate(operation(rw, x, alpha=True, border="edge"), operation(reference, x, alpha=True, border="edge"), x)


@each_engine
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_transparent_pixels_and_borders_leave_no_fringe(operation, dtype):
    x = np.full((*SOURCE, 4), (0, 255, 0, 0), dtype)
    x[:, :15] = (200, 10, 30, 255)
    result = operation(rw, x, alpha=True, border="constant")
    visible = result[result[..., 3] >= 1]
    assert np.isfinite(result).all() and 0 < len(visible) < result[..., 3].size
    assert_allclose(visible[:, :3] - np.array([200, 10, 30]), 0, atol=1 if dtype == "uint8" else 255e-5)
