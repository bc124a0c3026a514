"""Searches for a change in a number, on real repositories. Most numbers are exact, for speed."""

import pytest

from bisector.errors import UsageError
from bisector.predicates import predicate_for
from bisector.recipe.loading import recipe_from
from bisector.report.summary import headline
from bisector.store.cache import Cache
from bisector.store.database import Database
from tests.support.history import History
from tests.support.projects import APP, main_c, project, tune
from tests.support.running import bisector, investigate, run_json

SIZE = {"measure_output": r"size: (\S+)"}
ADD_UP = "test ! -e broken && echo \"size: $(cat parts/* | awk '{ n += $1 } END { print n }')\""


@pytest.fixture
def history(tmp_path):
    history = History(tmp_path / "repo")
    history.commit("Start", {"parts/base": "1000\n"})
    history.tag("v1")
    return history


def measure(tmp_path, history, good="v1", bad="main", command=ADD_UP, repro=SIZE, **settings):
    return investigate(tmp_path, history, good, bad, command, repro=repro, **settings)


def steps_of(result):
    return [(f.kind, f.commit, f.measure.before, f.measure.after) for f in result.findings]


def test_each_step_is_a_finding_also_inside_a_merge(tmp_path, history):
    history.commits(2)
    first = history.commit("Grow", {"parts/a": "200\n"})
    history.branch("topic")
    history.commits(2, on="topic")
    second = history.commit("Grow more", {"parts/b": "600\n"}, on="topic")
    history.commits(1, on="topic")
    history.commits(2)
    merge = history.merge("topic")
    history.commits(2)
    result = measure(tmp_path, history)
    assert steps_of(result) == [("first-bad", first, 1000, 1200), ("first-bad", second, 1200, 1800)]
    assert [commit.commit for commit in result.findings[1].merges] == [merge]
    assert all(finding.confidence >= 0.99 for finding in result.findings)
    assert result.state == "answered"
    assert f"The number is 20% higher since {first[:10]}" in headline(result)
    page = (tmp_path / "out/test/report.html").read_text()
    assert f"inside the merge {merge[:10]}" in page
    assert "1,800" in (tmp_path / "out/test/report.md").read_text()
    again = measure(tmp_path, history)
    assert steps_of(again) == steps_of(result)
    assert again.stats.runs == 2  # Each end, to see that the stored numbers still hold.


def test_an_interrupted_search_for_a_fix_goes_on(tmp_path, history):
    history.commits(5)
    fix = history.commit("Shrink", {"parts/base": "0\n"})
    history.commits(6)
    ends = {"good": "main", "bad": "v1"}
    options = {"max_runs": 11, "confirms_stored_runs": False}
    stopped = measure(tmp_path, history, **ends, options=options)
    (finding,) = stopped.findings
    assert (finding.status, finding.commit) == ("unfinished", None)
    assert fix in finding.candidates
    assert len(finding.candidates) < 12
    result = measure(tmp_path, history, **ends, options=options | {"max_runs": 20})
    assert steps_of(result) == [("first-fixed", fix, 1000, 0)]
    assert result.total.runs == stopped.stats.runs + result.stats.runs < 26


def test_ends_that_do_not_differ_stop_the_search(tmp_path, history):
    history.commits(8)
    result = measure(tmp_path, history)
    assert [finding.status for finding in result.findings] == ["no-difference"]
    assert (result.stats.revisions, result.stats.runs) == (2, 8)
    assert headline(result).endswith("between v1 and main: it is 1,000 at both.")


def test_a_creep_blames_nobody(tmp_path, history):
    for number in range(1, 25):
        history.commit("Grow a little", {"parts/base": f"{1000 + 10 * number}\n"})
    result = measure(tmp_path, history, search={"steady": True})
    (finding,) = result.findings
    assert (finding.status, finding.commit, finding.measure.shape) == ("range", None, "creep")
    assert "24% higher by a slow creep over 24 commits" in headline(result)


