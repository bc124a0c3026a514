"""Loads the recipes of a suite. One recipe's error never stops the others."""

import os
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bisector.errors import BisectorError, MachineError, UsageError, from_os_error
from bisector.recipe.loading import load_recipe
from bisector.recipe.schema import Recipe
from bisector.recipe.suite import find_recipe, recipe_folders
from bisector.text import one_line


@contextmanager
def catching_errors() -> Iterator[list[BisectorError]]:
    """Catch any error of the block, and put it in the yielded list."""
    errors: list[BisectorError] = []
    try:
        with from_os_error():
            yield errors
    except BisectorError as error:
        # A copy, since a traceback would keep the whole investigation in memory.
        kind = UsageError if isinstance(error, UsageError) else MachineError
        errors.append(kind(error.cause, error.cure))
    except Exception as error:
        if os.environ.get("BISECTOR_DEBUG"):
            traceback.print_exc()
        cure = "Please report this, with what BISECTOR_DEBUG=1 prints."
        errors.append(BisectorError(f"An internal error: {error!r}.", cure))


@dataclass
class SuiteRecipe:
    """One folder of a suite, with its recipe or with the reason why that cannot be used."""

    issue: str
    folder: Path
    recipe: Recipe | None = None
    error: BisectorError | None = None
    is_chosen: bool = True


def read_suite(suite: Path, only: Sequence[str] = (), repo: str | None = None) -> list[SuiteRecipe]:
    folders = recipe_folders(suite)
    if not folders:
        raise UsageError(
            f"{suite} holds no recipe.",
            "Give --recipes a folder whose subfolders each hold a recipe.toml.",
        )
    chosen = {find_recipe(issue, suite) for issue in only}
    members = [_load(folder, repo, not only or folder in chosen) for folder in folders]
    owners: dict[str, SuiteRecipe] = {}
    # Two recipes of one name would overwrite each other's results.
    for member in sorted(members, key=lambda member: member.issue != member.folder.name):
        if (owner := owners.setdefault(member.issue, member)) is not member:
            member.error = UsageError(
                f"{member.folder} and {owner.folder} are both named '{member.issue}'.",
                "Give one of them another `issue`.",
            )
            member.issue, member.recipe = one_line(member.folder.name), None
    return members


def _load(folder: Path, repo: str | None, is_chosen: bool) -> SuiteRecipe:
    member = SuiteRecipe(one_line(folder.name), folder, is_chosen=is_chosen)
    with catching_errors() as errors:
        recipe = load_recipe(folder, {"source": {"repo": repo}} if repo else {})
        member.issue = recipe.issue
        if recipe.repro.manual:
            raise UsageError(
                f"{recipe.issue} is judged by hand, and a sweep has nobody to ask.",
                "Run it with `bisector run`, and keep it outside the sweep's folder of recipes.",
            )
        member.recipe = recipe
    member.error = next(iter(errors), None)
    return member
