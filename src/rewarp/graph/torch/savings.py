"""How much sooner than Inductor rewarp gives a result, in nanoseconds for each of its elements on one thread.

These are about the least that was measured on x86-64, so that a claim rarely loses.
"""

from __future__ import annotations

import math

from rewarp.graph import resizing
from rewarp.graph.nodes import Graph, Node, Shape
from rewarp.graph.operations import Saving

GRID_SAMPLE = {"nearest": 1.5, "bilinear": 4.0, "bicubic": 25.0}
AFFINE_GRID = 0.1
ROI_ALIGN = 3.0


def interpolate(node: Node, graph: Graph, mode: str, antialias: bool) -> Saving:
    x = node.attributes["args"][0]
    taps = 1 if "nearest" in mode else 4 if mode in ("bicubic", "lanczos") else 2
    # With channels last its loops are vectorised, and take in the operators on either side.
    is_vectorised = (type(x.stride(1)) is int and x.stride(1) == 1) or is_between_convolutions(node, graph)
    # It scatters a gradient one element at a time.
    backward: float = (0.4 if taps == 1 and not is_vectorised else 5) * node.original.meta[
        "example_value"
    ].requires_grad

    def saving(source: Shape, result: Shape) -> float:
        if antialias:
            host = 1 + 0.5 * math.prod(source) / math.prod(result)
        elif taps == 4:
            host = 5.0
        else:
            host = 0 if mode == "area" or (is_vectorised and source[1] >= 8) else 0.45 if taps == 1 else 1.8
        return host + backward - resizing.cost(source, result, taps)

    return saving


def is_between_convolutions(node: Node, graph: Graph) -> bool:
    """If so, Inductor has the node's input with channels last, whatever the model says, and wants its output so."""

    def carries(other: Node) -> bool:
        return len(getattr(graph.tensors.get(other.outputs[0]), "shape", ())) == 4

    kinds = ("conv2d", "conv_transpose2d")
    return carries(node) and all(graph.meets(node, side, kinds, carries) for side in (graph.sources, graph.readers))
