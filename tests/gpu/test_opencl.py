"""PyOpenCL's arrays and queues, the limits of a device, and Oclgrind's checks."""

import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rewarp as rw
from rewarp.compat import opencv, scipy, tensorflow, tvm
from rewarp.ops import devices
from tests.gpu.conftest import require
from tests.gpu.families import BOXES, LEAN, TURN, assert_like_the_cpu, make
from tests.support.draw import noise
from tests.support.process import run_python

cl = pytest.importorskip("pyopencl")
cl_array, tools = pytest.importorskip("pyopencl.array"), pytest.importorskip("pyopencl.tools")
SIZE = (7, 12)
OCLGRIND_TESTS = ["tests/gpu/test_families.py", "tests/gpu/test_gradients.py::test_first_derivatives[opencl-roi-max]"]


@pytest.fixture
def context():
    return devices.named(require("opencl")).context


@pytest.fixture
def put(context):
    queue = cl.CommandQueue(context)
    return lambda array, **options: cl_array.to_device(queue, array, **options)


@pytest.fixture
def limited(context):
    """Makes a device of the same hardware, with other limits, and returns how to put an array there."""
    from rewarp.targets.gpu import opencl

    def limit(**limits):
        queue = cl.CommandQueue(cl.Context(context.devices))
        vars(opencl._device_of(queue.context, queue.device)).update(limits)
        return lambda array: cl_array.to_device(queue, array)

    return limit


@pytest.fixture
def image(rng):
    return noise(rng, (11, 16))


def test_views_keep_their_offsets_and_strides(rng, put):
    x, canvas = noise(rng, (12, 20, 4)), noise(rng, (9, 15, 4))
    there, out = put(x), put(canvas)
    for view in (np.s_[1:, 3:], np.s_[::-1, ::2]):
        rw.resize(there[view], SIZE, out=out[1:8, 2:14])
        rw.resize(x[view], SIZE, out=canvas[1:8, 2:14])
        assert_array_equal(out.get(), canvas)


@pytest.mark.parametrize(
    "operation", [lambda x: rw.resize(x, SIZE), lambda x: rw.warp(x, TURN)], ids=["resize", "warp"]
)
def test_an_array_may_start_at_any_element(rng, put, operation):
    flat = noise(rng, 11 * 16 * 4 + 1)
    assert_array_equal(operation(put(flat)[1:].reshape(11, 16, 4)).get(), operation(flat[1:].reshape(11, 16, 4)))


@pytest.mark.parametrize("memory", ["plain", "pool", "virtual"])
def test_the_result_has_the_arrays_allocator_and_out_may_be_the_source(context, image, memory):
    queue = cl.CommandQueue(context)
    if memory == "virtual" and not cl.characterize.has_coarse_grain_buffer_svm(queue.device):
        pytest.skip("the device has no shared virtual memory")
    allocator = {
        "plain": lambda: None,
        "pool": lambda: tools.MemoryPool(tools.ImmediateAllocator(queue)),
        "virtual": lambda: tools.SVMAllocator(context, queue=queue),
    }[memory]()
    x, expected = cl_array.to_device(queue, image, allocator=allocator), rw.warp(image, TURN)
    result = rw.warp(x, TURN)
    assert result.allocator is allocator and rw.warp(x, TURN, out=x) is x
    assert_array_equal(result.get(), expected)
    assert_array_equal(x.get(), expected)


def test_a_call_waits_for_its_arrays_on_the_device_and_not_on_the_host(context, image):
    queue, other = cl.CommandQueue(context), cl.CommandQueue(context)
    x, matrix, gate = (
        cl_array.empty(queue, image.shape, image.dtype),
        cl_array.to_device(queue, TURN),
        cl.UserEvent(context),
    )
    x.add_event(cl.enqueue_copy(other, x.data, image, wait_for=[gate], is_blocking=False))
    other.flush()
    result = rw.warp(x, matrix)
    gate.set_status(cl.command_execution_status.COMPLETE)
    assert_array_equal(result.get(other), rw.warp(image, TURN))


