"""The command line: parse, call, print. Commands import what they need when they run."""

import sys


def main() -> None:
    if sys.argv[1:] == ["--version"]:
        from bisector import __version__

        print(f"bisector {__version__}")
        return
    from bisector.cli.app import run_app

    run_app()
