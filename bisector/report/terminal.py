"""Text for a terminal: a result, and the events on the way to it."""

from collections.abc import Sequence
from pathlib import Path

from bisector.model import Observation, Outcome, Target
from bisector.progress import Answered, Narrowed
from bisector.report.document import (
    plain,
    prose,
)
from bisector.report.result import Finding, Result
from bisector.report.suite import describe_tests, tests_without_culprit
from bisector.report.summary import (
    describe_cost,
    describe_hunks,
    headline,
    next_steps,
    notes,
    own_caveats,
    shared_caveats,
)
from bisector.text import count, format_duration, one_line, printable

_MOST_CANDIDATES = 8
_LAST_LINES = 5
_MOST_DIFF_LINES = 20
_VERBS = {
    Outcome.PASS: "passes",
    Outcome.BUG: "shows the bug",
    Outcome.OTHER: "fails otherwise",
    Outcome.UNTESTABLE: "cannot be tested",
}
_MOST_HUNK_LINES = 40


def table(rows: Sequence[Sequence[str]], limit: int = 90) -> str:
    """Align rows in columns, cutting each cell to `limit` characters."""
    cells = [[one_line(cell, limit) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def format_releases(result: Result) -> str:
    rows = [
        (row.version, row.verdict, f"{row.failures} of {row.runs}", row.detail)
        for row in result.releases
    ]
    return table([("release", "verdict", "failed", ""), *rows])


def format_answer(
    result: Result, folder: Path, *, with_releases: bool = True, error: str | None = None
) -> str:
    """Format the answer, the next steps, the cost and the write-up's path.

    `error` is printed after this, so it is not repeated as a step.
    """
    parts = [format_releases(result)] if result.releases and with_releases else []
    parts.append(one_line(headline(result), 2000))
    parts += filter(None, (_finding_text(finding, result) for finding in result.findings))
    if others := tests_without_culprit(result):
        parts.append(f"With no culprit:\n{table(others, 160)}")
    remarks = [f"Caveat: {plain(doubt)}" for doubt in shared_caveats(result)]
    remarks += [f"Note: {note}" for note in notes(result)]
    parts.append("\n".join(one_line(remark, 1000) for remark in remarks))
    steps = [step for step in next_steps(result) if not error or step != prose(error)]
    parts.append("\n".join(f"Next: {one_line(plain(step), 1000)}" for step in steps))
    page = one_line(str(folder / "report.md"), 4096)
    parts.append(f"{describe_cost(result.stats)}.\nWrite-up: {page} (and report.html)")
    return "\n" + "\n\n".join(filter(None, parts))


def _finding_text(finding: Finding, result: Result) -> str:
    label = finding.kind.replace("-", " ") if finding.commit else "could be"
    shown = finding.candidate_details[:_MOST_CANDIDATES] if finding.status != "unfinished" else []
    rows = [(label, commit.commit, commit.subject) for commit in shown]
    if shown and len(finding.candidates) > len(shown):
        rows.append(("", f"and {len(finding.candidates) - len(shown):,} more", ""))
    if (inner := finding.submodule) and inner.details:
        rows.append((f"in {inner.path}", inner.commit, inner.details.subject))
    if (dependency := finding.dependency) and (details := dependency.details):
        rows.append((f"in {dependency.name}", details.commit, details.subject))
    rows += [("merged by", merge.commit, merge.subject) for merge in finding.merges]
    if finding.original:
        rows.append(("backport of", finding.original.commit, finding.original.subject))
    lines = [table(rows)] if rows else []
    lines += [f"Caveat: {one_line(plain(doubt), 1000)}" for doubt in own_caveats(finding, result)]
    if difference := finding.output_diff.splitlines():
        lines += ["The output changes:", *(f"  {row}" for row in difference[:_MOST_DIFF_LINES])]
        if len(difference) > _MOST_DIFF_LINES:
            lines.append("  … the write-up has more")
    lines += describe_tests(finding, result)
    if finding.revert and not finding.tests:
        lines.append(one_line(finding.revert.summary, 1000))
    lines += _hunk_lines(finding)
    # When both ends fail, the cause is more often a broken repro than an old bug.
    if finding.status in ("no-difference", "still-broken") and finding.failing_log.strip():
        ending = finding.failing_log.strip().splitlines()[-_LAST_LINES:]
        lines += ["The failing run ends:", *(f"  {one_line(row)}" for row in ending)]
    return "\n".join(lines)


def _hunk_lines(finding: Finding) -> list[str]:
    if not (reduction := finding.reduction):
        return []
    rows = []
    for hunk in finding.hunks:
        place = f":{max(hunk.new_start, 1)}" if hunk.diff else ""
        change = "" if hunk.change == "lines" else f" ({hunk.change})"
        rows.append(f"  {one_line(hunk.path)}{place}{change}")
        rows += [f"    {row[:200]}" for row in printable(hunk.diff).splitlines()]
    if len(rows) > _MOST_HUNK_LINES:
        rows[_MOST_HUNK_LINES:] = ["  …"]
    return [describe_hunks(finding), *rows, f"Patch: {reduction.patch}, beside the write-up"]


def describe_search(state: Narrowed) -> str:
    parts = [f"{count(state.commits_left, 'commit')} left"]
    if percent := int(state.confidence * 100):
        parts.append(f"the likeliest at {percent}%")
    return ", ".join([*parts, f"about {format_duration(state.seconds_left)} to go"])


def describe_answer(answer: Answered) -> str:
    verb = "broken" if answer.kind == "first-bad" else "fixed"
    state = "verified" if answer.is_verified else "unverified"
    claim = verb.capitalize() if answer.is_verified else f"Probably {verb}"
    return f"{claim} by {answer.commit[:10]} ({state}): {answer.subject}"


def describe_observation(seen: Observation) -> tuple[str, str, str]:
    """Describe an observation in three parts: its target, a verb, and the rest of the line."""
    how = []
    if seen.grade.is_proof:
        how.append("verifying")
    if seen.slim:
        how.append("slim")
    rest = f" ({', '.join(how)})" if how else ""
    if seen.value is not None:
        return str(Target.from_key(seen.revision)), "measures", f" {seen.value:,.10g}{rest}"
    if not seen.is_usable:
        rest += f": {seen.detail}"
    return str(Target.from_key(seen.revision)), _VERBS[seen.outcome], rest
