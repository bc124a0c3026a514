"""Write the paths in a log so that they mean something to a reader on another machine."""

import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

from bisector.environment.programs import is_shared
from bisector.recipe.contents import repro_paths
from bisector.recipe.schema import Recipe
from bisector.repro.clone import work_tree
from bisector.repro.copying import is_installed
from bisector.repro.inputs import as_given, inputs_of

_RELATIVE = "."
_END_OF_NAME = r"(?![\w+~-]|\.\w)"
_UNFINISHED_PATH = re.compile(r"(/|\.\.\.)[\w-]+\Z")
_SHORT_PATH = 3  # Parts, with the root. Such a path may well be the tail of another.


class LogPaths:
    """Makes paths relative to the checkout or the repro's folder, or starts them at a variable."""

    def __init__(self, recipe: Recipe, source: Path, variables: Mapping[str, Path | None]) -> None:
        self._as_given = inputs_of(recipe).as_given if recipe.repro.snapshot else str
        names = {Path.home(): "~", **_name_users_folders(recipe)}
        names |= {folder: f"${name}" for name, folder in variables.items() if folder}
        names[source] = _RELATIVE
        self._names = {str(folder): name for folder, name in names.items() if folder.name}
        longest_first = sorted(self._names, key=len, reverse=True)
        folders = "|".join(map(_match_folder, longest_first))
        self._folders = re.compile(rf"({folders}){_END_OF_NAME}(/(?=[\w.]))?")
        scratch = re.escape(os.path.realpath(tempfile.gettempdir()))
        self._private = re.compile(rf"{scratch}/bisector-\w{{8}}/(home|tmp){_END_OF_NAME}")

    def shorten(self, text: str) -> str:
        text = self._as_given(text)
        text = self._private.sub(lambda found: "$HOME" if found[1] == "home" else "$TMPDIR", text)
        return self._folders.sub(self._replace, text)

    def _replace(self, found: re.Match[str]) -> str:
        name, slash = self._names[found[1]], found[2] or ""
        before = found.string[max(found.start() - 255, 0) : found.start()]
        if _UNFINISHED_PATH.search(before):
            # It is the tail of a longer path, such as one whose start a program has cut off.
            return slash if name == _RELATIVE else f"/{name}{slash}"
        return "" if name == _RELATIVE and slash else name + slash


def _name_users_folders(recipe: Recipe) -> dict[Path, str]:
    """Name the clone and the folders that hold the repro's files. /tmp and its kin keep theirs."""
    given = as_given(recipe)
    files = [*repro_paths(given), *given.repro.overlay.values()]
    files = [file for file in files if file.is_absolute() and not is_installed(file)]
    folders = {file.parent for file in files if not is_shared(file.parent)}
    if clone := work_tree(recipe.source.repo):
        folders = {clone, *(folder for folder in folders if folder not in clone.parents)}
    names = {folder: _RELATIVE for folder in folders if folders.isdisjoint(folder.parents)}
    outside = (file for file in files if folders.isdisjoint((file, *file.parents)))
    return names | {file: file.name for file in outside if not is_shared(file)}


def _match_folder(folder: str) -> str:
    # A longer one may follow a word, as after -I or a colour's escape code.
    is_short = len(Path(folder).parts) <= _SHORT_PATH
    return re.escape(folder) + (rf"(?<![\w.]{re.escape(folder)})" if is_short else "")
