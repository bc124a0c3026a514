"""Find a good end by walking back from the bad one, when the user knows none.

The steps grow, so a culprit that lies n commits back is bracketed after about log(n) of them.
"""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Literal

import numpy as np

from bisector.engine.culprit import Culprit
from bisector.engine.ends import Ends, refuse_broken_setup
from bisector.engine.loop import Search
from bisector.engine.ranges.shortened import shorten_by_releases
from bisector.errors import UsageError
from bisector.git.project import NamedCommit
from bisector.git.ranges import CommitRange, RepoLocation
from bisector.model import Grade, Observation, Outcome, Target, failures_of
from bisector.predicates.failures import overlap
from bisector.report.result import ReleaseRow
from bisector.search.line import Line
from bisector.text import count

# Doubling would take a probe for each halving that it saves later. Four takes half as many.
_GROWTH = 4
_TRIES_AFTER_OTHER_FAILURE = 3
_MOST_ISLAND_PROBES = 4
# The search that follows checks the good end again, with the confidence that the user wants.
_CONFIDENCE = 0.9

_State = Literal["good", "bad", "untestable"]


def find_range_by_walking_back(
    search: Search, releases: list[ReleaseRow], _culprits: Sequence[Culprit]
) -> Iterator[Ends]:
    _, bad = search.project.given_ends
    if ends := shorten_by_releases("first-bad", None, bad, releases, search):
        yield ends
        return
    search.progress.say(f"Looking for a revision without the bug, going back from {bad.name}.")
    yield _Walk(search, bad).find_ends()


class _Walk:
    """A position is a distance from the bad end, along first parents."""

    def __init__(self, search: Search, bad: NamedCommit) -> None:
        self._search = search
        self._repository = search.project.repository
        self._bad = bad
        self._tags = search.project.tags
        self._hashes = [bad.commit]
        self._has_reached_root = False
        self._states: dict[int, _State] = {0: "bad"}

    def find_ends(self) -> Ends:
        self._list_commits(_GROWTH)
        if len(self._hashes) == 1:
            raise UsageError(
                f"'{self._bad.name}' has no parent, so there is no older revision to try.",
                "If the clone is shallow, run `git fetch --unshallow` in it.",
            )
        if not self._search.recipe.repro.manual:
            refuse_broken_setup([], self._run(0))
        for distance in self._distances():
            self._states[distance] = self._test(distance)
            if self._states[distance] == "good":
                return Ends("first-bad", self._named(distance), self._bad)
        return self._without_good_end()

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
        runs, window = self._search.runs, range(furthest, nearest - 1, -1)
        commits = self._commits([self._hashes[distance] for distance in window])
        prices = runs.planner.price(commits, Line(len(commits), {}, True), Grade.QUICK, 0).build
        is_built = dict(zip(window, prices < np.median(prices) / 4, strict=True))

        def rank(distance: int) -> tuple[bool, bool, bool, int]:
            commit = self._hashes[distance]
            is_run = bool(runs.of(Target(commit)))
            return is_run, is_built[distance], commit in self._tags, -abs(distance - aim)

        return max(window, key=rank)

    def _test(self, distance: int) -> _State:
        if any(seen.outcome is Outcome.PASS for seen in self._run(distance)):
            # One pass proves little if the repro is flaky, so compare it with a bad revision.
            pair = self._commits([self._hashes[distance], self._hashes[self._oldest_bad()]])
            if self._search.run(pair, Grade.QUICK, _CONFIDENCE).found.verdict != "all-bad":
                return "good"
        here, there = failures_of(self._stored(distance)), failures_of(self._stored(0))
        if here and there and self._search.runs.predicate.counts_any_failure:
            # Far enough back a repro fails because what it uses does not exist yet.
            return "bad" if overlap(here, there) else "untestable"
        return "bad" if here else "untestable"

    def _run(self, distance: int) -> list[Observation]:
        """Run a revision until it passes, fails or is known to be untestable."""
        runs, target = self._search.runs, Target(self._hashes[distance])
        runs.cite(target)
        tries = 1 if runs.predicate.settles_in_one_run else _TRIES_AFTER_OTHER_FAILURE
        while len(seen := runs.of(target)) < tries:
            if any(each.outcome is not Outcome.OTHER or each.setup_hint for each in seen):
                break
            runs.run_once(target, Grade.QUICK)
        return seen

    def _stored(self, distance: int) -> list[Observation]:
        return self._search.runs.of(Target(self._hashes[distance]))

    def _without_good_end(self) -> Ends:
        """Take the oldest bad revision as the good end. The search then reports no difference."""
        oldest, root = self._oldest_bad(), len(self._hashes) - 1
        if oldest < root:
            detail = self._stored(oldest + 1)[-1].detail
            limit = f"Its parent cannot be tested, or fails in another way: `{detail}`."
            advice = "Make the repro work on older revisions, or give `--good` one where it does."
        elif self._repository.is_shallow:
            limit = "The clone is shallow, and has nothing older."
            advice = "Run `git fetch --unshallow` in the clone, and repeat the command."
        else:
            limit = "That is the first commit."
            advice = "Check that the failure is this bug. If so, it may never have worked."
        where = f"{self._hashes[oldest][:10]}, {count(oldest, 'commit')} before {self._bad.name}"
        note = f"It fails as far back as it can be tested: at {where}. {limit}"
        if not failures_of(self._stored(oldest)):
            note, advice = f"Neither {self._bad.name} nor an older revision could be tested.", ""
        good = self._named(oldest or root)
        return Ends("first-bad", good, self._bad, note=note, advice=advice)

    def _oldest_bad(self) -> int:
        return max(distance for distance, state in self._states.items() if state == "bad")

    def _list_commits(self, distance: int) -> None:
        """List no more of the history than the walk needs."""
        if distance >= len(self._hashes) and not self._has_reached_root:
            listing = ("rev-list", "--first-parent", f"--max-count={distance + 1}")
            self._hashes = self._repository.git(*listing, self._bad.commit).split()
            self._has_reached_root = len(self._hashes) <= distance

    def _commits(self, hashes: list[str]) -> CommitRange:
        return CommitRange(RepoLocation(self._repository), hashes)

    def _named(self, distance: int) -> NamedCommit:
        commit = self._hashes[distance]
        return NamedCommit(self._tags.get(commit, commit[:10]), commit)
