import functools
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest

from rewarp.graph import Session
from tests.graph.models import assert_same

paddle = pytest.importorskip("paddle")  # it has no wheel for Linux on Arm
functional = paddle.nn.functional

F, SUFFIXES = np.float32, [".json", ".pdmodel"]
MODELS = Path(__file__).parents[1] / "data" / "paddle_models"
FILES = [
    "interp_v1/model.pdmodel",
    "fpn_v2/legacy/model.pdmodel",
    "fpn_v2/pir/model.json",
    "resize_like_v2/legacy/model.pdmodel",
    "resize_like_v2/pir/model.json",
]
pytestmark = pytest.mark.filterwarnings("ignore:No ccache found")


@pytest.mark.parametrize("claim", ["all", "faster"])
@pytest.mark.parametrize("file", FILES)
def test_sample_models(file, claim):
    session, runs = Session(MODELS / file, claim=claim), np.load(MODELS / file.split("/")[0] / "io.npz")
    for run in range(2):
        feed = {one.name: runs[f"{one.name}_{run}"] for one in session.get_inputs()}
        assert_same(session.run(None, feed), [runs[f"out_{run}"]], 1e-5)
    assert sum("interp" in op_type for op_type in session.claimed) == (2 if claim == "all" or "v1" in file else 0)


def saved(folder, suffix, network, feed):
    """A model of `network(**inputs)`, whose images can have any size, and what Paddle's executor makes of the feed."""
    guard = paddle.pir_utils.IrGuard if suffix == ".json" else paddle.pir_utils.OldIrGuard
    with guard(), paddle.static.scope_guard(paddle.static.Scope()), warnings.catch_warnings(action="ignore"):
        main, start = paddle.static.Program(), paddle.static.Program()
        with paddle.static.program_guard(main, start):
            shapes = {name: (*one.shape[:2], -1, -1) if name == "x" else one.shape for name, one in feed.items()}
            inputs = {name: paddle.static.data(name, shapes[name], one.dtype.name) for name, one in feed.items()}
            outputs = network(**inputs)
        executor = paddle.static.Executor(paddle.CPUPlace())
        executor.run(start)
        expected = executor.run(main, feed, outputs)
        paddle.static.save_inference_model(str(folder / "model"), [*inputs.values()], outputs, executor, program=main)
    return folder / f"model{suffix}", expected


def appended(op_type, x, dtype, **attributes):
    """Paddle 3 has no function that adds some operators to a program of the first format."""
    block = paddle.static.default_main_program().current_block()
    result = block.create_var(dtype=dtype)
    block.append_op(type=op_type, inputs={"X": x}, outputs={"Out": result}, attrs=attributes)
    return result


def check(folder, suffix, network, feed, tolerance=1e-5):
    path, expected = saved(folder, suffix, network, feed)
    session = Session(path, claim="all")
    assert_same(session.run(None, feed), expected, tolerance)
    return session


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("mode", ["nearest", "bilinear"])
def test_the_five_sources_of_a_size(rng, tmp_path, suffix, mode):
    def network(x, size, height, scale):
        resize = functools.partial(functional.interpolate, x, mode=mode)
        sources = [{"size": [9, 5]}, {"scale_factor": [1.7, 0.6]}, {"size": size}, {"size": [height, 6]}]
        return [resize(**source) for source in (*sources, {"scale_factor": scale})]

    feed = {
        "x": rng.random((2, 3, 7, 10), F),
        "size": np.int32([4, 13]),
        "height": np.int32([11]),
        "scale": F([2.3, 1.5]),
    }
    session = check(tmp_path, suffix, network, feed)
    assert session.claimed.count(f"{mode}_interp_v2") == 5
    assert session.run(None, feed | {"size": np.int32([3, 2])})[2].shape == (2, 3, 3, 2)
    with pytest.raises(ValueError, match=r"cannot run with this feed: .*size"):
        session.run(None, feed | {"size": np.int32([0, -2])})


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_attributes(rng, tmp_path, suffix):
    def network(x):
        options = [{"align_corners": True}, {"align_mode": 1}, {"data_format": "NHWC"}, {"mode": "bicubic"}]
        return [functional.interpolate(x, [9, 5], **{"mode": "bilinear", **one}) for one in options]

    session = check(tmp_path, suffix, network, {"x": rng.random((2, 3, 7, 10), F)})
    assert session.claimed == ["bilinear_interp_v2"] * 3


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_fusion(rng, tmp_path, suffix):
    def network(x, pixels):
        mean = paddle.static.create_parameter([3, 1, 1], "float32")
        planes = paddle.transpose(pixels, [0, 3, 1, 2]).astype("float32") * 0.01
        scores = functional.interpolate(functional.relu(x - mean), scale_factor=3, mode="bilinear")
        best = paddle.argmax(scores, 1) if suffix == ".json" else appended("arg_max", scores, "int64", axis=1)
        return [functional.interpolate(planes, [9, 5], mode="bilinear") - mean, best]

    feed = {"x": rng.random((2, 3, 7, 10), F), "pixels": rng.integers(0, 256, (2, 7, 10, 3), np.uint8)}
    claimed = set(check(tmp_path, suffix, network, feed).claimed)
    assert claimed == {"transpose2", "cast", "scale", "bilinear_interp_v2", "elementwise_sub", "arg_max"}


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_branches_and_loops_read_claimed_values(rng, tmp_path, suffix, monkeypatch):
    if suffix == ".pdmodel":
        monkeypatch.setattr(paddle, "logical_not", lambda flag: appended("logical_not", flag, "bool"))

    def network(x):
        large = functional.interpolate(functional.relu(x - 0.5), scale_factor=2, mode="bilinear")
        chosen = paddle.static.nn.cond(paddle.mean(x) > 0, lambda: large * 2, lambda: large - 1)
        start = [paddle.zeros([1], "int64"), chosen + 0.5]
        _, looped = paddle.static.nn.while_loop(lambda turn, y: turn < 3, lambda turn, y: [turn + 1, y + large], start)
        return [functional.interpolate(looped, scale_factor=2), chosen]

    assert "bilinear_interp_v2" in check(tmp_path, suffix, network, {"x": rng.random((1, 2, 4, 5), F)}).claimed


@pytest.mark.parametrize("file", FILES[1:3])
def test_invalid_models_and_feeds(tmp_path, file):
    path = Path(shutil.copytree((MODELS / file).parent, tmp_path / "copy")) / Path(file).name
    session = Session(path, claim="all")
    with pytest.raises(ValueError, match="lacks 'x'"):
        session.run(None, {})
    with pytest.raises(ValueError, match="'x' has shape"):
        session.run(None, {"x": np.zeros((1, 77, 8, 8), F)})
    for damaged in (path, path.with_suffix(".pdiparams")):
        whole = damaged.read_bytes()
        for contents in (whole[: len(whole) // 2], b"", b"{}"):
            damaged.write_bytes(contents)
            with pytest.raises(ValueError, match="not a valid Paddle inference model"):
                Session(path)
        damaged.write_bytes(whole)
    path.with_suffix(".pdiparams").unlink()
    with pytest.raises((ValueError, FileNotFoundError), match="pdiparams"):
        Session(path)
    with pytest.raises(FileNotFoundError):
        Session(tmp_path / "absent.json")


def test_paddle_is_left_as_it_was():
    Session(MODELS / FILES[1], claim="all")
    assert paddle.in_dynamic_mode() and paddle.to_tensor([2.0]).square().item() == 4
