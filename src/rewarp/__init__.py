"""Resize, remap, warp and grid-sample images, feature maps and volumes with generated vector code."""

import importlib
from typing import Any

from rewarp.arrays import Spec
from rewarp.model.filters import Cubic, Lanczos, Spline
from rewarp.model.formats import Quant
from rewarp.ops.identify import identify
from rewarp.ops.plan import Plan, plan
from rewarp.ops.preprocess import Preprocess
from rewarp.ops.remap import grid_sample, remap, sample
from rewarp.ops.resize import resize, resize_argmax, resize_threshold, respace
from rewarp.ops.roi import roi_align
from rewarp.ops.warp import affine_grid, rotate, warp
from rewarp.targets import get_threads, set_threads

__all__ = [
    "Cubic",
    "Lanczos",
    "Plan",
    "Preprocess",
    "Quant",
    "Spec",
    "Spline",
    "affine_grid",
    "devices",
    "get_threads",
    "grid_sample",
    "identify",
    "plan",
    "remap",
    "resize",
    "resize_argmax",
    "resize_threshold",
    "respace",
    "roi_align",
    "rotate",
    "sample",
    "set_threads",
    "warp",
]


def devices() -> list[str]:
    """The values that `device=` accepts on this machine."""
    return ["cpu"]


def __getattr__(name: str) -> Any:
    if name == "graph":  # imported on first use, since most programs have no use for it
        return importlib.import_module("rewarp.graph")
    raise AttributeError(f"module 'rewarp' has no attribute {name!r}")
