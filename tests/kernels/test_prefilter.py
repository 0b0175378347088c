"""The prefilter against SciPy's, run on an image that `numpy.pad` has extended far enough."""

import numpy as np
import pytest
from scipy import interpolate, ndimage

from rewarp import arrays, lang, targets
from rewarp.kernels.prefilter import prefilter
from rewarp.model import splines
from rewarp.model.borders import BORDERS
from rewarp.ops.layout import parse_layout

FAR = 50


def noise(shape, dtype="float32"):
    return np.random.default_rng(1).uniform(0, 120, shape).astype(dtype)


def run(x, layout, orders, borders, fill=(0,), alpha=False):
    """The plan, and its coefficients as (batch, channel, ...)."""
    source = parse_layout(layout).grid(arrays.inspect(x))
    plan = prefilter(source, orders, borders, fill, alpha, splines.float_for(orders, source.element))
    grid = plan.grid
    shape, strides = (grid.batch, grid.channels, *grid.size), (grid.batch_stride, grid.channel_stride, *grid.strides)
    return plan, np.ndarray(shape, grid.element.name, plan.run(x), strides=strides)


def extend(x, axis, width, border, fill):
    widths = [(width, width) if other == axis else (0, 0) for other in range(x.ndim)]
    if border != "constant":
        return np.pad(x, widths, border)
    fill = np.reshape(fill, (-1,) + (1,) * (x.ndim - 2))
    return np.pad(x - fill, widths) + fill


def check(x, layout, orders, borders, fill=(0,), alpha=False):
    plan, actual = run(x, layout, orders, borders, fill, alpha)
    letters = "".join(letter for letter in "NC" if letter not in layout) + layout
    expected = x.astype("float64").reshape((1,) * (len(letters) - x.ndim) + x.shape)
    expected = expected.transpose([letters.index(letter) for letter in "NCDHW" if letter in letters])
    fill = np.array(np.broadcast_to(fill, expected.shape[1]), float)
    if alpha:
        expected[:, :-1] *= expected[:, -1:]
        fill[:-1] *= fill[-1]
    assert plan.fill == tuple(fill)
    tolerance = (1e-5 if actual.itemsize == 4 or x.itemsize < 4 else 1e-12) * max(expected.max(), fill.max())
    actual = actual.astype("float64")
    for axis, (order, border, margin) in enumerate(zip(orders, borders, plan.margins, strict=True), 2):
        if order:  # compare a little beyond the margin, where the border's rule takes over
            expected = ndimage.spline_filter1d(extend(expected, axis, margin + 2 + FAR, border, fill), order, axis)
            expected = expected.take(range(FAR, expected.shape[axis] - FAR), axis)
            actual = extend(actual, axis, 2, border, fill)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("order", [2, 3, 4, 5])
def test_poles_are_roots_of_the_sampled_spline(order):
    spline = interpolate.BSpline.basis_element(np.arange(order + 2) - (order + 1) / 2)
    roots = np.roots(spline(np.arange(-(order // 2), order // 2 + 1)))
    np.testing.assert_allclose(sorted(splines.POLES[order]), sorted(roots[abs(roots) < 1]), rtol=1e-14)


@pytest.mark.parametrize("border", BORDERS)
@pytest.mark.parametrize(("order", "dtype"), [(2, "float32"), (3, "float32"), (4, "float64"), (5, "float64")])
def test_every_border_down_to_length_one(order, dtype, border):
    for shape in [(1, 1), (1, 2), (2, 1), (3, 7), (40, 61)]:
        check(noise(shape, dtype), "HW", (order, order), (border, border), (77,))


@pytest.mark.parametrize("dtype", ["uint8", ">i2", "float16", ">f4", "uint32"])
def test_types(dtype):
    check(noise((9, 33, 3), dtype), "HWC", (3, 3), ("constant", "reflect"), (1, 2, 3))


@pytest.mark.parametrize("alpha", [False, True])
@pytest.mark.parametrize("layout", ["NHWC", "NCHW", "WCNH"])
@pytest.mark.parametrize("channels", [2, 3, 4, 19])
def test_layouts_and_strides(channels, layout, alpha):
    x = noise([{"N": 2, "C": channels, "H": 12, "W": 35}[letter] for letter in layout], "uint8")
    for view in (x, x[::-1, ::-1, ::-1, ::-1], x[..., ::2] if layout[-1] != "C" else x[:, :, ::2]):
        check(view, layout, (3, 3), ("wrap", "constant"), tuple(range(5, 5 + channels)), alpha)


@pytest.mark.parametrize("orders", [(3, 3, 3), (5, 2, 4), (0, 3, 0), (3, 0, 3), (5, 5, 5)])
def test_volumes_with_an_order_and_a_border_for_each_axis(orders):
    check(noise((5, 6, 21, 2), "int16"), "DHWC", orders, ("constant", "symmetric", "edge"), (9, 100))


@pytest.mark.parametrize("border", ["constant", "wrap"])
def test_same_bits_on_every_target_and_thread_count(border):
    case = noise((70, 4500)), "HW", (3, 3), (border, border)
    check(*case)
    expected, threads = run(*case)[1], targets.get_threads()
    try:
        for count, target in enumerate(targets.runnable(), 1):
            targets.set_threads(count)
            with targets.use(target):
                np.testing.assert_array_equal(run(*case)[1], expected)
    finally:
        targets.set_threads(threads)


def test_a_black_area_holds_no_subnormal_coefficients():
    x = np.zeros((150, 150, 40), "float32")
    x[75, 75, 20] = 1
    coefficients = run(x, "DHW", (3, 3, 3), ("reflect",) * 3)[1]
    assert abs(coefficients[coefficients != 0]).min() >= np.finfo("float32").tiny


def test_high_orders_in_three_dimensions_need_float64():
    element = arrays.element_of("float32")
    assert splines.float_for((5, 5), element) == splines.float_for((3, 3, 3), element) == lang.float32
    assert splines.float_for((4, 4, 4), element) == lang.float64
