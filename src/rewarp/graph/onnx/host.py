"""Read a model with onnx-ir, and have onnxruntime run parts of it."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir
import onnxruntime
from onnx_ir.passes import common

from rewarp.graph.hosts import Argument, Runner, tensor_type
from rewarp.graph.nodes import Graph, Node, Tensor
from rewarp.graph.onnx.resize import scaled
from rewarp.graph.partition import Part
from rewarp.graph.registry import converters
from rewarp.model import formats
from rewarp.ops.layout import MAX_LENGTH

_PLAIN = {*formats.NUMBERS, *formats.LABELS} - {"bfloat16"}  # the types that onnxruntime gives as NumPy's
_SMALL = 1024  # bytes of a weight that may be sizes or scales
_RANDOM = ("Random", "Bernoulli", "Multinomial", "Dropout")
_SCALARS = (ir.AttributeType.FLOAT, ir.AttributeType.INT, ir.AttributeType.STRING)
_LISTS = (ir.AttributeType.FLOATS, ir.AttributeType.INTS, ir.AttributeType.STRINGS)


def open_model(model: Any) -> OnnxHost:
    if isinstance(model, onnx.ModelProto):
        model = model.SerializeToString()
    if not isinstance(model, str | os.PathLike | bytes | bytearray | memoryview):
        raise TypeError(f"model must be a path, bytes or an onnx.ModelProto, not {type(model).__name__}")
    source = os.path.abspath(model) if isinstance(model, str | os.PathLike) else bytes(model)
    try:
        return OnnxHost(source)
    except (OSError, MemoryError):
        raise
    except Exception as error:  # protobuf, onnx and onnx-ir each have kinds of their own
        raise ValueError(f"model is not a valid ONNX model, or is truncated: {error}") from error


class OnnxHost:
    name = "onnxruntime"

    def __init__(self, source: str | bytes) -> None:
        self._source = source
        self._model = model = (
            ir.load(source, "protobuf") if isinstance(source, str) else ir.from_proto(onnx.load_from_string(source))
        )
        main = model.graph
        if not main.outputs or not model.opset_imports:
            raise ValueError("it has no graph with outputs, or names no operator set")
        main.sort()
        for value in main.initializers.values():
            _open_external(value)
        # Before version 4, every weight had to be listed as an input. Since then, a feed may replace one that is.
        optional = [value for value in main.inputs if value.is_initializer()]
        self.inputs = [_argument(value, value.shape) for value in main.inputs if value not in optional]
        self.defaults = {_name(value): _array(value) for value in optional if model.ir_version >= 4}
        if model.ir_version < 4:
            model.ir_version = 4
            for value in optional:
                main.inputs.remove(value)
        declared = [value.shape for value in main.outputs]
        self._infer()
        self.outputs = list(map(_argument, main.outputs, declared))

        values = [*main.inputs, *main.initializers.values(), *(value for node in main for value in node.outputs)]
        self._values = {value.name: value for value in values if value.name}
        nodes = list(map(self._node, main))
        for name in [*(name for node in nodes for name in node.inputs), *(value.name for value in main.outputs)]:
            if name and name not in self._values:
                raise ValueError(f"nothing gives the value {name!r}")
        constants: dict[str, Callable[[], Any]] = {
            name: functools.partial(_array, value)
            for name, value in self._values.items()
            if name not in self.defaults and ir.convenience.get_const_tensor(value) is not None
        }
        tensors = {name: tensor for name, value in self._values.items() if (tensor := _tensor(value))}
        self.graph = Graph("onnx", nodes, list(map(_name, main.outputs)), tensors, constants, self._evaluate)

    def _evaluate(self, nodes: tuple[Node, ...], name: str) -> Any:
        return self.compile(Part(nodes, (), (name,)), 1)([name], {})[0]

    def _infer(self) -> None:
        """Find each value's type and shape. Stored shapes are dropped, since editing a model can leave them stale."""
        model = self._model
        if model.functions:
            common.InlinePass()(model)
        results = [value for node in model.graph for value in node.outputs if value.name]
        for value in results:
            value.shape = None
        replaceable = [model.graph.initializers.pop(name) for name in self.defaults]
        common.ShapeInferencePass(check_type=False, strict_mode=False, data_prop=True)(model)
        for value in replaceable:
            model.graph.register_initializer(value)
        if untyped := [value for value in results if not value.type and (value.uses() or value.is_graph_output())]:
            self._ask_host(untyped)
        if any(map(_is_misjudged, model.graph)):
            for value in results:
                value.shape = value.shape and ir.Shape([None] * len(value.shape))

    def _ask_host(self, values: list[ir.Value]) -> None:
        """onnx knows nothing of onnxruntime's own operators, and so of what follows them."""
        proto = ir.to_proto(self._model)
        listed = {output.name for output in proto.graph.output}
        proto.graph.output.extend(onnx.ValueInfoProto(name=one.name) for one in values if one.name not in listed)
        options = self._options(1)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        described = {output.name: output for output in _session(proto.SerializeToString(), options).get_outputs()}
        types = {tensor_type(name): ir.DataType.from_numpy(np.dtype(name)) for name in _PLAIN}
        for value in values:
            if (output := described[value.name]).type in types:
                value.dtype, value.shape = types[output.type], ir.Shape(output.shape) if output.shape else None

    def _node(self, node: ir.Node) -> Node:
        op_type = f"{node.domain}::{node.op_type}" if node.domain else node.op_type
        attributes = {
            name: tuple(attribute.value) if attribute.type in _LISTS else attribute.value
            for name, attribute in node.attributes.items()
            if attribute.type in _SCALARS + _LISTS
        }
        if ("onnx", op_type) in converters and not node.domain:  # the host may never see it, and so never object
            context = onnx.checker.C.CheckerContext()
            context.ir_version, context.opset_imports = self._model.ir_version, self._model.opset_imports
            if not _subgraphs(node):
                onnx.checker.check_node(ir.to_proto(node), context)
        inputs = (*(value.name or None if value else None for value in node.inputs), *self._captured(node))
        outputs = tuple(value.name for value in node.outputs if value.name)
        version = self._model.opset_imports.get(node.domain, 0)
        is_pure = not node.op_type.startswith(_RANDOM) and not node.domain and not _subgraphs(node)
        return Node(op_type, node.name or "".join(outputs[:1]), inputs, outputs, attributes, version, is_pure, node)

    def _captured(self, node: ir.Node) -> Iterator[str]:
        """The main graph's values that a node's branches or body read."""
        for graph in _subgraphs(node):
            for value in [*graph.outputs, *(one for inner in graph.all_nodes() for one in inner.inputs)]:
                if value is not None and value.name and self._values.get(value.name) is value:
                    yield value.name

    def compile(self, part: Part | None, threads: int) -> Runner:
        options = self._options(threads)
        if part:  # its threads would otherwise spin on after its run, on the cores that the next step needs
            options.add_session_config_entry("session.force_spinning_stop", "1")
        try:
            # The public `run` would check the feed again, at a cost that a small model notices.
            run = _session(self._extract(part) if part else self._source, options)._sess.run
        except Exception as error:
            raise ValueError(f"model is not valid, or onnxruntime cannot run it: {error}") from error
        return lambda outputs, feed: run(outputs, feed, None)

    def _options(self, threads: int) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        if isinstance(self._source, str):
            folder = os.path.dirname(self._source)
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
        return options

    def _extract(self, part: Part) -> bytes:
        model, values = self._model, self._values
        read = {name: values[name] for node in part.nodes for name in node.inputs if name and name in values}
        weights = [
            value.const_value for name, value in read.items() if name in self.graph.constants and value.is_initializer()
        ]
        graph = onnx.helper.make_graph(
            [ir.to_proto(node.original) for node in part.nodes],
            "part",
            [ir.to_proto(values[name]) for name in part.inputs],
            [ir.to_proto(values[name]) for name in part.outputs],
            [ir.to_proto(weight) for weight in weights if weight is not None],
        )
        opsets = [onnx.helper.make_opsetid(*opset) for opset in model.opset_imports.items()]
        proto = onnx.helper.make_model(graph, ir_version=model.ir_version, opset_imports=opsets)
        proto.functions.extend(map(ir.to_proto, model.functions.values()))
        return bytes(proto.SerializeToString())


