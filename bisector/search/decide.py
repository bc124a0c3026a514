"""The search's three questions: what do we know, what do we run next, and can a probe be dropped?

Each answer is a function of its arguments alone, so a resumed search goes on where it stopped.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from bisector.search.assessment import Assessment, judge
from bisector.search.belief import Belief, infer
from bisector.search.information import BATCHES, information, novelty
from bisector.search.line import Floats, Ints, Line, settle
from bisector.search.pricing import CostModel, best_first_build
from bisector.search.reverts import Focus, contradictions, focus
from bisector.search.untestable import NOT_YET, gallop, testability

__all__ = ["Assessment", "Prices", "assess", "choose", "is_useless"]

QUANTILES = 256  # of candidates for a build; a plan's work is cubic in them
MOST_RUNS = 5000  # on a line; only rates that are next to equal need so many
SPARE_WORKER_MASS = 0.1  # well above `_dead_mass`, or builds would start only to be stopped
RUNS_A_BUILD = 2  # what a plan expects each build to be run
CHEAP_BUILD = 30  # in runs: a build that may be spent on a side question
# The belief that the ends do not differ as they should, at which a trusted one is tried. Four
# halvings that all come out alike raise it this far.
DOUBT_IN_ENDS = 0.45
NO_CHANGE_LEFT = 0.1  # the belief in a change, below which the other end is tried as well


@dataclass(frozen=True)
class Prices:
    """In seconds."""

    run: float
    build: Floats  # for each position; 0 or small for a build at hand
    model: CostModel | None = None  # with these two, the choice of a build looks ahead
    built: Collection[int] = ()


def assess(line: Line, confidence: float) -> Assessment:
    """What the runs so far allow us to say."""
    part, _, found = _study(line, confidence)
    belief = np.zeros(line.size)
    belief[part.offset : part.offset + part.line.size] = found.belief
    first, last = found.first + part.offset, found.last + part.offset
    return replace(found, first=first, last=last, belief=belief, other_changes=part.other_changes)


def choose(
    line: Line, prices: Prices, confidence: float, pending: Sequence[int] = ()
) -> int | None:
    """The position for one more run, given those in flight. None when nothing is worth starting.

    With none in flight, None ends the search: it has its answer, or gives up and is still open.
    """
    part, belief, found = _study(line, confidence)
    if found.verdict != "open" or sum(t.usable for t in line.tallies.values()) >= MOST_RUNS:
        return None
    start, stop = part.offset, part.offset + part.line.size
    pending = [position - start for position in pending if start <= position < stop]
    local = Prices(max(prices.run, 1e-6), np.asarray(prices.build, dtype=float)[start:stop])
    for duty in _duties(belief, local, confidence):
        if duty not in pending:
            return start + duty
    untried = _untried(belief, local, confidence, pending)
    best = _most_informative(belief, local, untried, pending)
    if best is None:
        return None
    if prices.model is None or pending or best in belief.testable:
        return start + best
    return _look_ahead(belief, prices, prices.model, start, untried, best)


def is_useless(line: Line, position: int, confidence: float) -> bool:
    """Whether a probe in flight can no longer matter. Never true of what `choose` would start."""
    part, belief, found = _study(line, confidence)
    position -= part.offset
    if found.verdict != "open" or not 0 <= position < part.line.size:
        return True
    if position in belief.testable:
        return not belief.testable[position]
    return position not in _ends(belief) and not _live(belief, _dead_mass(confidence))[position]


def _study(line: Line, confidence: float) -> tuple[Focus, Belief, Assessment]:
    """A step of a search asks all three questions of one line, whose tallies may then change."""
    return _study_once(line, confidence, *line.tallies.items())


@lru_cache(maxsize=1)
def _study_once(line: Line, confidence: float, *_: object) -> tuple[Focus, Belief, Assessment]:
    if not 0 < confidence < 1:
        raise ValueError(f"the confidence must lie between 0 and 1, not {confidence}")
    if line.steady:
        line = settle(line)
    testable = testability(line)
    part = focus(line, [position for position, can_test in testable.items() if can_test])
    inside = range(part.offset, part.offset + part.line.size)
    in_part = {p - part.offset: can_test for p, can_test in testable.items() if p in inside}
    belief = infer(part.line, in_part)
    found = judge(belief, confidence)
    if found.verdict != "open" and line.weights is not None:
        # Weights steer the search but are no evidence: the answer must also stand without them.
        belief = infer(replace(part.line, weights=None), in_part)
        found = judge(belief, confidence)
    is_one_change = found.verdict in ("open", "found", "range") and not part.other_changes
    if line.trusted_ends and not is_one_change:
        # Any other answer is about the whole line, so it waits for the ends.
        whole = infer(replace(line, trusted_ends=frozenset()), testable)
        if _ends(whole):
            return Focus(whole.line), whole, replace(judge(whole, confidence), verdict="open")
    return part, belief, found


def _ends(belief: Belief) -> list[int]:
    """The ends, or their stand-ins, that are still to be tried; the one that should fail first."""
    line = belief.line
    ends = (line.size - 1, 0) if line.bug_is_new else (0, line.size - 1)
    due = [end for end in ends if end not in line.trusted_ends or _is_doubted(end, belief)]
    tries = (gallop(end, line.size, belief.testable) for end in due)
    return [position for position in tries if position is not None]


def _is_doubted(end: int, belief: Belief) -> bool:
    """Whether the runs so far suggest that a trusted end is not what it was said to be."""
    if belief.testable and not len(belief.observed):
        return True  # Nothing has run yet, and the set-up may be to blame.
    if _has_untestable_end(belief):
        return True  # A change may hide behind that end, and only the other can rule out the rest.
    all_old, all_new = belief.alike.sum(axis=1)
    against_this_end = (all_new if end == 0 else all_old) + belief.backward.sum()
    if against_this_end <= DOUBT_IN_ENDS and belief.forward.sum() >= NO_CHANGE_LEFT:
        return False
    # That the commits which the weights favoured are innocent says nothing against an end.
    unweighted = replace(belief.line, weights=None)
    return belief.line.weights is None or _is_doubted(end, infer(unweighted, belief.testable))


def _duties(belief: Belief, prices: Prices, confidence: float) -> list[int]:
    """Probes that test the search's assumptions, such as the ends. They run first."""
    line = belief.line
    live = _live(belief, _dead_mass(confidence))
    only_other_failures = [
        position
        for position, tally in sorted(line.tallies.items())
        if tally.other and position not in belief.testable and live[position]
    ]
    ran = [p for p in belief.runnable.tolist() if p in line.tallies and line.tallies[p].usable]
    doubted = [p for p in contradictions(line, ran) if prices.build[p] <= CHEAP_BUILD * prices.run]
    return [*_ends(belief), *only_other_failures, *doubted]


