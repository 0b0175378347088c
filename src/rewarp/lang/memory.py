"""Loads, stores and variables. Pointers count in bytes, and no access needs alignment."""

from __future__ import annotations

from dataclasses import dataclass

from rewarp.lang.types import Type, int64, pointer
from rewarp.lang.values import Operand, Value, effect, emit, lift


def load(address: Value, type: Type, *, invariant: bool = False) -> Value:
    """Read memory. `invariant` promises that it never changes while the kernel runs."""
    return emit("load", type, address, detail=invariant)


def store(address: Value, value: Value) -> None:
    effect("store", address, value)


def copy_bytes(target: Value, source: Value, size: Operand) -> None:
    """Copy between buffers that do not overlap."""
    effect("copy", target, source, lift(size))


def prefetch(address: Value, *, write: bool = False) -> None:
    """Start to bring a cache line in. Any address is safe."""
    effect("prefetch", address, detail=write)


def allocate(size: int) -> Value:
    """A pointer to `size` private bytes, aligned for any vector, that last until the function returns."""
    return emit("allocate", pointer, detail=size)


def address_of(address: Value) -> Value:
    """A pointer as an integer, for comparing and aligning. Move the pointer itself to reach other memory."""
    return address.to(int64)


@dataclass(frozen=True, eq=False)
class Array:
    """Consecutive items of one type in memory, read and written by index."""

    address: Value
    type: Type

    def at(self, index: Operand) -> Value:
        return self.address + (index.to(int64) if isinstance(index, Value) else index) * self.type.size

    def __getitem__(self, index: Operand) -> Value:
        return load(self.at(index), self.type)

    def __setitem__(self, index: Operand, item: Operand) -> None:
        store(self.at(index), _checked(item, self.type))


class Variable:
    """A value that changes in a loop or a branch: `total.value += term`. It lives in a register."""

    def __init__(self, initial: Operand, type: Type = int64) -> None:
        self.type = initial.type if isinstance(initial, Value) else type
        self._slot = emit("variable", pointer, detail=self.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return load(self._slot, self.type)

    @value.setter
    def value(self, new: Operand) -> None:
        store(self._slot, _checked(new, self.type))


def _checked(item: Operand, type: Type) -> Value:
    value = lift(item, type).repeat(type.lanes)
    if value.type != type:
        raise TypeError(f"cannot store {value.type} as {type}")
    return value


def atomic_load(address: Value) -> Value:
    """Like all atomic operations, this works on an aligned int64 and is sequentially consistent."""
    return emit("atomic_load", int64, address)


def atomic_add(address: Value, addend: Operand) -> Value:
    """Add, and return the earlier value."""
    return emit("atomic", int64, address, lift(addend), detail="add")


def atomic_exchange(address: Value, new: Operand) -> Value:
    return emit("atomic", int64, address, lift(new), detail="exchange")


def atomic_replace(address: Value, expected: Operand, new: Operand) -> Value:
    """Store `new` if `expected` is there, and say whether it was."""
    return emit("compare_exchange", int64, address, lift(expected), lift(new)) == expected  # type: ignore[no-any-return]
