"""What a write-up says of a test suite: a table of culprits, and the tests that have none."""

from dataclasses import replace

from bisector.report.document import (
    Block,
    Callout,
    Folded,
    Heading,
    Line,
    Table,
    code,
    first_few,
    joined,
    line,
    plain,
    quoted,
)
from bisector.report.forge import commit_link
from bisector.report.result import Finding, Result, SuiteTest
from bisector.report.summary import WITHOUT_CULPRIT, name_culprit
from bisector.text import FEW, count, one_line

_MOST_ROWS = 100
_REVERTS = {
    "does-not-cure": "cures none",
    "conflicts": "conflicts",
    "untestable": "cannot be tested",
    "not-run": "not tried",
}


def suite_blocks(result: Result) -> list[Block]:
    blocks: list[Block] = []
    if culprits := [finding for finding in result.findings if _is_named(finding)]:
        head = ["Commit", "Subject", "Tests", "One failure", "Revert"]
        if all(finding.kind == "first-fixed" for finding in culprits):
            head[-1] = "Backport"
        blocks.append(Table(head, [_culprit_row(finding, result) for finding in culprits]))
    if others := [test for test in result.tests if test.status in WITHOUT_CULPRIT]:
        blocks += [Heading(line("Tests with no culprit")), _table_of(others, result)]
    blamed = [test for test in result.tests if test.status not in WITHOUT_CULPRIT]
    if any(len(finding.tests) > FEW for finding in culprits):
        blocks.append(
            Folded(f"The {len(blamed):,} tests with a culprit", [_table_of(blamed, result)], False)
        )
    return blocks


def folded_for_suite(finding: Finding, overview: list[Block]) -> list[Block]:
    """Fold a finding's overview, since the table has its gist. A doubt stays in sight."""
    if not finding.tests:
        return []
    doubts = [each for each in overview if isinstance(each, Callout)]
    rest: list[Block] = [each for each in overview if not isinstance(each, Callout | Heading)]
    if not _is_named(finding):
        title = f"A range of {count(len(finding.candidates), 'commit')}"
        return [*doubts, Folded(title, rest, False)]
    name = (finding.commit or "")[:10] or "the dependency"
    titled = [replace(each, title=f"What weakens the answer {name}") for each in doubts]
    return [*titled, Folded(f"More on {name}", rest, False)]


def describe_tests(finding: Finding, result: Result) -> list[str]:
    """Say which tests a finding explains, for a terminal."""
    if not (tests := _tests_of(finding, result)):
        return []
    verb = "Broken" if finding.kind == "first-bad" else "Fixed"
    lines = [f"{verb} by {plain(_culprit(finding, result))}:" if _is_named(finding) else "For:"]
    lines += [f"  {plain(_name(test))}" for test in tests[:FEW]]
    if len(tests) > FEW:
        lines.append(f"  and {count(len(tests) - FEW, 'more test')}")
    if tests[0].failure:
        lines.append(f"The failure: {one_line(tests[0].failure, 160)}")
    if finding.revert and finding.revert.outcome in ("cures", "does-not-cure"):
        action = "Reverting it" if finding.kind == "first-bad" else "Applying the fix"
        lines.append(f"{action} at the bad end {_revert_of(finding, result)}.")
    elif finding.revert:
        lines.append(one_line(finding.revert.summary, 1000))
    return lines


def tests_without_culprit(result: Result) -> list[tuple[str, str]]:
    """List some of them for a terminal, each with the reason."""
    others = [test for test in result.tests if test.status in WITHOUT_CULPRIT]
    most = 4 * FEW
    rows = [(plain(_name(test)), plain(_fate(test, result))) for test in others[:most]]
    if len(others) > most:
        rows.append((f"and {count(len(others) - most, 'more test')}", ""))
    return rows


def _is_named(finding: Finding) -> bool:
    return finding.status in ("found", "dependency") and bool(finding.tests)


def _tests_of(finding: Finding, result: Result) -> list[SuiteTest]:
    names = set(finding.tests)
    return [test for test in result.tests if test.name in names and test.kind == finding.kind]


def _culprit(finding: Finding, result: Result) -> Line:
    if package := finding.dependency:
        bump = commit_link(result.web, finding.commit or "")
        return joined(", pulled in by ", [code(f"{package.name} {package.after}"), bump])
    return name_culprit(finding, result.web)


def _culprit_row(finding: Finding, result: Result) -> list[Line]:
    tests = _tests_of(finding, result)
    details = (finding.submodule and finding.submodule.details) or finding.details
    return [
        _culprit(finding, result),
        line(quoted(one_line(details.subject if details else "", 80))),
        first_few(list(map(_name, tests))),
        line(quoted(one_line(next((test.failure for test in tests if test.failure), ""), 120))),
        line(_revert_of(finding, result)),
    ]


def _revert_of(finding: Finding, result: Result) -> str:
    cured = [test.is_cured_by_revert for test in _tests_of(finding, result)]
    if all(cured):
        return "cures the test" if len(cured) == 1 else f"cures all {len(cured):,}"
    if any(cured):
        return f"cures {cured.count(True):,} of {len(cured):,}"
    return _REVERTS.get(finding.revert.outcome if finding.revert else "not-run", "")


def _name(test: SuiteTest) -> Line:
    remarks = []
    if test.status == "made-flaky":
        remarks.append(line("made flaky" if test.kind == "first-bad" else "was flaky"))
    if test.needs:
        others = f" and {count(len(test.needs) - 1, 'other test')}" if test.needs[1:] else ""
        remarks.append(line("only after ", code(one_line(test.needs[0], 120)), others))
    name = code(one_line(test.name, 160))
    return line(name, " (", joined(", ", remarks), ")") if remarks else line(name)


def _table_of(tests: list[SuiteTest], result: Result) -> Table:
    rows = [
        [_name(test), _fate(test, result), line(quoted(one_line(test.failure, 120)))]
        for test in tests[:_MOST_ROWS]
    ]
    if rest := len(tests) - len(rows):
        rows.append([line("…"), line(f"and {rest:,} more, listed in result.json"), []])
    return Table(["Test", "Finding", "Failure"], rows)


def _fate(test: SuiteTest, result: Result) -> Line:
    commit, is_new = line(commit_link(result.web, test.commit or "")), test.kind == "first-bad"
    if test.status == "since-added":
        return line(
            "fails since it was added, in " if is_new else "failed until it was removed, in ",
            commit,
        )
    if test.status == "fails-at-good":
        return line("fails at the good end too")
    if test.status == "flaky":
        where = "flaky at both ends" if test.good_failures else "flaky, and no change is shown"
        bad = f"{test.bad_failures} of {count(test.bad_runs, 'run')} at the bad end"
        return line(f"{where}: failed {bad}, {test.good_failures} of {test.good_runs} at the good")
    if test.status != "unsettled":
        return line("broken by " if is_new else "fixed by ", commit or "a dependency")
    if not test.between:
        if test.bad_runs and not test.good_runs:
            return line("not settled, and not tested at the good end")
        return line("not settled" if test.bad_runs else "cannot be tested")
    before, after = (commit_link(result.web, each) for each in test.between)
    return line("not settled: it changed after ", before, ", no later than ", after)
