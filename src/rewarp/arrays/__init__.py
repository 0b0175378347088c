"""View any framework's array as an address, a shape, strides and a type, and allocate its like."""

from rewarp.arrays.devices import Pointer
from rewarp.arrays.kinds import (
    DASK,
    IMAGE,
    KINDS,
    TORCH,
    Signature,
    address,
    allocator,
    geometry_of,
    inspect,
    is_on_device,
    numpy_type,
)
from rewarp.arrays.spec import Element, Geometry, Spec, dense_strides, element_of
from rewarp.arrays.tracing import Traced, is_traced

__all__ = [
    "DASK",
    "IMAGE",
    "KINDS",
    "TORCH",
    "Element",
    "Geometry",
    "Pointer",
    "Signature",
    "Spec",
    "Traced",
    "address",
    "allocator",
    "dense_strides",
    "element_of",
    "geometry_of",
    "inspect",
    "is_on_device",
    "is_traced",
    "numpy_type",
]
