"""Jobs, the programs made of them, and the built-in function that launches one."""

from __future__ import annotations

import ctypes
import functools
import struct
import threading
import time
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from rewarp import lang
from rewarp.lang import Array, Fields, Value, Variable, int64, pointer, when
from rewarp.targets.compiler import Body, compiled, keep_forever
from rewarp.targets.pool import JobHeader, ProgramHeader, python_api, run_program
from rewarp.targets.threads import get_threads

MAX_OPERANDS = 1024
THREAD_WORK = 15_000
"""Nanoseconds of work that make a further thread worth waking, and the interpreter lock worth releasing."""
SLICE_WORK = 50_000_000
"""Nanoseconds of work on each thread, after which a long call lets signal handlers run."""

_PROGRAM_HEADER = struct.Struct("6q")
_pack_job = struct.Struct("4q").pack
_pack_both = struct.Struct("10q").pack
_JOB_HEADER_SIZE = lang.size_of(JobHeader)


class Job(NamedTuple):
    """Independent tasks for one kernel."""

    kernel: int  # from `kernel`
    record: bytes  # from `lang.pack`
    tasks: int
    scratch: int  # bytes for each thread, aligned for any vector, holding whatever the last task left there
    work: float  # a rough estimate in nanoseconds on one thread
    operands: int  # how many arrays it takes from the launch
    keep: Any = None  # owners of the memory that the record points to


class Program(NamedTuple):
    """Jobs that run together, in no particular order: `launcher()(program.code, *operands)`."""

    code: bytes
    threads: int
    jobs: Sequence[Job]


def kernel(body: Body, *constants: Hashable) -> int:
    """Compile `body(*constants, record, operands, task, scratch)`. `operands` points to the job's arrays' addresses."""
    return compiled(body, (pointer, pointer, int64, pointer), *constants)


def threads_for(work: float) -> int:
    return 1 if work < 2 * THREAD_WORK else min(get_threads(), int(work // THREAD_WORK))


def program(*jobs: Job) -> Program:
    if len(jobs) == 1:  # as below, but quicker
        kernel, record, tasks, scratch, work, _, _ = jobs[0]
        threads = 1 if tasks < 2 else min(threads_for(work), tasks)
        slice, size = work > SLICE_WORK and _slice(tasks, threads, work), _JOB_HEADER_SIZE + len(record)
        headers = _pack_both(0, tasks, threads, scratch, work < THREAD_WORK, slice, kernel, tasks, 0, size)
        return Program(headers + record, threads, jobs)
    parts = [b""]
    tasks = scratch = operands = 0
    work = 0.0
    for job in jobs:
        parts += _pack_job(job.kernel, job.tasks, operands, _JOB_HEADER_SIZE + len(job.record)), job.record
        tasks += job.tasks
        operands += job.operands
        work += job.work
        if job.scratch > scratch:
            scratch = job.scratch
    if operands > MAX_OPERANDS:
        raise ValueError(f"one launch takes at most {MAX_OPERANDS} arrays, not {operands}")
    threads = min(threads_for(work), tasks) or 1
    parts[0] = _PROGRAM_HEADER.pack(0, tasks, threads, scratch, work < THREAD_WORK, _slice(tasks, threads, work))
    return Program(b"".join(parts), threads, jobs)


def _slice(tasks: int, threads: int, work: float) -> int:
    return 0 if work <= SLICE_WORK * threads else max(int(tasks * SLICE_WORK / work), 1) * threads


def _launch_in_slices(code: bytes, *operands: object) -> None:
    """Between slices no kernel is running, so a signal handler may do anything: raise, fork, or call rewarp."""
    header, jobs = ProgramHeader(*_PROGRAM_HEADER.unpack_from(code)), code[_PROGRAM_HEADER.size :]
    is_main = threading.get_ident() == threading.main_thread().ident  # only that one handles signals
    first, count = 0, header.slice if is_main else header.tasks
    while first < header.tasks:
        end, start = min(first + count, header.tasks), time.perf_counter_ns()
        launcher()(_PROGRAM_HEADER.pack(*header._replace(first_task=first, tasks=end, slice=0)) + jobs, *operands)
        # The estimate of work is rough, but so is the clock's, since the next tasks may be far harder than these.
        fitting = count * 2 * SLICE_WORK // (time.perf_counter_ns() - start + 1)
        first, count = end, max(min(fitting, 2 * header.slice) // header.threads, 1) * header.threads


def launch(job: Job, *operands: object) -> None:
    """Run one job now."""
    launcher()(program(job).code, *operands)


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("documentation", ctypes.c_char_p),
    )


@functools.cache
def launcher() -> Callable[..., None]:
    """`launch(code, *operands)`, where an operand is a NumPy array or an address.

    It is a real built-in function, since a call through ctypes costs as much as resizing a small image.
    """
    fast_call = 0x80
    definition = keep_forever(_MethodDefinition(b"launch", compiled(_enter, (pointer, pointer, int64)), fast_call))
    create = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(python_api("PyCFunction_NewEx"))
    return create(ctypes.addressof(definition), id(_launch_in_slices), None)  # type: ignore[no-any-return]


def _enter(in_slices: Value, argument_list: Value, count: Value) -> Value:
    arguments, result = Array(argument_list, pointer), Variable(id(None), pointer)
    code = lang.call(python_api("PyBytes_AsString"), pointer, arguments[0])
    with when(Fields(code, ProgramHeader).slice == 0, likely=True):
        with when(_run(code, arguments, count)):
            lang.run(python_api("Py_IncRef"), result.value)
        with lang.otherwise():
            result.value = lang.call(python_api("PyErr_NoMemory"), pointer)
    with lang.otherwise():
        result.value = lang.call(python_api("PyObject_Vectorcall"), pointer, in_slices, argument_list, count, 0)
    return result.value


def _run(code: Value, arguments: Array, count: Value) -> Value:
    operands = Array(lang.allocate(8 * MAX_OPERANDS), pointer)
    # An object's header ends with its type, and an array's data pointer follows the header.
    header_size = object.__basicsize__
    for index in lang.loop(count - 1):
        argument = arguments[index + 1]
        with when(lang.load(argument + (header_size - 8), int64) == id(int)):
            operands[index] = lang.call(python_api("PyLong_AsVoidPtr"), pointer, argument)
        with lang.otherwise():
            operands[index] = lang.load(argument + header_size, pointer)

    releases, thread_state = Fields(code, ProgramHeader).is_brief == 0, Variable(0, pointer)
    with when(releases):
        thread_state.value = lang.call(python_api("PyEval_SaveThread"), pointer)
    finished = run_program(code, operands.address)
    with when(releases):
        lang.run(python_api("PyEval_RestoreThread"), thread_state.value)
    return finished
