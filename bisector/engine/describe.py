"""Describe a culprit as the finding that is printed and written up."""

from collections.abc import Sequence

import numpy as np

from bisector.builders.base import PREBUILT
from bisector.diagnosis.hints import crash_hints
from bisector.engine import caveats
from bisector.engine.advice import collect_advice, mention_uncommitted
from bisector.engine.culprit import Culprit
from bisector.engine.ends import Ends
from bisector.engine.loop import Search, Searched
from bisector.git.repository import Repository
from bisector.model import Kind, Observation, Outcome
from bisector.report.excerpt import SEARCHED_CONTEXT, select_excerpt
from bisector.report.forge import web_of
from bisector.report.result import (
    Commit,
    End,
    Finding,
    Original,
    OtherChange,
    Point,
    Status,
    Stretch,
    Submodule,
)
from bisector.text import head_and_tail, printable

_BINS = 200
_MOST_DETAILED = 20
_MOST_REFS = 5
_LOG_CHARACTERS = 6000


def describe(ends: Ends, culprit: Culprit, search: Search) -> Finding:
    repository, top = search.project.repository, culprit.top
    kind = _kind(ends, culprit)
    finding = _start_finding(kind, _status(kind, culprit), ends, search)
    finding.merges = describe_commits(repository, culprit.merges)
    if culprit.verdict in ("untestable", "open"):
        everything = repository.differing(top.commits.hashes[0], top.commits.hashes[-1])
        _set_candidates(finding, everything, repository)
    else:
        finding.confidence = min(culprit.confidence, 0.999999)
        _set_candidates(finding, culprit.candidates, repository)
    if culprit.candidates:
        finding.failure_rate = top.found.bad_rate
        finding.other_changes = [c for each in culprit.searches for c in _other_changes(each)]
    if culprit.commit:
        bounds = culprit.bounds
        _set_logs(finding, search.runs.of(bounds.bad_end), search.runs.of(bounds.good_end), search)
        _name_commit(finding, culprit, search)
    else:
        both = search.runs.of(top.commits.good_end) + search.runs.of(top.commits.bad_end)
        _set_logs(finding, both, both, search)
    finding.notes = caveats.collect_notes(culprit, search)
    if culprit.commit:
        finding.notes += mention_uncommitted(ends, search)
    finding.warnings = caveats.collect_warnings(culprit, search)
    finding.advice = collect_advice(ends, culprit, search)
    if ends.note and not culprit.commit:
        finding.notes.insert(0, ends.note)
        finding.advice = [ends.advice] if ends.advice else finding.advice
    return finding


def describe_unfinished(ends: Ends, search: Search) -> Finding:
    """Say how far the search under way has got."""
    finding = _start_finding(ends.kind, "unfinished", ends, search)
    finding.warnings = [search.budget_warning] if search.budget_warning else []
    # The outermost search, since the window of an inner one holds only if the outer is right.
    for searched in _drawn_searches(search):
        found, commits = searched.found, searched.commits
        if found.verdict in ("open", "found", "range"):
            first, last = commits.hashes[found.first - 1], commits.hashes[found.last]
            _set_candidates(finding, commits.repository.differing(first, last), commits.repository)
            finding.confidence = found.confidence
            break
    return finding


def describe_commits(repository: Repository, commits: Sequence[str]) -> list[Commit]:
    return [
        Commit(commit=facts.commit, subject=facts.subject, author=facts.author, date=facts.date)
        for facts in repository.describe(commits)
    ]


def _start_finding(kind: Kind, status: Status, ends: Ends, search: Search) -> Finding:
    return Finding(
        kind=kind,
        status=status,
        good=End(name=ends.good.name, commit=ends.good.commit),
        bad=End(name=ends.bad.name, commit=ends.bad.commit),
        stretches=[_stretch(searched) for searched in _drawn_searches(search)],
    )


def _kind(ends: Ends, culprit: Culprit) -> Kind:
    commits = culprit.top.commits
    # A range across the fork runs from the good end to the bad one, whichever is the newer.
    if commits.crosses_fork and not (ends.accepts_either_kind and culprit.candidates):
        return ends.kind
    return "first-bad" if commits.bug_is_new else "first-fixed"


