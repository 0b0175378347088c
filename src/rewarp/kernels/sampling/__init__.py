"""The sampler for CPUs. It works through the result in tiles, and each stage is a small function of its own.

1. `locate` turns positions into source offsets and weights, and sorts pixels into inside, border and blank.
   For a long filter, `weigh` makes the weights.
2. `blend` combines the taps of the inside pixels, with no thought for borders. For planes of bytes it may first try
   `squares`. A tile that is only a rectangle of the source goes to `shifts` instead.
3. `mend` copies each border pixel's taps into a patch, as the border rule has them, and runs `blend` on the patches.
4. `transfer` fills blank pixels, and moves a tile that could not be written in place.

`stages` chooses their variants, `job` sizes the tiles and tasks, and `tiles` runs them.
"""

from rewarp.kernels.sampling.job import explain, job
from rewarp.kernels.sampling.staging import TILE_WIDTH

__all__ = ["TILE_WIDTH", "explain", "job"]
