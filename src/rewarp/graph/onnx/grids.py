"""Recognise an affine grid where PyTorch's exporter has spelt it out.

    Reshape(ReduceSum(Mul(lattice, Unsqueeze(Transpose(theta)))))

The lattice is a constant with each output's coordinates and a 1.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from rewarp.graph.nodes import Graph, Node, Shape
from rewarp.graph.onnx import savings
from rewarp.graph.registry import register
from rewarp.graph.sampling import AffineGrid

_CHAIN = (("ReduceSum", 0), ("Mul", 0), ("Unsqueeze", 1), ("Transpose", 0))  # each is this input of the one before


@register("onnx", "Reshape")
def _spelt_out(node: Node, graph: Graph) -> AffineGrid | None:
    chain = [node]
    for op_type, place in _CHAIN:
        producer = graph.producers.get(chain[-1].input(place) or "")
        if producer is None or producer.op_type != op_type:
            return None
        chain.append(producer)
    _, total, product, unsqueeze, transpose = chain
    theta, grid = graph.tensors.get(transpose.inputs[0] or ""), graph.tensors.get(node.outputs[0])
    if not (theta and theta.shape and grid and grid.shape) or theta.dtype not in ("float32", "float64"):
        return None
    size: Any = grid.shape[1:-1]
    rank = len(size)
    fits = (
        rank in (2, 3)
        and all(size)
        and (*theta.shape[1:], grid.shape[-1]) == (rank, rank + 1, rank)
        and transpose.attributes.get("perm") == (0, 2, 1)
        and _axes(unsqueeze, graph) in ([1], [-3])
        and _axes(total, graph) in ([2], [-2])
        and graph.shape(product.inputs[0]) == (math.prod(size), rank + 1, 1)
    )
    if fits and (lattice := graph.computed(product.inputs[0] or "")) is not None:
        for aligns in (False, True):
            if np.allclose(lattice[..., 0], _lattice(size, aligns), rtol=0, atol=4 * np.finfo(theta.dtype).eps):
                return AffineGrid(
                    transpose.inputs, savings.SPELT_OUT_GRID, aligns, size=size, steps=tuple(chain[:0:-1])
                )
    return None


def _axes(node: Node, graph: Graph) -> Any:
    return np.ravel(node.attributes.get("axes") or graph.constant(node.input(1))).tolist()


def _lattice(size: Shape, aligns: bool) -> Any:
    sides = [(2 * np.arange(length) + 1 - length) / max(length - aligns, 1) for length in size]
    return np.stack([*np.meshgrid(*sides, indexing="ij")[::-1], np.ones(size)], -1).reshape(-1, len(size) + 1)
