"""Skips, cherry-picks, patches, and a `git bisect` that is under way."""

import pytest

from tests.support.history import History, git
from tests.support.running import run_json

PASSES_BEFORE_5 = ("--steady", "--", "sh", "-c", "test $(cat n) -lt 5")


@pytest.fixture
def app(tmp_path):
    history = History(tmp_path / "app")
    history.line = [history.commit(files={"n": f"{n}\n", "tool": "broken\n"}) for n in range(8)]
    history.branch("mend", history.line[0])
    history.commit("Mend the tool", {"tool": "works\n"}, on="mend")
    return history.done()


def ends(app):
    return "--repo", app, "--good", app.line[0], "--bad", app.line[-1]


def test_a_skip_leaves_a_range_and_does_not_outlive_its_option(tmp_path, app):
    skip = ("--skip", f"{app.line[3]}..{app.line[5]}")
    (finding,) = run_json(tmp_path, *ends(app), *skip, *PASSES_BEFORE_5, status=1)["findings"]
    assert sorted(finding["candidates"]) == sorted(app.line[4:7])
    assert run_json(tmp_path, *ends(app), *PASSES_BEFORE_5)["findings"][0]["commit"] == app.line[5]


@pytest.mark.parametrize("change", [("--cherry-pick", "mend"), ("--patch", "mend.patch")])
def test_runs_with_a_change_are_not_mixed_with_those_without(tmp_path, app, change):
    git(app.folder, "diff", f"--output={tmp_path}/mend.patch", "mend~", "mend")
    repro = ("--steady", "--", "sh", "-c", "grep -q works tool && test $(cat n) -lt 5")
    run_json(tmp_path, *ends(app), *repro, status=1)
    assert run_json(tmp_path, *ends(app), *change, *repro)["findings"][0]["commit"] == app.line[5]


def test_the_commit_at_which_a_patch_stops_fitting_is_not_blamed(tmp_path, app):
    app.line.append(app.commit(files={"tool": "still broken\n"}))
    repro = ("--cherry-pick", "mend", "--steady", "--", "grep", "-q", "works", "tool")
    (finding,) = run_json(tmp_path, *ends(app.done()), *repro, status=1)["findings"]
    assert finding["commit"] is None
    assert "did not fit" in " ".join(finding["warnings"])


@pytest.mark.parametrize(
    ("old", "new", "test", "kind"),
    [("good", "bad", "-lt", "first-bad"), ("broken", "fixed", "-ge", "first-fixed")],
)
def test_git_bisects_marks_are_taken_up_and_left_alone(tmp_path, app, old, new, test, kind):
    git(app.folder, "bisect", "start", f"--term-old={old}", f"--term-new={new}")
    for term, at in [(new, 7), (old, 0), (old, 2), ("skip", 3), (new, 6)]:
        git(app.folder, "bisect", term, app.line[at])
    before = git(app.folder, "bisect", "log"), git(app.folder, "rev-parse", "HEAD")
    result = run_json(
        tmp_path, "--steady", "--", "sh", "-c", f"test $(cat n) {test} 5", cwd=app.folder
    )
    assert [(each["kind"], each["commit"]) for each in result["findings"]] == [(kind, app.line[5])]
    ran = {each["revision"] for each in result["evidence"] if each["bugs"] or each["passes"]}
    assert ran.isdisjoint(app.line[at] for at in (0, 1, 3, 7))
    assert (git(app.folder, "bisect", "log"), git(app.folder, "rev-parse", "HEAD")) == before
