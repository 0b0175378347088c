"""Operators that are not worth claiming alone, but that cost nothing as part of a resample's load or store."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from rewarp.arrays import Element, Geometry, element_of
from rewarp.graph.nodes import Graph
from rewarp.ops.layout import result_geometry


@dataclass(frozen=True, eq=False)
class Transpose:
    input: str
    order: tuple[int, ...]

    def apply(self, x: Any) -> Any:
        return x.transpose(self.order)


@dataclass(frozen=True, eq=False)
class Convert:
    """`x * gain + offset` as `dtype`, rounded to nearest: a cast, a normalisation, a quantisation or its inverse."""

    input: str
    dtype: str
    gain: Any = 1.0  # a number, or an array that broadcasts
    offset: Any = 0.0

    @property
    def is_cast(self) -> bool:
        return self.is_uniform and bool(np.all(self.gain == 1) and np.all(self.offset == 0))

    @property
    def is_uniform(self) -> bool:
        return np.size(self.gain) == np.size(self.offset) == 1

    def apply(self, x: Any) -> Any:
        if not self.is_cast:
            x = x * self.gain + self.offset
            x = np.rint(x).clip(np.iinfo(self.dtype).min, np.iinfo(self.dtype).max) if "int" in self.dtype else x
        return x.astype(self.dtype)


@dataclass(frozen=True, eq=False)
class ArgMax:
    """The first of the largest."""

    input: str
    axis: int
    keeps_axis: bool
    dtype: str = "int64"

    def apply(self, x: Any) -> Any:
        return x.argmax(self.axis, keepdims=self.keeps_axis).astype(self.dtype)


Neighbour: TypeAlias = Transpose | Convert | ArgMax


class Line(NamedTuple):
    """Conversions in a row, as one. Its arrays have the resampling node's axes."""

    gain: Any
    offset: Any

    def then(self, step: Convert, order: Sequence[int]) -> Line:
        """`order` gives the node's axis for each of the step's."""
        gain, offset = (
            np.array(term, np.float64, ndmin=len(order)).transpose(np.argsort(order))
            for term in (step.gain, step.offset)
        )
        return Line(self.gain * gain, self.offset * gain + offset)


class Ends(NamedTuple):
    """What the neighbours of a resample ask of its load and its store, in terms of the resampling node's own axes."""

    source: Geometry
    loaded: Line  # the conversions before the node
    line: Line  # those, and then the ones after it
    order: tuple[int, ...]  # of the result's axes
    element: Element  # the result's
    argmax: int | None  # the axis

    @staticmethod
    def of(x: Geometry, dtype: str, before: Sequence[Neighbour], after: Sequence[Neighbour]) -> Ends:
        rank, argmax = len(x.shape), None
        line, order = Line(np.ones((1,) * rank), np.zeros((1,) * rank)), tuple(range(rank))
        for step in before:
            if isinstance(step, Transpose):
                x, line = transposed(x, step.order), Line(*(term.transpose(step.order) for term in line))
            elif isinstance(step, Convert):
                line = line.then(step, order)
        loaded = line
        for step in after:
            if isinstance(step, Transpose):
                order = tuple(order[axis] for axis in step.order)
                continue
            dtype = step.dtype
            if isinstance(step, ArgMax):
                argmax = order[step.axis]
                order = tuple(axis for axis in order if axis != argmax or step.keeps_axis)
            elif argmax is None:
                line = line.then(step, order)
        return Ends(x, loaded, line, order, element_of(dtype), argmax)

    @property
    def channels(self) -> set[int]:
        """The axes that the store treats as channels. It can do so with one."""
        varying = {axis for term in self.line for axis, length in enumerate(term.shape) if length > 1}
        return varying if self.argmax is None else varying | {self.argmax}

    def result(self, shape: Sequence[int], out: Geometry | None) -> tuple[Geometry, Geometry]:
        """Given the shape of the node's own output: the array to write, and the same with the node's axes."""
        lengths = tuple(1 if axis == self.argmax else length for axis, length in enumerate(shape))
        result = result_geometry(tuple(lengths[axis] for axis in self.order), self.element, self.source.kind, out)
        strides = dict(zip(self.order, result.strides, strict=True))
        return result, result._replace(shape=lengths, strides=tuple(strides.get(axis, 0) for axis in range(len(shape))))


def transposed(array: Geometry, order: Sequence[int]) -> Geometry:
    shape, strides = (tuple(items[axis] for axis in order) for items in (array.shape, array.strides))
    return array._replace(shape=shape, strides=strides)


def cast(graph: Graph, input: str | None, output: str) -> Convert | None:
    """A cast to an integer truncates or wraps, where a store rounds and saturates; but indices come out the same."""
    source, result = graph.tensors.get(input or ""), graph.tensors.get(output)
    fits = source and result and ("float" in result.dtype or source.dtype == "int64")
    return Convert(input, result.dtype) if input and result and fits else None


def arithmetic(graph: Graph, operator: str, left: str | None, right: str | None, output: str) -> Convert | None:
    """An "add", "sub", "mul" or "div" that gives floats, if it is a linear function of one side."""
    is_reversed = left in graph.constants
    x, other = (right, left) if is_reversed else (left, right)
    if not x or output not in graph.tensors or "float" not in (dtype := graph.tensors[output].dtype):
        return None
    if not is_per_channel(graph, other) or (operator == "div" and is_reversed):
        return None
    constant, sign = np.asarray(graph.constant(other), np.float64), -1.0 if is_reversed else 1.0
    with np.errstate(divide="ignore"):
        terms = {"add": (1, constant), "sub": (sign, -sign * constant), "mul": (constant, 0), "div": (1 / constant, 0)}
    return Convert(x, dtype, *terms[operator])


def is_per_channel(graph: Graph, name: str | None) -> bool:
    """Whether it is a constant that varies along one axis at most. This spares reading weights."""
    if not name or name not in graph.constants or name not in graph.tensors:
        return False
    return sum(length != 1 for length in graph.tensors[name].shape or ()) <= 1
