"""Find a good end by walking back from the bad one, when the user knows none.

The steps grow, so a culprit that lies n commits back is bracketed after about log(n) of them.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from bisector.engine.answer import Ends
from bisector.engine.axes import CommitAxis
from bisector.engine.judge import Judge, Remark, State
from bisector.errors import UsageError
from bisector.git.project import NamedCommit, Project
from bisector.git.ranges import RepoLocation
from bisector.model import Grade, Target
from bisector.search.line import Line

# Doubling would take a probe for each halving that it saves later. Four takes half as many.
_GROWTH = 4
_MOST_ISLAND_PROBES = 4


class WalkBack:
    """A position is a distance from the bad end, along first parents."""

    def __init__(self, project: Project, judge: Judge, bad: NamedCommit) -> None:
        self._project = project
        self._judge = judge
        self._bad = bad
        self._hashes = [bad.commit]
        self._has_reached_root = False
        self._states: dict[int, State] = {0: "bad"}

    def find_ends(self) -> Iterator[Ends]:
        """Ask for the next if the good end shows the bug after all, as with a flaky repro."""
        self._list_commits(_GROWTH)
        if len(self._hashes) == 1:
            raise UsageError(
                f"'{self._bad.name}' has no parent, so there is no older revision to try.",
                "If the clone is shallow, run `git fetch --unshallow` in it.",
            )
        judge = self._judge.learn(None, Target(self._bad.commit))
        for distance in self._distances():
            self._states[distance] = judge.contrast(self._axis([distance, self._oldest_bad()]))
            if self._states[distance] == "good":
                yield Ends("first-bad", self._named(distance), self._bad, is_guess=True)
                self._states[distance] = "bad"
        yield self._without_good_end(judge)

    def _distances(self) -> Iterator[int]:
        """Choose what to try next, given the states so far."""
        while further := self._step_further():
            yield further
            # The good revisions may all lie before what cannot be tested, so look on both sides.
            if nearer := self._halve_last_gap():
                yield nearer
        while nearer := self._halve_last_gap():
            yield nearer
        for _ in range(_MOST_ISLAND_PROBES):
            if island := self._split_widest_untestable_stretch():
                yield island
                while nearer := self._halve_last_gap():
                    yield nearer

    def _step_further(self) -> int | None:
        furthest = max(self._states)
        aim = max(furthest, 1) * _GROWTH
        self._list_commits(aim * 3 // 2)
        root = len(self._hashes) - 1
        if furthest == root:
            return None
        if aim >= root:
            return root
        return self._prefer(aim, aim // 2, min(aim * 3 // 2, root))

    def _halve_last_gap(self) -> int | None:
        """Aim between the oldest revision with the bug and the untestable one after it."""
        start = self._oldest_bad()
        stop = min((distance for distance in self._states if distance > start), default=start)
        return self._middle(start, stop)

    def _split_widest_untestable_stretch(self) -> int | None:
        beyond = sorted(distance for distance in self._states if distance > self._oldest_bad())
        start, stop = max(pairwise(beyond), key=lambda gap: gap[1] - gap[0], default=(0, 0))
        return self._middle(start, stop)

    def _middle(self, start: int, stop: int) -> int | None:
        if stop - start < 2:
            return None
        middle, leeway = (start + stop) // 2, (stop - start) // 6
        return self._prefer(middle, middle - leeway, middle + leeway)

    def _prefer(self, aim: int, nearest: int, furthest: int) -> int:
        """Choose a revision around `aim`: one that has been run or built, or else a tagged one."""
        if nearest == furthest:
            return aim
        runs, window = self._judge.runs, list(range(furthest, nearest - 1, -1))
        prices = runs.price(self._axis(window), Line(len(window), {}, True), Grade.QUICK, 0).build
        is_built = dict(zip(window, prices < np.median(prices) / 4, strict=True))

        def rank(distance: int) -> tuple[bool, bool, bool, int]:
            commit = self._hashes[distance]
            is_run = bool(runs.of(Target(commit)))
            return is_run, is_built[distance], commit in self._project.tags, -abs(distance - aim)

        return max(window, key=rank)

    def _without_good_end(self, judge: Judge) -> Ends:
        """Take the oldest bad revision as the good end. The search then reports no difference."""
        oldest, root = self._oldest_bad(), len(self._hashes) - 1
        facts = {"commit": self._hashes[oldest], "distance": oldest, "bad": self._bad.name}
        if not any(seen.is_usable for seen in judge.read(Target(self._hashes[oldest]))):
            remark = Remark("walk found nothing", **facts)
        elif oldest < root:
            detail = judge.read(Target(self._hashes[oldest + 1]))[-1].detail
            remark = Remark("walk blocked", detail=detail, **facts)
        else:
            remark = Remark(
                "walk shallow" if self._project.repository.is_shallow else "walk at root", **facts
            )
        good = self._named(oldest or root)
        return Ends("first-bad", good, self._bad, doubted=(good.commit,), remark=remark)

    def _oldest_bad(self) -> int:
        return max(distance for distance, state in self._states.items() if state == "bad")

    def _list_commits(self, distance: int) -> None:
        """List no more of the history than the walk needs."""
        if distance >= len(self._hashes) and not self._has_reached_root:
            listing = ("rev-list", "--first-parent", f"--max-count={distance + 1}")
            self._hashes = self._project.repository.git(*listing, self._bad.commit).split()
            self._has_reached_root = len(self._hashes) <= distance

    def _axis(self, distances: list[int]) -> CommitAxis:
        hashes = [self._hashes[distance] for distance in distances]
        return CommitAxis(RepoLocation(self._project.repository), hashes, project=self._project)

    def _named(self, distance: int) -> NamedCommit:
        commit = self._hashes[distance]
        return NamedCommit(self._project.tags.get(commit, commit[:10]), commit)
