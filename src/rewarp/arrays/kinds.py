"""Each framework's arrays, seen in one way. A framework is used only if its array is handed in."""

from __future__ import annotations

import ast
import ctypes
import functools
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from rewarp.arrays import devices, pillow
from rewarp.arrays.devices import Pointer
from rewarp.arrays.spec import Element, Geometry, Spec, dense_strides, element_of
from rewarp.arrays.tracing import Traced, is_traced

Signature = tuple[Any, ...]
"""A key that is quick to make and that determines a `Geometry`: kind, shape, strides and the framework's type."""


class Kind(NamedTuple):
    open: Callable[[Any], tuple[Any, Signature]]  # -> what a launch takes (an ndarray or an address), and the key
    allocator: Callable[[Geometry], Callable[[], Any]]
    copy: Callable[[Any], Any]
    claim: Callable[[Any], None]  # make ready to be written to, or raise


@functools.lru_cache(256)
def numpy_type(element: Element) -> np.dtype[Any]:
    if element.name == "bfloat16" and "ml_dtypes" not in sys.modules:
        raise TypeError("NumPy has no bfloat16: import ml_dtypes first, or pass a PyTorch tensor")
    return np.dtype(ast.literal_eval(element.name) if element.name[0] in "[{" else element.name)


def _open_numpy(array: Any) -> tuple[Any, Signature]:
    return array, ("numpy", array.shape, array.strides, array.dtype)


def _open_foreign(array: Any) -> tuple[Any, Signature]:
    """DLPack and buffer objects, and nested sequences, as NumPy sees them."""
    try:
        return _open_numpy(as_numpy(array))
    except RuntimeError as error:
        if not isinstance(array, list | tuple):
            raise
        raise TypeError("a list holds tensors that need gradients; join them with torch.stack") from error


def as_numpy(array: Any) -> Any:
    return (
        np.from_dlpack(array)
        if hasattr(array, "__dlpack__")
        else np.asarray(memoryview(array) if type(array) is bytes else array)
    )


def _claim_numpy(array: Any) -> None:
    if not array.flags.writeable:
        raise ValueError("out is read-only; pass a writable array")


def _claim_foreign(array: Any) -> None:
    if not hasattr(array, "__dlpack__"):
        try:
            array = memoryview(array)
        except TypeError:
            raise TypeError(f"out must be an array to write into, not {type(array).__name__}") from None
    _claim_numpy(as_numpy(array))


def _numpy_allocator(geometry: Geometry) -> Callable[[], Any]:
    return functools.partial(np.empty, geometry.shape, numpy_type(geometry.element))


def _open_torch(tensor: Any) -> tuple[Any, Signature]:
    if is_traced(tensor):
        return Traced(), ("torch", tensor.shape, tensor.stride(), tensor.dtype)
    is_cpu = tensor.is_cpu
    if not (is_cpu or tensor.is_cuda) or tensor.is_sparse or tensor.is_quantized or tensor.is_nested:
        raise TypeError(f"a {tensor.type()} on {tensor.device} is not supported; pass a dense CPU or CUDA tensor")
    if tensor.is_neg() or tensor.is_conj():
        raise ValueError("the tensor is a lazy negation or conjugate; pass tensor.resolve_conj().resolve_neg()")
    operand = tensor.data_ptr() if is_cpu else Pointer(tensor, tensor.data_ptr())
    return operand, ("torch", tensor.shape, tensor.stride(), tensor.dtype)


