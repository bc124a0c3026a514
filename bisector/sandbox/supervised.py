"""Run a command under a supervisor. The sandboxes add their confinement to this."""

import marshal
import math
import os
import select
import shlex
import signal
import socket
import tempfile
import termios
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from bisector.errors import MachineError, UsageError
from bisector.sandbox.capacity import usable_memory
from bisector.sandbox.command import SYSTEM_PATH, Command, Completed, Watcher
from bisector.sandbox.output import Output
from bisector.sandbox.plan import Plan, Report
from bisector.sandbox.pool import IdleSupervisors, Supervisor
from bisector.stopping import check_stop
from bisector.store.files import remove_tree

GRACE_SECONDS = 2.0
"""How long a command may go on once the watcher knows its outcome."""
_POLL_SECONDS = 0.1
_QUIET_SECONDS = 0.5
_SHARE_OF_MEMORY = 0.9
# A shell searches PATH, runs a script that has no #! line, and gives 126 and 127 with a message.
_START = 'exec "$@"'
_TERMINAL_SIZE = (24, 80)


class Supervised:
    """A clean environment, the limits and the clean-up; by itself it confines nothing."""

    name = "none"
    _idle: IdleSupervisors | None = None

    @contextmanager
    def reusing_supervisors(self) -> Iterator[None]:
        """Within this block, let a supervisor whose command is over take the next one."""
        idle = self._idle = IdleSupervisors()
        try:
            yield
        finally:
            self._idle = None
            idle.close()

    @contextmanager
    def _confined(self, command: Command, plan: Plan) -> Iterator[Sequence[int]]:
        """Change the plan so that it confines, and give the descriptors that it then needs."""
        yield ()

    def _check_started(self, descriptors: Sequence[int], completed: Completed) -> None:
        """Raise when the status is the sandbox's own rather than the command's."""

    def run(self, command: Command, watch: Watcher | None = None) -> Completed:
        return self._execute(command, Output(command.limits.output, watch))

    def interact(self, command: Command) -> int:
        with _keyboard_left_to_command():
            return self._execute(command, None).status

    def failure(self, reason: str) -> MachineError:
        return MachineError(
            f"The sandbox ({self.name}) failed: {reason.strip()}",
            "`bisector doctor` shows which sandboxes work on this machine.",
        )

    def _execute(self, command: Command, output: Output | None) -> Completed:
        check_stop()
        _check_words(command)
        try:
            with _scratch_folder() as scratch, _streams(command, output) as streams:
                _link_into_home(command, scratch / "home")
                plan = _plan(command, scratch, interactive=output is None)
                if streams and command.terminal:
                    plan["terminal"] = os.ttyname(streams[1])
                with self._confined(command, plan) as descriptors:
                    idle = self._idle if output else None
                    report = _supervise(plan, descriptors, streams, output, idle)
                    text = output.text() if output else ""
                    if report is None:
                        raise self.failure(f"its supervisor died. {text[-500:]}")
                    if report["fault"]:
                        raise self.failure(report["fault"])
                    exceeded = report["exceeded"]
                    if exceeded == "time" and output and output.outcome_known:
                        exceeded = None
                    completed = Completed(
                        report["status"], text, report["seconds"], report["cpu_seconds"], exceeded
                    )
                    self._check_started(descriptors, completed)
                    return completed
        except OSError as error:
            raise self.failure(str(error)) from error


def _check_words(command: Command) -> None:
    if not command.argv:
        raise UsageError("The command is empty.", "Name a program to run.")
    for name in command.env:
        if not name or "=" in name:
            raise UsageError(f"{name!r} cannot name a variable.", "Give a name without '='.")
    for word in (*command.argv, *command.env, *command.env.values()):
        if "\0" in str(word):
            raise UsageError(f"No program can be given {word!r}.", "Remove the NUL character.")


@contextmanager
def _scratch_folder() -> Iterator[Path]:
    scratch = Path(tempfile.mkdtemp(prefix="bisector-")).resolve()
    try:
        (scratch / "home").mkdir()
        (scratch / "tmp").mkdir()
        yield scratch
    finally:
        remove_tree(scratch)


