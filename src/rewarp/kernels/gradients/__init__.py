"""The sampler's backward loops for CPUs. With `g` for the result's gradient, they differentiate `sum(g * sample)`.

- `locate` stages each tap's offset, weight and slope for a tile.
- `scatter` gives the source's gradient. A task owns a band of the source and adds to it in the order of the result's
  pixels, so the bits do not depend on how many bands there are.
- `survey` tells the bands which tiles they can skip.
- `slopes` gives the gradient of the maps or the matrices, or else the derivative of each sample.
- `moments` sums the gradients of positions into that of their matrix.
"""

from rewarp.kernels.gradients.jobs import Backward, matrix_parts, scatter_work, slopes_work
from rewarp.kernels.gradients.moments import grid_moments

__all__ = ["Backward", "grid_moments", "matrix_parts", "scatter_work", "slopes_work"]