def test_untestable_revisions_stay_candidates(tmp_path, history):
    history.commits(3)
    hidden = [history.commit("Break", {"broken": ""}), history.commit("Grow", {"parts/a": "90\n"})]
    hidden.append(history.commit("Mend", {"broken": None}))
    history.commits(2)
    history.commit("Break again", {"broken": ""})
    (finding,) = measure(tmp_path, history, search={"steady": True}).findings
    assert (finding.status, finding.commit, finding.candidates) == ("range", None, hidden)
    assert any("The search moved inwards" in warning for warning in finding.warnings)


def test_a_merge_is_not_named_for_what_its_branch_gained_bit_by_bit(tmp_path, history):
    history.branch("topic")
    grown = [
        history.commit(f"Grow {at}", {f"parts/{at}": "500\n" if at == 8 else "25\n"}, on="topic")
        for at in range(30)
    ]
    history.commits(2)
    history.merge("topic")
    history.commits(2)
    findings = measure(tmp_path, history).findings
    assert [finding.commit for finding in findings if finding.commit] == [grown[8]]
    assert any(set(grown) <= set(finding.candidates) for finding in findings)


def test_a_merge_is_named_when_neither_side_has_the_step(tmp_path, history):
    history.branch("topic")
    history.commits(2, on="topic")
    history.commits(1)
    merge = history.merge("topic", files={"parts/evil": "500\n"})
    result = measure(tmp_path, history, search={"steady": True})
    assert steps_of(result) == [("first-bad", merge, 1000, 1500)]


def test_ends_on_two_branches_and_a_step_in_a_submodule(tmp_path, history):
    library = History(tmp_path / "library")
    library.commit("Start", {"part": "0\n"})
    history.commit("Add the library", {"lib": library.pin()})
    library.commits(2)
    culprit = library.commit("Grow", {"part": "300\n"})
    library.commits(1)
    library.done()
    history.branch("stable")
    history.commit("Share a change", {"parts/a": "100\n"}, on="stable")
    history.commit("Share a change", {"parts/a": "100\n", "notes/x": ""})
    bump = history.commit("Update the library", {"lib": library.pin()})
    command = ADD_UP.replace("parts/*", "parts/* lib/part")
    result = measure(tmp_path, history, "stable", command=command, search={"steady": True})
    assert steps_of(result) == [("first-bad", bump, 1100, 1400)]
    assert result.findings[0].submodule.commit == culprit


def test_growth_in_memory_is_found_from_the_command_line(tmp_path, history):
    history.commits(1)
    culprit = history.commit("Use a large buffer", {"parts/base": "30000000\n"})
    history.commits(1)
    command = "dd if=/dev/zero of=/dev/null count=1 bs=$(cat parts/base)"
    ends = ["--repo", history.done(), "--good", "v1", "--bad", "main"]
    result = run_json(tmp_path, *ends, "--measure", "memory", "--", "sh", "-c", command)
    (finding,) = result["findings"]
    assert finding["commit"] == culprit
    assert finding["measure"]["before"] < 5e6 < 30e6 < finding["measure"]["after"] < 35e6


@pytest.mark.parametrize(
    ("command", "complaint"),
    [
        ("echo weight: 3", "at neither end: nothing matches. .* ends with 'weight: 3'"),
        ("echo size: big", "the first group captures 'big'"),
        ("echo size: 3; exit 1", "fails at both ends"),
    ],
)
def test_a_command_that_gives_no_number_is_refused(tmp_path, history, command, complaint):
    history.commits(1)
    with pytest.raises(UsageError, match=complaint):
        measure(tmp_path, history, command=command)


@pytest.mark.parametrize(
    "tables",
    [
        {"search": {"hunks": True}},
        {"repro": {"command": ["true"], "measure": "cpu", "signatures": ["slow"]}},
    ],
)
def test_what_cannot_be_measured_is_refused(tables):
    source, repro = {"repo": ".", "good": "a", "bad": "b"}, {"command": ["true"], "measure": "cpu"}
    recipe = recipe_from({"issue": "test", "source": source, "repro": repro} | tables)
    with pytest.raises(UsageError, match="measure"):
        predicate_for(recipe).check(recipe)


