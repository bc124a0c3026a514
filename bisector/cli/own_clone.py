"""Interprets a repro that names files in the user's clone, as `git bisect run` would."""

import os
import re
from functools import partial
from pathlib import Path

from bisector.git.command import GitError, git
from bisector.git.names import commit_at, is_date
from bisector.git.remotes import local_path
from bisector.recipe.paths import changed, split_word
from bisector.recipe.schema import Recipe
from bisector.repro.products import is_build_product

_MODULE_SUFFIXES = (".py", ".js", ".cjs", ".mjs", ".ts", ".rb", ".pm", ".lua")
_MOST_HELPERS = 500
_LONGEST_SCRIPT = 1 << 20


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
        is_at_ends = all(
            end and _git_output(clone, "cat-file", "-t", f"{end}:{name}") for end in ends
        )
        if not is_at_ends or _git_output(clone, "diff-index", "-p", "HEAD", "--", name):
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
    untracked = _list_untracked(clone)
    for given in recipe.repro.files:
        real = given.resolve()
        if real.is_file() and real.is_relative_to(clone) and not given.is_symlink():
            add_to_checkout(given)
        elif real.is_relative_to(clone):
            overlay |= _untracked_inside(real, untracked, clone)
    scripts = [file.resolve() for name, file in overlay.items() if name not in recipe.repro.overlay]
    for helper in _find_helpers(scripts, untracked, for_pytest=bool(pytest)):
        if not _is_built(helper, recipe, clone):
            overlay.setdefault(str(helper.relative_to(clone)), helper)
    repro = changed(recipe.repro, command=command, pytest=pytest, overlay=overlay)
    return changed(recipe, repro=repro)


def _is_built(file: Path, recipe: Recipe, clone: Path) -> bool:
    """Whether the build command makes this file, so that each revision's own copy is meant."""
    has_command = recipe.build and recipe.build.command
    if not (has_command and file.is_relative_to(clone) and file.is_file()):
        return False
    return not _git_output(clone, "ls-files", "--", str(file)) and is_build_product(file, clone)


def _untracked_inside(folder: Path, untracked: list[Path], clone: Path) -> dict[str, Path]:
    """Map the untracked files of a folder by their paths in the clone, unless they are many."""
    inside = [file for file in untracked if file.is_relative_to(folder)]
    if len(inside) > _MOST_HELPERS:
        return {}
    return {str(file.relative_to(clone)): file for file in inside}


def _list_untracked(clone: Path) -> list[Path]:
    names = _git_output(clone, "ls-files", "-z", "--others", "--exclude-standard").split("\0")
    return [clone / name for name in names if name and (clone / name).is_file()]


def _find_helpers(scripts: list[Path], untracked: list[Path], *, for_pytest: bool) -> list[Path]:
    """Find the untracked files that the scripts read or import by name, recursively."""
    found = list(scripts)
    for script in found:
        if len(found) > _MOST_HELPERS or script.stat().st_size > _LONGEST_SCRIPT:
            continue
        text = script.read_text(errors="replace")
        words = set(re.findall(r"[\w.+-]+", text))
        loading = " ".join(re.findall(r"(?m)^.*\b(?:import|require|use)\b.*", text))
        modules = set(re.findall(r"[\w-]+", loading))
        if for_pytest:
            modules.add("conftest")
        for file in untracked:
            is_module = file.suffix in _MODULE_SUFFIXES and file.stem in modules
            is_named = file.name in words and file.stat().st_size <= _LONGEST_SCRIPT
            if (is_named or is_module) and file.is_relative_to(script.parent) and file not in found:
                found.append(file)
    return found[len(scripts) :]


def _is_among_sources(file: Path, clone: Path) -> bool:
    """Whether a file is in a tracked folder, and not in a virtual environment or build folder."""
    if file.is_symlink() or not file.is_file() or not file.resolve().is_relative_to(clone):
        return False
    return bool(_git_output(file.resolve().parent, "ls-tree", "HEAD"))


def _git_output(folder: Path, *args: str) -> str:
    """Run git and return its output, which is empty if it fails."""
    try:
        return git("-C", folder, *args)
    except GitError:
        return ""


def _resolve_date(end: str, clone: Path) -> str | None:
    return commit_at(end, "HEAD", partial(_git_output, clone)) if is_date(end) else end
