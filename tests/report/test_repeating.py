"""Another person pastes a write-up's script into a shell, and gets the same answer."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from bisector.recipe.loading import recipe_from
from bisector.report.repeating import Instructions
from tests.support import results
from tests.support.history import History, git
from tests.support.running import COMMAND, bisector, user_environment

URL = "https://example.org/team/app.git"
TOKEN = "k9Zq2Lw7Xr4Tb1Vn"
CHECK = "#!/bin/sh\ngrep -q good state # the whole check\n"


@pytest.fixture
def app(tmp_path):
    history = History(tmp_path / "public")
    history.tag("v1", history.commit(files={"state": "good", ".gitignore": "*.local.sh\n"}))
    history.commits(2)
    history.culprit = history.commit(files={"state": "bad"})
    history.commits(2)
    history.clone = tmp_path / "author" / "my clone"
    git(tmp_path, "clone", "--quiet", history.done().folder, history.clone)
    git(history.clone, "remote", "set-url", "origin", URL.replace("//", f"//me:{TOKEN}@"))
    return history


def write_up(app, *words):
    home = app.clone.parent
    bisector(home, "run", "--steady", "--out", home / "o", *words, cwd=app.clone, status=0)
    (page,) = home.glob("o/*/report.md")
    for file in (page, page.with_suffix(".html"), page.with_name("result.json")):
        text = file.read_text()
        assert str(home.parent) not in text
        assert TOKEN not in text
    return page.read_text()


def repeat(app, page):
    home = app.folder.with_name("reader")
    home.mkdir()
    script = re.search(r"(?s)```sh\n(.*)\n```", page)[1]
    env = user_environment(home) | {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_VALUE_0": URL}
    env["GIT_CONFIG_KEY_0"] = f"url.{app.folder}.insteadOf"
    app.clone.parent.rename(home.with_name("gone"))
    # The branch moves on, to where the bug is mended.
    app.commit(files={"state": "good"})
    app.done()
    shell = ["sh", "-ec", f'bisector() {{ {shlex.join(COMMAND)} "$@"; }}\n{script}']
    done = subprocess.run(shell, cwd=home, env=env, capture_output=True, text=True, check=False)
    assert f"Broken by {str(app.culprit)[:10]}" in done.stdout, script + done.stderr


@pytest.mark.parametrize("place", ["tools/repro.sh", "../repro.sh"])
def test_a_script(app, place):
    script = (app.clone / place).resolve()
    script.parent.mkdir(exist_ok=True)
    script.write_text(CHECK)
    script.chmod(0o755)
    page = write_up(app, "--good", "v1", "--bad=HEAD", "--", script)
    assert "https://example.org/team/app/commit/" in page
    repeat(app, page)


def test_a_result_names_no_folder_of_the_user(tmp_path):
    result = results.answered(
        repository=f"file://{tmp_path}/app", stopped_by=f"See {Path.home()}/a"
    )
    assert (result.for_others().repository, result.for_others().stopped_by) == ("app", "See ~/a")
    words = [
        "--repo",
        str(Path.cwd()),
        f"--cache={tmp_path}",
        "--",
        "/bin/sh",
        "-c",
        f"ls {tmp_path}",
    ]
    recipe = recipe_from({"source": {"repo": URL, "bad": "v1"}, "repro": {"command": "true"}})
    hidden = f"…/{tmp_path.name}"
    assert Instructions(words, recipe).command == (
        ["--repo", ".", f"--cache={hidden}", "--", "/bin/sh", "-c", f"ls {hidden}"]
    )


def test_a_helper_that_the_runs_read(app):
    (app.clone / "repro.sh").write_text(". ./helper.sh\n")
    (app.clone / "helper.sh").write_text(CHECK)
    (app.clone / "unread.sh").write_text("private words\n")
    page = write_up(app, "--bad", "HEAD", "--", "sh", "repro.sh")
    assert "private words" not in page
    repeat(app, page)


def test_a_folder_that_the_repro_writes_in(app):
    (folder := app.clone.with_name("kept")).mkdir()
    check = f"echo >> {folder}/count && grep -q good state"
    repeat(app, write_up(app, "--bad", "HEAD", "--write", folder, "--", "sh", "-c", check))


def test_a_recipe(app):
    folder = app.clone.parent / "recipes/7"
    folder.mkdir(parents=True)
    (folder / "repro.sh").write_text(CHECK)
    (folder.parent / "shared.toml").write_text('source = { good = "v1", bad = "main" }')
    (folder / "recipe.toml").write_text('extends = "../shared.toml"\nrepro.command = "sh repro.sh"')
    repeat(app, write_up(app, "--recipe", folder, "--repo", app.clone))


def test_ignored_files_and_data_are_named_and_never_quoted(app):
    (app.clone / "my.local.sh").write_text("grep -q good state # private words\n")
    (app.clone.parent / "data.txt").write_text("private words\n")
    page = write_up(app, "--bad", "HEAD", "--file", "../data.txt", "--", "sh", "my.local.sh")
    assert "private words" not in page
    assert re.search(r"needed too: (?=.*my\.local\.sh)(?=.*\.\./data\.txt)", page)


def test_a_secret_in_a_quoted_script_is_masked(app):
    (app.clone / "repro.sh").write_text(f"API_TOKEN={TOKEN}\n{CHECK}")
    assert "the whole check" in write_up(app, "--bad", "HEAD", "--", "sh", "repro.sh")
