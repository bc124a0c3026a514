"""The wait for a verified answer with a slow test on 1,000 commits, beside `git bisect run`.

Each command is timed from its start to its exit, and bisector begins with an empty cache. The test
that computes is meant for two otherwise idle cores, so the load is given with each figure.
"""

import argparse
import json
import os
import random
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks.metering import compile_bytecode
from benchmarks.scale import Shape, generate, measure_bisector, measure_git

_HISTORY = Shape(commits=1001, files=20, changed=1)


@dataclass(frozen=True)
class Work:
    command: str
    options: tuple[str, ...]
    target: float
    """The most that bisector may take, as a multiple of git's wall time."""


WORKS = {
    "waits": Work("sleep {}", ("--parallel", "8"), target=0.8),
    # The kernel ends the loop once it has had that much CPU.
    "computes": Work("(ulimit -t {}; while :; do :; done) 2>/dev/null", (), target=1.6),
}


def compare(folder: Path, work: Work, seconds: int, rng: random.Random) -> dict:
    folder.mkdir()
    repo, before = folder / "repo", work.command.format(seconds)
    commits = generate(repo, _HISTORY, rng)
    culprit = rng.randrange(1, len(commits))
    searches = {
        "git": lambda: measure_git(repo, commits, culprit, before),
        "bisector": lambda: measure_bisector(
            folder / "cache", repo, commits, culprit, before, work.options
        ),
    }
    row = {}
    for tool, search in searches.items():
        started = time.monotonic()
        row[tool] = search() | {"seconds": round(time.monotonic() - started, 1)}
        row[tool]["load"] = round(os.getloadavg()[0], 1)
    times = round(row["bisector"]["seconds"] / row["git"]["seconds"], 2)
    is_right = all(each["right"] for each in row.values())
    return {**row, "times_git": times, "target_met": is_right and times <= work.target}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=int, default=10, help="for each run of the test")
    parser.add_argument("--only", choices=WORKS)
    asked = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with tempfile.TemporaryDirectory() as temporary:
        compile_bytecode(Path(temporary))
        table = {
            name: compare(Path(temporary, name), work, asked.seconds, random.Random(asked.seed))
            for name, work in WORKS.items()
            if asked.only in (None, name)
        }
    print(json.dumps(table, indent=1))
    return 0 if all(row["target_met"] for row in table.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
