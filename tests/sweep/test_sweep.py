"""What a sweep works on, and what it leaves alone."""

import json
import shutil
from contextlib import contextmanager

import psutil
import pytest

from bisector.context import Options
from bisector.errors import UsageError
from bisector.probe.local import in_process
from bisector.progress import Progress
from bisector.store.database import Database
from bisector.sweep.sweep import Scope, sweep
from tests.support.history import git
from tests.support.running import bisector
from tests.support.sweeping import CONFIDENCE, Suite

RELEASES_ONLY = {"releases_only": True}


@pytest.fixture
def suite(tmp_path):
    return Suite(tmp_path)


def test_a_finished_issue_is_left_alone_until_its_recipe_changes(suite):
    suite.add("a")
    first = suite.sweep()
    assert (first.exit_status, [change.issue for change in first.changes]) == (0, ["a"])
    assert suite.index()["a"]["first_bad"]["commit"] == suite.culprit
    assert suite.culprit[:10] in (suite.out / "index.html").read_text()

    suite.history.commit()
    suite.history.done()
    suite.add("a", top='title = "A better title"')
    idle = suite.sweep()
    assert (idle.exit_status, idle.worked_on, idle.changes) == (0, [], [])
    assert "A better title" in (suite.out / "a/report.html").read_text()

    suite.add("a", "false")
    changed = suite.sweep()
    assert (changed.exit_status, changed.worked_on) == (1, ["a"])
    assert [(c.previous_state, c.now.state) for c in changed.changes] == [
        ("answered", "inconclusive")
    ]
    assert suite.sweep().worked_on == []


def test_an_end_that_is_a_branch_is_watched(suite):
    suite.add("a", good="main", bad="2.0")
    suite.history.commit()
    suite.history.done()
    assert suite.sweep().exit_status == 1
    assert suite.sweep().worked_on == []
    fix = suite.fix()
    assert suite.sweep().exit_status == 0
    assert suite.index()["a"]["first_fixed"]["commit"] == fix


def test_still_broken_is_tried_again_at_a_new_head_and_then_left_alone(suite):
    suite.add_with_releases("a")
    suite.sweep()
    assert suite.index()["a"]["first_fixed"]["status"] == "still-broken"
    assert suite.sweep().worked_on == []

    suite.history.commit()
    suite.history.done()
    same = suite.sweep()
    assert (suite.turns(), same.changes) == (["a source"], [])

    fix = suite.fix()
    assert len(suite.sweep().changes) == 1
    assert suite.index()["a"]["first_fixed"]["commit"] == fix
    suite.history.commit()
    suite.history.done()
    assert suite.sweep().worked_on == []


def test_a_new_release_counts_when_it_is_listed_or_followed(suite):
    suite.add_with_releases("listed")
    suite.add_with_releases("followed", follow=True)
    suite.sweep(options=RELEASES_ONLY)
    suite.publish("2.1", "broken")
    suite.publish("10.0", "fine")
    assert [change.issue for change in suite.sweep(options=RELEASES_ONLY).changes] == ["followed"]
    assert suite.index()["followed"]["first_fixed"]["ends"] == ["2.1", "10.0"]

    suite.add_with_releases("listed", ["1.0", "2.0", "10.0"])
    assert suite.sweep(options=RELEASES_ONLY).worked_on == ["listed"]
    assert suite.index()["listed"]["first_fixed"]["ends"] == ["2.0", "10.0"]


def test_a_followed_package_index_is_watched(suite, monkeypatch):
    suite.add_with_releases("a", follow=True)
    file = suite.folder / "a/recipe.toml"
    lines = file.read_text().splitlines(keepends=True)
    file.write_text("".join(line for line in lines if "find_links" not in line))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("UV_FIND_LINKS", str(suite.home / "wheels"))
    suite.sweep(options=RELEASES_ONLY)
    assert suite.sweep(options=RELEASES_ONLY).worked_on == []
    suite.publish("3.0", "fine")
    suite.sweep(options=RELEASES_ONLY)
    assert any("as release 3.0 appeared" in line for line in suite.progress.lines)
    assert suite.index()["a"]["first_fixed"]["ends"] == ["2.0", "3.0"]


