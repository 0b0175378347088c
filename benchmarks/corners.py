"""Look for slow corners of the sampler: `python -m benchmarks.corners`.

Every combination of type, channel count, layout, method and border rotates an image by 17 degrees on one thread.
A longer filter must do more work, so each method's ten worst are listed apart, in time per byte of the result.
"""

import argparse
import itertools
import math
import random
import statistics
import time
from typing import NamedTuple

import numpy as np

import rewarp as rw

TYPES = ["uint8", "int8", "uint16", "int16", "uint32", "int32", "float16", "float32", "float64"]
CHANNELS = [*range(1, 9), 32, 257]
LAYOUTS = ["HWC", "CHW"]
METHODS = ["nearest", "linear", "cubic", "mitchell", "lanczos", "spline", "label"]
BORDERS = ["constant", "edge", "reflect", "symmetric", "wrap", "transparent"]
ELEMENTS = 300_000  # in an image, or more where it would be under 100 pixels a side


class Corner(NamedTuple):
    dtype: str
    channels: int
    layout: str
    method: str
    border: str

    def measure(self) -> float:
        """Nanoseconds for each byte of the result."""
        side = max(math.isqrt(ELEMENTS // self.channels), 100)
        shape = (side, side, self.channels) if self.layout == "HWC" else (self.channels, side, side)
        image = np.random.default_rng(0).integers(0, 100, shape).astype(self.dtype)
        out, times = np.zeros_like(image), []
        for _ in range(4):
            start = time.perf_counter()
            rw.rotate(image, 17, method=self.method, border=self.border, layout=self.layout, out=out)
            times.append(time.perf_counter() - start)
        return min(times) * 1e9 / out.nbytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-m", "--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("-n", "--sample", type=int, help="try only this many combinations of each method")
    parser.add_argument("-s", "--seed", type=int, default=0, help="of that sample")
    options = parser.parse_args()
    rw.set_threads(1)
    for method in options.methods:
        types = [name for name in TYPES if method != "label" or "int" in name]
        corners = [Corner(*items) for items in itertools.product(types, CHANNELS, LAYOUTS, [method], BORDERS)]
        chosen = random.Random(options.seed).sample(corners, min(options.sample or len(corners), len(corners)))
        costs = sorted(((corner.measure(), corner) for corner in chosen), reverse=True)
        median = statistics.median(cost for cost, _ in costs)
        print(f"{method}: median {median:.2f} ns a byte over {len(costs)} combinations")
        for cost, corner in costs[:10]:
            print(f"  {cost:6.2f}  {corner.dtype} x {corner.channels} {corner.layout} {corner.border}")


if __name__ == "__main__":
    main()
