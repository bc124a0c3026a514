"""A red suite: how each failing test is sorted, and what the search costs."""

import pytest

from tests.support.history import History
from tests.support.running import bisector, investigate, run_json
from tests.support.suites import Behaviour, SimulatedSuite

PASSING = {f"passes{n}": Behaviour() for n in range(12)}
JUNIT = {"command": ["true"], "junit": "report.xml"}


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """Commit n adds the file `n`. The file `gap` is there from 12 to 14."""
    history = History(tmp_path_factory.mktemp("suite"))
    gap = {12: {"gap": "\n"}, 15: {"gap": None}}
    history.line = [history.commit(files={str(n): f"{n}\n"} | gap.get(n, {})) for n in range(33)]
    return history.done()


@pytest.fixture
def search(tmp_path, history):
    def once(tests, good=0, bad=32, *, home="home", can_select=True, width=1, **settings):
        suite = SimulatedSuite(tests | PASSING, can_select=can_select, width=width)
        ends = (None if good is None else history.line[good], history.line[bad])
        result = investigate(
            tmp_path / home, history, *ends, None, executor=suite, **{"repro": JUNIT} | settings
        )
        return result, suite

    return once


def fates(result, history):
    places = {commit: at for at, commit in enumerate(history.line)}
    return {test.name: (test.status, places.get(test.commit)) for test in result.tests}


@pytest.mark.parametrize(
    "how", [{}, {"can_select": False}, {"good": None}, {"width": 3}], ids=lambda how: "".join(how)
)
def test_each_failing_test_is_sorted(search, history, tmp_path, how):
    tests = {
        "early": Behaviour("5"),
        "late": Behaviour("27"),
        "late too": Behaviour("27"),
        "new, then broken": Behaviour("27", exists_with="9"),
        "born failing": Behaviour("0", exists_with="20"),
        "always": Behaviour("0"),
        "flaky": Behaviour(alarms=0.7),
        "made flaky": Behaviour("22", rate=0.7),
        "hidden": Behaviour("13", skipped_with="gap"),
    }

    result, _ = search(tests, **how)

    assert fates(result, history) == {
        "early": ("broken", 5),
        "late": ("broken", 27),
        "late too": ("broken", 27),
        "new, then broken": ("broken", 27),
        "born failing": ("since-added", 20),
        "always": ("fails-at-good", None),
        "flaky": ("flaky", None),
        "made flaky": ("made-flaky", 22),
        "hidden": ("unsettled", None),
    }
    assert [(each.candidates, each.tests) for each in result.findings] == [
        ([history.line[5]], ["early"]),
        (history.line[12:16], ["hidden"]),
        ([history.line[22]], ["made flaky"]),
        ([history.line[27]], ["late", "late too", "new, then broken"]),
    ]
    assert all(each.confidence >= 0.99 for each in result.findings if each.commit)
    write_up = (tmp_path / "home/out/test/report.md").read_text()
    assert "cures all 3" in write_up
    assert all(f"`{name}`" in write_up for name in tests)


def test_tests_that_break_together_cost_no_more_than_one(search):
    _, one = search({"a": Behaviour("11")}, home="one")
    result, many = search({f"a{n}": Behaviour("11") for n in range(30)}, home="many")
    assert len(result.findings[0].tests) == 30
    assert len(many.probes) <= len(one.probes)


def test_only_the_first_runs_are_of_the_whole_suite(search):
    _, suite = search({"a": Behaviour("5"), "b": Behaviour("27")})
    assert [probe.tests for probe, _ in suite.probes[:3]] == [()] * 3
    assert {probe.tests for probe, _ in suite.probes[3:]} == {
        ("a", "b"),
        ("b", "a"),
        ("a",),
        ("b",),
    }


