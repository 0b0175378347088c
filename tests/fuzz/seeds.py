"""From a seed to its problems, and their check."""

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


def check(problems, settings, note):
    """Make numbered problems in every setting. The first result is judged, and the others must have its bits."""
    results = {}
    for turn, setting in enumerate(settings):
        with setting.applied():
            for number, (call, judge) in problems:
                note(number, setting)
                guards.settings.vary(number + turn)
                result = setting.make(call, results.get(number))
                if number in results:
                    assert_agree(result, results[number])
                else:
                    judge(results.setdefault(number, result))
