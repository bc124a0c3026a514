"""One working tree that is moved between revisions, and put right after whatever ran in it."""

import hashlib
import os
import struct
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property, partial
from itertools import starmap
from operator import itemgetter
from pathlib import Path

from bisector.git.command import WITHOUT_USER_CONFIG, GitError, git
from bisector.git.patching import apply_edits
from bisector.git.repository import (
    GITLINK,
    Changes,
    Files,
    Repository,
    borrow_objects,
    create_git_folder,
    index_info,
    parse_listing,
)
from bisector.git.trees import Tree, differing_paths
from bisector.recipe.schema import Replacement
from bisector.stopping import Stopped, unstoppable
from bisector.store.files import copy_entry, emptied, remove_tree
from bisector.store.snapshot import Snapshot

UndoingWrites = Callable[[], AbstractContextManager[Snapshot]]
"""Lets something write in a checkout, and puts that right afterwards."""

_AS_COMMITTED = "* -text -eol -ident -filter -working-tree-encoding\n"
_STAT = struct.Struct(">24xI12x")  # Of an entry in git's index. All but the mode is left at zero.


@dataclass(frozen=True)
class CheckedOut:
    _tree: str | Callable[[], str] = field(compare=False)
    files: dict[str, str]
    """Each path's content, by name. A repository's `.git/HEAD` stands for its commit."""
    patches: tuple[str, ...]
    borrowed: tuple[Path, ...]
    """Object folders that git needs to read when it runs in the checkout."""
    left_out: tuple[str, ...] = ()
    """A sentence for each kind of file that could not be had, with the cure."""
    _by_suffix: Mapping[str, set[str]] = field(default_factory=dict, compare=False, repr=False)
    """These paths, and those of the checkout's other revisions."""

    def ending_in(self, suffixes: Iterable[str]) -> Iterator[str]:
        """Find the files with these suffixes, without looking at the others."""
        paths = (path for suffix in suffixes for path in self._by_suffix.get(suffix, ()))
        return filter(self.files.__contains__, paths)

    @cached_property
    def tree(self) -> str:
        """The hash of all files together, submodules' and patched ones included.

        It takes time in proportion to their number, so it is worked out only when asked for.
        """
        return self._tree() if callable(self._tree) else self._tree


@dataclass(frozen=True)
class _Shown:
    """What lies in the checkout."""

    tree: Tree
    files: Files
    """The tree's, with the patches applied."""
    checked_out: CheckedOut


