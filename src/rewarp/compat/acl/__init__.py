"""Arm Compute Library's `scale` and `remap`: its validation references, and its OpenCL remap kernels.

Policies and modes are the names of its enumerations, as strings. A tensor's type is that of its array, and
`quant_scale` makes uint8 QASYMM8 and int8 QASYMM8_SIGNED.
"""

from rewarp.compat.acl.remapping import remap, remap_opencl
from rewarp.compat.acl.scaling import scale
from rewarp.compat.acl.tensors import BorderMode, DataLayout, InterpolationPolicy, SamplingPolicy

__all__ = ["BorderMode", "DataLayout", "InterpolationPolicy", "SamplingPolicy", "remap", "remap_opencl", "scale"]
