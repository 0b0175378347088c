"""TVM's image operators, with the argument order and the defaults of TOPI."""

from rewarp.compat.tvm.convolution import deformable_conv2d
from rewarp.compat.tvm.resizing import crop_and_resize, resize2d
from rewarp.compat.tvm.sampling import affine_grid, bilinear_sample, grid_sample, roi_align

__all__ = [
    "affine_grid",
    "bilinear_sample",
    "crop_and_resize",
    "deformable_conv2d",
    "grid_sample",
    "resize2d",
    "roi_align",
]
