"""The path that every call takes: find or make its recipe, allocate the result, launch.

An operation is a planner, `planner(options, *inputs, out)`, that sees geometries instead of arrays and returns a
`Recipe`. All checking happens there, so a repeated call costs one dictionary look-up.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rewarp import arrays, targets
from rewarp.arrays import KINDS, Geometry, Pointer, Spec, Traced
from rewarp.ops import devices
from rewarp.ops.caches import Cache
from rewarp.targets import Program, settings

_CACHE_BYTES = 32 << 20
_ENTRY_BYTES = 32 << 10
_MOST_SEEN = 4096
_FURTHER = itertools.repeat("coords, grid, points or any further image")  # what errors call the inputs after x
_ON_DEVICES = ("pyopencl", "cupy")  # kinds of array that only a queue allocates


class Recipe(NamedTuple):
    result: Geometry
    work: Program | Callable[..., None] | None
    """A program whose operands are the result and then the inputs, or a function of those operands (ndarrays or
    addresses) for work in several launches. None if there is nothing to do."""
    explain: Callable[[], str]
    memory: int = 0  # bytes of tables that it keeps alive
    problem: Any = None  # the `Separable` or `Sampling` that it solves, before any prefilter
    layout: Any = None  # the source's `Layout`, if the problem can be solved in chunks

    @staticmethod
    def empty(result: Geometry) -> Recipe:
        return Recipe(result, None, lambda: "an empty result")


Planner = Callable[..., Recipe]


class _Ready(NamedTuple):
    allocate: Callable[[], Any]
    launch: Callable[..., None]
    code: Any
    is_tensor: bool
    recipe: Recipe
    inputs: list[Geometry]


_cache = Cache(_CACHE_BYTES, _ENTRY_BYTES)
_foreseen = Cache(_CACHE_BYTES, _ENTRY_BYTES)  # recipes that were made for a `Spec`, with their devices
_seen: set[int] = set()


def run(planner: Planner, options: tuple[Any, ...], out: Any, *inputs: Any) -> Any:
    """Run an operation. If an input is a `Spec`, only check it and return the result's `Spec`."""
    if len(inputs) == 1 and out is None and type(array := inputs[0]) is np.ndarray:  # as below, but quicker
        operands = [array]
        key: tuple[Any, ...] = (
            planner,
            settings.epoch,
            options,
            ("numpy", array.shape, array.strides, array.dtype),
            True,
        )
    else:
        operands, key = [], (planner, settings.epoch, options)
        for array in inputs if out is None else (*inputs, out):
            if type(array) is np.ndarray:  # as below, but quicker
                operands.append(array)
                key += (("numpy", array.shape, array.strides, array.dtype),)
                continue
            operand, signature = KINDS[type(array)].open(array)
            if type(operand) is Spec:
                return _describe(planner, options, out, inputs)
            if type(operand) is Pointer:
                return _run_on_device(planner, options, out, inputs)
            if type(operand) is Traced:
                return autograd().run(planner, options, out, inputs)
            operands.append(operand)
            key += (signature,)
        key += (out is None,)
    try:
        ready = _cache.get(key)
    except TypeError:  # lists or arrays among the options
        key = (*key[:2], freeze(options), *key[3:])
        ready = _cache.get(key)
    allocate, launch, code, is_tensor, recipe, geometries = ready or _prepare(key)

    if out is None:
        try:
            out = allocate()
        except RuntimeError as error:  # how PyTorch reports it
            raise MemoryError(f"a result of shape {recipe.result.shape} is too large to allocate") from error
        launch(code, out.data_ptr() if is_tensor else out, *operands)
        return out

    KINDS[type(out)].claim(out)
    target = operands.pop()
    low, high = (arrays.address(target) + offset for offset in recipe.result.extent)
    for place, (operand, geometry) in enumerate(zip(operands, geometries, strict=True)):
        first, last = geometry.extent
        if first < high - arrays.address(operand) and low - arrays.address(operand) < last:
            copy = KINDS[type(inputs[place])].copy(inputs[place])
            return run(planner, options, out, *inputs[:place], copy, *inputs[place + 1 :])
    launch(code, target, *operands)
    return out


def autograd() -> Any:
    """The package for calls that PyTorch is recording, which imports PyTorch."""
    import rewarp.autograd

    return rewarp.autograd