def _dead_mass(confidence: float) -> float:
    """A gap with less is ruled out or revived by reruns at its bounds, not by builds inside it."""
    return min(2 * (1 - confidence), 0.05)


def _live(belief: Belief, least: float) -> NDArray[np.bool_]:
    """Whether each position lies in a gap that is worth a new build."""
    mass = belief.forward.sum(axis=1)
    return np.asarray(mass >= min(least, mass.max()))[belief.gap]


def _most_informative(
    belief: Belief, prices: Prices, untried: Ints, pending: Sequence[int]
) -> int | None:
    """The position whose best batch of runs gives the most bits a second, its build included."""
    in_flight = np.array(sorted(set(pending) - belief.testable.keys()), dtype=np.int64)
    in_flight = in_flight[prices.build[in_flight] <= prices.run]  # A second worker builds too.
    may_rerun = not (belief.line.steady or _lacks_comparison(belief, len(in_flight)))
    reruns = [belief.runnable, in_flight] if may_rerun else []
    positions = np.concatenate([*reruns, untried])
    if not len(positions):
        return None
    seconds = prices.build[positions, None] + prices.run * BATCHES
    value = (information(belief, positions) / seconds).max(axis=1) * belief.chance[positions]
    if pending:
        value *= novelty(belief, positions, pending)
        # A spare worker is not set to reruns that would take a thousand runs to give one bit.
        value[value * seconds[:, 0] < 1e-3] = 0
        if not value.any():
            return None
    return int(positions[value.argmax()])


def _look_ahead(
    belief: Belief, prices: Prices, model: CostModel, offset: int, untried: Ints, greedy: int
) -> int:
    """The build in the greedy choice's gap that makes the whole search of that gap cheapest."""
    in_gap = belief.gap == belief.gap[greedy]
    if belief.chance[in_gap].min() < 1:
        return offset + greedy  # a plan cannot foresee where an untestable stretch ends
    positions = untried[in_gap[untried]]
    below = (belief.share * in_gap).cumsum()
    mass = np.diff(below[positions], prepend=0, append=below[-1])
    positions = positions + offset
    spans = model.uncompiled(prices.built)
    runs = RUNS_A_BUILD * prices.run
    return best_first_build(
        positions, mass, spans, model.link_seconds + runs, prices.build[positions] + runs
    )


def _untried(belief: Belief, prices: Prices, confidence: float, pending: Sequence[int]) -> Ints:
    """Candidates for a first run: a bounded number, so that long lines stay cheap."""
    line = belief.line
    seen = line.known_bad.bugs or any(tally.bugs for tally in line.tallies.values())
    bad_end = line.size - 1 if line.bug_is_new else 0
    is_vouched_for = line.ends_known or bad_end in line.trusted_ends - belief.testable.keys()
    if not (seen or is_vouched_for or pending or _has_untestable_end(belief)):
        return np.array([], dtype=np.int64)  # reproduce the bug before looking for its cause
    wanted = _live(belief, SPARE_WORKER_MASS if pending else _dead_mass(confidence))
    if _lacks_comparison(belief):
        wanted[:] = True
    wanted &= belief.chance > NOT_YET
    wanted[[*belief.testable, *pending]] = False
    positions = np.flatnonzero(wanted)
    if len(positions) <= QUANTILES:
        return positions
    below = belief.by_position.cumsum()
    quantile = (below[positions] / max(below[-1], 1e-300) * QUANTILES).astype(np.int64)
    price = prices.build[positions] / belief.chance[positions]
    bounds = [*np.flatnonzero(np.diff(quantile, prepend=-1)).tolist(), len(positions)]
    return positions[[start + price[start:stop].argmin() for start, stop in pairwise(bounds)]]


def _lacks_comparison(belief: Belief, in_flight: int = 0) -> bool:
    """Whether there is at most one revision to go by, so that reruns would tell nothing."""
    untried_ends = belief.line.trusted_ends - belief.testable.keys()
    return len(untried_ends) + len(belief.observed) + in_flight < 2


def _has_untestable_end(belief: Belief) -> bool:
    return not (belief.chance[0] and belief.chance[-1])
