"""What 7e513bb stored for each kind of question opens whole, and is not worked out again."""

import json

import pytest

from tests.compatibility import sample
from tests.compatibility.sample import holds, read_observations
from tests.support.running import bisector, run_json

ISSUES = ["plain", "built", "broken-build", "measured", "compared", "hunks", "revert"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    project = sample.restore(tmp_path, sample.QUESTIONS)
    project.observations = read_observations(tmp_path)
    return project


def stored_result(home, issue):
    return json.loads((home / "out" / issue / "result.json").read_text())


def test_every_result_opens_whole_with_its_logs(tmp_path, project):
    for issue in ISSUES:
        stored = stored_result(tmp_path, issue)

        shown = json.loads(bisector(tmp_path, "report", issue, "--json", status=0).stdout)

        assert holds(shown, stored), issue
        logs = [row["log"] for row in shown["evidence"] if row["log"]]
        assert logs
        assert all((tmp_path / "out" / issue / log).is_file() for log in logs)
        assert project.culprit[:10] in (tmp_path / "out" / issue / "report.md").read_text()


@pytest.mark.parametrize("issue", ISSUES)
def test_stored_runs_are_used(tmp_path, project, issue):
    stored = stored_result(tmp_path, issue)
    (before,) = stored["findings"]

    result = run_json(tmp_path, "--issue", issue)

    (finding,) = result["findings"]
    assert finding["commit"] == project.culprit
    assert holds(finding["hunks"], before["hunks"])
    assert not before["revert"] or finding["revert"]["summary"] == before["revert"]["summary"]
    now = read_observations(tmp_path)
    assert now.keys() >= project.observations.keys()
    # A stored answer is confirmed by a few runs, and no revision that was run is searched again.
    fresh = {revision for name, revision in now.items() if name not in project.observations}
    ends = {before[end]["commit"] for end in ("good", "bad")}
    searched = {row["revision"] for row in stored["evidence"]}
    proved_hunks = {key for key in fresh if key.startswith(f"{project.parent}~")}
    assert len(proved_hunks) <= 1
    tried_revert = {key for key in fresh if key.startswith(f"{before['bad']['commit']}~")}
    assert fresh & searched <= {
        project.culprit,
        project.parent,
        *ends,
        *proved_hunks,
        *tried_revert,
    }
    assert result["stats"]["runs"] < stored["total"]["runs"]


def test_a_person_is_not_asked_again(tmp_path, project):
    done = json.loads(bisector(tmp_path, "status", "--json", status=0).stdout)["done"]

    result = run_json(tmp_path, *sample.BY_HAND)

    assert result["findings"][0]["commit"] == project.culprit
    assert result["issue"] in [row["issue"] for row in done]
    assert read_observations(tmp_path) == project.observations


def test_a_finished_sweep_stays_finished(tmp_path, project):
    index = json.loads((tmp_path / "out/index.json").read_text())

    printed = bisector(tmp_path, "sweep", "--recipes", tmp_path / "recipes", "--json", status=0)

    swept = json.loads(printed.stdout)
    assert (swept["worked_on"], swept["changes"]) == ([], [])
    assert read_observations(tmp_path) == project.observations
    assert holds(swept["issues"], index["issues"])
