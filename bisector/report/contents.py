"""What a write-up says, in order. Both formats are made from this."""

import re
from dataclasses import replace

from bisector.model import Target
from bisector.report import forge
from bisector.report.document import (
    Block,
    Callout,
    Facts,
    Folded,
    Heading,
    Line,
    Listing,
    MeasurePlot,
    Paragraph,
    ReleasePicture,
    SearchPicture,
    SideBySide,
    Span,
    Table,
    code,
    file_link,
    joined,
    line,
    prose,
    quoted,
)
from bisector.report.forge import commit_link, commit_url
from bisector.report.measure_words import describe_values, measure_facts, measure_title
from bisector.report.repeating import quote
from bisector.report.result import (
    Commit,
    Dependency,
    End,
    Evidence,
    Finding,
    MovedPackage,
    Result,
    Stats,
)
from bisector.report.suite import folded_for_suite, suite_blocks
from bisector.report.summary import (
    answer,
    describe_cost,
    describe_hunks,
    end_name,
    ends_in_order,
    failure_rate,
    gaps,
    next_steps,
    notes,
    own_caveats,
    percent,
    shared_caveats,
)
from bisector.text import count, format_duration, one_line

_LONGEST_OPEN_TABLE = 20
# A revision is called good only if a bad one would pass as often less than once in twenty.
_CHANCE = 0.05
_MOST_CANDIDATES = 20
_MOST_REFS = 6
_EXCERPT_LINES = 8
_LINES_BEFORE = 2
_DIFF_LINES = 12
_PROOFS = {
    "whole": ", on whole builds",
    "slim": ", on slim builds",
    "prebuilt": ", on prebuilt archives",
}
_MATCHES = {
    "trailer": "its cherry-pick line",
    "patch-id": "an identical patch",
    "subject": "subject alone",
}


def contents(result: Result) -> list[Block]:
    """The first screen has the answer, its proof and its doubts. All else is folded."""
    blocks: list[Block] = [Paragraph(answer(result), "answer")]
    if result.releases:
        blocks.append(ReleasePicture(result.releases))
    findings = sorted(result.findings, key=lambda finding: finding.kind)
    blocks += suite_blocks(result)
    for at, finding in enumerate(findings):
        is_new = finding.failure not in (earlier.failure for earlier in findings[:at])
        parts = _overview(finding, result, with_failure=is_new)
        blocks += folded_for_suite(finding, parts) if result.tests else parts
    if doubts := shared_caveats(result):
        blocks.append(Callout("What weakens these answers", doubts, "warning"))
    if steps := next_steps(result):
        advice = Callout("What to try next", steps, "advice")
        blocks.insert(len(blocks) if result.state == "answered" else 1, advice)
    blocks += [part for finding in findings for part in _particulars(finding)]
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


def _overview(finding: Finding, result: Result, *, with_failure: bool) -> list[Block]:
    """What a reader needs first: the commit, its proof, the failure, and any doubt."""
    web = result.web
    facts = _commit_facts(finding, web) + measure_facts(finding.measure)
    facts += _dependency_facts(finding.dependency) if finding.dependency else []
    facts += _search_facts(finding, result)
    blocks: list[Block] = [Facts(facts)] if facts else []
    if finding.measure:
        blocks.append(MeasurePlot(finding.measure))
    if finding.status != "found" and finding.candidates:
        blocks.append(_candidates(finding, web))
    if finding.output_diff:
        start = _first_lines(finding.output_diff)
        blocks.append(Listing(line("How the output changes"), start, "diff"))
    elif with_failure and not finding.measure and (excerpt := _failure_excerpt(finding)):
        blocks.append(Listing(line("The failure"), excerpt, tone="bad"))
    if doubts := own_caveats(finding, result):
        blocks.append(Callout("What weakens this answer", doubts, "warning"))
    blocks += _hunk_blocks(finding)
    return [Heading(line(_title(finding))), *blocks] if blocks else []


def _particulars(finding: Finding) -> list[Block]:
    """The diff, the logs and the course of the search, folded."""
    blocks: list[Block] = []
    if finding.output_diff != _first_lines(finding.output_diff):
        blocks.append(Listing(line("How the output changes, in full"), finding.output_diff, "diff"))
    if finding.diff.strip() and not finding.hunks:
        pointed = "The part of the diff that the crash points at"
        if finding.diff_pointed_at_by == "hints":
            pointed = "The part of the diff that the recipe's hints point at"
        title = pointed if finding.diff_is_pointed_at else "The start of the diff"
        blocks.append(Listing(line(title), finding.diff, "diff"))
    if logs := _logs(finding):
        blocks.append(SideBySide(logs))
    if finding.stretches:
        blocks.append(SearchPicture(finding))
    commit = re.sub("[^0-9a-f]", "", finding.commit or "")[:10]
    title = f"The diff and the logs of {commit}" if commit else "The logs and the search"
    return [Folded(title, blocks)] if blocks else []


