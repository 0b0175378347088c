"""Run a model with its resampling nodes on rewarp, and the rest on its own runtime."""

from __future__ import annotations

import functools
import importlib
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from rewarp import targets
from rewarp.graph import choice, fusion, partition, registry, report
from rewarp.graph.choice import Shapes
from rewarp.graph.fusion import Claim
from rewarp.graph.hosts import Argument, Host
from rewarp.graph.partition import Part
from rewarp.ops import arguments, devices

_MOST_SHAPES = 256  # sets of input shapes whose plan is remembered
_MOST_PLANS = 4  # different ways to split the model; each holds the host's copy of the weights


class Session:
    """An ONNX or Paddle inference model, used as `onnxruntime.InferenceSession` is.

    Args:
        model: the path of an `.onnx`, `.json` or `.pdmodel` file; or an ONNX model, as bytes or a `ModelProto`.
        device: where the claimed nodes run. The others run on the CPU.
        claim: "all" takes every node that a converter accepts, and "faster" only those where it should pay.

    The host runtime keeps the number of threads that `rewarp.get_threads()` gives now.
    """

    def __init__(self, model: Any, device: str = "cpu", claim: str = "faster") -> None:
        is_elsewhere = devices.named(device) is not None
        takes_all = arguments.choice("claim", claim, ("faster", "all")) == "all" or is_elsewhere
        self._host, self._threads = _open(model), targets.get_threads()
        self._graph = graph = self._host.graph
        self._outcomes = registry.convert(graph)
        self._claims = tuple(fusion.claims(graph, self._outcomes))
        self._plan_for = functools.lru_cache(_MOST_PLANS)(functools.partial(_Plan, self._host, device, self._threads))
        self._names = dict(zip((output.name for output in self._host.outputs), graph.outputs, strict=True))
        self._by_shapes: dict[Any, tuple[Claim, ...]] = {}
        self._by_magnitudes: dict[Any, tuple[Claim, ...]] = {}

        shapes = choice.declared(graph, self._claims)
        self._candidates = self._claims if takes_all else choice.paying(graph, self._claims, shapes, self._threads)
        self._is_settled = takes_all or all(claim in shapes for claim in self._candidates)
        self._plan = self._plan_for(self._candidates)

    @property
    def claimed(self) -> list[str]:
        """The types of the nodes that rewarp runs, fused ones included, in the model's order.

        Where input shapes decide what pays, this follows the latest run.
        """
        taken = {node for step in self._plan.steps if isinstance(step, Claim) for node in (step.node, *step.fused)}
        hosted = {node for step in self._plan.steps if isinstance(step, Part) for node in step.nodes}
        return [node.op_type for node in self._graph.nodes if node in taken - hosted]

    def explain(self) -> str:
        """What was claimed, fused or left to the host runtime, and why."""
        return report.explain(self._host.name, self._outcomes, self._claims, self._plan.steps, self._plan.refused)

    def get_inputs(self) -> list[Argument]:
        return list(self._host.inputs)

    def get_outputs(self) -> list[Argument]:
        return list(self._host.outputs)

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Any]:
        """The outputs of these names, or all of them, as NumPy arrays."""
        outputs = self._graph.outputs if not output_names else self._outputs(output_names)
        try:
            chosen = self._by_shapes[_signature(input_feed)]
        except (AttributeError, KeyError):
            input_feed = self._checked(input_feed)
            chosen = self._choose(input_feed)
        self._plan = plan = self._plan_for(chosen)
        return plan.run(outputs, input_feed if type(input_feed) is dict else dict(input_feed))

    def _outputs(self, names: Sequence[str]) -> list[str]:
        if isinstance(names, str | Mapping):
            raise TypeError(f"output_names must be None or a list of names, such as {list(self._names)}, not {names!r}")
        return [self._names[arguments.choice("a name in output_names", name, self._names)] for name in names]

    def _choose(self, feed: Mapping[str, Any]) -> tuple[Claim, ...]:
        """The claims to make. Where shapes are open, a run with all of them finds those, once for each doubling."""
        chosen, arrays = self._candidates, {name: one for name, one in feed.items() if isinstance(one, np.ndarray)}
        if not self._is_settled:
            magnitudes = frozenset((name, array.size.bit_length()) for name, array in arrays.items())
            if (known := self._by_magnitudes.get(magnitudes)) is None:
                shapes: dict[Claim, Shapes] = {}
                self._plan_for(chosen).run((), feed, shapes)
                known = choice.paying(self._graph, list(shapes), shapes, self._threads)
                _remember(self._by_magnitudes, magnitudes, known)
            chosen = known
        if len(arrays) == len(feed):
            _remember(self._by_shapes, _signature(arrays), chosen)
        return chosen

    def _checked(self, feed: Any) -> dict[str, Any]:
        names = [argument.name for argument in self._host.inputs]
        if not isinstance(feed, Mapping):
            raise TypeError(f"input_feed must be a dict with the keys {names}, not {type(feed).__name__}")
        if unknown := [name for name in feed if name not in names and name not in self._host.defaults]:
            raise ValueError(f"input_feed has {unknown[0]!r}, but the model's inputs are {names}")
        if missing := [name for name in names if name not in feed]:
            raise ValueError(f"input_feed lacks {missing[0]!r}; the model's inputs are {names}")
        return {name: self._checked_array(name, array) for name, array in feed.items()}

    def _checked_array(self, name: str, array: Any) -> Any:
        if name not in self._graph.tensors:  # such as strings or a sequence, which the host checks
            return array
        dtype, shape = self._graph.tensors[name]
        if not isinstance(array, np.ndarray | np.generic | list | tuple):
            raise TypeError(f"input {name!r} must be a NumPy array of {dtype}, not {type(array).__name__}")
        array = np.asarray(array, dtype if isinstance(array, list | tuple) else None)
        if array.dtype != dtype:
            raise TypeError(f"input {name!r} is {array.dtype}, but the model takes {dtype}; use astype({dtype!r})")
        if shape is not None:
            pairs = zip(shape, array.shape, strict=False)
            if len(shape) != array.ndim or any(expected not in (None, length) for expected, length in pairs):
                raise ValueError(f"input {name!r} has shape {array.shape}, but the model takes {shape}")
        return array


