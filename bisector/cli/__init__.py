"""The command line: parse, call, print."""

import sys

from bisector import __version__, unsupported_system


def main() -> None:
    if sys.argv[1:] == ["--version"]:
        print(f"bisector {__version__}")
        return
    if refusal := unsupported_system():
        from bisector.cli.output import exit_with_error

        exit_with_error(3, refusal)
    from bisector.cli.app import run_app

    run_app()