def _failure_excerpt(finding: Finding) -> str:
    """The lines of the failing log around the failure's message, or else its last ones."""
    lines = [text.rstrip() for text in finding.failing_log.splitlines() if text.strip()]
    # Without the signal or exit status that may follow it.
    message = re.sub(r" \([\w ]+\)$", "", " ".join(finding.failure.split())).removesuffix("…")
    flat = [" ".join(text.split()) for text in lines]
    places = (at for at, text in enumerate(flat) if message[-60:] in text)
    start = next(places, len(lines)) - _LINES_BEFORE if message else len(lines)
    start = max(min(start, len(lines) - _EXCERPT_LINES), 0)
    shown = [
        text if len(text) <= 200 else f"{text[:199]}…" for text in lines[start:][:_EXCERPT_LINES]
    ]
    # The headline has said it already.
    return "" if len(lines) == 1 and flat[0] in message else "\n".join(shown)


def _first_lines(text: str) -> str:
    lines = text.splitlines(keepends=True)
    return text if len(lines) <= _DIFF_LINES else "".join([*lines[:_DIFF_LINES], "[…]"])


def _title(finding: Finding) -> str:
    if finding.measure:
        return measure_title(finding)
    broke = finding.kind == "first-bad"
    if finding.status in ("found", "dependency"):
        return "What broke it" if broke else "What fixed it"
    if finding.unverified:
        return "What probably broke it" if broke else "What probably fixed it"
    if finding.status == "range":
        return "Where it broke" if broke else "Where it was fixed"
    return "The search for the cause" if broke else "The search for the fix"


def _commit_facts(finding: Finding, web: str | None) -> list[tuple[str, Line]]:
    if not finding.commit:
        return []
    commit = finding.details or Commit(commit=finding.commit)
    if inner := finding.submodule:
        rows = _culprit_facts(inner.details or Commit(commit=inner.commit), inner.web, [])
        rows.append(("In submodule", line(code(inner.path))))
        rows.append(("Pulled in by", _mention(commit, web)))
    else:
        rows = _culprit_facts(commit, web, finding.merges)
    rows += [("Merged in", _mention(merge, web)) for merge in finding.merges]
    if original := finding.original:
        confirmed = "confirmed by runs" if original.confirmed else "not confirmed by runs"
        how = f" (matched by {_MATCHES[original.matched_by]}, {confirmed})"
        rows.append(("Backport of", line(_mention(original, web), how)))
    for backport in finding.backports:
        refs = joined(", ", map(code, backport.refs[:_MOST_REFS]))
        more = " and others" if len(backport.refs) > _MOST_REFS else ""
        held = line(", in ", refs, more) if refs else []
        rows.append(("Backported as", line(_mention(backport, web), held)))
    return rows


def _dependency_facts(dependency: Dependency) -> list[tuple[str, Line]]:
    def moved(package: Dependency | MovedPackage) -> Line:
        before, after = (one_line(each, 80) or "none" for each in (package.before, package.after))
        return line(code(one_line(package.name, 80)), f" from {before} to {after}")

    rows = [("Dependency", moved(dependency))]
    if dependency.together:
        rows.append(
            ("Moves with", joined(", ", map(moved, dependency.together[:_MOST_CANDIDATES])))
        )
    if dependency.details:
        upstream = _culprit_facts(dependency.details, dependency.web, [])
        rows += [(f"Upstream {label.lower()}", value) for label, value in upstream]
    return rows


def _culprit_facts(commit: Commit, web: str | None, merges: list[Commit]) -> list[tuple[str, Line]]:
    # A commit that was merged, not squashed, has its pull request in the nearest merge.
    pulls = (_pull_request(each, web) for each in [commit, *reversed(merges)])
    rows = [
        ("Commit", joined(" ", [commit_link(web, commit.commit), _subject(commit)])),
        ("Author", joined(", ", [quoted(one_line(commit.author, 100)), commit.date[:10]])),
        ("Pull request", next(filter(None, pulls), [])),
    ]
    return [row for row in rows if row[1]]


def _search_facts(finding: Finding, result: Result) -> list[tuple[str, Line]]:
    rows, web = [], result.web
    if finding.dependency:
        sure = f"; {percent(finding.confidence)} sure."
        rows.append(("Proof", line(one_line(finding.dependency.proof), sure)))
    elif finding.status == "found":
        rows.append(("Proof", _describe_proof(finding, result)))
    elif finding.candidates:
        rows.append(("Candidates", line(count(len(finding.candidates), "commit"))))
    if finding.revert:
        label = "Revert" if finding.kind == "first-bad" else "Backport"
        rows.append((label, prose(finding.revert.summary)))
    older, newer = ends_in_order(finding)
    if older and newer:
        ends = [_end(end, web) for end in (older, newer)]
        url = forge.comparison_url(web, older.commit, newer.commit)
        compare = line(", ", Span("compare", link=url)) if url else []
        rows.append(("Range", line(ends[0], " to ", ends[1], compare)))
    return rows


