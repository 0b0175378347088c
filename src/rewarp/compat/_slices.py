"""`map_coordinates` for more axes than the sampler has: a weighted sum of samples of the first axis' slices.

Which slices, and with what weights, is itself found by sampling a line, so no border or filter is stated again here.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from rewarp import arrays, lang
from rewarp.compat._ndimage import Style
from rewarp.kernels.prefilter import prefilter
from rewarp.ops.layout import parse_layout

_FARTHEST = 2.0**50  # a position with a fraction, and with neighbours


def sample(map_coordinates: Callable[..., Any], x: Any, points: Any, style: Style) -> Any:
    """The values at `points`, of shape (axes, count), as float64 or complex128."""
    if x.dtype.kind == "c":
        values = sample(map_coordinates, x.real, points, style.real).astype(complex)
        values.imag = sample(map_coordinates, x.imag, points, style._replace(cval=style.cval.imag))
        return values
    if not points.size:
        return np.empty(0)
    if x.ndim <= 3:
        return map_coordinates(x, points, float, *style)

    def along_line(line: Any, places: Any, order: int, mode: str, cval: float) -> Any:
        return map_coordinates(line, places[None], None, order, mode, cval, False)

    order, mode, places = style.order, style.mode, points[0].clip(-_FARTHEST, _FARTHEST)
    taps, weights = places[None], np.ones(1)
    if order:
        if mode in ("constant", "wrap"):  # these move the position, and mirror the taps
            places, mode = along_line(np.arange(len(x), dtype=float), places, 1, mode, np.nan), "mirror"
        if order > 1 and style.prefilter:
            x, margin = _coefficients(x, style)
            places = places + margin
        taps = np.floor(places - (order - 1) / 2) + np.arange(order + 1)[:, None]
        weights = along_line(np.ones(1), places - taps, order, "grid-constant", 0)
        weights[0, np.isnan(places)] = 1
    numbers = along_line(np.arange(len(x), dtype=np.int32), taps, 0, mode, -1).ravel()
    values, ranked = np.full(len(numbers), style.cval, float), np.argsort(numbers, kind="stable")
    for members in np.split(ranked, np.flatnonzero(np.diff(numbers[ranked])) + 1):
        if (number := numbers[members[0]]) >= 0:
            values[members] = sample(map_coordinates, x[number], points[1:, members % len(places)], style)
    return (values.reshape(taps.shape) * weights).sum(0)


def _coefficients(x: Any, style: Style) -> tuple[Any, int]:
    """A spline's, along the first axis alone, and the margin that they have at each end of it."""
    rows = x.astype(float, copy=False).reshape(len(x), -1)
    grid = parse_layout("HW").grid(arrays.inspect(rows))
    plan = prefilter(grid, (style.order, 0), (style.border, None), (style.cval,), False, lang.float64)
    return np.ndarray((plan.grid.size[0], *x.shape[1:]), float, plan.run(rows)), plan.margins[0]
