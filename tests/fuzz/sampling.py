"""Cases for the functions that sample. Each generator yields a call, and a function that judges its result."""

import functools

import numpy as np

from tests import reference
from tests.fuzz.calls import Call
from tests.fuzz.pixels import METHODS, Pixels, assert_right, budget, is_spline, length, spatial_size, within_margins
from tests.support.accuracy import assert_accurate
from tests.support.draw import BORDERS, matrix_to_source, scattered_positions, shape_of

HOSTILE = [np.nan, np.inf, -np.inf, 1e30, -1e30, 2.0**31, -(2.0**31), 2.0**32 + 512, 2.0**63, 2.0**24, 32768, -65536.5]
_FAR = 20_000  # a periodic border may give any value beyond this


def _problems(random, rng, rank, needs="", may_antialias=True):
    """Endless images, their sizes, result sizes, batch sizes, options and contents of `out`, of one kind."""
    method = random.choice([*METHODS, "linear", "linear", "label", "label"])
    pixels = Pixels.draw(random, method, rank, needs)
    border = random.choice(["constant"] * 3 + BORDERS + [tuple(random.choices(BORDERS, k=rank))])
    common = pixels.options | {"border": "transparent" if may_antialias and random.random() < 0.08 else border}
    if may_antialias and rank == 2 and random.random() < 0.1:
        common |= {"antialias": True}
    taps = 2 if method in ("linear", "nearest") else 6 if method != "label" else 3
    while True:
        batch = random.choice([1, 2, 3]) if "N" in common["layout"] else 1
        scale = budget(random, 1) / batch / pixels.channels
        source = spatial_size(random, rank, max((2000 if is_spline(method) else 30_000) * scale, 30))
        source = within_margins(source, batch * pixels.channels) if is_spline(method) else source
        size = spatial_size(random, rank, max(10_000 * scale / taps**rank, 70 if taps**rank < 100 else 20))
        out = None
        if common["border"] == "transparent":
            out = pixels.image(rng, size, batch).astype(common.get("dtype", pixels.dtype))
        x = pixels.image(rng, source, batch)
        x = x if "antialias" in common else pixels.with_holes(rng, x)
        yield x, source, size, batch, common | {"fill": pixels.fill(rng)}, out


def _matrix(random, rng, source, size, perspective):
    """From the output to the source. Some are in eighths, so that ties and zero weights are exact."""
    rank, form = len(size), random.random()
    matrix = matrix_to_source(rng, source, size, perspective)
    if form < 0.15:  # a turn or flip by quarters, and a shift
        matrix[:-1, :-1] = rng.permutation(np.diag(rng.choice([-1, 1, 1, 2, 0.5], rank)))
        matrix[:-1, -1] = np.floor(rng.uniform(-0.5, 1.5, rank) * source[::-1]) + random.choice([0, 0, 0.5])
    elif form < 0.25:
        matrix[:-1] = np.round(8 * matrix[:-1]) / 8
    elif form < 0.35:
        matrix[:-1] *= 10 ** rng.uniform(-3, 3, (rank, rank + 1))
    elif form < 0.4:
        matrix[random.randrange(rank), random.randrange(rank + 1)] = random.choice(HOSTILE[3:])
    elif form < 0.5 and perspective:  # a horizon within the result
        matrix[-1, :-1] = rng.uniform(-3, 1, rank) / size[::-1]
    return matrix


def _positions(random, rng, source, size):
    if random.random() < 0.3:
        positions = scattered_positions(rng, source, size)
    else:
        positions = reference.warp_positions(_matrix(random, rng, source, size, False), size, inverse=True)
    if random.random() < 0.2:
        positions = np.round(2 * positions) / 2
    if random.random() < 0.3:
        edges = [-1, -0.5, 0, *(side + offset for side in source for offset in (-1, -0.5, 0))]
        chosen = rng.random(positions.shape) < random.choice([0.002, 0.1])
        positions[chosen] = rng.choice(HOSTILE + edges, chosen.sum())
    return positions


def _case(name, x, arguments, options, out, positions):
    """`positions` is (N or 1, *size, rank), to find those at which the contract leaves the result open."""

    def judge(actual):
        if options.get("antialias") and options["method"] not in ("nearest", "label"):
            assert np.isfinite(actual.astype(float)).all()
            return
        given = {name: value for name, value in options.items() if name != "antialias"}
        borders = reference.images.per_axis(options["border"], positions.shape[-1])[::-1]
        is_far = (abs(positions) > _FAR) & np.isin(borders, ("reflect", "symmetric", "wrap"))
        unjudged = is_far.any(-1, keepdims=True) & ~np.isnan(positions).any(-1, keepdims=True)
        if name == "sample":
            batch, channels = (slice(None) if letter in options["layout"] else 0 for letter in "NC")
            unjudged = unjudged[batch, :, channels]
        else:
            unjudged = reference.images.from_full(unjudged, options["layout"])

        def oracle(x, **options):
            return getattr(reference, name)(x, *arguments, **options)

        assert_right(actual, oracle, x, given | ({} if out is None else {"out": out}), 8 * _FAR, unjudged)

    return Call(name, (x, *arguments), options, out), judge


