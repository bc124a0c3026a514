"""bisector, `git bisect run` and git_bayesect on the scenarios of tests/scenarios.

right   the culprit; or, where runs cannot single it out, a list that holds it; or, where there is
        none, saying so. A peer is also right to name the merge that brought the culprit in, and
        the commit that moved its submodule.
unsure  no commit named, or a list that holds the culprit where one commit could be named
wrong   an innocent commit, or a list without the culprit
"""

import argparse
import importlib
import json
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from benchmarks.peer_tools import CONFIDENCE, MOST_RUNS, Peers, Said
from tests.support.in_memory import in_memory
from tests.support.scenarios import Case, Stage, Truth, in_sandbox, solve
from tests.support.scenarios_table import SCENARIOS

PEERS = {"git bisect run": "plain", "git, careful wrapper": "careful", "git_bayesect": "bayesect"}
LONGEST_STRETCH = 10
SEEDS = 2
MOST = {"builds": 1382, "runs": 4335}  # for all scenarios with that many seeds
GRADES = ("right", "unsure", "wrong")

Row = tuple[str, int, int]  # the grade, builds and runs


def grade(said: Said, truth: Truth, also_right: list[str]) -> str:
    if not said.candidates:
        return "right" if said.no_culprit and not truth.culprit else "unsure"
    if {truth.culprit, *also_right}.isdisjoint(said.candidates):
        return "wrong"
    return "right" if said.names_one or truth.status == "range" else "unsure"


def _bisector(
    home: Path, history: Stage, case: Case, seed: int, is_alone: bool, parallel: int
) -> Row:
    result = solve(
        home,
        history,
        case,
        seed=seed,
        executor=in_memory if is_alone else in_sandbox,
        parallel=parallel,
        confidence=CONFIDENCE,
        max_runs=MOST_RUNS,
    )
    finding, truth = result.findings[0], case.truth
    said = Said(
        tuple(finding.candidates) if finding.status != "unfinished" else (),
        names_one=bool(finding.commit),
        no_culprit=finding.status in ("not-reproduced", "no-difference", "still-broken"),
    )
    verdict = grade(said, truth, [])
    inner = finding.submodule and (finding.submodule.path, finding.submodule.commit)
    if verdict == "right" and inner != truth.submodule:
        verdict = "wrong" if inner else "unsure"
    return verdict, result.stats.revisions, result.stats.runs


def trial(name: str, seed: int, is_alone: bool, parallel: int) -> dict[str, Row]:
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        history = Stage(home / name, seed, LONGEST_STRETCH)
        case = SCENARIOS[name](history)
        # Each scenario has draws of its own, and they are the same for every tool.
        seed = seed * len(SCENARIOS) + list(SCENARIOS).index(name)
        rows = {"bisector": _bisector(home, history, case, seed, is_alone, parallel)}
        if is_alone:
            print(name, json.dumps(rows), file=sys.stderr)
            return rows
        peers, truth = Peers(home, history, case, seed), case.truth
        # A commit that added the same bug before it was reverted is not innocent.
        earlier = [commit for kind, commit in truth.other_changes if kind == truth.kind]
        earlier += [commit for merge in earlier for commit in history.parents[merge][1:]]
        merges = [
            commit
            for commit, parents in history.parents.items()
            if truth.culprit in history.ancestors(commit)
            if parents and truth.culprit not in history.ancestors(parents[0])
        ]
        for label, tool in PEERS.items():
            said = peers.ask(tool)
            rows[label] = grade(said, truth, merges + earlier), said.builds, said.runs
    print(name, json.dumps(rows), file=sys.stderr)
    return rows


def summary(trials: list[tuple[str, dict[str, Row]]], tool: str) -> dict[str, object]:
    rows = [row[tool] for _, row in trials]
    grades = Counter(verdict for verdict, _, _ in rows)
    return {
        **{verdict: grades[verdict] for verdict in GRADES},
        "builds": sum(builds for _, builds, _ in rows),
        "runs": sum(runs for _, _, runs in rows),
        "wrong_in": " ".join(sorted({name for name, row in trials if row[tool][0] == "wrong"})),
    }


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=SEEDS, help="trials of each scenario")
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, metavar="SCENARIO")
    parser.add_argument(
        "--alone",
        action="store_true",
        help="only bisector, with no checkout or sandbox: much quicker",
    )
    parser.add_argument("--parallel", type=int, default=1, help="bisector's runs side by side")
    parser.add_argument("--jobs", type=int, default=2)
    options = parser.parse_args()
    if min(options.seeds, options.parallel, options.jobs) < 1:
        parser.error("--seeds, --parallel and --jobs must be at least 1")
    try:
        for module in () if options.alone else ("git_bayesect", "scipy.special"):
            importlib.import_module(module)
    except ImportError:
        parser.error("git_bayesect is missing: pip install -e '.[benchmarks]'")
    work = [(name, seed) for seed in range(options.seeds) for name in options.only or SCENARIOS]
    names, seeds = zip(*work, strict=True)
    with ProcessPoolExecutor(options.jobs) as pool:
        search = partial(trial, is_alone=options.alone, parallel=options.parallel)
        trials = list(zip(names, pool.map(search, names, seeds), strict=True))
    tools = {tool: summary(trials, tool) for tool in trials[0][1]}
    ours = tools["bisector"]
    targets = {
        "right at least 98%": ours["right"] >= 0.98 * len(trials),
        "never wrong": not ours["wrong"],
    }
    if options.seeds == SEEDS and options.parallel == 1 and not options.only:
        targets |= {f"at most {most} {what}": ours[what] <= most for what, most in MOST.items()}
    print(json.dumps({"trials": len(trials), **tools, "targets": targets}, indent=1))
    return 0 if all(targets.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
