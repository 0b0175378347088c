"""How much sooner than Inductor rewarp gives a result, in nanoseconds for each of its elements on one thread.

These are about the least that was measured on x86-64, so that a claim rarely loses.
"""

from __future__ import annotations

from rewarp.graph.nodes import Graph, Node

GRID_SAMPLE = {"nearest": 0.5, "bilinear": 1.0, "bicubic": 5.0}
AFFINE_GRID = 0.0
ROI_ALIGN = 5.0


def interpolate(node: Node, graph: Graph, mode: str, antialias: bool) -> float:
    return 1.0


def is_between_convolutions(node: Node, graph: Graph) -> bool:
    """If so, Inductor has the node's input with channels last, whatever the model says, and wants its output so."""

    def carries(other: Node) -> bool:
        return len(getattr(graph.tensors.get(other.outputs[0]), "shape", ())) == 4

    kinds = ("conv2d", "conv_transpose2d")
    return carries(node) and all(graph.meets(node, side, kinds, carries) for side in (graph.sources, graph.readers))
