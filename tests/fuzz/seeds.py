"""From a seed to its cases, and the check of one."""

import itertools
from random import Random

import numpy as np

from rewarp import targets
from tests.fuzz import resizing, sampling
from tests.fuzz.calls import Setting, assert_agree, set_memory

FAMILIES = [
    *(resizing.resize, sampling.warp, resizing.libraries, sampling.remap, resizing.reductions, sampling.grid_sample),
    *(resizing.preprocess, sampling.roi_align, resizing.copies, sampling.rotate, sampling.sample, sampling.affine_grid),
    *(resizing.resize, sampling.warp, resizing.resize, sampling.remap) * 4,
    *(resizing.resize, resizing.libraries, resizing.resize, resizing.reductions),
]


def cases(seed, count):
    """Calls, each with its judge."""
    family = FAMILIES[seed % len(FAMILIES)]
    return itertools.islice(family(Random(seed), np.random.default_rng(seed)), count)


def settings(seed):
    """One on the best target, and one on any."""
    random, names = Random(f"settings {seed}"), [target.name for target in targets.runnable()]
    return Setting.draw(random, names[0]), Setting.draw(random, random.choice(names))


def check(number, call, judge, first, second):
    """Make the call in both settings, which alternate in being judged; the other must give the same bits."""
    first, second = (second, first) if number & 4 else (first, second)
    set_memory(number)
    result = first.make(call)
    set_memory(number + 1)
    again = second.make(
        call, np.ones(result.shape, result.dtype) if result.dtype.kind != "V" else np.zeros_like(result)
    )
    judge(result)
    assert_agree(again, result)
