"""SciPy's own tests of `ndimage`, run from where they are installed against `compat.scipy`."""

import re
import subprocess
import sys

MODULES = ["scipy.ndimage.tests.test_interpolation", "scipy.ndimage.tests.test_datatypes"]


def test_scipys_own_tests_pass(pytestconfig):
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-p", "tests.compat.scipy_plugin", "--pyargs"]
    command = [sys.executable, "-m", "pytest", *options, *MODULES]
    process = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stdout[-4000:] + process.stderr
    assert int(re.search(r"(\d+) passed", process.stdout)[1]) > 500