def test_releases_come_first_and_then_the_cheapest_search(suite):
    suite.history.commits(8)
    suite.history.done()
    suite.add("a-long", bad="main")
    suite.add("b-short")
    suite.add_with_releases("c-released")
    assert suite.sweep().exit_status == 0
    order = ["c-released releases", "b-short source", "a-long source", "c-released source"]
    assert suite.turns() == order


def test_releases_only_neither_searches_nor_gives_up_a_fuller_answer(suite):
    suite.add_with_releases("a")
    suite.add("b")
    assert suite.sweep(options=RELEASES_ONLY).exit_status == 0
    assert suite.states() == {"a": "answered", "b": "not-started"}
    shutil.copytree(suite.history.folder, suite.home / "clone")
    suite.sweep(only=["a"], repo=str(suite.home / "clone"))
    assert suite.turns() == ["a source"]
    assert suite.sweep(options=RELEASES_ONLY).worked_on == []
    assert suite.index()["a"]["first_bad"]["commit"] == suite.culprit


def test_more_confidence_reopens_an_answer_and_less_does_not(suite):
    suite.add("a")
    suite.sweep()
    assert suite.sweep(options={"confidence": 0.55}).worked_on == []
    assert suite.sweep(options={"confidence": 0.99}).worked_on == ["a"]
    assert suite.index()["a"]["first_bad"]["confidence"] >= 0.99


def test_deleted_write_ups_come_back_from_the_store(suite):
    suite.add("a")
    suite.sweep()
    before = {path: path.read_bytes() for path in (suite.out / "a").rglob("*") if path.is_file()}
    for remove in (lambda: shutil.rmtree(suite.out), (suite.out / "a/report.md").unlink):
        remove()
        assert suite.sweep().worked_on == []
        assert {path: path.read_bytes() for path in before} == before


def test_a_result_that_another_command_replaced_is_put_right_without_a_run(suite):
    file = suite.add("a")
    suite.sweep()
    bisector(suite.home, "run", "--recipe", file, "--", "false", status=1)
    observations = suite.observations()
    assert suite.sweep().changes == []
    assert suite.observations() == observations
    assert json.loads((suite.out / "a/result.json").read_text())["state"] == "answered"


def test_broken_recipes_do_not_stop_the_others_and_are_told_once(suite):
    suite.add("a-syntax").write_text("[source")
    suite.add("b-revision", bad="no-such-tag")
    suite.add("c-twin", top='issue = "z"')
    suite.add("z")
    swept = suite.sweep()
    assert (swept.exit_status, len(swept.changes)) == (2, 4)
    assert list(suite.states().values()) == ["error", "error", "error", "answered"]
    assert "no-such-tag" in suite.index()["b-revision"]["headline"]
    again = suite.sweep()
    assert (again.exit_status, again.changes) == (2, [])
    assert suite.sweep(only=["z"]).exit_status == 0

    suite.add("a-syntax")
    for name in ("b-revision", "c-twin"):
        shutil.rmtree(suite.folder / name)
    mended = suite.sweep()
    assert [(c.issue, c.now and c.now.state) for c in mended.changes] == [
        ("a-syntax", "answered"),
        ("b-revision", None),
        ("c-twin", None),
    ]
    assert (mended.exit_status, suite.sweep().changes) == (0, [])


def test_a_repository_that_cannot_be_read_does_not_undo_an_answer(suite):
    suite.add("a")
    suite.sweep()
    shutil.rmtree(suite.history.folder / ".git")
    swept = suite.sweep()
    assert (swept.exit_status, swept.changes) == (0, [])
    assert any("go unseen" in line for line in suite.progress.lines)


