"""Sampling at positions that an array holds: `remap`, `sample` and `grid_sample`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rewarp.arrays import IMAGE, KINDS, Geometry
from rewarp.model.filters import Area
from rewarp.model.formats import Quant
from rewarp.model.grid import Grid
from rewarp.model.positions import Maps
from rewarp.ops import arguments, engine, sampling
from rewarp.ops.arguments import Array, Method
from rewarp.ops.engine import Recipe
from rewarp.ops.images import on_image
from rewarp.ops.layout import MAX_LENGTH, layout_of, parse_layout, result_geometry
from rewarp.ops.sampling import Options


def remap(
    x: Array,
    coords: Array | Sequence[Array],
    *,
    relative: bool = False,
    method: Method = "linear",
    border: str | Sequence[str] = "constant",
    fill: Any = 0,
    antialias: bool = False,
    alpha: bool | None = None,
    layout: str | None = None,
    dtype: Any = None,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    out: Array = None,
    device: str | None = None,
) -> Array:
    """Sample `x` at a position for each output pixel.

    `coords` is `(map_x, map_y[, map_z])`, or one array whose last axis holds them, with or without a leading batch
    axis. Pixel `k` is centred at `k`. With `relative=True` it is a flow field: offsets from each output's own index.

    >>> import numpy as np
    >>> row = np.array([[10, 20, 30]], np.uint8)
    >>> remap(row, (np.array([[0.5, 2, 2.5]]), np.zeros((1, 3))))
    array([[15, 30, 15]], dtype=uint8)

    `border` says what a tap outside the image reads, as in `numpy.pad`; "transparent" leaves such pixels of `out`
    untouched. A NaN position gives `fill`. `antialias=True` widens the filter where the map shrinks the image.
    """
    if KINDS[type(x)] is IMAGE:
        return on_image(remap, locals())
    common = (method, border, fill, antialias, alpha, layout, dtype, quant, out_quant, device)
    if type(coords) is tuple or (type(coords) is list and coords and hasattr(coords[0], "shape")):
        return engine.run(_plan_separate, (common, relative), out, x, *coords)
    return engine.run(_plan_remap, (common, relative), out, x, coords)


def sample(
    x: Array,
    points: Array,
    *,
    method: Method = "linear",
    border: str | Sequence[str] = "constant",
    fill: Any = 0,
    alpha: bool | None = None,
    layout: str | None = None,
    dtype: Any = None,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    out: Array = None,
    device: str | None = None,
) -> Array:
    """The values of `x` at `points` of shape `([N,] P, 2 or 3)`, as an array of shape `([N,] P[, C])`.

    >>> import numpy as np
    >>> sample(np.array([[0.0, 1.0], [2.0, 3.0]]), [[0.5, 0.5], [1, 0]])
    array([1.5, 1. ])
    """
    if KINDS[type(x)] is IMAGE:
        return on_image(sample, locals(), "values")
    common = (method, border, fill, False, alpha, layout, dtype, quant, out_quant, device)
    return engine.run(_plan_sample, common, out, x, points)


def grid_sample(
    x: Array,
    grid: Array,
    *,
    align_corners: bool = False,
    grid_layout: str = "last",
    method: Method = "linear",
    border: str | Sequence[str] = "constant",
    fill: Any = 0,
    antialias: bool = False,
    alpha: bool | None = None,
    layout: str | None = None,
    dtype: Any = None,
    quant: Quant | None = None,
    out_quant: Quant | None = None,
    out: Array = None,
    device: str | None = None,
) -> Array:
    """Sample a batch at normalised positions, where -1 and 1 are the image's edges, or its corner pixels' centres.

    `grid` has the shape `(N, [D,] H, W, 2 or 3)`, or `(N, 2 or 3, [D,] H, W)` with `grid_layout="first"`. The layout is
    "NCHW" or "NCDHW" unless named.

    >>> import numpy as np
    >>> grid_sample(np.arange(4.0).reshape(1, 1, 2, 2), np.zeros((1, 1, 1, 2)))
    array([[[[1.5]]]])
    """
    if KINDS[type(x)] is IMAGE:
        return on_image(grid_sample, locals())
    common = (method, border, fill, antialias, alpha, layout, dtype, quant, out_quant, device)
    return engine.run(_plan_grid, (common, align_corners, grid_layout), out, x, grid)


def grid_letters(rank: int, grid_layout: object) -> str:
    spatial = "DHW"[-rank:]
    return (
        f"N{spatial}C" if arguments.choice("grid_layout", grid_layout, ("last", "first")) == "last" else f"NC{spatial}"
    )


def _map_grid(name: str, array: Geometry, rank: int, last: str) -> Grid:
    """A map with or without a batch axis. `last` is "C" if its last axis holds the coordinates."""
    sampling.check_real(name, array)
    letters = "DHW"[-rank:] + last
    if len(array.shape) - len(letters) not in (0, 1):
        axes = ", ".join([*letters[:rank], *[str(rank)] * len(last)])
        raise ValueError(f"{name} has shape {array.shape}, but needs the shape ({axes}) or (N, {axes})")
    return parse_layout(("N" + letters)[-len(array.shape) :]).grid(array)


def _rank(name: str, array: Geometry) -> int:
    if array.shape[-1:] not in ((2,), (3,)):
        raise ValueError(f"{name} has shape {array.shape}, but its last axis must hold (x, y) or (x, y, z)")
    return array.shape[-1]


def _plan_maps(
    options: Options, name: str, x: Geometry, positions: Maps, maps: tuple[Grid, ...], out: Geometry | None
) -> Recipe:
    size = maps[0].size
    if max(size) > MAX_LENGTH:
        raise ValueError(f"{name} has the spatial size {size}, but an axis can have at most {MAX_LENGTH} elements")
    layout = layout_of(x, options.layout, len(size))
    source = layout.grid(x)
    sampling.check_batch(name, maps[0].batch, source)
    result = layout.result(x, size, options.result_element(x), out)
    problem = sampling.state(options, source, layout.grid(result), positions, maps, out is not None)
    return sampling.recipe(problem, result, None if positions.normalised else layout)


def _plan_remap(given: Any, x: Geometry, coords: Geometry, out: Geometry | None) -> Recipe:
    rank = _rank("coords", coords)
    maps = _map_grid("coords", coords, rank, "C")
    positions = Maps((coords.element,) * rank, arguments.flag("relative", given[1]))
    return _plan_maps(Options(*given[0]), "coords", x, positions, (maps,), out)


def _plan_separate(given: Any, x: Geometry, *others: Any) -> Recipe:
    *coords, out = others
    if len(coords) not in (2, 3):
        raise ValueError(f"coords holds {len(coords)} maps, but needs (map_x, map_y) or (map_x, map_y, map_z)")
    if len({array.shape for array in coords}) > 1:
        raise ValueError(f"the maps in coords have the shapes {[array.shape for array in coords]}, but must have one")
    maps = tuple(_map_grid("each map in coords", array, len(coords), "") for array in coords)
    positions = Maps(tuple(array.element for array in coords), arguments.flag("relative", given[1]))
    return _plan_maps(Options(*given[0]), "coords", x, positions, maps, out)


def _plan_grid(given: Any, x: Geometry, grid: Geometry, out: Geometry | None) -> Recipe:
    options, rank = Options(*given[0]), len(grid.shape) - 2
    letters = grid_letters(max(rank, 2), given[2])
    if rank not in (2, 3) or grid.shape[letters.index("C")] != rank:
        shapes = "(N, H, W, 2) or (N, D, H, W, 3)" if given[2] == "last" else "(N, 2, H, W) or (N, 3, D, H, W)"
        raise ValueError(f"grid has shape {grid.shape}, but with grid_layout={given[2]!r} needs {shapes}")
    sampling.check_real("grid", grid)
    if options.layout is None:
        options = options._replace(layout=grid_letters(rank, "first"))
    positions = Maps((grid.element,) * rank, normalised=True, align_corners=arguments.flag("align_corners", given[1]))
    return _plan_maps(options, "grid", x, positions, (parse_layout(letters).grid(grid),), out)


def _as_row(array: Geometry, has_batch: bool, has_channels: bool, rank: int) -> Grid:
    """An array of shape `([N,] P[, C])` as an image of one row."""
    shape, strides = array.shape, array.strides
    batch, batch_stride = (shape[0], strides[0]) if has_batch else (1, 0)
    channels, channel_stride = (shape[-1], strides[-1]) if has_channels else (1, array.element.size)
    size, steps = (1,) * (rank - 1) + (shape[has_batch],), (0,) * (rank - 1) + (strides[has_batch],)
    return Grid(array.element, batch, channels, size, batch_stride, channel_stride, steps, array.extent[1])


def _plan_sample(given: Any, x: Geometry, points: Geometry, out: Geometry | None) -> Recipe:
    options, rank = Options(*given), _rank("points", points)
    if len(points.shape) not in (2, 3):
        raise ValueError(f"points has shape {points.shape}, but needs the shape (P, {rank}) or (N, P, {rank})")
    sampling.check_real("points", points)
    if isinstance(options.filter, Area):  # a point has no footprint, whichever are listed beside it
        options = options._replace(method="linear")
    layout = layout_of(x, options.layout, rank)
    source, maps = layout.grid(x), _as_row(points, len(points.shape) == 3, True, rank)
    has_channels = layout.channel is not None
    has_batch = layout.batch is not None or len(points.shape) == 3
    if layout.batch is not None:
        sampling.check_batch("points", maps.batch, source)
    batch = maps.batch if layout.batch is None else source.batch
    shape = (batch,) * has_batch + maps.size[-1:] + (source.channels,) * has_channels
    result = result_geometry(shape, options.result_element(x), x.kind, out)
    target, positions = _as_row(result, has_batch, has_channels, rank), Maps((points.element,) * rank)
    return sampling.recipe(sampling.state(options, source, target, positions, (maps,), out is not None), result)
