"""Where a Pillow image keeps its rows. All that rewarp assumes beyond Pillow's public interface is in this file.

The public ways to the pixels copy them, which takes longer than resampling them, except for the Arrow export, which has
neither the row stride nor images of several blocks. So the table of row addresses is read from the structure that
`Image.getim` points to. Nothing here is used for a mode until `holds` has found it true of the installed Pillow.
"""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from typing import Any

import numpy as np

_WORDS = 24  # how far into the structure the table is looked for
_word = ctypes.c_ssize_t.from_address
_bytes = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_ssize_t)(
    ("PyBytes_FromStringAndSize", ctypes.pythonapi)
)
_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def module() -> Any:
    """`PIL.Image`, which whoever holds an image has imported."""
    return sys.modules["PIL.Image"]


def _structure(core: Any) -> int:
    return _pointer(core.ptr, b"Pillow Imaging")  # type: ignore[no-any-return]


def _peek(address: int, count: int) -> bytes:
    """The bytes at an address that may be anything, or none. The system reads them, so a bad one is no crash."""
    reader, writer = os.pipe()
    try:
        return os.read(reader, os.write(writer, (ctypes.c_char * count).from_address(address)))
    except OSError:
        return b""
    finally:
        os.close(reader)
        os.close(writer)


def _peek_rows(core: Any, offset: int) -> list[int]:
    table = _peek(int.from_bytes(_peek(_structure(core) + offset, 8), sys.byteorder), 8 * core.size[1])
    return np.frombuffer(table, np.int64, len(table) // 8).tolist()  # type: ignore[no-any-return]


@functools.cache
def _table_offset() -> int | None:
    """Found from images that lie in a buffer of ours, whose rows' addresses are therefore known."""
    buffer = np.zeros((3, 20), np.uint8)
    expected = [row.ctypes.data for row in buffer]
    images = [module().frombuffer(mode, (5, 3), buffer, "raw", mode, 20, 1) for mode in ("L", "RGBA")]
    offsets = range(0, 8 * _WORDS, 8)
    return next((at for at in offsets if all(_peek_rows(image.im, at) == expected for image in images)), None)


def holds(image: Any, expected: Any, telling: Any) -> bool:
    """Whether the rows of `image` are found and are the array `expected`, at least in its part `telling`."""
    try:
        core, offset = image.im, _table_offset()
        if offset is None or (core.mode, core.size) != (image.mode, image.size):
            return False
        found = b"".join(_peek(row, expected[0].nbytes) for row in _peek_rows(core, offset))
        return np.array_equal(np.frombuffer(found, expected.dtype).reshape(expected.shape)[telling], expected[telling])
    except (AttributeError, ValueError):  # a private name is gone, or an address was none
        return False


def row_table(image: Any, mode: str, size: tuple[int, int]) -> tuple[Any, bytes] | None:
    """What keeps the memory of a loaded image alive, and the addresses of its rows, if it has this mode and size."""
    core = image.im
    if core.size != size or core.mode != mode:
        return None
    return core, _bytes(_word(_structure(core) + _table_offset()).value, 8 * size[1])  # type: ignore[operator]


def runs(table: bytes, length: int) -> list[tuple[int, int, int]]:
    """The address, the stride and the count of each run of evenly spaced rows, which have `length` bytes.

    There are several when Pillow splits an image into blocks.
    """
    rows = memoryview(table).cast("q")
    first, height = rows[0], len(rows)
    stride = rows[1] - first if height > 1 else length
    if stride and np.arange(first, first + height * stride, stride).tobytes() == table:
        return [(first, stride, height)]
    starts = [0, *(np.flatnonzero(np.diff(rows) != stride) + 1).tolist()]
    return [(rows[start], stride, stop - start) for start, stop in zip(starts, [*starts[1:], height], strict=True)]
