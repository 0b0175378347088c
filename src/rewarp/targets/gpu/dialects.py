"""How OpenCL C and CUDA spell the few things in which they differ."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rewarp import lang
from rewarp.lang import Lowerings, Type, Value, float32, int32, uint16, uint32

MOST_THREADS = 256
"""In a block."""


class Dialect(NamedTuple):
    prelude: str
    float64_prelude: str
    kernel: str
    array: str  # its parameters, given a name and a qualifier
    array_start: str
    shared_parameters: list[str]
    spaces: Mapping[str, str]
    thread: str
    threads: str
    blocks: tuple[str, ...]
    barrier: str
    unroll: str  # before a loop whose bounds are constants
    vector: str  # before its lanes
    float32_suffix: str
    lowerings: Lowerings


def _each_lane(name: str, result: Type, value: Value) -> Value:
    return lang.concatenate([lang.intrinsic(name, result, value[lane]) for lane in range(value.lanes)])


# Both preludes define these. Their conversions to integers saturate, so they need no clamp.
_CONVERSIONS: Lowerings = {
    "widen_half": lambda bits: _each_lane("widen_half", float32, bits),
    "narrow_half": lambda value: _each_lane("narrow_half", uint16, value),
    "round_to_int32": lambda value: _each_lane("round_to_int32", int32, value),
}

_TYPES = """\
typedef signed char i8; typedef short i16; typedef int i32; typedef {0} i64; typedef float f32;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned int u32; typedef unsigned {0} u64;
"""

_OPENCL_ACCUMULATE = """\
#define accumulate_f{0}(address, addend) for (u{0} seen = 0, expected = 1; seen != expected;) \\
  expected = seen, seen = {1}((volatile __global u{0}*)address, seen, bits_of_f{0}(f{0}_of_bits(seen) + addend))
"""

OPENCL = Dialect(
    prelude=_TYPES.format("long")
    + """\
#pragma OPENCL FP_CONTRACT OFF
#define bits_of_f32 as_uint
#define f32_of_bits(bits) as_float((u32)(bits))
#define round_to_int32(value) convert_int_sat(rint(value))
f32 widen_half(u16 bits) { return vload_half(0, (const half*)&bits); }
u16 narrow_half(f32 value) { u16 bits; vstore_half_rte(value, 0, (half*)&bits); return bits; }
"""
    + _OPENCL_ACCUMULATE.format(32, "atomic_cmpxchg"),
    float64_prelude="""\
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
typedef double f64;
#define bits_of_f64 as_ulong
#define f64_of_bits(bits) as_double((u64)(bits))
"""
    + _OPENCL_ACCUMULATE.format(64, "atom_cmpxchg"),
    kernel="__kernel void",
    array="__global u8* {1} {0}, i64 {0}_offset",
    array_start="{0} + {0}_offset",
    shared_parameters=["__local uint4* shared"],
    spaces={"global": "__global ", "shared": "__local ", "private": ""},
    thread="(i32)get_local_id(0)",
    threads="(i32)get_local_size(0)",
    blocks=tuple(f"(i32)get_group_id({axis})" for axis in range(3)),
    barrier="barrier(CLK_LOCAL_MEM_FENCE);",
    unroll="",
    vector="({})",
    float32_suffix="",
    lowerings=_CONVERSIONS,
)


def _dot_quad(taps: Value, weights: Value, total: Value) -> Value:
    words = weights.bitcast(int32)
    for place, name in enumerate(["dp4a"] if words.lanes == 1 else ["dp2a_lo", "dp2a_hi"]):
        total = lang.intrinsic(name, int32, words[place], taps, total)
    return total


def _pick_bytes(words: Value, places: Sequence[int]) -> Value:
    """An instruction picks from two words. Each further word is merged into what has been picked so far."""
    first, *others = dict.fromkeys(place // 4 for place in places)
    picked, digits = words[first], [place % 4 for place in places]
    for word in others or [first]:
        digits = [4 + place % 4 if place // 4 == word else digit for place, digit in zip(places, digits, strict=True)]
        selector = lang.constant(uint32, sum(digit << 4 * number for number, digit in enumerate(digits)))
        picked, digits = lang.intrinsic("__byte_perm", uint32, picked, words[word], selector), [0, 1, 2, 3]
    return picked


_CUDA_DOT = """\
__device__ inline i32 {0}(i32 weights, u32 taps, i32 total) {{
  asm("{1}.s32.u32 %0, %1, %2, %0;" : "+r"(total) : "r"(weights), "r"(taps)); return total; }}
"""

CUDA = Dialect(
    prelude=_TYPES.format("long long")
    + """\
#define bits_of_f32 __float_as_uint
#define f32_of_bits(bits) __uint_as_float((u32)(bits))
#define round_to_int32 __float2int_rn
#define restrict __restrict__
#define accumulate_f32 atomicAdd
extern __shared__ uint4 shared[];
__device__ inline f32 widen_half(u16 bits) {
  f32 value; asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits)); return value; }
__device__ inline u16 narrow_half(f32 value) {
  u16 bits; asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); return bits; }
"""
    + "".join(_CUDA_DOT.format(name.replace(".", "_"), name) for name in ("dp4a", "dp2a.lo", "dp2a.hi")),
    float64_prelude="""\
typedef double f64;
#define bits_of_f64(value) (u64)__double_as_longlong(value)
#define f64_of_bits(bits) __longlong_as_double((i64)(bits))
#define accumulate_f64 atomicAdd
""",
    kernel='extern "C" __global__ void BOUNDS',  # which `cuda.assemble` defines
    array="u8* {1} {0}",
    array_start="{0}",
    shared_parameters=[],
    spaces={"global": "", "shared": "", "private": ""},
    thread="(i32)threadIdx.x",
    threads="(i32)blockDim.x",
    blocks=tuple(f"(i32)blockIdx.{axis}" for axis in "xyz"),
    barrier="__syncthreads();",
    unroll="#pragma unroll",
    vector="make_{}",
    float32_suffix="f",
    lowerings={
        **_CONVERSIONS,
        "dot_quad": _dot_quad,
        "shift_pair": lambda low, high, distance: lang.intrinsic("__funnelshift_r", uint32, low, high, distance),
        "pick_bytes": _pick_bytes,
    },
)
