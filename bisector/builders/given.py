"""The user's own files that a build is given, and how an edit of one is noticed."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from bisector.environment.programs import is_shared
from bisector.recipe.contents import MOST_ENTRIES, is_left_out
from bisector.recipe.decoding import exists
from bisector.recipe.schema import Recipe


def passed_folders(recipe: Recipe) -> list[Path]:
    """List the folders outside the checkout that the build gets in the search paths of `--env`."""
    assert recipe.build
    names = [name for name in recipe.repro.passed_variables if name.endswith("PATH")]
    entries = [entry for name in names for entry in recipe.build.env.get(name, "").split(":")]
    folders = map(Path, dict.fromkeys(entries))
    return [folder for folder in folders if folder.is_absolute() and not is_shared(folder)]


def with_their_files(paths: Iterable[Path]) -> Iterator[Path]:
    """A folder's own date misses an edit of a file in it."""
    for path in paths:
        yield path
        yield from islice(_list_files(path), MOST_ENTRIES)


def dates_of(paths: Iterable[Path]) -> list[tuple[Path, int]]:
    return sorted((path, path.stat().st_mtime_ns) for path in paths if exists(path))


def _list_files(folder: Path) -> Iterator[Path]:
    """Walk a folder in a fixed order, without tools' caches and editors' backups."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not is_left_out(Path(parent, name)))
        files = (Path(parent, name) for name in sorted(names))
        yield from (file for file in files if exists(file) and not is_left_out(file))
