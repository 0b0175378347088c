"""A short run of the fuzzer, and proof that its guards catch what they are for."""

import signal
import subprocess
import sys

import pytest

from tests.fuzz.seeds import FAMILIES


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


@pytest.mark.parametrize("first", range(0, len(FAMILIES), 8))
def test_random_calls_agree_with_the_reference_on_every_target(first):
    done = python("-m", "tests.fuzz", "--seed", str(first), "--seeds", "8", "--problems", "50", "--patience", "99")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "of 400 problems passed" in done.stdout


@pytest.mark.parametrize(("end", "offset"), [("last", 128), ("first", -1)])
@pytest.mark.parametrize("memory", ["scratch", "lang.load(operands, lang.pointer)"], ids=["scratch", "result"])
def test_a_kernel_that_strays_by_one_byte_crashes(memory, end, offset):
    code = f"""
from rewarp import lang, targets
from rewarp.arrays import kinds
from tests.fuzz import guards

def write(offset, record, operands, task, scratch):
    lang.store({memory} + offset, lang.lift(1, lang.uint8))

guards.install()
guards.settings.end = {end!r}
for offset in (0, 127, {offset}):
    targets.launch(targets.Job(targets.kernel(write, offset), b"", 1, 128, 0, 1), kinds.np.empty(128, "uint8"))
    print(offset, flush=True)
"""
    done = python("-c", code)
    assert done.stdout.split() == ["0", "127"] and -done.returncode in (signal.SIGSEGV, signal.SIGBUS), done.stderr


def test_another_interpreter_gets_the_same_bits():
    done = python("-m", "tests.fuzz.emulate", "--seeds", "2", "portable", "env", "REWARP_ISA=portable", sys.executable)
    assert "24 calls gave the same bits, and 0 did not" in done.stdout, done.stdout + done.stderr
