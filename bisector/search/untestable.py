"""Which positions cannot be tested, and which of the untried ones are worth a try.

Breakage comes in stretches, so a position between two untestable ones is presumed untestable too.
Revisions that fail alike usually share the cause: one pin of a submodule, or one version of a file.
The stretch is then guessed to last as long as that version. A run that refutes a guess removes it.
"""

import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from posixpath import basename

import numpy as np

from bisector.search.line import Floats, Line, Tally, settle

SHORT_STRETCH = 6  # up to this length a stretch is tried whole: sampling would save next to nothing
EDGE_CHANCE = 0.5  # halfway between a testable position and an untestable one
ISLAND_CHANCE = 0.15  # inside a stretch; low, so that the edges are found first
NOT_YET = 1e-9  # may be testable, but halving will come to it if it matters


def patience(tallies: Iterable[Tally]) -> int:
    """How many other failures in a row make a revision untestable.

    So many that a testable revision shows them less than once in 500, going by the share of other
    failures on the revisions that did give usable runs.
    """
    mixed = sum((tally for tally in tallies if tally.usable), Tally())
    if not mixed.other:
        return 3
    share = mixed.other / (mixed.other + mixed.usable)
    return min(max(math.ceil(math.log(0.002) / math.log(share)), 3), 30)


def is_untestable(tally: Tally, patience: int) -> bool:
    """One usable run does not excuse endless other failures: the search must end."""
    return tally.broken or tally.other >= patience * (tally.usable + 1)


def testability(line: Line) -> dict[int, bool]:
    """Whether a position can be tested, for those where that is settled, in order."""
    if line.steady:
        line = settle(line)
    limit = patience([*line.tallies.values(), line.known_bad, line.known_good])
    settled = {}
    for position, tally in sorted(line.tallies.items()):
        if is_untestable(tally, limit):
            settled[position] = False
        elif tally.usable:
            settled[position] = True
    return settled


def chances(
    size: int, testable: dict[int, bool], guessed: Sequence[tuple[int, int]] = ()
) -> Floats:
    """How likely a probe of each position is to be usable; 0 where it is given up.

    Next to a stretch only the middle third counts, or cheap builds would tempt the search to crawl.
    Where its extent is `guessed`, probes go outside it, and only then to the guessed edge itself.
    """
    chance = np.ones(size)
    for left, right in pairwise([-1, *testable, size]):
        if testable.get(left, True) != testable.get(right, True):
            margin = max((right - left + 1) // 3, 1)
            chance[left + 1 : right] = NOT_YET
            chance[left + margin : right - margin + 1] = EDGE_CHANCE
            hole = chance[left + 1 : right]
            for first, last in guessed:
                if left < first <= right <= last and not testable.get(right, True):
                    _expect_edge(hole, first - left - 1)
                elif first <= left <= last < right and not testable.get(left, True):
                    _expect_edge(hole[::-1], right - last - 1)
    for can_test, group in groupby(testable, key=testable.__getitem__):
        if not can_test:
            stretch = list(group)
            chance[stretch[0] : stretch[-1] + 1] = 0
            # A guess is tested at its edges, and if it is right there it is believed inside.
            if not any(first <= stretch[0] and stretch[-1] <= last for first, last in guessed):
                chance[list(_samples(stretch))] = ISLAND_CHANCE
    return chance


def _expect_edge(hole: Floats, outside: int) -> None:
    """Set the chances of a hole, whose first `outside` positions precede a guessed stretch."""
    hole[:outside] = 1
    hole[outside:] = NOT_YET
    if not outside:
        hole[:1] = EDGE_CHANCE


def _samples(stretch: list[int]) -> Iterator[int]:
    """The middles of a stretch's holes above length / log2(length): a logarithmic number in all."""
    length = stretch[-1] - stretch[0] + 1
    widest = 1 if length <= SHORT_STRETCH else length / math.log2(length)
    return ((left + right) // 2 for left, right in pairwise(stretch) if right - left > widest)


def gallop(end: int, size: int, testable: dict[int, bool]) -> int | None:
    """The next stand-in to try for an end, 0, 1, 3, 7... steps inwards; None once it has one."""
    nearest = min((abs(p - end) for p, can_test in testable.items() if can_test), default=size)
    steps = 0
    while steps < nearest:
        if (position := abs(end - steps)) not in testable:
            return position
        steps = 2 * steps + 1
    return None


Stretch = tuple[int, int]
"""The first position and the last."""


def guess_stretches(
    changes: Sequence[Collection[str]],
    failures: Mapping[int, str],
    testable: Collection[int],
    submodules_at: Callable[[int], Collection[str]],
) -> tuple[Stretch, ...]:
    """Guess a stretch around each group of untestable positions that fail alike.

    `changes` has the paths that each position changed, and `failures` says why each untestable
    position is so.
    """
    changed = set().union(*changes)
    guesses = []
    for failure, group in _group_alike(failures, testable):
        submodules = changed.intersection(submodules_at(group[0]))
        named = {path for path in changed if _names(failure, path, path in submodules)}
        # One revision shares nothing, so it takes two to suspect a pin that the failure omits.
        for causes in (named, submodules if len(group) > 1 else ()):
            spans = [_lifetime(path, group[0], changes) for path in causes]
            fitting = [
                (first, last)
                for first, last in spans
                if group[-1] <= last and not any(first <= position <= last for position in testable)
            ]
            if fitting:
                firsts, lasts = zip(*fitting, strict=True)
                guesses.append((max(firsts), min(lasts)))
                break
    return tuple(guesses)


def _group_alike(
    failures: Mapping[int, str], testable: Collection[int]
) -> Iterator[tuple[str, list[int]]]:
    """Yield each failure with its positions, split wherever another outcome lies between them."""
    for failure, group in groupby(sorted({*failures, *testable}), key=failures.get):
        if failure is not None:
            yield failure, list(group)


def _names(failure: str, path: str, is_submodule: bool) -> bool:
    name = basename(path) if is_submodule else path
    return name in failure and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", failure))


def _lifetime(path: str, position: int, changes: Sequence[Collection[str]]) -> Stretch:
    """Find the positions that have the same version of a path as this one."""
    first = next((at for at in range(position, 0, -1) if path in changes[at]), 0)
    later = range(position + 1, len(changes))
    return first, next((at for at in later if path in changes[at]), len(changes)) - 1
