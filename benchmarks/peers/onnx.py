"""onnxruntime sessions of a few nodes."""

from collections.abc import Callable
from typing import Any

import onnxruntime
from onnx import NodeProto, helper, numpy_helper

from benchmarks.work import Array

node = helper.make_node


def model(nodes: list[NodeProto], inputs: dict[str, Array], constants: dict[str, Array]) -> bytes:
    """A model from inputs of these types and shapes to the last node's output."""
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in inputs.items()
    ]
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(
        nodes, "peer", declared, [helper.make_empty_tensor_value_info(nodes[-1].output[0])], weights
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 20)], ir_version=10).SerializeToString()


def session(nodes: list[NodeProto], inputs: dict[str, Array], threads: int) -> Callable[[dict[str, Array]], Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Its threads otherwise spin on for tens of milliseconds after a run.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    runner = onnxruntime.InferenceSession(model(nodes, inputs, {}), options, ["CPUExecutionProvider"])
    return lambda feed: runner.run(None, feed)[0]
