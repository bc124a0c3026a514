"""How much sooner do more workers finish? 1,000 commits, with builds that wait and do not compute.

Each search has a new scheduler, new workers and empty caches, and is timed from the start of
`bisector run` to its exit, verification included.
"""

import argparse
import random
import sys
import tempfile
import time
from pathlib import Path

from tests.support.cluster import Cluster
from tests.support.history import History
from tests.support.running import run_json

COMMITS = 1000
WANTED = {3: 1.6, 7: 2.2}
CMAKE = """\
cmake_minimum_required(VERSION 3.16)
project(waiting NONE)
add_custom_command(
  OUTPUT state DEPENDS state.txt
  COMMAND sleep %s COMMAND cp ${CMAKE_SOURCE_DIR}/state.txt state)
add_custom_target(app ALL DEPENDS state)
"""


def waiting_project(folder: Path, culprit: int, wait: float) -> list[str]:
    """Every commit changes the build's input, so that no build can stand for another."""
    history = History(folder)
    commits = [
        history.commit(
            f"Change {number}",
            {
                "CMakeLists.txt": CMAKE % wait,
                "state.txt": f"{number} {'broken' if number >= culprit else 'sound'}\n",
            },
        )
        for number in range(COMMITS + 1)
    ]
    history.done()
    return commits


def search(folder: Path, repository: Path, commits: list[str], workers: int) -> tuple[float, dict]:
    with Cluster(folder) as cluster:
        cluster.add(*(f"worker-{number}" for number in range(workers)))
        started = time.monotonic()
        result = run_json(
            *(folder, "--repo", repository, "--good", commits[0], "--bad", commits[-1], "--cmake"),
            *("--scheduler", cluster.address, "--", "grep", "sound", "$BISECTOR_BUILD/state"),
        )
        return time.monotonic() - started, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wait", type=float, default=20, help="seconds for each build")
    parser.add_argument("--searches", type=int, default=3, help="culprits, drawn at random")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 3, 7])
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    totals = dict.fromkeys(asked.workers, 0.0)
    for culprit in random.Random(asked.seed).sample(range(1, COMMITS + 1), asked.searches):
        with tempfile.TemporaryDirectory() as name:
            repository = Path(name, "project")
            commits = waiting_project(repository, culprit, asked.wait)
            for workers in asked.workers:
                seconds, result = search(Path(name, str(workers)), repository, commits, workers)
                if result["findings"][0]["commit"] != commits[culprit]:
                    sys.exit(f"{workers} workers named the wrong commit.")
                totals[workers] += seconds
                stats = result["stats"]
                print(
                    f"culprit {culprit:4}, {workers} workers: {seconds:5.1f} s, "
                    f"{stats['builds']} revisions built, {stats['runs']} runs",
                    flush=True,
                )
    alone = totals[asked.workers[0]]
    for workers, seconds in totals.items():
        mean = seconds / asked.searches
        print(f"{workers} workers: {mean:5.1f} s a search, {alone / seconds:.2f} times sooner")
    if any(alone / totals[n] < least for n, least in WANTED.items() if n in totals):
        sys.exit(f"Short of the targets, {WANTED}.")


if __name__ == "__main__":
    main()
