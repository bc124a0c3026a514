"""Records what is running now, for `bisector status`.

Each process keeps a record in the cache and holds a lock beside it. The kernel drops the lock
however the process ends, so kills, reused process IDs and other containers cannot leave a record
that looks alive.
"""

import fcntl
import os
import time
import uuid
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from bisector.progress import Event, Narrowed, Progress, Working
from bisector.store.cache import Cache
from bisector.store.files import UUID_GLOB
from bisector.text import one_line

_FOLDER = "running"


class ActivityRecord(BaseModel):
    issue: str | None = None
    """None between issues."""
    is_sweep: bool = True
    pid: int = 0
    started_at: float = 0
    doing: str = ""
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
        self._path = cache.root / _FOLDER / f"{uuid.uuid4().hex}.lock"
        self._descriptor: int | None = None
        self._record = ActivityRecord()
        self._written_at = 0.0

    def __enter__(self) -> Self:
        with suppress(OSError):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            for lock in self._path.parent.glob(f"{UUID_GLOB}.lock"):
                if not _is_held(lock):
                    _remove(lock)
            # Lock it before renaming it, or another process could remove it as stale.
            unnamed = self._path.with_suffix(".new")
            self._descriptor = os.open(unnamed, os.O_RDWR | os.O_CREAT, 0o666)
            fcntl.flock(self._descriptor, fcntl.LOCK_EX)
            unnamed.rename(self._path)
        self.set_issue(None)
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            _remove(self._path)
        if self._descriptor is not None:
            os.close(self._descriptor)

    def set_issue(self, issue: str | None) -> None:
        """Start a new record for an issue. None means that no issue is being worked on."""
        self._record = ActivityRecord(
            issue=issue, pid=os.getpid(), started_at=time.time(), doing="Starting"
        )
        self._record.is_sweep = self._is_sweep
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
        with suppress(OSError):
            # Not flushed to disk: it is written often, and means nothing after a crash.
            partial = self._path.with_suffix(".partial")
            partial.write_text(self._record.model_dump_json(), encoding="utf-8")
            partial.replace(self._path.with_suffix(".json"))


def running_now(cache: Cache) -> list[ActivityRecord]:
    """Read the records of the processes that are running with this cache."""
    records = []
    for lock in (cache.root / _FOLDER).glob(f"{UUID_GLOB}.lock"):
        with suppress(OSError, ValueError):
            if _is_held(lock):
                records.append(
                    ActivityRecord.model_validate_json(lock.with_suffix(".json").read_bytes())
                )
    return records


def _is_held(lock: Path) -> bool:
    try:
        with lock.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def _remove(lock: Path) -> None:
    for suffix in (".partial", ".json", ".lock"):
        lock.with_suffix(suffix).unlink(missing_ok=True)
