import json
import os
import pty
import shutil
import subprocess

import pytest

from tests.support.history import History, git
from tests.support.projects import cmake_lists, main_c, project, tune
from tests.support.running import COMMAND, FEW_RUNS, bisector, run_json, user_environment

HOSTILE = b"<script>alert(1)</script> ``` @octocat \x1b]0;title\x07\x1b[2J caf\xe9"


def write_recipe(home, text):
    (home / "recipes/7").mkdir(parents=True)
    source = '[source]\nrepo = "../../app"\ngood = "v1"\nbad = "main"\n'
    (home / "recipes/7/recipe.toml").write_text(source + text)


@pytest.fixture
def scripted(tmp_path):
    app = History(tmp_path / "app")
    app.tag("v1", app.commit())
    app.commits(3)
    app.culprit = app.commit(HOSTILE, {"bug": HOSTILE})
    app.commits(3)
    write_recipe(tmp_path, '[repro]\ncommand = ["sh", "-c", "! cat bug"]\n')
    return app.done()


@pytest.fixture
def built(tmp_path):
    extra = "add_definitions(-DLEVEL=${LEVEL})"
    files = {"CMakeLists.txt": cmake_lists(extra), "src/main.c": main_c('printf("%d", LEVEL);')}
    app = project(tmp_path / "app", files=files)
    app.tag("v1")
    app.tag("broken", app.commit(files={"src/tuned.c": "int a = b;\nint c = d;\n"}))
    tune(app, 2)
    app.culprit = app.commit(files={"src/main.c": main_c("abort();")})
    tune(app, 1)
    eras = '[[build.eras]]\nname = "all"\noptions = { "LEVEL:STRING" = 2 }\n'
    write_recipe(
        tmp_path, f'[repro]\ncommand = "$BISECTOR_BUILD/app"\n[build.options]\nLEVEL = 1\n{eras}'
    )
    return app.done()


def test_build_shows_the_first_error(tmp_path, built):
    printed = bisector(tmp_path, "build", "--issue", "7", "broken", status=1).stdout
    assert "It does not build: src/tuned.c:1:9: error" in printed
    assert "era all" in bisector(tmp_path, "build", "--issue", "7", "v1", status=0).stdout


def test_shell_opens_the_repros_environment_and_options_override_eras(tmp_path, built):
    script = ("v1", "--", "sh", "-c", "$BISECTOR_BUILD/app; ls src; exit 7")
    assert bisector(tmp_path, "shell", "--issue", "7", *script, status=7).stdout == "2main.c\n"
    assert bisector(tmp_path, "shell", "--issue", "7", "-DLEVEL=3", *script).stdout == "3main.c\n"


def test_predicate_serves_git_bisect_run(tmp_path, built):
    recipe = ("--recipes", tmp_path / "recipes")
    git(built.folder, "bisect", "start", "main", "v1")
    command = ["git", "bisect", "run", *COMMAND, "predicate", "7", *recipe]
    subprocess.run(command, cwd=built.folder, env=user_environment(tmp_path), check=True)
    assert git(built.folder, "rev-parse", "refs/bisect/bad") == built.culprit
    git(built.folder, "checkout", "--quiet", "broken")
    bisector(tmp_path, "predicate", "7", *recipe, cwd=built.folder, status=125)
    bisector(tmp_path, "predicate", "8", *recipe, cwd=built.folder, status=128)
    bisector(tmp_path, "predicate", "7", "--typo", *recipe, cwd=built.folder, status=128)


def test_a_dry_run_shows_the_plan_and_runs_nothing(tmp_path, built):
    plan = run_json(tmp_path, "--issue", "7", "--dry-run")
    assert (plan["commits"], plan["revisions"], plan["compile_seconds"]) == (5, 5, None)
    assert (
        "1.9.1"
        in bisector(tmp_path, "run", "--issue", "10994", "--dry-run", "--releases-only").stdout
    )
    assert not {"workspaces", "environments", "releases"} & {
        p.name for p in tmp_path.glob("cache/*")
    }
    assert not (tmp_path / "out").exists()


