"""Notice what a command wrote in a folder, and what it read there."""

import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from pathlib import Path

from bisector.store.files import copy_entry, remove_tree
from bisector.store.watch import CHANGED, WRITTEN, Watch

_Mark = tuple[int, ...]
_NAME_COUNT, _TIME = 4, 5  # Where a file's mark has its number of hard links, and its mtime.


class Snapshot:
    """A folder as it is now. A file's ctime cannot be set back, so no write goes unseen.

    If it is watched, only the paths that the kernel names are looked at again, not all of them.
    """

    def __init__(self, folder: Path, *, is_watched: bool = False) -> None:
        self.folder = folder
        self._watch = _watch(folder) if is_watched else None
        self._marks: dict[str, _Mark] = {}
        self._touched = {""}
        self.accept_changes()

    def changes(self) -> list[str]:
        """Paths added, changed or removed since, parents first."""
        tops = self._find_touched()
        differences = _scan(self.folder, tops).items() ^ self._marks_below(tops).items()
        return sorted({path for path, _ in differences})

    def accept_changes(self) -> None:
        """Make this a snapshot of the folder as it is now."""
        tops = self._find_touched()
        for path in self._marks_below(tops):
            del self._marks[path]
        now = _scan(self.folder, tops)
        self._marks |= now
        self._touched = set()
        if self._watch:
            for path, mark in now.items():
                self._watch.add(path)
                if not _is_folder(mark) and mark[_NAME_COUNT] > 1:
                    self._touched.add(path)  # Its watch can report only one of its names.

    def _find_touched(self) -> list[str]:
        """List the outermost paths at or below which something may have changed."""
        events = self._watch.take_events() if self._watch else {"": 0}
        self._touched.update(events)
        for path, kinds in events.items():
            if kinds & WRITTEN and (mark := self._marks.get(path)) and not _is_folder(mark):
                self._marks[path] = (*mark, 0)  # On tmpfs a write through mmap changes no time.
        if "" in self._touched:
            return [""]
        return [
            path
            for path in self._touched
            # A watch follows its file when that is moved, so the path's folder may be long gone.
            if _is_folder(self._marks.get(path.rpartition("/")[0]))
            and self._touched.isdisjoint(_parents(path))
        ]

    def _marks_below(self, tops: list[str]) -> dict[str, _Mark]:
        if tops == [""]:
            return dict(self._marks)
        marks = {path: self._marks[path] for path in tops if path in self._marks}
        if folders := tuple(f"{path}/" for path, mark in marks.items() if _is_folder(mark)):
            marks |= {path: mark for path, mark in self._marks.items() if path.startswith(folders)}
        return marks

    def copy_changes(self, target: Path) -> None:
        """Copy the files that were added or changed into a folder, for `lay_over`."""
        target.mkdir(parents=True, exist_ok=True)
        for path in self.changes():
            if ".git" not in path.split("/") and path and self._is_below_real_folders(path):
                copy_entry(self.folder / path, target / path)

    def remove_changes(self) -> bool:
        """Delete all that was added or changed. Returns whether anything must be put back."""
        changes = self.changes()
        if "" in changes:
            self.folder.mkdir(exist_ok=True)
            self.folder.chmod(stat.S_IMODE(self._marks[""][0]))
        for path in changes:
            if path and self._is_below_real_folders(path):
                remove_tree(self.folder / path)
        return any(path in self._marks for path in changes)

    def restore_times(self, paths: list[str]) -> None:
        """Give the files that have been put back at these paths their earlier mtimes."""
        for path in paths:
            if (mark := self._marks.get(path)) and not _is_folder(mark):
                os.utime(self.folder / path, ns=(mark[_TIME], mark[_TIME]), follow_symlinks=False)

    def take_reads(self) -> set[str]:
        """The files read and folders listed since the last call, told by their access times.

        Each is set to zero, which even a `relatime` mount moves at the next read. Where the file
        system keeps no access times, everything counts as read.
        """
        return self._take_reads(self._marks) | self._without_access_times

    @cached_property
    def _without_access_times(self) -> set[str]:
        """The paths whose reads would go unnoticed. A trial tells, as mount options may not."""
        with tempfile.TemporaryDirectory(dir=self.folder) as name:
            folder, file = Path(name), Path(name, "file")
            file.write_text("text")
            for path in (file, folder):
                os.utime(path, ns=(0, path.stat().st_mtime_ns))
            file.read_text()
            list(folder.iterdir())
            if not file.stat().st_atime_ns:
                return set(self._marks)
            if not folder.stat().st_atime_ns:
                return {path for path, mark in self._marks.items() if len(mark) == 1}
        return set()

    def forget_listings(self) -> None:
        """After `changes`, which has itself listed every folder."""
        self._take_reads({path: mark for path, mark in self._marks.items() if len(mark) == 1})

    def _take_reads(self, marks: dict[str, _Mark]) -> set[str]:
        read, real_folders = set(), {""}  # Marks have parents first.
        for path, mark in marks.items():
            whole = f"{self.folder}/{path}"
            try:
                facts = os.lstat(whole)
                if stat.S_ISDIR(facts.st_mode) and path.rpartition("/")[0] in real_folders:
                    real_folders.add(path)
                if facts.st_atime_ns:
                    read.add(path)
                    if _mark(facts) == mark and (len(mark) > 1 or path in real_folders):
                        os.utime(whole, ns=(0, facts.st_mtime_ns), follow_symlinks=False)
                        self._marks[path] = _mark(os.lstat(whole))
            except OSError:
                continue
        return read

    def _is_below_real_folders(self, path: str) -> bool:
        # A folder that was swapped for a link is deleted first; nothing is deleted through it.
        parent = (self.folder / path).parent
        return parent.is_dir() and parent.resolve() == parent


def _watch(folder: Path) -> Watch:
    watch = Watch(folder, CHANGED)
    watch.add("")
    folder.chmod(folder.stat().st_mode)
    if not watch.take_events():  # Some file systems accept watches and then report nothing.
        watch.close()
    return watch


def _scan(folder: Path, tops: list[str]) -> dict[str, _Mark]:
    """Mark these paths and all below them, parents first."""
    marks: dict[str, _Mark] = {}
    for path in tops:
        with suppress(OSError):
            marks[path] = _mark(os.lstat(f"{folder}/{path}"))
    waiting = [f"{path}/".lstrip("/") for path, mark in marks.items() if _is_folder(mark)]
    while waiting:
        prefix = waiting.pop()
        with suppress(OSError), ExitStack() as held:
            # By its descriptor, so that the kernel does not follow the whole path for each file.
            opened = os.open(f"{folder}/{prefix}", os.O_RDONLY | os.O_DIRECTORY)
            held.callback(os.close, opened)
            for entry in held.enter_context(os.scandir(opened)):
                facts = entry.stat(follow_symlinks=False)
                path = prefix + entry.name
                marks[path] = _mark(facts)
                if stat.S_ISDIR(facts.st_mode):
                    waiting.append(f"{path}/")
    return marks


def _parents(path: str) -> Iterator[str]:
    while path := path.rpartition("/")[0]:
        yield path


def _is_folder(mark: _Mark | None) -> bool:
    return mark is not None and len(mark) == 1


def _mark(facts: os.stat_result) -> _Mark:
    if stat.S_ISDIR(facts.st_mode):
        return (facts.st_mode,)
    return (
        facts.st_mode,
        facts.st_ino,
        facts.st_size,
        facts.st_ctime_ns,
        facts.st_nlink,
        facts.st_mtime_ns,
    )
