"""The posterior over where the change lies, jointly with the two failure rates.

A position is in the *old* state or the *new* one. The hypotheses are a change from old to new at
some position, a change the other way round, and no change. The m observed positions cut the line
into m + 1 *gaps*; gap j holds the changes that leave exactly j of them before the change. Changes
in one gap have one likelihood,

    P(runs | gap j, rates) = prod(i < j) P(runs_i | old rate) * prod(i >= j) P(runs_i | new rate),

so the work is m times the pairs of rates, and one pass over the line to share out each gap's mass.
"""

from dataclasses import dataclass

import numpy as np

from bisector.search.line import Floats, Ints, Line, Tally
from bisector.search.rates import RATES, log_likelihood
from bisector.search.untestable import chances

# Priors of: a change, a reversed change, all old, all new. Whoever names two ends is mostly right.
USUAL_PRIOR = (0.86, 0.02, 0.06, 0.06)
# A pair whose rates were learned elsewhere is a check, which must not assume its own answer.
CHECKING_PRIOR = (0.2, 0.02, 0.39, 0.39)
LEAST_WEIGHT = 1e-4  # of the greatest, so that a few runs outweigh any prior
IMPOSSIBLE = -1e6  # a log-likelihood; finite, so that sums of it can be subtracted


@dataclass(frozen=True)
class Belief:
    """`forward`, `backward` and `alike` have a column for each pair of rates, and sum to 1."""

    line: Line
    testable: dict[int, bool]
    chance: Floats  # that a probe of each position is usable
    observed: Ints
    runnable: Ints  # the same, less any end whose state is given but that cannot be tested
    gap: Ints  # of a change at each position
    share: Floats  # each position's part of its gap's mass
    forward: Floats  # a row for each gap
    backward: Floats  # a row for each gap
    alike: Floats  # two rows: all old, all new

    @property
    def by_position(self) -> Floats:
        """P(this is the first position in the new state)."""
        by_gap: Floats = self.forward.sum(axis=1)
        return by_gap[self.gap] * self.share

    @property
    def by_rates(self) -> Floats:
        return np.asarray(np.vstack([self.forward, self.backward, self.alike]).sum(axis=0))


def infer(line: Line, testable: dict[int, bool]) -> Belief:
    """Apply Bayes' rule to all the runs on a line."""
    untestable = [p for p, can_test in testable.items() if not can_test]
    if line.ends_known:
        testable = dict(sorted((testable | {0: True, line.size - 1: True}).items()))
    observed = np.array([p for p, can_test in testable.items() if can_test], dtype=np.int64)
    gap = np.searchsorted(observed, np.arange(line.size))
    weights, backward, alike = _prior(line, testable)
    forward = np.bincount(gap, weights, len(observed) + 1).astype(float)
    share = weights / np.maximum(forward[gap], 1e-300)
    backward_by_gap = backward * forward / forward.sum()
    # Beyond the stand-in for an untestable end, a reversed change cannot be told from none.
    backward_by_gap[[0, -1]] *= [testable.get(0, True), testable.get(line.size - 1, True)]

    old, new = _fits(line, [line.tallies.get(int(p), Tally()) for p in observed])
    forward_fit = old + (new[-1] - new)
    fit = np.vstack([forward_fit, new + (old[-1] - old), forward_fit[[-1, 0]]])
    fit += log_likelihood([line.known_bad], RATES.bad) + RATES.log_prior
    fit += log_likelihood([line.known_good], RATES.good)
    with np.errstate(divide="ignore"):
        fit += np.log(np.concatenate([forward, backward_by_gap, alike]))[:, None]
    joint = np.exp(fit - fit.max())
    joint /= joint.sum()
    gaps = len(forward)
    parts = joint[:gaps], joint[gaps:-2], joint[-2:]
    chance = chances(line.size, testable, line.likely_untestable)
    runnable = observed[~np.isin(observed, untestable)]
    return Belief(line, testable, chance, observed, runnable, gap, share, *parts)


def _prior(line: Line, testable: dict[int, bool]) -> tuple[Floats, float, list[float]]:
    """The priors of a change at each position, of a reversed one, and of all old and all new."""
    is_check = line.size == 2 and line.known_bad.usable > 0
    change, backward, all_old, all_new = CHECKING_PRIOR if is_check else USUAL_PRIOR
    weights = np.ones(line.size) if line.weights is None else np.array(line.weights, dtype=float)
    weights = np.maximum(weights, LEAST_WEIGHT * max(weights[1:].max(), 0) or 1.0)
    weights[0] = 0
    weights *= change / weights.sum()
    # No run can tell "no change" from a change that hides behind an untestable end.
    if not testable.get(0, True):
        weights[1], all_new = weights[1] + all_new, 0.0
    if not testable.get(line.size - 1, True):
        weights[-1], all_old = weights[-1] + all_old, 0.0
    return weights, backward, [all_old, all_new]


def _fits(line: Line, tallies: list[Tally]) -> tuple[Floats, Floats]:
    """Row j: the log-likelihood of the first j tallies if all are old, and if all are new."""
    old_rates, new_rates = (RATES.good, RATES.bad) if line.bug_is_new else (RATES.bad, RATES.good)
    old = log_likelihood([Tally(), *tallies], old_rates)
    new = log_likelihood([Tally(), *tallies], new_rates)
    if line.ends_known:
        new[1] = old[-1] = IMPOSSIBLE
    return old.cumsum(axis=0), new.cumsum(axis=0)