@pytest.mark.parametrize("steady", [False, True])
def test_a_test_is_searched_with_the_one_that_it_depends_on(search, history, steady):
    tests = {
        **{f"other{n}": Behaviour() for n in range(9)},
        "polluter": Behaviour(),
        "failing polluter": Behaviour("3"),
        "preparer": Behaviour(),
        "victim": Behaviour("8", only_after="polluter"),
        "second victim": Behaviour("17", only_after="failing polluter"),
        "prepared": Behaviour("25", needs="preparer"),
    }

    result, _ = search(tests, search={"steady": steady})

    assert {name: at for name, (_, at) in fates(result, history).items()} == {
        "failing polluter": 3, "victim": 8, "second victim": 17, "prepared": 25
    }  # fmt: skip
    assert [test.needs for test in result.tests] == [
        [],
        ["polluter"],
        ["failing polluter"],
        ["preparer"],
    ]


def test_the_fix_of_each_test_is_found(search, history):
    result, _ = search({"a": Behaviour("gap")}, good=32, bad=13)
    assert [(each.kind, each.commit) for each in result.findings] == [
        ("first-fixed", history.line[15])
    ]


def test_many_flaky_tests_convict_nobody(search):
    result, _ = search({f"flaky{n}": Behaviour(alarms=0.5) for n in range(300)})
    assert {test.status for test in result.tests} <= {"flaky", "fails-at-good"}
    assert [each.commit for each in result.findings] == [None]
    assert result.state == "inconclusive"


def test_a_stopped_search_gives_ranges_and_goes_on(search, history):
    tests = {"a": Behaviour("5"), "b": Behaviour("27")}
    stopped, first = search(tests, options={"max_runs": 8})
    result, second = search(tests)
    _, whole = search(tests, home="at once")

    for test, culprit in zip(stopped.tests, (5, 27), strict=True):
        before, after = map(history.line.index, test.between)
        assert before < culprit <= after < before + 32
    assert fates(result, history) == {"a": ("broken", 5), "b": ("broken", 27)}
    assert len(first.probes) + len(second.probes) <= len(whole.probes) + 2


@pytest.mark.parametrize("good", [0, None])
def test_a_known_culprit_is_only_proved_again(search, history, good):
    tests = {"a": Behaviour("5"), "b": Behaviour("11")}
    search(tests, good, bad=30, search={"steady": True})
    # Another command has none of the stored runs, as after an upgrade of the test runner.
    repro = JUNIT | {"command": ["true", "again"]}
    result, suite = search(tests, good, bad=32, repro=repro, search={"steady": True})

    assert fates(result, history) == {"a": ("broken", 5), "b": ("broken", 11)}
    tested = {history.line.index(probe.target.commit) for probe, _ in suite.probes}
    assert {at for at in tested if at <= 5} <= {0, 4, 5}


def test_pytest_with_a_submodule_a_broken_import_and_hunks(tmp_path):
    library = History(tmp_path / "library")
    library.commit(files={"size": "1"})
    app = History(tmp_path / "app")
    tests = {
        "tests/test_a.py": "def test_size(): assert open('library/size').read() == '1'\n",
        "tests/test_b.py": "from app import load\ndef test_load(): load()\n",
    }
    good = app.commit(files={"app.py": "def load(): pass\n", "library": library.pin(), **tests})
    inner = library.commit(files={"size": "2"})
    library.commit()
    outer = app.commit(files={"library": library.done().pin()})
    renamed = app.commit(files={"app.py": "def read(): pass\n", "other.py": "\n"})
    ends = ("--repo", app.done(), "--good", good, "--bad", "main", "--steady")

    result = run_json(tmp_path, *ends, "--hunks", "--no-revert", "--pytest", "tests")

    first, second = result["findings"]
    assert (first["commit"], first["submodule"]["commit"]) == (outer, inner)
    assert first["tests"] == ["tests/test_a.py::test_size"]
    assert (second["commit"], second["tests"]) == (renamed, ["tests/test_b.py"])
    assert [hunk["path"] for hunk in second["hunks"]] == ["app.py"]


def test_a_report_does_not_go_with_a_signature(tmp_path, history):
    words = (
        "--repo",
        history,
        "--bad",
        "main",
        "--junit",
        "r.xml",
        "--signature",
        "x",
        "--",
        "true",
    )
    assert "--junit" in bisector(tmp_path, "run", *words, status=2).stderr
