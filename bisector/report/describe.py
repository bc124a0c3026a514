"""Describe what the engine has found as the findings that are printed and written up."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from bisector.diagnosis.failures import failure_of, quote
from bisector.diagnosis.hints import crash_hints
from bisector.engine.answer import Answer, Conclusion, Ends, Reduction, Revert, SortedTest
from bisector.engine.axes import CommitAxis
from bisector.engine.dependencies import PackageAxis, UpstreamAxis, own_step, package_step
from bisector.engine.failures import Counted
from bisector.engine.judge import Difference, Judge, Located, Step
from bisector.engine.numbers import NumberJudge
from bisector.engine.outputs import OutputJudge
from bisector.engine.releases import TriedRelease
from bisector.engine.runs import tally
from bisector.environment.installer import NoSolution
from bisector.errors import MachineError
from bisector.git.hunks import SYMLINK, Part
from bisector.git.project import NamedCommit
from bisector.git.repository import GITLINK, Repository
from bisector.model import Kind, Observation, Outcome
from bisector.recipe.schema import Recipe
from bisector.report.advice import add_advice
from bisector.report.comparisons import add_measure, add_output, add_unfinished_measure
from bisector.report.excerpt import select_excerpt, shorten
from bisector.report.forge import web_of
from bisector.report.remarks import add_circumstances, add_remarks
from bisector.report.result import (
    PATCHES,
    Change,
    Commit,
    Dependency,
    End,
    Finding,
    Hunk,
    MovedPackage,
    OriginalCommit,
    OtherChange,
    Point,
    ReductionSummary,
    ReleaseRow,
    RevertSummary,
    Status,
    Stretch,
    Submodule,
    SuiteTest,
)
from bisector.text import count, head_and_tail, one_line, printable, some_of

_BINS = 200
_MOST_DETAILED = 20
_MOST_REFS = 5
_MOST_QUOTED_RUNS = 8
_LOG_CHARACTERS = 6000


def describe(answer: Answer, recipe: Recipe) -> Finding:
    judge, top, step = answer.judge, answer.located, answer.step
    kind = _kind(answer)
    finding = _start_finding(kind, _status(kind, answer), answer.ends, judge)
    finding.confidence = min(answer.proof.confidence if answer.proof else top.confidence, 0.999999)
    finding.confidence = max(1 - (1 - finding.confidence) * answer.shares, 0)
    finding.tests = list(answer.tests)
    if step:
        finding.failure_rate = top.found.bad_rate if isinstance(top, Counted) else None
    elif finding.status == "range":
        finding.confidence = 0
    if isinstance(top.axis, CommitAxis) and not answer.blames_release:
        _add_candidates(finding, step, top.axis)
    if step and (answer.commit or answer.blames_release or judge.compares):
        _set_logs(finding, judge.read(step.bad), judge.read(step.good), judge)
    else:
        both = judge.read(top.axis.good_end) + judge.read(top.axis.bad_end)
        _set_logs(finding, both, both, judge)
    if answer.commit:
        _name_commit(finding, answer)
    if answer.ends.remark and not answer.commit:
        add_remarks(finding, [answer.ends.remark])
    chain = step.chain() if step else []
    add_remarks(finding, [*answer.remarks, *top.remarks])
    add_remarks(finding, [r for each in chain for r in (*each.located.remarks, *each.remarks)])
    add_remarks(finding, answer.proof.remarks if answer.proof else ())
    if isinstance(judge, NumberJudge):
        add_measure(finding, answer, judge)
    elif isinstance(judge, OutputJudge):
        add_output(finding, answer, judge)
    _add_dependency(finding, answer)
    add_circumstances(finding, answer, recipe)
    add_advice(finding, answer, recipe)
    return finding


def _add_candidates(finding: Finding, step: Step | None, axis: CommitAxis) -> None:
    repository = axis.repository
    if step:
        outer = step.levels()[0]
        _set_candidates(finding, outer.candidates, repository)
        merges = [each.axis.label for each in outer.chain()[1:]]
        finding.merges = _describe_commits(repository, [repository.lookup(m) or m for m in merges])
        finding.other_changes = [c for each in outer.chain() for c in _other_changes(each.located)]
    elif finding.status == "range":
        _set_candidates(finding, axis.candidates(0, len(axis) - 1), repository)


def describe_unverified(answer: Answer, recipe: Recipe) -> Finding:
    """Describe a commit that the search points at, and that awaits its proof."""
    assert answer.step
    finding = describe(answer, recipe)
    finding.status, finding.advice = "unfinished", []
    finding.unverified = answer.step.levels()[0].candidates[0]
    return finding


def describe_unfinished(ends: Ends, judge: Judge) -> Finding:
    """Say how far the search under way has got."""
    finding = _start_finding(ends.kind, "unfinished", ends, judge)
    finding.warnings = [judge.forecast.budget_warning] if judge.forecast.budget_warning else []
    # The outermost search, since the window of an inner one holds only if the outer is right.
    top = next(
        (each for each in judge.trail.values() if each.axis.role in ("line", "branch")), None
    )
    span = None
    if isinstance(judge, NumberJudge):
        span = add_unfinished_measure(finding, top, judge)
    elif isinstance(top, Counted) and top.verdict in ("open", "found", "range"):
        span, finding.confidence = (top.found.first - 1, top.found.last), top.confidence
    if span and top and isinstance(top.axis, CommitAxis):
        _set_candidates(finding, top.axis.candidates(*span), top.axis.repository)
    return finding


def describe_conclusion(
    conclusion: Conclusion, rows: Sequence[ReleaseRow], confidence: float
) -> Finding:
    good, bad = (_end(end) if end else None for end in (conclusion.good, conclusion.bad))
    finding = Finding(kind=conclusion.kind, status=conclusion.status, good=good, bad=bad)
    row = next((row for row in rows if bad and row.version == bad.name), None)
    if row and conclusion.status != "no-difference":
        finding.confidence = confidence
    if row and conclusion.status in ("range", "no-difference"):
        finding.failure = row.detail
        finding.failure_rate = row.failures / row.runs if conclusion.status == "range" else None
    add_remarks(finding, conclusion.remarks)
    return finding


def describe_release(release: TriedRelease) -> ReleaseRow:
    counted = tally(release.runs)
    detail = next((seen.detail for seen in reversed(release.runs) if not seen.is_usable), "")
    return ReleaseRow(
        version=release.version,
        verdict=release.verdict,
        runs=counted.usable + counted.other,
        failures=counted.bugs,
        package=release.package,
        tag=release.tag,
        commit=release.commit,
        detail=_quote_failure(release.runs) if release.verdict == "bad" else detail,
        untried_before=release.untried_before,
    )


def describe_test(test: SortedTest) -> SuiteTest:
    return SuiteTest(
        name=test.result.name,
        kind=test.kind,
        status=test.status,
        commit=test.commit,
        between=list(test.between),
        failure=test.result.message,
        needs=list(test.needs),
        good_runs=test.good.usable,
        good_failures=test.good.bugs,
        bad_runs=test.bad.usable,
        bad_failures=test.bad.bugs,
        is_cured_by_revert=test.is_cured_by_revert,
    )


def _describe_commits(repository: Repository, commits: Sequence[str]) -> list[Commit]:
    return [
        Commit(commit=each.commit, subject=each.subject, author=each.author, date=each.date)
        for each in repository.describe(commits)
    ]


def _end(named: NamedCommit) -> End:
    return End(name=named.name, commit=named.commit or None)


def _start_finding(kind: Kind, status: Status, ends: Ends, judge: Judge) -> Finding:
    drawn = [each for each in judge.trail.values() if each.axis.role and isinstance(each, Counted)]
    order = ("line", "branch")
    drawn.sort(key=lambda each: each.axis.role not in order)
    stretches = [_stretch(each) for each in drawn if isinstance(each.axis, CommitAxis)]
    return Finding(
        kind=kind, status=status, good=_end(ends.good), bad=_end(ends.bad), stretches=stretches
    )


def _kind(answer: Answer) -> Kind:
    axis, ends = answer.located.axis, answer.ends
    # An axis across the fork runs from the good end to the bad one, whichever is the newer.
    crosses_fork = isinstance(axis, CommitAxis) and axis.crosses_fork
    if crosses_fork and not (ends.accepts_either_kind and answer.step):
        return ends.kind
    return (
        "first-bad" if (answer.step.adds_bug if answer.step else axis.bug_is_new) else "first-fixed"
    )


def _status(kind: Kind, answer: Answer) -> Status:
    if answer.step:
        return "dependency" if answer.blames_release else "found" if answer.commit else "range"
    located = answer.located
    is_tested = all(located.testable.values())
    statuses: dict[str, Status] = {
        "all-good": "not-reproduced",
        "reversed": "not-reproduced",
        "all-bad": "no-difference" if kind == "first-bad" else "still-broken",
        "flat": ("no-difference" if is_tested else "range")
        if answer.judge.adds_up
        else "not-reproduced",
    }
    return statuses.get(located.verdict, "range")


def _set_candidates(finding: Finding, candidates: Sequence[str], repository: Repository) -> None:
    finding.candidates = list(candidates)
    finding.candidate_details = _describe_commits(repository, candidates[:_MOST_DETAILED])


def _quote_failure(runs: Sequence[Observation]) -> str:
    """Quote the most usual failure of some runs, with all that does not vary between them."""
    bugs = [seen for seen in runs if seen.outcome is Outcome.BUG][-_MOST_QUOTED_RUNS:]
    details = [seen.detail for seen in bugs]
    bugs.sort(key=lambda seen: -details.count(seen.detail))
    if not bugs:
        return ""
    return quote([failure_of(seen) for seen in bugs]) if bugs[0].failure else bugs[0].detail


def _set_logs(
    finding: Finding, bad: list[Observation], good: list[Observation], judge: Judge
) -> None:
    def read_latest(observations: list[Observation]) -> str:
        output = judge.runs.output_of(observations[-1]) if observations else ""
        return printable(head_and_tail(output, _LOG_CHARACTERS))

    bugs = [seen for seen in bad if seen.outcome is Outcome.BUG or seen.value is not None]
    finding.failure = _quote_failure([seen for seen in bugs if seen.grade.is_proof] or bugs)
    finding.failing_log = read_latest(bugs or [seen for seen in bad if not seen.is_usable])
    finding.passing_log = read_latest([seen for seen in good if seen.outcome is Outcome.PASS])


def _commits_of(step: Step) -> tuple[CommitAxis, str, str]:
    """Give a step's axis, the parent of its commit there, and that commit."""
    assert isinstance(step.axis, CommitAxis)
    return step.axis, step.axis.hashes[step.after - 1], step.axis.hashes[step.after]


