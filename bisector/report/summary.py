"""What the terminal and the pages both say: the answer, what weakens it, and what to try next."""

import math
from collections import Counter
from datetime import date
from itertools import groupby

from bisector.model import Kind, Target, TestStatus
from bisector.report.document import (
    Line,
    code,
    first_few,
    joined,
    line,
    plain,
    prose,
    quoted,
)
from bisector.report.forge import commit_link
from bisector.report.measure_words import measure_clause
from bisector.report.result import Dependency, End, Evidence, Finding, Result, Stats
from bisector.text import count, format_duration, one_line

_MOST_RANGES = 6
_MOST_CLAUSES = 8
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
WITHOUT_CULPRIT: dict[TestStatus, str] = {
    "since-added": "failing since being added",
    "fails-at-good": "failing at the good end too",
    "flaky": "flaky",
    "unsettled": "not settled",
}


def headline(result: Result) -> str:
    """Broken by, fixed by, how sure, releases affected: one printable line with no markup."""
    return plain(answer(result))


def answer(result: Result) -> Line:
    findings = sorted(result.findings, key=lambda finding: finding.kind)
    if result.tests and not any(each.tests for each in findings):
        so_far = " yet" if result.state == "unfinished" else ""
        return line(f"No commit is named{so_far}. ", count_tests(result))
    clauses = [_clause(finding, result.web) for finding in findings]
    clauses = [each for at, each in enumerate(clauses) if each not in clauses[:at]]
    if (rest := len(clauses) - _MOST_CLAUSES) > 1:
        clauses[_MOST_CLAUSES:] = [line(f"and {rest:,} more findings")]
    first = joined("; ", clauses)
    if not first:
        first = line(_without_findings(result))
    elif result.state == "unfinished" and all(each.status != "unfinished" for each in findings):
        first = line("so far: ", first)
    opening = first[0].text
    sentence = line(opening[0].upper() + opening[1:], first[1:], ".")
    sentence += next(filter(None, map(_dependency_sentences, findings)), [])
    if result.tests:
        return line(sentence, " ", count_tests(result), _release_sentence(result))
    return line(
        sentence, _release_sentence(result), _flaky_sentence(result), _failure_sentence(findings)
    )


def affected_releases(result: Result) -> str:
    """Such as "1.2.0 to 1.3.1"; "none", "unknown" if none would run, "" if there are none."""
    ranges = []
    # An untestable release ends a range: nothing is claimed about it.
    for verdict, rows in groupby(result.releases, key=lambda row: row.verdict):
        if verdict == "bad":
            stretch = list(rows)
            names = [one_line(row.version, 40) for row in stretch]
            size = len(stretch) + sum(row.untried_before for row in stretch[1:])
            ranges += names if size < 3 else [f"{names[0]} to {names[-1]}"]
    if len(ranges) > _MOST_RANGES:
        return f"{', '.join(ranges[:_MOST_RANGES])} and others"
    if len(ranges) > 1:
        return f"{', '.join(ranges[:-1])} and {ranges[-1]}"
    if ranges or not result.releases:
        return "".join(ranges)
    return "none" if any(row.verdict == "good" for row in result.releases) else "unknown"


def count_tests(result: Result) -> str:
    """Count the failing tests by what has become of them, in a sentence."""
    statuses = Counter(test.status for test in result.tests)
    blamed = statuses["broken"] + statuses["made-flaky"]
    if blamed == len(result.tests):
        return f"That explains {'the' if blamed == 1 else 'all'} {count(blamed, 'failing test')}."
    parts = [f"{blamed:,} explained"] if blamed else []
    parts += [
        f"{statuses[each]:,} {words}" for each, words in WITHOUT_CULPRIT.items() if statuses[each]
    ]
    return f"Of {count(len(result.tests), 'failing test')}: {', '.join(parts)}."


def percent(probability: float) -> str:
    """Rounded down, and never 100%: runs cannot make anything certain."""
    if probability >= 0.9995:
        return "over 99.9%"
    return f"{math.floor(probability * 1000 + 1e-9) / 10 if probability > 0 else 0:g}%"


