"""Change a revision before it is tested: cherry-picks, patch files and text replacements.

The user's cherry-picks and patches are part of the tree. One that a revision lacks and that does
not fit is reported as left out, so that the commit at which it stops fitting is not blamed.
"""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from bisector.errors import UsageError
from bisector.git.changes import ConflictError, apply_change
from bisector.git.command import WITHOUT_USER_CONFIG, GitError, git, on_spare_index
from bisector.git.repository import Changes, Files, Repository, index_info
from bisector.recipe.schema import BuildSettings, Replacement, Source
from bisector.store.files import file_digest
from bisector.text import one_line

Git = Callable[..., str]
"""Runs git on the index that is being edited."""

_WITHOUT_PREFIXES = re.compile(r"(?m)^diff --git (.+) \1\r?$")


@dataclass
class Patched:
    """The names of the user's changes that a revision lacked."""

    applied: list[str] = field(default_factory=list)
    unfit: list[str] = field(default_factory=list)


def changes_key(source: Source) -> list[str]:
    """What tells the user's cherry-picks and patches from others."""
    return [*source.cherry_pick, *map(file_digest, source.patches)]


def cherry_pick(
    repository: Repository, picks: Iterable[str], onto: str, history: str, patched: Patched
) -> str:
    """Return `onto` with the picks that the commit `history` lacks and that fit."""
    for pick in picks:
        if repository.is_ancestor(pick, history):
            continue
        name, parent = f"cherry-pick {pick[:10]}", repository.facts(pick).parents[0]
        try:
            picked = apply_change(repository, parent, pick, onto, name)
        except ConflictError:
            patched.unfit.append(name)
            continue
        if repository.changed_files(onto, picked):
            patched.applied.append(name)
            onto = picked
    return onto


def patch_files(mirrors: Sequence[Repository], files: Files, patch: Path, patched: Patched) -> None:
    """Apply a patch to the files, unless they have it. New blobs go into the first mirror."""
    borrowed = ":".join(f'"{mirror.folder}/objects"' for mirror in mirrors[1:])
    with on_spare_index(mirrors[0].folder, GIT_ALTERNATE_OBJECT_DIRECTORIES=borrowed) as on_index:
        # Only the files that it names, so that the cost does not grow with the tree.
        before: Changes = {path: files[path] for path in patched_paths(patch) if path in files}
        on_index("update-index", "-z", "--index-info", stdin=index_info(before))
        if not _apply_patch(on_index, patch):
            if _apply_patch(on_index, patch, "--reverse", "--check"):
                return
            if not _apply_patch(on_index, patch, "--3way"):
                patched.unfit.append(patch.name)
                return
        rows = [row.split("\t", 1) for row in on_index("ls-files", "-sz").split("\0")[:-1]]
    after = {path: (entry.split()[0], entry.split()[1]) for entry, path in rows}
    if after != before:
        patched.applied.append(patch.name)
        for path in before:
            del files[path]
        files |= after


def patched_paths(patch: Path) -> set[str]:
    """List the paths that a patch reads or writes. One that does not parse is refused."""
    text, options = _read_patch(patch)
    listing = ("-C", "/", "apply", "--numstat", "-z", *options)
    try:
        rows = "".join(
            git(*listing, *way, stdin=text, env=WITHOUT_USER_CONFIG) for way in ([], ["-R"])
        )
    except GitError as error:
        cause = f"{patch} is not a patch: {one_line(error.stderr)}"
        raise UsageError(
            cause, "Make it with `git diff --output` at the checkout's root."
        ) from None
    return {row.split("\t", 2)[2] for row in rows.split("\0")[:-1]}


def edit_names(settings: BuildSettings) -> list[str]:
    """What the write-up calls each patch and replacement."""
    return [*(patch.name for patch in settings.patches), *map(_name, settings.replacements)]


def apply_edits(
    git: Git, files: Files, patches: Sequence[Path], replacements: Sequence[Replacement]
) -> tuple[str, ...]:
    """Make the edits that fit this revision, and return their names."""
    applied = [patch.name for patch in patches if _apply_patch(git, patch)]
    applied += [_name(each) for each in replacements if _replace(git, files, each)]
    return tuple(applied)


def _name(replacement: Replacement) -> str:
    return replacement.name or f"replacing {one_line(replacement.old, 50)}"


def _read_patch(patch: Path) -> tuple[str, list[str]]:
    """Return a patch's text, and the options that `git apply` needs for it."""
    text = os.fsdecode(patch.read_bytes()).removeprefix("\ufeff")
    if re.search(r"(?m)^\+\+\+ .*\r$", text):  # Not the files' line ends, but the patch's own.
        text = text.replace("\r\n", "\n")
    text = text if text.endswith("\n") else f"{text}\n"
    return text, ["-p0"] if _WITHOUT_PREFIXES.search(text) else []


def _apply_patch(git: Git, patch: Path, *how: str) -> bool:
    text, options = _read_patch(patch)
    try:
        git("apply", "--cached", "--whitespace=nowarn", *options, *how, stdin=text)
    except GitError:
        return False
    return True


def _replace(git: Git, files: Files, replacement: Replacement) -> bool:
    is_applied = False
    for path, (mode, _) in files.items():
        if mode.startswith("100") and any(fnmatchcase(path, glob) for glob in replacement.files):
            try:
                before = git("cat-file", "blob", f":0:{path}")
            except GitError:
                continue  # A patch has removed it.
            after = before.replace(_as_in(before, replacement.old), _as_in(before, replacement.new))
            if after != before:
                blob = git("hash-object", "-w", "--stdin", stdin=after).strip()
                git("update-index", "-z", "--index-info", stdin=f"{mode} {blob}\t{path}\0")
                is_applied = True
    return is_applied


def _as_in(content: str, text: str) -> str:
    """The text as it would stand in that file, with its line ends."""
    text = os.fsdecode(text.encode())
    return text.replace("\r\n", "\n").replace("\n", "\r\n") if "\r\n" in content else text
