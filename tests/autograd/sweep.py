"""Random sampling and resizing problems, with every buffer against an inaccessible page, checked by the reference.

For a longer run: `python -m tests.autograd.sweep FIRST_SEED END_SEED`.
"""

import itertools
import sys
from functools import partial

import numpy as np
import torch

import rewarp as rw
from rewarp import targets
from tests import reference
from tests.fuzz import guards
from tests.support.draw import BORDERS, matrix_to_source, scattered_positions, spatial_size

TYPES = {torch.float32: 1e-6, torch.bfloat16: 2**-8, torch.float64: 1e-11, torch.float16: 2**-11}
METHODS = ["linear", "cubic", "linear", "nearest", "linear", "lanczos", "spline", "linear", "mitchell"]
CHANNELS = [1, 3, 19, 2, 4, 7, 1, 32]
BAD = [np.nan, np.inf, -np.inf, 3e38, -1e10, 2.0**31, 65536]


def guarded_empty(shape, strides, dtype, device=None):
    count = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
    memory = torch.from_numpy(guards.block(count * dtype.itemsize)).view(dtype)
    return torch.empty(0, dtype=dtype).set_(memory.untyped_storage(), 0, shape, strides)


def guarded(rng, array, dtype, orders):
    """A tensor with its axes in memory in one of these orders, and now and then with gaps."""
    strides, stride = [0] * array.ndim, 1 + (rng.random() < 0.1)
    for axis in reversed(orders[rng.integers(len(orders))]):
        strides[axis], stride = stride, stride * array.shape[axis] + (rng.random() < 0.1)
    return guarded_empty(array.shape, strides, dtype).copy_(torch.from_numpy(array))


def numbers(tensor):
    return tensor.detach().double().numpy()


def check_image(rng, function, gradient, weights, error):
    """The function is linear, so its transpose must give the same products with any image."""
    for change in rng.normal(size=gradient.shape), np.sign(gradient):
        terms = (function(change) - function(change * 0)) * weights
        bound = error * abs(gradient * change).sum() + min(error, 1e-6) * abs(weights).sum()
        assert abs(terms.sum() - (gradient * change).sum()) <= bound + 1e-6


def slopes(function, positions, weights, step=1e-6):
    """Also whether the two sides of each position agree."""
    shifts = np.eye(positions.shape[-1]) * step
    middle = function(positions)
    sides = np.array(
        [
            [((function(positions + sign * one) - middle) * weights).sum(1) * sign / step for one in shifts]
            for sign in (1, -1)
        ]
    )
    return np.moveaxis(sides.mean(0), 0, -1), (abs(sides[0] - sides[1]) < 1e-3).all(0)


def check(seed):
    rng, (dtype, error) = np.random.default_rng(seed), list(TYPES.items())[seed // 3 % 4]
    kind, method, channels = ("remap", "warp", "resize")[seed % 3], METHODS[seed // 3 % 9], CHANNELS[seed // 2 % 8]
    rank = 2 + (seed % 5 == 3 and method != "lanczos")
    options = {"method": method, "border": tuple(rng.choice(BORDERS, rank).tolist()), "fill": float(seed % 2)}
    options["layout"] = "NC" + "DHW"[-rank:]
    orders = [range(rank + 2), (0, *range(2, rank + 2), 1)]
    real = torch.float64 if dtype == torch.float64 else torch.float32
    for number in range(3):
        guards.settings.vary(seed + number)
        source, size = (spatial_size(rng, rank, 12_000 // channels // 4**number // (rank - 1) ** 3) for _ in range(2))
        batch = int(rng.integers(1, 3))
        x = guarded(rng, rng.uniform(-1, 1, (batch, channels, *source)), dtype, orders).requires_grad_()
        weights = guarded(rng, rng.uniform(-1, 1, (batch, channels, *size)), dtype, orders)
        if kind == "resize":
            (for_x,) = torch.autograd.grad(rw.resize(x, size, **options), x, weights)
            check_image(rng, partial(reference.resize, size=size, **options), numbers(for_x), numbers(weights), error)
            continue
        if kind == "remap":
            given = guarded(
                rng, scattered_positions(rng, source, (batch, *size)), real, [orders[0], (0, -1, *range(1, rank + 1))]
            )
            call, positions = partial(rw.remap, x, **options), numbers(given)
        else:
            matrices = np.stack([matrix_to_source(rng, source, size)[:-1] for _ in range(batch)])
            given, call = (
                guarded(rng, matrices, torch.float64, [range(3)]),
                partial(rw.warp, x, size=size, inverse=True, **options),
            )
            positions = reference.warp_positions(matrices, size, True)
        for_x, for_given = map(numbers, torch.autograd.grad(call(given.requires_grad_()), (x, given), weights))
        check_image(rng, partial(reference.remap, coords=positions, **options), for_x, numbers(weights), error)
        expected, is_smooth = slopes(partial(reference.remap, numbers(x), **options), positions, numbers(weights))
        if kind == "remap":
            assert (abs(for_given - expected)[is_smooth] <= 1e-4 * np.sqrt(channels)).all()
            with torch.no_grad():
                given[rng.random(given.shape) < 0.2] = BAD[rng.integers(len(BAD))]
            assert all(one.isfinite().all() for one in torch.autograd.grad(call(given), (x, given), weights))
        elif is_smooth.all():
            indices = np.stack([*np.indices(size)[::-1], np.ones(size)], -1)
            terms = (expected[..., None] * indices[..., None, :]).reshape(batch, -1, rank, rank + 1)
            assert (abs(for_given - terms.sum(1)) <= 1e-5 * abs(terms).sum(1) + 1e-4 * max(size)).all()


def sweep(first, end):
    guards.install()
    torch.empty_strided = guarded_empty
    torch.set_num_threads(1)
    targets.jobs.THREAD_WORK = 10  # so that small images are cut into bands too
    runnable = targets.runnable()
    for seed, target in zip(range(first, end), itertools.cycle([*runnable, runnable[0]][:7]), strict=False):
        print(seed, target.name, file=sys.stderr, flush=True)
        rw.set_threads((1, 7)[seed % 4 == 0])
        with targets.use(target):
            check(seed)


if __name__ == "__main__":
    sweep(*map(int, sys.argv[1:]))
