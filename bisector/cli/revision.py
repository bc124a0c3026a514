"""`bisector build`, `shell`, `predicate` and `unneeded`: a recipe at work with no search."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from bisector.builders import builder_for
from bisector.cli import options as shared
from bisector.cli.choosing import chosen_recipe, recipe_path
from bisector.cli.flags import Keys, with_flags
from bisector.cli.progress import PlainProgress
from bisector.context import Context, Options
from bisector.diagnosis.build_log import around_first_error
from bisector.engine.runs import ObservationLog
from bisector.errors import UsageError
from bisector.model import Outcome
from bisector.probe.checks import repro_key_of
from bisector.probe.single import SingleRevision
from bisector.progress import Progress
from bisector.recipe.schema import Recipe
from bisector.repro.inputs import as_given
from bisector.store.cache import Cache
from bisector.store.database import Database
from bisector.text import head_and_tail, printable

Rev = Annotated[str, typer.Argument(metavar="REV", help="A tag, a branch or a commit.")]

_SOURCE_FLAGS = ("--repo", "--clones", "--cherry-pick", "--patch")
_BUILD_FLAGS = (
    *_SOURCE_FLAGS,
    "--env",
    "--install",
    "--build",
    "--build-network",
    "-D",
    "--target",
)
_UNNEEDED = "# Sources that slim builds start without. Name this file as `unneeded` under [build]."


@with_flags(*_BUILD_FLAGS, "--jobs")
def build(
    keys: Keys,
    revision: Rev,
    issue: shared.Issue = None,
    recipe: shared.RecipePath = None,
    recipes: shared.Recipes = None,
    clean: Annotated[
        bool, shared.option("--clean", shared.BUILDING, "Start from an empty build folder.")
    ] = False,
    cache: shared.CacheFolder = None,
    no_sandbox: shared.NoSandbox = False,
) -> None:
    """Build one revision as a search would, and show the first error.

    \b
    Example:
      bisector build --issue 10994 1.2.0
    """
    path = recipe_path(issue, recipe, recipes)
    is_chosen = "command" in keys.get("build", ()) or "install" in keys.get("repro", ())
    chosen = _recipe(path, keys, cmake=not (path or is_chosen))
    with _single(chosen, cache, Options.with_variables(unconfined=no_sandbox)) as single:
        failure = single.build(revision, clean=clean)
    print(printable(single.description))
    if failure:
        print(printable(f"\n{around_first_error(failure.output)}\n"))
        print(printable(f"It does not build: {failure.detail}"))
        print(printable(f"The whole log: {single.keep_log(failure)}"))
        raise typer.Exit(1)
    effort = single.effort
    if single.source_folder:
        print(printable(f"Built in {single.source_folder}"))
        print(printable(f"$BISECTOR_BUILD is {single.build_folder}"))
    else:
        print(printable(f"Built in {single.build_folder}"))
    print(f"Units compiled: {effort.units_compiled}. From ccache: {effort.units_from_cache}.")


@with_flags(*_BUILD_FLAGS)
def shell(
    keys: Keys,
    revision: Rev,
    command: Annotated[
        list[str] | None,
        typer.Argument(metavar="[-- COMMAND…]", help="By default a shell.", show_default=False),
    ] = None,
    issue: shared.Issue = None,
    recipe: shared.RecipePath = None,
    recipes: shared.Recipes = None,
    cmake: shared.Cmake = False,
    network: shared.Network = False,
    write: shared.Write = None,
    cache: shared.CacheFolder = None,
    no_sandbox: shared.NoSandbox = False,
) -> None:
    """Open the repro's environment on one revision. Nothing written there is kept.

    \b
    Example:
      bisector shell --issue 10994 1.2.0 -- gdb python
    """
    chosen = _recipe(recipe_path(issue, recipe, recipes), keys, cmake=cmake)
    options = Options.with_variables(
        unconfined=no_sandbox, network=network, writable=tuple(write or ())
    )
    with _single(chosen, cache, options) as single:
        if failure := single.build(revision):
            print(printable(f"It does not build: {failure.detail}"), file=sys.stderr)
        repro = as_given(single.recipe).repro
        words = shlex.join(repro.command or ["python", "-m", "pytest", *repro.pytest])
        has_repro = (issue or recipe) and (repro.command or repro.pytest)
        hint = f"\nThe repro is: {words}" if has_repro else ""
        print(printable(single.description + hint), file=sys.stderr)
        default = ["bash", "--norc"] if shutil.which("bash") else ["sh"]
        raise typer.Exit(single.interact(command or default))


@with_flags("-D", "--install")
def predicate(
    keys: Keys,
    name: Annotated[
        str | None, typer.Argument(metavar="ID", help="A recipe.", show_default=False)
    ] = None,
    issue: shared.Issue = None,
    recipe: shared.RecipePath = None,
    recipes: shared.Recipes = None,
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
    if not (name or issue or recipe):
        raise UsageError("No recipe is named.", "Give its ID, or --recipe PATH.")
    if name and issue:
        raise UsageError("Both ID and --issue name a recipe.", "Give one of them.")
    path = recipe_path(name or issue, recipe, recipes)
    chosen = chosen_recipe(path, keys | {"source": {"repo": "."}})
    with _single(chosen, cache, Options.with_variables(unconfined=no_sandbox)) as single:
        run = single.test(single.under_bisection(), runs)
    print(printable(head_and_tail(run.output, 4000)).rstrip())
    print(printable(f"{single.description}: {run.outcome}{run.detail and f' ({run.detail})'}"))
    raise typer.Exit({Outcome.PASS: int(fixed), Outcome.BUG: int(not fixed)}.get(run.outcome, 125))


@with_flags("--repo")
def unneeded(
    keys: Keys,
    issue: shared.Issue = None,
    recipe: shared.RecipePath = None,
    recipes: shared.Recipes = None,
    cache: shared.CacheFolder = None,
) -> None:
    """Print the sources that slim builds turned out not to need, for `build.unneeded`.

    The list is the recipe's own, or else that of the latest search of the repository.

    \b
    Example:
      bisector unneeded --issue 10994 > learned.txt
    """
    path = recipe_path(issue, recipe, recipes)
    chosen = _recipe(path, keys, cmake=not path)
    with Context(Cache(cache), Options(), Progress()) as context:
        lines = _list_unneeded(context, chosen)
    if not lines:
        raise UsageError(
            "No slim build has left a source out for this recipe or repository.",
            "Run a search with --cmake --slim first, with the same --repo and --cache.",
        )
    sys.stdout.buffer.write(os.fsencode("\n".join([_UNNEEDED, *lines, ""])))


def _recipe(path: Path | None, keys: Keys, *, cmake: bool) -> Recipe:
    """Choose the recipe. One made from options gets ends and a repro, which are never used."""
    if not path:
        keys.setdefault("source", {}).update(good="HEAD", bad="HEAD")
        keys.setdefault("repro", {}).update(command=["true"])
    return chosen_recipe(path, keys, cmake=cmake)


@contextmanager
def _single(recipe: Recipe, cache: Path | None, options: Options) -> Iterator[SingleRevision]:
    with Context(Cache(cache), options, PlainProgress()) as context:
        yield SingleRevision(context, recipe)


def _list_unneeded(context: Context, recipe: Recipe) -> list[str]:
    """Read back what earlier searches have learned. Nothing is fetched or built."""
    recipe = SingleRevision(context, recipe).recipe
    with Database(context.cache) as database:
        key = repro_key_of(recipe, context.options)
        log = ObservationLog(database, key, retry_untestable=False)
        return builder_for(context, recipe).planner(database, log.repro_key).unneeded()
