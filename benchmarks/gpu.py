"""Time calls on a GPU with its own events: `python -m benchmarks.gpu [--device opencl] [-k REGEX] [--small]`.

On CUDA the peers are PyTorch, eager and compiled, and CuPy's ndimage. They have no OpenCL, so there the only yardstick
is the copy, which moves as many bytes as a row reads and writes. Every result is checked against PyTorch's.
"""

import argparse
import functools
import re
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import rewarp as rw
from benchmarks.gpu_rows import ROWS, Case
from benchmarks.work import Array
from rewarp.ops import devices

Calls = dict[str, Callable[[], Any]]
OURS, COPY = "rewarp", "copy"


class Cuda:
    def __init__(self) -> None:
        import cupy
        import cupyx.scipy.ndimage

        self.name, self.is_gpu = torch.cuda.get_device_name(), True
        self._cupy, self._ndimage = cupy, cupyx.scipy.ndimage

    def calls(self, case: Case) -> Calls:
        """Both frameworks use the default stream."""
        tensors = [torch.from_numpy(array).cuda() for array in case.inputs]
        torch.compiler.reset()
        functions = {OURS: case.ours, "torch": case.torch, "compiled": torch.compile(case.torch)}
        calls: Calls = {name: functools.partial(function, *tensors) for name, function in functions.items()}
        if case.ndimage:
            calls["cupy"] = functools.partial(case.ndimage, self._ndimage, *map(self._cupy.asarray, case.inputs))
        return calls

    def untimed(self, case: Case) -> Calls:
        return {}

    def copier(self, size: int) -> Callable[[], Any]:
        target, source = torch.ones((2, size), dtype=torch.uint8, device="cuda")
        return functools.partial(target.copy_, source)

    def seconds(self, call: Callable[[], Any], count: int) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda.synchronize()
        start.record()
        for _ in range(count):
            call()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1e3 / count


class OpenCL:
    def __init__(self, name: str) -> None:
        import pyopencl.array
        import pyopencl.tools

        self._cl, context = pyopencl, devices.named(name).context
        self._queue = pyopencl.CommandQueue(context, properties=pyopencl.command_queue_properties.PROFILING_ENABLE)
        self.name, self.is_gpu = self._queue.device.name, bool(self._queue.device.type & pyopencl.device_type.GPU)
        self._pool = pyopencl.tools.MemoryPool(pyopencl.tools.ImmediateAllocator(self._queue))

    def _put(self, array: Array) -> Any:
        return self._cl.array.to_device(self._queue, array, self._pool)

    def calls(self, case: Case) -> Calls:
        return {OURS: functools.partial(case.ours, *map(self._put, case.inputs))}

    def untimed(self, case: Case) -> Calls:
        """The peers on the CPU."""
        from scipy import ndimage

        calls: Calls = {"torch": functools.partial(case.torch, *map(torch.from_numpy, case.inputs))}
        return calls | ({"scipy": functools.partial(case.ndimage, ndimage, *case.inputs)} if case.ndimage else {})

    def copier(self, size: int) -> Callable[[], Any]:
        target, source = (self._put(np.ones(size, np.uint8)) for _ in range(2))
        return functools.partial(self._cl.enqueue_copy, self._queue, target.data, source.data, byte_count=size)

    def seconds(self, call: Callable[[], Any], count: int) -> float:
        self._queue.finish()
        start = self._cl.enqueue_marker(self._queue)
        for _ in range(count):
            call()
        end = self._cl.enqueue_marker(self._queue)
        end.wait()
        return (end.profile.end - start.profile.end) / 1e9 / count


def on_host(result: Any) -> Array:
    return result.cpu().numpy() if torch.is_tensor(result) else result.get() if hasattr(result, "get") else result


def measure(device: Cuda | OpenCL, case: Case, rounds: int, count: int) -> dict[str, float]:
    """Each contender's best time for a call, over interleaved rounds."""
    calls = device.calls(case)
    ours = on_host(calls[OURS]())
    for name, call in (calls | device.untimed(case)).items():
        distance = np.abs(on_host(call()).astype(np.float32) - ours).mean(dtype=np.float64) / case.level
        if not distance < 1:
            raise SystemExit(f"{name}'s result is {distance:.2f} levels from rewarp's on average")
    calls[COPY] = device.copier((sum(array.nbytes for array in case.inputs) + ours.nbytes) // 2)
    times = [{name: device.seconds(call, count) for name, call in calls.items()} for _ in range(rounds + 1)]
    return {name: min(one[name] for one in times[1:]) for name in calls}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if "cuda" in rw.devices() else "opencl")
    parser.add_argument("-k", default="", metavar="REGEX", help="only the rows whose names match")
    parser.add_argument("--small", action="store_true", help="shrink every row, only to check that all runs")
    options = parser.parse_args()
    device = Cuda() if options.device == "cuda" else OpenCL(options.device)
    print(
        f"{device.name}, through {options.device}"
        + ("" if device.is_gpu else ": NOT A GPU, so these say nothing of one")
    )
    ratios, shares = [], []
    for row in [row for row in ROWS if re.search(options.k, row.name)]:
        times = measure(device, row.case(16), 1, 1) if options.small else measure(device, row.case(1), 7, 20)
        peers = [time for name, time in times.items() if name not in (OURS, COPY)]
        shares.append(times[COPY] / times[OURS])
        ratios += [min(peers) / times[OURS]] if peers else []
        listed = "  ".join(f"{name} {time * 1e6:.1f}" for name, time in times.items())
        print(f"{row.name:68} {shares[-1]:4.0%} of copy", *[f"{ratios[-1]:5.2f}x" for _ in peers[:1]], f" us: {listed}")
    for name, values in (("share of the copy's bandwidth", shares), ("the fastest peer's time over ours", ratios)):
        if values:
            print(f"geometric mean of {name}: {statistics.geometric_mean(values):.2f}")


if __name__ == "__main__":
    main()
