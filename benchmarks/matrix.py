"""Does the search name the planted commit, whatever the history, question, builder and options?

Each seed gives a history and a way to search it. The repositories and the engine are always real.
Checkouts, builds and sandboxes are real for one seed in fifty, and simulated for the rest.
"""

import argparse
import json
import os
import sys
import tempfile
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tests.matrix.cells import CELLS
from tests.matrix.generator import generate
from tests.matrix.oracle import WRONG, Verdict, can_tell, grade, is_acceptable
from tests.matrix.scenarios import tell
from tests.matrix.searching import search
from tests.matrix.setups import Setup
from tests.support.running import Recorder

SEEDS_FOR_EACH_REAL_ONE = 50
ERROR = "an error"


@dataclass(frozen=True)
class Trial:
    name: str
    """A seed, or a cell as scenario-question-builder."""
    verdict: str
    can_tell: bool
    is_acceptable: bool
    is_real: bool


def trial(name: str, is_real: bool, keep: Path | None = None, verbose: bool = False) -> Trial:
    with nullcontext(keep) if keep else tempfile.TemporaryDirectory() as folder:
        home, seed = Path(folder).absolute(), int(name) if name.isdigit() else 0
        if name.isdigit():
            story, setup = generate(seed, home)
            is_real = is_real or seed % SEEDS_FOR_EACH_REAL_ONE == SEEDS_FOR_EACH_REAL_ONE - 1
        else:
            scenario, question, builder = name.split("-")
            story, setup = tell(scenario, home), Setup(question, builder)
        progress, result = Recorder(), None
        # The oracle needs the write-up's evidence only to judge a repaired bug.
        writes_up = verbose or bool(story.repaired) or seed % 5 == 4
        try:
            result = search(
                story,
                setup,
                home,
                is_real=is_real,
                writes_up=writes_up,
                seed=seed,
                progress=progress,
            )
            verdict = grade(story, setup, result)
        except Exception:
            verdict = ERROR
            progress.lines.append(traceback.format_exc())
        if verbose:
            print(explain(story, setup, progress.lines, result))
    is_fine = is_acceptable(verdict, story, setup)
    if not (is_fine or verbose):
        print(f"{name}: {verdict}", file=sys.stderr)
    return Trial(name, verdict, can_tell(story, setup), is_fine, is_real)


def explain(story, setup, progress: list[str], result: dict | None) -> str:
    """The history with its marks, what the search did and what it found, with commits by number."""
    names = {commit: f"c{number}" for number, commit in enumerate(story.history.parents)}
    if story.submodule:
        names |= {commit: f"d{number}" for number, commit in enumerate(story.submodule.parents)}
    lines = [f"{setup}, failing in {story.rate}% of runs with the bug, {story.alarms}% without"]
    for commit, parents in story.history.parents.items():
        roles = ("good", "bad", "culprit", "original", "repaired")
        said = [role.upper() for role in roles if getattr(story, role) == commit]
        lines.append(" ".join([commit, "<-", *parents, *sorted(story.marks_at(commit)), *said]))
    lines += [f"in the submodule: {story.inner}"] * bool(story.inner) + progress
    keys = ("kind", "status", "commit", "candidates", "notes", "warnings", "revert")
    for finding in result["findings"] if result else []:
        lines.append(json.dumps({key: finding[key] for key in keys}))
    text = "\n".join(lines)
    for commit, name in names.items():
        text = text.replace(commit, name).replace(commit[:10], name)
    return text


def summary(trials: list[Trial]) -> dict[str, object]:
    telling = [each for each in trials if each.can_tell]
    named = sum(each.verdict == Verdict.RIGHT for each in telling)
    failing = defaultdict(list)
    for each in trials:
        if not each.is_acceptable:
            failing[each.verdict + " (runs cannot tell)" * (not each.can_tell)].append(each.name)
    return {
        "searches": len(trials),
        "for real": sum(each.is_real for each in trials),
        "runs can tell": Counter(each.verdict for each in telling),
        "runs cannot tell": Counter(each.verdict for each in trials if not each.can_tell),
        "failing": {verdict: " ".join(names) for verdict, names in failing.items()},
        "cpu_seconds": round(sum(os.times()[:4])),
        "targets": {
            "no wrong answer or error": all(t.verdict not in (*WRONG, ERROR) for t in trials),
            "named in 90% where runs can tell": named >= 0.9 * len(telling),
        },
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument(
        "--cells",
        nargs="?",
        const="",
        metavar="TEXT",
        help="search the matrix's cells whose names have this text, and no seeds",
    )
    parser.add_argument("--real", action="store_true", help="simulate nothing")
    parser.add_argument("--replay", nargs="+", metavar="SEED|CELL", help="show these in full")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for one replay")
    parser.add_argument("--minutes", type=float, help="then stop, and count the searches so far")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    if options.seeds < 1 or options.jobs < 1:
        parser.error("--seeds and --jobs must be at least 1")
    if unknown := [n for n in options.replay or [] if not (n.isdigit() or n in CELLS)]:
        parser.error(f"{unknown[0]} is neither a seed nor a cell such as {CELLS[0]}")
    if options.keep and (options.keep.exists() or len(options.replay or []) != 1):
        parser.error("--keep takes a folder that is not there yet, and one search to replay")
    if options.replay:
        for name in options.replay:
            print(trial(name, options.real, options.keep, verbose=True), end="\n\n")
        return 0
    names = list(map(str, range(options.first_seed, options.first_seed + options.seeds)))
    if options.cells is not None:
        names = [cell for cell in CELLS if options.cells in cell]
    with ProcessPoolExecutor(options.jobs) as pool:
        trials, seconds = [], options.minutes and options.minutes * 60
        with suppress(TimeoutError):
            for each in pool.map(partial(trial, is_real=options.real), names, timeout=seconds):
                trials.append(each)
    figures = summary(trials)
    print(json.dumps(figures, indent=1))
    return 0 if all(figures["targets"].values()) else 1


if __name__ == "__main__":
    sys.exit(main())
