"""The cache folder: entries that exist only once stamped, and stay while they are in use.

Locks are flock(2), which has a shared mode and which the kernel drops when a process dies.
"""

import fcntl
import itertools
import json
import os
import stat
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs

from bisector.errors import MachineError, UsageError
from bisector.stopping import check_stop
from bisector.store.files import folder_size, remove_tree, write_atomically

KINDS = ("artifacts", "workspaces", "ccache", "downloads", "releases", "environments", "mirrors")
"""What may be pruned, cheapest to make again first."""
_CHECKED_KINDS = ("artifacts", "downloads", "releases", "environments")
"""Their files never change once an entry is finished, so any change is damage."""
_PATIENCE_SECONDS = 10
_checksums: dict[tuple[int, ...], int] = {}
"""Stored builds share most of their files as hard links, so each of those is read once."""


@dataclass(frozen=True)
class Entry:
    kind: str
    key: str
    size: int
    last_used: float


@dataclass
class Pruned:
    removed: list[Entry] = field(default_factory=list)
    in_use: list[Entry] = field(default_factory=list)
    """Would have gone otherwise."""
    size_left: int = 0


class Cache:
    def __init__(self, root: Path | None = None) -> None:
        self.root = (root or _default_root()).expanduser().resolve()
        if self.root.exists() and not self.root.is_dir():
            raise UsageError(f"The cache {self.root} is not a folder.", "Give --cache a folder.")

    def out_folder(self, given: Path | None) -> Path:
        """Where write-ups go."""
        return Path(given or os.environ.get("BISECTOR_OUT") or self.root / "out").expanduser()

    def path(self, kind: str, key: str) -> Path:
        """A real path, also where the user has linked a kind's folder to another disk."""
        return (self.root / kind).resolve() / key

    def keys(self, kind: str, prefix: str = "") -> list[str]:
        """The finished entries of a kind."""
        return sorted(stamp.stem for stamp in (self.root / kind).glob(f"{prefix}*.done"))

    def has(self, kind: str, key: str) -> bool:
        return self._stamp(kind, key).exists()

    @contextmanager
    def existing(self, kind: str, key: str) -> Iterator[Path | None]:
        """Hold a finished entry against pruning; None when there is none, or it is damaged."""
        with self._lock(kind, key, fcntl.LOCK_SH):
            if self._is_usable(kind, key):
                self._stamp(kind, key).touch()
                yield self.path(kind, key)
            else:
                yield None

    @contextmanager
    def entry(self, kind: str, key: str, make: Callable[[Path], object]) -> Iterator[Path]:
        """Hold an entry. If it is missing or damaged, `make` fills an empty folder in its place."""
        waited = 0.0
        while True:
            with self.existing(kind, key) as path:
                if path:
                    yield path
                    return
            with self._lock(kind, key, fcntl.LOCK_EX, wait=False) as locked:
                if locked and not self._is_usable(kind, key):
                    self._make(kind, key, make)
            if not locked:
                time.sleep(0.05)
                waited += 0.05
            if waited > _PATIENCE_SECONDS and self.has(kind, key):
                raise MachineError(
                    f"bisector's cache entry {self.path(kind, key)} is damaged, and in use.",
                    "Repeat the command when no other bisector is running: it is then made again.",
                )

    @contextmanager
    def slot(self, kind: str, name: str, *, is_kept: bool = True) -> Iterator[Path]:
        """A folder for this process alone, as the last user left it: the first free one."""
        for number in itertools.count():
            key = f"{name}-{number}"
            with self._lock(kind, key, fcntl.LOCK_EX, wait=False) as locked:
                if locked:
                    if not self.has(kind, key):
                        self._make(kind, key, lambda _: None)
                    self._stamp(kind, key).touch()
                    self.path(kind, key).mkdir(exist_ok=True)
                    try:
                        yield self.path(kind, key)
                    finally:
                        if not is_kept:
                            self._discard(kind, key)
                    return

    def is_taken(self, kind: str, key: str) -> bool:
        """Whether a process has this slot now."""
        with self._lock(kind, key, fcntl.LOCK_SH, wait=False) as locked:
            return not locked

    @contextmanager
    def exclusively(self, name: str, *, wait: bool = True) -> Iterator[bool]:
        """A named lock across processes. Without `wait`, yields whether it was had."""
        with self._lock("named", name, fcntl.LOCK_EX, wait=wait) as locked:
            yield locked

    @contextmanager
    def sharing(self, name: str) -> Iterator[Callable[[], bool]]:
        """A named lock that many may hold. Yields a way to try to have it alone from then on."""
        with self._lock_descriptor("named", name) as descriptor:
            _acquire(descriptor, fcntl.LOCK_SH, wait=True)
            yield lambda: _acquire(descriptor, fcntl.LOCK_EX, wait=False)

    def entries(self, kind: str) -> list[Entry]:
        """The entries of a kind, half-made ones too, oldest first.

        The cache may be a folder with `artifacts` or `downloads` of the user's own. Only a folder
        that bisector has once locked is an entry.
        """
        found = []
        for folder in (self.root / kind).glob("*/"):
            if not self._lock_file(kind, folder.name).exists():
                continue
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

    def prune(
        self,
        limit: int | None,
        kinds: tuple[str, ...] = KINDS,
        is_unwanted: Callable[[Entry], bool] = lambda _: False,
    ) -> Pruned:
        """Remove half-made and unwanted entries, then more until the kinds fit in `limit` bytes."""
        entries = [entry for kind in kinds for entry in self.entries(kind)]
        pruned = Pruned(size_left=sum(entry.size for entry in entries))
        doomed = {entry for entry in entries if not entry.last_used or is_unwanted(entry)}
        for entry in sorted(entries, key=lambda entry: entry not in doomed):
            is_over_limit = limit is not None and (pruned.size_left > limit or limit == 0)
            if entry not in doomed and not is_over_limit:
                break
            if self.remove(entry.kind, entry.key):
                pruned.removed.append(entry)
                pruned.size_left -= entry.size
            else:
                pruned.in_use.append(entry)
        return pruned

    def _make(self, kind: str, key: str, make: Callable[[Path], object]) -> None:
        self._discard(kind, key)
        self.path(kind, key).mkdir(parents=True)
        try:
            make(self.path(kind, key))
            if kind in _CHECKED_KINDS:
                _write_manifest(self.path(kind, key), self._manifest(kind, key))
        except BaseException:
            self._discard(kind, key)
            raise
        write_atomically(self._stamp(kind, key), "")

    def _discard(self, kind: str, key: str) -> None:
        self._stamp(kind, key).unlink(missing_ok=True)
        self._manifest(kind, key).unlink(missing_ok=True)
        remove_tree(self.path(kind, key))

    def _is_usable(self, kind: str, key: str) -> bool:
        folder = self.path(kind, key)
        is_finished = self.has(kind, key) and folder.is_dir()
        return is_finished and _is_intact(folder, self._manifest(kind, key))

    def _manifest(self, kind: str, key: str) -> Path:
        return self.root / kind / f"{key}.files"

    def _stamp(self, kind: str, key: str) -> Path:
        return self.root / kind / f"{key}.done"

    def _lock_file(self, kind: str, key: str) -> Path:
        return self.root / "locks" / f"{kind}-{key}"

    def _refuse_foreign(self, kind: str, key: str) -> None:
        """Making an entry empties its folder, so that must not be one of the user's."""
        is_there = os.path.lexists(self.path(kind, key))
        if is_there and not (self._lock_file(kind, key).exists() or self.has(kind, key)):
            raise UsageError(
                f"bisector needs {self.path(kind, key)}, which exists and is not its own.",
                "Give --cache another folder, or move that away. Nothing was changed there.",
            )

    @contextmanager
    def _lock(self, kind: str, key: str, mode: int, *, wait: bool = True) -> Iterator[bool]:
        with self._lock_descriptor(kind, key) as descriptor:
            yield _acquire(descriptor, mode, wait=wait)

    @contextmanager
    def _lock_descriptor(self, kind: str, key: str) -> Iterator[int]:
        self._refuse_foreign(kind, key)
        path = self._lock_file(kind, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        # `status` may be asked by a user who can only read the cache.
        is_closed = path.exists() and not os.access(path, os.W_OK)
        descriptor = os.open(path, os.O_RDONLY if is_closed else os.O_RDWR | os.O_CREAT, 0o666)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def _acquire(descriptor: int, mode: int, *, wait: bool) -> bool:
    while True:
        try:
            fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
        except BlockingIOError:
            if not wait:
                return False
        else:
            return True
        check_stop()
        time.sleep(0.05)


def _default_root() -> Path:
    if named := os.environ.get("BISECTOR_CACHE"):
        return Path(named)
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "bisector/store/cache.py").is_file() and (folder / "recipes").is_dir():
            return folder / "cache"
    return platformdirs.user_cache_path("bisector")


