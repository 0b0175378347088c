import numpy as np
import pytest

from tests.graph.models import check, model, node

F = np.float32
CONSTANTS = {
    "twice": F([1, 1, 2, 1.5]),
    "mean": F([[[0.4]], [[0.5]], [[0.6]]]),
    "last": F([0.2, 0.3, 0.4]),
    "full": F(255),
    "step": F(0.02),
    "zero": np.uint8(101),
    "wide": F(0.037),
    "low": np.int8(-7),
    "steps": F([0.01, 0.02, 0.03]),
    "zeros": np.uint8([3, 100, 200]),
    "size": [2, 3, 6, 11],
}


def resize(source, output, mode="linear"):
    return node("Resize", f"{source} - twice", output, mode=mode)


def fused(nodes, feed, claimed=None, tolerance=2e-5, outputs="y", constants=None):
    """By default rewarp takes all the nodes."""
    read = {name for one in nodes for name in one.input}
    constants = {name: value for name, value in CONSTANTS.items() if name in read} | (constants or {})
    claimed = " ".join(one.op_type for one in nodes) if claimed is None else claimed
    return check(model(nodes, feed, constants, outputs), feed, claimed, tolerance)


@pytest.fixture
def x(rng):
    return rng.random((2, 3, 7, 10), F)


@pytest.fixture
def pixels(rng):
    return rng.integers(0, 256, (2, 3, 7, 10), np.uint8)


@pytest.fixture
def theta(rng):
    return F(np.eye(2, 3) + rng.uniform(-0.4, 0.4, (2, 2, 3)))


@pytest.mark.parametrize("grid_aligns", [0, 1])
@pytest.mark.parametrize(("mode", "padding", "aligns"), [("linear", "zeros", 0), ("cubic", "reflection", 1)])
def test_an_affine_grid_is_not_stored(x, theta, grid_aligns, mode, padding, aligns):
    nodes = [
        node("AffineGrid", "theta size", "grid", align_corners=grid_aligns),
        node("GridSample", "x grid", "y", mode=mode, padding_mode=padding, align_corners=aligns),
    ]
    session = fused(nodes, {"x": x, "theta": theta})
    assert session.explain() == "rewarp: claimed GridSample 'y', fused with AffineGrid 'grid'"
    theta[0, 0, 0] = np.nan  # that image then has no positions
    (result,) = session.run(None, {"x": x, "theta": theta})
    assert not result[0].any() and result[1].any()


def test_an_affine_grid_for_volumes(rng):
    feed = {
        "x": rng.random((2, 2, 4, 5, 6), F),
        "theta": F(rng.uniform(-1, 1, (2, 3, 4))),
        "s": np.array([2, 2, 3, 1, 7]),
    }
    fused([node("AffineGrid", "theta s", "grid", align_corners=1), node("GridSample", "x grid", "y")], feed)


@pytest.mark.parametrize(("mode", "outputs"), [("linear", "y grid"), ("nearest", "y")])
def test_a_grid_is_stored_if_it_is_needed(x, theta, mode, outputs):
    nodes = [node("AffineGrid", "theta size", "grid"), node("GridSample", "x grid", "y", mode=mode)]
    assert "claimed AffineGrid" in fused(nodes, {"x": x, "theta": theta}, outputs=outputs).explain()


@pytest.mark.parametrize(
    ("size", "aligns", "mode", "bend", "claimed"),
    [
        ((6, 11), False, "linear", 0, "Transpose Unsqueeze Mul ReduceSum Reshape GridSample"),
        ((3, 1, 5), True, "linear", 0, "Transpose Unsqueeze Mul ReduceSum Reshape GridSample"),
        ((6, 11), True, "nearest", 0, "Transpose Unsqueeze Mul ReduceSum Reshape GridSample"),
        ((6, 11), False, "linear", 1e-4, "GridSample"),
    ],
)
def test_an_affine_grid_that_is_spelt_out(rng, size, aligns, mode, bend, claimed):
    rank = len(size)
    sides = [np.linspace(-1, 1, count) * (count > 1 if aligns else 1 - 1 / count) for count in size]
    lattice = np.stack([*np.meshgrid(*sides, indexing="ij")[::-1], np.ones(size)], -1).reshape(-1, rank + 1, 1)
    lattice[3, 0] += bend
    nodes = [
        node("Neg", "negative", "lattice"),
        node("Transpose", "theta", "columns", perm=[0, 2, 1]),
        node("Unsqueeze", "columns one", "wide_columns"),
        node("Mul", "lattice wide_columns", "terms"),
        node("ReduceSum", "terms two", "points", keepdims=0),
        node("Reshape", "points shape", "grid"),
        node("GridSample", "x grid", "y", mode=mode),
    ]
    feed = {"x": rng.random((2, 3, *[4, 5, 6][:rank]), F), "theta": F(rng.uniform(-1, 1, (2, rank, rank + 1)))}
    fused(
        nodes, feed, claimed, constants={"negative": F(-lattice), "one": [1], "two": [-2], "shape": [-1, *size, rank]}
    )


