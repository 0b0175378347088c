"""Find out how an image was resized, by trying every convention."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rewarp import arrays
from rewarp.arrays import IMAGE, KINDS, pillow
from rewarp.model import formats
from rewarp.model.filters import Cubic
from rewarp.ops.arguments import Array
from rewarp.ops.conventions import CONVENTIONS, Convention
from rewarp.ops.layout import layout_of
from rewarp.ops.resize import resize

_FLOAT_ROUNDING = 1e-4  # of the largest value; libraries that keep positions in float32 are off by nearly this
_MOST_ROUNDED = 0.5  # the share of integers that rounding alone may leave off by one
_MOST_SCALES = 3


class Candidate(NamedTuple):
    """One way to resize, and how far the result in question is from it."""

    options: dict[str, Any]  # for `resize`
    largest: float
    mean: float
    equal: float  # the share of the values
    truncates: bool = False  # it was computed in floats, whose fractions a cast then cut off

    def __str__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self.options.items())
        return options + ", then truncated" * self.truncates


@dataclass(frozen=True)
class Identification:
    """What `identify` found. Printing it gives a verdict and a table."""

    candidates: list[Candidate]  # closest first
    matches: list[Candidate]  # those that are identical or, if none is, differ only by rounding; may be empty
    difference: Any = field(repr=False)  # the result less the closest candidate's, as float64
    spatial: tuple[int, ...] = field(repr=False)  # its axes

    @property
    def best(self) -> Candidate:
        return self.candidates[0]

    def report(self, count: int = 8) -> str:
        others = len(self.matches) - 1
        if not self.matches:
            verdict = f"No convention matches. The closest is {self.best}."
        elif self.best.largest:
            verdict = f"Equal but for rounding to {self.best}" + f", and to {others} more" * (others > 0) + "."
        else:
            verdict = f"Identical to {self.best}" + f", and to {others} more with the same output" * (others > 0) + "."
        rows = [
            f"{one.largest:>9.3g} {one.mean:>9.3g} {one.equal:>8.2%} {'*' if one in self.matches else ' '} {one}"
            for one in self.candidates[:count]
        ]
        return "\n".join([verdict, f"{'largest':>9} {'mean':>9} {'equal':>8}   options", *rows])

    def __str__(self) -> str:
        return self.report()


def identify(source: Array, result: Array, *, layout: str | None = None) -> Identification:
    """Rank the libraries, methods and options by how closely they turn `source` into `result`.

    >>> import numpy as np, rewarp as rw
    >>> source = np.random.default_rng(0).integers(0, 256, (40, 50), np.uint8)
    >>> found = rw.identify(source, rw.resize(source, (17, 23), method="cubic", like="pillow"))
    >>> found.matches[0].options
    {'like': 'pillow', 'method': 'cubic'}

    Each candidate's options, given to `resize`, reproduce it. The first call compiles for some seconds.
    """
    layout = layout_of(arrays.inspect(source), layout, None, "source").letters if _is_tensor(source) else layout
    source, result = _values(source, result)
    axes = layout_of(arrays.inspect(source), layout, None, "source")
    size = tuple(result.shape[axis] for axis in axes.spatial if axis < result.ndim)
    if result.ndim != source.ndim or axes.reshaped(source.shape, size) != result.shape or not source.size * result.size:
        raise ValueError(
            f"source has shape {source.shape} and result {result.shape}, but with the layout {axes.letters!r} "
            "they must have pixels, and differ only in their spatial lengths"
        )
    lengths = [source.shape[axis] for axis in axes.spatial]
    has_alpha = axes.channel is not None and source.shape[axes.channel] in (2, 4)

    def attempt(options: dict[str, Any], truncates: bool) -> Any:
        wanted = None if "scale" in options else size
        made = resize(source, wanted, **options, layout=axes.letters, dtype="float32" if truncates else result.dtype)
        return _difference(result, np.trunc(made).clip(*_limits(result)) if truncates else made)

    candidates = []
    for options, truncates in _ways(lengths, size, has_alpha, result.dtype.kind in "iu"):
        try:
            errors = abs(attempt(options, truncates))
        except (ValueError, TypeError):  # that library has no such combination, or not for this type
            continue
        measures = float(errors.max()), float(errors.mean()), float(np.mean(errors == 0))
        candidates.append(Candidate(options, *measures, truncates))
    if not candidates:
        raise TypeError(f"source is {source.dtype} and result {result.dtype}; use {', '.join(formats.NUMBERS)}")
    candidates.sort(key=lambda one: (one.mean, one.largest))
    best = candidates[0]
    return Identification(candidates, _matches(candidates, result), attempt(best.options, best.truncates), axes.spatial)


def _is_tensor(array: Any) -> bool:
    return arrays.inspect(array).kind == "torch"


def _values(*images: Any) -> list[Any]:
    """As ndarrays. Pillow images are first brought to one mode: the result's, in which the resize was done."""
    if all(KINDS[type(image)] is IMAGE for image in images):
        source, result = map(pillow.expanded, images)
        is_bytes = {source.mode, result.mode} <= {"L", "LA", "RGB", "RGBA", "CMYK"}
        images = source.convert(result.mode) if is_bytes else source, result
    return [np.asarray(image.detach() if _is_tensor(image) else image) for image in images]


