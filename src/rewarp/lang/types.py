"""The types of values: a kind, a width and a number of lanes."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Type(NamedTuple):
    kind: Literal["int", "uint", "float", "bool", "pointer"]
    bits: int
    lanes: int = 1

    def vector(self, lanes: int) -> Type:
        """The same element type with another number of lanes; one lane is a scalar."""
        return Type(self.kind, self.bits, lanes)

    def filling(self, size: int) -> Type:
        """The vector of this element type that is `size` bytes long."""
        return Type(self.kind, self.bits, size * 8 // self.bits)

    def resized(self, bits: int) -> Type:
        return Type(self.kind, bits, self.lanes)

    @property
    def scalar(self) -> Type:
        return Type(self.kind, self.bits)

    @property
    def size(self) -> int:
        """Bytes in all lanes together."""
        return self.bits * self.lanes // 8

    @property
    def is_float(self) -> bool:
        return self.kind == "float"

    @property
    def limits(self) -> tuple[int, int]:
        """The smallest and largest value of an integer type."""
        low = -(1 << self.bits - 1) if self.kind == "int" else 0
        return low, low + (1 << self.bits) - 1

    def __repr__(self) -> str:
        return f"{self.kind}{self.bits}" + (f"x{self.lanes}" if self.lanes > 1 else "")


int8, int16, int32, int64 = (Type("int", bits) for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (Type("uint", bits) for bits in (8, 16, 32, 64))
float32, float64 = Type("float", 32), Type("float", 64)
boolean = Type("bool", 1)
pointer = Type("pointer", 64)
