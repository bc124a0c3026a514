"""Describe an answer as a finding, with all that weakens it."""

import re

import numpy as np

from bisector.history.repository import CommitFacts, Repository
from bisector.investigation.descent import Located
from bisector.investigation.notebook import is_usable
from bisector.investigation.pursuit import Answer
from bisector.investigation.searcher import Searched, Searcher
from bisector.investigation.suspects import all_hints, bare_names
from bisector.recipe.schema import Hints, Recipe
from bisector.report.forge import web_of
from bisector.report.result import (
    Commit,
    End,
    Finding,
    OtherChange,
    Point,
    Status,
    Stretch,
    Submodule,
)
from bisector.search.priors import is_documentation
from bisector.store.observations import Observation, Outcome
from bisector.text import head_and_tail, printable
from bisector.units import count

_BINS = 200
_MOST_DETAILED = 20
_LOG_CHARACTERS = 6000
_DIFF_CHARACTERS = 8000


def commit_of(facts: CommitFacts) -> Commit:
    return Commit(commit=facts.commit, subject=facts.subject, author=facts.author, date=facts.date)


class Describer:
    def __init__(self, recipe: Recipe, repository: Repository, searcher: Searcher) -> None:
        self._recipe = recipe
        self._repository = repository
        self._searcher = searcher

    def finding(self, answer: Answer, good: End, bad: End) -> Finding:
        located, line = answer.located, answer.top.span.commits
        finding = Finding(kind=answer.kind, status=_status(answer), good=good, bad=bad)
        finding.confidence = min(located.confidence, 0.999999)
        finding.notes = list(located.notes)
        finding.warnings = [*answer.warnings, *self._searcher.warnings]
        finding.stretches = self._stretches()
        finding.merges = list(map(commit_of, self._repository.describe(located.merges)))
        is_blind = located.verdict in ("untestable", "open")
        candidates = self._repository.between(line[0], line[-1]) if is_blind else located.candidates
        self._set_candidates(finding, list(candidates))
        self._note_untestable(finding, answer.top)
        if located.verdict == "reversed":
            finding.warnings.append("The good end shows the bug, and the bad end does not.")
            finding.advice.append("Swap --good and --bad: good is where the bug is absent.")
        if located.candidates:
            finding.failure_rate = answer.top.found.bad_rate
            finding.other_changes = self._other_changes(answer.top)
        if located.verdict == "found":
            self._name_culprit(finding, answer)
        else:
            everywhere = [o for n in (0, -1) for o in self._searcher.about(answer.top.span[n])]
            self._set_logs(finding, everywhere, everywhere)
        return finding

    def unfinished(self, planned: Finding) -> Finding:
        finding = planned.model_copy(update={"status": "unfinished", "confidence": 0})
        finding.stretches = self._stretches()
        finding.warnings = list(self._searcher.warnings)
        # The outermost search: the window of an inner one holds only if the outer is right.
        for searched in self._searcher.trail.values():
            if searched.span.role and searched.found.verdict in ("open", "found", "range"):
                commits, found = searched.span.commits, searched.found
                window = self._repository.between(commits[found.first - 1], commits[found.last])
                self._set_candidates(finding, window)
                finding.confidence = found.confidence
                break
        return finding

    def _set_candidates(self, finding: Finding, candidates: list[str]) -> None:
        finding.candidates = candidates
        described = self._repository.describe(candidates[:_MOST_DETAILED])
        finding.candidate_details = list(map(commit_of, described))

    def _name_culprit(self, finding: Finding, answer: Answer) -> None:
        located = innermost = answer.located
        while innermost.in_submodule:
            innermost = innermost.in_submodule
        bounds = located.bounds
        before, after = self._searcher.about(bounds[0]), self._searcher.about(bounds[1])
        bad, good = (after, before) if answer.kind == "first-bad" else (before, after)
        self._set_logs(finding, bad, good)
        if not bounds.changes[1]:
            finding.status = "range"
            finding.warnings.append(
                f"The runs change at {bounds[1]}, but its files are exactly its parent's, so it is "
                "not named. The repro depends on something else, such as the commit's hash."
            )
            return
        finding.commit, finding.parent = bounds.commits[1], bounds.commits[0]
        finding.details = finding.candidate_details[0]
        finding.patches = sorted({patch for seen in before + after for patch in seen.patches})
        is_slim = any(seen.slim and seen.grade is answer.proof for seen in before + after)
        finding.proof = "no-build" if not self._recipe.build else "slim" if is_slim else "whole"
        place = innermost.searched.span.place
        if innermost is not located:
            finding.notes += innermost.notes
            finding.submodule = Submodule(
                path=place.path,
                commit=innermost.candidates[0],
                details=commit_of(place.repository.facts(innermost.candidates[0])),
                web=web_of(place.repository.url),
            )
        diff = place.repository.diff(*innermost.bounds.commits)
        hints = all_hints(self._recipe.hints, finding.failing_log)
        finding.diff, finding.diff_is_pointed_at = _pointed_at(diff, hints)
        finding.warnings += self._doubts(answer, located, before, after, bad)

    def _doubts(
        self,
        answer: Answer,
        located: Located,
        before: list[Observation],
        after: list[Observation],
        bad: list[Observation],
    ) -> list[str]:
        doubts, bounds = [], located.bounds
        inputs = [{o.inputs for o in side if o.grade is answer.proof} for side in (before, after)]
        if inputs[0] == inputs[1] and all(map(is_documentation, bounds.changes[1])):
            doubts.append(
                "The commit changes only documentation, and no input of the build. It was verified "
                "with a hundredth of the usual doubt; check that the repro reads those files."
            )
        settings = self._searcher.settings
        eras = [set(settings.era_names(commit)) for commit in bounds.commits]
        tools = [{(o.toolchain, o.patches) for o in side if o.ran} for side in (before, after)]
        if settings.key_of(bounds.commits[0]) != settings.key_of(bounds.commits[1]):
            doubts.append(
                f"The era changes at this commit ({', '.join(sorted(eras[0] ^ eras[1]))}): it was "
                "not built like its parent, so the settings may be the cause, and not the commit."
            )
        elif tools[0] != tools[1]:
            doubts.append("The commit and its parent were built with different patches or tools.")
        end = answer.top.span[-1 if answer.kind == "first-bad" else 0]
        here, there = _failures(bad), _failures(self._searcher.about(end))
        if not self._recipe.repro.signatures and there and here.isdisjoint(there):
            doubts.append(
                f"The failure here ({min(here)}) looks unlike the bad end's ({min(there)}). It may "
                "be another bug: give a signature to tell them apart."
            )
        return doubts

    def _note_untestable(self, finding: Finding, top: Searched) -> None:
        tallies, span = top.line.tallies, top.span
        skipped = {p: self._searcher.about(span[p])[-1] for p, t in tallies.items() if not t.usable}
        tested = sorted(tallies.keys() - skipped.keys())
        for end, stand_in in ((0, tested[:1]), (len(span) - 1, tested[-1:])):
            if end in skipped:
                moved = f" The search moved inwards to {span[stand_in[0]]}." if stand_in else ""
                detail = skipped[end].detail
                finding.warnings.append(f"The end {span[end]} cannot be tested: {detail}.{moved}")
        if skipped and finding.status == "range":
            first = min(skipped, key=lambda position: abs(position - top.found.first))
            finding.warnings.append(
                f"{count(len(skipped), 'revision')} could not be tested, such as {span[first]}: "
                f"{skipped[first].detail}"
            )

    def _set_logs(self, finding: Finding, bad: list[Observation], good: list[Observation]) -> None:
        def latest(observations: list[Observation]) -> str:
            log = self._searcher.notebook.log(observations[-1]) if observations else ""
            return printable(head_and_tail(log, _LOG_CHARACTERS))

        bugs = [seen for seen in bad if seen.outcome is Outcome.BUG]
        finding.failing_log = latest(bugs or [seen for seen in bad if not is_usable(seen)])
        finding.passing_log = latest([seen for seen in good if seen.outcome is Outcome.PASS])

    def _other_changes(self, top: Searched) -> list[OtherChange]:
        commits = top.span.commits
        return [
            OtherChange(
                kind="first-bad" if appears else "first-fixed",
                before=commits[before],
                after=commit_of(self._repository.facts(commits[after])),
                exact=after == before + 1,
            )
            for before, after, appears in top.found.other_changes
        ]

    def _stretches(self) -> list[Stretch]:
        # A repeated search replaces the one that it overturned.
        latest = {(s.span.role, s.span.label): s for s in self._searcher.trail.values()}
        return [_stretch(searched) for searched in latest.values() if searched.span.role]


