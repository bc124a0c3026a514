"""The advice at a dead end follows from its cause."""

import json
import shutil
import subprocess

import pytest

from bisector.report.document import plain
from bisector.report.summary import headline, next_steps
from tests.support.history import History, Pin
from tests.support.running import COMMAND, bisector, investigate, user_environment

STEADY = {"search": {"steady": True}}


def advice_of(result):
    return " ".join(map(plain, next_steps(result)))


@pytest.fixture
def history(tmp_path):
    history = History(tmp_path / "app")
    history.tag("old", history.commit(files={"state": "good", "Makefile": "all:"}))
    history.commit(files={"odd": ""})
    history.commit(files={"state": "bad"})
    history.commit(files={"odd": None})
    history.tag("new", history.commit())
    return history


@pytest.mark.parametrize(
    ("when_odd", "cause", "cure"),
    [
        ("exit 125", "exit status 125", "The repro itself skips them"),
        ("{ echo no such flag; exit 2; }", "no such flag", "add a --signature"),
        ("sleep 9", "limit on time", "Raise --timeout"),
    ],
)
def test_a_range_names_what_hides_its_commits(tmp_path, history, when_odd, cause, cure):
    command = f"test -e odd && {when_odd}; grep -q good state || echo boom"
    repro = {"signatures": ["boom"], "timeout": 2 if "sleep" in when_odd else 60}

    result = investigate(tmp_path, history, "old", "new", command, repro=repro, **STEADY)

    advice = advice_of(result).replace("`", "")
    assert result.findings[0].status == "range"
    assert cause in advice
    assert cure in advice
    assert "reliably" not in advice


def test_a_vanished_submodule_is_not_to_be_patched(tmp_path):
    library = History(tmp_path / "lib")
    library.commit()
    history = History(tmp_path / "app")
    good = history.commit(files={"lib": library.done().pin()})
    history.commit(files={"lib": Pin(str(library), "12" * 20)})
    history.commit(files={"lib": library.pin(), "bug": ""})

    advice = advice_of(investigate(tmp_path, history, good, "main", "! test -e bug", **STEADY))

    assert all(word in advice for word in ("--clones", "redirects", "exclude"))
    assert "patch" not in advice


def test_uncommitted_changes_and_an_unbuilt_project_are_mentioned(tmp_path, history):
    (history.done().folder / "Makefile").write_text("edited")

    passing = investigate(tmp_path, history, "old", "HEAD", "true", **STEADY)
    found = investigate(tmp_path, history, "old", "HEAD", "grep -q good state", **STEADY)
    elsewhere = investigate(tmp_path, history, "old", "HEAD~", "true", **STEADY)

    assert "uncommitted changes (Makefile)" in advice_of(passing).replace("`", "")
    assert "--build COMMAND" in advice_of(passing)
    assert (
        "The clone's uncommitted changes (`Makefile`) were not tested." in found.findings[0].notes
    )
    assert "uncommitted" not in advice_of(elsewhere)


def test_a_program_of_ones_own_in_place_of_the_built_one_is_pointed_out(tmp_path, history):
    program = shutil.copy("/bin/false", tmp_path / "app-of-yesterday")
    tables = {"build": {"command": "true"}, **STEADY}
    result = investigate(tmp_path, history, "old", "new", [str(program)], **tables)
    assert "ran your own app-of-yesterday" in advice_of(result).replace("`", "")


def test_a_bug_that_is_not_fixed_is_so_as_of_the_newer_end(tmp_path, history):
    result = investigate(tmp_path, history, "new", "old", "false", **STEADY)
    assert headline(result).startswith("Not fixed as of new")


def test_status_shows_a_plain_run_while_it_runs_and_afterwards(tmp_path, history):
    words = ["run", "--repo", history.done(), "--good", "old", "--bad", "new", "--", "sleep", "60"]
    with subprocess.Popen(
        [*COMMAND, *map(str, words)], env=user_environment(tmp_path), stderr=subprocess.PIPE
    ) as run:
        run.stderr.readline()
        during = json.loads(bisector(tmp_path, "status", "--json").stdout)
        run.terminate()
        run.communicate()
    after = json.loads(bisector(tmp_path, "status", "--json").stdout)

    assert (len(during["running"]), during["sweeps"]) == (1, 0)
    assert [row["issue"] for row in after["left"]] == [during["running"][0]["issue"]]
    assert after["running"] == []
