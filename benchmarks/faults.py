"""SIGKILL a search with real builds at random moments, and repeat its command.

Each trial starts from an empty cache. It must end with the right commit, keep every observation,
repeat no finished build, and lose at most the run that was in flight.
"""

import argparse
import random
import resource
import subprocess
import sys
import tempfile
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bisector.store.files import remove_tree
from tests.support.faults import Search, kill


def trial(search: Search, home: Path, moment: float, whole_group: bool) -> tuple[int, int] | None:
    """The runs that were stored and lost. None when the search ended before the kill."""
    runs_before = search.runs
    process = search.start(home)
    try:
        process.wait(moment)
    except subprocess.TimeoutExpired:
        kill(process, whole_group=whole_group)
        return search.finish_after_kill(home, runs_before)
    search.answer(process)
    return None


def series(kills: int, seed: str) -> list[tuple[int, int] | None]:
    """None stands for a trial that failed."""
    chance = random.Random(seed)
    outcomes: list[tuple[int, int] | None] = []
    with tempfile.TemporaryDirectory() as name, Search(name) as search:
        home, started = Path(name, "home"), time.monotonic()
        search.answer(search.start(home))
        length = time.monotonic() - started
        while len(outcomes) < kills:
            remove_tree(home)
            moment, whole_group = chance.uniform(0, length), chance.random() < 0.5
            started = time.monotonic()
            try:
                outcome = trial(search, home, moment, whole_group)
            except AssertionError:
                traceback.print_exc()
                outcomes.append(None)
                continue
            # Follow the machine's speed, so that moments stay spread over the whole search.
            length = time.monotonic() - started
            if outcome:
                outcomes.append(outcome)
                kept, lost = outcome
                print(f"killed at {moment:5.2f} s: {kept} runs kept, {lost} lost", flush=True)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=2, help="trials at a time")
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    shares = [len(range(job, asked.kills, asked.jobs)) for job in range(asked.jobs)]
    with ThreadPoolExecutor(asked.jobs) as pool:
        parts = pool.map(series, shares, [f"{asked.seed}.{job}" for job in range(asked.jobs)])
        passed = [outcome for part in parts for outcome in part if outcome]
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    kept = sorted(Counter(kept for kept, _ in passed).items())
    print(f"{len(passed)} of {asked.kills} kills ended with the right commit, and lost no more")
    print(f"than the probe in flight; in {sum(lost for _, lost in passed)}, its run had begun.")
    print("Kills by the runs stored before them:", ", ".join(f"{n} at {k}" for k, n in kept))
    print(f"{(usage.ru_utime + usage.ru_stime) / 60:.1f} CPU-minutes")
    sys.exit(len(passed) < asked.kills)


if __name__ == "__main__":
    main()
