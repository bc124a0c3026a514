"""The table of commands, and the one place where errors become messages and exit statuses."""

import os
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Collection
from importlib import import_module
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from bisector import __version__
from bisector.cli import importing
from bisector.cli.options import SECTIONS
from bisector.cli.output import exit_with_error
from bisector.errors import BisectorError, UsageError, from_os_error
from bisector.masking import mask

# A command's module is loaded only when it is used. It has a function of that name, or an `app`.
COMMANDS = {
    "run": ("run", "Find the first bad or first fixed commit, and write it up."),
    "sweep": ("sweep", "Bring every recipe up to date, and write an index."),
    "status": ("status", "Show what is done, running and left."),
    "check": ("check", "Run repros on their releases, and print the table."),
    "new": ("new", "Draft a recipe from a bug report."),
    "build": ("revision", "Build one revision as a search would."),
    "shell": ("revision", "Open the repro's environment on one revision."),
    "predicate": ("revision", "Test the clone's HEAD, for plain `git bisect run`."),
    "unneeded": ("revision", "Print the sources that slim builds did not need."),
    "report": ("report", "Render stored results again."),
    "demo": ("demo", "Bisect a generated project with a planted crash."),
    "doctor": ("doctor", "Check that this machine can run a bisection."),
    "cache": ("cache", "Show the cache's size by kind, or prune it."),
}
_HELP = """Find the commit that broke it, and the one that fixed it, unattended.

\b
Examples:
  bisector demo
  bisector run --good v1.0 --bad HEAD -- ./repro.sh
  bisector run --issue 10994 --releases-only

Exit status: 0 answered, 1 inconclusive, 2 wrong usage or a bad recipe, 3 the machine or network
failed, 130 interrupted.
"""
# One request to stop often arrives twice: `timeout` signals its child and then the whole group,
# and launchers forward signals. A duplicate must not cut the clean-up short. A later signal may.
_DUPLICATE_SECONDS = 3


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse to let a repeated option silently replace its earlier value."""
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option, times in Counter[Any](given).items():
            has_value = option.secondary_opts or not getattr(option, "is_flag", True)
            if times > 1 and has_value and not option.multiple and not ctx.resilient_parsing:
                name = " or ".join([option.opts[0], *option.secondary_opts])
                raise UsageError(f"{name} is given {times} times.", "Give it once.")
        return super().parse_args(ctx, args)

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """List many options in sections. Typer's own panels exist only in its Rich output."""
        if len(self.params) < 15:
            super().format_options(ctx, formatter)
            return
        sections: dict[str, list[tuple[str, str]]] = {title: [] for title in SECTIONS}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                is_argument = parameter.param_type_name == "argument"
                title = getattr(parameter, "rich_help_panel", None) or "Other options"
                sections["Arguments" if is_argument else title].append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)


def make_app(loaded: Collection[str] = COMMANDS) -> typer.Typer:
    """Make the application. A command that is not `loaded` is only listed."""
    app = typer.Typer(
        help=_HELP,
        callback=_options,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    )
    for name, (module, summary) in COMMANDS.items():
        if name not in loaded:
            app.command(name, short_help=summary)(lambda: None)
            continue
        names = vars(import_module(f"bisector.cli.{module}"))
        command = names.get("app") or names[name]
        if isinstance(command, typer.Typer):
            for inner in command.registered_commands:
                inner.cls = _Command
            app.add_typer(command, name=name, short_help=summary)
        else:
            app.command(name, cls=_Command, short_help=summary)(command)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"bisector {__version__}")
        raise typer.Exit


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
    # A shell that asks for completions passes its words in variables.
    loaded = COMMANDS if "_BISECTOR_COMPLETE" in os.environ else sys.argv[1:3]
    try:
        with from_os_error():
            with importing():
                app = make_app(loaded)
            app(prog_name="bisector")
    except SystemExit as ending:
        # Typer exits while it handles its own error, which it has printed.
        if ending.code == 2 and (message := getattr(ending.__context__, "format_message", None)):
            exit_with_error(2, message(), "See --help.", is_shown=True)
        if ending.code == 130:
            exit_with_error(130, "Interrupted.", is_shown=True)
        raise
    except BisectorError as error:
        exit_with_error(error.exit_status, error.cause, error.cure)
    except KeyboardInterrupt:
        exit_with_error(130, "Interrupted.", is_shown=True)
    except Exception as error:
        # Python's own status would be 1, which tells a script that the search was inconclusive.
        if os.environ.get("BISECTOR_DEBUG"):
            sys.excepthook(type(error), error, error.__traceback__)
        exit_with_error(
            3,
            f"an internal error: {mask(repr(error))}",
            "Every observation so far is stored. "
            "Please report this, with what BISECTOR_DEBUG=1 prints.",
        )


def interrupt_on_signals() -> None:
    """Turn signals into one KeyboardInterrupt, neither doubled nor lost. `nohup` is heeded."""
    raised_at: list[float] = []
    main_thread, previous_hook = threading.get_ident(), sys.unraisablehook

    def interrupt(*_: object) -> None:
        if not raised_at or time.monotonic() - raised_at[-1] > _DUPLICATE_SECONDS:
            raised_at.append(time.monotonic())
            raise KeyboardInterrupt

    def resend_if_dropped(unraisable: "sys.UnraisableHookArgs") -> None:
        """Signal again if the interrupt was raised in a finaliser, where Python drops it.

        This is common, because every call of git ends in a finaliser.
        """
        if unraisable.exc_type is not KeyboardInterrupt:
            previous_hook(unraisable)
            return
        raised_at.clear()
        threading.Timer(0.05, signal.pthread_kill, [main_thread, signal.SIGINT]).start()

    sys.unraisablehook = resend_if_dropped
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if not (number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN):
            signal.signal(number, interrupt)
