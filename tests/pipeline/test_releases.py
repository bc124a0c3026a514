"""The release stage, alone and joined to the source stage."""

import json
import socket

import pytest

from tests.support.history import History
from tests.support.running import bisector, run_json
from tests.support.wheels import write_wheel

RECIPE = """
title = "double(3) is 9"
url = "https://example.org/calc/issues/7"

[source]
repo = "../../calc"

[releases]
package = "calc"
versions = ["0.9", "1.0", "1.1", "1.2", "2.0"]
tag = "v{version}"
commit_file = "calc/COMMIT"
find_links = "../../wheels"

[repro]
command = ["python", "repro.py"]
signatures = ["^wrong: 9$"]
env = { PYTHONPATH = "$BISECTOR_SOURCE:$PYTHONPATH" }
"""
REPRO = "from calc import double\nif double(3) != 6:\n    print('wrong:', double(3))\n"


@pytest.fixture
def calc(tmp_path):
    app = History(tmp_path / "calc")

    def release(version, *, tagged=True):
        app.commits(2)
        files = app.trees[app.heads["main"]]
        commit = {} if tagged else {"calc/COMMIT": app.heads["main"]}
        write_wheel(tmp_path / "wheels", "calc", version, files | commit)
        if tagged:
            app.tag(f"v{version}")

    app.commit(files={"calc/__init__.py": "def double(x): return 2 * x\n"})
    release("1.0")
    app.broke = app.commit(files={"calc/__init__.py": "def double(x): return x * x\n"})
    release("1.1", tagged=False)
    release("1.2")
    app.fixed = app.commit(files={"calc/__init__.py": "def double(x): return x + x\n"})
    release("2.0")
    (tmp_path / "recipes/7").mkdir(parents=True)
    (tmp_path / "recipes/7/recipe.toml").write_text(RECIPE)
    (tmp_path / "recipes/7/repro.py").write_text(REPRO)
    return app.done()


def verdicts(result):
    return [row["verdict"] for row in result["releases"]]


def test_from_wheels_to_commits(tmp_path, calc):
    alone = run_json(tmp_path, "--issue", "#7", "--releases-only")
    assert verdicts(alone) == ["untestable", "good", "bad", "bad", "good"]
    assert [finding["commit"] for finding in alone["findings"]] == [None, None]
    assert not (tmp_path / "cache/mirrors").exists()

    table = bisector(tmp_path, "check", "7", status=0).stdout.splitlines()
    assert [row.split()[1] for row in table[1:]] == verdicts(alone)

    joined = run_json(tmp_path, "--issue", "https://example.org/calc/issues/7")
    assert [row["runs"] for row in joined["releases"]] == [row["runs"] for row in alone["releases"]]
    found = [(finding["kind"], finding["commit"]) for finding in joined["findings"]]
    assert found == [("first-bad", calc.broke), ("first-fixed", calc.fixed)]


def test_a_fix_that_no_release_has_yet_is_found_on_the_main_line(tmp_path, calc):
    (tmp_path / "recipes/7/recipe.toml").write_text(RECIPE.replace(', "2.0"', ""))
    alone = run_json(tmp_path, "--issue", "7", "--releases-only")
    assert alone["findings"][1]["status"] == "still-broken"
    assert run_json(tmp_path, "--issue", "7")["findings"][1]["commit"] == calc.fixed


def test_the_releases_stand_when_the_repository_cannot_be_reached(tmp_path, calc):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/calc.git"
        done = bisector(tmp_path, "run", "--issue", "7", "--repo", url, status=3)
    assert "cannot be reached" in done.stderr
    assert "--repo" in done.stderr
    assert "1.1" in done.stdout
    result = json.loads((tmp_path / "out/7/result.json").read_text())
    assert verdicts(result) == ["untestable", "good", "bad", "bad", "good"]
    assert "1.1" in (tmp_path / "out/7/report.md").read_text()
