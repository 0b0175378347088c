"""How much sooner than onnxruntime rewarp gives a result, in nanoseconds for each of its elements on one thread.

These are about the least that was measured on x86-64, so that a claim rarely loses.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from rewarp.graph import resizing
from rewarp.graph.nodes import Graph, Node, Shape
from rewarp.graph.onnx.resize import CROP, Rules
from rewarp.graph.operations import Saving
from rewarp.model.filters import Cubic, Filter, Linear, Nearest
from rewarp.ops.conventions import LINEAR, NEAREST

AFFINE_GRID, SPELT_OUT_GRID = 0.1, 20.0
_GRID_SAMPLE: dict[type[Filter], float] = {Nearest: 4.0, Linear: 1.0, Cubic: 25.0}
_BLOCKED = 0.4  # what onnxruntime takes where it enlarges in its own layout, but then has to leave it
_BETWEEN_CONVOLUTIONS = -2.0  # the saving where only a claim would make it leave that layout, and enter it again
_CROPPING = 80_000  # what rewarp takes to find the outputs that lie within the input

# Convolutions put a tensor's channels innermost, in blocks or all together, and these operators leave them there.
_KEEP_LAYOUT = {
    *("Add", "AveragePool", "BatchNormalization", "Clip", "Concat", "DequantizeLinear", "HardSigmoid", "HardSwish"),
    *("LeakyRelu", "MaxPool", "GlobalAveragePool", "Mul", "QuantizeLinear", "Relu", "Resize", "Sigmoid", "Sum", "Tanh"),
}


def grid_sample(filter: Filter) -> Saving:
    return lambda source, result: (
        _GRID_SAMPLE[type(filter)] + 5 / result[1] * (filter != NEAREST) - 10 / math.prod(result[2:])
    )


def roi_align(mode: str, samples: int) -> Saving:
    def saving(source: Shape, result: Shape) -> float:
        return 1.5 + (samples or 2) ** 2 - 50 / math.prod(result[2:]) - 0.03 * math.prod(source) / math.prod(result)

    return saving if mode == "avg" else 0.0


def resize(node: Node, graph: Graph, rules: Rules) -> Saving:
    def meets_convolution(side: Callable[[Node], Iterable[Node]]) -> bool:
        return graph.meets(node, side, ("Conv", "QLinearConv"), lambda other: other.op_type in _KEEP_LAYOUT)

    producer = graph.producers.get(node.inputs[0] or "")
    is_quantised = producer is not None and producer.op_type in ("DequantizeLinear", "QLinearConv")
    keeps_layout = not isinstance(rules.filter, Cubic) if is_quantised else _has_blocked_kernel(node, graph, rules)
    is_blocked = keeps_layout and meets_convolution(graph.sources)
    if is_blocked and meets_convolution(graph.readers):
        return _BETWEEN_CONVOLUTIONS

    def saving(source: Shape, result: Shape) -> float:
        host = min(_resize_time(rules, source, result), _BLOCKED if is_blocked else math.inf)
        host -= 0.2 * is_quantised  # it too may skip the conversions
        taps = 1 if rules.filter == NEAREST else 2 if rules.filter == LINEAR else 4
        return host - resizing.cost(source, result, taps) - _CROPPING * (rules.mode == CROP) / math.prod(result)

    return saving


def _resize_time(rules: Rules, source: Shape, result: Shape) -> float:
    """Nanoseconds that onnxruntime takes for each element."""
    if source == result:
        return 0.0
    if rules.antialias:
        return 1.5 + 0.5 * math.prod(source) / math.prod(result)
    if rules.filter == NEAREST:
        is_doubled = result == (*source[:2], *(2 * length for length in source[2:]))
        if len(source) == 4 and is_doubled and rules.mode == "asymmetric" and rules.rounding in (None, "floor"):
            return 0.0  # it has a kernel for just this
        return 5.0 if len(source) > 4 else 0.35
    if rules.filter == LINEAR:
        has_channels_last = len(source) == 4 and source[1] != result[1] and source[3] == result[3]
        return 0.2 + 4 / source[3] if has_channels_last else 1.2
    return 40.0


def _has_blocked_kernel(node: Node, graph: Graph, rules: Rules) -> bool:
    """There is one for enlarging float32 by whole factors that are known beforehand."""
    shapes = [
        getattr(graph.tensors.get(name or ""), "shape", None) or (None,) * 4 for name in (node.inputs[0], *node.outputs)
    ]
    scales = graph.constant(node.input(1 if node.version < 11 else 2))
    if scales is None or not scales.size:
        scales = [after / before if after and before else 0.5 for before, after in zip(*shapes, strict=True)][2:]
    is_known = rules.filter == LINEAR or (rules.filter == NEAREST and rules.rounding in (None, "floor"))
    return is_known and len(shapes[0]) == 4 and all(scale % 1 == 0 for scale in scales)
