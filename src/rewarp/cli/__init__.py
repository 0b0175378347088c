"""The command line. It needs the extra `cli`, and for Zarr the extra `dask` too."""

import signal
import sys


def main() -> None:
    try:
        from rewarp.cli.app import app
    except ModuleNotFoundError as error:
        sys.exit(f"rewarp: the command line needs {error.name}; pip install 'rewarp[cli]'")
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that unfinished work is cleared away, as on Ctrl-C
    app(prog_name="rewarp")
