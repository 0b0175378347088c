"""Run seeds until the time is up: `python -m tests.fuzz --help`."""

import argparse
import ctypes
import faulthandler
import multiprocessing
import signal
import sys
import time
import traceback

import numpy as np

from tests.fuzz import guards, seeds

SEEDS_IN_PROCESS = 64  # compiled code is never freed
SECONDS_FOR_PROBLEM = 120  # of CPU time, beyond which it counts as hanging


class Progress(ctypes.Structure):
    """Shared with the child, so that it outlives a crash."""

    _fields_ = tuple((name, ctypes.c_int64) for name in ("seed", "problem", "setting", "passed", "failed"))


def run(options, stop, deadline, progress):
    while progress.seed < stop and time.monotonic() < deadline:
        settings = seeds.settings(progress.seed)
        for number, (call, judge) in enumerate(seeds.problems(progress.seed, options.problems)):
            if options.problem not in (None, number):
                continue
            progress.problem = number
            signal.setitimer(signal.ITIMER_PROF, SECONDS_FOR_PROBLEM)
            try:
                seeds.check(number, call, judge, settings, lambda place: setattr(progress, "setting", place))
            except Exception:
                report(progress, traceback.format_exc(-3).partition(" ACTUAL: ")[0], call)
                break
            progress.passed += 1
        progress.seed += 1


def report(progress, what, call):
    progress.failed += 1
    setting = seeds.settings(progress.seed)[progress.setting]
    print(f"FAILED --seed {progress.seed} --problem {progress.problem}", call, setting, what, sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description="Check random calls on guarded memory against the reference.")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=10**9, help="how many seeds at most")
    parser.add_argument("--seconds", type=float, default=600, help="start no seed after this long")
    parser.add_argument("--problems", type=int, default=300, help="how many for each seed")
    parser.add_argument("--problem", type=int, help="run only this problem of the first seed")
    options = parser.parse_args()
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
            *_, (call, _) = seeds.problems(progress.seed, progress.problem + 1)
            report(progress, f"the process ended with status {child.exitcode}", call)
            progress.seed += 1
        passed = f"{progress.passed * len(seeds.settings(0))} cases of {progress.passed} problems passed"
        print(f"{passed}, {progress.failed} seeds failed; go on with --seed {progress.seed}", flush=True)
    return int(progress.failed > 0)


if __name__ == "__main__":
    sys.exit(main())
