"""One snapshot of the user's inputs, and what else a repro is granted, in the real sandbox."""

import json
import os
import shutil
import socket
import subprocess

import pytest

from bisector.cli.choosing import chosen_recipe
from bisector.context import Context, Options
from bisector.errors import UsageError
from bisector.probe.checks import repro_key_of
from bisector.probe.single import SingleRevision
from bisector.sandbox.choice import trials
from bisector.store.cache import Cache
from tests.support.history import History, git
from tests.support.running import COMMAND, Recorder, bisector, user_environment


def write(path, text="", mode=0o755):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(mode)
    return path


@pytest.fixture
def clone(tmp_path, monkeypatch):
    history = History(tmp_path / "app")
    history.commit(files={".gitignore": "*.dat\n*.log\n", "state": "good\n", "a.go": ""})
    history.branch("repair")
    history.commit(files={"repaired": "yes\n"}, on="repair")
    history.commit("Break it", {"state": "bad\n"})
    history.commit()
    git(history.done(), "checkout", "-qf", "main")
    monkeypatch.chdir(history.folder)
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)
    return history.folder


@pytest.fixture
def prepare(clone, tmp_path):
    """Takes the snapshot, and returns what can then run a revision."""
    with Context(Cache(tmp_path / "cache"), Options(), Recorder()) as context:

        def single(command, build=None, options=None, **repro):
            words = ["sh", "-c", command] if isinstance(command, str) else list(map(str, command))
            keys = {"source": {"bad": "main"}, "repro": {"command": words, **repro}}
            keys |= {"build": {"command": build}} if build else {}
            context.options = options or Options()
            return SingleRevision(context, chosen_recipe(None, keys))

        single.context = context
        yield single


def test_edits_after_the_start_reach_no_run(prepare, clone, tmp_path, monkeypatch):
    files = [
        write(tmp_path / "tools/bin/helper", "#!/bin/sh\necho old\n"),
        write(tmp_path / "make/build.sh", "echo old > built\n"),
        write(tmp_path / "bug/beside", "old\n"),
        write(clone / "ignored.dat", "old\n"),
        write(clone / "new/untracked", "old\n"),
    ]
    script = '#!/bin/sh\nhelper; cat built "${0%/*}"/bes* ignored.dat new/*\n'
    monkeypatch.setenv("PATH", f"{files[0].parent}{os.pathsep}{os.environ['PATH']}")
    single = prepare([write(tmp_path / "bug/run.sh", script)], f"sh {files[1]}")
    for file in files:
        file.write_text(file.read_text().replace("old", "new"))

    assert single.test("main~1", 1).output == "old\n" * 5


