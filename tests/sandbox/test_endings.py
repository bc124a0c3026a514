"""However a run ends, its status is the command's own and nothing of it is left."""

import os
import pickle
import pty
import signal
import subprocess
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from bisector.errors import MachineError, UsageError
from bisector.sandbox import channel
from bisector.sandbox.command import Command, Limits
from bisector.stopping import Stopped, stop_when
from tests.sandbox.harness import processes_with, python, shell, wait_until

# Forks twice and leaves the session, as a daemon does. Prints once the daemon is there.
DAEMONISE = """
    import os, sys, time
    ready, tell = os.pipe()
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            os.write(tell, b"!")
            time.sleep(600)
        os._exit(0)
    os.read(ready, 1)
    print(os.environ["HOME"])
    time.sleep(float(sys.argv[1]))
"""


@pytest.fixture
def marker():
    word = uuid.uuid4().hex
    yield word
    for process in processes_with(word):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def caller(tmp_path, sandbox, command, statement):
    """The command line of a process that uses the sandbox."""
    (job := tmp_path / "job").write_bytes(pickle.dumps((sandbox, command)))
    load = "import pickle, sys; sandbox, command = pickle.load(open(sys.argv[1], 'rb'))"
    return [sys.executable, "-uc", f"{load}; {statement}", job]


@pytest.mark.parametrize(
    ("script", "status"),
    [
        ("exit 1", 1),
        ("exit 125", 125),
        ("kill -SEGV $$", 139),
        ("kill -PIPE $$", 141),
        ("kill -KILL $$", 137),
    ],
)
def test_the_status_is_as_a_shell_gives_it(sandbox, script, status):
    completed = sandbox.run(shell(script))
    assert (completed.status, completed.exceeded) == (status, None)


def test_streams_are_interleaved_and_input_is_empty(sandbox):
    completed = sandbox.run(shell(r"echo one; echo two >/dev/stderr; cat; printf '\377é'"))
    assert completed.output == "one\ntwo\n\ufffdé"


@pytest.mark.parametrize(("name", "status"), [("missing", 127), ("not-executable", 126)])
def test_a_command_that_cannot_start(sandbox, tmp_path, name, status):
    (tmp_path / "not-executable").write_text("true")
    completed = sandbox.run(Command([f"./{name}"], tmp_path, readable=[tmp_path]))
    assert completed.status == status
    assert name in completed.output


def test_a_missing_folder_is_no_verdict(sandbox, tmp_path):
    with pytest.raises(MachineError, match="gone"):
        sandbox.run(shell("true", cwd=tmp_path / "gone"))


@pytest.mark.parametrize(
    ("argv", "env"), [([], {}), (["a\0b"], {}), (["true"], {"A=B": ""}), (["true"], {"A": "\0"})]
)
def test_words_that_no_program_can_be_given(sandbox, argv, env):
    with pytest.raises(UsageError):
        sandbox.run(Command(argv, Path("/"), env))


def test_the_work_of_children_is_counted(sandbox):
    code = """
        import os, time
        if os.fork():
            os.wait()
        else:
            while time.process_time() < 0.15:
                pass
    """
    assert sandbox.run(python(code)).cpu_seconds >= 0.15


def test_a_daemon_ends_with_the_command(sandbox, marker):
    assert sandbox.run(python(DAEMONISE, 0, marker)).succeeded
    assert not processes_with(marker)


@pytest.mark.parametrize("kill", [os.kill, os.killpg])
def test_nothing_is_left_when_bisector_is_killed(sandbox, marker, tmp_path, kill):
    argv = caller(tmp_path, sandbox, python(DAEMONISE, 600, marker), "sandbox.run(command, print)")
    with subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True) as process:
        home = Path(process.stdout.readline().decode().strip())
        was_running = home.is_dir() and len(processes_with(marker)) >= 2
        kill(process.pid, signal.SIGKILL)
    assert was_running
    wait_until(lambda: not processes_with(marker) and not home.parent.exists())


def test_a_stop_ends_a_silent_command(sandbox, marker):
    heard = []
    with stop_when(lambda: bool(heard), "enough"), pytest.raises(Stopped, match="enough"):
        sandbox.run(python(DAEMONISE, 600, marker), heard.append)
    assert not processes_with(marker)


def test_an_interrupt_leaves_nothing(sandbox, marker):
    with pytest.raises(KeyboardInterrupt):
        sandbox.run(python(DAEMONISE, 600, marker), lambda _: signal.default_int_handler(2, None))
    assert not processes_with(marker)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_losing_the_supervisor_is_no_verdict_and_leaves_nothing(sandbox, marker, number):
    before = set(psutil.Process().children())

    def end_supervisor(_):
        (supervisor,) = set(psutil.Process().children()) - before
        supervisor.send_signal(number)

    code = "import time; print('ready'); time.sleep(600)"
    with pytest.raises(MachineError, match="supervisor"):
        sandbox.run(python(code, marker), end_supervisor)
    wait_until(lambda: not processes_with(marker))


def test_a_known_outcome_leaves_time_to_finish(sandbox):
    completed = sandbox.run(shell("echo bug; sleep 0.2; echo trace; exit 3"), lambda _: True)
    assert (completed.status, completed.output) == (3, "bug\ntrace\n")


def test_a_known_outcome_ends_a_hang_even_after_half_a_line(sandbox, monkeypatch):
    monkeypatch.setattr(channel, "GRACE_SECONDS", 0.1)
    command = shell("printf bug; sleep 60; echo late", limits=Limits(seconds=120))
    completed = sandbox.run(command, lambda piece: "bug" in piece)
    assert (completed.status, completed.output, completed.exceeded) == (137, "bug", None)


def test_threads_run_commands_side_by_side_and_leak_nothing(sandbox):
    me = psutil.Process()
    before = me.num_fds(), me.children()
    commands = [shell(f"sleep 0.1; echo {number}; exit {number}") for number in range(6)]
    with ThreadPoolExecutor(3) as pool:
        answers = [(each.status, each.output) for each in pool.map(sandbox.run, commands)]
    assert answers == [(number, f"{number}\n") for number in range(6)]
    assert (me.num_fds(), me.children()) == before


def test_an_interactive_command_has_the_terminal(sandbox, tmp_path):
    command = shell('test -t 0 && read -r status </dev/tty && exit "$status"')
    argv = caller(tmp_path, sandbox, command, "sys.exit(sandbox.interact(command))")
    keyboard, terminal = pty.openpty()
    try:
        os.write(keyboard, b"42\n")
        ended = subprocess.run(["setsid", "--ctty", "--wait", *argv], stdin=terminal, timeout=60)
    finally:
        os.close(keyboard)
        os.close(terminal)
    assert ended.returncode == 42
