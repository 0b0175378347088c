"""Look for costs that grow faster than the job: `python -m benchmarks.growth`.

Each operation runs on one thread with one dimension at 1, 10 and 100 times its base. The job is the bytes read and
written. A row fails if a step multiplies the time by over three times what it multiplies the job by (which allows for
leaving a cache), or if the memory beyond the arguments and the result does so and is over 16 MB.
"""

import argparse
import functools
import itertools
import math
import re
import sys
import time
import tracemalloc
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import rewarp as rw

ALLOWANCE, SMALL_MEMORY = 3, 16e6
STEPS = (1, 10, 100)


class Shape(NamedTuple):
    batch: int = 1
    source: tuple[int, int] = (200, 240)
    channels: int = 3
    shrink: float = 1.7

    @property
    def size(self) -> tuple[int, int]:
        height, width = (max(round(side / self.shrink), 1) for side in self.source)
        return height, width


DIMENSIONS: dict[str, Callable[[int], Shape]] = {
    "pixels": lambda step: Shape(source=(round(200 * step**0.5), round(240 * step**0.5))),
    "width": lambda step: Shape(source=(20, 2400 * step)),
    "height": lambda step: Shape(source=(2400 * step, 20)),
    "channels": lambda step: Shape(source=(100, 120), channels=10 * step),
    "batch": lambda step: Shape(batch=10 * step, source=(60, 80)),
    "shrink": lambda step: Shape(source=(1500, 1800), shrink=3.3 * step),
}


def matrix(shape: Shape) -> Any:
    """To the source, turning a little."""
    return shape.shrink * np.array([[1, -3 / shape.size[0], 0], [3 / shape.size[1], 1, 0]])


def grid(shape: Shape) -> Any:
    return rw.affine_grid(np.tile(np.float32([[0.9, 0.1, 0], [-0.1, 0.9, 0]]), (shape.batch, 1, 1)), shape.size)


def boxes(shape: Shape) -> Any:
    return np.array([[image, 0, 0, *shape.source[::-1]] for image in range(shape.batch)], float)


def resizing(function: Any = rw.resize, **options: Any) -> Any:
    return lambda x, shape, layout: functools.partial(function, x, shape.size, layout=layout, **options)


def warping(**options: Any) -> Any:
    return lambda x, shape, layout: functools.partial(
        rw.warp, x, matrix(shape), shape.size, inverse=True, layout=layout, **options
    )


def sampling(x: Any, shape: Shape, layout: str) -> Any:
    return functools.partial(rw.grid_sample, x, grid(shape), layout=layout)


def pooling(x: Any, shape: Shape, layout: str) -> Any:
    return functools.partial(rw.roi_align, x, boxes(shape), shape.size, layout=layout)


def preprocessing(x: Any, shape: Shape, layout: str) -> Any:
    return functools.partial(rw.Preprocess(resize=shape.size), list(x)) if shape.channels <= 4 else None


OPERATIONS = {
    "resize": ("uint8", "NHWC", resizing(method="lanczos")),
    "resize like pillow": ("uint8", "NHWC", resizing(method="cubic", like="pillow")),
    "resize planes": ("float32", "NCHW", resizing()),
    "resize floats": ("float32", "NHWC", resizing(method="cubic", border="reflect")),
    "resize plain": ("uint8", "NHWC", resizing(antialias=False)),
    "resize nearest": ("uint8", "NHWC", resizing(method="nearest")),
    "resize area": ("uint16", "NHWC", resizing(method="area")),
    "resize spline": ("float32", "NHWC", resizing(method="spline")),
    "resize label": ("uint8", "NCHW", resizing(method="label")),
    "argmax": ("float32", "NCHW", resizing(rw.resize_argmax)),
    "preprocess": ("uint8", "NHWC", preprocessing),
    "warp": ("uint8", "NHWC", warping()),
    "warp planes": ("float32", "NCHW", warping(method="cubic", border="wrap")),
    "warp antialiased": ("uint8", "NHWC", warping(antialias=True)),
    "grid sample": ("float32", "NCHW", sampling),
    "roi align": ("float32", "NCHW", pooling),
}


class Cost(NamedTuple):
    job: int  # bytes
    seconds: float
    memory: int


def measure(operation: str, shape: Shape, noise: Any) -> Cost | None:
    dtype, layout, prepare = OPERATIONS[operation]
    lengths = dict(zip("NHWC", (shape.batch, *shape.source, shape.channels), strict=True))
    x = noise[: math.prod(lengths.values())].astype(dtype).reshape([lengths[letter] for letter in layout])
    if (call := prepare(x, shape, layout)) is None:
        return None
    call()  # compiles
    tracemalloc.start()  # which sees NumPy's arrays, and so the tables that are planned again, and the kernels' scratch
    written = call().nbytes
    memory = tracemalloc.get_traced_memory()[1] - written
    tracemalloc.stop()
    times = []
    for _ in range(3):
        start = time.thread_time()
        call()
        times.append(time.thread_time() - start)
    return Cost(x.nbytes + written, min(times), memory)


def is_in_proportion(small: Cost, large: Cost) -> bool:
    allowed = ALLOWANCE * max(large.job / small.job, 1)
    return large.seconds <= allowed * small.seconds and large.memory <= max(allowed * small.memory, SMALL_MEMORY)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-k", "--rows", default="", help="a regular expression for 'operation, dimension'")
    options, failed = parser.parse_args(), 0
    rw.set_threads(1)
    noise = np.random.default_rng(0).integers(0, 8, 15_000_000, np.uint8)
    print(f"{'':30}{'nanoseconds a byte':^24}{'megabytes beyond':^24}")
    for operation, dimension in itertools.product(OPERATIONS, DIMENSIONS):
        name = f"{operation}, {dimension}"
        shapes = map(DIMENSIONS[dimension], STEPS if re.search(options.rows, name) else ())
        if costs := [cost for shape in shapes if (cost := measure(operation, shape, noise))]:
            passes = all(itertools.starmap(is_in_proportion, itertools.pairwise(costs)))
            figures = [cost.seconds * 1e9 / cost.job for cost in costs] + [cost.memory / 1e6 for cost in costs]
            print(f"{name:30}{''.join(f'{figure:8.3f}' for figure in figures)}{'' if passes else '  FAILS'}")
            failed += not passes
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
