"""What a build will cost, from what each unit reads and what each commit changed."""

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
