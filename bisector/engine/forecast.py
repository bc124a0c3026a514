"""Tell how much work is left, and warn early when the budget will not be enough."""

import time

import numpy as np

from bisector.context import Options
from bisector.engine.runs import Runs
from bisector.git.ranges import CommitRange
from bisector.model import Grade
from bisector.progress import Narrowed, Progress
from bisector.search.assessment import Assessment
from bisector.search.decide import Prices
from bisector.search.line import Line, Tally
from bisector.text import format_duration


class Forecast:
    def __init__(self, runs: Runs, options: Options, progress: Progress, *, builds: bool) -> None:
        self.budget_warning = ""
        self._runs = runs
        self._options = options
        self._progress = progress
        self._builds = builds
        self._started = time.monotonic()
        self._latest: Narrowed | None = None

    def update(
        self, commits: CommitRange, grade: Grade, line: Line, found: Assessment, prices: Prices
    ) -> None:
        seconds = found.runs_needed * prices.run
        total = sum(line.tallies.values(), Tally())
        if grade.is_proof:
            seconds += self._price_pair(commits, line, grade, 1, prices.run)
            if self._builds and self._latest:
                self._progress.show(Narrowed(1, self._latest.confidence, seconds))
        else:
            window = prices.build[found.first - 1 : found.last + 1]
            seconds += found.builds_needed * float(np.mean(window))
            has_ends = (total.bugs and total.passes) or (line.trusted_ends and total.usable)
            if commits.role and has_ends:
                seconds += self._price_proof(commits, found, prices.run)
                self._latest = Narrowed(found.last - found.first + 1, found.confidence, seconds)
                self._progress.show(self._latest)
        if not self.budget_warning and total.bugs and total.usable >= 10 and found.bad_rate <= 0.5:
            self._check_budget(found, seconds)

    def _price_proof(self, commits: CommitRange, found: Assessment, run_seconds: float) -> float:
        """Estimate the clean builds of the likeliest culprit and its parent."""
        if not self._builds:
            return 0
        grade = Grade.SLIM_PROOF if self._options.slim_proof else Grade.PROOF
        likeliest = max(int(found.belief.argmax()), 1)
        return self._price_pair(
            commits, Line(len(commits), {}, True), grade, likeliest, run_seconds
        )

    def _price_pair(
        self, commits: CommitRange, line: Line, grade: Grade, position: int, run_seconds: float
    ) -> float:
        """Estimate the builds of a position and the one before, less those that the line has."""
        seconds, built = 0.0, dict(line.tallies)
        for each in (position, position - 1):
            if each not in built:
                so_far = Line(line.size, dict(built), line.bug_is_new)
                prices = self._runs.planner.price(commits, so_far, grade, run_seconds)
                seconds += float(prices.build[each])
                built[each] = Tally(passes=1)
        return seconds

    def _check_budget(self, found: Assessment, seconds: float) -> None:
        time_left = (self._options.budget or np.inf) - (time.monotonic() - self._started)
        if seconds > time_left or found.runs_needed > self._runs.runs_left:
            self.budget_warning = (
                f"The repro is too rare for the budget: it fails in about {found.bad_rate:.0%} of "
                f"runs, so an answer needs about {found.runs_needed:,.0f} more runs "
                f"({format_duration(seconds)})."
            )
            self._progress.warn(self.budget_warning)
