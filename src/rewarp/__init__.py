"""Resize, remap, warp and grid-sample images, feature maps and volumes with generated vector code."""

from rewarp.arrays import Spec
from rewarp.model.filters import Cubic, Lanczos, Spline
from rewarp.model.formats import Quant
from rewarp.ops.plan import Plan, plan
from rewarp.targets import get_threads, set_threads

__all__ = ["Cubic", "Lanczos", "Plan", "Quant", "Spec", "Spline", "devices", "get_threads", "plan", "set_threads"]


def devices() -> list[str]:
    """The values that `device=` accepts on this machine."""
    return ["cpu"]
