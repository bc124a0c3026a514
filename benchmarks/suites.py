"""A red suite: 2,000 tests on 1,000 commits, 40 of them broken by four commits and 20 flaky.

The product's whole search runs on a real repository. The tests are simulated, or with `--real` are
run by pytest in the sandbox. Each flaky test fails in 5% to 60% of its runs, at every commit.

    python -m benchmarks.suites [--seeds 50] [--junit] [--real]
"""

import argparse
import random
import statistics
import tempfile
from collections import Counter
from pathlib import Path

from bisector.probe.local import in_process
from bisector.store.cache import Cache
from bisector.store.database import Database
from tests.support.history import History
from tests.support.running import investigate
from tests.support.suites import Behaviour, SimulatedSuite

COMMITS, TESTS, CULPRITS, BROKEN, FLAKY = 1000, 2000, 4, 40, 20
_FILES = 40


def plant(folder, rng):
    """Return the history, its commits, each test's behaviour, and each broken test's culprit."""
    names = [f"suite/test_{n * _FILES // TESTS:02}.py::test_{n}" for n in range(TESTS)]
    tests = dict.fromkeys(names, Behaviour())
    chosen = rng.sample(names, BROKEN + FLAKY)
    places = rng.sample(range(1, COMMITS + 1), CULPRITS)
    causes = places + rng.choices(places, k=BROKEN - CULPRITS)
    tests |= {name: Behaviour(f"src/bug{at}") for name, at in zip(chosen, causes, strict=False)}
    tests |= {name: Behaviour(alarms=rng.uniform(0.05, 0.6)) for name in chosen[BROKEN:]}
    history = History(folder)
    commits = [history.commit("Start", as_files(tests))]
    for at in range(1, COMMITS + 1):
        path = f"src/bug{at}" if at in places else f"src/part{rng.randrange(50)}"
        commits.append(history.commit(f"Change {at}", {path: f"{at}\n"}))
    return history, commits, tests, dict(zip(chosen, (commits[at] for at in causes), strict=False))


def as_files(tests):
    files = {}
    for name, test in tests.items():
        path, function = name.split("::")
        fails = f"os.path.exists({test.broken_by!r})" if test.broken_by else "False"
        fails = f"random.random() < {test.alarms}" if test.alarms else fails
        files.setdefault(path, "import os, random\n")
        files[path] += f"def {function}():\n    assert not {fails}\n"
    return files


def measure(seed, options):
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        history, commits, tests, culprits = plant(home / "repo", random.Random(seed))
        suite = SimulatedSuite(tests, seed=seed, can_select=not options.junit)
        repro = {"command": ["true"], "junit": "r.xml"} if options.junit else {"pytest": "suite"}
        result = investigate(
            home,
            history,
            commits[0],
            commits[-1],
            None,
            repro=repro,
            search={"parallel": 1},
            executor=in_process if options.real else suite,
            writes_up=False,
        )
        with Database(Cache(home / "cache")) as database:
            rows = database._query(
                "SELECT sum(json_array_length(facts, '$.tests')) FROM observations"
            )
    named = {test: each.commit for each in result.findings if each.commit for test in each.tests}
    return {
        "innocent commits": len(
            {each.commit for each in result.findings} - {None, *culprits.values()}
        ),
        "tests wrongly blamed": sum(culprits.get(test) != commit for test, commit in named.items()),
        "tests with their culprit": sum(
            named.get(test) == commit for test, commit in culprits.items()
        ),
        "revisions": result.stats.revisions,
        "runs": result.stats.runs,
        "test time, in whole suites": round(rows[0][0] / TESTS, 2),
    }, Counter(test.status for test in result.tests if test.name not in culprits)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--seeds", type=int, default=50)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--junit", action="store_true", help="a runner that always runs every test")
    parser.add_argument("--real", action="store_true", help="run pytest, and simulate nothing")
    options = parser.parse_args()
    if options.real and options.junit:
        parser.error("--real runs pytest, so it does not go with --junit")
    rows, flaky = [], Counter()
    for seed in range(options.first, options.first + options.seeds):
        row, statuses = measure(seed, options)
        rows.append(row)
        flaky += statuses
        print(seed, *row.values(), dict(statuses), flush=True)
    print("\n| | total | mean | most |\n| --- | --- | --- | --- |")
    for column in rows[0]:
        values = [row[column] for row in rows]
        print(f"| {column} | {sum(values):,.0f} | {statistics.fmean(values):.1f} | {max(values)} |")
    print(f"\nThe flaky tests that failed at the bad end were sorted as: {dict(flaky)}")


if __name__ == "__main__":
    main()
