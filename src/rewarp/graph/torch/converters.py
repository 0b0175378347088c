"""The converters for PyTorch's operators. Importing this does not import PyTorch."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from rewarp.arrays import Geometry, dense_strides, element_of
from rewarp.compat import torch as drop_in
from rewarp.graph import neighbours
from rewarp.graph.neighbours import ArgMax, Convert, Transpose
from rewarp.graph.nodes import Declined, Graph, Node
from rewarp.graph.operations import Call, Operation, Saving
from rewarp.graph.registry import Converter, register
from rewarp.graph.resizing import Resize, unchanged
from rewarp.graph.sampling import AffineGrid, GridSample
from rewarp.graph.torch import savings
from rewarp.model.separable import Axis

_FLOATS = ("float16", "float32", "float64")  # those that NumPy has; a node of another type is swapped but not fused
FAR = 1e30  # stands for a matrix's NaN or infinity, which rewarp's own functions refuse


def _operator(*op_types: str) -> Callable[[Callable[..., Any]], Converter]:
    """Register a converter that is also given the node's arguments, if it takes them."""

    def add(converter: Callable[..., Any]) -> Converter:
        def convert(node: Node, graph: Graph) -> Any:
            try:
                bound = signature.bind(node, graph, *node.attributes["args"], **node.attributes["kwargs"])
            except TypeError:  # such as alpha= or out=
                return None
            return converter(*bound.args, **bound.kwargs)

        signature = inspect.signature(converter)
        return register("torch", *op_types)(convert)

    return add


def _types(node: Node, graph: Graph) -> tuple[str, str]:
    """Of the first input and of the output, which differ under autocast."""
    return graph.tensor(node.input(0)).dtype, graph.tensor(node.outputs[0]).dtype


def _call(inputs: tuple[str | None, ...], saving: Saving, function: Callable[..., Any]) -> Call:
    return Call(inputs, saving, lambda *arrays, device: function(*arrays))


@_operator("interpolate")
def _interpolate(node: Node, graph: Graph, x: Any, size: Any, scale: Any, mode: str, *options: Any) -> Operation:
    source, dtype = _types(node, graph)
    result = node.original.meta["example_value"].dtype
    if any(name in graph.tensors and name not in graph.constants for name in node.inputs[1:]):
        raise Declined("its size or its scale is a tensor")
    scale = tuple(map(float, scale)) if isinstance(scale, list | tuple) else scale and float(scale)

    def function(x: Any, size: Any) -> Any:
        return drop_in.interpolate(x.to(result), size, scale, mode, *options)

    def axes(shape: tuple[int, ...], size: Any) -> list[Axis]:
        plane, element = (1, 1, *shape[2:]), element_of(dtype)
        x = Geometry(plane, dense_strides(plane, element.size), element)
        problem: Any = drop_in.resize_problem((size, scale, mode, *options), x)[0]
        return [*map(unchanged, shape[:2]), *problem.axes[2 - len(shape) :]]

    saving = savings.interpolate(node, graph, mode, antialias=options[-1])
    if source != dtype or not (dtype in _FLOATS or (dtype == "uint8" and "nearest" in mode)):
        return _call(node.inputs[:2], saving, function)
    return Resize(node.inputs[:2], saving, dtype, axes, differentiable=function)


@_operator("grid_sample")
def _grid_sample(node: Node, graph: Graph, x: Any, grid: Any, mode: str, padding: str, aligns: bool | None) -> Any:
    source, dtype = _types(node, graph)
    result, saving = node.original.meta["example_value"].dtype, savings.GRID_SAMPLE[mode]

    def function(x: Any, grid: Any) -> Any:
        return drop_in.grid_sample(x.to(result), grid.to(result), mode, padding, aligns)

    if not (source == dtype == graph.tensor(node.input(1)).dtype and dtype in _FLOATS):
        return _call(node.inputs[:2], saving, function)
    filter, border, adjustments, *_ = drop_in.grid_sampler(mode, padding, bool(aligns))
    return GridSample(
        node.inputs[:2], saving, dtype, filter, border, bool(aligns), adjustments, differentiable=function
    )


