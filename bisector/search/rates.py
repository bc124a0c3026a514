"""The two unknown failure rates: how often a bad revision fails, and how often a good one does.

They live on a grid of pairs, not in Beta distributions. A grid can put mass on exactly 1 and 0,
which makes a deterministic bug cheap, and can demand that bad revisions fail more than good ones.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bisector.search.line import Floats, Tally

NEVER = 1e-9  # stands for 0, so that logarithms stay finite
ALWAYS = 1 - NEVER


@dataclass(frozen=True)
class Rates:
    """Pairs of rates, as three arrays of one length."""

    bad: Floats
    good: Floats
    log_prior: Floats


def grid(bad: Mapping[float, float], good: Mapping[float, float], deterministic: float) -> Rates:
    """Pair two priors (rate: mass), setting the share `deterministic` aside for (always, never)."""
    # Rates closer than about 1.5 to 1 take thousands of runs to tell apart: "no difference".
    pairs = [(b, g) for b in bad for g in good if b >= 1.45 * g]
    prior = np.array([bad[b] * good[g] for b, g in pairs], dtype=float)
    prior *= (1 - deterministic) / prior.sum()
    prior[pairs.index((ALWAYS, NEVER))] += deterministic
    bad_rates, good_rates = np.array(pairs).T
    return Rates(bad_rates, good_rates, np.log(prior))


# The mass on the lowest rates sets how long a repro that never fails is tried: about 130 runs,
# 100 of them on the end that should fail. A bug that shows in 5% of runs escapes once in 170 times.
RATES = grid(
    bad={ALWAYS: 8, 0.93: 10, 0.8: 10, 0.63: 11, 0.45: 12, 0.3: 11, 0.21: 10, 0.155: 8}
    | {0.11: 7, 0.075: 6, 0.05: 5, 0.03: 1},
    good={NEVER: 45, 0.006: 9, 0.018: 11, 0.033: 8, 0.05: 9, 0.07: 9, 0.1: 9},
    deterministic=0.4,
)


def log_likelihood(tallies: Sequence[Tally], rates: Floats) -> Floats:
    """log P(runs | rate), a row for each tally and a column for each rate."""
    counts = np.array([(t.bugs, t.passes) for t in tallies], dtype=float).reshape(-1, 2)
    return np.asarray(counts @ np.array([np.log(rates), np.log1p(-rates)]))


def entropy_terms(p: Floats) -> Floats:
    """-p log2 p, elementwise; 0 at 0."""
    return -p * np.log2(np.maximum(p, 1e-300))


def binary_entropy(p: Floats) -> Floats:
    return entropy_terms(p) + entropy_terms(1 - p)
