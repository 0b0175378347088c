from pathlib import Path

import numpy as np
import pytest

from rewarp.graph import Session
from tests.graph.models import assert_same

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