def _signature(feed: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple([(name, type(array), array.shape, array.dtype) for name, array in feed.items()])


def _remember(cache: dict[Any, Any], key: Any, value: Any) -> None:
    if len(cache) >= _MOST_SHAPES:
        cache.clear()
    cache[key] = value


def _open(model: Any) -> Host:
    is_paddle = isinstance(model, str | os.PathLike) and os.fspath(model).endswith((".json", ".pdmodel"))
    framework = "paddle" if is_paddle else "onnx"
    try:
        module = importlib.import_module(f"rewarp.graph.{framework}.host")
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{error}; pip install 'rewarp[{framework}]' for this model", name=error.name
        ) from None
    host: Host = module.open_model(model)
    return host


class _Plan:
    """One way to split a model, ready to run."""

    def __init__(self, host: Host, device: str, threads: int, claims: Collection[Claim]) -> None:
        graph, self._host = host.graph, host.name
        self.steps, self.refused = partition.partition(graph, claims)
        self._whole = None if any(isinstance(step, Claim) for step in self.steps) else host.compile(None, threads)
        self._calls: list[tuple[Any, Callable[..., Any], set[str | None]]] = []
        self._start: dict[Any, Any] = {None: None, **host.defaults}  # the values that precede the feed
        if self._whole:
            return
        read: set[str | None] = set(graph.outputs)
        for step in reversed(self.steps):
            if isinstance(step, Claim):
                call: Callable[..., Any] = functools.partial(step.operation.run, step.fusion, device)
            elif step.inputs or not all(node.is_pure for node in step.nodes):
                call = host.compile(step, threads)
            else:  # it follows from constants alone
                self._start.update(zip(step.outputs, host.compile(step, threads)(step.outputs, {}), strict=True))
                continue
            self._calls.insert(0, (step, call, set(step.inputs) - read))  # it is the last to read those
            read.update(step.inputs)
        self._start |= {name: graph.constant(name) for name in read if name in graph.constants}
        made = {name for step, *_ in self._calls for name in (step.outputs if type(step) is Part else [step.output])}
        self._passed_on = set(graph.outputs) - made

    def run(
        self, outputs: Sequence[str], feed: Mapping[str, Any], shapes: dict[Claim, Shapes] | None = None
    ) -> list[Any]:
        """`shapes` receives those that each claim meets."""
        step = None
        try:
            if self._whole:
                return self._whole(outputs, feed)
            values: dict[Any, Any] = {**self._start, **feed}
            for step, call, spent in self._calls:
                if type(step) is Part:
                    results = call(step.outputs, {name: values[name] for name in step.inputs})
                    values.update(zip(step.outputs, results, strict=True))
                    del results
                else:
                    values[step.output] = call(*[values[name] for name in step.inputs])
                    if shapes is not None:
                        shapes[step] = values[step.inputs[0]].shape, values[step.output].shape
                for name in spent:
                    del values[name]
        except MemoryError:
            raise
        except Exception as error:
            culprit = step.node if isinstance(step, Claim) else self._host
            raise ValueError(f"{culprit} cannot run with this feed: {error}") from error
        return [values[name].copy() if name in self._passed_on else values[name] for name in outputs]