class Checkout:
    """Only files that differ are written, so the others keep their mtime and Ninja leaves them be.

    The first switch compares every file with git's index. Later ones touch only what differs, and
    note that in a journal from which the next process brings the index up to date.

    Our own git folder lies outside the tree. The `.git` inside is for builds and repros to look
    at, and we never run git on it once they could have written there.
    """

    def __init__(self, workspace: Path) -> None:
        self.folder = workspace / "source"
        self._git_folder = workspace / "git"
        self._journal = self._git_folder / "not-in-index"
        self._tidy = workspace / "source-is-tidy"
        self._shown: _Shown | None = None
        self._inner: dict[str, _InnerGit] = {}
        self._by_suffix: dict[str, set[str]] = defaultdict(set)
        self._hash_length = 0
        self._is_in_use = False
        self._snapshot: Snapshot | None = None

    def switch(
        self, tree: Tree, patches: Sequence[Path] = (), replacements: Sequence[Replacement] = ()
    ) -> CheckedOut:
        try:
            return self._switch(tree, patches, replacements)
        except GitError as error:
            for mirror, _ in tree.repositories.values():
                mirror.repair(error.stderr)
        except (FileNotFoundError, NotADirectoryError):
            pass
        # If no mirror was damaged, the checkout may have been. This makes it anew.
        return self._switch(tree, patches, replacements)

    def _switch(
        self, tree: Tree, patches: Sequence[Path], replacements: Sequence[Replacement]
    ) -> CheckedOut:
        if not self._tidy.exists():
            self._start_over(tree.repositories[""][0])
        with self._untidy():
            before, self._shown = self._shown, None
            self._hash_length = len(tree.repositories[""][1])
            borrowed = tuple(dict.fromkeys(each / "objects" for each in tree.histories.values()))
            if not (before and before.checked_out.borrowed == borrowed):
                mirrors = {mirror.folder / "objects" for mirror, _ in tree.repositories.values()}
                borrow_objects(self._git_folder, mirrors)
            files, applied = self._apply_edits(tree.files, patches, replacements)
            applied = (*tree.patched.applied, *applied)
            name_tree = cache(partial(self._write_tree, files))
            changed = differing_paths(before.files, files, tree.step) if before else files
            if before:
                self._move(before.tree, tree, files, changed)
            else:
                top, commit = tree.repositories[""]
                self._reset(tree, commit if files == top.files(commit) else name_tree())
            contents = _describe(tree, files, changed, before)
            for path in changed:
                self._by_suffix[path[path.rfind(".") :]].add(path)
            if self._snapshot:
                self._snapshot.accept_changes()
            checked_out = CheckedOut(
                name_tree, contents, applied, borrowed, tree.left_out, self._by_suffix
            )
            self._shown = _Shown(tree, files, checked_out)
        return checked_out

    def stop_watching(self) -> None:
        """Give the kernel's watches back now, and not when the garbage is next collected."""
        self._snapshot = None

    @contextmanager
    def undoing_writes(self, *, keeps_times: bool = False) -> Iterator[Snapshot]:
        """Let something write in the tree. Afterwards no trace of that is left.

        A file that is put back is dated now, so that a kept build folder notices. With
        `keeps_times` it gets its old time, so that Make in a repro does the same in each run.
        """
        stopped = None
        with self._untidy():
            snapshot = self._snapshot or Snapshot(self.folder, is_watched=True)
            self._snapshot = None
            try:
                yield snapshot
            except Stopped as stop:  # Probes are often cancelled, and a new checkout costs more.
                stopped = stop
            with unstoppable():
                if snapshot.remove_changes():
                    tracked = self._put_back(snapshot.changes())
                    if keeps_times:
                        snapshot.restore_times(tracked)
                snapshot.accept_changes()
            self._snapshot = snapshot
        if stopped:
            raise stopped

    @contextmanager
    def _untidy(self) -> Iterator[None]:
        # Not restored after an error or a kill: the next switch then starts over.
        is_outermost, self._is_in_use = not self._is_in_use, True
        self._tidy.unlink(missing_ok=True)
        try:
            yield
        finally:
            self._is_in_use = not is_outermost
        if is_outermost:
            self._tidy.touch()

    def _start_over(self, like: Repository) -> None:
        self._shown = self._snapshot = None
        remove_tree(self.folder)
        remove_tree(self._git_folder)
        self.folder.mkdir()
        create_git_folder(self._git_folder, like.object_format)
        (self._git_folder / "info").mkdir()
        (self._git_folder / "info/attributes").write_text(_AS_COMMITTED)

    def _apply_edits(
        self, files: Files, patches: Sequence[Path], replacements: Sequence[Replacement]
    ) -> tuple[Files, tuple[str, ...]]:
        """Return the files after the edits that fit, and the names of those."""
        if not (patches or replacements):
            return files, ()
        on_index = partial(self._git, index=self._make_index(files))
        if not (applied := apply_edits(on_index, files, patches, replacements)):
            return files, ()
        name = on_index("write-tree").strip()
        return parse_listing(self._git("ls-tree", "-r", "-z", name)), applied

    def _write_tree(self, files: Files) -> str:
        return self._git("write-tree", "--missing-ok", index=self._make_index(files)).strip()

    def _make_index(self, files: Files) -> Path:
        """Make a spare index that holds just these files."""
        index = self._git_folder / "next-index"
        index.unlink(missing_ok=True)
        entries = index_info(files, self._hash_length)
        self._git("update-index", "-z", "--index-info", stdin=entries, index=index)
        return index

    def _reset(self, tree: Tree, name: str) -> None:
        """Lay the tree out over whatever an earlier process has left."""
        self._remove_extras()
        if self._journal.exists():
            entries = os.fsdecode(self._journal.read_bytes())
            self._git("update-index", "-z", "--index-info", stdin=entries)
            self._git("update-index", "-q", "--refresh")
            self._journal.unlink()
        self._git("read-tree", "--reset", "-u", name)
        self._add_extras(tree)

    def _move(self, old: Tree, new: Tree, files: Files, changed: Collection[str]) -> None:
        if _layout(old) != _layout(new):
            self._remove_extras()
            self._write_files(files, changed)
            self._add_extras(new)
            return
        self._write_files(files, changed)
        for path, (mirror, commit) in new.repositories.items():
            if commit != (head := old.repositories[path][1]):
                self._inner[path].move(commit, mirror.changed_files(head, commit))
        self._stage_pins(new, old.moved_pins | new.moved_pins)

    def _stage_pins(self, tree: Tree, parents: dict[str, str]) -> None:
        """Or a build's `git submodule update` would go back from the commit that is under test."""
        for path, parent in parents.items():
            pin = {path.removeprefix(parent).lstrip("/"): (GITLINK, tree.repositories[path][1])}
            self._inner[parent].move(tree.repositories[parent][1], pin)

    def _put_back(self, missing: list[str]) -> list[str]:
        """Return the tracked files among them."""
        assert self._shown
        files = self._shown.files
        self._write_files(files, tracked := [path for path in missing if path in files])
        if any(path not in files for path in missing):
            self._remove_extras()
            self._add_extras(self._shown.tree)
        return tracked

    def _write_files(self, files: Files, paths: Collection[str]) -> None:
        """Make these paths what they are in `files`, which may be nothing."""
        changes = {path: files.get(path) for path in paths}
        for path in paths:
            if path not in files:
                self._remove(path)
        if written := {path: files[path] for path in paths if path in files}:
            self._git("checkout-index", "--all", "--force", index=self._make_index(written))
        with self._journal.open("ab") as journal:
            journal.write(os.fsencode(index_info(changes, self._hash_length)))

    def _add_extras(self, tree: Tree) -> None:
        """Add what a clone has besides its tracked files."""
        for path in tree.empty_folders:
            (self.folder / path).mkdir(parents=True, exist_ok=True)
        self._inner = {
            path: _InnerGit(self.folder / path / ".git", mirror, tree.histories[path], commit)
            for path, (mirror, commit) in tree.repositories.items()
        }
        self._stage_pins(tree, tree.moved_pins)
        extras = [*tree.empty_folders, *(f"{path}/.git".lstrip("/") for path in tree.repositories)]
        (self._git_folder / "extras").write_bytes(os.fsencode("\0".join(extras)))

    def _remove_extras(self) -> None:
        record = self._git_folder / "extras"
        for path in os.fsdecode(record.read_bytes()).split("\0") if record.exists() else ():
            self._remove(path)
        record.unlink(missing_ok=True)

    def _remove(self, path: str) -> None:
        """Remove a path, and the folders that this leaves empty. Nothing outside is touched."""
        target = Path(f"{self.folder}/{path}")
        if target == self.folder or target.name == ".." or not target.parent.is_dir():
            return
        if target.parent.resolve() == target.parent:
            remove_tree(target)
            with suppress(OSError):
                for parent in target.relative_to(self.folder).parents[:-1]:
                    (self.folder / parent).rmdir()

    def _git(self, *args: str | Path, stdin: str = "", index: Path | None = None) -> str:
        return git(
            *("-C", self.folder, "--git-dir", self._git_folder, "--work-tree", self.folder),
            *("-c", "core.trustctime=false", "-c", "core.bare=false"),
            *("-c", "core.preloadIndex=false", *args),  # Its threads only add CPU time.
            stdin=stdin,
            env={**WITHOUT_USER_CONFIG, **({"GIT_INDEX_FILE": str(index)} if index else {})},
        )