def _status(answer: Answer) -> Status:
    statuses: dict[str, Status] = {
        "found": "found",
        "all-good": "not-reproduced",
        "reversed": "not-reproduced",
        "all-bad": "no-difference" if answer.kind == "first-bad" else "still-broken",
    }
    return statuses.get(answer.located.verdict, "range")


def _failures(observations: list[Observation]) -> set[str]:
    return {seen.detail for seen in observations if seen.outcome is Outcome.BUG}


def _stretch(searched: Searched) -> Stretch:
    span, found = searched.span, searched.found
    assert span.role
    bins = np.arange(len(span)) * min(_BINS, len(span)) // len(span)
    return Stretch(
        role=span.role,
        label=span.label,
        size=len(span),
        first_commit=span.commits[0],
        last_commit=span.commits[-1],
        points=[
            Point(
                position=position,
                commit=span.commits[position],
                bugs=seen.bugs,
                passes=seen.passes,
                untestable=not seen.usable,
            )
            for position, seen in sorted(searched.line.tallies.items())
        ],
        belief=np.bincount(bins, found.belief).round(5).tolist(),
        culprit=found.first if found.verdict == "found" else None,
    )


def _pointed_at(diff: str, hints: Hints) -> tuple[str, bool]:
    """The hunks in the functions that the crash names, else its files', else the diff's start."""
    names, files = bare_names(hints.functions), {file.rpartition("/")[2] for file in hints.files}
    by_function, by_file = [], []
    for section in re.split(r"(?m)^(?=diff --git )", diff)[1:]:
        header, *hunks = re.split(r"(?m)^(?=@@ )", section)
        if named := [hunk for hunk in hunks if names.intersection(re.findall(r"\w+", hunk))]:
            by_function.append(header + "".join(named))
        if header.partition("\n")[0].rpartition("/")[2] in files:
            by_file.append(section)
    shown = "".join(by_function or by_file) or diff
    if len(shown) > _DIFF_CHARACTERS:
        shown = shown[:_DIFF_CHARACTERS].rpartition("\n")[0] + "\n[…]\n"
    return printable(shown), bool(by_function or by_file)