def _end(end: End, web: str | None) -> Line:
    """Name an end, and its commit too: a name such as HEAD means something else to each reader."""
    name = code(end_name(end), forge.commit_url(web, end.commit))
    if not end.commit or end.commit.startswith(name.text):
        return line(name)
    return line(code(name.text), " (", commit_link(web, end.commit), ")")


def _describe_proof(finding: Finding, result: Result) -> Line:
    """Say what the runs of the commit and its parent showed, and on what they were made."""
    parent = line("its parent ", commit_link(result.web, finding.parent) if finding.parent else "")
    is_built = finding.proof != "no-build"
    tallies = [_tally(commit, result, is_built) for commit in (finding.commit, finding.parent)]
    said = line("Checked against ", parent)
    if all(tallies) and not (finding.measure or finding.tests):
        commit = commit_link(result.web, finding.commit or "")
        said = line(f"The bug showed in {tallies[0]} of ", commit)
        said += line(f", and in {tallies[1]} of ", parent)
    return line(
        said, _PROOFS.get(finding.proof or "", ""), f"; {percent(finding.confidence)} sure."
    )


def _tally(commit: str | None, result: Result, is_built: bool) -> str:
    rows = [row for row in result.evidence if row.revision == commit]
    if is_built:  # Runs on quick builds prove nothing.
        rows = [row for row in rows if row.verification] or rows
    bugs, runs = sum(row.bugs for row in rows), sum(row.bugs + row.passes for row in rows)
    return f"{bugs:,} of {count(runs, 'run')}" if runs else ""


def _hunk_blocks(finding: Finding) -> list[Block]:
    if not (reduction := finding.reduction):
        return []
    patch = code(reduction.patch, file_link(reduction.patch))
    where = " of the submodule" if finding.submodule else ""
    applies = line(patch, " applies on ", code(reduction.parent[:10]), where)
    rows = [("Hunks", line(describe_hunks(finding))), ("Patch", applies)]
    title = "The hunks that make the difference"
    if reduction.status != "minimal":
        title = "The hunks that are left"
    return [Facts(rows), Listing(line(title), reduction.diff, "diff")]


def _candidates(finding: Finding, web: str | None) -> Table:
    known = {commit.commit: commit for commit in finding.candidate_details}
    rows = []
    for candidate in finding.candidates[:_MOST_CANDIDATES]:
        commit = known.get(candidate) or Commit(commit=candidate)
        # No authors and no pull requests: all but one of these commits are innocent.
        rows.append([line(commit_link(web, candidate)), line(_subject(commit))])
    if rest := len(finding.candidates) - len(rows):
        rows.append([line("…"), line(f"and {rest:,} more, listed in result.json")])
    return Table(["Candidate", "Subject"], rows)


def _logs(finding: Finding) -> list[Listing]:
    failing, passing = "With the bug", "Without the bug"
    if finding.status == "found" and not finding.dependency:
        broke = finding.kind == "first-bad"
        failing = "The commit fails" if broke else "Its parent fails"
        passing = "Its parent passes" if broke else "The commit passes"
    if finding.measure:
        failing, passing = "After the step", "Before the step"
        if finding.kind == "first-fixed":
            failing, passing = passing, failing
    logs = [
        Listing(line(failing), finding.failing_log, tone="bad"),
        Listing(line(passing), finding.passing_log, tone="good"),
    ]
    printed = [log for log in logs if log.text.strip()]
    if finding.status != "found" or not printed:
        return printed
    # A clean run is often silent, and that is half of the comparison.
    return [log if log in printed else replace(log, text="(no output recorded)") for log in logs]


def _subject(commit: Commit) -> Span:
    return quoted(one_line(commit.subject))


def _pull_request(commit: Commit, web: str | None) -> Line:
    number = forge.pull_request_of(commit.subject, web)
    url = forge.pull_request_url(web, number)
    return [Span(f"{forge.pull_request_sign(web)}{number}", link=url)] if url else []


def _mention(commit: Commit, web: str | None) -> Line:
    pull = _pull_request(commit, web)
    words = [_subject(commit)]
    if pull:  # The link stands in for the number in the subject.
        before, number, after = words[0].text.rpartition(pull[0].text)
        if number and after == ")":
            words = line(quoted(before.removesuffix("(")), " (", pull, ")")
        elif number:
            words = joined(" ", [quoted(before), pull, quoted(after)])
    return joined(" ", [commit_link(web, commit.commit), words])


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
        ("Cost", _cost(total)),
    ]
    if (total.runs, total.builds) != (result.stats.runs, result.stats.builds):
        rows.append(("Last invocation", _cost(result.stats)))
    return [row for row in rows if row[1]]


def _cost(stats: Stats) -> Line:
    cpu = f" ({format_duration(stats.cpu_seconds)} of CPU)" if stats.cpu_seconds else ""
    return line(describe_cost(stats), cpu)
