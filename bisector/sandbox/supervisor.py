"""The process between bisector and a command: it holds the limits, answers the calls that
seccomp hands over, and cleans up.

It outlives a bisector that is killed, long enough to end the command's tree. It runs under
`python -I -S`, and to start quickly it and what it imports keep clear of pathlib, typing and the
like. One socket brings plan after plan, until its end. With each plan come the command's
descriptors, and a channel that takes refusals and the report back; the end of that channel means
"stop now".
"""

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` imports enum
import _socket
import _thread
import errno
import fcntl
import marshal
import os
import resource
import select
import termios
import time
from contextlib import ExitStack, suppress

from bisector.sandbox import files, kernel
from bisector.sandbox.call import PRIVILEGED, Call, HiddenMemoryError, hasten, restart_after_handler
from bisector.sandbox.sockets import Sockets
from bisector.sandbox.tree import KILL_CALLS, Kills, Process, Tree
from bisector.store.disk import DiskWatch

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bisector.sandbox.channel import Action, Plan, Report, Rules

_POLL_SECONDS = 0.1
_KILLED = 128 + signal.SIGKILL
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGHUP}
_CAUGHT_SIGNALS = (signal.SIGCHLD, signal.SIGINT, signal.SIGQUIT, *_STOP_SIGNALS)
_MOST_DESCRIPTORS = 253  # Of one message.


def main(descriptor: int, caller: int) -> None:
    os.set_inheritable(descriptor, False)
    requests = _socket.socket(fileno=descriptor)
    kernel.prctl(kernel.SET_CHILD_SUBREAPER, 1)
    signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in _CAUGHT_SIGNALS:
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())

    while request := _receive(requests, signals):
        plan, (channel, *descriptors) = request
        report = _supervise(plan, descriptors, channel, signals, caller)
        try:
            os.write(channel, marshal.dumps(dict(report)))
        except OSError:
            caller = 0
        if os.getppid() != caller:
            from pathlib import Path

            from bisector.store.files import remove_tree

            remove_tree(Path(plan["scratch"]))
            break
        for each in (channel, *descriptors):
            os.close(each)
    os._exit(0)


def _receive(requests: _socket.socket, signals: int) -> tuple[Plan, list[int]] | None:
    """Wait for a plan and its descriptors. Return None when it is time to end."""
    events = select.poll()
    for descriptor in (requests.fileno(), signals):
        events.register(descriptor, select.POLLIN)
    while signals in dict(events.poll()):
        if _STOP_SIGNALS.intersection(os.read(signals, 4096)):
            return None
    room = _socket.CMSG_SPACE(4 * _MOST_DESCRIPTORS)
    header, attached, _, _ = requests.recvmsg(8, room, _socket.MSG_CMSG_CLOEXEC)
    if not header:
        return None
    with open(requests.fileno(), "rb", closefd=False) as file:
        plan: Plan = marshal.loads(file.read(int.from_bytes(header)))
    return plan, list(memoryview(attached[0][2]).cast("i"))


class _Listener:
    """Answers the calls that a command's filter hands over. A process can have only one."""

    def __init__(self, descriptor: int, plan: Plan, tree: Tree, child: int, channel: int) -> None:
        assert plan["rules"]
        hasten(descriptor)
        self.descriptor = descriptor
        self._rules, self._channel = plan["rules"], channel
        self._refused: set[tuple[Action, str]] = set()
        self.kills = Kills(tree, child)
        self.files = files.Files(plan, self._rules, self._refuse)
        self.sockets = sockets = Sockets(self._rules, self.files, tree, self._refuse)
        self._observers = {
            **dict.fromkeys(files.PATHS, self.files.see),
            **dict.fromkeys(KILL_CALLS, self.kills.see),
            **dict.fromkeys(PRIVILEGED.keys() - files.CHANGES.keys(), lambda _: None),
            "rt_sigaction": restart_after_handler,
        }
        self._guards = {
            **dict.fromkeys(files.CHANGES, self.files.change),
            **dict.fromkeys(("socket", "socketpair"), sockets.create),
            **dict.fromkeys(("sendto", "sendmsg", "sendmmsg"), sockets.send),
            "bind": sockets.bind,
            "listen": sockets.listen,
            "connect": sockets.connect,
        }

    def answer(self, disks: DiskWatch) -> None:
        try:
            call = Call(self.descriptor, self._rules["calls"], self._rules["ruleset"] is None)
        except OSError:  # A signal has called it back.
            return
        if call.name.startswith("unlink"):
            disks.check()
        elif call.name in PRIVILEGED:
            self._see_privileged(call)
        try:
            (self._observers.get(call.name) or self._guards.get(call.name, self._forbid))(call)
        except OSError as error:
            if call.name not in self._observers:
                if isinstance(error, HiddenMemoryError):
                    self._refuse("call", f"{call.name}() from an undumpable process")
                call.fail(error.errno or errno.EIO)
        if not call.is_settled:
            call.go_on()

    def close(self) -> None:
        os.close(self.descriptor)
        self.kills.finish()
        self.sockets.close()
        self.files.shared_memory.clean_up()

    def _see_privileged(self, call: Call) -> None:
        """Root could make this call outside, but not without its capabilities."""
        ids = [call.integer(index) for index in PRIVILEGED[call.name]]
        if self.files.has_started and not os.getuid() and not (ids and set(ids) <= {0, -1}):
            self._refuse("call", f"{call.name}() as root")

    def _forbid(self, call: Call) -> None:
        self._refuse("call", f"{call.name}()" if call.name else "a 32-bit system call")
        call.fail(errno.ENOSYS)

    def _refuse(self, action: Action, target: str) -> None:
        """Tell bisector, and wait until it has read all that the command has printed so far."""
        if self._rules["watched"] and (action, target) not in self._refused:
            self._refused.add((action, target))
            with suppress(OSError):
                os.write(self._channel, marshal.dumps((action, target)))
                os.read(self._channel, 1)


def _supervise(
    plan: Plan, descriptors: list[int], channel: int, signals: int, caller: int
) -> Report:
    report: Report = {
        "status": 0,
        "seconds": 0,
        "cpu_seconds": 0,
        "exceeded": None,
        "killed": [],
        "full_disk": None,
        "needs_lookups": False,
        "fault": "",
    }
    tree, disks, listener = Tree(), DiskWatch(plan["disks"]), None
    kills_before = _kills_for_memory(plan)
    started = time.monotonic()
    with ExitStack() as held:
        try:
            child, link = _start(plan, descriptors)
            held.callback(link.close)
            if (descriptor := _listener_from(link)) is not None:
                listener = _Listener(descriptor, plan, tree, child, channel)
                held.callback(listener.close)
            _attend(plan, report, tree, disks, listener, child, (channel, signals), caller)
            report["seconds"] = time.monotonic() - started
            status = tree.status(child)
            report["status"] = _KILLED if status is None else status
            if listener:
                listener.kills.stop()
            if status is not None:
                _listener_from(link)
        except OSError as error:
            status, report["fault"] = None, str(error)
        finally:
            disks.check()
            # What dies with a PID namespace is in nobody's account, so it is measured first.
            last_seen = tree.cpu_seconds(tree.members()) if tree.reap() else 0
            tree.kill()
    report["cpu_seconds"] = max(report["cpu_seconds"], last_seen, tree.cpu_seconds([]))
    report["full_disk"] = disks.full
    if listener:
        seen = listener.files
        report["needs_lookups"] = seen.met_settings or seen.shared_memory.was_used
    _note_kills(plan, report, status, listener, _kills_for_memory(plan) != kills_before)
    return report


def _attend(
    plan: Plan,
    report: Report,
    tree: Tree,
    disks: DiskWatch,
    listener: _Listener | None,
    child: int,
    stops: tuple[int, int],
    caller: int,
) -> None:
    """Return when the command has ended, or is to be ended."""
    channel, signals = stops
    events = select.poll()
    for descriptor in (*stops, *([listener.descriptor] if listener else [])):
        events.register(descriptor, select.POLLIN)
    started = time.monotonic()
    next_check = started + _POLL_SECONDS
    while tree.status(child) is None and not report["exceeded"] and os.getppid() == caller:
        ready = dict(events.poll(max(0, next_check - time.monotonic()) * 1000))
        if channel in ready:
            return
        if signals in ready:
            if _STOP_SIGNALS.intersection(os.read(signals, 4096)):
                raise OSError("its supervisor was told to stop")
            tree.reap()
        if listener and (event := ready.get(listener.descriptor)):
            if event & select.POLLIN:
                listener.answer(disks)
            elif event & select.POLLHUP:
                events.unregister(listener.descriptor)
        if time.monotonic() >= next_check and tree.status(child) is None:
            members = tree.members()
            _check_limits(plan, tree, members, report, time.monotonic() - started)
            disks.check()
            if listener:
                listener.kills.follow(members)
                listener.sockets.drop_closed()
            next_check = time.monotonic() + _POLL_SECONDS


def _note_kills(
    plan: Plan, report: Report, status: int | None, listener: _Listener | None, memory_ran_out: bool
) -> None:
    killed = report["killed"] = listener.kills.programs if listener else []
    is_unexplained = status == _KILLED and not (listener and listener.kills.was_any_meant)
    if is_unexplained and not killed and (listener or plan["is_build"] or memory_ran_out):
        killed.append("the command")
    elif (
        status
        and memory_ran_out
        and not killed
        and not (listener and listener.kills.knows_statuses)
    ):
        killed.append("a process")


def _check_limits(
    plan: Plan, tree: Tree, members: list[Process], report: Report, seconds: float
) -> None:
    report["cpu_seconds"] = max(report["cpu_seconds"], tree.cpu_seconds(members))
    if len(members) > plan["processes"]:
        report["exceeded"] = "processes"
    elif (
        sum(each.resident for each in members) > plan["memory"]
        # The quick sum counts a page once for each forked worker; the true one is slow.
        and sum(each.fair_share() for each in members) > plan["memory"]
    ):
        report["exceeded"] = "memory"
    elif seconds > plan["seconds"]:
        report["exceeded"] = "time"


def _kills_for_memory(plan: Plan) -> bytes:
    try:
        with open(plan["kill_count"], "rb") as file:
            return file.read().partition(b"\noom_kill ")[2].partition(b"\n")[0]
    except OSError:
        return b""


def _start(plan: Plan, descriptors: list[int]) -> tuple[int, _socket.socket]:
    """Return the child, and a link by which it sends its listener, or why it cannot start."""
    link, far_end = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    child = os.fork()
    if child == 0:
        try:
            signal.set_wakeup_fd(-1)
            link.close()
            far_end = _socket.socket(fileno=_copy_above(far_end.detach(), plan["descriptors"]))
            _renumber(descriptors, plan["descriptors"])
            _prepare(plan)
            if plan["rules"]:
                _confine(plan["rules"], far_end)
            os.execve(plan["argv"][0], plan["argv"], plan["env"])
        except BaseException as error:
            far_end.send((str(error) or repr(error)).encode(errors="replace"))
        finally:
            os._exit(1)
    far_end.close()
    return child, link


def _listener_from(link: _socket.socket) -> int | None:
    """Wait for the child's next word, and raise it if it is a fault."""
    message, attached, _, _ = link.recvmsg(4096, _socket.CMSG_SPACE(4), _socket.MSG_CMSG_CLOEXEC)
    if message and not attached:
        raise OSError(message.decode(errors="replace"))
    return int.from_bytes(attached[0][2][:4], "little") if attached else None


def _confine(rules: Rules, link: _socket.socket) -> None:
    listeners: list[int] = []
    installed = _thread.allocate_lock()
    sent = _thread.allocate_lock()

    def send() -> None:
        """On a thread of its own, outside the filter, which would hand this very call over."""
        with installed, suppress(OSError):
            rights = b"".join(each.to_bytes(4, "little") for each in listeners)
            if rights:
                link.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, rights)])
        sent.release()

    installed.acquire()
    sent.acquire()
    _thread.start_new_thread(send, ())
    if rules["ruleset"] is not None:
        kernel.restrict(rules["ruleset"])
    try:
        if rules["plain_filter"] and not kernel.can_copy_descriptors():
            raise kernel.error(errno.ENOSYS)
        listeners.append(kernel.install_filter(rules["filter"], with_listener=True))
    except OSError as error:
        if not rules["plain_filter"]:
            raise OSError(f"it cannot have a seccomp listener ({error.strerror})") from None
        kernel.install_filter(rules["plain_filter"], with_listener=False)
    installed.release()
    sent.acquire()


def _copy_above(descriptor: int, numbers: list[int]) -> int:
    """Copy a descriptor out of the way of these numbers. The command does not get the copy."""
    return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, max([2, *numbers]) + 1)


def _renumber(descriptors: list[int], numbers: list[int]) -> None:
    copies = [_copy_above(descriptor, numbers) for descriptor in descriptors]
    for copy, number in zip(copies, numbers, strict=True):
        os.dup2(copy, number)


def _prepare(plan: Plan) -> None:
    kernel.prctl(kernel.SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    if not plan["interactive"]:
        os.setsid()
    if plan["terminal"]:
        fcntl.ioctl(1, termios.TIOCSCTTY, 0)
    # Python ignores SIGPIPE and SIGXFSZ, and nohup ignores more: a command would inherit that.
    for number in set(range(1, 32)) - {signal.SIGKILL, signal.SIGSTOP}:
        signal.signal(number, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # When memory runs out between two checks, the kernel should end the command, not bisector.
    with suppress(OSError), open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
        file.write(b"1000")
    os.chdir(plan["cwd"])
