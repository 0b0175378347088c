"""Run seeds until the time is up: `python -m tests.fuzz --help`."""

import argparse
import ctypes
import faulthandler
import itertools
import multiprocessing
import signal
import sys
import time
import traceback

import numpy as np

from tests.fuzz import guards, pixels, seeds

SEEDS_IN_PROCESS = 32  # compiled code is never freed
BATCH = 25  # problems between changes of setting, which empty the product's caches
SECONDS_FOR_CASE = 120  # of CPU time, beyond which it counts as hanging


class Progress(ctypes.Structure):
    """Shared with the child, so that it outlives a crash."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("seed", "problem", "setting", "passed", "failed"))


def run(options, stop, deadline, progress):
    while progress.seed < stop and time.monotonic() < deadline:
        try:
            _run_seed(options, progress)
        except Exception:
            report(progress, traceback.format_exc(-3).partition(" ACTUAL: ")[0])
        progress.seed += 1


def _run_seed(options, progress):
    def note(number, setting):
        progress.problem, progress.setting = number, settings.index(setting)
        signal.setitimer(signal.ITIMER_PROF, SECONDS_FOR_CASE)

    settings, numbered = seeds.settings(progress.seed), enumerate(seeds.problems(progress.seed, options.problems))
    numbered = itertools.islice(numbered, options.problem, None)
    end = time.process_time() + options.patience
    while time.process_time() < end and (batch := list(itertools.islice(numbered, BATCH))):
        turn = batch[0][0] // BATCH % len(settings)
        seeds.check(batch, settings[turn:] + settings[:turn], note)
        progress.passed += len(batch)


def report(progress, what):
    progress.failed += 1
    *_, (call, _) = seeds.problems(progress.seed, progress.problem + 1)
    setting = seeds.settings(progress.seed)[progress.setting]
    print(f"FAILED --seed {progress.seed} --problem {progress.problem}", call, setting, what, sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description="Check random calls on guarded memory against the reference.")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=10**9, help="how many seeds at most")
    parser.add_argument("--seconds", type=float, default=600, help="start no seed after this long")
    parser.add_argument("--problems", type=int, default=300, help="how many for each seed at most")
    parser.add_argument("--patience", type=float, default=3, help="leave a seed after this many seconds of CPU time")
    parser.add_argument("--problem", type=int, help="run only this problem of the first seed")
    parser.add_argument("--large", action="store_true", help="draw only images of many tiles, which is slow")
    options = parser.parse_args()
    if options.large:
        pixels.BUDGETS = pixels.LARGE_BUDGETS
    if options.problem is not None:
        options.seeds, options.problems = 1, options.problem + 1
    faulthandler.enable()
    guards.install()
    np.seterr(all="ignore")
    context, deadline = multiprocessing.get_context("fork"), time.monotonic() + options.seconds
    progress, stop = context.RawValue(Progress, options.seed), options.seed + options.seeds
    while progress.seed < stop and time.monotonic() < deadline:
        last = min(progress.seed + SEEDS_IN_PROCESS, stop)
        child = context.Process(target=run, args=(options, last, deadline, progress))
        child.start()
        child.join()
        if child.exitcode:
            report(progress, f"the process ended with status {child.exitcode}")
            progress.seed += 1
        passed = f"{progress.passed * len(seeds.settings(0))} cases of {progress.passed} problems passed"
        print(f"{passed}, {progress.failed} seeds failed; go on with --seed {progress.seed}", flush=True)
    return int(progress.failed > 0)


if __name__ == "__main__":
    sys.exit(main())
