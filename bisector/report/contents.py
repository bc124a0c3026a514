"""What a write-up says, in order. Both formats are made from this."""

import os
import shlex

from bisector.model import Target
from bisector.report.caveats import gaps, next_steps
from bisector.report.document import (
    Block,
    Callout,
    Facts,
    Heading,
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
    quoted,
)
from bisector.report.findings import section
from bisector.report.forge import commit_url
from bisector.report.measure_words import describe_values
from bisector.report.result import Evidence, Result, Stats
from bisector.report.summary import answer, commit_link
from bisector.text import count, format_duration, one_line

_LONGEST_OPEN_TABLE = 20


def contents(result: Result) -> list[Block]:
    blocks: list[Block] = [Paragraph(answer(result), "answer")]
    if result.releases:
        blocks.append(ReleasePicture(result.releases))
    steps = next_steps(result)
    advice: list[Block] = [Callout("What to try next", steps, "advice")] if steps else []
    if result.state != "answered":
        blocks += advice
    for finding in sorted(result.findings, key=lambda finding: finding.kind):
        blocks += section(finding, result.web)
    if missing := gaps(result):
        blocks.append(Callout("Gaps in the evidence", missing, "warning"))
    if result.state == "answered":
        blocks += advice
    if result.releases:
        blocks += [Heading(line("Releases")), _releases(result)]
    if result.evidence:
        blocks += [Heading(line("Evidence")), _evidence(result)]
    blocks += [Heading(line("How it was run")), Facts(_circumstances(result))]
    if result.command:
        blocks.append(Listing(line("To repeat it"), _shell_command(result.command), "sh"))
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
    label = count(len(rows), "release") if len(rows) > _LONGEST_OPEN_TABLE else ""
    return _table(["Release", "Verdict", "Bug seen", "Package", "Detail"], rows, label)


def _evidence(result: Result) -> Table:
    rows = [
        [
            _revision(row.revision, result.web),
            line(_outcome(row)) if not row.values else [],
            _failed(row.bugs, row.bugs + row.passes) if not row.values else [],
            line(describe_values(row.values, result)),
            line(quoted(one_line(row.subject, 100))),
            _remarks(row),
            line(Span("log", link=file_link(row.log))) if row.log else [],
        ]
        for row in result.evidence
    ]
    revisions = count(len({row.revision for row in result.evidence}), "revision")
    head = ["Revision", "Outcome", "Bug seen", "Median", "Subject", "Detail", "Log"]
    return _table(head, rows, f"The runs on {revisions}")


def _table(head: list[str], rows: list[list[Line]], folded_as: str) -> Table:
    used = [column for column in range(len(head)) if any(row[column] for row in rows)]
    return Table([head[at] for at in used], [[row[at] for at in used] for row in rows], folded_as)


def _failed(failures: int, runs: int) -> Line:
    return line(f"{failures:,} of {runs:,}") if runs else []


def _revision(revision: str, web: str | None) -> Line:
    target = Target.from_key(revision)
    spans = line(commit_link(web, target.commit), " with a patch" if target.patched else "")
    # The innermost move is the one that tells this revision from its neighbours.
    for path, pin in target.pins[-1:]:
        spans += line(" with ", code(path), " at ", code(pin[:10]))
    return spans


def _outcome(row: Evidence) -> Span:
    if row.bugs:
        return Span("bad", "bad")
    if row.passes:
        return Span("good", "good")
    return Span("untestable" if row.untestable else "no verdict", "untestable")


def _remarks(row: Evidence) -> Line:
    remarks = [
        "verification" if row.verification else "",
        "slim build" if row.slim else "",
        count(row.other_failures, "other failure") if row.other_failures else "",
    ]
    return joined("; ", [*remarks, quoted(one_line(row.detail))])


def _circumstances(result: Result) -> list[tuple[str, Line]]:
    machine = result.machine
    issue = Span(one_line(result.issue, 100), "quoted", result.url)
    cores = count(machine.cores, "core") if machine.cores else ""
    total = result.total if result.total.runs or result.total.builds else result.stats
    role = "Coordinator" if machine.workers else "Machine"
    rows = [
        ("Issue", joined(": ", [issue, quoted(one_line(result.title))])),
        ("Repository", line(code(result.repository, result.web))),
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


def _shell_command(words: list[str]) -> str:
    return " ".join(shlex.quote(word) if word.isprintable() else _escaped(word) for word in words)


def _escaped(word: str) -> str:
    """$'…' quoting, so that bytes which a page cannot hold still reach the shell."""
    try:
        data = os.fsencode(word)
    except UnicodeEncodeError:
        data = word.encode(errors="replace")
    text = (
        chr(byte) if 32 <= byte < 127 and byte not in b"\\'" else f"\\x{byte:02x}" for byte in data
    )
    return f"$'{''.join(text)}'"
