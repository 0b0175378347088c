"""Resize, remap, warp and grid-sample images, feature maps and volumes with generated vector code."""

import importlib
from typing import TYPE_CHECKING, Any

from rewarp.arrays import Spec
from rewarp.model.filters import Cubic, Lanczos, Spline
from rewarp.model.formats import Quant
from rewarp.targets import get_threads, set_threads, target

if TYPE_CHECKING:
    from rewarp.ops.devices import devices, set_device
    from rewarp.ops.identify import identify
    from rewarp.ops.plan import Plan, plan
    from rewarp.ops.preprocess import Preprocess
    from rewarp.ops.remap import grid_sample, remap, sample
    from rewarp.ops.resize import resize, resize_argmax, resize_threshold, respace
    from rewarp.ops.roi import roi_align
    from rewarp.ops.warp import affine_grid, rotate, warp

# Each is imported on first use, since a program that only resizes should not wait for the rest.
_MODULES = {
    "devices": ("devices", "set_device"),
    "identify": ("identify",),
    "plan": ("Plan", "plan"),
    "preprocess": ("Preprocess",),
    "remap": ("grid_sample", "remap", "sample"),
    "resize": ("resize", "resize_argmax", "resize_threshold", "respace"),
    "roi": ("roi_align",),
    "warp": ("affine_grid", "rotate", "warp"),
}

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
    "set_device",
    "set_threads",
    "warp",
]


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            globals()[name] = getattr(_imported(f"ops.{module}"), name)
            return globals()[name]
    if name == "graph":
        return _imported(name)
    raise AttributeError(f"module 'rewarp' has no attribute {name!r}")


def _imported(module: str) -> Any:
    with target.lock:  # a fork waits for this, so that no child inherits half an import
        return importlib.import_module(f"rewarp.{module}")


def __dir__() -> list[str]:
    return [*__all__, "graph"]
