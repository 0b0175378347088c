"""Memory that ends at an inaccessible page and starts out as rubbish: for arguments, tables, results and scratch."""

import collections
import ctypes
import math
import mmap
import sys
import threading
import types
import weakref
from typing import NamedTuple

import numpy as np

import rewarp as rw
from rewarp.targets import pool
from tests.support.memory import PROT_NONE, holding, mprotect

_PAGE = mmap.PAGESIZE


class _Settings:
    end = "last"
    poison = 0xFF  # NaN as a float, and -1 as an index

    def vary(self, number):
        """Successive numbers guard each end in turn, and leave different rubbish."""
        self.end, self.poison = ("last", "first")[number % 2], (0xFF, 0xFF, 0x7F, 0xA5, 0xFF)[number % 5]


settings = _Settings()
"""Which end of a block touches the page, and what it holds at first. A result must depend on neither."""


_spare = collections.defaultdict(list)  # by length, since mapping costs more than most calls


def _mapping(length):
    mapping = mmap.mmap(-1, length + 2 * _PAGE, flags=mmap.MAP_PRIVATE)
    address = np.frombuffer(mapping, np.uint8).ctypes.data
    assert mprotect(address, _PAGE, PROT_NONE) == mprotect(address + _PAGE + length, _PAGE, PROT_NONE) == 0
    return mapping


def _release(mapping, length):
    np.frombuffer(mapping, np.uint8, length, _PAGE).fill(settings.poison)  # for whoever still points to it
    _spare[length].append(mapping)


def block(size, grain=1):
    """`size` bytes, rounded up to a multiple of `grain`."""
    size = -(-size // grain) * grain
    length = -(-size // _PAGE) * _PAGE or _PAGE
    try:
        mapping = _spare[length].pop()
    except IndexError:
        mapping = _mapping(length)
    memory = np.frombuffer(mapping, np.uint8, length, _PAGE)
    memory.fill(settings.poison)
    if length <= 64 * _PAGE:
        weakref.finalize(memory, _release, mapping, length).atexit = False
    return memory[length - size :] if settings.end == "last" else memory[:size]


class Storage(NamedTuple):
    """How an array lies in memory. Axes are counted from the last, and beyond the array's rank are ignored."""

    order: tuple = ()  # axes that become the innermost, one after another
    flipped: tuple = ()
    padded: tuple = ()  # (axis, bytes added to its stride)
    stepped: tuple = ()
    is_swapped: bool = False

    @classmethod
    def draw(cls, random, may_swap=True):
        def some(chance):
            return tuple(axis for axis in range(5) if random.random() < chance)

        if random.random() < 0.5:
            return cls()
        padded = tuple((axis, random.choice([1, 4, 8, 16, 24, 64])) for axis in some(0.2) if axis)
        order = tuple(random.sample(range(5), random.choice([0, 0, 0, 1, 2])))
        return cls(order, some(0.2), padded, some(0.1), may_swap and random.random() < 0.15)

    def holding(self, x):
        """A copy of `x`, and the block that it spans exactly. An axis that is broadcast stays so."""
        moved = [axis for axis in self.order[::-1] if axis < x.ndim]
        strides, stride, padded = [0] * x.ndim, x.itemsize, dict(self.padded)
        for axis in moved + [axis for axis in range(x.ndim) if axis not in moved]:
            if x.strides[~axis] == 0 and not x.flags.writeable:
                continue
            stride = stride * (1 + (axis in self.stepped)) + padded.get(axis, 0)
            strides[~axis] = -stride if axis in self.flipped else stride
            stride *= x.shape[~axis]
        reaches = [max(length - 1, 0) * stride for length, stride in zip(x.shape, strides, strict=True)]
        memory = block(sum(map(abs, reaches)) + x.itemsize)
        dtype = x.dtype.newbyteorder() if self.is_swapped and x.dtype.kind in "iuf" else x.dtype
        view = np.ndarray(x.shape, dtype, memory, -sum(reach for reach in reaches if reach < 0), strides)
        return holding(view, x), memory


def _empty(shape, dtype=float):
    return np.ndarray(
        shape, dtype, block((math.prod(shape) if type(shape) is tuple else int(shape)) * np.dtype(dtype).itemsize)
    )


def _zeros(shape, dtype=float):
    return holding(_empty(shape, dtype), 0)


_scratch = {}


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_size_t)
def _allocate_scratch(size):
    # The pool asks for a line more than it needs, to align it; an aligned block makes do without.
    memory = _scratch[threading.get_ident()] = block(max(size - pool._LINE, 1), pool._LINE)
    return memory.ctypes.data


@ctypes.CFUNCTYPE(None, ctypes.c_void_p)
def _free_scratch(address):
    del _scratch[threading.get_ident()]


def install():
    """Guard all that the product allocates from now on. It must not have compiled anything yet."""
    for name in rw.__all__:  # which imports them
        getattr(rw, name)
    numpy = types.SimpleNamespace(**vars(np) | {"empty": _empty, "zeros": _zeros})
    for name, module in sys.modules.items():
        if name.startswith("rewarp.") and vars(module).get("np") is np:
            module.np = numpy
    python_api, replaced = pool.python_api, {"PyMem_RawMalloc": _allocate_scratch, "PyMem_RawFree": _free_scratch}
    pool.python_api = lambda name: (
        ctypes.cast(replaced[name], ctypes.c_void_p).value if name in replaced else python_api(name)
    )
