"""The cache folder: entries that exist only once stamped, and stay while they are in use.

Locks are flock(2), which has a shared mode and which the kernel drops when a process dies.
"""

import fcntl
import itertools
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from bisector.errors import UsageError
from bisector.stopping import check_stop
from bisector.store.files import folder_size, remove_tree, write_atomically

KINDS = ("artifacts", "workspaces", "ccache", "downloads", "releases", "environments", "mirrors")
"""What may be pruned, cheapest to make again first."""


@dataclass(frozen=True)
class Entry:
    kind: str
    key: str
    size: int
    last_used: float


class Cache:
    def __init__(self, root: Path | None = None) -> None:
        self.root = (root or _default_root()).expanduser().resolve()
        if self.root.exists() and not self.root.is_dir():
            raise UsageError(f"The cache {self.root} is not a folder.", "Give --cache a folder.")

    def out_folder(self, given: Path | None) -> Path:
        """Where write-ups go."""
        return Path(given or os.environ.get("BISECTOR_OUT") or self.root / "out").expanduser()

    def path(self, kind: str, key: str) -> Path:
        return self.root / kind / key

    def keys(self, kind: str, prefix: str = "") -> list[str]:
        """The finished entries of a kind."""
        return sorted(stamp.stem for stamp in (self.root / kind).glob(f"{prefix}*.done"))

    def has(self, kind: str, key: str) -> bool:
        return self._stamp(kind, key).exists()

    @contextmanager
    def existing(self, kind: str, key: str) -> Iterator[Path | None]:
        """Hold a finished entry against pruning; None when there is none."""
        with self._lock(kind, key, fcntl.LOCK_SH):
            if self.has(kind, key) and self.path(kind, key).is_dir():
                self._stamp(kind, key).touch()
                yield self.path(kind, key)
            else:
                yield None

    @contextmanager
    def entry(self, kind: str, key: str, make: Callable[[Path], object]) -> Iterator[Path]:
        """Hold an entry. When it is missing, `make` fills an empty folder at its final path."""
        while True:
            with self.existing(kind, key) as path:
                if path:
                    yield path
                    return
            with self._lock(kind, key, fcntl.LOCK_EX, wait=False) as locked:
                if not locked:
                    time.sleep(0.05)
                elif not (self.has(kind, key) and self.path(kind, key).is_dir()):
                    self._make(kind, key, make)

    @contextmanager
    def slot(self, kind: str, name: str) -> Iterator[Path]:
        """A folder for this process alone, as the last user left it: the first free one."""
        for number in itertools.count():
            key = f"{name}-{number}"
            with self._lock(kind, key, fcntl.LOCK_EX, wait=False) as locked:
                if locked:
                    if not self.has(kind, key):
                        self._make(kind, key, lambda _: None)
                    self._stamp(kind, key).touch()
                    self.path(kind, key).mkdir(exist_ok=True)
                    yield self.path(kind, key)
                    return

    @contextmanager
    def exclusively(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        """A named lock across processes. Without `wait`, yields whether it was had."""
        with self._lock("named", name, fcntl.LOCK_EX, wait=wait) as locked:
            yield locked

    def entries(self, kind: str) -> list[Entry]:
        """Everything of a kind that takes space, half-made entries too, oldest first."""
        found = []
        for folder in (self.root / kind).glob("*/"):
            try:
                last_used = self._stamp(kind, folder.name).stat().st_mtime
            except FileNotFoundError:
                last_used = 0
            found.append(Entry(kind, folder.name, folder_size(folder), last_used))
        return sorted(found, key=lambda entry: entry.last_used)

    def remove(self, kind: str, key: str) -> bool:
        """Remove an entry unless it is in use."""
        with self._lock(kind, key, fcntl.LOCK_EX, wait=False) as locked:
            if locked:
                self._discard(kind, key)
            return locked

    def prune(self, limit: int, kinds: tuple[str, ...] = KINDS) -> list[Entry]:
        """Remove unused entries until these kinds fit in `limit` bytes. Returns what went."""
        entries = [entry for kind in kinds for entry in self.entries(kind)]
        size = sum(entry.size for entry in entries)
        removed = []
        for entry in entries:
            if (size > limit or not entry.last_used) and self.remove(entry.kind, entry.key):
                size -= entry.size
                removed.append(entry)
        return removed

    def _make(self, kind: str, key: str, make: Callable[[Path], object]) -> None:
        self._discard(kind, key)
        self.path(kind, key).mkdir(parents=True)
        try:
            make(self.path(kind, key))
        except BaseException:
            self._discard(kind, key)
            raise
        write_atomically(self._stamp(kind, key), "")

    def _discard(self, kind: str, key: str) -> None:
        self._stamp(kind, key).unlink(missing_ok=True)
        remove_tree(self.path(kind, key))

    def _stamp(self, kind: str, key: str) -> Path:
        return self.root / kind / f"{key}.done"

    @contextmanager
    def _lock(self, kind: str, key: str, mode: int, *, wait: bool = True) -> Iterator[bool]:
        path = self.root / "locks" / f"{kind}-{key}"
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            while not (locked := _try_lock(descriptor, mode)) and wait:
                check_stop()
                time.sleep(0.05)
            yield locked
        finally:
            os.close(descriptor)


def _try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _default_root() -> Path:
    if named := os.environ.get("BISECTOR_CACHE"):
        return Path(named)
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "bisector/store/cache.py").is_file() and (folder / "recipes").is_dir():
            return folder / "cache"
    return platformdirs.user_cache_path("bisector")
