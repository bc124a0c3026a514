"""The command line: parse, call, print."""

import gc
import sys

from bisector import __version__, unsupported_system


def main() -> None:
    if sys.argv[1:] == ["--version"]:
        print(f"bisector {__version__}")
        return
    if refusal := unsupported_system():
        from bisector.cli.output import exit_with_error

        exit_with_error(3, refusal)
    gc.disable()  # Until the command is loaded: imports make no garbage to look for.
    from bisector.cli.app import run_app

    run_app()
