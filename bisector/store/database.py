"""The SQLite database: observations with their logs, and named records."""

import json
import sqlite3
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from typing import Any, Self

from bisector.errors import DiskFullError, MachineError, UsageError
from bisector.masking import mask, mask_data
from bisector.model import Failure, Grade, Observation, Obstacle, Outcome, TestResult, Verdict
from bisector.store.cache import Cache

# Entry n takes a database from format n to n+1. Released entries never change.
_MIGRATIONS = (
    (
        """CREATE TABLE observations (
            id TEXT PRIMARY KEY,
            question TEXT NOT NULL,  -- the repro and the repository
            setting TEXT NOT NULL,   -- the build settings and environment of this revision
            facts TEXT NOT NULL,     -- the Observation, as JSON
            log BLOB NOT NULL        -- zlib
        )""",
        "CREATE INDEX observations_by_question ON observations (question)",
        """CREATE TABLE records (
            kind TEXT NOT NULL,
            name TEXT NOT NULL,
            value TEXT NOT NULL,     -- JSON
            PRIMARY KEY (kind, name)
        )""",
    ),
)
FORMAT = len(_MIGRATIONS)
_IRREPLACEABLE_KINDS = ("starts",)
"""Without these records, runs that were set aside would count again."""


class Database:
    """Every write is committed before it returns. Several processes may share the file."""

    def __init__(self, cache: Cache) -> None:
        self.path = cache.root / "bisector.sqlite"
        cache.root.mkdir(parents=True, exist_ok=True)
        with self._translated(), ExitStack() as opened:
            self._is_alone = opened.enter_context(cache.sharing("database"))
            self._connection = sqlite3.connect(
                self.path, timeout=60, isolation_level=None, check_same_thread=False
            )
            opened.callback(self._connection.close)
            self._migrate()
            self.close = opened.pop_all().close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def add(self, question: str, setting: str, observation: Observation, log: str) -> bool:
        """False when this observation is there already."""
        facts = json.dumps(mask_data(asdict(observation)))
        packed = zlib.compress(mask(log).encode(errors="replace"))
        with self._translated():
            return bool(
                self._connection.execute(
                    "INSERT OR IGNORE INTO observations VALUES (?, ?, ?, ?, ?)",
                    (observation.id, question, setting, facts, packed),
                ).rowcount
            )

    def observations(self, question: str) -> list[tuple[str, Observation]]:
        """Each with its setting, oldest first. A damaged one is left out, and so is made again."""
        rows = self._query(
            "SELECT CAST(setting AS BLOB), CAST(facts AS BLOB) FROM observations "
            "WHERE question = ? ORDER BY rowid",
            question,
        )
        found = []
        for setting, facts in rows:
            with suppress(ValueError, KeyError, TypeError):
                found.append((setting.decode(), _observation(mask_data(json.loads(facts)))))
        return found

    def count_observations(self) -> int:
        return int(self._query("SELECT count(*) FROM observations")[0][0])

    def log(self, observation_id: str) -> str:
        rows = self._query(
            "SELECT CAST(log AS BLOB) FROM observations WHERE id = ?", observation_id
        )
        try:
            return mask(zlib.decompress(rows[0][0]).decode()) if rows else ""
        except (zlib.error, ValueError):
            # No other text may stand in for it, since a predicate may judge the run by its log.
            self._query("DELETE FROM observations WHERE id = ?", observation_id)
            raise MachineError(
                f"A log in bisector's database {self.path} was damaged, so its run was dropped.",
                "Repeat the command: it makes that run again.",
            ) from None

    def drop_dead_logs(self) -> int:
        """Empty the logs of runs that can never count again, and return the bytes given back.

        Those are the runs that were set aside, or failed for a cause that passes. The logs of
        stored write-ups stay, and so does everything while another process may still read it.
        """
        if not self._is_alone():
            return 0
        size = self.path.stat().st_size
        starts = {name: self.get("starts", name) for name in self.names("starts")}
        attached = (self.get("attachments", name) or {} for name in self.names("attachments"))
        cited = {seen for each in attached for seen in each.get("logs", {}).values()}
        dead = []
        for (question,) in self._query("SELECT DISTINCT question FROM observations"):
            key, _, start = question.partition(".")
            is_set_aside = int(start or 0) < starts.get(key, 0)
            dead += [
                seen.id
                for _, seen in self.observations(question)
                if is_set_aside or (seen.provisional and not seen.is_usable)
                if seen.id not in cited
            ]
        self._query(
            "UPDATE observations SET log = ?1 "
            "WHERE log != ?1 AND id IN (SELECT value FROM json_each(?2))",
            *(zlib.compress(b""), json.dumps(dead)),
        )
        if self._query("PRAGMA freelist_count")[0][0]:
            self._query("VACUUM")
        return size - self.path.stat().st_size

    def put(self, kind: str, name: str, value: object) -> None:
        self._query("REPLACE INTO records VALUES (?, ?, ?)", kind, name, json.dumps(value))

    def get(self, kind: str, name: str) -> Any:
        """Return None for a record that is missing, or is damaged and can be made again."""
        rows = self._query(
            "SELECT CAST(value AS BLOB) FROM records WHERE kind = ? AND name = ?", kind, name
        )
        try:
            return json.loads(rows[0][0]) if rows else None
        except ValueError:
            if kind in _IRREPLACEABLE_KINDS:
                raise self._damaged(f"a record of the kind '{kind}' is not JSON") from None
            return None

    def names(self, kind: str) -> list[str]:
        rows = self._query("SELECT name FROM records WHERE kind = ? ORDER BY name", kind)
        return [name for (name,) in rows]

    def delete(self, kind: str, name: str) -> None:
        self._query("DELETE FROM records WHERE kind = ? AND name = ?", kind, name)

    def _query(self, sql: str, *values: object) -> list[Any]:
        with self._translated():
            return self._connection.execute(sql, values).fetchall()

    def _migrate(self) -> None:
        if self._format() == FORMAT:
            return
        self._connection.execute("BEGIN IMMEDIATE")
        for migration in _MIGRATIONS[self._format() :]:
            for statement in migration:
                self._connection.execute(statement)
        self._connection.execute(f"PRAGMA user_version = {FORMAT}")
        self._connection.execute("COMMIT")

    def _format(self) -> int:
        found = int(self._query("PRAGMA user_version")[0][0])
        if found > FORMAT:
            raise UsageError(
                f"{self.path} has format {found}, and this bisector reads up to {FORMAT}.",
                "Upgrade bisector, or give --cache another folder. Nothing was changed.",
            )
        return found

    def _damaged(self, reason: str) -> MachineError:
        return MachineError(
            f"bisector's database {self.path} is damaged: {reason}.",
            "To start a new one, move it away and repeat the command. Its runs are then made "
            "again, but builds and write-ups are kept.",
        )

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_FULL:
                raise DiskFullError(f"The disk that holds {self.path} is full.") from None
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise self._damaged(str(error)) from None
            raise MachineError(
                f"The database {self.path} cannot be used: {error}.",
                "Check the disk's space and the folder's permissions. If the file is damaged, "
                "move it away or give --cache another folder.",
            ) from None


def _observation(facts: dict[str, Any]) -> Observation:
    known = {name: facts[name] for name in Observation.__dataclass_fields__ if name in facts}
    known["grade"] = Grade(facts["grade"])
    known["outcome"] = Outcome(facts["outcome"])
    for name in ("patches", "left_out", "selection"):
        known[name] = tuple(facts.get(name, ()))
    known["read"] = tuple(map(tuple, facts.get("read", ())))
    known["obstacles"] = tuple(Obstacle(**each) for each in facts.get("obstacles", ()))
    if failure := facts.get("failure"):
        lists = {name: tuple(failure[name]) for name in ("tests", "build_errors")}
        known["failure"] = Failure(**failure | lists)
    tests = facts.get("tests", ())
    known["tests"] = tuple(
        TestResult(name, Verdict(verdict), text) for name, verdict, text in tests
    )
    return Observation(**known)
