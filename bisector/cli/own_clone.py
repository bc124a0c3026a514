"""Interprets a repro that names files in the user's clone, as `git bisect run` would."""

import os
from functools import partial
from pathlib import Path

from bisector.git.command import ask
from bisector.git.names import commit_at, is_date
from bisector.git.remotes import local_path
from bisector.recipe.paths import is_compiled, split_word
from bisector.recipe.schema import Recipe
from bisector.repro.clone import is_dependency
from bisector.repro.scripts import MOST_HELPERS, find_helpers


def relative_to_clone(path: str, repo: str) -> str:
    """Make a path relative to the clone's root if, from the current folder, it lies inside."""
    clone, absolute = local_path(repo), Path(os.path.normpath(Path(path).absolute()))
    if clone and absolute.is_relative_to(clone) and (absolute.exists() or "*" in path):
        return str(absolute.relative_to(clone))
    return path


def point_repro_at_checkout(recipe: Recipe) -> Recipe:
    """Rewrite the repro's paths in the clone so that they refer to each revision's checkout.

    Under `git bisect run` a script lies among the revision's files, and may import or call them.
    Files that are untracked or edited are laid over every checkout.
    """
    clone, ends = local_path(recipe.source.repo), [*recipe.source.good_ends, recipe.source.bad]
    if not clone or not (clone / ".git").exists():
        return recipe
    overlay = dict(recipe.repro.overlay)
    ends = [_resolve_date(end, clone) if end else None for end in ends]

    def add_to_checkout(file: Path) -> str:
        """Return a file's path in the checkout, and overlay it if it is edited or not in git."""
        name = str(file.resolve().relative_to(clone))
        is_at_ends = all(end and ask(clone, "cat-file", "-t", f"{end}:{name}") for end in ends)
        if not is_at_ends or ask(clone, "diff-index", "-p", "HEAD", "--", name):
            overlay[name] = file
        return name

    def rewrite(word: str, root: str) -> str:
        option, text, test = split_word(word)
        file = Path(text)
        if _is_built(file, recipe, clone) and file not in recipe.repro.files:
            return f"{option}{root}{file.relative_to(clone)}{test}"
        if file.is_absolute() and _is_among_sources(file, clone):
            return f"{option}{root}{add_to_checkout(file)}{test}"
        return word

    command = [rewrite(word, "$BISECTOR_SOURCE/") for word in recipe.repro.command]
    pytest = [rewrite(test, "") for test in recipe.repro.pytest]
    untracked = _list_untracked(clone) if overlay or recipe.repro.files else []
    for given in recipe.repro.files:
        real = given.resolve()
        if real.is_file() and real.is_relative_to(clone) and not given.is_symlink():
            add_to_checkout(given)
        elif real.is_relative_to(clone):
            overlay |= _untracked_inside(real, untracked, clone)
    scripts = [file.resolve() for name, file in overlay.items() if name not in recipe.repro.overlay]
    for helper in find_helpers(scripts, untracked, ["conftest"] if pytest else []):
        if not _is_built(helper, recipe, clone):
            overlay.setdefault(str(helper.relative_to(clone)), helper)
    repro = recipe.repro.changed(command=command, pytest=pytest, overlay=overlay)
    return recipe.changed(repro=repro)


def _is_built(file: Path, recipe: Recipe, clone: Path) -> bool:
    """Whether a file is a compiled one of the project's, so that each revision's own is meant."""
    has_command = recipe.build and recipe.build.command
    if not (has_command and file.is_relative_to(clone) and file.is_file()):
        return False
    return is_compiled(file) and not (is_dependency(file, clone) or ask(clone, "ls-files", file))


def _untracked_inside(folder: Path, untracked: list[Path], clone: Path) -> dict[str, Path]:
    """Map the untracked files of a folder by their paths in the clone, unless they are many."""
    inside = [file for file in untracked if file.is_relative_to(folder)]
    if len(inside) > MOST_HELPERS:
        return {}
    return {str(file.relative_to(clone)): file for file in inside}


def _list_untracked(clone: Path) -> list[Path]:
    names = ask(clone, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
    return [clone / name for name in names if name and (clone / name).is_file()]


def _is_among_sources(file: Path, clone: Path) -> bool:
    """Whether a file is in a tracked folder, and not in a virtual environment or build folder."""
    if file.is_symlink() or not file.is_file() or not file.resolve().is_relative_to(clone):
        return False
    return bool(ask(file.resolve().parent, "ls-tree", "HEAD"))


def _resolve_date(end: str, clone: Path) -> str | None:
    return commit_at(end, "HEAD", partial(ask, clone)) if is_date(end) else end
