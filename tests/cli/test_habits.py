"""Repros as people write them for `git bisect run`."""

import pytest

from tests.support.history import History, git
from tests.support.projects import project, tune
from tests.support.running import FEW_RUNS, bisector, run_json

ENDS = ("--good", "v1", "--bad", "main", FEW_RUNS)


@pytest.fixture
def app(tmp_path):
    history = History(tmp_path / "app")
    history.tag("v1", history.commit(files={"pkg/__init__.py": "LEVEL = 0\n"}))
    history.innocent = history.commit(files={"feature": ""})
    history.culprit = history.commit(files={"pkg/__init__.py": "LEVEL = 1\n"})
    history.commit()
    return history.done()


@pytest.mark.parametrize(
    "command",
    [
        ["python3", "app/repro.py"],
        ["app/pkg/repro.sh"],
        ["grep", "-q", "LEVEL = 0", "app/pkg/__init__.py"],
    ],
    ids=" ".join,
)
def test_files_in_the_clone_run_among_each_revisions_own(tmp_path, app, command):
    (app.folder / "repro.py").write_text("import pkg\nassert not pkg.LEVEL\n")
    script = app.folder / "pkg/repro.sh"
    script.write_text(
        '#!/bin/sh\ncd "$(dirname "$0")" && git diff --quiet v1 HEAD -- __init__.py\n'
    )
    script.chmod(0o755)
    result = run_json(tmp_path, "--repo", "app", *ENDS, "--", *command)
    assert result["findings"][0]["commit"] == app.culprit
    assert git(app.folder, "status", "--short") == "?? pkg/repro.sh\n?? repro.py"


def test_no_commit_is_blamed_for_a_helper_that_the_sandbox_hides(tmp_path, app):
    (tmp_path / "helper.sh").write_text("true\n")
    (tmp_path / "repro.sh").write_text(
        f'test ! -e feature || sh {tmp_path}/helper.sh || exit 1\ngrep -q "= 0" pkg/__init__.py\n'
    )
    words = ("--repo", "app", *ENDS, "--", "sh", "repro.sh")
    done = bisector(tmp_path, "run", *words)
    assert done.returncode in (1, 2)
    assert f"the sandbox hides {tmp_path / 'helper.sh'}" in done.stdout + done.stderr
    assert run_json(tmp_path, "--file", "helper.sh", *words)["findings"][0]["commit"] == app.culprit


def test_an_inconclusive_run_says_why_on_the_terminal(tmp_path, app):
    def printed(*words):
        return bisector(tmp_path, "run", "--repo", "app", *ENDS, *words, status=1).stdout

    assert "absent.txt: No such file" in printed("--", "cat", "absent.txt")
    silent = printed("--signature", "Segmentation fault", "--", "sh", "-c", "kill -SEGV $$")
    assert "too few revisions could be tested" in silent
    assert "only a shell prints" in silent


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["--", "./absent.sh"], "absent.sh is missing"),
        (["--cmake", "--target", "ap", "--", "true"], "did you mean 'app'"),
    ],
    ids=["program", "target"],
)
def test_what_both_ends_lack_is_wrong_usage(tmp_path, words, told):
    app = project(tmp_path / "app")
    app.tag("v1")
    tune(app, 4)
    assert told in bisector(tmp_path, "run", "--repo", app.done(), *ENDS, *words, status=2).stderr


def test_shell_needs_no_recipe_and_knows_the_branches(tmp_path, app):
    words = ("shell", "v1", "--", "git", "show", "main:pkg/__init__.py")
    assert bisector(tmp_path, *words, cwd=app.folder, status=0).stdout == "LEVEL = 1\n"
