"""The index of a sweep: a table of all issues, as HTML and as JSON."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, field_validator

from bisector.model import Kind
from bisector.report import forge
from bisector.report.document import (
    Line,
    Span,
    code,
    file_link,
    line,
    presentable,
    prose,
    safe_link,
)
from bisector.report.page import render
from bisector.report.result import Result, Status
from bisector.report.summary import (
    affected_releases,
    caveats,
    end_name,
    ends_in_order,
    headline,
    percent,
)
from bisector.store.files import write_atomically
from bisector.text import count, one_line

FORMAT = 1

State = Literal["answered", "inconclusive", "unfinished", "error", "not-started"]


class IndexFinding(BaseModel):
    status: Status
    commit: str | None = None
    url: str | None = None
    submodule: str | None = None
    """The path of the submodule in which the culprit lies. `commit` moved its pin."""
    confidence: float = 0
    caveats: int = 0
    candidates: int = 0
    ends: list[str] = []
    """The older end's name, then the newer's."""


class IndexRow(BaseModel):
    """One issue in the index. Without a result it has only `issue`, `state` and any error."""

    issue: str
    state: State = "not-started"
    title: str = ""
    url: str | None = None
    headline: str = ""
    """The answer, or what went wrong."""
    affected: str = ""
    first_bad: IndexFinding | None = None
    first_fixed: IndexFinding | None = None
    report: str | None = None
    """The write-up's page, relative to the index."""
    written_at: str = ""

    @field_validator("issue", "title", "url", "headline", "report", "written_at", mode="before")
    @classmethod
    def _printable(cls, text: object) -> object:
        return presentable(text, 2000) if isinstance(text, str) else text


def row_of(result: Result) -> IndexRow:
    """Summarise a result as a row of the index."""
    return IndexRow(
        issue=result.issue,
        state=result.state,
        title=result.title,
        url=result.url,
        headline=headline(result),
        affected=affected_releases(result),
        first_bad=_summarize_finding(result, "first-bad"),
        first_fixed=_summarize_finding(result, "first-fixed"),
        report=f"{result.issue}/report.html",
        written_at=result.written_at,
    )


def write_index(rows: Iterable[IndexRow], changes: list[str], out: Path) -> None:
    """Write index.html and index.json, with the rows in the order given."""
    issues = list(rows)
    page = render(
        "index.html",
        rows=issues,
        changes=[prose(change) for change in changes],
        states=Counter(row.state for row in issues),
        count=count,
        cell=_format_cell,
        file_link=file_link,
        safe_link=safe_link,
    )
    write_atomically(out / "index.html", page)
    data = {"format": FORMAT, "changes": changes, "issues": [row.model_dump() for row in issues]}
    write_atomically(out / "index.json", json.dumps(data, indent=2) + "\n")


def _summarize_finding(result: Result, kind: Kind) -> IndexFinding | None:
    finding = next((each for each in result.findings if each.kind == kind), None)
    if not finding:
        return None
    return IndexFinding(
        status=finding.status,
        commit=finding.commit and one_line(finding.commit),
        url=safe_link(forge.commit_url(result.web, finding.commit)),
        submodule=one_line(finding.submodule.path) if finding.submodule else None,
        confidence=finding.confidence,
        caveats=len(caveats(finding)),
        candidates=len(finding.candidates),
        ends=[end_name(end) for end in ends_in_order(finding) if end],
    )


def _format_cell(finding: IndexFinding | None) -> Line:
    if not finding:
        return []
    if finding.commit:
        remarks = [
            f"through {finding.submodule}" if finding.submodule else "",
            f"{percent(finding.confidence)} sure",
            count(finding.caveats, "caveat") if finding.caveats else "",
        ]
        remark = Span(", ".join(filter(None, remarks)), "quoted")
        return line(code(finding.commit[:10], finding.url), " ", remark)
    if finding.status == "range" and finding.candidates:
        return line(count(finding.candidates, "candidate"))
    if finding.status == "range" and len(finding.ends) == 2:
        return line(f"between {' and '.join(finding.ends)}")
    return line(finding.status.replace("-", " "))