def _name_commit(finding: Finding, answer: Answer) -> None:
    proof = answer.proof
    assert proof
    outer, *inner = own_step(proof.step).levels()
    axis, finding.parent, finding.commit = _commits_of(outer)
    repository = axis.repository
    finding.details, finding.proof = finding.candidate_details[0], proof.build
    compared = (*proof.difference.good, *proof.difference.bad)
    finding.patches = sorted({patch for seen in compared for patch in seen.patches})
    axis, parent, commit = _commits_of(inner[-1] if inner else outer)
    if inner:
        finding.submodule = Submodule(
            path=axis.location.path,
            commit=commit,
            details=_describe_commits(axis.repository, [commit])[0],
            web=web_of(axis.repository.url),
        )
    diff = axis.repository.diff(parent, commit, "--function-context")
    crash = crash_hints(finding.failing_log)
    finding.diff, finding.diff_pointed_at_by = select_excerpt(
        diff, crash, answer.judge.settings.hints
    )
    finding.diff_is_pointed_at = bool(finding.diff_pointed_at_by)
    if original := answer.original:
        (details,) = _describe_commits(repository, [original.commit])
        finding.original = OriginalCommit(
            **details.model_dump(), matched_by=original.matched_by, confirmed=bool(original.proof)
        )
    finding.backports = _describe_commits(repository, answer.backports)
    for backport in finding.backports:
        backport.refs = repository.refs_holding(backport.commit)[:_MOST_REFS]
    if answer.revert:
        finding.revert = _describe_revert(answer.revert, finding.kind, answer)
    if answer.reduction:
        finding.reduction = _describe_reduction(answer.reduction, finding.kind)
        hunks = answer.reduction.diff.joined(answer.reduction.kept)
        finding.hunks = [_describe_hunk(hunk, answer.reduction, axis) for hunk in hunks]


