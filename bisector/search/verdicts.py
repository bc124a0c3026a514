"""Verdicts on revisions that lie on no line: releases, made-up revisions, and stored answers.

Each is judged on its own runs, while all share the two failure rates.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np

from bisector.search.line import Floats, Tally, is_refuted
from bisector.search.rates import ALWAYS, NEVER, grid, log_likelihood
from bisector.search.rates import RATES as LINE_RATES
from bisector.search.untestable import is_untestable, patience

# Every release pays for the rarest bug that is looked for, so this grid stops at a high rate.
RAREST = 0.2
RATES = grid(
    bad={ALWAYS: 1, 0.9: 2, 0.7: 3, 0.5: 3, 0.33: 3, RAREST: 3},
    good={NEVER: 14, 0.005: 3, 0.02: 2, 0.05: 0.7, 0.1: 0.3},
    deterministic=0.5,
)
BAD_PRIOR = 0.35
OWN_RATE = 0.1  # the prior that a bad release fails at a rate of its own, as races do
FEWEST_RUNS = 2
MOST_RUNS = 40  # usable ones, on one release

# Of the allowed error probability. A reduction makes a dozen decisions, and no build is repeated.
_SHARE_OF_ERROR = 1 / 3
_FEWEST_OTHER_FAILURES = 2
# The log odds at which the reruns of a flaky repro stop. A false "stale" costs a whole search.
_ENOUGH_FOR, _ENOUGH_AGAINST = 2.0, -6.0
_MOST_RERUNS = 60


def verdicts(tallies: Sequence[Tally]) -> list[Literal["good", "bad", "untestable"]]:
    """The likelier state of each release. One without a usable run is untestable."""
    return [
        "untestable" if not usable else "bad" if bad > 0.5 else "good"
        for usable, bad in zip(_testable(tallies), _chance_bad(tallies), strict=True)
    ]


def next_to_run(tallies: Sequence[Tally], confidence: float, *, steady: bool = False) -> int | None:
    """Choose the release to run once more. None when each is settled or has had its share."""
    if steady and not is_refuted(tallies):
        return next((index for index, tally in enumerate(tallies) if tally == Tally()), None)
    limit = patience(tallies)
    runnable = [
        i for i, t in enumerate(tallies) if not is_untestable(t, limit) and t.usable < MOST_RUNS
    ]
    bad = _chance_bad(tallies)
    failing = [i for i in range(len(tallies)) if tallies[i].bugs and bad[i] > 0.5]
    # Until a release fails, nothing says how rare the bug is: look for the rarest. Three times the
    # doubt is allowed, as it is the worst case: 16 runs at a confidence of 0.99.
    search = math.log(max(3 * (1 - confidence), 1e-9)) / math.log(1 - RAREST)
    fewest = FEWEST_RUNS if failing else max(search, FEWEST_RUNS)
    unsettled = [
        i for i in runnable if tallies[i].usable < fewest or max(bad[i], 1 - bad[i]) < confidence
    ]
    if not unsettled:
        return None
    least_run = min(unsettled, key=lambda i: tallies[i].usable)
    # A run of a failing release teaches the rate, which tells what every other's passes are worth.
    teachers = [i for i in failing if i in runnable]
    if teachers and sum(tallies[i].usable for i in failing) < 3 * tallies[least_run].usable:
        return min(teachers, key=lambda i: tallies[i].usable)
    return least_run


def _testable(tallies: Sequence[Tally]) -> list[bool]:
    limit = patience(tallies)
    return [tally.usable > 0 and not is_untestable(tally, limit) for tally in tallies]


def _chance_bad(tallies: Sequence[Tally]) -> Floats:
    """P(release is bad | all runs): given the rates the releases are independent."""
    shared = log_likelihood(tallies, RATES.bad)
    own = np.logaddexp.reduce(shared + RATES.log_prior, axis=1, keepdims=True)
    bad = math.log(BAD_PRIOR) + np.logaddexp(
        shared + math.log(1 - OWN_RATE), own + math.log(OWN_RATE)
    )
    either = np.logaddexp(bad, math.log(1 - BAD_PRIOR) + log_likelihood(tallies, RATES.good))
    rates = RATES.log_prior + either.sum(axis=0)
    return np.asarray(np.exp(bad - either) @ np.exp(rates - np.logaddexp.reduce(rates)))


def has_bug(
    runs: Tally, known_bad: Tally, known_good: Tally, confidence: float
) -> Literal["good", "bad", "untestable", "open"]:
    """Judge one revision by others whose states are known. At first both are equally likely."""
    if_bad, of_bad = log_likelihood([runs, known_bad], LINE_RATES.bad)
    if_good, of_good = log_likelihood([runs, known_good], LINE_RATES.good)
    rates = LINE_RATES.log_prior + of_bad + of_good
    log_odds = np.logaddexp.reduce(rates + if_bad) - np.logaddexp.reduce(rates + if_good)
    error = (1 - confidence) * _SHARE_OF_ERROR
    if abs(log_odds) >= np.log((1 - error) / error):
        return "bad" if log_odds > 0 else "good"
    known = known_bad + known_good
    usual = known.other / max(known.other + known.usable, 1)
    # It fails in other ways more often than the repro does by itself.
    limit = (_FEWEST_OTHER_FAILURES + runs.usable) / (1 - usual) ** 3
    return "untestable" if runs.other >= limit else "open"


def still_holds(
    rerun: Callable[[], Tally | None], stored: Tally, others: Iterable[Tally], *, is_bad: bool
) -> bool | None:
    """Rerun a revision until it agrees with its stored runs or not. None if it cannot be rerun.

    `others` are the stored runs of every revision, which show how flaky the repro is.
    """
    if not stored.usable:
        fresh = rerun()
        return not fresh.usable if fresh else None
    expected, opposite = _failure_rates(others)[:: 1 if is_bad else -1]
    odds = 0.0
    for _ in range(_MOST_RERUNS):
        if not (fresh := rerun()):
            return None
        if fresh.passes:
            odds += math.log((1 - expected) / (1 - opposite))
        elif fresh.bugs:
            odds += math.log(expected / opposite)
        elif not stored.other:
            odds += _ENOUGH_AGAINST / 3  # It fails in a way that it never did before.
        if not _ENOUGH_AGAINST < odds < _ENOUGH_FOR:
            break
    return odds >= 0


def _failure_rates(revisions: Iterable[Tally]) -> tuple[float, float]:
    """Estimate how often a revision with the bug fails, and how often one without it does."""
    tallies = [counted for counted in revisions if counted.usable]
    if not is_refuted(tallies):
        return 0.999, 0.001
    highest = max(counted.bugs / (counted.usable + 1) for counted in tallies)
    rates = []
    for is_bad in (True, False):
        group = [each for each in tallies if (each.bugs / each.usable > highest / 2) == is_bad]
        runs = sum(each.usable for each in group)
        rates.append((sum(each.bugs for each in group) + 0.5) / (runs + 1))
    return rates[0], min(rates[1], rates[0] / 2)
