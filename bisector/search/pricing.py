"""What a build will cost, and which one makes the whole rest of the search cheapest.

A build pays for later ones too: they reuse each unit whose inputs have not changed in between. Once
the change is known to lie between two builds a and b, the price of a build at p depends on those
two alone, since a version of a unit that spans p and any build further out also spans a or b. So

    cost(a, b) = min over p of  mass(a, b) * price(p | a, b) + cost(a, p) + cost(p, b),

the recurrence of an optimal binary search tree, is exact for a repro whose verdicts can be trusted.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from bisector.search.line import Floats, Ints


@dataclass(frozen=True)
class Unit:
    """One run of the compiler."""

    seconds: float
    reads: frozenset[str]  # paths of files and submodules


class CostModel:
    """A unit is compiled unless a build was made since, or until, its inputs last changed.

    `changes[i]` holds the paths that position i changed against position i - 1.
    """

    def __init__(
        self, units: Sequence[Unit], changes: Sequence[Collection[str]], link_seconds: float
    ) -> None:
        self.size = len(changes)
        self.link_seconds = link_seconds
        changed_at = defaultdict(list)
        for position in range(1, self.size):
            for path in changes[position]:
                changed_at[path].append(position)
        # A version of a unit lasts from one change of its inputs to the next: start..stop-1.
        # Units that share a span are one entry.
        spans: dict[tuple[int, int], float] = defaultdict(float)
        for unit in units:
            cuts = sorted({p for path in unit.reads for p in changed_at.get(path, ())})
            for span in zip([0, *cuts], [*cuts, self.size], strict=True):
                spans[span] += unit.seconds
        self._start, self._stop = np.array(list(spans), dtype=np.int64).reshape(-1, 2).T
        self._seconds = np.array(list(spans.values()))

    def prices(self, built: Collection[int]) -> Floats:
        """Seconds to build each position, given those already compiled."""
        start, stop, seconds = self.uncompiled(built)
        steps = np.bincount(start, seconds, self.size + 1) - np.bincount(
            stop, seconds, self.size + 1
        )
        prices: Floats = np.maximum(steps.cumsum()[:-1], 0.0) + float(self.link_seconds)
        prices[list(built)] = 0
        return prices

    def uncompiled(self, built: Collection[int]) -> tuple[Ints, Ints, Floats]:
        """The start, stop and seconds of each span that holds no build."""
        done = np.array(sorted(built), dtype=np.int64)
        missing = np.searchsorted(done, self._start) == np.searchsorted(done, self._stop)
        return self._start[missing], self._stop[missing], self._seconds[missing]


Spans = tuple[Ints, Ints, Floats]  # the start, stop and seconds of each version still to compile


def best_first_build(
    positions: Ints, mass: Floats, spans: Spans, link_seconds: float, price_now: Floats
) -> int:
    """The one of `positions`, which are sorted, to build first. The work is cubic in their number.

    `mass` has one entry more: the belief in a change up to the first position, up to each next one,
    and after the last. `price_now` caps each price, for builds at hand that `spans` do not know of.
    """
    # Positions are numbered from 1 here; 0 and `size - 1` stand for the bounds of the window.
    size = len(positions) + 2
    reach = _seconds_by_reach(positions, spans)
    below = np.concatenate([[0], mass.cumsum()])
    # Tables are indexed by a bound and a distance from it, so that the loop reads plain slices.
    bound, distance = np.ogrid[:size, :size]
    after, before = np.minimum(bound + distance, size - 2), (bound - distance).clip(0, size - 2)
    # The spans that hold p but neither a nor b, by inclusion and exclusion:
    # reach[a, p - 1] - reach[p, p - 1] + reach[p, b - 1] - reach[a, b - 1].
    from_a = reach[np.minimum(bound, size - 2), after - 1] - reach[after, after - 1] + link_seconds
    from_b = reach[before, bound - 1]
    cap = price_now[after - 1]
    cost_from_a, cost_from_b = np.zeros((2, size, size))
    for width in range(2, size):
        a, b = np.s_[: size - width, 1:width], np.s_[width:, width - 1 : 0 : -1]
        price = np.minimum(from_a[a] + from_b[b] - from_b[width:, [width]], cap[a])
        total = (below[width:] - below[:-width])[:, None] * price + cost_from_a[a] + cost_from_b[b]
        cost_from_a[: size - width, width] = cost_from_b[width:, width] = total.min(axis=1)
    return int(positions[total[0].argmin()])


def _seconds_by_reach(positions: Ints, spans: Spans) -> Floats:
    """Entry (i, j): the seconds of spans whose first position is at most i, and last at most j."""
    start, stop, seconds = spans
    first, last = np.searchsorted(positions, start) + 1, np.searchsorted(positions, stop)
    holds_one = first <= last
    table = np.zeros((len(positions) + 1, len(positions) + 1))
    np.add.at(table, (first[holds_one], last[holds_one]), seconds[holds_one])
    return table.cumsum(axis=0).cumsum(axis=1)
