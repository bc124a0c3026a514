"""Tell how much work is left, and warn early when the budget will not be enough."""

import math
import time

import numpy as np

from bisector.engine.axes import Axis
from bisector.engine.runs import Runs
from bisector.model import Grade
from bisector.progress import Narrowed, Progress
from bisector.search.assessment import Assessment
from bisector.search.decide import Prices
from bisector.search.line import Line, Tally
from bisector.text import format_duration


class Forecast:
    def __init__(self, runs: Runs, progress: Progress, budget: float | None, proof: Grade) -> None:
        """`proof` is the grade of the runs that will verify the answer."""
        self.budget_warning = ""
        self._runs = runs
        self._progress = progress
        self._deadline = time.monotonic() + (budget or math.inf)
        self._proof = proof
        self._latest: Narrowed | None = None

    def update(
        self, axis: Axis, grade: Grade, line: Line, found: Assessment, prices: Prices
    ) -> None:
        # Side by side, n runs leave one part in n + 1 of the range.
        seconds = found.runs_needed * prices.run / math.log2(self._runs.width + 1)
        compiles = self._runs.builder.compiles
        total = sum(line.tallies.values(), Tally())
        if grade.is_proof:
            seconds += self._price_pair(axis, line, grade, 1, prices.run)
            if compiles and self._latest:
                self._progress.show(Narrowed(1, self._latest.confidence, seconds))
        else:
            window = prices.build[found.first - 1 : found.last + 1]
            seconds += found.builds_needed * float(np.mean(window))
            has_ends = (total.bugs and total.passes) or (line.trusted_ends and total.usable)
            if axis.role not in (None, "packages") and has_ends:
                if compiles:
                    likeliest, unbuilt = (
                        max(int(found.belief.argmax()), 1),
                        Line(len(axis), {}, True),
                    )
                    seconds += self._price_pair(axis, unbuilt, self._proof, likeliest, prices.run)
                self._latest = Narrowed(found.last - found.first + 1, found.confidence, seconds)
                self._progress.show(self._latest)
        if not self.budget_warning and total.bugs and total.usable >= 10 and found.bad_rate <= 0.5:
            self._check_budget(found, seconds)

    def _price_pair(
        self, axis: Axis, line: Line, grade: Grade, position: int, run_seconds: float
    ) -> float:
        """Estimate the builds of a position and the one before, less those that the line has."""
        seconds, built = 0.0, dict(line.tallies)
        for each in (position, position - 1):
            if each not in built:
                so_far = Line(line.size, dict(built), line.bug_is_new)
                seconds += float(self._runs.price(axis, so_far, grade, run_seconds).build[each])
                built[each] = Tally(passes=1)
        return seconds

    def _check_budget(self, found: Assessment, seconds: float) -> None:
        if seconds > self._deadline - time.monotonic() or found.runs_needed > self._runs.runs_left:
            self.budget_warning = (
                f"The repro is too rare for the budget: it fails in about {found.bad_rate:.0%} of "
                f"runs, so an answer needs about {found.runs_needed:,.0f} more runs "
                f"({format_duration(seconds)})."
            )
            self._progress.warn(self.budget_warning)
