"""The process between bisector and a command: it holds the limits and cleans up.

It outlives a bisector that is killed, long enough to end the command's tree. It starts once a
run, under `python -I -S`, so it and what it imports keep clear of pathlib, typing and the like.
One socket brings the plan and takes the report back; its end means "stop now".
"""
# ruff: noqa: PTH123

from __future__ import annotations

import _signal as signal  # type: ignore[import-not-found]  # `signal` imports enum
import marshal
import os
import resource
import select
import time

from bisector.sandbox import kernel
from bisector.sandbox.tree import Tree

TYPE_CHECKING = False
if TYPE_CHECKING:
    from bisector.sandbox.plan import Plan, Report

_POLL_SECONDS = 0.1
_KILLED = 128 + signal.SIGKILL
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGHUP}


def main(channel: int, caller: int) -> None:
    os.set_inheritable(channel, False)
    with open(channel, "rb", closefd=False) as file:
        plan: Plan = marshal.loads(file.read(int.from_bytes(file.read(8))))
    report = _supervise(plan, channel, caller)
    try:
        os.write(channel, marshal.dumps(dict(report)))
    except OSError:
        caller = 0
    if os.getppid() != caller:
        from pathlib import Path

        from bisector.store.files import remove_tree

        remove_tree(Path(plan["scratch"]))
    os._exit(0)


def _supervise(plan: Plan, channel: int, caller: int) -> Report:
    kernel.prctl(kernel.SET_CHILD_SUBREAPER, 1)
    signals, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, signal.SIGINT, signal.SIGQUIT, *_STOP_SIGNALS):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())

    report: Report = {"status": 0, "seconds": 0, "cpu_seconds": 0, "exceeded": None, "fault": ""}
    tree = Tree()
    kills_before = _kills_for_memory()
    started = time.monotonic()
    try:
        child = _start(plan)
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


def _start(plan: Plan) -> int:
    """Returns once the child has become the command, and raises what kept it from that."""
    faults, fault_writer = os.pipe()
    child = os.fork()
    if child == 0:
        try:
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


def _prepare(plan: Plan) -> None:
    kernel.prctl(kernel.SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    if not plan["interactive"]:
        os.setsid()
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
