"""Lowerings for AArch64, all of which has NEON."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from rewarp import lang
from rewarp.lang import Type, Value, int16, int32, intrinsic
from rewarp.targets.llvm import suffix
from rewarp.targets.lowering import HALF_CONVERSIONS, in_registers


def _neon(name: str, result: Type, *operands: Value) -> Value:
    return intrinsic(f"llvm.aarch64.neon.{name}.{suffix(result)}", result, *operands)


def _permute(table: Value, index: Value, window: int) -> Any:
    return _neon("tbl1", table.type, table, index) if window == lang.SEGMENT else NotImplemented


def _dot(first: Value, second: Value) -> Value:
    halves = zip(lang.split(first, 2), lang.split(second, 2), strict=True)
    return _neon("addp", int32.vector(4), *(_neon("smull", int32.vector(4), *pair) for pair in halves))


def _dot_bytes(unsigned: Value, signed: Value) -> Value:
    return _neon("addp", int16.vector(8), *lang.split(unsigned.to(int16) * signed.to(int16), 2))


def _narrow(first: Value, second: Value, type: Type) -> Value:
    name = "sqxtn" if type.kind == "int" else "sqxtun"
    return lang.concatenate([_neon(name, type.vector(first.lanes), half) for half in (first, second)])


_INSTRUCTIONS: dict[str, Callable[..., Any]] = {
    "permute": _permute,
    "dot": _dot,
    "dot_bytes": _dot_bytes,
    "multiply_round": lambda first, second: _neon("sqrdmulh", first.type, first, second),
    "narrow": _narrow,
    "round_to_int32": lambda value: intrinsic("llvm.aarch64.neon.fcvtns.v4i32.v4f32", int32.vector(4), value),
}
LOWERINGS = (
    {name: in_registers([16], instruction) for name, instruction in _INSTRUCTIONS.items()}
    | HALF_CONVERSIONS
    | {"pause": lambda: intrinsic("llvm.aarch64.hint", None, lang.constant(int32, 1))}
)
