"""The time and memory of choosing a probe on long lines, each size in a process of its own."""

import json
import random
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from statistics import median

import numpy as np

from benchmarks.simulation import World
from bisector.search.decide import Prices, choose
from bisector.search.line import Line, Tally
from bisector.search.pricing import CostModel, Unit

SIZES = (128, 10_000, 30_000, 100_000)
UNITS, HEADERS = 300, 30


def _model(size: int, rng: random.Random) -> CostModel:
    """Half of the commits change a source file, and one in fifty a header that many units read."""
    headers = [f"{number}.h" for number in range(HEADERS)]
    units = [Unit(5.0, frozenset([f"{n}.cc", *rng.sample(headers, 5)])) for n in range(UNITS)]
    changes = [
        [rng.choice(headers) if rng.random() < 0.02 else f"{rng.randrange(2 * UNITS)}.cc"]
        for _ in range(size)
    ]
    return CostModel(units, changes, link_seconds=20)


def measure(size: int) -> dict[str, float]:
    """Time every choice of one whole search for a flaky bug, with weights and planned builds."""
    rng = random.Random(0)
    world = World(size, [rng.randrange(1, size)], bad_rate=0.5)
    model = _model(size, rng)
    tallies: dict[int, Tally] = {}
    line = Line(size, tallies, True, np.random.default_rng(0).uniform(0.01, 1, size))
    seconds = []
    while True:
        start = time.perf_counter()
        position = choose(line, Prices(1.0, model.prices(tallies), model, tuple(tallies)), 0.99)
        seconds.append(time.perf_counter() - start)
        if position is None:
            break
        tallies[position] = tallies.get(position, Tally()) + world.run(position, rng)
    return {
        "choices": len(seconds),
        "median_ms": round(1000 * median(seconds), 1),
        "slowest_ms": round(1000 * max(seconds), 1),
        "peak_mb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024),
    }


def main() -> int:
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        table = dict(zip(SIZES, pool.map(measure, SIZES), strict=True))
    growth = table[100_000]["median_ms"] / table[10_000]["median_ms"]
    targets = {
        "under 0.5 s": table[100_000]["slowest_ms"] < 500,
        "under 300 MB": table[100_000]["peak_mb"] < 300,
        "about linear": growth < 15,
    }
    print(json.dumps({"commits": table, "growth": round(growth, 1), "targets": targets}, indent=1))
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
