"""A fresh interpreter, for behaviour that belongs to a whole process."""

import os
import subprocess
import sys
import textwrap

SETTINGS = ("REWARP_THREADS", "OMP_NUM_THREADS", "REWARP_ISA")


def run_python(code, **environment):
    """Run `code` with `np` and `rw` imported and only the given settings, and return what it printed."""
    inherited = {name: value for name, value in os.environ.items() if name not in SETTINGS}
    command = [sys.executable, "-c", "import numpy as np\nimport rewarp as rw\n" + textwrap.dedent(code)]
    done = subprocess.run(command, env=inherited | environment, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0 and "Traceback" not in done.stderr, done.stderr
    return done.stdout.strip()
