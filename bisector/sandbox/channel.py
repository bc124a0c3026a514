"""bisector's side of a supervisor: start one, hand it a command, and read what comes back.

Starting a supervisor costs as much as a short run, so one serves command after command. What
the two tell each other is in values that `marshal` can carry.
"""

import codecs
import marshal
import math
import os
import select
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal, TypedDict

from bisector.sandbox.command import Watcher
from bisector.stopping import check_stop

GRACE_SECONDS = 2.0
"""How long a command may go on once the watcher knows its outcome."""
_POLL_SECONDS = 0.1
_QUIET_SECONDS = 0.5
_LONGEST_LINE = 1 << 16
_LARGEST_PIPE = 1 << 20
_PACKAGE_ROOT = str(Path(__file__).parents[2])
_START_SUPERVISOR = (
    "import sys; sys.path.append(sys.argv[1]); from bisector.sandbox.supervisor import main; "
    "main(int(sys.argv[2]), int(sys.argv[3]))"
)

Action = Literal["find", "read", "write", "create", "connect", "call"]
"""What a command was refused. It goes with a path, an address or the name of a call."""


class Rules(TypedDict):
    ruleset: int | None
    """The descriptor of a Landlock ruleset. Without one, the command has namespaces of its own."""
    filter: bytes
    plain_filter: bytes | None
    """One that needs no listener, for where a command cannot have one."""
    calls: dict[tuple[int, int], str]
    """The names of the calls that the filter hands over, by architecture and number."""
    readable: list[str]
    writable: list[str]
    devices: list[str]
    """The machine's own folder for it, if the command may make files there."""
    network: bool
    watched: bool
    stand_ins: list[str]
    home: str
    """The user's, for which the command has an empty one."""
    parents: list[str]
    """The folders above the command's, in which a tool may look for its settings."""
    hides_settings: bool


class Plan(TypedDict):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    scratch: str
    is_build: bool
    interactive: bool
    terminal: str
    """The path of the terminal that was made for the command, if any."""
    seconds: float
    memory: int
    processes: int
    disks: list[str]
    """A folder on each disk that the command writes to."""
    kill_count: str
    """The file in which the kernel counts what it kills for lack of memory."""
    rules: Rules | None
    descriptors: list[int]
    """The numbers under which the command gets the descriptors that are sent with the plan."""


class Report(TypedDict):
    status: int
    seconds: float
    cpu_seconds: float
    exceeded: Literal["time", "memory", "processes"] | None
    killed: list[str]
    """The programs that died of a SIGKILL which no other process of the command sent."""
    full_disk: str | None
    needs_lookups: bool
    """Whether it looked for a file above its folder that it may not read, or used /dev/shm."""
    fault: str


class Output:
    """All of it goes to the watcher, and only its head and tail are kept."""

    def __init__(self, limit: int, watch: Watcher | None) -> None:
        self.outcome_known = False
        self.refusals: dict[tuple[Action, str], int] = {}
        """Each with the number of lines that were begun before it."""
        self._watch = watch
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._head_size = limit // 2
        self._tail_size = limit - self._head_size
        self._head = self._tail = self._open_line = ""
        self._length = self._line_ends = 0
        self._is_within_line = False

    @property
    def lines_begun(self) -> int:
        return self._line_ends + self._is_within_line

    def add(self, data: bytes, *, final: bool = False) -> None:
        text = self._decoder.decode(data, final)
        self._length += len(text)
        self._line_ends += text.count("\n")
        self._is_within_line = not text.endswith("\n") if text else self._is_within_line
        room = self._head_size - len(self._head)
        self._head += text[:room]
        self._tail += text[room:]
        if len(self._tail) > 2 * self._tail_size:
            self._tail = self._tail[len(self._tail) - self._tail_size :]

        lines, newline, self._open_line = (self._open_line + text).rpartition("\n")
        self._show(lines + newline)
        if self._open_line and (final or len(self._open_line) > _LONGEST_LINE):
            self.show_open_line()

    def show_open_line(self) -> None:
        """A program may hang after a banner that has no line end."""
        line, self._open_line = self._open_line, ""
        if self._watch and self._watch(line):
            self.outcome_known = True

    def text(self) -> str:
        tail = self._tail[max(0, len(self._tail) - self._tail_size) :]
        left_out = self._length - len(self._head) - len(tail)
        gap = f"\n[... {left_out:,} characters left out ...]\n" if left_out else ""
        return self._head + gap + tail

    def _show(self, piece: str) -> None:
        if piece and self._watch and self._watch(piece):
            self.outcome_known = True


