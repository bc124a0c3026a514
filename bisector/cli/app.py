"""The commands, and the one place where errors become messages and exit statuses."""

import os
import sys
from typing import Annotated

import typer

from bisector import __version__
from bisector.cli.cache import cache_app
from bisector.cli.check import check
from bisector.cli.demo import demo
from bisector.cli.doctor import doctor
from bisector.cli.help_sections import SectionedCommand
from bisector.cli.interrupts import interrupt_on_signals
from bisector.cli.new import new
from bisector.cli.report import report
from bisector.cli.revision import build, predicate, shell
from bisector.cli.run import run
from bisector.cli.status import status
from bisector.cli.sweep import sweep
from bisector.cli.unneeded import unneeded
from bisector.errors import BisectorError, from_os_error
from bisector.masking import mask

_ABORT_BISECTION = 128
_HELP = """Find the commit that broke it, and the one that fixed it, unattended.

\b
Examples:
  bisector demo
  bisector run --issue 10994 --releases-only
  bisector run --good v1.0 --bad HEAD --cmake -- ./repro.sh

Exit status: 0 answered, 1 inconclusive, 2 wrong usage or a bad recipe, 3 the machine or network
failed, 130 interrupted.
"""

app = typer.Typer(
    help=_HELP,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    no_args_is_help=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command(cls=SectionedCommand)(run)
for command in (
    sweep,
    status,
    check,
    new,
    build,
    shell,
    predicate,
    unneeded,
    report,
    demo,
    doctor,
):
    app.command()(command)
app.add_typer(cache_app, name="cache")


def _print_version(asked: bool) -> None:
    if asked:
        print(f"bisector {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def run_app() -> None:
    """Run the command line, and turn every error into a message and an exit status."""
    interrupt_on_signals()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        with from_os_error():
            app(prog_name="bisector")
    except SystemExit as ending:
        _exit(ending.code)
    except BisectorError as error:
        from bisector.text import printable

        print(printable(f"bisector: {error}"), file=sys.stderr)
        _exit(error.exit_status)
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        # Python's own status would be 1, which tells a script that the search was inconclusive.
        if os.environ.get("BISECTOR_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        print(
            f"bisector: an internal error: {mask(repr(error))}\n"
            "Every observation so far is stored. "
            "Please report this, with what BISECTOR_DEBUG=1 prints.",
            file=sys.stderr,
        )
        _exit(3)


def _exit(status: str | int | None) -> None:
    # To `git bisect run`, 2 and 3 would mean that this commit is bad.
    would_mean_bad = sys.argv[1:2] == ["predicate"] and status in (2, 3)
    sys.exit(_ABORT_BISECTION if would_mean_bad else status)
