"""Runs rows in one process per thread count, because most peers size their pools once, from the environment."""

import multiprocessing
import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool

from benchmarks.measure import Timing, measure
from benchmarks.work import Row, Settings

THREAD_VARIABLES = [
    "REWARP_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "VIPS_CONCURRENCY",
    "OPENCV_FOR_THREADS_NUM",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
]
# fast_image_resize stops at AVX2 by itself. onnxruntime, pic-scale, kornia-rs and libvips are left uncapped.
AVX2_CAPS = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "OPENCV_CPU_DISABLE": "AVX512-SKX,AVX512-CLX,AVX512-ICL",
    "OPENCV_IPP": "avx2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def capped() -> bool:
    return os.environ.get("REWARP_ISA") == "avx2"


def new_worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def measure_all(rows: Iterable[Row], settings: Settings) -> Iterator[Timing]:
    """Each row's timing in turn. A row that raises or crashes gets an error, and the rest still run."""
    os.environ.update(dict.fromkeys(THREAD_VARIABLES, str(settings.threads)), OPENBLAS_NUM_THREADS="1")
    if capped():
        os.environ.update(AVX2_CAPS)
    worker = new_worker()
    try:
        for row in rows:
            try:
                yield worker.submit(measure, row, settings).result()
            except BrokenProcessPool:
                worker = new_worker()
                yield Timing(errors=["the process crashed"])
            except Exception as error:
                yield Timing(errors=[f"a peer failed: {type(error).__name__}: {error}"])
    finally:
        worker.shutdown()
