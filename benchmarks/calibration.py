"""Is the search right as often as it says? Whole searches for flaky bugs with a known answer.

The engine and the repository are real. Runs are drawn by chance, and take no time. Each search
has 128 commits and is told neither failure rate. In half of them a build costs 100 runs.
"""

import argparse
import heapq
import json
import os
import random
import sys
import tempfile
import uuid
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean, median

from bisector.model import Grade, Outcome, Run
from tests.support.history import History
from tests.support.in_memory import probed
from tests.support.running import investigate

COMMITS = 128
MOST_RUNS = 2000
BANDS = ((0.05, 0.2), (0.2, 0.5), (0.5, 1.0))  # of failure rates
RUN_SECONDS, BUILD_SECONDS = 0.1, 10.0
SIGNATURE = "pool corrupted"


@dataclass(frozen=True)
class World:
    change: int
    is_fix: bool = False
    bad_rate: float = 1.0
    good_rate: float = 0.0
    builds: bool = True
    workers: int = 1


@dataclass(frozen=True)
class Line:
    """A repository, with what `investigate` needs of a History, for other processes."""

    home: Path
    commits: list[str]

    @classmethod
    def make(cls, home: Path, size: int) -> "Line":
        history = History(home / "app")
        commits = [history.commit(f"Change {n}", {"main.c": f"{n}\n"}) for n in range(size)]
        history.done()
        return cls(home, commits)

    def done(self) -> Path:
        return self.home / "app"


@dataclass(frozen=True)
class Searched:
    grade: str
    revisions: int
    runs: int
    seconds: float


class ChanceExecutor:
    """It has a clock of its own. Workers share their finished builds."""

    def __init__(self, line: Line, world: World, seed: int) -> None:
        self.width, self.now = world.workers, 0.0
        self._world, self._random = world, random.Random(seed)
        self._positions = {commit: position for position, commit in enumerate(line.commits)}
        self._built: set[tuple[str, bool]] = set()
        self._under_way: list[tuple] = []

    def submit(self, probe) -> None:
        commit, is_clean = probe.target.commit, probe.grade is not Grade.QUICK
        is_built = not self._built.isdisjoint({(commit, is_clean), (commit, True)})
        building = BUILD_SECONDS if self._world.builds and not is_built else 0
        ends = self.now + (building + RUN_SECONDS) * self._random.uniform(0.9, 1.1)
        heapq.heappush(self._under_way, (ends, probe.id, probe, building))

    def cancel(self, probe) -> None:
        self._under_way = sorted(each for each in self._under_way if each[2] is not probe)

    def wait(self):
        self.now, _, probe, building = heapq.heappop(self._under_way)
        world, commit = self._world, probe.target.commit
        self._built.add((commit, probe.grade is not Grade.QUICK))
        has_bug = (self._positions[commit] >= world.change) != world.is_fix
        run = Run(Outcome.PASS, seconds=RUN_SECONDS)
        if self._random.random() < (world.bad_rate if has_bug else world.good_rate):
            run = replace(run, outcome=Outcome.BUG, detail=SIGNATURE, output=SIGNATURE, status=1)
        return probed(probe, run, compiled=bool(building), build_seconds=building)


def search(line: Line, world: World, seed: int) -> Searched:
    ends = [line.commits[0], line.commits[-1]]
    executor = ChanceExecutor(line, world, seed)
    result = investigate(
        line.home / str(os.getpid()),
        line,
        *(reversed(ends) if world.is_fix else ends),
        # Searches share a cache for its mirror, and the command keeps their runs apart.
        f"false {uuid.uuid4()}",
        options={"max_runs": MOST_RUNS},
        executor=lambda *_: nullcontext(executor),
        writes_up=False,
        repro={"signatures": [SIGNATURE]},
        search={"revert": False},
        **({"build": {"command": "true"}} if world.builds else {}),
    )
    finding = result.findings[0]
    if finding.status == "unfinished":
        grade = "unfinished"
    elif not finding.candidates:
        grade = "wrong_no_culprit"
    elif line.commits[world.change] not in finding.candidates:
        grade = "wrong_commit"
    else:
        grade = "right" if finding.commit else "range"
    return Searched(grade, result.stats.revisions, result.stats.runs, executor.now)


