"""A sweep over finished recipes with nothing to do: its time, its memory, and what it leaks.

The worst case: every recipe has a repository of its own, and an end that is a branch.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from tests.support.running import COMMAND, user_environment
from tests.support.sweeping import CONFIDENCE, Suite

MOST_SECONDS, MOST_MEGABYTES = 10, 300


def leaks_of_sweep(suite: Suite) -> dict[str, int]:
    """In this process, whose descriptors outlive the sweep."""
    me = psutil.Process()
    descriptors = me.num_fds()
    swept = suite.sweep()
    return {
        "exit_status": swept.exit_status,
        "worked_on": len(swept.worked_on),
        "leaked_descriptors": me.num_fds() - descriptors,
        "leaked_processes": len(processes_of(suite)),
    }


def processes_of(suite: Suite) -> set[int]:
    """Our descendants, and orphans whose command or folder lies in the suite's home."""
    found = {child.pid for child in psutil.Process().children(recursive=True)}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if str(suite.home) in " ".join([*process.cmdline(), process.cwd()]):
                found.add(process.pid)
    return found


def timed_sweep(suite: Suite) -> dict[str, float]:
    """As cron starts it, the interpreter's start included."""
    words = ["sweep", "--recipes", str(suite.folder), f"--confidence={CONFIDENCE}", "--json"]
    started = time.monotonic()
    with subprocess.Popen(
        [*COMMAND, *words], env=user_environment(suite.home), stdout=subprocess.PIPE
    ) as process:
        printed = json.load(process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    return {
        "exit_status": os.waitstatus_to_exitcode(status),
        "worked_on": len(printed["worked_on"]),
        "leaked_processes": len(processes_of(suite)),
        "seconds": round(time.monotonic() - started, 2),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
        "megabytes": round(usage.ru_maxrss * 1024 / 1e6),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipes", type=int, default=200)
    size = parser.parse_args().recipes
    with tempfile.TemporaryDirectory() as home:
        suite = Suite(Path(home))
        for number in range(size):
            clone = shutil.copytree(suite.history.folder, suite.home / f"app-{number}")
            suite.add(str(number), bad="main", repo=clone)
        working, idle = leaks_of_sweep(suite), leaks_of_sweep(suite)
        timed = [timed_sweep(suite) for _ in range(3)]
    print(json.dumps({"recipes": size, "working": working, "idle": idle, "timed": timed}, indent=2))
    is_clean = not any(
        each.get(name)
        for each in (working, idle, *timed)
        for name in ("exit_status", "leaked_descriptors", "leaked_processes")
    )
    is_idle = working["worked_on"] == size and not any(e["worked_on"] for e in (idle, *timed))
    fits = all(e["seconds"] < MOST_SECONDS and e["megabytes"] < MOST_MEGABYTES for e in timed)
    return 0 if is_clean and is_idle and fits else 1


if __name__ == "__main__":
    sys.exit(main())
