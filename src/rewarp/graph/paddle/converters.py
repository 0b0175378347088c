"""The converters for Paddle's operators.

Nodes have the first program format's names for types and attributes, and their inputs in the newer format's order.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rewarp.compat.paddle import operator_axes
from rewarp.graph import neighbours, resizing
from rewarp.graph.neighbours import ArgMax, Convert, Transpose
from rewarp.graph.nodes import Declined, Graph, Node, Shape
from rewarp.graph.registry import register
from rewarp.graph.resizing import Resize, unchanged
from rewarp.model import formats
from rewarp.model.roundings import Truncate
from rewarp.model.separable import Axis
from rewarp.ops import arguments

_CONVOLUTIONS = ("conv2d", "conv2d_transpose", "depthwise_conv2d")


@register("paddle", "nearest_interp", "bilinear_interp", "nearest_interp_v2", "bilinear_interp_v2")
def _interpolation(node: Node, graph: Graph) -> Resize:
    """The inputs are X, OutSize, Scale, and then each tensor of SizeTensor."""
    attribute, mode, is_v2 = node.attributes.get, node.op_type.partition("_")[0], node.op_type.endswith("_v2")
    dtype, shape = graph.tensor(node.input(0))
    if (shape and len(shape) != 4) or attribute("interp_method", mode) != mode:
        raise Declined(f"rewarp takes {mode} interpolation of tensors with 4 axes")
    if mode != "nearest" and dtype not in formats.NUMBERS:
        raise Declined(f"rewarp cannot interpolate {dtype}")
    top = arguments.choice("data_layout", attribute("data_layout", "NCHW"), ("NCHW", "NHWC")).index("H")
    # Only Paddle 2 wrote the first operators, so they keep its rules.
    options = attribute("align_corners", True), attribute("align_mode", 1), 3 if is_v2 else 2

    def axes(shape: tuple[int, ...], out_size: Any, scale_tensor: Any, *size_tensor: Any) -> list[Axis]:
        if len(shape) != 4 or 0 in shape[top : top + 2]:
            raise ValueError(f"the input has shape {shape}, but needs 4 axes, with some pixels")
        sources = size_tensor, out_size, scale_tensor, attribute("scale"), (attribute("out_h"), attribute("out_w"))
        result = list(map(unchanged, shape))
        result[top : top + 2] = operator_axes(mode, is_v2, sources, shape[top : top + 2], *options)
        return result

    def saving(source: Shape, result: Shape) -> float:
        host = 0 if source == result else 1.2 if mode == "nearest" else 2.4
        # A part that interpolates runs without oneDNN, which makes its convolutions a few times slower.
        convolutions = 0.2 * result[1 if top == 2 else 3] * has_convolutions
        return host + convolutions - resizing.cost(source, result, 1 if mode == "nearest" else 2)

    has_convolutions = any(graph.meets(node, side, _CONVOLUTIONS, bool) for side in (graph.sources, graph.readers))
    # Paddle 3 would give other numbers for the first operators, so they are claimed at any size.
    return Resize(node.inputs, saving if is_v2 else math.inf, dtype, axes, Truncate())


@register("paddle", "transpose2")
def _transpose(node: Node, graph: Graph) -> Transpose:
    order = node.attributes["axis"]
    return Transpose(node.inputs[0] or "", tuple(axis % len(order) for axis in order))


@register("paddle", "cast")
def _cast(node: Node, graph: Graph) -> Convert | None:
    return neighbours.cast(graph, node.inputs[0], node.outputs[0])


@register("paddle", "scale")
def _scale(node: Node, graph: Graph) -> Convert | None:
    attribute, x = node.attributes.get, graph.tensors.get(node.inputs[0] or "")
    gain = graph.constant(node.input(1)) if node.input(1) else attribute("scale", 1.0)
    if gain is None or not x or "float" not in x.dtype:
        return None
    offset = attribute("bias", 0.0) * (1 if attribute("bias_after_scale", True) else gain)
    return Convert(node.inputs[0] or "", x.dtype, gain, offset)


@register("paddle", "elementwise_add", "elementwise_sub", "elementwise_mul", "elementwise_div")
def _arithmetic(node: Node, graph: Graph) -> Convert | None:
    if node.attributes.get("axis", -1) != -1:  # the sides' axes are not aligned at the last
        return None
    return neighbours.arithmetic(graph, node.op_type[-3:], node.input(0), node.input(1), node.outputs[0])


@register("paddle", "arg_max")
def _argmax(node: Node, graph: Graph) -> ArgMax | None:
    axis = graph.constant(node.input(1)) if node.input(1) else node.attributes.get("axis")
    if axis is None or node.attributes.get("flatten") or node.outputs[0] not in graph.tensors:
        return None
    keeps_axis, dtype = bool(node.attributes.get("keepdims")), graph.tensors[node.outputs[0]].dtype
    return ArgMax(node.inputs[0] or "", int(np.ravel(axis)[0]), keeps_axis, dtype)
