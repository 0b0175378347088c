"""Small ONNX models, and what onnxruntime makes of them."""

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

from rewarp.graph import Session


def node(op_type, inputs, output, **attributes):
    """`inputs` are separated by spaces, with - for one that is left out."""
    names = ["" if name == "-" else name for name in inputs.split()]
    return helper.make_node(op_type, names, output.split(), output.split()[0], **attributes)


def model(nodes, feed, constants=None, outputs="y", opset=20, is_dynamic=False):
    inputs = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(array.dtype), [None] * array.ndim if is_dynamic else array.shape
        )
        for name, array in feed.items()
    ]
    weights = [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()]
    graph = helper.make_graph(
        nodes, "test", inputs, list(map(helper.make_empty_tensor_value_info, outputs.split())), weights
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def host_run(proto, feed):
    """Without its optimiser, which would change what quantised graphs mean."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, feed)


def assert_same(results, expected, tolerance=2e-5):
    for result, one in zip(results, expected, strict=True):
        assert (result.shape, result.dtype) == (one.shape, one.dtype)
        np.testing.assert_allclose(result.astype(float), one.astype(float), rtol=0, atol=tolerance)


def check(proto, feed, claimed, tolerance=2e-5):
    """Rewarp runs the nodes of these types, and the outputs are onnxruntime's."""
    session = Session(proto, claim="all")
    assert session.claimed == claimed.split(), session.explain()
    assert_same(session.run(None, feed), host_run(proto, feed), tolerance)
    return session
