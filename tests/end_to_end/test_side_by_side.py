"""Several revisions at once on this machine."""

import json

import pytest

from bisector.model import Grade, Observation, Outcome
from bisector.probe.local import paying_width
from bisector.store.cache import Cache
from bisector.store.database import Database
from tests.support.history import History
from tests.support.running import Recorder, investigate

FEW_RUNS = {"confidence": 0.8}


@pytest.fixture
def app(tmp_path):
    history = History(tmp_path / "app")
    history.line = [history.commit(files={"n": f"{number}\n"}) for number in range(8)]
    return history


def search(home, app, script, *words, options=FEW_RUNS, **keys):
    command, progress = ["sh", "-c", script, *words], Recorder()
    ends = app.line[0], app.line[-1]
    result = investigate(home, app, *ends, command, options=options, progress=progress, search=keys)
    return result.findings[0], progress.lines


def stored(home):
    with Database(Cache(home / "cache")) as database:
        return [json.loads(row) for (row,) in database._query("SELECT facts FROM observations")]


def test_the_search_and_its_proof_go_side_by_side_and_the_culprit_fails_alone(tmp_path, app):
    finding, _ = search(tmp_path, app, "sleep 1; test $(cat n) -lt 5", parallel=3)
    assert finding.commit == app.line[5]
    runs = stored(tmp_path)
    assert {run["grade"] for run in runs if run["in_company"]} == {"quick", "proof"}
    alone = [
        run["outcome"]
        for run in runs
        if run["revision"] == finding.commit and not run["in_company"]
    ]
    assert "bug" in alone


@pytest.mark.parametrize("first_to_lock", [0, 2])
def test_a_failure_that_needs_company_convicts_nobody(tmp_path, app, first_to_lock):
    """From some commit on, the test wants a lock for itself. The bug comes later."""
    (tmp_path / "lock").touch()
    is_alone = 'exec 9<"$0"; flock -n 9 && sleep 1'
    script = f"n=$(cat n); ({is_alone}) || test $n -lt {first_to_lock} && test $n -lt 6"
    finding, said = search(tmp_path, app, script, str(tmp_path / "lock"), parallel=4, steady=True)
    assert finding.commit == app.line[6]
    assert any("one at a time" in line for line in said)


def test_a_bug_that_company_hides_clears_nobody(tmp_path, app):
    """A run that meets another, early or late, passes."""
    (tmp_path / "lock").touch()
    meets_nobody = (
        'exec 9<"$0"; flock -s 9; sleep 0.5; flock -n -x 9 || { flock -s 9; sleep 1; exit 0; }'
    )
    script = f"{meets_nobody}; test $(cat n) -lt 2"
    finding, said = search(tmp_path, app, script, str(tmp_path / "lock"), parallel=3, steady=True)
    assert finding.commit == app.line[2]
    assert any("one at a time" in line for line in said)


@pytest.mark.parametrize("option", ["unconfined", "network"])
def test_runs_that_share_the_machine_stay_one_at_a_time(tmp_path, app, option):
    options = FEW_RUNS | {option: True}
    finding, said = search(
        tmp_path, app, "test $(cat n) -lt 5", options=options, parallel=4, steady=True
    )
    assert finding.commit == app.line[5]
    assert any("one at a time" in line for line in said)
    assert not any(run["in_company"] for run in stored(tmp_path))


@pytest.mark.parametrize(
    ("seconds", "cpu_seconds", "build_seconds", "cores", "fitting", "width"),
    [
        (0.5, 0, 0.1, 8, 100, 1),  # too short to gain
        (10, 0.1, 0.1, 2, 100, 8),  # waits
        (10, 10, 0.1, 2, 100, 2),  # computes
        (10, 4, 0.1, 2, 100, 2),  # computes on a crowded machine
        (10, 19, 0.1, 2, 100, 1),  # uses every core
        (10, 40, 0.1, 16, 100, 4),
        (10, 10, 0.1, 16, 1, 1),  # fills the memory
        (10, 10, 60, 16, 100, 1),  # the build is what takes the time
    ],
)
def test_the_default_width(seconds, cpu_seconds, build_seconds, cores, fitting, width):
    times = {"seconds": seconds, "cpu_seconds": cpu_seconds, "build_seconds": build_seconds}
    assert (
        paying_width([Observation("c", Grade.QUICK, Outcome.BUG, **times)], cores, fitting) == width
    )
