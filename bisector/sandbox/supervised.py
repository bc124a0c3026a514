"""Run a command under a supervisor. The sandboxes add their confinement to this."""

import errno
import math
import os
import shlex
import signal
import tempfile
import termios
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from bisector.errors import DiskFullError, MachineError, UsageError
from bisector.sandbox import seccomp
from bisector.sandbox.capacity import kill_count, usable_memory
from bisector.sandbox.channel import IdleSupervisors, Output, Plan, Report, Rules, supervise
from bisector.sandbox.command import SYSTEM_PATH, Command, Completed, Watcher
from bisector.sandbox.obstacles import kills_in, refusals_in
from bisector.sandbox.view import View
from bisector.stopping import check_stop
from bisector.store.disk import is_tight, mentions_full_disk, mentions_quota
from bisector.store.files import remove_tree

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

    def _finish(
        self, command: Command, descriptors: Sequence[int], report: Report, completed: Completed
    ) -> None:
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
                    report = supervise(plan, descriptors, streams, output, idle)
                    text = output.text() if output else ""
                    if report is None:
                        raise self.failure(f"its supervisor died. {text[-500:]}")
                    if report["fault"]:
                        raise self.failure(report["fault"])
                    completed = _completed(command, plan, report, output)
                    self._finish(command, descriptors, report, completed)
                    return completed
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise DiskFullError.holding(Path(tempfile.gettempdir())) from error
            raise self.failure(str(error)) from error


def rules_for(
    command: Command, plan: Plan, view: View, abi: int | None, *, hides_settings: bool = False
) -> Rules:
    """The rules that both sandboxes share. `abi` is Landlock's."""
    machine = seccomp.this_machine()
    watched = command.watched and not plan["interactive"]
    is_disk_tight = any(map(is_tight, plan["disks"]))
    needs = seccomp.Needs(abi, watched, hides_settings, is_disk_tight, is_root=not os.getuid())
    return Rules(
        ruleset=None,
        filter=seccomp.listening_filter(machine, needs),
        plain_filter=seccomp.plain_filter(machine) if abi is None else None,
        calls=seccomp.call_names(machine),
        readable=view.readable,
        writable=view.writable,
        devices=[],
        network=command.network,
        watched=watched,
        stand_ins=list(map(str, command.stand_ins)),
        home=os.path.expanduser("~"),  # noqa: PTH111  (Path.home raises for a user without one)
        parents=[],
        hides_settings=hides_settings,
    )


def _completed(command: Command, plan: Plan, report: Report, output: Output | None) -> Completed:
    is_known = bool(output and output.outcome_known)
    refusals = refusals_in(output, command, plan) if output else {}
    completed = Completed(
        report["status"],
        output.text() if output else "",
        report["seconds"],
        report["cpu_seconds"],
        None if is_known and report["exceeded"] == "time" else report["exceeded"],
        obstacles=(*kills_in(report, command), *refusals),
        lines_after=refusals,
    )
    has_failed = output and (is_known or not completed.succeeded)
    if has_failed and (folder := report["full_disk"] or _said_to_be_full(plan, completed.output)):
        raise DiskFullError.holding(Path(folder))
    return completed


def _said_to_be_full(plan: Plan, output: str) -> str | None:
    """For what takes no space that could be seen: a quota, or a request that failed as a whole.

    On a disk with room the words may be the bug.
    """
    if mentions_quota(output):
        return plan["disks"][0]
    return next(filter(is_tight, plan["disks"]), None) if mentions_full_disk(output) else None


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
    users = Path(os.path.expanduser("~"))  # noqa: PTH111
    inside = [path for path in command.stand_ins if users in path.parents]
    links = {str(path.relative_to(users)): path for path in inside} | dict(command.home)
    names = set(map(Path, links))
    for name, target in links.items():
        if names.isdisjoint(Path(name).parents):  # Never through another link.
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).symlink_to(target)


@cache
def _default_memory() -> float:
    return usable_memory() * _SHARE_OF_MEMORY


def _plan(command: Command, scratch: Path, *, interactive: bool) -> Plan:
    env = {"PATH": SYSTEM_PATH, "LANG": "C.UTF-8"}
    env |= {"HOME": str(scratch / "home"), "TMPDIR": str(scratch / "tmp")}
    # The JVM takes neither from those variables, and keeps its counters in /tmp.
    java = shlex.join(
        [
            f"-Duser.home={scratch}/home",
            f"-Djava.io.tmpdir={scratch}/tmp",
            "-XX:+PerfDisableSharedMem",
        ]
    )
    if interactive:
        env["TERM"] = os.environ.get("TERM", "dumb")
    elif command.terminal:
        env["TERM"] = "xterm"
    # Opened inside, as a descriptor from outside could be opened anew for writing.
    start = f"{_START} <{shlex.quote(str(command.stdin.absolute()))}" if command.stdin else _START
    env |= {name: str(value) for name, value in command.env.items()}
    env["JAVA_TOOL_OPTIONS"] = f"{java} {env.get('JAVA_TOOL_OPTIONS', '')}".strip()
    folders = [*filter(Path.exists, command.writable), scratch]
    disks = {folder.stat().st_dev: str(folder) for folder in reversed(folders)}
    limits = command.limits
    return Plan(
        argv=["/bin/sh", "-c", start, "sandbox", *map(str, command.argv)],
        env=env,
        cwd=str(command.cwd.absolute()),
        scratch=str(scratch),
        is_build=command.is_build,
        interactive=interactive,
        terminal="",
        seconds=math.inf if interactive else float(limits.seconds),
        memory=int(limits.memory or _default_memory()),
        processes=int(limits.processes),
        disks=list(reversed(disks.values())),
        kill_count=str(kill_count()),
        rules=None,
        descriptors=[],
    )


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
