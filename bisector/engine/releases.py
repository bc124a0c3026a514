"""Run the repro on the published releases, and tell where it changes between them."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import filterfalse, pairwise, product, starmap
from typing import NamedTuple

from packaging.utils import canonicalize_version

from bisector.diagnosis.failures import are_alike, failure_of
from bisector.engine.answer import Conclusion
from bisector.engine.axes import TargetAxis
from bisector.engine.failures import FailureJudge
from bisector.engine.judge import Judge, Remark, State
from bisector.engine.runs import tally
from bisector.git.project import NamedCommit, Project
from bisector.model import Grade, Observation, Outcome, Target
from bisector.search.releases import next_release
from bisector.search.verdicts import next_to_run, verdicts
from bisector.stopping import check_stop

_MOST_TRIED_WHOLE = 6
_NEIGHBOURS = (1, -1, 2, 3)
_FAILED_IMPORT = re.compile(r"ImportError|ModuleNotFoundError|AttributeError: module ")


class TriedRelease(NamedTuple):
    package: str
    version: str
    tag: str
    commit: str | None
    """The commit that it says it was built from."""
    verdict: State
    runs: list[Observation]
    untried_before: int


class ReleaseTable:
    """All releases that a recipe lists are tried. Those from the index are searched, if many."""

    def __init__(
        self,
        tags: dict[Target, str],
        judge: Judge,
        commit_of: Callable[[Target], str | None],
        notes_of: Callable[[Target], Sequence[str]],
        *,
        is_listed: bool,
    ) -> None:
        """`tags` has every release, oldest first.

        `notes_of` says where a release has not got the dependencies that it should.
        """
        self.is_listed = is_listed
        self.is_finished = False
        self.judge = judge
        self._tags = tags
        self._targets = list(tags)
        self._commit_of = commit_of
        self._is_searched = not is_listed and len(tags) > _MOST_TRIED_WHOLE
        self._contrasts: dict[int, State] = {}
        self._notes_of = notes_of
        self._unlike_bad_end: set[Target] = set()
        self._contradicted: set[Target] = set()
        self._remarks: dict[str, Remark] = {}

    def run(self, *, looks_for_fix: bool) -> None:
        """Run releases until each has a verdict with the wanted confidence."""
        size, runs = len(self._targets), self.judge.runs
        chosen = sorted({*self._hinted(), size - 1}) if self._is_searched else list(range(size))
        for index in chosen:  # This installs them, so that a broken index shows early.
            check_stop()
            runs.settings_key(self._targets[index])
        while True:
            for index in chosen:
                runs.cite(self._targets[index])
            unrun = [index for index in chosen if not runs.of(self._targets[index])]
            if self.judge.compares:
                self._contrast(chosen)
            else:
                self._learn_failure(chosen)
            if self._is_searched and (self.judge.compares or not unrun):
                states = self._verdicts(chosen)
                further = self._stand_in_for_hint(states)
                if further is None:
                    further = next_release(states, size, looks_for_fix=looks_for_fix)
                if further is not None:
                    chosen = sorted([*chosen, further])
                    continue
            if self.judge.compares or not self._run_next(chosen, unrun):
                break
        if self.judge.settings.confirms_stored_runs and not self.judge.compares:
            self._confirm(chosen)
        self.is_finished = True

    def _hinted(self) -> list[int]:
        hinted = set(map(canonicalize_version, self.judge.settings.hints.versions))
        versions = (target.release[1] for target in self._targets if target.release)
        return [
            at for at, version in enumerate(versions) if canonicalize_version(version) in hinted
        ]

    def _stand_in_for_hint(self, states: dict[int, State]) -> int | None:
        """Choose a neighbour of a hinted release that cannot be tested, until one shows the bug."""
        untestable = (index for index in self._hinted() if states[index] == "untestable")
        near = (index + offset for index in untestable for offset in _NEIGHBOURS)
        untried = (
            index for index in near if index not in states and 0 <= index < len(self._targets)
        )
        return None if "bad" in states.values() else next(untried, None)

    def _read(self, target: Target) -> list[Observation]:
        """Read a release's runs. A failure that is not its own says nothing of the bug."""
        is_cleared = target in self._contradicted or self._fails_otherwise(target)
        return [
            replace(seen, outcome=Outcome.OTHER)
            if is_cleared and seen.outcome is Outcome.BUG
            else seen
            for seen in self.judge.read(target)
        ]

    def _fails_otherwise(self, target: Target) -> bool:
        """Whether it fails unlike the bad end, or on importing a dependency that is too new."""
        runs = self.judge.runs.of(target) if self.judge.predicate.counts_any_failure else []
        cannot_import = any(_FAILED_IMPORT.search(seen.detail) for seen in runs)
        return target in self._unlike_bad_end or (cannot_import and bool(self._notes_of(target)))

    def settle(self, judge: Judge, project: Project) -> bool:
        """Hold the verdicts against the runs of the source. True if any verdict has changed."""
        if not isinstance(self.judge, FailureJudge) or judge.compares or judge.by_hand:
            return False
        rows = {Target(release=row[:2]): row for row in self.tested()}
        bad = {target: row for target, row in rows.items() if row.verdict == "bad"}
        contradicted = {t for t, row in rows.items() if self._is_contradicted(row, judge, project)}
        if not (bad and judge.predicate.counts_any_failure):
            return False  # A signature shows that a release has the bug, whatever its tag does.
        if contradicted & bad.keys() and not judge.runs.builder.compiles:
            for target in bad.keys() - contradicted:  # The others may fail for the same reason.
                _run_if_new(_tagged(bad[target], project), judge)
                if self._is_contradicted(bad[target], judge, project):
                    contradicted.add(target)
        unlike = set()
        if project.has_given_ends:
            # Releases may become the ends of the search, so it must be the same failure.
            at_end = _run_if_new(Target(project.given_ends[1].commit), judge)
            unlike = {target for target, row in bad.items() if _fail_differently(row.runs, at_end)}
        self._contradicted |= contradicted & bad.keys()
        self._unlike_bad_end |= unlike
        return bool(contradicted & bad.keys() or unlike)

    def _is_contradicted(self, row: TriedRelease, judge: Judge, project: Project) -> bool:
        """Whether a release's tag has done the opposite. If so, the release is run once more."""
        assert isinstance(self.judge, FailureJudge)
        own, tag = tally(row.runs), tally(judge.read(_tagged(row, project)))
        # A flaky bug may just not have shown in the tag's runs.
        is_absent = (own.passes / own.usable) ** tag.passes < 1 - judge.settings.confidence
        if not (is_absent and not tag.bugs if row.verdict == "bad" else tag.bugs):
            return False
        if row.version not in self._remarks:
            others = [each.runs for each in self.tested()]
            target, is_bad = Target(release=row[:2]), row.verdict == "bad"
            self.judge.rerun(target, others, is_bad=is_bad, may_build=True)
            self._remarks[row.version] = Remark(
                f"{row.verdict} unlike its tag", version=row.version
            )
        return True

    def remarks(self) -> list[Remark]:
        tried = (Target(release=row[:2]) for row in self.rows())
        notes = dict.fromkeys(note for target in tried for note in self._notes_of(target))
        return [
            *(Remark("installed otherwise", note=note) for note in notes),
            *self._remarks.values(),
        ]

    def _by_rank(self, chosen: Collection[int]) -> list[int]:
        """Order releases by how well they stand for the bug: the hinted ones, then the newest."""
        hinted = self._hinted()
        return sorted(chosen, key=lambda index: (index in hinted, index), reverse=True)

    def _learn_failure(self, chosen: Sequence[int]) -> None:
        """Count only failures like the newest one. Other releases may lack what the repro uses."""
        assert isinstance(self.judge, FailureJudge)
        ranked = (self._targets[index] for index in self._by_rank(chosen))
        failing = (target for target in ranked if tally(self.judge.runs.of(target)).bugs)
        reference = next(filterfalse(self._fails_otherwise, failing), None)
        self.judge = replace(self.judge, reference=reference)

    def _contrast(self, chosen: Sequence[int]) -> None:
        """Call a release bad if its output or its number is that of the newest that gives one."""
        for index in self._by_rank([index for index in chosen if index not in self._contrasts]):
            target = self._targets[index]
            self.judge.runs.progress.working(f"Running {target}")
            bad = next((at for at, state in self._contrasts.items() if state == "bad"), None)
            if bad is not None:
                self._contrasts[index] = self.judge.contrast(
                    TargetAxis([target, self._targets[bad]])
                )
                continue
            if not self.judge.runs.of(target):
                self.judge.runs.run_once(target, Grade.CAREFUL)
            self._contrasts[index] = (
                "bad" if tally(self.judge.runs.of(target)).usable else "untestable"
            )

    def _run_next(self, chosen: Sequence[int], unrun: Sequence[int]) -> bool:
        settings, runs = self.judge.settings, self.judge.runs
        tallies = [tally(self._read(self._targets[index])) for index in chosen]
        at = next_to_run(tallies, settings.confidence, steady=settings.is_steady)
        index = unrun[0] if self._is_searched and unrun else None if at is None else chosen[at]
        if index is None:
            return False
        target = self._targets[index]
        if earlier := len(runs.of(target)):
            runs.progress.working(f"Running {target} again (run {earlier + 1})")
        else:
            total = 0 if self._is_searched else len(chosen)
            runs.progress.working(f"Running {target}", total and total - len(unrun) + 1, total)
        runs.run_once(target, Grade.QUICK)
        return True

    def _verdicts(self, chosen: Sequence[int]) -> dict[int, State]:
        if self.judge.compares or not chosen:
            return {index: self._contrasts[index] for index in chosen if index in self._contrasts}
        tallies = [tally(self._read(self._targets[index])) for index in chosen]
        return dict(zip(chosen, verdicts(tallies), strict=True))

    def _confirm(self, chosen: Sequence[int]) -> None:
        """Rerun the releases beside each change of verdict, or else the first and the last."""
        assert isinstance(self.judge, FailureJudge)
        states = self._verdicts(chosen)
        tested = [index for index, state in states.items() if state != "untestable"]
        changes = [(old, new) for old, new in pairwise(tested) if states[old] != states[new]]
        deciding = {index for change in changes for index in change} or {*tested[:1], *tested[-1:]}
        others = [self._read(self._targets[index]) for index in chosen]
        for index in sorted(deciding):
            if not self.judge.runs.is_fresh(target := self._targets[index]):
                self.judge.rerun(target, others, is_bad=states[index] == "bad", may_build=True)

    def rows(self) -> list[TriedRelease]:
        """List the releases that have been tried, oldest first."""
        runs = self.judge.runs
        reached = [at for at, target in enumerate(self._targets) if runs.is_cited(target)]
        rows, previous = [], -1
        for index, verdict in self._verdicts(reached).items():
            target = self._targets[index]
            if target.release and (seen := self._read(target)):
                if self.judge.compares:
                    outcome = Outcome.BUG if verdict == "bad" else Outcome.PASS
                    seen = [replace(s, outcome=outcome) if s.is_usable else s for s in seen]
                (package, version), untried = target.release, index - previous - 1
                tag, commit = self._tags[target], self._commit_of(target)
                rows.append(TriedRelease(package, version, tag, commit, verdict, seen, untried))
                previous = index
        return rows

    def tested(self) -> list[TriedRelease]:
        return [row for row in self.rows() if row.verdict != "untestable"]

    def conclude(self) -> list[Conclusion]:
        """Say where the bug came, and where it went."""
        if not (tested := self.tested()):
            return [Conclusion("first-bad", "unfinished", remarks=(Remark("no release tested"),))]
        first, last = tested[0], tested[-1]
        if all(row.verdict == "good" for row in tested):
            untried = sum(row.untried_before for row in self.rows())
            remarks = (Remark("untried releases", size=untried),) if untried else ()
            return [Conclusion("first-bad", "not-reproduced", _end(first), _end(last), remarks)]
        changes = [(old, new) for old, new in pairwise(tested) if old.verdict != new.verdict]
        if self.judge.compares:  # Only the last change leads to what the bad release gives.
            changes = [change for change in changes if change[1].verdict == "bad"][-1:]
        if changes and changes[0][0].verdict == "good":
            came = Conclusion("first-bad", "range", _end(changes[0][0]), _end(changes[0][1]))
        else:
            remark = Remark("oldest release is bad", version=first.version)
            came = Conclusion("first-bad", "no-difference", bad=_end(first), remarks=(remark,))
        if self.judge.compares:
            return [came]
        if len(changes) > 2 or (len(changes) == 2 and first.verdict == "bad"):
            came = came._replace(remarks=(*came.remarks, Remark("releases came and went")))
        if last.verdict == "good":
            return [
                came,
                Conclusion("first-fixed", "range", _end(changes[-1][1]), _end(changes[-1][0])),
            ]
        return [came, Conclusion("first-fixed", "still-broken", bad=_end(last))]


def _tagged(row: TriedRelease, project: Project) -> Target:
    lookup = project.repository.lookup
    return Target((row.commit and lookup(row.commit)) or lookup(row.tag) or "")


def _run_if_new(target: Target, judge: Judge) -> list[Observation]:
    if target.commit and not judge.runs.of(target):
        judge.runs.run_once(target, Grade.QUICK, judge.read)
    return judge.runs.of(target)


def _fail_differently(*sides: Sequence[Observation]) -> bool:
    one, other = ([failure_of(s) for s in side if s.outcome is Outcome.BUG] for side in sides)
    return bool(one and other) and not any(starmap(are_alike, product(one, other)))


def _end(row: TriedRelease) -> NamedCommit:
    return NamedCommit(row.version, row.commit or "")
