"""What the cache holds, and making it smaller."""

import time
from contextlib import suppress
from dataclasses import dataclass, field

from bisector.errors import MachineError
from bisector.store.cache import KINDS, Cache, Entry
from bisector.store.database import Database
from bisector.store.files import folder_size

_QUICKLY_MADE = ("artifacts", "workspaces")
_DEFAULT_AGE = 30 * 86400


@dataclass(frozen=True)
class Usage:
    kind: str
    entries: int
    size: int
    prunable: bool


@dataclass
class Pruned:
    removed: list[Entry] = field(default_factory=list)
    in_use: list[Entry] = field(default_factory=list)
    """Would have gone otherwise."""
    size_left: int = 0
    """Of the kinds that can be pruned."""


def usage_of(cache: Cache) -> list[Usage]:
    observations = database_size = 0
    if cache.root.is_dir():
        with Database(cache) as database:
            observations = database.count_observations()
            database_size = database.path.stat().st_size
    usage = []
    for kind in KINDS:
        entries = _entries(cache, kind)
        usage.append(Usage(kind, len(entries), sum(entry.size for entry in entries), True))
    out = cache.out_folder(None)
    return [
        *usage,
        Usage("observations", observations, database_size, False),
        Usage("write-ups", len(list(out.glob("*/result.json"))), folder_size(out), False),
    ]


def prune(cache: Cache, max_size: int | None = None, older_than: float | None = None) -> Pruned:
    """With no limit: builds and checkouts, and whatever has lain unused for 30 days."""
    if cache.root.is_dir():
        # A newer bisector may lock its entries differently. A full disk must not stop pruning.
        with suppress(MachineError):
            Database(cache).close()
    is_default = max_size is None and older_than is None
    age = _DEFAULT_AGE if is_default else older_than
    entries = [entry for kind in KINDS for entry in _entries(cache, kind)]
    pruned = Pruned(size_left=sum(entry.size for entry in entries))

    def remove(entry: Entry) -> None:
        if cache.remove(entry.kind, entry.key):
            pruned.removed.append(entry)
            pruned.size_left -= entry.size
        else:
            pruned.in_use.append(entry)

    kept = []
    for entry in entries:
        is_old = age is not None and time.time() - entry.last_used > age
        if is_old or not entry.last_used or (is_default and entry.kind in _QUICKLY_MADE):
            remove(entry)
        else:
            kept.append(entry)
    for entry in kept:
        if max_size is not None and (pruned.size_left > max_size or not max_size):
            remove(entry)
    return pruned


def _entries(cache: Cache, kind: str) -> list[Entry]:
    """Only what bisector made: --cache may name a folder that has `downloads` of its own."""
    return [
        entry
        for entry in cache.entries(kind)
        if entry.last_used or (cache.root / "locks" / f"{kind}-{entry.key}").exists()
    ]
