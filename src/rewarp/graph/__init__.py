"""Run a model's resampling nodes on rewarp, and leave the others to the model's own runtime."""

from rewarp.graph.hosts import Argument
from rewarp.graph.neighbours import ArgMax, Convert, Transpose
from rewarp.graph.nodes import Declined, Graph, Node, Tensor
from rewarp.graph.onnx import converters as _onnx  # noqa: F401
from rewarp.graph.onnx import grids as _grids  # noqa: F401
from rewarp.graph.operations import Call
from rewarp.graph.paddle import converters as _paddle  # noqa: F401
from rewarp.graph.registry import converters, register
from rewarp.graph.resizing import Resize
from rewarp.graph.sampling import AffineGrid, GridSample
from rewarp.graph.session import Session
from rewarp.graph.torch import converters as _torch  # noqa: F401

__all__ = [
    "AffineGrid",
    "ArgMax",
    "Argument",
    "Call",
    "Convert",
    "Declined",
    "Graph",
    "GridSample",
    "Node",
    "Resize",
    "Session",
    "Tensor",
    "Transpose",
    "converters",
    "register",
]