def _open_external(value: ir.Value) -> None:
    """Check that its file holds it, and read it if shapes may depend on it."""
    if isinstance(tensor := value.const_value, ir.ExternalTensor) and tensor.nbytes:
        if not os.path.isfile(tensor.path) or os.path.getsize(tensor.path) < (tensor.offset or 0) + tensor.nbytes:
            raise ValueError(f"{tensor.path} is missing, or too short for the weight {value.name!r}")
        if tensor.nbytes <= _SMALL:
            value.const_value = ir.tensor(tensor.numpy().copy(), tensor.dtype, value.name)


def _is_misjudged(node: ir.Node) -> bool:
    """Whether it may be a resize whose inferred lengths are wrong: inference scales them in float64."""
    if node.op_type not in ("Resize", "Upsample") or not node.inputs or node.inputs[0] is None:
        return False
    constants = [ir.convenience.get_const_tensor(value) for value in node.inputs[1:3] if value is not None]
    scales = [scale for one in constants if one is not None for scale in one.numpy().ravel().tolist()]
    return any(
        scaled(length, scale) != math.floor(length * scale)
        for length in node.inputs[0].shape or ()
        for scale in (*scales, *node.attributes.get_floats("scales", ()))
        if type(length) is int and 0 < scale < MAX_LENGTH
    )


def _session(model: str | bytes, options: Any) -> Any:
    return onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=False)


def _subgraphs(node: ir.Node) -> list[ir.Graph]:
    return [attribute.as_graph() for attribute in node.attributes.values() if attribute.type == ir.AttributeType.GRAPH]


def _name(value: ir.Value) -> str:
    return value.name or ""


def _array(value: ir.Value) -> Any:
    tensor: Any = ir.convenience.get_const_tensor(value)
    return tensor.numpy().copy()


def _tensor(value: ir.Value) -> Tensor | None:
    if not isinstance(value.type, ir.TensorType) or value.type.dtype == ir.DataType.UNDEFINED:
        return None
    lengths = (
        None if value.shape is None else tuple(one if type(one) is int and one >= 0 else None for one in value.shape)
    )
    return Tensor(dtype, lengths) if (dtype := value.type.dtype.numpy().name) in _PLAIN else None


def _argument(value: ir.Value, declared: ir.Shape | None) -> Argument:
    def words(type: Any) -> str:
        if isinstance(type, ir.SequenceType | ir.OptionalType):
            return f"{'seq' if isinstance(type, ir.SequenceType) else 'optional'}({words(type.elem_type)})"
        return f"tensor({type.dtype.name.lower()})" if type else ""

    lengths = [one if isinstance(one, int) else one.value for one in declared or value.shape or ()]
    return Argument(_name(value), words(value.type), lengths)
