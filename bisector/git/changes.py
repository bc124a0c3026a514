"""Make a commit's change on top of another commit, as a cherry-pick or a revert does.

The result is a commit in the mirror that no branch leads to, so it is checked out like any other.
"""

import tempfile
from functools import partial
from itertools import groupby
from pathlib import Path
from posixpath import basename, dirname

from bisector.git.command import GitError, own_git
from bisector.git.repository import GITLINK, Repository

Entry = tuple[str, str] | None
"""A file's mode and object; None where there is no such file."""

# Fixed, so that the same change makes the same commit, and finds its stored runs again.
_IDENTITY = {
    f"GIT_{who}_{fact}": value
    for who in ("AUTHOR", "COMMITTER")
    for fact, value in {"NAME": "bisector", "EMAIL": "", "DATE": "1000000000 +0000"}.items()
}
_MOST_NAMED_FOLDERS = 200  # Git compares each entry with each of them.


class ConflictError(Exception):
    """The change does not apply. The text is the path of a file in which it conflicts."""


def apply_change(repository: Repository, before: str, after: str, onto: str, subject: str) -> str:
    """Commit the change from `before` to `after` on `onto`. Raises ConflictError."""
    # Differences, since whole listings would take time in proportion to the size of the tree.
    repository.obtain_trees([before], "--no-walk")
    new, ours = (repository.changed_files(before, commit) for commit in (after, onto))
    old = repository.changed_files(after, before)
    entries: dict[str, Entry] = {}
    for path in sorted(new):
        sides = ours.get(path, old[path]), old[path], new[path]
        if sides[0] in sides[1:]:
            entries[path] = sides[2]
        elif merged := _merge_file(repository, sides):
            entries[path] = merged
        else:
            return _merge_following_renames(repository, before, after, onto, subject, path)
    return commit_files(repository, onto, entries, subject)


def _merge_following_renames(
    repository: Repository, before: str, after: str, onto: str, subject: str, conflict: str
) -> str:
    """Let git's own merge try, which follows renamed files. Before 2.38 git cannot do that here."""

    def run(*args: str, stdin: str = "") -> str:
        return own_git(repository.folder, *args, stdin=stdin, **_IDENTITY).strip()

    try:
        # Two children of a root have it as their merge base, and git has no history to walk.
        base = run("commit-tree", f"{before}^{{tree}}")
        sides = [run("commit-tree", f"{side}^{{tree}}", "-p", base) for side in (onto, after)]
        tree = run("merge-tree", "--write-tree", *sides)
    except GitError:
        raise ConflictError(conflict) from None
    return run("commit-tree", tree, "-p", onto, stdin=subject)


def commit_files(repository: Repository, onto: str, entries: dict[str, Entry], subject: str) -> str:
    """Make a child of `onto` in which these paths have these contents."""
    git = partial(own_git, repository.folder, **_IDENTITY)
    # Only the folders above these paths are made anew. An index would hold the whole tree.
    folders: dict[str, dict[str, str]] = {"": {}}
    for path in entries:
        while path := dirname(path):
            folders[path] = {}
    wanted = ["--", ".", *(f"{folder}/" for folder in folders if folder)]
    listing = [onto, *wanted] if len(folders) <= _MOST_NAMED_FOLDERS else ["-r", onto]
    for row in git("ls-tree", "-z", "-t", *listing).split("\0")[:-1]:
        header, _, path = row.partition("\t")
        folders.get(dirname(path), {})[basename(path)] = header

    def put(path: str, entry: Entry, kind: str) -> None:
        folder, name = folders[dirname(path)], basename(path)
        if entry:
            folder[name] = f"{entry[0]} {'commit' if entry[0] == GITLINK else kind} {entry[1]}"
        elif (" tree " in folder.get(name, "")) == (kind == "tree"):
            folder.pop(name, None)

    for path, entry in entries.items():
        put(path, entry, "blob")
    for _, level in groupby(sorted(folders, key=_depth, reverse=True), _depth):
        paths = [path for path in level if not entries.get(path)]  # A file takes a folder's place.
        rows = ("".join(f"{h}\t{name}\0" for name, h in folders[path].items()) for path in paths)
        made = git("mktree", "-z", "--missing", "--batch", stdin="\0".join([*rows, ""])).split()
        for path, tree in zip(paths, made, strict=True):
            if path:
                put(path, ("040000", tree) if folders[path] else None, "tree")
    return git("commit-tree", made[0], "-p", onto, stdin=subject).strip()


def _depth(folder: str) -> int:
    return folder.count("/") + bool(folder)


def _merge_file(repository: Repository, sides: tuple[Entry, Entry, Entry]) -> Entry:
    """Merge our, the base's and their version of a text file. None when that fails."""
    files = [side for side in sides if side and side[0].startswith("100")]
    if len(files) < len(sides):
        return None
    blobs = {blob for _, blob in files}
    repository.obtain(blobs)
    if len(contents := repository.read(blobs)) < len(blobs):
        return None
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in ("ours", "base", "theirs")]
        for path, (_, blob) in zip(paths, files, strict=True):
            path.write_bytes(contents[blob])
        try:
            text = repository.git("merge-file", "-p", *paths)
        except GitError:
            return None
    our_mode, base_mode, their_mode = (mode for mode, _ in files)
    blob = repository.git("hash-object", "-w", "--stdin", stdin=text).strip()
    return (our_mode if their_mode == base_mode else their_mode), blob


def dropped_paths(
    repository: Repository, commit: str, side: str, merge: str
) -> tuple[set[str], set[str]]:
    """Compare a commit on a side branch with the merge of that branch.

    Returns the paths that it changed, and those of them whose change the merge left out.
    """
    made = _changed_lines(repository, f"{commit}^", commit)
    by_merge = _changed_lines(repository, side, merge)
    paths = repository.changes([repository.facts(commit).parents[0], commit])[1]
    kept = repository.changes([repository.facts(merge).parents[0], merge])[1]
    differ = repository.changes([side, merge])[1]
    dropped = set()
    for path in paths & differ:
        undoing = {{"+": "-", "-": "+"}[line[0]] + line[1:] for line in made.get(path, ())}
        if path not in kept or (undoing and undoing <= by_merge.get(path, set())):
            dropped.add(path)
    return set(paths), dropped


def _changed_lines(repository: Repository, old: str, new: str) -> dict[str, set[str]]:
    """Collect the lines that each file gains and loses, with their signs."""
    lines: dict[str, set[str]] = {}
    for section in f"\n{repository.diff(old, new)}".split("\ndiff --git ")[1:]:
        header, _, hunks = section.partition("\n@@")
        path = header.partition("\n")[0].rpartition(" b/")[2]
        lines[path] = {line for line in hunks.split("\n") if line.startswith(("+", "-"))}
    return lines