def test_interleaved_runs_build_each_revision_once(tmp_path):
    history = project(tmp_path / "repo", files={"src/main.c": main_c('puts("size: 10");')})
    history.tag("v1")
    tune(history, 1)
    culprit = history.commit("Grow", {"src/main.c": main_c('puts("size: 20");')})
    result = measure(tmp_path, history, command=APP, build={"slim": True})
    (finding,) = result.findings
    assert (finding.commit, finding.proof) == (culprit, "whole")
    with Database(Cache(tmp_path / "cache")) as database:
        (key,) = {name.split()[0] for name in database.names("measurements")}
        runs = [seen for _, seen in database.observations(key)]
    assert not any(seen.slim for seen in runs)
    assert sum(seen.compiled for seen in runs) <= 4 < len(runs)  # One is built again from clean.


def test_a_stale_incremental_build_does_not_decide(tmp_path, history):
    history.commits(2)
    culprit = history.commit("Grow", {"parts/base": "2000\n"})
    history.commits(3)
    build = {"command": "test -e size || cp parts/base size"}
    command = 'echo "size: $(cat size)"'
    result = measure(tmp_path, history, command=command, build=build, search={"steady": True})
    assert steps_of(result) == [("first-bad", culprit, 1000, 2000)]


def test_stored_numbers_are_set_aside_when_the_machine_gives_others(tmp_path, history):
    culprit = history.commit("Grow", {"parts/a": "100\n"})
    history.commits(1)
    (offset := tmp_path / "tools/offset").parent.mkdir()
    repro = SIZE | {"pass_env": [f"OFFSET_PATH={offset.parent}"]}
    command = ADD_UP.replace("parts/*", "parts/* $OFFSET_PATH/offset")
    for number in (0, 500):
        offset.write_text(f"{number}\n")
        result = measure(tmp_path, history, command=command, repro=repro, search={"steady": True})
        assert steps_of(result) == [("first-bad", culprit, 1000 + number, 1100 + number)]


def test_a_step_back_is_a_fix_with_its_own_ends(tmp_path, history):
    grown = history.commit("Grow", {"parts/a": "900\n"})
    shrunk = history.commit("Shrink", {"parts/a": "400\n"})
    result = measure(tmp_path, history, search={"steady": True})
    expected = [("first-bad", grown, 1000, 1900), ("first-fixed", shrunk, 1900, 1400)]
    assert steps_of(result) == expected
    assert (result.findings[1].bad.commit, result.findings[1].good.commit) == (grown, shrunk)


def test_an_option_that_cannot_be_measured_is_refused_too(tmp_path, history):
    ends = ["--repo", history.done(), "--good", "v1", "--bad", "main"]
    done = bisector(tmp_path, "run", *ends, "--measure", "cpu", "--hunks", "--", "true", status=2)
    assert "not a measurement" in done.stderr


def test_a_step_that_was_undone_is_no_finding(tmp_path, history):
    history.commit("Grow", {"parts/a": "500\n"})
    history.commits(7)
    history.commit("Shrink", {"parts/a": None})
    history.commits(3)
    again = history.commit("Grow again", {"parts/b": "500\n"})
    history.commits(2)
    result = measure(tmp_path, history, search={"steady": True})
    assert steps_of(result) == [("first-bad", again, 1000, 1500)]


def test_a_good_end_is_found_by_walking_back(tmp_path, history):
    history.commits(9)
    culprit = history.commit("Grow", {"parts/a": "500\n"})
    history.commits(6)
    result = measure(tmp_path, history, good=None, search={"steady": True})
    assert steps_of(result) == [("first-bad", culprit, 1000, 1500)]