class EmptyCheckout(Checkout):
    """The folder in which the repro starts on a release, which has no source."""

    @contextmanager
    def undoing_writes(self, *, keeps_times: bool = False) -> Iterator[Snapshot]:
        yield Snapshot(emptied(self.folder))


def _describe(
    tree: Tree, files: Files, changed: Collection[str], before: _Shown | None
) -> dict[str, str]:
    """Name each path's content. For the paths that have not changed, the names are `before`'s."""
    contents = before.checked_out.files.copy() if before else {}
    for path in before.tree.repositories if before else ():
        del contents[f"{path}/.git/HEAD".lstrip("/")]
    for path in changed:
        if path in files:
            contents[path] = " ".join(files[path])
        else:
            contents.pop(path, None)
    for path, (_, commit) in tree.repositories.items():
        contents[f"{path}/.git/HEAD".lstrip("/")] = commit
    return contents


def _layout(tree: Tree) -> tuple[object, ...]:
    return tree.empty_folders, tree.histories


class _InnerGit:
    """The `.git` that builds and repros see: enough for `git describe` and `git log` to work.

    Its index is version 2 of gitformat-index(5). Git takes several times as long to rewrite that.
    """

    def __init__(self, folder: Path, mirror: Repository, history: Path, commit: str) -> None:
        create_git_folder(folder, mirror.object_format, [history / "objects"], bare=False)
        for name in ("packed-refs", "shallow"):
            copy_entry(history / name, folder / name)
        (folder / "index").touch()
        self._folder, self._hash = folder, mirror.object_format
        self._path_in = itemgetter(slice(_STAT.size + len(commit) // 2 + 2, None))
        self._rows = sorted(starmap(_index_row, mirror.files(commit).items()), key=self._path_in)
        self.move(commit, {})

    def move(self, commit: str, changed: Changes) -> None:
        rows = self._rows
        for path, entry in changed.items():
            at = bisect_left(rows, name := os.fsencode(path), key=self._path_in)
            is_there = at < len(rows) and self._path_in(rows[at]).rstrip(b"\0") == name
            rows[at : at + is_there] = [_index_row(path, entry)] if entry else []
        index = b"".join([b"DIRC", struct.pack(">II", 2, len(rows)), *rows])
        with (self._folder / "index").open("r+b") as file:  # Its pages are used again.
            file.writelines([index, hashlib.new(self._hash, index).digest()])
            file.truncate()
        (self._folder / "HEAD").write_text(f"{commit}\n")


def _index_row(path: str, entry: tuple[str, str]) -> bytes:
    name = os.fsencode(path)
    row = _STAT.pack(int(entry[0], 8)) + bytes.fromhex(entry[1])
    row += min(len(name), 0xFFF).to_bytes(2) + name
    return row + bytes(8 - len(row) % 8)