@_operator("affine_grid")
def _affine_grid(node: Node, graph: Graph, theta: Any, size: Any, aligns: bool | None) -> Operation:
    def function(theta: Any, size: Any) -> Any:
        return drop_in.affine_grid(theta.double().nan_to_num(FAR, FAR, -FAR), size, aligns).to(result)

    source, dtype = _types(node, graph)
    result = node.original.meta["example_value"].dtype
    if source != dtype or dtype not in _FLOATS:
        return _call(node.inputs[:2], savings.AFFINE_GRID, function)
    return AffineGrid(node.inputs[:2], savings.AFFINE_GRID, bool(aligns), differentiable=function)


@_operator("torchvision::roi_align")
def _roi_align(
    node: Node, graph: Graph, x: Any, boxes: Any, scale: Any, height: Any, width: Any, samples: Any, aligned: bool
) -> Operation:
    options: dict[str, Any] = {"spatial_scale": float(scale), "sampling_ratio": int(samples), "aligned": aligned}
    _types(node, graph)
    function = functools.partial(drop_in.roi_align, output_size=(int(height), int(width)), **options)
    return _call(node.inputs[:2], savings.ROI_ALIGN, function)


def _reordered(node: Node, graph: Graph, order: Any) -> Transpose | None:
    is_known = node.inputs[0] in graph.tensors and all(type(axis) is int for axis in order)
    return Transpose(node.inputs[0] or "", tuple(axis % len(order) for axis in order)) if is_known else None


@_operator("permute")
def _permute(node: Node, graph: Graph, x: Any, /, *order: Any, dims: Any = ()) -> Transpose | None:
    return _reordered(node, graph, order[0] if order and isinstance(order[0], list | tuple) else order or dims)


@_operator("transpose")
def _transpose(node: Node, graph: Graph, x: Any, /, dim0: int, dim1: int) -> Transpose | None:
    if type(dim0) is not int or type(dim1) is not int or not x.ndim:
        return None
    order = list(range(x.ndim))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return _reordered(node, graph, order)


@_operator("contiguous")
def _contiguous(node: Node, graph: Graph, x: Any, /, memory_format: Any = None) -> Transpose | None:
    """A fused operation reads any strides, and writes those of the value that it stands for."""
    return _reordered(node, graph, range(x.ndim))


@register("torch", "to", "type", "float", "half", "double", "byte", "short", "int", "long")
def _cast(node: Node, graph: Graph) -> Convert | None:
    return neighbours.cast(graph, node.input(0), node.outputs[0])


@_operator("add", "sub", "mul", "div", "truediv")
def _arithmetic(node: Node, graph: Graph, left: Any, right: Any, /) -> Convert | None:
    return neighbours.arithmetic(graph, node.op_type[-3:], node.input(0), node.input(1), node.outputs[0])


@_operator("quantized_decomposed::quantize_per_tensor", "quantized_decomposed::dequantize_per_tensor")
def _quantisation(node: Node, graph: Graph, x: Any, scale: Any, zero: Any, low: Any, high: Any, dtype: Any, /) -> Any:
    result, stored = graph.tensors.get(node.outputs[0]), element_of(dtype).name
    if not result or not set(node.inputs[1:5]) <= graph.constants.keys() or "int" not in stored or not scale:
        return None
    if "dequantize" in node.op_type:
        return Convert(node.inputs[0] or "", result.dtype, scale, -zero * scale)
    is_whole_range = (low, high) == (np.iinfo(stored).min, np.iinfo(stored).max)
    return Convert(node.inputs[0] or "", stored, 1 / scale, zero) if is_whole_range else None


@_operator("argmax")
def _argmax(node: Node, graph: Graph, x: Any, /, dim: int, keepdim: bool = False) -> ArgMax | None:
    return ArgMax(node.inputs[0] or "", dim, keepdim) if type(dim) is int else None
