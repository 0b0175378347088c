"""Sampling that averages over each pixel's footprint. It works through the result in tiles.

1. `measure` finds the footprint of each pixel, and marks those that are larger than a source pixel.
2. The plain sampler renders the tile, unless all its pixels are marked.
3. `average` replaces the marked pixels of a row by the mean of some probes, which the plain sampler takes too.
"""

from rewarp.kernels.antialiasing.job import Launches, Level

__all__ = ["Launches", "Level"]
