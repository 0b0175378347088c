"""All that must make no difference to a result, and how to make a call under it on guarded memory."""

import contextlib
from typing import NamedTuple
from unittest import mock

import numpy as np

import rewarp as rw
from rewarp import targets
from tests.fuzz.guards import Storage

_TARGETS = {target.name: target for target in targets.runnable()}


class Setting(NamedTuple):
    target: str
    threads: int
    source: Storage
    positions: Storage
    out: Storage | None
    is_planned: bool

    @classmethod
    def draw(cls, random, target):
        out = Storage.draw(random, may_swap=False) if random.random() < 0.5 else None
        threads, is_planned = random.choice([1, 1, 1, 1, 2, 3, 8]), random.random() < 0.05
        return cls(target, threads, Storage.draw(random), Storage.draw(random), out, is_planned)

    @contextlib.contextmanager
    def applied(self):
        rw.set_threads(self.threads)
        # So that small calls are shared out and sliced as large ones are.
        limits = mock.patch.multiple(targets.jobs, THREAD_WORK=1000, SLICE_WORK=10_000)
        with targets.use(_TARGETS[self.target]), limits if self.threads > 1 else contextlib.nullcontext():
            yield

    def make(self, call, like=None):
        """`like` has the result's shape and type, for a setting that passes `out`."""
        source, *others = call.arguments
        call = call._replace(arguments=(_stored(source, self.source), *_stored(others, self.positions)))
        make = call.make_by_plan if self.is_planned else call.make
        if call.out is None and (self.out is None or like is None):
            return make()
        blank = np.zeros(like.shape, like.dtype) if call.out is None else call.out.copy()
        if call.out is None and blank.dtype.kind != "V":
            blank.fill(1)
        out, memory = (self.out or Storage()).holding(blank)
        before = memory.tobytes()
        assert make(out) is out
        result, out[...] = out.copy(), blank
        assert memory.tobytes() == before, "wrote between the elements of out"
        return result


def _stored(argument, storage):
    if type(argument) in (tuple, list):
        return type(argument)(_stored(item, storage) for item in argument)
    return storage.holding(argument)[0] if isinstance(argument, np.ndarray) else argument
