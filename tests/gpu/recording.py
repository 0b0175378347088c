"""A device that runs nothing, and only notes what it is asked to launch."""

from unittest import mock

from rewarp.arrays import Pointer
from rewarp.ops import devices
from rewarp.targets import settings
from rewarp.targets.gpu import Device, Queue, dialects
from rewarp.targets.gpu.runtime import Compiled


class _Queue(Queue):
    def __init__(self, device):
        self.device = self.key = device

    def allocate(self, _):
        return Pointer(None, 0, self)

    def dispatch(self, source, *_):
        self.device.launched.append(source)

    upload = allocate
    __exit__ = download = copy = empty = lambda *_: None


class Recorder(Device):
    kind, name, dialect, shared_bytes, largest_buffer = "cuda", "a recorder", dialects.CUDA, 48 << 10, 1 << 60

    def __init__(self):
        super().__init__()
        self.launched = []

    def build(self, source):
        return Compiled(source, source, dialects.MOST_THREADS)

    def grid(self, *_):
        return None

    def queue(self):
        return _Queue(self)


def launched_by(call):
    """The CUDA source of each launch that a call on host arrays makes."""
    with mock.patch.object(devices, "_default", Recorder()) as device:
        settings.epoch += 1
        try:
            call()
        finally:
            settings.epoch += 1
    return device.launched
