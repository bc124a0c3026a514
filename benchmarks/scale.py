"""A trivial repro on a long history and on a wide tree, beside `git bisect run`.

All CPU of either command is counted, start-up and every child process included. git works in the
clone, which is checked out already. bisector starts with an empty cache, so it also pays for its
mirror and its checkout. `next` is a second search, for another repro, with that cache.
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.metering import BISECTOR, compile_bytecode, metered
from tests.support.history import PLAIN_GIT, git


@dataclass(frozen=True)
class Shape:
    commits: int
    files: int
    changed: int
    """How many files each commit changes, besides the one that the repro reads."""


SHAPES = {
    "long": Shape(commits=100_000, files=20, changed=1),
    "wide": Shape(commits=256, files=50_000, changed=5),
}
TARGET = 3
"""The most that the next search may take, as a multiple of git's CPU."""


def generate(folder: Path, shape: Shape, rng: random.Random) -> list[str]:
    """Make a clone whose file `number` counts the commits, and return them, oldest first."""
    folder.mkdir()
    git(folder, "init", "--quiet", "--initial-branch=main")
    stream = "".join(_import_stream(shape, rng)).encode()
    importing = ["git", "-C", str(folder), "fast-import", "--quiet"]
    subprocess.run(importing, input=stream, env=PLAIN_GIT, check=True)
    git(folder, "reset", "--quiet", "--hard")
    return git(folder, "rev-list", "--reverse", "main").split()


def _import_stream(shape: Shape, rng: random.Random) -> Iterator[str]:
    folders = max(shape.files // 50, 1)
    paths = [f"part{n % folders % 20}/module{n % folders}/file{n}.h" for n in range(shape.files)]
    for number in range(shape.commits):
        changed = rng.sample(paths, shape.changed) if number else paths
        files = {path: f"// {path} {number}\n" for path in changed} | {"number": f"{number}\n"}
        yield "commit refs/heads/main\n"
        yield f"committer Tester <tester@example.org> {1_500_000_000 + 60 * number} +0000\n"
        yield _data(f"Change {number}")
        for path, text in files.items():
            yield f"M 100644 inline {path}\n{_data(text)}"


def _data(text: str) -> str:
    return f"data {len(text)}\n{text}\n"


def _repro(culprit: int, before: str) -> list[str]:
    return ["sh", "-c", f"{before}; test $(cat number) -lt {culprit}"]


def measure_git(repo: Path, commits: list[str], culprit: int, before: str = ":") -> dict:
    git(repo, "status")  # Or git would spend its time on an index that is as new as the files.
    start, _ = metered(["git", "bisect", "start", commits[-1], commits[0]], repo, **PLAIN_GIT)
    search, said = metered(["git", "bisect", "run", *_repro(culprit, before)], repo, **PLAIN_GIT)
    reset, _ = metered(["git", "bisect", "reset"], repo, **PLAIN_GIT)
    return {
        "right": f"{commits[culprit]} is the first bad commit" in said,
        "cpu_seconds": round(start + search + reset, 2),
    }


def measure_bisector(
    home: Path,
    repo: Path,
    commits: list[str],
    culprit: int,
    before: str = ":",
    options: Sequence[str] = (),
) -> dict:
    command = [*BISECTOR, "run", "--json", "--repo", repo, "--cache", home, "--out", home / "out"]
    command += [
        "--good",
        commits[0],
        "--bad",
        commits[-1],
        *options,
        "--",
        *_repro(culprit, before),
    ]
    home.mkdir(exist_ok=True)
    cpu_seconds, said = metered(command, home)
    result = json.loads(said)
    return {
        "right": result["findings"][0]["commit"] == commits[culprit],
        **{name: result["stats"][name] for name in ("revisions", "runs")},
        "cpu_seconds": round(cpu_seconds, 2),
    }


def compare(folder: Path, shape: Shape, rng: random.Random) -> dict:
    folder.mkdir()
    repo, home = folder / "repo", folder / "cache"
    commits = generate(repo, shape, rng)
    row = {}
    for name in ("first", "next"):
        culprit = rng.randrange(1, shape.commits)
        theirs = measure_git(repo, commits, culprit)
        ours = measure_bisector(home, repo, commits, culprit)
        times = round(ours["cpu_seconds"] / theirs["cpu_seconds"], 2)
        row[name] = {"git": theirs, "bisector": ours, "times_git": times}
    is_right = all(pair[tool]["right"] for pair in row.values() for tool in ("git", "bisector"))
    return {**row, "target_met": is_right and row["next"]["times_git"] <= TARGET}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=SHAPES)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        compile_bytecode(Path(temporary))
        table = {
            name: compare(Path(temporary, name), shape, random.Random(options.seed))
            for name, shape in SHAPES.items()
            if options.only in (None, name)
        }
    print(json.dumps(table, indent=1))
    return 0 if all(row["target_met"] for row in table.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
