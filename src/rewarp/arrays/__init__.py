"""View any framework's array as an address, a shape, strides and a type, and allocate its like."""

from rewarp.arrays.devices import Pointer
from rewarp.arrays.kinds import DASK, IMAGE, KINDS, Signature, address, allocator, geometry_of, inspect, numpy_type
from rewarp.arrays.spec import Element, Geometry, Spec, dense_strides, element_of

__all__ = [
    "DASK",
    "IMAGE",
    "KINDS",
    "Element",
    "Geometry",
    "Pointer",
    "Signature",
    "Spec",
    "address",
    "allocator",
    "dense_strides",
    "element_of",
    "geometry_of",
    "inspect",
    "numpy_type",
]
