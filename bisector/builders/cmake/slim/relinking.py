"""Find out what a repro can do without, by relinking a build and running it again."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import replace

from bisector.builders.cmake import ninja
from bisector.builders.cmake.configure import configure
from bisector.builders.cmake.graph import GENERATED
from bisector.builders.cmake.provider import Configured
from bisector.builders.cmake.slim.attempts import Attempt, Attempts, entry_points
from bisector.builders.cmake.slim.symbols import Symbols
from bisector.builders.cmake.source_text import closure
from bisector.builders.runner import BuildFailed
from bisector.model import Outcome, Run
from bisector.progress import Progress
from bisector.store.snapshot import Snapshot

_FEWEST_RUNS, _MOST_RUNS = 3, 10  # on the fuller build, for the rate at which the bug shows
_MISSED_BY_CHANCE = 0.05  # It keeps a group that could have gone, which costs only time.
_LEAST_SHARE = 0.01  # of the compiling: a group that takes less is not worth a trial


def correct_exclusions(
    attempts: Attempts,
    listed: frozenset[str],
    cured: Attempt,
    likeliest: frozenset[str],
    seconds: float,
) -> frozenset[str]:
    """Find the part of a list without which the repro does what it did on a fuller build.

    A merged file goes or stays as a whole, so the files that are likeliest to matter are unmerged.
    """
    if not (tries := _count_tries(attempts, cured)):
        return cured.excluded
    job = replace(attempts.job, clean=False, may_merge=cured.is_merged)
    provider = attempts.provider
    with suppress(BuildFailed), provider.configured(job) as ready:
        kept = ready.files - cured.excluded
        provider.merger.set_apart(likeliest & kept)
        ready.compile(attempts.label, cured.excluded)
        ready.remember_reads()
        deadline = time.monotonic() + seconds
        symbols, nodes = Symbols(ready.tools, ready.graph), kept | {GENERATED}
        symbols.read(ready.objects_of(nodes))
        references = symbols.references(preferred=kept)
        needs = {file: used & nodes for file, used in references.items() if file in nodes}
        units = ninja.measure(ready.tools, ready.graph, {}, ready.merged).units
        costs = {file: units[file][0] for file in kept}

        def report(decided: int, total: int) -> None:
            text = "Learning what the repro can do without: files decided"
            provider.progress.working(text, decided, total)

        # This revision says nothing of the listed files that it does not have.
        return (listed - kept) | learn_exclusions(
            listed & kept - entry_points(attempts, ready),
            needs,
            costs,
            lambda files: _works_without(cured.excluded | files, attempts, ready, tries),
            lambda: time.monotonic() < deadline,
            least_seconds=_LEAST_SHARE * sum(costs.values()),
            report=report,
        )
    return cured.excluded


def _count_tries(attempts: Attempts, cured: Attempt) -> int:
    """Count the runs that a trial needs. 0 when the bug shows too rarely to tell."""
    if cured.run.outcome is not Outcome.BUG:
        return 1
    runs = [cured.run]
    while len(runs) < _MOST_RUNS:
        if len(runs) >= _FEWEST_RUNS and all(run.outcome is Outcome.BUG for run in runs):
            break
        runs.append(attempts.rerun(cured))
    bugs = sum(run.outcome is Outcome.BUG for run in runs)
    if bugs < 2:
        return 0
    attempts.expect(runs)
    misses = 1 - bugs / len(runs)
    return math.ceil(math.log(_MISSED_BY_CHANCE) / math.log(misses)) if misses else 1


def _works_without(
    excluded: frozenset[str], attempts: Attempts, ready: Configured, tries: int
) -> bool:
    tools = ready.tools
    merged = [each for each in ready.merged if excluded.isdisjoint(each.files)]
    is_built = False

    def run_once() -> Run:
        nonlocal is_built
        if not is_built:
            ninja.compile_targets(
                tools, ready.graph, excluded, Progress(), "", merged=merged, is_trial=True
            )
            tools.check_products()
        before = Snapshot(tools.folder)
        run = attempts.run_on(None)
        is_built = not before.remove_changes()
        if not is_built:
            configure(tools, None)  # Ninja may not know how to make what the repro has spoilt.
        return run

    try:
        return attempts.shows_expected(run_once, tries)
    except BuildFailed:
        return False


def learn_exclusions(
    candidates: Collection[str],
    needs: Mapping[str, set[str]],
    seconds: Mapping[str, float],
    works_without: Callable[[frozenset[str]], bool],
    may_go_on: Callable[[], bool],
    *,
    least_seconds: float = 0,
    report: Callable[[int, int], None] = lambda decided, total: None,
) -> frozenset[str]:
    """Drop groups of the candidates, the dearest first, and halve a group that is missed.

    A group that takes less than `least_seconds` to compile stays without a trial.

    A file stays as long as one that stays refers to it. So trials are spent only on finding the
    few that nothing refers to and that matter all the same: `main`, and what registers itself.
    """
    failed = [frozenset(needs)]

    def works(without: frozenset[str]) -> bool:
        # What failed without some files will fail without more.
        if any(files <= without for files in failed):
            return False
        if not (has_worked := works_without(without)):
            failed.append(without)
        return has_worked

    def left_out(roots: set[str]) -> frozenset[str]:
        return frozenset(needs.keys() - closure(roots, needs.get))

    def cost(files: list[str]) -> float:
        return sum(seconds.get(file, 0) for file in files)

    roots, excluded = set(needs), frozenset[str]()
    groups = [sorted(roots.intersection(candidates))]
    total = len(groups[0])
    while (groups := [g for g in groups if g and cost(g) >= least_seconds]) and may_go_on():
        report(total - len(set().union(*groups)), total)
        group = max(groups, key=cost)
        groups.remove(group)
        fewer = roots.difference(group)
        without = left_out(fewer)
        if without == excluded or works(without):
            roots, excluded = fewer, without
        elif len(group) > 1:
            groups += [group[: len(group) // 2], group[len(group) // 2 :]]
        else:
            # It may matter only for holding others in, which were dropped as it referred to them.
            held = {
                file for file in without - excluded if group[0] not in closure([file], needs.get)
            }
            if held and works(without := left_out(fewer | held)):
                roots, excluded = fewer | held, without
                groups.append(sorted(held))
    return excluded
