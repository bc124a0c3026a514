"""Hung issues, budgets, signals and overlapping sweeps."""

import json
import signal

import psutil
import pytest

from bisector.recipe.loading import recipe_from
from bisector.sweep.activity import running_now
from bisector.sweep.scheduler import Job, rank, slice_seconds
from bisector.sweep.state import IssueState
from tests.support.sweeping import HANGS, IS_BROKEN, Suite, wait_for


@pytest.fixture
def suite(tmp_path):
    return Suite(tmp_path)


def is_in_repro(suite, issue):
    return any(n.issue == issue and "repro" in n.doing for n in running_now(suite.cache))


def job(name, **entry):
    source = {"repo": "https://example.org/app", "good": "a", "bad": "b"}
    recipe = recipe_from({"source": source, "repro": {"command": ["true"]}})
    return Job(recipe, IssueState(issue=name, releases_done=True, **entry), [])


def test_new_work_goes_first_then_the_longest_waiting_and_last_what_learned_nothing():
    jobs = [job("hung", cut_at=1, stalled_seconds=900), job("late", cut_at=9)]
    jobs += [job("early", cut_at=5), job("new")]
    assert [each.entry.issue for each in sorted(jobs, key=rank)] == ["new", "early", "late", "hung"]


def test_a_turn_is_an_equal_share_and_grows_for_a_step_that_outlasts_it():
    assert slice_seconds(job("a"), 600, 4) == 150
    assert slice_seconds(job("a", stalled_seconds=150), 600, 4) == 300
    assert slice_seconds(job("a", stalled_seconds=500), 600, 4) == 600


def test_a_hung_issue_loses_its_turn_and_goes_on_in_a_later_sweep(suite):
    # A dot file beside a recipe is no part of its digest.
    gate = suite.folder / "a-hung/.open"
    script = f"{IS_BROKEN} && exit; test -e {gate} || {HANGS}; false"
    suite.add("a-hung", script)
    assert suite.sweep(issue_budget=2).exit_status == 1
    assert suite.states() == {"a-hung": "unfinished"}
    assert suite.sweep(budget=1).changes == []

    suite.add("b")
    with suite.started():
        wait_for(lambda: is_in_repro(suite, "a-hung"))
        assert json.loads((suite.out / "b/result.json").read_text())["state"] == "answered"
    gate.touch()
    assert suite.sweep().exit_status == 0
    assert suite.turns() == ["a-hung source"]


def test_a_hung_issue_at_the_front_takes_only_its_share(suite):
    suite.add("a-hung", HANGS)
    suite.add("b-hung", f"{HANGS}1")
    suite.add("c-hung", f"{HANGS}2")
    with suite.started("--budget", "12s") as process:
        lines = (line for line in process.stderr if "working on" in line)
        assert [next(lines).partition(":")[0] for _ in range(2)] == ["a-hung", "b-hung"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_leaves_an_index_and_no_process(suite, number):
    suite.add("a", HANGS)
    suite.add("b", HANGS)
    with suite.started("--json") as process:
        tree = psutil.Process(process.pid)
        wait_for(lambda: is_in_repro(suite, "a") and len(tree.children(recursive=True)) > 1)
        children = tree.children(recursive=True)
        process.send_signal(number)
        printed = json.loads(process.communicate(timeout=60)[0])
    assert process.returncode == 130
    assert suite.states() == {"a": "unfinished", "b": "not-started"}
    assert printed["issues"] == list(suite.index().values())
    assert psutil.wait_procs(children, timeout=30)[1] == []


def test_a_second_sweep_passes_over_the_issue_that_the_first_is_on(suite):
    suite.add("a", HANGS)
    with suite.started():
        wait_for(lambda: is_in_repro(suite, "a"))
        suite.add("b")
        swept = suite.sweep()
    assert (swept.exit_status, swept.worked_on) == (1, ["b"])
    assert [change.issue for change in swept.changes] == ["b"]


def test_two_sweeps_at_once_do_and_tell_each_thing_once(suite):
    for name in "abc":
        suite.add(name, IS_BROKEN)
    with suite.started("--json") as first, suite.started("--json") as second:
        printed = [json.loads(each.communicate(timeout=120)[0]) for each in (first, second)]
    assert sorted(issue for each in printed for issue in each["worked_on"]) == list("abc")
    assert sorted(c["issue"] for each in printed for c in each["changes"]) == list("abc")
    assert set(suite.states().values()) == {"answered"}
