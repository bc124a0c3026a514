"""bisector beside `git bisect run` with ccache and Ninja, in CPU-seconds of real compiles.

Each tool starts cold and bisects two issues between the same two ends. For the second it keeps
all that the first left: git bisect its ccache and build folder, bisector its cache. Both use the
same CMake, Ninja, compiler, linker, flags and targets. Only bisector verifies.
"""

import argparse
import json
import os
import re
import shlex
import shutil
import sqlite3
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from dataclasses import asdict, dataclass
from itertools import dropwhile
from pathlib import Path
from typing import Any

from benchmarks.metering import BISECTOR, ROOT, compile_bytecode, metered
from benchmarks.miniature import SIGNATURE, Issue, Project, draw, generate
from bisector.environment.programs import makers_programs
from tests.support.history import git

TARGETS = {"first unverified": 3.5, "first": 2.2, "next": 1.7}  # with whole proof
TYPICAL_SEED = 10  # of the first twelve, the nearest to the mean in a model of slim builds
_SECONDS_OF_A_RUN = 0.2  # at most
_BASELINE = "git bisect"
_FLAGS = {"bisector": [], "bisector --slim-proof": ["--slim-proof"]}
# Slim builds link with mold by themselves, which is not the gain to be shown.
_OPTIONS = [
    f"-DCMAKE_{kind}_LINKER_FLAGS=-fuse-ld=mold"
    for kind in ("EXE", "SHARED")
    if shutil.which("mold")
]
_STEP = """
git -c protocol.file.allow=always submodule --quiet update --init || exit 125
test -f ../build/build.ninja || {configure} >&2 || exit 125
{ninja} -C ../build -j{jobs} driver >&2 || exit 125
../build/driver "$@"
"""


@dataclass(frozen=True)
class Score:
    cpu_seconds: float
    units_compiled: int
    revisions: int
    right: bool
    unverified_seconds: float = 0
    """All but the builds and runs from the proof on."""
    ledger: tuple[str, ...] = ()
    """Each build: its position, its grade and its CPU-seconds."""


def with_git(project: Project, home: Path) -> list[Score]:
    """Ninja reconfigures when it must, and rebuilds only what a step's checkout has touched."""
    programs, clone, ccache = makers_programs()[0], home / "clone", home / "ccache"
    git(home, "clone", "--quiet", str(project.folder), str(clone))
    configure = [programs["cmake"], "-GNinja", "-S.", "-B../build", *_OPTIONS]
    configure += [f"-DCMAKE_MAKE_PROGRAM={programs['ninja']}"]
    configure += ["-DCMAKE_CXX_COMPILER_LAUNCHER=ccache"]
    step = _STEP.format(
        configure=shlex.join(map(str, configure)),
        ninja=shlex.quote(str(programs["ninja"])),
        jobs=len(os.sched_getaffinity(0)),
    )
    # Without this, ccache's direct mode would distrust files that were only just checked out.
    sloppiness = "include_file_mtime,include_file_ctime"

    def bisect(issue: Issue) -> Score:
        git(clone, "bisect", "start", project.commits[-1], project.commits[0])
        before = _misses(ccache)
        command = ["git", "bisect", "run", "sh", "-c", step, "step", *issue.arguments]
        seconds, said = metered(
            command, clone, CCACHE_DIR=str(ccache), CCACHE_SLOPPINESS=sloppiness
        )
        steps = len(re.findall(r"(?m)^git bisect (good|bad) ", git(clone, "bisect", "log")))
        is_right = f"{issue.culprit} is the first bad commit" in said
        return Score(round(seconds, 1), _misses(ccache) - before, steps, is_right)

    return list(map(bisect, project.issues))


