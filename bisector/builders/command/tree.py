"""The folders in which a build command works, and the finished builds that are kept of them.

A build command may write anywhere in the checkout, and Make goes by the times of files. So a build
is stored as a listing of every path with its content and its time. Laying out a listing touches
only the paths that differ from the current one. That one operation starts a clean build, starts an
incremental one, returns to a stored build, and undoes what a repro wrote.
"""

import json
import os
import shutil
import stat
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from bisector.store.files import emptied, remove_tree
from bisector.store.snapshot import Snapshot

_PARTS = ("source", "build", "state")
_FOLDER_MODE = 0o755
_LISTING = "listing.json"


class Entry(NamedTuple):
    kind: str
    """One of the constants below."""
    content: str = ""
    """Git's name for a tracked file, a built file's name in the store, a link's target, or a
    built folder's mode."""
    mtime_ns: int = 0


TRACKED, TRACKED_FOLDER, HISTORY = "tracked", "tracked folder", "history"
BUILT, BUILT_FOLDER, BUILT_LINK = "built", "built folder", "built link"
_FOLDERS = (TRACKED_FOLDER, BUILT_FOLDER)
_UNKNOWN = Entry("unknown")

Listing = dict[str, Entry]
"""By path from the tree's root, so each starts with `source/`, `build/` or `state/`."""


@dataclass(frozen=True)
class StoredBuild:
    folder: Path
    """Holds the built files. Those that two builds share are hard links."""
    listing: Listing

    @classmethod
    def read(cls, folder: Path) -> "StoredBuild | None":
        """Return None if it has been damaged, so that it is built again."""
        try:
            rows = json.loads((folder / _LISTING).read_text())
        except (FileNotFoundError, ValueError):
            return None
        listing = {path: Entry(*row) for path, row in rows.items()}
        needed = {entry.content for entry in listing.values() if entry.kind == BUILT}
        return cls(folder, listing) if needed <= {file.name for file in folder.iterdir()} else None