def _write_manifest(folder: Path, manifest: Path) -> None:
    rows = {}
    for parent, folders, names in os.walk(folder):
        if "__pycache__" in folders:
            folders.remove("__pycache__")  # Python may write these again at any time.
        for file in (f"{parent}/{name}" for name in names):
            facts = os.lstat(file)
            if stat.S_ISREG(facts.st_mode) and os.access(file, os.R_OK):
                name = file.removeprefix(f"{folder}/")
                rows[name] = (facts.st_size, facts.st_mtime_ns, _checksum(file, facts))
    write_atomically(manifest, json.dumps(rows))


def _is_intact(folder: Path, manifest: Path) -> bool:
    """Whether no recorded file is lost or changed. Only a file with another date is read."""
    if not manifest.exists():
        return True
    try:
        for name, (size, mtime_ns, checksum) in json.loads(manifest.read_bytes()).items():
            facts = os.lstat(file := f"{folder}/{name}")
            if facts.st_size != size:
                return False
            if facts.st_mtime_ns != mtime_ns and _checksum(file, facts) != checksum:
                return False
    except (OSError, ValueError, TypeError, AttributeError):
        return False
    return True


def _checksum(file: str, facts: os.stat_result) -> int:
    identity = (facts.st_dev, facts.st_ino, facts.st_size, facts.st_mtime_ns)
    # With one name it is no shared file, and its inode's number may have been another's.
    if facts.st_nlink == 1 or identity not in _checksums:
        checksum = 0
        with Path(file).open("rb", buffering=0) as stream:
            while piece := stream.read(1 << 20):
                checksum = zlib.crc32(piece, checksum)
        _checksums[identity] = checksum
    return _checksums[identity]
