"""What a write-up says, in order. Both formats are made from this."""

from bisector.model import Target
from bisector.report.caveats import failure_rate, gaps, next_steps, notes, shared_caveats
from bisector.report.document import (
    Block,
    Callout,
    Facts,
    Folded,
    Line,
    Listing,
    Paragraph,
    ReleasePicture,
    Span,
    Table,
    code,
    file_link,
    joined,
    line,
    prose,
    quoted,
)
from bisector.report.findings import overview, particulars
from bisector.report.forge import commit_url
from bisector.report.measure_words import describe_values
from bisector.report.repeating import quote
from bisector.report.result import Evidence, Result, Stats
from bisector.report.suite import folded_for_suite, suite_blocks
from bisector.report.summary import answer, commit_link
from bisector.text import count, format_duration, one_line

_LONGEST_OPEN_TABLE = 20
# A revision is called good only if a bad one would pass as often less than once in twenty.
_CHANCE = 0.05


def contents(result: Result) -> list[Block]:
    """The first screen has the answer, its proof and its doubts. All else is folded."""
    blocks: list[Block] = [Paragraph(answer(result), "answer")]
    if result.releases:
        blocks.append(ReleasePicture(result.releases))
    findings = sorted(result.findings, key=lambda finding: finding.kind)
    blocks += suite_blocks(result)
    for at, finding in enumerate(findings):
        is_new = finding.failure not in (earlier.failure for earlier in findings[:at])
        parts = overview(finding, result, with_failure=is_new)
        blocks += folded_for_suite(finding, result, parts) if result.tests else parts
    if doubts := shared_caveats(result):
        blocks.append(Callout("What weakens these answers", doubts, "warning"))
    if steps := next_steps(result):
        advice = Callout("What to try next", steps, "advice")
        blocks.insert(len(blocks) if result.state == "answered" else 1, advice)
    blocks += [part for finding in findings for part in particulars(finding)]
    remarks = [prose(note) for note in notes(result)] + gaps(result)
    if remarks:
        blocks.append(Folded(count(len(remarks), "note"), [Callout("", remarks, "note")]))
    if result.releases:
        is_short = len(result.releases) <= _LONGEST_OPEN_TABLE
        blocks.append(Folded(count(len(result.releases), "release"), [_releases(result)], is_short))
    if result.evidence:
        revisions = count(len({row.revision for row in result.evidence}), "revision")
        blocks.append(Folded(f"The runs on {revisions}", [_evidence(result)], False))
    blocks.append(Folded("How it was run", [Facts(_circumstances(result))]))
    if script := result.script or " ".join(map(quote, result.command)):
        blocks.append(Folded("To repeat it", [Listing([], script, "sh")]))
    by = joined(" ", ["Written by bisector", result.version[:40]])
    return [*blocks, Paragraph(line(joined(" on ", [by, result.written_at[:10]]), "."), "footer")]


def _releases(result: Result) -> Table:
    rows = [
        [
            line(Span(one_line(row.version, 60), link=commit_url(result.web, row.commit))),
            line(Span(row.verdict, row.verdict)),
            _failed(row.failures, row.runs if row.verdict != "untestable" else 0),
            line(quoted(one_line(row.package, 80))),
            line(quoted(one_line(row.detail))),
        ]
        for row in result.releases
    ]
    return _table(["Release", "Verdict", "Bug seen", "Package", "Detail"], rows)


def _evidence(result: Result) -> Table:
    details = [row.detail for row in result.evidence]
    rows = [
        [
            _revision(row.revision, result.web),
            line(_outcome(row, result)) if not (row.values or result.tests) else [],
            _failed(row.bugs, row.bugs + row.passes) if not row.values else [],
            line(describe_values(row.values, result)),
            line(quoted(one_line(row.subject, 100))),
            _remarks(row, is_new=details.index(row.detail) == at or not row.bugs),
            line(Span("log", link=file_link(row.log))) if row.log else [],
        ]
        for at, row in enumerate(result.evidence)
    ]
    seen = "Runs with a failure" if result.tests else "Bug seen"
    head = ["Revision", "Outcome", seen, "Median", "Subject", "Detail", "Log"]
    return _table(head, rows)


def _table(head: list[str], rows: list[list[Line]]) -> Table:
    used = [column for column in range(len(head)) if any(row[column] for row in rows)]
    return Table([head[at] for at in used], [[row[at] for at in used] for row in rows])


def _failed(failures: int, runs: int) -> Line:
    return line(f"{failures:,} of {runs:,}") if runs else []


def _revision(revision: str, web: str | None) -> Line:
    target = Target.from_key(revision)
    spans = line(commit_link(web, target.commit), " with a patch" if target.patched else "")
    # The innermost move is the one that tells this revision from its neighbours.
    for path, pin in target.pins[-1:]:
        spans += line(" with ", code(path), " at ", code(pin[:10]))
    return line(spans, f" with {one_line(str(target.held))}" if target.held else "")


def _outcome(row: Evidence, result: Result) -> Span:
    if row.bugs:
        return Span("bad", "bad")
    if row.passes:
        rows = [each for each in result.evidence if each.revision == row.revision]
        if any(each.bugs and each.slim == row.slim for each in rows):
            return Span("bad in other runs", "bad")
        rate = min((failure_rate(each, result) or 1 for each in result.findings), default=1)
        by_chance = (1 - rate) ** sum(each.passes for each in rows)
        return Span("good", "good") if by_chance < _CHANCE else Span("too few runs", "untestable")
    return Span("untestable" if row.untestable else "no verdict", "untestable")


def _remarks(row: Evidence, *, is_new: bool) -> Line:
    remarks = [
        "verification" if row.verification else "",
        "slim build" if row.slim else "",
        count(row.other_failures, "other failure") if row.other_failures else "",
    ]
    return joined("; ", [*remarks, quoted(one_line(row.detail)) if is_new else ""])


def _circumstances(result: Result) -> list[tuple[str, Line]]:
    machine = result.machine
    issue = Span(one_line(result.issue, 100), "quoted", result.url)
    cores = count(machine.cores, "core") if machine.cores else ""
    total = result.total if result.total.runs or result.total.builds else result.stats
    role = "Coordinator" if machine.workers else "Machine"
    rows = [
        (
            "Issue" if result.title or result.url else "ID",
            joined(": ", [issue, quoted(one_line(result.title))]),
        ),
        ("Repository", line(code(result.clone_url or result.repository, result.web))),
        ("Signatures", joined(", ", map(code, result.signatures))),
        ("Workers", joined("; ", machine.workers)),
        (role, joined(", ", [machine.cpu, cores, machine.system])),
        ("Toolchain", joined("; ", machine.toolchains)),
        ("Sandbox", joined(", ", machine.sandboxes)),
        ("Cost", line(_cost(total))),
    ]
    if (total.runs, total.builds) != (result.stats.runs, result.stats.builds):
        rows.append(("Last invocation", line(_cost(result.stats))))
    return [row for row in rows if row[1]]


def _cost(stats: Stats) -> str:
    work = f"{count(stats.revisions, 'revision')}, {count(stats.builds, 'build')}"
    time = f" in {format_duration(stats.seconds)}" if stats.seconds else ""
    cpu = f" ({format_duration(stats.cpu_seconds)} of CPU)" if stats.cpu_seconds else ""
    return f"{work} and {count(stats.runs, 'run')}{time}{cpu}"
