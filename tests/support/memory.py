"""Copies of an array that hold the same values in awkward memory."""

import ctypes
import mmap

import numpy as np

PROT_NONE = 0
mprotect = ctypes.CDLL(None).mprotect
mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def holding(view, x):
    view[...] = x
    return view


def guarded(x, end):
    """A copy whose "first" or "last" byte touches an inaccessible page, so that any access past it crashes."""
    page = mmap.PAGESIZE
    length = -(-x.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, length + 2 * page), np.uint8)
    for offset in (0, page + length):
        assert mprotect(memory.ctypes.data + offset, page, PROT_NONE) == 0
    start = page + {"first": 0, "last": length - x.nbytes}[end]
    return holding(memory[start : start + x.nbytes].view(x.dtype).reshape(x.shape), x)


def cropped(x):
    return holding(np.zeros(np.add(x.shape, 1), x.dtype)[(slice(1, None),) * x.ndim], x)


def stepped(x):
    return holding(np.zeros(np.multiply(x.shape, 2), x.dtype)[(slice(None, None, 2),) * x.ndim], x)


def padded_rows(x):
    """Rows that start an odd number of bytes apart."""
    rows = np.zeros((len(x), x[0].nbytes + 1), np.uint8)
    return holding(np.ndarray(x.shape, x.dtype, rows, strides=(rows.strides[0], *x[0].copy().strides)), x)


def read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


WRITABLE = {
    "contiguous": np.copy,
    "cropped": cropped,
    "stepped": stepped,
    "padded-rows": padded_rows,
    "fortran": lambda x: np.array(x, order="F"),
    "reversed": lambda x: np.flip(np.flip(x).copy()),
    "upside-down": lambda x: x[::-1].copy()[::-1],
    "last-axis-reversed": lambda x: x[..., ::-1].copy()[..., ::-1],
    "unaligned": lambda x: holding(np.zeros(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape), x),
}
READABLE = WRITABLE | {"read-only": read_only, "big-endian": lambda x: x.astype(x.dtype.newbyteorder(">"))}
