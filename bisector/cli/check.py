"""`bisector check`: the table of repros against releases."""

from typing import Annotated

import typer

from bisector.cli import options as shared
from bisector.cli.output import print_json
from bisector.cli.progress import terminal_progress
from bisector.context import Options
from bisector.errors import UsageError
from bisector.investigation import Investigation
from bisector.probe.checks import check_settings
from bisector.recipe.loading import load_recipe
from bisector.recipe.suite import find_recipe, recipe_folders, whole_suite
from bisector.report.result import ReleaseRow, Result
from bisector.report.terminal import table
from bisector.store.cache import Cache


def check(
    issues: Annotated[
        list[str] | None,
        typer.Argument(metavar="[ID…]", help="By default every recipe.", show_default=False),
    ] = None,
    recipes: shared.Recipes = None,
    confidence: shared.Confidence = 0.99,
    cache: shared.CacheFolder = None,
    as_json: shared.Json = False,
    no_sandbox: shared.NoSandbox = False,
) -> None:
    """Run repros on their releases, and print the table. Builds nothing.

    \b
    Example:
      bisector check 10994 13710
    """
    folders = [find_recipe(issue, recipes) for issue in issues or ()]
    chosen = list(map(load_recipe, folders or recipe_folders(whole_suite(recipes))))
    if not chosen:
        raise UsageError(f"{whole_suite(recipes)} holds no recipe.", "Give --recipes a suite.")
    options = Options.with_variables(
        confidence=confidence, releases_only=True, unconfined=no_sandbox
    )
    results = []
    with terminal_progress() as progress:
        for recipe in chosen:
            if recipe.releases:
                progress.say(f"Checking {recipe.issue}")
                results.append(Investigation(recipe, Cache(cache), None, options, progress).run())
            else:
                check_settings(recipe, Options())
                progress.say(f"{recipe.issue} is a valid recipe, and lists no releases.")
    _print(results, as_json)
    raise typer.Exit(0 if all(result.state == "answered" for result in results) else 1)


def _describe_release(row: ReleaseRow) -> str:
    return f"{row.verdict} {row.failures}/{row.runs}" if row.runs else row.verdict


def _print(results: list[Result], as_json: bool) -> None:
    if as_json:
        fields = {"issue", "releases", "stats"}
        issues = [result.model_dump(include=fields) for result in results]
        print_json({"format": 1, "issues": issues})
    elif results:
        cells = {
            (result.issue, row.version): _describe_release(row)
            for result in results
            for row in result.releases
        }
        rows = [
            [version, *(cells.get((result.issue, version), "") for result in results)]
            for version in dict.fromkeys(version for _, version in cells)
        ]
        print(table([["release", *(result.issue for result in results)], *rows]))
