"""Find, measure and end the descendants of this process, which is a subreaper.

It reads /proc itself, because importing psutil would double the cost of a short run.
"""

import os
import resource
import time
from contextlib import suppress

SIGKILL = 9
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
