"""Loads a recipe from a file or from options: merges it, validates it, and resolves its paths."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from bisector.recipe.decoding import exists
from bisector.recipe.layers import RECIPE_FILE, Layers
from bisector.recipe.mistakes import explain
from bisector.recipe.paths import changed, resolve_paths
from bisector.recipe.schema import Recipe


def load_recipe(path: Path, options: Mapping[str, Any] | None = None) -> Recipe:
    """Load a recipe's folder or file. `options` are keys by table, and override its own."""
    layers = Layers.read(path, options)
    file = layers.files[0].path
    data = layers.merged()
    name = file.parent.name if file.name == RECIPE_FILE else file.stem
    data["issue"] = data.get("issue") or name.lstrip(".-") or "recipe"
    recipe = _validate(data, layers)
    # A command inherited from another recipe needs the helpers beside that one.
    predicate = layers.holder(("repro", "pytest" if recipe.repro.pytest else "command"))
    homes = [file, predicate.path] if predicate else [file]
    folders = [home.parent for home in homes if _has_own_folder(home, recipe.source.repo)]
    # The order counts in the repro's digest: the recipe's files, its folders, then the options'.
    files = recipe.repro.files
    listed = data["repro"].get("files", [])
    own = 1 if isinstance(listed, str) else len(listed)
    own -= len(layers.options.get("repro", {}).get("files", ()))
    files = list(dict.fromkeys([*files[:own], *folders, *files[own:]]))
    return changed(recipe, repro=changed(recipe.repro, files=files))


def recipe_from(options: Mapping[str, Any]) -> Recipe:
    """Make a recipe from options alone. Relative paths start at the current folder."""
    return _validate(options, Layers([], options))


def _validate(data: Mapping[str, Any], layers: Layers) -> Recipe:
    try:
        recipe = Recipe.model_validate(data)
    except ValidationError as error:
        raise explain(error, layers) from None
    return resolve_paths(recipe, layers)


def _has_own_folder(file: Path, repo: str) -> bool:
    """Whether everything beside a recipe's file can be assumed to belong to the recipe."""
    folder = file.parent
    others = (Path.home().resolve(), Path(tempfile.gettempdir()).resolve(), Path(repo))
    if file.name != RECIPE_FILE or any(other.is_relative_to(folder) for other in others):
        return False
    return not any(_is_repository(path) for path in (folder, *folder.glob("*/")))


def _is_repository(folder: Path) -> bool:
    return exists(folder / ".git") or (exists(folder / "HEAD") and exists(folder / "objects"))