def test_a_transposed_grid(rng, x):
    nodes = [node("Transpose", "flow", "grid", perm=[0, 2, 3, 1]), node("GridSample", "x grid", "y")]
    fused(nodes, {"x": x, "flow": F(rng.uniform(-1.2, 1.2, (2, 2, 5, 6)))})


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("before", "after"), [("step zero", "step zero"), ("step zero", "wide low"), ("steps zeros", "wide low")]
)
def test_a_quantised_resize(pixels, mode, before, after):
    nodes = [
        node("DequantizeLinear", f"x {before}", "real"),
        resize("real", "resized", mode),
        node("QuantizeLinear", f"resized {after}", "y"),
    ]
    fused(nodes, {"x": pixels}, tolerance=1)


def test_a_quantised_grid_sample_pads_with_the_zero_point(rng, pixels):
    nodes = [
        node("DequantizeLinear", "x step zero", "real"),
        node("GridSample", "real grid", "sampled"),
        node("QuantizeLinear", "sampled wide low", "y"),
    ]
    fused(nodes, {"x": pixels, "grid": F(rng.uniform(-1.5, 1.5, (2, 6, 9, 2)))}, tolerance=1)


@pytest.mark.parametrize("keeps", [0, 1])
def test_argmax(x, keeps):
    nodes = [
        resize("x", "scores"),
        node("ArgMax", "scores", "best", axis=1, keepdims=keeps),
        node("Cast", "best", "y", to=2),
    ]
    fused(nodes[:2], {"x": x}, outputs="best")
    fused(nodes, {"x": x})


def test_argmax_between_transposes(x):
    nodes = [
        resize("x", "scores"),
        node("Transpose", "scores", "pixels", perm=[0, 2, 3, 1]),
        node("ArgMax", "pixels", "best", axis=-1, keepdims=0),
        node("Transpose", "best", "y", perm=[2, 0, 1]),
    ]
    fused(nodes, {"x": x})


def test_argmax_takes_the_first_of_equals():
    fused([resize("x", "s"), node("ArgMax", "s", "y", axis=1)], {"x": np.ones((1, 3, 2, 2), F)})
    fused(
        [resize("x", "s"), node("ArgMax", "s", "y", axis=1, select_last_index=1)],
        {"x": np.ones((1, 3, 2, 2), F)},
        "Resize",
    )


def test_neighbours_along_a_resized_axis(rng, x):
    fused([resize("x", "s", "nearest"), node("ArgMax", "s", "y", axis=3)], {"x": x})
    for length, nodes in [
        (10, [node("Mul", "x ramp", "s"), resize("s", "y")]),
        (15, [resize("x", "s"), node("Mul", "s ramp", "y")]),
    ]:
        fused(nodes, {"x": x}, constants={"ramp": rng.random(length, F) + 1})


def test_a_constant_that_broadcasts_the_result(x):
    fused([resize("x", "s"), node("Add", "s mean", "y")], {"x": x[:, :1]})


def test_preprocessing(pixels):
    nodes = [
        node("Cast", "x", "floats", to=1),
        node("Div", "floats full", "unit"),
        node("Div", "unit last", "spread"),
        node("Transpose", "spread", "planes", perm=[0, 3, 1, 2]),
        resize("planes", "resized"),
        node("Sub", "mean resized", "centred"),
        node("Cast", "centred", "y", to=10),
    ]
    fused(nodes, {"x": pixels.transpose(0, 2, 3, 1)}, tolerance=4e-3)


def test_an_integer_resize_is_rounded_before_it_is_normalised(pixels):
    nodes = [resize("x", "resized"), node("Cast", "resized", "floats", to=1), node("Mul", "floats mean", "y")]
    (result,) = fused(nodes, {"x": pixels}, tolerance=0.61).run(None, {"x": pixels})
    levels = result / CONSTANTS["mean"]
    np.testing.assert_allclose(levels, levels.round(), atol=1e-4)


@pytest.mark.parametrize(
    ("nodes", "claimed"),
    [
        ([resize("x", "s"), node("Div", "full s", "t"), node("Tanh", "t", "y")], "Resize"),
        ([resize("x", "s"), node("Mul", "s s", "y")], "Resize"),
        ([resize("x", "s", "nearest"), node("Mul", "s full", "t"), node("Cast", "t", "y", to=2)], "Resize Mul"),
        ([resize("x", "s", "nearest"), node("Cast", "s", "t", to=10), node("Cast", "t", "y", to=1)], "Resize Cast"),
        ([node("Mul", "x mean", "s"), resize("s", "t"), node("ArgMax", "t", "y", axis=1)], "Resize ArgMax"),
    ],
)
def test_what_would_change_the_result_is_not_fused(x, nodes, claimed):
    fused(nodes, {"x": x}, claimed)


def test_values_with_other_consumers_are_kept(x):
    nodes = [node("Mul", "x mean", "a"), resize("a", "b"), node("ArgMax", "b", "y", axis=1), node("Neg", "b", "z")]
    fused(nodes, {"x": x}, "Resize", outputs="y z a")
    fused(nodes[:3], {"x": x}, "Mul Resize", outputs="y b")


def test_a_neighbour_between_two_resizes_runs_once(x):
    session = fused([resize("x", "a"), node("Mul", "a mean", "b"), resize("b", "y")], {"x": x})
    assert session.explain().count("Mul") == 1
