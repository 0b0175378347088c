"""A stand-in for NVIDIA's driver, under the real cuda.core.

Its two devices' memory is the host's. A launch compiles the kernel's CUDA text as C++, with alignment checked,
and runs each block as one thread. That shows what the launch code and the printer do, and nothing about a real GPU.
`install` must come before anything imports the bindings, so this needs a process of its own.
"""

import ctypes
import re
import subprocess
import sys
import tempfile
import types
from ctypes import POINTER, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import NamedTuple

import numpy as np

_LOADER = """
extern "C" { int (*look_up)(const char*, void**);
int cuGetProcAddress_v2(const char* name, void** found, int, unsigned long, int*) { return look_up(name, found); } }
"""
_HOST = """
#include <cmath>
#define __device__
#define __global__
#define __shared__
#define BOUNDS
#define __syncthreads()
#define atomicAdd(address, addend) (*(address) += (addend))
#define CAST(name, to, from) static to name(from value) { return __builtin_bit_cast(to, value); }
CAST(__float_as_uint, unsigned, float) CAST(__uint_as_float, float, unsigned)
CAST(__double_as_longlong, long long, double) CAST(__longlong_as_double, double, long long)
struct alignas(8) uint2 { unsigned x, y; }; struct alignas(16) uint4 { unsigned x, y, z, w; };
#define make_uint2(...) uint2{__VA_ARGS__}
#define make_uint4(...) uint4{__VA_ARGS__}
static struct { unsigned x, y, z; } threadIdx, blockIdx, blockDim = {1};
uint4 shared[3072];
static int __float2int_rn(float value) { return value != value ? 0 : fmin(fmax(rint(value), -0x1p31), 0x1p31 - 1); }
static unsigned __funnelshift_r(unsigned low, unsigned long high, unsigned by) {
  return (high << 32 | low) >> (by & 31); }
static unsigned __byte_perm(unsigned low, unsigned long high, unsigned picks, unsigned result = 0) {
  for (int byte = 0; byte < 4; byte++) result |= ((high << 32 | low) >> 8 * (picks >> 4 * byte & 7) & 255) << 8 * byte;
  return result; }
#define TAP(number) int(taps >> 8 * (number) & 255)
"""
_INSTRUCTIONS = {  # as the PTX manual defines them
    "cvt.f32.f16": "value = __builtin_bit_cast(_Float16, bits)",
    "cvt.rn.f16.f32": "bits = __builtin_bit_cast(u16, (_Float16)value)",
    "dp4a.s32.u32": "for (int byte = 0; byte < 4; byte++) total += i8(weights >> 8 * byte) * TAP(byte)",
    "dp2a.lo.s32.u32": "total += i16(weights) * TAP(0) + (weights >> 16) * TAP(1)",
    "dp2a.hi.s32.u32": "total += i16(weights) * TAP(2) + (weights >> 16) * TAP(3)",
}
_GRID = """
extern "C" void run(unsigned* grid, i64** given) {{
  for (blockIdx.z = 0; blockIdx.z < grid[2]; blockIdx.z++) for (blockIdx.y = 0; blockIdx.y < grid[1]; blockIdx.y++)
    for (blockIdx.x = 0; blockIdx.x < grid[0]; blockIdx.x++) {}({}); }}
"""
CONTEXTS = (0x1000, 0x2000)
_ERRORS = {1: b"CUDA_ERROR_INVALID_VALUE", 2: b"CUDA_ERROR_OUT_OF_MEMORY", 801: b"CUDA_ERROR_NOT_SUPPORTED"}
_ATTRIBUTES = {75: 9, 115: 1}  # the major compute capability, and memory pools


class Event(NamedTuple):
    name: str
    stream: int
    context: int


class _Configuration(ctypes.Structure):
    _fields_ = (("grid", c_uint * 3), ("block", c_uint * 3), ("shared", c_uint), ("stream", c_void_p))


state = types.SimpleNamespace(
    contexts=[0], stream=0, capturing=None, capture_mode=0, log=[], room=1 << 40, version=13000
)
_folder, _functions, _sources, _kernels, _memory = tempfile.TemporaryDirectory(), {}, [], [], {}


def _library(text, *options):
    path = Path(tempfile.mkdtemp(dir=_folder.name), "library.so")
    subprocess.run(
        ["g++", "-xc++", "-shared", "-fPIC", "-w", *options, "-o", path, "-"], input=text.encode(), check=True
    )
    return ctypes.CDLL(str(path))


def _for_the_host(source):
    text = re.sub(r'asm\("(\S+) .*?\);', lambda found: _INSTRUCTIONS[found[1]] + ";", source.text)
    parameters = re.search(rf"{source.name}\((.*?)\)", text)[1].split(", ")
    given = [f"({'u8*' if '*' in one else 'i64'})*given[{place}]" for place, one in enumerate(parameters)]
    options = "-ffp-contract=off", "-fsanitize=alignment", "-fsanitize-undefined-trap-on-error"
    return _library(_HOST + text + _GRID.format(source.name, ", ".join(given)), *options).run


def note(name, stream):
    state.log.append(Event(name, stream or 0, state.contexts[-1]))


def allocate(size):
    block = np.full(size + 255, 0xA5, np.uint8)
    return block[-block.ctypes.data % 256 :][:size]


