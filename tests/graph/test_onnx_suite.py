"""The onnx package's own tests of the resampling operators."""

import importlib

import numpy as np
import pytest
from onnx.backend.test.case import node

from rewarp.graph import Session

# Importing a module collects its cases. `collect_testcases` would build those of every operator.
for module in ("resize", "upsample", "gridsample", "affinegrid", "roialign"):
    importlib.import_module(f"{node.__name__}.{module}")
CASES = [case for case in node._NodeTestCases if "expanded" not in case.name]


def test_the_cases_are_found():
    assert len(CASES) >= 65


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case):
    session = Session(case.model, claim="all")
    assert session.claimed == [case.model.graph.node[0].op_type]
    for inputs, (expected,) in case.data_sets:
        (result,) = session.run(
            None, {one.name: array for one, array in zip(session.get_inputs(), inputs, strict=True)}
        )
        np.testing.assert_allclose(result, expected, case.rtol, case.atol, strict=True)
