"""What runs on a position are expected to tell about the answer, in bits.

The answer A is the position of the change, or "reversed", or "no change". With Y the number of bugs
in a batch of runs, the information is I(A; Y) = H(Y) - H(Y | A). The rates are summed out, so runs
that only teach the rates are worth just as much as they bear on the answer.
"""

import math
from collections.abc import Sequence

import numpy as np

from bisector.search.belief import Belief
from bisector.search.line import Floats, Ints
from bisector.search.rates import RATES, binary_entropy, entropy_terms

# A build buys many reruns, so a position is valued by the batch that suits it best.
BATCHES = np.array([1, 3, 9, 27, 81])
_STARTS = np.cumsum(BATCHES + 1) - (BATCHES + 1)
_EARLY_RERUN = 0.2
"""The worth of a second run of a position whose first is in flight: enough for a spare worker."""


def _binomials(rates: Floats) -> Floats:
    """P(Y | rate): a row for each rate, and the outcomes of all batches side by side."""
    outcomes = [(int(n), y) for n in BATCHES for y in range(n + 1)]
    return np.array([math.comb(n, y) * rates**y * (1 - rates) ** (n - y) for n, y in outcomes]).T


_IF_BAD, _IF_GOOD = _binomials(RATES.bad), _binomials(RATES.good)


def information(belief: Belief, positions: Ints) -> Floats:
    """I(A; Y), a row for each position and a column for each batch."""
    if_old, if_new = (_IF_GOOD, _IF_BAD) if belief.line.bug_is_new else (_IF_BAD, _IF_GOOD)
    gap = belief.gap[positions]
    total = np.concatenate([[0], belief.share.cumsum()])
    passed = (total[positions + 1] - total[np.searchsorted(belief.gap, gap)])[:, None]

    def over_gaps(if_passed: Floats, if_ahead: Floats) -> Floats:
        """Sum rows by whether the change is at or before each position, splitting its own gap."""
        difference = if_passed - if_ahead
        before = difference.cumsum(axis=0) - difference
        return np.asarray(if_ahead.sum(axis=0) + before[gap] + passed * difference[gap])

    new, old = belief.forward @ if_new, belief.forward @ if_old
    backward = over_gaps(belief.backward @ if_old, belief.backward @ if_new)
    alike = belief.alike[:1] @ if_old + belief.alike[1:] @ if_new
    noise = over_gaps(_spread(new), _spread(old)) + _spread(backward) + _spread(alike)
    return np.maximum(_spread(over_gaps(new, old) + backward + alike) - noise, 0)


def _spread(joint: Floats) -> Floats:
    """P(row) H(Y | row) for each batch, from rows of P(row, Y)."""
    mass = joint[:, :2].sum(axis=1, keepdims=True)
    return np.add.reduceat(entropy_terms(joint), _STARTS, axis=1) - entropy_terms(mass)


def novelty(belief: Belief, positions: Ints, pending: Sequence[int]) -> Floats:
    """The share of each position's information that the probes in flight will leave to it.

    First probes in flight cut the belief into cells, and a further probe can only split its own:
    H(its state | theirs) / H(its state). Taking the best each time spreads them as in k-ary search.
    """
    below = belief.by_position.cumsum()
    below /= max(below[-1], 1e-300)
    cuts = sorted({p for p in pending if p not in belief.testable})
    bounds = np.concatenate([[0], below[cuts], [1]])
    cell = np.searchsorted(cuts, positions)
    here, low, high = below[positions], bounds[cell], bounds[cell + 1]
    left = entropy_terms(here - low) + entropy_terms(high - here) - entropy_terms(high - low)
    share = np.clip(left / np.maximum(binary_entropy(here), 1e-12), 0, 1)
    # A rerun also asks whether the earlier runs were right, which other probes do not answer soon.
    share[np.isin(positions, belief.observed)] = 1
    share[np.isin(positions, cuts)] = _EARLY_RERUN
    copies = (positions[:, None] == np.array(pending)).sum(axis=1)
    return np.asarray(share / (1 + copies))