def _define(name, *parameters):
    def register(body):
        _functions[name] = ctypes.CFUNCTYPE(c_int, *parameters)(lambda *arguments: body(*arguments) or 0)

    return register


def _gives(name, type, value, *parameters):
    _define(name, POINTER(type), *parameters)(lambda result, *others: result.__setitem__(0, value(*others)))


def _allocated(result, size, *_):
    if size > state.room:
        return 2
    block = allocate(size)
    result[0], _memory[block.ctypes.data] = block.ctypes.data, block
    return 0


def _freed(address, *_):
    _memory.pop(address)[:] = 0xA5


def _copier(name):
    @_define(f"cuMemcpy{name}Async", c_void_p, c_void_p, c_size_t, c_void_p)
    def _(target, source, size, stream):
        note(name, stream)
        ctypes.memmove(target, source, size)


def _kernel(*_):
    _kernels.append(_for_the_host(_sources[-1]))
    return len(_kernels)


def _launch(configuration, kernel, parameters, _):
    grid, block, shared, stream = (getattr(configuration[0], name) for name, _ in _Configuration._fields_)
    if not (state.contexts[-1] and 0 < min(grid) and max(grid[1:]) < 65536 and block[0] <= 256 and shared <= 48 << 10):
        return 1
    note("launch", stream)
    _kernels[kernel - 1](grid, c_void_p(parameters))
    return 0


def _exchange_mode(mode):
    mode[0], state.capture_mode = state.capture_mode, mode[0]


def _define_driver():
    for name in ("cuInit", "cuStreamDestroy", "cuDevicePrimaryCtxRelease", "cuMemPoolSetAttribute"):
        _define(name)(lambda: 0)
    _gives("cuDriverGetVersion", c_int, lambda: state.version)
    _gives("cuDeviceGetCount", c_int, lambda: len(CONTEXTS))
    _gives("cuDeviceGet", c_int, lambda number: number, c_int)
    _gives("cuDeviceGetAttribute", c_int, lambda attribute: _ATTRIBUTES.get(attribute, 0), c_int)
    _define("cuDeviceGetName", c_void_p)(lambda name: ctypes.memmove(name, b"a stand-in\0", 11) and 0)
    _gives("cuDevicePrimaryCtxRetain", c_void_p, CONTEXTS.__getitem__, c_int)
    _gives("cuCtxGetCurrent", c_void_p, lambda: state.contexts[-1])
    _gives("cuCtxGetDevice", c_int, current_device)
    _define("cuCtxSetCurrent", c_size_t)(lambda context: state.contexts.__setitem__(-1, context))
    _gives("cuStreamGetCtx", c_void_p, lambda: state.contexts[-1])
    _gives("cuStreamCreateWithPriority", c_void_p, lambda flags: {1: 0x7777}[flags], c_uint)  # only non-blocking ones
    _define("cuCtxGetStreamPriorityRange", c_void_p, c_void_p)(
        lambda *ends: any(not ctypes.memset(end, 0, 4) for end in ends)
    )
    for name in ("cuGetErrorName", "cuGetErrorString"):
        _define(name, c_int, POINTER(ctypes.c_char_p))(lambda error, text: text.__setitem__(0, _ERRORS[error]))
    _define("cuStreamIsCapturing", c_size_t, POINTER(c_int))(
        lambda one, is_so: is_so.__setitem__(0, one == state.capturing)
    )
    _define("cuThreadExchangeStreamCaptureMode", POINTER(c_int))(_exchange_mode)
    _define("cuStreamSynchronize", c_void_p)(lambda stream: note("wait", stream))
    _gives("cuDeviceGetMemPool", c_void_p, lambda: 1)
    _define("cuMemPoolGetAttribute")(lambda: 0)
    _gives("cuLibraryLoadData", c_void_p, lambda: 1)
    _define("cuLibraryUnload")(lambda: note("unload", 0))
    _gives("cuLibraryGetKernel", c_void_p, _kernel)
    _define("cuLaunchKernelEx", POINTER(_Configuration), c_size_t, c_void_p, c_void_p)(_launch)
    for name in ("cuMemAlloc", "cuMemAllocFromPoolAsync"):
        _define(name, POINTER(c_void_p), c_size_t)(_allocated)
    _define("cuMemFreeAsync", c_void_p)(_freed)
    for name in ("HtoD", "DtoH", "DtoD"):
        _copier(name)


def current_device():
    return CONTEXTS.index(state.contexts[-1]) if state.contexts[-1] else 0


@ctypes.CFUNCTYPE(c_int, ctypes.c_char_p, POINTER(c_void_p))
def _look_up(name, found):
    name = name.decode()
    if name not in _functions:
        _define(name)(lambda: print(f"the stand-in lacks {name}", file=sys.stderr) or 801)
    found[0] = ctypes.cast(_functions[name], c_void_p)
    return 0


def install():
    _define_driver()
    loader = _library(_LOADER, "-Wl,-soname,libcuda.so.1")
    c_void_p.in_dll(loader, "look_up").value = ctypes.cast(_look_up, c_void_p).value
    from rewarp.targets.gpu import cuda

    assemble = cuda.assemble
    cuda.assemble = lambda source, architecture: _sources.append(source) or assemble(source, architecture)
