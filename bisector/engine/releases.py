"""Run the repro on the published releases, and tell where it changes between them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from packaging.utils import canonicalize_version

from bisector.engine.answer import Conclusion
from bisector.engine.axes import TargetAxis
from bisector.engine.failures import FailureJudge
from bisector.engine.judge import Judge, Remark, State
from bisector.engine.runs import tally
from bisector.git.project import NamedCommit
from bisector.model import Grade, Observation, Outcome, Target
from bisector.search.releases import next_release
from bisector.search.verdicts import next_to_run, verdicts
from bisector.stopping import check_stop

_MOST_TRIED_WHOLE = 6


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
        *,
        is_listed: bool,
    ) -> None:
        """`tags` has every release, oldest first."""
        self.is_listed = is_listed
        self.is_finished = False
        self.judge = judge
        self._tags = tags
        self._targets = list(tags)
        self._commit_of = commit_of
        self._is_searched = not is_listed and len(tags) > _MOST_TRIED_WHOLE
        self._contrasts: dict[int, State] = {}

    def run(self, *, looks_for_fix: bool) -> None:
        """Run releases until each has a verdict with the wanted confidence."""
        size, runs = len(self._targets), self.judge.runs
        chosen = sorted({*self._hinted(), size - 1}) if self._is_searched else list(range(size))
        for index in chosen:
            check_stop()
            runs.settings_key(
                self._targets[index]
            )  # This installs it, so a broken index shows early.
        while True:
            for index in chosen:
                runs.cite(self._targets[index])
            unrun = [index for index in chosen if not runs.of(self._targets[index])]
            if self.judge.compares:
                self._contrast(chosen)
            elif not self.is_listed:
                self._learn_failure(chosen)
            if self._is_searched and (self.judge.compares or not unrun):
                further = next_release(self._verdicts(chosen), size, looks_for_fix=looks_for_fix)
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

    def _by_rank(self, chosen: Collection[int]) -> list[int]:
        """Order releases by how well they stand for the bug: the hinted ones, then the newest."""
        hinted = self._hinted()
        return sorted(chosen, key=lambda index: (index in hinted, index), reverse=True)

    def _learn_failure(self, chosen: Sequence[int]) -> None:
        """Count only failures like the newest one. Other releases may lack what the repro uses."""
        assert isinstance(self.judge, FailureJudge)
        ranked = (self._targets[index] for index in self._by_rank(chosen))
        failing = (target for target in ranked if tally(self.judge.runs.of(target)).bugs)
        self.judge = replace(self.judge, reference=next(failing, None))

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
        tallies = [tally(self.judge.read(self._targets[index])) for index in chosen]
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
        tallies = [tally(self.judge.read(self._targets[index])) for index in chosen]
        return dict(zip(chosen, verdicts(tallies), strict=True))

    def _confirm(self, chosen: Sequence[int]) -> None:
        """Rerun the releases beside each change of verdict, or else the first and the last."""
        assert isinstance(self.judge, FailureJudge)
        states = self._verdicts(chosen)
        tested = [index for index, state in states.items() if state != "untestable"]
        changes = [(old, new) for old, new in pairwise(tested) if states[old] != states[new]]
        deciding = {index for change in changes for index in change} or {*tested[:1], *tested[-1:]}
        others = [self.judge.read(self._targets[index]) for index in chosen]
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
            if target.release and (seen := self.judge.read(target)):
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


def _end(row: TriedRelease) -> NamedCommit:
    return NamedCommit(row.version, row.commit or "")
