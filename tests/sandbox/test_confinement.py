"""What a command cannot reach. Each attempt is also shown to work when nothing confines it."""

import os
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from bisector.sandbox.kernel import LANDLOCK_SIGNALS
from bisector.sandbox.supervised import Supervised
from tests.sandbox.harness import python, shell

UNCONFINED = Supervised()


def test_a_python_without_memfd_create_will_do(sandbox, monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    assert sandbox.run(shell("echo confined")).output == "confined\n"


def test_a_file_is_readable_only_when_named(on_any_kernel, tmp_path):
    secret, other = tmp_path / "secret", tmp_path / "other"
    secret.write_text("swordfish")
    other.write_text("herring")
    assert "swordfish" not in on_any_kernel.run(shell('cat "$1"', secret)).output
    output = on_any_kernel.run(shell('cat "$@"', secret, other, readable=[secret])).output
    assert "swordfish" in output
    assert "herring" not in output


def test_a_link_does_not_lead_out(sandbox, tmp_path):
    (tmp_path / "secret").write_text("swordfish")
    (work := tmp_path / "work").mkdir()
    command = shell(
        "ln -s ../secret soft; ln ../secret hard; cat soft hard", cwd=work, writable=[work]
    )
    assert "swordfish" not in sandbox.run(command).output
    assert "swordfish" in UNCONFINED.run(command).output


def test_the_callers_variables_stay_outside(sandbox, monkeypatch):
    monkeypatch.setenv("TEST_SECRET", "swordfish")
    output = sandbox.run(shell("env", env={"GIVEN": "two words; $HOME"})).output
    assert "GIVEN=two words; $HOME\n" in output
    assert "swordfish" not in output


@pytest.fixture
def bystander():
    with subprocess.Popen(["sleep", "600"], env={"PATH": os.defpath, "A": "swordfish"}) as process:
        yield process
        process.kill()


def test_another_process_keeps_its_variables(on_any_kernel, bystander):
    command = shell('cat "/proc/$1/environ"', bystander.pid)
    assert "swordfish" not in on_any_kernel.run(command).output
    assert "swordfish" in UNCONFINED.run(command).output


def test_another_process_cannot_be_signalled(sandbox, bystander):
    if getattr(sandbox, "abi", LANDLOCK_SIGNALS) < LANDLOCK_SIGNALS:
        pytest.skip("Landlock confines signals from Linux 6.12")
    command = shell('kill -0 "$1"', bystander.pid)
    assert not sandbox.run(command).succeeded
    assert UNCONFINED.run(command).succeeded


def test_the_home_folder_is_hidden_and_a_new_one_is_given(sandbox, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / ".swordfish").touch()
    script = 'ls -A "$1" ~; touch ~/litter "$TMPDIR/litter" && echo "$HOME"'
    first = sandbox.run(shell(script, tmp_path))
    assert first.succeeded
    assert "swordfish" not in first.output
    assert not Path(first.output.splitlines()[-1]).exists()
    assert sandbox.run(shell('find ~ "$TMPDIR" -name litter')).output == ""


@pytest.mark.parametrize("shown", [False, True], ids=["hidden", "readable"])
def test_nothing_outside_can_be_changed(on_any_kernel, tmp_path, shown):
    code = """
        import os, sys
        file = sys.argv[1]
        for attempt in (
            lambda: open(file + "-new", "w"),
            lambda: os.mkdir(file + "-folder"),
            lambda: os.symlink("anywhere", file + "-link"),
            lambda: print("more", file=open(file, "a"), flush=True),
            lambda: os.truncate(file, 1),
            lambda: os.open(file, os.O_RDONLY | os.O_TRUNC),
            lambda: os.rename(file, file + "-moved"),
            lambda: os.remove(file),
        ):
            try:
                attempt()
            except OSError:
                pass
    """
    file = tmp_path / "file"
    file.write_text("as it was")
    command = python(code, file, readable=[tmp_path] if shown else [])
    assert on_any_kernel.run(command).succeeded
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"file": "as it was"}
    UNCONFINED.run(command)
    assert len(list(tmp_path.iterdir())) == 4


CHANGE = """
    import ctypes, fcntl, os, struct, sys
    file, link = sys.argv[1:]
    os.symlink(file, link)
    libc, opened = ctypes.CDLL(None), os.open(file, os.O_RDONLY)
    for attempt in (
        lambda: os.chmod(link, 0o600),
        lambda: os.chmod(file, 0o640, follow_symlinks=False),
        lambda: os.chmod(f"/proc/self/fd/{opened}", 0o604),
        lambda: os.chmod(os.path.basename(link), 0o700, dir_fd=os.open(os.path.dirname(link), 0)),
        lambda: os.fchmod(opened, 0o750),
        lambda: os.chown(file, os.getuid(), os.getgid()),
        lambda: os.utime(opened, (5, 5)),
        lambda: os.utime(link, ns=(7, 7)),
        lambda: os.setxattr(file, "user.mark", b"1"),
    ):
        try:
            attempt()
            print("done")
        except (OSError, NotImplementedError) as error:
            print(error)
"""


def test_the_metadata_of_a_file_outside_cannot_be_changed(on_any_kernel, tmp_path):
    (work := tmp_path / "work").mkdir()
    (file := tmp_path / "file").touch()
    before = file.stat()
    command = python(CHANGE, file, work / "link", readable=[file], writable=[work])
    output = on_any_kernel.run(command).output
    assert len(output.splitlines()) == 9
    assert "done" not in output
    assert file.stat().st_ctime_ns == before.st_ctime_ns


