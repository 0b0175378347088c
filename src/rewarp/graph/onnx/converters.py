"""The converters for ONNX's operators."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from rewarp import arrays, lang, targets
from rewarp.arrays import Geometry
from rewarp.graph import neighbours
from rewarp.graph.neighbours import ArgMax, Convert, Transpose
from rewarp.graph.nodes import Declined, Graph, Node
from rewarp.graph.onnx import savings
from rewarp.graph.onnx.resize import CROP, Rules, given_axes
from rewarp.graph.operations import Call, Operation
from rewarp.graph.registry import register
from rewarp.graph.resizing import Resize
from rewarp.graph.sampling import AffineGrid, GridSample
from rewarp.kernels.sampling import peaks
from rewarp.model import formats
from rewarp.model.adjustments import Snap, Unnormalise
from rewarp.model.filters import Cubic
from rewarp.model.positions import Boxes
from rewarp.model.roundings import Truncate
from rewarp.ops import arguments, engine, roi
from rewarp.ops.conventions import LINEAR, NEAREST
from rewarp.ops.engine import Recipe
from rewarp.ops.layout import parse_layout

_FLOATS = ("float16", "float32", "float64")


def _type_of(graph: Graph, name: str | None, choices: Any) -> str:
    if (dtype := graph.tensor(name).dtype) not in choices:
        raise Declined(f"{name!r} is {dtype}, but rewarp takes {', '.join(choices)} here")
    return dtype


@register("onnx", "Resize", "Upsample")
def _resize(node: Node, graph: Graph) -> Operation:
    rules, x = Rules.of(node), node.input(0)
    if node.version < 7 or (rules.antialias and rules.filter == NEAREST):
        raise Declined("operator sets before 7, and antialias with mode 'nearest', are not supported")
    dtype = graph.tensor(x).dtype if rules.filter == NEAREST else _type_of(graph, x, formats.NUMBERS)
    sizes = (node.input(1), None) if node.version < 11 else (node.input(2), node.input(3))
    rounding = Truncate() if rules.filter == LINEAR and not rules.antialias else None
    saving = savings.resize(node, graph, rules)
    if rules.mode == CROP:
        crop = functools.partial(rules.crop, resize=Resize((), saving, dtype, given_axes, rounding))
        return Call((x, node.input(1), *sizes), saving, crop)
    return Resize((x, *sizes), saving, dtype, rules.axes, rounding)


@register("onnx", "GridSample", "com.microsoft::GridSample")
def _grid_sample(node: Node, graph: Graph) -> Operation:
    attribute, aligns = node.attributes.get, bool(node.attributes.get("align_corners"))
    linear, cubic = ("linear", "cubic") if node.version >= 20 else ("bilinear", "bicubic")
    filters = {linear: LINEAR, "nearest": NEAREST, cubic: Cubic(-0.75)}
    borders = {"zeros": "constant", "border": "edge", "reflection": "reflect" if aligns else "symmetric"}
    filter = filters[arguments.choice("mode", attribute("mode", linear), filters)]
    border = borders[arguments.choice("padding_mode", attribute("padding_mode", "zeros"), borders)]
    dtype = graph.tensor(node.input(0)).dtype if filter == NEAREST else _type_of(graph, node.input(0), _FLOATS)
    _type_of(graph, node.input(1), _FLOATS)
    adjustments = (Unnormalise(aligns), Snap(lang.rint)) if filter == NEAREST else ()
    return GridSample(node.inputs, savings.grid_sample(filter), dtype, filter, border, aligns, adjustments)


@register("onnx", "AffineGrid")
def _affine_grid(node: Node, graph: Graph) -> Operation:
    _type_of(graph, node.input(0), _FLOATS)
    return AffineGrid(node.inputs, savings.AFFINE_GRID, bool(node.attributes.get("align_corners")), lone=1.0)


@register("onnx", "RoiAlign")
def _roi_align(node: Node, graph: Graph) -> Operation:
    attribute, modes = node.attributes.get, ("output_half_pixel", "half_pixel")
    _type_of(graph, node.input(0), _FLOATS)
    mode = arguments.choice("mode", attribute("mode", "avg"), ("avg", "max"))
    shift = attribute("coordinate_transformation_mode", modes[node.version >= 16])
    aligned = arguments.choice("coordinate_transformation_mode", shift, modes) == "half_pixel"
    regions = Boxes(attribute("spatial_scale", 1.0), attribute("sampling_ratio", 0), aligned, mode)
    size = attribute("output_height", 1), attribute("output_width", 1)
    if min(size) < 1 or regions.samples < 0:
        raise Declined("the output's size must be positive, and sampling_ratio at least 0")
    return Call(node.inputs, savings.roi_align(mode, regions.samples), functools.partial(_pool, regions, size))


def _pool(regions: Boxes, size: tuple[int, int], x: Any, corners: Any, images: Any, *, device: str) -> Any:
    if corners.shape[1:] != (4,) or images.shape != corners.shape[:1]:
        raise ValueError(
            f"rois and batch_indices have the shapes {corners.shape} and {images.shape}, not (K, 4) and (K,)"
        )
    boxes = np.column_stack([images, corners]).astype(np.float64)
    if regions.reduce == "max":
        if len(boxes):
            roi.check_boxes(arrays.inspect(x), "NCHW", boxes, regions.scale, regions.samples)
        result = engine.run(_plan_peaks, (regions, size), None, x, boxes)
    else:
        options = {"spatial_scale": regions.scale, "samples": regions.samples, "aligned": regions.aligned}
        result = roi.roi_align(x, boxes, size, device=device, **options)  # type: ignore[arg-type]
    if regions.aligned and not regions.samples:  # a box without an area has no samples
        result[((boxes[:, 3:] - boxes[:, 1:3]) * regions.scale <= 0).any(1)] = 0
    return result


def _plan_peaks(options: tuple[Any, ...], x: Geometry, boxes: Geometry, out: None) -> Recipe:
    (regions, size), layout = options, parse_layout("NCHW")
    arguments.check_device("cpu")  # its only kernel
    if len(x.shape) != 4 or 0 in x.shape[2:]:
        raise ValueError(f"the input has shape {x.shape}, but needs (N, C, H, W), with some pixels")
    result = layout.result(x._replace(shape=(boxes.shape[0], *x.shape[1:])), size, x.element.native, out)
    work = None if 0 in result.shape else targets.program(peaks.job(layout.grid(x), layout.grid(result), regions))
    return Recipe(result, work, lambda: "one pass: the largest weighted tap of each bin")


@register("onnx", "Transpose")
def _transpose(node: Node, graph: Graph) -> Transpose | None:
    x = node.inputs[0] or ""
    shape = graph.tensors[x].shape if x in graph.tensors else None
    order = node.attributes.get("perm") or tuple(range(len(shape or ())))[::-1]
    return Transpose(x, order) if shape and sorted(order) == list(range(len(shape))) else None


@register("onnx", "Cast")
def _cast(node: Node, graph: Graph) -> Convert | None:
    return neighbours.cast(graph, node.inputs[0], node.outputs[0])


@register("onnx", "Add", "Sub", "Mul", "Div")
def _arithmetic(node: Node, graph: Graph) -> Convert | None:
    if node.version < 7:  # they had other rules for broadcasting
        return None
    return neighbours.arithmetic(graph, node.op_type.lower(), node.input(0), node.input(1), node.outputs[0])


@register("onnx", "QuantizeLinear", "DequantizeLinear")
def _quantisation(node: Node, graph: Graph) -> Convert | None:
    x, result = graph.tensors.get(node.inputs[0] or ""), graph.tensors.get(node.outputs[0])
    if not (x and result and all(neighbours.is_per_channel(graph, name) for name in filter(None, node.inputs[1:]))):
        return None
    scale, zero = graph.constant(node.input(1)), graph.constant(node.input(2))
    if scale.dtype != np.float32 or node.attributes.get("block_size") or (scale.size > 1 and not x.shape):
        return None
    inner = len(x.shape) - 1 - node.attributes.get("axis", 1) % len(x.shape) if x.shape and scale.size > 1 else 0
    scale, zero = (
        np.array(term, np.float64).reshape(-1, *[1] * inner) for term in (scale, 0 if zero is None else zero)
    )
    with np.errstate(divide="ignore"):
        terms = (1 / scale, zero) if node.op_type == "QuantizeLinear" else (scale, -zero * scale)
    return Convert(node.inputs[0] or "", result.dtype, *terms)


@register("onnx", "ArgMax")
def _argmax(node: Node, graph: Graph) -> ArgMax | None:
    attribute = node.attributes.get
    argmax = ArgMax(node.inputs[0] or "", attribute("axis", 0), bool(attribute("keepdims", 1)))
    return None if attribute("select_last_index") else argmax