def draw(seed: int) -> World:
    """Failure rates from 5% to 100%, and in half of the worlds false alarms of up to 10%."""
    rng = random.Random(f"world {seed}")
    bad_rate = rng.uniform(0.05, 1)
    good_rate = rng.uniform(0, 0.1) if seed % 2 else 0
    return World(rng.randrange(1, COMMITS), rng.random() < 0.5, bad_rate, good_rate, seed % 4 < 2)


def _count(searches: list[Searched]) -> dict[str, float]:
    counts = Counter(each.grade for each in searches)
    answers = len(searches) - counts["unfinished"] - counts["range"]
    names = ("right", "wrong_commit", "wrong_no_culprit", "range", "unfinished")
    share = {"share_right": round(counts["right"] / max(answers, 1), 4)}
    return {name: counts[name] for name in names} | share


def calibration(line: Line, seeds: range, jobs: int) -> dict[str, object]:
    with ProcessPoolExecutor(jobs) as pool:
        searches = pool.map(partial(search, line), map(draw, seeds), seeds, chunksize=10)
        by_seed = dict(zip(seeds, searches, strict=True))
    table = {"all": _count(list(by_seed.values()))}
    for low, high in BANDS:
        band = [by_seed[seed] for seed in seeds if low <= draw(seed).bad_rate < high]
        table[f"fails {low:.0%} to {high:.0%}"] = _count(band)
    wrong = [f"{seed} {each.grade}" for seed, each in by_seed.items() if "wrong" in each.grade]
    return table | {"wrong": ", ".join(wrong)}


def economy(line: Line, bad_rate: float) -> dict[str, float]:
    """What a search with builds costs, with every eighth commit as the culprit."""
    changes = range(4, COMMITS, 8)
    searches = [search(line, World(change, bad_rate=bad_rate), change) for change in changes]
    return {
        "median_revisions": median(each.revisions for each in searches),
        "most_revisions": max(each.revisions for each in searches),
        "median_runs": median(each.runs for each in searches),
    } | _count(searches)


def speed_up(searches: int = 8) -> dict[str, float]:
    """How many times sooner than one worker several finish, on 1,000 commits with builds."""
    changes = [random.Random(seed).randrange(1, 1000) for seed in range(searches)]
    with tempfile.TemporaryDirectory() as folder:
        line = Line.make(Path(folder), 1000)
        seconds = {
            workers: fmean(search(line, World(c, workers=workers), c).seconds for c in changes)
            for workers in (1, 3, 7)
        }
    return {f"{workers} workers": round(seconds[1] / seconds[workers], 2) for workers in (3, 7)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="that of the first search")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--costs", action="store_true", help="also count runs, and try workers")
    options = parser.parse_args()
    if options.searches < 1 or options.jobs < 1:
        parser.error("--searches and --jobs must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        line = Line.make(Path(folder), COMMITS)
        seeds = range(options.seed, options.seed + options.searches)
        figures = {"calibration": calibration(line, seeds, options.jobs)}
        targets = {"right at least 99%": figures["calibration"]["all"]["share_right"] >= 0.99}
        if options.costs:
            certain, flaky, parallel = economy(line, 1.0), economy(line, 0.2), speed_up()
            figures |= {"deterministic": certain, "fails 20%": flaky, "speed_up": parallel}
            targets |= {
                "deterministic: a median of at most 10": certain["median_revisions"] <= 10,
                "20%: a median of at most 13": flaky["median_revisions"] <= 13,
                "3 workers: 1.6 times sooner": parallel["3 workers"] >= 1.6,
                "7 workers: 2.2 times sooner": parallel["7 workers"] >= 2.2,
            }
    figures["cpu_seconds"] = round(sum(os.times()[:4]))
    print(json.dumps(figures | {"targets": targets}, indent=1))
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