def _add_dependency(finding: Finding, answer: Answer) -> None:
    """Name the release that a proof lies within, if any, and say what is doubtful about it."""
    finding.notes += _undated(answer)
    proof = answer.proof
    if not (proof and proof.step.is_exact and (step := package_step(proof.step))):
        return
    axis, inner = step.axis, proof.step.axis
    assert isinstance(axis, PackageAxis)
    changes = axis.changes(step.before, step.after)
    upstream = inner[0].held.upstream if inner[0].held else None
    move = next((each for each in changes if upstream and each.name == upstream.name), changes[0])
    ecosystem = axis.installs.ecosystems[move.ecosystem]
    finding.dependency = dependency = Dependency(
        name=move.name,
        before=move.before,
        after=move.after,
        together=[MovedPackage(**each._asdict()) for each in changes if each != move],
        proof=_count_runs(proof.difference, proof.step.adds_bug),
    )
    if isinstance(inner, UpstreamAxis):
        dependency.commit, dependency.web = proof.step.candidates[0], web_of(inner.repository.url)
        (dependency.details,) = _describe_commits(inner.repository, [dependency.commit])
    with suppress(MachineError):  # The answer stands without the index.
        releases = {each.version: each for each in axis.installs.releases(*move[:2])}
        order = list(releases)
        if release := releases.get(move.after):
            dependency.released = release.time.date().isoformat() if release.time else None
            if move.before not in order[order.index(move.after) :]:
                dependency.requirement = ecosystem.requirement_below(move.name, move.after)
            if release.is_yanked:
                finding.notes.append(f"{move.name} {move.after} has been yanked.")
        if passed := [each.version for each in axis.installs.between(move)]:
            finding.notes.append(
                f"Of {move.name}, {count(len(passed), 'release')} between these could not be "
                f"tested ({some_of(passed)}). The change may be in one of those."
            )