def test_probes_go_to_the_given_prober_and_its_crash_costs_one_issue(suite):
    @contextmanager
    def executor(context, recipe):
        if recipe.issue == "a":
            raise RuntimeError("no workers")
        with in_process(context, recipe) as inner:
            yield inner

    suite.add("a")
    suite.add("b")
    given = (Scope(suite.folder), suite.cache, suite.out, Options(CONFIDENCE), Progress())
    assert sweep(*given, executor=executor).exit_status == 3
    assert suite.states() == {"a": "error", "b": "answered"}
    assert (suite.sweep().worked_on, suite.states()["a"]) == (["a"], "answered")


def test_a_sweep_that_works_leaks_no_process_or_descriptor(suite):
    me = psutil.Process()
    suite.add("a")
    suite.sweep()
    before = (me.num_fds(), me.children(recursive=True))
    suite.add("c", bad="no-such-tag")
    suite.add_with_releases("d")
    assert len(suite.sweep().worked_on) == 2
    assert me.num_fds() <= before[0]
    assert set(me.children(recursive=True)) <= set(before[1])


@pytest.mark.parametrize("record", [("sweep", "other"), ("sweep-news", "all")])
def test_newer_sweep_state_is_refused_before_any_work(suite, record):
    suite.add("a")
    with Database(suite.cache) as database:
        database.put(*record, {"format": 2})
    with pytest.raises(UsageError, match="has format 2, and this bisector reads up to 1"):
        suite.sweep()
    assert suite.observations() == 0


def test_a_newer_write_up_is_refused_and_kept(suite):
    suite.add("a")
    suite.sweep()
    (suite.out / "a/result.json").write_text('{"format": 2}')
    assert suite.sweep().exit_status == 2
    assert "has format 2" in suite.index()["a"]["headline"]
    assert (suite.out / "a/result.json").read_text() == '{"format": 2}'


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--budget", "soon"], "not a positive duration"),
        (["--only", "abd"], "Did you mean 'abc'?"),
        (["--recipes", "app"], "holds no recipe"),
    ],
)
def test_wrong_usage(suite, words, complaint):
    suite.add("abc")
    recipes = [] if "--recipes" in words else ["--recipes", suite.folder]
    done = bisector(suite.home, "sweep", *recipes, *words, status=2)
    assert complaint in done.stderr


def test_an_edit_of_a_script_that_the_build_names_reopens_an_answer(suite):
    script = suite.home / "build.sh"
    script.write_text("echo fine > app.py\n")
    file = suite.add("a")
    file.write_text(f'{file.read_text()}[build]\ncommand = "sh {script}"\n')
    suite.sweep()
    assert (suite.states(), suite.sweep().worked_on) == ({"a": "inconclusive"}, [])
    script.write_text("true\n")
    suite.sweep()
    assert suite.states() == {"a": "answered"}


def test_a_deleted_patch_comes_back_from_the_store(suite):
    suite.add("a", top="[search]\nhunks = true")
    suite.sweep()
    (suite.out / "a/hunks.patch").unlink()
    assert suite.sweep().worked_on == []
    assert "broken" in (suite.out / "a/hunks.patch").read_text()


def test_a_range_is_reopened_once_when_its_archives_have_come(suite):
    def archive(revision):
        commit = git(suite.history.folder, "rev-parse", revision)
        git(suite.history.folder, "archive", "-o", f"{suite.home}/{commit}.tar", commit)

    file = suite.add("a", '! grep -q broken "$BISECTOR_BUILD/app.py"')
    template = f'prebuilt = "{suite.home}/{{commit}}.tar"\n[repro]'
    file.write_text(file.read_text().replace("[repro]", template))
    archive("1.0")
    archive("2.0")
    suite.sweep()
    assert (suite.states(), suite.sweep().worked_on) == ({"a": "inconclusive"}, [])
    archive(suite.culprit)
    suite.sweep()
    assert suite.index()["a"]["first_bad"]["commit"] == suite.culprit