def with_bisector(project: Project, home: Path, flags: list[str]) -> list[Score]:
    def bisect(issue: Issue) -> Score:
        command = [*BISECTOR, "run", "--json", "--repo", project.folder, *flags]
        command += ["--good", project.commits[0], "--bad", project.commits[-1]]
        command += ["--cmake", "--target", "driver", *_OPTIONS, "--signature", SIGNATURE]
        command += ["--cache", home / "cache", "--out", home / "out"]
        command += ["--", "$BISECTOR_BUILD/driver", *issue.arguments]
        before = _misses(ccache := home / "cache/ccache/shared")
        started = time.time()
        seconds, said = metered(command, home)
        result = json.loads(said)
        if seconds < result["stats"]["cpu_seconds"]:
            raise RuntimeError("less CPU was measured than bisector's builds and runs report")
        is_right = result["findings"][0]["commit"] == issue.culprit
        revisions = result["stats"]["revisions"]
        runs = [run for run in _stored_runs(home / "cache") if run["made_at"] > started]
        proving = dropwhile(lambda run: run["grade"] == "quick", runs)
        unverified = seconds - sum(run["cpu_seconds"] for run in proving)
        places = {commit: position for position, commit in enumerate(project.commits)}
        ledger = tuple(
            f"{places.get(run['revision'], 'patched')} {run['grade']} {run['cpu_seconds']:.1f}"
            for run in runs
            if run["cpu_seconds"] > _SECONDS_OF_A_RUN
        )
        compiled = _misses(ccache) - before
        return Score(round(seconds, 1), compiled, revisions, is_right, round(unverified, 1), ledger)

    return list(map(bisect, project.issues))


def _stored_runs(cache: Path) -> list[dict[str, Any]]:
    with closing(sqlite3.connect(cache / "bisector.sqlite")) as database:
        rows = database.execute("SELECT facts FROM observations ORDER BY rowid")
        return [json.loads(facts) for (facts,) in rows]


def _misses(ccache: Path) -> int:
    if not ccache.exists():
        return 0
    _, counters = metered(["ccache", "--print-stats"], ccache.parent, CCACHE_DIR=str(ccache))
    return int(dict(row.split("\t") for row in counters.splitlines())["cache_miss"])


def compare(project: Project, folder: Path, tools: list[str]) -> dict[str, list[Score]]:
    """Side by side, so that a busy machine slows all alike; each in a process of its own."""
    with ProcessPoolExecutor(len(tools), max_tasks_per_child=1) as pool:
        running = {}
        for tool in tools:
            (home := folder / re.sub(r"\W+", "-", tool)).mkdir()
            if tool == _BASELINE:
                running[tool] = pool.submit(with_git, project, home)
            else:
                running[tool] = pool.submit(with_bisector, project, home, _FLAGS[tool])
        return {tool: future.result() for tool, future in running.items()}


def _gains(git: list[Score], ours: list[Score]) -> dict[str, float]:
    gains = {}
    for name, theirs, own in zip(("first", "next"), git, ours, strict=True):
        gains[f"{name} unverified"] = round(theirs.cpu_seconds / own.unverified_seconds, 2)
        gains[name] = round(theirs.cpu_seconds / own.cpu_seconds, 2)
    return gains


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared/mxnet-history")
    parser.add_argument(
        "--seed", type=int, default=TYPICAL_SEED, help="draws the units, repros and culprits"
    )
    parser.add_argument("--scale", type=float, default=0.05, help="of each unit's measured time")
    parser.add_argument("--slim-proof", action="store_true", help="measure that option as well")
    parser.add_argument("--keep", type=Path, help="work in this new folder, and leave it there")
    options = parser.parse_args()
    if not (options.data / "units.tsv").is_file():
        parser.error(f"{options.data} holds no units.tsv; name the tables' folder with --data")
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists; a cold start needs a new folder")
    tools = list(_FLAGS) if options.slim_proof else ["bisector"]
    with tempfile.TemporaryDirectory() as temporary:
        folder = (options.keep or Path(temporary)).resolve()
        project = generate(draw(options.data, options.seed), folder, options.scale)
        compile_bytecode(folder)
        scores = compare(project, folder, [_BASELINE, *tools])
    gains = {tool: _gains(scores[_BASELINE], scores[tool]) for tool in tools}
    is_met = all(gains["bisector"][name] >= least for name, least in TARGETS.items())
    report = {
        "units": len(project.sources),
        "commits": len(project.commits),
        "culprits_at": [project.commits.index(issue.culprit) for issue in project.issues],
        "units_that_they_change": [project.units_changed_by(i.culprit) for i in project.issues],
        "issues": {tool: list(map(asdict, rows)) for tool, rows in scores.items()},
        "gains": gains,
        "targets_met": is_met,
    }
    print(json.dumps(report, indent=1))
    return 0 if is_met and all(score.right for rows in scores.values() for score in rows) else 1


if __name__ == "__main__":
    sys.exit(main())
