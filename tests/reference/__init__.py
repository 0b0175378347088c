"""A slow, plain float64 oracle with the public names and arguments. It shares no code with the product.

Results are neither rounded nor saturated. Methods and `quant` are read by their attributes, so the product's
`Cubic`, `Lanczos`, `Spline` and `Quant` serve as well as those here.
"""

from .filters import Cubic, Lanczos, Spline
from .images import Quant
from .matlab import imresize
from .resizing import resize
from .sampling import affine_grid, grid_sample, remap, roi_align, rotate, sample, warp, warp_positions

__all__ = [
    "Cubic",
    "Lanczos",
    "Quant",
    "Spline",
    "affine_grid",
    "grid_sample",
    "imresize",
    "remap",
    "resize",
    "roi_align",
    "rotate",
    "sample",
    "warp",
    "warp_positions",
]
