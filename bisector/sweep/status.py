"""What is done, running and left, from the cache alone."""

from dataclasses import dataclass, field
from pathlib import Path

from bisector.report.index import IndexRow
from bisector.store.cache import Cache
from bisector.store.database import Database
from bisector.sweep.activity import ActivityRecord, running_now
from bisector.sweep.news import read_news
from bisector.sweep.state import SweepState, status_of_issue
from bisector.sweep.suite import read_suite


@dataclass
class Overview:
    done: list[IndexRow] = field(default_factory=list)
    running: list[tuple[IndexRow, ActivityRecord]] = field(default_factory=list)
    left: list[IndexRow] = field(default_factory=list)
    """Not started, unfinished or failed."""
    sweeps: int = 0
    """How many sweeps are running."""
    unposted: int = 0


def status_of(cache: Cache, suite: Path | None = None) -> Overview:
    """Read the status from the cache. A suite's recipes that no sweep has seen count as left."""
    records = running_now(cache)
    status = Overview(sweeps=sum(record.is_sweep for record in records))
    members = read_suite(suite) if suite else []
    rows = {member.issue: IndexRow(issue=member.issue) for member in members}
    entries = {}
    if cache.root.is_dir():
        with Database(cache) as database:
            entries = {entry.issue: entry for entry in SweepState(database).entries()}
            for issue in sorted({*entries, *database.names("result")}):
                rows[issue] = status_of_issue(database, issue, entries.get(issue)).row
            status.unposted = len(read_news(database).unposted)
    under_way = {record.issue: record for record in records if record.issue}
    for issue in under_way:
        rows.setdefault(issue, IndexRow(issue=issue))
    for issue, row in rows.items():
        is_reopened = issue in entries and not entries[issue].is_done
        if issue in under_way:
            status.running.append((row, under_way[issue]))
        elif row.state in ("answered", "inconclusive") and not is_reopened:
            status.done.append(row)
        else:
            status.left.append(row)
    return status
