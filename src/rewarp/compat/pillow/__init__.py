"""Pillow 13's `Image.resize`, `rotate` and `transform`, as functions whose first argument is the image.

>>> from PIL import Image
>>> resize(Image.new("RGB", (640, 480), "teal"), (320, 240), Resampling.LANCZOS).getpixel((0, 0))
(0, 128, 128)
"""

from rewarp.compat.pillow.images import Resampling, Transform
from rewarp.compat.pillow.resizing import resize
from rewarp.compat.pillow.transforms import rotate, transform

__all__ = ["Resampling", "Transform", "resize", "rotate", "transform"]

NEAREST, LANCZOS, BILINEAR, BICUBIC, BOX, HAMMING, MKS2013, MKS2021 = Resampling
AFFINE, EXTENT, PERSPECTIVE, QUAD, MESH = Transform
