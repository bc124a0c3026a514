"""Show the hunks that make the difference: in a write-up, in a terminal, and as a patch."""

from collections.abc import Iterable

from bisector.report.document import Block, Facts, Listing, Span, file_link, joined, line
from bisector.report.result import Finding
from bisector.text import count, one_line, printable

PATCHES = {"first-bad": "hunks.patch", "first-fixed": "hunks-first-fixed.patch"}

_TERMINAL_LINES = 40


def hunk_blocks(finding: Finding) -> list[Block]:
    if not (reduction := finding.reduction):
        return []
    patch = Span(reduction.patch, "code", file_link(reduction.patch))
    where = " of the submodule" if finding.submodule else ""
    applies = line(patch, " applies on ", Span(reduction.parent[:10], "code"), where)
    rows = [("Hunks", joined(" ", _sentences(finding))), ("Patch", applies)]
    title = "The hunks that make the difference"
    if reduction.status != "minimal":
        title = "The hunks that are left"
    return [Facts(rows), Listing(line(title), reduction.diff, "diff")]


def hunk_lines(finding: Finding) -> list[str]:
    if not (reduction := finding.reduction):
        return []
    rows = []
    for hunk in finding.hunks:
        place = f":{max(hunk.new_start, 1)}" if hunk.diff else ""
        change = "" if hunk.change == "lines" else f" ({hunk.change})"
        rows.append(f"  {one_line(hunk.path)}{place}{change}")
        rows += [f"    {row[:200]}" for row in printable(hunk.diff).splitlines()]
    if len(rows) > _TERMINAL_LINES:
        rows[_TERMINAL_LINES:] = ["  …"]
    return [" ".join(_sentences(finding)), *rows, f"Patch: {reduction.patch}, beside the write-up"]


def patch_files(findings: Iterable[Finding]) -> dict[str, str]:
    """Name each patch's file and give its text, in which bytes that are not UTF-8 survive."""
    reductions = [finding.reduction for finding in findings if finding.reduction]
    return {each.patch: each.patch_content.decode(errors="surrogateescape") for each in reductions}


def _sentences(finding: Finding) -> list[str]:
    reduction, kept = finding.reduction, len(finding.hunks)
    assert reduction
    files = len({hunk.path for hunk in finding.hunks})
    size = f"{count(kept, 'hunk')} in {count(files, 'file')}"
    whole = f"{count(reduction.total_hunks, 'hunk')} in {count(reduction.total_files, 'file')}"
    effect = "bring the bug" if finding.kind == "first-bad" else "fix the bug"
    if reduction.status == "unconfirmed":
        return [f"No set of hunks passed its verification, so the whole commit is left: {size}."]
    sentences = [f"Of the commit's {whole}, it takes only {size} to {effect}."]
    if reduction.status == "unfinished":
        return [
            f"So far {size} of the commit's {whole} {'is' if kept == 1 else 'are'} left.",
            "The reduction is unfinished, and repeating the command goes on with it.",
        ]
    if size == whole:
        sentences = [f"It takes the whole commit, {size}, to {effect}."]
    if reduction.inseparable:
        sentences.append(
            f"Of those, {reduction.inseparable:,} cannot be left out without breaking the build or "
            "failing in another way, and may be needed only for that."
        )
    return sentences
