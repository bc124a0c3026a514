"""What a release stored opens whole in every later one. Never regenerate a released sample."""

import json
import shutil

import pytest

import bisector as package
from tests.compatibility import sample
from tests.compatibility.sample import assert_no_new_search, holds, read_observations
from tests.support.history import History, git
from tests.support.running import bisector, run_json

FORMAT_1 = sample.SAMPLES / "format_1"


def make_history(home):
    """Its hashes are the same each time, and so are those in the sample."""
    app = History(home / "app")
    app.tag("v1", app.commit())
    app.commit("Break it", {"bug": "heap corrupted\n"})
    app.tag("v2", app.commit())
    app.done()


def test_a_search_without_builds(tmp_path):
    sample.load_database(tmp_path, (FORMAT_1 / "database.sql").read_text())
    stored = json.loads((FORMAT_1 / "result.json").read_text())
    observations = read_observations(tmp_path)

    assert holds(json.loads(bisector(tmp_path, "report", "7", "--json", status=0).stdout), stored)
    assert "heap corrupted" in (tmp_path / "out/7" / stored["evidence"][0]["log"]).read_text()
    assert json.loads(bisector(tmp_path, "status", "--json").stdout)["done"][0]["issue"] == "7"

    shutil.copytree(FORMAT_1 / "recipes", tmp_path / "recipes")
    shutil.copy(FORMAT_1 / "result.json", tmp_path / "out/7")
    make_history(tmp_path)
    again = run_json(tmp_path, "--issue", "7")
    culprit = stored["findings"][0]["commit"]
    assert again["findings"][0]["commit"] == culprit
    deciding = [culprit, git(tmp_path / "app", "rev-parse", f"{culprit}^")]
    assert_no_new_search(tmp_path, observations, again, deciding)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Restore what a sweep of release 1.0.0 left behind, with builds and releases."""
    for name, value in sample.compiler_variables().items():
        monkeypatch.setenv(name, value)
    project = sample.restore(tmp_path)
    project.observations = read_observations(tmp_path)
    return project


def sweep(home, *options):
    printed = bisector(home, "sweep", "--recipes", home / "recipes", "--json", *options, status=0)
    return json.loads(printed.stdout)


@pytest.mark.parametrize("issue", ["built", "released"])
def test_stored_results_open_with_their_logs(tmp_path, project, issue):
    stored = json.loads((tmp_path / "out" / issue / "result.json").read_text())
    shown = json.loads(bisector(tmp_path, "report", issue, "--json", status=0).stdout)
    assert holds(shown, stored)
    assert project.culprit[:10] in (tmp_path / "out" / issue / "report.md").read_text()
    log = next(row["log"] for row in shown["evidence"] if row["revision"] == project.culprit)
    assert "heap corrupted" in (tmp_path / "out" / issue / log).read_text()


def test_a_result_with_every_field_loses_none(tmp_path):
    text = (sample.SAMPLES / "full_result.json").read_text()
    stored = json.loads(text)
    values = ", ".join("'" + each.replace("'", "''") + "'" for each in (stored["issue"], text))
    script = (FORMAT_1 / "database.sql").read_text()
    sample.load_database(tmp_path, f"{script}\nINSERT INTO records VALUES('result', {values});")
    shown = bisector(tmp_path, "report", stored["issue"], "--json", status=0).stdout
    assert holds(json.loads(shown), stored)


def revisions_in(result):
    return {row["revision"] for row in result["evidence"]}


def test_stored_runs_on_builds_are_used(tmp_path, project):
    stored = json.loads((tmp_path / "out/built/result.json").read_text())
    result = run_json(tmp_path, "--recipe", "recipes/built")
    assert result["findings"][0]["commit"] == project.culprit
    assert revisions_in(result) >= revisions_in(stored)
    assert_no_new_search(tmp_path, project.observations, result, [project.culprit, project.parent])


def test_stored_runs_on_releases_are_used(tmp_path, project):
    folders = {"cache": tmp_path / "cache", "out": tmp_path / "out"}
    result = package.investigate(tmp_path / "recipes/released", releases_only=True, **folders)
    assert [row["verdict"] for row in result["releases"]] == ["good", "good", "bad", "bad"]
    # The bug came between the first two of these, and the last shows that it is still there.
    deciding = [f"release app {version}" for version in ("1.1", "2.0", "2.1")]
    assert_no_new_search(tmp_path, project.observations, result, deciding)


def test_a_sweep_reopens_nothing(tmp_path, project):
    index = json.loads((tmp_path / "out/index.json").read_text())
    swept = sweep(tmp_path)
    assert (swept["worked_on"], swept["changes"]) == ([], [])
    assert read_observations(tmp_path) == project.observations
    assert holds(swept["issues"], index["issues"])
    status = json.loads(bisector(tmp_path, "status", "--json", status=0).stdout)
    assert [row["issue"] for row in status["done"]] == ["built", "released"]


def test_a_changed_era_does_reopen_its_issue_and_only_its_runs(tmp_path, project):
    """This shows that the tests above can fail: the restored keys are really compared."""
    shutil.rmtree(tmp_path / "recipes/released")
    patch = tmp_path / "recipes/mend.patch"
    patch.write_text(f"A comment\n{patch.read_text()}")
    assert sweep(tmp_path)["worked_on"] == ["built"]
    result = json.loads((tmp_path / "out/built/result.json").read_text())
    now = read_observations(tmp_path)
    fresh = {now[name] for name in now.keys() - project.observations.keys()}
    patched = git(tmp_path / "app", "rev-parse", "v1.0")
    assert fresh <= {
        project.culprit,
        project.parent,
        patched,
        *sample.showing_that_it_lasts(tmp_path, result),
    }
    assert patched in fresh or patched not in revisions_in(result)
