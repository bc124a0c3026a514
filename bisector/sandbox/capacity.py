"""The cores and memory that there are: a container or a service has less than its machine."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0))
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((_CGROUP / f).read_text() for f in files).split())
            cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def available_memory() -> int:
    import psutil  # Slow to import, and most searches build nothing.

    return min(usable_memory(), int(psutil.virtual_memory().available))


def fitting_jobs(memory_per_job: int) -> int:
    return max(min(usable_cores(), available_memory() // max(memory_per_job, 1)), 1)


def usable_memory(root: Path = Path("/")) -> int:
    """Bytes: the machine's, or the tightest limit of a control group above this process."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for group in _memory_groups(root):
        # Above `memory.high`, systemd's MemoryHigh, a command is slowed until it times out.
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # Absent, or "max".
                limits.append(int((group / name).read_text()))
    return min(limits)


@cache
def kill_count(root: Path = Path("/")) -> Path:
    """The nearest file in which the kernel counts the processes that it kills for memory."""
    names = ("memory.events", "memory.oom_control")
    files = (group / name for group in _memory_groups(root) for name in names)
    return next(filter(Path.exists, files), root / "proc/vmstat")


def _memory_groups(root: Path) -> Iterator[Path]:
    """The control groups above this process, innermost first."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, name = membership.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            top = root / "sys/fs/cgroup" / ("memory" if controllers else "")
            group = PurePosixPath(name.lstrip("/"))
            yield from (top / each for each in (group, *group.parents))
