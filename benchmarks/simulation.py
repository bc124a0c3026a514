"""A simulated history with a known answer, and the product's search driven over it."""

import heapq
import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bisector.search.decide import Assessment, Prices, assess, choose, is_useless
from bisector.search.line import Line, Tally
from bisector.search.verdicts import next_to_run, verdicts


@dataclass(frozen=True)
class World:
    size: int
    changes: Sequence[int]  # the positions at which the state flips
    starts_bad: bool = False
    bad_rate: float = 1.0
    good_rate: float = 0.0
    broken: Collection[int] = ()  # do not build
    skipped: Collection[int] = ()  # build, but every run is another failure
    other_rate: float = 0.0  # of other failures everywhere else
    build_seconds: float = 100.0  # a run takes 1

    def run(self, position: int, rng: random.Random) -> Tally:
        if position in self.broken:
            return Tally(broken=True)
        if position in self.skipped or rng.random() < self.other_rate:
            return Tally(other=1)
        is_bad = self.starts_bad ^ (sum(change <= position for change in self.changes) % 2 == 1)
        fails = rng.random() < (self.bad_rate if is_bad else self.good_rate)
        return Tally(bugs=1) if fails else Tally(passes=1)


@dataclass(frozen=True)
class Outcome:
    answer: Assessment
    tallies: dict[int, Tally]
    runs: int
    seconds: float


def search(
    world: World,
    seed: int = 0,
    *,
    line: Line | None = None,
    confidence: float = 0.99,
    workers: int = 1,
    most_runs: int = 5000,
) -> Outcome:
    """Search on a simulated clock, from `line` if given. Workers share their finished builds."""
    rng = random.Random(seed)
    line = line or Line(world.size, {}, bug_is_new=not world.starts_bad)
    tallies = dict(line.tallies)
    line = replace(line, tallies=tallies)
    prices = Prices(1.0, np.full(world.size, float(world.build_seconds)))
    prices.build[list(tallies)] = 0
    in_flight: list[tuple[float, int]] = []  # when it ends, and its position
    runs, now = 0, 0.0
    while runs < most_runs:
        while len(in_flight) < workers:
            position = choose(line, prices, confidence, [p for _, p in in_flight])
            if position is None:
                break
            seconds = (prices.build[position] + prices.run) * rng.uniform(0.9, 1.1)
            heapq.heappush(in_flight, (now + seconds, position))
        if not in_flight:
            break
        now, position = heapq.heappop(in_flight)
        tallies[position] = tallies.get(position, Tally()) + world.run(position, rng)
        prices.build[position] = 0
        runs += 1
        in_flight = sorted(f for f in in_flight if not is_useless(line, f[1], confidence))
    return Outcome(assess(line, confidence), tallies, runs, now)


def survey(
    fail_rates: Sequence[float], seed: int = 0, confidence: float = 0.99
) -> tuple[list[str], list[Tally]]:
    """Judge releases that fail at these rates: their verdicts, and the runs that it took."""
    rng = random.Random(seed)
    tallies = [Tally()] * len(fail_rates)
    while (index := next_to_run(tallies, confidence)) is not None:
        tallies[index] += Tally(bugs=1) if rng.random() < fail_rates[index] else Tally(passes=1)
    return list(verdicts(tallies)), tallies