def _torch_allocator(geometry: Geometry) -> Callable[[], Any]:
    torch = sys.modules["torch"]
    dtype = getattr(torch, geometry.element.name, None)
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"PyTorch has no type {geometry.element.name}; use one such as 'float32'")
    strides = tuple(stride // geometry.element.size for stride in geometry.strides)
    return functools.partial(torch.empty_strided, geometry.shape, strides, dtype=dtype, device=torch.device("cpu"))


def _open_spec(spec: Spec) -> tuple[Any, Signature]:
    strides = dense_strides(spec.shape, 1 if spec.kind == "torch" else spec.element.size)
    return spec, (spec.kind, spec.shape, strides, spec.element)


def _open_dask(array: Any) -> tuple[Any, Signature]:
    """Like a `Spec`, it has no data yet."""
    if any(length != length for length in array.shape):
        raise ValueError(f"the Dask array has the unknown shape {array.shape}; call its compute_chunk_sizes() first")
    if KINDS[type(array._meta)] is not _NUMPY:
        raise TypeError(f"the Dask array has chunks of {type(array._meta).__name__}, but needs NumPy arrays")
    return _open_spec(Spec(array.shape, array.dtype))


def _claim_torch(tensor: Any) -> None:
    if not tensor.is_inference():
        sys.modules["torch"].autograd.graph.increment_version(tensor)  # so that autograd notices the change


def _claim_image(image: Any) -> None:
    raise TypeError("out is a Pillow image, but x is not; pass an array")


_NUMPY = Kind(_open_numpy, _numpy_allocator, np.array, _claim_numpy)
_FOREIGN = Kind(_open_foreign, _numpy_allocator, lambda array: as_numpy(array).copy(), _claim_foreign)
TORCH = Kind(_open_torch, _torch_allocator, lambda tensor: tensor.clone(), _claim_torch)
_SPEC = Kind(_open_spec, _numpy_allocator, lambda spec: spec, lambda spec: None)
_PIXELS = Kind(lambda pixels: (pixels.address, pixels.signature), pillow.allocator, np.array, lambda pixels: None)
_ON_DEVICES = {  # the queue of a call allocates and copies these
    ("pyopencl.array", "Array"): _SPEC._replace(open=devices.open_pyopencl),
    ("cupy", "ndarray"): _SPEC._replace(open=devices.open_cupy),
}
_SPLIT = _SPEC._replace(open=lambda split: (Spec(split.signature[1], split.signature[3]), split.signature))
DASK = _SPEC._replace(open=_open_dask)
IMAGE = Kind(lambda image: _open_numpy(pillow.bands(image)), _numpy_allocator, np.array, _claim_image)


class _KindsByType(dict[type, Kind]):
    def __missing__(self, array_type: type) -> Kind:
        if issubclass(array_type, getattr(sys.modules.get("numpy.ma"), "MaskedArray", ())):
            raise TypeError("a masked array would lose its mask; pass array.filled(value)")
        if issubclass(array_type, getattr(sys.modules.get("PIL.Image"), "Image", ())):
            return self.setdefault(array_type, IMAGE)
        if issubclass(array_type, getattr(sys.modules.get("dask.array"), "Array", ())):
            return self.setdefault(array_type, DASK)
        for (module, name), kind in _ON_DEVICES.items():
            if issubclass(array_type, getattr(sys.modules.get(module), name, ())):
                return self.setdefault(array_type, kind)
        is_tensor = issubclass(array_type, getattr(sys.modules.get("torch"), "Tensor", ()))
        self[array_type] = TORCH if is_tensor else _NUMPY if issubclass(array_type, np.ndarray) else _FOREIGN
        return self[array_type]


KINDS = _KindsByType({Spec: _SPEC, pillow.Pixels: _PIXELS, pillow.Split: _SPLIT})


def is_on_device(array: Any) -> bool:
    kind = KINDS[type(array)]
    return array.is_cuda if kind is TORCH else kind in _ON_DEVICES.values()


def geometry_of(signature: Signature, name: str = "x") -> Geometry:
    kind, shape, strides, dtype = signature
    try:
        element = element_of(dtype)
    except TypeError:
        found = f"one of type {dtype}" if shape else "None or another object"
        raise TypeError(f"{name} must be an array of numbers, not {found}") from None
    if kind == "torch":
        return Geometry(tuple(shape), tuple([stride * element.size for stride in strides]), element, kind)
    return Geometry(shape, strides, element, kind)


def inspect(array: Any, name: str = "x") -> Geometry:
    return geometry_of(KINDS[type(array)].open(array)[1], name)


def allocator(geometry: Geometry) -> Callable[[], Any]:
    return {"numpy": _NUMPY, "torch": TORCH}.get(geometry.kind, _PIXELS).allocator(geometry)


def address(operand: Any) -> Any:
    """Where an opened array's first element is. NumPy's own ways to tell take ten times as long."""
    if type(operand) is int or type(operand) is Pointer:
        return operand
    return ctypes.c_size_t.from_address(id(operand) + object.__basicsize__).value