def end_name(end: End) -> str:
    return end.name[:10] if end.name == end.commit else one_line(end.name, 60)


def ends_in_order(finding: Finding) -> tuple[End | None, End | None]:
    """The older end, then the newer."""
    ends = (finding.good, finding.bad)
    return ends if finding.kind == "first-bad" else (ends[1], ends[0])


def _clause(finding: Finding, web: str | None) -> Line:
    if finding.measure:
        culprit = line(name_culprit(finding, web), _certainty(finding)) if finding.commit else []
        return measure_clause(finding, culprit, _between(finding))
    verb = "broken" if finding.kind == "first-bad" else "fixed"
    if finding.status == "dependency" and finding.dependency:
        return line(f"{verb} by ", _release(finding.dependency, finding.kind))
    if finding.status == "found" and finding.commit:
        return line(f"{verb} by ", name_culprit(finding, web), _certainty(finding))
    if finding.unverified:
        suspect = commit_link(web, finding.unverified)
        return line(f"probably {verb} by ", suspect, " (unverified)")
    if finding.status in ("found", "range"):
        if finding.candidates and finding.stretches and _is_blind(finding):
            return line("there is no answer, as too few revisions could be tested")
        if len(finding.candidates) == 1:
            suspect = commit_link(web, finding.candidates[0])
            return line(f"perhaps {verb} by ", suspect, ", which is not confirmed")
        if finding.candidates:
            return line(f"{verb} by one of {count(len(finding.candidates), 'commit')}")
        return line(verb, _between(finding) or " at an unknown commit")
    return line(_no_commit(finding))


def _release(dependency: Dependency, kind: Kind) -> Line:
    """Such as "`libfoo` 3.0.0, released 30 September; 2.3.7 works"."""
    said = line(
        code(one_line(dependency.name, 80)), f" {one_line(dependency.after, 60) or 'going'}"
    )
    if dependency.released:
        day = date.fromisoformat(dependency.released)
        year = "" if day.year == date.today().year else f" {day.year}"
        said += line(f", released {day.day} {day:%B}{year}")
    if others := [each for each in dependency.together if each.before and each.after]:
        moved = [line(code(each.name), f" {one_line(each.after, 60)}") for each in others]
        said += line(", together with ", first_few(moved))
    before = one_line(dependency.before, 60) or "leaving it out"
    return line(said, f"; {before} {'works' if kind == 'first-bad' else 'does not work'}")


def _dependency_sentences(finding: Finding) -> Line:
    if not (dependency := finding.dependency):
        return []
    broke, said = finding.kind == "first-bad", line()
    if finding.status != "dependency" or finding.measure:
        said += line(" The cause is ", _release(dependency, finding.kind), ".")
    if details := dependency.details:
        name, which = one_line(dependency.name, 80), finding.kind.replace("-", " ")
        said += line(
            f" In {name}, the {which} commit is ",
            commit_link(dependency.web, details.commit),
            ' "',
            quoted(one_line(details.subject, 100)),
            '".',
        )
    if finding.status == "dependency" and broke:
        said += line(" Nothing in this repository is to blame.")
    if dependency.requirement and broke:
        said += line(" Until it is mended: ", code(dependency.requirement), ".")
    return said


def _is_blind(finding: Finding) -> bool:
    points = [point for stretch in finding.stretches for point in stretch.points]
    return not finding.confidence and sum(not point.untestable for point in points) < 2


def _no_commit(finding: Finding) -> str:
    bad = end_name(finding.bad) if finding.bad else ""
    if finding.status == "still-broken":
        newest = end_name(finding.good) if finding.good else bad
        return f"not fixed as of {newest}" if newest else "not fixed yet"
    if finding.status == "not-reproduced":
        return f"the bug did not reproduce at {bad}" if bad else "the bug did not reproduce"
    if finding.status == "no-difference":
        if finding.good and finding.bad:
            return f"the bug shows at {end_name(finding.good)} as well as at {bad}"
        return "no revision without the bug was found" + (f" before {bad}" if bad else "")
    verb, noun = ("broken", "cause") if finding.kind == "first-bad" else ("fixed", "fix")
    left = f" ({count(len(finding.candidates), 'commit')} left)" if finding.candidates else ""
    if between := _between(finding):
        return f"the search for the {noun}{between} is unfinished{left}"
    return f"the search for where it was {verb} is unfinished{left}"