def _limits(array: Any) -> tuple[int, int]:
    return np.iinfo(array.dtype).min, np.iinfo(array.dtype).max


def _difference(result: Any, made: Any) -> Any:
    with np.errstate(invalid="ignore"):
        difference = np.subtract(result, made, dtype=np.float64)
    if result.dtype.kind == "f":
        difference[np.isnan(difference)] = np.inf
        difference[(result == made) | (np.isnan(result) & np.isnan(made))] = 0
    return difference


def _matches(candidates: list[Candidate], result: Any) -> list[Candidate]:
    if not candidates[0].largest:
        return [one for one in candidates if not one.largest]
    if result.dtype.kind != "f":
        close = [one for one in candidates if one.largest <= 1 and one.mean <= _MOST_ROUNDED]
    else:
        share = max(_FLOAT_ROUNDING, float(np.finfo(result.dtype).eps))
        close = [one for one in candidates if one.largest <= share * abs(result[np.isfinite(result)]).max(initial=0)]
    return close if close and close[0] is candidates[0] else []


def _ways(
    lengths: list[int], size: tuple[int, ...], has_alpha: bool, is_integer: bool
) -> Iterator[tuple[dict[str, Any], bool]]:
    """The libraries first and their defaults first, since equal candidates keep this order."""
    names = {id(convention): name for name, convention in reversed(CONVENTIONS.items())}
    for like in sorted(names.values(), key=lambda name: (name is None, list(CONVENTIONS).index(name))):
        convention = CONVENTIONS[like]
        methods = [*convention.methods, *([Cubic(-0.75)] if like is None else convention.more_filters or ())]
        scales = _scales(convention, lengths, size) if like in ("opencv", "torch", "matlab") else []
        alphas = [False, True] if has_alpha and "alpha" in convention.options else [False]
        for scale, method, antialias, align, alpha in itertools.product(
            [None, *scales], methods, convention.antialias, convention.aligns, alphas
        ):
            is_default = antialias == convention.antialias[0]
            if (method in ("nearest", "area") and not is_default) or (method in ("nearest", "label") and alpha):
                continue
            given = {"like": like, "method": method, "scale": scale, "alpha": alpha or None}
            given |= {"antialias": None if is_default else antialias, "align": None if align == "centers" else align}
            options = {name: value for name, value in given.items() if value is not None}
            yield options, False
            if is_integer and convention.floats and method != "nearest":
                yield options, True


def _scales(convention: Convention, lengths: list[int], size: tuple[int, ...]) -> list[float]:
    """Round factors that give this size, but not exactly. Some libraries place their samples by the factor."""
    guess = size[-1] / lengths[-1]
    factors = {round(guess * parts) / parts for parts in (1, 2, 3, 4, 8, 10, 20, 100)} | {1 / (round(1 / guess) or 1)}
    fitting = [
        factor
        for factor in sorted(factors)
        if tuple(convention.length(length * factor) for length in lengths) == size
        and any(count / length != factor for count, length in zip(size, lengths, strict=True))
    ]
    return fitting[:_MOST_SCALES]
