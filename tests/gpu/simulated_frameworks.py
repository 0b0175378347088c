"""The little that rewarp asks of PyTorch's and CuPy's CUDA arrays, on the devices of `simulated_cuda`.

Each function returns how to put an ndarray on a device, and how to get it back.
"""

import sys
import types

import numpy as np

from tests.gpu.simulated_cuda import allocate, current_device, note, state


def cupy():
    class ndarray:
        def __init__(self, shape, dtype, device=None):
            self.shape, self.ndim, self.dtype = tuple(shape), len(shape), np.dtype(dtype)
            self.values = allocate(int(np.prod(shape)) * self.dtype.itemsize).view(dtype).reshape(shape)
            self.strides, self.ptr = self.values.strides, self.values.ctypes.data
            self.device = types.SimpleNamespace(id=current_device() if device is None else device)

        data = property(lambda self: self)

    def put(values, device=None):
        array = ndarray(values.shape, values.dtype, device)
        array.values[...] = values
        return array

    def asarray(values):
        note("HtoD", state.stream)
        return put(values)

    cuda = types.SimpleNamespace(
        alloc=lambda size: ndarray((size,), "uint8"),
        get_current_stream=lambda _: types.SimpleNamespace(ptr=state.stream),
    )
    sys.modules["cupy"] = types.SimpleNamespace(ndarray=ndarray, empty=ndarray, asarray=asarray, cuda=cuda)
    return put, lambda array: array.values


def torch():
    import torch

    def allocator(function):
        def allocate(*arguments, device=None, pin_memory=False, **options):
            tensor = function(*arguments, device="cpu", **options)
            if device is not None and torch.device(device).type == "cuda":
                tensor.untyped_storage().number = device.index
            return tensor

        return allocate

    def put(values, device=0):
        tensor = torch.empty(values.shape, dtype=getattr(torch, values.dtype.name), device=torch.device("cuda", device))
        tensor.view(torch.uint8).numpy()[...] = values.view(np.uint8)
        return tensor

    torch.empty, torch.empty_strided = allocator(torch.empty), allocator(torch.empty_strided)
    torch.Tensor.get_device = lambda tensor: getattr(tensor.untyped_storage(), "number", -1)
    torch.Tensor.is_cuda = property(lambda tensor: tensor.get_device() >= 0)
    torch.Tensor.is_cpu = property(lambda tensor: tensor.get_device() < 0)
    torch.cuda.current_stream = lambda _: types.SimpleNamespace(cuda_stream=state.stream)
    return put, lambda tensor: tensor.numpy()
