"""What a command met that was not its own doing: refusals, kills and a full disk."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from bisector.sandbox import kernel
from bisector.sandbox.command import Limits
from tests.sandbox.harness import processes_with, shell


def met(sandbox, script, *arguments, **options):
    done = sandbox.run(shell(script, *arguments, watched=True, **options))
    return {each.what: each.cure for each in done.obstacles}


@pytest.fixture
def users(tmp_path):
    (folder := tmp_path / "users").mkdir()
    (folder / "key").write_text("swordfish")
    shutil.copy("/bin/sh", folder / "tool")
    return folder


@pytest.mark.parametrize(
    ("script", "what", "cure"),
    [
        ('cat "$1/key"', "reading {}/key", "--file {}/key"),
        ('ln -s "$1/key" link; cat link', "reading {}/key", "--file {}/key"),
        ('"$1/tool"', "reading {}/tool", "--file {}/tool"),
        ('echo "#!$1/tool" >s; chmod +x s; ./s', "reading {}/tool", "--file {}/tool"),
        ('echo >"$1/log.$$"', "writing in {}", "--write {}"),
        ('mkdir "$1/new"', "writing in {}", "--write {}"),
    ],
)
def test_a_refusal_is_named_with_an_option_that_allows_it(sandbox, users, script, what, cure):
    (work := users.with_name("work")).mkdir()
    usual = met(sandbox, "ln -s a b; mkdir c; chmod 700 c", cwd=work, writable=[work])
    found = met(sandbox, script, users, cwd=work, writable=[work])
    assert cure.format(users) in found[what.format(users)]
    path = Path(cure.format(users).partition(" ")[2])
    given = {"readable": [path], "writable": [work]}
    given = given if "--file" in cure else {"writable": [work, path]}
    assert met(sandbox, script, users, cwd=work, **given).keys() <= usual.keys()


def test_writing_in_a_readable_folder_is_named(sandbox, users):
    script = 'cat "$1/key"; echo >>"$1/key"; chmod 700 "$1/tool"; rm -f "$1/tool"'
    found = met(sandbox, script, users, readable=[users])
    assert {what for what in found if str(users) in what} == {
        f"changing {users}/key",
        f"changing {users}/tool",
        f"writing in {users}",
    }


@pytest.mark.skipif(bool(os.getuid()), reason="only root loses a privilege")
def test_what_only_root_may_do_is_named(sandbox):
    assert not [what for what in met(sandbox, "chown 0:0 ~") if what.startswith("calling")]
    found = met(sandbox, "chown 12345 ~; setpriv --reuid 12345 true")
    assert {"calling fchownat() as root", "calling setresuid() as root"} <= found.keys()


def test_what_is_not_there_outside_is_no_refusal(sandbox, users):
    script = """cat "$1/absent" /absent ~/absent; : >"$1/absent/file"; : >/dev/null; : >/dev/stderr
        touch "$TMPDIR/a"; mkdir -p ~/a/b; cat /proc/self/status /etc/passwd"""
    usual = met(sandbox, "cat /dev/null; mkdir ~/a")
    assert met(sandbox, script, users).keys() <= usual.keys()


def test_a_file_of_the_users_home_counts_unless_it_makes_its_own(sandbox, users, monkeypatch):
    monkeypatch.setenv("HOME", str(users))
    found = met(sandbox, "cat ~/key; [ -e ~/tool ] || touch ~/tool")
    assert {what: cure for what, cure in found.items() if "~" in what} == {
        "reading ~/key": f"Allow it with --file {users}/key."
    }


def test_under_landlock_a_path_in_the_clone_is_told_to_use_the_checkout(require, users, tmp_path):
    (checkout := tmp_path / "checkout").mkdir()
    (checkout / "key").touch()
    options = {"cwd": checkout, "writable": [checkout], "aliases": {users: checkout}}
    found = met(require("landlock"), 'cd "$1" && cat key', users, **options)
    assert "$BISECTOR_SOURCE" in found[f"reading {users}/key"]


@pytest.mark.parametrize("folder", ['"$1"', "~"])
def test_a_stand_in_can_be_found_but_not_read(sandbox, users, monkeypatch, folder):
    monkeypatch.setenv("HOME", str(users))
    options = {"cwd": users.with_name("work"), "stand_ins": [users / "key"], "watched": True}
    options["cwd"].mkdir()
    found = sandbox.run(shell(f"test -s {folder}/key", users, **options))
    assert found.succeeded
    assert not [each for each in found.obstacles if "key" in each.what]
    read = sandbox.run(shell(f"cat {folder}/key", users, **options))
    assert "swordfish" not in read.output
    assert "reading ~/key" in [each.what for each in read.obstacles]


def test_a_refusal_has_its_place_in_the_output(sandbox, users):
    script = 'exec 2>/dev/null; echo 1; cat "$1/key"; echo 2; echo bug; cat "$1/tool"; echo 4'
    done = sandbox.run(shell(script, users, watched=True), lambda piece: "bug" in piece)
    after = {each.what: lines for each, lines in done.lines_after.items() if "users" in each.what}
    assert after == {f"reading {users}/key": 3}


def test_an_unwatched_command_reports_no_refusal(sandbox, users):
    assert not sandbox.run(shell('cat "$1/key"; chmod 600 "$1/key"', users)).obstacles


def test_watching_lets_no_child_interrupt_a_shell(sandbox, tmp_path):
    script = "for i in $(seq 40); do /bin/true & [ -e /etc/passwd ] || echo lost; done"
    assert sandbox.run(shell(script, cwd=tmp_path, readable=[tmp_path], watched=True)).output == ""


def test_watching_leaves_the_leak_sanitizer_working(sandbox, tmp_path):
    (tmp_path / "leak.c").write_text("#include <stdlib.h>\nint main() { return !malloc(9); }\n")
    if subprocess.run(["cc", "-fsanitize=address", "leak.c"], cwd=tmp_path).returncode:
        pytest.skip("the compiler has no AddressSanitizer")
    done = sandbox.run(shell("./a.out", cwd=tmp_path, readable=[tmp_path], watched=True))
    assert "9 byte(s) leaked" in done.output


@pytest.mark.parametrize(
    ("script", "killed"),
    [
        ("sh -c 'kill -9 $$'; exit 2", ["sh"]),
        ("""sh -c 'sh -c "kill -9 $$; true"; true'; exit 2""", ["sh"]),
        ("sleep 60 & kill -9 $!; sh -c 'kill -9 $$'; exit 2", ["sh"]),
        ("sleep 60 & a=$!; sleep 60 & sleep 0.25; kill -9 $a $!; wait; exit 2", []),
        ("timeout -s KILL 0.25 sleep 60", []),
        ("timeout --foreground -s KILL 0.25 sleep 60", []),
        ("sleep 60 & sleep 0.25; exit 2", []),
        ("ulimit -t 1; while :; do :; done", []),
    ],
)
def test_a_kill_counts_unless_the_command_meant_it(sandbox, script, killed):
    done = sandbox.run(shell(script, limits=Limits(seconds=60)))
    assert (done.succeeded, done.exceeded) == (False, None)
    assert [each.what.split()[0] for each in done.obstacles] == killed


def test_a_kill_from_outside_is_seen_whoever_reaps_it(sandbox):
    with subprocess.Popen(["true"]) as sample:
        process = kernel.open_process(sample.pid)
    status = kernel.wait_status(process)
    os.close(process)
    if status is None:
        pytest.skip("the kernel tells how another's child ended from Linux 6.15")
    marker = f"60.{os.getpid()}"

    def kill(piece):
        for each in processes_with(marker) if piece else ():
            if each.name() == "sleep":
                each.send_signal(signal.SIGKILL)

    done = sandbox.run(shell('sleep "$1" & sleep 0.5; echo now; wait; exit 2', marker), kill)
    assert [each.what for each in done.obstacles] == ["sleep was killed by SIGKILL"]


def test_being_stopped_at_the_time_limit_is_no_kill(sandbox):
    assert not sandbox.run(shell("sleep 60; true", limits=Limits(seconds=0.3))).obstacles


@pytest.mark.parametrize(
    ("script", "is_full"),
    [("head -c 9M /dev/zero >big 2>&-; rm big; exit 2", True), ("touch small; exit 2", False)],
)
def test_a_disk_that_was_full_for_a_moment_gives_no_verdict(sandbox, tmp_path, script, is_full):
    if subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("no small disk can be mounted here")
    code = "import pickle, sys; one, other = pickle.load(sys.stdin.buffer); print(one.run(other))"
    mounted = 'mount -t tmpfs -o size=8m none "$0" && exec "$@"'
    ended = subprocess.run(
        ["unshare", "-rm", "sh", "-c", mounted, tmp_path, sys.executable, "-c", code],
        input=pickle.dumps((sandbox, shell(script, cwd=tmp_path, writable=[tmp_path]))),
        capture_output=True,
    )
    assert (b"DiskFullError" in ended.stderr, b"status=2" in ended.stdout) == (is_full, not is_full)


def test_the_words_of_a_full_disk_may_be_the_bug(sandbox):
    assert sandbox.run(shell("echo a >/dev/full || cat /etc/passwd >/dev/full")).status == 1