def test_of_a_home_folder_a_script_gets_only_what_it_names(prepare, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    write(home / "lib.sh", "echo helped\n")
    write(home / "diary", "private\n")
    script = write(home / "run.sh", '#!/bin/sh\ncd "${0%/*}"; . ./lib.sh; echo *\n')
    assert prepare([script]).test("main", 1).output == "helped\nlib.sh run.sh\n"


def test_a_file_given_from_home_is_in_the_run_s_home(prepare, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(home := tmp_path / "home"))
    settings = write(home / ".config/app", "level 3\nTOKEN=swordfish\n")
    run = prepare("cat ~/.config/app", files=[settings]).test("main", 1)
    assert run.output == "level 3\nTOKEN=$TOKEN\n"


def test_another_checkout_s_code_does_not_stand_in(prepare, clone, tmp_path):
    git(tmp_path, "clone", "-q", clone, "other")
    script = write(tmp_path / "other/run.sh", '#!/bin/sh\ncd "${0%/*}"; echo stat* lib*\n')
    write(tmp_path / "other/lib.sh")
    assert prepare([script]).test("main", 1).output == "stat* lib.sh\n"


def test_packages_that_the_build_installs_are_not_mixed_with_the_user_s(prepare, clone):
    write(clone / "node_modules/users/index.js")
    assert prepare("ls node_modules", "true").test("main", 1).output == "users\n"
    write(clone / "node_modules/own/index.js")
    installing = prepare("ls node_modules", "rm -r node_modules; mkdir -p node_modules/own")
    assert installing.test("main", 1).output == "own\n"


def test_an_untracked_file_of_variables_is_masked_wherever_it_lies(prepare, clone):
    write(clone / "tools/.env", "A=swordfish\n")
    write(clone / "local.env", "B=open-sesame\n")
    assert prepare("cat tools/.env local.env").test("main", 1).output == "A=$A\nB=$B\n"


def test_a_large_file_may_change_unless_it_is_read(prepare, clone):
    for name in ("big.dat", "server.log"):
        os.truncate(write(clone / name), 9 << 20)
    single = prepare("head -c 1 big.dat")
    single.test("main", 1)
    os.truncate(clone / "server.log", 10 << 20)
    assert single.run().outcome == "pass"
    os.truncate(clone / "big.dat", 10 << 20)
    with pytest.raises(UsageError, match=r"big\.dat changed during the search"):
        single.run()


def test_stored_runs_are_dropped_only_for_a_file_that_they_read(clone, tmp_path):
    settings = write(clone / "wanted.dat", "good\n")
    beside = write(tmp_path / "bug/more", "")
    script = write(
        tmp_path / "bug/run.sh", '#!/bin/sh\ncat "${0%/*}"/m* wanted.dat | cmp - state\n'
    )

    def search():
        words = ("run", "--good", "main~2", "--bad", "main", "--steady", "--no-revert", "--json")
        result = json.loads(bisector(tmp_path, *words, "--", script, cwd=clone).stdout)
        assert not any("set aside" in note for note in result["findings"][0]["notes"])
        return result["findings"][0]["status"], result["total"]["runs"] > result["stats"]["runs"]

    assert search() == ("found", False)
    for stray in (clone / "stray.log", clone / ".state.swp", tmp_path / "bug/notes"):
        write(stray, "anything")
    assert search() == ("found", True)
    for file in (settings, beside):
        file.write_text("other\n")
        assert search()[1] is False


@pytest.mark.parametrize("repro", ["cat table.dat", ["cat", "table.dat"]])
def test_what_the_build_makes_is_never_the_user_s(prepare, clone, repro):
    write(clone / "table.dat", "stale\n")
    write(clone / "local.dat", "cp state table.dat\n")
    single = prepare(repro, "[ -e table.dat ] || . ./local.dat")
    assert [single.test(name, 1).output for name in ("main~2", "main")] == ["good\n", "bad\n"]


@pytest.mark.parametrize("sandbox", ["bubblewrap", "landlock"])
def test_a_script_can_merge_and_can_enter_the_clone(prepare, clone, monkeypatch, sandbox):
    if reason := trials()[sandbox]:
        pytest.skip(reason)
    monkeypatch.setenv("BISECTOR_SANDBOX", sandbox)
    merging = prepare("git merge -q --no-ff -m Repair repair && cat repaired")
    assert merging.test("main", 1).output == "yes\n"
    entering = prepare(f"cd {clone} && cat state")
    if sandbox == "bubblewrap":
        assert entering.test("main~2", 1).output == "good\n"
    else:
        assert "$BISECTOR_SOURCE" in str(prepare.context.progress.lines)


def test_a_stash_is_said_to_be_missing(prepare, clone):
    write(clone / "state", "stashed\n")
    git(clone, "-c", "user.name=a", "-c", "user.email=a@example.org", "stash", "-q")
    run = prepare("git stash apply").test("main", 1)
    assert (run.outcome, "--patch" in run.setup_hint) == ("untestable", True)
    assert "--patch" in str(prepare.context.progress.lines)


def test_the_network_a_folder_and_a_terminal_are_granted_when_asked_for(prepare, tmp_path):
    kept = tmp_path / "kept"
    kept.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"exec 3<>/dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        for script, options, repro in [
            (connect, Options(network=True), {}),
            (f"echo > {kept}/log", Options(writable=(kept,)), {}),
            ("test -t 1", Options(), {"tty": True}),
        ]:
            plain = prepare(["bash", "-c", script])
            assert plain.test("main", 1).outcome != "pass"
            granted = prepare(["bash", "-c", script], options=options, **repro)
            assert granted.test("main", 1).outcome == "pass"
            assert repro_key_of(granted.recipe, options) != repro_key_of(plain.recipe, Options())
    assert (kept / "log").exists()


@pytest.mark.parametrize("kind", ["file", "pipe", "idle pipe"])
def test_a_redirected_input_is_every_run_s(clone, tmp_path, kind):
    words = ["run", "--good", "main~2", "--bad", "main", "--steady", "--no-revert", "--json"]
    reader, writer = os.pipe()
    with (
        os.fdopen(reader) as pipe,
        os.fdopen(writer, "w") as feeder,
        write(tmp_path / "in", "good\n").open() as file,
    ):
        if kind == "pipe":
            feeder.write("good\n")
            feeder.close()
        done = subprocess.run(
            [*COMMAND, *words, "--", "sh", "-c", "! read wanted || grep -q $wanted state"],
            stdin=file if kind == "file" else pipe,
            env=user_environment(tmp_path),
            capture_output=True,
            check=False,
        )
    status = json.loads(done.stdout)["findings"][0]["status"]
    assert status == ("not-reproduced" if kind == "idle pipe" else "found")


@pytest.mark.skipif(not shutil.which("go"), reason="needs Go")
def test_go_s_cache_stays_warm_but_keeps_no_result(prepare, clone):
    script = 'ls "$(go env GOCACHE)" | wc -l; go build ./one; cat "$GOCACHE/testexpire.txt"'
    write(clone / "go.mod", "module example.org/app\n")
    write(clone / "one/one.go", "package one\n")
    single = prepare(script)
    first, second = (single.test(name, 1).output.split() for name in ("main", "main~2"))
    assert int(first[0]) == 1 < int(second[0])
    assert int(second[1]) == 2**63 - 1