def _run_on_device(planner: Planner, options: tuple[Any, ...], out: Any, inputs: tuple[Any, ...]) -> Any:
    """`run` when an array is on a device. If the first input is, then so is a new result."""
    given = inputs if out is None else (*inputs, out)
    operands, signatures = map(list, zip(*[KINDS[type(array)].open(array) for array in given], strict=True))
    if Spec in map(type, operands):
        return _describe(planner, options, out, inputs)
    if Traced in map(type, operands):
        return autograd().run(planner, options, out, inputs)
    places = tuple([place for place, operand in enumerate(operands) if type(operand) is Pointer])
    kinds = [signatures[place][0] for place in places]
    with devices.calls().queue_for([given[place] for place in places], kinds) as queue:
        key = (planner, (queue.device, places), options, *signatures, out is None)
        try:
            ready = _cache.get(key)
        except TypeError:
            key = (*key[:2], freeze(options), *key[3:])
            ready = _cache.get(key)
        allocate, _, call, _, recipe, _ = ready or _prepare(key)
        if out is not None:
            KINDS[type(out)].claim(out)
            target = operands.pop()
        elif places[0] == 0 and recipe.result.kind in (kinds[0], "numpy"):
            out, target = queue.empty(recipe.result)
        else:
            out = allocate()
            target = KINDS[type(out)].open(out)[0]
        call.on(queue, [target, *operands])
        if type(target) is Pointer:
            queue.written(out)
    return out


def freeze(value: Any) -> Any:
    """An option with tuples for its lists and arrays, and Python's numbers for NumPy's. Planners get options so."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, list | tuple | range):
        return tuple([item if type(item) in _PLAIN else freeze(item) for item in value])
    if hasattr(value, "tolist") and not isinstance(value, type):
        return freeze(value.tolist())
    if hasattr(value, "base_data"):  # PyOpenCL's arrays have no `tolist`
        return freeze(devices.calls().to_host(value))
    return _Unusable(value) if value.__hash__ is None else value


class _Unusable:
    """Stands for a value that cannot be a key, so that the planner refuses it by name."""

    def __init__(self, value: object) -> None:
        self._text = repr(value)

    def __repr__(self) -> str:
        return self._text


_PLAIN = frozenset({type(None), bool, int, float, str})


def ready(key: tuple[Any, ...]) -> _Ready:
    """For a caller that has opened its arrays itself, and makes the key as `run` does."""
    return _cache.get(key) or _prepare(key)


def _prepare(key: tuple[Any, ...]) -> _Ready:
    """The key's second item is the settings' epoch, or else a device and which arrays are on it."""
    planner, place, options, *signatures, allocates = key
    options = freeze(options)
    key = (planner, place, options, *signatures, allocates)  # never with a tensor, which hashes alike once it changes
    mark = hash(key)
    if mark in _seen and (known := _cache.get(key)):
        return known  # type: ignore[no-any-return]
    out = None if allocates else arrays.geometry_of(signatures.pop(), "out")
    geometries = list(map(arrays.geometry_of, signatures, itertools.chain("x", _FURTHER)))
    device, resident = (None, ()) if type(place) is int else place
    foreseen: Any = _foreseen and _foreseen.get((planner, place, options, *geometries))
    is_foreseen = foreseen and out in (None, foreseen[0].result)
    recipe, device = foreseen if is_foreseen else devices.planned(device, planner, options, *geometries, out)
    work = recipe.work
    if device:
        recipe, work = devices.calls().prepared(
            recipe, device, resident, functools.partial(planner, options), *geometries, out
        )
    launch, code = (targets.launcher(), work.code) if type(work) is Program else (_call, work)
    allocate = arrays.allocator(recipe.result) if allocates and recipe.result.kind not in _ON_DEVICES else np.empty
    ready = _Ready(allocate, launch, code, recipe.result.kind != "numpy", recipe, geometries)  # type: ignore[arg-type]
    # A call is remembered from its second time on. Those that never recur then keep reusing the same warm memory.
    if is_foreseen or mark in _seen:
        _cache.keep(key, ready, recipe.memory)
    else:
        if len(_seen) >= _MOST_SEEN:
            _seen.clear()
        _seen.add(mark)
    return ready


def _call(work: Callable[..., None] | None, *operands: Any) -> None:
    if work:
        work(*operands)


def _describe(planner: Planner, options: tuple[Any, ...], out: Any, inputs: tuple[Any, ...]) -> Any:
    if Spec not in map(type, (*inputs, out)):  # so it is a Dask array that has no data yet
        from rewarp import chunked

        if any(type(KINDS[type(array)].open(array)[0]) is Pointer for array in inputs):
            raise TypeError("a Dask array runs only on the CPU, but another argument is on a device; pass host arrays")
        return chunked.run(planner, freeze(options), out, inputs)
    geometries = *map(arrays.inspect, inputs), None if out is None else arrays.inspect(out, "out")
    recipe, device = devices.planned(None, planner, freeze(options), *geometries)
    if out is None:
        _foreseen.keep((planner, settings.epoch, freeze(options), *geometries[:-1]), (recipe, device), recipe.memory)
    notes = [array.notes for array in inputs if isinstance(array, Spec) and array.notes] + [recipe.explain()]
    if device:
        notes.append(f"device: {device.name}, through {device.kind}")
    else:
        threads = f"{recipe.work.threads} of" if type(recipe.work) is Program else "up to"
        notes += [f"threads: {threads} {targets.get_threads()}", f"instruction set: {targets.current().name}"]
    return Spec(recipe.result.shape, recipe.result.element, kind=recipe.result.kind, notes="\n".join(notes))
