"""Would a revert help? And would the fix, at the broken end?"""

import pytest

from tests.support.history import History
from tests.support.running import investigate

SCRIPT = "! grep -rq bug src"
LINES = "".join(f"line {number}\n" for number in range(9))
BROKEN = "bug\n" + LINES
IDLE = {"confirms_stored_runs": False}


def search(tmp_path, later, script=SCRIPT, **settings):
    history = History(tmp_path / "app")
    good = history.commit("Start", {"src/a": LINES})
    culprit = history.commit("Break", {"src/a": BROKEN})
    if later:
        history.commit("Go on", later)

    def run(**more):
        table = {"steady": True} | settings | more
        result = investigate(tmp_path, history, good, "main", script, search=table, options=IDLE)
        assert (result.state, result.findings[0].commit) == ("answered", culprit)
        return result

    return run


def patched_runs(result):
    return sum(row.bugs + row.passes for row in result.evidence if "~" in row.revision)


@pytest.mark.parametrize(
    ("later", "outcome", "words", "runs"),
    [
        ({"src/a": None, "src/moved": BROKEN + "more\n"}, "cures", "cures the bad end", 1),
        (None, "cures", "cures the bad end", 0),
        ({"src/b": "bug\n"}, "does-not-cure", "does not cure", 1),
        ({"src/a": "bug, reworded\n" + LINES}, "conflicts", "conflicts in `src/a`", 1),
    ],
)
def test_each_outcome_is_told_and_not_run_twice(tmp_path, later, outcome, words, runs):
    run = search(tmp_path, later)
    result = run()
    assert (result.findings[0].revert.outcome, patched_runs(result)) == (outcome, runs)
    assert words in (tmp_path / "out/test/report.md").read_text()
    again = run()
    assert (again.stats.runs, again.findings[0].revert) == (0, result.findings[0].revert)


def test_a_revert_that_fails_another_way_says_nothing_of_the_bug(tmp_path):
    script = f"if [ -e needs ] && {SCRIPT}; then echo 'NameError: gone'; exit 1; fi; {SCRIPT}"
    revert = search(tmp_path, {"needs": ""}, script)().findings[0].revert
    assert revert.outcome == "untestable"
    assert "NameError" in revert.summary


def test_where_it_is_dear_it_runs_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setattr("bisector.engine.lasting._CHEAP_REVERT_SECONDS", 0)
    run = search(tmp_path, {"other": ""})
    by_default = run()
    assert (by_default.findings[0].revert.outcome, patched_runs(by_default)) == ("not-run", 0)
    assert run(revert=True).findings[0].revert.outcome == "cures"
    assert run().findings[0].revert.outcome == "cures"


def test_a_finished_search_gains_the_trial_for_one_run(tmp_path):
    run = search(tmp_path, {"other": ""})
    assert run(revert=False).findings[0].revert is None
    again = run()
    assert (again.findings[0].revert.outcome, again.stats.runs) == ("cures", 1)


def test_a_file_that_conflicts_and_does_not_matter_is_left_out(tmp_path):
    history = History(tmp_path / "app")
    good = history.commit("Start", {"src/a": LINES, "CHANGES": "1.0\n"})
    history.commit("Break", {"src/a": BROKEN, "CHANGES": "faster\n1.0\n"})
    history.commit("Go on", {"CHANGES": "smaller\nfaster\n1.0\n"})

    revert = investigate(tmp_path, history, good, "main", SCRIPT).findings[0].revert

    assert (revert.outcome, revert.conflict) == ("cures", "CHANGES")


def test_a_fix_in_a_submodule_is_applied_to_the_broken_end(tmp_path):
    dep, history = History(tmp_path / "dep"), History(tmp_path / "app")
    dep.commit("Start", {"a": BROKEN})
    bad = history.commit("Start", {"src": dep.pin()})
    dep.commit("Add", {"a": BROKEN + "more\n"})
    dep.commit("Fix", {"a": LINES + "more\n"})
    history.commit("Bump", {"src": dep.pin()})
    dep.done()

    result = investigate(tmp_path, history, "main", bad, "! grep -q bug src/a")

    revert = result.findings[0].revert
    assert (revert.outcome, revert.onto, revert.failures) == ("cures", bad, 0)
    assert revert.summary.startswith("Applying the fix cures the bad end")
