"""The descendants of this process, which is a subreaper: find, measure and end them.

It reads /proc itself, because importing psutil would double the cost of a short run.
"""

import os
import resource
import select
import time
from contextlib import suppress

from bisector.sandbox import kernel
from bisector.sandbox.call import Call, process_ids

SIGKILL = 9
KILL_CALLS = ("kill", "tkill", "tgkill", "pidfd_send_signal", "prctl")
_MOST_FOLLOWED = 256  # Each takes a descriptor.
_SECONDS_TO_DIE = 0.05
_PAGE = resource.getpagesize()
_TICKS = os.sysconf("SC_CLK_TCK")
_STRANGERS: dict[int, int] = {}
"""They never become descendants, so a busy machine is read once. A reused ID has a new inode."""


class Process:
    def __init__(self, pid: int) -> None:
        with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
            start, _, rest = file.read(4096).rpartition(b")")
        fields = rest.split()
        if not fields:
            raise ProcessLookupError
        self.pid = pid
        self.name = start.partition(b"(")[2].decode(errors="replace")
        self.parent = int(fields[1])
        self.cpu_seconds = sum(map(int, fields[11:15])) / _TICKS
        self.resident = int(fields[21]) * _PAGE

    def descriptors(self) -> list[str]:
        """What each of them leads to."""
        folder, links = f"/proc/{self.pid}/fd", []
        with suppress(OSError):
            for name in os.listdir(folder):
                with suppress(OSError):
                    links.append(os.readlink(f"{folder}/{name}"))
        return links

    def fair_share(self) -> int:
        """Resident bytes, with each shared page divided among those that share it."""
        try:
            with open(f"/proc/{self.pid}/smaps_rollup", "rb") as file:
                return sum(int(line.split()[1]) for line in file if line[:4] == b"Pss:") * 1024
        except ProcessLookupError:
            return 0
        except OSError:
            return self.resident


class Tree:
    def __init__(self) -> None:
        self._statuses: dict[int, int] = {}
        self._earlier_seconds = _reaped_seconds()

    def members(self) -> list[Process]:
        """Parents come before their children."""
        with os.scandir("/proc") as entries:
            inodes = {int(each.name): each.inode() for each in entries if each.name.isdigit()}
        for pid, _ in _STRANGERS.items() - inodes.items():
            del _STRANGERS[pid]
        children: dict[int, list[Process]] = {}
        for pid in sorted(inodes.keys() - _STRANGERS.keys()):
            try:
                process = Process(pid)
            except OSError:
                continue
            children.setdefault(process.parent, []).append(process)
        members = _take_descendants(children, [os.getpid()])
        strangers = _take_descendants(children, [0, *_STRANGERS])
        _STRANGERS.update((process.pid, inodes[process.pid]) for process in strangers)
        return members

    def reap(self) -> bool:
        """Collect the children that have ended, and say whether any is left."""
        try:
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                code = os.waitstatus_to_exitcode(ended[1])
                self._statuses.setdefault(ended[0], code if code >= 0 else 128 - code)
        except ChildProcessError:
            return False
        return True

    def status(self, child: int) -> int | None:
        return self._statuses.get(child)

    def cpu_seconds(self, members: list[Process]) -> float:
        reaped = _reaped_seconds() - self._earlier_seconds
        return reaped + sum(each.cpu_seconds for each in members)

    def kill(self) -> None:
        """Orphans come to a subreaper, so once it has no child it has no descendant."""
        rounds = 0
        while self.reap():
            if (rounds := rounds + 1) % 100 == 0:
                _STRANGERS.clear()  # Not every kernel's /proc may give a new inode.
            for process in self.members():
                _kill_with_group(process.pid)
            time.sleep(0.001)


def _reaped_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _take_descendants(children: dict[int, list[Process]], roots: list[int]) -> list[Process]:
    found = [child for root in roots for child in children.pop(root, ())]
    for process in found:
        found.extend(children.pop(process.pid, ()))
    return found


def _kill_with_group(pid: int) -> None:
    """No fork can outrun a signal to a group. A session of the command's has only ours in it."""
    try:
        if os.getsid(pid) != os.getsid(0):
            os.killpg(os.getpgid(pid), SIGKILL)
        os.kill(pid, SIGKILL)
    except OSError:
        pass


class Kills:
    """Finds the processes that died of SIGKILL, where that was not the command's intent.

    Whoever reaps one may say so in any words, or in none. So the kernel is asked how each process
    ended, and the filter shows which kills the command sent itself.
    """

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
