"""The path that every call takes: find or make its recipe, allocate the result, launch.

An operation is a planner, `planner(options, *inputs, out)`, that sees geometries instead of arrays and returns a
`Recipe`. All checking happens there, so a repeated call costs one dictionary look-up.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rewarp import arrays, targets
from rewarp.arrays import KINDS, Geometry, Pointer, Spec
from rewarp.ops import devices
from rewarp.targets import Program, settings

_CACHE_BYTES = 32 << 20
_ENTRY_BYTES = 32 << 10  # what an entry is charged at least, which bounds their number
_MOST_SEEN = 4096


class Recipe(NamedTuple):
    result: Geometry
    work: Program | Callable[..., None] | None
    """A program whose operands are the result and then the inputs, or a function of those operands (ndarrays or
    addresses) for work in several launches. None if there is nothing to do."""
    explain: Callable[[], str]
    memory: int = 0  # bytes of tables that it keeps alive
    problem: Any = None  # the `Separable` or `Sampling` that it solves, before any prefilter
    layout: Any = None  # the source's `Layout`, if the problem can be solved in chunks


Planner = Callable[..., Recipe]


class _Ready(NamedTuple):
    allocate: Callable[[], Any]
    launch: Callable[..., None]
    code: Any
    is_tensor: bool
    recipe: Recipe
    inputs: list[Geometry]


class _Cache(dict[Any, _Ready]):
    memory = 0


_cache = _Cache()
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
            operand, signature = KINDS[type(array)].open(array)
            if type(operand) is Spec:
                return _describe(planner, options, out, inputs)
            if type(operand) is Pointer:
                return _run_on_device(planner, options, out, inputs)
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


def _run_on_device(planner: Planner, options: tuple[Any, ...], out: Any, inputs: tuple[Any, ...]) -> Any:
    """`run` when an array is on a device. The result is there too if it is of that array's framework."""
    given = inputs if out is None else (*inputs, out)
    operands, signatures = map(list, zip(*[KINDS[type(array)].open(array) for array in given], strict=True))
    if Spec in map(type, operands):
        return _describe(planner, options, out, inputs)
    places = [place for place, operand in enumerate(operands) if type(operand) is Pointer]
    kinds = [signatures[place][0] for place in places]
    with devices.queue_for([given[place] for place in places], kinds) as queue:
        key = (planner, queue.device, freeze(options), *signatures, out is None)
        ready = _cache.get(key) or _prepare(key)
        result, is_new = ready.recipe.result, out is None
        if is_new:
            try:
                out = queue.empty(result) if result.kind == kinds[0] else arrays.allocator(result)()
            except RuntimeError as error:
                raise MemoryError(f"a result of shape {result.shape} is too large to allocate") from error
            operands.append(KINDS[type(out)].open(out)[0])
        else:
            KINDS[type(out)].claim(out)
        devices.run(queue, ready.recipe.work, [result, *ready.inputs], is_new, [operands[-1], *operands[:-1]])
        if type(operands[-1]) is Pointer:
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
    if value.__hash__ is None:
        raise TypeError(f"an option cannot be a {type(value).__name__}: {value!r}")
    return value


_frozen = functools.lru_cache(64)(freeze)
_PLAIN = frozenset({type(None), bool, int, float, str})


def _prepare(key: tuple[Any, ...]) -> _Ready:
    """The key's second item is the device that the arrays are on, or else the settings' epoch."""
    planner, place, options, *signatures, allocates = key
    geometries = list(map(arrays.geometry_of, signatures))
    out = None if allocates else geometries.pop()
    recipe, device = devices.planned(None if type(place) is int else place, planner, _frozen(options), *geometries, out)
    work = recipe.work
    launch, code = (targets.launcher(), work.code) if type(work) is Program else (_call, work)
    if device:
        if type(work) is Program:
            raise TypeError(f"this operation has no kernel for the device {device.kind!r}; run it on the CPU")
        launch, code = devices.run_staged, (device, work, [recipe.result, *geometries], allocates)  # type: ignore[assignment]
    allocate = arrays.allocator(recipe.result) if allocates and type(place) is int else np.empty
    ready = _Ready(allocate, launch, code, recipe.result.kind != "numpy", recipe, geometries)  # type: ignore[arg-type]
    # A call is remembered from its second time on. Those that never recur then keep reusing the same warm memory.
    if (mark := hash(key)) not in _seen:
        if len(_seen) >= _MOST_SEEN:
            _seen.clear()
        _seen.add(mark)
    elif recipe.memory < _CACHE_BYTES:
        _cache.memory += recipe.memory + _ENTRY_BYTES
        if _cache.memory > _CACHE_BYTES:
            _cache.clear()
            _cache.memory = recipe.memory
        _cache[key] = ready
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
    geometries = *map(arrays.inspect, inputs), None if out is None else arrays.inspect(out)
    recipe, device = devices.planned(None, planner, freeze(options), *geometries)
    notes = [array.notes for array in inputs if isinstance(array, Spec) and array.notes] + [recipe.explain()]
    if device:
        notes.append(f"device: {device.name}, through {device.kind}")
    else:
        threads = f"{recipe.work.threads} of" if type(recipe.work) is Program else "up to"
        notes += [f"threads: {threads} {targets.get_threads()}", f"instruction set: {targets.current().name}"]
    return Spec(recipe.result.shape, recipe.result.element, kind=recipe.result.kind, notes="\n".join(notes))
