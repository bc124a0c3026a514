"""The C and C++ compilers that a build command finds on its PATH, and what they compiled."""

import os
import posixpath
import re
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from bisector.environment.provider import Environment
from bisector.process import run_child

_COMPILER = re.compile(r"(\w+-(\w+-)?linux-\w+-)?(cc|c\+\+|gcc|g\+\+|clang|clang\+\+)(-[\d.]+)?")
_LAUNCHERS = ("ccache", "sccache", "distcc")


def find_compilers(folders: Iterable[Path]) -> dict[str, Path]:
    """Return the first compiler of each name in these folders, passing over launchers."""
    found: dict[str, Path] = {}
    for folder in folders:
        with suppress(OSError):
            for name in filter(_COMPILER.fullmatch, os.listdir(folder)):  # noqa: PTH208
                program = folder / name
                if os.access(program, os.X_OK) and program.resolve().name not in _LAUNCHERS:
                    found.setdefault(name, program)
    return dict(sorted(found.items()))


def describe_compiler(conda: Environment) -> str:
    """Name the C compiler that a build would find, such as "GCC 12.2.0". Empty if there is none."""
    compilers = find_compilers([*conda.path, *map(Path, os.get_exec_path())])
    compiler = conda.variables.get("CC") or compilers.get("cc") or compilers.get("gcc")
    banner = run_child([compiler, "--version"]).stdout.decode(errors="replace") if compiler else ""
    version = re.search(r"\d+(\.\d+)+", re.sub(r"\(.*?\)", "", banner))
    return f"{'Clang' if 'clang' in banner else 'GCC'} {version[0]}" if version else ""


def read_units(
    notes: Path, source: Path, tracked: Collection[str]
) -> dict[str, tuple[float, list[str]]]:
    """From the launcher's notes, give each tracked unit its CPU seconds and the files it read."""
    units = {}
    for note in notes.glob("*.unit"):
        folder, _, text = os.fsdecode(note.read_bytes()).partition("\n")
        unit, _, text = text.partition("\n")
        words = [unit, *(word for word in text.split() if not word.startswith("/usr/"))]
        paths = [posixpath.normpath(posixpath.join(folder, word)) for word in words]
        names = [path.removeprefix(f"{source}/") for path in paths]
        if names[0] in tracked:
            times = re.findall(r"(\d+)m(\d+)[.,](\d+)s", text)[:4]
            seconds = sum(60 * int(m) + float(f"{s}.{fraction}") for m, s, fraction in times)
            units[names[0]] = (seconds, sorted({name for name in names if name in tracked}))
    return units
