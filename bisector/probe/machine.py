"""Describe this machine, and examine whether it can run a bisection. Downloads nothing."""

import os
import platform
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bisector.environment.programs import machine_compiler, makers_programs, on_machine
from bisector.errors import BisectorError, from_os_error
from bisector.process import run_child
from bisector.sandbox.capacity import fitting_jobs, usable_cores, usable_memory
from bisector.sandbox.choice import trials
from bisector.store.cache import Cache
from bisector.store.database import Database
from bisector.text import count, format_size

_OLDEST_GIT = (2, 32)
_GIB = 1 << 30
_FROM_CONDA = "Nothing to do: the first run that needs it fetches it from conda-forge."


def describe_hardware() -> tuple[str, str]:
    """Name the CPU and the system."""
    cpu, system = platform.machine(), platform.system()
    with suppress(OSError):
        facts = Path("/proc/cpuinfo").read_text()
        if model := re.search(r"^model name\s*: (.*)", facts, re.MULTILINE):
            # Vectorised libraries choose their code, and so their bugs, by these.
            vectors = [n for f, n in (("avx512f", "AVX-512"), ("avx2", "AVX2")) if f" {f}" in facts]
            cpu = model[1] + (f" with {vectors[0]}" if vectors else "")
        system = platform.freedesktop_os_release().get("PRETTY_NAME", system)
    return cpu, f"{system}, {' '.join(platform.libc_ver())}".strip(", ")


@dataclass(frozen=True)
class Check:
    name: str
    state: Literal["ok", "note", "fault"]
    found: str
    cure: str = ""


def examine(cache: Cache) -> list[Check]:
    parts: dict[str, Callable[[], Iterator[Check]]] = {
        "tools": _tools,
        "sandbox": _sandboxes,
        "cache": lambda: _cache(cache),
        "memory": _memory,
    }
    checks: list[Check] = []
    for name, part in parts.items():
        try:
            with from_os_error():
                checks.extend(part())
        except BisectorError as error:
            checks.append(Check(name, "fault", error.cause, error.cure))
    return checks


def _tools() -> Iterator[Check]:
    version = _version(on_machine("git"))
    if version and tuple(map(int, version.split(".")[:2])) >= _OLDEST_GIT:
        yield Check("git", "ok", version)
    else:
        yield Check("git", "fault", version or "not found", "Install git 2.32 or later.")
    makers, _ = makers_programs()
    optional = {
        "cmake": (makers["cmake"], "Install bisector again: CMake comes with it."),
        "ninja": (makers["ninja"], "Install bisector again: Ninja comes with it."),
        "C compiler": (machine_compiler("CC"), _FROM_CONDA),
        "C++ compiler": (machine_compiler("CXX"), _FROM_CONDA),
        "ccache": (on_machine("ccache"), _FROM_CONDA),
        "mold": (on_machine("mold"), "Optional: with mold, slim builds are learned sooner."),
    }
    for name, (program, cure) in optional.items():
        if version := _version(program):
            yield Check(name, "ok", version)
        else:
            yield Check(name, "fault" if name in makers else "note", "not found", cure)


def _version(program: Path | None) -> str:
    if not (program and os.access(program, os.X_OK)):
        return ""
    done = run_child([program, "--version"])
    found = re.search(r"\d+(\.\d+)+", re.sub(r"\(.*?\)", "", done.stdout.decode(errors="replace")))
    return found[0] if found else ""


def _sandboxes() -> Iterator[Check]:
    reasons = trials()
    works = any(reason is None for reason in reasons.values())
    cures = {
        "bubblewrap": "Install bubblewrap, and allow unprivileged user namespaces.",
        "landlock": "Use Linux 5.19 or later, with Landlock among its security modules.",
    }
    for name, reason in reasons.items():
        if reason is None:
            yield Check(name, "ok", "works")
        elif works:
            yield Check(name, "note", reason, "Nothing to do: the other sandbox serves.")
        else:
            yield Check(name, "fault", reason, f"{cures[name]} Or give --no-sandbox.")


def _cache(cache: Cache) -> Iterator[Check]:
    with Database(cache) as database:
        stored = count(database.count_observations(), "observation")
    with tempfile.NamedTemporaryFile(dir=cache.root) as file:
        yield Check("cache", "ok", f"{cache.root}, {stored}")
        path = Path(file.name)
        path.write_text("probe")
        os.utime(path, (0, 0))
        path.read_text()
        if not path.stat().st_atime:
            cure = "Put the cache on a file system without `noatime`: more builds are then reused."
            yield Check("access times", "note", "not kept", cure)
    free = shutil.disk_usage(cache.root).free
    cure = "Free some space (`bisector cache prune`), or give --cache a larger disk."
    if free >= 20 * _GIB:
        yield Check("disk", "ok", f"{format_size(free)} free")
    else:
        found = f"{format_size(free)} free; a big C++ project wants 20 GiB"
        yield Check("disk", "note" if free >= _GIB else "fault", found, cure)


def _memory() -> Iterator[Check]:
    memory, cores, jobs = usable_memory(), usable_cores(), fitting_jobs(_GIB)
    found = f"{format_size(memory)} for {count(cores, 'core')}: {count(jobs, 'compiler')} at once"
    if memory < 2 * _GIB:
        yield Check("memory", "note", found, "Large C++ units need more: give it 2 GiB or more.")
    else:
        yield Check("memory", "ok", found)