def _count_runs(difference: Difference, adds_bug: bool) -> str:
    bad, good = ("after", "before") if adds_bug else ("before", "after")
    return (
        f"On the same code, {count(len(difference.bad), 'run')} {bad} this change showed the bug, "
        f"and {count(len(difference.good), 'run')} {good} it did not"
    )


def _undated(answer: Answer) -> Iterator[str]:
    installs, names = answer.judge.runs.builder.installs, list[str]()
    with suppress(NoSolution, MachineError):
        resolutions = installs.resolve(answer.located.axis.good_end) if installs else {}
        names = [name for each in resolutions.values() for name in each.undated]
    if names:
        yield (
            f"The package index gives no dates for {some_of(names)}. "
            "Where a revision does not pin them, it got today's versions."
        )


def _describe_revert(revert: Revert, kind: Kind, answer: Answer) -> RevertSummary:
    name, is_bad_end = one_line(revert.onto.name, 60), revert.onto == answer.ends.bad
    name = name[:10] if name == revert.onto.commit else name
    place = f"the bad end ({name})" if is_bad_end else name
    action = "Reverting it" if kind == "first-bad" else "Applying the fix"
    conflicts = ", ".join(f"`{one_line(path)}`" for path in revert.conflicts)
    why = next((seen.detail for seen in reversed(revert.runs) if seen.detail), "")
    cured = f"its part of the change at {place}" if answer.is_partial else place
    summaries = {
        "cures": f"cures {cured}"
        + (f", leaving out {conflicts}, where it conflicts" * bool(conflicts)),
        "does-not-cure": f"does not cure {place}: the bug still shows",
        "conflicts": f"at {place} conflicts in {conflicts}",
        "untestable": f"at {place} "
        + (f"cannot be tested: `{why}`" if why else "gives no clear result"),
        "not-run": f"at {place} was not tried to the end: {one_line(revert.stopped_by).rstrip('.')}"
        if revert.stopped_by
        else f"at {place} has no conflict, and `--revert` would test it",
    }
    counted = tally(revert.runs)
    return RevertSummary(
        outcome=revert.outcome,
        onto=revert.onto.commit,
        summary=f"{action} {summaries[revert.outcome]}.",
        conflict=one_line(revert.conflicts[0]) if revert.conflicts else None,
        runs=counted.usable,
        failures=counted.bugs,
    )


