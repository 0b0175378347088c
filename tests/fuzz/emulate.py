"""Have another interpreter, such as one under qemu, make the fuzzer's calls and get the same bits as this one.

The calls are drawn here, since drawing them uses arithmetic that may differ between platforms.
"""

import argparse
import pickle
import subprocess
import sys

import numpy as np

from tests.fuzz import seeds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--seeds", type=int, default=len(seeds.FAMILIES), help="how many seeds")
    parser.add_argument("--problems", type=int, default=12, help="how many for each seed")
    parser.add_argument("target", help="the instruction set that the other interpreter must choose")
    parser.add_argument("command", nargs=argparse.REMAINDER, help="that starts it")
    options = parser.parse_args()
    with np.errstate(all="ignore"):
        made = {
            seed: [(call, call.make_plainly()) for call, _ in seeds.problems(seed, options.problems)]
            for seed in range(options.seed, options.seed + options.seeds)
        }
    command = [*options.command, "-m", "tests.fuzz.replay", options.target]
    return subprocess.run(command, input=pickle.dumps(made)).returncode


if __name__ == "__main__":
    sys.exit(main())
