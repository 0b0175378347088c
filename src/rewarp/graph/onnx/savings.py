"""How much sooner than onnxruntime rewarp gives a result, in nanoseconds for each of its elements on one thread.

These are about the least that was measured on x86-64, so that a claim rarely loses.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from rewarp.graph.nodes import Graph, Node
from rewarp.graph.onnx.resize import Rules
from rewarp.model.filters import Cubic, Filter, Linear, Nearest
from rewarp.ops.conventions import LINEAR, NEAREST

GRID_SAMPLE: dict[type[Filter], float] = {Nearest: 5.0, Linear: 1.3, Cubic: 40.0}
AFFINE_GRID = 0.0
ROI_ALIGN = {"avg": 5.0, "max": 0.0}
_RESIZE: dict[type[Filter], float] = {Nearest: 0.25, Linear: 1.2, Cubic: 40.0}
_BLOCKED = 0.25  # where onnxruntime enlarges in its own layout, but then has to leave it
_BETWEEN_CONVOLUTIONS = -2.0  # where only a claim would make it leave that layout, and enter it again

# Convolutions put a tensor's channels innermost, in blocks or all together, and these operators leave them there.
_KEEP_LAYOUT = {
    *("Add", "AveragePool", "BatchNormalization", "Clip", "Concat", "DequantizeLinear", "HardSigmoid", "HardSwish"),
    *("LeakyRelu", "MaxPool", "GlobalAveragePool", "Mul", "QuantizeLinear", "Relu", "Resize", "Sigmoid", "Sum", "Tanh"),
}


def resize(node: Node, graph: Graph, rules: Rules) -> float:
    def sources(node: Node) -> list[Node]:
        return [graph.producers[name] for name in node.inputs if name in graph.producers]

    def readers(node: Node) -> list[Node]:
        return [reader for name in node.outputs for reader in graph.consumers[name]]

    producer = graph.producers.get(node.inputs[0] or "")
    is_quantised = producer is not None and producer.op_type in ("DequantizeLinear", "QLinearConv")
    keeps_layout = not isinstance(rules.filter, Cubic) if is_quantised else _has_blocked_kernel(node, graph, rules)
    if keeps_layout and _meets_convolution(node, sources):
        return _BETWEEN_CONVOLUTIONS if _meets_convolution(node, readers) else _BLOCKED
    return _RESIZE[type(rules.filter)]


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


def _meets_convolution(node: Node, adjacent: Callable[[Node], Iterable[Node]]) -> bool:
    seen, waiting = {node}, [node]
    while waiting:
        for other in adjacent(waiting.pop()):
            if other.op_type in ("Conv", "QLinearConv"):
                return True
            if other.op_type in _KEEP_LAYOUT and other not in seen:
                seen.add(other)
                waiting.append(other)
    return False
