"""How much sooner do more workers finish? 1,000 commits, with builds that wait and do not compute.

Each search has a new scheduler, new workers and empty caches, and is timed from the start of
`bisector run` to its exit, verification included. The searches mostly wait, so they overlap.
"""

import argparse
import itertools
import random
import sys
import tempfile
import time
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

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


def search(culprit: int, workers: int, wait: float) -> float:
    with tempfile.TemporaryDirectory() as name, Cluster(name) as cluster:
        repository = Path(name, "project")
        commits = waiting_project(repository, culprit, wait)
        cluster.add(*(f"worker-{number}" for number in range(workers)))
        started = time.monotonic()
        result = run_json(
            *(name, "--repo", repository, "--good", commits[0], "--bad", commits[-1], "--cmake"),
            *("--scheduler", cluster.address, "--", "grep", "sound", "$BISECTOR_BUILD/state"),
        )
        seconds = time.monotonic() - started
    assert result["findings"][0]["commit"] == commits[culprit]
    built, runs = result["stats"]["builds"], result["stats"]["runs"]
    print(
        f"culprit {culprit}, {workers} workers: {seconds:.0f} s, {built} revisions, {runs} runs",
        flush=True,
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wait", type=float, default=36, help="seconds for each build")
    parser.add_argument("--searches", type=int, default=1, help="culprits, drawn at random")
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    culprits = random.Random(asked.seed).sample(range(1, COMMITS + 1), asked.searches)
    searches: dict[int, list[Future[float]]] = {workers: [] for workers in (1, *WANTED)}
    with ThreadPoolExecutor(len(searches) * len(culprits)) as pool:
        for workers, culprit in itertools.product(searches, culprits):
            searches[workers].append(pool.submit(search, culprit, workers, asked.wait))
            time.sleep(asked.wait * workers / 6)  # Starting up is what takes the cores.
    means = {workers: fmean(each.result() for each in done) for workers, done in searches.items()}
    for workers, seconds in means.items():
        print(f"{workers} workers: {seconds:.0f} s a search, {means[1] / seconds:.2f} times sooner")
    if any(means[1] / means[workers] < least for workers, least in WANTED.items()):
        sys.exit(f"Short of the targets, {WANTED}.")


if __name__ == "__main__":
    main()