def test_options_may_be_on_the_device(image, put):
    size, angle, fill = put(np.array(SIZE)), put(np.array([0, 17.5]))[1], put(np.float32([9]))
    for step in range(3):
        assert_array_equal(rw.resize(put(image), size).get(), rw.resize(image, np.add(SIZE, step)))
        size += 1
    assert_array_equal(rw.rotate(put(image), angle, fill=fill).get(), rw.rotate(image, 17.5, fill=9))


def test_the_result_is_where_the_image_is(image, put):
    maps = np.float32(np.dstack(np.indices(SIZE)) * 1.3).copy()
    expected, out = rw.remap(image, maps), put(np.zeros(SIZE, np.uint8))
    assert_array_equal(rw.remap(put(image), maps).get(), expected)
    assert type(rw.remap(image, put(maps))) is np.ndarray
    assert_array_equal(rw.remap(image, maps, out=out).get(), expected)
    assert_array_equal(rw.remap(put(image), maps, out=np.zeros(SIZE, np.uint8)), expected)
    assert rw.resize(put(image), (0, 3)).shape == (0, 3)


@pytest.mark.parametrize("shape", [(2, 3), (3, 3), (3, 4), (4, 4)])
def test_matrices_are_inverted_on_the_device(rng, put, shape):
    rank = shape[1] - 1
    x, layout = noise(rng, (70, 4, 5, 6)[: rank + 1], "float32"), "N" + "DHW"[-rank:]
    matrices = (np.eye(*shape) + rng.normal(0, 0.03, (70, *shape))).astype(np.float32)
    assert_allclose(rw.warp(put(x), put(matrices), layout=layout).get(), rw.warp(x, matrices, layout=layout), atol=1e-3)


@pytest.mark.parametrize("matrix", [TURN * [[1], [0]], LEAN * [[1], [1], [0]], TURN * np.nan, TURN * np.inf])
def test_a_bad_matrix_on_the_device_gives_the_fill(image, put, matrix):
    assert (rw.warp(put(image), put(matrix), fill=5).get() == 5).all()


def test_bad_boxes_on_the_device_end_and_leave_the_others_alone(rng, put):
    x, boxes = (
        noise(rng, (2, 9, 14, 8), "float32"),
        np.float32([*BOXES, [9, 0, 0, 1e30, 4], [np.nan] * 5, [-1, 0, 0, 4, np.inf]]),
    )
    assert_array_equal(
        rw.roi_align(put(x), put(boxes), 3, layout="NHWC").get()[:2], rw.roi_align(x, BOXES, 3, layout="NHWC")
    )


DROP_INS = {
    "opencv": lambda x: opencv.resize(x, (12, 7), interpolation=opencv.INTER_AREA),
    "scipy-zoom": lambda x: scipy.zoom(x, 1.5, order=1),
    "scipy-rotate": lambda x: scipy.rotate(x, 17),
    "tensorflow": lambda x: tensorflow.crop_and_resize(x.reshape(1, 11, 16, 1), [[0, 0.1, 0.9, 1.2]], [0], SIZE),
    "tvm": lambda x: tvm.roi_align(x.reshape(1, 1, 11, 16), [[0, 1, 2, 9, 8]], 3, 1.0),
}


@pytest.mark.parametrize("name", DROP_INS)
def test_drop_ins_keep_an_array_on_its_device(image, put, name):
    assert_array_equal(DROP_INS[name](put(image)).get(), DROP_INS[name](image))


def test_threads_share_a_device(rng, context):
    images = noise(rng, (24, 11, 16))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda image: rw.resize(image, SIZE, device="opencl"), images))
    assert_array_equal(results, rw.resize(images, SIZE, layout="NHW"))


@pytest.mark.parametrize("name", ["resize-dot-products", "preprocess", "warp-spline", "warp-antialiased"])
def test_small_work_groups_and_grids(limited, name):
    assert_like_the_cpu(name, make(name, limited(most_threads=24, most_blocks=(1, 2, 1))).get())


def test_little_local_memory(limited):
    put = limited(shared_bytes=64)
    assert_like_the_cpu("resize-dot-products", make("resize-dot-products", put).get())
    with pytest.raises(MemoryError, match="local memory"):
        make("warp-spline", put)


