"""Turns a command line into the recipe that it means."""

import os
import re
from pathlib import Path
from typing import Any

# Importing these declares the keys and flags of their own that builders and predicates have.
from bisector import builders, predicates  # noqa: F401
from bisector.cli.flags import Keys
from bisector.cli.own_clone import point_repro_at_checkout, relative_to_clone
from bisector.context import Options
from bisector.errors import UsageError
from bisector.git.clones import BisectMarks, Clone
from bisector.git.remotes import local_path, located
from bisector.masking import repository_name
from bisector.recipe.layers import Layers
from bisector.recipe.loading import load_recipe, recipe_from
from bisector.recipe.paths import split_word
from bisector.recipe.schema import Flag, Recipe, flags, selecting_keys
from bisector.recipe.suite import find_recipe
from bisector.store.keys import run_id


def recipe_path(issue: str | None, path: Path | None, suite: Path | None) -> Path | None:
    """Return the recipe that --issue or --recipe names, if either does."""
    if issue is not None and path:
        raise UsageError("Both --issue and --recipe name a recipe.", "Give one of them.")
    if issue is None and suite:
        raise UsageError("--recipes is where --issue is looked for.", "Give --issue ID too.")
    return path if issue is None else find_recipe(issue, suite)


def chosen_recipe(path: Path | None, keys: Keys, *, cmake: bool = False) -> Recipe:
    """Load the recipe with these keys on top, or make one from the keys alone."""
    keys = {table: dict(given) for table, given in keys.items()}
    source, repro = keys.setdefault("source", {}), keys.setdefault("repro", {})
    for entry in repro.get("pass_env", ()):
        if "=" not in entry and entry not in os.environ:
            cause = f"--env {entry} passes your value of that variable, but it is not set."
            raise UsageError(cause, f"Export it, or write --env {entry or 'NAME'}=VALUE.")
    if "repo" in source or not path:
        source["repo"] = located(source.get("repo", "."))
    if cmake:
        keys.setdefault("build", {})
    elif "build" in keys and not selecting_keys("build", keys["build"]):
        _require_building(path, flags()["build", next(iter(keys["build"]))])
    recipe = load_recipe(path, keys) if path else _adhoc_recipe(keys)
    if cmake and recipe.build and recipe.build.selected:
        raise UsageError(
            "--cmake was given together with another way to build.",
            "Choose one. A build command takes its options inside its quotes.",
        )
    typed, repo = keys.get("hints", {}).get("paths", ()), recipe.source.repo
    paths = [
        relative_to_clone(each, repo) if each in typed else each for each in recipe.hints.paths
    ]
    recipe = recipe.changed(hints=recipe.hints.changed(paths=paths))
    return point_repro_at_checkout(recipe) if repro.keys() & {"command", "pytest"} else recipe


def refuse_useless(keys: Keys, recipe: Recipe, options: Options) -> None:
    """Refuse an option that the rest of the search would ignore. A recipe may hold such a key."""
    given = {key for table in ("source", "repro", "search") for key in keys.get(table, ())}
    repro, has_cmake = recipe.repro, recipe.build and not recipe.build.selected
    useless = {
        "--blame-build runs no repro": repro.blame_build and given & {"command", "pytest"},
        "--blame-build uses no --prebuilt archive": repro.blame_build and "prebuilt" in given,
        "With --manual you judge, and no --signature does": repro.manual and "signatures" in given,
        "--slim-proof is for builds with CMake": options.slim_proof and not has_cmake,
        "--releases-only names no commit, which --hunks and --revert need": options.releases_only
        and ("hunks" in given or ("revert" in given and recipe.search.revert)),
    }
    for reason, applies in useless.items():
        if applies:
            raise UsageError(f"{reason}.", "Leave out the option that is of no use.")


def take_up_git_bisect(keys: Keys) -> BisectMarks | None:
    """Where no end is given, take the marks of a `git bisect` that is under way in the clone."""
    source = keys.setdefault("source", {})
    if (
        source.keys() & {"good", "bad"}
        or "releases" in keys
        or "dependencies" in keys.get("search", ())
    ):
        return None
    path = local_path(located(source.get("repo", ".")))
    if not (path and path.is_dir() and (marks := Clone.at(path).bisect_marks())):
        return None
    if not marks.new:
        raise UsageError(
            f"`git bisect` is under way, but no commit is marked {marks.terms[1]} yet.",
            f"Run `git bisect {marks.terms[1]} REV`, or give --bad.",
        )
    source |= {"bad": marks.new} | ({"good": marks.old} if marks.old else {})
    if skipped := [*marks.skipped, *source.get("skip", ())]:
        source["skip"] = skipped
    if marks.paths:
        keys.setdefault("hints", {}).setdefault("paths", marks.paths)
    return marks


def _require_building(path: Path | None, given: Flag) -> None:
    if not (path and "build" in Layers.read(path).merged()):
        raise UsageError(
            f"{given.name} was given, but nothing is built.", "Add --cmake, or --build COMMAND."
        )


def _adhoc_recipe(keys: Keys) -> Recipe:
    """Make a recipe from options. The same options always give it the same ID."""
    source, repro = keys["source"], keys["repro"]
    has_range = "bad" in source or "dependencies" in keys.get("search", ())
    missing = [] if has_range or ("releases" in keys and "good" not in source) else ["--bad"]
    if not (repro.keys() & {"command", "pytest"} or selecting_keys("repro", repro)):
        missing.append("a command after --")
    if missing:
        raise UsageError(
            f"Without --issue or --recipe, a run needs {' and '.join(missing)}.",
            "For example: bisector run --repo . --good v1.0 --bad HEAD -- ./repro.sh",
        )
    recipe = recipe_from(keys)
    name = re.sub(r"[^\w.]+", "-", repository_name(source["repo"])).strip("-.")[:40]
    return recipe.changed(
        issue=run_id(name or "repo", _identity(recipe, len(repro.get("files", ())))),
        repro=recipe.repro.changed(caller_setup=True),
    )


def _identity(recipe: Recipe, given_files: int) -> dict[str, Any]:
    """Return the data whose digest is the recipe's ID. IDs are stored, so this must not change."""
    # A folder that the command names counts as an argument with an absolute path, not as a file.
    files, folders = recipe.repro.files[:given_files], recipe.repro.files[given_files:]
    command: list[str] = []
    for word in recipe.repro.command:
        option, text, test = split_word(word)
        path = Path(text).absolute()
        command.append(f"{option}{path}{test}" if command and path in folders else word)
    normalized = recipe.changed(repro=recipe.repro.changed(command=command, files=files))
    # These change how the question is answered, and not the question.
    ignored: Any = {"build": {"jobs"}, "source": {"clones", "skip"}, "hints": True, "search": True}
    data = normalized.model_dump(mode="json", exclude_defaults=True, exclude=ignored)
    return data | ({"dependencies": True} if recipe.search.dependencies else {})
