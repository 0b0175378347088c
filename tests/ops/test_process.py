"""Threads, fork, signals, memory, exit, imports and the environment."""

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

import rewarp as rw
from tests.support.draw import noise
from tests.support.process import run_python

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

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


def test_eight_callers_get_their_own_results_while_they_compile(rng):
    rw.set_threads(3)
    images = [noise(rng, (400 + 50 * (k % 3), 600, 1 + k % 4)) for k in range(48)]

    def work(x):
        return rw.rotate(rw.resize(x, (500, 700), method=rw.Cubic(-0.6)), int(x[0, 0, 0]))

    with ThreadPoolExecutor(8) as callers:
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


@needs_fork
def test_fork_after_the_pool_has_run():
    assert (
        run_python(FORKING + "print(check_in_child(), np.array_equal(rw.resize(x, (700, 900)), expected))") == "0 True"
    )


COMPILING = "rw.rotate(x[:9, :9], 5, method=rw.Cubic(-turn / 1000), dtype=types[turn % 6])"


@needs_fork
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


@needs_fork
def test_fork_while_another_thread_asks_what_the_cpu_has():
    code = """
    import os, signal, threading, time
    from llvmlite.binding import ffi

    def linger():  # inside llvmlite's own lock
        if not inside.is_set():
            inside.set()
            time.sleep(0.3)

    inside, resize, x = threading.Event(), rw.resize, np.ones((9, 9), np.uint8)
    ffi.register_lock_callback(linger, lambda: None)
    threading.Thread(target=resize, args=(x, (4, 4))).start()
    inside.wait()
    if os.fork() == 0:
        signal.alarm(20)
        os._exit(int(resize(x, (4, 4)).sum()))
    print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert run_python(code) == "16"


@pytest.mark.parametrize("method", sorted({"spawn", "forkserver"} & set(multiprocessing.get_all_start_methods())))
def test_a_plan_goes_to_a_fresh_process(rng, method):
    x = noise(rng, (900, 1200, 3))
    plan = rw.plan(rw.resize, rw.Spec(x.shape, x.dtype), (700, 900), method=rw.Lanczos(2))
    with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as workers:
        assert_array_equal(workers.submit(plan, x).result(), plan(x))


# Each would take many minutes, and a process that does not stop fails the test.
ENDLESS = """
import signal, threading
rw.set_threads({threads})
image = np.random.default_rng(0).integers(0, 256, (1000, 1000, 3), np.uint8)

def call(count):
    x = np.broadcast_to(image, (count, *image.shape))
    return {call}

expected = call(1)
threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    call(2_000_000)
except KeyboardInterrupt:
    print(np.array_equal(call(1), expected))
"""
LONG_CALLS = {
    "resize": "rw.resize(x, (2, 2), layout='NHWC', method='lanczos')",
    "roi_align": "rw.roi_align(x, np.tile([0, 0, 0, 999, 999], (count, 1)), 2, samples=200, layout='NHWC')",
}


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("name", LONG_CALLS)
def test_ctrl_c_stops_a_long_call(name, threads):
    assert run_python(ENDLESS.format(threads=threads, call=LONG_CALLS[name])) == "True"


@needs_fork
def test_a_signal_handler_may_resize_and_fork_in_the_middle_of_a_call():
    code = """
rw.targets.jobs.SLICE_WORK = 100_000
batch, children = np.broadcast_to(x, (60, *x.shape)), []
rw.resize(batch, (700, 900), layout="NHWC")
out = np.zeros((60, *expected.shape), np.uint8)

def handle(*_):
    if out[0].any() and not out[-1].any():
        assert np.array_equal(rw.resize(x, (700, 900)), expected)
        children.append(os.fork())
    else:
        signal.setitimer(signal.ITIMER_PROF, 0.001)

signal.signal(signal.SIGPROF, handle)
signal.setitimer(signal.ITIMER_PROF, 0.001)
is_right = (rw.resize(batch, (700, 900), layout="NHWC", out=out) == expected).all()
if not children[0]:
    os._exit(int(not is_right))
print(is_right, os.waitpid(children[0], 0)[1])
"""
    assert run_python(FORKING + code) == "True 0"


def test_ctrl_c_anywhere_in_a_compilation_leaves_nothing_wrong():
    code = """
    import itertools, sys
    from tests import reference

    def interrupt(frame, event, argument):
        if next(calls) == last:
            raise KeyboardInterrupt

    def check(a):
        for name, arguments in (("resize", [(9, 41)]), ("rotate", [10])):
            actual = getattr(rw, name)(x, *arguments, method=rw.Cubic(a))
            assert abs(actual - getattr(reference, name)(x, *arguments, method=rw.Cubic(a)).clip(0, 255)).max() <= 1

    x, errors = np.random.default_rng(0).integers(0, 256, (13, 37, 3), np.uint8), []
    check(0)
    for turn in range(1, 100):
        calls, last = itertools.count(), int(100 * 1.5**turn)
        try:
            sys.settrace(interrupt)
            check(-turn / 100)
            break
        except KeyboardInterrupt as error:
            errors.append(error)  # which keeps its frames alive, as a notebook does
        finally:
            sys.settrace(None)
        check(-turn / 100)
    print(len(errors) > 5)
    """
    assert run_python(code) == "True"


needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
MEMORY = """
import random, re

def kilobytes(name):
    return int(re.search(name + r":\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@needs_linux
def test_ever_new_sizes_leave_memory_level():
    code = """
x, prepare = np.ones((400, 400, 3), np.uint8), rw.Preprocess(resize=12, crop=8)
sizes = [(height, width) for height in range(1, 401) for width in range(1, 251)]
random.Random(0).shuffle(sizes)
for number, (height, width) in enumerate(sizes):
    part, size = x[:height, :width], (1 + number % 23, 1 + number % 59)
    for _ in range(1 + (number % 5 == 0)):  # a second call is remembered
        if number % 8 == 0:
            rw.warp(part, np.eye(2, 3) * (1 + number / 1e5), size)
        elif number % 8 == 1:
            prepare([part])
        else:
            rw.resize(part, size)
    if number % 25_000 == 24_999:
        print(kilobytes("VmRSS"))
"""
    *_, half, _, end = map(int, run_python(MEMORY + code, REWARP_THREADS="1").split())
    assert end - half < 4000


@needs_linux
def test_argmax_of_a_volume_needs_little_beyond_its_input_and_output():
    code = """
scores = np.empty((100, 128, 128, 128), np.float32)
for number, channel in enumerate(scores):
    channel[...] = -abs(np.arange(128) - number)
before = kilobytes("VmRSS")
classes = rw.resize_argmax(scores, (384, 384, 384), layout="CDHW")
print(kilobytes("VmHWM") - before - classes.nbytes // 1024)
assert (classes == np.minimum(np.arange(384) // 3, 99)).all()
"""
    assert int(run_python(MEMORY + code, REWARP_THREADS="16")) < 200_000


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