class BuiltTree:
    """A copy of the checkout in which to build and run, a build folder, and one for our own use."""

    def __init__(self, root: Path, checkout: Path) -> None:
        self.source, self.build, self.state = (root / part for part in _PARTS)
        self._root = root
        self._checkout = checkout
        self._listing: Listing | None = None
        """What is on disk. None when that is not known, as after an error."""
        self._snapshots: dict[str, Snapshot] = {}
        self._history: Listing = {}
        self._shown: StoredBuild | None = None

    def start(
        self,
        files: Mapping[str, str],
        earlier: StoredBuild | None,
        empty_folders: Iterable[str] = (),
    ) -> None:
        """Lay out the checkout's files for a build, with all that an earlier one made.

        A file that the earlier build saw with another content is dated now, whether the revision
        is older or newer. So is one that it rewrote, which gets its committed content back.
        """
        now, before = time.time_ns(), earlier.listing if earlier else {}
        wanted: Listing = {}
        for name in empty_folders:
            _add_folder(f"source/{name}", wanted)
        for name, content in files.items():
            path = f"source/{name}"
            if path.endswith("/.git/HEAD"):
                path = _parent(path)  # A submodule has a folder even if it has no file.
            else:
                old = before.get(path, _UNKNOWN)
                is_same = (old.kind, old.content) == (TRACKED, content)
                wanted[path] = old if is_same else Entry(TRACKED, content, now)
            _add_folder(_parent(path), wanted)
        for path in sorted(before.keys() - wanted.keys()):
            is_built = before[path].kind in (BUILT, BUILT_FOLDER, BUILT_LINK)
            if is_built and _is_in_folder(path, wanted):
                wanted[path] = before[path]
        self._history = self._list_history(files, wanted)
        self._shown = None
        self._lay_out(wanted, earlier)

    def store(self, folder: Path, earlier: StoredBuild | None) -> None:
        """Keep the tree as the build has left it in an empty folder."""
        assert self._listing is not None
        listing = {path: e for path, e in self._listing.items() if path not in self._history}
        histories = tuple(f"{path}/" for path in self._history if path.endswith("/.git"))
        prefix = uuid.uuid4().hex[:12]
        changes = self._take_changes()
        for number, path in enumerate(changes):
            listing.pop(path, None)
            if f"{path}/".startswith(histories) or not _is_in_folder(path, listing):
                continue
            if entry := self._describe(path, f"{prefix}-{number}"):
                listing[path] = entry
                if entry.kind == BUILT:
                    shutil.copy(self._root / path, folder / entry.content)
        for entry in listing.values():
            if earlier and entry.kind == BUILT and not entry.content.startswith(prefix):
                os.link(earlier.folder / entry.content, folder / entry.content)
        (folder / _LISTING).write_text(json.dumps(listing))
        self._listing.update({path: listing[path] for path in changes if path in listing})

    def show(self, files: Mapping[str, str], build: StoredBuild) -> None:
        """Make the tree what it was at the end of a build. The checkout must be at its revision."""
        if self._shown is not build or self._listing is None:
            self._history = self._list_history(files, build.listing)
            self._lay_out(build.listing, build)
            self._shown = build

    @contextmanager
    def undoing_writes(self) -> Iterator[Snapshot]:
        """Let a repro write in the tree. Afterwards no trace of that is left."""
        shown, listing = self._shown, self._listing
        self._listing = None
        yield self._snapshots["source"]
        self._listing = listing
        if (changes := self._take_changes()) and shown:
            self._undo(changes, shown)

    def _undo(self, changes: list[str], shown: StoredBuild) -> None:
        """Put changed paths right. The others are looked at only if a folder has changed."""
        entries = {path: self._history.get(path) or shown.listing.get(path) for path in changes}
        wanted = {path: entry for path, entry in entries.items() if entry}
        if self._listing is None or any(entry.kind in _FOLDERS for entry in wanted.values()):
            self._lay_out(shown.listing, shown)
            return
        listing, self._listing = self._listing, None
        for path in changes:
            del listing[path]
        for path in changes:
            if _is_in_folder(path, listing):
                remove_tree(self._root / path)
        for path, entry in wanted.items():
            self._make(path, entry, shown)
            self._set_time(path, entry)
        for snapshot in self._snapshots.values():
            snapshot.accept_changes()
        listing.update(wanted)
        self._listing = listing

    def _take_changes(self) -> list[str]:
        """List the paths that were written since the last lay-out, and mark them as unknown."""
        changes = []
        for part, snapshot in self._snapshots.items():
            if "" in (paths := snapshot.changes()):
                snapshot.folder.mkdir(exist_ok=True)
                snapshot.folder.chmod(_FOLDER_MODE)
                paths = snapshot.changes()
            changes += [f"{part}/{path}" for path in paths if path]
            snapshot.accept_changes()
        if self._listing is not None:
            self._listing.update(dict.fromkeys(changes, _UNKNOWN))
        return changes

    def _lay_out(self, listing: Listing, stored: StoredBuild | None) -> None:
        self._take_changes()
        wanted, current, self._listing = listing | self._history, self._listing, None
        if current is None:
            current, self._snapshots = {}, {}
            for part in _PARTS:
                emptied(self._root / part)
        removed = set()
        for path in sorted(current):
            if _parent(path) in removed or not _is_in_folder(path, current):
                removed.add(path)
            elif not _has_same_content(current[path], wanted.get(path)):
                remove_tree(self._root / path)
                removed.add(path)
        for path in sorted(wanted):
            entry, is_missing = wanted[path], path in removed or path not in current
            if is_missing:
                self._make(path, entry, stored)
            if is_missing or entry.mtime_ns != current[path].mtime_ns:
                self._set_time(path, entry)
        for snapshot in self._snapshots.values():
            snapshot.accept_changes()
        if not self._snapshots:
            self._snapshots = {p: Snapshot(self._root / p, is_watched=True) for p in _PARTS}
        self._listing = wanted

    def stop_watching(self) -> None:
        """Give the kernel's watches back now, and not when the garbage is next collected."""
        self._snapshots, self._listing = {}, None

    def _set_time(self, path: str, entry: Entry) -> None:
        if entry.mtime_ns:
            times = (entry.mtime_ns, entry.mtime_ns)
            os.utime(self._root / path, ns=times, follow_symlinks=False)

    def _make(self, path: str, entry: Entry, stored: StoredBuild | None) -> None:
        target = self._root / path
        if entry.kind in _FOLDERS:
            target.mkdir(parents=True)
            if entry.content:
                target.chmod(int(entry.content, 8))
        elif entry.kind == BUILT_LINK:
            target.symlink_to(entry.content)
        elif entry.kind == BUILT:
            assert stored
            shutil.copy(stored.folder / entry.content, target)
        else:
            origin = self._checkout / path.removeprefix("source/")
            shutil.copy(origin, target, follow_symlinks=False)

    def _describe(self, path: str, name: str) -> Entry | None:
        """Make the entry for what a build has left at a path. Sockets and pipes are not kept."""
        file = self._root / path
        if not os.path.lexists(file):
            return None
        facts = file.lstat()
        if stat.S_ISDIR(facts.st_mode):
            mode = stat.S_IMODE(facts.st_mode) | stat.S_IRWXU
            if ~facts.st_mode & stat.S_IRWXU:  # Or its files could not be replaced later.
                file.chmod(mode)
            return Entry(BUILT_FOLDER, f"{mode:o}")
        if stat.S_ISLNK(facts.st_mode):
            return Entry(BUILT_LINK, str(file.readlink()), facts.st_mtime_ns)
        return Entry(BUILT, name, facts.st_mtime_ns) if stat.S_ISREG(facts.st_mode) else None

    def _list_history(self, files: Mapping[str, str], tree: Listing) -> Listing:
        """List the checkout's `.git` folders. They are never stored, as their refs move on."""
        listing = {}
        heads = (name for name in files if f"/{name}".endswith("/.git/HEAD"))
        for head in heads:
            if not _is_in_folder(_parent(f"source/{head}"), tree):
                continue  # The build has removed this submodule, or put a link in its place.
            folder = (self._checkout / head).parent
            for file in (folder, *folder.rglob("*")):
                path, facts = f"source/{file.relative_to(self._checkout)}", file.lstat()
                if stat.S_ISDIR(facts.st_mode):
                    listing[path] = Entry(TRACKED_FOLDER)
                else:
                    content = f"{files[head]} {facts.st_ctime_ns}"
                    listing[path] = Entry(HISTORY, content, facts.st_mtime_ns)
        return listing


def _parent(path: str) -> str:
    return path.rpartition("/")[0]


def _add_folder(path: str, listing: Listing) -> None:
    while path not in listing and path not in _PARTS:
        listing[path] = Entry(TRACKED_FOLDER)
        path = _parent(path)


def _is_in_folder(path: str, listing: Listing) -> bool:
    """A folder may have been replaced with a link, through which nothing must be touched."""
    parent = _parent(path)
    return parent in _PARTS or listing.get(parent, _UNKNOWN).kind in _FOLDERS


def _has_same_content(one: Entry, other: Entry | None) -> bool:
    return other is not None and (one.kind, one.content) == (other.kind, other.content)
