"""Loads a recipe from a file or from options. A mistake is told with its place, cause and fix."""

import re
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from bisector import masking
from bisector.errors import UsageError, did_you_mean
from bisector.recipe.decoding import exists
from bisector.recipe.layers import RECIPE_FILE, Layers, dotted
from bisector.recipe.paths import resolve_paths
from bisector.recipe.schema import TABLES, Recipe, Table, keys_of
from bisector.recipe.toml_file import Key
from bisector.text import one_line

_MOST_SHOWN = 5
_EXPECTED = {
    "string_type": "text in quotes",
    "path_type": "a path in quotes",
    "list_type": 'a list, such as ["a", "b"]',
    "dict_type": "a table",
    "model_type": "a table",
    "bool_type": "true or false",
    "bool_parsing": "true or false",
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "int_from_float": "a whole number",
    "greater_than": "more than 0",
    "string_too_short": "text that is not empty",
    "too_short": "a list of at least one",
}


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
    return recipe.changed(repro=recipe.repro.changed(files=files))


def recipe_from(options: Mapping[str, Any]) -> Recipe:
    """Make a recipe from options alone. Relative paths start at the current folder."""
    return _validate(options, Layers([], options))


def add_secrets(recipe: Recipe) -> None:
    """Have the variables and URLs that a recipe gives to its runs masked from now on."""
    for name, value in recipe.repro.passed_variables.items():
        masking.add_variable(name, value)
    source, repro = recipe.source.changed(web=None), recipe.repro.changed(signatures=[])
    given = [source, repro, recipe.environment, recipe.releases, recipe.build]
    masking.add_urls(" ".join(_texts_in(given)))


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Table | dict | list):
        for item in value if isinstance(value, list) else dict(value).values():
            yield from _texts_in(item)


def _validate(data: Mapping[str, Any], layers: Layers) -> Recipe:
    try:
        recipe = Recipe.model_validate(data)
    except ValidationError as error:
        raise _explain(error, layers) from None
    add_secrets(recipe)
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


def _explain(error: ValidationError, layers: Layers) -> UsageError:
    details = error.errors(include_url=False)
    # A misspelt key is also a missing one; report only the spelling.
    if any(detail["type"] == "extra_forbidden" for detail in details):
        details = [detail for detail in details if detail["type"] != "missing"]
    # `slim` fails once for each of its types.
    by_key = {_key(detail): detail for detail in details}
    lines: list[str] = []
    cure = ""
    for key, detail in list(by_key.items())[:_MOST_SHOWN]:
        if cure:  # Only the last mistake's advice is the error's own.
            lines.append(cure)
        cause, cure = _describe(key, detail)
        lines.append(layers.place(key) + _as_given(cause, layers))
    return UsageError("\n".join(lines), cure)


def _as_given(message: str, layers: Layers) -> str:
    """Name each key of a message by its option, if that is how the user gave it."""
    return re.sub(r"`(\w+)\.(\w+)`", lambda key: layers.name(key.groups()), message)


def _key(detail: ErrorDetails) -> Key:
    return detail["loc"][:2] if detail["loc"][:2] == ("build", "slim") else detail["loc"]


def _describe(key: Key, detail: ErrorDetails) -> tuple[str, str]:
    name, kind = dotted(key), detail["type"]
    if kind == "extra_forbidden":
        return _unknown_key(key)
    if kind == "missing":
        if name in TABLES:
            return f"the [{name}] table is missing.", f"Add it. {TABLES[name].__doc__}"
        about = TABLES[dotted(key[:-1])].model_fields[str(key[-1])].description or ""
        return f"`{key[-1]}` is missing from [{dotted(key[:-1])}].", f"Add it. {about}".strip()
    if kind == "value_error":
        reason = one_line(detail["msg"].removeprefix("Value error, "), 600)
        return (f"`{name}`: {reason}." if name and f"`{name}." not in reason else f"{reason}."), ""
    expected = 'true, false or "auto"' if name == "build.slim" else _EXPECTED.get(kind)
    if kind == "list_type" and name in TABLES and isinstance(detail["input"], dict):
        return f"`{name}` is a list of tables.", f"Start each with [[{name}]], in two brackets."
    given = one_line(repr(detail["input"]), 80)
    return f"`{name}` cannot be {given}.", f"Give {expected}." if expected else f"{detail['msg']}."


def _unknown_key(key: Key) -> tuple[str, str]:
    table, wrong = dotted(key[:-1]), dotted(key[-1:])
    cause = f"`{wrong}` is not a key of {f'[{table}]' if table else 'a recipe'}."
    known = keys_of(TABLES[table])
    homes = [name for name, model in TABLES.items() if wrong in keys_of(model)]
    if homes and not {f"{wrong}s", wrong.removesuffix("s")} & known.keys():
        places = (f"under [{home}]" if home else "at the top, above every table" for home in homes)
        return cause, f"It belongs {' or '.join(places)}."
    return cause, did_you_mean(wrong, known) or f"The keys are: {', '.join(known)}."
