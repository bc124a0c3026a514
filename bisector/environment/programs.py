"""Find programs on this machine, and what a sandbox must show for them to run."""

import os
import shlex
import shutil
from pathlib import Path

from bisector.errors import UsageError
from bisector.sandbox.command import SYSTEM_PATH

_LAUNCHERS = ("ccache", "sccache", "distcc")
_USUAL_NAMES = {"CC": ("cc", "gcc", "clang"), "CXX": ("c++", "g++", "clang++")}


def on_machine(name: str) -> Path | None:
    found = shutil.which(name)
    return Path(found).absolute() if found else None


def machine_compiler(variable: str) -> Path | None:
    """The compiler that CC or CXX names, else the usual one. Never a launcher such as ccache."""
    value = os.environ.get(variable, "")
    try:
        words = shlex.split(value)
    except ValueError:
        words = [value]
    words = [word for word in words if Path(word).name not in _LAUNCHERS]
    if len(words) > 1:
        raise UsageError(
            f"{variable} is '{value}', which is more than a compiler's name.",
            "Give flags as CMake options, such as -D CMAKE_CXX_FLAGS=…",
        )
    for name in words or _USUAL_NAMES[variable]:
        for folder in os.get_exec_path():
            found = shutil.which(name, path=folder or ".")
            if found and Path(found).resolve().name not in _LAUNCHERS:
                return Path(found).absolute()
    if words:
        raise UsageError(f"{variable} names '{value}', which is not there.", f"Unset {variable}.")
    return None


def installation(program: Path) -> tuple[Path, ...]:
    """The program, and the libraries and data that were installed with it."""
    real = program.resolve()
    if str(program.parent) in SYSTEM_PATH.split(":") and real.is_relative_to("/usr"):
        return ()
    root = real.parent.parent
    # The home folder and ~/.local hold much besides installations.
    if real.parent.name != "bin" or Path.home().is_relative_to(root) or root.name == ".local":
        return (program, real)
    return (root,) if program.is_relative_to(root) else (program, root)
