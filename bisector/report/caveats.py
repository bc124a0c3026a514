"""What weakens an answer, and what to try when there is none."""

from bisector.model import Target
from bisector.report.document import Line, code, joined, line, prose, quoted
from bisector.report.forge import commit_url
from bisector.report.result import Evidence, Finding, Result
from bisector.text import count

_RESUME = "Repeat the command: it goes on from the last observation."
_TO_SOURCE = "Run again without `--releases-only` to find the commit."
_OLDER_GOOD_END = "Give a `--good` at which those tests pass, or leave it out to have one found."
_ONE_TEST = "If another test fails only now and then, it may have passed here: search for it alone."
_CHECK_REPRO = [
    "Run the repro by hand where the bug was reported, and check that what it prints matches "
    "a signature.",
    "If the bug is a race or depends on the CPU, make the repro loop for longer, or try a "
    "machine like the reporter's.",
]
_BY_STATUS = {
    "not-reproduced": _CHECK_REPRO,
    "no-difference": [
        "Give `--good` a revision further from the bad one, or list older releases in the recipe.",
        "Check that the failure there is this bug, and tell it from others with `--signature`.",
    ],
    "still-broken": [
        "Run again when there is a new release or a likely fix: the evidence so far is kept."
    ],
    "unfinished": [_RESUME],
}


def caveats(finding: Finding, web: str | None = None) -> list[Line]:
    """The investigation's own warnings, then those that follow from the finding's fields."""
    found = [prose(warning) for warning in dict.fromkeys(finding.warnings)]
    if finding.proof == "slim":
        found.append(line("The commit and its parent were compared on slim builds only."))
    if finding.original and not finding.original.confirmed:
        found.append(line("Runs did not confirm the same change at the main line's original."))
    for change in finding.other_changes:
        after = code(change.after.commit[:10], commit_url(web, change.after.commit))
        where = line("at ") if change.exact else line("between ", code(change.before[:10]), " and ")
        verb = "appears" if change.kind == "first-bad" else "goes away"
        commit = joined(" ", [after, quoted(change.after.subject)])
        found.append(line(f"The bug also {verb} ", where, commit, "."))
    return found


def notes(result: Result) -> list[str]:
    """What is worth knowing and weakens no answer, each once."""
    found = [note for finding in result.findings for note in finding.notes]
    if patches := dict.fromkeys(name for finding in result.findings for name in finding.patches):
        found.append(f"Revisions were tested with {', '.join(f'`{n}`' for n in patches)} applied.")
    return list(dict.fromkeys(found))


def shared_caveats(result: Result) -> list[Line]:
    """The caveats that several findings have. They are shown once, after all of them."""
    doubts = [doubt for finding in result.findings for doubt in caveats(finding, result.web)]
    return [each for at, each in enumerate(doubts) if doubts[:at].count(each) == 1]


def own_caveats(finding: Finding, result: Result) -> list[Line]:
    shared = shared_caveats(result)
    return [doubt for doubt in caveats(finding, result.web) if doubt not in shared]


def failure_rate(finding: Finding, result: Result) -> float | None:
    """The share of runs that show the bug where it is, or None if it is not flaky."""
    rate = finding.failure_rate
    is_mixed = any(row.bugs and row.passes for row in _history_rows(result))
    is_mixed |= any(0 < row.failures < row.runs for row in result.releases)
    return rate if rate and is_mixed and rate < 0.995 else None


def gaps(result: Result) -> list[Line]:
    """What could not be observed. It bears on the whole investigation, not on one finding."""
    found = []
    if skipped := [row.version for row in result.releases if row.verdict == "untestable"]:
        names = ", ".join(skipped[:8]) + (" and others" if len(skipped) > 8 else "")
        found.append(line(f"{count(len(skipped), 'release')} could not be tested: {names}."))
    if revisions := _untestable_revisions(result):
        found.append(line(f"{count(revisions, 'revision')} could not be tested."))
    if runs := sum(row.other_failures for row in _history_rows(result)):
        found.append(
            line(f"{count(runs, 'run')} failed in another way, which is evidence of nothing.")
        )
    return found


def next_steps(result: Result) -> list[Line]:
    """The investigation's own advice, or else what usually helps. Never empty if inconclusive."""
    steps = [result.stopped_by] if result.stopped_by else []
    for finding in result.findings:
        steps += finding.advice or _usual_advice(finding, result)
    if result.stopped_by:  # It already says how to go on.
        steps = [step for step in steps if step != _RESUME]
    if result.state == "unfinished" and not steps:
        steps.append(_RESUME)
    if result.state == "inconclusive" and not steps:
        steps += _CHECK_REPRO
    return [prose(step) for step in dict.fromkeys(steps)]


def _usual_advice(finding: Finding, result: Result) -> list[str]:
    if result.tests and finding.status == "no-difference":
        is_old = any(test.status == "fails-at-good" for test in result.tests)
        return [*[_OLDER_GOOD_END] * is_old, _ONE_TEST]
    if finding.status != "range":
        return _BY_STATUS.get(finding.status, [])
    if not finding.candidates:
        if result.releases_only:
            return [_TO_SOURCE]
        if result.state == "unfinished":
            return [_RESUME]
        return ["Name the commits of those releases with `--good` and `--bad` to search them."]
    return ["Read the candidates, starting with those that touch the failing code."]


def _untestable_revisions(result: Result) -> int:
    tested = {row.revision for row in result.evidence if row.bugs or row.passes}
    return len({row.revision for row in _history_rows(result) if row.untestable} - tested)


def _history_rows(result: Result) -> list[Evidence]:
    """Leave out reverts and sets of hunks, which often cannot be tested and leave no gap."""
    return [row for row in result.evidence if not Target.from_key(row.revision).patched]
