"""`bisector build`, `shell` and `predicate`: one revision at a time."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from bisector.cli import options as shared

if TYPE_CHECKING:
    from bisector.model import Run
    from bisector.probe.single import SingleRevision

Rev = Annotated[str, typer.Argument(metavar="REV", help="A tag, a branch or a commit.")]


def build(
    revision: Rev,
    issue: shared.Issue = None,
    recipe: shared.RecipePath = None,
    recipes: shared.Recipes = None,
    repo: shared.Repo = None,
    build_command: shared.BuildCommand = None,
    build_network: shared.BuildNetwork = False,
    defines: shared.Defines = None,
    target: shared.Targets = None,
    jobs: shared.Jobs = None,
    env: shared.Env = None,
    clones: shared.Clones = None,
    clean: Annotated[bool, typer.Option("--clean", help="From an empty build folder.")] = False,
    cache: shared.CacheFolder = None,
    no_sandbox: shared.NoSandbox = False,
) -> None:
    """Build one revision as a search would, and show the first error.

    \b
    Example:
      bisector build --issue 10994 1.2.0
    """
    from bisector.text import printable

    settings: dict[str, Any] = {"defines": defines, "targets": target or None, "jobs": jobs}
    settings |= {"command": build_command, "network": build_network or None}
    settings |= {"cmake": not (build_command or issue or recipe), "env": env, "clones": clones}
    with _single(issue, recipe, recipes, repo, settings, cache, no_sandbox) as single:
        failure = single.build(revision, clean=clean)
    print(printable(single.description))
    _exit_if_failed(single, failure)
    effort = single.effort
    if single.source_folder:
        print(printable(f"Built in {single.source_folder}"))
        print(printable(f"$BISECTOR_BUILD is {single.build_folder}"))
    else:
        print(printable(f"Built in {single.build_folder}"))
    print(f"Units compiled: {effort.units_compiled}. From ccache: {effort.units_from_cache}.")


def shell(
    revision: Rev,
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND…]", help="By default a shell.", show_default=False),
    ] = None,
    issue: shared.Issue = None,
    recipe: shared.RecipePath = None,
    recipes: shared.Recipes = None,
    repo: shared.Repo = None,
    env: shared.Env = None,
    clones: shared.Clones = None,
    build_command: shared.BuildCommand = None,
    build_network: shared.BuildNetwork = False,
    cmake: shared.Cmake = False,
    defines: shared.Defines = None,
    cache: shared.CacheFolder = None,
    no_sandbox: shared.NoSandbox = False,
) -> None:
    """Open the repro's environment on one revision. Nothing written there is kept.

    \b
    Example:
      bisector shell --issue 10994 1.2.0 -- gdb python
    """
    import shlex
    import shutil

    from bisector.repro.snapshot import as_given
    from bisector.text import printable

    settings: dict[str, Any] = {"defines": defines, "cmake": cmake, "env": env, "clones": clones}
    settings |= {"command": build_command, "network": build_network or None}
    with _single(issue, recipe, recipes, repo, settings, cache, no_sandbox) as single:
        if failure := single.build(revision):
            print(printable(f"It does not build: {failure.detail}"), file=sys.stderr)
        repro = as_given(single.recipe).repro
        words = shlex.join(repro.command or ["python", "-m", "pytest", *repro.pytest])
        has_repro = (issue or recipe) and (repro.command or repro.pytest)
        hint = f"\nThe repro is: {words}" if has_repro else ""
        print(printable(single.description + hint), file=sys.stderr)
        default = ["bash", "--norc"] if shutil.which("bash") else ["sh"]
        raise typer.Exit(single.interact(command or default))


def predicate(
    name: Annotated[
        str | None, typer.Argument(metavar="ID", help="A recipe.", show_default=False)
    ] = None,
    issue: shared.Issue = None,
    recipe: shared.RecipePath = None,
    recipes: shared.Recipes = None,
    defines: shared.Defines = None,
    runs: Annotated[int, typer.Option(min=1, help="Passes needed, for a flaky repro.")] = 1,
    fixed: Annotated[
        bool, typer.Option("--fixed", help="Looking for a fix: the bug is 0, and a pass 1.")
    ] = False,
    cache: shared.CacheFolder = None,
    no_sandbox: shared.NoSandbox = False,
) -> None:
    """Test the current clone's HEAD, for plain `git bisect run`.

    Exits 0 on a pass, 1 on the bug, 125 when it cannot tell, and 128 to stop the bisection.

    \b
    Example:
      git bisect run bisector predicate 10994
    """
    from bisector.errors import UsageError
    from bisector.model import Outcome
    from bisector.text import head_and_tail, printable

    if not (name or issue or recipe):
        raise UsageError("No recipe is named.", "Give its ID, or --recipe PATH.")
    settings = {"defines": defines}
    with _single(name or issue, recipe, recipes, ".", settings, cache, no_sandbox) as single:
        run = single.test(single.under_bisection(), runs)
    print(printable(head_and_tail(run.output, 4000)).rstrip())
    print(printable(f"{single.description}: {run.outcome}{run.detail and f' ({run.detail})'}"))
    raise typer.Exit({Outcome.PASS: int(fixed), Outcome.BUG: int(not fixed)}.get(run.outcome, 125))


@contextmanager
def _single(
    issue: str | None,
    path: Path | None,
    suite: Path | None,
    repo: str | None,
    settings: dict[str, Any],
    cache: Path | None,
    no_sandbox: bool,
) -> Iterator["SingleRevision"]:
    from bisector.cli.choosing import Overrides, chosen_recipe, cmake_options
    from bisector.cli.terminal import PlainProgress
    from bisector.context import Context
    from bisector.probe.single import SingleRevision
    from bisector.store.cache import Cache

    settings["options"] = cmake_options(settings.pop("defines"))
    cmake = settings.pop("cmake", False)
    source = {"repo": repo, "clones": settings.pop("clones", None) or None}
    repro = {"pass_env": settings.pop("env", None) or None}
    if not (issue or path):
        source |= {"good": "HEAD", "bad": "HEAD"}
        repro |= {"command": ["true"]}
    recipe = chosen_recipe(issue, path, suite, Overrides(source, repro, settings, cmake))
    options = shared.search_options(unconfined=no_sandbox)
    with Context(Cache(cache), options, PlainProgress()) as context:
        yield SingleRevision(context, recipe)


def _exit_if_failed(single: "SingleRevision", failure: "Run | None") -> None:
    from bisector.builders.logs import around_first_error
    from bisector.text import printable

    if failure:
        log = single.keep_log(failure)
        excerpt = around_first_error(failure.output)
        print(
            printable(f"\n{excerpt}\n\nIt does not build: {failure.detail}\nThe whole log: {log}")
        )
        raise typer.Exit(1)
