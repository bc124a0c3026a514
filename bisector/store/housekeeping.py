"""What the cache holds, and making it smaller."""

import time
from contextlib import suppress
from dataclasses import dataclass

from bisector.errors import MachineError
from bisector.store.cache import KINDS, Cache, Entry, Pruned
from bisector.store.database import Database
from bisector.store.files import folder_size

_QUICKLY_MADE = ("artifacts", "workspaces")
_DEFAULT_AGE = 30 * 86400


@dataclass(frozen=True)
class KindUsage:
    kind: str
    entries: int
    size: int
    prunable: bool


def usage_of(cache: Cache) -> list[KindUsage]:
    observations = database_size = 0
    if cache.root.is_dir():
        with Database(cache) as database:
            observations = database.count_observations()
            database_size = database.path.stat().st_size
    usage = []
    for kind in KINDS:
        entries = cache.entries(kind)
        usage.append(KindUsage(kind, len(entries), sum(entry.size for entry in entries), True))
    out = cache.out_folder(None)
    return [
        *usage,
        KindUsage("observations", observations, database_size, False),
        KindUsage("write-ups", len(list(out.glob("*/result.json"))), folder_size(out), False),
    ]


def prune(cache: Cache, max_size: int | None = None, older_than: float | None = None) -> Pruned:
    """With no limit: builds and checkouts, and whatever has lain unused for 30 days."""
    if cache.root.is_dir():
        # A newer database is refused, as its entries may be locked otherwise. A full disk is not.
        with suppress(MachineError, OSError):
            Database(cache).close()
    is_default = max_size is None and older_than is None
    age = _DEFAULT_AGE if is_default else older_than

    def is_unwanted(entry: Entry) -> bool:
        is_old = age is not None and time.time() - entry.last_used > age
        return is_old or (is_default and entry.kind in _QUICKLY_MADE)

    pruned = cache.prune(max_size, is_unwanted=is_unwanted)
    if cache.root.is_dir():  # Last, since it needs room for a copy of what stays.
        with suppress(MachineError, OSError), Database(cache) as database:
            if size := database.drop_dead_logs():
                pruned.removed.append(Entry("observations", "logs", size, 0))
    return pruned
