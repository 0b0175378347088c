"""The converters, by framework and operator type."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

from rewarp.graph.neighbours import Neighbour
from rewarp.graph.nodes import Declined, Graph, Node
from rewarp.graph.operations import Operation
from rewarp.ops import arguments

Converter: TypeAlias = Callable[[Node, Graph], Operation | Neighbour | None]

converters: dict[tuple[str, str], Converter] = {}


def register(framework: str, *op_types: str) -> Callable[[Converter], Converter]:
    """A decorator that makes `converter(node, graph)` the one for these operator types, in models opened from now on.

    The converter returns an operation for rewarp to run, or raises `Declined`. One for an operator that does not
    resample returns a neighbour to fuse, or None.
    """
    arguments.choice("framework", framework, ("onnx", "paddle", "torch"))

    def add(converter: Converter) -> Converter:
        converters.update({(framework, op_type): converter for op_type in op_types})
        return converter

    return add


def convert(graph: Graph) -> dict[Node, Operation | Neighbour | Declined | None]:
    """What each node that has a converter becomes."""
    outcomes: dict[Node, Operation | Neighbour | Declined | None] = {}
    for node in graph.nodes:
        if converter := converters.get((graph.framework, node.op_type)):
            try:
                outcomes[node] = converter(node, graph)
            except Declined as declined:
                outcomes[node] = declined
            except Exception as error:  # the host may know better, and otherwise words the error itself
                outcomes[node] = Declined(f"{type(error).__name__}: {error}")
    return outcomes