def test_a_dry_run_refuses_what_a_run_would_and_counts_by_the_options(tmp_path, scripted):
    dry = ["--dry-run", "--repo", scripted.folder]
    refused = bisector(tmp_path, "run", *dry, "--bad", "nosuch", "--", "true", status=2)
    assert "nosuch" in refused.stderr
    refused = bisector(tmp_path, "run", "--issue", "7", "--dry-run", "--releases-only", status=2)
    assert "lists no releases" in refused.stderr
    options = ["--good", "v1", "--bad", "main", "--steady", "--prebuilt", "{commit}.tar"]
    plan = run_json(tmp_path, *dry, *options, "--", "true")
    assert (plan["revisions"], plan["runs"], plan["build"]) == (5, 5, "prebuilt archives")


def test_report_renders_the_same_files_from_the_store(tmp_path, scripted):
    printed = bisector(tmp_path, "run", "--issue", "7", FEW_RUNS, status=0)
    assert "\x1b" not in printed.stdout + printed.stderr
    folder = tmp_path / "out/7"
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    assert b"<script>alert" not in before[folder / "report.html"]
    assert not any(b"\x1b" in content for content in before.values())
    shutil.rmtree(folder)
    shutil.rmtree(scripted.folder)
    bisector(tmp_path, "report", "#7", status=0)
    assert {path: path.read_bytes() for path in folder.rglob("*.*")} == before
    assert "no result for '8'" in bisector(tmp_path, "report", "8", status=2).stderr


def test_a_budget_leaves_an_unfinished_result_that_is_taken_up_again(tmp_path, scripted):
    stopped = run_json(tmp_path, "--issue", "7", "--max-runs", "3", status=1)
    assert stopped["findings"][0]["status"] == "unfinished"
    assert scripted.culprit in stopped["findings"][0]["candidates"]
    finished = run_json(tmp_path, "--issue", "7", FEW_RUNS)
    assert finished["findings"][0]["commit"] == scripted.culprit
    assert finished["total"]["runs"] == finished["stats"]["runs"] + 3


def test_a_changed_repro_is_a_new_question(tmp_path, scripted):
    repro = tmp_path / "repro.sh"
    repro.write_text("test ! -e bug\n")
    words = ("--repo", scripted, "--good", "v1", "--bad", "main", FEW_RUNS, "--", "sh", "repro.sh")
    assert run_json(tmp_path, *words)["findings"][0]["commit"] == scripted.culprit
    repro.write_text("! grep -qx '[2-9]' notes/main.txt\n")
    earlier = git(scripted.folder, "rev-parse", f"{scripted.culprit}~2")
    assert run_json(tmp_path, *words)["findings"][0]["commit"] == earlier


@pytest.mark.parametrize("no_color", ["", "1"])
def test_the_live_view(tmp_path, scripted, no_color):
    ours, theirs = pty.openpty()
    env = user_environment(tmp_path, TERM="xterm-256color", NO_COLOR=no_color, COLUMNS="100")
    command = [*COMMAND, "run", "--issue", "7", "--json", FEW_RUNS]
    with subprocess.Popen(
        command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, stderr=theirs
    ) as run:
        os.close(theirs)
        screen = b""
        with os.fdopen(ours, "rb", buffering=0) as terminal, pytest.raises(OSError):
            while True:
                screen += terminal.read(4096)
        assert json.load(run.stdout)["findings"][0]["commit"] == scripted.culprit
    assert b"left, the likeliest at" in screen
    assert (b"\x1b[31m" in screen) == (not no_color)


def test_doctor_gives_a_cure(tmp_path):
    assert "ccache" in bisector(tmp_path, "doctor", status=0).stdout
    checks = json.loads(bisector(tmp_path, "doctor", "--json", PATH="/nowhere", status=3).stdout)
    faults = [check for check in checks["checks"] if check["state"] == "fault"]
    assert (faults[0]["name"], faults[0]["cure"]) == ("git", "Install git 2.32 or later.")


def test_help_and_completion_load_no_heavy_library(tmp_path):
    heavy = {"numpy", "pydantic", "git", "rich", "jinja2", "distributed"}
    for words, needed in (([], set()), (["run"], {"pydantic"})):
        done = bisector(tmp_path, *words, "--help", PYTHONPROFILEIMPORTTIME="1", status=0)
        imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "typer" in imported
        assert imported & heavy == needed
    asked = {
        "_BISECTOR_COMPLETE": "complete_bash",
        "COMP_WORDS": "bisector run --rel",
        "COMP_CWORD": "2",
    }
    assert bisector(tmp_path, **asked).stdout == "--releases-only\n"


