"""What sweeps remember about each issue, and the status that follows from that and its result."""

from dataclasses import dataclass
from typing import TypeVar

from pydantic import BaseModel

from bisector.errors import UsageError
from bisector.report.index import IndexRow, row_of
from bisector.report.result import Result
from bisector.report.saving import stored_results
from bisector.report.summary import affected_releases
from bisector.store.database import Database
from bisector.store.files import digest

FORMAT = 1
_KIND = "sweep"


class Record(BaseModel):
    """A stored record. To keep old caches readable, only add fields, and give them defaults."""

    format: int = FORMAT


class IssueState(Record):
    """The sweep state of one issue."""

    issue: str
    suite: str = ""
    title: str = ""
    url: str | None = None

    releases_done: bool = False
    """Also true when the recipe has no releases."""
    source_done: bool = False
    wants_source: bool = False
    reason: str = ""
    """Why there is work to do."""

    # The inputs of the answer. When one changes, the issue is reopened.
    recipe_digest: str = ""
    releases_digest: str = ""
    confidence: float = 0
    slim_proof: bool = False
    heads: dict[str, str] = {}
    followed: list[str] = []
    """Releases that are newer than those in the recipe."""
    archives: list[str] = []
    """The commits whose prebuilt archives came after a search had ended on a range."""
    answer: str = ""
    """The `answer_digest` of the result when the source search finished."""

    error: str = ""
    error_is_usage: bool = False
    error_is_from_turn: bool = False
    """Whether the error arose during a time slice. If so, only another slice can clear it."""

    cut_at: float = 0
    """When its last time slice began, or 0 if the work in that slice finished."""
    stalled_seconds: float = 0
    """Its longest time slice since it last made an observation."""

    @property
    def is_done(self) -> bool:
        return self.releases_done and (self.source_done or not self.wants_source)


_R = TypeVar("_R", bound=Record)


def read_record(database: Database, kind: str, name: str, shape: type[_R]) -> _R | None:
    data = database.get(kind, name)
    if data is None:
        return None
    if data["format"] > FORMAT:
        raise UsageError(
            f"The sweep's state in {database.path} has format {data['format']}, "
            f"and this bisector reads up to {FORMAT}.",
            "Upgrade bisector, or give --cache another folder.",
        )
    return shape.model_validate(data)


def write_record(database: Database, kind: str, name: str, record: Record) -> None:
    # Unchanged records are not written, so an idle sweep does not wait for the disk.
    if database.get(kind, name) != (data := record.model_dump(mode="json")):
        database.put(kind, name, data)


class SweepState:
    """Reads and writes the entries of all issues."""

    def __init__(self, database: Database) -> None:
        self.database = database

    def get(self, issue: str) -> IssueState | None:
        return read_record(self.database, _KIND, issue, IssueState)

    def entries(self) -> list[IssueState]:
        return list(filter(None, map(self.get, self.database.names(_KIND))))

    def put(self, entry: IssueState) -> None:
        write_record(self.database, _KIND, entry.issue, entry)

    def forget(self, issue: str) -> None:
        self.database.delete(_KIND, issue)


@dataclass(frozen=True)
class IssueStatus:
    row: IndexRow
    change_key: str | None
    """A digest that changes only when a change is worth reporting. None without a result."""


def load_result(database: Database, issue: str) -> Result | None:
    return stored_results(database, [issue])[0] if database.get("result", issue) else None


def answer_digest(result: Result) -> str:
    """Digest a result's answer, without its confidence, costs or progress, which always change."""
    findings = [
        (each.kind, each.status, each.candidates, each.submodule and each.submodule.commit)
        for each in result.findings
        if each.status != "unfinished" and (each.commit or result.state != "unfinished")
    ]
    blamed = (each.dependency for each in result.findings if each.dependency)
    packages = [(each.name, each.after, each.commit) for each in blamed]
    return digest(result.state, findings, affected_releases(result), *packages)


def status_of_issue(database: Database, issue: str, entry: IssueState | None) -> IssueStatus:
    try:
        result = load_result(database, issue)
    except UsageError as error:
        return IssueStatus(IndexRow(issue=issue, state="error", headline=str(error)), digest(error))
    row = row_of(result) if result else IndexRow(issue=issue)
    change_key = answer_digest(result) if result else None
    if not entry:
        return IssueStatus(row, change_key)
    fields = row.model_dump() | {"title": entry.title, "url": entry.url}
    if entry.error:
        fields |= {"state": "error", "headline": entry.error}
        # The text of a machine error is left out, since it varies during one outage.
        change_key = digest("error", entry.error_is_usage and entry.error)
    elif result and not entry.is_done and result.state == "answered":
        fields |= {
            "state": "unfinished",
            "headline": f"Waiting, as {entry.reason}. So far: {row.headline}",
        }
    return IssueStatus(IndexRow.model_validate(fields), change_key)
