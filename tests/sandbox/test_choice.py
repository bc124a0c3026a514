import pickle
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from bisector.errors import MachineError, UsageError
from bisector.sandbox.bubblewrap import Bubblewrap
from bisector.sandbox.choice import choose_sandbox, trials
from tests.sandbox.harness import shell


@pytest.fixture(autouse=True)
def nothing_forced(monkeypatch):
    monkeypatch.delenv("BISECTOR_SANDBOX", raising=False)


@pytest.fixture
def broken_bwrap(tmp_path, monkeypatch):
    """It fails as bwrap does in a container."""
    program = tmp_path / "bwrap"
    program.write_text("#!/bin/sh\necho 'bwrap: No permissions to create namespace' >&2\nexit 1\n")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    return program


def test_bubblewrap_comes_first_and_is_not_fetched_needlessly(require):
    require("bubblewrap")
    assert choose_sandbox(fetch_bwrap=lambda: pytest.fail("fetched")).name == "bubblewrap"


def test_a_missing_bubblewrap_is_fetched(require, monkeypatch):
    require("bubblewrap")
    program = Path(shutil.which("bwrap"))
    monkeypatch.setenv("PATH", "/nowhere")
    assert choose_sandbox(fetch_bwrap=lambda: program).name == "bubblewrap"


def test_landlock_is_next_when_the_fetch_fails(require, monkeypatch):
    def fetch():
        raise MachineError("conda-forge cannot be reached.")

    require("landlock")
    monkeypatch.setenv("PATH", "/nowhere")
    assert choose_sandbox(fetch_bwrap=fetch).name == "landlock"


def test_landlock_is_next_when_bwrap_cannot_start(require, broken_bwrap):
    require("landlock")
    assert choose_sandbox().name == "landlock"
    reasons = trials()
    assert "No permissions to create namespace" in reasons["bubblewrap"]
    assert reasons["landlock"] is None


def test_a_sandbox_that_cannot_start_gives_no_verdict(broken_bwrap):
    with pytest.raises(MachineError, match="No permissions"):
        Bubblewrap(broken_bwrap).run(shell("true"))
    with pytest.raises(MachineError, match="No such file"):
        Bubblewrap(broken_bwrap.with_name("gone")).run(shell("true"))


def test_landlock_that_the_kernel_refuses_gives_no_verdict(require, tmp_path):
    """Landlock stacks 16 rulesets at most, so under 16 the sandbox cannot start."""
    code = """if True:
        import pickle, struct, sys
        from bisector.sandbox import kernel
        no_block_devices = struct.pack("Q", 1 << 11)
        ruleset = kernel.call("syscall", kernel.CREATE_RULESET, no_block_devices, 8, 0)
        kernel.prctl(38, 1)  # PR_SET_NO_NEW_PRIVS
        for _ in range(16):
            kernel.call("syscall", 446, ruleset, 0)  # landlock_restrict_self
        sandbox, command = pickle.load(sys.stdin.buffer)
        sandbox.run(command)
    """
    job = require("landlock"), shell("touch ran", cwd=tmp_path, writable=[tmp_path])
    ended = subprocess.run(
        [sys.executable, "-c", code], input=pickle.dumps(job), capture_output=True
    )
    assert b"MachineError: The sandbox (landlock) failed" in ended.stderr
    assert not (tmp_path / "ran").exists()


def test_it_refuses_when_neither_works(broken_bwrap, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "vax")
    with pytest.raises(MachineError, match=r"(?s)bubblewrap: .*landlock: .*x86_64.*--no-sandbox"):
        choose_sandbox()
    assert choose_sandbox(unconfined=True).name == "none"


def test_either_can_be_forced(sandbox, monkeypatch):
    monkeypatch.setenv("BISECTOR_SANDBOX", sandbox.name)
    assert choose_sandbox().name == sandbox.name


def test_a_forced_one_has_no_fallback(broken_bwrap, monkeypatch):
    monkeypatch.setenv("BISECTOR_SANDBOX", "bubblewrap")
    with pytest.raises(MachineError, match="BISECTOR_SANDBOX"):
        choose_sandbox()


@pytest.mark.parametrize(("name", "advice"), [("none", "--no-sandbox"), ("landlok", "'landlock'")])
def test_nothing_else_can_be_forced(monkeypatch, name, advice):
    monkeypatch.setenv("BISECTOR_SANDBOX", name)
    with pytest.raises(UsageError, match=advice):
        choose_sandbox()
