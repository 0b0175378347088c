"""From a seed to its problems, and the check of one."""

import itertools
from random import Random

import numpy as np

from rewarp import targets
from tests.fuzz import guards, resizing, sampling
from tests.fuzz.calls import assert_agree
from tests.fuzz.settings import Setting

FAMILIES = [
    *(resizing.resize, sampling.warp, resizing.libraries, sampling.remap, resizing.reductions, sampling.grid_sample),
    *(resizing.preprocess, sampling.roi_align, resizing.copies, sampling.rotate, sampling.sample, sampling.affine_grid),
    *(resizing.resize, sampling.warp, resizing.resize, sampling.remap) * 4,
    *(resizing.resize, resizing.libraries, resizing.resize, resizing.reductions),
]


def problems(seed, count):
    """Calls, each with its judge."""
    family = FAMILIES[seed % len(FAMILIES)]
    return itertools.islice(family(Random(seed), np.random.default_rng(seed)), count)


def settings(seed):
    """One for each target."""
    return [Setting.draw(Random(f"{seed} {target.name}"), target.name) for target in targets.runnable()]


def check(number, call, judge, settings, note=lambda place: None):
    """Make the call in every setting. They take turns in being judged, and the others must give the same bits."""
    first = None
    for turn in range(len(settings)):
        note(place := (number + turn) % len(settings))
        guards.settings.vary(number // len(settings) + turn)
        result = settings[place].make(call, first)
        if first is None:
            judge(first := result)
        else:
            assert_agree(result, first)
