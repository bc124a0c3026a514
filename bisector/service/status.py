"""What is done, running and left, from the cache alone."""

from dataclasses import dataclass, field
from pathlib import Path

from bisector.report.index import IndexRow
from bisector.service.activity import Note, running_now
from bisector.service.ledger import Ledger
from bisector.service.news import read_news
from bisector.service.roster import roster_of
from bisector.service.standing import standing_of
from bisector.store.cache import Cache
from bisector.store.database import Database


@dataclass
class Status:
    done: list[IndexRow] = field(default_factory=list)
    running: list[tuple[IndexRow, Note]] = field(default_factory=list)
    left: list[IndexRow] = field(default_factory=list)
    """Not started, unfinished or failed."""
    sweeps: int = 0
    """How many are running."""
    unposted: int = 0


def status_of(cache: Cache, suite: Path | None = None) -> Status:
    """With a suite, its recipes count as left even if no sweep has seen them."""
    notes = running_now(cache)
    status = Status(sweeps=len(notes))
    rows = {
        member.issue: IndexRow(issue=member.issue) for member in (suite and roster_of(suite)) or ()
    }
    entries = {}
    if cache.root.is_dir():
        with Database(cache) as database:
            entries = {entry.issue: entry for entry in Ledger(database).entries()}
            for issue in sorted({*entries, *database.names("result")}):
                rows[issue] = standing_of(database, issue, entries.get(issue)).row
            status.unposted = len(read_news(database).unposted)
    under_way = {note.issue: note for note in notes}
    for issue, row in rows.items():
        is_reopened = issue in entries and not entries[issue].is_done
        if issue in under_way:
            status.running.append((row, under_way[issue]))
        elif row.state in ("answered", "inconclusive") and not is_reopened:
            status.done.append(row)
        else:
            status.left.append(row)
    return status