def remap(random, rng):
    rank, relative, is_separate = random.choice([2, 2, 2, 3]), random.random() < 0.2, random.random() < 0.5
    dtype = random.choice(["float32"] * 5 + ["float64", "float64", "float16", "int16"])
    for x, source, size, batch, options, out in _problems(random, rng, rank):
        count, origins = random.choice([1, batch]), reference.sampling.pixel_positions(size) * relative
        maps = (np.stack([_positions(random, rng, source, size) for _ in range(count)]) - origins).astype(dtype)
        coords = maps[0] if count == 1 else maps
        coords = tuple(np.moveaxis(coords, -1, 0)) if is_separate else coords
        yield _case("remap", x, (coords,), options | {"relative": relative}, out, maps + origins)


def warp(random, rng):
    rank, perspective = random.choice([2, 2, 2, 3]), random.random() < 0.35
    for x, source, size, batch, options, out in _problems(random, rng, rank):
        matrices = np.stack([_matrix(random, rng, source, size, perspective) for _ in range(random.choice([1, batch]))])
        positions = reference.warp_positions(matrices, size, inverse=True)
        matrix = (matrices[0] if len(matrices) == 1 else matrices)[..., : rank + perspective, :]
        yield _case("warp", x, (matrix, size), options | {"inverse": True}, out, positions)


def rotate(random, rng):
    for x, _, size, batch, options, _ in _problems(random, rng, 2, may_antialias=False):
        x = np.resize(x, shape_of(options["layout"], size, len(options["fill"]), batch))
        options.pop("alpha", None)
        degrees = random.choice([90 * random.randint(-4, 4), random.uniform(-400, 400), random.uniform(-3, 3)])
        if degrees % 90:  # the centre lands on a pixel only to within rounding, which decides whether NaN spreads
            x = np.where(x != x, x.dtype.type(0), x)
        center = (random.uniform(-5, 50), random.uniform(-5, 50))
        options |= random.choice([{}, {"center": center}, {"expand": max(size) < 60}])
        yield _case("rotate", x, (degrees,), options, None, np.zeros((1, 1, 1, 2)))


def grid_sample(random, rng):
    rank, grid_layout = random.choice([2, 2, 2, 3]), random.choice(["last", "last", "first"])
    dtype, align_corners = random.choice(["float32", "float32", "float64", "float16"]), random.random() < 0.5
    for x, source, size, batch, options, out in _problems(random, rng, rank, "NC"):
        extent = np.array(source[::-1])
        positions = np.stack([_positions(random, rng, source, size) for _ in range(batch)])
        # In 4096ths, so that turning them into pixels is exact in float64, at ties too.
        grid = (np.round(((2 * positions + 1) / extent - 1) * 4096) / 4096).astype(dtype)
        positions = (np.clip(grid.astype(float), -1e30, 1e30) * (extent - align_corners) + extent - 1) / 2
        positions = np.where(np.isinf(grid), grid, positions)
        grid = grid if grid_layout == "last" else np.moveaxis(grid, -1, 1)
        options |= {"align_corners": align_corners, "grid_layout": grid_layout}
        yield _case("grid_sample", x, (grid,), options, out, positions)


def sample(random, rng):
    rank, dtype = random.choice([2, 3]), random.choice(["float32", "float64"])
    for x, source, size, batch, options, _ in _problems(random, rng, rank, may_antialias=False):
        points = np.stack([_positions(random, rng, source, size).reshape(-1, rank) for _ in range(batch)]).astype(dtype)
        yield _case("sample", x, (points if "N" in options["layout"] else points[0],), options, None, points)


def roi_align(random, rng):
    pixels = Pixels.draw(random, "linear", 2, "NC")
    options = {name: value for name, value in pixels.options.items() if name in ("method", "layout", "dtype")}
    options |= {"samples": random.choice([0, 0, 1, 2, 3]), "aligned": random.random() < 0.5}
    options |= {"reduce": random.choice(["mean", "mean", "max"])}
    while True:
        source = spatial_size(random, 2, budget(random, 10_000) // pixels.channels)
        batch, count = random.randint(1, 3), length(random, 5)
        starts, scale = scattered_positions(rng, source, (count,)), random.choice([1.0, 0.25, 0.3])
        corners = np.hstack([starts, starts + rng.random((count, 2)) ** 2 * np.minimum(source[::-1], 150)]) / scale
        boxes, size = np.column_stack([rng.integers(batch, size=count), corners]), spatial_size(random, 2, 150)
        x, given = pixels.image(rng, source, batch), options | {"spatial_scale": scale}
        oracle = functools.partial(reference.roi_align, boxes=boxes, size=size)
        yield (
            Call("roi_align", (x, boxes, size), given),
            functools.partial(assert_right, oracle=oracle, x=x, options=given),
        )


def affine_grid(random, rng):
    rank, dtype = random.choice([2, 3]), random.choice(["float16", "float32", "float64"])
    options = {"align_corners": random.random() < 0.5, "grid_layout": random.choice(["last", "first"])}
    while True:
        theta = rng.normal(size=(random.randint(1, 3), rank, rank + 1)).astype(dtype)
        size = spatial_size(random, rank, budget(random, 5000))
        exact = reference.affine_grid(theta, size, **options)
        yield Call("affine_grid", (theta, size), options), functools.partial(assert_accurate, exact=exact, source=theta)
