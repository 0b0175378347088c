"""Run seeds until the time is up: `python -m tests.fuzz --help`."""

import argparse
import faulthandler
import multiprocessing
import sys
import time
import traceback

import numpy as np

from tests.fuzz import guards, seeds

SEEDS_IN_PROCESS = 64  # compiled code is never freed
SECONDS_FOR_CASE = 300  # beyond which it counts as hanging


def run(options, stop, deadline, progress):
    """In a child, which may crash. `progress` holds the seed, its case, the cases passed and the seeds failed."""
    guards.install()
    np.seterr(all="ignore")
    while progress[0] < stop and time.monotonic() < deadline:
        seed = progress[0]
        settings = seeds.settings(seed)
        for number, (call, judge) in enumerate(seeds.cases(seed, options.cases)):
            if options.case not in (None, number):
                continue
            progress[1] = number
            faulthandler.dump_traceback_later(SECONDS_FOR_CASE, exit=True)
            try:
                seeds.check(number, call, judge, *settings)
            except Exception:
                report(progress, traceback.format_exc(-3), call)
                break
            progress[2] += 1
        progress[0] += 1


def report(progress, what, call):
    progress[3] += 1
    settings = seeds.settings(progress[0])
    print(f"FAILED --seed {progress[0]} --case {progress[1]}", call, *settings, what, sep="\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description="Check random calls on guarded memory against the reference.")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=10**9, help="how many seeds at most")
    parser.add_argument("--seconds", type=float, default=600, help="start no seed after this long")
    parser.add_argument("--cases", type=int, default=300, help="how many for each seed")
    parser.add_argument("--case", type=int, help="run only this case of the first seed")
    options = parser.parse_args()
    faulthandler.enable()
    if options.case is not None:
        options.seeds, options.cases = 1, options.case + 1
    context, deadline = multiprocessing.get_context("fork"), time.monotonic() + options.seconds
    progress, stop = context.RawArray("q", [options.seed, 0, 0, 0]), options.seed + options.seeds
    while progress[0] < stop and time.monotonic() < deadline:
        child = context.Process(
            target=run, args=(options, min(progress[0] + SEEDS_IN_PROCESS, stop), deadline, progress)
        )
        child.start()
        child.join()
        if child.exitcode:
            *_, (call, _) = seeds.cases(progress[0], progress[1] + 1)
            report(progress, f"the process ended with status {child.exitcode}", call)
            progress[0] += 1
        print(f"{progress[2]} cases passed, {progress[3]} seeds failed; go on with --seed {progress[0]}", flush=True)
    return int(progress[3] > 0)


if __name__ == "__main__":
    sys.exit(main())
