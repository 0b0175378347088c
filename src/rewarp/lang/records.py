"""Run-time parameters: a named tuple, packed on the host and read in the kernel under the same names.

A field is an `int`, a `float`, an `Address`, a fixed-length tuple of those, or another record. Each number takes
eight bytes.
"""

from __future__ import annotations

import functools
import struct
import typing
from collections.abc import Callable
from typing import Annotated, Any

from rewarp.lang.memory import load, store
from rewarp.lang.types import float64, int64, pointer
from rewarp.lang.values import Value

Address = Annotated[int, "address"]

_NUMBERS: dict[Any, Any] = {int: int64, bool: int64, float: float64, Address: pointer}


@functools.cache
def _members(layout: Any) -> dict[Any, Any]:
    if typing.get_origin(layout) is tuple:
        return dict(enumerate(typing.get_args(layout)))
    return typing.get_type_hints(layout, include_extras=True)


@functools.cache
def _format(layout: Any) -> str:
    if layout in _NUMBERS:
        return "d" if layout is float else "q"
    return "".join(map(_format, _members(layout).values()))


def writer(layout: type, before: str | None = None) -> Callable[..., None]:
    """`write(buffer, offset, *numbers)` for all the fields, or those before one. It is quicker than `pack`."""
    return struct.Struct(_format(layout)[: offset_of(layout, before) // 8 if before else None]).pack_into


@functools.cache
def offset_of(layout: type, name: str | int) -> int:
    members = _members(layout)
    if name not in members:
        raise (IndexError if isinstance(name, int) else AttributeError)(f"{layout} has no field {name!r}")
    return sum(map(size_of, list(members.values())[: list(members).index(name)]))


@functools.cache
def size_of(layout: type) -> int:
    return 8 * len(_format(layout))


@functools.cache
def _packer(layout: Any) -> Callable[[Any], bytes]:
    pack_numbers, places = struct.Struct(_format(layout)).pack, _nested_places(layout, 0)
    if not places:
        return lambda record: pack_numbers(*record)

    def pack_nested(record: Any) -> bytes:
        numbers = list(record)
        for place in places:
            numbers[place : place + 1] = numbers[place]
        return pack_numbers(*numbers)

    return pack_nested


def _nested_places(layout: Any, place: int) -> list[int]:
    """Where tuples stand in a list of the record's fields while it is flattened from left to right."""
    places = []
    for member in _members(layout).values():
        if member not in _NUMBERS:
            places += [place, *_nested_places(member, place)]
        place += len(_format(member))
    return places


def pack(record: tuple[Any, ...]) -> bytes:
    return _packer(type(record))(record)


class Fields:
    """A packed record as a kernel sees it. Each use of a field loads it, so read it before a hot loop."""

    def __init__(self, address: Value, layout: Any) -> None:
        self._address = address
        self._layout = layout

    def __getitem__(self, name: str | int) -> Any:
        address, member = self._address + offset_of(self._layout, name), _members(self._layout)[name]
        return load(address, _NUMBERS[member], invariant=True) if member in _NUMBERS else Fields(address, member)

    def overwrite(self, *values: Value, start: str | None = None) -> None:
        """Change the first fields, or those from `start` on, for another function to read."""
        for place, value in enumerate(values):
            store(self._address + (offset_of(self._layout, start) if start else 0) + 8 * place, value)

    def __getattr__(self, name: str) -> Any:
        return self[name]
