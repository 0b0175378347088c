"""Lowerings for x86-64. LLVM aborts on an instruction that the CPU lacks, so each is gated on its features."""

from __future__ import annotations

from collections.abc import Callable, Set
from typing import Any

from rewarp import lang
from rewarp.lang import Type, Value, int8, int16, int32, intrinsic
from rewarp.targets.llvm import suffix
from rewarp.targets.lowering import HALF_CONVERSIONS, in_registers

AVX2 = frozenset(
    {"sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "avx", "avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe"}
)
AVX512 = AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
AVX512_OPTIONAL = frozenset({"avx512vbmi", "avx512vnni"})


def _name(operand: Value, stem: str, extension: str = "sse2") -> str:
    """An instruction's name at the operand's width. `extension` is where its 128-bit form comes from."""
    narrow = f"{extension}.{stem}" + (".128" if extension == "ssse3" or stem.startswith("packs") else "")
    return "llvm.x86." + {16: narrow, 32: f"avx2.{stem}", 64: f"avx512.{stem}.512"}[operand.type.size]


def _permute(table: Value, index: Value, window: int) -> Any:
    if window != lang.SEGMENT:
        return NotImplemented
    return intrinsic(_name(table, "pshuf.b", "ssse3"), table.type, table, index)


def _permute_across(table: Value, index: Value, window: int) -> Any:
    if window == table.lanes == 64:
        return lang.select(index.bitcast(int8) < 0, 0, _look_up(table, index))
    return _permute(table, index, window)


def _look_up(table: Value, index: Value) -> Any:
    if index.lanes != 64:
        return NotImplemented
    if table.lanes == 64:
        return intrinsic("llvm.x86.avx512.permvar.qi.512", index.type, table, index)
    low, high = lang.split(table, 2)
    return intrinsic("llvm.x86.avx512.vpermi2var.qi.512", index.type, low, index, high)


def _dot(first: Value, second: Value) -> Value:
    stem = "pmaddw.d" if first.type.size == 64 else "pmadd.wd"
    return intrinsic(_name(first, stem), int32.vector(first.lanes // 2), first, second)


def _accumulating(stem: str) -> Callable[[Value, Value, Value], Value]:
    def instruction(first: Value, second: Value, total: Value) -> Value:
        # LLVM renames the operands of these intrinsics' older signature by itself, so that one suits every version.
        name = f"llvm.x86.avx512.{stem}.{first.type.size * 8}"
        return intrinsic(name, total.type, total, first.bitcast(int32), second.bitcast(int32))

    return instruction


def _dot_bytes(unsigned: Value, signed: Value) -> Value:
    stem = "pmaddubs.w" if unsigned.type.size == 64 else "pmadd.ub.sw"
    return intrinsic(_name(unsigned, stem, "ssse3"), int16.vector(unsigned.lanes // 2), unsigned, signed)


def _multiply_high(first: Value, second: Value) -> Value:
    return intrinsic(_name(first, "pmulh.w" if first.type.kind == "int" else "pmulhu.w"), first.type, first, second)


def _multiply_round(first: Value, second: Value) -> Value:
    return intrinsic(_name(first, "pmul.hr.sw", "ssse3"), first.type, first, second)


def _narrow(first: Value, second: Value, type: Type) -> Value:
    stem = f"pack{'ss' if type.kind == 'int' else 'us'}{'wb' if type.bits == 8 else 'dw'}"
    name = _name(first, stem, "sse41" if stem == "packusdw" else "sse2")
    return intrinsic(name.replace("sse2.packuswb", "sse2.packuswb.128"), type.vector(2 * first.lanes), first, second)


def _round_to_int32(value: Value) -> Value:
    result = int32.vector(value.lanes)
    if value.type.size == 64:
        every_lane, current_rounding = lang.constant(int16, -1), lang.constant(int32, 4)
        name = "llvm.x86.avx512.mask.cvtps2dq.512"
        return intrinsic(name, result, value, lang.constant(result, 0), every_lane, current_rounding)
    return intrinsic({16: "llvm.x86.sse2.cvtps2dq", 32: "llvm.x86.avx.cvt.ps2dq.256"}[value.type.size], result, value)


def _opaque(value: Value) -> Value:
    floats = value if value.type.is_float else value.bitcast(lang.float32)
    return intrinsic(f"llvm.arithmetic.fence.{suffix(floats.type)}", floats.type, floats).bitcast(value.type)


def _first_lanes(type: Type, count: Value) -> Value:
    return lang.lane_numbers(type.lanes, int16) < count.to(int16)


def _load_first(address: Value, type: Type, count: Value) -> Any:
    if type.lanes == 1:
        return NotImplemented
    mask, alignment = _first_lanes(type, count), lang.constant(int32, 1)
    return intrinsic(f"llvm.masked.load.{suffix(type)}.p0", type, address, alignment, mask, lang.constant(type, 0))


def _store_first(address: Value, value: Value, count: Value) -> Any:
    if value.lanes == 1:
        return NotImplemented
    mask, alignment = _first_lanes(value.type, count), lang.constant(int32, 1)
    return intrinsic(f"llvm.masked.store.{suffix(value.type)}.p0", None, value, address, alignment, mask)


def lowerings(features: Set[str]) -> dict[str, Callable[..., Any]]:
    """The table for a CPU that has at least `AVX2`."""
    sizes = (16, 32, 64) if "avx512bw" in features else (16, 32)
    instructions: dict[str, Callable[..., Any]] = {
        "permute": _permute_across if "avx512vbmi" in features else _permute,
        "dot": _dot,
        "dot_bytes": _dot_bytes,
        "multiply_high": _multiply_high,
        "multiply_round": _multiply_round,
        "narrow": _narrow,
        "opaque": _opaque,
        "round_to_int32": _round_to_int32,
    }
    if "avx512vnni" in features:
        instructions |= {"dot_add": _accumulating("vpdpwssd"), "dot_quads": _accumulating("vpdpbusd")}
    table = {name: in_registers(sizes, instruction) for name, instruction in instructions.items()}
    if "avx512vbmi" in features:
        table["look_up"] = _look_up
    if "avx512bw" in features:
        table |= {"load_first": _load_first, "store_first": _store_first}
    return table | HALF_CONVERSIONS | {"pause": lambda: intrinsic("llvm.x86.sse2.pause", None)}
