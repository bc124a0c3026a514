"""What the search is given: a line of revisions, and what was seen on them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


@dataclass(frozen=True)
class Tally:
    """The runs on one revision."""

    bugs: int = 0
    passes: int = 0
    other: int = 0  # another failure, or exit 125: evidence of nothing about the bug
    broken: bool = False  # does not build: never probed again

    def __add__(self, more: "Tally") -> "Tally":
        return Tally(
            self.bugs + more.bugs,
            self.passes + more.passes,
            self.other + more.other,
            self.broken or more.broken,
        )

    @property
    def usable(self) -> int:
        """The runs that say something about the bug."""
        return self.bugs + self.passes


@dataclass(frozen=True, eq=False)
class Line:
    """Positions 0..size-1, oldest first, both ends included."""

    size: int
    tallies: Mapping[int, Tally]
    bug_is_new: bool  # True: look for the first bad position; False: for the first fixed one
    weights: Floats | None = None  # the prior that each position is the first changed one
    known_bad: Tally = Tally()  # runs from elsewhere, which teach the two failure rates
    known_good: Tally = Tally()
    ends_known: bool = False  # take the states of the two ends as given
    steady: bool = False  # one run settles a position
    trusted_ends: frozenset[int] = frozenset()  # not tried unless the runs cast doubt on them
    likely_untestable: tuple[tuple[int, int], ...] = ()  # guessed stretches: first and last

    def __post_init__(self) -> None:
        if self.size < 2:
            raise ValueError("a line needs two ends")
        if not all(0 <= position < self.size for position in self.tallies):
            raise ValueError(f"a tally lies outside positions 0..{self.size - 1}")
        if self.weights is not None and len(self.weights) != self.size:
            raise ValueError(f"{len(self.weights)} weights for {self.size} positions")
        if self.weights is not None and not np.isfinite(self.weights).all():
            raise ValueError("weights must be finite")


_AS_MANY_RUNS = 1000  # enough that no pair of flaky rates explains them


def settle(line: Line) -> Line:
    """Count each outcome of a steady repro as if it had been repeated until no doubt was left."""
    tallies = {position: _settled(tally) for position, tally in line.tallies.items()}
    return replace(line, tallies=tallies, known_bad=Tally(), known_good=Tally())


def is_refuted(tallies: Iterable[Tally]) -> bool:
    """Whether some revision has both passed and shown the bug."""
    return any(tally.bugs and tally.passes for tally in tallies)


def _settled(tally: Tally) -> Tally:
    if tally.broken or not tally.usable:
        return Tally(broken=True)
    return Tally(bugs=_AS_MANY_RUNS) if tally.bugs else Tally(passes=_AS_MANY_RUNS)
