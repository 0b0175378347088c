"""The instruction sets, and the choice among them."""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

import llvmlite.binding as llvm

from rewarp.lang import SEGMENT, Lowerings
from rewarp.targets import neon, x86

# Held through each use of LLVM and each fork, so that no child inherits it in the middle of one.
lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock._at_fork_reinit)  # type: ignore[attr-defined]

# A cap admits the instruction sets of its rank and below.
_RANKS = {"portable": 0, "neon": 1, "avx2": 1, "avx512": 2}


@dataclass(frozen=True)
class Target:
    name: str
    architecture: str
    features: frozenset[str]
    width: int  # bytes in a vector
    window: int  # bytes that one run-time permute can reach
    registers: int  # vector registers
    lowerings: Lowerings = field(compare=False, repr=False)
    has_quads: bool = False  # `look_up` and `dot_quads` are single instructions


def x86_target(features: Set[str]) -> Target:
    """The best target that a CPU with at least AVX2 can run."""
    if not features >= x86.AVX512:
        return Target("avx2", "x86_64", x86.AVX2, 32, SEGMENT, 16, x86.lowerings(x86.AVX2))
    usable = (x86.AVX512 | x86.AVX512_OPTIONAL) & features
    name = "+".join(["avx512", *sorted(feature.removeprefix("avx512") for feature in usable - x86.AVX512)])
    window = 64 if "avx512vbmi" in usable else SEGMENT
    return Target(name, "x86_64", usable, 64, window, 32, x86.lowerings(usable), usable >= x86.AVX512_OPTIONAL)


NEON = Target("neon", "aarch64", frozenset({"neon"}), 16, SEGMENT, 32, neon.LOWERINGS)


def host_architecture() -> str:
    with lock:
        return str(llvm.get_process_triple()).split("-")[0].replace("arm64", "aarch64")


@functools.cache
def supported() -> list[Target]:
    """The targets that this CPU has, best first."""
    architecture = host_architecture()
    if architecture != "x86_64":
        portable = Target("portable", architecture, frozenset(), 16, SEGMENT, 16, {})
        return [NEON, portable] if architecture == "aarch64" else [portable]
    with lock:
        features = frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)
    levels = [features & level for level in (x86.AVX512 | x86.AVX512_OPTIONAL, x86.AVX512, x86.AVX2)]
    # Portable code may use what does not change its shape: rounding and fusing in hardware give the same bits.
    portable = Target("portable", architecture, features & {"sse3", "ssse3", "sse4.1", "fma"}, 16, SEGMENT, 16, {})
    return [*dict.fromkeys(x86_target(level) for level in levels if level >= x86.AVX2), portable]


def runnable() -> list[Target]:
    """The supported targets and, for tests, stand-ins that run the loop structures of wider ones."""
    best = supported()[0]
    wide = [
        replace(best, name=f"wide-{window}", width=64, window=window, registers=32, has_quads=window == 64)
        for window in (SEGMENT, 64)
    ]
    return supported() + [target for target in wide if (best.width, best.window) < (target.width, target.window)]


def _capped() -> Target:
    cap = os.environ.get("REWARP_ISA", "").strip().lower() or "avx512"
    if cap not in _RANKS:
        raise ValueError(f"REWARP_ISA is {cap!r}; use one of {', '.join(_RANKS)}")
    return next(target for target in supported() if _RANKS[target.name.split("+")[0]] <= _RANKS[cap])


class _Settings:
    """What plans depend on besides their arguments. `epoch` changes whenever any of it does."""

    target: Target | None = None
    epoch = 0


settings = _Settings()


def current() -> Target:
    if settings.target is None:
        settings.target = _capped()
    return settings.target


@contextmanager
def use(target: Target) -> Iterator[None]:
    """Make the whole process use another target for a while."""
    outer, settings.target = settings.target, target
    settings.epoch += 1
    try:
        yield
    finally:
        settings.target = outer
        settings.epoch += 1