def test_without_float64(limited):
    put = limited(has_float64=False)
    for name in (
        "resize-planes",
        "preprocess",
        "acl-nchw",
        "acl-nhwc",
        "acl-half",
        "opencv-remap",
        "remap-transparent",
    ):
        assert_like_the_cpu(name, make(name, put).get())
    with pytest.raises(TypeError, match="needs float64"):
        make("warp-bytes", put)


def test_an_array_beyond_the_largest_allocation_is_refused(image, limited):
    with pytest.raises(MemoryError, match="takes 1000"):
        rw.resize(limited(largest_buffer=1000)(image), (40, 40))


def test_errors(context, image, put):
    x, stranger = put(image), cl_array.to_device(cl.CommandQueue(cl.Context(context.devices)), image)
    for call, error, words in [
        (lambda: rw.resize(x, SIZE, device="cpu"), ValueError, "move them first"),
        (lambda: rw.resize(x.with_queue(None), SIZE), ValueError, "no queue"),
        (lambda: rw.warp(x, TURN, out=stranger), ValueError, "different contexts"),
        (lambda: rw.resize(x.reshape(-1)[1:97].view(np.uint16).reshape(6, 8), SIZE), ValueError, "not aligned"),
        (lambda: rw.resize(image, SIZE, device="opencl:99"), ValueError, "the last one here"),
        (lambda: rw.resize(image, SIZE, device="opencl:x"), ValueError, "use one of"),
        (lambda: rw.warp(x, put(np.eye(2))), ValueError, "2x3"),
        (lambda: rw.resize(put(np.zeros((300, 300), np.int32)), (2, 2), method="label"), ValueError, "in steps"),
        (lambda: scipy.zoom(x, 2, np.int64), TypeError, "a device takes"),
    ]:
        with pytest.raises(error, match=words):
            call()


@pytest.mark.parametrize(
    ("lack", "words"),
    [
        ("sys.modules['pyopencl'] = None", "extra [opencl]"),
        ("import pyopencl; pyopencl.get_platforms = list", "pocl-opencl-icd"),
    ],
    ids=["package", "driver"],
)
def test_what_is_missing_is_named(lack, words):
    code = f"""
        import sys; {lack}
        try:
            rw.resize(np.zeros((4, 4)), (2, 2), device="opencl")
        except ValueError as error:
            print(error, "opencl" in rw.devices())
    """
    printed = run_python(code)
    assert words in printed and printed.endswith("False")


def oclgrind(log, *arguments):
    """What Oclgrind reports of a run of Python, and what that printed."""
    if not shutil.which("oclgrind"):
        pytest.skip("Oclgrind is not installed")
    options = ["--data-races", "--uniform-writes", "--num-threads", "1", "--log", log]
    done = subprocess.run(["oclgrind", *options, sys.executable, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return log.read_text()[:4000], done.stdout


def test_oclgrind_finds_no_race_and_no_access_out_of_range(tmp_path):
    report, printed = oclgrind(tmp_path / "log", "-m", "pytest", "-q", "-p", "no:cacheprovider", *OCLGRIND_TESTS)
    assert report == "" and "skipped" not in printed


def test_oclgrind_notices_a_missing_barrier(tmp_path):
    code = """
import numpy, rewarp, rewarp.lang.blocks
rewarp.lang.blocks.barrier = lambda: None
rewarp.resize(numpy.zeros((4, 4), "float32"), (8, 8), device="opencl")
"""
    assert "data race" in oclgrind(tmp_path / "log", "-c", code)[0]


def test_a_forked_child_refuses_its_parents_driver_instead_of_hanging():
    require("opencl")
    code = """
        import os, signal
        x = np.ones((9, 9), np.uint8)
        for _ in range(2):
            rw.resize(x, (4, 4), device="opencl")
        if os.fork() == 0:
            signal.alarm(60)
            for size in (4, 5):  # a call that is remembered, and a new one
                try:
                    rw.resize(x, (size, size), device="opencl")
                except ValueError as error:
                    print("spawn" in str(error))
            print(rw.resize(x, (4, 4)).sum(), flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(code).split() == ["True", "True", "16"]