@contextmanager
def _streams(command: Command, output: Output | None) -> Iterator[tuple[int, int] | None]:
    """Our end and the command's of what it prints to, unless it has the caller's terminal."""
    if not output:
        yield None
        return
    ours, theirs = os.openpty() if command.terminal else os.pipe()
    try:
        os.set_blocking(ours, False)
        if command.terminal:
            modes = termios.tcgetattr(theirs)
            modes[1] &= ~termios.ONLCR  # Lines end as the program ended them.
            termios.tcsetattr(theirs, termios.TCSANOW, modes)
            termios.tcsetwinsize(theirs, _TERMINAL_SIZE)
        yield ours, theirs
    finally:
        os.close(ours)
        os.close(theirs)


def _link_into_home(command: Command, home: Path) -> None:
    names = set(map(Path, command.home))
    for name, target in command.home.items():
        if names.isdisjoint(Path(name).parents):  # Never through another link.
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).symlink_to(target)


def _plan(command: Command, scratch: Path, *, interactive: bool) -> Plan:
    env = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8"}
    env |= {"HOME": str(scratch / "home"), "TMPDIR": str(scratch / "tmp")}
    if interactive:
        env["TERM"] = os.environ.get("TERM", "dumb")
    elif command.terminal:
        env["TERM"] = "xterm"
    # Opened inside, as a descriptor from outside could be opened anew for writing.
    start = f"{_START} <{shlex.quote(str(command.stdin.absolute()))}" if command.stdin else _START
    limits = command.limits
    return Plan(
        argv=["/bin/sh", "-c", start, "sandbox", *map(str, command.argv)],
        env=env | {name: str(value) for name, value in command.env.items()},
        cwd=str(command.cwd.absolute()),
        scratch=str(scratch),
        interactive=interactive,
        terminal="",
        seconds=math.inf if interactive else float(limits.seconds),
        memory=int(limits.memory or usable_memory() * _SHARE_OF_MEMORY),
        processes=int(limits.processes),
        rules=None,
        descriptors=[],
    )


def _supervise(
    plan: Plan,
    descriptors: Sequence[int],
    streams: tuple[int, int] | None,
    output: Output | None,
    idle: IdleSupervisors | None,
) -> Report | None:
    """Run the plan to its end. Return None if the supervisor died."""
    with ExitStack() as ours, ExitStack() as theirs:
        channel, far_end = socket.socketpair()
        ours.enter_context(channel)
        theirs.enter_context(far_end)
        given = {number: number for number in descriptors}
        pipe, writer = streams or (None, None)
        if writer is not None:
            given |= dict.fromkeys((0, 1, 2) if plan["terminal"] else (1, 2), writer)
        plan["descriptors"] = list(given)
        report: Report | None = None
        supervisor = (idle.take() if idle else None) or Supervisor(errors=writer)
        try:
            supervisor.start(plan, far_end.fileno(), list(given.values()))
            theirs.close()
            _attend(channel, pipe, output)
            if answer := channel.recv(1 << 16):
                report = marshal.loads(answer)
        finally:
            with suppress(OSError):
                channel.shutdown(socket.SHUT_WR)
            if idle and report and not report["fault"]:
                idle.keep(supervisor)
            else:
                supervisor.close()
    return report


def _attend(channel: socket.socket, pipe: int | None, output: Output | None) -> None:
    """Pass on the output until the supervisor reports, which it does when the tree is gone."""
    events = select.poll()
    events.register(channel, select.POLLIN)
    if pipe is None or output is None:
        while not events.poll(_POLL_SECONDS * 1000):
            check_stop()
        return
    events.register(pipe, select.POLLIN)
    heard = checked = time.monotonic()
    deadline = math.inf
    while channel.fileno() not in (ready := dict(events.poll(_POLL_SECONDS * 1000))):
        now = time.monotonic()
        if now - checked > _POLL_SECONDS / 2:
            check_stop()
            checked = now
        if pipe in ready:
            with suppress(BlockingIOError):
                output.add(os.read(pipe, 1 << 16))
            heard = time.monotonic()
        elif now - heard > _QUIET_SECONDS:
            output.show_open_line()
        if output.outcome_known:
            deadline = min(deadline, now + GRACE_SECONDS)
        if now > deadline:
            channel.shutdown(socket.SHUT_WR)
    with suppress(BlockingIOError):
        while data := os.read(pipe, 1 << 16):
            output.add(data)
    output.add(b"", final=True)


@contextmanager
def _keyboard_left_to_command() -> Iterator[None]:
    """Ctrl-C in a debugger is meant for the debugger."""
    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGQUIT) if on_main_thread else ()
    before = {number: signal.signal(number, lambda *_: None) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
