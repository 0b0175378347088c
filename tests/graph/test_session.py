import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper

import rewarp as rw
from rewarp import graph
from rewarp.graph import Session
from tests.graph.models import assert_same, check, host_run, model, node

F = np.float32
TWICE = {"twice": F([1, 1, 2, 2])}


def resize(source, output, mode="linear"):
    return node("Resize", f"{source} - twice", output, mode=mode)


@pytest.fixture
def feed(rng):
    return {"x": rng.random((1, 8, 6, 7), F)}


@pytest.fixture
def network(rng, feed):
    nodes = [node("Conv", "x w", "a"), resize("a", "b"), node("Conv", "b w", "y")]
    return model(nodes, feed, TWICE | {"w": rng.random((8, 8, 1, 1), F) - 0.5})


def test_graph_is_imported_on_first_use_and_imports_no_framework():
    code = (
        "import sys, rewarp; assert 'rewarp.graph' not in sys.modules; rewarp.graph.Session;"
        "assert not {'onnx', 'onnxruntime', 'paddle', 'torch'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_paths_bytes_and_external_weights(network, feed, tmp_path):
    expected, before = host_run(network, feed), network.SerializeToString()
    sessions = [Session(network, claim="all"), Session(before, claim="all")]
    assert network.SerializeToString() == before
    onnx.save(network, tmp_path / "m.onnx", save_as_external_data=True, location="weights", size_threshold=100)
    sessions += [Session(tmp_path / "m.onnx", claim="all"), Session(str(tmp_path / "m.onnx"))]
    for session in sessions:
        assert_same(session.run(None, feed), expected)
    (tmp_path / "weights").unlink()
    with pytest.raises(ValueError, match="weights"):
        Session(tmp_path / "m.onnx", claim="all")


def test_external_scales_and_a_truncated_weights_file(network, feed, tmp_path):
    expected, path = host_run(network, feed), tmp_path / "m.onnx"
    onnx.save(network, path, save_as_external_data=True, location="weights", size_threshold=0)
    assert_same(Session(path, claim="all").run(None, feed), expected)
    (tmp_path / "weights").write_bytes((tmp_path / "weights").read_bytes()[:-1])
    with pytest.raises(ValueError, match="weights is missing, or too short for the weight"):
        Session(path, claim="all")


def test_a_scalar_may_follow_an_array(feed):
    feed["power"] = np.array(2, F)
    session = check(model([resize("x", "a"), node("Pow", "a power", "y")], feed, TWICE), feed, "Resize")
    assert_same(session.run(None, feed | {"power": F(2)}), session.run(None, feed))


def test_inputs_and_outputs_are_described_as_onnxruntime_does(feed):
    proto = model([resize("x", "y"), node("ArgMax", "y", "z")], feed, TWICE, "z y")
    proto.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    proto = onnx.shape_inference.infer_shapes(proto)
    session, host = Session(proto, claim="all"), onnxruntime.InferenceSession(proto.SerializeToString())
    assert session.get_inputs() == [(one.name, one.type, one.shape) for one in host.get_inputs()]
    assert [one[:2] for one in session.get_outputs()] == [(one.name, one.type) for one in host.get_outputs()]
    assert_same(session.run(["y", "z", "y"], feed), host.run(["y", "z"], feed) + host.run(["y"], feed))


def test_sizes_computed_at_run_time(rng, feed):
    feed["other"] = feed["x"]
    nodes = [
        node("Shape", "other", "size"),
        node("Resize", "x - - size", "a", mode="linear"),
        node("Add", "a other", "y"),
    ]
    proto = model(nodes, feed, is_dynamic=True)
    session = check(proto, feed, "Resize")
    for height, width in rng.integers(1, 30, (5, 2)):
        feed["other"] = rng.random((1, 8, height, width), F)
        assert_same(session.run(None, feed), host_run(proto, feed))


def test_what_pays_follows_the_input_shape(rng, feed):
    proto = model([node("Neg", "x", "a"), resize("a", "y")], feed, TWICE, is_dynamic=True)
    session = Session(proto)
    for shape, claimed in [((1, 1, 4, 4), []), ((1, 64, 256, 256), ["Resize"])] * 2:
        feed = {"x": rng.random(shape, F)}
        assert_same(session.run(None, feed), host_run(proto, feed))
        assert session.claimed == claimed


def test_what_is_remembered_of_shapes_is_bounded(feed):
    session = Session(model([resize("x", "y", "nearest")], feed, TWICE, is_dynamic=True), claim="all")
    for width in range(40, 340):
        assert session.run(None, {"x": np.ones((1, 1, 1, width), F)})[0].shape == (1, 1, 2, 2 * width)
    assert len(session._by_shapes) <= 256


def test_explain(network):
    assert (
        Session(network, claim="all").explain()
        == "onnxruntime: 1 node\nrewarp: claimed Resize 'b'\nonnxruntime: 1 node"
    )
    session = Session(network)
    assert session.claimed == []
    assert "left Resize 'b': rewarp would not save enough time" in session.explain()


def test_parallel_resizes_share_their_parts(feed):
    nodes = [node("Neg", "x", "a"), resize("a", "b"), node("Abs", "x", "c"), resize("c", "d"), node("Add", "b d", "y")]
    assert check(model(nodes, feed, TWICE), feed, "Resize Resize").explain().count("onnxruntime") == 2


def test_constants(feed):
    """They come as nodes and as expressions, and are read by both sides and as outputs."""
    nodes = [
        node("Constant", "", "half", value_floats=[0.5, 0.5, 1, 1]),
        node("Add", "half half", "twice"),
        node("ReduceSum", "twice", "total"),
        node("Max", "x total", "a"),
        resize("a", "b"),
        node("Pow", "b total", "y"),
    ]
    proto = model(nodes, feed, {"w": F([3])}, "y half total")
    proto.graph.output.extend([helper.make_tensor_value_info("w", 1, [1]), proto.graph.input[0]])
    session = check(proto, feed, "Resize", 0.01)
    assert not np.shares_memory(session.run(["x"], feed)[0], feed["x"])


def test_a_weight_that_a_feed_may_replace(feed):
    proto = model([resize("x", "y")], feed | TWICE, TWICE)
    assert [one.name for one in check(proto, feed, "Resize").get_inputs()] == ["x"]
    check(proto, feed | {"twice": F([1, 1, 3, 1])}, "Resize")


def test_branches_read_claimed_values(feed):
    def branch(op_type):
        return helper.make_graph(
            [node(op_type, "a", op_type)], op_type, [], [helper.make_tensor_value_info(op_type, 1, None)]
        )

    nodes = [
        resize("x", "a"),
        node("Neg", "a", "z"),
        node("If", "flag", "y", then_branch=branch("Sin"), else_branch=branch("Cos")),
    ]
    feed["flag"] = np.array(False)
    check(model(nodes, feed, TWICE, "y z"), feed, "Resize")


def test_nodes_in_functions_and_after_the_hosts_own_operators(feed):
    nodes = [node("Gelu", "x", "a", domain="com.microsoft"), node("Enlarge", "a twice", "y", domain="local")]
    proto = model(nodes, feed, TWICE)
    proto.functions.append(
        helper.make_function("local", "Enlarge", ["p", "twice"], ["q"], [resize("p", "q")], proto.opset_import)
    )
    proto.opset_import.append(helper.make_opsetid("local", 1))
    check(proto, feed, "Resize")


def test_a_value_that_cannot_leave_the_host_keeps_the_node_there(feed):
    nodes = [
        node("SequenceConstruct", "x x", "pair"),
        node("SequenceAt", "pair first", "a"),
        resize("a", "b"),
        node("SequenceInsert", "pair b", "all"),
        node("SequenceAt", "all last", "y"),
    ]
    session = check(model(nodes, feed, TWICE | {"first": 0, "last": 2}), feed, "")
    assert "'pair' would have to leave the host" in session.explain()


def test_users_register_converters(feed, monkeypatch):
    monkeypatch.setitem(graph.converters, ("onnx", "AveragePool"), None)

    @graph.register("onnx", "AveragePool")
    def halve(node, model):
        if node.attributes != {"kernel_shape": (2, 2), "strides": (2, 2)}:
            raise graph.Declined("it does not halve")
        return graph.Call(node.inputs, 1.0, lambda x, device: rw.resize(x, scale=0.5, method="area", layout="NCHW"))

    nodes = [
        node("AveragePool", "x", "a", kernel_shape=[1, 2]),
        node("AveragePool", "a", "y", kernel_shape=[2, 2], strides=[2, 2]),
    ]
    assert "left AveragePool 'a': it does not halve" in check(model(nodes, feed), feed, "AveragePool").explain()


def test_a_converter_that_fails_leaves_its_node_to_the_host(network, feed, monkeypatch):
    monkeypatch.setitem(graph.converters, ("onnx", "Resize"), lambda node, model: 1 / 0)
    assert "ZeroDivisionError" in check(network, feed, "").explain()


def test_runs_from_several_threads(network, rng):
    session, feeds = Session(network, claim="all"), [{"x": rng.random((1, 8, 6, 7), F)} for _ in range(16)]
    with ThreadPoolExecutor(4) as pool:
        for feed, results in zip(feeds, pool.map(lambda feed: session.run(None, feed), feeds), strict=True):
            assert_same(results, host_run(network, feed))


@pytest.mark.parametrize("claim", ["all", "faster"])
def test_wrong_feeds(network, feed, claim):
    session, x = Session(network, claim=claim), feed["x"]
    for names, wrong, error, words in [
        (None, {}, ValueError, "lacks 'x'"),
        (None, feed | {"z": x}, ValueError, r"has 'z', but the model's inputs are \['x'\]"),
        (None, [x], TypeError, "input_feed must be a dict"),
        (None, {"x": None}, TypeError, "'x' must be a NumPy array"),
        (None, {"x": x.astype(float)}, TypeError, "'x' is float64, but the model takes float32"),
        (None, {"x": x[0]}, ValueError, r"'x' has shape \(8, 6, 7\), but the model takes \(1, 8, 6, 7\)"),
        (None, {"x": x[..., 1:]}, ValueError, "'x' has shape"),
        (["z"], feed, ValueError, "output_names is 'z'; use one of 'y'"),
        ("y", feed, TypeError, "list of names"),
    ]:
        session.run(None, feed)
        with pytest.raises(error, match=words):
            session.run(names, wrong)
    assert_same(session.run(None, {"x": x.tolist()}), session.run(None, {"x": np.asfortranarray(x)}))


@pytest.mark.parametrize("scales", [[1, 1, 2], [1, 1, 0, 2], [1, 1, np.nan, 2], [1, 1, 1e12, 2], []])
def test_wrong_scales(feed, scales):
    session = Session(model([resize("x", "y")], feed | TWICE, is_dynamic=True), claim="all")
    with pytest.raises(ValueError, match="Resize 'y' cannot run with this feed: scales"):
        session.run(None, feed | {"twice": F(scales)})


def test_invalid_models(network, feed, tmp_path):
    whole = network.SerializeToString()
    broken = [
        model(nodes, feed, TWICE)
        for nodes in (
            [resize("nothing", "y")],
            [resize("x", "z")],
            [resize("a", "y"), node("Neg", "y", "a")],
            [resize("x", "y", "quintic")],
            [node("Resize", "x - twice", "y", colour=3)],
            [resize("x", "a"), node("NoSuchOperator", "a", "y")],
        )
    ]
    for wrong in [b"", b"not a model", whole[:50], whole[: len(whole) // 2], whole[:-3], *broken]:
        with pytest.raises(ValueError, match=r"model is not (a )?valid"):
            Session(wrong, claim="all")
    with pytest.raises(FileNotFoundError):
        Session(tmp_path / "absent.onnx")
    with pytest.raises(TypeError, match="model must be a path"):
        Session(3)
    for options in ({"claim": "some"}, {"device": "abacus"}):
        with pytest.raises(ValueError, match=next(iter(options))):
            Session(network, **options)