def test_a_repro_on_the_path_is_asked_again_when_edited_or_when_told(
    tmp_path, scripted, monkeypatch
):
    repro = tmp_path / "bin/my-repro"
    repro.parent.mkdir()
    monkeypatch.setenv("PATH", str(repro.parent), prepend=os.pathsep)
    ends = ("--repo", scripted, "--good", f"{scripted.culprit}~", "--bad", scripted.culprit)

    def runs(*flags):
        return run_json(tmp_path, *ends, FEW_RUNS, *flags, "--", "my-repro")["stats"]["runs"]

    fresh = []
    for comment in ("first", "edited"):
        repro.write_text(f"#!/bin/sh\ntest ! -e bug # {comment}\n")
        repro.chmod(0o755)
        fresh.append(runs())
    fresh.append(runs("--start-over"))
    assert runs() == 2 < min(fresh)  # One on each side confirms the stored runs.


def test_env_reaches_the_build_and_its_value_stays_out_of_the_write_up(tmp_path, scripted):
    app = History(tmp_path / "built")
    lines = 'project(a NONE)\nfile(WRITE ${CMAKE_BINARY_DIR}/seen "$ENV{MODE}")\n'
    app.commit(files={"CMakeLists.txt": f"cmake_minimum_required(VERSION 3.10)\n{lines}"})
    words = ("--repo", app.done(), "--cmake", "--env", "MODE=fast", "main")
    shown = bisector(tmp_path, "shell", *words, "--", "cat", "$BISECTOR_BUILD/seen", status=0)
    assert shown.stdout == "fast"

    ends = ("--repo", scripted, "--good", f"{scripted.culprit}~", "--bad", scripted.culprit)
    script = 'echo "sent $API_TOKEN"; test ! -e bug'
    run_json(tmp_path, *ends, FEW_RUNS, "--env", "API_TOKEN=sesame", "--", "sh", "-c", script)
    written = b"".join(path.read_bytes() for path in tmp_path.glob("out/**/*") if path.is_file())
    assert b"sent $API_TOKEN" in written
    assert b"sesame" not in written


@pytest.mark.parametrize("judged", ['measure = "wall"', "measure_output = '(1)'", "manual = true"])
def test_predicate_stops_git_if_one_run_cannot_give_a_verdict(tmp_path, scripted, judged):
    recipe = tmp_path / "recipes/7/recipe.toml"
    recipe.write_text(recipe.read_text().replace("! cat bug", "echo 1") + judged)
    done = bisector(tmp_path, "predicate", "--recipe", recipe, cwd=scripted.folder, status=128)
    assert "bisector run" in done.stderr


def test_shell_names_no_repro_if_the_recipe_has_none(tmp_path, scripted):
    recipe = tmp_path / "recipes/7/recipe.toml"
    recipe.write_text(recipe.read_text().partition("command")[0] + "manual = true")
    done = bisector(tmp_path, "shell", "--issue", "7", "v1", "--", "true", status=0)
    assert "The repro is" not in done.stderr


def test_an_error_that_stops_a_search_is_printed_once(tmp_path, scripted):
    done = bisector(tmp_path, "run", "--issue", "7", "--", "sh", "-c", "absent-tool", status=2)
    assert (done.stdout + done.stderr).count("give --signature") == 1
    assert "give --signature" in done.stderr
    assert "Next:" not in done.stdout
    assert "give --signature" in (tmp_path / "out/7/report.md").read_text()


def test_a_secret_that_the_shell_put_into_the_command_stays_out_of_the_write_up(tmp_path, scripted):
    variables = ("--env", "API_TOKEN=sesame", "--env", "MODEL=resnet50.onnx")
    repro = ("sh", "-c", ": sesame resnet50.onnx; test ! -e bug")
    result = run_json(tmp_path, "--issue", "7", "--steady", *variables, "--", *repro)
    assert result["command"][-1] == ": $API_TOKEN $MODEL; test ! -e bug"
    assert "sesame" not in (tmp_path / "out/7/report.md").read_text()
