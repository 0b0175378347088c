"""Run a function of kernel values over NumPy arrays."""

import numpy as np

from rewarp import lang, targets
from rewarp.lang import Array, Type, pointer

LENGTH = 1024


def type_of(dtype):
    dtype = np.dtype(dtype)
    return Type({"i": "int", "u": "uint", "f": "float"}[dtype.kind], 8 * dtype.itemsize)


def execute(body, *arrays, record=b""):
    """Run `body(record, *addresses)` once."""

    def kernel(record, operands, task, scratch):
        body(record, *(Array(operands, pointer)[place] for place in range(len(arrays))))

    targets.launch(targets.Job(targets.kernel(kernel), record, 1, 0, 0, len(arrays)), *arrays)


def evaluate(function, dtype, *arrays, lanes=None):
    """Apply `function` to the arrays, a vector at a time: `lanes` of the first, or a register of it."""
    steps = arrays[0].size // (lanes or targets.current().width // arrays[0].itemsize)
    result, sizes = np.zeros(16 * arrays[0].nbytes, np.uint8), []

    def body(_, out, *addresses):
        types = [type_of(array.dtype).vector(array.size // steps) for array in arrays]
        for step in lang.loop(steps):
            value = function(*(Array(address, type)[step] for address, type in zip(addresses, types, strict=True)))
            assert value.type.scalar == type_of(dtype)
            Array(out, value.type)[step] = value
            sizes.append(value.type.size)

    execute(body, result, *arrays)
    return result[: steps * sizes[0]].view(dtype)


def operands(dtype, count=2):
    """Arrays that start with every combination of the type's edge values, and go on with noise."""
    random = np.random.default_rng(0)
    if np.dtype(dtype).kind == "f":
        limits = np.finfo(dtype)
        edges = [0, -0.0, 0.5, -1.5, 2.5, limits.max, limits.smallest_subnormal, np.inf, -np.inf, np.nan]
        arrays = random.normal(0, 1000, (count, LENGTH)).astype(dtype)
    else:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        edges = [0, 1, 2, high // 2, high // 2 + 1, high - 1, high, low, low + 1, max(low, -1)]
        arrays = random.integers(low, high, (count, LENGTH), dtype, endpoint=True)
    arrays[:, : len(edges) ** count] = np.reshape(np.meshgrid(*[np.array(edges, dtype)] * count), (count, -1))
    return list(arrays)
