"""How many sets of dependencies are installed to find one bad release among many.

A project needs 200 packages, and each has had 5 releases since the good date. One release, drawn at
random, breaks the repro. uv installs from an index on loopback.
"""

import argparse
import json
import os
import random
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.support.history import History
from tests.support.registry import serving_registry
from tests.support.running import run_json

TARGET = 14


def search(home: Path, seed: int, packages: int, releases: int) -> tuple[bool, int, int]:
    """Return whether the answer is right, the installs up to it, and those with its proof."""
    draw = random.Random(seed)
    names = [f"package{number:03}" for number in range(packages)]
    culprit, first_bad = draw.choice(names), draw.randint(1, releases)
    with serving_registry(home / "wheels") as registry:
        for name in names:
            days = sorted(f"2021-{draw.randint(1, 12):02}-15" for _ in range(releases))
            for minor, day in enumerate(["2020-01-01", *days]):
                is_fine = name != culprit or minor < first_bad
                registry.add_wheel(name, f"1.{minor}", day, f"OK = {is_fine}")
        app = History(home / "app")
        version = "{}.{}".format(*sys.version_info)
        app.commit(files={"requirements.txt": "\n".join(names), ".python-version": version})
        repro = f"import importlib as i; assert all(i.import_module(n).OK for n in {names})"
        words = ["--repo", app.done(), "--dependencies", "--good", "2020-06-01"]
        index = {"PIP_CONFIG_FILE": os.devnull, "UV_DEFAULT_INDEX": f"{registry.url}/simple"}
        index |= {"PIP_FIND_LINKS": ""}
        result = run_json(home, *words, "--", "python", "-c", repro, **index)
    found = result["findings"][0]["dependency"]
    is_right = (found["name"], found["after"]) == (culprit, f"1.{first_bad}")
    return is_right, *_count_installs(home)


def _count_installs(home: Path) -> tuple[int, int]:
    """Count the sets until both sides of the answer had been run, and all that were installed."""
    with closing(sqlite3.connect(home / "cache/bisector.sqlite")) as database:
        runs = [
            json.loads(facts) for (facts,) in database.execute("SELECT facts FROM observations")
        ]
    runs.sort(key=lambda run: run["made_at"])
    sets = list(dict.fromkeys(run["dependencies"] for run in runs))
    proved = [sets.index(run["dependencies"]) for run in runs if run["grade"] == "proof"]
    return max(proved) + 1, len(list(home.glob("cache/environments/python-*/")))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--packages", type=int, default=200)
    parser.add_argument("--releases", type=int, default=5)
    options = parser.parse_args()
    print(
        "| seed | right | installs before the proof | installs in all |\n| --- | --- | --- | --- |"
    )
    for seed in range(options.seeds):
        with tempfile.TemporaryDirectory() as folder:
            is_right, before, total = search(Path(folder), seed, options.packages, options.releases)
        print(f"| {seed} | {is_right} | {before} (target {TARGET}) | {total} |", flush=True)


if __name__ == "__main__":
    main()
