"""Find the pairs of ends to search between: from the user, the releases, or a walk back.

Releases often lie on branches of their own, with backports. Two neighbours can therefore differ
without the change lying between them, and their merge base has to be tested.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import pairwise

from bisector.engine.answer import Answer, Conclusion, Ends
from bisector.engine.dependencies import releases_since
from bisector.engine.forks import find_sides
from bisector.engine.judge import Judge, Remark
from bisector.engine.releases import ReleaseTable, TriedRelease
from bisector.engine.walk_back import WalkBack
from bisector.errors import UsageError
from bisector.git.project import NamedCommit, Project
from bisector.model import Grade, Kind


class RangeFinder:
    def __init__(
        self,
        project: Project,
        judge: Judge,
        releases: ReleaseTable | None,
        answers: Sequence[Answer],
        begin: Callable[[Ends], Judge],
    ) -> None:
        """`answers` grows: after each pair of ends that is yielded, it holds what they gave."""
        self._project = project
        self._judge = judge
        self._releases = releases
        self._answers = answers
        self._begin = begin
        self._holds = project.repository.is_ancestor

    def find(self) -> Iterator[Ends | Conclusion]:
        """Yield the ends to search between, or a conclusion where there is nothing to search."""
        if not self._project.has_given_ends:
            yield from self._between_releases()
            return
        goods, bad = self._project.given_ends
        if self._project.holds_code:
            good, axis = releases_since(bad, self._project, self._judge)
            yield Ends("first-bad", good, NamedCommit("today", bad.commit), axis=axis)
        elif goods:
            yield from self._between_given_ends(goods, bad)
        elif ends := self._shorten("first-bad", None, bad):
            yield ends
        else:
            say = self._judge.runs.progress.say
            say(f"Looking for a revision without the bug, going back from {bad.name}.")
            for ends in WalkBack(self._project, self._judge, bad).find_ends():
                yield ends
                if not self._answers[-1].refutes_guess:
                    break

    # The user's ends

    def _between_given_ends(
        self, goods: list[NamedCommit], bad: NamedCommit
    ) -> Iterator[Ends | Conclusion]:
        """Yield one range, or two if there are good ends both before and after the bad one."""
        by_kind: dict[Kind, list[NamedCommit]] = {"first-bad": [], "first-fixed": []}
        for good in goods:
            if good.commit == bad.commit:
                raise UsageError(
                    f"'{good.name}' and '{bad.name}' are the same commit, {good.commit[:10]}.",
                    "Give --good a revision without the bug, and --bad one with it. If that commit "
                    "once passed, `--dependencies` searches what its dependencies released since.",
                )
            by_kind[self._guess_kind(good, bad)].append(good)
        # Beside an ancestor, a good end on another branch does not ask for a fix to be found.
        asks_for_fix = any(self._holds(bad.commit, good.commit) for good in by_kind["first-fixed"])
        if by_kind["first-bad"] and not asks_for_fix:
            by_kind = {"first-bad": goods}
        searched = [kind for kind, group in by_kind.items() if group]
        for kind in searched:
            ends = self._nearest_ends(kind, by_kind[kind], bad)
            yield self._shorten(kind, ends.good, bad, ends.also_good) or ends
        if len(searched) == 1 and (fix := self._fix_of_original(self._answers[0], goods, bad)):
            yield fix

    def _nearest_ends(self, kind: Kind, goods: list[NamedCommit], bad: NamedCommit) -> Ends:
        """Search from the good end that leaves the fewest commits."""

        def count_left(good: NamedCommit) -> int:
            return len(self._project.repository.differing(good.commit, bad.commit))

        nearest, *others = sorted(goods, key=count_left) if len(goods) > 1 else goods
        ancestors = tuple(good.commit for good in others if self._holds(good.commit, bad.commit))
        return Ends(kind, nearest, bad, accepts_either_kind=True, also_good=ancestors)

    def _guess_kind(self, good: NamedCommit, bad: NamedCommit) -> Kind:
        """Look for a fix when the good end is the newer one."""
        base = self._project.merge_base(good, bad)
        if base in (good.commit, bad.commit):
            return "first-bad" if base == good.commit else "first-fixed"
        good_facts, bad_facts = self._project.repository.describe([good.commit, bad.commit])
        return "first-fixed" if good_facts.committed > bad_facts.committed else "first-bad"

    def _shorten(
        self,
        kind: Kind,
        good: NamedCommit | None,
        bad: NamedCommit,
        also_good: tuple[str, ...] = (),
    ) -> Ends | None:
        """Move the ends inwards, to releases from the index between which the repro changes."""
        if not self._releases or self._releases.is_listed:
            return None
        base = good and self._project.merge_base(good, bad)
        newer_end = good if good and kind == "first-fixed" else bad

        def is_within_ends(release: NamedCommit, has_bug: bool) -> bool:
            """Whether a search that ends at this release can name only what the ends allow."""
            if base and not self._holds(base, release.commit):
                return False
            if has_bug != (kind == "first-bad"):
                return True
            # A release on a branch of its own may have its change from a commit that only it holds.
            is_cleared = has_bug and any(self._holds(release.commit, other) for other in also_good)
            return self._holds(release.commit, newer_end.commit) and not is_cleared

        # In order from the good end to the bad one, each with whether it has the bug.
        rows = self._releases.tested()[:: 1 if kind == "first-bad" else -1]
        tested = [(self._resolve(row), row.verdict == "bad") for row in rows]
        within = [step for step in tested if is_within_ends(*step)]
        steps = [*([(good, False)] if good else []), *within, (bad, True)]
        changes = [
            Ends(kind, before, after, doubted=(before.commit, after.commit), also_good=also_good)
            for (before, was_bad), (after, is_bad) in pairwise(steps)
            if is_bad and not was_bad and before.commit != after.commit
        ]
        if not (within and changes):
            return None
        ends = changes[-1 if kind == "first-bad" else 0]
        return None if self._lies_elsewhere(ends) else ends

    # The releases

    def _between_releases(self) -> Iterator[Ends | Conclusion]:
        assert self._releases
        came, *went = self._releases.conclude()
        yield self._range_of_cause(came) if came.status == "range" else came
        for conclusion in went:
            yield from self._range_of_fix(conclusion)

    def _range_of_cause(self, came: Conclusion) -> Ends | Conclusion:
        assert self._releases
        assert came.bad
        rows = self._releases.tested()
        first_bad = [row.version for row in rows].index(came.bad.name)
        bad = self._resolve(rows[first_bad])
        for row in reversed([row for row in rows[:first_bad] if row.verdict == "good"]):
            ends = Ends("first-bad", self._resolve(row), bad)
            if found := self._if_change_is_between(ends):
                return found
            # That release is good only through a fix on its own branch, so the bug is older.
            base = self._project.merge_base(ends.good, ends.bad)
            bad = NamedCommit(f"the branch point of {row.version}", base)
        remark = Remark("no older good release", bad=bad.name)
        return Conclusion("first-bad", "no-difference", bad=bad, remarks=(remark,))

    def _range_of_fix(self, went: Conclusion) -> Iterator[Ends | Conclusion]:
        assert self._releases
        assert went.bad
        project, rows = self._project, {row.version: row for row in self._releases.tested()}
        bad = self._resolve(rows[went.bad.name])
        good = self._resolve(rows[went.good.name]) if went.good else project.newest
        if not went.good and self._holds(good.commit, bad.commit):
            yield went  # The newest release is bad, and there is no commit after it.
            return
        base = project.merge_base(good, bad)
        came = self._answers[-1] if self._answers else None
        commit = came.commit if came else None
        came_after_fork = bool(commit and not self._holds(commit, base))
        is_backport = came and came.original and came.original.proof
        if not (commit and came_after_fork and is_backport and self._holds(commit, bad.commit)):
            ends = Ends("first-fixed", good, bad, doubted=() if went.good else (good.commit,))
            if found := self._if_change_is_between(ends):
                yield found
                return
            if not came_after_fork and base != bad.commit:
                # The bug came again on the bad release's branch, perhaps as a backport.
                start = NamedCommit("the merge base", base)
                yield Ends("first-bad", start, bad, is_reported=False, doubted=(base,))
                came = self._answers[-1]
        if came and (fix := self._fix_of_original(came, [good, project.newest], bad)):
            yield fix
            return
        remark = Remark("only on branch", good=good.name, bad=bad.name)
        if went.good:
            fork = NamedCommit(f"the fork of {bad.name} and {good.name}", base)
            went = Conclusion("first-fixed", "not-reproduced", bad=fork)
        yield went._replace(remarks=(remark,))

    def _fix_of_original(
        self, came: Answer, goods: Iterable[NamedCommit], affected: NamedCommit
    ) -> Ends | Conclusion | None:
        """Pair a backport's original with the first of the good ends that descends from it."""
        if not (came.step and came.step.adds_bug and came.original and came.original.proof):
            return None
        original = NamedCommit(f"the original, {came.original.commit[:10]}", came.original.commit)
        for good in goods:
            if good.commit == original.commit:
                return Conclusion("first-fixed", "still-broken", bad=original)
            if self._holds(original.commit, good.commit):
                is_known = self._releases and any(
                    r.version == good.name for r in self._releases.tested()
                )
                return Ends(
                    "first-fixed",
                    good,
                    original,
                    doubted=() if is_known else (good.commit,),
                    affected=affected,
                )
        return None

    def _if_change_is_between(self, ends: Ends) -> Ends | Conclusion | None:
        if ends.good.commit == ends.bad.commit:
            remark = Remark("packaging", good=ends.good.name, bad=ends.bad.name)
            return Conclusion(ends.kind, "range", ends.good, ends.bad, (remark,))
        return None if self._lies_elsewhere(ends) else ends

    def _lies_elsewhere(self, ends: Ends) -> bool:
        """Whether the ends differ only by the other kind of change than the one that is wanted."""
        sides = find_sides(ends, self._project, self._begin(ends), Grade.QUICK)
        return isinstance(sides, list) and ends.kind not in sides

    def _resolve(self, row: TriedRelease) -> NamedCommit:
        """Take the commit that the wheel names if the repository has it, and else the tag."""
        is_there = row.commit and self._project.repository.lookup(row.commit)
        return NamedCommit(row.version, self._project.resolve(is_there or row.tag).commit)