class Supervisor:
    """bisector's handle on one supervisor process."""

    def __init__(self, errors: int | None) -> None:
        """Start it. It writes to `errors` if it cannot start. With None it has our terminal."""
        self._requests, far_end = socket.socketpair()
        streams = None if errors is None else subprocess.DEVNULL
        arguments = [_PACKAGE_ROOT, str(far_end.fileno()), str(os.getpid())]
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-I", "-S", "-X", "utf8", "-c", _START_SUPERVISOR, *arguments],
                # Some interpreters cannot find their own library without this.
                env={name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ},
                cwd="/",
                pass_fds=[far_end.fileno()],
                stdin=streams,
                stdout=streams,
                stderr=errors,
                # A signal to bisector's whole group must leave the supervisor to clean up.
                start_new_session=errors is not None,
            )
        except BaseException:
            self._requests.close()
            raise
        finally:
            far_end.close()

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def start(self, plan: Plan, channel: int, descriptors: Sequence[int]) -> None:
        """Have it start a command. `descriptors` are those of `plan["descriptors"]`, in order."""
        message = marshal.dumps(dict(plan))
        header = [len(message).to_bytes(8)]
        socket.send_fds(self._requests, header, [channel, *descriptors])
        self._requests.sendall(message)

    def close(self) -> None:
        """Wait until it has ended. The channel of its command must be closed first."""
        self._requests.close()
        self._process.wait()


class IdleSupervisors:
    """Keeps supervisors whose command is over, until it is closed. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._idle: list[Supervisor] = []
        self._is_closed = False

    def take(self) -> Supervisor | None:
        with self._lock:
            while self._idle:
                supervisor = self._idle.pop()
                if supervisor.is_alive:
                    return supervisor
                supervisor.close()
        return None

    def keep(self, supervisor: Supervisor) -> None:
        with self._lock:
            if self._is_closed:
                supervisor.close()
            else:
                self._idle.append(supervisor)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            while self._idle:
                self._idle.pop().close()


def supervise(
    plan: Plan,
    descriptors: Sequence[int],
    streams: tuple[int, int] | None,
    output: Output | None,
    idle: IdleSupervisors | None,
) -> Report | None:
    """Run the plan to its end. Return None if the supervisor died."""
    given = {number: number for number in descriptors}
    pipe, writer = streams or (None, None)
    if writer is not None:
        given |= dict.fromkeys((0, 1, 2) if plan["terminal"] else (1, 2), writer)
    plan["descriptors"] = list(given)
    report: Report | None = None
    channel, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with channel, far_end:
        supervisor = (idle.take() if idle else None) or Supervisor(errors=writer)
        try:
            supervisor.start(plan, far_end.fileno(), list(given.values()))
            far_end.close()
            report = _attend(channel, pipe, output) if pipe and output else _wait(channel)
        finally:
            with suppress(OSError):
                channel.shutdown(socket.SHUT_WR)
            if idle and report and not report["fault"]:
                idle.keep(supervisor)
            else:
                supervisor.close()
    return report


def _wait(channel: socket.socket) -> Report | None:
    events = select.poll()
    events.register(channel, select.POLLIN)
    while not events.poll(_POLL_SECONDS * 1000):
        check_stop()
    answer = channel.recv(1 << 16)
    return marshal.loads(answer) if answer else None


def _attend(channel: socket.socket, pipe: int, output: Output) -> Report | None:
    """Pass on the output until the supervisor reports, which it does when the tree is gone."""
    events = select.poll()
    events.register(channel, select.POLLIN)
    events.register(pipe, select.POLLIN)
    heard = checked = time.monotonic()
    deadline = math.inf
    while True:
        ready, now = dict(events.poll(_POLL_SECONDS * 1000)), time.monotonic()
        if channel.fileno() in ready:
            answer = channel.recv(1 << 16)
            message = marshal.loads(answer) if answer else None
            _drain(pipe, output)
            if not isinstance(message, tuple):
                output.add(b"", final=True)
                return message
            if not output.outcome_known:
                output.refusals[message] = output.lines_begun
            with suppress(OSError):
                channel.send(b".")
        elif pipe in ready:
            with suppress(BlockingIOError):
                output.add(os.read(pipe, 1 << 16))
            heard = time.monotonic()
        elif now - heard > _QUIET_SECONDS:
            output.show_open_line()
        if now - checked > _POLL_SECONDS / 2:
            check_stop()
            checked = now
        if output.outcome_known:
            deadline = min(deadline, now + GRACE_SECONDS)
        if now > deadline:
            channel.shutdown(socket.SHUT_WR)


def _drain(pipe: int, output: Output) -> None:
    """Read what the pipe holds now, and not for ever what another process goes on printing."""
    left = _LARGEST_PIPE
    with suppress(BlockingIOError):
        while left > 0 and (data := os.read(pipe, 1 << 16)):
            output.add(data)
            left -= len(data)
