"""Check stored runs against fresh ones.

A stored run is filed under all that bisector can see of the repro. It cannot see everything: a
library may have been upgraded, or the machine may have been busy. So before a verdict that rests on
stored runs is given, the revisions that decide it are run again.
"""

import math
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial

from bisector.engine.culprit import Culprit
from bisector.engine.loop import Search
from bisector.engine.observations import tally
from bisector.model import Observation, Outcome, Target, failures_of
from bisector.predicates.failures import resembles
from bisector.text import format_duration

# The log odds at which the reruns of a flaky repro stop. A false "stale" costs a whole search.
_ENOUGH_FOR, _ENOUGH_AGAINST = 2.0, -6.0
_MOST_RERUNS = 60
_LONG_BUILD_SECONDS = 60


class StaleRuns(Exception):
    """Fresh runs contradict the stored ones. Its text says where."""


def confirm_stored_runs(culprit: Culprit, search: Search) -> Culprit:
    """Rerun those of the deciding revisions that this invocation has not run. Raises StaleRuns."""
    if not search.options.confirms_stored_runs or search.runs.predicate.settles_in_one_run:
        return culprit
    runs, top = search.runs, culprit.top
    fresh = {seen.revision for seen in runs.log.fresh}
    on_line = [runs.of(top.commits[position]) for position in top.line.tallies]
    longest = max((seen.build_seconds for each in on_line for seen in each), default=0)
    unconfirmed: list[Observation] = []
    for target, is_bad in _deciding_targets(culprit).items():
        if target.key in fresh or not (stored := runs.of(target)):
            continue
        may_build = longest < _LONG_BUILD_SECONDS
        rerun = partial(runs.run_once, target, stored[-1].grade, may_build=may_build)
        failures = failures_of(stored) if runs.predicate.counts_any_failure else ()
        if not confirm(stored, rerun, on_line, is_bad=is_bad, failures=failures):
            unconfirmed += stored
    if not unconfirmed:
        return culprit
    age = format_duration(time.time() - max(seen.made_at for seen in unconfirmed))
    return culprit.with_warning(
        f"This rests on stored runs that are {age} old. They were not repeated, because that needs "
        "a long build. If the set-up has changed since, give `--start-over`."
    )


def confirm(
    stored: Sequence[Observation],
    rerun: Callable[[], Observation | None],
    others: Collection[Sequence[Observation]],
    *,
    is_bad: bool,
    failures: Collection[str] = (),
) -> bool:
    """Rerun one target, and raise StaleRuns if it disagrees. False when it cannot be rerun.

    `others` are the stored runs of every target, which show how flaky the repro is. If `failures`
    are given, a run must fail like one of them to count as the bug.
    """
    target = Target.from_key(stored[0].revision)
    if not any(seen.is_usable for seen in stored):
        fresh = rerun()
        if fresh and fresh.is_usable:
            raise StaleRuns(f"{target} could not be tested before, and now it can")
        return fresh is not None
    bad_rate, good_rate = _failure_rates(others)
    expected, opposite = (bad_rate, good_rate) if is_bad else (good_rate, bad_rate)
    odds = 0.0
    for _ in range(_MOST_RERUNS):
        if not (fresh := rerun()):
            return False
        if fresh.outcome is Outcome.PASS:
            odds += math.log((1 - expected) / (1 - opposite))
        elif fresh.outcome is Outcome.BUG and (not failures or resembles(fresh.detail, failures)):
            odds += math.log(expected / opposite)
        elif all(seen.is_usable for seen in stored):
            odds += _ENOUGH_AGAINST / 3  # It fails in a way that it never did before.
        if not _ENOUGH_AGAINST < odds < _ENOUGH_FOR:
            break
    if odds < 0:
        raise StaleRuns(f"{target} no longer does what the stored runs say")
    return True


def _deciding_targets(culprit: Culprit) -> dict[Target, bool]:
    """List the targets that an answer rests on, and whether each has the bug."""
    if not culprit.candidates:
        commits, all_bad = culprit.top.commits, culprit.verdict == "all-bad"
        return {
            commits.bad_end: all_bad,
            commits.good_end: all_bad or culprit.verdict == "reversed",
        }
    deciding: dict[Target, bool] = {}
    for level in culprit.levels():
        deciding |= {level.bounds.good_end: False, level.bounds.bad_end: True}
        if (found := level.searched.found).first < found.last:
            deciding[level.searched.commits[found.first]] = False  # It could not be tested.
    return deciding


def _failure_rates(targets: Collection[Sequence[Observation]]) -> tuple[float, float]:
    """Estimate how often a revision with the bug fails, and how often one without it does."""
    tallies = [counted for counted in map(tally, targets) if counted.usable]
    if not any(counted.bugs and counted.passes for counted in tallies):
        return 0.999, 0.001
    highest = max(counted.bugs / (counted.usable + 1) for counted in tallies)
    rates = []
    for is_bad in (True, False):
        group = [each for each in tallies if (each.bugs / each.usable > highest / 2) == is_bad]
        runs = sum(each.usable for each in group)
        rates.append((sum(each.bugs for each in group) + 0.5) / (runs + 1))
    return rates[0], min(rates[1], rates[0] / 2)
