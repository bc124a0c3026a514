"""Records what is running now, for `bisector status`.

Each process keeps a record in a slot of the cache. The kernel drops a slot's lock however the
process ends, so kills, reused process IDs and other containers leave no record that looks alive.
"""

import os
import time
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from bisector.progress import Event, Narrowed, Progress, Working
from bisector.store.cache import Cache
from bisector.text import one_line

_KIND, _SLOT, _RECORD = "running", "process", "record.json"


class ActivityRecord(BaseModel):
    issue: str | None = None
    """None between issues."""
    is_sweep: bool = True
    pid: int = 0
    started_at: float = 0
    doing: str = "Starting"
    done: int = 0
    total: int = 0
    commits_left: int | None = None
    confidence: float = 0
    seconds_left: float = 0


class Activity(Progress):
    """Forwards progress and writes it to the record. Errors in writing are ignored."""

    def __init__(self, cache: Cache, shown: Progress, *, is_sweep: bool = True) -> None:
        self._shown = shown
        self._is_sweep = is_sweep
        self._cache = cache
        self._held = ExitStack()
        self._folder: Path | None = None
        self._record = ActivityRecord()
        self._written_at = 0.0

    def __enter__(self) -> Self:
        with suppress(OSError):
            self._folder = self._held.enter_context(self._cache.slot(_KIND, _SLOT, is_kept=False))
        self.set_issue(None)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._held.close()

    def set_issue(self, issue: str | None) -> None:
        """Start a new record for an issue. None means that no issue is being worked on."""
        self._record = ActivityRecord(
            issue=issue, is_sweep=self._is_sweep, pid=os.getpid(), started_at=time.time()
        )
        self._write()

    def paused(self) -> AbstractContextManager[None]:
        return self._shown.paused()

    def show(self, event: Event) -> None:
        self._shown.show(event)
        record = self._record
        match event:
            case Working(text, done, total):
                is_due = one_line(text) != record.doing or time.monotonic() - self._written_at > 1
                record.doing, record.done, record.total = one_line(text), done, total
                if is_due:
                    self._write()
            case Narrowed(commits_left, confidence, seconds_left):
                record.commits_left, record.confidence = int(commits_left), float(confidence)
                record.seconds_left = float(seconds_left)
                self._write()

    def _write(self) -> None:
        self._written_at = time.monotonic()
        if self._folder:
            with suppress(OSError):
                # Not flushed to disk: it is written often, and means nothing after a crash.
                partial = self._folder / "partial"
                partial.write_text(self._record.model_dump_json(), encoding="utf-8")
                partial.replace(self._folder / _RECORD)


def running_now(cache: Cache) -> list[ActivityRecord]:
    """Read the records of the processes that are running with this cache."""
    records = []
    for key in cache.keys(_KIND, _SLOT):
        with suppress(OSError, ValueError):
            if cache.is_taken(_KIND, key):
                text = (cache.path(_KIND, key) / _RECORD).read_bytes()
                records.append(ActivityRecord.model_validate_json(text))
    return records