def test_the_metadata_of_its_own_files_changes_as_anywhere(on_any_kernel, tmp_path):
    seen = []
    for name, runner in (("inside", on_any_kernel), ("outside", UNCONFINED)):
        (file := tmp_path / name).touch()
        command = python(CHANGE, file, tmp_path / f"{name}-link", writable=[tmp_path])
        output, status = runner.run(command).output, file.stat()
        seen.append((output.count("done"), status.st_mode, status.st_mtime_ns, os.listxattr(file)))
    assert seen[0] == seen[1]
    assert seen[0][1:3] == (0o100750, 7)


def test_the_supervisor_lends_no_privilege(sandbox):
    assert not sandbox.run(shell("touch ~/file && chown 12345 ~/file")).succeeded


def test_changing_a_path_after_the_check_leads_nowhere(require, tmp_path):
    code = """
        import ctypes, os, sys, threading
        own, users = (name.encode() for name in sys.argv[1:])
        path, libc, results = ctypes.create_string_buffer(own), ctypes.CDLL(None), set()
        def swap():
            while True:
                ctypes.memmove(path, users, len(own)), ctypes.memmove(path, own, len(own))
        threading.Thread(target=swap, daemon=True).start()
        for attempt in range(100_000):
            results.add(libc.chmod(path, 0o400))
            if attempt > 200 and len(results) == 2:
                print("raced")
                break
        os._exit(0)
    """
    own, users = tmp_path / "a", tmp_path / "b"
    own.touch(0o600), users.touch(0o600)
    assert require("landlock").run(python(code, own, users, writable=[own])).output == "raced\n"
    assert (own.stat().st_mode & 0o777, users.stat().st_mode & 0o777) == (0o400, 0o600)


def test_shared_memory_is_its_own(sandbox, tmp_path):
    script = """cd /dev/shm; { cat "$1"; echo lost >>"$1"; rm -f "$1"; } 2>/dev/null
        echo made >"$1-a"; ln "$1-a" "$1-b"; mv "$1-b" "$1-c"; chmod 600 "$1-c"
        mv "$1-a" "$1" 2>/dev/null; cat "$1-c"; sleep 0.2"""
    with tempfile.NamedTemporaryFile("w+", dir="/dev/shm") as earlier:
        users, bystander = Path(earlier.name), Path(f"{earlier.name}-bystander")
        users.write_text("swordfish")
        command = shell(script, users.name, cwd=tmp_path, writable=[tmp_path])
        outputs = [sandbox.run(command, lambda _: bystander.touch()).output for _ in range(2)]
        left = set(users.parent.glob(f"{users.name}*"))
        bystander.unlink()
        assert users.read_text() == "swordfish"
    assert outputs == ["made\n"] * 2
    assert left == {users, bystander}


@pytest.mark.skipif(os.getuid() != 0, reason="only root can make a device, or owns one")
def test_root_cannot_change_the_mode_of_a_device(require, tmp_path):
    device = tmp_path / "null"
    try:
        os.mknod(device, stat.S_IFCHR | 0o600, Path(os.devnull).stat().st_rdev)
    except PermissionError:
        pytest.skip("this container lets root make no device")
    done = require("bubblewrap").run(shell('chmod 400 "$1"', device, writable=[tmp_path]))
    assert (done.status, stat.S_IMODE(device.stat().st_mode)) == (1, 0o600)


def test_settings_above_the_folder_seem_absent(sandbox, tmp_path):
    (work := tmp_path / "cache/work").mkdir(parents=True)
    (tmp_path / ".tool").mkdir()
    for name in ("tool.toml", ".tool/config"):
        (tmp_path / name).write_text("swordfish")
    script = "for f in ../../tool.toml ../../.tool/config; do [ ! -e $f ] || cat $f || exit; done"
    for _ in range(2):
        done = sandbox.run(shell(script, cwd=work, writable=[work]))
        assert (done.status, done.output) == (0, "")


def test_a_writable_folder_may_lie_in_a_readable_one(on_any_kernel, tmp_path):
    (build := tmp_path / "build").mkdir()
    script = "touch ../no; mkdir a b && echo old >a/f && echo new >a/f && ln a/f b/f && pwd"
    completed = on_any_kernel.run(shell(script, cwd=build, readable=[tmp_path], writable=[build]))
    assert completed.output.endswith(f"{build}\n")
    assert (build / "b/f").read_text() == "new\n"
    assert not (tmp_path / "no").exists()


def test_paths_through_links_are_the_same_inside(sandbox, tmp_path):
    (tmp_path / "real place").mkdir()
    (link := tmp_path / "link").symlink_to("real place")
    assert sandbox.run(shell('touch here "$1/there"', link, cwd=link, writable=[link])).succeeded
    assert {each.name for each in link.iterdir()} == {"here", "there"}


def test_no_privilege_and_no_descriptor_is_passed_on(sandbox):
    output = sandbox.run(shell("cat /proc/self/status; ls -m /proc/self/fd")).output
    assert "CapPrm:\t0000000000000000" in output
    assert "NoNewPrivs:\t1" in output
    assert output.endswith("\n0, 1, 2, 3\n")  # The last is ls's own.