def name_culprit(finding: Finding, web: str | None) -> Line:
    """Link to the commit, and before it to the one inside a submodule."""
    outer = commit_link(web, finding.commit or "")
    if not (inner := finding.submodule):
        return line(outer)
    path = code(one_line(inner.path, 80))
    return line(commit_link(inner.web, inner.commit), " in ", path, ", pulled in by ", outer)


def _certainty(finding: Finding) -> str:
    doubts = len(caveats(finding))
    despite = f", with {count(doubts, 'caveat')}" if doubts else ""
    return f" ({percent(finding.confidence)} sure{despite})"


def _between(finding: Finding) -> str:
    older, newer = ends_in_order(finding)
    return f" between {end_name(older)} and {end_name(newer)}" if older and newer else ""


def _without_findings(result: Result) -> str:
    if result.state == "unfinished":
        return "the investigation stopped before it had an answer"
    return "no commit is named"


def _release_sentence(result: Result) -> str:
    verdicts = [row.verdict for row in result.releases]
    if bad := verdicts.count("bad"):
        return f" It affects release{'s' if bad > 1 else ''} {affected_releases(result)}."
    if good := verdicts.count("good"):
        return f" No release showed it ({good:,} tested)."
    return " No release could be tested." if verdicts else ""


def _flaky_sentence(result: Result) -> str:
    rate = next(filter(None, (failure_rate(each, result) for each in result.findings)), None)
    return f" The bug is flaky: it shows in about {max(rate, 0.01):.0%} of runs." if rate else ""


def _failure_sentence(findings: list[Finding]) -> Line:
    """Quote what was bisected, so that a reader sees at once if it is not their bug."""
    failure = next((finding.failure for finding in findings if finding.failure), "")
    return line(" The failure: ", quoted(one_line(failure, 160))) if failure else []


def caveats(finding: Finding, web: str | None = None) -> list[Line]:
    """The investigation's own warnings, then those that follow from the finding's fields."""
    found = [prose(warning) for warning in dict.fromkeys(finding.warnings)]
    if finding.proof == "slim":
        found.append(line("The commit and its parent were compared on slim builds only."))
    if finding.original and not finding.original.confirmed:
        found.append(line("Runs did not confirm the same change at the main line's original."))
    for change in finding.other_changes:
        after = commit_link(web, change.after.commit)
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
        return [_OLDER_GOOD_END, _ONE_TEST] if is_old else [_ONE_TEST]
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


def describe_cost(stats: Stats) -> str:
    work = f"{count(stats.revisions, 'revision')}, {count(stats.builds, 'build')}"
    time = f" in {format_duration(stats.seconds)}" if stats.seconds else ""
    return f"{work} and {count(stats.runs, 'run')}{time}"


def describe_hunks(finding: Finding) -> str:
    """Say how much of the commit it takes to make the difference."""
    reduction, kept = finding.reduction, len(finding.hunks)
    assert reduction
    files = len({hunk.path for hunk in finding.hunks})
    size = f"{count(kept, 'hunk')} in {count(files, 'file')}"
    whole = f"{count(reduction.total_hunks, 'hunk')} in {count(reduction.total_files, 'file')}"
    effect = "bring the bug" if finding.kind == "first-bad" else "fix the bug"
    if reduction.status == "unconfirmed":
        return f"No set of hunks passed its verification, so the whole commit is left: {size}."
    if reduction.status == "unfinished":
        return (
            f"So far {size} of the commit's {whole} {'is' if kept == 1 else 'are'} left. "
            "The reduction is unfinished, and repeating the command goes on with it."
        )
    said = f"Of the commit's {whole}, it takes only {size} to {effect}."
    if size == whole:
        said = f"It takes the whole commit, {size}, to {effect}."
    if reduction.inseparable:
        said += (
            f" Of those, {reduction.inseparable:,} cannot be left out without breaking the build "
            "or failing in another way, and may be needed only for that."
        )
    return said
