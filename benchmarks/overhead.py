"""bisector's own time for a probe on a tree of 5,000 files, with and without a build.

Its own time is all CPU of an invocation but that of CMake, Ninja, the compiler and the repro:
start-up, git, the sandbox's supervisor, the search and the write-up. A probe is counted as one
revision, with all of its runs and its verification.
"""

import argparse
import json
import random
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.metering import BISECTOR, compile_bytecode, metered
from tests.support.history import History

FILES, COMMITS, CHANGED = 5000, 256, 5
TARGET_SECONDS = 1.0
_CMAKE = """cmake_minimum_required(VERSION 3.13)
project(wide C)
add_executable(app main.c)
"""
_MODES = {
    "without a build": ["--", "grep", "-q", "return 0", "main.c"],
    "with a build": ["--cmake", "--", "$BISECTOR_BUILD/app"],
}


def generate(folder: Path, rng: random.Random) -> tuple[list[str], str]:
    """Each commit changes the one unit, so that no build can stand for another."""
    paths = [f"part{n % 20}/module{n % 250}/file{n}.h" for n in range(FILES)]
    history, culprit = History(folder), rng.randrange(1, COMMITS)
    commits = []
    for number in range(COMMITS):
        changed = rng.sample(paths, CHANGED) if number else paths
        files = {path: f"// {path} {number}\n" * 100 for path in changed}
        files["main.c"] = f"int v{number}; int main(void) {{ return {int(number >= culprit)}; }}\n"
        commits.append(history.commit("Change something", files | {"CMakeLists.txt": _CMAKE}))
    history.done()
    return commits, commits[culprit]


def measure(home: Path, repo: Path, commits: list[str], culprit: str, mode: list[str]) -> dict:
    command = [*BISECTOR, "run", "--json", "--repo", repo, "--cache", home, "--out", home / "out"]
    command += ["--good", commits[0], "--bad", commits[-1], *mode]
    home.mkdir()
    started = time.monotonic()
    cpu_seconds, said = metered(command, home)
    seconds, result = time.monotonic() - started, json.loads(said)
    revisions = result["stats"]["revisions"]
    own_seconds = cpu_seconds - result["stats"]["cpu_seconds"]
    return {
        "right": result["findings"][0]["commit"] == culprit,
        **{name: result["stats"][name] for name in ("revisions", "builds", "runs")},
        "own_cpu_seconds_a_probe": round(own_seconds / revisions, 2),
        "cpu_seconds_a_probe": round(cpu_seconds / revisions, 2),
        "seconds_a_probe": round(seconds / revisions, 2),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = random.Random(parser.parse_args().seed)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        commits, culprit = generate(folder / "repo", rng)
        compile_bytecode(folder)
        table = {
            name: measure(folder / f"cache{number}", folder / "repo", commits, culprit, mode)
            for number, (name, mode) in enumerate(_MODES.items())
        }
    # By CPU time: on a busy machine the clock shows the other programs.
    is_met = all(row["own_cpu_seconds_a_probe"] < TARGET_SECONDS for row in table.values())
    print(json.dumps({**table, "target_met": is_met}, indent=1))
    return 0 if is_met and all(row["right"] for row in table.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
