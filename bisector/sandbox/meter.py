"""Start a command inside the sandbox, and measure its time, CPU time and peak memory.

Measured from outside, the figures would include the start of the supervisor and of bubblewrap.
Like the supervisor this starts once a run, under `python -I -S`, so it imports little.
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` imports enum
import os
import time

from bisector.sandbox import kernel
from bisector.sandbox.tree import Tree

WITHHELD = "BISECTOR_WITHHELD_"
"""Starts the name of a variable that is meant for the command, and would disturb the meter."""
READINGS = "BISECTOR_READINGS"
"""The variable that names the file for the figures."""

_SAMPLE_SECONDS = 0.02
# Linux counts towards a program's peak memory that of the process which it replaced. So the command
# replaces a fork of a small shell, and not one of Python. The fork sends its ID, and waits.
_FORK_AND_WAIT = """(
    read -r pid _ </proc/self/stat; echo "$pid" >&8; read -r _ <&9; exec "$@" 8>&- 9<&-
); :"""


def main(samples_memory: bool, argv: list[str]) -> None:
    """Write seconds, CPU seconds and bytes to a file, and exit as the command did."""
    kernel.prctl(kernel.SET_CHILD_SUBREAPER, 1)
    command, gate = _fork_command(argv)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
    tree, cpu_seconds, peak = Tree(), 0.0, 0
    started = time.perf_counter()
    os.close(gate)
    while True:
        pid, status, usage = os.wait4(-1, os.WNOHANG if samples_memory else 0)
        if pid:
            cpu_seconds += usage.ru_utime + usage.ru_stime
            peak = max(peak, usage.ru_maxrss * 1024)
            if pid == command:
                break
        elif not signal.sigtimedwait([signal.SIGCHLD], _SAMPLE_SECONDS):
            peak = max(peak, _memory_together(tree))
    seconds = time.perf_counter() - started
    cpu_seconds += sum(each.cpu_seconds for each in tree.members())  # Such as a server.
    with open(os.environ[READINGS], "w") as file:
        file.write(f"{seconds} {cpu_seconds} {peak}")
    code = os.waitstatus_to_exitcode(status)
    os._exit(code if code >= 0 else 128 - code)


def _memory_together(tree: Tree) -> int:
    """Add up the memory of several processes. The kernel knows only the peak of each."""
    members = tree.members()
    return sum(each.fair_share() for each in members) if len(members) > 1 else 0


def _fork_command(argv: list[str]) -> tuple[int, int]:
    """Return a child of ours, and a descriptor. Closing that turns the child into the command."""
    (pid_reader, pid_writer), (gate_reader, gate) = os.pipe(), os.pipe()
    if not (shell := os.fork()):
        os.dup2(pid_writer, 8)
        os.dup2(gate_reader, 9)
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these.
            signal.signal(number, signal.SIG_DFL)
        words = ["/bin/sh", "-c", _FORK_AND_WAIT, "sandbox", *argv]
        os.execve(words[0], words, _command_variables())
    os.close(pid_writer)
    command = int(os.read(pid_reader, 32))
    # The fork is now an orphan, and so comes to this subreaper.
    os.kill(shell, signal.SIGTERM)
    os.waitpid(shell, 0)
    return command, gate


def _command_variables() -> dict[bytes, bytes]:
    # Not os.environ, to which Python may have added a locale.
    with open("/proc/self/environ", "rb") as file:
        entries = [entry.partition(b"=") for entry in file.read().split(b"\0") if entry]
    return {
        name.removeprefix(WITHHELD.encode()): value
        for name, _, value in entries
        if not name.startswith((b"LD_", READINGS.encode()))
    }
