"""Find the processes of a command that died of SIGKILL, where that was not the command's intent.

Whoever reaps such a process may say so in any words, or in none. So the kernel is asked how each
process ended, and the filter shows which kills the command sent itself.
"""

from __future__ import annotations

import os
import resource
import select
from contextlib import suppress

from bisector.sandbox import kernel
from bisector.sandbox.call import Call, process_ids
from bisector.sandbox.tree import SIGKILL, Process, Tree

CALLS = ("kill", "tkill", "tgkill", "pidfd_send_signal", "prctl")
_MOST_FOLLOWED = 256  # Each takes a descriptor.
_SECONDS_TO_DIE = 0.05


class Kills:
    def __init__(self, tree: Tree, command: int) -> None:
        self.programs: list[str] = []
        self.knows_statuses = False
        self._tree, self._command = tree, command
        self._followed: dict[int, Process] = {}
        """By the descriptor that tells how it ended."""
        self._meant: set[int] = set()
        self._parents_of_meant: set[int] = set()
        self._cpu_limited: set[int] = set()
        self._ended: list[int] = []
        self._endings = select.epoll()  # Unlike poll, it gives them in the order of their ends.
        self._is_over = False
        self.follow([Process(command)])

    @property
    def was_any_meant(self) -> bool:
        return bool(self._parents_of_meant)

    def follow(self, members: list[Process]) -> None:
        self._collect()
        descriptors = {process.pid: each for each, process in self._followed.items()}
        for member in members:
            with suppress(OSError):
                if member.pid not in descriptors and len(self._followed) < _MOST_FOLLOWED:
                    descriptors[member.pid] = kernel.open_process(member.pid)
                    self._endings.register(descriptors[member.pid], select.EPOLLIN | select.EPOLLET)
                if member.pid in descriptors:
                    self._followed[descriptors[member.pid]] = member
                # The kernel enforces `ulimit -t` with SIGKILL.
                if resource.prlimit(member.pid, resource.RLIMIT_CPU)[1] != resource.RLIM_INFINITY:
                    self._cpu_limited.add(member.pid)

    def see(self, call: Call) -> None:
        """Note a call that sends SIGKILL, or that asks for one at the parent's death."""
        if call.name == "prctl":
            self._meant.add(call.thread)
            return
        caller = Process(process_ids(call.thread, b"Tgid")[0])
        members = self._tree.members()
        self.follow(members)
        victims = _victims(call, members)
        is_to_one = call.name != "kill" or call.integer(0) > 0
        self._meant.update(victims)
        names = {member.pid: member.name for member in members}
        if is_to_one and victims and victims[0] in _line_of(caller, members):
            if caller.pid in self._parents_of_meant:  # It passes on how its child ended.
                self._parents_of_meant.add(caller.parent)
            else:
                self.programs.append(names[victims[0]])
            return
        self._parents_of_meant.update(each.parent for each in members if each.pid in victims)
        if is_to_one and len(victims) == 1:
            call.perform(lambda: _kill_and_wait(victims[0]))

    def finish(self) -> None:
        """Call this once the processes are gone, and `stop` before any is killed from here."""
        self._collect()
        for descriptor in self._followed:
            os.close(descriptor)
        self._endings.close()

    def stop(self) -> None:
        self._collect()
        self._is_over = True

    def _collect(self) -> None:
        for descriptor, _ in self._endings.poll(0, _MOST_FOLLOWED):
            if not self._is_over and descriptor not in self._ended:
                self._ended.append(descriptor)
                # What ends after the command is killed along with its namespace.
                self._is_over = self._followed[descriptor].pid == self._command
        for descriptor in list(self._ended):
            process, status = self._followed[descriptor], kernel.wait_status(descriptor)
            if status is None and os.path.exists(f"/proc/{process.pid}"):
                continue  # It has not been reaped yet.
            status = kernel.wait_status(descriptor) if status is None else status
            self.knows_statuses |= status is not None
            if status == SIGKILL and process.pid in self._cpu_limited:
                self._parents_of_meant.add(process.parent)
            elif status == SIGKILL and process.pid not in self._meant:
                self.programs.append(process.name)
            self._ended.remove(descriptor)
            del self._followed[descriptor]
            os.close(descriptor)


def _line_of(process: Process, members: list[Process]) -> list[int]:
    """A process and those above it. To kill one of them is no way to end a child or a helper."""
    parents, line = {member.pid: member.parent for member in members}, [process.pid]
    while line[-1] in parents:
        line.append(parents.pop(line[-1]))
    return line


def _victims(call: Call, members: list[Process]) -> list[int]:
    """The members that a call aims at. It names them by their IDs in its own namespace."""
    target = call.integer(0)
    if call.name == "pidfd_send_signal":
        with open(f"/proc/{call.thread}/fdinfo/{target}") as file:
            rows = [line.split() for line in file]
        return [member.pid for member in members if ["Pid:", str(member.pid)] in rows]
    own = process_ids(call.thread, b"NSpid")
    if call.name == "tkill" and target == own[-1]:
        return process_ids(call.thread, b"Tgid")
    field = b"NSpid" if target > 0 else b"NSpgid"
    depth, wanted = len(own) - 1, abs(target)
    if target == 0:  # Its group's leader may lie outside the namespace.
        depth, wanted = 0, process_ids(call.thread, field)[0]
    victims = []
    for member in members:
        with suppress(OSError):
            ids = process_ids(member.pid, field)
            # From within its namespace, the first process cannot be killed.
            if target == -1 or (target != 1 and ids[depth : depth + 1] == [wanted]):
                victims.append(member.pid)
    return victims


def _kill_and_wait(pid: int) -> int:
    """Wait, or the victim's SIGCHLD would interrupt the next kill while that is handed over."""
    process = kernel.open_process(pid)
    try:
        os.kill(pid, SIGKILL)
        ending = select.poll()
        ending.register(process, select.POLLIN)
        ending.poll(_SECONDS_TO_DIE * 1000)
    finally:
        os.close(process)
    return 0
