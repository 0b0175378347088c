"""Threads, fork, exit, imports and the environment."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

import rewarp as rw
from tests.support.draw import noise
from tests.support.process import run_python

# Large enough to wake the pool. A child that hangs is ended by its own alarm.
FORKING = """
import os, signal, threading
rw.set_threads(3)
x = np.random.default_rng(0).integers(0, 256, (900, 1200, 3), np.uint8)
expected = rw.resize(x, (700, 900))

def check_in_child():
    child = os.fork()
    if child == 0:
        signal.alarm(60)
        rw.resize(x[:9, :9, 0].astype("int16"), (4, 4), method="nearest")  # compiles
        os._exit(0 if np.array_equal(rw.resize(x, (700, 900)), expected) else 1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
"""


def test_concurrent_callers_get_their_own_results(rng):
    rw.set_threads(3)
    images = [noise(rng, (400 + 50 * (k % 3), 600, 3)) for k in range(24)]

    def work(x):
        return rw.rotate(rw.resize(x, (500, 700), method=rw.Cubic(-0.6)), int(x[0, 0, 0]))

    with ThreadPoolExecutor(6) as callers:
        results = list(callers.map(work, images))
    for x, result in zip(images, results, strict=True):
        assert_array_equal(result, work(x))


def test_one_plan_serves_concurrent_callers_while_the_thread_count_changes(rng):
    plan = rw.plan(rw.resize, rw.Spec((600, 800, 3), "uint8"), (450, 700))
    images = [noise(rng, (600, 800, 3)) for _ in range(24)]

    def work(x):
        rw.set_threads(1 + int(x[0, 0, 0]) % 4)
        return plan(x)

    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(work, images))
    for x, result in zip(images, results, strict=True):
        assert_array_equal(result, plan(x))


def test_fork_after_the_pool_has_run():
    assert (
        run_python(FORKING + "print(check_in_child(), np.array_equal(rw.resize(x, (700, 900)), expected))") == "0 True"
    )


COMPILING = "rw.rotate(x[:9, :9], 5, method=rw.Cubic(-turn / 1000), dtype=types[turn % 6])"


@pytest.mark.parametrize("work", [COMPILING, "rw.resize(x, (700, 900))"], ids=["compiles", "resizes"])
def test_fork_while_another_thread(work):
    code = f"""
types = ["uint8", "int8", "uint16", "int16", "float32", "float64"]
started, finished = threading.Event(), threading.Event()

def keep_busy(turn=0):
    while not finished.is_set():
        started.set()
        turn += 1
        {work}

threading.Thread(target=keep_busy).start()
started.wait()
print([check_in_child() for _ in range(4)])
finished.set()
"""
    assert run_python(FORKING + code) == "[0, 0, 0, 0]"


def test_exit_while_a_daemon_thread_is_in_a_kernel():
    code = """
    import threading
    rw.set_threads(3)
    x, running = np.ones((1500, 2000, 3), np.uint8), threading.Event()

    def keep_busy():
        while True:
            rw.resize(x, (1400, 1900))
            running.set()

    threading.Thread(target=keep_busy, daemon=True).start()
    print(running.wait())
    """
    assert run_python(code) == "True"


def test_a_call_from_an_exit_handler():
    code = """
    import atexit
    rw.set_threads(3)
    atexit.register(lambda: print(rw.resize(np.ones((900, 1200), np.uint8), (1000, 1000)).sum()))
    """
    assert run_python(code) == "1000000"


@pytest.mark.parametrize(
    ("environment", "count"), [({"REWARP_THREADS": "5", "OMP_NUM_THREADS": "3"}, "5"), ({"OMP_NUM_THREADS": "3"}, "3")]
)
def test_the_thread_count_comes_from_the_environment(environment, count):
    assert run_python("print(rw.get_threads())", **environment) == count


def test_the_thread_count_defaults_to_at_most_the_cores():
    assert 1 <= int(run_python("print(rw.get_threads())")) <= os.cpu_count()


def test_the_instruction_set_can_be_capped():
    code = "print(rw.plan(rw.resize, rw.Spec((9, 9), 'uint8'), (4, 4)).explain())"
    assert "portable" in run_python(code, REWARP_ISA="portable")


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(AssertionError, match=r"ValueError: .*REWARP_ISA"):
        run_python("rw.resize(np.ones((9, 9), np.uint8), (4, 4))", REWARP_ISA="mmx")


def test_no_framework_is_imported():
    code = """
    import sys
    rw.rotate(rw.resize(np.ones((9, 9), np.uint8), (4, 4), like="pillow"), 10)
    print(sorted({"torch", "PIL", "cv2", "scipy", "cupy", "dask", "pyopencl", "onnx", "ml_dtypes"} & set(sys.modules)))
    """
    assert run_python(code) == "[]"
