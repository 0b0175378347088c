"""Lower recorded kernels to a CPU's instructions, compile them, and run them on threads."""

from rewarp.targets.compiler import compiled, machine_code
from rewarp.targets.jobs import MAX_OPERANDS, Job, Program, kernel, launch, launcher, program, threads_for
from rewarp.targets.target import Target, current, runnable, settings, use
from rewarp.targets.threads import get_threads, set_threads

__all__ = [
    "MAX_OPERANDS",
    "Job",
    "Program",
    "Target",
    "compiled",
    "current",
    "get_threads",
    "kernel",
    "launch",
    "launcher",
    "machine_code",
    "program",
    "runnable",
    "set_threads",
    "settings",
    "threads_for",
    "use",
]
