"""The other side of `emulate`: read calls and their results from standard input, and make them again."""

import faulthandler
import os
import pickle
import sys
from random import Random

import numpy as np

from rewarp import targets
from tests.fuzz.calls import assert_agree

if has_guards := os.name == "posix":
    from tests.fuzz import guards
    from tests.fuzz.settings import Setting


def _results(seed, problems, target):
    if not has_guards:
        yield from (call.make_plainly() for call, _ in problems)
        return
    setting = Setting.draw(Random(seed), target)
    with setting.applied():
        for number, (call, expected) in enumerate(problems):
            guards.settings.vary(number)
            yield setting.make(call, expected)


def main():
    made, target, passed, failed = pickle.load(sys.stdin.buffer), targets.current().name, 0, 0
    assert target.split("+")[0] == sys.argv[1], f"this interpreter chose {target}"
    faulthandler.enable()
    np.seterr(all="ignore")
    if has_guards:
        guards.install()
    for seed, problems in made.items():
        print(f"seed {seed}: {problems[0][0].function}", flush=True)  # in case of a crash
        for (call, expected), actual in zip(problems, _results(seed, problems, target), strict=True):
            try:
                assert_agree(actual, expected)
                passed += 1
            except AssertionError as error:
                print("FAILED", call, error, sep="\n", flush=True)
                failed += 1
    print(f"{target} on {sys.platform}: {passed} calls gave the same bits, and {failed} did not")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
