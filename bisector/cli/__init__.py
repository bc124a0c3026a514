"""The command line: parse, call, print."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from bisector import __version__, unsupported_system


@contextmanager
def importing() -> Iterator[None]:
    """Imports make no garbage to look for, and NumPy would set a thread spinning on each core."""
    threads = {} if "OPENBLAS_NUM_THREADS" in os.environ else {"OPENBLAS_NUM_THREADS": "1"}
    os.environ.update(threads)
    gc.disable()
    yield
    gc.freeze()
    gc.enable()
    for name in threads:  # No repro may inherit it.
        del os.environ[name]


def main() -> None:
    if sys.argv[1:] == ["--version"]:
        print(f"bisector {__version__}")
        return
    if refusal := unsupported_system():
        from bisector.cli.output import exit_with_error

        exit_with_error(3, refusal)
    with importing():
        from bisector.cli.app import run_app

    run_app()
