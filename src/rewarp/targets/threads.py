"""How many threads a call may use."""

from __future__ import annotations

import operator
import os

from rewarp.targets.target import settings

MAX_THREADS = 1024

_count = 0


def set_threads(count: int) -> None:
    """Use at most `count` threads for each call from now on. Results do not depend on it."""
    global _count
    if isinstance(count, bool) or not hasattr(count, "__index__"):
        raise TypeError(f"the number of threads must be an integer, not {count!r}")
    if not 1 <= count <= MAX_THREADS:
        raise ValueError(f"the number of threads must be from 1 to {MAX_THREADS}, not {count}")
    if count != _count:
        _count = operator.index(count)
        settings.epoch += 1


def get_threads() -> int:
    """The most threads a call uses. By default `REWARP_THREADS`, else `OMP_NUM_THREADS`, else the usable cores."""
    global _count
    _count = _count or min(_default_threads(), MAX_THREADS)
    return _count


def _default_threads() -> int:
    if own := os.environ.get("REWARP_THREADS", "").strip():
        if not own.isdecimal() or int(own) < 1:
            raise ValueError(f"REWARP_THREADS must be a positive integer, not {own!r}")
        return int(own)
    # OpenMP allows a list, one number for each level of nesting, and ignores a setting that it cannot read.
    outermost = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if outermost.isdecimal() and int(outermost) > 0:
        return int(outermost)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
