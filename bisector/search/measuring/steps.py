"""Find the steps that a measured number takes along a line of revisions.

1. Test whether the two ends differ.
2. Compare the middle revision with both ends, and go on in the half that holds more of the change.
   That ends at two neighbours, or where the change has become too small to be a step.
3. Do the same in what lies on either side, if that changes too. This finds further steps, and also
   mends a wrong turn.
4. Prove each step on new runs. A change that is spread over the line is a creep, and has no step.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import Literal

from bisector.model import Grade
from bisector.search.measuring.estimates import Estimate, fit_levels
from bisector.search.measuring.samples import (
    SMALLEST_CHANGE,
    Samples,
    Trial,
    Untestable,
    try_change,
)

Verdict = Literal["steps", "creep", "flat", "unlocated", "untestable"]
Span = tuple[int, int]

ODDS_AT_ENDS = 40  # A false start costs runs, and names nobody.
_SAFE_SHARE = 0.7  # Of a change's estimate, which may be too high.
_LOG_ODDS_OF_A_HALF = 3.5
_MOST_PAIRS = 40
_PAIRS_TO_RECHECK = 6
_MOST_DEAD_ENDS = 3  # In a row.
_MOST_UNTESTABLE = 12  # In one span. After that only its edges are looked for.
# A step is major if it makes this share of the whole change. Smaller ones are named only if they
# are few and explain most of it, since otherwise they are just the larger parts of a creep.
_MAJOR_SHARE = 1 / 3
_MOST_STEPS = 6


@dataclass(frozen=True)
class Step:
    """A proven change between two positions. Any that lie between them are untestable."""

    before: int
    after: int
    size: float
    confidence: float
    trial: Trial

    @property
    def span(self) -> Span:
        return self.before, self.after


class Verifier:
    """Proves changes. Every failure raises the bar, so that all tries together keep the promise."""

    def __init__(self, samples: Samples, confidence: float, failures: int = 0) -> None:
        self.samples = samples
        self.failures = failures
        self._confidence = confidence
        self._proven: dict[tuple[str, str, bool], tuple[Trial, float]] = {}

    def verify(self, before: str, after: str, wanted: float) -> tuple[Trial, float] | None:
        """Return the proof and its confidence, or None if there is no such change."""
        key = (before, after, self.samples.varies)
        if key not in self._proven:
            # The reciprocals of these add up to 1.
            penalty = (self.failures + 1) * (self.failures + 2)
            odds = penalty / (1 - self._confidence)
            proof = try_change(self.samples, before, after, Grade.PROOF, odds, wanted)
            if not proof.odds:
                self.failures += 1
                return None
            self._proven[key] = (proof, max(1 - penalty / proof.odds, self._confidence))
        return self._proven[key]


class StepSearch:
    """The search of one line. Its attributes say at any time how far it has got."""

    def __init__(
        self,
        revisions: Sequence[str],
        verifier: Verifier,
        grade: Grade = Grade.QUICK,
        *,
        expected: float = 0,
        care: float = 1,
        on_span: Callable[[Span], None] = lambda _: None,
    ) -> None:
        """`expected` is the size of the change that is looked for, if that is known.

        More `care` spends runs to avoid wrong turns, which pays where those cost builds.
        """
        self.revisions = revisions
        self.verdict: Verdict | None = None
        self.ends: Span = (0, len(revisions) - 1)
        """The outermost positions that can be tested."""
        self.steps: list[Step] = []
        self.samples = verifier.samples
        self._verifier = verifier
        self._grade = grade
        self._expected = expected
        self._care = care
        self._on_span = on_span
        self._positions = {revision: at for at, revision in enumerate(revisions)}

    def run(self) -> Verdict:
        """Search to the end. After NotExact, call it again: the measurements are kept."""
        while not self.verdict:
            try:
                self.verdict = self._search()
            except Untestable as untestable:
                self.samples.untestable.add(untestable.revision)
        return self.verdict

    def names(self, span: Span) -> tuple[str, str]:
        return self.revisions[span[0]], self.revisions[span[1]]

    def change(self, span: Span) -> Estimate:
        return self.samples.change(*self.names(span))

    @property
    def untestable(self) -> list[int]:
        return sorted(self._positions[r] for r in self.samples.untestable if r in self._positions)

    @property
    def measured(self) -> list[int]:
        usable = self.samples.values.keys() - self.samples.untestable
        return sorted(self._positions[r] for r in usable if r in self._positions)

    @property
    def wanted(self) -> float:
        """The size from which a step is looked for. One of under half that size is never named."""
        total = abs(self.change(self.ends).size)
        # An eighth of the change or 10% of the number, unless noise would make that dear.
        size = min(max(min(total / 8, 0.1), 1.5 * self.samples.noise), _SAFE_SHARE * total)
        return size if self.samples.is_exact else max(size, SMALLEST_CHANGE)

    @property
    def remainder(self) -> float:
        """The part of the whole change that no step explains, if there clearly is one."""
        rest = self._unexplained([step.span for step in self.steps])
        return rest.size if rest.is_clear(3) and abs(rest.size) >= self.wanted / 2 else 0

    def levels(self) -> dict[int, Estimate]:
        """Estimate the number at each measured position, on the scale of changes and less drift."""
        samples, measured = self.samples, self.measured
        if not measured:
            return {}
        spans = [(measured[0], at) for at in measured[1:]]
        if not samples.is_exact:
            inside = (pair for pair in samples.pairs if all(r in self._positions for r in pair))
            spans = [(self._positions[old], self._positions[new]) for old, new in inside]
        levels = fit_levels({span: self.change(span) for span in spans}, measured[0])
        start = samples.to_scale(median(samples.values[self.revisions[measured[0]]]))
        return {at: Estimate(start + level.size, level.error) for at, level in levels.items()}

    def _search(self) -> Verdict:
        self.steps = []
        if not self._move_ends_inwards():
            return "untestable"
        ends = self.names(self.ends)
        # On clean builds, or a stale one could hide the difference.
        wanted = _SAFE_SHARE * abs(self._expected)
        if not try_change(self.samples, *ends, Grade.CAREFUL, ODDS_AT_ENDS, wanted).odds:
            return "flat"
        for _ in range(2):
            self._find_steps()
            if self.steps:
                return "steps"
            if not self._verifier.verify(*ends, self.wanted):
                return "flat"
            if self._is_spread():
                return "creep"
            self._care *= 2
        return "unlocated"

    def _move_ends_inwards(self) -> bool:
        """Set the ends to the outermost testable positions. Says whether there are two."""
        last = len(self.revisions) - 1
        if not {0, last}.intersection(self.untestable):
            return True
        while not self.measured:
            if (position := self._choose_middle((-1, last + 1))) is None:
                return False
            self._try(position)
        self.ends = (self._nearest_testable(0), self._nearest_testable(last))
        return self.ends[0] < self.ends[1]

    def _nearest_testable(self, end: int) -> int:
        """Stride inwards from an end to a testable position, and then bisect back."""
        inner = min(self.measured, key=lambda at: abs(at - end))
        outer, inwards = end, 1 if inner > end else -1
        for distance in (2**power - 1 for power in range(abs(inner - end).bit_length())):
            position = end + inwards * distance
            if self._try(position):
                inner = position
                break
            outer = position
        while abs(inner - outer) > 1:
            middle = (inner + outer) // 2
            inner, outer = (middle, outer) if self._try(middle) else (inner, middle)
        return inner

    def _try(self, position: int) -> bool:
        """Say whether a position is testable, and run it if that is not known."""
        revision = self.revisions[position]
        if revision not in self.samples.untestable and revision not in self.samples.values:
            try:
                self.samples.add(revision, self._grade)
            except Untestable:
                self.samples.untestable.add(revision)
        return revision not in self.samples.untestable

    def _find_steps(self) -> None:
        total = abs(self.change(self.ends).size)
        changing, unchanged = [self.ends], list[Span]()
        located: list[Span] = []
        dead_ends = 0
        while changing and dead_ends < _MOST_DEAD_ENDS and len(located) <= _MOST_STEPS:
            span = max(changing, key=lambda span: abs(self.change(span).size))
            changing.remove(span)
            inner = self._descend(span)
            if self.differs(inner) and (not self._is_major(inner) or self._prove(inner)):
                located.append(inner)
                dead_ends = 0
            else:
                dead_ends += 1
            for side in ((span[0], inner[0]), (inner[1], span[1])):
                if side[0] < side[1]:
                    (changing if self.differs(side) else unchanged).append(side)
            if not changing and self._unexplained(located).is_clear(2):
                changing = [side for side in unchanged if self.differs(side, _PAIRS_TO_RECHECK)]
                unchanged = []
        if len(located) <= _MOST_STEPS and abs(self._unexplained(located).size) <= total / 2:
            for span in sorted(set(located) - {step.span for step in self.steps}):
                self._prove(span)

    def _is_major(self, span: Span) -> bool:
        return abs(self.change(span).size) >= _MAJOR_SHARE * abs(self.change(self.ends).size)

    def _unexplained(self, spans: list[Span]) -> Estimate:
        total, parts = self.change(self.ends), [self.change(span) for span in spans]
        error = math.hypot(total.error, *(part.error for part in parts))
        return Estimate(total.size - sum(part.size for part in parts), error)

    def _prove(self, span: Span) -> bool:
        if not (verified := self._verifier.verify(*self.names(span), self.wanted)):
            return False
        proof, confidence = verified
        self.steps.append(Step(*span, self.samples.change_in(proof.pairs).size, confidence, proof))
        self.steps.sort(key=lambda step: step.before)
        return True

    def _descend(self, span: Span) -> Span:
        """Halve a span until nothing testable is left inside, or it no longer differs."""
        change = self.change(span)
        while (middle := self._choose_middle(span)) is not None:
            self._on_span(span)
            try:
                span, change = self._choose_half(span, middle, change)
            except Untestable as untestable:
                if untestable.revision != self.revisions[middle]:
                    raise
                self.samples.untestable.add(untestable.revision)
            if abs(change.size) < self.wanted:
                if not self.differs(span):
                    break
                change = self.change(span)
        self._on_span(span)
        return span

    def _choose_middle(self, span: Span) -> int | None:
        first, last = span
        untestable = [at for at in self.untestable if first < at < last]
        # A revision that is near enough, and built already, spares a build.
        reach = last - first if untestable else (last - first) / 4
        middle = (first + last) / 2
        known = [at for at in self.measured if first < at < last and abs(at - middle) <= reach]
        if known:
            return min(known, key=lambda at: abs(at - middle))
        untried = list(pairwise([first, *untestable, last]))
        if len(untestable) >= _MOST_UNTESTABLE:
            untried = [untried[0], untried[-1]]
        start, stop = max(untried, key=lambda gap: gap[1] - gap[0])
        return (start + stop) // 2 if stop - start > 1 else None

    def _choose_half(self, span: Span, middle: int, whole: Estimate) -> tuple[Span, Estimate]:
        """Find the half that holds more of the change, and how much that is."""
        halves = [(span[0], middle), (middle, span[1])]
        while True:
            pairs = [self.samples.count(*self.names(half)) for half in halves]
            less, more = sorted(halves, key=lambda half: abs(self.change(half).size))
            if change := self._judge_halves(
                self.change(less), self.change(more), whole, min(pairs)
            ):
                return more, change
            vaguer = max(halves, key=lambda half: self.change(half).error)
            half = vaguer if max(pairs) < min(pairs) + 3 else halves[pairs.index(min(pairs))]
            self.samples.compare(*self.names(half), self._grade)

    def _judge_halves(
        self, small: Estimate, large: Estimate, whole: Estimate, pairs: int
    ) -> Estimate | None:
        """Give the change in the larger half, or None while it is not clear which that is."""
        error = math.hypot(small.error, large.error)
        if not error or pairs >= _MOST_PAIRS:
            return large
        doubt = 2.5 * math.hypot(error, whole.error)
        overshoots = abs(large.size) > abs(whole.size) + doubt
        adds_up = abs(small.size + large.size - whole.size) <= doubt and not overshoots
        # Halves that fit the whole hold no outlier, so one pair of each may be enough.
        if pairs < (1 if adds_up else 5 if overshoots else 3):
            return None
        size = abs(whole.size if adds_up else large.size)
        # How much likelier the runs are if this half has the step than if the other has.
        log_odds = 2 * size * abs(large.size - small.size) / error**2
        if log_odds >= self._care * _LOG_ODDS_OF_A_HALF:
            return whole if adds_up and not small.is_clear(2) else large
        is_a_tie = error * self._care < max(size, self.wanted) / 3
        has_no_step = not adds_up and large.is_below(self.wanted, self._care)
        return large if pairs >= 3 and (is_a_tie or has_no_step) else None

    def differs(self, span: Span, least_pairs: int = 2) -> bool:
        """Tell, without proof, whether a span changes by enough to hold a step."""
        errors = 0.5 + self._care
        while True:
            change, pairs = self.change(span), self.samples.count(*self.names(span))
            is_large = abs(change.size) >= self.wanted / 2
            if (self.samples.is_exact and not change.error) or pairs >= _MOST_PAIRS:
                return is_large
            if pairs >= least_pairs and is_large and change.is_clear(3):
                return True
            if pairs >= least_pairs and change.is_below(self.wanted, errors):
                return False
            self.samples.compare(*self.names(span), self._grade)

    def _is_spread(self) -> bool:
        """Tell whether the number changes both before and after the place where it is half way."""
        first, last = self.ends
        levels = self.levels()
        inside = [at for at in levels if first < at < last]
        if not inside:
            return False
        half_way = (levels[first].size + levels[last].size) / 2
        middle = min(inside, key=lambda at: abs(levels[at].size - half_way))
        return all(
            try_change(self.samples, *self.names(half), self._grade, ODDS_AT_ENDS).odds
            for half in ((first, middle), (middle, last))
        )
