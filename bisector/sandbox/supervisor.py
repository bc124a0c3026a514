"""The process between bisector and a command: it holds the limits and cleans up.

It outlives a bisector that is killed, long enough to end the command's tree. It runs under
`python -I -S`, and to start quickly it and what it imports keep clear of pathlib, typing and the
like. One socket brings plan after plan, until its end. With each plan come the command's
descriptors, and a channel that takes the report back; the end of that channel means "stop now".
"""
# ruff: noqa: PTH123

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` imports enum
import _socket
import fcntl
import marshal
import os
import resource
import select
import termios
import time

from bisector.sandbox import kernel
from bisector.sandbox.tree import Tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bisector.sandbox.plan import Plan, Report

_POLL_SECONDS = 0.1
_KILLED = 128 + signal.SIGKILL
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGHUP}
_CAUGHT_SIGNALS = (signal.SIGCHLD, signal.SIGINT, signal.SIGQUIT, *_STOP_SIGNALS)
_MOST_DESCRIPTORS = 16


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


def _supervise(
    plan: Plan, descriptors: list[int], channel: int, signals: int, caller: int
) -> Report:
    report: Report = {"status": 0, "seconds": 0, "cpu_seconds": 0, "exceeded": None, "fault": ""}
    tree = Tree()
    kills_before = _kills_for_memory()
    started = time.monotonic()
    try:
        child = _start(plan, descriptors)
        events = select.poll()
        for descriptor in (channel, signals):
            events.register(descriptor, select.POLLIN)
        next_check = started + _POLL_SECONDS
        while tree.status(child) is None and not report["exceeded"] and os.getppid() == caller:
            ready = dict(events.poll(max(0, next_check - time.monotonic()) * 1000))
            if channel in ready:
                break
            if signals in ready and _STOP_SIGNALS.intersection(os.read(signals, 4096)):
                raise OSError("its supervisor was told to stop")
            tree.reap()
            if time.monotonic() >= next_check and tree.status(child) is None:
                _check_limits(plan, tree, report, time.monotonic() - started)
                next_check = time.monotonic() + _POLL_SECONDS
        report["seconds"] = time.monotonic() - started
        status = tree.status(child)
        report["status"] = _KILLED if status is None else status
        # The kernel was quicker than the next check. That must not look like a crash.
        if status == _KILLED and _kills_for_memory() != kills_before:
            report["exceeded"] = "memory"
    except OSError as error:
        report["fault"] = str(error)
    finally:
        # What dies with a PID namespace is in nobody's account, so it is measured first.
        last_seen = tree.cpu_seconds(tree.members()) if tree.reap() else 0
        tree.kill()
    report["cpu_seconds"] = max(report["cpu_seconds"], last_seen, tree.cpu_seconds([]))
    return report


def _check_limits(plan: Plan, tree: Tree, report: Report, seconds: float) -> None:
    members = tree.members()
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


def _kills_for_memory() -> bytes:
    """The kernel's count, for the whole machine."""
    try:
        with open("/proc/vmstat", "rb") as file:
            return file.read().partition(b"\noom_kill ")[2].partition(b"\n")[0]
    except OSError:
        return b""


def _start(plan: Plan, descriptors: list[int]) -> int:
    """Returns once the child has become the command, and raises what kept it from that."""
    faults, fault_writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
            signal.set_wakeup_fd(-1)
            fault_writer = _copy_above(fault_writer, plan["descriptors"])
            _renumber(descriptors, plan["descriptors"])
            _prepare(plan)
            os.execve(plan["argv"][0], plan["argv"], plan["env"])
        except BaseException as error:
            os.write(fault_writer, (str(error) or repr(error)).encode(errors="replace"))
        finally:
            os._exit(1)
    os.close(fault_writer)
    with open(faults, "rb") as file:
        if fault := file.read():
            raise OSError(fault.decode())
    return child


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
    try:
        # When memory runs out between two checks, the kernel should end the command, not bisector.
        with open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
            file.write(b"1000")
    except OSError:
        pass
    os.chdir(plan["cwd"])
    if rules := plan["rules"]:
        kernel.confine(rules["ruleset"], rules["filter"])