def _status(kind: Kind, culprit: Culprit) -> Status:
    statuses: dict[str, Status] = {
        "found": "found",
        "all-good": "not-reproduced",
        "reversed": "not-reproduced",
        "all-bad": "no-difference" if kind == "first-bad" else "still-broken",
    }
    return statuses.get(culprit.verdict, "range")


def _set_candidates(finding: Finding, candidates: Sequence[str], repository: Repository) -> None:
    finding.candidates = list(candidates)
    finding.candidate_details = describe_commits(repository, candidates[:_MOST_DETAILED])


def _set_logs(
    finding: Finding, bad: list[Observation], good: list[Observation], search: Search
) -> None:
    def read_latest(observations: list[Observation]) -> str:
        output = search.runs.output_of(observations[-1]) if observations else ""
        return printable(head_and_tail(output, _LOG_CHARACTERS))

    bugs = [seen for seen in bad if seen.outcome is Outcome.BUG]
    finding.failure = search.runs.failure_as_printed(bugs)
    finding.failing_log = read_latest(bugs or [seen for seen in bad if not seen.is_usable])
    finding.passing_log = read_latest([seen for seen in good if seen.outcome is Outcome.PASS])


def _name_commit(finding: Finding, culprit: Culprit, search: Search) -> None:
    repository = search.project.repository
    finding.parent, finding.commit = culprit.with_parent.hashes
    finding.details = finding.candidate_details[0]
    compared = search.runs.of(culprit.bounds[0]) + search.runs.of(culprit.bounds[1])
    finding.patches = sorted({patch for seen in compared for patch in seen.patches})
    finding.proof = "whole" if search.recipe.build else "no-build"
    if any(seen.slim and seen.grade is culprit.proof for seen in compared):
        finding.proof = "slim"
    elif any(seen.toolchain == PREBUILT and seen.grade is culprit.proof for seen in compared):
        finding.proof = "prebuilt"
    *_, innermost = culprit.levels()
    change = innermost.with_parent
    if culprit.in_submodule:
        finding.submodule = Submodule(
            path=change.location.path,
            commit=change.hashes[1],
            details=describe_commits(change.repository, change.hashes[1:])[0],
            web=web_of(change.repository.url),
        )
    crash = crash_hints(finding.failing_log)
    diff = change.repository.diff(change.hashes[0], change.hashes[1], SEARCHED_CONTEXT)
    finding.diff, finding.diff_pointed_at_by = select_excerpt(diff, crash, search.recipe.hints)
    finding.diff_is_pointed_at = bool(finding.diff_pointed_at_by)
    if original := culprit.original:
        (details,) = describe_commits(repository, [original.commit])
        finding.original = Original(
            **details.model_dump(), matched_by=original.matched_by, confirmed=original.is_confirmed
        )
    finding.backports = describe_commits(repository, culprit.backports)
    for backport in finding.backports:
        backport.refs = repository.refs_holding(backport.commit)[:_MOST_REFS]


def _other_changes(searched: Searched) -> list[OtherChange]:
    commits = searched.commits
    return [
        OtherChange(
            kind="first-bad" if appears else "first-fixed",
            before=commits.hashes[before],
            after=describe_commits(commits.repository, [commits.hashes[after]])[0],
            exact=after == before + 1,
        )
        for before, after, appears in searched.found.other_changes
    ]


def _drawn_searches(search: Search) -> list[Searched]:
    # A repeated search replaces the one that it overturned.
    latest = {(each.commits.role, each.commits.label): each for each in search.trail.values()}
    return [searched for searched in latest.values() if searched.commits.role]


def _stretch(searched: Searched) -> Stretch:
    commits, found = searched.commits, searched.found
    assert commits.role
    bins = np.arange(len(commits)) * min(_BINS, len(commits)) // len(commits)
    return Stretch(
        role=commits.role,
        label=commits.label,
        size=len(commits),
        first_commit=commits.hashes[0],
        last_commit=commits.hashes[-1],
        points=[
            Point(
                position=position,
                commit=commits.hashes[position],
                bugs=counted.bugs,
                passes=counted.passes,
                untestable=not counted.usable,
            )
            for position, counted in sorted(searched.line.tallies.items())
        ],
        belief=np.bincount(bins, found.belief).round(5).tolist(),
        culprit=found.first if found.verdict == "found" else None,
    )
