"""Run a program's tasks on the calling thread and a pool of workers, all in compiled code.

Workers are bare system threads that never touch the interpreter, so they need no shutting down. One caller at a time
has the pool; others meanwhile run their own tasks alone. Everyone takes tasks from one counter.
"""

from __future__ import annotations

import ctypes
import os
from typing import NamedTuple

from rewarp import lang
from rewarp.lang import Address, Fields, Value, Variable, int32, int64, pointer, when, while_
from rewarp.targets.compiler import compiled, keep_forever
from rewarp.targets.threads import MAX_THREADS

_LINE = 128  # bytes that keep two threads' variables out of one cache line
_SPINS = 4000  # about 0.1 ms: long enough to catch the next call of a loop, short enough not to hold a core

# The pool: one line of its own variables, then a line for each worker. All zeros is a pool without workers.
_TAKEN, _STARTED, _WORK = 0, 8, 16
_STATE, _ALARM, _NAP = 0, 8, 16
_IDLE, _OFFERED, _WORKING, _ASLEEP = range(4)
# The work of one call, on its caller's stack.
_PROGRAM, _OPERANDS, _NEXT_TASK = 0, 8, _LINE

_memory = keep_forever(ctypes.create_string_buffer(_LINE * (MAX_THREADS + 1)))
_POOL = -ctypes.addressof(_memory) % _LINE + ctypes.addressof(_memory)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: ctypes.memset(_memory, 0, len(_memory)))


class ProgramHeader(NamedTuple):
    """A program is this, then each job's header and record."""

    first_task: int
    tasks: int  # counted from 0
    threads: int
    scratch: int
    is_brief: bool  # too short to be worth releasing the interpreter lock
    slice: int  # if not 0, it is too long to wait for, and this many tasks run between looks at signals


class JobHeader(NamedTuple):
    kernel: Address
    tasks: int
    first_operand: int
    size: int  # of this header and the record behind it


def python_api(name: str) -> int:
    """The address of a function of the interpreter, whose threads, locks and allocator work on every platform."""
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


def run_program(program: Value, operands: Value) -> Value:
    """Run the tasks from the first on, and say whether there was the memory for it."""
    header = Fields(program, ProgramHeader)
    pool = lang.constant(pointer, _POOL)
    work = lang.allocate(2 * _LINE)
    lang.store(work + _PROGRAM, program)
    lang.store(work + _OPERANDS, operands)
    lang.store(work + _NEXT_TASK, header.first_task)
    helpers = Variable(0)
    with when(header.threads > 1), when(lang.atomic_replace(pool + _TAKEN, 0, 1)):
        helpers.value = header.threads - 1
        lang.store(pool + _WORK, work)
        for number in lang.loop(helpers.value):
            _offer(pool, number)
    _take_tasks(work)
    with when(helpers.value > 0):
        for number in lang.loop(lang.minimum(helpers.value, lang.load(pool + _STARTED, int64))):
            _await(_worker(pool, number))
        lang.atomic_exchange(pool + _TAKEN, 0)
    tasks: Value = header.tasks
    return lang.load(work + _NEXT_TASK, int64) >= tasks


def _worker(pool: Value, number: Value) -> Value:
    return pool + (number + 1) * _LINE


def _offer(pool: Value, number: Value) -> None:
    worker = _worker(pool, number)
    started = lang.Array(pool + _STARTED, int64)
    with when(number == started[0], likely=False):
        serve = lang.constant(pointer, compiled(_serve, [pointer]))
        started[0] += (lang.call(python_api("PyThread_start_new_thread"), int32, serve, worker) != -1).to(int64)
    with when(number < started[0]), when(lang.atomic_exchange(worker + _STATE, _OFFERED) == _ASLEEP):
        lang.run(python_api("PyThread_release_lock"), lang.load(worker + _ALARM, pointer))


def _await(worker: Value) -> None:
    """Withdraw the offer, or wait until the worker that took it has finished."""
    spins = Variable(0)
    with when(~lang.atomic_replace(worker + _STATE, _OFFERED, _IDLE)):
        with while_(lambda: lang.atomic_load(worker + _STATE) == _WORKING):
            spins.value += 1
            lang.pause()
            with when(spins.value > _SPINS):  # the worker may need this core
                nap = lang.load(worker + _NAP, pointer)
                lang.call(python_api("PyThread_acquire_lock_timed"), int32, nap, 50, lang.constant(int32, 0))


def _serve(worker: Value) -> None:
    """A worker's life: take offers, and sleep when none has come for a while."""

    def acquire(lock: Value) -> None:
        lang.call(python_api("PyThread_acquire_lock"), int32, lock, lang.constant(int32, 1))

    alarm, nap = (lang.call(python_api("PyThread_allocate_lock"), pointer) for _ in range(2))
    for place, lock in ((_ALARM, alarm), (_NAP, nap)):
        acquire(lock)
        lang.store(worker + place, lock)
    state, spins = worker + _STATE, Variable(0)
    with while_(lambda: lang.constant(lang.boolean, 1)):
        spins.value += 1
        lang.pause()
        with when(lang.atomic_load(state) == _OFFERED), when(lang.atomic_replace(state, _OFFERED, _WORKING)):
            _take_tasks(lang.load(lang.constant(pointer, _POOL + _WORK), pointer))
            lang.atomic_exchange(state, _IDLE)
            spins.value = 0
        with when(spins.value > _SPINS), when(lang.atomic_replace(state, _IDLE, _ASLEEP)):
            acquire(alarm)
            spins.value = 0


def _take_tasks(work: Value) -> None:
    program, operands = lang.load(work + _PROGRAM, pointer), lang.load(work + _OPERANDS, pointer)
    header = Fields(program, ProgramHeader)
    memory = lang.call(python_api("PyMem_RawMalloc"), pointer, header.scratch + _LINE)
    with when(lang.address_of(memory) != 0):
        scratch = memory + (-lang.address_of(memory) & _LINE - 1)
        job, earlier_tasks = Variable(program + lang.size_of(ProgramHeader)), Variable(0)
        task = Variable(lang.atomic_add(work + _NEXT_TASK, 1))
        with while_(lambda: task.value < header.tasks):
            entry = Fields(job.value, JobHeader)
            with when(task.value - earlier_tasks.value < entry.tasks):
                record, own_operands = job.value + lang.size_of(JobHeader), operands + 8 * entry.first_operand
                lang.run(entry.kernel, record, own_operands, task.value - earlier_tasks.value, scratch)
                task.value = lang.atomic_add(work + _NEXT_TASK, 1)
            with lang.otherwise():
                earlier_tasks.value += entry.tasks
                job.value += entry.size
        lang.run(python_api("PyMem_RawFree"), memory)
