"""The measurements of one search, and what they say about two revisions.

A machine's speed drifts, so a noisy number is only ever compared within a pair: two runs made one
after the other, in random order. A number that repeats exactly needs no pairs.
"""

import math
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean, median
from typing import Protocol

from bisector.model import Grade
from bisector.search.measuring.estimates import MEDIAN_DEVIATION, Estimate, estimate, weigh_pair

Pair = tuple[float, float]

_REPEATS_FOR_EXACT = 6
_WILD_JUMP = 4  # In median jumps.


class Untestable(Exception):
    """A revision gives no number."""

    def __init__(self, revision: str) -> None:
        self.revision = revision


class NotExact(Exception):
    """A number that was taken to be exact has varied, so all that rests on that is void."""


class Source(Protocol):
    """Makes measurements. Each call gives a new one, or raises Untestable."""

    def measure(self, revision: str, grade: Grade) -> float: ...

    def measure_pair(self, before: str, after: str, grade: Grade) -> Pair:
        """Run both revisions on one machine, back to back and in random order."""


class Samples:
    def __init__(self, source: Source, *, is_steady: bool = False, varies: bool = False) -> None:
        """With `is_steady`, the number is taken to be exact until it varies.

        With `varies` it never is, however often it repeats by chance.
        """
        self.is_steady = is_steady
        self.pairs: dict[tuple[str, str], list[Pair]] = {}
        self.values: dict[str, list[float]] = defaultdict(list)
        self.untestable: set[str] = set()
        self.varies = varies
        self.repeats = 0
        """How many runs there were of revisions that had been run before."""
        self._source = source
        self._unit = 1.0
        self._jumps: list[float] = []
        """How far each pair's difference lies from that of the same revisions' last pair."""

    @property
    def is_exact(self) -> bool:
        if self.varies or not self.pairs:
            return False
        return self.is_steady or self.repeats >= _REPEATS_FOR_EXACT

    @property
    def noise(self) -> float:
        """The standard deviation of a pair's difference, leaving outliers aside."""
        if not self._jumps:
            return 0
        # A jump spans four runs, so there are enough outliers among them to move even the median.
        limit = _WILD_JUMP * median(self._jumps)
        usual = median(jump for jump in self._jumps if jump <= limit)
        # With a coarse timer most jumps are zero, and then their median says nothing.
        return (usual or fmean(self._jumps)) / MEDIAN_DEVIATION / math.sqrt(2)

    def to_scale(self, value: float) -> float:
        """Map a number to the scale of changes: its logarithm, but defined for zero and below."""
        return math.asinh(value / self._unit)

    def from_scale(self, level: float) -> float:
        return math.sinh(level) * self._unit

    def difference(self, pair: Pair) -> float:
        return self.to_scale(pair[1]) - self.to_scale(pair[0])

    def count(self, before: str, after: str) -> int:
        return len(self.pairs.get((before, after), ()))

    def change(self, before: str, after: str) -> Estimate:
        """Estimate the change between two revisions from what has been measured."""
        if self.is_exact and before in self.values and after in self.values:
            return Estimate(self.difference((self.values[before][0], self.values[after][0])), 0)
        return self.change_in(self.pairs.get((before, after), []))

    def change_in(self, pairs: list[Pair]) -> Estimate:
        return estimate([self.difference(pair) for pair in pairs], self.noise)

    def compare(self, before: str, after: str, grade: Grade) -> None:
        """Learn more about the change between two revisions, with as few runs as can be."""
        if not self.is_exact:
            self.add_pair(before, after, grade)
            return
        for revision in (before, after):
            if revision not in self.values:
                self.add(revision, grade)

    def add(self, revision: str, grade: Grade) -> None:
        """Run a revision by itself, which shows that it is testable, and any exact number."""
        self._note(revision, self._source.measure(revision, grade))

    def add_pair(self, before: str, after: str, grade: Grade) -> Pair:
        was_exact = self.is_exact
        pair = self._source.measure_pair(before, after, grade)
        if not self.pairs:
            self._unit = min(pair) / 1000 if min(pair) > 0 else max(map(abs, pair)) or 1
        earlier = self.pairs.setdefault((before, after), [])
        if earlier:
            self._jumps.append(abs(self.difference(pair) - self.difference(earlier[-1])))
        earlier.append(pair)
        self._note(before, pair[0])
        self._note(after, pair[1])
        if was_exact and self.varies:
            raise NotExact
        return pair

    def _note(self, revision: str, value: float) -> None:
        if earlier := self.values[revision]:
            self.repeats += 1
            self.varies |= value != earlier[0]
        earlier.append(value)


SMALLEST_CHANGE = 0.01
"""In a noisy number. Smaller ones come from such things as where code and files happen to lie."""

_ALWAYS_RESOLVED = 0.1  # However noisy the number, a change this large is worth more runs.
_LEAST_PAIRS, _MOST_PAIRS = 6, 100
_ERRORS_TO_GIVE_UP = 2.5


@dataclass(frozen=True)
class Trial:
    """The runs of one test, and what they show."""

    pairs: list[Pair]
    odds: float
    """Against "no change". They are 0 when the test did not show one."""


def try_change(
    samples: Samples, before: str, after: str, grade: Grade, odds: float, wanted: float = 0
) -> Trial:
    """Run new pairs until the odds are reached, or a change of the wanted size is ruled out.

    A change of under half that size does not count. With no size, the noise decides what is wanted.
    Earlier runs only guide the test: since they chose these two revisions, they prove nothing.
    """
    pairs: list[Pair] = []
    reached = 1.0
    while len(pairs) < _MOST_PAIRS:
        expected, noise = samples.change(before, after).size, samples.noise
        pairs.append(samples.add_pair(before, after, grade))
        if samples.is_exact:
            change = abs(samples.difference(pairs[-1]))
            if not change or change < wanted / 2:
                break
            # The chance that rare odd values fell on just these runs, and on no other.
            exact = odds if samples.is_steady else math.comb(samples.repeats + 2, len(pairs))
            if exact >= odds:
                return Trial(pairs, exact)
            continue
        # The margin keeps one small part of a slow creep from being proven in the end.
        margin = math.copysign(min(wanted / 4, abs(expected) / 2), expected)
        reached *= weigh_pair(samples.difference(pairs[-1]) - margin, expected - margin, noise)
        fresh = samples.change_in(pairs)
        if reached >= odds and abs(fresh.size) >= max(wanted / 2, SMALLEST_CHANGE):
            return Trial(pairs, reached)
        limit = max(wanted or min(samples.noise, _ALWAYS_RESOLVED), SMALLEST_CHANGE)
        if len(pairs) >= _LEAST_PAIRS and fresh.is_below(limit, _ERRORS_TO_GIVE_UP):
            break
    return Trial(pairs, 0)