def _describe_reduction(reduction: Reduction, kind: Kind) -> ReductionSummary:
    diff = reduction.diff
    patch = diff.patch(diff.commit(frozenset(reduction.kept)))
    return ReductionSummary(
        status=reduction.status,
        total_files=len(diff.files),
        total_hunks=len(diff.joined(diff.files)),
        sets_tested=reduction.sets_tested,
        sets_untestable=reduction.sets_untestable,
        inseparable=len(diff.joined(reduction.inseparable)),
        parent=diff.before,
        patch=PATCHES[kind],
        diff=shorten(patch.decode(errors="replace")),
        patch_content=patch,
    )


def _describe_hunk(hunk: Part, reduction: Reduction, axis: CommitAxis) -> Hunk:
    file, in_checkout = hunk.file, axis.location.path_in_checkout
    removed, added = reduction.diff.changed_lines(hunk)
    signed = [b"-" + line for line in removed] + [b"+" + line for line in added]
    text = b"".join(line.rstrip(b"\r\n") + b"\n" for line in signed)
    return Hunk(
        path=printable(in_checkout(file.path)),
        change=_kind_of_change(hunk),
        old_path=printable(in_checkout(file.old_path)) if file.old_path != file.path else None,
        old_start=hunk.old.start + bool(removed),
        old_lines=len(removed),
        new_start=hunk.new.start + bool(added),
        new_lines=len(added),
        diff=shorten(text.decode(errors="replace")),
    )


def _kind_of_change(hunk: Part) -> Change:
    old, new = hunk.file.old, hunk.file.new
    if not (old and new):
        return "added" if new else "deleted"
    if hunk.kind == "file":
        modes = {old[0], new[0]}
        return "submodule" if GITLINK in modes else "symlink" if SYMLINK in modes else "binary"
    return "renamed" if hunk.kind == "rename" else hunk.kind


def _other_changes(located: Located) -> list[OtherChange]:
    axis = located.axis
    if not (isinstance(located, Counted) and isinstance(axis, CommitAxis)):
        return []
    return [
        OtherChange(
            kind="first-bad" if appears else "first-fixed",
            before=axis.hashes[before],
            after=_describe_commits(axis.repository, [axis.hashes[after]])[0],
            exact=after == before + 1,
        )
        for before, after, appears in located.found.other_changes
    ]


def _stretch(located: Counted) -> Stretch:
    axis, found = located.axis, located.found
    assert isinstance(axis, CommitAxis)
    assert axis.role
    bins = np.arange(len(axis)) * min(_BINS, len(axis)) // len(axis)
    return Stretch(
        role=axis.role,
        label=axis.label,
        size=len(axis),
        first_commit=axis.hashes[0],
        last_commit=axis.hashes[-1],
        points=[
            Point(
                position=position,
                commit=axis.hashes[position],
                bugs=counted.bugs,
                passes=counted.passes,
                untestable=not counted.usable,
            )
            for position, counted in sorted(located.line.tallies.items())
        ],
        belief=np.bincount(bins, found.belief).round(5).tolist(),
        culprit=found.first if found.verdict == "found" else None,
    )
