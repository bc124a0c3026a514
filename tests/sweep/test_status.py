from bisector.report.result import Dependency, Finding, Result
from bisector.sweep.state import answer_digest
from bisector.sweep.status import status_of
from bisector.sweep.suite import read_suite
from tests.support.running import bisector
from tests.support.sweeping import HANGS, IS_BROKEN, Suite, wait_for


def names(status):
    return [[row["issue"] for row in status[part]] for part in ("done", "running", "left")]


def test_status_follows_a_sweep_and_is_not_fooled_when_it_is_killed(tmp_path):
    suite = Suite(tmp_path)
    suite.add("a")
    suite.add("b", HANGS)
    suite.add("c")

    def is_on_b():
        running = status_of(suite.cache).running
        return any(row.issue == "b" and "repro" in note.doing for row, note in running)

    with suite.started() as process:
        wait_for(is_on_b)
        status = suite.json("status")
        assert (names(status), status["sweeps"]) == ([["a"], ["b"], ["c"]], 1)
        assert status["running"][0]["progress"]["pid"] == process.pid
        text = bisector(tmp_path, "status", status=0).stdout
        assert "Running the repro on" in text
        assert "1 done, 1 running, 1 left. 1 sweep under way." in text
    status = suite.json("status")
    assert (names(status), status["sweeps"]) == ([["a"], [], ["b", "c"]], 0)
    suite.sweep(only=["a"])
    assert list((suite.cache.root / "running").glob("[!.]*")) == []


def test_a_given_repository_completes_a_recipe_that_has_none(tmp_path):
    (tmp_path / "7").mkdir()
    (tmp_path / "7/recipe.toml").write_text('source.bad = "v1"\nrepro.command = "true"')
    (member,) = read_suite(tmp_path, repo="https://example.org/app")
    assert member.recipe.source.repo == "https://example.org/app"


def test_another_release_to_blame_is_another_answer():
    def blaming(version):
        package = Dependency(name="lib", before="1.0", after=version)
        finding = Finding(kind="first-bad", status="dependency", dependency=package)
        return answer_digest(Result(issue="7", state="answered", findings=[finding]))

    assert blaming("2.0") == blaming("2.0") != blaming("3.0")


def test_status_lists_a_plain_run_and_recipes_that_no_sweep_has_seen(tmp_path):
    suite = Suite(tmp_path)
    assert "Nothing has run" in bisector(tmp_path, "status", status=0).stdout
    assert not suite.cache.root.exists()
    ends = ("--repo", suite.history, "--good", "1.0", "--bad", "2.0", "--confidence=0.6")
    bisector(tmp_path, "run", *ends, "--", "sh", "-c", IS_BROKEN, status=0)
    suite.add("new")
    status = suite.json("status", "--recipes", suite.folder)
    assert [row["first_bad"]["commit"] for row in status["done"]] == [suite.culprit]
    assert names(status)[2] == ["new"]
