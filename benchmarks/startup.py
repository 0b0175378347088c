"""Start-up time. Run as a program, it prints one fresh process's figures."""

import json
import os
import subprocess
import sys
import tempfile
import time

import numpy as np

LIMITS = {"import and first resize": 0.4, "further kernel: cubic float32 resize": 0.15, "further kernel: warp": 0.15}


def measure_startup(rounds: int) -> dict[str, float]:
    """The best of several fresh processes, in seconds beyond importing NumPy. Bytecode is cached, as pip leaves it."""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
        command = [sys.executable, "-m", __name__]
        runs = [json.loads(subprocess.check_output(command, env=environment)) for _ in range(rounds + 1)]
    return dict(zip(LIMITS, np.min(runs, axis=0).tolist(), strict=True))


def main() -> None:
    image = np.random.default_rng(0).integers(0, 256, (375, 500, 3), np.uint8)
    floats, matrix = image.astype(np.float32), np.array([[0.9, 0.3, -20], [-0.3, 0.9, 40]])
    marks = [time.perf_counter()]
    import rewarp as rw

    rw.resize(image, (224, 224))
    marks.append(time.perf_counter())
    rw.resize(floats, (224, 224), method="cubic")
    marks.append(time.perf_counter())
    rw.warp(image, matrix)
    marks.append(time.perf_counter())
    print(np.diff(marks).tolist())


if __name__ == "__main__":
    main()
