"""Arrays that are not one piece of memory: Dask arrays, and Pillow images of several blocks.

An operation is planned as a whole, as for any array. Each chunk of the result is then the same problem with small
windows of the source and the result in memory, which is why it has the same bits.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

from rewarp.arrays import pillow
from rewarp.ops.engine import Planner


def run(planner: Planner, options: tuple[Any, ...], out: Any, inputs: tuple[Any, ...]) -> Any:
    """Like `engine.run`."""
    module = "blocks" if type(inputs[0]) is pillow.Split else "lazy"
    return import_module(f"rewarp.chunked.{module}").run(planner, options, out, inputs)
