"""A command that names files in the user's clone, read as `git bisect run` would read it."""

from pathlib import Path

from bisector.history.git import GitError, git
from bisector.history.remotes import local_path
from bisector.recipe.anchoring import changed, split_word
from bisector.recipe.schema import Recipe


def moved_into_checkout(recipe: Recipe) -> Recipe:
    """Under git such a file lies among the revision's own, which it may import or call."""
    clone, ends = local_path(recipe.source.repo), [recipe.source.good, recipe.source.bad]
    if not clone or not (clone / ".git").exists():
        return recipe
    command, overlay = [], dict(recipe.repro.overlay)
    for word in recipe.repro.command:
        option, text, test = split_word(word)
        file = Path(text)
        if file.is_absolute() and _is_among_sources(file, clone):
            name = str(file.resolve().relative_to(clone))
            is_at_ends = all(
                end and _says(clone, "cat-file", "-t", f"{end}:{name}") for end in ends
            )
            if not is_at_ends or _says(clone, "diff-index", "-p", "HEAD", "--", name):
                overlay[name] = file
            word = f"{option}$BISECTOR_SOURCE/{name}{test}"
        command.append(word)
    return changed(recipe, repro=changed(recipe.repro, command=command, overlay=overlay))


def _is_among_sources(file: Path, clone: Path) -> bool:
    """Unlike a program in a virtual environment or a build folder, which lives where it is."""
    if file.is_symlink() or not file.is_file() or not file.resolve().is_relative_to(clone):
        return False
    return bool(_says(file.resolve().parent, "ls-tree", "HEAD"))


def _says(folder: Path, *args: str) -> str:
    try:
        return git("-C", folder, *args)
    except GitError:
        return ""
